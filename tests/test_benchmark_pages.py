"""The benchmark pages are generated from the reports of the topics."""

import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGE_NAMES = ["benchmarks.md", "measurements.md"]


@pytest.fixture
def runner(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    import run

    return run


@pytest.fixture
def docs_directory(tmp_path):
    for name in PAGE_NAMES:
        shutil.copy(ROOT / "docs" / name, tmp_path)
    return tmp_path


def test_published_summary_matches_published_tables(runner, docs_directory):
    runner.update_pages(docs_directory, {})
    for name in PAGE_NAMES:
        expected = (ROOT / "docs" / name).read_text("utf-8")
        assert (docs_directory / name).read_text("utf-8") == expected


def test_summary_has_medians_accuracy_and_misses(runner, capsys):
    from harness import print_heading, report_measurement, report_speedup

    print_heading("Joins: bulk", "")
    report_speedup("closure", 1, "tabled SWI-Prolog", 30, 10)
    report_speedup("with loading", 0.002, "SWI-Prolog", 0.001, 2)
    report_speedup("sums", 1, "SWI-Prolog", 4)
    report_measurement("peak memory", "1 MB", "clingo 9 MB", "9.00x", "1x", True)
    report_measurement("mean AUC", "0.9", "getML 0.8")
    lines = runner.format_summary({"Engines": capsys.readouterr().out}).splitlines()
    assert lines[2] == (
        "| [Engines](measurements.md#joins-bulk) | **4.0x** SWI-Prolog (0.50 to 30) "
        "| mean AUC 0.9 (getML 0.8) | 2 of 3 |"
    )
    assert lines[8:] == [
        "| Engines | closure: with loading | 2 ms | SWI-Prolog 1 ms | 0.50x | 2x |"
    ]


def test_failed_topic_keeps_its_tables_and_later_topics_run(runner, docs_directory, monkeypatch):
    def run_benchmark(topic):
        if topic == "prolog":
            raise subprocess.CalledProcessError(1, topic, "## Partial output")
        return "## New tables\n| slow job | 2 s |  |  | 1 s | **no** |"

    monkeypatch.setattr(runner, "run_benchmark", run_benchmark)
    monkeypatch.setattr(runner, "describe_machine", lambda: "another machine")
    assert runner.run_topics(["prolog", "genetic"], docs_directory) == ["prolog"]
    summary, tables = ((docs_directory / name).read_text("utf-8") for name in PAGE_NAMES)
    assert "<!-- prolog:" in tables and "## New tables" in tables and "Partial" not in tables
    assert "| slow job |" in summary and "another machine: `genetic`." in summary
