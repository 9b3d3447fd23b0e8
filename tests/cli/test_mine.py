import csv
import io
import json

import pytest

from symml.cli import run


@pytest.fixture
def run_mine(examples, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run_mine(*options, data=examples / "groceries.csv"):
        assert run(["mine", str(data), *options]) == 0
        return capsys.readouterr().out

    return run_mine


def parse_csv(text):
    return list(csv.DictReader(text.splitlines()))


def test_mine_accepts_support_as_count_fraction_or_percentage(run_mine):
    results = [
        run_mine("--min-support", support, "--format", "csv")
        for support in ("7", "0.28", "28%", "0,28")
    ]
    assert len(set(results)) == 1
    assert {"items": "bread, butter", "count": "10", "support": "0.4"} in parse_csv(results[0])


def test_mine_reads_standard_input_like_file(run_mine, examples, monkeypatch):
    content = (examples / "groceries.csv").read_bytes()
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(content)))
    assert run_mine("--top", "9", data="-") == run_mine("--top", "9")


def test_mine_writes_rules_as_json_and_markdown(run_mine, tmp_path):
    text = run_mine("--min-support", "4", "--consequent", "bread", "--format", "json", "-o", "r.md")
    first = json.loads(text)[0]
    assert (first["antecedent"], first["confidence"], first["conviction"]) == (["jam"], 1, None)
    assert "| r1 | jam | bread | 4 | 16.0% | 100.0% |" in (tmp_path / "r.md").read_text()


@pytest.mark.parametrize("data", ["groceries.csv", "penguins.csv", "trains.kb"])
def test_saved_rules_predict_the_anomalies(data, run_mine, examples, capsys):
    options = ["--min-support", "0.2", "--max-length", "2", "--show", "anomalies", "-o", "r.kb"]
    results = parse_csv(run_mine(*options, "--format", "csv", data=examples / data))
    assert run(["predict", "r.kb", str(examples / data)]) == 0
    predicted = {
        row["example"]: row["rule"] for row in parse_csv(capsys.readouterr().out) if row["rule"]
    }
    assert predicted == {row["basket"]: row["rule"] for row in results} != {}


def test_mine_escapes_spreadsheet_formulas(run_mine, tmp_path):
    (tmp_path / "odd.txt").write_text("=1+1,tea\n=1+1\n")
    assert (
        parse_csv(run_mine("--top", "1", "--format", "csv", data="odd.txt"))[0]["items"] == "'=1+1"
    )


@pytest.mark.parametrize(
    "options", [["--min-support", "lots"], ["--kind", "shut"], ["-o", "x.npz"], ["-o", "in.csv"]]
)
def test_mine_rejects_invalid_options_and_keeps_input(options, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in.csv").write_text("a,b\nb\n")
    assert run(["mine", "in.csv", *options]) == 2
    assert (tmp_path / "in.csv").read_text() == "a,b\nb\n"


def test_mine_links_database_tables_by_key(run_mine, tmp_path):
    database_directory = tmp_path / "db"
    database_directory.mkdir()
    (database_directory / "trains.csv").write_text("id,way\nt1,east\nt2,east\nt3,west\nt4,west\n")
    (database_directory / "cars.csv").write_text(
        "was,now,roof\nt3,t1,flat\nt4,t2,flat\nt1,t3,no\nt2,t4,no\n"
    )
    options = ["--target", "trains.way", "--min-support", "2", "--format", "csv"]
    keys = ["--key", "cars.now=trains.id", "--key", "cars.was=none"]
    assert run(["mine", str(database_directory), *options, *keys, "-o", "rules.kb"]) == 2
    assert "east, (cars_now(A, This), cars_roof(A, flat))" in run_mine(
        *options, *keys, data=database_directory
    )


def test_mine_error_names_standard_input(capsys, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"\n")))
    assert run(["mine", "-"]) == 2
    assert "<stdin>: this file has no baskets" in capsys.readouterr().err
