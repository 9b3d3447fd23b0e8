"""Evaluation of text queries against a Bayesian network."""

from collections.abc import Sequence
from math import exp

import numpy as np

from symml.errors import QueryError
from symml.logic.syntax.probability_query import Assignment, Restriction, parse_network_query
from symml.models.bayesian_network.evidence import compare_states, compute_likelihoods
from symml.models.probabilistic import QueryResult
lazy from symml.models.bayesian_network.model import Network

QUERY_VERBS = ("marginals", "mpe", "estimate", "blanket", "independent", "sample")
QUERY_HELP = (
    "ask `X | Y = y`, `X, Z | Y = y`, `X = x | Y = y`, `marginals | Y = y`, `mpe | Y = y`, "
    "`X | do(Y = y), Z in {a, b}`, `estimate X | Y = y`, `blanket X`, "
    "`independent X, Z | Y` or `sample 5`"
)


type Terms = Sequence[Assignment | Restriction]
type Likelihoods = dict[str, np.ndarray]


def run_network_query(network: Network, text: str) -> QueryResult:
    verbs = [verb for verb in QUERY_VERBS if verb not in map(str.lower, network.variable_indices)]
    verb, query_terms, evidence_terms, interventions = parse_network_query(text, verbs, QUERY_HELP)
    if interventions:
        network = network.do(_to_evidence(network, _read_likelihoods(network, interventions)))
    names = [term[0] for term in query_terms if term[1] is None]
    has_only_names = len(names) == len(query_terms)
    if verb in ("sample", "blanket", "independent") and has_only_names:
        return _run_graph_query(network, verb, names, [term[0] for term in evidence_terms])
    likelihoods = _read_likelihoods(network, evidence_terms)
    evidence = _to_evidence(network, likelihoods)
    method = "likelihood_weighting" if verb == "estimate" else "exact"
    if verb == "mpe" and not query_terms:
        states = network.mpe(evidence)
        probability = _compute_conditional(network, [*states.items()], likelihoods)
        rows = [[*pair, probability] for pair in states.items()]
        return ["variable", "state", "joint probability"], rows
    if verb in ("marginals", "estimate") and not query_terms:
        marginals = network.marginals(evidence, method)
        unobserved = [name for name in marginals if not isinstance(evidence.get(name), str)]
        rows = [[name, *pair] for name in unobserved for pair in marginals[name].items()]
        return ["variable", "state", "probability"], rows
    if verb in ("", "estimate") and query_terms and has_only_names:
        header = [network.variables[network.find_variable_index(name)].name for name in names]
        joint = network.query(header, evidence, method)
        return [*header, "probability"], [[*states, value] for states, value in joint.items()]
    if not verb and query_terms and not names:
        network.query([], evidence)  # raises QueryError for impossible evidence
        return ["probability"], [[_compute_conditional(network, query_terms, likelihoods)]]
    raise QueryError("this network cannot answer that question", fix=QUERY_HELP)


def _run_graph_query(
    network: Network, verb: str, names: list[str], given: list[str]
) -> QueryResult:
    if verb == "sample" and not given and " ".join(names or "1").isdecimal():
        frame = network.sample(int(names[0][:20]) if names else 1)
        return frame.columns, [list(row) for row in frame.rows()]
    if verb == "blanket" and len(names) == 1 and not given:
        return ["variable"], [[name] for name in sorted(network.markov_blanket(names[0]))]
    if verb == "independent" and len(names) == 2:
        return ["independent"], [
            ["yes" if network.d_separated(names[0], names[1], given) else "no"]
        ]
    raise QueryError("this network cannot answer that question", fix=QUERY_HELP)


def _read_likelihoods(network: Network, terms: Terms) -> Likelihoods:
    """Return the product of the likelihoods that `terms` give each variable's states."""
    likelihoods: Likelihoods = {}
    for term in terms:
        variable = network.variables[network.find_variable_index(term[0])]
        if term[1] is None:
            fix = f"write {term[0]} = {variable.states[0]}, say"
            raise QueryError(f"the evidence gives no state for {term[0]}", fix=fix)
        if isinstance(term, Restriction) and isinstance(term.value, str):
            factor = compare_states(variable, term.relation, term.value)
        else:
            factor = compute_likelihoods(variable, term[-1])
        likelihoods[variable.name] = likelihoods.get(variable.name, 1.0) * factor
        if not likelihoods[variable.name].any():
            raise QueryError(f"this evidence is impossible: it gives {term[0]} two states, or none")
    return likelihoods


def _to_evidence(network: Network, likelihoods: Likelihoods) -> dict[str, str | dict[str, float]]:
    """Return `likelihoods` as evidence, in which a variable with one possible state is observed."""
    evidence: dict[str, str | dict[str, float]] = {}
    for name, vector in likelihoods.items():
        states = network.variables[network.variable_indices[name]].states
        is_observed = np.count_nonzero(vector) == 1 == vector.max()
        evidence[name] = (
            states[vector.argmax()]
            if is_observed
            else dict(zip(states, vector.tolist(), strict=True))
        )
    return evidence


def _compute_conditional(network: Network, event: Terms, likelihoods: Likelihoods) -> float:
    joint = dict(likelihoods)
    for name, vector in _read_likelihoods(network, event).items():
        joint[name] = joint.get(name, 1.0) * vector
    log_joint, log_evidence = (
        network.log_probability(_to_evidence(network, part)) for part in (joint, likelihoods)
    )
    return exp(log_joint - log_evidence)
