"""Forward-backward and Viterbi, after Rabiner (1989).

The sequences are concatenated in `codes`, and sequence k ends at offset `ends[k]`. `emission[x]`
holds the probability of symbol x in each state. `unrolled` is empty, or has one item per state: the
length of a tuple is part of its type, so numba then compiles the loops for that state count.
"""

import numpy as np
from numpy import ndarray as Array

from symml.jit.decorators import kernel

FASTMATH_FLAGS = {"reassoc", "contract", "nsz", "arcp"}  # the flags that preserve infinities
RESCALE_THRESHOLD = 1e-30
NEGLIGIBLE_WEIGHT = 1e-280
uint64 = np.uint64  # an unsigned index skips numba's check for negative indices


@kernel(fastmath=FASTMATH_FLAGS)
def run_forward_pass(
    start: Array, transition_transposed: Array, emission: Array, codes: Array, ends: Array,
    alpha: Array, scales: Array, log_probabilities: Array, unrolled: tuple[int, ...],
) -> None:  # fmt: skip
    """Write each sequence's log likelihood to `log_probabilities`.

    `alpha` has one row per position in `codes`, or two rows that are reused. A row is rescaled
    only near underflow and at the end of a sequence; `scales` records the factor.
    """
    state_count, sequence_start = len(unrolled) or len(start), 0
    mask = -1 if len(alpha) >= len(codes) else 1
    for k in range(len(ends)):
        log_probabilities[k] = 0.0
        for t in range(sequence_start, ends[k]):
            current, previous, x = uint64(t & mask), uint64(max(t - 1, 0) & mask), uint64(codes[t])
            total = 0.0
            for j in range(state_count):
                incoming = start[j] if t == sequence_start else 0.0
                if t > sequence_start and emission[x, j] > 0:
                    for i in range(state_count):
                        incoming += alpha[previous, i] * transition_transposed[j, i]
                alpha[current, j] = incoming * emission[x, j]
                total += alpha[current, j]
            scales[current] = 1.0
            if total < RESCALE_THRESHOLD or t + 1 == ends[k]:
                log_probabilities[k] += np.log(total)
                scales[current] = 1 / total if total > 1e-305 else 0.0
                for j in range(state_count):
                    alpha[current, j] *= scales[current]
        sequence_start = ends[k]


@kernel(fastmath=FASTMATH_FLAGS)
def run_backward_pass(
    transition: Array, emission: Array, codes: Array, ends: Array, alpha: Array, scales: Array,
    transition_counts: Array, emission_counts: Array, unrolled: tuple[int, ...],
) -> None:  # fmt: skip
    """Convert `alpha` to posteriors in place, and accumulate the expected counts.

    The caller must multiply `transition_counts` by `transition`. `emission_counts` may be empty.
    """
    state_count, sequence_start = len(unrolled) or len(transition), 0
    beta, weighted_beta = np.empty(state_count, np.float64), np.empty(state_count, np.float64)
    for k in range(len(ends)):
        for j in range(state_count):
            beta[j] = 1.0
        for t in range(ends[k] - 1, sequence_start - 1, -1):
            current, x, scale = uint64(t), uint64(codes[t]), scales[uint64(t)]
            for j in range(state_count):
                weighted_beta[j] = beta[j] * (emission[x, j] * scale)
                alpha[current, j] *= beta[j]
            for j in range(state_count if len(emission_counts) else 0):
                emission_counts[x, j] += alpha[current, j]
            for i in range(state_count if t > sequence_start else 0):
                weight, total = alpha[uint64(t - 1), i], 0.0
                if weight > NEGLIGIBLE_WEIGHT:  # otherwise beta, at most 1 / weight, may overflow
                    for j in range(state_count):
                        total += transition[i, j] * weighted_beta[j]
                        transition_counts[i, j] += weight * weighted_beta[j]
                beta[i] = total
        sequence_start = ends[k]


@kernel(_nrt=False)
def run_viterbi(
    start: Array, transition_transposed: Array, emission: Array, codes: Array, ends: Array,
    path_scores: Array, path: Array, log_probabilities: Array,
) -> None:  # fmt: skip
    """Write each sequence's most probable states to `path`, and its log probability.

    The model's parameters are log probabilities. Ties go to the first state.
    """
    sequence_start = 0
    for k in range(len(ends)):
        sequence = codes[sequence_start : ends[k]]
        states = path[sequence_start:]
        sequence_start = ends[k]
        log_probabilities[k] = 0.0
        if len(sequence) and len(start) == 4:  # the literal 4 compiles an unrolled specialization
            log_probabilities[k] = _find_best_path(
                4, start, transition_transposed, emission, sequence, path_scores, states
            )
        elif len(sequence):
            log_probabilities[k] = _find_best_path(
                len(start), start, transition_transposed, emission, sequence, path_scores, states
            )


@kernel(fastmath=FASTMATH_FLAGS | {"nnan"}, _nrt=False)
def _find_best_path(
    state_count: int,
    start: Array,
    transition_transposed: Array,
    emission: Array,
    codes: Array,
    path_scores: Array,
    path: Array,
) -> float:
    """Write the best path for one sequence to `path`, and return its log probability.

    No backpointers are stored: backtracking recomputes each predecessor from `path_scores`.
    `state_count` is padded to a multiple of 4 with impossible states, to compute 4 maxima at once.
    """
    for s in range(state_count):
        path_scores[0, s] = start[s] + emission[codes[0], s]
    for t in range(1, len(codes)):
        current, x = path_scores[uint64(t)], emission[uint64(codes[t])]
        for j in range(0, state_count, 4):
            a = b = c = d = -np.inf
            for i in range(state_count):
                score = path_scores[uint64(t - 1), i]
                a, b = (
                    max(a, score + transition_transposed[uint64(j), i]),
                    max(b, score + transition_transposed[uint64(j + 1), i]),
                )
                c, d = (
                    max(c, score + transition_transposed[uint64(j + 2), i]),
                    max(d, score + transition_transposed[uint64(j + 3), i]),
                )
            current[uint64(j)], current[uint64(j + 1)] = a + x[uint64(j)], b + x[uint64(j + 1)]
            current[uint64(j + 2)], current[uint64(j + 3)] = (
                c + x[uint64(j + 2)],
                d + x[uint64(j + 3)],
            )
    log_probability, state = 0.0, uint64(0)
    for t in range(len(codes) - 1, -1, -1):
        is_last = t + 1 == len(codes)
        next_state = state
        best_score = -np.inf
        for i in range(state_count):
            score = path_scores[uint64(t), i] + (
                0.0 if is_last else transition_transposed[next_state, i]
            )
            state, best_score = (uint64(i) if score > best_score else state), max(best_score, score)
        path[uint64(t)], log_probability = state, best_score if is_last else log_probability
    return log_probability


@kernel
def sample_path(cumulative: Array, draws: Array, path: Array) -> None:
    """Write a state to `path` for each uniform draw. `cumulative[-1]` is the start distribution."""
    state = len(cumulative) - 1
    for t in range(len(draws)):
        row, state = state, 0
        while cumulative[row, state] <= draws[t]:
            state += 1
        path[t] = state
