"""Command-line parsing for the shell and the REPL. typer only parses; it runs no command."""

import inspect
import io
import pkgutil
import sys
from collections.abc import Callable, Collection
from contextlib import redirect_stderr
from dataclasses import dataclass
from importlib import import_module
from typing import Any
lazy from importlib.metadata import version

import typer

from symml.cli import commands
from symml.cli.table_options import apply_table_options, list_table_options
lazy from symml.cli.streams import print_result, write_stream

PRIMARY_COMMANDS = ("learn", "predict", "score", "query", "repl", "export")
COMMAND_NAMES = tuple(
    dict.fromkeys([*PRIMARY_COMMANDS, *(m.name for m in pkgutil.iter_modules(commands.__path__))])
)


@dataclass
class Invocation:
    """A parsed command line. `arguments` holds the converted values, by parameter name."""

    name: str
    command: Callable[..., int | None]
    arguments: dict[str, Any]

    def call_function[T](self, function: Callable[..., T]) -> T:
        """Call `function`, which has the command's parameters, under any table options."""
        with apply_table_options(self.name, self.arguments) as arguments:
            return function(**arguments)

    def run_command(self) -> int:
        """Run the command, and return its exit status."""
        return self.call_function(self.command) or 0


def parse_command_line(args: list[str], optional: Collection[str] = ()) -> Invocation | int:
    """Return the invocation or, once help or a usage error has been printed, the exit status.

    The parameters named in `optional` are None if they are not given.
    """
    app = build_app(args, optional)
    invocations: list[Invocation] = []
    status = 0
    app.info.result_callback = lambda invocation, **_: invocations.append(invocation)
    with redirect_stderr(io.StringIO()) as usage_error:  # it may quote control characters
        try:
            app(args, prog_name="symml")
        except SystemExit as exit_request:
            status = int(exit_request.code or 0)
    if message := usage_error.getvalue():
        write_stream(sys.stderr, message)
    return invocations[0] if invocations else status


def build_app(args: list[str], optional: Collection[str] = ()) -> typer.Typer:
    """Return an app with only the command that `args` names, or with all if it names none."""
    app = typer.Typer(
        callback=_declare_global_options,
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    names = args[:1] if args and args[0] in COMMAND_NAMES else COMMAND_NAMES
    for name in names:
        command = getattr(import_module(f"{commands.__name__}.{name}"), name)
        register = app.command(name, short_help=command.__doc__)  # prevents truncation
        register(_build_parser(name, command, optional))
    return app


def _build_parser(
    name: str, command: Callable[..., int | None], optional: Collection[str]
) -> Callable[..., Invocation]:
    """Return a function with the parameters of `command`, which only collects its arguments."""

    def collect_arguments(**arguments: object) -> Invocation:
        return Invocation(name, command, arguments)

    signature = inspect.signature(command)
    parameters = []
    for parameter in [*signature.parameters.values(), *list_table_options(name, signature)]:
        default = None if parameter.name in optional else parameter.default
        parameters.append(parameter.replace(kind=parameter.KEYWORD_ONLY, default=default))
    collect_arguments.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    collect_arguments.__annotations__ = {
        parameter.name: parameter.annotation for parameter in parameters
    }
    collect_arguments.__doc__ = command.__doc__
    return collect_arguments


def _show_version(is_requested: bool) -> None:
    if is_requested:
        print_result(f"symml {version('symml')}")
        raise typer.Exit


def _declare_global_options(
    version: bool = typer.Option(
        False, "--version", callback=_show_version, is_eager=True, help="Show the version and exit."
    ),
) -> None:
    """Learn rules from data, read them, query them and export them."""
