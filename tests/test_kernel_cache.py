"""Kernels run in any state of numba's cache, and with JIT compilation disabled."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
MODULE = """
from symml.jit.decorators import kernel

@kernel
def double(value):
    return 2 * value
"""
PROGRAM = """
import logging
logging.basicConfig(level="INFO")
import sample_kernels
print(sample_kernels.double(21))
"""
# Root may write anywhere, so the test denies numba's probe file instead of changing permissions.
DENY_WRITES = """
import tempfile
def deny(**options):
    raise PermissionError
tempfile.TemporaryFile = deny
"""
FIT_PROGRAM = """
import symml
X, y = symml.read_data("examples/penguins.csv", target="species")
for learner in (symml.RuleList(), symml.DecisionTree(), symml.NaiveBayes(), symml.KNN()):
    print(learner.fit(X[::12], y[::12]).predict(X).tolist())
"""


def run_python(program, directory, **variables):
    environment = {k: v for k, v in os.environ.items() if not k.startswith("NUMBA_")}
    environment |= {"PYTHONPATH": str(ROOT), **variables}
    command = [sys.executable, "-c", program]
    result = subprocess.run(command, cwd=directory, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result


@pytest.fixture
def run_kernel(tmp_path):
    """Return a function that runs the sample kernel in a new process and returns its log."""
    (tmp_path / "sample_kernels.py").write_text(MODULE)

    def run(prelude=""):
        result = run_python(prelude + PROGRAM, tmp_path)
        assert result.stdout == "42\n"
        return result.stderr

    return run


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
def test_kernel_replaces_empty_cache_file(run_kernel, tmp_path, pattern):
    run_kernel()
    [cache_file] = tmp_path.rglob(pattern)
    cache_file.write_bytes(b"")
    assert "happens once" in run_kernel()
    assert run_kernel() == ""


def test_kernel_loads_from_read_only_installation(run_kernel):
    assert "NUMBA_CACHE_DIR" in run_kernel(DENY_WRITES)
    run_kernel()
    assert run_kernel(DENY_WRITES) == ""


def test_learners_predict_the_same_without_jit():
    interpreted = run_python(FIT_PROGRAM, ROOT, NUMBA_DISABLE_JIT="1")
    assert interpreted.stdout == run_python(FIT_PROGRAM, ROOT).stdout
