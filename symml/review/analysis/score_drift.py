"""Drift of a score: in its distribution (PSI), in its calibration, and in its AUC.

Each gives a finding. It is a warning if the change is both large and more than chance explains,
and otherwise a note that states the figures.
"""

from collections.abc import Iterator, Sequence
from statistics import NormalDist

import numpy as np
lazy from scipy.special import chdtrc

from symml.logic.classifiers import Rule
from symml.measures.ranking import compute_auc_variance, compute_psi
from symml.measures.scores import compute_auc
from symml.review.analysis.diagnostic import NOTE, WARNING, Diagnostic
from symml.review.analysis.drift import FALSE_ALARM_RATE, FAMILY_COUNT, compare_proportions
from symml.review.analysis.model_evaluation import TRAINING, get_stored_source
from symml.review.analysis.score_evaluation import (
    ScoreEvaluation,
    count_stored_bands,
    has_current_bands,
)

SIGNIFICANCE_LEVEL = FALSE_ALARM_RATE / FAMILY_COUNT
MAX_STABLE_PSI = 0.1  # the customary limit in credit scoring
MIN_AUC_LOSS = 0.02
SELECTION_PENALTY = 2.0  # added to the squared z-score of training counts, for each condition


def find_score_drift(evaluation: ScoreEvaluation) -> Iterator[Diagnostic]:
    """Yield the PSI and, with true classes, the calibration and the AUC."""
    if evaluation.model.stale:  # reported as `stale`
        return
    if not has_current_bands(evaluation.model):
        text = "the score was not checked for drift, as it has no bands: recount with --write"
        yield Diagnostic("unchecked", NOTE, text)
        return
    yield _check_distribution(evaluation)
    if evaluation.has_outcomes:
        if evaluation.probabilities is not None:
            yield _check_calibration(evaluation, evaluation.probabilities)
            yield from _check_rule_calibration(evaluation, evaluation.probabilities)
        yield from _check_auc(evaluation)


def _build_finding(
    evaluation: ScoreEvaluation, kind: str, has_drifted: bool, text: str
) -> Diagnostic:
    return Diagnostic(kind, WARNING if has_drifted else NOTE, text, evaluation.model.block.span)


def _check_distribution(evaluation: ScoreEvaluation) -> Diagnostic:
    """Without drift, PSI over 1/n + 1/m has a chi-squared distribution (Yurdakul, 2018)."""
    old_sizes, new_sizes = count_stored_bands(evaluation.model)[0], evaluation.row_counts
    psi = compute_psi(old_sizes, new_sizes)
    statistic = psi / (1 / old_sizes.sum() + 1 / max(1, new_sizes.sum()))
    is_large = psi > MAX_STABLE_PSI
    has_drifted = is_large and chdtrc(len(old_sizes) - 1, statistic) < SIGNIFICANCE_LEVEL
    if has_drifted:
        text = f"the scores have drifted: PSI is {psi:.3f}, above {MAX_STABLE_PSI}"
    else:
        text = f"the scores' PSI is {psi:.3f}, " + (
            "which chance explains on so few rows" if is_large else f"at most {MAX_STABLE_PSI}"
        )
    return _build_finding(evaluation, "psi", has_drifted, text)


def _compute_selection_penalty(evaluation: ScoreEvaluation, rules: Sequence[Rule] = ()) -> float:
    """Return the penalty for having chosen the conditions of `rules`, by default of all rules."""
    condition_count = sum(len(rule.conditions) for rule in rules or evaluation.model.rules_)
    is_fitted = get_stored_source(evaluation.model) == TRAINING
    return SELECTION_PENALTY * condition_count * is_fitted


def _check_calibration(evaluation: ScoreEvaluation, probabilities: np.ndarray) -> Diagnostic:
    """Compare predicted and observed rates, overall and by band.

    A predicted rate is taken to be as uncertain as one that was counted on the stored rows.
    """
    old_sizes, new_sizes = count_stored_bands(evaluation.model)[0], evaluation.sum_by_band()
    predicted, observed = probabilities.mean(), evaluation.is_event.mean()
    event_name = evaluation.model.outcome_labels[1]
    text = f"it predicts {predicted:.1%} {event_name}, and {observed:.1%} are"
    old_size, new_size = old_sizes.sum(), new_sizes.sum()
    has_drifted = bool(
        compare_proportions(predicted * old_size, old_size, observed * new_size, new_size, 0, 1)
    )
    band_predicted, band_observed = map(
        evaluation.average_by_band, (probabilities, evaluation.is_event)
    )
    excesses = compare_proportions(
        band_predicted * old_sizes, old_sizes, band_observed * new_sizes, new_sizes,
        _compute_selection_penalty(evaluation), len(old_sizes),
    )  # fmt: skip
    if excesses.any():
        index = int(excesses.argmax())
        band, has_drifted = evaluation.bands[index], True
        text += f"; in the band {band.low} to {band.high}, "
        text += f"{band_predicted[index]:.1%} and {band_observed[index]:.1%}"
    verdict = "is miscalibrated" if has_drifted else "is not clearly miscalibrated"
    return _build_finding(evaluation, "calibration", has_drifted, f"the score {verdict}: {text}")


def _check_rule_calibration(
    evaluation: ScoreEvaluation, probabilities: np.ndarray
) -> Iterator[Diagnostic]:
    """Compare predicted and observed rates in the rows of each rule, which a band mixes."""
    rules, event_name = evaluation.model.rules_[1:], evaluation.model.outcome_labels[1]
    rule_points = evaluation.evaluation.rule_points[1:, evaluation.evaluation.has_label]
    for rule, is_covered in zip(rules, rule_points != 0, strict=True):
        old_size, new_size = sum(count for _, count in rule.counts), is_covered.sum()
        if not (old_size and new_size):
            continue
        predicted, observed = (
            probabilities[is_covered].mean(),
            evaluation.is_event[is_covered].mean(),
        )
        penalty = _compute_selection_penalty(evaluation, [rule])
        counts = predicted * old_size, old_size, observed * new_size, new_size
        if compare_proportions(*counts, penalty, len(rules)):
            text = f"{rule.name} is miscalibrated: in its rows the score predicts "
            text += f"{predicted:.1%} {event_name}, and {observed:.1%} are"
            yield Diagnostic("calibration", WARNING, text, rule.span, rule.name)


def _check_auc(evaluation: ScoreEvaluation) -> Iterator[Diagnostic]:
    """Compare the AUC of the band index, which is all that the stored counts determine."""
    new_counts = evaluation.sum_by_band(), evaluation.sum_by_band(evaluation.is_event)
    old_auc, old_variance = _compute_band_auc(*count_stored_bands(evaluation.model))
    new_auc, new_variance = _compute_band_auc(*new_counts)
    if np.isnan(loss := old_auc - new_auc):
        return
    z_squared = NormalDist().inv_cdf(SIGNIFICANCE_LEVEL) ** 2
    old_factor = z_squared + _compute_selection_penalty(evaluation)
    margin = (old_factor * old_variance + z_squared * new_variance) ** 0.5
    has_drifted = loss > max(margin, MIN_AUC_LOSS)
    text = f"AUC over the bands was {old_auc:.3f}, and is {new_auc:.3f}"
    if has_drifted:
        text = f"the score ranks worse: {text}"
    elif loss > MIN_AUC_LOSS:
        text += ", which chance or overfitting may explain"
    yield _build_finding(evaluation, "auc", has_drifted, text)


def _compute_band_auc(sizes: np.ndarray, event_counts: np.ndarray) -> tuple[float, float]:
    """Return the AUC and its variance, which are NaN unless both classes occur."""
    other_counts = sizes - event_counts
    if not (event_counts.any() and other_counts.any()):
        return np.nan, np.nan
    is_event, band_indices = np.indices((2, len(sizes))).reshape(2, -1)
    auc = compute_auc(is_event == 1, band_indices, np.r_[other_counts, event_counts])
    return auc, compute_auc_variance(auc, event_counts.sum(), other_counts.sum())
