"""XMLBIF 0.3, as JavaBayes, Weka, pgmpy and pyAgrum write it."""

from pathlib import Path
from xml.etree.ElementTree import Element, ParseError, SubElement, fromstring, indent, tostring

from symml.errors import ModelError, Span
from symml.logic.distributions import RandomVariable
from symml.models.bayesian_network.bif_names import build_identifiers
from symml.models.bayesian_network.flat_tables import (
    FlatTable,
    build_network,
    get_network,
    pad_network,
)
from symml.models.bayesian_network.model import Network
from symml.models.protocol import Model


def parse_xmlbif(text: str, file: str = "<text>") -> Network:
    span = Span(file)
    try:
        network = fromstring(text.lstrip()).find("NETWORK")
    except ParseError as error:
        raise ModelError(f"this is not XML: {error}", Span(file, error.position[0])) from None
    if network is None:
        raise ModelError("this is not XMLBIF: it has no NETWORK element under its root", span)
    variables = network.findall("VARIABLE")
    properties = [
        " ".join(f"property {text}" for text in _list_texts(item, "PROPERTY")) for item in variables
    ]
    tables = [
        FlatTable(
            _get_text(item, "FOR"),
            _list_texts(item, "GIVEN"),
            _get_text(item, "TABLE").split(),
            span,
        )
        for item in network.findall("DEFINITION") + network.findall("PROBABILITY")
    ]
    name = _get_text(network, "NAME") or Path(file).name.split(".")[0]
    return build_network(
        name, [_read_variable(item, span) for item in variables], properties, tables, span
    )


def _read_variable(element: Element, span: Span) -> RandomVariable:
    name = _get_text(element, "NAME")
    if (variable_type := element.get("TYPE", "nature")) != "nature":
        fix = "symml reads only chance variables, of TYPE nature"
        raise ModelError(f"{name} is a {variable_type} variable, which is not supported", span, fix)
    return RandomVariable(name, tuple(_list_texts(element, "OUTCOME")), span=span)


def _list_texts(element: Element, tag: str) -> list[str]:
    return [(child.text or "").strip() for child in element.findall(tag)]


def _get_text(element: Element, tag: str) -> str:
    return element.findtext(tag, "").strip()


def format_xmlbif(model: Model) -> str:
    """Format a network, or a fitted estimator's, as XMLBIF."""
    network = get_network(model, "XMLBIF")
    root = Element("BIF", VERSION="0.3")
    body = SubElement(root, "NETWORK")
    _add_texts(body, "NAME", build_identifiers([network.name], are_states=False))
    nodes = pad_network(network)
    for node in nodes:
        variable = SubElement(body, "VARIABLE", TYPE="nature")
        _add_texts(variable, "NAME", [node.name])
        _add_texts(variable, "OUTCOME", node.states)
        _add_texts(
            variable, "PROPERTY", [*filter(None, [node.names_property.removeprefix("property ")])]
        )
    for node in nodes:
        definition = SubElement(body, "DEFINITION")
        _add_texts(definition, "FOR", [node.name])
        _add_texts(definition, "GIVEN", node.parents)
        _add_texts(definition, "TABLE", [" ".join(map(repr, node.table.ravel().tolist()))])
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, "unicode")}\n'


def _add_texts(parent: Element, tag: str, texts: list[str]) -> None:
    for text in texts:
        SubElement(parent, tag).text = text
