"""The implementation of `symml learn`."""

from pathlib import Path

lazy import numpy as np

from symml.cli.options import OutputFormat
lazy from symml.cli.output import format_json, format_rows, write_output
lazy from symml.cli.output_paths import check_model_output
lazy from symml.cli.scores import format_scores
lazy from symml.data.dataset import Dataset, Labels, count_rows, is_examples, select_rows
lazy from symml.data.readers import read_table
lazy from symml.data.relational.source_options import list_option_files
lazy from symml.errors import ModelError
lazy from symml.experiments.dask_backend import on_cluster
lazy from symml.experiments.scoring import Scores, compute_training_scores, cross_validate_scores
lazy from symml.learners.base.estimator import Estimator
lazy from symml.learners.default_learner import choose_default_spec, choose_fallback_spec
lazy from symml.learners.evaluation import (
    allow_integer_classes,
    check_task,
    extract_groups,
    extract_times,
    find_split_groups,
    fit_with_groups,
)
lazy from symml.learners.specs import from_spec
lazy from symml.loading import is_numeric_target, load_dataset
lazy from symml.logic.database_attributes import AggregateDeclaration
lazy from symml.measures.splits import assign_folds
lazy from symml.models.protocol import (
    DatasetReader,
    HasProgram,
    Predictor,
    SupportsScores,
    get_model,
)
lazy from symml.progress import log_note, track_progress

MAX_LINES_SHOWN = 200


def run_learn(
    data: list[Path],
    *,
    target: str | None,
    spec: str | None,
    cv: int | None,
    group: str | None,
    time_split: str | None,
    output: Path | None,
    regression: bool | None,
    cluster: str | None,
    output_format: OutputFormat | None,
) -> Estimator:
    """Run `symml learn`, and return the fitted estimator."""
    check_model_output(output, [*data, *list_option_files(data)], spec)
    learner, X, y = _build_learner_and_load_data(spec, data, target, regression)
    if time_split and (not cv or y is None):
        raise ModelError("--time-split needs --cv and a target", fix="give both, or leave it out")
    X, times = extract_times(X, time_split, group)
    X, groups = extract_groups(X, group)
    with on_cluster(cluster):
        model = learner.fit(X) if y is None else fit_with_groups(learner, X, y, groups)
        has_fallback = not spec and not is_examples(X)  # the check would import numba
        if has_fallback and (fallback_spec := choose_fallback_spec(model)):
            model = allow_integer_classes(from_spec(fallback_spec)).fit(X, y)
        scores = _compute_cv_scores(model.clone(), X, y, cv, groups, times) if cv else None
    if output:
        model.save(output)
        log_note(f"saved {output}")
    evaluation_method = f"{scores.get('folds', cv)}-fold cross-validated" if scores else "training"
    scores = scores or _compute_scores(model, X, y)
    if 0 in scores.get("recall", ()) and model.get_params().get("class_weight", "") is None:
        missed_class = scores["classes"][scores["recall"].index(0)]
        log_note(
            f"no {missed_class} row is recognised; if that class matters, set class_weight=balanced"
        )
    _write_model_summary(model, scores, evaluation_method, output_format)
    return model


def _build_learner_and_load_data(
    spec: str | None,
    paths: list[Path],
    target: str | None,
    regression: bool | None,
) -> tuple[Estimator, Dataset, Labels | None]:
    requested_learner: Estimator | None = from_spec(spec) if spec else None
    if requested_learner is not None and not isinstance(
        requested_learner, Predictor | DatasetReader
    ):
        fix = f"put a learner after it, as in pipeline({spec}, rules), or use `symml prepare`"
        raise ModelError(f"{spec} prepares data, and predicts nothing", fix=fix)
    X, y = load_dataset(requested_learner, paths, target)
    if regression is None:
        regression = y is not None and is_numeric_target(y)
        if (
            regression
            and target is None
            and requested_learner is not None
            and requested_learner.is_target_optional
        ):
            return requested_learner, read_table(*paths), None
    learner = from_spec(spec or choose_default_spec(X, y, regression), regression)
    check_task(learner, regression, spec)
    return allow_integer_classes(learner), X, y


def _compute_scores(model: Estimator, X: Dataset, y: Labels | None) -> Scores:
    if y is None:
        assert isinstance(model, SupportsScores)
        return dict(model.scores(X))
    assert isinstance(model, Predictor)
    return compute_training_scores(model, X, y)


def _compute_cv_scores(
    learner: Estimator,
    X: Dataset,
    y: Labels | None,
    cv: int,
    groups: np.ndarray | None,
    times: np.ndarray | None,
) -> Scores:
    if y is not None:
        return cross_validate_scores(learner, X, y, cv, groups, times)
    strata = np.zeros(count_rows(X), np.intp)
    folds = assign_folds(strata, cv, groups=find_split_groups(X, strata, groups))
    fold_scores = []
    for fold in track_progress(range(cv), "cross-validating"):
        train = select_rows(X, np.flatnonzero(folds != fold))
        test = select_rows(X, np.flatnonzero(folds == fold))
        fold_scores.append(_compute_scores(learner.clone().fit(train), test, None))
    scalar_names = [
        name for name, value in fold_scores[0].items() if isinstance(value, int | float)
    ]
    return {name: float(np.mean([scores[name] for scores in fold_scores])) for name in scalar_names}


def _list_declarations(model: Estimator) -> list[str]:
    """Return the declarations of the aggregates that the rules of `model` use."""
    text_model = get_model(model)
    if not isinstance(text_model, HasProgram):
        return []
    return [*map(str, text_model.program.find(AggregateDeclaration))]


def _write_model_summary(
    model: Estimator, scores: Scores, evaluation_method: str, output_format: OutputFormat | None
) -> None:
    lines = [*_list_declarations(model), *str(model).splitlines()]
    scalar_scores = [
        (f"{evaluation_method} {name}", value)
        for name, value in scores.items()
        if not isinstance(value, list)
    ]
    if output_format == OutputFormat.JSON:
        report = {"learner": repr(model), "model": lines, "measured": evaluation_method, **scores}
        write_output(format_json(report))
    elif output_format == OutputFormat.CSV:
        rows = [*(("model", line) for line in lines), *scalar_scores]
        write_output(format_rows(["item", "value"], rows, output_format))
    else:
        if (omitted_count := len(lines) - MAX_LINES_SHOWN) > 1:
            lines[MAX_LINES_SHOWN - 1 : -1] = [
                f"... and {omitted_count} more lines, which -o saves"
            ]
        scalar_text = "".join(
            f"{name}: {round(value, 4) if isinstance(value, float) else value}\n"
            for name, value in scalar_scores
        )
        is_predictive = "confusion" in scores or "rmse" in scores
        score_text = format_scores(scores, evaluation_method) if is_predictive else scalar_text
        write_output("\n".join(lines) + "\n\n" + score_text)
