"""The per-user directories for caches and for the REPL's history."""

import os
import sys
from collections.abc import Callable
from pathlib import Path

from platformdirs import user_cache_path, user_state_path


def open_cache_directory() -> Path | None:
    """Return the cache directory, or None if it cannot be created or others can write to it.

    Lark's cache is a pickle, so whoever can write there can run code as this user.
    """
    directory = _create_directory(user_cache_path)
    if directory is None or sys.platform == "win32":
        return directory
    status = directory.stat()
    return directory if status.st_uid == os.getuid() and not status.st_mode & 0o022 else None


def open_state_directory() -> Path | None:
    """Return the directory for the REPL's history, or None if it cannot be created."""
    return _create_directory(user_state_path)


def _create_directory(locate: Callable[..., Path]) -> Path | None:
    try:
        directory = locate("symml", appauthor=False)
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError, RuntimeError:
        return None
    return directory
