"""Read and print `attribute NAME = sum of orders.amount in the last 90 days.`"""

import re
from collections.abc import Iterable

from symml.errors import suggest_name
from symml.logic.blocks.statement_type import StatementType
from symml.logic.classifiers import Test
from symml.logic.clauses import Comments
from symml.logic.database_attributes import (
    AGE,
    FUNCTIONS,
    SHARE,
    VALUE,
    AggregateDeclaration,
    TableAggregate,
)
from symml.logic.syntax.ast_builder import AstBuilder, Node, SyntaxTree, get_node_type
from symml.logic.syntax.line_wrapping import WrappableLine
from symml.logic.syntax.literals import format_constant, format_symbol, quote, unquote
from symml.logic.syntax.term_printer import format_condition

PLAIN_NAME = re.compile(r"[^\W\d]\w*")
PATH_NAME = re.compile(r"\w+|'(?:[^'\\]|''|\\(?:x[0-9a-fA-F]+|[0-7]+)\\|\\.)*'")
EQUALITY_OPERATORS, ORDER_OPERATORS = ("=", "!="), ("<", "<=", ">", ">=")


def _read_declaration(
    builder: AstBuilder, node: SyntaxTree, comments: Comments
) -> AggregateDeclaration:
    _, name, function_node, path_node, window_node, filter_node, _ = node.children
    function = _read_function(builder, function_node) if function_node else VALUE
    path = tuple(
        unquote(text) if text.startswith("'") else text for text in PATH_NAME.findall(path_node)
    )
    window = _read_window(builder, window_node.children[0]) if window_node else 0
    tests = tuple(_read_test(builder, test) for test in filter_node.children) if filter_node else ()
    if function == SHARE and not tests:
        raise builder.make_error(
            path_node, "a share needs a condition", "add `where status = late`"
        )
    if function in (VALUE, AGE) and (window or tests):
        fix = "put a function such as `last of` or `days since last` before it"
        raise builder.make_error(path_node, "one value has no window or condition", fix)
    builder.aggregate_names.add(builder.read_symbol(name))
    return AggregateDeclaration(
        builder.read_symbol(name),
        TableAggregate(function, path, window, tests),
        span=builder.get_span(name),
        comments=builder.attach_inner_comments(comments, node),
    )


def _read_function(builder: AstBuilder, node: Node) -> str:
    function = " ".join(str(node).split())
    if function not in FUNCTIONS:
        fix = suggest_name(function, FUNCTIONS) or f"choose from {', '.join(FUNCTIONS)}"
        raise builder.make_error(node, f"there is no function `{function}`", fix)
    return function


def _read_window(builder: AstBuilder, node: Node) -> float:
    days = builder.read_constant(node)
    if isinstance(days, str) or not 0 < days < float("inf"):
        raise builder.make_error(
            node, "a window must be a positive number of days", "write: in the last 30 days"
        )
    return days


def _read_test(builder: AstBuilder, node: SyntaxTree) -> Test:
    name_node, operator, *operands = node.children
    name, is_negated = builder.read_symbol(name_node), str(operator).split().count("not") > 0
    if get_node_type(operator) == "MISSING":
        return Test(name, "missing", (), is_negated)
    if get_node_type(operator) == "IN":
        return Test(name, "in", tuple(map(builder.read_constant, operands[0].children)), is_negated)
    value = builder.read_constant(operands[0])
    allowed = EQUALITY_OPERATORS + (() if isinstance(value, str) else ORDER_OPERATORS)
    if operator not in allowed:
        cause = f"a row cannot be compared with {format_constant(value)} by {operator}"
        raise builder.make_error(operator, cause, f"use one of {' '.join(allowed)}")
    return Test(name, str(operator), (value,))


def format_path(path: Iterable[str]) -> str:
    return ".".join(name if PLAIN_NAME.fullmatch(name) else quote(name, "'") for name in path)


def format_aggregate(aggregate: TableAggregate) -> str:
    """Return the text that follows `=` in the declaration of `aggregate`."""
    parts = [aggregate.function, format_path(aggregate.path)]
    if aggregate.window:
        parts.append(f"in the last {format_constant(aggregate.window)} days")
    if aggregate.conditions:
        parts.append(f"where {' and '.join(map(format_condition, aggregate.conditions))}")
    return " ".join(parts).lstrip()


AGGREGATE_DECLARATION: StatementType[AggregateDeclaration] = StatementType(
    statement_class=AggregateDeclaration,
    readers={"aggregate_attribute": _read_declaration},
    printer=lambda item: WrappableLine(
        f"attribute {format_symbol(item.name)} = {format_aggregate(item.aggregate)}."
    ),
    examples={"DATABASE_ATTRIBUTE": "attribute spend = sum of orders.amount in the last 90 days."},
    list_defined=lambda item: [(item.name, 2)],
    contains_goals=False,
)
