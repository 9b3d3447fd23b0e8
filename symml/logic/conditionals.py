"""The data flow of if-then-else and `findall/3`: which variables they read, and which they bind.

Prolog decides that when the goal runs. The order-free engines need it in advance, so each variable
of a condition is classified by its other occurrences in the clause. If only the caller can tell,
the commitment is `Commitment.BY_CALL`, and the predicate runs in source order.
"""

from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass, replace
from enum import Enum, auto

from symml.errors import LanguageError, Span
from symml.logic.clauses import (
    Aggregate,
    Atom,
    Commitment,
    Compare,
    Conditional,
    Literal,
    Not,
    Or,
)
from symml.logic.missing import is_guard
from symml.logic.safety import compute_scope, iter_variable_occurrences
from symml.logic.terms import Var, iter_variables
from symml.logic.unification import substitute

type Body = tuple[Literal, ...]
FAILING_BODIES = ((Atom("fail"),), (Atom("false"),))
MAX_CONDITION_DEPTH = 16
"""The limit on conditions inside conditions. The else branch repeats each, so the size doubles."""


class VariableRole(Enum):
    """The role of a variable in a condition, or in the goal of `findall/3`."""

    INPUT = auto()
    OUTPUT = auto()
    LOCAL = auto()
    BY_CALL = auto()


@dataclass(frozen=True, slots=True)
class GoalContext:
    """The variables around one goal of a clause.

    `parameters` are in the head, `preceding` in earlier goals, and `following` in later goals or in
    a query's answer. `bound_later` are those that a later goal binds.
    """

    parameters: Set[Var] = frozenset()
    preceding: Set[Var] = frozenset()
    following: Set[Var] = frozenset()
    bound_later: Set[Var] = frozenset()

    def narrow_context(self, before: Iterable[Literal], after: Iterable[Literal]) -> GoalContext:
        """Return the context of a goal that stands between `before` and `after`."""
        after = tuple(after)
        return GoalContext(
            self.parameters,
            self.preceding | compute_scope(*before),
            self.following | set(iter_variable_occurrences(*after)),
            self.bound_later | find_bindable_variables(after),
        )


def build_conditional(
    condition: Body, then: Body, otherwise: Body | None = None, *, span: Span | None = None
) -> Conditional:
    """Return `( condition -> then ; otherwise )`, which `resolve_conditional` then completes."""
    if _measure_condition_depth(condition) >= MAX_CONDITION_DEPTH:
        cause = f"conditions are nested more than {MAX_CONDITION_DEPTH} deep"
        raise LanguageError(cause, span, "give the inner condition a rule of its own")
    has_else = otherwise is not None and otherwise not in FAILING_BODIES
    else_branches = [(Not(condition, span), *(otherwise or ()))] if has_else else []
    inputs = tuple(dict.fromkeys(iter_variable_occurrences(*condition)))
    return Conditional(((*condition, *then), *else_branches), span, len(condition), inputs)


def _measure_condition_depth(body: Body) -> int:
    depths = [0]
    for literal in body:
        if isinstance(literal, Conditional):
            condition, then, otherwise = split_conditional(literal)
            depths.append(1 + _measure_condition_depth(condition))
            depths.append(_measure_condition_depth(then + (otherwise or ())))
        elif isinstance(literal, Or):
            depths += map(_measure_condition_depth, literal.branches)
        elif isinstance(literal, Not | Aggregate):
            depths.append(_measure_condition_depth(literal.body))
    return max(depths)


def split_conditional(literal: Conditional) -> tuple[Body, Body, Body | None]:
    """Return If, Then and Else. Missing-value guards stay with the goal that they precede."""
    first, *others = literal.branches
    goal_indices = [index for index, goal in enumerate(first) if not is_guard(goal)]
    end = goal_indices[literal.condition_length - 1] + 1
    return first[:end], first[end:], others[0][1:] if others else None


def find_bindable_variables(body: Iterable[Literal]) -> set[Var]:
    """Return the variables that `body` can bind, whichever of its branches holds."""
    variables: set[Var] = set()
    for literal in body:
        if isinstance(literal, Or):
            branches = list(map(find_bindable_variables, literal.branches))
            variables |= set.intersection(*branches) if branches else set()
        elif not isinstance(literal, Compare) or literal.op == "=":
            variables |= compute_scope(literal)
        elif literal.op == "is":
            variables.update(iter_variables(literal.left))
    return variables


def rename_as_local[T](item: T, variables: Iterable[Var]) -> T:
    """Return `item` with `variables` renamed, so that nothing outside it shares them."""
    renaming = {variable: Var(f"_{variable.name.lstrip('_')}#local") for variable in variables}
    return substitute(item, renaming, once=True)


def resolve_conditional(
    condition: Body, then: Body, otherwise: Body | None, span: Span | None, context: GoalContext
) -> Conditional:
    """Return `( condition -> then ; otherwise )` with its inputs and its commitment."""
    roles = _classify_variables(condition, then, otherwise, context)
    inputs = tuple(variable for variable, role in roles.items() if role is VariableRole.INPUT)
    is_deterministic = all(isinstance(goal, Compare | Not) for goal in condition)
    commitment = Commitment.TEST
    if VariableRole.BY_CALL in roles.values():
        commitment = Commitment.BY_CALL
    elif VariableRole.OUTPUT in roles.values() and not is_deterministic:
        commitment = Commitment.FIRST_SOLUTION
    negation = Not(rename_as_local(condition, roles.keys() - inputs), span)
    branches = (*condition, *then), *([] if otherwise is None else [(negation, *otherwise)])
    return Conditional(branches, span, len(condition), inputs, commitment)


def _classify_variables(
    condition: Body, then: Body, otherwise: Body | None, context: GoalContext
) -> dict[Var, VariableRole]:
    used = context.parameters | context.following | set(iter_variable_occurrences(*then))
    bindable = find_bindable_variables(condition)
    bound_by_else = bindable if otherwise is None else find_bindable_variables(otherwise)

    def classify_variable(variable: Var) -> VariableRole:
        if variable in context.preceding:
            return VariableRole.INPUT
        if variable in context.bound_later and variable not in bindable & bound_by_else:
            return VariableRole.INPUT
        if variable not in used:
            return VariableRole.LOCAL
        if variable in context.parameters:
            return VariableRole.BY_CALL if variable in scope else VariableRole.INPUT
        return VariableRole.OUTPUT if variable in scope else VariableRole.LOCAL

    scope = _find_possible_outputs(condition)
    return {
        variable: classify_variable(variable) for variable in iter_variable_occurrences(*condition)
    }


def _find_possible_outputs(body: Iterable[Literal]) -> set[Var]:
    """Return the variables that some branch of `body` can bind."""
    return {
        *(
            _find_possible_outputs(*branch for branch in literal.branches)
            if isinstance(literal, Or)
            else find_bindable_variables([literal])
        )
        for literal in body
    }


def resolve_conditionals(body: Sequence[Literal], context: GoalContext) -> Body:
    """Return `body` with each conditional resolved, at any depth."""
    return tuple(
        literal
        if isinstance(literal, Atom | Compare)
        else _resolve_literal(literal, context.narrow_context(body[:index], body[index + 1 :]))
        for index, literal in enumerate(body)
    )


def _resolve_literal(literal: Or | Not | Aggregate, context: GoalContext) -> Literal:
    if isinstance(literal, Conditional):
        condition, then, otherwise = split_conditional(literal)
        return resolve_conditional(
            resolve_conditionals(condition, context.narrow_context((), then)),
            resolve_conditionals(then, context.narrow_context(condition, ())),
            None if otherwise is None else resolve_conditionals(otherwise, context),
            literal.span,
            context,
        )
    if isinstance(literal, Or):
        branches = (resolve_conditionals(branch, context) for branch in literal.branches)
        return replace(literal, branches=tuple(branches))
    inner_context = enter_subquery(literal, context)
    return replace(literal, body=resolve_conditionals(literal.body, inner_context))


def enter_subquery(literal: Not | Aggregate, context: GoalContext) -> GoalContext:
    """Return the context inside a negation or an aggregate, whose outer variables are inputs."""
    terms = literal.terms if isinstance(literal, Aggregate) else ()
    return GoalContext(
        context.parameters, context.preceding | context.bound_later, set(iter_variables(*terms))
    )


def build_query_context(body: Sequence[Literal], parameters: Iterable[Var] = ()) -> GoalContext:
    """Return the context of a query, whose named variables are its answer."""
    answer = {variable for variable in compute_scope(*body) if not variable.name.startswith("_")}
    return GoalContext(preceding=set(parameters), following=answer)
