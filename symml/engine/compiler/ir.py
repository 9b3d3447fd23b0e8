"""The intermediate form of rules: flat goals whose arguments are ids or variable names."""

from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import dataclass, field
from functools import cached_property

from symml.engine.arithmetic import EvaluationError
from symml.engine.builtins import (
    Arg,
    Builtin,
    CompoundTerm,
    Equal,
    Evaluation,
    NativeCall,
)
from symml.engine.function_calls import FunctionCall
from symml.engine.limits import ResourceBudget, describe_clause
from symml.engine.ordered_calls import OrderedCall
from symml.engine.symbol_table import TermDepthExceeded
from symml.errors import QueryError, SymmlError
from symml.logic.clauses import (
    Clause,
    Literal,
    Predicate,
)
from symml.logic.table_modes import TableMode


@dataclass(eq=False, slots=True)
class Scan:
    """An atom whose `args` repeat no variable. `excludes_delta` skips the last round's facts."""

    predicate: Predicate
    args: tuple[Arg, ...]
    variables: frozenset[str]
    source: Literal | None = None
    excludes_delta: bool = False

    def find_bound_positions(self, bound: Set[str]) -> tuple[int, ...]:
        """Return the positions of the arguments that are constants or variables in `bound`."""
        return tuple([i for i, arg in enumerate(self.args) if isinstance(arg, int) or arg in bound])


@dataclass(eq=False, slots=True)
class Negation:
    """A negation. In every nested goal, `variables` are those shared with the enclosing body."""

    body: Body
    variables: frozenset[str]
    source: Literal | None = None


@dataclass(eq=False, slots=True)
class Disjunction:
    """A disjunction. If it is an inlined predicate's rules, `call` is the atom it replaces."""

    branches: tuple[Body, ...]
    variables: frozenset[str]
    source: Literal | None = None
    call: Scan | None = None
    conditional: ConditionalParts | None = None


@dataclass(frozen=True, slots=True)
class ConditionalParts:
    """An if-then-else as resolution runs it, where a term may be open. `otherwise` may be None."""

    condition: OrderedCall
    then: Body
    otherwise: Body | None
    is_test: bool


@dataclass(eq=False, slots=True)
class Aggregation:
    """An aggregate, with one group for each value of `keys`. `result` is a fresh variable.

    If `is_grouping`, it binds the keys that are unbound, and an empty group has no solution.
    """

    result: str
    function: str
    terms: tuple[Arg, ...]
    body: Body
    keys: frozenset[str]
    variables: frozenset[str]
    source: Literal | None = None
    is_grouping: bool = False


type Goal = Scan | Negation | Disjunction | Aggregation | Builtin
type Body = tuple[Goal, ...]


@dataclass(eq=False)
class CompiledRule:
    """`predicate(head) :- body.` `plans` caches forward chaining's plans for the body."""

    predicate: Predicate
    head: tuple[Arg, ...]
    body: Body
    clause: Clause
    table_mode: TableMode | None = None
    inlined_clauses: Sequence[Clause] = ()
    plans: dict = field(default_factory=dict, init=False)

    @cached_property
    def callees(self) -> list[Predicate]:
        """The predicates of its atoms, at any depth."""
        return list(dict.fromkeys([atom.predicate for atom, _ in iter_scans(self.body)]))

    @property
    def single_call(self) -> Scan | None:
        """The body's one goal, if that is an atom and the head is distinct variables."""
        goal = self.body[0] if len(self.body) == 1 else None
        if isinstance(goal, Scan) and len(find_variable_names(self.head)) == len(self.head):
            return goal
        return None

    @cached_property
    def can_invent_values(self) -> bool:
        """Whether the rule can create values that occur in no fact, and so may not terminate."""
        return any(
            isinstance(goal, Evaluation | CompoundTerm | NativeCall | FunctionCall | Aggregation)
            for goal in iter_goals(self.body)
        )


def find_variable_names(args: Iterable[Arg]) -> frozenset[str]:
    """Return the variables among some arguments."""
    return frozenset(arg for arg in args if isinstance(arg, str))


def build_scan(predicate: Predicate, args: Sequence[Arg]) -> Scan:
    return Scan(predicate, tuple(args), find_variable_names(args))


def build_scan_with_equalities(predicate: Predicate, args: Sequence[Arg]) -> Body:
    """Return a `Scan` for an atom, followed by an `Equal` for each repeated argument."""
    distinct_args = [arg if args.index(arg) == i else f"#again{i}" for i, arg in enumerate(args)]
    equalities = (
        Equal(distinct_arg, arg)
        for distinct_arg, arg in zip(distinct_args, args, strict=True)
        if distinct_arg != arg
    )
    return build_scan(predicate, distinct_args), *equalities


def iter_goals(body: Body) -> Iterator[Goal]:
    """Yield the goals of a body and of its disjunctions."""
    for goal in body:
        if isinstance(goal, Disjunction):
            for branch in goal.branches:
                yield from iter_goals(branch)
        else:
            yield goal


def iter_nested_goals(body: Body) -> Iterator[Goal]:
    for goal in iter_goals(body):
        yield goal
        if isinstance(goal, Negation | Aggregation):
            yield from iter_nested_goals(goal.body)


def iter_scans(body: Body, is_negative: bool = False) -> Iterator[tuple[Scan, bool]]:
    """Yield each atom at any depth, and whether it stands under a negation or an aggregate."""
    for goal in iter_goals(body):
        if isinstance(goal, Scan):
            yield goal, is_negative
        elif isinstance(goal, Negation | Aggregation | OrderedCall):
            yield from iter_scans(goal.body, True)


def may_depend_on_order(body: Body) -> bool:
    """Return whether `body` has an ordered call or an if-then-else, at any depth."""
    for goal in body:
        if isinstance(goal, Disjunction):
            if goal.conditional or any(map(may_depend_on_order, goal.branches)):
                return True
        elif isinstance(goal, Negation | Aggregation):
            if may_depend_on_order(goal.body):
                return True
        elif isinstance(goal, OrderedCall):
            return True
    return False


EVALUATION_ERRORS = (EvaluationError, TermDepthExceeded, RecursionError)
"""What a built-in may raise. `to_query_error` converts these to user-facing errors."""


def to_query_error(
    error: BaseException, goal: Goal | None, clause: Clause, budget: ResourceBudget
) -> SymmlError:
    if not isinstance(error, EvaluationError):
        return budget.build_limit_error("depth", clause)
    cause, fix = error.args
    span = goal.source.span if goal and goal.source else None
    return QueryError(f"{cause}, in {describe_clause(clause)}", span or clause.span, fix)
