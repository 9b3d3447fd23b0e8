"""An export format is one module and one record."""

import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

import symml
from symml.cli import commands
from symml.review.exports.exporter import Exporter
from symml.review.exports.registry import CLASSIFIERS, EXPORTERS

FORMAT_MODULE = """
from symml.review.verification.plan import Consumer, load_examples, plan_row_verification


def write(model, prefix):
    rule, otherwise = model.rules_
    return f"{prefix} {rule.body[0].values[0]} {rule.label} {rule.name} {otherwise.label}"


def plan_verification(job):
    *_, threshold, label, rule, default = job.text.split()

    def build_consumers(model, sources):
        values = [row.get("x", 0) for row in sources[0].build_python_rows()]
        answers = [(label, rule) if x > int(threshold) else (default, "otherwise") for x in values]
        return [Consumer("StumpRunner", lambda: answers)]

    return plan_row_verification(job, load_examples(job), build_consumers)
"""


@pytest.fixture
def stump_format(tmp_path, monkeypatch):
    """Register the format `stump`, and save a model that it accepts as m.kb."""
    (tmp_path / "stump_format.py").write_text(FORMAT_MODULE)
    symml.Classifier.parse("classifier c { if x > 5 then yes. otherwise no. }").save(
        tmp_path / "m.kb"
    )
    monkeypatch.syspath_prepend(tmp_path)
    original = import_module("symml.cli.commands.export")
    monkeypatch.setattr(commands, "export", original)
    monkeypatch.delitem(sys.modules, original.__name__)  # its help text is built on import
    exporter = Exporter(
        name="stump",
        suffixes=(".tsv",),
        description="One threshold",
        load_writer=lambda: import_module("stump_format").write,
        load_verifier=lambda: import_module("stump_format").plan_verification,
        models=CLASSIFIERS,
        options=("prefix",),
    )
    EXPORTERS.append(exporter)
    yield
    EXPORTERS.remove(exporter)
    sys.modules.pop("stump_format", None)


def test_registered_format_is_written_and_verified_by_command(stump_format, command):
    arguments = "--to", "stump", "--prefix", "v1", "--verify", "-o", "m.tsv"
    status, _, errors = command("export", "m.kb", *arguments)
    assert status == 0 and "verified in StumpRunner" in errors
    assert Path("m.tsv").read_text() == "v1 5 yes r1 no"


def test_registered_format_is_listed_in_help_without_import(stump_format, command):
    assert "svg or stump." in " ".join(command("export", "--help")[1].split())
    assert "stump_format" not in sys.modules


def test_registered_format_gets_option_and_model_validation(stump_format, command, examples):
    def get_errors(*arguments):
        return command("export", *arguments)[2]

    assert "did you mean stump" in get_errors("m.kb", "--to", "stumb")
    assert "cannot be written as .csv" in get_errors("m.kb", "--to", "stump", "-o", "m.csv")
    assert "leave out --data" in get_errors("m.kb", "--to", "stump", "--data", "m.kb")
    assert "python, pmml, stump" in get_errors("m.kb", "--to", "json", "--verify")
    assert "only a classifier or a scorecard can" in get_errors(
        examples / "burglary.kb", "--to", "stump"
    )


@pytest.mark.parametrize("exporter", EXPORTERS, ids=lambda exporter: exporter.name)
def test_exporter_loads_its_functions(exporter):
    assert callable(exporter.load_writer())
    assert exporter.load_verifier is None or callable(exporter.load_verifier())


def test_registry_imports_no_writer_or_model():
    script = "import sys, symml.cli.commands.export; print(*sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    prefixes = "symml.review.exports.", "symml.review.verification", "symml.models", "numpy"
    imported = {name.rpartition(".")[2] for name in output.split() if name.startswith(prefixes)}
    assert imported == {"exporter", "registry"}
