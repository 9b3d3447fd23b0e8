"""The data of a network's what-if form: its tables, and a junction tree for `network.js`."""

from math import prod

import networkx as nx
from networkx.algorithms.approximation import treewidth_min_fill_in

from symml.models.bayesian_network.model import Network
from symml.review.reports.document import TemplateContext

MAX_FORM_VARIABLES = 500
MAX_CLIQUE_ENTRIES = 2_000_000
"""The total size of the cliques' tables, above which a browser would not answer at once."""
TOO_LARGE_TEXT = "This network is too large for a what-if form. Ask it with `symml query`."


def build_network_form(network: Network) -> TemplateContext | None:
    """Return the variables and the cliques, each after its parent, or None if they are too many."""
    if len(network.variables) > MAX_FORM_VARIABLES:
        return None
    scopes = [[*parents, child] for child, parents in enumerate(network.parents)]
    moral_graph = nx.compose_all(map(nx.complete_graph, scopes))
    tree = treewidth_min_fill_in(moral_graph)[1]
    sizes = [len(variable.states) for variable in network.variables]
    if sum(prod(sizes[index] for index in clique) for clique in tree) > MAX_CLIQUE_ENTRIES:
        return None
    root = next(iter(tree))
    indices = {root: 0}
    cliques: list[TemplateContext] = [{"scope": sorted(root), "parent": None}]
    for parent, clique in nx.bfs_edges(tree, root):
        indices[clique] = len(cliques)
        cliques.append({"scope": sorted(clique), "parent": indices[parent]})
    variables = [
        {
            "name": variable.name,
            "states": variable.states,
            "scope": scope,
            "table": table.ravel().tolist(),
            "clique": indices[min((clique for clique in tree if clique >= {*scope}), key=len)],
        }
        for variable, scope, table in zip(
            network.variables, scopes, network.probability_tables, strict=True
        )
    ]
    return {"variables": variables, "cliques": cliques}
