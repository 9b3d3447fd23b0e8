"""A bitset of labels for each state of a directed graph, and its propagation along the edges.

Labels never leave their connected component, so they are numbered within it.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from symml.engine.forward.batches import expand_ranges
from symml.engine.limits import check_limits
from symml.engine.storage.rowsets import BATCH_SIZE, RowSet

WORD_BITS = 64


class LabelSets(NamedTuple):
    """Each of `states` has the label in slot `first_slots + i`, for each set bit i of `bits`.

    A slot is one label of one component, and `slot_states` has a state of that component.
    """

    slot_labels: np.ndarray
    slot_states: np.ndarray
    states: np.ndarray
    first_slots: np.ndarray
    bits: np.ndarray


def build_label_sets(components: np.ndarray, labels: np.ndarray, states: np.ndarray) -> LabelSets:
    """Return the sets in which each of `states` has the label at the same index of `labels`."""
    pairs, slots = np.unique(components.take(states) << 32 | labels, return_inverse=True)
    return LabelSets(pairs & 0xFFFFFFFF, pairs >> 32, states, slots, np.ones(len(slots), np.uint64))


def merge_components(components: np.ndarray, state_count: int, edges: np.ndarray) -> np.ndarray:
    """Return the smallest state of each state's component, by hooking and pointer jumping.

    `components` is the result for earlier edges, and may cover fewer than `state_count` states.
    """
    roots = np.concatenate([components, np.arange(len(components), state_count)])
    while True:
        edges = roots.take(edges)
        edges = edges.compress(edges[0] != edges[1], axis=1)
        if not edges.size:
            return roots
        np.minimum.at(roots, edges.max(axis=0), edges.min(axis=0))
        while not np.array_equal(parents := roots.take(roots), roots):
            roots = parents


def _sort_by_component(components: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the stable sorting permutation of `components`, and its inverse."""
    indices = np.arange(len(components))
    order = np.sort(components << 32 | indices) & 0xFFFFFFFF
    inverse = np.empty_like(order)
    inverse[order] = indices
    return order, inverse


class LabelGrid:
    """A cell for each state and each word of 64 labels of its component.

    One word's cells are contiguous, in the order of `_states`, so an edge shifts a cell index by
    the same distance for every word. `size` is known before `propagate_labels` allocates the cells.
    """

    def __init__(self, components: np.ndarray, sets: LabelSets) -> None:
        self._initial_sets = sets
        self._states, self._state_offsets = _sort_by_component(components)
        slot_order, self._new_slots = _sort_by_component(components.take(sets.slot_states))
        self._slot_labels = sets.slot_labels.take(slot_order)
        self._slot_states = components.take(sets.slot_states.take(slot_order))
        state_counts = np.bincount(components)
        slot_counts = np.bincount(self._slot_states)
        first_slots = (slot_counts.cumsum() - slot_counts).take(self._slot_states)
        self._slot_bits = (np.arange(len(slot_order)) - first_slots) % WORD_BITS
        self._word_first_slots = (self._slot_bits == 0).nonzero()[0]
        word_components = self._slot_states.take(self._word_first_slots)
        self._word_sizes = state_counts.take(word_components)
        self.size = int(self._word_sizes.sum())
        self._word_offsets = self._word_sizes.cumsum() - state_counts.cumsum().take(word_components)

    def _build_initial_cells(self) -> np.ndarray:
        """Return the cells of `_initial_sets`, in which 64 consecutive slots may span two words."""
        sets, cells = self._initial_sets, np.zeros(self.size, np.uint64)
        slots = self._new_slots.take(sets.first_slots)
        words = (self._slot_bits == 0).cumsum().take(slots) - 1
        shifts = self._slot_bits.take(slots).astype(np.uint64)
        offsets = self._state_offsets.take(sets.states)
        np.bitwise_or.at(cells, self._word_offsets.take(words) + offsets, sets.bits << shifts)
        carries = sets.bits >> 1 >> (WORD_BITS - 1 - shifts)
        indices = carries.nonzero()[0]
        next_cells = self._word_offsets.take(words[indices] + 1) + offsets[indices]
        np.bitwise_or.at(cells, next_cells, carries[indices])
        return cells

    def _get_offsets(self, cells: np.ndarray) -> np.ndarray:
        return cells - self._word_offsets.take(self._cell_words.take(cells))

    def propagate_labels(self, edges: np.ndarray, new_sources: np.ndarray) -> np.ndarray:
        """Propagate labels to a fixpoint, and return each cell's newly set bits.

        Only the `edges` that start at one of `new_sources` may have labels to pass at first.
        """
        self._cell_words = np.arange(len(self._word_sizes), dtype=np.int32).repeat(self._word_sizes)
        sources, targets = self._state_offsets.take(edges)
        packed_edges = np.sort(sources << 32 | targets)
        distances = (packed_edges & 0xFFFFFFFF) - (packed_edges >> 32)
        counts = np.bincount(sources, minlength=len(self._states))
        starts = counts.cumsum() - counts
        initial_bits = self._build_initial_cells()
        self._bits = reached_bits = initial_bits.copy()
        is_new_source = np.zeros(len(self._states), bool)
        is_new_source[self._state_offsets.take(new_sources)] = True
        active = reached_bits.nonzero()[0]
        active = active.compress(is_new_source.take(self._get_offsets(active)))
        active_indices = np.empty(self.size, np.int32)
        while len(active):
            delta = {"cell": active, "bits": reached_bits.take(active)}
            offsets = self._get_offsets(active)
            updated_cells = [active[:0]]
            for batch, rows in expand_ranges(delta, starts.take(offsets), counts.take(offsets)):
                check_limits()
                cells = batch.columns["cell"] + distances.take(rows)
                bits = batch.columns["bits"]
                changed = (bits & ~reached_bits.take(cells) != 0).nonzero()[0]
                updated_cells.append(cells.take(changed))
                np.bitwise_or.at(reached_bits, updated_cells[-1], bits.take(changed))
            active = np.concatenate(updated_cells)
            active_indices[active] = indices = np.arange(len(active), dtype=np.int32)
            active = active.compress(active_indices.take(active) == indices)
        return reached_bits ^ initial_bits

    def _get_states(self, cells: np.ndarray) -> np.ndarray:
        return self._states.take(self._get_offsets(cells))

    def _get_first_slots(self, cells: np.ndarray) -> np.ndarray:
        return self._word_first_slots.take(self._cell_words.take(cells))

    def get_label_sets(self) -> LabelSets:
        """Return every state's labels after `propagate_labels`."""
        cells = self._bits.nonzero()[0]
        return LabelSets(
            self._slot_labels,
            self._slot_states,
            self._get_states(cells),
            self._get_first_slots(cells),
            self._bits.take(cells),
        )

    def iter_set_bits(
        self, bits: np.ndarray, labels: RowSet, states: RowSet
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the columns of the label and of the state for each of the cells' set `bits`."""
        cells, slot_columns = bits.nonzero()[0], labels.take_rows(self._slot_labels)
        for start in range(0, len(cells), BATCH_SIZE // 16):
            check_limits()
            chunk = cells[start : start + BATCH_SIZE // 16]
            words = bits.take(chunk).astype("<u8", copy=False)
            slots = np.unpackbits(words.view(np.uint8), bitorder="little").view(bool).nonzero()[0]
            counts = np.bitwise_count(words)
            slots += (self._get_first_slots(chunk) - WORD_BITS * np.arange(len(chunk))).repeat(
                counts
            )
            state_columns = states.take_rows(self._get_states(chunk))
            yield slot_columns.take(slots, axis=1), state_columns.repeat(counts, axis=1)
