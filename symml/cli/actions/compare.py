"""The implementation of `symml compare`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from symml.cli.options import OutputFormat
from symml.errors import DataError, ModelError
lazy from symml.cli.output import (
    choose_format,
    format_json,
    format_numeric_table,
    format_records,
    replace_non_finite,
    write_output,
)
lazy from symml.cli.output_paths import check_outputs
lazy from symml.data.dataset import Dataset, Labels, is_database_examples
lazy from symml.data.readers import read_table
lazy from symml.data.relational.examples import Examples
lazy from symml.data.relational.reader import is_database
lazy from symml.data.relational.source_options import replace_examples
lazy from symml.data.table import Table
lazy from symml.data.targets import split_target
lazy from symml.experiments import comparison
lazy from symml.experiments.checkpoint import enable_checkpoints
lazy from symml.experiments.comparison import LearnerComparison
lazy from symml.experiments.curves import TEST_FRACTION, compute_learning_curves
lazy from symml.experiments.dask_backend import on_cluster
lazy from symml.experiments.split_plan import SplitPlan
lazy from symml.experiments.survey import Survey
lazy from symml.loading import is_numeric_target, read_data
lazy from symml.models.theory import find_defined_predicates
lazy from symml.review.reports.experiment_report import comparison_html

ILP_TASK_SUFFIXES = (".pl", ".dl", ".b", ".f", ".n")
CURVE_REPEATS = 3


def run_compare(
    data: list[Path],
    *,
    specs: list[str] | None,
    target: str | None,
    cv: str,
    repeats: int,
    group: str | None,
    time_split: str | None,
    test: list[Path] | None,
    measure: str | None,
    positive: str | None,
    significance: str,
    outputs: list[Path] | None,
    curves: bool,
    regression: bool | None,
    jobs: int | None,
    cluster: str | None,
    seed: int,
    output_format: OutputFormat | None,
) -> None:
    """Run `symml compare`."""
    outputs = outputs or []
    paths_by_dataset = _group_dataset_paths(data)
    check_outputs(outputs, [*data, *(test or ())], (".csv", ".json", ".html", ".txt"))
    if test and len(paths_by_dataset) > 1:
        raise DataError("--test goes with one data set", fix="compare each on its own")
    needs_probabilities = bool(outputs) or output_format in (OutputFormat.CSV, OutputFormat.JSON)
    datasets = {
        name: _read_train_and_test(paths, target, test, group)
        for name, paths in paths_by_dataset.items()
    }
    with on_cluster(cluster), enable_checkpoints():
        results = [
            comparison.compare(
                specs, X, y, test=test_data, name=name, cv=_parse_cv(cv), repeats=repeats,
                groups=group, measure=measure, positive=positive, significance=significance,
                n_jobs=jobs, random_state=seed, probabilities=needs_probabilities,
                regression=is_numeric_target(y, regression), times=time_split,
            )
            for name, (X, y, test_data) in datasets.items()
        ]  # fmt: skip
        write_output(_format_comparisons(results, output_format))
        for path in outputs:
            if path.suffix.lower() == ".html":
                write_output(_render_html_report(results, curves, jobs), path)
            else:
                write_output(_format_comparisons(results, choose_format(None, path)), path)
    if all(
        len(dataset_result.failures) >= len(dataset_result.learners) for dataset_result in results
    ):
        raise ModelError(f"every learner failed: {results[0].failures[0].error}")


def _parse_cv(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text.lower()


def _group_dataset_paths(paths: Sequence[Path]) -> dict[str, list[Path]]:
    """Group `paths` by data set name. The Prolog files of one directory form one data set."""
    paths_by_dataset: dict[str, list[Path]] = {}
    for path in paths:
        dataset_path = path.parent if path.suffix.lower() in ILP_TASK_SUFFIXES else path
        paths_by_dataset.setdefault(str(dataset_path), []).append(path)
    names = [
        " ".join(path.name for path in dataset_paths) for dataset_paths in paths_by_dataset.values()
    ]
    return (
        dict(zip(names, paths_by_dataset.values(), strict=True))
        if len(set(names)) == len(names)
        else paths_by_dataset
    )


def _read_train_and_test(
    paths: list[Path], target: str | None, test: list[Path] | None, group: str | None
) -> tuple[Dataset, Labels, tuple[Dataset, Labels] | None]:
    """Return `(X, y, test_pair)`. Test examples without a background use the training one."""
    X, y = read_data(*paths, target=target)
    if not test:
        return X, y, None
    if group:
        raise DataError("--group has no use beside --test", fix="leave one out")
    if isinstance(X, Table):
        return X, y, split_target(read_table(*test, schema=(*X.attributes, y.attribute)))
    if is_database_examples(X) and not is_database(test[0]):
        test = [replace_examples(paths[0], test[0])]
    test_data, labels = read_data(*test, target=target)
    if (
        isinstance(X, Examples)
        and isinstance(test_data, Examples)
        and not find_defined_predicates(test_data.background)
    ):
        test_data = replace(test_data, background=X.background)
    return X, y, (test_data, labels)


def _format_comparisons(
    results: list[LearnerComparison], output_format: OutputFormat | None
) -> str:
    survey = Survey(results) if len(results) > 1 else None
    if output_format == OutputFormat.CSV:
        return format_records(
            [row for dataset_result in results for row in dataset_result.to_rows()], output_format
        )
    if output_format == OutputFormat.JSON:
        overall = {"overall": survey.to_rows(), "verdict": survey.verdict} if survey else {}
        comparisons = [dataset_result.to_dict() for dataset_result in results]
        return format_json(replace_non_finite({"comparisons": comparisons} | overall))
    parts = []
    for dataset_result in results:
        failures = "".join(f"{result}\n" for result in dataset_result.failures)
        parts += [
            f"{dataset_result.name}: {dataset_result.method_description}\n",
            format_numeric_table(*dataset_result.format_table()) + failures,
        ]
        if dataset_result is results[0]:
            parts.append(dataset_result.legend.replace(". p:", ".\np:") + "\n")
        parts.append("\n".join(dataset_result.verdict) + "\n")
    if survey:
        parts += [format_numeric_table(*survey.format_table()), "\n".join(survey.verdict) + "\n"]
    return "\n".join(parts)


def _render_html_report(
    results: list[LearnerComparison], with_curves: bool, jobs: int | None
) -> str:
    if not with_curves:
        return comparison_html(results, [])
    curves = []
    for dataset_result in results:
        plan = SplitPlan.from_cv(
            dataset_result.plan.data, TEST_FRACTION, CURVE_REPEATS, dataset_result.plan.seed
        )
        curves.append(
            compute_learning_curves(
                dataset_result.learners, plan, dataset_result.measure, n_jobs=jobs
            )
        )
    return comparison_html(results, curves)
