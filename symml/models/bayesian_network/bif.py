"""The Bayesian Interchange Format (BIF), as in version 0.15 and as bnlearn and pgmpy write it."""

import re
from collections.abc import Iterator
from functools import cache
from itertools import product
from math import prod
from pathlib import Path

lazy from pyparsing import (
    CaselessKeyword,
    Empty,
    Group,
    Opt,
    ParseBaseException,
    ParserElement,
    Regex,
    Suppress,
)

from symml.errors import ModelError, Span
from symml.logic.distributions import NETWORK, Distribution, ProbabilityBlock, RandomVariable
from symml.logic.syntax.source_text import SourceText
from symml.models.bayesian_network.bif_names import (
    build_identifiers,
)
from symml.models.bayesian_network.flat_tables import (
    PortableNode,
    find_variables,
    get_network,
    pad_network,
    restore_variables,
)
from symml.models.bayesian_network.model import Network
from symml.models.probability_tables import compute_table_shape
from symml.models.protocol import Model
from symml.models.random_variables import Variable

QUOTED_PATTERN = r'"[^"\n]*"'
WORD_PATTERN = rf'{QUOTED_PATTERN}|[^\s,|"]+'
FIELD_PATTERN = rf'(?:{QUOTED_PATTERN}|[^,|"])+'
TEXT_PATTERN = rf'(?:{QUOTED_PATTERN}|[^;{{}}"])+'
NUMBER_PATTERN = r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
COMMENT_PATTERN = r"//[^\n]*|/\*[\s\S]*?(?:\*/|\Z)"
SYNTAX_HINT = (
    "write `variable a { type discrete [ 2 ] { x, y }; }` and `probability ( a | b ) { ... }`"
)


def parse_bif(text: str, file: str = "<text>") -> Network:
    source = SourceText(text, file)
    uncommented_text = re.sub(
        rf'("[^"\n]*")|{COMMENT_PATTERN}',
        lambda match: match[1] or " " * len(match[0]),
        source.text,
    )
    try:
        blocks = _build_grammar().parse_string(uncommented_text, parse_all=True).as_list()
    except ParseBaseException as error:
        span = source.get_span(min(error.loc, len(source.text)))
        raise ModelError(f"this is not BIF: {error.msg.lower()}", span, SYNTAX_HINT) from None
    names = [_split_words(block[2])[0] for block in blocks if block[1] == "network" and block[2]]
    name = names[0] if names and names[0] != "unknown" else Path(file).name.split(".")[0]
    variable_blocks = [block for block in blocks if block[1] == "variable"]
    declarations = [
        _parse_variable(source.get_span(block[0]), *block[2:5]) for block in variable_blocks
    ]
    variables = {
        declaration.name: Variable.from_declaration(declaration, ["category"])
        for declaration in declarations
    }
    tables = (block for block in blocks if block[1] == "probability")
    rows = [row for block in tables for row in _parse_rows(source, variables, block[0], *block[2:])]
    if not declarations:
        raise ModelError("this file has no variables", Span(file), SYNTAX_HINT)
    network = Network.from_block(
        ProbabilityBlock(name, kind=NETWORK, items=(*declarations, *rows), span=Span(file))
    )
    return restore_variables(network, [" ".join(block[5:]) for block in variable_blocks])


@cache
def _build_grammar() -> ParserElement:
    """Build the BIF parser. Each block and entry parses to a list that starts with its offset.

    A list of words parses to one string.
    """
    keyword = CaselessKeyword
    position = Empty().set_parse_action(lambda text, offset, tokens: offset)
    words = Regex(TEXT_PATTERN).set_name("a name")
    names = Regex(rf"\({TEXT_PATTERN}\)|\(\)").set_name("names in brackets")
    number_list = Regex(rf"{NUMBER_PATTERN}(?:[\s,]++{NUMBER_PATTERN})*+").set_name("a number")
    numbers = number_list - Suppress(";")
    properties = Regex(r'(?i)property\b(?:"[^"\n]*"|[^;])*+;')[...]
    ignored_properties = Suppress(properties)
    opening = Suppress("{") - ignored_properties
    closing = Suppress("}") - Suppress(Opt(";"))
    size = Suppress("[") - Regex("[0-9]{1,9}").set_name("the number of states") - Suppress("]")
    type_clause = (
        Suppress(keyword("type") - keyword("discrete")) - size - Suppress("{") - words - closing
    )
    row_selector = names | keyword("table") | keyword("default")
    entries = Group((Group(position + row_selector - numbers) + ignored_properties)[...])
    network = keyword("network") - Regex(r"[^{]*") - Opt(opening - closing)
    variable = keyword("variable") - words - opening - type_clause - properties - closing
    table = keyword("probability") - names - opening - entries - closing
    return Group(position + (network | variable | table))[...].parse_with_tabs()


def _split_words(text: str) -> list[str]:
    return [word.strip('"') for word in re.findall(WORD_PATTERN, text)] or [""]


def _split_names(text: str, name_count: int) -> list[str]:
    """Split `text` at commas if that yields `name_count` names, and otherwise at whitespace."""
    fields = _split_fields(text)
    return fields if len(fields) == name_count else _split_words(text)


def _split_fields(text: str) -> list[str]:
    fields = filter(None, map(str.strip, re.findall(FIELD_PATTERN, text)))
    return [field[1:-1] if re.fullmatch(QUOTED_PATTERN, field) else field for field in fields]


def _parse_variable(span: Span, name: str, size: str, states: str) -> RandomVariable:
    name, values = name.strip().strip('"'), _split_names(states, int(size))
    if len(values) != int(size):
        cause = f"{name} should have {size} states, but lists {len(values)}"
        raise ModelError(cause, span, "separate the states with commas")
    return RandomVariable(name, tuple(values), span=span)


def _parse_rows(
    source: SourceText,
    variables: dict[str, Variable],
    offset: int,
    head: str,
    entries: list[tuple[int, str, str]],
) -> Iterator[Distribution]:
    """Yield a block's rows. In a `table`, the last parent varies fastest and the child slowest."""
    names = _split_fields(head[1:-1])
    if not names or not variables.keys() >= set(names):
        names = _split_words(head[1:-1])
    child, *parents = find_variables(names, variables, source.get_span(offset))
    *parent_shape, state_count = compute_table_shape(child, parents, source.get_span(offset))
    configuration_count = prod(parent_shape)
    specified_states = set()
    for start, row_selector, text in sorted(entries, key=lambda entry: entry[1] == "default"):
        span = source.get_span(start)
        numbers = [float(x) for x in re.findall(NUMBER_PATTERN, text)]
        expected_count = state_count * (configuration_count if row_selector == "table" else 1)
        if len(numbers) != expected_count:
            raise ModelError(
                f"{child.name} needs {expected_count} numbers here, not {len(numbers)}", span
            )
        configurations = product(*(parent.states for parent in parents))
        if row_selector == "table":
            rows = [
                (states, numbers[k::configuration_count]) for k, states in enumerate(configurations)
            ]
        elif row_selector == "default":
            rows = [
                (states, numbers) for states in configurations if states not in specified_states
            ]
        else:
            rows = [(tuple(_split_names(row_selector[1:-1], len(parents))), numbers)]
        for states, probabilities in rows:
            if len(states) != len(parents):
                fix = f"give a state for each of its {len(parents)} parents"
                raise ModelError(f"this row of {child.name} has {len(states)} states", span, fix)
            specified_states.add(states)
            conditions = tuple(zip(names[1:], states, strict=True))
            yield Distribution(
                child.name, conditions, tuple(zip(child.states, probabilities, strict=True)), span
            )


def format_bif(model: Model) -> str:
    """Format a network, or a fitted estimator's, as BIF, which stores no cut points or target."""
    network = get_network(model, "BIF")
    [network_name] = build_identifiers([network.name], are_states=False)
    nodes = {node.name: node for node in pad_network(network)}
    lines = [
        f"network {network_name} {{",
        "}",
        *(*_format_variable(node) for node in nodes.values()),
    ]
    for name, _, parents, table, _ in nodes.values():
        parent_text = f" | {', '.join(parents)}" if parents else ""
        lines.append(f"probability ( {name}{parent_text} ) {{")
        configurations = map(", ".join, product(*(nodes[parent].states for parent in parents)))
        rows = table.reshape(-1, table.shape[-1]).tolist()
        for configuration, row in zip(configurations, rows, strict=True):
            row_selector = f"({configuration})" if configuration else "table"
            lines.append(f"  {row_selector} {str(row)[1:-1]};")
        lines.append("}")
    return "\n".join([*lines, ""])


def _format_variable(node: PortableNode) -> Iterator[str]:
    yield f"variable {node.name} {{"
    yield f"  type discrete [ {len(node.states)} ] {{ {', '.join(node.states)} }};"
    if node.names_property:
        yield f"  {node.names_property}"
    yield "}"
