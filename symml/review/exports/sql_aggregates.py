"""The attributes that a model defines over a database, as common table expressions.

They mirror `data.relational.row_sets`. Each step of a path is a view with the columns of the table
that it reaches, and `symml_example`, `symml_cutoff` and `symml_time`. Times are seconds since 1970.
"""

from collections.abc import Callable, Sequence
from functools import reduce

from symml.logic.classifiers import Test
from symml.logic.database_attributes import (
    COUNT,
    LAST,
    LOOKUP_FUNCTIONS,
    MAX,
    MEAN,
    MIN,
    NUMERIC_FUNCTIONS,
    SHARE,
    SINCE_FIRST,
    SUM,
    SUM_SCALE,
    VALUE,
    AttributeDefinition,
    TableAggregate,
)
from symml.logic.database_layout import (
    CHILDREN,
    LATEST_CHILD,
    DatabaseLayout,
    Join,
    Key,
    Link,
    split_joins,
)
from symml.logic.schema import CATEGORY, NUMBER, SECONDS_PER_DAY, Attribute, format_category
from symml.review.exports.sql_dates import parse_date_literal
from symml.review.exports.sql_expressions import (
    MISSING_NUMBERS,
    format_cell,
    format_literal,
    format_number,
    format_test,
    quote_identifier,
)

CUTOFF_PARAMETER = "$1"
PARAMETER_COMMENT = "-- The parameter is the cutoff, an ISO date. Only earlier rows are used.\n  "
ATTRIBUTES_VIEW = "symml_attributes"
NO_TIME = "CAST(-1e18 AS FLOAT8)"
# The databases share no date arithmetic, so each distinct ISO text is converted here, once. Years
# start in March, as in Hinnant's days_from_civil. For any other text, the JSON path is an error.
TIMES_VIEW = """symml_times AS MATERIALIZED (
    SELECT date_text, CAST(365 * y + (y - y % 4) / 4 - (y - y % 100) / 100 + (y - y % 400) / 400
      + (153 * m + 2 - (153 * m + 2) % 5) / 5 + d - 719469 AS FLOAT8) * 86400
      + (CAST('0' || SUBSTR(clock, 1, 2) AS INT) - CAST(SUBSTR(shift || '000', 1, 3) AS INT)) * 3600
      + (CAST('0' || SUBSTR(clock, 4, 2) AS INT)
        - CAST(SUBSTR(shift, 1, 1) || '0' || SUBSTR(REPLACE(shift, ':', ''), 4, 2) AS INT)) * 60
      + CAST('0' || SUBSTR(clock, 7) AS FLOAT8) AS seconds
    FROM (SELECT date_text, (n - n % 12) / 12 AS y, n % 12 AS m, d, shift,
        RTRIM(REPLACE(SUBSTR(date_text, 12), shift, ''), ' ZUTC') AS clock
      FROM (SELECT date_text, CAST(SUBSTR(date_text, 9, 2) AS INT) AS d,
          CASE WHEN date_text LIKE '____-__-__%'
            THEN CAST(SUBSTR(date_text, 1, 4) AS INT) * 12
              + CAST(SUBSTR(date_text, 6, 2) AS INT) - 3
            ELSE CAST(COALESCE(CAST('0' AS JSON) ->> ('$ not an ISO date: ' || date_text),
              'not an ISO date: ' || date_text) AS INT) END AS n,
          LTRIM(SUBSTR(date_text, 12), '0123456789:. ZUTC') AS shift
        FROM ({dates}) AS dates
        WHERE LOWER(TRIM(date_text)) NOT IN ({missing})) AS parts) AS parts)"""

type Path = tuple[Join, ...]


def format_example_source(layout: DatabaseLayout, table: str | None) -> str:
    """Return the select list and tables of the examples. `table` is quoted, and lists them."""
    entity, cutoff = f"{quote_identifier(layout.entity)} AS t", f"CAST({CUTOFF_PARAMETER} AS TEXT)"
    has_cutoff_column = not parse_date_literal(layout.cutoff)
    if table:
        names = layout.get_primary_key(layout.entity)
        key = Key(layout.entity, names)
        entity = f"{table} AS p JOIN {entity} ON {_format_equality('p', key, 't', key)}"
        cutoff = _cast_to_text("p", layout.cutoff) if has_cutoff_column else cutoff
    elif layout.is_entity_at_cutoff and has_cutoff_column:
        cutoff = f"COALESCE({cutoff}, {_cast_to_text('t', layout.get_time_column(layout.entity))})"
    return f"{f'{cutoff} AS symml_cutoff_text, ' if layout.cutoff else ''}t.* FROM {entity}"


class AttributeQuery:
    """Builds the views that end in `ATTRIBUTES_VIEW`, which has a row for each example."""

    def __init__(self, layout: DatabaseLayout, table: str | None = None) -> None:
        self.layout = layout
        self.example_source = format_example_source(layout, table)
        self.view_names: dict[str, str] = {}  # by query, in order of dependency
        self.date_queries = {"SELECT symml_cutoff_text AS date_text FROM symml_examples": None}

    def build_views(self, schema: Sequence[Attribute]) -> list[str]:
        """Return the views. The last has the entity's key, the cutoff and the `schema` columns."""
        layout = self.layout
        columns = [f"e.{quote_identifier(name)}" for name in layout.get_primary_key(layout.entity)]
        columns += ["e.symml_cutoff_text AS cutoff"] if layout.cutoff else []
        expressions_by_source: dict[tuple[str, str, bool], list[str]] = {}
        for attribute in schema:
            definition = attribute.definition or AttributeDefinition(
                TableAggregate(VALUE, (attribute.column,)), layout
            )
            source, groups = self._add_path(*definition.resolve_path())
            source, expression = self._build_attribute(definition, source)
            group = source, groups, definition.aggregate.function not in LOOKUP_FUNCTIONS
            name = quote_identifier(attribute.column)
            expressions_by_source.setdefault(group, []).append(f"{expression} AS {name}")
            column = f"a{list(expressions_by_source).index(group)}.{name}"
            has_zero = definition.aggregate.function in (COUNT, SUM)
            columns.append(f"COALESCE({column}, 0) AS {name}" if has_zero else column)
        joins = [
            f"LEFT JOIN {self._add_value_view(*group, expressions)} AS a{index} "
            f"ON a{index}.symml_owner = e.symml_example"
            for index, (group, expressions) in enumerate(expressions_by_source.items())
        ]
        select_list = ",\n      ".join(columns or ["e.symml_example"])
        query = "\n    ".join([f"SELECT {select_list}", "FROM symml_examples AS e", *joins])
        # If a join to the times is inlined, PostgreSQL may compare every time with every other.
        views = [
            f"{name} AS {'MATERIALIZED ' if 'JOIN symml_times' in view else ''}(\n    {view})"
            for view, name in self.view_names.items()
        ]
        return [*self._format_base_views(), *views, f"{ATTRIBUTES_VIEW} AS (\n    {query})"]

    def _format_test(self, test: Test, attribute: Attribute) -> str:
        return format_test(test, attribute)

    def _format_base_views(self) -> list[str]:
        examples = f"SELECT ROW_NUMBER() OVER () AS symml_example, {self.example_source}"
        comment = PARAMETER_COMMENT if f"({CUTOFF_PARAMETER} " in self.example_source else ""
        views = [f"{comment}symml_examples AS MATERIALIZED (\n    {examples})"]
        if self.layout.cutoff:
            dates = "\n          UNION ".join(self.date_queries).replace(
                "SELECT", "SELECT DISTINCT", 1
            )
            missing = ", ".join(map(format_literal, MISSING_NUMBERS))
            views.append(TIMES_VIEW.format(dates=dates, missing=missing))
        return views

    def _add_view(self, stem: str, *lines: str) -> str:
        name = f"symml_{stem}_{len(self.view_names) + 1}"
        return self.view_names.setdefault("\n    ".join(filter(None, lines)), name)

    def _add_value_view(
        self, source: str, groups: str, is_grouped: bool, expressions: Sequence[str]
    ) -> str:
        """Return a view of `expressions` over `source`, whose example is `symml_owner`."""
        key = "t.symml_example" if groups else "t.symml_example AS symml_owner"
        select_list = ",\n      ".join([key, *expressions])
        grouping = " GROUP BY t.symml_example" if is_grouped else ""
        view = self._add_view("values", f"SELECT {select_list}", f"FROM {source} AS t{grouping}")
        if not groups:
            return view
        tables = f"FROM {groups} AS g JOIN {view} AS t ON t.symml_example = g.symml_group"
        return self._add_view("values", "SELECT g.symml_example AS symml_owner, t.*", tables)

    def _add_groups(self, source: str, join: Join) -> tuple[str, str]:
        """Return `source` with a `symml_group`, and a view of the one example that stands for each.

        Examples with one parent and cutoff see the same children, which are then joined only once.
        """
        columns = [f"t.{quote_identifier(name)}" for name in join.source.columns]
        columns += ["t.symml_cutoff"] if self.layout.cutoff else []
        group = f"MIN(t.symml_example) OVER (PARTITION BY {', '.join(columns)}) AS symml_group"
        groups = self._add_view("groups", f"SELECT {group}, t.* FROM {source} AS t")
        query = f"SELECT * FROM {groups} AS t WHERE t.symml_example = t.symml_group"
        return groups, self._add_view("rows", query)

    def _build_attribute(self, definition: AttributeDefinition, source: str) -> tuple[str, str]:
        """Return the view from which an attribute is computed, and its expression over `t`."""
        aggregate, (joins, column) = definition.aggregate, definition.resolve_path()
        if aggregate.function == VALUE:
            return source, f"t.{quote_identifier(column)}"
        time = "t.symml_time"
        if definition.has_date_column(column):
            source = self._add_date_column(source, self.layout.get_end_table(joins), column)
            has_time = split_joins(joins)[1]
            time = _format_greatest("t.symml_date", time) if has_time else "t.symml_date"
        seconds = format_number(aggregate.window * SECONDS_PER_DAY)
        window = [f"{time} >= t.symml_cutoff - {seconds}"] if aggregate.window else []
        tests = [self._format_test(test, _infer_attribute(test)) for test in aggregate.conditions]
        if aggregate.function != LAST:
            return source, _format_aggregate(
                aggregate.function, column, time, window, tests, self._format_test
            )
        tie_columns = self.layout.list_tie_columns(joins, len(joins) - 1, column)
        source = self._add_last_row(source, tie_columns, [*window, *tests])
        return source, f"t.{quote_identifier(column)}"

    def _add_path(self, joins: Path, column: str) -> tuple[str, str]:
        """Return the view of the visible rows at the end of `joins`, and any view of groups."""
        source, has_many_rows, groups = self._add_entities(), False, ""
        for index, join in enumerate(joins):
            if index and join.direction == CHILDREN and not has_many_rows:
                groups, source = self._add_groups(source, join)
            source = self._add_join(source, join, has_many_rows)
            has_many_rows = has_many_rows or join.direction == CHILDREN
            if join.direction == LATEST_CHILD:
                tie_columns = self.layout.list_tie_columns(joins, index, column)
                source = self._add_last_row(source, tie_columns, [])
        return source, groups

    def _add_entities(self) -> str:
        if not self.layout.cutoff:
            return "symml_examples"
        source = self._add_row_times(self.layout.entity, source="symml_examples")
        operator = "<=" if self.layout.is_entity_at_cutoff else "<"
        seconds, join = self._read_cutoff()
        select = f"SELECT {seconds} AS symml_cutoff, t.* FROM {source} AS t"
        return self._add_view(
            "entities", select, join, f"WHERE t.symml_row_time {operator} {seconds}"
        )

    def _add_join(self, source: str, join: Join, has_many_rows: bool) -> str:
        table = join.destination.table
        condition = _format_equality("t", join.destination, "p", join.source)
        if not self.layout.cutoff:
            tables = f"FROM {source} AS p JOIN {quote_identifier(table)} AS t ON {condition}"
            return self._add_view("rows", "SELECT p.symml_example, t.*", tables)
        time = "t.symml_row_time"
        time = _format_greatest("p.symml_time", time) if has_many_rows else time
        return self._add_view(
            "rows",
            f"SELECT p.symml_example, p.symml_cutoff, {time} AS symml_time, t.*",
            f"FROM {source} AS p JOIN {self._add_row_times(table, join.link)} AS t ON {condition}",
            "WHERE t.symml_row_time < p.symml_cutoff",
        )

    def _add_row_times(self, table: str, entry: Link | None = None, source: str = "") -> str:
        """Return a view of `table` with `symml_row_time`, which is NULL for a row never visible."""
        source = source or quote_identifier(table)
        times, joins = [], []
        if name := self.layout.get_time_column(table):
            seconds, join = self._read_time(table, name)
            times, joins = [seconds], [join]
        for index, link in enumerate(self.layout.list_time_links(table, entry)):
            parent, alias = self._add_row_times(link.parent.table), f"p{index}"
            condition = _format_equality("t", link.child, alias, link.parent)
            joins.append(f"LEFT JOIN {parent} AS {alias} ON {condition}")
            is_null = " OR ".join(
                f"t.{quote_identifier(key)} IS NULL" for key in link.child.columns
            )
            times.append(f"CASE WHEN {is_null} THEN {NO_TIME} ELSE {alias}.symml_row_time END")
        select = f"SELECT {reduce(_format_greatest, times or [NO_TIME])} AS symml_row_time, t.*"
        return self._add_view("dated", f"{select} FROM {source} AS t", *joins)

    def _read_cutoff(self) -> tuple[str, str]:
        """Return the cutoff of the example `t` in seconds, and any join that this needs."""
        return "d.seconds", "JOIN symml_times AS d ON d.date_text = t.symml_cutoff_text"

    def _read_time(self, table: str, column: str) -> tuple[str, str]:
        """Return `column` of the row `t` of `table` in seconds, and any join that this needs."""
        text = _cast_to_text("t", column)
        self.date_queries[f"SELECT {text} FROM {quote_identifier(table)} AS t"] = None
        return "d.seconds", f"JOIN symml_times AS d ON d.date_text = {text}"

    def _add_date_column(self, source: str, table: str, column: str) -> str:
        seconds, join = self._read_time(table, column)
        select = f"SELECT {seconds} AS symml_date, t.* FROM {source} AS t"
        return self._add_view("rows", select, join, f"WHERE {seconds} < t.symml_cutoff")

    def _add_last_row(self, source: str, tie_columns: Sequence[str], tests: Sequence[str]) -> str:
        ties = "".join(f", t.{quote_identifier(name)} DESC NULLS LAST" for name in tie_columns)
        order = f"PARTITION BY t.symml_example ORDER BY t.symml_time DESC{ties}"
        where = f" WHERE {' AND '.join(tests)}" if tests else ""
        return self._add_view(
            "last",
            f"SELECT * FROM (SELECT ROW_NUMBER() OVER ({order}) AS symml_rank, t.*",
            f"  FROM {source} AS t{where}) AS t WHERE t.symml_rank = 1",
        )


def _format_aggregate(
    function: str,
    column: str,
    time: str,
    window: list[str],
    tests: list[str],
    format_test: Callable[[Test, Attribute], str],
) -> str:
    def select(value: str, conditions: Sequence[str]) -> str:
        return f"CASE WHEN {' AND '.join(conditions)} THEN {value} END" if conditions else value

    if function in (COUNT, SHARE):
        count = f"CAST(COUNT({select('1', window + tests)}) AS FLOAT8)"
        return count if function == COUNT else f"{count} / NULLIF(COUNT({select('1', window)}), 0)"
    if function not in NUMERIC_FUNCTIONS:
        age = select(f"t.symml_cutoff - NULLIF({time}, {NO_TIME})", window + tests)
        return f"{'MAX' if function == SINCE_FIRST else 'MIN'}({age}) / {SECONDS_PER_DAY}"
    attribute = Attribute(column, NUMBER)
    conditions = [*window, *tests, format_test(Test(column, "missing", negated=True), attribute)]
    if function in (MIN, MAX):
        return (
            f"{'MIN' if function == MIN else 'MAX'}({select(format_cell(attribute), conditions)})"
        )
    total = f"SUM({select(f'ROUND({format_cell(attribute)} * {SUM_SCALE})', conditions)})"
    count = f"CAST(NULLIF(COUNT({select('1', conditions)}), 0) AS FLOAT8)"
    return f"{total} / ({count} * {SUM_SCALE})" if function == MEAN else f"{total} / {SUM_SCALE}"


def _infer_attribute(test: Test) -> Attribute:
    """Return the column of a row's `test`. Only an order comparison assumes a type for it."""
    if test.op in ("=", "!=", "in", "missing"):
        return Attribute(test.attribute, CATEGORY, tuple(map(format_category, test.values)))
    return Attribute(test.attribute, NUMBER)


def _format_greatest(left: str, right: str) -> str:
    """Return the greater of two times, or NULL if either is NULL."""
    return f"CASE WHEN {left} > {right} THEN {left} WHEN {left} <= {right} THEN {right} END"


def _format_equality(left_alias: str, left: Key, right_alias: str, right: Key) -> str:
    return " AND ".join(
        f"{left_alias}.{quote_identifier(name)} = {right_alias}.{quote_identifier(other)}"
        for name, other in zip(left.columns, right.columns, strict=True)
    )


def _cast_to_text(alias: str, column: str) -> str:
    return f"CAST({alias}.{quote_identifier(column)} AS TEXT)"
