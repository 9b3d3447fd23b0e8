"""Verification of an export by running it and its model on the same rows."""

from dataclasses import dataclass, field
from typing import SupportsFloat

from symml.data.dataset import Dataset
from symml.data.frames import as_table
from symml.errors import ModelError
from symml.loading import resolve_dataset
from symml.logic.schema import format_category
from symml.logic.terms import Constant
from symml.models.database_input import find_model_layout
from symml.models.linear_equation import has_equations
from symml.models.protocol import (
    Model,
    RuleModel,
    SupportsProba,
    get_model,
    get_schema,
    is_regressor,
)
from symml.models.scorecard import ScorecardModel
from symml.progress import track_progress
from symml.review.exports import export
from symml.review.exports.registry import EXPORTERS
from symml.review.exports.sql import DEFAULT_KEY, DEFAULT_TABLE
from symml.review.verification.plan import (
    Consumer,
    VerificationJob,
    VerificationPlan,
    VerifiedModel,
    Verifier,
)

PROBABILITY_TOLERANCE = 1e-12  # also for scores, which differ by 1 or more
EQUATION_TOLERANCE = 1e-9  # sums of floats depend on their order; relative to the largest result


@dataclass(frozen=True)
class VerificationResult:
    """The result of running an export in one consumer.

    Attributes
    ----------
    consumer : str
        The program that ran the export, such as "SQLite".
    row_count : int
        The number of rows that were compared.
    mismatches : list of str
        A description of each row whose outputs differ from the model's.
    skip_reason : str
        Why the consumer was not run, or "" if it was.
    outputs : str
        What was compared, such as "class and rule".
    """

    consumer: str
    row_count: int = 0
    mismatches: list[str] = field(default_factory=list)
    skip_reason: str = ""
    outputs: str = "class and rule"

    def __str__(self) -> str:
        if self.skip_reason:
            return f"{self.consumer} was not run: {self.skip_reason}"
        if not self.mismatches:
            return f"verified in {self.consumer}: same {self.outputs} on {self.row_count:,} rows"
        summary = f"{self.consumer} differs on {len(self.mismatches):,} of {self.row_count:,} rows"
        return "\n    ".join([summary, *self.mismatches[:3]])


def verify(
    model: Model,
    to: str,
    data: Dataset | None = None,
    *,
    table: str | None = None,
    key: str | None = None,
    prefix: str = "",
    probabilities: bool = False,
) -> list[VerificationResult]:
    """Run an export in each installed consumer, and compare its predictions with the model's.

    Parameters
    ----------
    model : fitted estimator, Classifier, ScorecardModel or Theory
        A model that consists of rules.
    to : {"sql", "prolog", "python", "pmml"}
        The export format.
    data : path, list of paths or dataset, default=None
        The examples to compare on. The export receives the raw cells, while symml parses them as
        `predict` does. By default, rows are generated around each rule's thresholds. Rules over
        relations require `data`.
    table : str, default=None
        The table that the SQL query reads, as for `export`.
    key : str, default=None
        The column that `this` refers to, as for `export`.
    prefix : str, default=""
        The prefix of the added SQL columns, as for `export`.
    probabilities : bool, default=False
        Whether to export the class probabilities, and compare them too.

    Returns
    -------
    list of VerificationResult
        One result per consumer, including the skipped ones.

    Raises
    ------
    ModelError
        If the model or format cannot be verified, no consumer is installed, or a consumer fails.

    Examples
    --------
    >>> import symml
    >>> model = symml.Classifier.parse("classifier c { r1: if age > 30 then low. otherwise high. }")
    >>> [(result.consumer, result.mismatches) for result in symml.verify(model, "python")]
    [('Python', [])]
    """
    _find_verifier(model, to)  # raises before the export is generated
    content = export(model, to, table, key=key, prefix=prefix, probabilities=probabilities)
    return verify_text(content, model, to, data, table, key, probabilities)


def verify_text(
    content: str | bytes,
    model: Model,
    to: str,
    data: Dataset | None,
    table: str | None,
    key: str | None,
    probabilities: bool = False,
) -> list[VerificationResult]:
    """Run `verify` on `content`, which was exported from `model` with these options."""
    rule_model, verifier = _find_verifier(model, to)
    text = content if isinstance(content, str) else content.decode()
    if to != "sql" and data is not None and find_model_layout(rule_model):
        data = as_table(resolve_dataset(rule_model, data)[0], get_schema(rule_model))
    job = VerificationJob(
        text, rule_model, data, table or DEFAULT_TABLE, key or DEFAULT_KEY, probabilities
    )
    plan = verifier(job)
    expected = _compute_expected_answers(job, plan.examples)
    results = [
        _run_consumer(consumer, plan, job, expected)
        for consumer in track_progress(plan.consumers, "verifying")
    ]
    if all(result.skip_reason for result in results):
        raise ModelError("there is nothing here to run this export", fix=results[0].skip_reason)
    return results


def _find_verifier(model: Model, format_name: str) -> tuple[VerifiedModel, Verifier]:
    """Return the rules of `model` and the format's verifier, or raise `ModelError`."""
    model = get_model(model)
    loaders = {
        exporter.name: exporter.load_verifier for exporter in EXPORTERS if exporter.load_verifier
    }
    if format_name not in loaders or not (
        isinstance(model, RuleModel | ScorecardModel) or has_equations(model)
    ):
        fix = f"export a classifier, a scorecard, a theory or a regression to {', '.join(loaders)}"
        raise ModelError("only an export that decides rows can be verified", fix=fix)
    return model, loaders[format_name]()


def _compute_expected_answers(job: VerificationJob, examples: Dataset) -> list[tuple]:
    """Return the model's own outputs for each example, in the order of `job.output_names`."""
    decisions = job.model.decide(examples)
    columns = [decisions.prediction, *([decisions.rule] if "rule" in job.output_names else [])]
    columns += [] if decisions.score is None else [decisions.score]
    if job.probabilities and isinstance(job.model, SupportsProba):
        columns += list(job.model.predict_proba(examples).T)
    return list(zip(*(column.tolist() for column in columns), strict=True))


def _run_consumer(
    consumer: Consumer, plan: VerificationPlan, job: VerificationJob, expected: list[tuple]
) -> VerificationResult:
    """Run the export in `consumer`, and compare its answers with the `expected` ones."""
    name = consumer.name
    if obstacle := consumer.find_obstacle():
        return VerificationResult(name, skip_reason=obstacle)
    try:
        answers = consumer.run()
    except Exception as error:  # each consumer has its own exception types
        cause = f"{name} could not run the export: {error}"
        raise ModelError(cause, fix=plan.failure_fix) from error
    if len(answers) != len(expected):
        raise ModelError(f"{name} gave {len(answers)} answers for {len(expected)} rows")
    names, tolerances = job.output_names, _list_tolerances(job, expected)
    mismatches = [
        f"{plan.format_example(index)}: symml gives {_format_answer(answer, names)}, "
        f"and {name} {_format_answer(answers[index], names)}"
        for index, answer in enumerate(expected)
        if not all(map(_is_same_output, answer, answers[index], tolerances, strict=True))
    ]
    return VerificationResult(name, len(expected), mismatches, outputs=_describe_outputs(job))


def _list_tolerances(job: VerificationJob, expected: list[tuple]) -> list[float | None]:
    """Return the allowed difference in each output, or None for a label or a rule's name."""
    output_count = len(job.output_names)
    if not has_equations(job.model):
        return [None, None, *[PROBABILITY_TOLERANCE] * (output_count - 2)]
    if is_regressor(job.model):
        return [EQUATION_TOLERANCE * max((abs(answer[0]) for answer in expected), default=0)]
    return [None, *[EQUATION_TOLERANCE] * (output_count - 1)]


def _is_same_output(expected: Constant, actual: object, tolerance: float | None) -> bool:
    if tolerance is None:
        return is_same_label(expected, actual)
    if not isinstance(actual, str | SupportsFloat) or actual == "":
        return False
    return abs(float(actual) - float(expected)) <= tolerance


def _format_answer(answer: tuple[object, ...], names: list[str]) -> str:
    details = dict(zip(names[1:], answer[1:], strict=True))
    text = f"{answer[0]} by {details.pop('rule')}" if "rule" in details else str(answer[0])
    detail_text = ", ".join(f"{name} {value}" for name, value in details.items())
    return f"{text} ({detail_text})" if details else text


def _describe_outputs(job: VerificationJob) -> str:
    words = ["class", "rule"]
    if has_equations(job.model):
        return "prediction and probabilities" if job.probabilities else "prediction"
    if isinstance(job.model, ScorecardModel):
        words = ["prediction", "rule", "score"]
    words += ["probabilities"] if job.probabilities else []
    return f"{', '.join(words[:-1])} and {words[-1]}"


def is_same_label(label: Constant, actual: object) -> bool:
    """Return whether a consumer's output `actual`, which may be text, equals `label`."""
    if isinstance(label, bool):
        return str(actual).lower() in (("true", "t", "1") if label else ("false", "f", "0"))
    if isinstance(label, str) or actual is None:
        return label == format_category(actual) and actual is not None
    try:
        return isinstance(actual, str | SupportsFloat) and float(actual) == float(label)
    except ValueError:
        return False
