"""Evidence about a network: states, and likelihoods such as sets and ranges of states."""

import operator
from collections.abc import Iterable, Mapping, Sequence
from math import log
from typing import Any, NamedTuple

import numpy as np

from symml.errors import QueryError
from symml.logic.operators import COMPARISONS
from symml.logic.schema import DATE, NUMBER, Attribute
from symml.models.bayesian_network.inference import InferenceEngine
from symml.models.random_variables import Variable, format_state

type EvidenceMapping = Mapping[Any, Any] | None

SOFT_TYPES = (dict, set, frozenset, list, tuple, range, slice, np.ndarray)
OBSERVED_STATE = 0  # of a virtual variable


class Conditioning(NamedTuple):
    """A network and one `case` of it, with -1 for an unobserved variable.

    Each likelihood is an observed virtual child (Pearl 1988), which follows the real variables.
    `log_scale` is the log of the factor by which the likelihoods were divided.
    """

    parents: Sequence[Sequence[int]]
    tables: Sequence[np.ndarray]
    engine: InferenceEngine
    case: np.ndarray
    log_scale: float = 0.0

    def add_likelihoods(self, likelihoods: Mapping[int, np.ndarray]) -> Conditioning:
        """Return the conditioning with a likelihood for each state of some more variables."""
        scales = [vector.max() or 1.0 for vector in likelihoods.values()]
        columns = map(operator.truediv, likelihoods.values(), scales, strict=True)
        parents = [*self.parents, *([v] for v in likelihoods)]
        tables = [*self.tables, *(np.stack([column, 1 - column], axis=1) for column in columns)]
        case = np.pad(self.case, [(0, 0), (0, len(likelihoods))], constant_values=OBSERVED_STATE)
        return Conditioning(
            parents, tables, InferenceEngine(parents, tables), case, sum(map(log, scales))
        )


def to_evidence_dict(evidence: EvidenceMapping) -> dict[Any, Any]:
    """Convert `evidence`, which may be a row of a pandas DataFrame, to a dict."""
    if evidence is not None and hasattr(evidence, "items"):
        return dict(evidence.items())
    if evidence:
        raise QueryError("evidence maps variables to states", fix='write {"rain": "yes"}')
    return {}


def compute_likelihoods(variable: Variable, value: object) -> np.ndarray:
    """Return each state's likelihood, given a mapping, a slice, or one or more states."""
    likelihoods = np.zeros(len(variable.states))
    if isinstance(value, slice):
        return _select_slice(variable, value)
    if isinstance(value, Mapping):
        for state, likelihood in value.items():
            likelihoods[variable.find_state_index(state)] = _read_likelihood(variable, likelihood)
    else:
        states = value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
        likelihoods[[variable.find_state_index(state) for state in states]] = 1
    return likelihoods


def compare_states(variable: Variable, relation: str, bound: object) -> np.ndarray:
    """Return the mask of the states for which `state relation bound` holds.

    A number or date is compared by value, and any other state by its index.
    """
    indices, text = np.arange(len(variable.states)), format_state(bound)
    if relation == "!=":
        return indices != variable.find_state_index(bound)
    if variable.kind not in (NUMBER, DATE) or (
        variable.is_discretized and text in variable.state_indices
    ):
        return COMPARISONS[relation](indices, variable.find_state_index(bound))
    try:
        number = Attribute("x", variable.kind).encode(text)
    except ValueError, TypeError:
        raise variable.build_state_error(text, QueryError) from None
    if not variable.is_discretized:
        return COMPARISONS[relation](variable.numeric_values, number)
    if number not in variable.numeric_values or relation not in ("<=", ">"):
        cuts = ", ".join(map(format_state, variable.values))
        cause = f"{variable.name} {relation} {text} splits one of its intervals"
        raise QueryError(cause, fix=f"use > or <= with one of its cuts: {cuts}")
    return COMPARISONS[relation](np.append(variable.numeric_values, np.inf), number)


def _select_slice(variable: Variable, bounds: slice) -> np.ndarray:
    """Include both ends, except a cut at the start, which belongs to the interval below it."""
    is_selected = np.ones(len(variable.states), bool)
    if bounds.start is not None:
        is_cut = (
            variable.is_discretized and format_state(bounds.start) not in variable.state_indices
        )
        is_selected &= compare_states(variable, ">" if is_cut else ">=", bounds.start)
    if bounds.stop is not None:
        is_selected &= compare_states(variable, "<=", bounds.stop)
    return is_selected.astype(float)


def _read_likelihood(variable: Variable, value: Any) -> float:
    try:
        likelihood = float(value)
    except ValueError, TypeError, OverflowError:
        likelihood = np.nan
    if not 0 <= likelihood < np.inf:
        raise QueryError(
            f"{value} is not a likelihood for {variable.name}", fix="give a number of at least 0"
        )
    return likelihood
