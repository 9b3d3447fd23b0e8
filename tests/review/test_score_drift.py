"""Score bands, and the drift of a scorecard's distribution, calibration and AUC."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

import symml
from symml.errors import LanguageError
from symml.measures.ranking import compute_psi
from symml.models.score_bands import assign_bands, compute_score_bands
from symml.models.scorecard import ScorecardModel
from symml.review.analysis.model_evaluation import ModelEvaluation
from symml.review.analysis.score_drift import find_score_drift
from symml.review.analysis.score_evaluation import ScoreEvaluation
from symml.review.reports.builder import build_report

TEXT = """scorecard risk {
  attribute debt: number.
  predicts outcome: category {default, repaid}.
  start at -100.
  s1: debt from 0 to 100 adds 0 to +100.
  every 20 points double the odds of default.
  decide default if score >= -20 otherwise repaid.
}"""


def make_loans(seed, row_count=3000, min_debt=0, compute_points=lambda debt: debt - 100):
    rng = np.random.default_rng(seed)
    debt = rng.integers(min_debt, 101, row_count)
    is_default = rng.random(row_count) < 1 / (1 + 2 ** (-compute_points(debt) / 20))
    return {"debt": debt}, np.where(is_default, "default", "repaid")


@pytest.fixture(scope="module")
def model():
    draft, (X, y) = ScorecardModel.parse(TEXT), make_loans(0)
    bands = compute_score_bands(draft.compute_scores(X), *np.unique(y, return_inverse=True))
    return ScorecardModel.from_draft(replace(draft.block, bands=bands))


def find_drift(model, X, y):
    findings = find_score_drift(ScoreEvaluation(ModelEvaluation(model, X, y)))
    return {finding.rule or finding.kind: finding for finding in findings}


def test_bands_are_deciles_and_survive_printing(model):
    sizes = [sum(count for _, count in band.counts) for band in model.block.bands]
    assert sum(sizes) == 3000 and sizes == pytest.approx([300] * 10, abs=40)
    assert ScorecardModel.parse(str(model.program)).block.bands == model.block.bands


def test_overlapping_bands_are_rejected():
    with pytest.raises(LanguageError, match="bands must ascend"):
        ScorecardModel.parse(TEXT[:-1] + "band 0 to 5 [repaid: 1]. band 5 to 9 [repaid: 1]. }")


def test_psi_is_the_symmetric_kullback_leibler_divergence():
    old, new = np.random.default_rng(0).integers(1, 100, (2, 10))
    assert compute_psi(old, new) == pytest.approx(stats.entropy(old, new) + stats.entropy(new, old))


@pytest.mark.parametrize("row_count", [30, 300, 5000])
def test_same_population_gives_only_notes(model, row_count):
    levels = [
        finding.level
        for seed in range(1, 11)
        for finding in find_drift(model, *make_loans(seed, row_count)).values()
    ]
    assert len(levels) >= 29 and set(levels) == {"note"}


@pytest.mark.parametrize(
    "change, expected",
    [
        ({"min_debt": 15}, {"psi"}),
        ({"compute_points": lambda debt: debt - 80}, {"calibration"}),
        ({"compute_points": lambda debt: debt / 5 - 54}, {"calibration", "auc"}),
    ],
)
def test_each_kind_of_drift_is_told_apart(model, change, expected):
    X, y = make_loans(1, **change)
    findings = find_drift(model, X, y)
    assert {kind for kind, finding in findings.items() if finding.level == "warning"} == expected
    auc = roc_auc_score(y == "default", assign_bands(model.block.bands, model.compute_scores(X)))
    assert f"and is {auc:.3f}" in findings["auc"].message


def test_unlabelled_rows_give_psi_alone(model):
    assert list(find_drift(model, make_loans(1)[0], None)) == ["psi"]


def test_learned_scorecard_reports_the_rule_that_drifted(examples):
    model = symml.Scorecard().fit(*symml.read_data(examples / "loans.csv")).model_
    findings = symml.check(model, examples / "loans_later.csv")
    warned_names = {finding.rule for finding in findings if finding.level == "warning"}
    [rule] = [rule for rule in model.rules_ if rule.name in warned_names]
    assert "housing = rent" in str(rule)  # the effect that `make_loans.py` weakens


@pytest.mark.parametrize("has_data", [False, True])
def test_report_has_band_rates_and_plots(model, has_data):
    X, y = make_loans(0)
    sections = build_report(model, *((X, y) if has_data else ())).sections
    [section] = [section for section in sections if section.title == "Score bands"]
    top_band = dict(zip(section.header, section.rows[0], strict=True))
    labels = y[model.compute_scores(X) >= int(top_band["Score"].split()[0])]
    assert top_band["Rows"] == len(labels)
    assert top_band["Rate of default"] == pytest.approx(np.mean(labels == "default"))
    assert top_band["Captured"] == pytest.approx(sum(labels == "default") / sum(y == "default"))
    assert len(section.plots) == 3


@pytest.mark.parametrize("labels", [None, ["repaid"] * 2, ["default"] * 2, ["default", None]])
def test_report_on_rows_without_both_classes_has_no_plots(model, labels):
    page = symml.export(model, "html", data={"debt": [10, 90]}, y=labels)
    assert "Score bands" in page and "ROC" not in page
