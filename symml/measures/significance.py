"""Confidence intervals, and two-sided tests of whether two learners' scores differ.

Scores from folds whose training sets overlap vary less than independent ones would. `overlap` is
the test set's size over the training set's, and corrects for that (Nadeau and Bengio, 2003). It is
0 for independent scores.
"""

from collections.abc import Sequence
from statistics import NormalDist

import numpy as np
lazy from scipy import stats
lazy from scipy.special import stdtr, stdtrit

from symml.errors import DataError

type Scores = Sequence[float] | np.ndarray


def margin(scores: Scores, overlap: float = 0.0, level: float = 0.95) -> float:
    """Compute the half-width of Student's confidence interval for the mean.

    Parameters
    ----------
    scores : array-like of float
        The score of each split.
    overlap : float, default=0.0
        The ratio of test size to training size, or 0 for independent scores.
    level : float, default=0.95
        The confidence level.

    Returns
    -------
    float
        Infinity for fewer than two scores.
    """
    if len(scores) < 2:
        return np.inf
    return t_margin(standard_error(scores, overlap), len(scores) - 1, level)


def t_margin(error: float, degrees_of_freedom: int, level: float = 0.95) -> float:
    """Return the half-width of the t interval at `level` for the standard error `error`."""
    return float(stdtrit(degrees_of_freedom, (1 + level) / 2)) * error


def t_test(estimate: float, error: float, degrees_of_freedom: int) -> float:
    """Return the two-sided p-value of `estimate`, with standard error `error`, against 0."""
    if not error:
        return float(estimate == 0)
    return float(2 * stdtr(degrees_of_freedom, -abs(estimate) / error))


def proportion_interval(proportion: float, n: float, level: float = 0.95) -> tuple[float, float]:
    """Compute Wilson's confidence interval for a proportion.

    Parameters
    ----------
    proportion : float
        The observed proportion, in [0, 1].
    n : float
        The number of independent trials.
    level : float, default=0.95
        The confidence level.

    Returns
    -------
    lower, upper : float

    Examples
    --------
    >>> [round(end, 3) for end in proportion_interval(1.0, 20)]
    [0.839, 1.0]
    """
    z_squared_over_n = NormalDist().inv_cdf((1 + level) / 2) ** 2 / n
    half_width = (z_squared_over_n * proportion * (1 - proportion) + z_squared_over_n**2 / 4) ** 0.5
    centre = proportion + z_squared_over_n / 2
    denominator = 1 + z_squared_over_n
    return (centre - half_width) / denominator, (centre + half_width) / denominator


def paired_t(a: Scores, b: Scores, overlap: float | None = None) -> float:
    """Run the paired t-test, corrected for overlapping training sets.

    Parameters
    ----------
    a, b : array-like of float
        The scores of two learners on the same splits. Pairs with NaN are ignored.
    overlap : float, optional
        The ratio of test size to training size. The default assumes one k-fold cross-validation.

    Returns
    -------
    float
        The two-sided p-value.
    """
    differences = _compute_differences(a, b)
    degrees_of_freedom = len(differences) - 1
    if degrees_of_freedom < 1:
        return 1.0
    error = standard_error(differences, 1 / degrees_of_freedom if overlap is None else overlap)
    return t_test(differences.mean(), error, degrees_of_freedom)


def wilcoxon(a: Scores, b: Scores) -> float:
    """Run Wilcoxon's signed-rank test.

    Parameters
    ----------
    a, b : array-like of float
        The scores of two learners, typically one per dataset. Pairs with NaN are ignored.

    Returns
    -------
    float
        The two-sided p-value.
    """
    differences = _compute_differences(a, b)
    return float(stats.wilcoxon(differences).pvalue) if np.count_nonzero(differences) > 1 else 1.0


def kolmogorov_smirnov(a: Scores, b: Scores) -> float:
    """Test whether two independent samples come from the same distribution.

    Parameters
    ----------
    a, b : array-like of float
        The samples. NaN is ignored.

    Returns
    -------
    float
        The two-sided p-value.
    """
    return float(stats.ks_2samp(a, b, nan_policy="omit").pvalue)


def holm(p_values: Scores) -> np.ndarray:
    """Apply Holm's correction, which bounds the family-wise error rate.

    Parameters
    ----------
    p_values : array-like of float
        The unadjusted p-values.

    Returns
    -------
    ndarray
        The adjusted p-values, in the same order.

    Examples
    --------
    >>> holm([0.01, 0.04, 0.03]).tolist()
    [0.03, 0.06, 0.06]
    """
    raw_p_values = np.asarray(p_values, float)
    order, adjusted = np.argsort(raw_p_values), np.empty(len(raw_p_values))
    adjusted[order] = np.maximum.accumulate(
        raw_p_values[order] * np.arange(len(raw_p_values), 0, -1)
    ).clip(max=1)
    return adjusted


def _compute_differences(a: Scores, b: Scores) -> np.ndarray:
    """Return `a - b`, without the pairs in which either score is NaN."""
    if len(a) != len(b):
        raise DataError(f"scores must come in pairs, but there are {len(a)} and {len(b)}")
    differences = np.asarray(a, float) - np.asarray(b, float)
    return differences[~np.isnan(differences)]


def standard_error(scores: Scores, overlap: float = 0.0) -> float:
    """Return the standard error of the mean of two or more `scores`, corrected for `overlap`."""
    return float(np.std(scores, ddof=1) * np.sqrt(1 / len(scores) + overlap))
