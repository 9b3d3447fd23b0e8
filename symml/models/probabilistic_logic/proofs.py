"""The likeliest proofs of a goal, by best-first search in the ground program."""

from collections.abc import Callable, Iterator, Sequence
from heapq import heappop, heappush
from itertools import count
from math import exp, inf, log
from typing import NamedTuple

from symml.errors import LimitError
from symml.logic.clauses import Atom
from symml.models.probabilistic_logic.ground_program import NO_CHOICE, GroundProgram, GroundRule
from symml.models.probabilistic_logic.rules import Rule
from symml.models.probabilistic_logic.schedule import Schedule

MAX_STEP_COUNT = 50_000
SUPPORT_BITS = 4096  # choices may share a bit, which only weakens a bound
TIE_DIGITS = 9  # log probabilities that agree to this many decimals are equal

type Goals = tuple[int, Goals] | None
"""A linked stack of atoms to prove. `~atom` marks the end of that atom's premises."""


class Bound(NamedTuple):
    """An upper bound on the log probability of a conjunction, whose choices are in `support`."""

    log_probability: float
    support: int  # a bit set

    def conjoin(self, other: Bound) -> Bound:
        """Multiply independent bounds. Others may share every choice, so the lower one holds."""
        combine = min if self.support & other.support else sum
        log_probability = combine((self.log_probability, other.log_probability))
        return Bound(log_probability, self.support | other.support)


class Proof(NamedTuple):
    """The rule that proves each atom. `open_atoms` are those whose premises are among `goals`."""

    rules: dict[int, GroundRule]
    outcomes: dict[int, int]
    bound: Bound
    goals: Goals
    open_atoms: frozenset[int]

    @property
    def negated_atoms(self) -> frozenset[int]:
        return frozenset(*rule.negative for rule in self.rules.values())


class ProofSearch:
    """A* search. `compute_probability` returns the exact prior probability of a ground atom."""

    def __init__(
        self, program: GroundProgram, goal: int, compute_probability: Callable[[int], float]
    ) -> None:
        self.program, self.goal, self.compute_probability = program, goal, compute_probability
        self.bounds: dict[int, Bound] = {}
        for component in Schedule(program, [goal]).components:
            self.bounds.update(dict.fromkeys(component, self._bound_component(component)))

    def iter_proofs(self) -> Iterator[tuple[float, Proof]]:
        """Yield proofs with distinct assumptions, and their probabilities, in descending order."""
        ticket = count(0, -1)  # ties go to the newest entry, which is the nearest to completion
        queue: list[tuple[float, int, float | None, Proof]] = [
            (0.0, 0, None, Proof({}, {}, Bound(0.0, 0), (self.goal, None), frozenset()))
        ]
        seen = set()
        for _ in range(MAX_STEP_COUNT):
            if not queue:
                return
            *_, probability, proof = heappop(queue)
            if probability is not None:
                yield probability, proof
            elif proof.goals:
                for extension in self._iter_extensions(proof):
                    if (estimate := self._estimate(extension)) > -inf:
                        heappush(
                            queue, (-round(estimate, TIE_DIGITS), next(ticket), None, extension)
                        )
            elif (key := (frozenset(proof.outcomes.items()), proof.negated_atoms)) not in seen:
                seen.add(key)
                if (estimate := self._compute_log_probability(proof)) > -inf:
                    heappush(
                        queue, (-round(estimate, TIE_DIGITS), next(ticket), exp(estimate), proof)
                    )
        cause = f"the search for the likeliest proof took over {MAX_STEP_COUNT:,} steps"
        raise LimitError(cause, fix="ask why one of the goal's premises holds")

    def _iter_extensions(self, proof: Proof) -> Iterator[Proof]:
        """Yield `proof` with its first goal proved by each rule, unless that would be circular."""
        assert proof.goals
        atom, goals = proof.goals
        if atom < 0 or (atom in proof.rules and atom not in proof.open_atoms):
            yield proof._replace(goals=goals, open_atoms=proof.open_atoms - {~atom})
        elif atom not in proof.open_atoms:
            for rule in reversed(self.program.rules[atom]):
                if proof.outcomes.get(rule.choice, rule.outcome) == rule.outcome:
                    yield self._apply_rule(proof, atom, rule, (~atom, goals))

    def _apply_rule(self, proof: Proof, atom: int, rule: GroundRule, goals: Goals) -> Proof:
        outcomes, bound = proof.outcomes, proof.bound
        if rule.choice != NO_CHOICE and rule.choice not in outcomes:
            outcomes = outcomes | {rule.choice: rule.outcome}
            bound = bound.conjoin(self._bound_choice(rule))
        for premise in sorted(
            rule.positive, key=lambda atom: -self.bounds[atom].support.bit_count()
        ):
            goals = premise, goals
        return Proof(proof.rules | {atom: rule}, outcomes, bound, goals, proof.open_atoms | {atom})

    def _estimate(self, proof: Proof) -> float:
        bound, goals = proof.bound, proof.goals
        while goals:
            atom, goals = goals
            if atom >= 0 and atom not in proof.rules:
                bound = bound.conjoin(self.bounds[atom])
        return bound.log_probability

    def _compute_log_probability(self, proof: Proof) -> float:
        if not proof.negated_atoms:
            return proof.bound.log_probability
        atom = Atom("proof")
        source = Rule(atom)
        assumptions = tuple(
            self.program.add_atom(atom, [GroundRule((), (), choice, outcome, source, {})])
            for choice, outcome in proof.outcomes.items()
        )
        rule = GroundRule(assumptions, tuple(proof.negated_atoms), NO_CHOICE, 0, source, {})
        return _compute_log(self.compute_probability(self.program.add_atom(atom, [rule])))

    def _bound_component(self, component: Sequence[int]) -> Bound:
        """Bound every proof of the atoms of `component`. A premise within it is assumed to hold."""
        log_probability, support = -inf, 0
        for rule in (*self.program.rules[atom] for atom in component):
            bound = self._bound_choice(rule)
            for premise in filter(self.bounds.__contains__, rule.positive):
                bound = bound.conjoin(self.bounds[premise])
            log_probability = max(log_probability, bound.log_probability)
            support |= bound.support
        return Bound(log_probability, support)

    def _bound_choice(self, rule: GroundRule) -> Bound:
        if rule.choice == NO_CHOICE:
            return Bound(0.0, 0)
        probability = self.program.choices[rule.choice].probabilities[rule.outcome]
        return Bound(_compute_log(probability), 1 << rule.choice % SUPPORT_BITS)


def _compute_log(probability: float) -> float:
    return log(probability) if probability else -inf
