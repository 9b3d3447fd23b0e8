"""What the interchange formats share: portable names, and tables as flat lists of numbers."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import batched, product
from math import prod
from typing import NamedTuple

import numpy as np

from symml.errors import ModelError, Span
from symml.logic.distributions import NETWORK, Distribution, ProbabilityBlock, RandomVariable
from symml.models.bayesian_network.bif_names import (
    build_identifiers,
    build_state_identifiers,
    format_names_property,
    restore_names,
)
from symml.models.bayesian_network.model import Network
from symml.models.probability_tables import compute_table_shape
from symml.models.protocol import Model, get_model
from symml.models.random_variables import Variable, suggest_choices


class FlatTable(NamedTuple):
    """A table's `numbers` as text. The child varies fastest, and the first parent slowest."""

    child: str
    parents: Sequence[str]
    numbers: Sequence[str]
    span: Span


class PortableNode(NamedTuple):
    """A variable with names that other tools accept. `names_property` records any originals."""

    name: str
    states: list[str]
    parents: list[str]
    table: np.ndarray
    names_property: str


def build_network(
    name: str,
    declarations: Sequence[RandomVariable],
    properties: Sequence[str],
    tables: Sequence[FlatTable],
    span: Span,
) -> Network:
    """Build the network that a file describes. `properties` has the text of each variable's."""
    if not declarations:
        raise ModelError("this file has no variables", span)
    variables = {item.name: Variable.from_declaration(item, ["category"]) for item in declarations}
    rows = (*_iter_rows(table, variables) for table in tables)
    block = ProbabilityBlock(name, kind=NETWORK, items=(*declarations, *rows), span=span)
    return restore_variables(Network.from_block(block), properties)


def _iter_rows(table: FlatTable, variables: Mapping[str, Variable]) -> Iterator[Distribution]:
    child, *parents = find_variables([table.child, *table.parents], variables, table.span)
    expected_count = prod(compute_table_shape(child, parents, table.span))
    if len(table.numbers) != expected_count:
        cause = f"{child.name} needs {expected_count} numbers here, not {len(table.numbers)}"
        raise ModelError(cause, table.span)
    try:
        rows = list(batched(map(float, table.numbers), len(child.states), strict=True))
    except ValueError as error:
        raise ModelError(f"the table of {child.name} is invalid: {error}", table.span) from None
    for states, row in zip(product(*(parent.states for parent in parents)), rows, strict=True):
        conditions = tuple(zip(table.parents, states, strict=True))
        yield Distribution(
            child.name, conditions, tuple(zip(child.states, row, strict=True)), table.span
        )


def find_variables(
    names: Sequence[str], variables: Mapping[str, Variable], span: Span
) -> list[Variable]:
    for name in names:
        if name not in variables:
            raise ModelError(f"there is no variable {name}", span, suggest_choices(name, variables))
    return [variables[name] for name in names]


def restore_variables(network: Network, properties: Sequence[str]) -> Network:
    """Return `network` with the original names that each variable's `properties` record."""
    variables = []
    for variable, text in zip(network.variables, properties, strict=True):
        name, *states = restore_names(text, [variable.name, *variable.states])
        variables.append(Variable(name, tuple(states)))
    tables = [  # without the states that pad a variable
        table[*(slice(len(variables[index].states)) for index in (*parents, child))]
        for child, (parents, table) in enumerate(
            zip(network.parents, network.probability_tables, strict=True)
        )
    ]
    return Network(variables, network.parents, tables, network.name)


def get_network(model: Model, format_title: str) -> Network:
    network = get_model(model)
    if not isinstance(network, Network):
        raise ModelError(f"only a Bayesian network can be written as {format_title}")
    return network


def pad_network(network: Network) -> list[PortableNode]:
    """Return the nodes of `network`, with a second state for each variable that has only one."""
    names = build_identifiers([variable.name for variable in network.variables], are_states=False)
    nodes = []
    for name, parents, (variable, _, table) in zip(
        names, network.parents, network.iter_families(), strict=True
    ):
        states = build_state_identifiers(variable.states)
        originals = [variable.name, *variable.states]
        names_property = format_names_property(originals) if originals != [name, *states] else ""
        nodes.append(
            PortableNode(
                name, states, [names[u] for u in parents], _pad_table(table), names_property
            )
        )
    return nodes


def _pad_table(table: np.ndarray) -> np.ndarray:
    *parent_padding, child_padding = [(0, int(size == 1)) for size in table.shape]
    padded = np.pad(table, [*parent_padding, (0, 0)], mode="edge")
    return np.pad(padded, [(0, 0)] * len(parent_padding) + [child_padding])
