"""What the Prolog export must know of a program that depends on order or calls goal terms."""

from functools import cached_property

from symml.logic.clauses import Clause, Compare, Predicate
from symml.logic.control import META_ARGUMENTS
from symml.logic.dependency_graph import iter_calls, iter_simple_literals
from symml.logic.program import Directive
from symml.logic.safety import can_run_forward
from symml.logic.terms import Struct, Term, fold_term
from symml.logic.unification import map_terms
from symml.review.definitions import ProgramIndex

NEGATION = "not", 1
PROLOG_NAMES = {NEGATION: "\\+", ("!=", 2): "\\=", ("<=", 2): "=<"}
"""Prolog's name for each operator that symml names differently."""


class ControlAnalysis:
    """`meta_built_ins` are the built-ins with a goal argument that the program calls."""

    def __init__(self, definitions: ProgramIndex) -> None:
        self.definitions = definitions
        called = definitions.first_calls.keys() & META_ARGUMENTS.keys()
        self.meta_built_ins = set(filter(definitions.is_builtin, called))

    @property
    def reads_clauses(self) -> bool:
        return ("clause", 2) in self.meta_built_ins

    @cached_property
    def interleaved_predicates(self) -> set[Predicate]:
        """The predicates whose facts must stay in their source order among their rules."""
        definitions = self.definitions
        has_order = bool(definitions.ordered_predicates)
        return definitions.facts.keys() & definitions.rules.keys() if has_order else set()

    @cached_property
    def recursive_procedures(self) -> set[Predicate]:
        """The recursive predicates that need bound arguments, so their tests must not wait."""
        return set(filter(self.definitions.needs_bound_arguments, self.definitions.cycles))

    def respell_goal_terms[T](self, item: T) -> T:
        """Return `item` with Prolog's names in the terms that may be called."""
        return map_terms(item, _respell_term) if self.meta_built_ins else item

    def needs_table(self, predicate: Predicate) -> bool:
        """Return whether a recursion is tabled, which changes the order of its solutions."""
        definitions = self.definitions
        if predicate in definitions.table_modes:
            return False
        if predicate not in definitions.ordered_predicates or self._is_declared_tabled(predicate):
            return True
        members = definitions.cycles[predicate]
        clauses = [*definitions.rules[member] for member in members]
        first_calls = (*iter_calls(clause.body[:1]) for clause in clauses)
        is_left_recursive = any(atom.predicate in members for atom, _ in first_calls)
        return predicate not in definitions.procedural_predicates and all(
            can_run_forward(clause) and not _creates_values(clause, is_left_recursive)
            for clause in clauses
        )

    def _is_declared_tabled(self, predicate: Predicate) -> bool:
        return any(
            directive.name == "table" and Struct("/", predicate) in directive.args
            for directive in self.definitions.program.find(Directive)
        )


def _respell_term(term: Term) -> Term:
    def respell_compound(name: str, args: tuple[Term, ...]) -> Term:
        return Struct(PROLOG_NAMES.get((name, len(args)), name), args)

    return fold_term(term, lambda leaf: leaf, respell_compound)


def _creates_values(clause: Clause, is_left_recursive: bool) -> bool:
    """Return whether `clause` builds terms or, unless only a table could end it, numbers."""
    goals = iter_simple_literals(clause.body)
    has_evaluation = any(isinstance(goal, Compare) and goal.op == "is" for goal in goals)
    return (has_evaluation and not is_left_recursive) or Struct in map(type, clause.head.args)
