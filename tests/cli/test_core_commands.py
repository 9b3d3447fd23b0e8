"""The core commands, end to end: learn, predict, score, tree, tradeoff and distil."""

import csv
import io
import json
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from symml.cli import run


@pytest.fixture
def run_symml(examples, tmp_path, monkeypatch, capsys):
    """A function that runs a command in a directory with penguins.csv, and returns its output."""
    shutil.copy(examples / "penguins.csv", tmp_path)
    monkeypatch.chdir(tmp_path)

    def run_symml(command_line, status=0):
        assert run(command_line.split()) == status
        captured = capsys.readouterr()
        return captured.err if status else captured.out

    return run_symml


def test_learn_reports_evaluation_method(run_symml):
    assert "training accuracy: 9" in run_symml("learn penguins.csv --target species")
    assert "5-fold cross-validated accuracy: 9" in run_symml(
        "learn penguins.csv --target species --cv 5"
    )


def test_predict_and_score_agree_with_learn(run_symml, tmp_path):
    learned = json.loads(run_symml("learn penguins.csv --target species -o m.kb --format json"))
    scored = json.loads(run_symml("score m.kb penguins.csv --format json"))
    predictions = list(
        csv.DictReader(io.StringIO(run_symml("predict m.kb penguins.csv --format csv")))
    )
    rows = list(csv.DictReader(io.StringIO((tmp_path / "penguins.csv").read_text())))
    correct_count = sum(
        prediction["prediction"] == row["species"]
        for prediction, row in zip(predictions, rows, strict=True)
    )
    assert learned["accuracy"] == scored["accuracy"] == correct_count / 344


def test_learn_uses_scorecard_for_numeric_target(run_symml):
    scores = json.loads(run_symml("learn penguins.csv --target body_mass_g --cv 3 --format json"))
    assert scores["learner"] == "ScorecardRegressor()"
    assert scores["r2"] > 0.75


def test_tree_prints_nodes_and_writes_svg(run_symml, tmp_path):
    text = run_symml("tree penguins.csv --target species --with tree(max_depth=2) -o t.svg")
    assert "0. all rows  [Adelie: 152, Gentoo: 124, Chinstrap: 68]" in text
    assert "├─ 1. flipper_length_mm is at most 206.5 (or missing)" in text
    assert "Gentoo (r3)" in "".join(ElementTree.parse(tmp_path / "t.svg").getroot().itertext())


def test_tradeoff_and_distil_report_results(run_symml):
    assert len(run_symml("tradeoff penguins.csv --target species --cv 2 --format csv").split()) > 5
    run_symml("learn penguins.csv --target species --with tree -o t.kb")
    assert "on 86 held-out rows" in run_symml("distil t.kb penguins.csv")


@pytest.mark.parametrize(
    ("command_line", "message"),
    [
        ("learn penguins.csv --target specis", "did you mean species?"),
        ("learn penguins.csv --with tre", "did you mean tree?"),
        ("learn penguins.csv --with tree(depth=2)", "did you mean max_depth?"),
        ("learn penguins.csv --with rules(max_rules=-1)", "max_rules must be an integer"),
        ("learn penguins.csv --with scale", "predicts nothing"),
        ("learn penguins.csv -o penguins.csv", "penguins.csv"),
        ("learn absent.csv", "absent.csv"),
    ],
)
def test_bad_input_exits_2_with_its_cause(run_symml, command_line, message):
    assert message in run_symml(command_line, status=2)


@pytest.mark.parametrize("args", [["--help"], ["query", "family.kb", "-q", "parent(X, Y)"]])
def test_light_commands_load_no_heavy_library(examples, args):
    loaded = "{'numba', 'polars', 'scipy', 'networkx', 'rich', 'sklearn'} & set(sys.modules)"
    code = f"import sys; from symml.cli import run; assert run({args}) == 0; assert not {loaded}"
    subprocess.run([sys.executable, "-c", code], cwd=examples, check=True, capture_output=True)


def test_learn_accepts_every_reference_table(run_symml, reference_data):
    for path in sorted((reference_data / "tables").glob("*.arff")):
        if "Reuters" not in path.name:
            assert "cross-validated" in run_symml(f"learn {path} --cv 2")


def test_every_database_model_records_its_keys(run_symml, tmp_path):
    (tmp_path / "db").mkdir()
    (tmp_path / "db" / "trains.csv").write_text("id,way\n1,east\n2,west\n")
    (tmp_path / "db" / "cars.csv").write_text("tid,size\n1,short\n1,long\n2,long\n")
    learn = "learn db --target trains.way --key cars.tid=trains.id -o m.kb"
    run_symml(f"{learn} --with tree")
    assert "cars(tid) = trains(id)" in (tmp_path / "m.kb").read_text()
    assert "training accuracy" in run_symml(learn)
    run_symml("learn penguins.csv --target species --with naive_bayes -o table.kb")
    assert "not a table" in run_symml("predict table.kb db --target trains.way", status=2)


def test_learn_notes_class_with_zero_recall(tmp_path, capsys):
    (tmp_path / "rare.csv").write_text("x,y\n" + "1,usual\n2,usual\n" * 20 + "1,rare\n")
    assert run(["learn", str(tmp_path / "rare.csv"), "--with", "rules"]) == 0
    assert "no rare row is recognised" in capsys.readouterr().err


def test_query_explains_database_row(run_symml, tmp_path):
    (tmp_path / "db").mkdir()
    trains = "".join(f"{i},{'east' if i % 2 else 'west'}\n" for i in range(20))
    cars = "".join(f"{i},long\n{i},{'short' if i % 2 else 'long'}\n" for i in range(20))
    (tmp_path / "db" / "trains.csv").write_text("id,way\n" + trains)
    (tmp_path / "db" / "cars.csv").write_text("train_id,size\n" + cars)
    run_symml("learn db --target trains.way -o m.kb")
    assert run_symml("query m.kb db -q way(T,east) --count") == "10\n"
    assert "short" in run_symml("query m.kb db -q way(3,C) --why")
