"""The variables of a program's networks as predicates: `rain(yes)` holds if `rain` is `yes`."""

from collections import Counter
from collections.abc import Iterator
from itertools import product
from math import prod
from typing import NamedTuple

from symml.engine.standard_library import is_built_in
from symml.errors import LimitError
from symml.logic.checks import find_defined_predicates
from symml.logic.clauses import Atom
from symml.logic.distributions import NETWORK, ProbabilityBlock
from symml.logic.probabilistic_clauses import ProbabilisticClause
from symml.logic.program import FactFile, Program
lazy from symml.models.bayesian_network.model import Network

MAX_TABLE_ROWS = 100_000  # of one network; each becomes a clause


class NetworkPredicates(NamedTuple):
    """A network, and the name of the predicate for each of its variables."""

    network: Network
    names: list[str]

    def iter_clauses(self) -> Iterator[ProbabilisticClause]:
        """Yield one annotated disjunction for each row of each table."""
        network, span = self.network, self.network.block.span
        if sum(prod(table.shape[:-1]) for table in network.probability_tables) > MAX_TABLE_ROWS:
            cause = f"a network in rules may have at most {MAX_TABLE_ROWS:,} rows of probabilities"
            raise LimitError(cause, span, "query the network by itself")
        atoms = self.list_atoms()
        for heads, parents, table in zip(
            atoms, network.parents, network.probability_tables, strict=True
        ):
            rows = (table / table.sum(axis=-1, keepdims=True)).reshape(-1, len(heads)).tolist()
            for body, row in zip(product(*(atoms[u] for u in parents)), rows, strict=True):
                yield ProbabilisticClause(tuple(row), heads, body, span)

    def list_atoms(self) -> list[tuple[Atom, ...]]:
        """Return, for each variable, the atom of each state."""
        return [
            tuple(Atom(name, (label,)) for label in variable.labels)
            for name, variable in zip(self.names, self.network.variables, strict=True)
        ]


def name_network_predicates(program: Program) -> dict[str, list[str]]:
    """Return the predicate names of each network's variables, by the network's name.

    A name that is already taken, or is in two networks, is qualified: `'garden.rain'`.
    """
    names_by_network = {
        block.name: block.list_network_variables()
        for block in program.find(ProbabilityBlock)
        if block.kind == NETWORK
    }
    if not names_by_network:
        return {}
    counts = Counter(name for names in names_by_network.values() for name in names)
    counts.update(name for name, arity in find_defined_predicates(program) if arity == 1)
    counts.update(file.name for file in program.find(FactFile))
    return {
        network: [
            f"{network}.{name}" if counts[name] > 1 or is_built_in((name, 1)) else name
            for name in names
        ]
        for network, names in names_by_network.items()
    }


def load_networks(program: Program) -> list[NetworkPredicates]:
    return [
        NetworkPredicates(Network.from_program(program, network_name), names)
        for network_name, names in name_network_predicates(program).items()
    ]
