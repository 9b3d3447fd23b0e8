"""Bounds for outlier detection in a numeric column."""

import numpy as np

DEFAULT_IQR_FACTOR = 1.5
DEFAULT_ZSCORE_FACTOR = 3


def compute_fences(
    values: np.ndarray, method: str, factor: float | None = None
) -> tuple[float, float]:
    """Return the bounds outside which a value is an outlier. They are infinite without spread.

    For `method` "iqr" (Tukey's rule), they lie `factor` interquartile ranges beyond the quartiles.
    For "zscore", they lie `factor` standard deviations from the mean.

    >>> compute_fences(np.array([1, 2, 3, 4, 100.0]), "iqr")
    (-1.0, 7.0)
    """
    present_values = values[~np.isnan(values)]
    # Test the range, because rounding can give equal values a nonzero standard deviation.
    if not len(present_values) or not np.ptp(present_values):
        return -np.inf, np.inf
    if method == "iqr":
        low, high = np.quantile(present_values, [0.25, 0.75])
        margin = (high - low) * (factor or DEFAULT_IQR_FACTOR)
    else:
        low = high = present_values.mean()
        margin = present_values.std() * (factor or DEFAULT_ZSCORE_FACTOR)
    return (float(low - margin), float(high + margin)) if margin else (-np.inf, np.inf)
