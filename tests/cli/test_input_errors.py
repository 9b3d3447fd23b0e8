"""Unusual or invalid input produces either the correct result or a clear error."""

import io
import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import xlsxwriter

from symml.cli import run
from symml.data.formats import excel


@pytest.fixture
def run_symml(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    labels = ["a"] * 20 + ["b"] * 19 + ["c"]
    rows = (f"{i},{label},{int(label == 'c')}\n" for i, label in enumerate(labels))
    Path("d.csv").write_text("x,y,z\n" + "".join(rows))
    Path("m.kb").write_text("classifier y { r1: if x < 20 then a. otherwise b. }")

    def run_symml(line, status=0):
        assert run(line.split()) == status
        captured = capsys.readouterr()
        return captured.err if status else captured.out

    return run_symml


def test_score_uses_named_target_and_rejects_unknown_one(run_symml):
    assert json.loads(run_symml("score m.kb d.csv --format json"))["accuracy"] == 39 / 40
    assert json.loads(run_symml("score m.kb d.csv --target z --format json"))["accuracy"] == 0
    for absent in ("x", "truth"):
        assert f"no column {absent} of true" in run_symml(f"score m.kb d.csv --target {absent}", 2)


@pytest.mark.parametrize("parameter", ["pinned", "knowledge"])
def test_learn_does_not_overwrite_file_named_in_spec(run_symml, parameter):
    original_text = Path("m.kb").read_text()
    assert "is an input" in run_symml(f'learn d.csv --with rules({parameter}="m.kb") -o m.kb', 2)
    assert Path("m.kb").read_text() == original_text


@pytest.mark.parametrize(("target", "rare_class"), [("y", "c"), ("z", "1")])
def test_learn_accepts_fold_without_weighted_class(run_symml, target, rare_class):
    line = f"learn d.csv --target {target} --cv 5 --with rules(class_weight=[{rare_class}=9])"
    assert f"then {rare_class} [{rare_class}: 1]" in run_symml(line)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("predict d.csv m.kb", "name the model first"),
        ("learn d.csv -o other.csv", "a model is not a table"),
        ("learn d.csv --with rules --regress", "predicts classes"),
        ("learn d.csv --with tree(max_depth=1,max_depth=2)", "same parameter twice"),
        ("learn d.csv --with rules(class_weight=[1=a])", "got 'a'"),
        ("learn d.csv --cv 2 --with rules(class_weight=[7=2])", "not a class"),
        ("learn d.csv --with rules(exclude=3)", "no column 3"),
        ("learn d.csv --with rules(pinned=3)", "must be a string or a path-like object"),
        ("learn d.csv --with tree(random_state=a)", "random_state must be an integer"),
        ("learn d.csv --with tree(class_weight=[a=2,b])", "only some items"),
    ],
)
def test_invalid_command_reports_cause(run_symml, line, message):
    assert message in run_symml(line, 2)


def test_identifier_target_is_rejected(run_symml):
    Path("ids.csv").write_text("x,y\n" + "".join(f"{i},u{i}\n" for i in range(5000)))
    assert "5,000 classes" in run_symml("learn ids.csv", 2)
    assert "limit is 4,096" in run_symml("score m.kb ids.csv", 2)


def test_predict_rejects_workbook_above_size_limits(run_symml, monkeypatch):
    for name, last_cell in (("styled.xlsx", None), ("stray.xlsx", "oops")):
        with xlsxwriter.Workbook(name) as workbook:
            sheet = workbook.add_worksheet()
            sheet.write_column(0, 0, ["x", 1, 30])
            sheet.write(1_048_575, 16_383, last_cell, workbook.add_format({"bold": True}))
    assert run_symml("predict m.kb styled.xlsx").split()[1:] == ["a,r1,", "b,otherwise,"]
    assert "stray cell" in run_symml("predict m.kb stray.xlsx", 2)
    monkeypatch.setattr(excel, "MAX_DECOMPRESSED_BYTES", 2**20)
    with zipfile.ZipFile("styled.xlsx", "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("padding", bytes(2**20))
    assert "unpacks to over 1 MB" in run_symml("predict m.kb styled.xlsx", 2)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a full device")
@pytest.mark.parametrize(("redirect", "status"), [(">/dev/full", 2), (">&- <&-", 0)])
def test_full_or_closed_output_prints_no_traceback(run_symml, redirect, status):
    line = f'"{sys.executable}" -m symml query m.kb -q "X = 1" {redirect}'
    process = subprocess.run(line, shell=True, capture_output=True, text=True, check=False)
    assert (process.returncode, "Traceback" in process.stderr) == (status, False)


def test_output_does_not_overwrite_file_read_by_model(run_symml):
    Path("lim.csv").write_text("n\n5\n")
    Path("top.kb").write_text('include "m.kb".\nfacts lim from "lim.csv".\n')
    assert "is an input" in run_symml("export top.kb --to sql -o m.kb", 2)
    assert "is an input" in run_symml("predict top.kb d.csv -o lim.csv", 2)


@pytest.mark.parametrize(
    "body",
    [
        "x(this, V) and V = 5",
        "x(this, V) and V in {5, 6}",
        "x(this, V) and band(V, low)",
        "x(this, V) and small(V)",
        "x(this, V) and among(V, [5, 6])",
        "d(this, D) and D < '2024-02-01'",
        "g(this, G) and band(_, G)",
    ],
)
def test_undeclared_attribute_type_is_inferred_from_usage(run_symml, body):
    Path("g.csv").write_text("x,d,g\n5,31.01.2024,low\n50,05.03.2024,01\n")
    Path("g.kb").write_text(
        "band(5, low). band(50, high). small(V) :- V < 10.\n"
        "among(X, [X | _]). among(X, [_ | T]) :- among(X, T).\n"
        f"classifier c {{ r1: if {body} then a. otherwise z. }}"
    )
    assert run_symml("predict g.kb g.csv").split()[1:] == ["a,r1,", "z,otherwise,"]


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ("r1: if x > 5 then a. r2: if x = big then b. otherwise c.", "does not suit x"),
        ("predicts y: boolean. r1: if x > 5 then yes. otherwise false.", "yes is not one"),
        ("predicts y: number. otherwise high.", "high is not one"),
    ],
)
def test_rule_value_of_wrong_type_is_rejected(run_symml, rules, message):
    Path("m.kb").write_text(f"classifier y {{ {rules} }}")
    for line in ("predict m.kb d.csv", "export m.kb --to sql", "check m.kb"):
        assert message in run_symml(line, 2)


def test_pinned_threshold_requires_numeric_column(run_symml):
    Path("m.kb").write_text("classifier z { r1: if y > 1 then 1. otherwise 0. }")
    assert "treats y as a number" in run_symml('learn d.csv --with rules(pinned="m.kb")', 2)


@pytest.mark.parametrize(("named", "other"), [("ab", "A B"), ("1", "1.0"), ("ab", "NA")])
def test_saved_model_distinguishes_unlisted_categories(run_symml, named, other):
    values = [*(f"c{i}" for i in range(60)), other] * 10 + [named] * 30 + [""] * 30
    rows = (f"{c},{'p' if c in (named, '') else 'q'}\n" for c in values)
    Path("d.csv").write_text("c,y\n" + "".join(rows))
    assert "accuracy: 100.0%" in run_symml("learn d.csv -o m.kb")
    assert "accuracy: 100.0%" in run_symml("score m.kb d.csv")
    assert "c59" not in Path("m.kb").read_text()


def test_score_accepts_any_spelling_of_numeric_classes(run_symml):
    Path("m.kb").write_text("classifier y { r1: if x < 20 then 0. otherwise 1. }")
    Path("d.csv").write_text("x;y\n1;0,0\n30;1,0\n")
    assert "accuracy: 100.0%" in run_symml("score m.kb d.csv")


def test_learn_merges_case_variants_of_class(run_symml):
    rows = (f"{i},{('bad', 'BAD', 'Bad')[i % 3] if i < 20 else 'good'}\n" for i in range(40))
    Path("d.csv").write_text("x,y\n" + "".join(rows))
    assert "accuracy: 100.0%" in run_symml("learn d.csv -o m.kb")
    assert "accuracy: 100.0%" in run_symml("score m.kb d.csv")


def test_score_merges_category_variants_like_learn(run_symml):
    towns = [f"Town{i % 70}" for i in range(700)] + ["Bern"] * 50 + ["BERN", "bern"] * 10
    rows = (f"{town},{town.lower() == 'bern'}\n" for town in towns)
    Path("d.csv").write_text("town,y\n" + "".join(rows))
    assert "accuracy: 100.0%" in run_symml("learn d.csv -o m.kb")
    assert "accuracy: 100.0%" in run_symml("score m.kb d.csv")


def test_output_format_matches_suffix(run_symml):
    run_symml("predict m.kb d.csv -o out.tsv")
    assert Path("out.tsv").read_text().startswith("prediction\trule\tconfidence\na\tr1")
    assert "cannot be written as .gz" in run_symml("predict m.kb d.csv -o out.csv.gz", 2)
    assert "cannot be written as .csv" in run_symml("export m.kb --to sql -o out.csv", 2)
    assert "named twice" in run_symml("split d.csv -o a.csv -o ./a.csv", 2)


def test_split_keeps_every_digit_of_long_ids(run_symml):
    ids = [str(2**60 + i) for i in range(20)]
    Path("ids.csv").write_text("id,y\n" + "".join(f"{n},{'ab'[int(n) % 2]}\n" for n in ids))
    run_symml("split ids.csv -o a.csv -o b.csv")
    lines = [line for name in "ab" for line in Path(f"{name}.csv").read_text().split()[1:]]
    assert sorted(line.split(",")[0] for line in lines) == ids


@pytest.mark.parametrize("header", ["", "Unnamed: 0", "S.No", "Row number", "#"])
def test_learn_ignores_row_numbers_of_sorted_file(run_symml, header):
    rows = (f"{i},{i % 2},{'ab'[i // 20]}\n" for i in range(40))
    Path("sorted.csv").write_text(f"{header},x,y\n" + "".join(rows))
    assert "r1:" not in run_symml("learn sorted.csv")


def test_sample_and_distil_do_not_overwrite_model_sources(run_symml):
    Path("f.csv").write_text("a,b\nu,v\n")
    Path("more.kb").write_text("p(a).")
    Path("n.kb").write_text('include "more.kb". facts f from "f.csv". ' + Path("m.kb").read_text())
    assert "is an input" in run_symml("sample n.kb -o f.csv", 2)
    assert "is an input" in run_symml("distil n.kb d.csv -o more.kb", 2)


def test_output_does_not_overwrite_database_table(run_symml):
    Path("db").mkdir()
    Path("d.csv").copy("db/d.csv")
    assert "is an input" in run_symml("mine db -o db/d.csv", 2)
    assert "is an input" in run_symml("predict m.kb db -o db/d.csv", 2)


def test_cluster_rejects_table_suffix_for_model(run_symml):
    assert "a model is not a table" in run_symml("cluster d.csv --with kmeans -o c.tsv", 2)


def test_diff_reads_a_pipe_for_both_models(run_symml, monkeypatch):
    Path("n.kb").write_text("classifier y { r1: if x < 25 then a. otherwise b. }")
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(Path("d.csv").read_bytes())))
    assert run_symml("diff m.kb n.kb --data -") == run_symml("diff m.kb n.kb --data d.csv")


def test_mine_accepts_thousands_separator_in_support(run_symml):
    Path("b.txt").write_text("tea,milk\n" * 900 + "tea,jam,bun\n" * 200 + "jam\n" * 100)
    for support in ("1,000", "0,8"):
        itemsets = json.loads(run_symml(f"mine b.txt --min-support {support} --format json"))
        assert [(itemset["items"], itemset["count"]) for itemset in itemsets] == [(["tea"], 1100)]


def test_output_does_not_overwrite_file_included_by_data(run_symml):
    Path("rows.kb").write_text("observation o1 is a { x = 1 }. observation o2 is b { x = 30 }.")
    Path("all.kb").write_text('include "rows.kb".')
    assert "is an input" in run_symml("learn all.kb -o rows.kb", 2)
    assert "is an input" in run_symml("predict m.kb all.kb -o rows.kb", 2)
