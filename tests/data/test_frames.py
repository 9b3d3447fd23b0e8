from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

from symml.data.frames import as_table, to_frame
from symml.data.observations import (
    extract_labels,
    is_propositional,
    to_observations,
)
from symml.data.targets import split_target
from symml.errors import DataError
from symml.logic.clauses import Atom
from symml.logic.program import Observation
from symml.logic.schema import Attribute

INPUT_COLUMNS = {
    "Age": [30, None, 7],
    "job": ["b", "a", None],
    "ok": [True, None, False],
    "day": [date(2024, 1, 2), None, date(1960, 5, 6)],
}
EXPECTED_COLUMNS = INPUT_COLUMNS | {
    "ok": ["true", None, "false"],
    "day": ["2024-01-02", None, "1960-05-06"],
}
ROWS = [
    dict(zip(INPUT_COLUMNS, row, strict=True)) for row in zip(*INPUT_COLUMNS.values(), strict=True)
]
NULLABLE_DTYPES = {"Age": "Int64", "job": "category", "ok": "boolean", "day": "datetime64[ns]"}
SCHEMA = (
    Attribute("age", "number", label="Age"),
    Attribute("job", "category", ("a", "b")),
    Attribute("ok", "category", ("false", "true")),
    Attribute("day", "date"),
)
SOURCES = {
    "columns": INPUT_COLUMNS,
    "rows": ROWS,
    "pandas": pd.DataFrame(INPUT_COLUMNS),
    "pandas objects": pd.DataFrame(INPUT_COLUMNS, dtype=object).fillna(pd.NA),
    "pandas nullable": pd.DataFrame(INPUT_COLUMNS).astype(NULLABLE_DTYPES),
    "polars": pl.DataFrame(INPUT_COLUMNS),
    "polars lazy": pl.LazyFrame(INPUT_COLUMNS).cast({"job": pl.Categorical}),
}


@pytest.mark.parametrize("X", SOURCES.values(), ids=SOURCES)
def test_as_table_returns_same_table_for_every_source(X, get_columns):
    table = as_table(X)
    assert table.attributes == SCHEMA and get_columns(table) == EXPECTED_COLUMNS
    assert get_columns(as_table(X, SCHEMA[::-1])) == EXPECTED_COLUMNS
    assert get_columns(as_table(to_frame(table))) == EXPECTED_COLUMNS


@pytest.mark.parametrize(
    "convert_rows", [list, np.array, lambda rows: np.array(rows, object), pd.DataFrame]
)
def test_as_table_matches_unnamed_columns_by_position(convert_rows, get_columns):
    X = convert_rows([["sunny", 85], ["rain", 70.5]])
    assert get_columns(as_table(X)) == {"x0": ["sunny", "rain"], "x1": [85, 70.5]}
    assert get_columns(as_table(X, SCHEMA[1::-1])) == {"job": ["sunny", "rain"], "Age": [85, 70.5]}


def test_as_table_does_not_copy_float_array():
    X = np.array([[1, np.nan], [3, 4]])
    table = as_table(X)
    assert table.values is X and as_table(X, table.attributes).values is X


def test_as_table_matches_generated_schema_by_position(get_columns):
    schema = as_table(np.ones((1, 2))).attributes
    assert get_columns(as_table({"b": [1], "a": [2]}, schema)) == {"x0": [1], "x1": [2]}
    assert get_columns(as_table({"x1": [1], "x0": [2]}, schema)) == {"x0": [2], "x1": [1]}


def test_as_table_keeps_category_codes_and_matches_variants(get_columns):
    cells = {"job": ["z", "b", " B", "NA"]}
    table = as_table(cells, SCHEMA[1:2])
    assert table.attributes[0].categories == ("a", "b", "z")
    assert get_columns(table) == {"job": ["z", "b", "b", None]}
    assert get_columns(as_table(cells)) == cells


def test_as_table_converts_values_to_declared_kind(get_columns):
    flag, code = Attribute("f", "category", ("FALSE", "TRUE")), Attribute("c", "category", ("1",))
    X = {"f": [True, False], "c": [1.0, 2.5], "Age": ["7", Decimal("1.5")]}
    expected = {"f": ["TRUE", "FALSE"], "c": ["1", "2.5"], "Age": [7, 1.5]}
    assert get_columns(as_table(X, [flag, code, SCHEMA[0]])) == expected


def test_as_table_accepts_irregular_headers_and_numeric_categories(get_columns):
    frame = pd.DataFrame([[1, "a", 2], [2.5, 1, 3]], columns=[5, "m", "m"])
    assert get_columns(as_table(frame)) == {"5": [1, 2.5], "m": ["a", "1"], "m_2": [2, 3]}
    codes = pd.DataFrame({"c": pd.Categorical([2, 10, None])})
    assert get_columns(as_table(codes)) == {"c": ["2", "10", None]}


def test_as_table_allows_absent_keys_and_rejects_misspelt_keys():
    assert as_table({"age": 3}, SCHEMA).row(0) == {"age": 3}
    assert as_table({}, SCHEMA).shape == (1, 4)
    with pytest.raises(DataError, match="did you mean job"):
        as_table([{"job": "a"}, {"jobb": "a"}], SCHEMA)


def test_as_table_validates_only_required_attributes():
    X = {"job": ["a"], "Age": [np.inf], "day": [[1]]}
    assert as_table(X, SCHEMA, required_names={"job"}).row(0) == {"job": "a"}


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (np.ones(4), "Reshape your data"),
        ([1, 2, 3, 4], "Reshape your data"),
        (np.ones((2, 4), complex), "Complex data not supported"),
        (np.full((2, 4), np.inf), "inf"),
        (sparse.eye(4), "sparse"),
        (np.ones((0, 4)), r"0 sample\(s\)"),
        (np.ones((3, 0)), r"0 feature\(s\) \(shape=\(3, 0\)\) while a minimum of 1 is required."),
        (np.ones((2, 1)), "X has 1 features, but Tree is expecting 4 features as input"),
        ([[1, 2], [1]], "row 1 has 1 values"),
        ([[[1, 2], 1, 1, 1]], "several values"),
        ({"Age": [1], "job": []}, "differ in length"),
        ({"Age": [1]}, "no column job, ok, day"),
    ],
)
def test_as_table_rejects_invalid_input(X, message):
    with pytest.raises(DataError, match=message):
        as_table(X, SCHEMA, model_name="Tree")


def test_to_observations_round_trips_through_as_table():
    table = as_table(INPUT_COLUMNS)
    observations = to_observations(table, np.array([1, 0, 1]))
    assert observations[1] == Observation("row2", (Atom("job", ("row2", "a")),), 0)
    assert is_propositional(observations) and extract_labels(observations).tolist() == [1, 0, 1]
    for restored in (as_table(observations), as_table(observations, SCHEMA)):
        assert [restored.row(i) for i in range(3)] == [table.row(i) for i in range(3)]
    assert as_table(observations).attributes[3].kind == "date"


def test_as_table_rejects_first_order_observations():
    train = Observation("t", (Atom("has_car", ("t", "c1")), Atom("has_car", ("t", "c2"))))
    assert not is_propositional([train])
    with pytest.raises(DataError, match="not a row"):
        as_table([train])
    with pytest.raises(DataError, match="has no class"):
        extract_labels([train])


def test_split_target_decodes_labels_and_drops_unlabelled_rows(caplog):
    X, y = split_target(as_table(INPUT_COLUMNS), "JOB")
    assert X.shape == (2, 3) and y.name == "job" and "left out 1 of 3" in caplog.text
    assert np.asarray(y).tolist() == ["b", "a"] and y[1] == "a" and y[[1]].name == "job"
    assert split_target(as_table(np.array([[1, 2.0]])))[1].values.dtype == np.int64
    assert split_target(as_table(np.array([[1, 2.5]])))[1].values.dtype == np.float64
    with pytest.raises(DataError, match="did you mean job"):
        split_target(as_table(INPUT_COLUMNS), "jobs")


def test_as_table_does_not_copy_float_frame(get_columns):
    frame = pd.DataFrame(np.array([[1.0, 2], [3, 4]]), columns=["A", "b"])
    table = as_table(frame)
    assert np.shares_memory(table.values, frame.to_numpy())
    assert table.attributes[0] == Attribute("a", "number", label="A")
    assert get_columns(as_table(frame[["b", "A"]], table.attributes)) == {"A": [1, 3], "b": [2, 4]}
