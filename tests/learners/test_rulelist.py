import itertools
from dataclasses import replace

import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import symml
from symml import RuleList
from symml.errors import ModelError
from symml.learners.bitsets import pack_bits
from symml.learners.rulelist import candidates
from symml.learners.rulelist.constraints import RuleConstraints
from symml.learners.rulelist.search import Penalties, RuleListSearch
from symml.models.rule_matching import find_first_match

KNOWLEDGE = """
dense(Row, D) :- mass(Row, M), volume(Row, V), D is M / V.
sinks(Row) :- dense(Row, D), D > 1.
"""


def count_conditions(model):
    return sum(len(rule.conditions) for rule in model.rules_)


@pytest.fixture(scope="module")
def penguins(examples):
    return symml.read_data(examples / "penguins.csv", target="species")


@pytest.fixture
def blocks():
    rng = np.random.default_rng(0)
    X = {"mass": rng.uniform(1, 9, 300), "volume": rng.uniform(1, 9, 300)}
    return X, np.where(X["mass"] > X["volume"], "down", "up")


@pytest.mark.parametrize("seed", range(5))
def test_compute_cost_matches_naive_error_count(seed):
    rng = np.random.default_rng(seed)
    candidate_masks, y = rng.random((6, 150)) < 0.6, rng.integers(0, 3, 150)
    condition_masks = np.stack([candidate_masks, ~candidate_masks], axis=1).reshape(12, 150)
    rules = np.column_stack([rng.integers(0, 3, 5), [2, 1, 3, 2, 0], rng.integers(0, 12, (5, 12))])
    expected = []
    for row in range(150):
        # An encoded rule is its class, its length and its conditions.
        expected.append(
            next(rule[0] for rule in rules if condition_masks[rule[2 : 2 + rule[1]], row].all())
        )
    search = RuleListSearch(
        pack_bits(candidate_masks, np.int64),
        y,
        1,
        Penalties(0.0, 0.0, 0.0),
        size_limits=(9, 99),
        seed=0,
        constraints=RuleConstraints(np.ones(150)),
        row_supports=(1.0, 1.0),
    )
    assert search.compute_cost(rules) == (y != expected).sum()


def test_rule_list_fits_play_tennis_with_four_conditions(examples):
    X, y = symml.read_data(examples / "playtennis.kb")
    model = RuleList().fit(X, y)
    assert (model.score(X, y), count_conditions(model)) == (1, 4)


def test_rule_list_recovers_generating_rules_despite_noise():
    rng = np.random.default_rng(0)
    X = rng.random((4000, 10)).round(2)
    y_true = np.select([(X[:, 0] > 0.7) & (X[:, 1] <= 0.6), X[:, 2] > 0.5], [0, 1], 2)
    model = RuleList().fit(X, np.where(rng.random(4000) < 0.1, rng.integers(0, 3, 4000), y_true))
    assert count_conditions(model) == 3
    assert model.score(X, y_true) > 0.995


def test_rule_list_learns_xor():
    X = np.array(list(itertools.product([0, 1], repeat=3)) * 10)
    assert RuleList().fit(X, X[:, 0] ^ X[:, 1]).score(X, X[:, 0] ^ X[:, 1]) == 1


def test_rule_list_is_empty_on_random_labels():
    rng = np.random.default_rng(0)
    assert count_conditions(RuleList().fit(rng.random((2000, 10)), rng.random(2000) < 0.3)) == 0


def test_penalties_scale_with_subsampling_factor():
    unsampled, subsampled = (
        Penalties.from_class_counts(np.full(10, 6500) * k, 900, 1, subsampling_factor=k)
        for k in (1, 15)
    )
    assert (subsampled.complexity_penalty, subsampled.length_penalty) == pytest.approx(
        (15 * unsampled.complexity_penalty, 15 * unsampled.length_penalty)
    )


def test_rule_list_finds_rare_class_when_subsampling(monkeypatch):
    monkeypatch.setattr(candidates, "MAX_SAMPLE_ROWS", 1000)
    X = np.random.default_rng(0).random((20_000, 5))
    is_rare = (X[:, 0] > 0.93) & (X[:, 1] > 0.93)
    assert RuleList().fit(X, is_rare).score(X, is_rare) > 0.999


def test_rule_list_matches_brute_force_with_two_conditions():
    rng = np.random.default_rng(1)
    X = rng.integers(0, 4, (200, 3))
    y = X[:, 0] + X[:, 1] + rng.integers(0, 3, 200) > 4
    tests = [mask for x in X.T for t in range(3) for mask in (x <= t, x > t)]
    best = max(abs(np.mean((a & b) == y) - 0.5) + 0.5 for a in tests for b in tests)
    model = RuleList(max_conditions=2, simplicity=0.1, effort=5).fit(X, y)
    assert model.score(X, y) == pytest.approx(best)


@pytest.mark.parametrize("limit", [0, 1, 2, 5, 12])
def test_rule_list_respects_size_limits(limit):
    X, y = load_digits(return_X_y=True)
    assert (
        limit - 1 <= count_conditions(RuleList(max_conditions=limit).fit(X[:500], y[:500])) <= limit
    )
    assert len(RuleList(max_rules=limit).fit(X[:500], y[:500]).rules_) <= limit + 1


def test_rule_list_is_independent_of_row_order(penguins):
    X, y = penguins
    assert str(RuleList().fit(X, y)) == str(RuleList().fit(X[::-1], y[::-1]))


def test_rule_list_has_no_redundant_condition(penguins):
    X, y = penguins
    rules = RuleList().fit(X, y).rules_

    def count_correct(rules):
        predictions = np.array([rule.label for rule in rules])[find_first_match(rules, X)]
        return (predictions == np.asarray(y)).sum()

    for k, rule in enumerate(rules):
        for test in rule.body:
            shorter = replace(rule, body=tuple(t for t in rule.body if t != test))
            assert count_correct([*rules[:k], shorter, *rules[k + 1 :]]) < count_correct(rules)


def test_rule_list_merges_categories_and_counts_each_value():
    X = {"day": ["mon", "tue", "wed", "thu", "fri", "sat", "sun"] * 10}
    model = RuleList().fit(X, [day[0] == "s" for day in X["day"]])
    assert "day in {sat, sun}" in str(model.rules_[0])
    assert count_conditions(model) == 2


def test_excluded_column_is_neither_tested_nor_required(penguins):
    X, y = penguins
    model = RuleList(exclude=["island"]).fit(X, y)
    assert "island" not in str(model)
    assert model.score(X.drop(["island"]), y) > 0.9


def test_knowledge_predicates_become_conditions_and_are_saved(blocks, tmp_path):
    (tmp_path / "expert.kb").write_text(KNOWLEDGE)
    model = RuleList(knowledge=tmp_path / "expert.kb").fit(*blocks)
    assert (count_conditions(model), model.score(*blocks)) == (1, 1)
    model.save(tmp_path / "m.kb")
    assert symml.load(tmp_path / "m.kb").score(*blocks) == 1


def test_pinned_rules_stay_first_and_are_validated(blocks, tmp_path):
    (tmp_path / "old.kb").write_text(
        KNOWLEDGE
        + """classifier fate {
          % Agreed with the harbour master.
          r2: if mass > 8 then refuse.
          r5: if volume > 2 then down.
          law: if sinks(this) and volume < 3 then down.
          otherwise up.
        }"""
    )
    X, y = blocks
    model = RuleList(pinned=tmp_path / "old.kb", pin=["r2", "law"], max_rules=5).fit(X, y)
    assert [rule.name for rule in model.rules_[:4]] == ["r2", "law", "r1", "r3"]
    assert ((model.predict(X) == "refuse") == (X["mass"] > 8)).all()
    model.save(tmp_path / "new.kb")
    assert "harbour master" in (tmp_path / "new.kb").read_text()
    assert (symml.load(tmp_path / "new.kb").predict(X) == model.predict(X)).all()
    with pytest.raises(ModelError, match="pinned rules exceed the size limit"):
        RuleList(pinned=tmp_path / "old.kb", max_conditions=2).fit(X, y)
    with pytest.raises(ModelError, match="no rule lwa"):
        RuleList(pinned=tmp_path / "old.kb", pin="lwa").fit(X, y)
    with pytest.raises(ModelError, match="treats mass as a number, but it is a category"):
        RuleList(pinned=tmp_path / "old.kb").fit(X | {"mass": ["light", "heavy"] * 150}, y)


@pytest.mark.parametrize(
    ("learner_class", "parameter"),
    [(RuleList, "rulelist__max_rules"), (symml.DecisionTree, "decisiontree__max_depth")],
)
def test_learner_works_in_scikit_learn_grid_search(learner_class, parameter):
    X, y = load_digits(n_class=3, return_X_y=True)
    pipeline = make_pipeline(StandardScaler(), learner_class())
    search = GridSearchCV(pipeline, {parameter: [1, 4]}, cv=3).fit(X, y)
    assert list(search.best_params_.values()) == [4]


def test_simplified_tree_has_fewer_conditions_and_equal_accuracy():
    rng = np.random.default_rng(0)
    X = rng.integers(0, 2, (600, 6))
    y = X[:, 0] & X[:, 1] | X[:, 2] & X[:, 3]
    tree = symml.DecisionTree().fit(X, y)
    simplified = tree.simplified(X, y)
    assert simplified.score(X, y) == 1
    assert count_conditions(simplified) <= 8 < count_conditions(tree)


def test_trade_off_accuracy_increases_with_size(penguins):
    unlimited, one, four = symml.trade_off(*penguins, sizes=[1, 4], cv=3)
    assert (unlimited.max_conditions, one.conditions) == (None, 1)
    assert one.accuracy < 0.8 < 0.93 < four.accuracy
    assert "own choice" in symml.draw_trade_off([unlimited, one, four])


def test_distil_reproduces_single_rule_model():
    X = np.random.default_rng(0).integers(0, 10, (400, 3))
    teacher = symml.DecisionTree().fit(X, (X[:, 0] > 4) & (X[:, 2] < 7))
    student = symml.distil(teacher, X)
    assert (student.fidelity_, student.held_out_, count_conditions(student)) == (1, 100, 2)


def test_finds_short_rules_when_greedy_rules_are_too_long():
    """Each flag predicts the rare class, and does so a little better if no other flag is set."""
    rng = np.random.default_rng(0)
    X = rng.random((20_000, 10)) < 0.02
    y = (X.sum(axis=1) + (rng.random(len(X)) < 0.04)) % 2
    assert [len(rule.conditions) for rule in RuleList().fit(X, y).rules_] == [1] * 10 + [0]
