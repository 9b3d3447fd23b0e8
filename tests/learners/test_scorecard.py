"""The scorecard learners, against planted models, naive references and scikit-learn."""

from collections import defaultdict
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import precision_recall_curve, roc_auc_score

import symml
from symml import parallel
from symml.cli import run
from symml.data.frames import as_table
from symml.errors import DataError, ModelError
from symml.learners.scorecard import fitting, row_blocks
from symml.learners.scorecard.binning import FIRST_VALUE_BIN, BinnedTable
from symml.learners.scorecard.candidates import CandidateFinder
from symml.learners.scorecard.losses import LogisticLoss
from symml.learners.scorecard.terms import Factor, TermEvaluator

LEVELS = ["none", "school", "college", "master", "doctor"]


def generate_applicants(seed, row_count=4000):
    """Return a frame, and the true log odds of default for each row."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "debt": rng.uniform(0, 100, row_count).round(1),
            "late": rng.poisson(1.2, row_count),
            "is_new": rng.integers(2, size=row_count),
            "housing": rng.choice(["own", "rent", "family"], row_count, p=[0.6, 0.3, 0.1]),
            "age": rng.uniform(20, 80, row_count).round(),
        }
    )
    log_odds = -4.6 + 2.5 * np.clip((frame.debt - 25) / 50, 0, 1) + 2 * (frame.late >= 3)
    log_odds += frame.is_new + 1.2 * (frame.housing == "rent")
    return frame, log_odds.to_numpy()


def draw_outcomes(log_odds, seed):
    noise = np.random.default_rng(seed).logistic(size=len(log_odds))
    return np.where(log_odds + noise > 0, "default", "repaid")


X, LOG_ODDS = generate_applicants(0)
Y = draw_outcomes(LOG_ODDS, 1)


def count_conditions(model):
    return sum(len(rule.conditions) for rule in model.rules_)


def test_fit_recovers_planted_terms_in_readable_form():
    model = symml.Scorecard().fit(X, Y)
    texts = {str(condition) for rule in model.rules_ for condition in rule.conditions}
    assert {"late >= 3", "housing = rent"} <= texts
    assert texts & {"is_new = 1", "is_new = 0"}
    assert count_conditions(model) <= 6
    X_test, true_log_odds = generate_applicants(2)
    true_probabilities = 1 / (1 + np.exp(-true_log_odds))
    assert abs(model.predict_proba(X_test)[:, 0] - true_probabilities).mean() < 0.025


def test_fit_writes_sharp_threshold_of_small_table_as_a_test():
    rng = np.random.default_rng(3)
    frame = pd.DataFrame(rng.random((300, 3)), columns=list("abc"))
    model = symml.Scorecard().fit(frame, (frame.a > 0.5) & (frame.b <= 0.4) & (frame.c > 0.3))
    assert [test.op for rule in model.rules_ for test in rule.conditions] == [">", "<=", ">"]


def test_fit_finds_round_thresholds_of_noise_free_conjunction():
    rng = np.random.default_rng(3)
    frame = pd.DataFrame({"spend": rng.uniform(0, 1000, 5000), "rate": rng.random(5000)})
    model = symml.Scorecard().fit(frame, (frame.spend <= 300) & (frame.rate > 0.6))
    assert list(map(str, model.rules_[1].conditions)) == ["spend <= 300", "rate > 0.6"]
    assert len(model.rules_) == 2


def test_fit_on_sample_of_large_table_keeps_the_event_rate(monkeypatch):
    monkeypatch.setattr(fitting, "MAX_SEARCH_ROWS", 1500)
    probabilities = symml.Scorecard().fit(X, Y).predict_proba(X)[:, 0]
    assert probabilities.mean() == pytest.approx(np.mean(Y == "default"), abs=0.003)
    assert (
        roc_auc_score(Y == "default", probabilities)
        > roc_auc_score(Y == "default", LOG_ODDS) - 0.01
    )


@pytest.mark.parametrize("seed", range(4))
def test_first_candidate_has_highest_gain_of_all_main_effects(seed):
    """The reference refits the quadratic approximation with each possible term."""
    frame, log_odds = generate_applicants(seed, 500)
    frame = frame.mask(np.random.default_rng(seed).random(frame.shape) < 0.1)
    targets = (draw_outcomes(log_odds + 2, seed) == "default").astype(np.float32)
    loss = LogisticLoss(targets, np.ones(500, np.float32), np.zeros(500, np.float32))
    table = BinnedTable(as_table(frame), targets, loss.weights)
    evaluator, present_terms = TermEvaluator(table), [(), (Factor(seed % 2, 3, 4),)]
    fit = loss.fit(design := evaluator.evaluate(present_terms), np.zeros(2))

    def compute_gain(factor):
        values = evaluator.evaluate([*present_terms, (factor,)])
        gram = (values * fit.hessians) @ values.T.astype(float) + np.diag(
            [*fit.penalties, fit.ridge]
        )
        return (values[2] @ fit.gradients) ** 2 * np.linalg.inv(gram)[2, 2]

    factors = []
    for j, column in enumerate(table.columns):
        bins = range(FIRST_VALUE_BIN, column.bin_count)
        factors += [
            Factor(j, bins=(0,)),
            *(Factor(j, *ends) for ends in combinations(column.knots, 2)),
        ]
        if column.is_ordered:
            factors += [Factor(j, low, low + 1) for low in bins[:-1]]
        else:
            factors += [Factor(j, bins=chosen) for k in (1, 2) for chosen in combinations(bins, k)]
    costs = np.zeros(table.offsets[-1])
    [best], *_ = CandidateFinder(evaluator, 1).find_candidates(
        present_terms[1:], design, fit, costs
    )
    assert compute_gain(best) == pytest.approx(max(map(compute_gain, factors)), rel=0.02)


def generate_irregular_table(seed, row_count=2500):
    """Return columns of every type, with effects that rise, peak and oscillate, and a target."""
    rng = np.random.default_rng(seed)
    x, levels = rng.normal(size=(4, row_count)), rng.integers(5, size=row_count)
    days, towns = rng.integers(900, size=row_count), rng.integers(9, size=row_count)
    target = np.sin(rng.uniform(1, 3) * x[0]) + abs(x[1] - rng.normal()) + x[2] * (x[3] > 0)
    target += rng.normal(size=5)[levels] + rng.normal(size=9)[towns] + days / 500
    frame = pd.DataFrame({f"x{j}": x[j] for j in range(4)}).assign(
        level=pd.Categorical.from_codes(levels, LEVELS, ordered=True),
        town=[f"t{town}" for town in towns],
        opened=pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D"),
    )
    is_missing = rng.random(frame.shape) < 0.05 * (seed % 2)
    return frame.mask(is_missing), target + rng.normal(size=row_count) / 2


@pytest.mark.parametrize("seed", range(6))
def test_rules_of_one_column_are_adjacent_and_do_not_overlap(seed, tmp_path):
    frame, target = generate_irregular_table(seed)
    model = symml.ScorecardRegressor().fit(frame, target)
    assert model.score(frame, target) > 0.7
    points, indices_by_column = model.model_.compute_points(frame), defaultdict(list)
    for index, rule in enumerate(model.rules_):
        if len(rule.conditions) == 1:
            indices_by_column[rule.conditions[0].attribute].append(index)
    for indices in indices_by_column.values():
        assert indices == list(range(indices[0], indices[-1] + 1))
        slopes = [model.rules_[i].slope for i in indices if model.rules_[i].slope]
        assert all(a.bounds[1] <= b.bounds[0] for a, b in combinations(slopes, 2))
        test_points = points[:, [i for i in indices if not model.rules_[i].slope]]
        assert not ((test_points > 0).any(axis=1) & (test_points < 0).any(axis=1)).any()
    model.save(tmp_path / "model.kb")
    assert (
        symml.load(tmp_path / "model.kb").predict(frame).tolist() == model.predict(frame).tolist()
    )


@pytest.mark.parametrize("seed", range(4))
def test_monotonic_holds_for_every_row(seed):
    frame, target = generate_irregular_table(seed)
    directions = {"x0": "increasing", "x1": "decreasing", "x2": "increasing", "x3": "decreasing"}
    model = symml.ScorecardRegressor(monotonic=directions).fit(frame, target)
    assert model.score(frame, target) > 0.3
    for name, direction in directions.items():
        scores = [
            model.compute_scores(frame[:200].assign(**{name: x})) for x in np.arange(-3, 3, 0.2)
        ]
        assert (np.diff(scores, axis=0) * (1 if direction == "increasing" else -1) >= 0).all()


@pytest.mark.parametrize("labels", [("no", "yes"), (False, True), ("unset", "true")])
def test_monotonic_orders_flag_from_no_to_yes(labels):
    frame = X.assign(is_new=np.array(labels)[X.is_new])
    for direction, is_used in (("increasing", True), ("decreasing", False)):
        model = symml.Scorecard(monotonic={"is_new": direction}).fit(frame, Y)
        assert ("is_new" in str(model)) == is_used


def test_regressor_rejects_target_whose_unit_no_file_can_hold():
    with pytest.raises(DataError, match="the largest target must be from 1e-90"):
        symml.ScorecardRegressor().fit(X, LOG_ODDS * 1e-300)


@pytest.mark.parametrize("max_conditions", [0, 1, 3, 8])
def test_max_conditions_limits_size(max_conditions):
    model = symml.ScorecardRegressor(max_conditions).fit(*generate_irregular_table(1))
    assert max_conditions - 1 <= count_conditions(model) <= max_conditions


def test_max_rule_length_of_one_gives_no_conjunction():
    model = symml.ScorecardRegressor(max_rule_length=1).fit(*generate_irregular_table(0))
    assert {len(rule.conditions) for rule in model.rules_[1:]} == {1}


@pytest.mark.parametrize("distribution", ["normal", "lognormal", "standard_cauchy"])
def test_regressor_on_noise_has_no_rule(distribution):
    y = getattr(np.random.default_rng(4), distribution)(size=len(X))
    assert count_conditions(symml.ScorecardRegressor().fit(X, y)) == 0


def test_fit_on_copies_of_shuffled_labels_has_no_rule():
    copies, shuffled = np.tile(np.arange(1000), 4), np.random.default_rng(5).permutation(Y)
    assert count_conditions(symml.Scorecard().fit(X.iloc[copies], shuffled[copies])) == 0


@pytest.mark.parametrize("distribution", ["uniform", "normal", "lognormal"])
@pytest.mark.parametrize("row_count", [12, 50, 200, 1000])
def test_regressor_fits_line_through_any_number_of_rows(row_count, distribution):
    rng = np.random.default_rng(6)
    x = getattr(rng, distribution)(size=row_count)
    y = 10 * x / x.std() + rng.normal(size=row_count)
    assert symml.ScorecardRegressor().fit({"x": x}, y).score({"x": x}, y) > 0.9


@pytest.mark.parametrize("scale", [1e-12, 1, 1e15])
def test_regressor_fits_line_at_any_scale(scale):
    x = np.random.default_rng(6).uniform(0, 10, 500)
    model = symml.ScorecardRegressor().fit({"x": x * scale}, (1000 + 3 * x) * scale)
    assert count_conditions(model) == 1
    assert model.score({"x": x * scale}, (1000 + 3 * x) * scale) > 0.999


def test_threshold_matches_scikit_learn_curve():
    model = symml.Scorecard().fit(X, Y)
    precisions, recalls, scores = precision_recall_curve(Y == "default", model.compute_scores(X))
    f1 = precisions * recalls / (precisions + recalls + 1e-12)
    assert model.outcome_.score == scores[f1.argmax()]
    precise_model = symml.Scorecard(min_precision=0.6).fit(X, Y)
    assert precise_model.outcome_.score == scores[np.argmax(precisions >= 0.6)]


def test_max_flagged_gives_lowest_threshold_within_budget():
    model = symml.Scorecard(max_flagged=0.05).fit(X, Y)
    scores = model.compute_scores(X)
    next_score = scores[scores < model.outcome_.score].max()
    assert np.mean(model.predict(X) == "default") <= 0.05 < np.mean(scores >= next_score)


def test_costs_flag_rows_whose_expected_cost_is_lower():
    model = symml.Scorecard(costs={"default": 9}).fit(X, Y)
    default_probabilities = model.predict_proba(X)[:, 0]
    assert ((model.predict(X) == "default") == (default_probabilities >= 0.1)).all()


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"monotonic": {"dept": "increasing"}}, "monotonic names dept.*debt"),
        ({"monotonic": {"debt": "up"}}, "increasing or decreasing for debt, got 'up'"),
        ({"monotonic": {"housing": "increasing"}}, "housing, whose categories have no order"),
        ({"monotonic": ["debt"]}, "monotonic must map columns"),
        ({"min_precision": 0.9, "max_conditions": 1}, "no threshold reaches min_precision=0.9"),
        ({"max_flagged": 50}, r"max_flagged must be a number in \[0, 1\], got 50"),
        ({"costs": {"defualt": 5}}, "costs names defualt"),
        ({"costs": 5}, "costs must map each class"),
        ({"positive_class": "lost"}, "there is no class lost"),
        ({"pin": ["s1"]}, "pin names rules, but not their file"),
    ],
)
def test_fit_rejects_invalid_parameter(parameters, message):
    with pytest.raises(ModelError, match=f"(?s){message}"):
        symml.Scorecard(**parameters).fit(X, Y)


def test_fit_rejects_three_classes():
    with pytest.raises(DataError, match="The target has 3 classes"):
        symml.Scorecard().fit(X.drop(columns="housing"), X.housing)


def test_pinned_rule_keeps_its_points_and_scale(tmp_path):
    (tmp_path / "policy.kb").write_text("""scorecard risk {
        s1: if late >= 3 then +145. s2: if age > 70 then +5.
        every 50 points double the odds of default.
        decide default if score >= 0 otherwise repaid. }""")
    model = symml.Scorecard(pinned=tmp_path / "policy.kb", pin=["s1"]).fit(X, Y)
    assert str(model.rules_[1]).startswith("s1: if late >= 3 then +145")
    assert model.odds_.points == 50
    assert "late >= 3" not in "".join(map(str, model.rules_[2:]))
    assert model.model_.compute_scores(X).tolist() == model.compute_scores(X).tolist()


def test_knowledge_predicate_becomes_a_condition(tmp_path):
    outcomes = draw_outcomes(5 * (X.debt > X.age).to_numpy() - 4, 7)
    knowledge = "stretched(R) :- debt(R, D), age(R, A), D > A."
    model = symml.Scorecard(knowledge=knowledge).fit(X, outcomes)
    assert "stretched = true" in str(model)
    model.save(tmp_path / "model.kb")
    loaded_model = symml.load(tmp_path / "model.kb")
    assert loaded_model.compute_scores(X[:300]).tolist() == model.compute_scores(X[:300]).tolist()


@pytest.mark.parametrize(
    ("shift", "slope", "expected_learner", "reason"),
    [
        (0, 1, "Scorecard()", "of the rows are default"),
        (2, 1, "RuleList()", None),
        (-0.4, 0.25, "Scorecard()", "a list finds no rule"),
    ],
)
def test_learn_chooses_default_learner(shift, slope, expected_learner, reason, tmp_path, capsys):
    X.assign(outcome=draw_outcomes(slope * LOG_ODDS + shift, 8)).to_csv(
        tmp_path / "t.csv", index=False
    )
    assert run(["learn", str(tmp_path / "t.csv"), "--format", "json"]) == 0
    output, notes = capsys.readouterr()
    assert f'"learner": "{expected_learner}"' in output
    assert reason in notes if reason else "scorecard" not in notes


@pytest.mark.parametrize("unit", ["ms", "s", "h", None])
def test_slope_on_fractional_seconds_or_huge_numbers_loads_again(unit, tmp_path):
    steps = np.random.default_rng(9).integers(20, size=600)
    column = steps * 1e300
    if unit:
        column = pd.Timestamp("2024-01-01 00:00:00.25") + pd.to_timedelta(steps, unit)
    frame = pd.DataFrame({"x": column})
    target = steps + np.random.default_rng(10).normal(size=600) / 10
    symml.ScorecardRegressor().fit(frame, target).save(tmp_path / "model.kb")
    assert symml.load(tmp_path / "model.kb").score(frame, target) > 0.95


@pytest.mark.parametrize("learner", [symml.Scorecard, symml.ScorecardRegressor])
def test_fit_is_independent_of_thread_count_and_nearly_of_block_size(learner, monkeypatch):
    frame, log_odds = generate_applicants(0, 3000)
    y = log_odds if learner().regression else draw_outcomes(log_odds + 2, 0)
    unblocked_scores = learner().fit(frame, y).compute_scores(frame)
    monkeypatch.setattr(row_blocks, "MIN_SPLIT_ROWS", 700)
    monkeypatch.setattr(row_blocks, "MAX_BLOCK_STEPS", 1)
    monkeypatch.setattr(parallel, "MIN_STEPS_PER_THREAD", 1)
    models = []
    for thread_count in (1, 3):
        with parallel.limit_threads(thread_count):
            models.append(learner().fit(frame, y))
            scores = models[-1].compute_scores(frame)
    assert str(models[0]) == str(models[1])
    assert np.corrcoef(scores, unblocked_scores)[0, 1] > 0.999
