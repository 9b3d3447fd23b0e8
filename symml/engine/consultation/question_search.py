"""Finding the missing facts that a goal depends on, by evaluation in Kleene's three-valued logic.

A missing fact is *possible*, and so is a literal that uses one of its values. A body with a false
literal has no solution, and a certain answer replaces the same possible one, so neither gives a
question. The engine evaluates each literal that involves nothing unknown.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import NamedTuple

from symml.engine.internal_names import ASSERTED
from symml.engine.provenance.source_mapping import to_source_atom
from symml.engine.provenance.why_not import order_by_bindings
from symml.errors import LanguageError, LimitError, QueryError
from symml.logic.clauses import Aggregate, Atom, Clause, Conditional, Literal, Not, Or, Predicate
from symml.logic.conditionals import split_conditional
from symml.logic.control import CUT, META_ARGUMENTS, iter_meta_calls
from symml.logic.dependency_graph import find_callers
from symml.logic.safety import compute_scope
from symml.logic.terms import MISSING, Term, Var, iter_variables
from symml.logic.unification import Bindings, list_leaf_terms, rename_variables, substitute, unify

UNKNOWN = "\0unknown"
"""The value of a variable that a missing fact would bind."""
CUT_GOAL = Atom(CUT[0])
MAX_CALL_DEPTH = 50
"""Deeper calls are answered from the known facts alone."""
MAX_STEPS = 20_000


class RuleCall(NamedTuple):
    """A call, and the rule that is being tried for it."""

    atom: Atom
    clause: Clause


type MissingFacts = dict[Atom, tuple[RuleCall, ...]]
"""For each missing fact, the calls that lead to it, outermost first."""


@dataclass(frozen=True)
class Solution:
    """Bindings that are certain if `missing_facts` is None, and otherwise possible."""

    bindings: Bindings
    missing_facts: MissingFacts | None = None


def normalize_atom(atom: Atom) -> Atom:
    """Return `atom` with its variables numbered, so that variants are equal."""
    variables = dict.fromkeys(iter_variables(*atom.args))
    numbered = {variable: Var(f"_#call{index}") for index, variable in enumerate(variables, 1)}
    return substitute(atom, numbered, once=True)


def _merge_missing_facts(parts: Iterable[MissingFacts | None]) -> MissingFacts | None:
    """Return the union of `parts`, with the first calls of each fact, or None if all are None."""
    merged: MissingFacts | None = None
    for part in parts:
        if part is not None:
            merged = {} if merged is None else merged
            merged.update({fact: calls for fact, calls in part.items() if fact not in merged})
    return merged


def _merge_answers(
    answers: Iterable[tuple[Atom, MissingFacts | None]],
) -> dict[Atom, MissingFacts | None]:
    """Group the derivations of each answer. It is certain if one of them is."""
    derivations = defaultdict[Atom, list[MissingFacts | None]](list)
    for answer, missing_facts in answers:
        derivations[answer].append(missing_facts)
    return {
        answer: None if None in parts else _merge_missing_facts(parts)
        for answer, parts in derivations.items()
    }


class QuestionSearch:
    """One evaluation of a goal against the facts that are known now.

    `solve_literal` returns the engine's solutions of a literal. `is_askable` says whether a call
    of one of `stated_predicates` that matches no fact is missing, rather than false.
    """

    def __init__(
        self,
        rules: Sequence[Clause],
        stated_predicates: set[Predicate],
        solve_literal: Callable[[Literal], list[Bindings]],
        is_askable: Callable[[Atom], bool],
    ) -> None:
        self._stated_predicates = stated_predicates
        self._solve_literal = solve_literal
        self._is_askable = is_askable
        self._rules: dict[Predicate, list[Clause]] = {
            predicate: []
            for predicate in find_callers(rules, [*stated_predicates, *META_ARGUMENTS])
        }
        for rule in rules:
            self._rules.get(rule.head.predicate, []).append(rule)
        self._answers: dict[Atom, dict[Atom, MissingFacts | None]] = {}
        self._active_calls: set[Atom] = set()
        self._step_numbers = count(1)

    def find_missing_facts(self, goal: Sequence[Literal], outputs: Sequence[Var]) -> MissingFacts:
        """Return the facts that could add or remove values of `outputs`, in the rules' order."""
        answers = _merge_answers(
            (substitute(Atom("", tuple(outputs)), solution.bindings), solution.missing_facts)
            for solution in self._iter_solutions(goal)
        )
        missing_facts = _merge_missing_facts(answers.values()) or {}
        first_variants = {normalize_atom(fact): fact for fact in reversed(missing_facts)}
        distinct_facts = set(first_variants.values())
        return {fact: calls for fact, calls in missing_facts.items() if fact in distinct_facts}

    def _iter_solutions(self, body: Sequence[Literal]) -> Iterator[Solution]:
        stack = [(order_by_bindings(body), Solution({}))]
        while stack:
            remaining, partial = stack.pop()
            if not remaining:
                yield partial
                continue
            index, extensions = self._solve_first_ready(remaining, partial)
            others = [*remaining[:index], *remaining[index + 1 :]]
            for extension in reversed(extensions):
                self._count_step()
                facts = _merge_missing_facts([partial.missing_facts, extension.missing_facts])
                stack.append((others, Solution(partial.bindings | extension.bindings, facts)))

    def _count_step(self) -> None:
        if next(self._step_numbers) > MAX_STEPS:
            cause = f"finding what to ask takes over {MAX_STEPS:,} steps"
            raise LimitError(cause, fix="ask about one case, by giving more of the arguments")

    def _solve_first_ready(
        self, literals: Sequence[Literal], partial: Solution
    ) -> tuple[int, list[Solution]]:
        """Return the index and the solutions of the first literal that has the inputs it needs."""
        errors = []
        for index, literal in enumerate(literals):
            try:
                return index, self._solve(substitute(literal, partial.bindings))
            except (QueryError, LanguageError) as error:
                errors.append(error)
        if partial.missing_facts is None:
            errors[0].span = errors[0].span or literals[0].span
            raise errors[0]
        return 0, [_assume_literal(substitute(literals[0], partial.bindings), {})]

    def _solve(self, literal: Literal) -> list[Solution]:
        if isinstance(literal, Or):
            return [*self._iter_solutions(branch) for branch in _list_branches(literal)]
        if isinstance(literal, Not | Aggregate):
            return self._solve_nested(literal)
        if UNKNOWN in list_leaf_terms(literal):
            return [_assume_literal(literal, {})]
        if isinstance(literal, Atom) and literal.predicate in self._rules:
            return self._solve_derived(literal)
        if isinstance(literal, Atom) and (missing_facts := self._find_meta_call_facts(literal)):
            return [_assume_literal(literal, missing_facts)]
        solutions = self._solve_literal(literal)
        if (
            isinstance(literal, Atom)
            and literal.predicate in self._stated_predicates
            and not any(map(_is_complete, solutions))
            and self._is_askable(literal)
        ):
            return [_assume_literal(literal, {to_source_atom(literal): ()})]
        return list(map(Solution, solutions))

    def _find_meta_call_facts(self, atom: Atom) -> MissingFacts | None:
        """Return the missing facts of the goals that a built-in such as `once/1` is given."""
        callees = (
            callee
            for callee in iter_meta_calls(atom)
            if callee.predicate in self._rules or callee.predicate in self._stated_predicates
        )
        solutions = (*self._iter_solutions([callee]) for callee in callees)
        return _merge_missing_facts(solution.missing_facts for solution in solutions)

    def _solve_nested(self, literal: Not | Aggregate) -> list[Solution]:
        parts = [solution.missing_facts for solution in self._iter_solutions(literal.body)]
        missing_facts = _merge_missing_facts(parts)
        if isinstance(literal, Not):
            return [] if None in parts else [Solution({}, missing_facts)]
        if missing_facts is None and UNKNOWN not in list_leaf_terms(literal):
            return list(map(Solution, self._solve_literal(literal)))
        return [_assume_literal(literal, missing_facts or {})]

    def _solve_derived(self, atom: Atom) -> list[Solution]:
        """Solve each distinct call once. One that is in progress uses the known facts alone."""
        call = normalize_atom(atom)
        if call in self._active_calls or len(self._active_calls) >= MAX_CALL_DEPTH:
            return list(map(Solution, self._solve_literal(atom)))
        if call not in self._answers:
            self._active_calls.add(call)
            try:
                self._answers[call] = _merge_answers(self._iter_answers(call))
            finally:
                self._active_calls.remove(call)
        return [
            Solution(bindings, missing_facts)
            for answer, missing_facts in self._answers[call].items()
            if (bindings := unify(atom, answer)) is not None
        ]

    def _iter_answers(self, call: Atom) -> Iterator[tuple[Atom, MissingFacts | None]]:
        cut_facts: MissingFacts | None = None  # those that could make an earlier clause commit
        for clause in self._rules[call.predicate]:
            if unify(call, clause.head) is None:  # `call` shares no variable with a clause
                continue
            renamed = rename_variables(clause, next(self._step_numbers))
            unifier = unify(call, renamed.head) or {}
            head, body = substitute(call, unifier), substitute(renamed.body, unifier)
            rule_call = RuleCall(head, clause)
            for solution in self._iter_solutions(body):
                facts = [cut_facts, _prepend_call(rule_call, solution.missing_facts)]
                yield substitute(head, solution.bindings), _merge_missing_facts(facts)
            if CUT_GOAL in body:
                guard_solutions = self._iter_solutions(body[: body.index(CUT_GOAL)])
                parts = [_prepend_call(rule_call, item.missing_facts) for item in guard_solutions]
                if None in parts:
                    return
                cut_facts = _merge_missing_facts([cut_facts, *parts])
        for bindings in self._solve_literal(replace(call, name=ASSERTED + call.name)):
            yield substitute(call, bindings), cut_facts


def _list_branches(literal: Or) -> Sequence[Sequence[Literal]]:
    """Return the branches. A condition is negated with the bindings that it has in this call."""
    if not isinstance(literal, Conditional):
        return literal.branches
    condition, then, otherwise = split_conditional(literal)
    return [(*condition, *then), *([] if otherwise is None else [(Not(condition), *otherwise)])]


def _prepend_call(call: RuleCall, facts: MissingFacts | None) -> MissingFacts | None:
    return facts and {fact: (call, *calls) for fact, calls in facts.items()}


def _is_complete(bindings: Bindings) -> bool:
    return all(term != MISSING or variable.is_anonymous for variable, term in bindings.items())


def _assume_literal(literal: Literal, missing_facts: MissingFacts) -> Solution:
    """Return the possible solution in which the variables that `literal` binds are unknown."""
    unknown_values: dict[Var, Term] = dict.fromkeys(compute_scope(literal), UNKNOWN)
    return Solution(unknown_values, missing_facts)
