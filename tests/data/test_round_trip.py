"""Seeded properties: a table reads back from each format, and predicts as its frame does."""

import csv
from datetime import date

import pandas as pd
import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import symml
from symml.data.frames import as_table
from symml.data.readers import read_table, stream_table
from symml.errors import DataError

PROPERTY_SETTINGS = settings(
    max_examples=60,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
FORMATS = ["csv", "tsv", "xlsx", "parquet", "arff"]
AMBIGUOUS_TEXTS = [
    "Note: see below", "Source: us", "# 2 pencil", "* x", "(3 rows)", "Total", "East Total", "Mean",
    "Average", "Mean Girls", "Max", "-", "NA", "NULL", "?", "None", "007", "3E3", "1,5", "5 kg",
    "6/25/35", "2024-03", "kg", "string", "class", "Yes", "yes", " x ", "'=1",
    "=1", 'a "b"', "a;b;c", "a\nb", "a\tb", "% x", "{1 a}", "@data", "sep=;", "---",
]  # fmt: skip
TEXTS = st.sampled_from(AMBIGUOUS_TEXTS) | st.text(
    st.characters(categories=["L", "N", "P", "S"], max_codepoint=0x3000) | st.just(" "), min_size=1
).filter(str.strip)
NUMBERS = st.integers(-(10**6), 10**6).map(lambda n: n / 8 + 1 / 16)
DATES = st.dates(date(1901, 1, 1), date(2100, 1, 1))
SCHEMA = {"text": pl.String, "amount": pl.Float64, "day": pl.Date, "label": pl.String}
ROWS = st.tuples(TEXTS, st.none() | NUMBERS, st.none() | DATES, st.none() | TEXTS)


@st.composite
def generate_frames(draw):
    """Draw a frame with a text column, in which no row is empty."""
    rows = draw(st.lists(ROWS, min_size=1, max_size=12))
    others = draw(st.lists(st.sampled_from(list(SCHEMA)[1:]), min_size=1, unique=True))
    return pl.DataFrame(rows, SCHEMA, orient="row").select(draw(st.permutations(["text", *others])))


def format_arff_cell(value):
    if not isinstance(value, str):
        return "?" if value is None else str(value)
    return "'" + value.translate({92: "\\\\", 39: "\\'", 10: "\\n", 9: "\\t"}) + "'"


@pytest.fixture
def write_frame(tmp_path, write_file, write_workbook):
    def write_frame(frame, suffix):
        path = tmp_path / f"t.{suffix}"
        if suffix == "parquet":
            frame.write_parquet(path)
        elif suffix == "xlsx":
            rows = [
                [(cell, "yyyy-mm-dd") if type(cell) is date else cell for cell in row]
                for row in frame.rows()
            ]
            write_workbook({"data": [frame.columns, *rows]})
        elif suffix == "arff":
            kinds = {pl.String: "string", pl.Float64: "numeric", pl.Date: "date yyyy-MM-dd"}
            header = [f"@attribute {name} {kinds[dtype]}" for name, dtype in frame.schema.items()]
            rows = [",".join(map(format_arff_cell, row)) for row in frame.rows()]
            write_file("\n".join(["@relation t", *header, "@data", *rows]), path.name)
        else:
            with path.open("w", newline="", encoding="utf-8") as file:
                writer = csv.writer(file, delimiter="," if suffix == "csv" else "\t")
                writer.writerows([frame.columns, *frame.rows()])
        return path

    return write_frame


@pytest.mark.parametrize("suffix", FORMATS)
@PROPERTY_SETTINGS
@given(frame=generate_frames())
def test_read_table_round_trips_each_format(write_frame, get_columns, suffix, frame):
    types = {name: "text" for name in ("text", "label") if name in frame.columns}
    table = read_table(write_frame(frame, suffix), types=types)
    expected = frame.with_columns(pl.col(pl.Date).cast(pl.String)).to_dict(as_series=False)
    assert get_columns(table) == expected


@pytest.mark.parametrize("suffix", FORMATS)
@PROPERTY_SETTINGS
@given(frame=generate_frames())
def test_readers_keep_every_row_with_default_options(write_frame, suffix, frame):
    path = write_frame(frame, suffix)
    schema = as_table(frame).attributes
    assert sum(len(table) for table, _ in stream_table(path, schema)) == len(frame)
    try:
        assert len(read_table(path)) == len(frame)
    except DataError as error:
        assert "--type" in error.fix or "four digits" in error.fix


@pytest.mark.parametrize("suffix", FORMATS)
@settings(PROPERTY_SETTINGS, max_examples=25)
@given(rows=st.lists(st.tuples(TEXTS, NUMBERS, DATES), min_size=4, max_size=10))
def test_file_and_frame_get_same_predictions(write_frame, suffix, rows):
    frame = pl.DataFrame(rows, list(SCHEMA)[:3], orient="row")
    labels = ["ab"[i % 2] for i in range(len(rows))]
    for name in frame.columns:
        model = symml.KNN(n_neighbors=1).fit(frame.select(name), labels)
        expected = list(model.predict(frame))
        assert list(model.predict(pd.DataFrame(frame.to_dict(as_series=False)))) == expected
        assert list(model.predict(write_frame(frame, suffix))) == expected
