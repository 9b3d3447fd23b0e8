"""The implementation of `symml lsp`."""

from importlib.util import find_spec
from pathlib import Path

from symml.errors import SymmlError
lazy from symml.cli.language_server import build_server


def run_lsp(*, allow: list[Path] | None) -> int:
    """Run `symml lsp` until the editor ends it, and return its exit status."""
    if not find_spec("pygls"):
        raise SymmlError("the language server needs pygls", fix="pip install pygls")
    build_server(allow or []).start_io()
    return 0
