"""Postprocessing of searched rules: threshold refinement and merging of conditions."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np

from symml.data.table import Table
from symml.logic.classifiers import Rule, Test
from symml.logic.schema import DATE, Attribute
from symml.models.rule_matching import RowFilter, find_first_match
from symml.preparation.thresholds import compute_short_thresholds
from symml.progress import track_progress

type DraftRule = tuple[list[Test], int]
"""A rule's tests and the code of its class."""

COMPLEMENT_OPERATORS = {"<=": ">", ">": "<=", "=": "!="}
MIN_NEGATION_GAIN = 1  # a test stays negated only if its missing values gain more weight than this
GAIN_TOLERANCE = 1e-9  # thresholds whose gains differ by less are tied


def postprocess_rules(
    rules: Sequence[DraftRule],
    default_class: int,
    table: Table,
    y: np.ndarray,
    weights: np.ndarray,
    may_narrow: bool = True,
) -> list[DraftRule]:
    """Refine each test on the rows that it affects, from the last rule to the first.

    The search uses a subset of the thresholds and may subsample the rows. This uses all of both.
    Unless `may_narrow`, a threshold moves only so that it passes more of those rows.
    """
    matcher, all_rows = RowFilter(table), np.arange(len(y))
    rule_indices = find_first_match(
        [Rule("", tuple(tests), class_code) for tests, class_code in [*rules, ([], default_class)]],
        table,
    )
    fallback_predictions = np.full(len(y), default_class)  # the predictions of the later rules
    processed_rules = []
    for k in track_progress(range(len(rules))[::-1], "placing thresholds"):
        tests = _group_tests_by_attribute(rules[k][0])
        label = rules[k][1]
        row_gains = ((y == label).astype(np.int8) - (y == fallback_predictions)) * (
            rule_indices >= k
        )
        affected_rows = (row_gains * (weights > 0)).nonzero()[0]
        for i, test in enumerate(tests):
            attribute, codes = matcher.columns[test.attribute]
            rows = matcher.apply_tests(tests[i + 1 :], affected_rows)
            gains = row_gains[rows] * weights[rows]
            if attribute.is_ordered:
                test = _refine_threshold(test, attribute, codes[rows], gains, may_narrow)
            tests[i] = _remove_negation(test, attribute, codes[rows], gains)
            affected_rows = matcher.apply_test(tests[i], affected_rows)
        fallback_predictions[matcher.apply_tests(tests, all_rows)] = label
        processed_rules.append((tests, label))
    return _merge_adjacent_rules(processed_rules[::-1])


def _remove_negation(
    test: Test, attribute: Attribute, codes: np.ndarray, row_gains: np.ndarray
) -> Test:
    """Return `test` without `not` unless missing values need it."""
    if (
        not test.negated
        or test.op not in COMPLEMENT_OPERATORS
        or row_gains @ np.isnan(codes) > MIN_NEGATION_GAIN
    ):
        return test
    if len(attribute.categories) == 2:
        return Test(test.attribute, "=", tuple({*attribute.categories} - {*test.values}))
    return Test(test.attribute, COMPLEMENT_OPERATORS[test.op], test.values)


def _refine_threshold(
    test: Test, attribute: Attribute, codes: np.ndarray, row_gains: np.ndarray, may_narrow: bool
) -> Test:
    """Return `test` with the threshold that maximises the sum of `row_gains` that pass it."""
    order = codes.argsort()
    codes = codes[order]
    boundary_indices = (codes[1:] > codes[:-1]).nonzero()[0]
    sign = 1 if (test.op == "<=") != test.negated else -1
    if not may_narrow and test.values:
        current_index = codes.searchsorted(attribute.encode(test.values[0]), "right") - 1
        boundary_indices = boundary_indices[sign * (boundary_indices - current_index) >= 0]
    if not len(boundary_indices) or test.op == "missing":
        return test
    gains = sign * np.cumsum(row_gains[order])[boundary_indices]
    best_indices = boundary_indices[gains >= gains.max() - GAIN_TOLERANCE]
    margins = codes[best_indices + 1] - codes[best_indices]
    cut_index = best_indices[[margins.argmax()]]  # ties go to the widest margin
    [threshold] = compute_short_thresholds(
        codes[cut_index], codes[cut_index + 1], attribute.kind == DATE
    )
    return replace(test, values=(attribute.decode(threshold),))


def _merge_adjacent_rules(rules: Sequence[DraftRule]) -> list[DraftRule]:
    """Merge adjacent rules of one class that differ only in the category of one test."""
    merged_rules: list[DraftRule] = []
    for body, label in rules:
        merged_body = None
        if merged_rules and merged_rules[-1][1] == label:
            merged_body = _merge_bodies(merged_rules[-1][0], body)
        if merged_body:
            merged_rules[-1] = (merged_body, label)
        else:
            merged_rules.append((body, label))
    return merged_rules


def _group_tests_by_attribute(tests: list[Test]) -> list[Test]:
    """Group `tests` by attribute, lower bound first, with excluded categories as one set."""
    attribute_names = list(dict.fromkeys(test.attribute for test in tests))
    tests = sorted(
        tests,
        key=lambda test: (
            attribute_names.index(test.attribute),
            test.op == "=",
            (test.op == ">") == test.negated,
        ),
    )
    body = []
    groups = groupby(tests, lambda test: (test.attribute, test.op == "=" and test.negated))
    for (name, is_exclusion), group in groups:
        group_tests = list(group)
        values = tuple(sorted((value for test in group_tests for value in test.values), key=str))
        body += (
            [Test(name, "in", values, True)]
            if is_exclusion and len(group_tests) > 1
            else group_tests
        )
    return body


def _merge_bodies(first_body: list[Test], second_body: list[Test]) -> list[Test] | None:
    """Return the union of two bodies that differ only in one test's categories, else None."""
    only_in_first = [test for test in first_body if test not in second_body]
    only_in_second = [test for test in second_body if test not in first_body]
    if (
        len(only_in_first) != 1
        or len(only_in_second) != 1
        or only_in_first[0].attribute != only_in_second[0].attribute
    ):
        return None
    if any(test.op not in ("=", "in") or test.negated for test in only_in_first + only_in_second):
        return None
    values = tuple(sorted({*only_in_first[0].values, *only_in_second[0].values}, key=str))
    return [
        replace(test, op="in", values=values) if test == only_in_first[0] else test
        for test in first_body
    ]
