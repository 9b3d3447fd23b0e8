"""Rewriting clauses to flat sequences of goals, which `code_generator` turns into Python.

Each disjunction, negation, if-then-else and `findall/3` becomes a call to an auxiliary procedure.
In an order-free clause, a test that is reached before its variables are bound is postponed.
"""

from collections.abc import Callable, Hashable, Sequence, Set
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from itertools import count
from typing import NamedTuple, Protocol

from symml.engine.prolog import builtins
from symml.engine.prolog.terms import dereference, is_ground, split_list
from symml.logic.clauses import (
    FINDALL,
    Aggregate,
    Atom,
    Clause,
    Compare,
    Conditional,
    Literal,
    Not,
    Or,
    Predicate,
)
from symml.logic.conditionals import Body, find_bindable_variables, split_conditional
from symml.logic.control import CUT, iter_literals
from symml.logic.goal_terms import to_body
from symml.logic.hoisting import TYPE_TESTS, hoist_tests
from symml.logic.missing import is_guard
from symml.logic.operators import COMPARISONS
from symml.logic.safety import compute_scope, iter_variable_occurrences
from symml.logic.terms import NIL, Struct, Term, Var, iter_variables

INPUT_COUNTS = {("between", 3): 2, ("sort", 2): 1, ("msort", 2): 1}
"""The number of leading arguments that a built-in needs, in an order-free clause."""


class Discipline(Enum):
    """How a clause treats a test whose variables are unbound."""

    PROLOG = auto()
    """It is decided at once, as in Prolog."""
    POSTPONED = auto()
    """It waits for a later goal that may bind them, and is then decided as in Prolog."""
    STRICT = auto()
    """As in the tabled engine: it waits until it is certain, and is otherwise an error."""


class Call(NamedTuple):
    """A call to the procedure that the linker knows as `target`.

    With `keeps_caller`, it has a continuation even as a last goal, so an error can name the clause.
    """

    target: Hashable
    args: tuple[Term, ...]
    keeps_caller: bool = False


class Primitive(NamedTuple):
    """A built-in with at most one solution, which runs inside its caller's function."""

    name: str
    args: tuple[Term, ...]


class Cut(NamedTuple):
    """Removes the choice points after the number in its one argument."""

    args: tuple[Term, ...]


class Wait(NamedTuple):
    """Unless `is_ready(*operands)`, runs `fallback` in place of the rest of the clause."""

    is_ready: Callable[..., bool]
    operands: tuple[Term, ...]
    fallback: Call

    @property
    def args(self) -> tuple[Term, ...]:
        return *self.operands, *self.fallback.args


type FlatGoal = Call | Primitive | Cut | Wait
type Readiness = tuple[Callable[..., bool], tuple[Term, ...]]
FAIL = Primitive("fail", ())


@dataclass(frozen=True, slots=True)
class FlatClause:
    """`barrier` holds the number of choice points at the call. `source` is named in errors."""

    head: tuple[Term, ...]
    goals: Sequence[FlatGoal]
    barrier: Var = Var("#cut")
    source: Clause | None = None
    has_occurs_check: bool = False


@dataclass(frozen=True, eq=False, slots=True)
class Auxiliary:
    """An anonymous procedure, whose clauses are built when it is first called."""

    arity: int
    build_clauses: Callable[[], Sequence[FlatClause]]


class GoalResolver(Protocol):
    """Decides what the atoms and aggregates of a clause call."""

    def is_built_in(self, predicate: Predicate) -> bool: ...

    def resolve_atom(self, atom: Atom, is_strict: bool) -> Call | Primitive | Cut: ...

    def delegate_literal(self, literal: Literal, variables: Sequence[Var]) -> Call: ...

    def find_mode_test(self, atom: Atom) -> Callable[..., bool] | None: ...


@dataclass(slots=True)
class ClauseFlattener:
    """Flattens `clause`. `source` is the user's clause, or None for the library's."""

    resolver: GoalResolver
    clause: Clause
    discipline: Discipline
    source: Clause | None
    _numbers: count = field(default_factory=count)

    def flatten_clause(self) -> FlatClause:
        head, barrier = self.clause.head.args, self._create_variable()
        goals = self._flatten_body(self.clause.body, set(iter_variables(*head)), barrier)
        return self._build_clause(head, goals, barrier)

    def _create_variable(self) -> Var:
        return Var(f"#auxiliary{next(self._numbers)}")

    def _build_clause(
        self, head: tuple[Term, ...], goals: Sequence[FlatGoal], barrier: Var
    ) -> FlatClause:
        return FlatClause(head, goals, barrier, self.source, self.discipline is Discipline.STRICT)

    def _flatten_body(self, body: Body, outer: Set[Var], barrier: Var) -> list[FlatGoal]:
        """Return the goals of `body`. `outer` holds the variables that also occur outside it."""
        if self.discipline is not Discipline.PROLOG:
            body = tuple(hoist_tests(body, self.resolver.is_built_in))
        return self._flatten_sequence(body, outer, barrier, 0)

    def _flatten_sequence(
        self, body: Body, outer: Set[Var], barrier: Var, stalled_count: int
    ) -> list[FlatGoal]:
        """Return the goals of `body`, whose first `stalled_count` literals cannot run yet."""
        goals: list[FlatGoal] = []
        while body:
            index = stalled_count % len(body)
            literal, others = body[index], body[:index] + body[index + 1 :]
            scope = outer | compute_scope(*others)
            readiness = self._find_readiness(literal, scope, others)
            if readiness and stalled_count < len(body):
                fallback = self._postpone_goal(body, outer, barrier, stalled_count + 1)
                goals.append(Wait(*readiness, fallback))
            elif readiness and self._must_be_certain(literal):
                return [Primitive("unbound_", ())]
            if isinstance(literal, Or | Atom):  # these may bind a variable of a later negation
                scope |= set(iter_variable_occurrences(*others))
            goals += self._flatten_literal(literal, scope, barrier)
            outer = outer | compute_scope(literal)
            body, stalled_count = others, 0
        return goals

    def _postpone_goal(self, body: Body, outer: Set[Var], barrier: Var, stalled_count: int) -> Call:
        def list_alternatives(_: Var) -> list[list[FlatGoal]]:
            return [self._flatten_sequence(body, outer, barrier, stalled_count)]

        return self._call_auxiliary(body, outer, [barrier], list_alternatives)

    def _is_dif(self, literal: Literal) -> bool:
        is_named = isinstance(literal, Atom) and literal.predicate == ("dif", 2)
        return is_named and self.resolver.is_built_in(("dif", 2))

    def _is_findall(self, atom: Atom) -> bool:
        return atom.name == FINDALL and self.resolver.is_built_in(atom.predicate)

    def _must_be_certain(self, literal: Literal) -> bool:
        is_test = not isinstance(literal, Or | Aggregate) and not is_guard(literal)
        if isinstance(literal, Atom):  # any other built-in raises its own error
            is_test = literal.predicate in TYPE_TESTS or literal.predicate in INPUT_COUNTS
        return self._is_dif(literal) or (is_test and self.discipline is Discipline.STRICT)

    def _find_readiness(self, literal: Literal, scope: Set[Var], others: Body) -> Readiness | None:
        """Return the test of whether `literal` can run, or None if it always runs at once."""
        if isinstance(literal, Atom) and self._is_dif(literal):
            return builtins.is_decided, literal.args
        if self.discipline is Discipline.PROLOG:
            return None
        if not (readiness := self._find_required_inputs(literal, scope)):
            return None
        is_ready, operands = readiness
        is_bound_later = not find_bindable_variables(others).isdisjoint(iter_variables(*operands))
        is_arithmetic = isinstance(literal, Compare) and literal.op in (*COMPARISONS, "is")
        if self.discipline is Discipline.STRICT:
            needs_check = self._must_be_certain(literal) and not is_arithmetic
            return readiness if is_bound_later or needs_check else None
        is_generic = is_ready in (is_ground, builtins.is_decided)
        return (_is_bound if is_generic else is_ready, operands) if is_bound_later else None

    def _find_required_inputs(self, literal: Literal, scope: Set[Var]) -> Readiness | None:
        match literal:
            case Atom() if not self.resolver.is_built_in(literal.predicate):
                return None
            case Atom() if literal.predicate in INPUT_COUNTS:
                return is_ground, literal.args[: INPUT_COUNTS[literal.predicate]]
            case Atom(name="is_list"):
                return _has_bound_tail, literal.args
            case Atom() if literal.predicate in TYPE_TESTS:
                return _is_bound, literal.args
            case Atom():
                test = self.resolver.find_mode_test(literal)
                return test and (test, literal.args)
            case Compare(op="==" | "\\==" | "!="):
                return builtins.is_decided, (literal.left, literal.right)
            case Compare() if is_guard(literal):
                return _is_bound, (literal.left,)
        variables = _find_input_variables(literal, scope)
        return (is_ground, tuple(sorted(variables, key=str))) if variables else None

    def _flatten_literal(self, literal: Literal, shared: Set[Var], barrier: Var) -> list[FlatGoal]:
        match literal:
            case Atom() if literal.predicate == CUT and self.resolver.is_built_in(CUT):
                return [Cut((barrier,))]
            case Atom(args=(template, Struct() as goal, result)) if self._is_findall(literal):
                body = to_body(goal, literal.span)
                return self._flatten_findall(Aggregate(result, FINDALL, (template,), body), shared)
            case Atom():
                return [self.resolver.resolve_atom(literal, self.discipline is Discipline.STRICT)]
            case Compare() if is_guard(literal):
                return [Primitive(f"{literal.op}_", (literal.left,))]
            case Compare():
                return [Primitive(literal.op, (literal.left, literal.right))]
            case Not():
                return [self._flatten_negation(literal, shared)]
            case Or():
                return [self._flatten_alternatives(literal, shared, barrier)]
            case Aggregate() if literal.function == FINDALL:
                return self._flatten_findall(literal, shared)
        variables = dict.fromkeys(iter_variable_occurrences(literal))
        visible = shared | set(iter_variables(literal.result))
        return [self.resolver.delegate_literal(literal, [*filter(visible.__contains__, variables)])]

    def _call_auxiliary(
        self,
        body: Body,
        shared: Set[Var],
        extra_args: Sequence[Var],
        list_alternatives: Callable[[Var], list[list[FlatGoal]]],
    ) -> Call:
        """Return a call to the clauses whose goals are `list_alternatives(their barrier)`."""
        variables = dict.fromkeys(iter_variable_occurrences(*body))
        head = (*filter(shared.__contains__, variables), *extra_args)

        def build_clauses() -> list[FlatClause]:
            barrier = self._create_variable()
            return [
                self._build_clause(head, goals, barrier) for goals in list_alternatives(barrier)
            ]

        return Call(Auxiliary(len(head), build_clauses), head)

    def _flatten_opaque(self, body: Body, shared: Set[Var]) -> list[FlatGoal]:
        """Return the goals of `body`, in which a cut or a postponement is local."""
        goals = self._flatten_body(body, shared, self._create_variable())
        if not _has_cut(body) and not any(isinstance(goal, Wait) for goal in goals):
            return goals
        return [
            self._call_auxiliary(
                body, shared, (), lambda barrier: [self._flatten_body(body, shared, barrier)]
            )
        ]

    def _flatten_negation(self, literal: Not, shared: Set[Var]) -> Call:
        def list_alternatives(barrier: Var) -> list[list[FlatGoal]]:
            return [[*self._flatten_opaque(literal.body, shared), Cut((barrier,)), FAIL], []]

        return self._call_auxiliary(literal.body, shared, (), list_alternatives)

    def _flatten_alternatives(self, literal: Or, shared: Set[Var], outer_barrier: Var) -> Call:
        def flatten_branch(branch: Body, barrier: Var) -> list[list[FlatGoal]]:
            match branch:
                case (Conditional() as conditional,):
                    condition, then, otherwise = split_conditional(conditional)
                    used_later = shared | set(iter_variable_occurrences(*then))
                    used_earlier = shared | set(iter_variable_occurrences(*condition))
                    goals = [
                        *self._flatten_opaque(condition, used_later),
                        Cut((barrier,)),
                        *self._flatten_body(then, used_earlier, outer_barrier),
                    ]
                    return [goals, *(flatten_branch(otherwise, barrier) if otherwise else [])]
            return [self._flatten_body(branch, shared, outer_barrier)]

        def list_alternatives(barrier: Var) -> list[list[FlatGoal]]:
            if isinstance(literal, Conditional):
                return flatten_branch((literal,), barrier)
            return [
                self._flatten_body(branch, shared, outer_barrier) for branch in literal.branches
            ]

        barriers = [outer_barrier] if _has_cut((literal,)) else []
        return self._call_auxiliary((literal,), shared, barriers, list_alternatives)

    def _flatten_findall(self, literal: Aggregate, shared: Set[Var]) -> list[FlatGoal]:
        bag, template = self._create_variable(), literal.terms[0]

        def list_alternatives(_: Var) -> list[list[FlatGoal]]:
            goals = self._flatten_opaque(literal.body, shared | set(iter_variables(template)))
            return [[*goals, Primitive("add_solution_", (bag, template))], []]

        operands = (replace(literal, result=NIL),)
        visible = shared | set(iter_variables(literal.result))
        return [
            Primitive("new_bag_", (bag,)),
            self._call_auxiliary(operands, visible, [bag], list_alternatives),
            Primitive("bag_list_", (bag, NIL, literal.result)),
        ]


def _is_bound(*terms: object) -> bool:
    return list not in map(type, map(dereference, terms))


def _has_bound_tail(term: object) -> bool:
    return _is_bound(split_list(term)[1])


def _has_cut(body: Body) -> bool:
    return any(isinstance(goal, Atom) and goal.predicate == CUT for goal in iter_literals(body))


def _find_input_variables(literal: Literal, scope: Set[Var]) -> set[Var]:
    """Return the variables that `literal` reads and cannot bind. `scope` holds the outer ones."""
    match literal:
        case Atom() | Compare(op="="):
            return set()
        case Compare():
            return set(
                iter_variables(literal.right, *([] if literal.op == "is" else [literal.left]))
            )
        case Or():
            inputs = (
                set(iter_variables(*literal.inputs)) if isinstance(literal, Conditional) else set()
            )
            for branch in literal.branches:
                required = {*_find_input_variables(goal, scope) for goal in branch}
                inputs |= required - find_bindable_variables(branch)
            return inputs & scope
    terms = literal.terms if isinstance(literal, Aggregate) else ()
    return {*iter_variables(Struct("", terms)), *iter_variable_occurrences(*literal.body)} & scope
