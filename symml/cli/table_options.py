"""`--type`, `--sheet` and `--encoding`, and a database's options, added to the commands."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from symml.cli.options import KeysOption
from symml.errors import DataError
from symml.read_options import (
    DEFAULT_OPTIONS,
    DatabaseOptions,
    ReadOptions,
    attach_options,
    fact_file_options,
    get_options,
)
lazy from symml.logic.sources import ProgramPath

TABLE_PARAMETERS = ("data", "test", "fit_on")
"""The names of command parameters whose paths receive the options."""

PROGRAM_PARAMETER = "files"
"""Knowledge bases, whose `facts` files receive the options, and perhaps a database directory."""

_TYPE_HELP = "Read a column as number, category, date or text. May be repeated."
_OPTIONS: dict[str, object] = {
    "column_types": Annotated[
        list[str] | None, Option("--type", metavar="COLUMN=TYPE", help=_TYPE_HELP)
    ],
    "sheet": Annotated[str | None, Option(metavar="NAME", help="The worksheet to read.")],
    "encoding": Annotated[
        str | None, Option(metavar="NAME", help="The text encoding, such as shift_jis.")
    ],
}
_DATABASE_PREFIX = "database_"  # followed by a field of `DatabaseOptions`
_CUTOFF_HELP = "A database is seen only before this column, or date; or none."
_TIME_HELP = "When a table's rows became known; or TABLE=none. May be repeated."
_CUTOFF_OPTION: dict[str, object] = {
    "database_cutoff": Annotated[str | None, Option("--cutoff", metavar="WHEN", help=_CUTOFF_HELP)]
}
_EXAMPLE_OPTIONS = _CUTOFF_OPTION | {
    "database_examples": Annotated[
        Path | None,
        Option(
            "--examples", metavar="FILE", help="A table of a database's keys, cutoffs and labels."
        ),
    ]
}
_TRAINING_OPTIONS = _EXAMPLE_OPTIONS | {
    "database_times": Annotated[
        list[str] | None, Option("--time", metavar="TABLE.COLUMN", help=_TIME_HELP)
    ],
    "database_keys": KeysOption,
    "database_aggregates": Annotated[
        Path | None,
        Option("--aggregates", metavar="FILE", help="Declarations of your own aggregates."),
    ],
}
_DATABASE_OPTIONS_BY_COMMAND = {
    **dict.fromkeys(
        ["learn", "compare", "describe", "prepare", "tradeoff", "curve"], _TRAINING_OPTIONS
    ),
    **dict.fromkeys(
        ["predict", "score", "check", "diff", "distil", "apply", "query"], _EXAMPLE_OPTIONS
    ),
    "export": _CUTOFF_OPTION,  # its `--examples` is a flag of reports
}


def list_table_options(command: str, signature: inspect.Signature) -> list[inspect.Parameter]:
    """Return the options to add to `command`, if it has a parameter that names tables."""
    if signature.parameters.keys().isdisjoint((*TABLE_PARAMETERS, PROGRAM_PARAMETER)):
        return []
    return [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
        for name, annotation in (_DATABASE_OPTIONS_BY_COMMAND.get(command, {}) | _OPTIONS).items()
    ]


@contextmanager
def apply_table_options(command: str, arguments: dict[str, Any]) -> Iterator[dict[str, object]]:
    """Yield `arguments` without the added options, which are attached to the paths instead."""
    types = parse_types(arguments.get("column_types") or [])
    options = ReadOptions(types, arguments.get("sheet"), arguments.get("encoding"))
    if settings := {
        name.removeprefix(_DATABASE_PREFIX): arguments[name]
        for name in _TRAINING_OPTIONS
        if arguments.get(name)
    }:
        options = replace(options, database=DatabaseOptions(**settings))
    added_names = _OPTIONS | _TRAINING_OPTIONS
    remaining = {name: value for name, value in arguments.items() if name not in added_names}
    if options == DEFAULT_OPTIONS:
        yield remaining
        return
    has_several_datasets = command == "compare" and len(arguments["data"]) > 1
    with fact_file_options.set(replace(options, is_strict=False)):
        yield _attach_to_arguments(remaining, replace(options, is_strict=not has_several_datasets))


def parse_types(assignments: list[str]) -> dict[str, str]:
    """Parse the `COLUMN=TYPE` values of `--type`. A column's name may itself contain `=`.

    >>> parse_types(["zip=category", "a=b = Number"])
    {'zip': 'category', 'a=b': 'number'}
    """
    types = {}
    for assignment in assignments:
        column, _, column_type = (part.strip() for part in assignment.rpartition("="))
        if not column:
            fix = "write --type COLUMN=number, category, date or text"
            raise DataError(f"--type cannot be {assignment}", fix=fix)
        types[column] = column_type.lower()
    return types


def _attach_to_arguments(arguments: dict[str, object], options: ReadOptions) -> dict[str, object]:
    def attach(name: str, value: object) -> object:
        if isinstance(value, list):
            return [attach(name, item) for item in value]
        if isinstance(value, ProgramPath):
            return value
        if isinstance(value, Path) and (
            name in TABLE_PARAMETERS or options.database or value.is_dir()
        ):
            return attach_options(value, replace(options, url=get_options(value).url))
        return value

    names = arguments.keys() & {*TABLE_PARAMETERS, PROGRAM_PARAMETER}
    return arguments | {name: attach(name, arguments[name]) for name in names}
