import numpy as np
import pytest

import symml
from symml.data.observations import to_observations
from symml.models.rule_matching import iter_rule_matches
from tests.preparation.relational.test_propositionaliser import (
    make_scenes,
    make_social_networks,
    make_trains,
)


def test_descriptions_of_vote_data_are_short_and_precise(reference_data):
    X, y = symml.read_data(reference_data / "tables" / "vote.arff")
    model = symml.ConceptualClustering().fit(X)
    assert model.n_clusters_ == 2 and model.scores(X, y)["adjusted_rand"] > 0.4
    for description in model.descriptions_:
        assert (
            len(description.conditions) <= 3
            and description.precision >= 0.9
            and description.coverage >= 0.8
        )


def test_description_precision_and_coverage_match_rules(examples, tmp_path):
    X = symml.read_table(examples / "penguins.csv")
    model = symml.ConceptualClustering(7, max_conditions=2, exclude=["species"]).fit(X)
    for description in model.descriptions_:
        rule = next(rule for rule in model.rules_ if rule.body == description.conditions)
        matched_labels = model.labels_[next(iter_rule_matches([rule], X))]
        assert len(rule.body) <= 2
        assert description.precision == (matched_labels == description.cluster).mean()
        assert (
            description.coverage
            == (matched_labels == description.cluster).sum()
            / (model.labels_ == description.cluster).sum()
        )
    model.save(tmp_path / "model.kb")
    loaded = symml.load(tmp_path / "model.kb")
    assert [label for label, _ in loaded.classify(to_observations(X))] == model.labels_.tolist()
    assert loaded.why("cluster(row1, C)", to_observations(X[:1])).holds


@pytest.mark.parametrize("make_observations", [make_trains, make_scenes, make_social_networks])
@pytest.mark.parametrize("k", [3, 8])
def test_engines_reproduce_labels_from_first_order_rules(make_observations, k):
    data = make_observations(40)
    model = symml.ConceptualClustering(k).fit(data)
    loaded = symml.KnowledgeBase.parse(str(model.model_))
    assert model.predict(data).tolist() == model.labels_.tolist()
    for engine in ("forward", "backward"):
        verdicts = loaded.classify(data, engine=engine)
        assert [label for label, _ in verdicts] == model.labels_.tolist()


def test_date_threshold_prints_as_date():
    days = np.array(["2020-01-01", "2020-01-03", "2024-06-01", "2024-06-09"], "datetime64[D]")
    model = symml.ConceptualClustering(2).fit({"day": days, "cluster": ["a"] * 4})
    assert model.descriptions_[0].text.startswith("day <= '2022-")
    assert model.predict({"day": days}).tolist() == [0, 0, 1, 1]
