"""The implementation of `symml distil`."""

from pathlib import Path

lazy from symml.cli.output import write_output
lazy from symml.cli.output_paths import check_model_output
lazy from symml.experiments import distillation
lazy from symml.loading import find_source_files, load_dataset, load_model


def run_distil(
    model: Path,
    data: list[Path],
    *,
    spec: str | None,
    output: Path | None,
    name: str | None,
    allow: list[Path] | None,
) -> None:
    """Run `symml distil`."""
    teacher = load_model(model, name, allow or ())
    check_model_output(output, [model, *data, *find_source_files(teacher)], spec)
    X, _ = load_dataset(teacher, data, labels="ignored")
    student = distillation.distil(teacher, X, spec)
    if output:
        student.save(output)
    fidelity_text = (
        f"R² {student.fidelity_:.3f}" if student.regression else f"{student.fidelity_:.1%}"
    )
    write_output(
        f"{student}\n\n"
        f"fidelity to the model: {fidelity_text} on {student.held_out_} held-out rows\n"
    )
