"""Validation of output paths before a command does any work."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from symml.errors import DataError, Span, SymmlError
from symml.files import PathLike, get_suffix, read_text
lazy from symml.data.readers import TABLE_SUFFIXES
lazy from symml.data.relational.reader import LOGIC_SUFFIXES
lazy from symml.learners.specs import find_path_candidates
lazy from symml.loading import find_source_files
lazy from symml.logic.sources import read_program

type InputPaths = Sequence[PathLike | None]


def check_outputs(
    outputs: Sequence[Path | None], inputs: InputPaths, suffixes: Sequence[str] = ()
) -> None:
    """Raise DataError if an output is an input, is unwritable, or has a suffix not in `suffixes`.

    None in `outputs` is skipped. If `suffixes` is empty, any suffix is accepted.
    """
    paths = list(filter(None, outputs))
    for path in paths:
        reject_input_overwrite(path, _iter_input_files(inputs))
        if suffixes and path.suffix and path.suffix.lower() not in suffixes:
            fix = f"end its name with {', '.join(suffixes)}"
            raise DataError(f"cannot write a {path.suffix} file", Span(str(path)), fix)
        if not path.parent.is_dir() or path.is_dir():
            fix = "name a file in a directory that exists"
            raise DataError("cannot write here", Span(str(path)), fix)
    if len({os.path.realpath(path) for path in paths}) < len(paths):
        raise DataError("the same output is named twice", fix="give each its own name")


def _iter_input_files(inputs: InputPaths) -> Iterator[PathLike]:
    """Yield `inputs` and the files that they reference through `include` or `from`."""
    for path in filter(None, inputs):
        yield path
        if get_suffix(path) in LOGIC_SUFFIXES and os.path.isfile(path):
            with suppress(SymmlError):  # the command reports it when it reads the file
                if "include" in (text := read_text(path)) or "from" in text:
                    yield from find_source_files(read_program(path))


def check_model_output(output: Path | None, inputs: InputPaths, spec: str | None) -> None:
    """Apply `check_outputs`, and reject a table suffix or a file that `spec` reads."""
    if output:
        spec_paths = find_path_candidates(spec) if spec else ()
        check_outputs([output], [*inputs, *spec_paths])
        if get_suffix(output) in TABLE_SUFFIXES:
            fix = "end its name with .kb or .npz; `symml predict` and `symml export` write tables"
            raise DataError("a model is not a table", Span(str(output)), fix)


def check_output_suffix(output: Path | None, supported_suffixes: Sequence[str], fix: str) -> None:
    """Raise DataError if `output` has a table or archive suffix not in `supported_suffixes`."""
    output_suffix = output.suffix.lower() if output else ""
    if (
        output_suffix in (*TABLE_SUFFIXES, ".gz", ".zip")
        and output_suffix not in supported_suffixes
    ):
        raise DataError(f"this result cannot be written as {output_suffix}", Span(str(output)), fix)


def reject_input_overwrite(output: PathLike | None, inputs: Iterable[PathLike]) -> None:
    """Raise DataError if `output` is an input file, or a table in an input directory."""
    if output is None or not os.path.isfile(output):
        return
    candidates = [output, Path(output).parent] if get_suffix(output) in TABLE_SUFFIXES else [output]
    for path in filter(os.path.exists, inputs):
        if any(os.path.samefile(candidate, path) for candidate in candidates):
            cause = "this file is an input, so writing to it would destroy it"
            raise DataError(cause, Span(str(output)), "choose another name for the output")
