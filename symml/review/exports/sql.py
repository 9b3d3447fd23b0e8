"""A model as one SELECT, which adds the columns `prediction` and `rule` to a table.

Relations become joins. One that the program does not define is a table of that name, whose columns
are its arguments in order.
"""

from collections import Counter

from symml.errors import ModelError
from symml.logic.clauses import Compare
from symml.logic.terms import Var
from symml.logic.unification import rename_variables
from symml.models.classifier import Classifier, compute_rule_probabilities
from symml.models.database_input import find_model_layout
from symml.models.directives import get_directive_value
from symml.models.linear_equation import EquationModel, has_equations
from symml.models.protocol import HasProgram, Model, RuleModel, get_required_attributes
from symml.models.scorecard import ScorecardModel
from symml.models.theory import Theory
from symml.progress import log_note
from symml.review.definitions import ProgramIndex
from symml.review.exports.equations import declare_columns, format_equation_select
from symml.review.exports.outputs import list_output_names
from symml.review.exports.sql_aggregates import ATTRIBUTES_VIEW, AttributeQuery
from symml.review.exports.sql_database import DatabaseSchema
from symml.review.exports.sql_dialects import get_dialect
from symml.review.exports.sql_expressions import format_labels, format_literal, quote_identifier
from symml.review.exports.sql_scorecard import format_scorecard_select
from symml.review.exports.sql_select import format_case, format_outputs, list_column_names
from symml.review.exports.sql_translator import SqlGenerator
from symml.review.exports.sql_typed import TypedAttributeQuery, TypedSqlGenerator
lazy from symml.review.exports.sql_transpiler import transpile_query

DEFAULT_TABLE, DEFAULT_KEY = "data", "id"


def format_sql(
    model: Classifier | ScorecardModel | Theory | EquationModel,
    table: str | None = None,
    key: str | None = None,
    prefix: str = "",
    probabilities: bool = False,
    dialect: str | None = None,
) -> str:
    """Return the query for `model`. The other parameters are as for `export`."""
    target = None if dialect is None else get_dialect(dialect)
    query = _format_query(model, table, key, prefix, probabilities, is_typed=bool(target))
    comments = "" if isinstance(model, Theory) else _format_unit_comments(model)
    return transpile_query(query, comments, target) if target else comments + query


def _format_query(
    model: Classifier | ScorecardModel | Theory | EquationModel,
    table: str | None,
    key: str | None,
    prefix: str,
    probabilities: bool,
    is_typed: bool,
) -> str:
    generator_class = TypedSqlGenerator if is_typed else SqlGenerator
    source, views = _build_source(model, table, TypedAttributeQuery if is_typed else AttributeQuery)
    if has_equations(model):
        generator = generator_class(declare_columns(model), model.schema_, "")
        select = format_equation_select(model, generator, source, prefix, probabilities)
        return _complete_query(model, generator, select, views)
    database = (
        DatabaseSchema(model) if get_directive_value(model.program, "keys") is not None else None
    )
    if database:
        source = quote_table(table or database.target_table)
        key = key or database.get_primary_key(database.target_table)[0]
    if isinstance(model, Theory):
        generator = generator_class(ProgramIndex(model.program), (), "")
        return _format_theory_query(model, generator, source, prefix, probabilities)
    schema = () if database else model.schema_
    generator = generator_class(
        ProgramIndex(model.program), schema, f"t.{quote_identifier(key or DEFAULT_KEY)}", database
    )
    if isinstance(model, ScorecardModel):
        select = format_scorecard_select(model, generator, source, prefix, probabilities)
    else:
        conditions = [generator.format_rule_condition(rule.body) for rule in model.rules_[:-1]]
        labels = format_labels([rule.label for rule in model.rules_], model.target_)
        select = _format_prediction_select(model, conditions, labels, source, prefix, probabilities)
    return _complete_query(model, generator, select, views)


def _build_source(
    model: Model, table: str | None, query_class: type[AttributeQuery]
) -> tuple[str, list[str]]:
    """Return the relation that has the model's columns, and any views that compute them."""
    if (layout := find_model_layout(model)) is None:
        return quote_table(table or DEFAULT_TABLE), []
    attributes = get_required_attributes(model)
    if isinstance(model, HasProgram) and get_directive_value(model.program, "keys") is not None:
        table, attributes = None, [attribute for attribute in attributes if attribute.definition]
    query = query_class(layout, table and quote_table(table))
    return ATTRIBUTES_VIEW, query.build_views(attributes)


def _complete_query(model: Model, generator: SqlGenerator, select: str, views: list[str]) -> str:
    """Return `select` with its WITH clause and the guard on unreadable values."""
    if collisions := find_case_collisions(model):
        log_note(f"only PostgreSQL can tell the columns {' and '.join(collisions)} apart")
    generator.views[:0] = views
    query = generator.format_with_clause() + select
    return query + generator.build_guard(get_required_attributes(model))


def quote_table(table: str) -> str:
    """Return `table` as quoted identifiers. Dots separate a database, a schema and a name."""
    parts = table.split(".")
    if len(parts) > 3 or not all(parts):
        fix = "write NAME, SCHEMA.NAME or DATABASE.SCHEMA.NAME"
        raise ModelError(f"table must be one to three names joined by dots, not {table!r}", fix=fix)
    return ".".join(map(quote_identifier, parts))


def _format_unit_comments(model: Model) -> str:
    """Return a comment line for each column that has a unit. `!r` escapes line breaks."""
    return "".join(
        f"-- {attribute.column!r} is in {attribute.unit!r}\n"
        for attribute in get_required_attributes(model)
        if attribute.recorded_unit
    )


def find_case_collisions(model: Model) -> list[str]:
    """Return the required column headers that differ from another one only in letter case."""
    attributes = get_required_attributes(model)
    counts = Counter(attribute.column.lower() for attribute in attributes)
    return [candidate.column for candidate in attributes if counts[candidate.column.lower()] > 1]


def _format_theory_query(
    theory: Theory, generator: SqlGenerator, source: str, prefix: str, probabilities: bool
) -> str:
    """Return the query for `theory`. The columns of `source` are the target's arguments."""
    if theory.predicate is None:
        raise ModelError("the theory has no target", fix="add `:- set(target, name/arity).`")
    column_names = list_column_names(theory.predicate[1])
    bindings = {Var(name): f"t.{name}" for name in column_names}
    conditions = []
    for clause in (rename_variables(rule.clause, 0) for rule in theory.rules_ if rule.clause):
        head_equalities = [
            Compare("=", *pair) for pair in zip(bindings, clause.head.args, strict=True)
        ]
        conjunctions = generator.unfold_body((*head_equalities, *clause.body))
        branches = generator.build_branches(conjunctions, bindings)
        conditions.append(generator.format_disjunction(branches))
    generator.views.append(f"symml_examples({', '.join(column_names)}) AS (SELECT * FROM {source})")
    labels = [format_literal("pos")] * len(conditions) + [format_literal("neg")]
    return generator.format_with_clause() + _format_prediction_select(
        theory, conditions, labels, "symml_examples", prefix, probabilities
    )


def _format_prediction_select(
    model: RuleModel,
    conditions: list[str],
    labels: list[str],
    source: str,
    prefix: str,
    probabilities: bool,
) -> str:
    """Return the SELECT for rules with `conditions` and the SQL literals `labels`."""
    results = [labels, [format_literal(rule.name) for rule in model.rules_]]
    if probabilities:
        columns = compute_rule_probabilities(model).T.tolist()
        results += [list(map(format_literal, column)) for column in columns]
    aliases = [
        quote_identifier(prefix + name) if prefix or index > 1 else name
        for index, name in enumerate(list_output_names(model, probabilities))
    ]
    expressions = (format_case(conditions, column) for column in results)
    return format_outputs(dict(zip(aliases, expressions, strict=True)), source)
