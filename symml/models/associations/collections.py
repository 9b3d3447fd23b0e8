"""Columnar collections of itemsets and rules, converted to Python objects on access."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cached_property
from itertools import batched, chain, repeat
from typing import Any, NamedTuple

import numpy as np
lazy import polars as pl

from symml.data.sequences.dataset import to_object_array
from symml.gc_control import pause_gc

MAX_DISPLAYED_ENTRIES = 20
ENTRY_BATCH_SIZE = 2**16

type ItemGetter = Callable[[np.ndarray, int], Sequence[object]]
"""Returns the items on one side of the entries at some indices, as tuples or as text."""


class Itemset(NamedTuple):
    """A set of items and its frequency.

    Attributes
    ----------
    items : tuple
        The items.
    count : int
        The number of baskets that contain all of `items`.
    support : float
        `count` as a fraction of all baskets.
    """

    items: tuple[Hashable, ...]
    count: int  # type: ignore[assignment]
    support: float

    def __str__(self) -> str:
        return f"{{{format_items(self.items)}}} in {self.count:,} ({self.support:.1%})"


class AssociationRule(NamedTuple):
    """A rule stating that baskets with the antecedent tend to contain the consequent.

    Attributes
    ----------
    name : str
        The name of the rule.
    antecedent, consequent : tuple
        The items on each side.
    count : int
        The number of baskets that contain both sides, or 0 if the rule was not counted.
    support : float
        `count` as a fraction of all baskets.
    confidence : float
        P(consequent | antecedent).
    lift : float
        `confidence` divided by P(consequent).
    leverage : float
        `support` minus P(antecedent) P(consequent).
    conviction : float
        (1 - P(consequent)) / (1 - `confidence`), which is infinite if `confidence` is 1.
    """

    name: str
    antecedent: tuple[Hashable, ...]
    consequent: tuple[Hashable, ...]
    count: int  # type: ignore[assignment]
    support: float
    confidence: float
    lift: float
    leverage: float
    conviction: float

    def __str__(self) -> str:
        rule = f"{self.name}: {format_items(self.antecedent)} => {format_items(self.consequent)}"
        return f"{rule} [{self.measures_text}]"

    @property
    def measures_text(self) -> str:
        if not self.count:
            return "not counted"
        return f"support {self.support:.1%}, confidence {self.confidence:.1%}, lift {self.lift:.2f}"


class ItemsetBlock(NamedTuple):
    """Itemsets of one length: a row of ascending item codes for each, and its count."""

    items: np.ndarray
    counts: np.ndarray


class RuleBlock(NamedTuple):
    """Rules of one shape. A row of `counts` holds the joint, antecedent and consequent counts."""

    antecedents: np.ndarray
    consequents: np.ndarray
    counts: np.ndarray


def compute_rule_measures(counts: np.ndarray, n_baskets: int) -> dict[str, np.ndarray]:
    """Compute the measures of each rule from its row of `counts`, or NaN if a count is 0.

    Each measure is a single division of integers, so it passes a threshold that it equals exactly.
    """
    joint_counts, antecedent_counts, consequent_counts = np.where(
        counts.all(axis=1), counts.T, np.nan
    )
    n = float(n_baskets)
    with np.errstate(divide="ignore", invalid="ignore"):
        conviction = np.where(
            antecedent_counts == joint_counts,
            np.inf,
            antecedent_counts * (n - consequent_counts) / (n * (antecedent_counts - joint_counts)),
        )
    return {
        "support": joint_counts / n,
        "confidence": joint_counts / antecedent_counts,
        "lift": joint_counts * n / (antecedent_counts * consequent_counts),
        "leverage": (joint_counts * n - antecedent_counts * consequent_counts) / n**2,
        "conviction": conviction,
    }


def format_items(items: Sequence[Hashable]) -> str:
    return ", ".join(map(str, items))


class BlockSequence[T](Sequence[T]):
    """Entries stored in `blocks`. `order` holds their indices into the concatenated blocks."""

    entry_type: type[tuple[object, ...]]
    header: tuple[str, ...]
    # A subclass may compute `blocks` and `order` lazily.
    blocks: Any  # a list of `ItemsetBlock` or of `RuleBlock`
    order: Any

    def __init__(self, vocabulary: Sequence[Hashable], n_baskets: int) -> None:
        self.vocabulary, self.n_baskets = vocabulary, n_baskets

    def _build_columns(self, ranks: range, get_items: ItemGetter) -> list[Sequence[object]]:
        """Return one column per field for the entries at `ranks`, with items from `get_items`."""
        raise NotImplementedError

    @pause_gc()
    def __getitem__(self, index: Any) -> Any:
        ranks = range(len(self))[index]
        if isinstance(ranks, int):
            return self[ranks : ranks + 1][0]
        rows = zip(*self._build_columns(ranks, self._get_items), strict=True)
        return list(map(tuple.__new__, repeat(self.entry_type), rows))

    def __iter__(self) -> Iterator[T]:
        batch_starts = range(0, len(self), ENTRY_BATCH_SIZE)
        return chain.from_iterable(self[start : start + ENTRY_BATCH_SIZE] for start in batch_starts)

    def __repr__(self) -> str:
        lines = [*map(str, self[:MAX_DISPLAYED_ENTRIES])]
        if len(self) > MAX_DISPLAYED_ENTRIES:
            lines.append(f"... and {len(self) - MAX_DISPLAYED_ENTRIES:,} more")
        return "\n".join(lines) or "none"

    @pause_gc()
    def to_rows(self, limit: int | None = None) -> list[list[object]]:
        """Return the entries as rows, with items joined as text.

        Parameters
        ----------
        limit : int, optional
            The maximum number of rows.

        Returns
        -------
        list of list
            The columns follow `header`.
        """
        columns = self._build_columns(range(len(self))[:limit], self._format_items)
        return list(map(list, zip(*columns, strict=True)))

    @pause_gc()
    def to_frame(self) -> pl.DataFrame:
        """Return the entries as a data frame, with items joined as text.

        Returns
        -------
        polars.DataFrame
        """
        return pl.DataFrame(
            self._build_columns(range(len(self)), self._format_items), self.header, orient="col"
        )

    def get_item_codes(
        self, indices: np.ndarray, side: int = 0, item_values: np.ndarray | None = None
    ) -> list[tuple[Any, ...]]:
        """Return the itemset at each of `indices`, as a tuple of codes or of their `item_values`.

        For rules, `side` is 0 for the antecedent and 1 for the consequent.
        """
        block_indices = self._block_offsets.searchsorted(indices, "right") - 1
        iterators = {}
        for block_index in np.bincount(block_indices).nonzero()[0].tolist():
            row_indices = indices[block_indices == block_index] - self._block_offsets[block_index]
            rows = self.blocks[block_index][side].take(row_indices, axis=0)
            cells = rows if item_values is None else item_values.take(rows)
            iterators[block_index] = batched(cells.ravel().tolist(), rows.shape[1], strict=True)
        return list(map(next, map(iterators.__getitem__, block_indices.tolist())))

    def _get_items(self, indices: np.ndarray, side: int = 0) -> list[tuple[Hashable, ...]]:
        return self.get_item_codes(indices, side, self._vocabulary_array)

    def _format_items(self, indices: np.ndarray, side: int = 0) -> list[str]:
        item_texts = to_object_array(map(str, self._vocabulary_array))
        return list(map(", ".join, self.get_item_codes(indices, side, item_texts)))

    @cached_property
    def _vocabulary_array(self) -> np.ndarray:
        return to_object_array(self.vocabulary)

    @cached_property
    def _block_offsets(self) -> np.ndarray:
        return np.cumsum([0, *(len(block.counts) for block in self.blocks)])


class Itemsets(BlockSequence[Itemset]):
    """A sequence of `Itemset`, by descending count, then by length, then by item code."""

    entry_type = Itemset
    header = Itemset._fields

    def __init__(
        self,
        vocabulary: Sequence[Hashable],
        n_baskets: int,
        size: int,
        build_blocks: Callable[[], list[ItemsetBlock]],
    ) -> None:
        super().__init__(vocabulary, n_baskets)
        self._size, self._build_blocks = size, build_blocks

    @classmethod
    def from_blocks(
        cls, vocabulary: Sequence[Hashable], n_baskets: int, blocks: list[ItemsetBlock]
    ) -> Itemsets:
        return cls(vocabulary, n_baskets, sum(len(block.counts) for block in blocks), blocks.copy)

    def __len__(self) -> int:
        return self._size

    @cached_property
    def blocks(self) -> list[ItemsetBlock]:
        """The itemsets of each length, shortest first."""
        blocks = sorted(self._build_blocks(), key=lambda block: block.items.shape[1])
        code_dtype = np.min_scalar_type(len(self.vocabulary))  # numpy radix-sorts up to 16 bits
        orders = (np.lexsort(block.items.T[::-1].astype(code_dtype, "C")) for block in blocks)
        pairs = zip(blocks, orders, strict=True)
        return [
            ItemsetBlock(block.items.take(order, axis=0), block.counts[order])
            for block, order in pairs
        ]

    @cached_property
    def counts(self) -> np.ndarray:
        """The count of each itemset, in block order."""
        return np.concatenate([np.zeros(0, np.int64), *(block.counts for block in self.blocks)])

    @cached_property
    def order(self) -> np.ndarray:
        max_count = self.counts.max(initial=0)
        keys = (max_count - self.counts).astype(np.min_scalar_type(max_count))  # for a radix sort
        return keys.argsort(kind="stable")

    def select_itemsets(self, indices: np.ndarray) -> Itemsets:
        """Return the itemsets at `indices`, a boolean mask or an index array in block order."""
        is_selected = np.zeros(len(self), bool)
        is_selected[indices] = True
        parts = zip(self.blocks, np.split(is_selected, self._block_offsets[1:]), strict=False)
        blocks = [
            ItemsetBlock(block.items[mask], block.counts[mask])
            for block, mask in parts
            if mask.any()
        ]
        return self.from_blocks(self.vocabulary, self.n_baskets, blocks)

    @pause_gc()
    def to_dict(self) -> dict[frozenset[Hashable], int]:
        """Return the count of each itemset.

        Returns
        -------
        dict of frozenset to int
        """
        itemsets = (
            zip(*self._vocabulary_array.take(block.items.T).tolist(), strict=True)
            for block in self.blocks
        )
        keys = map(frozenset, chain.from_iterable(itemsets))
        return dict(zip(keys, self.counts.tolist(), strict=True))

    def _build_columns(self, ranks: range, get_items: ItemGetter) -> list[Sequence[object]]:
        indices = self.order[np.arange(ranks.start, ranks.stop, ranks.step)]
        counts, positions = np.unique(self.counts[indices], return_inverse=True)
        # Entries with equal counts share their Python numbers.
        columns = (values.astype(object) for values in (counts, counts / self.n_baskets))
        return [get_items(indices, 0), *(column.take(positions).tolist() for column in columns)]


class AssociationRules(BlockSequence[AssociationRule]):
    """A sequence of `AssociationRule`, by descending confidence, then lift, then count.

    Ties preserve block order. `names` is in block order; without it, rules are named by rank.
    """

    entry_type = AssociationRule
    header = ("rule", *AssociationRule._fields[1:])

    def __init__(
        self,
        vocabulary: Sequence[Hashable],
        n_baskets: int,
        blocks: list[RuleBlock],
        names: Sequence[str] = (),
    ) -> None:
        super().__init__(vocabulary, n_baskets)
        self.blocks, self.names = blocks, names
        self.counts = np.concatenate(
            [np.zeros((0, 3), np.int64), *(block.counts for block in blocks)]
        )
        self._measures = np.column_stack(
            list(compute_rule_measures(self.counts, n_baskets).values())
        )
        self.order = np.lexsort(-self._measures[:, [0, 2, 1]].T)  # support, lift, confidence

    def __len__(self) -> int:
        return len(self.order)

    def _build_columns(self, ranks: range, get_items: ItemGetter) -> list[Sequence[object]]:
        indices = self.order[np.arange(ranks.start, ranks.stop, ranks.step)]
        names = (
            [self.names[index] for index in indices]
            if self.names
            else [f"r{rank + 1}" for rank in ranks]
        )
        measure_columns = self.counts[indices, 0].tolist(), *self._measures[indices].T.tolist()
        return [names, get_items(indices, 0), get_items(indices, 1), *measure_columns]
