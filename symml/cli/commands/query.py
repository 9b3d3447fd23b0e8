from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from symml.cli import options
lazy from symml.cli.actions.query import run_query
lazy from symml.cli.repl.query_runner import OutputOptions
lazy from symml.engine.limits import Limits


def query(
    files: Annotated[
        list[Path], Argument(metavar="FILE", help="Knowledge bases, or a network or HMM.")
    ],
    goal: Annotated[
        str,
        Option(
            "-q",
            "--query",
            metavar="GOAL",
            show_default=False,
            help='Such as "ancestor(ann, X)" [default: the queries of a probabilistic program].',
        ),
    ] = "",
    engine: Annotated[
        options.Engine | None,
        Option(case_sensitive=False, help="How to chain [default: whichever suits the goal]."),
    ] = None,
    count: Annotated[bool, Option("--count", help="Give only the number of answers.")] = False,
    limit: Annotated[
        int | None,
        Option(metavar="N", min=1, help="Stop at N answers, even of infinitely many."),
    ] = None,
    why: Annotated[bool, Option("--why", help="Prove the first answer.")] = False,
    why_not: Annotated[bool, Option("--why-not", help="Show what the goal lacks.")] = False,
    sentences: Annotated[bool, Option("--sentences", help="Explain in sentences.")] = False,
    trace: Annotated[bool, Option("--trace", help="Show the rules that fire, by round.")] = False,
    output_format: options.FormatOption = None,
    name: options.ModelNameOption = None,
    allow: options.AllowOption = None,
    max_facts: Annotated[int | None, Option(metavar="N", help="Limit on derived facts.")] = None,
    max_depth: Annotated[int | None, Option(metavar="N", help="Limit on a term's depth.")] = None,
    max_rounds: Annotated[
        int | None, Option(metavar="N", help="Limit on rounds that compute new values.")
    ] = None,
    max_seconds: Annotated[float | None, Option(metavar="S", help="Limit on time.")] = None,
) -> None:
    """Answer a question from a knowledge base, a network or an HMM."""
    output_options = OutputOptions(
        engine, output_format, count, why or why_not, sentences, trace, limit=limit
    )
    limit_options = {
        "facts": max_facts,
        "depth": max_depth,
        "rounds": max_rounds,
        "seconds": max_seconds,
    }
    explicit_limits: dict = {
        limit: value for limit, value in limit_options.items() if value is not None
    }
    limits = Limits(**explicit_limits)
    run_query(files, goal, output_options, limits, name=name, allow=allow)
