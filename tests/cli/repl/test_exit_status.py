"""The exit status of a script that is piped to the REPL."""

import io

import pytest

from symml.cli import run


@pytest.fixture
def run_script(shell, monkeypatch):
    def run_script(script, *files):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(script.encode())))
        return run(["repl", *files])

    return run_script


@pytest.mark.parametrize(
    "entry",
    [
        "load absent.kb",
        "save penguins.csv",
        "save absent/directory/new.kb",
        "undefined(X)",
        "add parent(X).",
        "retract parent(no, one)",
        "predict absent.csv",
        "learn absent.csv",
        "learn penguins.csv --no-such-option",
        "check absent.kb",
        "export nonsense",
        "query absent.kb -q p",
    ],
)
def test_failed_entry_sets_exit_status_and_script_continues(entry, run_script, capsys):
    assert run_script(f"{entry}\n\n\nparent(ann, bob)\nquit\n", "family.kb") == 2
    assert capsys.readouterr().out.endswith("yes\n")


def test_failed_file_argument_sets_exit_status(run_script):
    assert run_script("1 < 2\n", "absent.kb") == 2


def test_exit_status_is_zero_without_errors(run_script):
    assert run_script("parent(no, one)\nsave copy.kb\nhelp\n", "family.kb") == 0


def test_exit_status_is_one_after_a_command_that_gives_one(run_script):
    assert (
        run_script("dead: if wind = weak and wind = strong then no.\ncheck\n", "playtennis.kb") == 1
    )
