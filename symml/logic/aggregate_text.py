"""The English description of an attribute that is computed from a database."""

from symml.logic.classifiers import Test
from symml.logic.database_attributes import (
    AGE,
    COUNT,
    LAST,
    MAX,
    MEAN,
    MIN,
    SHARE,
    SINCE_FIRST,
    SINCE_LAST,
    SUM,
    VALUE,
    AttributeDefinition,
)

TEMPLATES = {
    VALUE: "{cells}",
    AGE: "days since {cells}",
    LAST: "last {cells}",
    SUM: "total {cells}",
    MEAN: "mean {cells}",
    MIN: "least {cells}",
    MAX: "greatest {cells}",
    COUNT: "number of {dated_rows}",
    SHARE: "share of {dated_rows}",
    SINCE_FIRST: "days since the first of {dated_rows}",
    SINCE_LAST: "days since the last of {dated_rows}",
}
OPERATOR_WORDS = {"=": "is", "!=": "is not", "in": "is one of", "missing": "is missing"}
NEGATED_WORDS = {"in": "is none of", "missing": "is known"}


def describe_definition(definition: AttributeDefinition) -> str:
    """Return a phrase such as "total amount of orders in the last 90 days"."""
    aggregate, (joins, column) = definition.aggregate, definition.resolve_path()
    tables = [join.name.replace("_", " ") for join in reversed(joins)]
    rows = " of ".join(tables)
    text = TEMPLATES[aggregate.function].format(
        cells=" of ".join([column, *tables]), dated_rows=f"{rows} by {column}" if column else rows
    )
    if aggregate.window:
        text += f" in the last {aggregate.window:g} days"
    if aggregate.conditions:
        text += f" where {' and '.join(map(_describe_test, aggregate.conditions))}"
    return text


def _describe_test(test: Test) -> str:
    words = (NEGATED_WORDS if test.negated else OPERATOR_WORDS).get(test.op, test.op)
    return f"{test.attribute} {words} {', '.join(map(str, test.values))}".rstrip()
