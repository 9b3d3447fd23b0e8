"""Translation of the typed query to a dialect, by rewriting its syntax tree in sqlglot."""

import re
from collections.abc import Sequence

from symml.errors import ModelError
from symml.review.exports.sql_aggregates import CUTOFF_PARAMETER
from symml.review.exports.sql_dialects import TSQL, Dialect
from symml.review.exports.sql_expressions import PADDING, TEST_DELIMITER
from symml.review.exports.sql_select import list_column_names

try:
    from sqlglot import ErrorLevel, Generator, exp, parse_one
except ModuleNotFoundError as error:
    raise ModelError("a dialect needs sqlglot", fix="pip install sqlglot") from error

COMPARISONS = exp.EQ, exp.NEQ, exp.LT, exp.LTE, exp.GT, exp.GTE, exp.In
TEXT_FUNCTIONS = exp.Concat, exp.DPipe, exp.Lower, exp.Replace, exp.Substring, exp.Trim
# sqlglot protects a literal's line breaks from indentation by replacing them with a sentinel.
SENTINEL_PREFIX = Generator.SENTINEL_LINE_BREAK[:-1]
AGGREGATE_ALIAS, RELATION_ALIAS = "s", re.compile(r"r\d+")  # as `SqlGenerator` names them
TEST_MACRO = "COLUMN_TEST"
UNCACHEABLE_TRUE = "RAND() >= 0"
DEFAULT_SQL_FIX = "export it with no --dialect, for SQLite, DuckDB or PostgreSQL"


def transpile_query(query: str, comments: str, dialect: Dialect) -> str:
    """Return `comments` and the typed `query` in `dialect`.

    Each distinct test is translated once: a tree repeats it for every leaf below it.
    """
    _validate_names(comments.splitlines(), dialect)
    parts = query.split(TEST_DELIMITER)
    test_indices = {test: index for index, test in enumerate(dict.fromkeys(parts[1::2]))}
    tests = [_transpile_test(test, dialect) for test in test_indices]
    parts[1::2] = [f"{TEST_MACRO}({test_indices[test]})" for test in parts[1::2]]
    tree = _parse_and_rewrite("".join(parts), dialect, tests)
    return f"{comments}{_generate_sql(tree, dialect, pretty=True)}\n"


def _transpile_test(test: str, dialect: Dialect) -> str:
    text = _generate_sql(_parse_and_rewrite(f"({test})", dialect, ()).this, dialect, pretty=False)
    return text.replace("\n", Generator.SENTINEL_LINE_BREAK)


def _parse_and_rewrite(text: str, dialect: Dialect, tests: Sequence[str]) -> exp.Expr:
    """Return the syntax tree of `text` for `dialect`. `TEST_MACRO` takes an index in `tests`."""
    tree = parse_one(text)
    _validate_names(_list_names(tree), dialect)
    _validate_views(tree, dialect)
    if dialect.exact_text != "x":
        _remove_collation_effects(tree, dialect)
    for node in reversed(list(tree.dfs())):  # operands first
        if isinstance(node, exp.Anonymous) and node.name == TEST_MACRO:
            node.replace(exp.Var(this=tests[int(node.expressions[0].name)]))
        elif (replacement := _rewrite_node(node, dialect)) is not node:
            node.replace(replacement)
    return tree


def _generate_sql(tree: exp.Expr, dialect: Dialect, pretty: bool) -> str:
    return tree.sql(
        dialect.name, copy=False, pretty=pretty, comments=False, unsupported_level=ErrorLevel.RAISE
    )


def _list_names(tree: exp.Expr) -> list[str]:
    return [identifier.name for identifier in tree.find_all(exp.Identifier)]


def _validate_names(names: Sequence[str], dialect: Dialect) -> None:
    for name in names:
        if match := re.search(f"{dialect.invalid_names}|{SENTINEL_PREFIX}", name):
            cause = f"{dialect.name} cannot quote {match[0]!r} in {name!r}"
            raise ModelError(cause, fix="rename it in the model and in the table")


def _validate_views(tree: exp.Expr, dialect: Dialect) -> None:
    """Raise `ModelError` for a relation that `dialect` cannot join. Its view names its columns."""
    for view in tree.find_all(exp.CTE):
        name = view.alias.partition(" #")[0]
        if any(table.name == view.alias for table in view.this.find_all(exp.Table)):
            raise ModelError(
                f"{dialect.name} cannot run the recursion in {name}", fix=DEFAULT_SQL_FIX
            )
        if view.alias_column_names and not dialect.has_relations:
            cause = f"the {dialect.name} dialect has no relations, and the rules read {name}"
            raise ModelError(cause, fix=DEFAULT_SQL_FIX)


def _remove_collation_effects(tree: exp.Expr, dialect: Dialect) -> None:
    """Rewrite each operation in which a collation would equate different texts."""
    if any(subquery.alias == AGGREGATE_ALIAS for subquery in tree.find_all(exp.Subquery)):
        cause = f"the {dialect.name} dialect has no aggregates of relations"
        raise ModelError(cause, fix=f"use the spark dialect, or {DEFAULT_SQL_FIX}")
    for query in tree.find_all(exp.Select, exp.Union):  # only an aggregate needs distinct rows
        query.set("distinct", None)
    for exists in tree.find_all(exp.Exists):  # MariaDB would reuse the result for `a` for `A`
        exists.this.where(UNCACHEABLE_TRUE, copy=False)
    for equality in list(tree.find_all(exp.EQ, exp.NEQ)):
        operands = list(equality.iter_expressions())
        if all(isinstance(operand, exp.Column) for operand in operands) and any(
            RELATION_ALIAS.fullmatch(operand.text("table")) for operand in operands
        ):
            equality.replace(_build_join_test(equality))
    for comparison in list(tree.find_all(*COMPARISONS)):
        _make_comparison_exact(comparison, dialect)


def _build_join_test(equality: exp.Expr) -> exp.Expr:
    """Return `equality` of two columns, which also compares their text unless they are numbers."""
    left, right = (operand.sql() for operand in equality.iter_expressions())
    is_same_text = f"CAST({left} AS TEXT) = CAST({right} AS TEXT)"
    test = f"({left} = {right} AND (NUMERIC_VALUE({left}) IS NOT NULL OR {is_same_text}))"
    return parse_one(test if isinstance(equality, exp.EQ) else f"(NOT {test})")


def _make_comparison_exact(comparison: exp.Expr, dialect: Dialect) -> None:
    """Make a comparison of text binary. In MySQL, one binary operand is enough."""
    if any(map(_is_text, comparison.iter_expressions())):
        operands = list(comparison.iter_expressions()) if dialect is TSQL else [comparison.this]
        for operand in operands:
            call = exp.Anonymous(this="EXACT_TEXT")
            operand.replace(call)
            call.append("expressions", operand if _is_text(operand) else exp.cast(operand, "text"))


def _is_text(node: exp.Expr) -> bool:
    match node.unnest():
        case exp.Case() as case:
            return any(_is_text(arm.args["true"]) for arm in case.args["ifs"])
        case exp.Cast() as cast:
            return cast.is_type("text")
        case other:
            return other.is_string or isinstance(other, TEXT_FUNCTIONS)


def _rewrite_node(node: exp.Expr, dialect: Dialect) -> exp.Expr:
    """Return what replaces `node`, or `node` itself after any change in place."""
    match node:
        case exp.Anonymous():
            return _expand_macro(node, dialect)
        case exp.Column() if node.name == CUTOFF_PARAMETER and not node.table:
            return exp.Var(this=dialect.cutoff)
        case exp.Literal(is_string=True):
            return _split_literal(node.name, dialect)
        case exp.Trim() if node.expression:  # MySQL would trim the characters as one string
            text = node.this
            for character in PADDING.replace(" ", ""):
                old, new = (_split_literal(part, dialect) for part in (character, " "))
                text = exp.Replace(this=text, expression=old, replacement=new)
            return exp.Trim(this=text)
        case exp.Trunc():  # Spark's cast to BIGINT would overflow at 2^63
            sign, size = exp.Sign(this=node.this.copy()), exp.Abs(this=node.this)
            return exp.Paren(this=sign * exp.Floor(this=size))
        case exp.CTE() if dialect.view_limit:
            node.this.limit(dialect.view_limit, copy=False)
        case exp.Values():  # MySQL would name each column after its first value
            names = list_column_names(len(node.expressions[0].expressions))
            node.args["alias"].set("columns", list(map(exp.to_identifier, names)))
        case exp.With():
            node.set("recursive", False)
        case exp.Identifier(this="rule"):  # a reserved word in SQL Server
            node.set("quoted", True)
    return _rewrite_for_tsql(node) if dialect is TSQL else node


def _rewrite_for_tsql(node: exp.Expr) -> exp.Expr:
    """SQL Server has no Boolean values, and its VARCHAR has only one code page."""
    match node:
        case exp.Coalesce(expressions=[exp.Boolean()]):
            return exp.Paren(this=exp.case().when(node.this, "1").else_("0").eq(1))
        case exp.Boolean(arg_key="true" | "default") | exp.Boolean(parent=exp.Alias()):
            return exp.Literal.number(int(node.this))
        case exp.Cast() if node.is_type("text"):
            node.set("to", exp.DataType.build("NVARCHAR(MAX)", dialect=TSQL.name))
        case exp.Round():
            node.set("decimals", exp.Literal.number(0))
    return node


def _split_literal(text: str, dialect: Dialect) -> exp.Expr:
    """Return a literal for `text`, or a concatenation if it has a special sequence."""
    parts = [
        exp.National(this=part) if dialect is TSQL else exp.Literal.string(part)
        for part in re.split(f"{dialect.literal_splits}|(?<={SENTINEL_PREFIX})", text)
    ]
    return parts[0] if len(parts) == 1 else exp.Anonymous(this="CONCAT", expressions=parts)


def _expand_macro(call: exp.Anonymous, dialect: Dialect) -> exp.Expr:
    templates = {
        "EPOCH_MICROSECONDS": dialect.epoch_microseconds,
        "NUMERIC_VALUE": dialect.numeric_value,
        "IS_NOT_NUMBER": dialect.is_not_number,
        "RAISE": dialect.raise_error,
        "ROW_ID": dialect.row_id,
        "EXACT_TEXT": dialect.exact_text,
    }
    if call.name not in templates:
        return call
    arguments = ", ".join(argument.sql(dialect.name) for argument in call.expressions)
    arguments = arguments.replace("\n", Generator.SENTINEL_LINE_BREAK)
    template = " ".join(templates[call.name].split())
    # A Var is written verbatim. sqlglot would change the meaning of some macros if it parsed them.
    return exp.Var(this=re.sub(r"\bx\b", lambda _: arguments, template))
