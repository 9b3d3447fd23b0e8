"""Gaussian emission densities, scaled so that the forward pass cannot underflow."""

import numpy as np
from numpy import ndarray as Array

from symml.jit.decorators import kernel

BLOCK_SIZE = 256  # positions; the loops over them are vectorised
MAX_Z_SCORE = 1e100
MIN_LOG_RATIO = -600.0  # a state's density is at least this far below the best state's


@kernel(fastmath={"contract"})
def compute_log_density_ratios(
    columns: Array, means: Array, precisions: Array, constants: Array, ratios: Array, maxima: Array
) -> None:
    """Write each position's best log density to `maxima`, and each state's gap to `ratios`.

    `columns` has one row per variable, and a NaN in it is integrated out. `precisions` is
    1 / deviation, and `constants` is each density's log at its mean.
    """
    totals = np.empty((len(means), BLOCK_SIZE))
    for start in range(0, len(maxima), BLOCK_SIZE):
        best = maxima[start : start + BLOCK_SIZE]
        best[:] = -np.inf
        for state in range(len(means)):
            total = totals[state]
            total[:] = 0.0
            for j in range(len(columns)):
                values = columns[j, start : start + BLOCK_SIZE]
                mean, precision, constant = (
                    means[state, j],
                    precisions[state, j],
                    constants[state, j],
                )
                for t in range(len(values)):
                    z = min(abs(values[t] - mean) * precision, MAX_Z_SCORE)
                    total[t] += 0.0 if np.isnan(values[t]) else constant - 0.5 * z * z
            for t in range(len(best)):
                best[t] = max(best[t], total[t])
        block = ratios[start : start + BLOCK_SIZE]
        for state in range(len(means)):
            for t in range(len(best)):
                block[t, state] = max(totals[state, t] - best[t], MIN_LOG_RATIO)
