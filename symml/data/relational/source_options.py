"""The options that accompany the path of a database."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from symml.data.relational.reader import LOGIC_SUFFIXES, is_database, require_single_database
from symml.errors import DataError
from symml.files import PathLike, get_suffix
from symml.read_options import DatabaseOptions, ReadOptions, attach_options, get_options


def get_database_options(paths: Sequence[PathLike]) -> DatabaseOptions:
    return (get_options(paths[0]).database if paths else None) or DatabaseOptions()


def split_database_paths(paths: Sequence[PathLike]) -> tuple[Path, ReadOptions]:
    """Return the database and its options. A table after the database lists the examples."""
    is_table_last = not (is_database(paths[-1]) or get_suffix(paths[-1]) in LOGIC_SUFFIXES)
    if len(paths) == 2 and is_table_last and get_database_options(paths).examples is None:
        paths = [replace_examples(paths[0], paths[1])]
    return require_single_database(paths), get_options(paths[0])


def replace_examples(database: PathLike, examples: PathLike) -> Path:
    """Return the path `database`, with the table `examples` among its options."""
    settings = replace(get_database_options([database]), examples=examples)
    return attach_options(database, replace(get_options(database), database=settings))


def reject_database_options(paths: Sequence[PathLike]) -> None:
    """Raise DataError if `paths` have examples or a cutoff, which would be ignored."""
    settings = get_database_options(paths)
    if settings.examples is not None or str(settings.cutoff).lower() != "none":
        cause = "examples and a cutoff apply only to a database, and to a model of its aggregates"
        raise DataError(cause, fix="leave them out, or give a directory of tables or a database")


def list_option_files(paths: Sequence[PathLike]) -> list[Path]:
    """Return the input files that the options of `paths` name."""
    settings = get_database_options(paths)
    return [file for file in (settings.examples, settings.aggregates) if isinstance(file, Path)]
