"""The search for short conjunctions that separate a cluster's members from other points."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from symml.data.dataset import Dataset
from symml.data.frames import as_table
from symml.errors import DataError
from symml.logic.classifiers import Condition, Test
from symml.logic.schema import DATE, Attribute
from symml.logic.syntax.term_printer import AND, format_body
from symml.models.classifier import is_first_order
from symml.models.rule_matching import evaluate_test
from symml.preparation.relational.patterns import count_atoms
from symml.preparation.relational.propositionaliser import Propositionaliser
from symml.preparation.thresholds import compute_short_thresholds
from symml.progress import track_progress

BEAM_WIDTH = 8
CONDITION_COST = 0.015  # in F-measure
NEGATION_LENGTH = 0.2  # in conditions; makes the search prefer a positive test
AGGREGATE_LENGTH = 2  # in conditions; an aggregate is harder to read than an existence test
TAIL_QUANTILES = np.array([0, 0.01, 0.02, 0.04, 0.06, 0.09, 0.12, 0.16, 0.2, 0.3, 0.4, 0.5])
MAX_TESTED_CATEGORIES = 12
MAX_PATTERNS = 500


@dataclass(frozen=True)
class ClusterDescription:
    """A conjunction of conditions that describes one cluster.

    Attributes
    ----------
    cluster : int
        The cluster number.
    conditions : tuple of Condition
        The conditions, all of which must hold.
    size : int
        The number of members of the cluster.
    covered_count : int
        The number of members that satisfy the conditions.
    match_count : int
        The number of points, in any cluster, that satisfy the conditions.
    """

    cluster: int
    conditions: tuple[Condition, ...]
    size: int
    covered_count: int
    match_count: int

    @property
    def precision(self) -> float:
        """The fraction of the matching points that are members."""
        return self.covered_count / max(self.match_count, 1)

    @property
    def coverage(self) -> float:
        """The fraction of the members that match."""
        return self.covered_count / max(self.size, 1)

    @property
    def text(self) -> str:
        """The conditions, in the syntax of a rule body."""
        return format_body(self.conditions, AND) if self.conditions else "anything"

    @property
    def summary(self) -> str:
        """One line with the cluster number, size, precision and coverage."""
        percentages = f"precision {self.precision:.0%}, coverage {self.coverage:.0%}"
        noun = "member" if self.size == 1 else "members"
        return f"cluster {self.cluster}: {self.size} {noun}, {percentages}"

    def __str__(self) -> str:
        return f"{self.summary}\n  {self.text}"


class EncodedColumn(NamedTuple):
    attribute: Attribute
    codes: np.ndarray
    distinct_codes: np.ndarray  # sorted, without NaN

    def evaluate_test(self, test: Test) -> np.ndarray:
        return evaluate_test(test, self.attribute, self.codes)


class ClusterDescriber:
    """Describes clusters by table columns or, for observations, by their frequent patterns.

    >>> describer = ClusterDescriber({"size": [1, 2, 8, 9]}, np.array([0, 0, 1, 1]))
    >>> descriptions, match_masks = describer.describe_all_clusters(2)
    >>> print(descriptions[1])
    cluster 1: 2 members, precision 100%, coverage 100%
      size > 5
    """

    def __init__(self, X: Dataset, labels: np.ndarray, max_conditions: int = 3) -> None:
        self.labels, self.max_conditions = labels, max_conditions
        min_cluster_fraction = np.unique(labels, return_counts=True)[1].min() / len(labels)
        support = min(Propositionaliser.min_support, min_cluster_fraction / 2)
        self.propositionalizer = Propositionaliser(support, max_columns=MAX_PATTERNS)
        if is_first_order(X):
            X = self.propositionalizer.fit(X, labels).transform(X)
        self.table = as_table(X)
        if len(self.table) != len(labels):
            cause = f"{len(labels)} rows were clustered, but {len(self.table)} are given"
            raise DataError(cause, fix="pass the training data")

    def describe_all_clusters(
        self, n_clusters: int
    ) -> tuple[list[ClusterDescription], list[np.ndarray]]:
        """Return each cluster's description, and the mask of the points that match it."""
        results = self.find_best_descriptions(range(n_clusters), np.arange(len(self.table)))
        descriptions = [description for description, _ in results]
        match_masks = [match_mask for _, match_mask in results]
        return descriptions, match_masks

    def find_best_descriptions(
        self, clusters: Sequence[int], row_indices: np.ndarray
    ) -> list[tuple[ClusterDescription, np.ndarray]]:
        """Return the best description of each cluster, and its match mask over `row_indices`."""
        table = self.table if len(row_indices) == len(self.table) else self.table[row_indices]
        attribute_columns = zip(table.attributes, np.ascontiguousarray(table.values.T), strict=True)
        columns = [
            EncodedColumn(attribute, codes, np.unique(codes[~np.isnan(codes)]))
            for attribute, codes in attribute_columns
        ]
        labels = self.labels[row_indices]
        return [
            self._describe_cluster(cluster, labels == cluster, columns)
            for cluster in track_progress(clusters, "describing")
        ]

    def _describe_cluster(
        self, cluster: int, is_member: np.ndarray, columns: list[EncodedColumn]
    ) -> tuple[ClusterDescription, np.ndarray]:
        tests = [
            (test, column)
            for column in columns
            for test in _iter_candidate_tests(column, is_member)
        ]
        masks = _pack_masks(column.evaluate_test(test) for test, column in tests)
        lengths = np.array([self._compute_test_length(test) for test, _ in tests])
        test_indices = (
            _search_conjunction(masks, lengths, is_member, self.max_conditions) if tests else ()
        )
        selected_tests = [(_round_threshold(*tests[j]), tests[j][1]) for j in test_indices]
        test_masks = (column.evaluate_test(test) for test, column in selected_tests)
        match_mask = np.all([np.ones(len(is_member), bool), *test_masks], axis=0)
        conditions = self.propositionalizer.build_conditions([test for test, _ in selected_tests])
        counts = (int(mask.sum()) for mask in (is_member, is_member & match_mask, match_mask))
        return ClusterDescription(cluster, conditions, *counts), match_mask

    def _compute_test_length(self, test: Test) -> float:
        """Return the length of `test`, in conditions. Negations and aggregates count extra."""
        column = self.propositionalizer.columns_.get(test.attribute)
        if column is None:
            return 1 + NEGATION_LENGTH * (test.op in ("!=", "missing"))
        is_existence_test = column.function == "count" and float(test.values[0]) < 1
        negation_length = NEGATION_LENGTH if test.op != ">" else 0
        return (
            count_atoms(column.steps)
            + negation_length
            + (0 if is_existence_test else AGGREGATE_LENGTH)
        )


def _iter_candidate_tests(column: EncodedColumn, is_member: np.ndarray) -> Iterator[Test]:
    """Yield tests that generalise the members' values: thresholds, or frequent categories."""
    attribute, codes, distinct_codes = column
    member_codes = codes[is_member]
    sorted_member_codes = np.sort(member_codes[~np.isnan(member_codes)])
    if len(sorted_member_codes) < len(member_codes):
        yield Test(attribute.name, "missing")
    if not len(sorted_member_codes):
        return
    if attribute.is_ordered:
        yield from _iter_threshold_tests(attribute, distinct_codes, sorted_member_codes)
        return
    codes_by_operator = {"=": sorted_member_codes}
    if len(attribute.categories) > 2:
        codes_by_operator["!="] = codes[~is_member & ~np.isnan(codes)]
    for op, values in codes_by_operator.items():
        counts = np.bincount(values.astype(np.intp))
        tested_count = min(MAX_TESTED_CATEGORIES, (counts > 0).sum())
        for code in np.argsort(-counts, kind="stable")[:tested_count]:
            yield Test(attribute.name, op, (attribute.decode(code),))


def _iter_threshold_tests(
    attribute: Attribute, distinct_codes: np.ndarray, sorted_member_codes: np.ndarray
) -> Iterator[Test]:
    tail_indices = (TAIL_QUANTILES * len(sorted_member_codes)).astype(np.intp)
    lower_indices, upper_indices = distinct_codes.searchsorted(
        [sorted_member_codes[tail_indices], sorted_member_codes[-1 - tail_indices]]
    )
    for op, cut_indices in (">", lower_indices - 1), ("<=", upper_indices):
        for cut_index in dict.fromkeys(cut_indices.tolist()):
            if 0 <= cut_index < len(distinct_codes) - 1:
                yield Test(attribute.name, op, (attribute.decode(distinct_codes[cut_index]),))


def _round_threshold(test: Test, column: EncodedColumn) -> Test:
    """Return `test` with a short threshold between its data value and the next larger one."""
    if test.op not in (">", "<="):
        return test
    attribute, _, distinct_codes = column
    low = attribute.encode(test.values[0])
    high = distinct_codes[distinct_codes > low][:1]
    [threshold] = compute_short_thresholds(np.array([low]), high, attribute.kind == DATE)
    return Test(test.attribute, test.op, (attribute.decode(threshold),))


def _pack_masks(masks: Iterable[np.ndarray]) -> np.ndarray:
    """Return `masks` as bitsets, with one row of uint64 words per mask."""
    packed_bytes = np.array([np.packbits(mask) for mask in masks], np.uint8, ndmin=2)
    return np.pad(packed_bytes, ((0, 0), (0, -packed_bytes.shape[1] % 8))).view(np.uint64)


def _search_conjunction(
    masks: np.ndarray, lengths: np.ndarray, is_member: np.ndarray, max_conditions: int
) -> Sequence[int]:
    """Return the test indices that maximise F-measure minus a length penalty, by beam search."""
    member_bits, member_count = _pack_masks([is_member]), int(is_member.sum())
    beam: list[tuple[int, ...]] = [()]
    best_indices, best_score = beam[0], float(member_count == len(is_member))
    for _ in range(max_conditions):
        candidates = []
        for test_indices in beam:
            match_bits = masks & np.bitwise_and.reduce(masks[list(test_indices)])
            covered_counts, match_counts = (
                np.bitwise_count(bits).sum(axis=1)
                for bits in (match_bits & member_bits, match_bits)
            )
            costs = CONDITION_COST * (lengths + lengths[list(test_indices)].sum())
            scores = 2 * covered_counts / (member_count + match_counts) - costs
            for j in np.argsort(-scores, kind="stable")[:BEAM_WIDTH].tolist():
                candidates.append((scores[j], (*test_indices, j), match_bits[j].tobytes()))
        candidates.sort(key=lambda entry: -entry[0])
        candidates_by_coverage: dict[bytes, tuple[int, ...]] = {}
        for _, test_indices, key in candidates:
            candidates_by_coverage.setdefault(key, test_indices)
        beam = list(candidates_by_coverage.values())[:BEAM_WIDTH]
        if candidates[0][0] > best_score:
            best_score, best_indices = candidates[0][:2]
    return best_indices
