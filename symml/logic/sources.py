"""Read and write program files, and resolve the files that they include."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from symml.errors import LanguageError, suggest_name
from symml.files import PathLike, read_text, write_text
from symml.logic.parser import parse_program
from symml.logic.program import FactFile, Include, Program, Statement
lazy from symml.logic.printer import program_text

MAX_INCLUDE_DEPTH = 50


class ProgramPath(Path):
    """A path whose program is in memory. Every reader of programs accepts it in place of a file.

    The REPL passes its unsaved state to commands in this way.
    """

    def __init__(self, name: str, program: Program) -> None:
        super().__init__(name)
        self.program = program

    def with_segments(self, *segments: PathLike) -> Path:  # type: ignore[override]
        return Path(*segments)


def write_program(path: PathLike, program: Program) -> None:
    """Write `program` to a file, with a `format` statement."""
    if isinstance(path, ProgramPath):
        path.program = program
    else:
        write_text(path, program_text(program, version=True))


def read_program(path: PathLike, allow: Iterable[PathLike] = ()) -> Program:
    """Parse a program file and the files that it includes.

    Parameters
    ----------
    path : str or path-like
        The file to read.
    allow : iterable of path-like, default=()
        Directories from which it may include or read files, in addition to its own.

    Returns
    -------
    Program
        The parsed program. The static checks of `check_program` have not been run.

    Raises
    ------
    LanguageError
        For a syntax error, or a referenced file that is missing or outside the allowed directories.

    Examples
    --------
    >>> program = read_program("examples/family.kb")  # doctest: +SKIP
    """
    if isinstance(path, ProgramPath):
        return path.program
    return resolve_file_paths(parse_program(read_text(path), str(path)), path, allow)


def resolve_file_paths(program: Program, path: PathLike, allow: Iterable[PathLike] = ()) -> Program:
    """As `resolve_paths`, for the `program` of the file `path`, which is not included again."""
    resolver = _PathResolver(Path(path).parent, allow)
    resolver.included_files.add(Path(path).resolve())
    return resolver.resolve_program(program, Path(path).parent)


def resolve_paths(program: Program, directory: PathLike, allow: Iterable[PathLike] = ()) -> Program:
    """Return `program` with each `Include.program` and `FactFile.location` set.

    A path is relative to the file that contains it and, after resolving symlinks, must be under
    `directory` or one of `allow`. Each file is read once: a repeated include is empty.
    """
    if not any(isinstance(statement, Include | FactFile) for statement in program.statements):
        return program
    return _PathResolver(Path(directory), allow).resolve_program(program, Path(directory))


class _PathResolver:
    def __init__(self, directory: Path, allow: Iterable[PathLike]) -> None:
        extra_directories = [allow] if isinstance(allow, str | Path) else allow
        self.allowed_directories = [
            Path(allowed_directory).resolve()
            for allowed_directory in (directory, *extra_directories)
        ]
        self.included_files: set[Path] = set()

    def resolve_program(self, program: Program, directory: Path, depth: int = 0) -> Program:
        statements = (
            self._resolve_statement(statement, directory, depth) for statement in program.statements
        )
        return replace(program, statements=tuple(statements))

    def _resolve_statement(self, statement: Statement, directory: Path, depth: int) -> Statement:
        if isinstance(statement, FactFile):
            return replace(statement, location=str(self._locate_file(statement, directory)))
        if not isinstance(statement, Include):
            return statement
        location = self._locate_file(statement, directory)
        if location in self.included_files:
            return replace(statement, program=Program())
        if depth >= MAX_INCLUDE_DEPTH:
            cause = f"includes are nested more than {MAX_INCLUDE_DEPTH} deep"
            raise LanguageError(cause, statement.span, "include all of them from one file")
        self.included_files.add(location)
        display_path = directory / statement.path
        included = parse_program(read_text(location), str(display_path))
        return replace(
            statement, program=self.resolve_program(included, display_path.parent, depth + 1)
        )

    def _locate_file(self, statement: Include | FactFile, directory: Path) -> Path:
        path, span = statement.path, statement.span
        try:
            location = (directory / path).resolve()
            is_allowed = any(
                location.is_relative_to(allowed_directory)
                for allowed_directory in self.allowed_directories
            )
            if is_allowed and location.is_file():
                return location
            can_list_siblings = is_allowed and location.parent.is_dir()
            sibling_names = (
                [file.name for file in location.parent.iterdir()] if can_list_siblings else []
            )
        except (OSError, RuntimeError, ValueError) as error:
            raise LanguageError(f"{path!r} is not a usable path: {error}", span) from None
        if not is_allowed:
            fix = "move it under that directory, or allow its directory when loading"
            raise LanguageError(f"{path} lies outside the knowledge base's directory", span, fix)
        default_fix = "give the path relative to this file's directory"
        fix = suggest_name(location.name, sibling_names) or default_fix
        raise LanguageError(f"there is no file {path}", span, fix)
