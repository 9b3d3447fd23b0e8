"""How strongly a split of rows contradicts the hypothesis that the labels are shuffled.

Evidence is in nats. Under that hypothesis, evidence of at least `e` has a probability of about
`exp(-e)` at most, so a split that was chosen among `m` candidates must be charged `log(m)`.
"""

from math import lgamma, log

import numpy as np

from symml.jit.decorators import kernel

MIN_TESTED_COUNT = 50
"""With fewer observations a real pattern could fail the test, so the test is not applied."""

CONCENTRATIONS = (2.0, 16.0, 128.0, 1024.0)


def compute_class_evidence(parent_counts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return the evidence that each row of `counts` is not a random draw from `parent_counts`.

    It is the log ratio of the labels' Dirichlet-multinomial probability, centred on the parent's
    class frequencies, to their hypergeometric probability. It is valid for any number of classes.
    """
    evidence = np.empty(len(counts))
    _fill_class_evidence(parent_counts, counts, evidence)
    return evidence


@kernel(_nrt=False)
def _fill_class_evidence(
    parent_counts: np.ndarray, counts: np.ndarray, evidence: np.ndarray
) -> None:
    for i in range(len(counts)):
        size = total = 0.0
        for c in range(counts.shape[1]):
            size, total = size + counts[i, c], total + parent_counts[i, c]
        null_log_probability = lgamma(max(total - size, 0.0) + 1) - lgamma(total + 1)
        max_alternative = -np.inf
        for c in range(counts.shape[1]):
            if counts[i, c] > 0:
                remaining = max(parent_counts[i, c] - counts[i, c], 0.0)
                null_log_probability += lgamma(parent_counts[i, c] + 1) - lgamma(remaining + 1)
        for concentration in CONCENTRATIONS:
            alternative_log_probability = lgamma(concentration) - lgamma(concentration + size)
            for c in range(counts.shape[1]):
                if counts[i, c] > 0:
                    prior = concentration * max(parent_counts[i, c], counts[i, c]) / total
                    alternative_log_probability += lgamma(prior + counts[i, c]) - lgamma(prior)
            max_alternative = max(max_alternative, alternative_log_probability)
        evidence[i] = max_alternative - null_log_probability - log(len(CONCENTRATIONS))


def compute_mean_evidence(
    deviation: np.ndarray, variance: np.ndarray, largest_term: np.ndarray
) -> np.ndarray:
    """Return the evidence that a sum's `deviation` from its expectation is not chance.

    This is Bennett's (1962) bound, given the sum's `variance` and the `largest_term` in the
    direction of the deviation. Unlike a t-test, it is not misled by outliers. The p-value is then
    converted to a Bayes factor (Sellke, Bayarri and Berger, 2001).
    """
    is_valid = (variance > 0) & (largest_term > 0)
    variance, largest_term = np.where(is_valid, variance, 1), np.where(is_valid, largest_term, 1)
    ratio = largest_term * abs(deviation) / variance
    exponent = is_valid * variance / largest_term**2 * ((1 + ratio) * np.log1p(ratio) - ratio)
    return exponent.clip(1) - 1 - np.log(exponent.clip(1))
