"""A significance test of a rule list against shuffled labels."""

from collections.abc import Sequence

import numpy as np

from symml.data.table import Table
from symml.learners.base.signal_test import compute_column_evidence
from symml.learners.rulelist.postprocessing import DraftRule
from symml.measures.split_significance import MIN_TESTED_COUNT, compute_class_evidence
from symml.models.rule_matching import RowFilter

MIN_COLUMN_EVIDENCE = 3.0  # nats, a significance level of about 0.05


def is_significant(
    rules: Sequence[DraftRule],
    table: Table,
    y: np.ndarray,
    observation_counts: np.ndarray,
    candidate_count: int,
) -> bool:
    """Test whether a search of shuffled labels would be unlikely to find these rules.

    That holds if the evidence for a prefix of `rules` exceeds the description length of its
    conditions, or if a single column predicts the class. Fewer than `MIN_TESTED_COUNT`
    observations always pass.
    """
    if not rules or observation_counts.sum() < MIN_TESTED_COUNT:
        return True
    matcher = RowFilter(table)
    remaining_rows = np.arange(len(y))
    net_evidence = 0.0
    remaining_counts = np.bincount(y, observation_counts)
    for tests, _ in rules:
        covered_rows = matcher.apply_tests(tests, remaining_rows)
        covered_counts = np.bincount(
            y[covered_rows], observation_counts[covered_rows], len(remaining_counts)
        )
        net_evidence += compute_class_evidence(remaining_counts[None], covered_counts[None])[0]
        net_evidence -= sum(max(len(test.values), 1) for test in tests) * np.log(
            2 * candidate_count
        )
        if net_evidence > 0:
            return True
        remaining_rows = np.setdiff1d(remaining_rows, covered_rows, assume_unique=True)
        remaining_counts = remaining_counts - covered_counts
    return compute_column_evidence(table, y, observation_counts) > MIN_COLUMN_EVIDENCE
