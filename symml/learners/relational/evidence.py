"""Notes on what the training examples do not establish about the learned rules."""

from collections.abc import Sequence

import numpy as np

from symml.logic.classifiers import Rule
from symml.models.schema import iter_leaf_conditions
from symml.models.theory import TheoryRule
from symml.progress import log_note

MIN_LOG_LIKELIHOOD_RATIO = 2.0
"""On shuffled labels, the best rules have 1 to 2 nats of evidence for each literal."""
OUTPUT_EVIDENCE = 3.0
"""The nats for each output that a program computes correctly: about one value of twenty."""


def compute_log_likelihood_ratio(counts: np.ndarray) -> float:
    """Return the log-likelihood ratio, in nats, against independence in a contingency table."""
    expected_counts = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / max(counts.sum(), 1)
    is_nonzero = counts > 0
    return float(counts[is_nonzero] @ np.log(counts[is_nonzero] / expected_counts[is_nonzero]))


def report_chance_fit(rules: Sequence[Rule | TheoryRule], output_count: int = 0) -> None:
    """Log a note if rules of this length could fit as well by chance.

    `output_count` is the number of examples whose output the rules compute.
    """
    labels = list({label: None for rule in rules for label, _ in rule.counts})
    counts = np.array([[dict(rule.counts).get(label, 0) for label in labels] for rule in rules])
    literal_count = sum(1 + len([*iter_leaf_conditions(rule.conditions)]) for rule in rules[:-1])
    evidence = compute_log_likelihood_ratio(counts) + OUTPUT_EVIDENCE * output_count
    if evidence < MIN_LOG_LIKELIHOOD_RATIO * literal_count:
        log_note(
            f"these {counts.sum():,.0f} examples are too few to confirm {literal_count} literals,"
            " which could fit shuffled labels as well: the training accuracy may be due to chance,"
            " so test the rules on other examples"
        )
