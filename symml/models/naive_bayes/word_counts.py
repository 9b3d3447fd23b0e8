"""Word counts for naive Bayes: from a sparse matrix, from columns of numbers, or from text."""

from itertools import chain, repeat
from sys import intern

import numpy as np
lazy from scipy.sparse import csr_array

from symml.data.table import Table
from symml.data.tokenizer import tokenize_words
from symml.errors import DataError
from symml.gc_control import pause_gc
from symml.models.random_variables import Variable
from symml.progress import track_progress
lazy from symml.data.dataset import CsrMatrix, SparseMatrix

COUNTS, WORDS = "counts", "words"


def to_csr_counts(X: SparseMatrix) -> CsrMatrix:
    """Convert `X` to CSR format, or raise DataError if it is empty or not two-dimensional."""
    if len(X.shape) != 2 or 0 in X.shape:
        raise DataError(f"X must have rows and columns, but its shape is {X.shape}")
    return X.tocsr()


def validate_counts(counts: np.ndarray) -> None:
    if counts.size and not (counts.min() >= 0 and counts.max() < np.inf):
        fix = "pass other numbers in a dense table, with counts=False"
        raise DataError("word counts cannot be negative, infinite or NaN", fix=fix)


def build_count_matrix(
    variable: Variable, table: Table, column_indices: dict[str, int]
) -> np.ndarray | csr_array:
    """Build the counts for `table`, with one column per value of `variable`."""
    if variable.kind == WORDS:
        return build_word_matrix(variable, tokenize_column(table, column_indices[variable.name]))
    columns = [column_indices[name] for name in variable.states]
    counts = table.values if columns == [*range(table.shape[1])] else table.values[:, columns]
    counts = np.nan_to_num(counts) if np.isnan(counts.sum()) else counts
    validate_counts(counts)
    return counts


@pause_gc()
def tokenize_column(table: Table, column_index: int) -> list[list[str]]:
    """Return the tokens in each row of a text column, interned to save memory."""
    return [
        list(map(intern, tokenize_words(text)))
        for text in track_progress(decode_texts(table, column_index), "reading words")
    ]


def build_word_matrix(variable: Variable, token_lists: list[list[str]]) -> csr_array:
    """Build a sparse matrix that counts each of `variable`'s words in each of `token_lists`."""
    indptr = np.cumsum([0, *map(len, token_lists)])
    vocabulary_size = len(variable.values)
    column_indices = map(
        variable.state_indices.get, chain.from_iterable(token_lists), repeat(vocabulary_size)
    )
    csr_arrays = np.ones(indptr[-1]), np.fromiter(column_indices, np.int64, indptr[-1]), indptr
    matrix = csr_array(csr_arrays, shape=(len(token_lists), vocabulary_size + 1))
    matrix = matrix[:, :vocabulary_size]  # the last column counts out-of-vocabulary words
    matrix.sum_duplicates()
    return matrix


def decode_texts(table: Table, column_index: int) -> list[str]:
    """Return the texts in a column of `table`, with "" for a missing value."""
    categories = table.attributes[column_index].categories
    return [
        categories[int(code)] if code == code else ""
        for code in table.values[:, column_index].tolist()
    ]
