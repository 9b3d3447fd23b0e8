"""Files that released versions saved still open, and give the answers that they gave.

Add a directory to `saved/` for each new format version, and never change the files of an old one.
"""

import csv
import io
import json
from pathlib import Path

import numpy as np
import pytest
from scipy.sparse import csr_array

import symml
from symml.cli import run
from symml.learners.base.estimator import Estimator
from symml.learners.serialization.archive import save_estimator

SAVED = Path(__file__).parent / "saved"
CASES = [
    pytest.param(index.parent, case, id=f"{index.parent.name}-{case['model']}")
    for index in sorted(SAVED.glob("*/answers.json"))
    for case in json.loads(index.read_text(encoding="utf-8"))
]
COMMAND_CASES = [
    pytest.param(index.parent, case, id=f"{index.parent.name}-{case['arguments'][1]}")
    for index in sorted(SAVED.glob("*/commands.json"))
    for case in json.loads(index.read_text(encoding="utf-8"))
]
CLASS_CASES = [
    pytest.param(index.parent, case, id=f"{index.parent.name}-{case['model']}")
    for index in sorted(SAVED.glob("*/outputs.json"))
    for case in json.loads(index.read_text(encoding="utf-8"))
]
"""`.npz` files that between them hold every class and field that can be stored."""


@pytest.mark.parametrize(("directory", "case"), CASES)
def test_saved_model_gives_recorded_predictions(directory, case, capsys):
    paths = [str(directory / name) for name in (case["model"], *case["data"])]
    assert run(["predict", *paths, "--format", "csv"]) == 0
    actual = [row["prediction"] for row in csv.DictReader(io.StringIO(capsys.readouterr().out))]
    if case["numbers"]:
        assert list(map(float, actual)) == pytest.approx(
            list(map(float, case["answers"])), rel=1e-4
        )
    else:
        assert actual == case["answers"]


@pytest.mark.parametrize(("directory", "case"), COMMAND_CASES)
def test_saved_knowledge_base_gives_recorded_rows(directory, case, capsys, monkeypatch):
    monkeypatch.chdir(directory)
    assert run([*case["arguments"], "--format", "csv"]) == 0
    rows = csv.DictReader(io.StringIO(capsys.readouterr().out))
    assert sorted([row[column] for column in case["columns"]] for row in rows) == case["rows"]


def test_every_learner_has_a_sample():
    public = {name: getattr(symml, name) for name in symml.__all__}
    learners = {n for n, c in public.items() if hasattr(c, "predict") and issubclass(c, Estimator)}
    assert learners <= {case.values[1]["learner"] for case in CASES}


@pytest.mark.parametrize(("directory", "case"), CLASS_CASES)
def test_saved_estimator_gives_recorded_outputs_before_and_after_resaving(
    directory, case, tmp_path
):
    if "rows" in case:
        X = csr_array(case["rows"]) if case["sparse"] else case["rows"]
    else:
        X, _ = symml.read_data(directory / case["data"], target=case["target"])
    original = symml.load(directory / case["model"])
    save_estimator(original, tmp_path / "model.npz")
    for model in (original, symml.load(tmp_path / "model.npz")):
        assert str(model)
        for method, expected in case["outputs"].items():
            actual = np.asarray(getattr(model, method)(X))
            if actual.dtype.kind == "f":
                np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-6)
            else:
                assert actual.tolist() == expected
