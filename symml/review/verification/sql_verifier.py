"""The verifier of the SQL export, which runs the query in each database that is installed."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from symml.data.dataset import is_database_examples, is_examples
from symml.data.relational.examples import Examples
from symml.engine.knowledge_base import KnowledgeBase
from symml.errors import ModelError
from symml.loading import resolve_dataset
from symml.logic.clauses import Atom
from symml.logic.database_layout import DatabaseLayout
from symml.logic.schema import format_category
from symml.logic.terms import Var
from symml.models.database_input import find_model_layout
from symml.models.linear_equation import has_equations
from symml.progress import log_note
from symml.review.definitions import ProgramIndex
from symml.review.exports.sql import DEFAULT_TABLE, find_case_collisions, quote_table
from symml.review.verification import runners
from symml.review.verification.database_rows import run_on_database
from symml.review.verification.plan import (
    Consumer,
    VerificationJob,
    VerificationPlan,
    format_example,
    load_examples,
    plan_row_verification,
)
from symml.review.verification.raw_rows import DOUBLE, RawRows, RowModel
from symml.review.verification.runners import (
    POSTGRES_ENVIRONMENT_VARIABLE,
    QUERY_RUNNERS,
    ConsumerAnswers,
    QueryRunner,
    SqlColumn,
    SqlTables,
)

ROW_NUMBER_COLUMN = "symml row"


def plan_sql_verification(job: VerificationJob) -> VerificationPlan:
    """Return the plan that runs the query on a table's rows, or on a theory's relations."""

    def build_row_consumers(model: RowModel, sources: list[RawRows]) -> list[Consumer]:
        if markers := {*source.list_number_markers() for source in sources}:
            log_note(
                f"among numbers, {', '.join(sorted(markers))} is loaded as NULL in DuckDB and "
                "PostgreSQL; load your table likewise"
            )
        return _build_consumers(job, partial(_run_on_rows, job, sources))

    if layout := find_model_layout(job.model):
        return _plan_database_verification(job, layout)
    examples = load_examples(job)
    if not (is_examples(examples) and examples.has_boolean_labels):
        return plan_row_verification(job, examples, build_row_consumers)
    run = partial(_run_on_atoms, job, examples, _build_fact_tables(job, examples))
    consumers = _build_consumers(job, run)
    return VerificationPlan(examples, consumers, partial(format_example, examples), job.failure_fix)


def _plan_database_verification(job: VerificationJob, layout: DatabaseLayout) -> VerificationPlan:
    examples = None if job.data is None else resolve_dataset(job.model, job.data)[0]
    if not is_database_examples(examples):
        fix = "give --data DATABASE, and its --examples or --cutoff"
        raise ModelError("this query can be verified only on a database's aggregates", fix=fix)

    def run(run_query: QueryRunner) -> ConsumerAnswers:
        rows = run_on_database(job.text, layout, quote_table(job.table), examples, run_query)
        return [tuple(row[-len(job.output_names) :]) for row in rows]

    consumers = _build_consumers(replace(job, table=DEFAULT_TABLE), run)
    return VerificationPlan(examples, consumers, partial(format_example, examples))


def _build_consumers(
    job: VerificationJob, run: Callable[[QueryRunner], ConsumerAnswers]
) -> list[Consumer]:
    return [
        Consumer(name, partial(run, run_query), partial(_find_obstacle, name, job))
        for name, run_query in QUERY_RUNNERS.items()
    ]


def _find_obstacle(database_name: str, job: VerificationJob) -> str:
    """Return why the database cannot run the query, or ""."""
    if database_name != "PostgreSQL" and (collisions := find_case_collisions(job.model)):
        return f"it cannot tell the columns {' and '.join(collisions)} apart"
    return _find_missing_dependency(database_name) or _find_table_obstacle(database_name, job.table)


def _find_missing_dependency(database_name: str) -> str:
    match database_name:
        case "DuckDB":
            return runners.find_missing_package("duckdb")
        case "PostgreSQL" if not os.environ.get(POSTGRES_ENVIRONMENT_VARIABLE):
            return f"set {POSTGRES_ENVIRONMENT_VARIABLE} to a connection string"
        case "PostgreSQL":
            return runners.find_missing_program("psql")
    return ""


def _find_table_obstacle(database_name: str, table: str) -> str:
    """Return why the database cannot create a scratch table named `table`, or ""."""
    try:
        if "." in table:
            QUERY_RUNNERS[database_name]("SELECT 1", {table: [("a", "TEXT", ["a"])]})
    except Exception as error:  # each database has its own exception types
        return f"it could not create the table {table}: {str(error).splitlines()[0]}"
    return ""


def _run_on_rows(
    job: VerificationJob, sources: list[RawRows], run_query: QueryRunner
) -> ConsumerAnswers:
    answers: ConsumerAnswers = []
    output_count = len(job.output_names)
    for source in sources:
        row_numbers = ROW_NUMBER_COLUMN, "INTEGER", range(source.row_count)
        rows = run_query(job.text, {job.table: [row_numbers, *source.build_sql_columns()]})
        answers += [tuple(row[-output_count:]) for row in rows]
    return answers


def _run_on_atoms(
    job: VerificationJob, examples: Examples, tables: SqlTables, run_query: QueryRunner
) -> ConsumerAnswers:
    arity = examples.predicate[1]
    answers = {_build_key(row[:arity]): tuple(row[arity:]) for row in run_query(job.text, tables)}
    return [answers[_build_key(arguments)] for arguments in examples.rows]


def _build_key(arguments: Sequence[object]) -> tuple[str, ...]:
    """Return a key that is the same whether a database returns 1, 1.0 or "1"."""
    return tuple(format_category(argument).removesuffix(".0") for argument in arguments)


def _build_fact_tables(job: VerificationJob, examples: Examples) -> SqlTables:
    """Return a table of `examples`, and one for each background relation that the rules call."""
    assert not has_equations(job.model)
    definitions = ProgramIndex(job.model.program)
    background = KnowledgeBase(examples.background)
    background_predicates = ProgramIndex(examples.background).defined_predicates
    tables = {job.table: _build_columns(examples.rows, examples.predicate[1])}
    for name, arity in filter(definitions.is_external, definitions.first_calls):
        goal = Atom(name, tuple(Var(f"A{index}") for index in range(arity)))
        rows = background.query(goal).rows() if goal.predicate in background_predicates else []
        tables[name] = _build_columns(rows, arity)
    return tables


def _build_columns(rows: Sequence[Sequence[object]], column_count: int) -> list[SqlColumn]:
    columns: list[SqlColumn] = []
    for index in range(column_count):
        values = [row[index] for row in rows]
        if values and all(isinstance(value, int | float | None) for value in values):
            columns.append((f"c{index}", DOUBLE, values))
        else:
            texts = [None if value is None else str(value) for value in values]
            columns.append((f"c{index}", "TEXT", texts))
    return columns
