"""The generators of the typed query, from which sqlglot writes each dialect.

Unlike the default query, it does not detect the database at run time, and it assumes that a number
is in a numeric column. It calls the macros that `sql_dialects.Dialect` lists.
"""

from collections.abc import Sequence

from symml.errors import ModelError
from symml.logic.classifiers import Test
from symml.logic.schema import DATE, NUMBER, Attribute
from symml.review.exports import sql_dates
from symml.review.exports.sql_aggregates import AttributeQuery
from symml.review.exports.sql_expressions import (
    NUMBER_UPPER_BOUND,
    TEST_DELIMITER,
    format_cell,
    format_column,
    format_marker_exclusion,
    format_test,
    format_unreadable_message,
    quote_identifier,
)
from symml.review.exports.sql_translator import SqlGenerator

CUTOFF_ERROR = "RAISE('the cutoff is not set, or is not an ISO date')"


class TypedSqlGenerator(SqlGenerator):
    def build_guard(self, attributes: Sequence[Attribute]) -> str:
        arms = [
            _format_guard_arm(attribute)
            for attribute in attributes
            if attribute.is_ordered and attribute.name in self.columns
        ]
        return f"WHERE CASE {' '.join(arms)} END IS NULL" if arms else ""

    def format_test(self, test: Test) -> str:
        text = format_test(test, self.columns[test.attribute], is_typed=True)
        return f"{TEST_DELIMITER}{text}{TEST_DELIMITER}"

    def format_cell(self, attribute: Attribute) -> str:
        return format_cell(attribute, is_typed=True)

    def format_date_comparison(self, operator: str, left: str, right: str) -> str:
        return sql_dates.build_typed_comparison(left, operator, [right])

    def format_seconds(self, date: str) -> str:
        return f"CAST(FLOOR({_format_seconds(date)}) AS FLOAT8)"


class TypedAttributeQuery(AttributeQuery):
    """Converts each time where it is used, and needs no view to be materialized."""

    def _format_base_views(self) -> list[str]:
        entity = self.layout.entity
        if not (key := self.layout.get_primary_key(entity)):
            cause = f"a dialect cannot refer to the rows of {entity}, which has no key"
            raise ModelError(cause, fix="learn with --key TABLE.COLUMN")
        columns = [f"t.{quote_identifier(name)}" for name in key]
        columns += ["t.symml_cutoff_text"] if self.layout.cutoff else []
        select = f"SELECT ROW_ID({', '.join(columns)}) AS symml_example, t.*"
        return [f"symml_examples AS ({select} FROM (SELECT {self.example_source}) AS t)"]

    def _format_test(self, test: Test, attribute: Attribute) -> str:
        text = format_test(test, attribute, is_typed=True)
        if attribute.kind != NUMBER:
            return text
        return f"CASE {_format_guard_arm(attribute)} END IS NULL AND {text}"

    def _read_cutoff(self) -> tuple[str, str]:
        return f"COALESCE({_format_seconds('t.symml_cutoff_text')}, {CUTOFF_ERROR})", ""

    def _read_time(self, table: str, column: str) -> tuple[str, str]:
        attribute = Attribute(column, DATE)
        error = f"RAISE({format_unreadable_message(attribute)})"
        fallback = f"CASE WHEN {format_marker_exclusion(attribute)} THEN {error} END"
        return f"COALESCE({_format_seconds(format_column(attribute))}, {fallback})", ""


def _format_seconds(date: str) -> str:
    return f"CAST({sql_dates.build_epoch_microseconds(date)} AS FLOAT8) / 1000000"


def _format_guard_arm(attribute: Attribute) -> str:
    """Return a CASE arm that raises an error at a number or a date that cannot be read."""
    column, is_present = format_column(attribute), format_marker_exclusion(attribute)
    if attribute.kind == DATE:
        has_date_length = sql_dates.build_presence_test(column)
        is_null = f"{sql_dates.build_epoch_microseconds(column)} IS NULL"
        is_unreadable = f"({is_null} OR NOT {has_date_length}) AND {is_present}"
    else:
        is_infinite = f"{format_cell(attribute)} >= {NUMBER_UPPER_BOUND} AND {is_present}"
        is_unreadable = f"IS_NOT_NUMBER({column}) OR {is_infinite}"
    return f"WHEN {is_unreadable} THEN RAISE({format_unreadable_message(attribute)})"
