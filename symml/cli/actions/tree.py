"""The implementation of `symml tree`."""

from pathlib import Path

lazy from symml.cli.output import format_rows, write_output
lazy from symml.cli.output_paths import check_outputs
lazy from symml.errors import ModelError
lazy from symml.learners.evaluation import allow_integer_classes
lazy from symml.learners.specs import from_spec
lazy from symml.learners.tree.learner import BaseDecisionTree
lazy from symml.loading import is_numeric_target, read_data
lazy from symml.review.pictures.tree import draw, draw_tree


def run_tree(
    data: list[Path],
    *,
    target: str | None,
    spec: str,
    node: int,
    output: Path | None,
    regression: bool | None,
) -> None:
    """Run `symml tree`."""
    check_outputs([output], data, [".svg"])
    X, y = read_data(*data, target=target)
    model = allow_integer_classes(from_spec(spec, is_numeric_target(y, regression)))
    if not isinstance(model, BaseDecisionTree):
        raise ModelError(f"{spec} is not a tree", fix="give tree(...), or use `symml learn`")
    gains = model.fit(X, y).gains(node)
    importances = dict(zip(model.feature_names_in_, model.feature_importances_, strict=True))
    rows = [(name, f"{gain:.3f}", f"{importances[name]:.3f}") for name, gain in gains.items()]
    if output:
        write_output(draw(model), output)
    write_output(draw_tree(model) + "\n\n")
    write_output(format_rows(["column", f"gain at {node}", "importance"], rows, None))
