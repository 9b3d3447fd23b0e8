"""Exact inference for an acyclic ground program, by translating it to a Bayesian network."""

from collections.abc import Iterable, Mapping, Sequence
from functools import reduce

import numpy as np

from symml.errors import LimitError
from symml.logic.clauses import Atom
from symml.models.bayesian_network.inference import InferenceEngine
from symml.models.probabilistic_logic.network_clauses import NetworkPredicates
from symml.models.probabilistic_logic.schedule import FALSE, Schedule

MAX_VARIABLE_COUNT = 10_000  # planning takes quadratic time
TRUE = 1
ONE_HOT = np.eye(2)
AND_TABLE = ONE_HOT[np.array([[0, 0], [0, 1]])]
OR_TABLE = ONE_HOT[np.array([[0, 1], [1, 1]])]
NOT_TABLE = ONE_HOT[::-1]


class NetworkBuilder:
    """An `Algebra` whose elements are Boolean variables of a growing network."""

    true = TRUE

    def __init__(self, schedule: Schedule) -> None:
        self.choices = schedule.program.choices
        self.parents: list[Sequence[int]] = [(), ()]
        self.tables: list[np.ndarray] = [ONE_HOT[FALSE], ONE_HOT[TRUE]]
        self._choice_variables: dict[int, int] = {}

    def select_outcome(self, choice: int, outcome: int) -> int:
        if choice not in self._choice_variables:
            table = np.array(self.choices[choice].probabilities)
            self._choice_variables[choice] = self._add_variable((), table)
        return self._add_indicator(self._choice_variables[choice], outcome)

    def conjoin(self, operands: list[int]) -> int:
        return FALSE if FALSE in operands else self._combine(operands, TRUE, AND_TABLE)

    def disjoin(self, operands: list[int]) -> int:
        return TRUE if TRUE in operands else self._combine(operands, FALSE, OR_TABLE)

    def negate(self, operand: int) -> int:
        return TRUE - operand if operand <= TRUE else self._add_variable((operand,), NOT_TABLE)

    def add_network(
        self, predicates: NetworkPredicates, atoms: Mapping[Atom, int]
    ) -> dict[int, int]:
        """Add a network as it is, and return the variable for each of its `atoms`, by index."""
        offset, network = len(self.tables), predicates.network
        for parents, table in zip(network.parents, network.probability_tables, strict=True):
            self._add_variable([offset + parent for parent in parents], table)
        return {
            atoms[atom]: self._add_indicator(variable, state)
            for variable, state_atoms in enumerate(predicates.list_atoms(), offset)
            for state, atom in enumerate(state_atoms)
            if atom in atoms
        }

    def _combine(self, operands: list[int], identity: int, table: np.ndarray) -> int:
        first, *rest = [k for k in dict.fromkeys(operands) if k != identity] or [identity]
        return reduce(lambda left, right: self._add_variable((left, right), table), rest, first)

    def _add_indicator(self, variable: int, state: int) -> int:
        is_state = np.arange(self.tables[variable].shape[-1]) == state
        return self._add_variable((variable,), ONE_HOT[is_state.astype(int)])

    def _add_variable(self, parents: Sequence[int], table: np.ndarray) -> int:
        if len(self.tables) == MAX_VARIABLE_COUNT:
            raise LimitError(f"the program needs over {MAX_VARIABLE_COUNT:,} network variables")
        self.parents.append(parents)
        self.tables.append(table)
        return len(self.tables) - 1


def _translate_program(
    schedule: Schedule,
    observed: Mapping[int, bool],
    networks: Sequence[NetworkPredicates],
    choices: Iterable[int] = (),
) -> tuple[InferenceEngine, np.ndarray, dict[int, int]]:
    """Return the network, its evidence and each atom's variable. `choices` count even if unused."""
    builder = NetworkBuilder(schedule)
    atoms = {schedule.program.atoms[atom]: atom for atom in schedule.graph}
    inputs = {**builder.add_network(network, atoms) for network in networks}
    for choice in choices:
        builder.select_outcome(choice, 0)
    values, constraints = schedule.evaluate(builder, observed, inputs)
    case = np.full((1, len(builder.tables)), -1, np.int32)
    case[0, constraints] = TRUE
    return InferenceEngine(builder.parents, builder.tables), case, values


def maximize_by_elimination(
    schedule: Schedule,
    observed: Mapping[int, bool],
    networks: Sequence[NetworkPredicates],
    choices: Iterable[int],
) -> tuple[dict[int, int], float]:
    """Return each atom's value in the likeliest world, and that world's log posterior."""
    engine, case, values = _translate_program(schedule, observed, networks, choices)
    [states], [log_prior] = engine.compute_mpe(case)
    log_posterior = float(log_prior - engine.compute_joint(case, [])[1][0])
    return {atom: states[variable] for atom, variable in values.items()}, log_posterior


def compute_by_elimination(
    schedule: Schedule,
    queries: Sequence[int],
    observed: Mapping[int, bool],
    networks: Sequence[NetworkPredicates],
) -> np.ndarray | None:
    """Return the posterior of each of `queries`, or None if `observed` is impossible."""
    engine, case, values = _translate_program(schedule, observed, networks)
    if engine.compute_joint(case, [])[1][0] == -np.inf:
        return None
    return np.array(
        [
            1.0
            if case[0, values[query]] == TRUE
            else engine.compute_joint(case, [values[query]])[0][0, TRUE]
            for query in queries
        ]
    )
