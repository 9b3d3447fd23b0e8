"""Implied examples of a binary relation, from properties that all its examples satisfy.

If `better(a, b)` and `better(b, a)` never have the same label, each example gives a second one.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from math import log

type TermPair = tuple[int, int]
type PairLabels = dict[TermPair, int]

SIGNIFICANCE_LEVEL = 1e-4  # the significance level at which the examples must support a property
MAX_TRANSITIVE_PATHS = 200_000  # paths of two positives, which can grow cubically with the terms
# The name of the property that a pair with the first label has a reverse with the second label.
SYMMETRY_PROPERTIES = {
    (1, 1): "symmetric",
    (0, 0): "symmetric",
    (1, 0): "asymmetric",
    (0, 1): "total",
}


def infer_implied_labels(observed_labels: PairLabels) -> tuple[PairLabels, list[str]]:
    """Return the implied labels (1 or 0) of unobserved pairs, and the properties' names."""
    labels = dict(observed_labels)
    symmetry_properties = []
    for (original_label, reversed_label), property_name in SYMMETRY_PROPERTIES.items():
        if _is_property_supported(
            observed_labels, _list_reversed_pairs(observed_labels, original_label), reversed_label
        ):
            symmetry_properties.append((property_name, original_label, reversed_label))
            labels = (
                dict.fromkeys(_list_reversed_pairs(observed_labels, original_label), reversed_label)
                | labels
            )
    property_names = [property_name for property_name, _, _ in symmetry_properties]
    transitive_pairs = _list_transitive_pairs(labels)
    if _is_property_supported(labels, transitive_pairs, 1):
        property_names.append("transitive")
        labels = dict.fromkeys(transitive_pairs, 1) | labels
        for _, original_label, reversed_label in symmetry_properties:
            labels = (
                dict.fromkeys(_list_reversed_pairs(labels, original_label), reversed_label) | labels
            )
    implied_labels = {pair: labels[pair] for pair in sorted(labels.keys() - observed_labels)}
    return implied_labels, list(dict.fromkeys(property_names))


def _is_property_supported(labels: PairLabels, pairs: list[TermPair], expected_label: int) -> bool:
    """Return whether all labelled `pairs` have `expected_label`, at `SIGNIFICANCE_LEVEL`.

    The other label must also be dense enough to have been likely to occur among them. A few
    negatives sampled from millions of pairs contradict nothing, whether the property holds or not.
    """
    observed_labels = [labels[pair] for pair in pairs if pair in labels]
    if set(observed_labels) != {expected_label}:
        return False
    expected_count = [*labels.values()].count(expected_label)
    possible_pair_count = len({term for pair in labels for term in pair}) ** 2
    contradiction_rate = (len(labels) - expected_count) / possible_pair_count
    log_p_value = max(
        len(observed_labels) * log(expected_count / len(labels)), -len(pairs) * contradiction_rate
    )
    return log_p_value < log(SIGNIFICANCE_LEVEL)


def _list_reversed_pairs(labels: PairLabels, label: int) -> list[TermPair]:
    return [(b, a) for (a, b), pair_label in labels.items() if pair_label == label and a != b]


def _list_transitive_pairs(labels: PairLabels) -> list[TermPair]:
    """Return each pair (a, c) for which (a, b) and (b, c) are positive for some b."""
    successors = defaultdict(list)
    for b, a in _list_reversed_pairs(labels, 1):
        successors[a].append(b)
    endpoint_pairs: Iterator[TermPair] = (
        (a, c)
        for a, intermediates in successors.items()
        for b in intermediates
        for c in successors.get(b, ())
    )
    return [
        (a, c) for a, c in dict.fromkeys(islice(endpoint_pairs, MAX_TRANSITIVE_PATHS)) if a != c
    ]
