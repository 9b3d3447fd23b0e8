"""Forward sampling and likelihood weighting."""

from collections.abc import Sequence
from numbers import Integral

import numpy as np

from symml.errors import LimitError, QueryError
from symml.progress import log_note

MAX_DRAW_COUNT = 2**28
MIN_EFFECTIVE_SAMPLE_SIZE = 100
MIN_DRAWS_PER_SAMPLE = 8  # accounts for the temporary arrays of each sample


def validate_sample_count(sample_count: int, draws_per_sample: int = 1) -> None:
    if not isinstance(sample_count, Integral) or sample_count < 1:
        raise QueryError(
            f"cannot draw {sample_count!r} samples", fix="give an integer of at least 1"
        )
    max_sample_count = MAX_DRAW_COUNT // max(draws_per_sample, MIN_DRAWS_PER_SAMPLE)
    if sample_count > max_sample_count:
        fix = f"draw at most {max_sample_count:,} at a time"
        raise LimitError(f"{sample_count:,} samples are too many to hold", fix=fix)


def compute_cumulative(table: np.ndarray) -> np.ndarray:
    """Return the cumulative sums of each row of `table`, normalized to end at exactly 1."""
    totals = table.reshape(-1, table.shape[-1]).cumsum(axis=1)
    return totals / totals[:, -1:]


def draw_states(table: np.ndarray, rows: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """Draw one state from each of the `rows` of `table`, by binary search."""
    totals = compute_cumulative(table).ravel()
    state_count = table.shape[-1]
    draws = generator.random(len(rows))
    low = np.zeros(len(rows), np.int64)
    row_offsets = rows * state_count
    for bit in reversed(range((state_count - 1).bit_length())):
        low += (totals[row_offsets + np.minimum(low + (1 << bit), state_count) - 1] <= draws) << bit
    return low.astype(np.int32)


def draw_weighted_samples(
    parents: Sequence[Sequence[int]],
    tables: Sequence[np.ndarray],
    order: Sequence[int],
    case: np.ndarray,
    sample_count: int,
    generator: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Return states of shape (n_variables, sample_count), and each sample's log weight.

    Variables that are observed in `case` are clamped.
    """
    validate_sample_count(sample_count, len(tables))
    states, log_weights = np.empty((len(tables), sample_count), np.int32), np.zeros(sample_count)
    for v in order:
        rows = np.zeros(sample_count, np.int64)
        for u, cardinality in zip(parents[v], tables[v].shape, strict=False):
            rows = rows * cardinality + states[u]
        if case[v] < 0:
            states[v] = draw_states(tables[v], rows, generator)
        else:
            states[v] = case[v]
            with np.errstate(divide="ignore"):
                log_weights += np.log(tables[v][..., case[v]].ravel())[rows]
    return states, log_weights


def normalize_sample_weights(log_weights: np.ndarray) -> np.ndarray:
    """Return weights that sum to 1, or raise QueryError if every sample is impossible."""
    weights = np.exp(log_weights - np.nan_to_num(log_weights.max()))
    total = weights.sum()
    check_effective_sample_size(total and total**2 / (weights @ weights), len(weights))
    return weights / total


def check_effective_sample_size(effective_size: float, sample_count: int) -> None:
    if not effective_size:
        cause = f"none of {sample_count:,} samples fits this evidence, which may be impossible"
        raise QueryError(cause, fix="draw more samples, or use less evidence")
    if effective_size < MIN_EFFECTIVE_SAMPLE_SIZE:
        log_note(f"this estimate is rough: the effective sample size is {effective_size:.0f}")
