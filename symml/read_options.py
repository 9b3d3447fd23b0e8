"""Options that resolve what a table file leaves ambiguous, and paths that carry them."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from symml.errors import DataError

TEXT = "text"
POSTGRES_URL = re.compile(r"postgres(?:ql)?://(?:[^?]*@)?[^/?]*/?(?P<database>[^?]*)")
COLUMN_TYPES = ("number", "category", "date", TEXT)

type ColumnTypes = Mapping[str, str] | None


@dataclass(frozen=True, eq=False)
class DatabaseOptions:
    """The arguments of `read_data` that apply to a database only."""

    examples: Any = None  # a path or a table
    cutoff: object = None
    times: Sequence[str] = ()
    keys: Sequence[str] = ()
    aggregates: str | os.PathLike[str] | None = None

    def __post_init__(self) -> None:
        if isinstance(self.times, str) or isinstance(self.keys, str):
            raise DataError("times and keys must be lists", fix='write times=["orders.placed"]')

    @property
    def is_empty(self) -> bool:
        is_given = (value is not None for value in (self.examples, self.cutoff, self.aggregates))
        return not (self.times or self.keys or any(is_given))


@dataclass(frozen=True)
class ReadOptions:
    """The values of `types=`, `sheet=` and `encoding=`.

    With `is_strict`, a key of `types` that matches no column is an error. It is false when the
    same options apply to several tables.
    """

    types: Mapping[str, str] = field(default_factory=dict)
    sheet: str | None = None
    encoding: str | None = None
    is_strict: bool = True
    database: DatabaseOptions | None = None
    url: str = field(default="", repr=False)  # of a database server; it may hold a password

    def __post_init__(self) -> None:
        if not isinstance(self.types, Mapping):
            fix = 'write types={"zip": "category"}'
            raise DataError(f"types must be a mapping, got {self.types!r}", fix=fix)
        for column, column_type in self.types.items():
            if column_type not in COLUMN_TYPES:
                fix = f"choose from {', '.join(COLUMN_TYPES)}"
                raise DataError(f"unknown type {column_type!r} for column {column}", fix=fix)
        if not isinstance(self.sheet, str | None):
            raise DataError(f"sheet must be the name of a worksheet, got {self.sheet!r}")
        try:
            "".encode("utf-8" if self.encoding is None else self.encoding)
        except LookupError, TypeError, ValueError:
            fix = "give a name such as utf-8, cp1250, shift_jis or utf-16"
            raise DataError(f"unknown encoding {self.encoding!r}", fix=fix) from None


DEFAULT_OPTIONS = ReadOptions()

fact_file_options: ContextVar[ReadOptions] = ContextVar("fact_files", default=DEFAULT_OPTIONS)
"""The command line's read options, applied to the tables that a knowledge base loads."""


class DataPath(Path):
    """A `pathlib.Path` with read options, accepted wherever symml accepts a path.

    Paths derived from it, such as the entries of a directory, have the same options.

    Parameters
    ----------
    *segments : str or path-like
        The path segments, as for `pathlib.Path`.
    types : mapping of str to str, default=None
        The type of each named column: "number", "category", "date" or "text".
    sheet : str, default=None
        The name of the worksheet to read from a workbook.
    encoding : str, default=None
        The encoding of a text file. None accepts UTF-8, UTF-16 and Windows-1252.

    Attributes
    ----------
    options : ReadOptions
        The validated `types`, `sheet` and `encoding`.

    Raises
    ------
    DataError
        If a column type or the encoding is unknown, or `sheet` is not a string.

    Examples
    --------
    >>> (DataPath("tables", encoding="cp1250") / "a.csv").options.encoding
    'cp1250'
    """

    def __init__(
        self,
        *segments: str | os.PathLike[str],
        types: ColumnTypes = None,
        sheet: str | None = None,
        encoding: str | None = None,
    ) -> None:
        super().__init__(*segments)
        self.options = ReadOptions(types or {}, sheet, encoding)

    def with_segments(self, *segments: str | os.PathLike[str]) -> Self:
        """Return a path built from `segments`, with the same read options."""
        path = type(self)(*segments)
        path.options = self.options
        return path

    def __reduce__(self) -> tuple[Callable[..., Path], tuple[str, ReadOptions]]:
        return attach_options, (str(self), self.options)


def get_options(path: object) -> ReadOptions:
    """Return the read options of `path`, or the defaults if it is not a `DataPath`."""
    return path.options if isinstance(path, DataPath) else DEFAULT_OPTIONS


def attach_options(path: str | os.PathLike[str], options: ReadOptions) -> Path:
    """Return `path` as a `DataPath` with `options`, replacing any existing options."""
    data_path = DataPath(path)
    data_path.options = options
    return data_path


def parse_data_path(text: str) -> Path:
    """Return `text` as a path. For a PostgreSQL URL, that shows only the name of the database.

    >>> str(parse_data_path("postgresql://ann:secret@localhost/shop"))
    'postgresql:shop'
    """
    if match := POSTGRES_URL.match(text):
        return attach_options(f"postgresql:{match['database']}", ReadOptions(url=text))
    return Path(text)


def override_options[P](
    path: P,
    types: ColumnTypes = None,
    sheet: str | None = None,
    encoding: str | None = None,
    database: DatabaseOptions | None = None,
) -> P | Path:
    """Return `path` with its read options overridden by the arguments that are not None."""
    arguments = {"types": types, "sheet": sheet, "encoding": encoding, "database": database}
    overrides: dict[str, Any] = {
        name: value for name, value in arguments.items() if value is not None
    }
    if not overrides or not isinstance(path, str | os.PathLike):
        return path
    return attach_options(path, replace(get_options(path), **overrides))
