"""The XML elements that every PMML model is built from."""

import re
from collections.abc import Iterable
from xml.etree.ElementTree import Element

from symml.errors import ModelError

INVALID_XML_CHARACTER = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
type Expression = Element | str | float
"""An element, or the value of a `Constant`."""


def build_element(tag: str, children: Iterable[Element] = (), **attributes: object) -> Element:
    element = Element(tag, {name: _validate_text(str(value)) for name, value in attributes.items()})
    element.extend(children)
    return element


def build_text_element(tag: str, text: str, **attributes: str) -> Element:
    element = build_element(tag, (), **attributes)
    element.text = _validate_text(text)
    return element


def build_expression(expression: Expression) -> Element:
    """Return `expression` as an element. Every number is a double."""
    if isinstance(expression, Element):
        return expression
    if isinstance(expression, bool):
        return build_text_element("Constant", str(expression).lower(), dataType="boolean")
    data_type = "string" if isinstance(expression, str) else "double"
    return build_text_element("Constant", str(expression), dataType=data_type)


def build_apply(function: str, *arguments: Expression) -> Element:
    return build_element("Apply", map(build_expression, arguments), function=function)


def build_field_reference(name: str) -> Element:
    return build_element("FieldRef", field=name)


def _validate_text(text: str) -> str:
    if INVALID_XML_CHARACTER.search(text):
        raise ModelError(f"XML cannot represent the control character in {text!r}", fix="remove it")
    return text
