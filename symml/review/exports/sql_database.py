"""The mapping from relations to tables, for a classifier that was learned from a database.

Its relation `cars_shape(Key, Value)` is the key and the column `shape` of the table `cars`.
"""

from symml.data.relational.keys import NO_LINK
from symml.errors import ModelError
from symml.logic.clauses import Atom
from symml.logic.database_attributes import find_definitions
from symml.logic.schema import make_attribute_names
from symml.logic.terms import split_list
from symml.models.directives import get_directive_value
from symml.models.protocol import HasProgram
from symml.review.exports.sql_aggregates import ATTRIBUTES_VIEW
from symml.review.exports.sql_expressions import quote_identifier

PROLOG_FIX = "export it to prolog"


class DatabaseSchema:
    """The target table, primary keys and foreign keys that a model's directives record."""

    def __init__(self, model: HasProgram) -> None:
        declarations = [
            str(declaration)
            for declaration in split_list(get_directive_value(model.program, "keys") or "")[0]
        ]
        if link := next((text for text in declarations if "+" in text.partition("=")[2]), None):
            fix = f"{PROLOG_FIX}, or learn with a learner of tables"
            raise ModelError(f"SQL of relational rules cannot follow the key {link}", fix=fix)
        self.aggregate_names = set(find_definitions(model.program))
        self.target_table = str(get_directive_value(model.program, "target")).rpartition(".")[0]
        self.foreign_keys = dict(
            declaration.split("=", 1) for declaration in declarations if "=" in declaration
        )
        primary_key_parts = (
            declaration.rpartition(".") for declaration in declarations if "=" not in declaration
        )
        self.primary_keys = {table: key.split("+") for table, _, key in primary_key_parts}
        linked_tables = (
            column.rpartition(".")[0]
            for foreign_key in self.foreign_keys.items()
            for column in foreign_key
        )
        self.tables = sorted(
            {self.target_table, *self.primary_keys, *linked_tables} - {""}, key=len, reverse=True
        )

    def get_primary_key(self, table: str) -> list[str]:
        if table not in self.primary_keys:
            raise ModelError(
                f"SQL cannot refer to the rows of {table}, which has no key", fix=PROLOG_FIX
            )
        return self.primary_keys[table]

    def format_relation_query(self, atom: Atom) -> str:
        """Return a SELECT for the relation of `atom`, with the column name in lower case."""
        if atom.name in self.aggregate_names:
            key, value = map(
                quote_identifier, [self.get_primary_key(self.target_table)[0], atom.name]
            )
            return f"SELECT d.{key}, d.{value} FROM {ATTRIBUTES_VIEW} AS d"
        for table in self.tables:
            [prefix] = make_attribute_names([table])
            if atom.name == prefix or atom.name.startswith(f"{prefix}_"):
                columns = [
                    *self.get_primary_key(table),
                    *filter(None, [atom.name[len(prefix) + 1 :]]),
                ]
                self._validate_foreign_key(f"{table}.{columns[-1]}")
                select_list = ", ".join(f"d.{quote_identifier(column)}" for column in columns)
                return f"SELECT {select_list} FROM {quote_identifier(table)} AS d"
        cause = f"SQL export cannot determine which table has {atom.name}"
        raise ModelError(cause, atom.span, PROLOG_FIX)

    def _validate_foreign_key(self, column: str) -> None:
        table, _, key = self.foreign_keys.get(column, NO_LINK).rpartition(".")
        if table and self.primary_keys.get(table) != [key]:
            raise ModelError(
                f"{column} refers to a column that is not its table's key", fix=PROLOG_FIX
            )
