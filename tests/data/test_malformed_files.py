"""A mutated or oversized file gives a result or a symml error, and nothing else."""

import csv
import io
import json
import random
import zipfile

import numpy as np
import polars as pl
import pytest

import symml
from symml.data.readers import read_rows, read_table
from symml.data.sequences.reader import read_sequences
from symml.data.transactions.reader import read_baskets
from symml.errors import DataError, LimitError, SymmlError
from tests.data.test_formats import ARFF, PLAIN_ARFF
from tests.mutation import mutate_bytes, mutate_cells, mutate_text

ROWS = [["a", "day", "kind"], *([f"{i}.5", f"2024-01-0{i}", "xy"[i % 2]] for i in range(1, 6))]
READ_OPTIONS = [
    *[{}] * 8,
    *({"types": {"a": column_type}} for column_type in ("number", "category", "date", "text")),
    *({"encoding": encoding} for encoding in ("utf-16", "shift_jis", "idna")),
    {"sheet": "s"},
]


def read_finite_table(path):
    assert not np.isinf(read_table(path).values).any()


def collect_outcomes(build_path, readers, trial_count):
    """Return the set of outcomes of reading `trial_count` files with random options."""
    rng, outcomes = random.Random(0), set()
    for _ in range(trial_count):
        path = symml.DataPath(build_path(rng), **rng.choice(READ_OPTIONS))
        try:
            rng.choice(readers)(path)
            outcomes.add("read")
        except SymmlError:
            outcomes.add("refused")
    return outcomes


def format_csv(rows):
    csv.writer(text := io.StringIO()).writerows(rows)
    return text.getvalue()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.arff", ARFF),
        ("t.arff", PLAIN_ARFF),
        ("t.csv", 'a;b\n1,5;"x"\n2;1/2/24\n'),
        ("t.jsonl", '{"a": 1, "b": "x"}\n{"a": null, "b": "2024-01-31"}\n'),
        ("t.txt", "the\tD\ndog\tN\n\na\tD\ncat\tN\n"),
    ],
    ids=["arff", "plain arff", "csv", "json", "tagged tokens"],
)
def test_mutated_text_is_read_or_refused(write_file, name, text):
    readers = [read_finite_table, read_finite_table, read_rows, read_baskets, read_sequences]
    outcomes = collect_outcomes(lambda rng: write_file(mutate_text(rng, text), name), readers, 200)
    assert outcomes == {"read", "refused"}


def test_mutated_workbook_is_read_or_refused(write_workbook):
    outcomes = collect_outcomes(
        lambda rng: write_workbook({"s": mutate_cells(rng, ROWS)}),
        [read_finite_table, read_rows],
        25,
    )
    assert outcomes == {"read", "refused"}


def test_mutated_parquet_is_read_or_refused(write_file):
    pl.DataFrame(ROWS[1:], ROWS[0], orient="row").write_parquet(content := io.BytesIO())
    outcomes = collect_outcomes(
        lambda rng: write_file(mutate_bytes(rng, content.getvalue()), "t.parquet"),
        [read_finite_table, read_rows],
        50,
    )
    assert outcomes == {"read", "refused"}


def test_mutated_database_is_read_or_refused(write_file, tmp_path):
    tables = {
        "db/people.csv": [["person_id", "city"], ["1", "x"], ["2", "y"]],
        "db/orders.csv": [["person_id", "day", "a"], *(["1", "2024-01-10", "2.5"],) * 3],
        "examples.csv": [
            ["person_id", "cutoff", "y"],
            ["1", "2024-03-01", "yes"],
            ["2", "2024-03-01", "no"],
        ],
    }
    (tmp_path / "db").mkdir()

    def write_database(rng):
        mutated_name = rng.choice(list(tables))
        for name, rows in tables.items():
            write_file(format_csv(mutate_cells(rng, rows) if name == mutated_name else rows), name)
        return tmp_path / "db"

    def read_examples(path):
        symml.read_data(path, examples=tmp_path / "examples.csv", cutoff="cutoff")

    assert collect_outcomes(write_database, [read_examples], 40) == {"read", "refused"}


def test_mutated_cells_lose_no_row(write_file):
    rng = random.Random(0)
    for _ in range(100):
        text = format_csv([ROWS[0], *mutate_cells(rng, ROWS[1:])])
        assert len(read_table(write_file(text), types=dict.fromkeys(ROWS[0], "text"))) == 5


@pytest.mark.parametrize("address", [b"XFD1048576", b"xfd1048576", b"T1048576"])
def test_stray_cell_outside_declared_dimension_is_refused(write_workbook, tmp_path, address):
    path = tmp_path / "stray.xlsx"
    with zipfile.ZipFile(write_workbook({"s": ROWS})) as source, zipfile.ZipFile(path, "w") as copy:
        for name in source.namelist():
            copy.writestr(name, source.read(name).replace(b'r="C6"', b'r="%b"' % address))
    with pytest.raises(LimitError, match="a worksheet spans over"):
        read_table(path)


def test_number_beyond_any_date_in_date_format_is_refused(write_workbook):
    with pytest.raises(DataError, match="cannot read this workbook"):
        read_table(write_workbook({"s": [["a", "b"], [1, (-1e308, "yyyy-mm-dd")]]}))


def test_empty_column_logs_no_library_warning(write_workbook, caplog):
    read_table(write_workbook({"s": [["a", None, "b"], [1, None, 2]], "cover": [["Title"]]}))
    assert {record.name for record in caplog.records} == {"symml"}


def test_json_with_a_new_key_in_each_row_is_refused(write_file):
    lines = (json.dumps({f"key{index}": 1}) for index in range(8000))
    with pytest.raises(LimitError, match="over 50,000,000 cells"):
        read_table(write_file("\n".join(lines), "t.jsonl"))


def test_json_with_unpaired_surrogate_names_its_line(write_file):
    with pytest.raises(DataError, match=r":2: .* is half of a character"):
        read_table(write_file('{"a": "\\ud83d\\ude42"}\n{"a": "\\ud83d"}', "t.jsonl"))


def test_dates_outside_the_calendar_become_its_ends(write_file, tmp_path):
    assert read_rows(write_file("a,b\n0001-01-01T00:00+01:00,1\n"))["a"] == ["0001-01-01"]
    days = pl.Series([-(2**31) + 1, 0, 2**31 - 1], dtype=pl.Int32).cast(pl.Date)
    pl.DataFrame({"a": days}).write_parquet(tmp_path / "t.parquet")
    dates = [text[:10] for text in read_rows(tmp_path / "t.parquet")["a"]]
    assert dates == ["0001-01-01", "1970-01-01", "9999-12-31"]


@pytest.mark.parametrize("read", [read_table, read_rows, read_baskets])
def test_list_in_a_cell_names_its_file_and_column(write_file, read):
    with pytest.raises(DataError, match=r"t\.jsonl: in b, a cell holds several values"):
        read(write_file('{"a": 1, "b": [1, 2]}', "t.jsonl"))
