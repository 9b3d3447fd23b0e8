"""Conversion between boolean arrays and bitsets, in which bit i of word w is element 64 * w + i."""

import numpy as np
lazy from numpy.typing import DTypeLike


def pack_bits(flags: np.ndarray, dtype: DTypeLike = np.uint64) -> np.ndarray:
    """Return the last axis of `flags` as 64-bit words of `dtype`, padded with zero bits."""
    words = np.zeros((*flags.shape[:-1], -(-flags.shape[-1] // 64) * 8), np.uint8)
    words[..., : -(-flags.shape[-1] // 8)] = np.packbits(flags, axis=-1, bitorder="little")
    return words.view(dtype)


def unpack_bits(words: np.ndarray, bit_count: int) -> np.ndarray:
    """Return the first `bit_count` bits along the last axis of `words` as booleans."""
    bits = np.unpackbits(words.view(np.uint8), axis=-1, count=bit_count, bitorder="little")
    return bits.view(bool)
