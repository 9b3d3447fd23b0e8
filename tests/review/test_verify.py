"""`--verify` runs the text that is written, on the values that the data holds."""

from pathlib import Path

import pandas as pd
import polars as pl
import pytest

import symml
from symml.review.verification import runners

MODEL = """classifier k { attribute work: category {gov, self}. attribute pay: number.
    attribute day: date.
    if work = gov then a. if pay > 1000 then b. if day > '2024-01-15' then c. otherwise d. }"""
CLEAN = "work,pay,day\ngov,5,2024-01-01\nself,1200,2024-01-01\nself,5,2024-02-01\n,1,\nself,,\n"


@pytest.fixture
def verify_export(command):
    Path("m.kb").write_text(MODEL)
    return lambda to, *options: command(
        "export", "m.kb", "--to", to, "--verify", "-o", "out", *options
    )


@pytest.mark.parametrize("to", ["sql", "python"])
@pytest.mark.parametrize(
    ("old", "new"),
    [("1200", '"1,200"'), ("1200", "$1200"), ("2024-02-01", "1 Feb 2024"), ("work", "Work ")],
)
def test_verify_fails_on_cells_that_only_symml_reads(verify_export, to, old, new):
    Path("d.csv").write_text(CLEAN.replace(old, new))
    assert verify_export(to, "--data", "d.csv")[0] and not Path("out").exists()


@pytest.mark.parametrize("to", ["sql", "python"])
def test_verify_passes_on_clean_data_in_every_format(verify_export, to):
    Path("d.csv").write_text(CLEAN)
    frame = pl.read_csv("d.csv", try_parse_dates=True)
    frame.write_parquet("d.parquet")
    frame.write_ndjson("d.jsonl")
    frame.write_excel("d.xlsx")
    for name in ("d.csv", "d.parquet", "d.jsonl", "d.xlsx"):
        status, _, errors = verify_export(to, "--data", name, "--data", "d.csv")
        assert status == 0 and "on 10 rows" in errors, errors
    for data in (frame, frame.to_dicts(), pd.read_csv("d.csv")):
        assert not any(v.mismatches for v in symml.verify(symml.load("m.kb"), to, data))


@pytest.mark.parametrize("table", ["loans", "bank.loans", "main.loans", "a.b.c", 'my "table"'])
def test_verify_runs_text_with_every_option(verify_export, monkeypatch, table):
    queries, run = [], runners.QUERY_RUNNERS["DuckDB"]
    monkeypatch.setitem(
        runners.QUERY_RUNNERS, "DuckDB", lambda q, t: queries.append(q) or run(q, t)
    )
    status, _, errors = verify_export("sql", "--table", table, "--prefix", "p_", "--key", "n")
    assert status == 0 and queries[-1] == Path("out").read_text()
    assert ("verified in SQLite" in errors) == (table != "a.b.c")


@pytest.mark.parametrize("table", ["a.b.c.d", "a..b", "a."])
def test_export_refuses_table_name_that_no_database_accepts(verify_export, table):
    status, _, errors = verify_export("sql", "--table", table)
    assert status == 2 and "one to three names" in errors and "verified" not in errors


def test_verify_leaves_no_schema_behind(database):
    database("SELECT 1", {"symml_scratch.t": [("a", "TEXT", ["a"])]})
    with pytest.raises(Exception, match="symml_scratch"):
        database("SELECT * FROM symml_scratch.t", {})


def test_verify_gives_export_the_key_column(command):
    Path("m.kb").write_text(
        "vip(ann). classifier k { if vip(this) and x > 0 then a. otherwise b. }"
    )
    Path("d.csv").write_text("name,x\nann,1\nbob,1\n")
    options = "--to", "python", "--verify", "--data", "d.csv", "--key", "name"
    status, _, errors = command("export", "m.kb", *options)
    assert status == 1 and "name = 'ann'" in errors


@pytest.mark.parametrize("to", ["sql", "python"])
def test_export_reads_words_for_missing_category(command, to):
    Path("m.kb").write_text(
        "classifier k { if c != x then a. if c is missing then b. otherwise c. }"
    )
    Path("d.csv").write_text("n,c\n1,x\n2,\n3,y\n4,NA\n5,?\n")
    assert command("export", "m.kb", "--to", to, "--verify", "--data", "d.csv")[0] == 0


@pytest.mark.parametrize("to", ["sql", "python"])
def test_verify_accepts_missing_markers_among_numbers(command, to):
    Path("m.kb").write_text(
        "classifier k { if n > 2 then a. if n is missing then b. otherwise c. }"
    )
    Path("d.csv").write_text("n,c\n1,x\nNA,x\n3.5,x\n,x\n?,x\n")
    status, _, errors = command("export", "m.kb", "--to", to, "--verify", "--data", "d.csv")
    assert status == 0 and ("?, NA is loaded as NULL" in errors) == (to == "sql")


@pytest.mark.parametrize("to", ["sql", "python", "pmml", "json"])
def test_export_states_unit(to):
    text = 'classifier k { attribute x: number in "kg". if x > 2 then a. otherwise b. }'
    assert "kg" in symml.export(symml.Classifier.parse(text), to)


@pytest.mark.parametrize("cell", [" gov", "GOV", "gov.", "\tgov\xa0"])
def test_verify_passes_on_respelled_category(verify_export, cell):
    Path("d.csv").write_text(CLEAN.replace("gov", cell))
    assert verify_export("sql", "--data", "d.csv")[0] == 0


def test_verify_fails_on_category_that_only_symml_matches(verify_export):
    Path("d.csv").write_text(CLEAN.replace("gov", "\u200bgov"), "utf-8")
    status, _, errors = verify_export("sql", "--data", "d.csv")
    assert status == 1 and "work = '\\u200bgov'" in errors and not Path("out").exists()


def test_verify_reads_arff_by_its_own_syntax(verify_export):
    header = "@relation r\n@attribute work {gov, self}\n@attribute pay numeric\n"
    rows = '@attribute day date "dd/MM/yyyy"\n@data\n gov, ?, 01/01/2024\n?, 5, 01/02/2024\n'
    Path("d.arff").write_text(header + rows)
    assert verify_export("sql", "--data", "d.arff")[0] == 0
