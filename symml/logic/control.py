"""Prolog's control: the built-ins that depend on order, and the predicates that use them.

A predicate is *procedural* if one of its clauses has a cut or such a built-in. Its clauses and
goals run in source order. `forall/2`, `findall/3` and if-then-else are rewritten to order-free
goals where that keeps their meaning, and make a predicate procedural elsewhere.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from symml.logic.clauses import (
    FINDALL,
    Aggregate,
    Atom,
    Clause,
    Commitment,
    Compare,
    Conditional,
    Literal,
    Not,
    Or,
    Predicate,
)
from symml.logic.conditionals import (
    Body,
    GoalContext,
    build_conditional,
    enter_subquery,
    find_bindable_variables,
    rename_as_local,
    resolve_conditionals,
    split_conditional,
)
from symml.logic.dependency_graph import build_call_graph, find_cycles, iter_calls
from symml.logic.goal_terms import split_operands, to_body
from symml.logic.hoisting import BuiltInTest
from symml.logic.safety import compute_scope, iter_variable_occurrences
from symml.logic.terms import CONS, NIL, Struct, Term, Var, iter_variables, split_list
from symml.logic.unification import map_atoms

CUT = "!", 0
MAX_CALL_ARITY = 8

META_ARGUMENTS: dict[Predicate, tuple[int, int]] = {
    **{("call", arity): (0, arity - 1) for arity in range(1, MAX_CALL_ARITY + 1)},
    **{("maplist", arity): (0, arity - 1) for arity in range(2, 6)},
    **{("foldl", arity): (0, arity - 1) for arity in range(4, 7)},
    **dict.fromkeys([("once", 1), ("ignore", 1), ("forall", 2)], (0, 0)),
    **dict.fromkeys([("include", 3), ("exclude", 3), ("partition", 4)], (0, 1)),
    **dict.fromkeys([("findall", 3), ("findall", 4), ("bagof", 3), ("setof", 3)], (1, 0)),
    **dict.fromkeys([("phrase", 2), ("phrase", 3)], (0, 2)),
    ("aggregate_all", 3): (1, 0),
    ("predsort", 3): (0, 3),
    ("^", 2): (1, 0),
    ("clause", 2): (0, 0),
}
"""For each built-in that takes a goal: its index, and the number of arguments added to it."""
_OTHER_INDICATORS = r"""
    !/0 repeat/0 var/1 nonvar/1 ground/1 callable/1 functor/3 arg/3 =../2 copy_term/2
    term_variables/2 unify_with_occurs_check/2 subsumes_term/2 numbervars/3 =@=/2 \=@=/2
    compare/3 @</2 @>/2 @=</2 @>=/2 sort/4 keysort/2 max_member/2 min_member/2 is_set/1
    selectchk/3 select/4 nth0/4 nth1/4 same_length/2 plus/3 pairs_keys_values/3 pairs_keys/2
    pairs_values/2 list_to_ord_set/2 ord_union/3 ord_subtract/3 ord_memberchk/2 ord_subset/2
    predicate_property/2 atom_codes/2 char_code/2 number_codes/2 number_chars/2
"""
PROCEDURAL_BUILT_INS = frozenset(META_ARGUMENTS).union(
    (indicator[:-2], int(indicator[-1])) for indicator in _OTHER_INDICATORS.split()
)
"""The built-ins that make their caller procedural, unless the program defines them."""


def iter_literals(body: Iterable[Literal]) -> Iterator[Literal]:
    """Yield the literals of `body`, at any depth."""
    for literal in body:
        yield literal
        if isinstance(literal, Or):
            yield from iter_literals(*branch for branch in literal.branches)
        elif isinstance(literal, Not | Aggregate):
            yield from iter_literals(literal.body)


def has_control(body: Iterable[Literal]) -> bool:
    """Return whether `body` has an if-then-else or `findall`, or calls a `PROCEDURAL_BUILT_INS`."""
    for literal in body:  # every clause is tested, so this avoids generators
        if isinstance(literal, Atom):
            is_control = (literal.name, len(literal.args)) in PROCEDURAL_BUILT_INS
        elif isinstance(literal, Or):
            is_control = isinstance(literal, Conditional) or any(map(has_control, literal.branches))
        elif isinstance(literal, Compare):
            continue
        else:
            is_findall = isinstance(literal, Aggregate) and literal.function == FINDALL
            is_control = is_findall or has_control(literal.body)
        if is_control:
            return True
    return False


def find_procedural_goal(body: Sequence[Literal], is_built_in: BuiltInTest) -> Literal | None:
    """Return the first literal that makes the expanded `body` run in source order, or None."""
    for literal in iter_literals(body) if has_control(body) else ():
        if isinstance(literal, Conditional) and literal.commitment is Commitment.BY_CALL:
            return literal
        predicate = literal.predicate if isinstance(literal, Atom) else None
        if predicate in PROCEDURAL_BUILT_INS and is_built_in(predicate):
            return literal
    return None


def find_procedural_predicates(
    clauses: Sequence[Clause], is_built_in: BuiltInTest
) -> set[Predicate]:
    """Return the procedural predicates of expanded `clauses`.

    They include those that are mutually recursive with one, and those that are recursive through a
    condition or `findall/3`, or through `not` on the parts of a term, as an interpreter is.
    """
    candidates = [clause for clause in clauses if has_control(clause.body)]
    procedural = {
        clause.head.predicate
        for clause in candidates
        if find_procedural_goal(clause.body, is_built_in)
    }
    ordered_calls = [
        (clause.head.predicate, atom.predicate)
        for clause in candidates
        for atom in iter_ordered_calls(clause.body)
    ]
    ordered_calls += _iter_negations_of_terms(clauses)
    if not procedural and not ordered_calls:
        return procedural
    cycles = find_cycles(build_call_graph(clauses))
    procedural |= {caller for caller, callee in ordered_calls if callee in cycles.get(caller, ())}
    return {*cycles.get(predicate, [predicate]) for predicate in procedural}


def _iter_negations_of_terms(clauses: Iterable[Clause]) -> Iterator[tuple[Predicate, Predicate]]:
    """Yield (caller, callee) for each negated call in a clause whose head has a compound term."""
    for clause in clauses:
        if clause.body and Struct in map(type, clause.head.args):
            calls = iter_calls(clause.body)
            callees = (atom.predicate for atom, operator in calls if operator == "not")
            yield from ((clause.head.predicate, callee) for callee in callees)


def iter_ordered_calls(body: Body) -> Iterator[Atom]:
    """Yield the atoms in conditions and in the goals of `findall/3`."""
    for literal in iter_literals(body):
        if isinstance(literal, Conditional):
            yield from (atom for atom, _ in iter_calls(split_conditional(literal)[0]))
        elif isinstance(literal, Aggregate) and literal.function == FINDALL:
            yield from (atom for atom, _ in iter_calls(literal.body))


def iter_meta_calls(atom: Atom) -> Iterator[Atom]:
    """Yield the atoms that `atom` calls through a goal argument, if it names a built-in."""
    if atom.predicate not in META_ARGUMENTS:
        return
    index, extra_count = META_ARGUMENTS[atom.predicate]
    for goal in atom.args if atom.name == "forall" else [atom.args[index]]:
        for extended in _add_arguments(goal, extra_count):
            yield from iter_possible_calls(to_body(extended, atom.span))


def _add_arguments(goal: Term, count: int) -> list[Term]:
    """Return the goals that run if `goal` is called with `count` more arguments."""
    match goal:
        case Struct(name=">>", args=(parameters, body)):
            return _add_arguments(body, max(0, count - len(split_list(parameters)[0])))
        case Struct(name="," | ";", args=operands) if count:  # the body of a grammar rule
            return [*_add_arguments(operand, count) for operand in operands]
        case Struct(name=name, args=args) if name not in (CONS, NIL.name):
            return [Struct(name, (*args, *[Var("_")] * count))]
    return [Struct(goal, (Var("_"),) * count)] if isinstance(goal, str) else []


def iter_possible_calls(body: Iterable[Literal]) -> Iterator[Atom]:
    """Yield the atoms of `body` at any depth, and those of the goals it passes to built-ins."""
    for atom, _ in iter_calls(body):
        yield atom
        yield from iter_meta_calls(atom)


def hide_goal_arguments(atom: Atom) -> Literal:
    """Return `atom` without the variables that a built-in such as `findall/3` leaves unbound."""
    match atom.name, atom.args:
        case "forall", (Struct() | str(), Struct() | str()):
            return Not((atom,))
        case "findall" | "aggregate_all", (_, Struct(), *results):
            return Atom(atom.name, tuple(results))
        case "bagof" | "setof", (template, Struct() as goal, result):
            *quantified, inner = split_operands(goal, "^")
            hidden = set(iter_variables(template, *quantified))
            scope = compute_scope(*map_atoms(to_body(inner), hide_goal_arguments))
            return Atom(atom.name, (*(scope - hidden), result))
    return atom


def expand_clause(clause: Clause, is_built_in: BuiltInTest) -> Clause:
    """Return `clause` with its body expanded by `expand_body`."""
    if not has_control(clause.body):
        return clause
    context = GoalContext(compute_scope(clause.head))
    return replace(clause, body=expand_body(clause.body, context, is_built_in))


def expand_body(body: Sequence[Literal], context: GoalContext, is_built_in: BuiltInTest) -> Body:
    """Return `body` with `forall/2` as negations, and `findall/3` as an aggregate where it can be.

    >>> from symml.logic.parser import parse_goal
    >>> str(*expand_body(parse_goal("forall(p(X), X > 1)"), GoalContext(), lambda _: True))
    'not (p(_X_local), not _X_local > 1)'
    """
    if not has_control(body):
        return tuple(body)
    return resolve_conditionals(_Expander(is_built_in).expand_goals(body, context), context)


class _Expander:
    def __init__(self, is_built_in: BuiltInTest) -> None:
        self.is_built_in = is_built_in

    def expand_goals(self, body: Sequence[Literal], context: GoalContext) -> Body:
        expanded: list[Literal] = []
        for index, literal in enumerate(body):
            following = [self.mask_local_variables(goal) for goal in body[index + 1 :]]
            expanded.append(
                self.expand_literal(literal, context.narrow_context(expanded, following))
            )
        return tuple(expanded)

    def mask_local_variables(self, literal: Literal) -> Literal:
        """Return a stand-in for `literal` that has the same variables, and binds only its own."""
        if isinstance(literal, Or):
            branches = (tuple(map(self.mask_local_variables, goals)) for goals in literal.branches)
            return replace(literal, branches=tuple(branches))
        if self.is_call(literal, "findall", 3):
            assert isinstance(literal, Atom)
            return Aggregate(literal.args[2], FINDALL, (), (literal,))
        return Not((literal,)) if self.is_call(literal, "forall", 2) else literal

    def is_call(self, literal: Literal, name: str, arity: int) -> bool:
        is_named = isinstance(literal, Atom) and literal.predicate == (name, arity)
        return is_named and self.is_built_in((name, arity))

    def expand_literal(self, literal: Literal, context: GoalContext) -> Literal:
        match literal:
            case Atom() if self.is_call(literal, "forall", 2):
                return self.expand_forall(literal, context)
            case Atom() if self.is_call(literal, "findall", 3):
                return self.expand_findall(literal, context)
            case Atom() | Compare():
                return literal
            case Conditional():
                condition, then, otherwise = split_conditional(literal)
                condition = self.expand_goals(condition, context.narrow_context((), then))
                then = self.expand_goals(then, context.narrow_context(condition, ()))
                otherwise = otherwise and self.expand_goals(otherwise, context)
                return build_conditional(condition, then, otherwise, span=literal.span)
            case Or():
                branches = (self.expand_goals(branch, context) for branch in literal.branches)
                return replace(literal, branches=tuple(branches))
        inner_context = enter_subquery(literal, context)
        return replace(literal, body=self.expand_goals(literal.body, inner_context))

    def expand_forall(self, atom: Atom, context: GoalContext) -> Literal:
        condition, action = (to_body(term, atom.span) for term in atom.args)
        outer = context.parameters | context.preceding | context.bound_later
        negation = Not((*condition, Not(action, atom.span)), atom.span)
        negation = rename_as_local(negation, compute_scope(atom) - outer)
        return self.expand_literal(negation, context)

    def expand_findall(self, atom: Atom, context: GoalContext) -> Literal:
        """Return the aggregate for `atom`, or `atom` if its result depends on the caller."""
        template, goal, result = atom.args
        inputs = context.preceding | (context.bound_later - set(iter_variables(template)))
        local_variables = set(iter_variables(template, goal)) - inputs
        if not context.parameters.isdisjoint(local_variables):
            return atom
        terms: tuple[Term, Term] = rename_as_local((template, goal), local_variables)
        aggregate = Aggregate(result, FINDALL, terms[:1], to_body(terms[1], atom.span), atom.span)
        body = self.expand_goals(aggregate.body, enter_subquery(aggregate, context))
        is_ground = set(iter_variables(terms[0])) <= inputs | find_bindable_variables(body)
        is_circular = not set(iter_variables(result)).isdisjoint(iter_variable_occurrences(*body))
        return replace(aggregate, body=body) if is_ground and not is_circular else atom
