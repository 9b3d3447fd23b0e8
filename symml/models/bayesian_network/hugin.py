"""Hugin's NET language, for networks of discrete chance nodes."""

import re
from functools import cache
from pathlib import Path

import numpy as np
lazy from pyparsing import (
    Empty,
    Group,
    ParseBaseException,
    ParserElement,
    Regex,
    Suppress,
)

from symml.errors import ModelError, Span
from symml.logic.distributions import RandomVariable
from symml.logic.syntax.source_text import SourceText
from symml.models.bayesian_network.flat_tables import (
    FlatTable,
    build_network,
    get_network,
    pad_network,
)
from symml.models.bayesian_network.model import Network
from symml.models.protocol import Model

STRING_PATTERN = r'"(?:[^"\\]|\\[\s\S])*+"'
WORD_PATTERN = rf'{STRING_PATTERN}|[^\s()"]+'
SYNTAX_HINT = 'write `node a { states = ("x" "y"); }` and `potential (a | b) { data = (...); }`'
NODE_TYPES = ("node", "discrete node")
NAMES_ATTRIBUTE = "symml_names"


def parse_hugin(text: str, file: str = "<text>") -> Network:
    source = SourceText(text, file)
    code = re.sub(
        rf"({STRING_PATTERN})|%[^\n]*", lambda match: match[1] or " " * len(match[0]), source.text
    )
    try:
        blocks = _build_grammar().parse_string(code, parse_all=True).as_list()
    except ParseBaseException as error:
        span = source.get_span(min(error.loc, len(source.text)))
        raise ModelError(
            f"this is not a Hugin network: {error.msg.lower()}", span, SYNTAX_HINT
        ) from None
    declarations, properties, tables = [], [], []
    for offset, header, *pairs in blocks:
        span, attributes = source.get_span(offset), dict(pairs)
        if potential := re.fullmatch(r"potential\s*\(([^)]*)\)\s*", header):
            tables.append(_read_potential(potential[1], attributes, span))
        elif header.split() != ["net"]:
            declarations.append(_read_node(header, attributes, span))
            properties.append(f"property {NAMES_ATTRIBUTE} = {attributes.get(NAMES_ATTRIBUTE)}")
    return build_network(
        Path(file).name.split(".")[0], declarations, properties, tables, Span(file)
    )


@cache
def _build_grammar() -> ParserElement:
    """Build the parser. Each block parses to its offset, its header and (name, text) pairs."""
    position = Empty().set_parse_action(lambda text, offset, tokens: offset)
    value = Regex(rf'(?:{STRING_PATTERN}|[^;{{}}"]++)++').set_name("a value")
    attribute = Group(Regex(r"\w+") + Suppress("=") - value - Suppress(";"))
    header = Regex(r"\w[^{};=]*").set_name("net, node or potential")
    block = Group(position + header - Suppress("{") - attribute[...] - Suppress("}"))
    return block[...].parse_with_tabs()


def _read_node(header: str, attributes: dict[str, str], span: Span) -> RandomVariable:
    *type_words, name = header.split()
    if (node_type := " ".join(type_words)) not in NODE_TYPES:
        fix = "symml reads only discrete chance nodes"
        raise ModelError(f"a Hugin `{node_type or name}` is not supported", span, fix)
    states = _split_words(attributes.get("states", ""))
    if not any(states):  # numbered nodes have empty labels
        values = _split_words(attributes.get("state_values", ""))
        states = values if len(values) == len(states) else [*map(str, range(len(states)))]
    return RandomVariable(name, tuple(states), span=span)


def _read_potential(head: str, attributes: dict[str, str], span: Span) -> FlatTable:
    child, _, parents = head.partition("|")
    if "data" not in attributes:
        fix = "save the network with its tables, not only with expressions"
        raise ModelError(f"the potential of {child.strip()} has no data", span, fix)
    return FlatTable(child.strip(), parents.split(), _split_words(attributes["data"]), span)


def _split_words(text: str) -> list[str]:
    words = re.findall(WORD_PATTERN, text)
    return [re.sub(r"\\(.)", r"\1", word[1:-1]) if word[0] == '"' else word for word in words]


def format_hugin(model: Model) -> str:
    """Format a network, or a fitted estimator's, in the NET language."""
    network = get_network(model, "a Hugin network")
    nodes = pad_network(network)
    lines = ["net", "{", "}"]
    for node in nodes:
        states = " ".join(f'"{state}"' for state in node.states)
        lines += [f"node {node.name}", "{", f"  states = ({states});"]
        lines += [f"  {node.names_property.removeprefix('property ')}"] * bool(node.names_property)
        lines.append("}")
    for node in nodes:
        head = f"{node.name} | {' '.join(node.parents)}" if node.parents else node.name
        lines += [f"potential ({head})", "{", f"  data = {_format_table(node.table)};", "}"]
    return "\n".join([*lines, ""])


def _format_table(table: np.ndarray) -> str:
    if table.ndim == 1:
        return f"({' '.join(map(repr, table.tolist()))})"
    return f"({'\n    '.join(map(_format_table, table))})"
