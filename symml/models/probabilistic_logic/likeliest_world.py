"""The most probable explanation: the likeliest outcome of every choice, given the evidence."""

from collections.abc import Mapping, Sequence

import numpy as np

from symml.logic.probabilistic_clauses import ProbabilisticClause
from symml.logic.unification import substitute
from symml.models.probabilistic_logic.circuit import Circuit, compute_log_weights
from symml.models.probabilistic_logic.compilation import build_diagram, choose_method
from symml.models.probabilistic_logic.grounding import Grounder
from symml.models.probabilistic_logic.network_clauses import NetworkPredicates
from symml.models.probabilistic_logic.sampling import WorldSet
from symml.models.probabilistic_logic.schedule import Schedule
lazy from symml.models.probabilistic_logic.elimination import maximize_by_elimination


def find_likeliest_world(
    grounder: Grounder,
    queries: Sequence[int],
    observed: Mapping[int, bool],
    networks: Sequence[NetworkPredicates],
    network_clauses: Sequence[ProbabilisticClause],
) -> tuple[dict[int, bool], float]:
    """Return the truth of the given atoms and the relevant heads, and the world's log posterior."""
    program, network_ids = grounder.ground_program, set(map(id, network_clauses))
    variables = [
        [*map(grounder.ground_atom, atoms)]
        for network in networks
        for atoms in network.list_atoms()
    ]
    roots = [*(*atoms for atoms in variables), *queries, *observed]
    choices = [program.choices[k] for k in Schedule(program, roots).choices]
    choices.sort(key=lambda choice: choice.clause.span.line if choice.clause.span else 0)
    heads = (*substitute(choice.clause.heads, choice.bindings, once=True) for choice in choices)
    schedule = Schedule(program, [*map(grounder.ground_atom, heads), *roots])
    rows = {k for k in schedule.choices if id(program.choices[k].clause) in network_ids}
    values, log_probability = choose_method(
        schedule,
        lambda max_edge_count: _maximize_by_compilation(
            schedule, observed, rows, variables, max_edge_count
        ),
        lambda: maximize_by_elimination(schedule, observed, networks, set(schedule.choices) - rows),
    )
    return {atom: bool(values[atom]) for atom in schedule.roots}, log_probability


def _maximize_by_compilation(
    schedule: Schedule,
    observed: Mapping[int, bool],
    rows: set[int],
    variables: Sequence[Sequence[int]],
    max_edge_count: int,
) -> tuple[dict[int, int], float]:
    """Return each atom's value in the likeliest world, and that world's log posterior.

    Of the choices that are `rows` of networks, only those that apply may count. Each therefore gets
    a further outcome of weight 1, which selects no state, and each of `variables` must have one.
    """
    choices = schedule.program.choices
    diagram = build_diagram(
        schedule, max_edge_count, {k: len(choices[k].probabilities) + 1 for k in rows}
    )
    values, constraints = schedule.evaluate(diagram, observed)
    constraints += [diagram.disjoin([values[atom] for atom in atoms]) for atoms in variables]
    circuit = Circuit(diagram, [factor.node for factor in diagram.factorize(constraints)])
    log_weights, log_priors = (
        compute_log_weights(
            [*choices[k].probabilities, *[extra] * (k in rows)] for k in diagram.choices
        )
        for extra in (1.0, 0.0)
    )
    outcomes = circuit.find_best_outcomes(log_weights)
    log_prior = log_weights[circuit.offsets[:-1] + np.array(outcomes, int)].sum()
    log_evidence = circuit.compute_values(log_priors)[circuit.roots].sum()
    world = WorldSet(1, lambda choice: np.array([outcomes[diagram.levels[choice]]]))
    return schedule.evaluate(world, {})[0], float(log_prior - log_evidence)
