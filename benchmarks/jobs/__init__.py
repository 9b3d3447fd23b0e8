"""The jobs that growth.py times. Each module lists those of one area in `JOBS`."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

import symml


class Job(NamedTuple):
    """One feature on one shape of input. It runs in an empty directory and reads its own files."""

    name: str
    sizes: tuple[int, int, int]  # small, usual, and ten times usual
    write_inputs: Callable[[int], Any]  # makes the files for a size
    run_python: Callable[[], Any]
    command: str = ""  # the arguments of `symml`, if a command does the job
    repl_input: str | Callable[[], str] = ""  # the lines to type, unless they repeat the command


def omit_processes(*jobs: Job) -> list[Job]:
    """Return `jobs` for Python alone, where another job already times their command."""
    return [job._replace(command="", repl_input="") for job in jobs]


def write_program(*parts: Iterable[str]) -> None:
    Path("a.kb").write_text("".join(line for part in parts for line in part))


def read_knowledge_base() -> symml.KnowledgeBase:
    return symml.KnowledgeBase.read("a.kb")


def build_count_job(name: str, sizes: Any, write_inputs: Callable, goal: str) -> Job:
    """Build a job that counts the answers of `goal` in `a.kb`."""
    return Job(
        name,
        sizes,
        write_inputs,
        lambda: len(read_knowledge_base().query(goal)),
        f'query a.kb -q "{goal}" --count',
        f"load a.kb\n{goal} --count",
    )


def generate_table(
    rows: int, numbers: int = 8, words: int = 4, levels: int = 6, classes: int = 3, width: int = 2
) -> pl.DataFrame:
    """Generate numeric columns `x0`…, text columns `w0`… of `width` or more, and a class `y`."""
    rng = np.random.default_rng(rows + numbers)
    numeric_columns, category_codes = (
        rng.normal(size=(numbers, rows)),
        rng.integers(levels, size=(words, rows)),
    )
    signal = (
        numeric_columns[:3].sum(axis=0)
        + (category_codes[:2] % 3).sum(axis=0)
        + rng.normal(size=rows) / 2
    )
    y = signal.argsort().argsort() * classes // rows
    names = np.array([f"v{i}".ljust(width, "_") for i in range(levels)])
    return pl.DataFrame(
        {f"x{i}": column.round(3) for i, column in enumerate(numeric_columns)}
        | {f"w{i}": names[column] for i, column in enumerate(category_codes)}
        | {"y": np.char.add("c", y.astype(str))}
    )
