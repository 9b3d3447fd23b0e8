"""The input and output types of a verifier, and the examples on which an export is run."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from symml.data.dataset import Dataset, get_row_names
from symml.data.frames import as_table
from symml.data.table import Table
from symml.errors import ModelError, QueryError
from symml.logic.schema import NUMBER
from symml.models.block_model import BlockModel
from symml.models.classifier import is_first_order
from symml.models.linear_equation import EquationModel, has_equations
from symml.models.protocol import DatasetReader, RuleModel
from symml.models.scorecard import ScorecardModel
from symml.review.analysis.model_evaluation import ModelEvaluation
from symml.review.definitions import ProgramIndex
from symml.review.exports.outputs import list_output_names
from symml.review.exports.unfolding import is_column
from symml.review.reports.natural_language import format_row
from symml.review.verification.boundary_rows import generate_boundary_rows
from symml.review.verification.equation_rows import generate_equation_rows
from symml.review.verification.raw_rows import RawRows, RowModel, describe_row, read_raw_rows
from symml.review.verification.runners import ConsumerAnswers

RAW_DATA_FIX = (
    "use the model's exact headers, plain numbers, ISO dates, and empty cells for missing"
)

type VerifiedModel = RuleModel | ScorecardModel | EquationModel


@dataclass(frozen=True)
class VerificationJob:
    """The `text` that `model` was exported as, with the options of `export`.

    With no `data`, the export is run on generated boundary rows.
    """

    text: str
    model: VerifiedModel
    data: Dataset | None
    table: str
    key: str
    probabilities: bool = False

    @property
    def output_names(self) -> list[str]:
        """The names of the values in each answer of a consumer."""
        return list_output_names(self.model, self.probabilities)

    @property
    def failure_fix(self) -> str:
        """The fix for a consumer that fails on the unconverted cells of `data`."""
        return "" if self.data is None else RAW_DATA_FIX


@dataclass(frozen=True)
class Consumer:
    """A program that runs an export. `find_obstacle` returns why it cannot run here, or ""."""

    name: str
    run: Callable[[], ConsumerAnswers]
    find_obstacle: Callable[[], str] = lambda: ""


@dataclass(frozen=True)
class VerificationPlan:
    """The `consumers` whose answers must equal the model's on `examples`.

    `format_example` takes an index in `examples`. `failure_fix` is shown if a consumer fails.
    """

    examples: Dataset
    consumers: list[Consumer]
    format_example: Callable[[int], str]
    failure_fix: str = ""


type Verifier = Callable[[VerificationJob], VerificationPlan]


def load_examples(job: VerificationJob, allow_observations: bool = False) -> Dataset:
    """Return `job.data` as the model reads it, or else boundary rows.

    Rules that read relations have no boundary rows. With `allow_observations`, the observations in
    the model's file are returned instead.
    """
    model = job.model
    if job.data is not None:
        return ModelEvaluation(model, job.data).X
    if has_equations(model):
        return generate_equation_rows(model)
    definitions = ProgramIndex(model.program)
    if isinstance(model, BlockModel) and not isinstance(model, DatasetReader):
        columns = {
            (attribute.name, 2) for attribute in model.schema_ if is_column(attribute, definitions)
        }
        reachable = definitions.find_reachable_predicates([(model.block.name, 2)])
        if {*filter(definitions.is_external, reachable)} <= columns:
            return _drop_undecidable_rows(model, generate_boundary_rows(model))
    if not (allow_observations and definitions.observations):
        cause = "these rules read relations, for which no rows can be generated"
        raise ModelError(cause, fix="give examples with --data")
    return definitions.observations


def plan_row_verification(
    job: VerificationJob,
    examples: Dataset,
    build_consumers: Callable[[RowModel, list[RawRows]], list[Consumer]],
) -> VerificationPlan:
    """Return the plan for consumers that take the unconverted cells of a table."""
    model = job.model
    if isinstance(model, BlockModel) or has_equations(model):
        if isinstance(examples, list) and not is_first_order(examples):
            examples = as_table(examples, model.schema_, model.required_names_)
        if isinstance(examples, Table):
            sources = read_raw_rows(model, examples, job.data, job.key)
            consumers = build_consumers(model, sources)
            row_formatter = partial(describe_row, sources)
            return VerificationPlan(examples, consumers, row_formatter, job.failure_fix)
    raise ModelError("this export can be verified only on a table", fix="verify it as prolog")


def format_example(examples: Dataset, index: int) -> str:
    """Return the name of the example at `index`, or its values if it is a row of a table."""
    if isinstance(examples, Table):
        return format_row(examples.row(index))
    names = get_row_names(examples)
    return f"row {index + 1}" if names is None else str(names[index])


def _drop_undecidable_rows(model: BlockModel, table: Table) -> Table:
    """Return `table` without the rows on which `model` raises, as for a division by zero."""
    try:
        model.predict(table)
    except QueryError:
        numbers = table.values[:, [attribute.kind == NUMBER for attribute in table.attributes]]
        has_zero = (numbers == 0).any(axis=1)
        if has_zero.any():
            return _drop_undecidable_rows(model, table[~has_zero])
        middle = len(table) // 2
        halves = (table[:middle], table[middle:]) if middle else ()
        parts = [_drop_undecidable_rows(model, half).values for half in halves]
        return Table(table.attributes, np.concatenate([table.values[:0], *parts]))
    return table
