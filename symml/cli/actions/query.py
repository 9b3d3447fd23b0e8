"""The implementation of `symml query`."""

from dataclasses import asdict
from pathlib import Path

lazy from symml.cli.repl.query_runner import OutputOptions, answer_goal
lazy from symml.cli.repl.session import Workspace
lazy from symml.data.relational.reader import is_database
lazy from symml.engine.limits import Limits
lazy from symml.errors import LimitError


def run_query(
    files: list[Path],
    goal: str,
    output_options: OutputOptions,
    limits: Limits,
    *,
    name: str | None,
    allow: list[Path] | None,
) -> None:
    """Run `symml query`."""
    workspace = Workspace(allow or (), limits)
    try:
        database = files.pop() if len(files) > 1 and is_database(files[-1]) else None
        workspace.load(*files)
        if name:
            workspace.select_model(name)
        if database:
            workspace.load(database)
        answer_goal(workspace, goal, output_options)
    except LimitError as error:
        hint = "".join(
            f" with --max-{limit}" for limit in asdict(limits) if f"`{limit}`" in error.fix
        )
        raise LimitError(error.cause, error.span, error.fix + hint) from None
