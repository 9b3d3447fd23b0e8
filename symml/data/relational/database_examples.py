"""Examples that are rows of a database, each seen as of its cutoff."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from symml.data.relational.aggregation import Aggregator
from symml.data.relational.candidates import CandidateBuilder
from symml.data.relational.columns import Column, DatabaseTables
from symml.data.relational.keys import ColumnReference, DatabaseKeys
from symml.data.relational.row_sets import DatabaseView
from symml.data.table import RowIndex, Table
from symml.data.targets import Target
from symml.errors import DataError, suggest_name
from symml.logic.database_attributes import TableAggregate, find_layout
from symml.logic.database_layout import DatabaseLayout
from symml.logic.program import Program
from symml.logic.schema import DATE, NUMBER, Attribute
from symml.logic.terms import Constant
lazy from symml.data.relational.examples import Examples
lazy from symml.data.relational.first_order import build_first_order_examples
lazy from symml.data.relational.provenance import iter_statements


@dataclass(frozen=True, eq=False)
class Database:
    """Related tables, without the values of the target.

    `target` is set if the examples are the rows of its table, and not listed in another.
    `aggregates` are the attributes that the user declared, by name.
    """

    tables: DatabaseTables
    keys: DatabaseKeys
    layout: DatabaseLayout
    target: ColumnReference | None = None
    aggregates: Mapping[str, TableAggregate] = field(default_factory=dict)


@dataclass(frozen=True, eq=False, repr=False)
class DatabaseExamples:
    """Entities of a database, each with a cutoff. `read_data` returns them.

    A learner takes them as a table of aggregates, and a model computes those that it declares.
    Indexing selects examples.

    Parameters
    ----------
    database : Database
        The tables, and their `layout`: the entity table, the keys and the time columns.
    rows : ndarray of shape (example_count,)
        The index of each example's row in the entity table.
    cutoffs : ndarray of shape (example_count,)
        Seconds since 1970, or infinity if there is no cutoff.
    columns : dict
        The columns of the table that lists the examples, by header.
    target : Target, default=None
        The labels, if there are any.

    Examples
    --------
    >>> import symml
    >>> shops = {"shop_id": [1, 2], "closed": ["no", "yes"]}
    >>> sales = {"shop_id": [1, 1, 2], "amount": [5, 7, 1]}
    >>> X, y = symml.read_data({"shops": shops, "sales": sales}, target="shops.closed")
    >>> X.to_table().row(0)["sum_sales_amount"]
    12
    """

    database: Database
    rows: np.ndarray
    cutoffs: np.ndarray
    columns: dict[str, Column]
    target: Target | None = None
    _candidates: list[Table] = field(default_factory=list, init=False)  # caches one table

    def __len__(self) -> int:
        return len(self.rows)

    def __repr__(self) -> str:
        return f"<{len(self)} examples of {self.database.layout.entity}>"

    def __getitem__(self, selection: RowIndex) -> DatabaseExamples:
        """Return the examples selected by an index, a slice, a mask or an index array."""
        indices = np.atleast_1d(np.arange(len(self))[selection])
        selected = replace(
            self,
            rows=self.rows[indices],
            cutoffs=self.cutoffs[indices],
            columns={name: column.select_rows(indices) for name, column in self.columns.items()},
            target=None if self.target is None else self.target[indices],
        )
        selected._candidates.extend(table[indices] for table in self._candidates)
        return selected

    @property
    def has_cutoff(self) -> bool:
        """Whether the examples see only the rows before their cutoffs."""
        return bool(self.database.layout.cutoff)

    @property
    def has_several_cutoffs(self) -> bool:
        """Whether the examples differ in their cutoffs, so that they can be split by time."""
        return bool((self.cutoffs != self.cutoffs[:1]).any())

    @property
    def is_first_order(self) -> bool:
        """Whether the examples are the rows of a table, and all see the same facts."""
        return self.database.target is not None and not self.has_cutoff

    def to_table(
        self,
        schema: Sequence[Attribute] | None = None,
        required_names: Collection[str] | None = None,
    ) -> Table:
        """Compute attributes of the examples.

        Parameters
        ----------
        schema : sequence of Attribute, optional
            A model's `schema_`. By default, every candidate that a learner is offered.
        required_names : collection of str, optional
            The attributes of `schema` to compute. The others may be left missing.

        Returns
        -------
        Table
            A row for each example.
        """
        if schema is None and not self._candidates:
            builder = CandidateBuilder(Aggregator(self.build_view()))
            target_name = "" if self.target is None else self.target.attribute.name
            self._candidates.append(builder.build_table(self.database.aggregates, target_name))
        if schema is None or (self._candidates and tuple(schema) == self._candidates[0].attributes):
            return self._candidates[0]
        return Aggregator(self.build_view(find_layout(schema))).compute_table(
            schema, required_names
        )

    def build_view(self, layout: DatabaseLayout | None = None) -> DatabaseView:
        """Return what the examples see under `layout`, which by default is the database's."""
        database_layout = self.database.layout
        layout = layout or database_layout
        if layout.entity.lower() != database_layout.entity.lower():
            raise DataError(f"the model is about {layout.entity}, not {database_layout.entity}")
        if bool(layout.cutoff) != self.has_cutoff:
            cause = f"the model was learned with{'' if layout.cutoff else 'out'} a cutoff"
            raise DataError(cause, fix="read the examples in the same way")
        return DatabaseView(self.database.tables, layout, self.rows, self.cutoffs)

    def list_ids(self) -> list[str]:
        """Return the display name of each example.

        Returns
        -------
        list of str
            The key of each entity and, if the examples differ in it, ` at ` and the cutoff.
        """
        return [*map(str, self.list_names())]

    def list_names(self) -> list[Constant]:
        """Return the constant that stands for each example in a knowledge base."""
        columns = [column.to_cells() for column in self.select_key_columns().values()]
        names: list[Any] = columns[0]
        if len(columns) > 1:
            names = ["+".join(map(str, row)) for row in zip(*columns, strict=True)]
        if not self.has_several_cutoffs:
            return names
        cutoffs = Column(DATE, self.cutoffs).to_cells()
        return [f"{name} at {cutoff}" for name, cutoff in zip(names, cutoffs, strict=True)]

    def to_program(self, schema: Sequence[Attribute]) -> Program:
        """Convert the examples to statements, so that a model's predictions can be proved.

        Parameters
        ----------
        schema : sequence of Attribute
            The `schema_` of a model that is in the language.

        Returns
        -------
        Program
            An observation for each example, its attributes, and the rows behind each of those.
        """
        return Program(tuple(iter_statements(self, schema)))

    def to_examples(self) -> Examples:
        """Convert a database that has no cutoff to facts, as `RelationalRules` does.

        Returns
        -------
        Examples
            A row's key for each example, with a fact for each cell and each plain aggregate.
        """
        return build_first_order_examples(self)

    def get_column(self, name: str) -> Column:
        """Return the column `name` of the table that lists the examples."""
        if name not in self.columns:
            fix = suggest_name(name, self.columns) or f"choose from {', '.join(self.columns)}"
            raise DataError(f"the examples have no column {name}", fix=fix)
        return self.columns[name]

    def select_identifying_columns(self) -> dict[str, Column]:
        """Return the entity's key for each example, and its cutoff if there is one."""
        cutoffs = {"cutoff": Column(DATE, self.cutoffs)} if self.has_cutoff else {}
        return self.select_key_columns() | cutoffs

    def select_key_columns(self) -> dict[str, Column]:
        """Return the entity's primary key for each example or, if it has none, its row number."""
        layout = self.database.layout
        view = self.build_view()
        return {
            name: view.get_column(layout.entity, name).select_rows(self.rows)
            for name in layout.get_primary_key(layout.entity)
        } or {"row": Column(NUMBER, self.rows + 1.0)}
