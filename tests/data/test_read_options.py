import gzip
import pickle

import pytest
import typer

import symml
from symml.cli.app import build_app
from symml.data import readers
from symml.data.readers import read_rows, read_table, stream_table
from symml.errors import DataError

JAPANESE = "都市,n,結果\n東京,1,合格\n大阪,2,不合格\n"
WORKSHEETS = {
    "codebook": [["column", "meaning"], ["age", "years"]],
    "Data": [["age", "left"], *([age, "yes" if age > 40 else "no"] for age in range(20, 60))],
}


def test_commands_that_read_tables_have_options():
    for name, command in typer.main.get_command(build_app([])).commands.items():
        flags = {flag for parameter in command.params for flag in parameter.opts}
        assert ({"--type", "--sheet", "--encoding"} <= flags) == (name not in ("sample", "lsp")), (
            name
        )


@pytest.mark.parametrize(
    "line",
    ["learn t.xlsx", "predict m.kb t.xlsx", "score m.kb t.xlsx", "check m.kb --data t.xlsx"]
    + ["describe t.xlsx", "split t.xlsx -o a.csv -o b.csv", "cluster t.xlsx -k 2", "mine t.xlsx"]
    + ["stream t.xlsx --step 10", "compare t.xlsx --test t.xlsx --with tree --with knn"]
    + ["diff m.kb m.kb --data t.xlsx", "export m.kb --to python --verify --data t.xlsx"]
    + ["prepare t.xlsx --fit-on t.xlsx --with scale", "query k.kb -q 'person(A, yes)'"],
)
def test_commands_require_sheet_among_several(run_command, write_file, write_workbook, line):
    write_workbook(WORKSHEETS)
    write_file('facts person from "t.xlsx".', "k.kb")
    run_command("learn t.xlsx --sheet Data -o m.kb")
    assert "--sheet NAME" in run_command(line, 2)
    run_command(f"{line} --sheet data")


def test_read_table_skips_cover_page_and_names_unknown_sheet(write_workbook):
    path = write_workbook({"cover": [["Report"], ["by", "us"]], "Data": WORKSHEETS["Data"]})
    assert len(read_table(path)) == 40
    with pytest.raises(DataError, match="choose from cover, Data"):
        read_table(path, sheet="other")


@pytest.mark.parametrize("encoding", ["shift_jis", "euc_jp", "gb18030", "utf-16-le", "utf-32"])
def test_encoding_is_required_and_honoured(write_file, get_columns, monkeypatch, encoding):
    path = write_file(gzip.compress(JAPANESE.encode(encoding)))
    with pytest.raises(DataError, match="--encoding"):
        read_table(path)
    assert read_rows(path, encoding=encoding)["都市"] == ["東京", "大阪"]
    monkeypatch.setattr(readers, "BATCH_BYTES", 30)
    batches = stream_table(path, None, encoding=encoding)
    assert [x for table, _ in batches for x in get_columns(table)["都市"]] == ["東京", "大阪"]


@pytest.mark.parametrize("content", ["a\nМосква".encode("cp1251"), "a\né\n".encode() + b"\xe9"])
def test_read_table_rejects_undecodable_text(write_file, content):
    with pytest.raises(DataError, match="--encoding"):
        read_table(write_file(content))


def test_read_table_accepts_western_text(read_columns):
    words = ["Conceição", "«\xa0été\xa0»", "5\xa0€", "€€€€", "“Å”", "SÃO", "hääyö"]
    assert read_columns(("n,w\n" + "".join(f"1,{w}\n" for w in words)).encode("cp1252"))["w"] == [
        word.replace("\xa0", " ") for word in words
    ]


@pytest.mark.usefixtures("each_csv_splitter")
@pytest.mark.parametrize(
    ("column_type", "cells", "expected"),
    [
        ("number", ["007", "12", "NA"], [7, 12, None]),
        ("category", ["1.10", "1.1", "?"], ["1.10", "1.1", None]),
        ("date", ["20240131", "20240201", ""], ["2024-01-31", "2024-02-01", None]),
        ("text", ["N/A", " Yes", "yes", "Yes", ""], ["N/A", " Yes", "yes", "Yes", None]),
    ],
)
def test_types_override_inference(write_file, get_columns, column_type, cells, expected):
    path = write_file("k,My Value\n" + "".join(f"1,{cell}\n" for cell in cells))
    types = {"my_value": column_type}
    assert get_columns(read_table(path, types=types))["My Value"] == expected
    assert read_rows(path, types=types)["My Value"] == expected


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--type n", "COLUMN=number"),
        ("--type n=integer", "choose from number, category, date, text"),
        ("--type sizes=number", "did you mean size"),
        ("--type y=number", ":2: 'a' is not a number"),
        ("--encoding klingon", "unknown encoding"),
        ("--encoding ascii", "not text in ascii"),
    ],
)
def test_invalid_options_are_rejected(run_command, write_file, option, message):
    write_file("size,y\n1,a\n2,é\n")
    assert message in run_command(f"describe t.csv {option}", 2)


def test_directory_applies_options_to_each_table(tmp_path, write_file):
    write_file("id,都市,y\n1,東京,a\n2,大阪,b\n".encode("shift_jis"), "people.csv")
    write_file("people_id,amount\n1,005\n2,010\n", "orders.csv")
    options = {"target": "people.y", "encoding": "shift_jis"}
    examples, _ = symml.read_data(tmp_path, types={"orders.amount": "number"}, **options)
    facts = str(examples.to_examples().background)
    assert "東京" in facts and "005" not in facts
    with pytest.raises(DataError, match="no table has a column price"):
        symml.read_data(tmp_path, types={"price": "number"}, **options)


def test_facts_file_takes_options(write_file):
    write_file("都市,amount\n東京,005\n".encode("shift_jis"))
    text = 'facts p from "t.csv" with encoding(shift_jis), type(amount, number).'
    assert len(symml.load(write_file(text, "k.kb")).query("p('東京', 5)")) == 1
    with pytest.raises(DataError, match="is not an option"):
        symml.load(write_file('facts p from "t.csv" with colour(red).', "k.kb")).query("p(A, B)")


def test_data_path_keeps_options_when_pickled():
    path = pickle.loads(pickle.dumps(symml.DataPath("a.xlsx", sheet="b")))
    assert path.options.sheet == "b"
