import os

import pytest

from symml.cli import run
from symml.review.verification.runners import POSTGRES_ENVIRONMENT_VARIABLE, QUERY_RUNNERS


@pytest.fixture(params=QUERY_RUNNERS)
def database(request, find_program):
    """Return a function that runs a query on given tables, for each of the three databases."""
    if request.param == "PostgreSQL":
        find_program("psql")
        if not os.environ.get(POSTGRES_ENVIRONMENT_VARIABLE):
            abort_test = pytest.fail if os.environ.get("SYMML_FULL_TESTS") else pytest.skip
            abort_test(f"set {POSTGRES_ENVIRONMENT_VARIABLE}")
    return QUERY_RUNNERS[request.param]


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Return a function that runs the CLI in `tmp_path` and returns (status, stdout, stderr)."""
    monkeypatch.chdir(tmp_path)
    return lambda *args: (run(list(map(str, args))), *capsys.readouterr())
