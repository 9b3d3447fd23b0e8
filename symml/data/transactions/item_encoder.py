"""Encoding string items with a compiled hash table, about twice as fast as a dict."""

import numpy as np

from symml.jit.decorators import kernel

INITIAL_SLOT_COUNT = 2**17
unsigned = np.uint64  # an unsigned index avoids numba's negative-index check


def encode_text_items(rows: list[list[str]], item_count: int) -> tuple[list[str], np.ndarray]:
    """Return the distinct items of `rows`, and all `item_count` items as indices into them.

    Raises TypeError or ValueError unless every item is text that holds no NUL.
    """
    content = "\0".join([*map("\0".join, filter(None, rows)), ""]).encode()
    if content.count(0) != item_count:
        raise ValueError("an item holds a NUL")
    text = np.frombuffer(content, np.uint8)
    codes = np.empty(item_count, np.int32)
    slot_count = INITIAL_SLOT_COUNT
    while True:
        first_offsets = np.empty(slot_count // 2, np.int64)
        slots = np.full(slot_count, -1, np.int32)
        distinct_count = _encode_with_hash_table(text, slots, first_offsets, codes)
        if distinct_count >= 0:
            item_offsets = first_offsets[:distinct_count].tolist()
            items = [content[offset : content.index(0, offset)].decode() for offset in item_offsets]
            return items, codes
        slot_count *= 16


@kernel(_nrt=False)
def _encode_with_hash_table(
    text: np.ndarray, slots: np.ndarray, first_offsets: np.ndarray, codes: np.ndarray
) -> int:
    """Fill `codes` and `first_offsets`. Return the distinct item count, or -1 if they overflow."""
    distinct_count, offset, mask = 0, 0, len(slots) - 1
    for item_index in range(len(codes)):
        start, slot = offset, 0
        while text[unsigned(offset)]:
            slot, offset = (slot + text[unsigned(offset)]) * 0x1E3779B97F4A7C15, offset + 1
        slot, offset = slot >> 32 & mask, offset + 1
        while slots[unsigned(slot)] >= 0:
            candidate_offset, match_length = first_offsets[unsigned(slots[unsigned(slot)])], 0
            while (
                start + match_length < offset
                and text[unsigned(start + match_length)]
                == text[unsigned(candidate_offset + match_length)]
            ):
                match_length += 1
            if start + match_length == offset:
                break
            slot = slot + 1 & mask
        if slots[unsigned(slot)] < 0:
            if distinct_count == len(first_offsets):
                return -1
            slots[unsigned(slot)] = distinct_count
            first_offsets[distinct_count] = start
            distinct_count += 1
        codes[item_index] = slots[unsigned(slot)]
    return distinct_count
