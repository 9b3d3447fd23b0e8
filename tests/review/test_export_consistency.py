"""A file, its data frame and each export return the same predictions, or raise an error."""

import csv
import json
import sqlite3
import unicodedata
from contextlib import closing, suppress

import duckdb
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import symml
from symml.logic.syntax.literals import quote
from symml.models.classifier import Classifier
from symml.review.verification import runners

CATEGORY_SETS = [
    ["Gov", "Self employed", "St", "St."],
    ["AA", "Aa", "none", "NA"],
    ["Größe", "café", "Москва", "東京"],
    ["1", "2", "10"],
    ["yes", "no"],
]
RESPELLINGS = [str, str.upper, str.lower, " {}".format, "{}  ".format, "{}.".format]
RESPELLINGS += ["\t{}\xa0".format, lambda text: unicodedata.normalize("NFD", text)]
MISSING_CELLS = ["", "?", "NA", "N/A", "None", " NULL"]
CELLS = {  # header: (cells that every consumer must read, cells that a consumer may reject)
    "amount": (["5", "12.5", "1200", "-3", "1e3", ""], ["1,200", "$1200", "(17)", "NA", "9 kg"]),
    "day": (
        ["2024-03-01", "2024-02-29T20:00:00-05:00", "2024-03-01 00:30:00+01:00", "2024-03-02", ""],
        ["2 Mar 2024", "28.02.2024", "2024-03-01T00:00Z", "?"],
    ),
}
TESTS = ["amount > 12.5", "amount <= 5", "amount is missing", "day > '2024-03-01'"]
TESTS += ["day <= '2024-02-29 23:30'", "day != '2024-03-01'", "kind is missing"]


def list_spellings(categories):
    spellings = [respell(category) for category in categories for respell in RESPELLINGS]
    return [*dict.fromkeys(spellings), *MISSING_CELLS, "unseen"]


def build_model(categories, tests):
    rules = " ".join(f"if {test} then c{index}." for index, test in enumerate(tests))
    listed = ", ".join(quote(category) for category in categories)
    declarations = f"attribute kind: category {{{listed}}}. attribute amount: number."
    return Classifier.parse(
        f"classifier k {{ {declarations} attribute day: date. {rules} otherwise z. }}"
    )


@st.composite
def draw_case(draw):
    categories, is_clean = draw(st.sampled_from(CATEGORY_SETS)), draw(st.booleans())
    named = [f"kind {operator} {quote(c)}" for c in categories for operator in ("=", "!=")]
    test = st.tuples(st.sampled_from(["", "not "]), st.sampled_from(TESTS + named)).map("".join)
    bodies = draw(
        st.lists(st.lists(test, min_size=1, max_size=2).map(" and ".join), min_size=1, max_size=4)
    )
    cells = [list_spellings(categories)]
    for clean_cells, messy_cells in CELLS.values():
        cells.append(clean_cells if is_clean else clean_cells + messy_cells)
    rows = draw(st.lists(st.tuples(*map(st.sampled_from, cells)), min_size=3, max_size=10))
    return build_model(categories, bodies), [(categories[0], "5", "2024-03-01"), *rows], is_clean


def run_sqlite(model, path):
    header, *rows = csv.reader(path.read_text("utf-8").splitlines())
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute(f"CREATE TABLE data ({', '.join(f'{name} TEXT' for name in header)})")
        database.executemany("INSERT INTO data VALUES (?, ?, ?, ?)", rows)
        return [row[-1] for row in database.execute(symml.export(model, "sql"))]


def run_duckdb(model, path):
    with duckdb.connect() as database:
        database.execute("SET TimeZone = 'America/New_York'")
        types = "{'day': 'TEXT'}"  # read_csv would apply the session's time zone to naive dates
        database.execute(f"CREATE TABLE data AS FROM read_csv(?, types = {types})", [str(path)])
        return [row[-1] for row in database.execute(symml.export(model, "sql")).fetchall()]


def run_python(model, path):
    rows = list(csv.DictReader(path.read_text("utf-8").splitlines()))
    return [rule for _, rule in runners.run_in_python(symml.export(model, "python"), rows)]


def run_pandas(model, path):
    return model.decide(pd.read_csv(path, keep_default_na=False)).rule.tolist()


def run_polars(model, path):
    return model.decide(pl.read_csv(path)).rule.tolist()


@settings(max_examples=80, derandomize=True, database=None, deadline=None)
@given(case=draw_case())
def test_file_frame_and_exports_agree_or_refuse(case, tmp_path_factory):
    model, rows, is_clean = case
    path = tmp_path_factory.getbasetemp() / "cells.csv"
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(
            [("n", "kind", *CELLS), *((n, *row) for n, row in enumerate(rows))]
        )
    allowed_errors = () if is_clean else (ValueError, sqlite3.Error, duckdb.Error)
    answers = {}
    with suppress(*allowed_errors):
        answers["file"] = model.decide(path).rule.tolist()
    for run in (run_pandas, run_polars, run_sqlite, run_duckdb, run_python):
        with suppress(*allowed_errors):
            answers[run.__name__] = run(model, path)
    assert len(set(map(tuple, answers.values()))) <= 1, json.dumps(answers)


@pytest.mark.parametrize("to", ["sql", "python", "pmml"])
def test_exports_match_spellings_as_symml_does(to, find_program, monkeypatch):
    if to == "pmml":
        find_program("java")
        monkeypatch.setattr(pytest.importorskip("pypmml").Model, "close", lambda: None)
    for categories in [*CATEGORY_SETS, ["a", " a", " ?", "b_c", "x\ty", "'=1"]]:
        model = build_model(categories, [*(f"kind = {quote(c)}" for c in categories), TESTS[-1]])
        cells = [*list_spellings(categories[:4]), *categories]
        assert not any(result.mismatches for result in symml.verify(model, to, {"kind": cells}))
