"""Parsing cells: quoted missing values, leading zeros, centuries, and cells of facts."""

from datetime import datetime

import polars as pl
import pytest

import symml
from symml.data import readers
from symml.data.frames import as_table
from symml.data.readers import read_rows, read_table, stream_table
from symml.errors import DataError
from symml.logic.schema import Attribute

pytestmark = pytest.mark.usefixtures("each_csv_splitter")


@pytest.mark.parametrize("word", ["NA", "NULL", "N/A", "?", "\\N"])
@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_read_table_keeps_quoted_missing_markers(read_columns, word, separator):
    text = '"a","b","n"\n"W","W",1\n"EU",W,W\nW,"x",3\n'.replace("W", word).replace(",", separator)
    expected = {"a": [word, "EU", None], "b": [word, None, "x"], "n": [1, None, 3]}
    assert read_columns(text) == expected
    schema = [Attribute(name, "category", ("EU", word, "x")) for name in "ab"]
    assert read_columns(text, schema=[*schema, Attribute("n", "number")]) == expected


def test_read_table_ignores_quotes_when_all_cells_are_quoted(read_columns):
    assert read_columns('"a","n"\n"x","1"\n"N/A","NA"\n"y","2"\n') == {
        "a": ["x", None, "y"],
        "n": [1, None, 2],
    }


def test_stream_table_detects_unquoted_missing_marker_in_late_batch(
    write_file, get_columns, monkeypatch
):
    monkeypatch.setattr(readers, "BATCH_BYTES", 100)
    path = write_file('"a","b"\n' + '"NA","x"\n"EU","y"\n' * 50 + 'NA,"x"\n')
    batches = list(stream_table(path, [Attribute("a", "category", ("EU", "NA"))], keep=["a"]))
    assert [x for table, _ in batches for x in get_columns(table)["a"]] == ["NA", "EU"] * 50 + [
        None
    ]
    assert batches[-1][1]["a"].to_list()[-3:] == ["NA", "EU", "NA"]


@pytest.mark.parametrize("template", ["{:05}", "{:03}"])
def test_read_table_rejects_many_padded_numbers(read_columns, template):
    text = "amount,y\n" + "".join(f"{template.format(n)},a\n" for n in range(2, 400, 3))
    with pytest.raises(DataError, match="(?s):2: .*--type amount=number or --type amount=category"):
        read_columns(text)
    assert read_columns(text, types={"amount": "number"})["amount"][:2] == [2, 5]
    for header in ("zip", "customer_id", "Account No"):
        assert read_columns(text.replace("amount", header))[header][0] == template.format(2)


@pytest.mark.parametrize("words", [["TBD", "ask", "n.k.", "later", "<5"], ["unknown"] * 30])
def test_read_table_rejects_words_among_measurements(read_columns, words):
    cells = [*range(100, 120), *words]
    with pytest.raises(DataError, match="(?s):22: .*--type price=category"):
        read_columns("price,y\n" + "".join(f"{cell},a\n" for cell in cells))


@pytest.mark.parametrize("cell", ["6/25/35", "25.06.68", "25-Jun-50", "6/25/45 10:30"])
def test_readers_reject_ambiguous_century(write_file, cell):
    path = write_file(f"born,y\n1999-01-30,a\n{cell},b\n")
    for read_file in (
        read_rows,
        read_table,
        lambda p: read_table(p, schema=[Attribute("born", "date")]),
    ):
        with pytest.raises(DataError, match=r"(?s):3: .*century.*four digits"):
            read_file(path)


def test_read_table_accepts_unambiguous_century(read_columns):
    assert read_columns("born,y\n6/25/75,a\n6/25/04,b\n")["born"] == ["1975-06-25", "2004-06-25"]


def test_read_table_keeps_every_digit_of_long_integers(read_columns, get_columns):
    keys = [2**62 + 1, 2**62 + 2, 7]
    assert read_columns("key,y\n" + "".join(f"{key},a\n" for key in keys))["key"] == list(
        map(str, keys)
    )
    assert get_columns(as_table(pl.DataFrame({"key": keys})))["key"] == list(map(str, keys))
    assert read_columns("mass,y\n5.9e24,a\n7,b\n")["mass"] == [5.9e24, 7]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ("0123 1234 2345", ["0123", 1234, 2345]),
        ("20.50 3.00 7 TBD NA", [20.5, 3.0, 7, "TBD", None]),
        ("20.50 ask later TBD", [20.5, "ask", "later", "TBD"]),
        ("$5 $7.50 free", [5, 7.5, "free"]),
        ("13/01/2024 02/03/2024 never 12", ["2024-01-13", "2024-03-02", "never", 12]),
        ("1A1 2B2 3E3", ["1A1", "2B2", "3E3"]),
        ("+4915112345002 +4915112345003", ["+4915112345002", "+4915112345003"]),
        ("3G 4G 5G", ["3G", "4G", "5G"]),
    ],
)
def test_read_rows_types_each_cell(write_file, cells, expected):
    path = write_file("k,value\n" + "".join(f"a,{cell}\n" for cell in cells.split()))
    assert read_rows(path)["value"] == expected


def test_facts_join_across_files(write_file):
    write_file("id,name\n0123,a\n1234,b\n2345,c\n", "customers.csv")
    write_file("order,id\no1,1234\no2,2345\n", "orders.csv")
    kb = symml.load(write_file('facts c from "customers.csv". facts o from "orders.csv".', "k.kb"))
    assert sorted(row["Name"] for row in kb.query("o(_, Id), c(Id, Name)")) == ["b", "c"]


def test_facts_keep_rows_with_empty_cells(write_file):
    write_file("name,salary,phone\nann,1.5,555-1\nbob,2,\ncy,,N/A\n", "staff.csv")
    kb = symml.load(write_file('facts staff from "staff.csv".', "k.kb"))
    assert len(kb.query("staff(N, _, _)")) == 3
    assert len(kb.query("staff(N, S, _), S > 0")) == 2
    assert not kb.query("staff(bob, _, P), staff(cy, _, P)")


def test_describe_accepts_extreme_dates():
    frame = pl.DataFrame({"until": [datetime.min, datetime.max, datetime(2024, 1, 1)]})
    summary = symml.describe(frame).columns[0]["values"]
    assert summary.startswith("0001-01-01 to 9999-12-31 23:59:59.999999")
