import csv
import io
import json
from pathlib import Path

import pytest

import symml
from symml.data import readers

MODEL = "classifier k { big: if x > 5 then '=1+1' ['=1+1': 3, 'a,b': 1]. otherwise 'a,b'. }"


@pytest.fixture
def predict(command, monkeypatch):
    monkeypatch.setattr(readers, "BATCH_BYTES", 20_000)
    Path("m.kb").write_text(MODEL)

    def run_predict(text, *args):
        Path("d.csv").write_text(text)
        return command("predict", "m.kb", "d.csv", *args)

    return run_predict


def test_predict_writes_kept_columns_and_reasons_with_formulas_escaped(predict):
    output = predict(
        'id,x,rule\n007,6,-1\n"@a ""b""",,\n', "--keep", "id", "--keep", "rule", "--reason"
    )[1]
    assert list(csv.reader(io.StringIO(output))) == [
        ["id", "rule_input", "prediction", "rule", "confidence", "reason"],
        ["007", "-1", "'=1+1", "big", "0.75", "x is above 5"],
        ['\'@a "b"', "", "a,b", "otherwise", "", "no other rule holds"],
    ]


@pytest.mark.parametrize("rows", [0, 1, 9000])
def test_predict_writes_one_row_per_input_row_across_batches(predict, rows):
    text = "id,x\n" + "".join(f"{n},{n % 10}\n" for n in range(rows))
    records = json.loads(predict(text, "--keep", "id", "--format", "json")[1])
    expected = [(str(n), "=1+1" if n % 10 > 5 else "a,b") for n in range(rows)]
    assert [(record["id"], record["prediction"]) for record in records] == expected
    for output_format in ("csv", "table"):
        assert len(predict(text, "--format", output_format)[1].splitlines()) == rows + 1


def test_predict_writes_nothing_if_late_row_is_invalid(predict):
    text = "id,x\n" + "1,2\n" * 9000 + "2,oops\n"
    status, output, errors = predict(text)
    assert (status, output) == (2, "") and "d.csv:9002" in errors
    Path("out.csv").write_text("old")
    assert predict(text, "-o", "out.csv")[0] == 2 and Path("out.csv").read_text() == "old"


def test_predict_writes_observation_names(command, examples):
    file = examples / "playtennis.kb"
    assert command("predict", file, file)[1].splitlines()[1] == "d1,no,muggy,"


def test_predict_keeps_columns_for_clusterer(predict, command):
    symml.KMeans(n_clusters=2).fit({"x": [1, 2, 8, 9]}).save("k.npz")
    predict("id,x\na,1\nb,9\n")
    lines = command("predict", "k.npz", "d.csv", "--keep", "id")[1].split()
    assert [line[0] for line in lines[1:]] == ["a", "b"] and lines[1][1:] != lines[2][1:]


def test_predict_supports_model_without_rules(command, examples):
    X, y = symml.read_data(examples / "loans.csv")
    learner = symml.KNN().fit(X, y)
    learner.save("m.npz")
    output = command("predict", "m.npz", examples / "loans.csv", "--keep", "Loan ID")[1]
    assert [row["prediction"] for row in csv.DictReader(io.StringIO(output))] == [
        *learner.predict(X)
    ]
