import gc
import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def pytest_collection_finish():
    """Exclude the collected tests and their modules from garbage collection, which they slow."""
    gc.freeze()


def _require_dependency(is_available, name):
    """Skip the test if a dependency outside the repository is unavailable. In CI, fail instead."""
    if is_available:
        return
    if os.environ.get("SYMML_FULL_TESTS"):
        pytest.fail(f"needs {name}")
    pytest.skip(f"needs {name}")


@pytest.fixture(scope="session")
def reference_data():
    """The directory of the reference data sets."""
    directory = Path(os.environ.get("SYMML_DATA", ROOT.parent / "shared" / "data"))
    _require_dependency(directory.is_dir(), "the reference data")
    return directory


@pytest.fixture(scope="session")
def find_program():
    """A function that returns the path of a system program, as in `find_program("swipl")`."""

    def find(name):
        path = shutil.which(name)
        _require_dependency(path is not None, name)
        return path

    return find


@pytest.fixture(scope="session")
def examples():
    return ROOT / "examples"
