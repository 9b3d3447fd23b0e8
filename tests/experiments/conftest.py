import pytest

import symml
from symml.cli import run


@pytest.fixture(scope="session")
def penguins(examples):
    return symml.read_data(examples / "penguins.csv", target="species")


@pytest.fixture
def run_symml(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run_symml(*args, status=0):
        assert run([*map(str, args)]) == status
        out, err = capsys.readouterr()
        return err if status else out

    return run_symml
