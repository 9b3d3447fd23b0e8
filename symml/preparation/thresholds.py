"""Split thresholds with few decimal places, so that the printed threshold is the exact one."""

import math
from collections.abc import Iterator
lazy from decimal import Decimal

import numpy as np

from symml.logic.schema import SECONDS_PER_DAY

FLOAT_DIGITS = 16
MAX_DECIMAL_PLACES = 22  # the last power of ten that a float holds exactly


def compute_short_thresholds(
    low: np.ndarray, high: np.ndarray, is_date: np.ndarray | bool
) -> np.ndarray:
    """Return each midpoint, rounded to the fewest decimal places that stay in (`low`, `high`).

    If no float lies between them, the result is `low`, so `x <= threshold` always separates them.
    For a date, the result is a midnight in [`low`, `high`) if there is one at or before the
    midpoint.

    >>> compute_short_thresholds(np.array([48, 0.001, 1]), np.array([60, 0.002, 2]), False).tolist()
    [54.0, 0.0015, 1.5]
    """
    midpoints = low / 2 + high / 2
    result = np.where((low < midpoints) & (midpoints < high), midpoints, low)
    pending = np.arange(len(low))
    is_ambiguous = _is_bound_in_float32(midpoints, low, high)
    for decimal_places in range(MAX_DECIMAL_PLACES + 1):
        if not len(pending):
            break
        with np.errstate(over="ignore", invalid="ignore"):
            rounded = np.round(midpoints[pending], decimal_places) + 0.0
        lower, upper = low[pending], high[pending]
        is_valid = (lower < rounded) & (rounded < upper)
        is_valid &= is_ambiguous[pending] | ~_is_bound_in_float32(rounded, lower, upper)
        result[pending[is_valid]] = rounded[is_valid]
        pending = pending[~is_valid]
    midnight = midpoints // SECONDS_PER_DAY * SECONDS_PER_DAY
    return np.where(is_date & (low <= midnight), midnight, result)


def _is_bound_in_float32(cuts: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Return a mask of the `cuts` that equal `low` or `high` when rounded to float32.

    A float32 0.4 widens to 0.40000001, so a cut at 0.4 would separate it from the 0.4 in a file.
    """
    with np.errstate(over="ignore"):
        float32_cuts = cuts.astype(np.float32)
    return (float32_cuts == low) | (float32_cuts == high)


def find_roundest_number(low: float, high: float, centre: float, is_date: bool = False) -> float:
    """Return the roundest number in (`low`, `high`): a multiple of 1 or 5 times a power of ten.

    Of two, it is the nearer to `centre`. For a date it is a midnight or else a whole second. If
    there is none, the result is `centre`.

    >>> find_roundest_number(288.4, 304.1, 290.0), find_roundest_number(0.2, 0.3, 0.26)
    (300.0, 0.25)
    """
    units = (SECONDS_PER_DAY, 1) if is_date else _iter_decimal_units(max(abs(low), abs(high)))
    for unit in map(Decimal, units):
        quotient = math.floor(Decimal(centre) / unit)
        candidates = [float(k * unit) + 0.0 for k in (quotient, quotient + 1)]
        if valid := [c for c in candidates if low < c < high and not _is_near_bound(c, low, high)]:
            return min(valid, key=lambda candidate: abs(candidate - centre))
    return centre


def _iter_decimal_units(magnitude: float) -> Iterator[str]:
    """Yield 100, 50, 10, 5 and so on, starting above `magnitude`, to the precision of a float."""
    exponent = Decimal(magnitude).adjusted() + 1
    for power in range(exponent, exponent - FLOAT_DIGITS, -1):
        yield from (f"1e{power}", f"5e{power - 1}")


def _is_near_bound(cut: float, low: float, high: float) -> bool:
    return bool(_is_bound_in_float32(np.array(cut), np.array(low), np.array(high)))
