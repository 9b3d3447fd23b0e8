"""Vocabulary selection and word counts for text columns."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain, repeat

import numpy as np

from symml.data.tokenizer import tokenize_words
from symml.logic.schema import Attribute
from symml.measures.information import compute_total_entropy

TEXT_SAMPLE_SIZE = 200
MIN_MEAN_WORD_COUNT = 4


def is_text(attribute: Attribute, codes: np.ndarray) -> bool:
    """Return whether a column is free text: diverse values of `MIN_MEAN_WORD_COUNT`+ words."""
    if attribute.is_ordered:
        return False
    present_codes = codes[~np.isnan(codes)].astype(np.intp)
    distinct_codes = np.flatnonzero(np.bincount(present_codes))
    sample = distinct_codes[:: max(1, len(distinct_codes) // TEXT_SAMPLE_SIZE)]
    if len(distinct_codes) <= min(len(present_codes) / 2, TEXT_SAMPLE_SIZE):
        return False
    lengths = [len(tokenize_words(attribute.categories[code])) for code in sample]
    return bool(np.mean(lengths) >= MIN_MEAN_WORD_COUNT)


def choose_words(
    texts: Sequence[str], classes: np.ndarray | None, max_words: int, min_document_count: int
) -> list[str]:
    """Return the `max_words` words with most information gain or, without `classes`, frequency.

    Ties go to the first in alphabetical order.

    >>> choose_words(["a wheat", "a wheat crop", "a bank", "a loan"], np.array([1, 1, 0, 0]), 1, 2)
    ['wheat']
    """
    codes = np.zeros(len(texts), np.intp) if classes is None else classes
    sizes = np.bincount(codes)
    counters_by_class: list[Counter[str]] = [Counter() for _ in sizes]
    totals: Counter[str] = Counter()
    for code, counter in enumerate(counters_by_class):
        word_sets = (set(tokenize_words(texts[i])) for i in np.flatnonzero(codes == code).tolist())
        counter.update(chain.from_iterable(word_sets))
        totals.update(counter)
    frequent_words = sorted(word for word, count in totals.items() if count >= min_document_count)
    document_counts = np.array(
        [list(map(counter.get, frequent_words, repeat(0))) for counter in counters_by_class], float
    ).T
    cost = (
        -document_counts[:, 0]
        if len(sizes) == 1
        else compute_total_entropy(document_counts) + compute_total_entropy(sizes - document_counts)
    )
    return [frequent_words[k] for k in np.argsort(cost.round(9), kind="stable")[:max_words]]


def count_words(attribute: Attribute, codes: np.ndarray, vocabulary: Sequence[str]) -> np.ndarray:
    """Return counts of shape (n_texts, n_words), with NaN for a missing text."""
    word_indices = {word: j for j, word in enumerate(vocabulary)}
    counts = np.zeros((len(codes), len(word_indices)), order="F")
    counts[np.isnan(codes)] = np.nan
    rows = np.flatnonzero(~np.isnan(codes))
    indices_by_row = [
        list(map(word_indices.get, tokenize_words(attribute.categories[code]), repeat(-1)))
        for code in codes[rows].astype(np.intp).tolist()
    ]
    token_rows = np.repeat(rows, list(map(len, indices_by_row)))
    token_columns = np.fromiter(chain.from_iterable(indices_by_row), np.intp)
    is_counted = token_columns >= 0
    np.add.at(counts, (token_rows[is_counted], token_columns[is_counted]), 1.0)
    return counts
