"""Hidden variables: their declarations, and EM from random starts."""

from collections.abc import Collection, Hashable, Mapping, Sequence

import numpy as np

from symml.errors import ModelError
from symml.learners.bayes.parameters import (
    DiscreteData,
    EmResult,
    ParentLists,
    PseudocountFunction,
    count_families,
    iterate_expectation_maximization,
)
from symml.models.random_variables import HIDDEN, Variable, format_state
from symml.progress import log_note, suppress_notes_and_progress, track_progress

DEFAULT_STATE_COUNT = 2
MAX_STATE_COUNT = 1000
START_COUNT = 10
REFINEMENT_FACTOR = 10  # the best start gets this multiple of `max_iter`
REFINEMENT_TOLERANCE_RATIO = 1e-3

type HiddenStates = int | Sequence[Hashable]
type HiddenDeclarations = Mapping[str, HiddenStates] | Collection[str] | None


def declare_hidden_variables(
    column_states: Mapping[str, Sequence[Hashable]],
    empty_names: Collection[str],
    declarations: HiddenDeclarations,
    structure_states: Mapping[str, Sequence[Hashable]],
) -> list[Variable]:
    """Return the hidden variables: those of `declarations`, and the columns in `empty_names`.

    The states come from the first of `declarations`, `structure_states` and `column_states` to
    name the variable.
    """
    names = [declarations] if isinstance(declarations, str) else list(declarations or ())
    hidden_variables = []
    for name in dict.fromkeys([*names, *empty_names]):
        if name in column_states and name not in empty_names:
            fix = "remove it from `hidden`, or list the column in `exclude`"
            raise ModelError(f"the hidden variable {name} has values in the data", fix=fix)
        known_states = structure_states.get(name, column_states.get(name, ()))
        states: HiddenStates = known_states if len(known_states) > 1 else DEFAULT_STATE_COUNT
        if isinstance(declarations, Mapping):
            states = declarations.get(name, states)
        hidden_variables.append(_build_variable(format_state(name), states))
    return hidden_variables


def _build_variable(name: str, states: HiddenStates) -> Variable:
    if isinstance(states, int) and states <= MAX_STATE_COUNT:
        states = [f"s{k + 1}" for k in range(states)]
    if not (isinstance(states, list | tuple) and len(states) > 1):
        fix = f"give a list of states, or their number from 2 to {MAX_STATE_COUNT:,}"
        raise ModelError(f"the hidden variable {name} cannot have the states {states!r}", fix=fix)
    variable = Variable(name, tuple(states), HIDDEN)
    variable.validate_states()
    return variable


def check_hidden_children(variables: Sequence[Variable], parents: ParentLists) -> None:
    """Raise ModelError for a hidden variable with no child, about which the data say nothing."""
    parent_indices = {*indices for indices in parents}
    for v, variable in enumerate(variables):
        if variable.kind == HIDDEN and v not in parent_indices:
            fix = f"give it arcs in `structure` or `required`, such as [{variable.name}, '*']"
            raise ModelError(f"the hidden variable {variable.name} has no child", fix=fix)
        if variable.kind == HIDDEN:
            log_note(
                f"{variable.name} is never observed, so it is learned as a hidden variable with "
                f"{len(variable.states)} states, whose order is arbitrary"
            )


def fit_from_random_starts(
    data: DiscreteData,
    parents: ParentLists,
    compute_pseudocount: PseudocountFunction,
    max_iter: int,
    tol: float,
    rng: np.random.Generator,
) -> EmResult:
    """Run EM from `START_COUNT` random sets of tables, and refine the best result.

    Tables that are equal for all states of a hidden variable are a fixed point of EM.
    """
    columns, row_indices = np.unique(data.columns, axis=1, return_inverse=True)
    data = DiscreteData(columns, data.cardinalities, np.bincount(row_indices.ravel(), data.weights))
    shapes = [counts.shape for counts in count_families(data, parents)]
    results = []
    for _ in track_progress(range(START_COUNT), "starting EM"):
        tables = [rng.dirichlet(np.ones(shape[-1]), shape[:-1]) for shape in shapes]
        with suppress_notes_and_progress():
            results.append(
                iterate_expectation_maximization(
                    data, parents, tables, compute_pseudocount, max(max_iter, 1), tol
                )
            )
    best = max(results, key=lambda result: result.objective)
    return iterate_expectation_maximization(
        data,
        parents,
        best.tables,
        compute_pseudocount,
        max(max_iter, 1) * REFINEMENT_FACTOR,
        tol * REFINEMENT_TOLERANCE_RATIO,
    )
