"""The order in which a ground program is evaluated, and its evaluation in a Boolean algebra."""

from collections import defaultdict
from collections.abc import Iterable, KeysView, Mapping
from functools import cached_property
from itertools import islice
from typing import Protocol

from symml.errors import QueryError
from symml.logic.dependency_graph import find_reachable, find_strongly_connected_components
from symml.models.probabilistic_logic.ground_program import NO_CHOICE, GroundProgram, GroundRule

FALSE = 0
CONSTANT = -1  # the key of an equation's term that has no unknown
MAX_LAYOUT_ATOMS = 200  # that are placed in trial layouts of one cycle, beyond the first
MAX_LAYOUT_CANDIDATES = 32
MAX_ALTERNATIVES = 100


class Algebra(Protocol):
    """Sets of worlds, each identified by an integer. `FALSE` is the empty set."""

    true: int

    def select_outcome(self, choice: int, outcome: int) -> int: ...
    def conjoin(self, operands: list[int]) -> int: ...
    def disjoin(self, operands: list[int]) -> int: ...
    def negate(self, operand: int) -> int: ...


class Schedule:
    """The atoms that `roots` depend on, as strongly connected `components`, dependencies first."""

    def __init__(self, program: GroundProgram, roots: Iterable[int]) -> None:
        self.program, self.roots = program, list(roots)
        self.graph = find_reachable(self.roots, program.list_dependencies)
        self.components = find_strongly_connected_components(self.graph)
        self.cyclic_atoms: set[int] = set()
        for component in self.components:
            if len(component) > 1 or component[0] in self.graph[component[0]]:
                self._check_negations(component)
                component[:] = self._sort_cycle(component)
                self.cyclic_atoms.update(component)

    @property
    def rule_count(self) -> int:
        return sum(len(self.program.rules[atom]) for atom in self.graph)

    @property
    def choices(self) -> list[int]:
        rules = (*self.program.rules[atom] for atom in self.graph)
        return sorted({rule.choice for rule in rules} - {NO_CHOICE})

    def evaluate(
        self, algebra: Algebra, observed: Mapping[int, bool], inputs: Mapping[int, int] = {}
    ) -> tuple[dict[int, int], list[int]]:
        """Return the worlds in which each atom holds, and constraints that encode `observed`.

        An observed atom has its observed value, so the first result is valid only in the worlds
        that satisfy all constraints. The rules of the atoms in `inputs` are not evaluated.
        """
        values = dict(inputs)
        constraints: dict[int, int] = {}
        for component in self.components:
            if component[0] in self.cyclic_atoms:
                self._solve_cycle(algebra, component, values, observed)
            elif component[0] not in inputs:
                values[component[0]] = self._evaluate_atom(algebra, component[0], values)
            for atom in component if observed else ():
                if atom in observed:
                    constraints[atom] = (
                        values[atom] if observed[atom] else algebra.negate(values[atom])
                    )
                    values[atom] = algebra.true if observed[atom] else FALSE
                for other in self.alternatives.get(atom, ()):
                    _apply_exclusion(algebra, atom, other, values, constraints)
                    _apply_exclusion(algebra, other, atom, values, constraints)
        return values, list(constraints.values())

    @cached_property
    def alternatives(self) -> dict[int, set[int]]:
        """For each head of a small annotated disjunction, the other heads."""
        heads_by_choice: defaultdict[int, set[int]] = defaultdict(set)
        for atom in self.graph:
            for rule in self.program.rules[atom]:
                if rule.source.clause and 1 < len(rule.source.clause.heads) <= MAX_ALTERNATIVES:
                    heads_by_choice[rule.choice].add(atom)
        return {atom: heads - {atom} for heads in heads_by_choice.values() for atom in heads}

    def _evaluate_atom(self, algebra: Algebra, atom: int, values: dict[int, int]) -> int:
        return algebra.disjoin(
            [_evaluate_rule(algebra, rule, values) for rule in self.program.rules[atom]]
        )

    def _solve_cycle(
        self,
        algebra: Algebra,
        component: list[int],
        values: dict[int, int],
        observed: Mapping[int, bool],
    ) -> None:
        """Compute the least fixpoint of `component`.

        An atom that is observed to be false supports no other, so it is evaluated afterwards.
        """
        values.update(dict.fromkeys(component, FALSE))
        unknowns = dict.fromkeys(atom for atom in component if observed.get(atom, True))
        rules = (*self.program.rules[atom] for atom in unknowns)
        if all(len(unknowns.keys() & rule.positive) <= 1 for rule in rules):
            self._eliminate_atoms(algebra, unknowns.keys(), values)
        else:
            self._iterate_to_fixpoint(algebra, list(unknowns), values)
        false_atoms = (atom for atom in component if atom not in unknowns)
        values.update({atom: self._evaluate_atom(algebra, atom, values) for atom in false_atoms})

    def _iterate_to_fixpoint(
        self, algebra: Algebra, sweep: list[int], values: dict[int, int]
    ) -> None:
        has_changed = True
        while has_changed:
            has_changed = False
            for atom in sweep:
                value = self._evaluate_atom(algebra, atom, values)
                has_changed |= value != values[atom]
                values[atom] = value
            sweep.reverse()

    def _eliminate_atoms(
        self, algebra: Algebra, unknowns: KeysView[int], values: dict[int, int]
    ) -> None:
        """Solve linear recursion by Gaussian elimination over the Boolean semiring (Carré 1971).

        An equation maps each unknown premise, or `CONSTANT`, to the worlds in which it suffices.
        """
        values.update(dict.fromkeys([*unknowns, CONSTANT], algebra.true))
        equations: dict[int, dict[int, int]] = {}
        positions = {atom: k for k, atom in enumerate([*unknowns, CONSTANT])}
        for atom in unknowns:
            terms: defaultdict[int, list[int]] = defaultdict(list)
            for rule in self.program.rules[atom]:
                [premise] = unknowns & rule.positive or [CONSTANT]
                terms[premise].append(_evaluate_rule(algebra, rule, values))
            while solved := terms.keys() & equations.keys():
                premise = min(solved, key=positions.__getitem__)
                factor = algebra.disjoin(terms.pop(premise))
                for other, coefficient in equations[premise].items():
                    if other != atom:
                        terms[other].append(algebra.conjoin([factor, coefficient]))
            equations[atom] = {k: algebra.disjoin(parts) for k, parts in terms.items() if k != atom}
        for atom, equation in reversed(equations.items()):
            products = [algebra.conjoin([value, values[k]]) for k, value in equation.items()]
            values[atom] = algebra.disjoin(products)

    def _check_negations(self, component: list[int]) -> None:
        members = set(component)
        for atom in component:
            for rule in self.program.rules[atom]:
                if rule.source.span and not members.isdisjoint(rule.negative):
                    cause = f"{rule.source.head} depends on its own negation"
                    raise QueryError(cause, rule.source.span, "break the cycle")

    def _sort_cycle(self, component: list[int]) -> list[int]:
        neighbours: dict[int, set[int]] = {atom: set() for atom in component}
        for atom in component:
            for other in (neighbours.keys() & self.graph[atom]) - {atom}:
                neighbours[atom].add(other)
                neighbours[other].add(atom)
        starts = sorted(component, key=lambda atom: len(neighbours[atom]))
        start_count = 1 + MAX_LAYOUT_ATOMS // len(component)
        return min(_find_narrow_layout(neighbours, start) for start in starts[:start_count])[1]


def _apply_exclusion(
    algebra: Algebra, atom: int, other: int, values: dict[int, int], constraints: dict[int, int]
) -> None:
    """Make `atom` false if the constraint for the observed atom `other` rules it out."""
    is_applicable = other in constraints and atom in values and atom not in constraints
    if is_applicable and algebra.conjoin([values[atom], constraints[other]]) == FALSE:
        values[atom] = FALSE


def _evaluate_rule(algebra: Algebra, rule: GroundRule, values: dict[int, int]) -> int:
    operands = [values[premise] for premise in rule.positive]
    if FALSE in operands:
        return FALSE
    operands += [algebra.negate(values[premise]) for premise in rule.negative]
    if rule.choice != NO_CHOICE:
        operands.append(algebra.select_outcome(rule.choice, rule.outcome))
    return algebra.conjoin(operands)


def _find_narrow_layout(neighbours: dict[int, set[int]], start: int) -> tuple[int, list[int]]:
    """Order a graph's vertices greedily for a small frontier, and estimate the cost of that order.

    The frontier is the set of placed vertices that have an unplaced neighbour.
    """
    unplaced_counts = {vertex: len(adjacent) for vertex, adjacent in neighbours.items()}
    order: list[int] = []
    frontier: set[int] = set()
    candidates, placed, cost = {start: None}, set(), 0

    def rate_vertex(vertex: int) -> tuple[int, int]:
        adjacent = neighbours[vertex] & frontier
        closed_count = sum(unplaced_counts[other] == 1 for other in adjacent)
        return bool(unplaced_counts[vertex]) - closed_count, -len(adjacent)

    while candidates:
        vertex = min(islice(candidates, MAX_LAYOUT_CANDIDATES), key=rate_vertex)
        del candidates[vertex]
        order.append(vertex)
        placed.add(vertex)
        candidates.update(dict.fromkeys(neighbours[vertex] - placed))
        for other in neighbours[vertex]:
            unplaced_counts[other] -= 1
        frontier.add(vertex)
        cost += 1 << 2 * min(len(frontier), MAX_LAYOUT_CANDIDATES)
        frontier -= {other for other in (vertex, *neighbours[vertex]) if not unplaced_counts[other]}
    return cost, order
