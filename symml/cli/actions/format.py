"""The implementation of `symml format`."""

from pathlib import Path

from symml.cli.diagnostics import ERROR_STATUS, show_error
from symml.cli.streams import print_result
from symml.errors import DataError, Span, SymmlError
from symml.files import STANDARD_STREAM, format_path, read_text, write_text
from symml.logic.formatter import format_source


def run_format(files: list[Path], *, check: bool) -> int:
    """Run `symml format`, and return its exit status. An error in one file stops no other."""
    status = 0
    for path in files:
        try:
            status = max(status, _format_file(path, check))
        except SymmlError as error:
            show_error(error)
            status = ERROR_STATUS
    return status


def _format_file(path: Path, check: bool) -> int:
    if path.suffix.lower() == ".gz":
        raise DataError("this file is compressed", Span(str(path)), "decompress it first")
    text = read_text(path)
    formatted_text = format_source(text, format_path(path))
    if str(path) == STANDARD_STREAM and not check:
        write_text(path, formatted_text)
    elif formatted_text != text:
        if not check:
            write_text(path, formatted_text)
        print_result(f"{'would format' if check else 'formatted'} {format_path(path)}")
    return int(check and formatted_text != text)
