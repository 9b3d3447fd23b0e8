"""The step that computes new columns from formulas and rules in the symml language."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from symml.data.dataset import Labels
from symml.data.table import Table
from symml.engine.knowledge_base import KnowledgeBase
from symml.engine.standard_library import is_built_in
from symml.errors import LanguageError, ModelError, suggest_name
from symml.learners.base.estimator import ObjectState
from symml.learners.serialization.redaction import TestedValues
from symml.learners.transformers.base import Transformer
from symml.logic.classifiers import Test
from symml.logic.clauses import Atom, Clause, Predicate
from symml.logic.dependency_graph import iter_calls
from symml.logic.parser import parse_program, parse_term
from symml.logic.program import FactFile, Facts, Program, Statement, Template
from symml.logic.schema import CATEGORY, NUMBER, Attribute, make_attribute_names
from symml.logic.sources import read_program
from symml.logic.syntax.literals import format_symbol
from symml.logic.terms import Struct, Term, Var
from symml.models.rule_matching import evaluate_test
from symml.preparation.expressions import ROW, VALUE, build_formula_clauses, evaluate_formula

BOOLEAN_CATEGORIES = ("false", "true")
ROW_PREDICATE = "is a row"


class Derive(Transformer):
    """Add a column for each formula, and for each predicate that rules define on a row.

    In a rule, the column `age` is the predicate `age(Row, Value)`. The head `name(Row, Value)`
    defines a column, and `name(Row)` a boolean column. A rule may read only its own row, so no
    information leaks between rows.

    Parameters
    ----------
    definitions : str or sequence of str, default=()
        Each is `name = formula`, the text of some rules, or the path of a file of rules.

    Attributes
    ----------
    output_sources_ : dict of str to tuple of str
        The source columns of each column that is added or modified.
    statements_ : list of Statement
        The parsed definitions.

    Raises
    ------
    ModelError
        From `fit`, if a parameter is invalid.
    LanguageError
        From `fit`, if a definition is malformed, uses an unknown name or reads another row.

    Examples
    --------
    >>> step = Derive(["area = w * h", "big(R) :- area(R, A), A > 5."])
    >>> step.fit_transform({"w": [2], "h": [3]}).row(0)
    {'w': 2, 'h': 3, 'area': 6, 'big': 'true'}
    """

    formulas_: Mapping[str, Clause] = {}  # the first clause of each formula, by column name

    def __init__(self, definitions: str | Sequence[str] = ()) -> None:
        self.definitions = definitions

    def _fit(self, table: Table, y: Labels | None) -> None:
        self.statements_: list[Statement] = []
        self.formulas_ = {}
        self.derived_arities_: dict[Attribute, int] = {}  # the arity of each column's predicate
        input_table = table
        is_sequence = isinstance(self.definitions, list | tuple)
        for definition in map(str, self.definitions if is_sequence else [self.definitions]):
            table = self._add_definition(definition.strip(), table)
        if not self.derived_arities_:
            hint = "write a formula, `bmi = kg / m ** 2`, or a rule, `old(R) :- age(R, A), A > 60.`"
            raise ModelError("derive defines no column", fix=hint)
        # `apply_to_table` is usually called next, on the same table.
        self._cached_transform = input_table, table

    def _add_definition(self, text: str, table: Table) -> Table:
        """Parse the definition `text`, and return `table` with the columns that it adds."""
        if ":-" in text or text.endswith((".", ".kb", ".pl", ".dl")):
            self.statements_ += _parse_rules(text)
        else:
            clauses = _parse_formula(text, table)
            self.statements_ += clauses
            self.formulas_ = {**self.formulas_, clauses[0].head.name: clauses[0]}
        dependencies = _find_column_dependencies(self.statements_, self.schema_)
        for (name, arity), sources in dependencies.items():
            self.output_sources_[name] = sources
            if name not in {attribute.name for attribute in table.attributes}:
                attribute, codes = self._compute_column(table, name, arity)
                self.derived_arities_[attribute] = arity
                table = self._replace_columns(table, {table.shape[1]: ([attribute], codes)})
        return table

    def apply_to_table(self, table: Table) -> Table:
        input_table, result = vars(self).pop("_cached_transform", (None, None))
        if input_table is table:
            return result
        for fitted_attribute, arity in self.derived_arities_.items():
            attribute, codes = self._compute_column(
                table, fitted_attribute.name, arity, fitted_attribute
            )
            table = self._replace_columns(table, {table.shape[1]: ([attribute], codes)})
        return table

    def _compute_column(
        self, table: Table, name: str, arity: int, fitted_attribute: Attribute | None = None
    ) -> tuple[Attribute, np.ndarray]:
        """Return a derived column's attribute and codes. A numeric formula bypasses the engine."""
        clause = self.formulas_.get(name)
        if clause and clause.head.args[1] == "true":
            fitted_attribute = fitted_attribute or Attribute(name, CATEGORY, BOOLEAN_CATEGORIES)
        if clause and (codes := evaluate_formula(clause, table)) is not None:
            return fitted_attribute or Attribute(name, NUMBER), codes
        return _encode_column(name, self._query_column_values(table, name, arity), fitted_attribute)

    def _query_column_values(self, table: Table, name: str, arity: int) -> list[Term | None]:
        """Return the value of the predicate `name` in each row, or None where it has none."""
        source_table = table.select_columns(
            [
                j
                for j, attribute in enumerate(self.schema_)
                if attribute.name in self.output_sources_[name]
            ]
        )
        goal = Atom(ROW_PREDICATE, (ROW,)), Atom(name, (ROW, VALUE)[:arity])
        values: list[Term | None] = [None] * len(table)
        knowledge_base = _build_knowledge_base(self.statements_, source_table)
        for row_index, *bindings in knowledge_base.query(goal).rows():
            if values[row_index] is not None:
                values_text = f"{values[row_index]} and {bindings[0]}"
                message = f"{name} has several values in row {row_index + 1}: {values_text}"
                raise ModelError(message, fix="make its rules mutually exclusive")
            values[row_index] = bindings[0] if bindings else "true"
        return values if arity == 2 else [value or "false" for value in values]

    def build_statements(self, names: Collection[str]) -> list[Statement]:
        if not self.output_sources_.keys() & names:
            return []
        boolean_names = [
            attribute.name
            for attribute, arity in self.derived_arities_.items()
            if arity == 1 and attribute.name in names
        ]
        true_clauses = [
            Clause(Atom(name, (ROW, "true")), (Atom(name, (ROW,)),)) for name in boolean_names
        ]
        return [*self.statements_, *true_clauses]

    def rewrite_test(self, test: Test) -> Test:
        """Rewrite a test for `false` as a negation, since `name(Row)` only derives `true`."""
        for attribute, arity in self.derived_arities_.items():
            if arity == 1 and attribute.name == test.attribute:
                matches_false, matches_true = evaluate_test(
                    test, attribute, np.array([0.0, 1.0])
                ).tolist()
                if matches_false != matches_true:
                    return replace(test, op="=", values=("true",), negated=matches_false)
        return test

    def _trace_tested_values(self, tested_values: TestedValues) -> TestedValues:
        """Trace `tested_values`, and add each category that occurs in the definitions' text."""
        text = " ".join(map(str, self.statements_))
        traced = super()._trace_tested_values(tested_values)
        for attribute in (a for a in self.schema_ if a.name in traced):
            mentioned_categories = {
                category for category in attribute.categories if category in text
            }
            traced[attribute.name] = traced[attribute.name] | mentioned_categories
        return traced

    def __getstate__(self) -> ObjectState:
        return {
            name: value
            for name, value in super().__getstate__().items()
            if name != "_cached_transform"
        }

    @property
    def boolean_output_names(self) -> set[str]:
        return {attribute.name for attribute, arity in self.derived_arities_.items() if arity == 1}


def _parse_rules(text: str) -> list[Statement]:
    if ":-" in text or text.endswith("."):
        program = parse_program(text if text.endswith(".") else f"{text}\n.", "derive")
    else:
        program = read_program(text)
    for statement in program.find(FactFile):
        message = "derive cannot save facts from another file with the model"
        raise LanguageError(message, statement.span, "write the facts here, or use the join step")
    return [*program.find(Facts), *program.find(Clause), *program.find(Template)]


def _parse_formula(text: str, table: Table) -> list[Clause]:
    match parse_term(text):
        case Struct(name="=", args=(str(header) | Var(name=header), formula)):
            [name] = make_attribute_names([header])
            if name not in {attribute.name for attribute in table.attributes}:
                return build_formula_clauses(
                    name, formula, lambda column: table.attributes[table.get_column_index(column)]
                )
            raise _build_duplicate_column_error(header)
    raise LanguageError(f"{text} is not a formula", fix="write NAME = FORMULA, as in area = w * h")


def _build_duplicate_column_error(header: str) -> ModelError:
    return ModelError(f"there is already a column {header}", fix="give the new one another name")


def _find_column_dependencies(
    statements: Sequence[Statement], schema: Sequence[Attribute]
) -> dict[Predicate, tuple[str, ...]]:
    """Return the input columns that each derived row predicate depends on, transitively."""
    program = Program(tuple(statements))
    input_predicates = {(attribute.name, 2) for attribute in schema}
    clauses = program.find(Clause)
    fact_predicates = {
        table.predicate for fact_block in program.find(Facts) for table in fact_block.tables
    }
    dependencies: dict[Predicate, set[str]] = {clause.head.predicate: set() for clause in clauses}
    for name, _ in input_predicates & (fact_predicates | dependencies.keys()):
        raise _build_duplicate_column_error(name)
    dependencies |= {predicate: {predicate[0]} for predicate in input_predicates}
    call_sites = [(clause.head, atom) for clause in clauses for atom, _ in iter_calls(clause.body)]
    for _, atom in call_sites:
        is_defined = atom.predicate in dependencies.keys() | fact_predicates
        if not is_defined and not is_built_in(atom.predicate):
            hint = suggest_name(atom.name, (name for name, _ in dependencies)) or "define it"
            message = f"{atom.name}/{len(atom.args)} is no column or predicate"
            raise LanguageError(message, atom.span, hint)
    edges = [
        (dependencies[head.predicate], dependencies.get(atom.predicate, set()))
        for head, atom in call_sites
    ]
    while unpropagated_edges := [
        (caller_columns, callee_columns)
        for caller_columns, callee_columns in edges
        if not callee_columns <= caller_columns
    ]:
        for caller_columns, callee_columns in unpropagated_edges:
            caller_columns |= callee_columns
    for head, atom in call_sites:
        is_same_row = head.args and head.args[:1] == atom.args[:1] and isinstance(head.args[0], Var)
        if dependencies.get(atom.predicate) and not is_same_row:
            hint = f"give {head.name} and {atom.name} the same variable as their first argument"
            raise LanguageError("a derived column can read only its own row", atom.span, hint)
    return {
        key: tuple(sorted(dependencies[key]))
        for key in dependencies
        if dependencies[key] and key not in input_predicates and key[1] <= 2
    }


def _build_knowledge_base(statements: Sequence[Statement], table: Table) -> KnowledgeBase:
    """Return a knowledge base of `statements`, with a fact `column(row_index, value)` per cell."""
    knowledge_base = KnowledgeBase(Program(tuple(statements)))
    knowledge_base.add_facts(ROW_PREDICATE, np.arange(max(1, len(table)))[:, None])
    for attribute, codes in zip(table.attributes, table.values.T, strict=True):
        row_indices = np.flatnonzero(~np.isnan(codes))
        if not len(row_indices):
            knowledge_base.add(f":- dynamic {format_symbol(attribute.name)}/2.")
        elif attribute.kind == NUMBER:
            knowledge_base.add_facts(
                attribute.name, np.column_stack([row_indices, codes[row_indices]])
            )
        else:
            cells = map(attribute.decode, codes[row_indices].tolist())
            knowledge_base.add_facts(
                attribute.name, list(zip(row_indices.tolist(), cells, strict=True))
            )
    return knowledge_base


def _encode_column(
    name: str, values: list[Term | None], fitted_attribute: Attribute | None = None
) -> tuple[Attribute, np.ndarray]:
    """Return the attribute and codes of `values`, extending `fitted_attribute` if it is given."""
    value_types = set(map(type, values)) - {type(None)}
    if value_types <= {int, float} and (fitted_attribute is None or fitted_attribute.is_ordered):
        return Attribute(name, NUMBER), np.array(values, float)
    if not value_types <= {str} or (fitted_attribute and fitted_attribute.is_ordered):
        raise ModelError(f"{name} must give only numbers or only symbols", fix="change its rules")
    symbols = {value for value in set(values) if isinstance(value, str)}
    if fitted_attribute:
        base_categories = fitted_attribute.categories
    elif symbols <= set(BOOLEAN_CATEGORIES):
        base_categories = BOOLEAN_CATEGORIES
    else:
        base_categories = ()
    categories = (*base_categories, *sorted(symbols.difference(base_categories)))
    code_by_category: dict[Term | None, int] = {
        category: code for code, category in enumerate(categories)
    }
    codes = np.array([*map(code_by_category.get, values)], float)
    return Attribute(name, CATEGORY, categories), codes
