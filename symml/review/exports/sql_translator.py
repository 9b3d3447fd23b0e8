"""Rule bodies as SQL conditions, and the predicates that they call as common table expressions."""

from collections.abc import Sequence

from symml.logic.aggregates import SELECTING
from symml.logic.classifiers import Test
from symml.logic.clauses import Atom, Clause, Predicate
from symml.logic.operators import Formatter, Operator
from symml.logic.safety import compute_scope
from symml.logic.schema import DATE, NUMBER, Attribute
from symml.logic.scorecards import ScoreRule
from symml.logic.terms import MISSING, Constant, Term
from symml.review.definitions import ProgramIndex
from symml.review.exports import sql_dates, sql_expressions
from symml.review.exports.code_generator import SLOPE_VALUE, CodeBranch, CodeGenerator
from symml.review.exports.sql_database import DatabaseSchema
from symml.review.exports.sql_expressions import (
    format_disjunction,
    join_in_groups,
    quote_identifier,
)
from symml.review.exports.sql_functions import FunctionTranslator
from symml.review.exports.sql_recursion import format_recursive_step, linearize_transitivity
from symml.review.exports.sql_select import (
    UNION,
    JoinCondition,
    RelationColumn,
    Selection,
    format_case,
    format_select,
    format_union,
    list_column_names,
    list_conditions,
    list_scans,
)

AGGREGATE_EXPRESSIONS = {
    "count": "COUNT(s.a1)",
    "sum": "COALESCE(SUM(s.a1), 0)",
    "mean": "AVG(s.a1)",
    **dict.fromkeys(SELECTING, "s.a2"),
}
AGGREGATE_ORDERS = {
    "argmin": " ORDER BY s.a1, s.a2 LIMIT 1",
    "argmax": " ORDER BY s.a1 DESC, s.a2 LIMIT 1",
}
AND_SEPARATOR = "\n      AND "


class SqlGenerator(CodeGenerator):
    language = "SQL"

    def __init__(
        self,
        definitions: ProgramIndex,
        schema: Sequence[Attribute],
        key: str,
        database: DatabaseSchema | None = None,
    ) -> None:
        super().__init__(definitions, schema, key)
        self.database = database
        self.views: list[str] = []  # common table expressions, in dependency order
        self.view_names: dict[Predicate, str] = {}
        # The views under construction, each with the alias of its recursive self-reference.
        self.open_views: dict[Predicate, str] = {}
        self.inlining_cache: dict[Predicate, bool] = {}
        self.date_cells = {
            self.format_cell(attribute)
            for attribute in self.columns.values()
            if attribute.kind == DATE
        }
        tests = [
            condition for condition in definitions.iter_conditions() if isinstance(condition, Test)
        ]
        numeric_names = {
            name for name, attribute in self.columns.items() if attribute.kind == NUMBER
        }
        self.indicator_names = numeric_names - {
            test.attribute for test in tests if not _is_indicator_test(test)
        }

    def build_guard(self, attributes: Sequence[Attribute]) -> str:
        """Return a WHERE clause that keeps every row, or fails at a value that it would misread."""
        ordered_attributes = [
            attribute
            for attribute in attributes
            if attribute.is_ordered and attribute.name in self.columns
        ]
        arms = "".join(
            f"  {sql_expressions.build_guard(attribute, attribute.name in self.indicator_names)}\n"
            for attribute in ordered_attributes
        )
        comment = "-- Keeps every row, or stops at a value that the rules cannot read."
        return f"{comment}\nWHERE CASE\n{arms}  END IS NULL\n" if arms else ""

    def format_with_clause(self) -> str:
        return "WITH RECURSIVE\n  " + ",\n  ".join(self.views) + "\n" if self.views else ""

    def is_inlined(self, predicate: Predicate) -> bool:
        if predicate in self.definitions.rules and predicate not in self.inlining_cache:
            names = {
                name
                for name, arity in self.definitions.find_reachable_predicates([predicate])
                if arity == 2
            }
            reads_row = not names.isdisjoint([*self.columns, *self.definitions.blocks])
            self.inlining_cache[predicate] = reads_row or self.definitions.needs_bound_arguments(
                predicate
            )
        return self.inlining_cache.get(predicate, False)

    def format_test(self, test: Test) -> str:
        return sql_expressions.format_test(
            test, self.columns[test.attribute], test.attribute in self.indicator_names
        )

    def format_cell(self, attribute: Attribute) -> str:
        return sql_expressions.format_cell(attribute)

    def format_constant(self, value: Constant) -> str:
        return sql_expressions.format_operand(value)

    def format_comparison(self, op: str, left: str, right: str) -> str:
        operator = op.replace("!=", "<>")
        has_date = op != "!=" and any(
            isinstance(operand, sql_dates.DateLiteral) for operand in (left, right)
        )
        if has_date or not self.date_cells.isdisjoint((left, right)):
            return self.format_date_comparison(operator, left, right)
        if op == "=" and isinstance(left, RelationColumn) and isinstance(right, RelationColumn):
            return JoinCondition(left, right)
        return f"{left} {operator} {right}"

    def format_date_comparison(self, operator: str, left: str, right: str) -> str:
        return sql_dates.build_comparison(left, operator, [right])

    def get_formatter(self, operator: Operator) -> Formatter | None:
        return operator.sql

    def format_first_match(self, conditions: Sequence[str], values: Sequence[str]) -> str:
        return format_case(conditions, values)

    def format_rule_points(self, rule: ScoreRule) -> str:
        if not rule.body:
            return f"CAST({rule.label} AS BIGINT)"
        condition = self.format_rule_condition(rule.body)
        if not (slope := rule.slope):
            return format_case([condition], [str(rule.label), "0"])
        value = self.format_slope_value(slope)
        low, high = map(sql_expressions.format_number, slope.bounds)
        formula = self.format_formula(slope.build_formula(SLOPE_VALUE), {SLOPE_VALUE: value})
        return format_case(
            [self.format_negation(condition), f"{value} <= {low}", f"{value} >= {high}"],
            ["0", *map(str, slope.points), f"CAST({formula} AS BIGINT)"],
        )

    def format_choice(self, condition: str, value: str, alternative: str) -> str:
        return f"CASE WHEN {condition} THEN {value} ELSE {alternative} END"

    def format_seconds(self, date: str) -> str:
        return sql_dates.build_epoch_seconds(date)

    def format_negation(self, condition: str) -> str:
        return sql_expressions.format_negation(condition)

    def format_disjunction(self, branches: Sequence[CodeBranch]) -> str:
        alternatives = [
            f"EXISTS ({format_select((), branch)})"
            if list_scans(branch)
            else join_in_groups(AND_SEPARATOR, list_conditions(branch)) or "TRUE"
            for branch in branches
        ]
        return format_disjunction(alternatives)

    def format_aggregate(self, function: str, rows: list[Selection], outer: CodeBranch) -> str:
        if function != "count" and any(row[0] in self.date_cells for row, _ in rows):
            raise self.build_unsupported_error(f"the {function} of date columns")
        aliased_selections = [
            ([f"{value} AS a{i}" for i, value in enumerate(row or ["1"], 1)], branch)
            for row, branch in rows
        ]
        union_query = format_union(
            [format_select(*row, distinct=True) for row in aliased_selections]
        )
        aggregate = AGGREGATE_EXPRESSIONS.get(function, f"{function.upper()}(s.a1)")
        members = union_query or "SELECT 0 AS a1, 0 AS a2 WHERE FALSE"
        text = f"(SELECT {aggregate} FROM ({members}) AS s{AGGREGATE_ORDERS.get(function, '')})"
        if function not in ("count", "sum"):
            outer.add_condition(f"{text} IS NOT NULL")
        return text

    def add_function_call(self, atom: Atom, branch: CodeBranch) -> None:
        FunctionTranslator(self, atom, branch).add_call()

    def add_scan(self, atom: Atom, branch: CodeBranch) -> list[str]:
        alias = f"r{next(self.name_counter)}"
        if atom.predicate in self.open_views:  # recursive clauses share one scan of their relation
            alias = self.open_views[atom.predicate] = self.open_views[atom.predicate] or alias
        branch.steps.append((self._ensure_view(atom), alias))
        column_names = list_column_names(len(atom.args)) if atom.args else []
        return [RelationColumn(alias, name) for name in column_names]

    def _ensure_view(self, atom: Atom) -> str:
        """Return the name of the view for the predicate of `atom`, creating it on first use."""
        predicate = atom.predicate
        if predicate not in self.view_names:
            name = self.view_names[predicate] = quote_identifier(
                f"{atom.name[:50]} #{len(self.view_names) + 1}"
            )
            columns = ", ".join(list_column_names(predicate[1]))
            query = (
                self._format_table_query(atom)
                if self.definitions.is_external(predicate)
                else self._format_view_query(atom)
            )
            self.views.append(f"{name}({columns}) AS (\n    {query})")
        return self.view_names[predicate]

    def _format_table_query(self, atom: Atom) -> str:
        """Return a SELECT of an external relation.

        NULL is a missing argument in a relation table, but an absent fact in a database column.
        """
        if not atom.args:
            return f"SELECT 1 FROM {quote_identifier(atom.name)}"
        if not self.database:
            return f"SELECT * FROM {quote_identifier(atom.name)}"
        column_names = list_column_names(len(atom.args))
        rows_view = f"symml_rows{len(self.view_names)}"
        rows_query = self.database.format_relation_query(atom)
        self.views.append(f"{rows_view}({', '.join(column_names)}) AS ({rows_query})")
        return f"SELECT * FROM {rows_view} WHERE " + " AND ".join(
            f"{column_name} IS NOT NULL" for column_name in column_names
        )

    def _format_view_query(self, atom: Atom) -> str:
        predicate = atom.predicate
        if len(self.definitions.cycles.get(predicate, ())) > 1:
            raise self.build_unsupported_error(f"the mutual recursion in {atom.name}", atom.span)
        clauses = [] if self.is_inlined(predicate) else self.definitions.rules.get(predicate, [])
        clauses = list(map(self.definitions.expand_clause, clauses))
        self.check_order_free(atom)
        if predicate in self.definitions.aggregate_recursions:
            raise self.build_unsupported_error(
                f"the recursion of {atom.name} through an aggregate", atom.span
            )
        if predicate not in self.definitions.facts:
            clauses = linearize_transitivity(clauses)
        self.open_views[predicate] = ""  # until its first recursive scan
        selections = [*self._build_selections(clause) for clause in clauses]
        name = self.view_names[predicate]
        alias = self.open_views.pop(predicate)
        recursive_selections = [
            selection for selection in selections if (name, alias) in selection[1].steps
        ]
        base_selections = [
            selection for selection in selections if (name, alias) not in selection[1].steps
        ]
        column_types = self.infer_column_types([row for row, _ in selections], atom.span)
        if base_selections and predicate not in self.definitions.facts:
            self.column_types[predicate] = column_types
        queries = self._format_fact_queries(atom) + [
            format_select(*selection, distinct=True) for selection in base_selections
        ]
        if not queries:
            return f"SELECT {', '.join(['NULL'] * max(predicate[1], 1))} WHERE FALSE"
        if not recursive_selections:
            return format_union(queries)
        if any(branch.steps.count((name, alias)) > 1 for _, branch in recursive_selections):
            raise self.build_unsupported_error(
                f"a clause of {atom.name} that calls {atom.name} twice"
            )
        arities = {view_name: arity for (_, arity), view_name in self.view_names.items()}
        return (
            format_union(queries)
            + UNION
            + format_recursive_step(recursive_selections, name, alias, arities)
        )

    def _build_selections(self, clause: Clause) -> list[Selection]:
        branches = self.build_branches(
            self.unfold_body(clause.body), {}, compute_scope(clause.head)
        )
        return [
            ([self.format_term(arg, branch) for arg in clause.head.args], branch)
            for branch in branches
        ]

    def _format_fact_queries(self, atom: Atom) -> list[str]:
        facts = self.definitions.facts.get(atom.predicate, [])
        for values in zip(*(fact.args for fact in facts), strict=True):
            if len({isinstance(value, str) for value in values if value != MISSING}) > 1:
                raise self.build_unsupported_error(
                    f"{atom.name}, which mixes text with numbers", atom.span
                )
        rows = (", ".join(map(self._format_argument, fact.args)) for fact in facts)
        values_list = ", ".join(f"({row or 1})" for row in rows)
        return [f"SELECT * FROM (VALUES {values_list}) AS v"] if facts else []

    def _format_argument(self, term: Term) -> str:
        return "NULL" if term == MISSING else self.format_term(term, CodeBranch({}))


def _is_indicator_test(test: Test) -> bool:
    """Return whether `test` could be meant for a column of 0 and 1, which may be a boolean."""
    in_range = all(not isinstance(value, str) and 0 <= value <= 1 for value in test.values)
    return in_range and not (test.op in (">", "<=") and test.values == (1,))
