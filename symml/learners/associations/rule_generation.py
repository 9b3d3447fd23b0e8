"""Generate association rules from itemsets (Agrawal and Srikant, 1994).

Moving an item from the antecedent to the consequent never raises confidence, so only the
consequents of confident rules are grown.
"""

from collections.abc import Callable, Iterator, Mapping
from functools import reduce
from operator import and_

import numpy as np

from symml.data.transactions.dataset import Transactions
from symml.errors import LimitError
from symml.gc_control import pause_gc
from symml.learners.associations.frequent_itemsets import ItemsetIndex
from symml.models.associations.collections import (
    AssociationRules,
    ItemsetBlock,
    Itemsets,
    RuleBlock,
    compute_rule_measures,
)

MAX_RULES = 2_000_000
MAX_CANDIDATE_ITEMS = 500_000_000  # items in the candidate rules that are looked up
COUNTING_COST_FACTOR = 10  # cost of counting an itemset in the baskets, relative to a lookup
BLOCK_ITEM_COUNT = 2**22

type AntecedentTrie = dict[int | None, AntecedentTrie]
"""Antecedents by successive item codes. The key None marks the end of one."""


class SupportCounter:
    """Computes supports: by lookup if `source` has all frequent itemsets, or else by counting."""

    def __init__(self, source: Itemsets | Transactions) -> None:
        self.reserved_cost = 0
        self.count_supports = (
            _make_lookup_counter(source)
            if isinstance(source, Itemsets)
            else _make_tidset_counter(source)
        )
        self.cost_per_item = 1 if isinstance(source, Itemsets) else COUNTING_COST_FACTOR

    def reserve_work(self, item_count: int) -> None:
        """Add `item_count` to the running cost, and raise LimitError if it exceeds the limit."""
        self.reserved_cost += item_count * self.cost_per_item
        if self.reserved_cost > MAX_CANDIDATE_ITEMS:
            raise _build_limit_error("these itemsets give too many candidate rules to try")


def _make_lookup_counter(itemsets: Itemsets) -> Callable[[np.ndarray], np.ndarray]:
    index = ItemsetIndex(itemsets)
    return lambda item_matrix: itemsets.counts[index.find_indices(item_matrix)]


def _make_tidset_counter(baskets: Transactions) -> Callable[[np.ndarray], np.ndarray]:
    get_tidset = baskets.build_tidset_getter()

    def count_supports(item_matrix: np.ndarray) -> np.ndarray:
        row_keys = (
            np.ascontiguousarray(item_matrix)
            .view(f"V{item_matrix.shape[1] * item_matrix.itemsize}")
            .ravel()
        )
        _, first_indices, inverse_indices = np.unique(
            row_keys, return_index=True, return_inverse=True
        )
        tidsets = (
            reduce(and_, map(get_tidset, codes)) for codes in item_matrix[first_indices].tolist()
        )
        return np.fromiter(map(int.bit_count, tidsets), np.int64)[inverse_indices]

    return count_supports


def generate_rules(
    itemsets: Itemsets,
    support_counter: SupportCounter,
    min_measures: Mapping[str, float],
    consequent_mask: np.ndarray,
    max_consequent: int | None,
) -> AssociationRules:
    """Return the rules that partition an itemset and reach every threshold in `min_measures`.

    A consequent has at most `max_consequent` items, all of them selected by `consequent_mask`.
    """
    blocks, rule_count = [], 0
    for itemset_block in itemsets.blocks:
        for block in _iter_confident_rules(
            itemset_block,
            support_counter,
            min_measures["confidence"],
            consequent_mask,
            max_consequent,
        ):
            measure_values = compute_rule_measures(block.counts, itemsets.n_baskets)
            is_retained = np.all(
                [measure_values[name] >= minimum for name, minimum in min_measures.items()], axis=0
            )
            blocks.append(RuleBlock(*(field[is_retained] for field in block)))
            rule_count += int(is_retained.sum())
            if rule_count > MAX_RULES:
                raise _build_limit_error(f"there are over {MAX_RULES:,} rules")
    return AssociationRules(itemsets.vocabulary, itemsets.n_baskets, blocks)


def _iter_confident_rules(
    itemset_block: ItemsetBlock,
    support_counter: SupportCounter,
    min_confidence: float,
    consequent_mask: np.ndarray,
    max_consequent: int | None,
) -> Iterator[RuleBlock]:
    """Yield the rules that reach `min_confidence`, in order of consequent length.

    A candidate is a row: an itemset index, then the ascending positions of its consequent's items.
    """
    length = itemset_block.items.shape[1]
    level = np.arange(len(itemset_block.counts), dtype=np.int32)[:, None]
    for consequent_length in range(1, min(length, (max_consequent or length) + 1)):
        is_after_last = np.arange(length) > (level[:, -1:] if consequent_length > 1 else -1)
        is_extensible = is_after_last & consequent_mask[itemset_block.items][level[:, 0]]
        support_counter.reserve_work(np.count_nonzero(is_extensible) * length)
        rows, positions = is_extensible.nonzero()
        candidates = np.column_stack([level[rows], positions.astype(np.int32)])
        confident_blocks = []
        block_size = BLOCK_ITEM_COUNT // length + 1
        for start in range(0, len(candidates), block_size):
            confident, rules = _evaluate_candidates(
                itemset_block,
                candidates[start : start + block_size],
                support_counter,
                min_confidence,
            )
            confident_blocks.append(confident)
            yield rules
        if not confident_blocks:
            return
        level = np.concatenate(confident_blocks)


def _evaluate_candidates(
    itemset_block: ItemsetBlock,
    candidates: np.ndarray,
    support_counter: SupportCounter,
    min_confidence: float,
) -> tuple[np.ndarray, RuleBlock]:
    items = itemset_block.items[candidates[:, 0]]
    rule_supports = itemset_block.counts[candidates[:, 0]]
    is_antecedent = np.ones(items.shape, bool)
    np.put_along_axis(is_antecedent, candidates[:, 1:], False, axis=1)
    antecedents = items[is_antecedent].reshape(len(items), -1)
    consequents = items[~is_antecedent].reshape(len(items), -1)
    antecedent_supports = support_counter.count_supports(antecedents)
    is_confident = rule_supports / antecedent_supports >= min_confidence
    counts = np.column_stack(
        [
            rule_supports[is_confident],
            antecedent_supports[is_confident],
            support_counter.count_supports(consequents[is_confident]),
        ]
    )
    rules = RuleBlock(antecedents[is_confident], consequents[is_confident], counts)
    return candidates[is_confident], rules


@pause_gc()
def remove_redundant_rules(rules: AssociationRules) -> AssociationRules:
    """Remove, in place, each rule that is dominated by another with the same consequent.

    The dominating rule has a subset of the antecedent and at least the same confidence, so it comes
    earlier in `rules.order`. Retained antecedents are stored in one trie per consequent.
    """
    tries: dict[tuple[int, ...], AntecedentTrie] = {}
    retained_indices = []
    sides = (rules.get_item_codes(rules.order, side) for side in (0, 1))
    for rule_index, codes, consequent in zip(rules.order.tolist(), *sides, strict=True):
        node = tries.setdefault(consequent, {})
        if not _contains_subset(node, codes):
            retained_indices.append(rule_index)
            for code in [*codes, None]:
                node = node.setdefault(code, {})
    rules.order = np.array(retained_indices, np.intp)
    return rules


def _contains_subset(trie: AntecedentTrie, codes: tuple[int, ...]) -> bool:
    frontier = [trie]
    for code in codes:
        children = [node[code] for node in frontier if code in node]
        if any(None in node for node in children):
            return True
        frontier += children
    return False


def _build_limit_error(cause: str) -> LimitError:
    fix = "raise the support or the confidence, or set max_length, max_consequent or consequent"
    return LimitError(cause, fix=fix)
