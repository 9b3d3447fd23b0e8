import numpy as np
import pytest

import symml
from symml.learners.specs import from_spec
from tests.preparation.relational.test_propositionaliser import (
    make_scenes,
    make_social_networks,
    make_trains,
    parse_observations,
)

MINIMAL_OBSERVATIONS = "observation bare { }. observation one { has_car(this, c) }."


@pytest.mark.parametrize("spec", ["tree", "rules"])
@pytest.mark.parametrize("make_observations", [make_trains, make_scenes, make_social_networks])
def test_saved_model_predicts_as_learner_on_observations(spec, make_observations, tmp_path):
    data = make_observations(60)
    model = from_spec(spec).fit(data, [len(set(observation.facts)) % 3 for observation in data])
    model.save(tmp_path / "model.kb")
    loaded = symml.load(tmp_path / "model.kb")
    assert len(loaded.rules_) > 1
    for test_data in (make_observations(40, seed=1), parse_observations(MINIMAL_OBSERVATIONS)):
        np.testing.assert_array_equal(loaded.predict(test_data), model.predict(test_data))


def test_tree_learns_relational_concept():
    model, test_data = symml.DecisionTree().fit(make_trains(80)), make_trains(50, seed=1)
    expected = [observation.label for observation in test_data]
    assert model.predict(test_data).tolist() == expected
    assert [label for label, _ in model.model_.classify(test_data, engine="forward")] == expected
    assert "shape(B, triangle)" in str(model.model_)


def test_patterns_max_length_limits_learnable_concepts():
    data, test_data = make_trains(80), make_trains(50, seed=1)
    labels = [observation.label for observation in test_data]
    short, long = (from_spec(f"pipeline(patterns(max_length={n}), tree)") for n in (1, 4))
    assert short.fit(data).score(test_data, labels) < long.fit(data).score(test_data, labels) == 1
