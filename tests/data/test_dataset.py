"""Type guards and row operations on every type of dataset."""

import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

from symml.data.dataset import (
    count_rows,
    get_row_names,
    is_examples,
    is_frame,
    is_sparse,
    select_rows,
)
from symml.data.frames import as_table
from symml.data.relational.examples import Examples
from symml.data.sequences.dataset import as_sequences
from symml.data.transactions.dataset import Transactions
from symml.logic.program import Observation

ROWS = [[1, 2], [3, 4], [5, 6]]
DATASETS = {
    "list": ROWS,
    "array": np.array(ROWS),
    "table": as_table(ROWS),
    "pandas": pd.DataFrame(ROWS, index=[2, 1, 0]),
    "polars": pl.DataFrame(ROWS, orient="row"),
    "sparse": sparse.csr_array(ROWS),
    "sequences": as_sequences(ROWS),
    "examples": Examples.of("q(a).", pos=["p(a)", "p(b)"], neg=["p(c)"]),
}


@pytest.mark.parametrize("name", DATASETS)
def test_type_guards_accept_only_their_type(name):
    assert is_frame(DATASETS[name]) == (name in ("pandas", "polars"))
    assert is_sparse(DATASETS[name]) == (name == "sparse")
    assert is_examples(DATASETS[name]) == (name == "examples")


@pytest.mark.parametrize("name", DATASETS)
def test_select_rows_keeps_container_type(name):
    subset = select_rows(DATASETS[name], np.array([2, 0]))
    assert type(subset) is type(DATASETS[name])
    assert (count_rows(DATASETS[name]), count_rows(subset)) == (3, 2)


def test_select_rows_ignores_pandas_index():
    assert select_rows(DATASETS["pandas"], np.array([0])).to_numpy().tolist() == [[1, 2]]


def test_get_row_names_returns_none_for_unnamed_rows():
    assert get_row_names(DATASETS["table"]) is None
    assert get_row_names(DATASETS["examples"]) == ["p(a)", "p(b)", "p(c)"]
    assert get_row_names([Observation("first", ())]) == ["first"]
    assert get_row_names(Transactions.from_collections({"monday": ["tea"]})) == ["monday"]


def test_type_guards_import_no_library():
    code = (
        "import sys; from symml.data import dataset as d;"
        "d.is_examples([]), d.is_frame([]), d.is_sparse([]), d.is_pandas([]);"
        "print({'lark', 'polars', 'pandas', 'scipy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
