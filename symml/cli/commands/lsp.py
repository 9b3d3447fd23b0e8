from typing import Annotated

from typer import Option

from symml.cli import options
lazy from symml.cli.actions.lsp import run_lsp


def lsp(
    allow: options.AllowOption = None,
    stdio: Annotated[bool, Option("--stdio", hidden=True)] = True,  # some editors always pass it
) -> int:
    """Run a language server for an editor, on standard input and output."""
    return run_lsp(allow=allow)
