import bz2
import gc
import io
import json
import lzma
import random
import subprocess
import sys
from datetime import date

import polars as pl
import pytest
import xlsxwriter

from symml.data.formats import json as json_format
from symml.data.inference.raw_table import RawTable
from symml.data.readers import read_rows, read_table, stream_table
from symml.data.table import Table
from symml.errors import DataError

ARFF = r"""% A comment
@RELATION 'a b'
@attribute 'the size' REAL % another
@attribute who {'O\'Neil', "x, y",
   NA, '?'}
@attribute seen date "dd/MM/yyyy HH:mm"
@attribute remark string
@DATA
1.234, 'O\'Neil', "01/02/2024 10:30", 'a\nb % c'
% between rows
?,'?',?,01 % beside a row
{1 NA, 3 z}
{0 5}
"""
NAMES = "| golf\nplay, stay.\n\nsky: sun, rain\\, hail.\nid: ignore.\nheat: continuous.\n"
DATA = "sun, 1, 0.5, play.\n\nrain\\, hail, 2, ?, stay | wet\n"


def test_arff_reads_dense_and_sparse_rows(read_columns, write_file):
    assert read_columns(ARFF, "t.arff") == {
        "the size": [1.234, None, 0, 5],
        "who": ["O'Neil", "?", "NA", "O'Neil"],
        "seen": ["2024-02-01 10:30:00", None, None, None],
        "remark": ["a\nb % c", "01", "z", None],
    }
    who = read_table(write_file(ARFF, "t.arff")).attributes[1]
    assert who.categories == ("O'Neil", "x, y", "NA", "?")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("REAL", "relational", ":3: relational attributes are not"),
        ("REAL", "REAL {0.5}", ":3: attribute weights are not"),
        ("dd/MM", "ww", ":6: the letter w"),
        ("{1 NA", "{1 Smith", ":12: 'Smith' is not a declared value"),
        ("{0 5}", "{4 5}", ":13: .*sparse entry"),
        ("{0 5}", "{0 five}", ":13: 'five' is not a number"),
        ("{0 5}", "1,NA", ":13: this row has 2 values"),
        ("{0 5}", "1,NA,?,x,{2}", ":13: rows with weights"),
        ("@DATA", "", "no @data"),
    ],
)
def test_arff_error_names_line_and_cause(read_columns, old, new, message):
    with pytest.raises(DataError, match=message):
        read_columns(ARFF.replace(old, new), "t.arff")


PLAIN_ARFF = "@relation r\n@attribute a numeric\n@attribute b {x,'y z'}\n@data\n1,x\n?,'y z'\n"


def test_c45_reads_from_names_or_data_path(write_file, get_columns):
    names, data = write_file(NAMES, "g.names"), write_file(DATA, "g.data")
    expected = {"sky": ["sun", "rain, hail"], "heat": [0.5, None], "class": ["play", "stay"]}
    for paths in ([names], [data], [names, data]):
        assert get_columns(read_table(*paths)) == expected


def test_c45_falls_back_to_csv_for_invalid_names_file(write_file, read_columns):
    write_file("1. Title: Iris Plants Database\n   Updated: by: someone\n", "i.names")
    assert read_columns("5.1,a\n4.9,b\n", "i.data") == {"x0": [5.1, 4.9], "x1": ["a", "b"]}


def test_xlsx_reads_exact_values_and_reports_row_numbers(tmp_path, get_columns):
    rows = [
        ["Report"],
        [],
        ["zip", "day", "x"],
        ["01", date(2024, 1, 2), 1 / 3],
        ["10", None, 1e-12],
    ]
    for last_row in (["11", None, 1.234], ["11", None, "oops"]):
        with xlsxwriter.Workbook(
            tmp_path / "t.xlsx", {"default_date_format": "d/m/yy"}
        ) as workbook:
            workbook.add_worksheet("empty")
            sheet = workbook.add_worksheet()
            for i, row in enumerate([*rows, last_row], 1):
                sheet.write_row(i, 1, row)
        if "oops" in last_row:
            with pytest.raises(DataError, match="t.xlsx:7: 'oops'"):
                read_table(tmp_path / "t.xlsx")
        else:
            assert get_columns(read_table(tmp_path / "t.xlsx")) == {
                "zip": ["01", "10", "11"],
                "day": ["2024-01-02", None, None],
                "x": [1 / 3, 1e-12, 1.234],
            }


@pytest.mark.parametrize("suffix", ["parquet", "ndjson", "json"])
def test_parquet_and_json_preserve_types(tmp_path, get_columns, suffix):
    values = {"a": ["1", None], "n": [2**53 + 1, None], "d": [None, date(2024, 1, 2)]}
    path = tmp_path / f"t.{suffix}"
    getattr(pl.DataFrame(values), f"write_{suffix}")(path)
    table = read_table(path)
    assert [attribute.kind for attribute in table.attributes] == ["category", "category", "date"]
    assert read_rows(path) == {**values, "d": [None, "2024-01-02"]}
    ((batch, text_columns),) = stream_table(path, table.attributes, keep=["n"])
    assert get_columns(batch) == get_columns(table)
    assert text_columns["n"].to_list() == ["9007199254740993", None]


JSON_POOLS = [
    [1, -2, None],
    [1.5, 2, 1e-7],
    [2**53 + 1, 3],
    ["x", "", "NA", None],
    ["01", "x"],
    ["x", 1.0, 2],
    [True, False, None],
    [True, "x"],
    [True, 1],
    ["2024-01-02", "2024-01-03T10:00:00", None],
    [{"a": 1}, {"b": 2}],
    [None],
]


@pytest.mark.parametrize("seed", range(60))
def test_polars_json_reader_agrees_with_json_module(seed, write_file, get_columns, monkeypatch):
    rng = random.Random(seed)
    pools = {f"k{j}": [j] for j in range(40)}  # polars loses the order of many keys
    pools |= dict(zip("ab", rng.choices(JSON_POOLS, k=2), strict=True))
    rows = ({k: rng.choice(v) for k, v in pools.items() if rng.random() < 0.99} for _ in range(20))
    path = write_file("\n".join(map(json.dumps, rows)), "t.jsonl")

    def get_result_or_error():
        try:
            return read_table(path).attributes, get_columns(read_table(path)), read_rows(path)
        except DataError as error:
            return str(error)

    expected = get_result_or_error()
    monkeypatch.setattr(json_format, "MIN_POLARS_SIZE", 0)
    assert get_result_or_error() == expected


def test_read_table_rejects_mixed_json_and_keeps_parquet_text(read_columns, tmp_path, get_columns):
    with pytest.raises(DataError, match=":3: 'x' is not a number"):
        read_columns('{"a": 1.5}\n{"a": 2.5}\n{"a": "x"}\n{"a": 4}\n', "t.jsonl")
    cells = {"a": ["1.5", "2.5", "x", "4"], "d": ["2024-01-31"] * 4}
    pl.DataFrame(cells).write_parquet(tmp_path / "t.parquet")
    table = read_table(tmp_path / "t.parquet")
    assert get_columns(table) == cells and [attribute.kind for attribute in table.attributes] == [
        "category",
        "date",
    ]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (bz2.compress(b"a,b\n1,2\n"), "a compressed file"),
        (lzma.compress(b"a,b\n1,2\n"), "a compressed file"),
        (b"%PDF-1.7\n", "a PDF"),
        (b"<!DOCTYPE html>\n<table>", "a web page"),
        (b'{"a": {"0": 1}, "b": {"0": 2}}', "whole columns"),
    ],
)
def test_read_table_names_unsupported_format(read_columns, content, cause):
    with pytest.raises(DataError, match=cause):
        read_columns(content, "t.json" if content.startswith(b"{") else "t.csv")


@pytest.mark.parametrize("name", ["t.xlsx", "t.parquet", "t.jsonl"])
def test_read_table_names_malformed_file(read_columns, name):
    with pytest.raises(DataError, match=name):
        read_columns(b"PK\3\4 and then nothing" if "xlsx" in name else b"{nothing", name)


@pytest.mark.parametrize("text", ["a,b\n1,x\n,y z\n", PLAIN_ARFF, '{"a":1,"b":"x"}\n{"b":"y z"}'])
def test_read_table_reads_standard_input(monkeypatch, get_columns, text):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
    assert get_columns(read_table("-")) == {"a": [1, None], "b": ["x", "y z"]}


def test_read_table_imports_no_frame_library_for_small_csv(write_file):
    code = (
        "import sys; from symml.data.readers import read_table; read_table(sys.argv[1]);"
        "print({'polars', 'narwhals', 'pyparsing', 'pandas'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", code, write_file("a,b\n1,x\n")]
    assert subprocess.check_output(command, text=True).strip() == "set()"


@pytest.mark.parametrize("name", ["credit-g", "labor", "vote", "segment-challenge", "mushroom"])
def test_reference_tables_agree_with_scipy(reference_data, get_columns, name):
    from scipy.io.arff import loadarff

    path = reference_data / "tables" / f"{name}.arff"
    records, _ = loadarff(io.StringIO(path.read_text().replace("{ ", "{")))
    for actual, field in zip(
        get_columns(read_table(path)).values(), records.dtype.names, strict=True
    ):
        scipy_values = [
            x.decode().strip("'") if isinstance(x, bytes) else x for x in records[field]
        ]
        assert actual == [None if x == "?" or x != x else x for x in scipy_values]


@pytest.mark.parametrize("name", ["csv", "ndjson", "parquet"])
def test_stream_table_creates_no_reference_cycles(name, tmp_path):
    frame = pl.DataFrame({"a": range(200_000), "b": ["x", "y"] * 100_000})
    getattr(frame, f"write_{name}")(path := tmp_path / f"t.{name}")
    schema = read_table(path).attributes
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        assert sum(len(table) for table, _ in stream_table(path, schema, keep=["b"])) == 200_000
        gc.collect()
        assert not [
            unreachable
            for unreachable in gc.garbage
            if isinstance(unreachable, pl.DataFrame | RawTable | Table)
        ]
    finally:
        gc.set_debug(0)
        gc.garbage.clear()


def test_arff_decodes_escapes_like_java(read_columns):
    text = "@relation r\n@attribute s string\n@data\n'a\\101\\60'\n'5\\%'\n'x\\fy'\n"
    assert read_columns(text, "t.arff") == {"s": ["aA0", "5%", "x\fy"]}


def test_arff_rejects_date_that_fails_declared_format(read_columns):
    text = "@relation r\n@attribute d date MM/dd/yyyy\n@data\n03/04/2001\n25/04/2001\n"
    with pytest.raises(DataError, match="'25/04/2001' does not fit 'MM/dd/yyyy'") as raised:
        read_columns(text, "t.arff")
    assert raised.value.span.line == 5


C50_NAMES = "risk.\nid: continuous.\nseen: time.\nrisk: low, high.\n"


@pytest.mark.parametrize("selection", ["attributes excluded: id.", "attributes included: seen."])
def test_c50_selects_attributes_and_reads_times(write_file, read_columns, selection):
    write_file(C50_NAMES + selection, "r.names")
    expected = {"seen": [60, None], "risk": ["low", "high"]}
    assert read_columns("1,00:01:00,low\n2,?,high\n", "r.data") == expected


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (C50_NAMES + "case weight: continuous.", ":5: `case weight` is not"),
        (C50_NAMES + "late := seen > 0.5.", ":5: an attribute defined by a formula"),
        (C50_NAMES.replace("risk.", "id: 10, 20.", 1), ":1: a class given by thresholds"),
    ],
)
def test_c50_rejects_unsupported_features_by_name(write_file, names, message):
    for path in (write_file("1,00:01:00,low\n", "r.data"), write_file(names, "r.names")):
        with pytest.raises(DataError, match=message):
            read_table(path)
