"""The implementation of `symml apply`."""

from pathlib import Path

from symml.cli.actions.diff import run_diff
from symml.cli.model_source import list_input_files, open_model
from symml.cli.output_paths import check_outputs
from symml.progress import log_note
from symml.review.workbook.apply import apply


def run_apply(
    model: Path,
    workbook: Path,
    *,
    output: Path | None,
    data: list[Path] | None,
    target: str | None,
    name: str | None,
    allow: list[Path] | None,
) -> None:
    """Run `symml apply`."""
    old_model = open_model(model, name, allow)
    inputs = [*list_input_files(model, old_model), workbook, *(data or ())]
    check_outputs([output], inputs, (".kb",))
    new_model = apply(old_model, workbook)
    run_diff(
        old_model, new_model, data=data, target=target, exit_code=False, output_format=None,
        name=name, allow=allow,
    )  # fmt: skip
    if not output:
        log_note("nothing was saved: add -o NEW.kb")
        return
    new_model.save(output)
    log_note(f"saved {output}")
    if new_model.stale:
        log_note(f"its counts are old: run `symml check {output} --data FILE --write`")
