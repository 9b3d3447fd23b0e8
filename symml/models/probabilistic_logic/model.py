"""Inference for a knowledge base with probabilities: marginals, the likeliest world, and proofs."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from math import exp, inf
from typing import NamedTuple

import numpy as np

from symml.engine.knowledge_base import KnowledgeBase
from symml.engine.query_executor import find_outer_variables
from symml.engine.standard_library import is_built_in
from symml.engine.undefined_predicates import build_undefined_error
from symml.errors import LimitError, QueryError, SymmlError
from symml.gc_control import pause_gc
from symml.logic.checks import check_goal
from symml.logic.clauses import Atom, Predicate
from symml.logic.dependency_graph import iter_calls
from symml.logic.parser import parse_goal
from symml.logic.printer import show
from symml.logic.probabilistic_clauses import ProbabilisticClause
from symml.logic.program import Template
from symml.logic.safety import compute_scope
from symml.logic.syntax.source_text import raise_errors
from symml.logic.syntax.term_printer import format_indicator
from symml.logic.terms import Struct, Term, Var
from symml.logic.uncertainty import find_uncertain_meta_calls
from symml.models.probabilistic_logic import directives
from symml.models.probabilistic_logic.compilation import choose_method, compute_by_compilation
from symml.models.probabilistic_logic.diagram import (
    allow_deep_recursion,
    suggest_on_limit,
)
from symml.models.probabilistic_logic.directives import EvidenceLike, ObservedGoal
from symml.models.probabilistic_logic.ground_program import GroundProgram
from symml.models.probabilistic_logic.grounding import Grounder
from symml.models.probabilistic_logic.network_clauses import load_networks
from symml.models.probabilistic_logic.relaxation import (
    check_states,
    split_program,
)
from symml.models.probabilistic_logic.rules import POSSIBLE, Body, has_variable
from symml.models.probabilistic_logic.schedule import Schedule
lazy from symml.models.probabilistic_logic.elimination import compute_by_elimination
lazy from symml.models.probabilistic_logic.explanation import RankedProofs, build_proof_tree
lazy from symml.models.probabilistic_logic.likeliest_world import find_likeliest_world
lazy from symml.models.probabilistic_logic.proofs import ProofSearch
lazy from symml.models.probabilistic_logic.sampling import estimate_by_sampling

DEFAULT_SAMPLE_COUNT = 100_000
SIGNIFICANT_DIGITS = 13  # the rest are rounding errors of logarithms
PROOF_COUNT = 3


class Sampling(NamedTuple):
    sample_count: int = DEFAULT_SAMPLE_COUNT
    random_state: int | None = 0


class Probabilities(dict[str, float]):
    """Probabilities by the text of a goal. A key may be spelled in any equivalent way."""

    def __missing__(self, text: str) -> float:
        with suppress(SymmlError):
            if (key := show(parse_goal(text))) in self:
                return self[key]
        raise KeyError(text)


class ProbabilisticProgram:
    """A snapshot of `knowledge_base` for one question. Grounding accumulates in `grounder`."""

    @pause_gc()
    def __init__(self, knowledge_base: KnowledgeBase) -> None:
        self.program = knowledge_base.program
        self.networks = load_networks(self.program)
        self.network_variables = {
            name: variable
            for network, names in self.networks
            for name, variable in zip(names, network.variables, strict=True)
        }
        self.network_clauses = [*network.iter_clauses() for network in self.networks]
        self.index, self.relaxation = split_program(knowledge_base, self.network_clauses)
        self.grounder = Grounder(self.index, self.relaxation)
        self.ground_program: GroundProgram = self.grounder.ground_program
        self.defined = {predicate[:2] for predicate in self.relaxation.predicates}
        if self.networks:
            check_states(directives.list_goals(self.program), self.network_variables)

    @allow_deep_recursion()
    def compute_probabilities(
        self, goal: Body | None, evidence: EvidenceLike, sampling: Sampling | None
    ) -> Probabilities:
        """Return the probability of each instance of `goal`, or of the program's queries."""
        atoms = self._ground_queries(goal)
        if not atoms and goal is None and not self._is_defined((directives.QUERY, 1)):
            raise QueryError(
                "no goal is given", fix="give one, or add `query(GOAL).` to the program"
            )
        probabilities = self._compute_posteriors(atoms, evidence, sampling)
        return Probabilities(zip(map(self.format_atom, atoms), probabilities, strict=True))

    @allow_deep_recursion()
    def compute_answers(
        self,
        goal: Body,
        variables: Sequence[Var],
        evidence: EvidenceLike,
        sampling: Sampling | None,
    ) -> dict[tuple[Term, ...], float]:
        """Return the probability of `goal` for each possible row of values of `variables`."""
        atoms = self.ground_goal(goal, variables)
        probabilities = self._compute_posteriors([*atoms.values()], evidence, sampling)
        return dict(zip(atoms, probabilities, strict=True))

    @allow_deep_recursion()
    def find_mpe(self, goal: Body | None, evidence: EvidenceLike) -> tuple[dict[str, bool], float]:
        """Return the truth values in the likeliest world, and its probability given `evidence`."""
        atoms = self._ground_queries(goal)
        if goal is None and not atoms:
            clauses = self.program.find(ProbabilisticClause)
            heads = dict.fromkeys(*clause.heads for clause in clauses)
            atoms = [self.grounder.ground_atom(head) for head in heads if not has_variable(head)]
        observed = self._ground_evidence(evidence)
        self._infer([], observed)  # raises for impossible evidence, and for t(_)
        values = {atom: goal.value for atom, goal in observed}
        with suggest_on_limit("ask about fewer atoms, or give more evidence"):
            world, log_probability = find_likeliest_world(
                self.grounder, atoms, values, self.networks, self.network_clauses
            )
        return {self.format_atom(atom): value for atom, value in world.items()}, _round(
            exp(log_probability)
        )

    @allow_deep_recursion()
    def explain_goal(self, goal: Body, evidence: EvidenceLike) -> RankedProofs:
        """Return the `PROOF_COUNT` likeliest proofs of any instance of `goal`."""
        [atom] = self.ground_goal(goal, []).values()
        probability = None
        with suppress(LimitError):
            [probability] = self._compute_posteriors([atom], evidence, None)
        search = ProofSearch(self.ground_program, atom, lambda proof: self._infer([proof], [])[0])
        proofs = []
        try:
            for prior, proof in islice(search.iter_proofs(), PROOF_COUNT):
                proofs.append(
                    (_round(prior), build_proof_tree(self.ground_program, self.index, proof, atom))
                )
        except LimitError:
            if not proofs:
                raise
        has_evidence = bool(self._ground_evidence(evidence))
        return RankedProofs(goal, probability, proofs, self.program.find(Template), has_evidence)

    def ground_goal(self, goal: Body, variables: Sequence[Var]) -> dict[tuple[Term, ...], int]:
        check_goal(goal, self.defined)
        check_states(goal, self.network_variables)
        raise_errors(
            [*find_uncertain_meta_calls(goal, self.index.uncertain, self._is_library_call)]
        )
        self._check_defined(goal)
        return self.grounder.ground_goal(goal, variables)

    def ground_observation(self, observation: ObservedGoal) -> int:
        with directives.locate_errors(observation.statement, self.program):
            if compute_scope(*observation.body):
                fix = "state it for each value, as `evidence(p(X)) :- q(X).` does"
                raise QueryError(f"the evidence {show(observation.body)} has a variable", fix=fix)
            return self.ground_goal(observation.body, [])[()]

    def format_atom(self, atom: int) -> str:
        return show(self.index.expand_atom(self.ground_program.atoms[atom]))

    def _check_defined(self, goal: Body) -> None:
        for atom, _ in iter_calls(goal):
            if not (self._is_defined(atom.predicate) or is_built_in(atom.predicate)):
                raise build_undefined_error(
                    atom, {(name.removeprefix(POSSIBLE), arity) for name, arity in self.defined}
                )

    def _is_library_call(self, predicate: Predicate) -> bool:
        return not self._is_defined(predicate)

    def _is_defined(self, predicate: Predicate) -> bool:
        return predicate in self.defined or predicate in self.index.uncertain

    def _iter_statements(self, name: str, arity: int) -> Iterator[Atom]:
        """Yield the instances of `query/1`, `evidence/1` or `evidence/2`."""
        if self._is_defined((name, arity)):
            goal = Atom(name, tuple(Var(f"X{k}") for k in range(arity)))
            answers = self.relaxation.query(self.index.relax_goal((goal,)))
            yield from (Atom(name, row) for row in answers.to_terms())

    def _ground_queries(self, goal: Body | None) -> list[int]:
        if goal:
            return list(self.ground_goal(goal, find_outer_variables(goal)).values())
        atoms: list[int] = []
        for statement in self._iter_statements(directives.QUERY, 1):
            with directives.locate_errors(statement, self.program):
                atoms += self._ground_queries(directives.to_goal(statement.args[0]))
        return list(dict.fromkeys(atoms))

    def _ground_evidence(self, evidence: EvidenceLike) -> list[tuple[int, ObservedGoal]]:
        """Return each observation and its atom. `evidence` overrides the program's statements."""
        given = directives.parse_evidence(evidence, self.network_variables)
        overridden = {observation.body for observation in given}
        stated = []
        for predicate in directives.EVIDENCE_PREDICATES:
            if predicate in self.index.uncertain and not directives.is_called(
                predicate, self.program
            ):
                cause = f"{format_indicator(predicate)} that is itself uncertain is not supported"
                raise QueryError(cause, fix="state evidence with certain facts and rules")
            if predicate not in self.index.uncertain:
                statements = self._iter_statements(*predicate)
                stated += [
                    *directives.read_evidence_statement(atom, self.program) for atom in statements
                ]
        observations = [item for item in stated if item.body not in overridden] + given
        return [(self.ground_observation(observation), observation) for observation in observations]

    def _compute_posteriors(
        self, atoms: Sequence[int], evidence: EvidenceLike, sampling: Sampling | None
    ) -> list[float]:
        observed = self._ground_evidence(evidence)
        if sampling is None or _to_truth_values(observed) is None:
            return self._infer(atoms, observed)
        schedule = self._build_schedule(atoms, observed)
        return estimate_by_sampling(
            schedule, atoms, _to_truth_values(observed) or {}, *sampling
        ).tolist()

    def _infer(
        self, atoms: Sequence[int], observed: Sequence[tuple[int, ObservedGoal]]
    ) -> list[float]:
        probabilities = self._run_exact_inference(atoms, observed)
        if probabilities is None:
            raise self._build_impossible_error(observed)
        return [*map(_round, probabilities.tolist())]

    def _build_schedule(
        self, atoms: Sequence[int], observed: Sequence[tuple[int, ObservedGoal]]
    ) -> Schedule:
        for clause in (choice.clause for choice in self.ground_program.choices):
            if Struct in map(type, clause.annotations) and clause.has_learnable_annotation:
                fix = "learn it with `symml learn PROGRAM EXAMPLES`, or write a number"
                raise QueryError("this probability has not been learned", clause.span, fix)
        return Schedule(self.ground_program, [*atoms, *(atom for atom, _ in observed)])

    def _run_exact_inference(
        self, atoms: Sequence[int], observed: Sequence[tuple[int, ObservedGoal]]
    ) -> np.ndarray | None:
        """Return the posteriors of `atoms`, or None if `observed` is impossible."""
        if (values := _to_truth_values(observed)) is None:
            return None
        schedule = self._build_schedule(atoms, observed)
        return choose_method(
            schedule,
            partial(compute_by_compilation, schedule, atoms, values),
            lambda: compute_by_elimination(schedule, atoms, values, self.networks),
        )

    def _build_impossible_error(self, observed: Sequence[tuple[int, ObservedGoal]]) -> QueryError:
        """Blame the first observation, in source order, that the earlier ones rule out."""
        spans = directives.find_statement_spans(
            [goal.statement for _, goal in observed], self.program
        )
        order = sorted(range(len(observed)), key=lambda k: span.line if (span := spans[k]) else inf)
        index = bisect_left(
            range(len(order)),
            True,
            key=lambda k: (
                self._run_exact_inference([], [observed[j] for j in order[: k + 1]]) is None
            ),
        )
        observation = observed[order[index]][1]
        value = "true" if observation.value else "false"
        cause = f"this evidence is impossible: {show(observation.body)} cannot be {value}"
        context = ", given the evidence before it" if index else ""
        return QueryError(
            cause + context, spans[order[index]], "remove or change it, or check the rules"
        )


def _to_truth_values(observed: Sequence[tuple[int, ObservedGoal]]) -> dict[int, bool] | None:
    """Return the value of each observed atom, or None if one is observed both true and false."""
    values = {atom: goal.value for atom, goal in observed}
    return values if all(values[atom] == goal.value for atom, goal in observed) else None


def _round(probability: float) -> float:
    return min(float(f"{probability:.{SIGNIFICANT_DIGITS}g}"), 1.0)
