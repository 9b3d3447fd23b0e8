"""Reading and decoding files, and writing them atomically."""

import codecs
import gzip
import io
import os
import re
import shutil
import sys
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any
lazy from tempfile import TemporaryDirectory

lazy from charset_normalizer import from_bytes

from symml.errors import DataError, LimitError, Span, SymmlError
from symml.progress import log_note
from symml.read_options import attach_options, get_options

type PathLike = str | os.PathLike[str]

STANDARD_STREAM = "-"
MAX_DECOMPRESSED_BYTES = 2**30
_GZIP_SIGNATURE = b"\x1f\x8b"
_MOJIBAKE_PATTERN = re.compile(
    rb"([\x80-\xff])(?<!\xa0)(?:(?!\1)[^\0-\x7f\xa0]{3}|(?<=[\x83\xc2\xc3])[\x80-\xbf])"
)
"""Byte runs such as `Ã©` that decode as Windows-1252 but occur in none of its languages."""


def format_path(path: PathLike) -> str:
    """Return `path` as messages display it: `<stdin>` for `-`."""
    return "<stdin>" if str(path) == STANDARD_STREAM else str(path)


def get_suffix(path: PathLike) -> str:
    """Return the lowercase suffix of `path`, ignoring a final `.gz`."""
    return Path(str(path).lower().removesuffix(".gz")).suffix


@contextmanager
def open_binary(path: PathLike) -> Iterator[io.BufferedReader]:
    """Open `path` (`-` is standard input) for reading, decompressing gzip content."""
    if not isinstance(path, str | os.PathLike):
        raise DataError(f"path must be a string or a path-like object, got {path!r}")
    try:
        with ExitStack() as stack:
            is_stdin = str(path) == STANDARD_STREAM
            stream: Any = _open_stdin() if is_stdin else stack.enter_context(open(path, "rb"))
            if stream.peek(2).startswith(_GZIP_SIGNATURE):
                stream = stack.enter_context(gzip.open(stream))
            yield stream
    except (OSError, EOFError, zlib.error) as error:
        message = error.strerror if isinstance(error, OSError) and error.strerror else error
        raise DataError(f"cannot read this file: {message}", Span(format_path(path))) from error


def _open_stdin() -> io.BufferedReader:
    stream = sys.stdin.buffer
    if isinstance(stream, io.BufferedReader):
        return stream
    return io.BufferedReader(io.BytesIO(stream.read()))


@contextmanager
def buffer_stdin(paths: Sequence[PathLike]) -> Iterator[list[PathLike]]:
    """Yield `paths` with `-` replaced by a temporary copy, which can be read more than once."""
    if STANDARD_STREAM not in map(str, paths):
        yield list(paths)
        return
    with TemporaryDirectory() as directory:
        copy_path = Path(directory, "stdin")
        copy_path.write_bytes(read_bytes(STANDARD_STREAM))
        try:
            yield [
                attach_options(copy_path, get_options(path))
                if str(path) == STANDARD_STREAM
                else path
                for path in paths
            ]
        except SymmlError as error:
            if error.span and error.span.file == str(copy_path):
                error.span = replace(error.span, file=format_path(STANDARD_STREAM))
            raise


def read_bytes(path: PathLike) -> bytes:
    """Return the decompressed content of `path`."""
    with open_binary(path) as stream:
        return read_remaining_bytes(stream, format_path(path))


def read_remaining_bytes(stream: io.BufferedReader, display_name: str) -> bytes:
    """Return the rest of `stream`. Raise LimitError if a gzip exceeds `MAX_DECOMPRESSED_BYTES`."""
    if not isinstance(stream, gzip.GzipFile):
        return stream.read()
    content = io.BytesIO()
    while chunk := stream.read(2**20):
        content.write(chunk)
        _check_size(content.tell(), display_name)
    return content.getvalue()


def _check_size(byte_count: int, display_name: str) -> None:
    if byte_count > MAX_DECOMPRESSED_BYTES:
        message = f"this would hold over {MAX_DECOMPRESSED_BYTES // 2**20:,} MB in memory at once"
        raise LimitError(message, Span(display_name), "decompress the file first, or split it")


def read_text(path: PathLike) -> str:
    """Return the text of `path`, decoded with the encoding in its read options, if any."""
    return decode_text(read_bytes(path), format_path(path), get_options(path).encoding)


def read_lines(path: PathLike) -> Iterator[str]:
    """Yield each line of `path` as soon as it is available."""
    with open_binary(path) as stream:
        for block in iter_text_blocks(stream, format_path(path), 0):
            yield from io.StringIO(block, newline=None)


def decode_text(content: bytes, display_name: str, encoding: str | None = None) -> str:
    """Decode `content` with `encoding`; by default UTF-8, UTF-16 with a BOM, or Windows-1252."""
    fix = "name its encoding with --encoding, such as shift_jis or cp1251, or save it as UTF-8"
    if encoding:
        try:
            return content.decode(encoding).removeprefix("\ufeff")
        except UnicodeError as error:
            raise DataError(
                f"this is not text in {encoding}: {error}", Span(display_name), fix
            ) from None
    # The library's language scoring misdetects tables, even in UTF-8. A one-byte sample disables
    # it, so that the first encoding that decodes all of `content` is selected.
    match = from_bytes(
        content,
        cp_isolation=["utf_8", "utf_16", "cp1252"],
        steps=1,
        chunk_size=1,
        threshold=float("inf"),
        preemptive_behaviour=False,
    ).best()
    is_windows_1252 = match is not None and match.encoding == "cp1252"
    if match is None or (is_windows_1252 and _MOJIBAKE_PATTERN.search(content)):
        raise DataError(
            "this is not text in UTF-8, UTF-16 or Windows-1252", Span(display_name), fix
        )
    if is_windows_1252:
        log_note(
            f"{display_name} is read as Windows-1252; if its letters look wrong, give --encoding"
        )
    return str(match)


def iter_text_blocks(
    stream: io.BufferedReader,
    display_name: str,
    block_bytes: int | None,
    encoding: str | None = None,
) -> Iterator[str]:
    """Yield the text of `stream` in blocks of complete lines, of about `block_bytes` each.

    There is a single block if `block_bytes` is None, and for encodings such as UTF-16, in which
    the line feed byte may be part of another character.
    """
    is_utf16 = stream.peek(2).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    if block_bytes is None or is_utf16 or not "a\n".encode(encoding or "ascii").endswith(b"a\n"):
        yield decode_text(read_remaining_bytes(stream, display_name), display_name, encoding)
        return
    while block := stream.read(block_bytes) + stream.readline(MAX_DECOMPRESSED_BYTES):
        _check_size(len(block), display_name)
        yield decode_text(block, display_name, encoding)


@contextmanager
def write_atomically(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path, and move its content to `path` if the `with` block succeeds.

    A regular file is synced and renamed. For a device, a pipe or `-`, the content is copied.
    """
    try:
        writer = (
            _write_by_copy(path) if _is_stream(path) else _write_by_rename(Path(path).resolve())
        )
        with writer as temporary_path:
            yield temporary_path
    except BrokenPipeError:
        raise
    except OSError as error:
        message = f"cannot write this file: {error.strerror or error}"
        display_name = "<stdout>" if _is_standard_output(path) else str(path)
        raise DataError(message, Span(display_name)) from error


def _is_standard_output(path: PathLike) -> bool:
    return str(path) in (STANDARD_STREAM, "/dev/stdout", "/dev/fd/1")


def _is_stream(path: PathLike) -> bool:
    # These names resolve to a regular file when the shell redirects them.
    if _is_standard_output(path) or str(path).startswith(("/dev/stderr", "/dev/fd/")):
        return True
    return os.path.exists(path) and not os.path.isfile(path)


@contextmanager
def _write_by_rename(target_path: Path) -> Iterator[Path]:
    temporary_path = target_path.with_name(f".{os.urandom(4).hex()}.{target_path.name[-50:]}")
    try:
        yield temporary_path
        _sync_path(temporary_path, os.O_RDWR)
        if target_path.exists():
            shutil.copymode(target_path, temporary_path)
        temporary_path.replace(target_path)
        if os.name == "posix" and os.access(target_path.parent, os.R_OK):
            _sync_path(target_path.parent, os.O_RDONLY)
    finally:
        temporary_path.unlink(missing_ok=True)


def _sync_path(path: Path, flags: int) -> None:
    descriptor = os.open(path, flags)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def _write_by_copy(path: PathLike) -> Iterator[Path]:
    with TemporaryDirectory() as directory, ExitStack() as stack:
        is_stdout = _is_standard_output(path)
        target_stream = sys.stdout.buffer if is_stdout else stack.enter_context(open(path, "ab"))
        temporary_path = Path(directory, Path(path).name)
        yield temporary_path
        sys.stdout.flush()
        shutil.copyfileobj(stack.enter_context(temporary_path.open("rb")), target_stream)
        target_stream.flush()


def write_text(path: PathLike, text: str) -> None:
    """Write `text` to `path` atomically, as UTF-8."""
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8", newline="")
