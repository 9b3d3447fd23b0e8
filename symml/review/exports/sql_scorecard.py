"""A scorecard as one SELECT. A subquery adds a column of points for each rule."""

from collections.abc import Mapping, Sequence

from symml.logic.scorecards import EITHER, NEGATIVE, POSITIVE, ScoreRule, Threshold
from symml.logic.terms import Term
from symml.models.scorecard import ScorecardModel
from symml.review.exports.code_generator import SCORE, CodeGenerator
from symml.review.exports.outputs import list_output_names
from symml.review.exports.sql_expressions import (
    format_error,
    format_labels,
    format_literal,
    join_in_groups,
    quote_identifier,
)
from symml.review.exports.sql_select import format_case, format_outputs
from symml.review.exports.sql_translator import SqlGenerator
from symml.review.exports.sql_typed import TypedSqlGenerator

MAX_IDENTIFIER_BYTES = 63  # PostgreSQL truncates longer names


def format_scorecard_select(
    model: ScorecardModel, generator: SqlGenerator, source: str, prefix: str, probabilities: bool
) -> str:
    """Return the SELECT on the table expression `source`, without a WITH or a WHERE clause."""
    aliases = _choose_points_aliases(model.rules_, prefix)
    points_by_alias = dict(
        zip(aliases, map(generator.format_rule_points, model.rules_), strict=True)
    )
    points_select = format_subquery(points_by_alias, source, "points", generator)
    columns = [f"t.{alias}" for alias in aliases]
    expressions = _format_output_expressions(model, generator, columns, probabilities)
    names = (quote_identifier(prefix + name) for name in list_output_names(model, probabilities))
    return format_outputs(dict(zip(names, expressions, strict=True)), f"(\n{points_select})")


def _choose_points_aliases(rules: Sequence[ScoreRule], prefix: str) -> list[str]:
    """Return `points_RULE` for each rule, by index if some database would confuse the names."""
    names = [f"{prefix}points_{rule.name}" for rule in rules]
    if len({name.lower().encode()[:MAX_IDENTIFIER_BYTES] for name in names}) < len(names):
        names[1:] = [f"{prefix}points_{index}" for index in range(1, len(rules))]
    return list(map(quote_identifier, names))


def format_subquery(
    expressions_by_alias: Mapping[str, str], source: str, noun: str, generator: CodeGenerator
) -> str:
    """Return the query that adds `noun` columns to `source`, and fails if it has them already."""
    query = format_outputs(expressions_by_alias, source)
    if isinstance(generator, TypedSqlGenerator):  # its databases reject an ambiguous column
        return query
    return query + _format_collision_guard(next(iter(expressions_by_alias)), source, noun)


def _format_collision_guard(start_alias: str, source: str, noun: str) -> str:
    """Return a WHERE clause that fails if `source` has the `noun` columns that a subquery adds.

    SQLite and DuckDB would read those instead of the new ones. `start_alias` resolves to the column
    of `source` if there is one, and otherwise to the NULL in the enclosing query.
    """
    lookup = f"(SELECT {start_alias} FROM {source} AS s LIMIT 1)"
    existing = f"(SELECT {lookup} FROM (SELECT CAST(NULL AS INT) AS {start_alias}) AS n)"
    cause = format_literal(f"$ the table has {noun} columns already; export with --prefix: ")
    error = format_error(f"{cause} || CAST(e.points AS TEXT)")
    return (
        "-- Keeps every row, or stops if the table has these columns already.\n"
        f"WHERE (SELECT CASE WHEN e.points IS NOT NULL\n    THEN {error} END\n"
        f"  FROM (SELECT {existing} AS points) AS e) IS NULL\n"
    )


def _format_output_expressions(
    model: ScorecardModel, generator: SqlGenerator, columns: list[str], probabilities: bool
) -> list[str]:
    """Return the expression of each output, given the points `columns`."""
    block, is_typed = model.block, isinstance(generator, TypedSqlGenerator)
    score = f"({join_in_groups(' + ', columns)})"
    columns_by_rule = dict(zip(model.rules_[1:], columns[1:], strict=True))

    def format_formula(term: Term) -> str:
        return generator.format_formula(term, {SCORE: score})

    if not isinstance(outcome := block.outcome, Threshold):
        rule = _format_leading_rule(columns_by_rule, EITHER, is_typed)
        return [format_formula(outcome.build_formula(SCORE)), rule, score]
    conditions = [f"{score} >= {outcome.score}"]
    labels = format_labels([outcome.positive_label, outcome.negative_label], model.target_)
    rules = [_format_leading_rule(columns_by_rule, sign, is_typed) for sign in (POSITIVE, NEGATIVE)]
    formulas = model.build_probability_formulas(SCORE) if probabilities else []
    return [
        format_case(conditions, labels),
        format_case(conditions, rules),
        score,
        *map(format_formula, formulas),
    ]


def _format_leading_rule(
    columns_by_rule: Mapping[ScoreRule, str], direction: int, is_typed: bool
) -> str:
    """Return the name that `find_leading_rules` gives. SQLite has no GREATEST."""
    template = {POSITIVE: "{}", NEGATIVE: "-{}", EITHER: "ABS({})"}[direction]
    contenders = [
        (index, format_literal(rule.name), template.format(column))
        for index, (rule, column) in enumerate(columns_by_rule.items(), 1)
        if direction == EITHER or any(points * direction > 0 for points in rule.points_range)
    ]
    if not contenders:
        return "'start'"
    if is_typed:
        greatest = f"GREATEST(0, {', '.join(points for *_, points in contenders)})"
        arms = "".join(f" WHEN {points} THEN {name}" for _, name, points in contenders)
        return f"CASE {greatest} WHEN 0 THEN 'start'{arms} END"
    selects = [f"SELECT {index}, {name}, {points}" for index, name, points in contenders]
    candidates = join_in_groups(
        "\n        UNION ALL ",
        ["SELECT 0 AS n, 'start' AS name, 0 AS points", *selects],
        "SELECT * FROM ({}) AS u",
    )
    return f"(SELECT r.name FROM ({candidates})\n        AS r ORDER BY r.points DESC, r.n LIMIT 1)"
