"""Counts from tagged sequences, including the emission counts for unknown words."""

from collections.abc import Hashable, Sequence
from itertools import pairwise

import numpy as np

from symml.data.sequences.dataset import Sequences
from symml.models.hmm.trellis import HmmParameters, Trellis
from symml.models.hmm.unknown_words import UNSEEN, build_word_signatures
from symml.models.random_variables import format_state

MAX_RARE_WORD_COUNT = 3
MIN_WORDS_PER_CLASS = 4  # rare words that a signature needs to get its own distribution
BACKOFF_WEIGHT = 3.0
WORD_CLASS_PSEUDOCOUNT = 0.1  # keeps a signature possible when none of its words occurs only once


def count_tagged_transitions(
    sequences: Sequences, states: np.ndarray, state_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Count starts and transitions. `states` has each symbol's state, or -1."""
    is_tagged = states >= 0
    start_indices = Trellis(sequences.codes, sequences.end_offsets).sequence_starts
    has_tagged_predecessor = np.append(False, is_tagged[:-1] & is_tagged[1:])
    has_tagged_predecessor[start_indices] = False
    transition_codes = (
        states[np.flatnonzero(has_tagged_predecessor) - 1] * state_count
        + states[has_tagged_predecessor]
    )
    start = np.bincount(states[start_indices][is_tagged[start_indices]], minlength=state_count)
    transition = np.bincount(transition_codes, minlength=state_count * state_count)
    return start.astype(float), transition.reshape(state_count, state_count).astype(float)


def count_tagged_events(
    sequences: Sequences, states: np.ndarray, state_count: int
) -> HmmParameters:
    """Count starts, transitions and the emissions of the symbols that are not missing."""
    is_tagged = states >= 0
    emission_codes = sequences.codes[is_tagged].astype(np.intp) * state_count + states[is_tagged]
    flat_counts = np.bincount(emission_codes, minlength=len(sequences.symbols) * state_count)
    emission = flat_counts.reshape(-1, state_count).astype(float)
    emission[find_missing_codes(sequences.symbols)] = 0
    return HmmParameters(*count_tagged_transitions(sequences, states, state_count), emission)


def find_missing_codes(symbols: Sequence[Hashable]) -> list[int]:
    return [code for code, symbol in enumerate(symbols) if symbol is None]


def estimate_unknown_word_counts(
    sequences: Sequences, emission_counts: np.ndarray
) -> dict[str, np.ndarray]:
    """Return the tag counts of each word signature (shape and suffix), estimated from rare words.

    Each signature's tag distribution backs off to that of the next more general one (Brants 2000).
    Its weight is its number of words seen once (Good 1953), plus `WORD_CLASS_PSEUDOCOUNT`.
    """
    word_counts = emission_counts.sum(axis=1)
    rare_indices = np.flatnonzero((word_counts > 0) & (word_counts <= MAX_RARE_WORD_COUNT))
    backoff_chains = [
        build_word_signatures(format_state(sequences.symbols[word_index]))
        for word_index in rare_indices
    ]
    words_by_class: dict[str, list[int]] = {}
    parent_class = {name: parent for chain in backoff_chains for parent, name in pairwise(chain)}
    for word_index, chain in zip(rare_indices.tolist(), backoff_chains, strict=True):
        for name in chain:
            words_by_class.setdefault(name, []).append(word_index)
    tag_fractions = emission_counts / np.maximum(word_counts, 1)[:, None]
    tag_distributions = {
        UNSEEN: (tag_fractions[rare_indices].sum(axis=0) + 1 / emission_counts.shape[1])
        / (len(rare_indices) + 1)
    }
    for name, word_indices in words_by_class.items():  # each comes after the more general ones
        if name != UNSEEN and len(word_indices) >= MIN_WORDS_PER_CLASS:
            tag_counts = (
                tag_fractions[word_indices].sum(axis=0)
                + BACKOFF_WEIGHT * tag_distributions[parent_class[name]]
            )
            tag_distributions[name] = tag_counts / tag_counts.sum()
    weights = dict.fromkeys(tag_distributions, WORD_CLASS_PSEUDOCOUNT)
    for word_index, chain in zip(rare_indices.tolist(), backoff_chains, strict=True):
        signature = next(name for name in reversed(chain) if name in tag_distributions)
        if word_counts[word_index] == 1:
            weights[signature] += 1
    return {name: weights[name] * tag_distributions[name] for name in sorted(tag_distributions)}
