"""Unfolding of rule bodies into disjunctive normal form, for the SQL and Python exports.

A call to a predicate that depends on the row is unfolded: replaced by that predicate's clauses.
The remaining literals read the row's columns, scan relations and compare values.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain, count, product
from math import prod

from symml.engine.builtins import NATIVE_PREDICATES
from symml.engine.compiler.attribute_lowering import IN_SET, NOT_IN_SET, AttributeSource
from symml.errors import LimitError, ModelError, Span
from symml.logic.classifiers import THIS, Condition, Test
from symml.logic.clauses import (
    FINDALL,
    Aggregate,
    Atom,
    Commitment,
    Compare,
    Conditional,
    Literal,
    Not,
    Or,
    Predicate,
)
from symml.logic.functions.registry import FUNCTIONS, build_function_proxy
from symml.logic.schema import NUMBER, Attribute
from symml.logic.terms import Var, split_list
from symml.logic.unification import map_leaves, rename_variables
from symml.review.definitions import ProgramIndex, iter_atoms

SUBJECT = Var("#this")
COLUMN_TEST = "#test"  # a placeholder atom, whose argument is an index into `RuleUnfolder.tests`
EXISTS = "#exists"  # an aggregate that holds if its body does; its branches are not multiplied out
MAX_BRANCHES = 2000
MAX_UNFOLDED_CALLS = 20_000
type Conjunction = tuple[Literal, ...]


class RuleUnfolder(ABC):
    """Unfolds the rule bodies of one program. Errors name the target `language`."""

    language: str

    def __init__(self, definitions: ProgramIndex, schema: Sequence[Attribute]) -> None:
        self.definitions = definitions
        self.columns = {
            attribute.name: attribute for attribute in schema if is_column(attribute, definitions)
        }
        self.tests: list[Test] = []
        self.name_counter = count(1)
        self._call_count = 0  # in the body that is being unfolded

    def build_unsupported_error(self, description: str, span: Span | None = None) -> ModelError:
        cause = f"{self.language} cannot express {description}"
        return ModelError(cause, span, "export it to prolog")

    @abstractmethod
    def is_inlined(self, predicate: Predicate) -> bool:
        """Return whether calls of `predicate` are unfolded. Other calls scan a relation."""

    def lower_conditions(self, body: Sequence[Condition]) -> Conjunction:
        """Return the conditions of `body` as literals with fresh variables."""
        literals = tuple(
            self._lower_test(condition) if isinstance(condition, Test) else condition
            for condition in body
        )
        renamed = rename_variables(literals, next(self.name_counter))
        return map_leaves(renamed, lambda term: SUBJECT if term == THIS else term)

    def _lower_test(self, test: Test) -> Literal:
        is_proposition = (test.attribute, 0) in self.definitions.defined_predicates
        if test.attribute in self.columns and not (is_proposition and test.is_boolean):
            self.tests.append(test)
            return Atom(COLUMN_TEST, (len(self.tests) - 1,))
        source = AttributeSource(
            name=test.attribute,
            subject=THIS,
            has_relation=test.attribute in self.columns or not is_proposition,
            has_proposition=is_proposition,
        )
        body = source.lower_test(test, Var(f"Value{next(self.name_counter)}"), lambda _: False)
        return body[0] if isinstance(body[0], Not) else Aggregate("true", EXISTS, (), body)

    def unfold_body(self, body: Iterable[Literal]) -> list[Conjunction]:
        """Return `body` in disjunctive normal form. `Or` remains only as an entire nested body."""
        self._call_count = 0
        return self._unfold_conjunction(body)

    def _unfold_conjunction(self, body: Iterable[Literal]) -> list[Conjunction]:
        alternatives = [self._unfold_literal(literal) for literal in body]
        if prod(map(len, alternatives)) > MAX_BRANCHES:
            raise self._build_size_error(f"over {MAX_BRANCHES:,} cases")
        return [tuple(chain(*combination)) for combination in product(*alternatives)]

    def _build_size_error(self, description: str) -> LimitError:
        cause = f"a rule would unfold into {description} in {self.language}"
        return LimitError(cause, fix="export it to prolog")

    def _unfold_literal(self, literal: Literal) -> list[Conjunction]:
        if isinstance(literal, Conditional) and literal.commitment is not Commitment.TEST:
            description = "an if-then-else that keeps the first solution of its condition"
            raise self.build_unsupported_error(description, literal.span)
        if isinstance(literal, Or):
            return [*self._unfold_conjunction(branch) for branch in literal.branches]
        if isinstance(literal, Aggregate) and literal.function in ("list", FINDALL):
            raise self.build_unsupported_error("a list", literal.span)
        if isinstance(literal, Not | Aggregate):
            return [(replace(literal, body=(Or(tuple(self._unfold_conjunction(literal.body))),)),)]
        if isinstance(literal, Compare) and literal.op in (IN_SET, NOT_IN_SET):
            constants = split_list(literal.right)[0]
            if literal.op == IN_SET:
                return [(Compare("=", literal.left, constant),) for constant in constants]
            return [tuple(Compare("!=", literal.left, constant) for constant in constants)]
        if (
            isinstance(literal, Compare)
            or literal.name == COLUMN_TEST
            or self._is_classifier_call(literal)
        ):
            return [(literal,)]
        if literal.predicate in self.definitions.table_modes:
            raise self.build_unsupported_error(f"the table mode of {literal.name}", literal.span)
        self.check_order_free(literal)
        reads_column = len(literal.args) == 2 and literal.name in self.columns
        if self.definitions.is_builtin(literal.predicate) and not reads_column:
            return self._unfold_builtin(literal)
        return self._unfold_call(literal) if self.is_inlined(literal.predicate) else [(literal,)]

    def check_order_free(self, atom: Atom) -> None:
        if atom.predicate in self.definitions.procedural_predicates:
            raise self.build_unsupported_error(
                f"{atom.name}, which runs in source order", atom.span
            )

    def _is_classifier_call(self, atom: Atom) -> bool:
        return len(atom.args) == 2 and atom.name in self.definitions.blocks

    def _unfold_builtin(self, atom: Atom) -> list[Conjunction]:
        if atom.predicate in NATIVE_PREDICATES and not atom.args:
            return [()] if atom.name == "true" else []
        if atom.predicate in FUNCTIONS:
            return [(build_function_proxy(atom),)]
        if atom.name != "dif":
            raise self.build_unsupported_error(f"{atom.name}/{len(atom.args)}", atom.span)
        return [(Compare("!=", atom.args[0], atom.args[1]),)]

    def _unfold_call(self, call: Atom) -> list[Conjunction]:
        if call.predicate in self.definitions.cycles:
            raise self.build_unsupported_error(f"the recursion in {call.name}", call.span)
        self._call_count += 1
        if self._call_count > MAX_UNFOLDED_CALLS:
            raise self._build_size_error(f"over {MAX_UNFOLDED_CALLS:,} calls")
        bodies: list[Conjunction] = [(call,)] if call.predicate in self.definitions.facts else []
        for clause in rename_variables(
            list(map(self.definitions.expand_clause, self.definitions.rules[call.predicate])),
            next(self.name_counter),
        ):
            pairs = zip(call.args, clause.head.args, strict=True)
            equalities = [Compare("=", argument, parameter) for argument, parameter in pairs]
            bodies += self._unfold_conjunction((*equalities, *clause.body))
        return bodies


def is_column(attribute: Attribute, definitions: ProgramIndex) -> bool:
    """Return whether `attribute` has one value per row, unlike a relation such as `has_car`.

    That holds if it is declared or tested, or is numeric and only read for the row itself.
    """
    predicate = attribute.name, 2
    if predicate in definitions.attribute_predicates:
        return predicate not in definitions.defined_predicates
    rules = [(THIS, rule.body) for block in definitions.blocks.values() for rule in block.rules]
    bodies = rules + [((*clause.head.args, None)[0], clause.body) for clause in definitions.clauses]
    return attribute.kind == NUMBER and all(
        atom.args[0] == subject
        for subject, body in bodies
        for atom in iter_atoms(body)
        if atom.predicate == predicate
    )
