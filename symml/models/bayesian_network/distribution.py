"""The joint distribution of a Bayesian network, and the questions that it answers."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from itertools import product
from math import exp, prod
from typing import Any, Self

import numpy as np
lazy import networkx as nx
lazy import polars as pl
lazy from numpy.typing import ArrayLike

from symml.errors import LimitError, ModelError, QueryError, Span
from symml.logic.distributions import RandomVariable
from symml.models.bayesian_network.evidence import (
    SOFT_TYPES,
    Conditioning,
    EvidenceMapping,
    compute_likelihoods,
    to_evidence_dict,
)
from symml.models.bayesian_network.inference import InferenceEngine
from symml.models.bayesian_network.sampling import draw_weighted_samples, normalize_sample_weights
from symml.models.probabilistic import (
    TabularProbabilisticClassifier,
    VariableFamily,
)
from symml.models.probability_tables import MAX_TABLE_SIZE, validate_table
from symml.models.random_variables import (
    Variable,
    find_name_index,
    format_state,
    suggest_choices,
)

type VariableNames = str | Iterable[str]

EXACT, LIKELIHOOD_WEIGHTING = "exact", "likelihood_weighting"
MAX_VARIABLE_COUNT = 30_000
DEFAULT_SAMPLE_COUNT = 100_000


class BaseNetwork(TabularProbabilisticClassifier):
    """The tables and the inference of `Network`, which adds files and classification."""

    def __init__(
        self,
        variables: Sequence[Variable],
        parents: Sequence[Sequence[int]],
        tables: Sequence[ArrayLike],
        name: str = "model",
        target: str = "",
    ) -> None:
        self.variables, self.parents = tuple(variables), tuple(map(tuple, parents))
        self.name, self.target = name, target
        self.variable_indices = {variable.name: v for v, variable in enumerate(variables)}
        if not 0 < len(variables) == len(self.variable_indices) <= MAX_VARIABLE_COUNT:
            cause = f"a network needs 1 to {MAX_VARIABLE_COUNT:,} variables, named differently"
            raise ModelError(cause)
        self.topological_order = sort_topologically(
            dict(zip(self.variable_indices, map(self._get_variable_names, parents), strict=True))
        )
        self.probability_tables = tuple(
            validate_table(table, variable, [variables[u] for u in parent_indices])
            for variable, parent_indices, table in zip(variables, parents, tables, strict=True)
        )

    @property
    def graph(self) -> nx.DiGraph:
        """A new graph, whose nodes have `states`, `parents` and a `table`."""
        graph: nx.DiGraph = nx.DiGraph(name=self.name, target=self.target)
        for child, parents, table in self.iter_families():
            names = [parent.name for parent in parents]
            states = list(child.states)
            graph.add_node(child.name, states=states, parents=names, table=table.copy())
            graph.nodes[child.name]["variable"] = child
        graph.add_edges_from(self.arcs)
        return graph

    @property
    def arcs(self) -> list[tuple[str, str]]:
        return [(u.name, child.name) for child, parents, _ in self.iter_families() for u in parents]

    def build_declarations(self) -> list[RandomVariable]:
        return [
            variable.to_declaration(variable.name == self.target) for variable in self.variables
        ]

    def iter_families(self) -> Iterator[VariableFamily]:
        for variable, parents, table in zip(
            self.variables, self.parents, self.probability_tables, strict=True
        ):
            yield variable, [self.variables[u] for u in parents], table

    def query(
        self,
        variables: VariableNames,
        evidence: EvidenceMapping = None,
        method: str = EXACT,
        n_samples: int = DEFAULT_SAMPLE_COUNT,
        random_state: int | None = 0,
        do: EvidenceMapping = None,
    ) -> dict[Any, float]:
        """Compute the posterior distribution of one or more variables.

        Parameters
        ----------
        variables : str or iterable of str
            The name of one variable, or several names for their joint distribution.
        evidence : mapping, optional
            For each observed variable, its state, a set or slice of states, or their likelihoods.
        method : {"exact", "likelihood_weighting"}, default="exact"
            The inference algorithm.
        n_samples : int, default=100000
            The number of samples for likelihood weighting.
        random_state : int or None, default=0
            The random seed for likelihood weighting.
        do : mapping, optional
            The state that an intervention gives each of some variables, as in `do`.

        Returns
        -------
        dict
            The probability of each state, or of each tuple of states if `variables` is a list.

        Raises
        ------
        QueryError
            If a variable or state is unknown, or `evidence` has probability 0.
        LimitError
            If exact inference would exceed the memory limit.
        """
        if do is not None:
            return self.do(do).query(variables, evidence, method, n_samples, random_state)
        targets = self._find_variable_indices(variables)
        conditioning = self._condition_on(evidence)
        case = conditioning.case
        if len(set(targets)) < len(targets):
            raise QueryError("the question names a variable twice")
        unobserved = [v for v in targets if case[0, v] < 0]
        if method == EXACT:
            table, log_probabilities = conditioning.engine.compute_joint(case, unobserved)
            self._check_evidence_probability(log_probabilities[0], evidence)
        else:
            table = self._estimate_joints(
                [unobserved], conditioning, method, n_samples, random_state
            )[0]
        if len(unobserved) < len(targets):
            full_table = np.zeros(self._compute_joint_shape(targets))
            observed_index = tuple(slice(None) if v in unobserved else case[0, v] for v in targets)
            full_table[observed_index] = table.reshape(self._compute_joint_shape(unobserved))
            table = full_table
        states = [self.variables[v].states for v in targets]
        keys = states[0] if isinstance(variables, str | int) else product(*states)
        return dict(zip(keys, table.ravel().tolist(), strict=True))

    def marginals(
        self,
        evidence: EvidenceMapping = None,
        method: str = EXACT,
        n_samples: int = DEFAULT_SAMPLE_COUNT,
        random_state: int | None = 0,
        do: EvidenceMapping = None,
    ) -> dict[str, dict[str, float]]:
        """Compute the posterior marginal distribution of every variable.

        Parameters
        ----------
        evidence : mapping, optional
            For each observed variable, its state, a set or slice of states, or their likelihoods.
        method : {"exact", "likelihood_weighting"}, default="exact"
            The inference algorithm.
        n_samples : int, default=100000
            The number of samples for likelihood weighting.
        random_state : int or None, default=0
            The random seed for likelihood weighting.
        do : mapping, optional
            The state that an intervention gives each of some variables, as in `do`.

        Returns
        -------
        dict of str to dict
            The probability of each state, by variable. An observed state has probability 1.
        """
        if do is not None:
            return self.do(do).marginals(evidence, method, n_samples, random_state)
        conditioning = self._condition_on(evidence)
        case = conditioning.case
        if method == EXACT:
            table, log_probabilities = conditioning.engine.compute_marginals(case)
            self._check_evidence_probability(log_probabilities[0], evidence)
        else:
            single_variable_groups = [[v] for v in range(len(self.variables))]
            table = np.concatenate(
                self._estimate_joints(
                    single_variable_groups, conditioning, method, n_samples, random_state
                )
            )
        probabilities = iter(table.ravel().tolist())
        result = {v.name: dict(zip(v.states, probabilities, strict=False)) for v in self.variables}
        for v in self._find_variable_indices(to_evidence_dict(evidence)):
            if (state := case[0, v]) >= 0:
                result[self.variables[v].name][self.variables[v].states[state]] = 1.0
        return result

    def mpe(self, evidence: EvidenceMapping = None) -> dict[str, str]:
        """Find the most probable explanation: the best joint state of the unobserved variables.

        Parameters
        ----------
        evidence : mapping, optional
            For each observed variable, its state, a set or slice of states, or their likelihoods.

        Returns
        -------
        dict of str to str
            The state of each unobserved variable.
        """
        _, _, engine, case, _ = self._condition_on(evidence)
        states, log_probabilities = engine.compute_mpe(case)
        self._check_evidence_probability(log_probabilities[0], evidence)
        result = zip(self.variables, case[0].tolist(), states[0].tolist(), strict=False)
        return {
            variable.name: variable.states[state]
            for variable, observed_state, state in result
            if observed_state < 0
        }

    def log_probability(self, evidence: EvidenceMapping) -> float:
        """Compute the natural log of the probability of `evidence`.

        Parameters
        ----------
        evidence : mapping
            For each observed variable, its state, a set or slice of states, or their likelihoods.

        Returns
        -------
        float
            -inf if `evidence` is impossible.
        """
        _, _, engine, case, log_scale = self._condition_on(evidence)
        return float(engine.compute_joint(case, [])[1][0] + log_scale)

    def probability(self, evidence: EvidenceMapping) -> float:
        """Compute the probability of `evidence`.

        Parameters
        ----------
        evidence : mapping
            For each observed variable, its state, a set or slice of states, or their likelihoods.

        Returns
        -------
        float
        """
        return exp(self.log_probability(evidence))

    def do(self, interventions: EvidenceMapping) -> Self:
        """Return the network after setting variables by intervention, which removes their parents.

        Parameters
        ----------
        interventions : mapping
            The state to which each variable is set.

        Returns
        -------
        Network
        """
        parents, tables = list(self.parents), list(self.probability_tables)
        for name, state in to_evidence_dict(interventions).items():
            v = self.find_variable_index(name)
            parents[v], tables[v] = (), np.zeros(len(self.variables[v].states))
            tables[v][self.variables[v].find_state_index(state)] = 1
        return type(self)(self.variables, parents, tables, self.name, self.target)

    def sample(self, n: int = 1, random_state: int | None = 0) -> pl.DataFrame:
        """Draw independent samples from the joint distribution.

        Parameters
        ----------
        n : int, default=1
            The number of samples.
        random_state : int or None, default=0
            The random seed.

        Returns
        -------
        polars.DataFrame
            One row per sample and one column per variable.
        """
        states, _ = self._draw_samples(self._condition_on(None), n, random_state)
        pairs = zip(self.variables, states, strict=True)
        return pl.DataFrame(
            [pl.Series(variable.name, variable.states).gather(row) for variable, row in pairs]
        )

    def d_separated(
        self, first: VariableNames, second: VariableNames, given: VariableNames = ()
    ) -> bool:
        """Return whether the graph implies that two sets of variables are independent.

        Parameters
        ----------
        first, second : str or iterable of str
            The names in each set.
        given : str or iterable of str, default=()
            The names of the conditioning variables. The three sets must be disjoint.

        Returns
        -------
        bool
        """
        x, y, z = (
            set(self._get_variable_names(self._find_variable_indices(names)))
            for names in (first, second, given)
        )
        if x & y or z & (x | y):
            raise QueryError(f"{min(x & y | z & (x | y))} is named twice", fix="name it once")
        return nx.is_d_separator(self.graph, x, y, z)

    def markov_blanket(self, variable: str) -> set[str]:
        """Return the parents, children and children's other parents of a variable.

        Parameters
        ----------
        variable : str
            The name of the variable.

        Returns
        -------
        set of str
        """
        v = self.find_variable_index(variable)
        families = (
            {u, *parent_indices}
            for u, parent_indices in enumerate(self.parents)
            if u == v or v in parent_indices
        )
        return set(self._get_variable_names(set().union(*families) - {v}))

    @cached_property
    def inference(self) -> InferenceEngine:
        return InferenceEngine(self.parents, self.probability_tables)

    def find_variable_index(self, name: object) -> int:
        """Return the index of `name` in `variables`, or raise QueryError."""
        if (v := find_name_index(format_state(name), self.variable_indices)) is None:
            raise QueryError(
                f"there is no variable {name}",
                fix=suggest_choices(format_state(name), self.variable_indices),
            )
        return v

    def _find_variable_indices(self, names: Any) -> list[int]:
        indices = self.variable_indices
        names = [names] if isinstance(names, str | int) else names
        return [
            indices[name] if name in indices else self.find_variable_index(name) for name in names
        ]

    def _get_variable_names(self, indices: Iterable[int]) -> list[str]:
        return [self.variables[v].name for v in indices]

    def _compute_joint_shape(self, indices: Sequence[int]) -> list[int]:
        shape = [len(self.variables[v].states) for v in indices]
        if prod(shape) > MAX_TABLE_SIZE:
            raise LimitError("this joint table is too large", fix="ask for fewer variables at once")
        return shape

    def _condition_on(self, evidence: EvidenceMapping) -> Conditioning:
        case = np.empty((1, len(self.variables)), np.int32)
        case.fill(-1)
        likelihoods: dict[int, np.ndarray] = {}
        indices = self.variable_indices
        for name, value in to_evidence_dict(evidence).items():
            v = indices[name] if name in indices else self.find_variable_index(name)
            variable = self.variables[v]
            if type(value) is str and value in variable.state_indices:
                case[0, v] = variable.state_indices[value]
            elif isinstance(value, SOFT_TYPES):
                likelihoods[v] = compute_likelihoods(variable, value)
            else:
                case[0, v] = variable.find_state_index(value)
        conditioning = Conditioning(self.parents, self.probability_tables, self.inference, case)
        return conditioning.add_likelihoods(likelihoods) if likelihoods else conditioning

    def _check_evidence_probability(
        self, log_probability: float, evidence: EvidenceMapping
    ) -> None:
        if log_probability == -np.inf:
            evidence_text = ", ".join(
                f"{name} = {value}" for name, value in to_evidence_dict(evidence).items()
            )
            fix = "the network gives it probability 0, so drop or change a part"
            raise QueryError(f"this evidence is impossible: {evidence_text}", fix=fix)

    def _draw_samples(
        self, conditioning: Conditioning, n: int, seed: int | None
    ) -> tuple[np.ndarray, np.ndarray]:
        parents, tables, _, case, _ = conditioning
        order = self._find_variable_indices(self.topological_order)
        order += range(len(order), len(tables))
        return draw_weighted_samples(
            parents, tables, order, case[0], n, np.random.default_rng(seed)
        )

    def _estimate_joints(
        self,
        groups: list[list[int]],
        conditioning: Conditioning,
        method: str,
        n: int,
        seed: int | None,
    ) -> list[np.ndarray]:
        """Estimate the flat joint distribution of each of `groups` by likelihood weighting."""
        if method != LIKELIHOOD_WEIGHTING:
            fix = suggest_choices(method, [EXACT, LIKELIHOOD_WEIGHTING])
            raise QueryError(f"there is no method {method}", fix=fix)
        states, log_weights = self._draw_samples(conditioning, n, seed)
        weights = normalize_sample_weights(log_weights)
        shapes = [self._compute_joint_shape(group) or [1] for group in groups]
        rows = [states[group] if group else np.zeros((1, n), int) for group in groups]
        flat_indices = map(np.ravel_multi_index, map(tuple, rows), shapes, strict=True)
        return [np.bincount(c, weights, prod(s)) for c, s in zip(flat_indices, shapes, strict=True)]


def sort_topologically(
    parents: Mapping[str, Sequence[str]], spans: Mapping[tuple[str, str], Span | None] | None = None
) -> list[str]:
    """Return the variables with parents first. `spans` locates each arc for the cycle error."""
    try:
        return list(TopologicalSorter(parents).static_order())
    except CycleError as error:
        cycle = error.args[1]
        span = (spans or {}).get((cycle[-2], cycle[-1]))
        fix = "remove or reverse one of these arcs"
        raise ModelError(f"the arcs form a cycle: {' -> '.join(cycle)}", span, fix) from None
