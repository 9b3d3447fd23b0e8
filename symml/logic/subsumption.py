"""Theta-subsumption and least general generalisation (Plotkin, 1970).

Subsumption is NP-complete, so every search here has a step limit.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product

from symml.errors import LimitError, ModelError
from symml.logic.clauses import Atom, Clause, Literal, Predicate
from symml.logic.terms import Struct, Term, Var
from symml.logic.unification import Bindings, map_leaves, match

MAX_STEPS = 2_000_000
MAX_LITERALS = 1_000
STEPS_PER_MATCH = 4  # matching two literals costs about four consistency checks

type Candidates = list[tuple[int, Bindings]]
"""(index, bindings) for each literal of the specific clause that one general literal matches."""


def subsumes(general: Clause, specific: Clause, steps: int = MAX_STEPS) -> bool:
    """Return whether some substitution maps `general` to a subset of `specific`.

    Parameters
    ----------
    general, specific : Clause
        The clauses to compare.
    steps : int, default=2_000_000
        Maximum number of search steps.

    Returns
    -------
    bool

    Raises
    ------
    LimitError
        If the search exceeds `steps`.

    Examples
    --------
    >>> from symml.logic.parser import parse_program
    >>> path, loop = parse_program("p(X) :- e(X, Y), e(Y, Z). p(a) :- e(a, a).").statements
    >>> subsumes(path, loop), subsumes(loop, path)
    (True, False)
    """
    return substitution(general, specific, steps) is not None


def substitution(general: Clause, specific: Clause, steps: int = MAX_STEPS) -> Bindings | None:
    """Return a substitution by which `general` subsumes `specific`, or None. See `subsumes`."""
    result = match(general.head, specific.head)
    if result is None:
        return None
    search = _SubsumptionSearch(steps)
    candidates = search.find_candidates(general, specific, result)
    for component in _find_independent_components(candidates):
        assignment = search.solve([candidates[i] for i in component])
        if assignment is None:
            return None
        for _, bindings in assignment:
            result |= bindings
    return result


def reduce(clause: Clause, steps: int = MAX_STEPS) -> Clause:
    """Return `clause` without redundant literals. Beyond `steps` some remain, which is sound."""
    clause = replace(clause, body=tuple(dict.fromkeys(clause.body)))
    search = _SubsumptionSearch(steps)
    retained = set(range(len(clause.body)))
    with suppress(LimitError):
        candidates = search.find_candidates(clause, clause, match(clause.head, clause.head) or {})
        for component in reversed(_find_independent_components(candidates)):
            for removed_index in reversed(component):
                if removed_index in retained:
                    retained = _try_remove_literal(
                        removed_index,
                        retained.intersection(component),
                        retained,
                        candidates,
                        search,
                    )
    return replace(clause, body=tuple(clause.body[i] for i in sorted(retained)))


def _try_remove_literal(
    removed_index: int,
    component: set[int],
    retained: set[int],
    candidates: list[Candidates],
    search: _SubsumptionSearch,
) -> set[int]:
    """Return the indices left after mapping `component` to literals other than `removed_index`.

    If there is no such mapping, return `retained` unchanged.
    """
    search.consume_steps(sum(len(candidates[i]) for i in component))
    others = retained - {removed_index}
    allowed_candidates = [
        [candidate for candidate in candidates[i] if candidate[0] in others]
        for i in sorted(component)
    ]
    assignment = search.solve(allowed_candidates)
    if assignment is None:
        return retained
    return (retained - component) | {index for index, _ in assignment}


def lgg(first: Clause, *others: Clause, most_literals: int = MAX_LITERALS) -> Clause:
    """Return the reduced least general generalisation of clauses.

    Parameters
    ----------
    first, *others : Clause
        Clauses with the same head predicate, whose bodies contain only atoms.
    most_literals : int, default=1_000
        Maximum number of body literals in a generalisation before it is reduced.

    Returns
    -------
    Clause

    Raises
    ------
    ModelError
        If the head predicates differ, or a body literal is not an atom.
    LimitError
        If `most_literals` is exceeded, or a term is nested too deeply.

    Examples
    --------
    >>> from symml.logic.parser import parse_program
    >>> print(lgg(*parse_program("p(a) :- e(a, b), f(b). p(c) :- e(c, d), f(d), g(c).").statements))
    p(A) :- e(A, B), f(B).
    """
    for other in others:
        first = reduce(_generalize_clauses(first, other, most_literals))
    return _rename_variables(first if others else reduce(first))


def make_letter_variable(number: int) -> Var:
    """Return variable `number` of the sequence A to Z, A1 to Z1, and so on."""
    cycle, letter_index = divmod(number, 26)
    return Var(f"{chr(ord('A') + letter_index)}{cycle or ''}")


def _generalize_clauses(first: Clause, second: Clause, max_literals: int) -> Clause:
    if first.head.predicate != second.head.predicate:
        raise ModelError(f"{first.head} and {second.head} have no common generalisation")
    left, right = _group_by_predicate(first), _group_by_predicate(second)
    literal_count = sum(len(atoms) * len(right[predicate]) for predicate, atoms in left.items())
    if literal_count > max_literals:
        cause = f"the generalisation has {literal_count} literals, and the limit is {max_literals}"
        raise LimitError(cause, fix="generalise shorter clauses, or raise most_literals")
    variables_by_pair: dict[tuple[Term, Term], Var] = {}

    def generalize_terms(term: Term, other: Term) -> Term:
        if isinstance(term, Struct) and isinstance(other, Struct):
            if term.name == other.name and len(term.args) == len(other.args):
                args = tuple(map(generalize_terms, term.args, other.args, strict=True))
                return Struct(term.name, args)
        elif term == other and not isinstance(term, Var):
            return term
        new_variable = make_letter_variable(len(variables_by_pair))
        return variables_by_pair.setdefault((term, other), new_variable)

    def generalize_atoms(atom: Atom, other: Atom) -> Atom:
        return Atom(atom.name, tuple(map(generalize_terms, atom.args, other.args, strict=True)))

    try:
        body = [
            generalize_atoms(atom, other)
            for predicate in left
            for atom, other in product(left[predicate], right[predicate])
        ]
        return Clause(generalize_atoms(first.head, second.head), tuple(body))
    except RecursionError:
        raise LimitError("these terms are too deep to generalise") from None


def _group_by_predicate(clause: Clause) -> dict[Predicate, list[Atom]]:
    groups = defaultdict(list)
    for literal in clause.body:
        if not isinstance(literal, Atom):
            raise ModelError(f"only atoms can be generalised, and {literal} is not one")
        groups[literal.predicate].append(literal)
    return groups


def _rename_variables(clause: Clause) -> Clause:
    names: dict[Term, Var] = {}
    return map_leaves(
        clause,
        lambda term: (
            names.setdefault(term, make_letter_variable(len(names)))
            if isinstance(term, Var)
            else term
        ),
    )


def _find_independent_components(candidates: Sequence[Candidates]) -> list[list[int]]:
    """Partition the literal indices into groups that share no unbound variable."""
    groups: list[tuple[set[Var], list[int]]] = []
    for i, literal_candidates in enumerate(candidates):
        unbound = set(literal_candidates[0][1]) if literal_candidates else set()
        joined = [group for group in groups if group[0] & unbound]
        groups = [group for group in groups if not group[0] & unbound]
        indices = sorted([i, *(*group[1] for group in joined)])
        groups.append((unbound.union(*(group[0] for group in joined)), indices))
    return [indices for _, indices in groups]


class _SubsumptionSearch:
    """Backtracking with forward checking. The literal with the fewest candidates goes first."""

    def __init__(self, steps: int) -> None:
        self.max_steps = self.remaining_steps = steps

    def consume_steps(self, steps: int) -> None:
        self.remaining_steps -= steps
        if self.remaining_steps < 0:
            cause = f"subsumption was not decided in {self.max_steps:,} steps"
            raise LimitError(cause, fix="compare shorter clauses, or allow more steps")

    def find_candidates(
        self, general: Clause, specific: Clause, bound: Bindings
    ) -> list[Candidates]:
        targets = defaultdict(list)
        for index, literal in enumerate(specific.body):
            targets[_get_predicate(literal)].append((index, literal))
        result = []
        for literal in general.body:
            same_predicate = targets[_get_predicate(literal)]
            self.consume_steps(STEPS_PER_MATCH * len(same_predicate))
            matches = [(index, match(literal, target, bound)) for index, target in same_predicate]
            result.append(
                [
                    (index, _select_new_bindings(bindings, bound))
                    for index, bindings in matches
                    if bindings is not None
                ]
            )
        return result

    def solve(self, literals: list[Candidates]) -> Candidates | None:
        """Return one candidate per literal with mutually consistent bindings, or None."""
        empty_assignment: Candidates = []
        stack = [iter([(literals, empty_assignment)])]
        while stack:
            state = next(stack[-1], None)
            if state is None:
                stack.pop()
            elif not state[0]:
                return state[1]
            else:
                stack.append(self._iter_branches(*state))
        return None

    def _iter_branches(
        self, literals: list[Candidates], assignment: Candidates
    ) -> Iterator[tuple[list[Candidates], Candidates]]:
        first, *rest = sorted(literals, key=len)
        for candidate in first:
            narrowed = [self._filter_consistent(candidates, candidate[1]) for candidates in rest]
            if all(narrowed):
                yield narrowed, [*assignment, candidate]

    def _filter_consistent(self, candidates: Candidates, bindings: Bindings) -> Candidates:
        self.consume_steps(1)
        for variable in bindings.keys() & candidates[0][1].keys():
            self.consume_steps(len(candidates))
            value = bindings[variable]
            candidates = [candidate for candidate in candidates if candidate[1][variable] == value]
        return candidates


def _get_predicate(literal: Literal) -> Predicate | None:
    return literal.predicate if isinstance(literal, Atom) else None


def _select_new_bindings(bindings: Bindings, bound: Bindings) -> Bindings:
    return {variable: value for variable, value in bindings.items() if variable not in bound}
