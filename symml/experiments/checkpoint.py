"""Checkpoints of completed trials, from which an interrupted run resumes.

A journal is a JSON Lines file in the user's cache directory, named by the data's fingerprint and
deleted when the run completes. Each line's key covers the learner, the files that its parameters
name, the split, and symml's installation time. Arrays are stored as base64-encoded `.npy` data.
"""

import hashlib
import io
import json
import os
import pickle
import time
from base64 import b64decode, b64encode
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

import numpy as np

from symml.learners.evaluation import Trainable, TrialResult
from symml.measures.registry import Predictions
from symml.user_directories import open_cache_directory

SAVE_DELAY_SECONDS = 1.0  # shorter runs write no journal
MAX_AGE_SECONDS = 7 * 86_400

_open_journal_paths: ContextVar[set[Path] | None] = ContextVar("journals", default=None)


@contextmanager
def enable_checkpoints() -> Iterator[None]:
    """Record trials in journals, which are deleted if the block exits without an exception."""
    if _open_journal_paths.get() is not None:
        yield
        return
    paths: set[Path] = set()
    token = _open_journal_paths.set(paths)
    try:
        yield
    finally:
        _open_journal_paths.reset(token)
    for path in paths:
        path.unlink(missing_ok=True)


def compute_fingerprint(*values: object) -> str:
    """Return a hash of the pickled `values`, or a random one if they cannot be pickled."""
    try:
        return hashlib.sha256(pickle.dumps(values)).hexdigest()[:32]
    except pickle.PicklingError, TypeError, AttributeError:
        return os.urandom(16).hex()


def compute_learner_fingerprint(learner: Trainable) -> str:
    parameter_values = learner.get_params().values()
    items = [
        item
        for value in parameter_values
        for item in (value if isinstance(value, list) else [value])
    ]
    files = [item for item in items if isinstance(item, str | Path) and os.path.isfile(item)]
    return compute_fingerprint(learner, [os.stat(file).st_mtime_ns for file in [__file__, *files]])


class TrialJournal:
    """The saved trials for `data`. Does nothing without `enable_checkpoints` or a cache."""

    def __init__(self, *data: object) -> None:
        open_paths = _open_journal_paths.get()
        directory = None if open_paths is None else open_cache_directory()
        self.path = directory / f"run-{compute_fingerprint(*data)}.jsonl" if directory else None
        self.next_save_time = time.monotonic() + SAVE_DELAY_SECONDS
        self.pending_trials: list[tuple[str, TrialResult]] = []
        if self.path and open_paths is not None:
            open_paths.add(self.path)
            for journal_path in self.path.parent.glob("run-*.jsonl"):
                with suppress(OSError):
                    if journal_path.stat().st_mtime < time.time() - MAX_AGE_SECONDS:
                        journal_path.unlink()

    def read_trials(self) -> dict[str, TrialResult]:
        if not self.path or not self.path.exists():
            return {}
        trials = {}
        for line in self.path.read_bytes().split(b"\n"):
            with suppress(ValueError, TypeError):  # the interruption may have truncated a line
                key, size, seconds, arrays = json.loads(line)
                trials[key] = TrialResult(Predictions(*map(_decode_array, arrays)), size, seconds)
        return trials

    def add_trial(self, key: str, trial: TrialResult) -> None:
        self.pending_trials.append((key, trial))
        if time.monotonic() >= self.next_save_time:
            self.flush_trials()

    def flush_trials(self) -> None:
        """Append the pending trials. OSError is ignored, so a full disk does not fail the run."""
        if self.path and self.pending_trials:
            with suppress(OSError), self.path.open("a", encoding="utf-8") as file:
                for key, trial in self.pending_trials:
                    arrays = [
                        _encode_array(array)
                        for array in vars(trial.predictions).values()
                        if array is not None
                    ]
                    file.write("\n" + json.dumps([key, trial.model_size, trial.seconds, arrays]))
        self.pending_trials = []


def _encode_array(array: np.ndarray) -> str:
    content = io.BytesIO()
    np.save(content, array, allow_pickle=False)
    return b64encode(content.getbuffer()).decode()


def _decode_array(text: str) -> np.ndarray:
    return np.load(io.BytesIO(b64decode(text)), allow_pickle=False)
