import os

import pytest
from prompt_toolkit.application import create_app_session
from prompt_toolkit.completion import CompleteEvent
from prompt_toolkit.document import Document
from prompt_toolkit.history import InMemoryHistory
from prompt_toolkit.input import create_pipe_input
from prompt_toolkit.output import DummyOutput

from symml.cli.repl.completion import ReplCompleter
from symml.cli.repl.terminal import open_history, run_prompt_loop


@pytest.mark.parametrize(
    ("input_text", "expected"),
    [
        ("relo", ["reload"]),
        ("why anc", ["ancestor"]),
        ("load fam", ["ily.kb"]),
        ("classify outl", ["outlook"]),
        ("classify wind = ", ["strong", "weak"]),
        ("classify wind = weak as ", ["no", "yes"]),
        ("learn x.csv --with kn", ["knn"]),
        ("why --sen", ["--sentences"]),
    ],
)
def test_completer_offers_candidates_for_context(run_entries, shell, input_text, expected):
    run_entries("load family.kb playtennis.kb")
    completions = ReplCompleter(shell).get_completions(Document(input_text), CompleteEvent())
    assert [completion.text for completion in completions] == expected


def test_prompt_loop_runs_entries_and_saves_private_history(shell, capsys, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    with create_pipe_input() as keys, create_app_session(keys, DummyOutput()):
        keys.send_text("add q(1)\rp(X) :-\rq(X).\rdropped\x03p(X)\r\x04\x04")
        run_prompt_loop(shell)
    assert capsys.readouterr().out.endswith("added\nadded\nX\n1\n")
    assert list(open_history().load_history_strings())[:2] == ["p(X)", "p(X) :-\nq(X)."]
    assert os.name != "posix" or (tmp_path / "state/symml/history").stat().st_mode & 0o077 == 0


def test_open_history_uses_memory_without_state_directory(monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "file"))
    assert isinstance(open_history(), InMemoryHistory)
