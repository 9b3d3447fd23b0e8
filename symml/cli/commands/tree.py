from typing import Annotated

from typer import Option

from symml.cli import options
lazy from symml.cli.actions.tree import run_tree


def tree(
    data: options.DataArgument,
    target: options.TargetOption = None,
    spec: Annotated[str, options.make_spec_option("The tree and its parameters.")] = "tree",
    node: Annotated[int, Option(metavar="N", help="Show each column's gain at this node.")] = 0,
    output: options.SvgOutputOption = None,
    regression: options.RegressionOption = None,
) -> None:
    """Grow a tree and draw it, with each column's gain and importance."""
    run_tree(data, target=target, spec=spec, node=node, output=output, regression=regression)
