"""Operations for use in kernels, as the Python functions that interpreted kernels call.

`symml.jit.compiler` registers the machine instructions that replace each one in compiled kernels.
"""

import numpy as np

LANE_COUNT = 16

type Integer = int | np.integer
"""An integer in a kernel. Callers wrap literals in `np.int64`, or numba compiles once for each."""

type Pointer = np.ndarray
"""The address of an array element: it supports integer indexing, but has no length or shape.

numba passes an array as seven words and checks each index for a minus sign, so a kernel with twenty
arrays compiles twice as fast on pointers. In an interpreted kernel, a pointer is a flat array view.
"""


def count_set_bits[Word: (int, np.int64, np.uint64)](word: Word) -> Word:
    """Return the number of bits set in `word`."""
    bit_width = 64 if isinstance(word, int) else 8 * word.itemsize
    return type(word)((int(word) % 2**bit_width).bit_count())


def to_pointers[Arrays](arrays: Arrays) -> Arrays:
    """Convert an array in C order, or each array in the named tuple `arrays`, to a `Pointer`."""
    if isinstance(arrays, tuple):
        return type(arrays)(*map(to_pointers, arrays))
    if isinstance(arrays, np.ndarray):
        return arrays.reshape(-1, copy=False)  # type: ignore[return-value]
    return arrays


def offset_pointer(pointer: Pointer, offset: Integer) -> Pointer:
    """Return `pointer` advanced by `offset` elements, like `array[offset:]`."""
    return pointer[offset:]


def add_lanes(totals: Pointer, values: Pointer) -> None:
    """Add `LANE_COUNT` floats to as many `totals`. LLVM leaves a loop of that length scalar."""
    totals[:LANE_COUNT] += values[:LANE_COUNT]


def allocate_lanes(row_count: int, min_width: int) -> np.ndarray:
    """Return float32 zeros, in rows of whole vectors. Aligned vectors are added twice as fast."""
    size = row_count * (min_width + -min_width % LANE_COUNT)
    buffer = np.zeros(size + LANE_COUNT, np.float32)
    start = -(buffer.ctypes.data // buffer.itemsize) % LANE_COUNT
    return buffer[start : start + size].reshape(row_count, -1)
