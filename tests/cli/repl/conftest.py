import shutil

import pytest

from symml.cli.repl.session import Workspace
from symml.cli.repl.shell import Shell


@pytest.fixture
def shell(tmp_path, monkeypatch, examples):
    for name in ("family.kb", "playtennis.kb", "penguins.csv"):
        shutil.copy(examples / name, tmp_path)
    monkeypatch.chdir(tmp_path)
    return Shell(Workspace())


@pytest.fixture
def run_entries(shell, capsys):
    """A function that runs entries and returns the last one's output. Only the last may fail."""

    def run_entries(*entries, fails=False):
        for entry_number, entry in enumerate(entries, 1):
            shell.run(entry.splitlines())
            stdout, stderr = capsys.readouterr()
            assert ("error:" in stderr) == (fails and entry_number == len(entries)), stderr
        return stdout + stderr

    return run_entries
