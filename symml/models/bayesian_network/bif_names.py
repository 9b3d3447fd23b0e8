"""Identifiers that other tools' BIF readers accept, and the property that records the originals.

pyAgrum reads no quoted name and no variable with one state, and pgmpy no name with a space.
"""

import re
import unicodedata
from collections.abc import Sequence
from itertools import count
from urllib.parse import quote, unquote

KEYWORDS = frozenset({"network", "property", "type", "discrete", "table", "default"})
BLOCK_KEYWORD = re.compile("variable|probability")  # pgmpy splits the file at these, even in names
OPERATOR_NAMES = {"<=": "le_", ">=": "ge_", "<": "lt_", ">": "gt_", "=": "eq_", "+": "_plus"}
NAMES_PROPERTY = re.compile(r'property symml_names = "([^"\n]*)"')


def build_identifiers(names: Sequence[str], are_states: bool) -> list[str]:
    """Return a distinct identifier for each of `names`. A valid identifier is unchanged.

    >>> build_identifiers(["New York", "New_York", "2.5 to 27", "<5", "7"], are_states=True)
    ['New_York_2', 'New_York', '_2.5_to_27', 'lt_5', '7']
    """
    stems = [_build_identifier(name, are_states) for name in names]
    used = {name for name, stem in zip(names, stems, strict=True) if name == stem}
    identifiers = []
    for name, stem in zip(names, stems, strict=True):
        candidates = (f"{stem}_{number}" if number > 1 else stem for number in count(1))
        identifiers.append(name if name == stem else next(c for c in candidates if c not in used))
        used.add(identifiers[-1])
    return identifiers


def build_state_identifiers(states: Sequence[str]) -> list[str]:
    """Return the identifiers of `states`, padded to two with a state that has probability 0."""
    if len(states) == 1:
        states = [*states, "impossible_" if "impossible" in states else "impossible"]
    return build_identifiers(states, are_states=True)


def _build_identifier(name: str, is_state: bool) -> str:
    if is_state and re.fullmatch(r"-?[0-9]+", name):
        return name
    text = re.sub(r"[<>]=?|[=+]", lambda match: OPERATOR_NAMES[match[0]], name)
    text = "".join(c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
    text = re.sub(r"[^\w.-]+" if is_state else r"[^\w-]+", "_", text)
    text = re.sub(r"[^\x00-\x7f]", lambda match: f"u{ord(match[0]):04x}", text)
    text = BLOCK_KEYWORD.sub(lambda match: match[0].capitalize(), text)
    has_valid_start = re.match(r"[0-9]*[A-DF-Za-df-z_]|[Ee]", text)  # 1e5 would be a number
    return text if has_valid_start and text not in KEYWORDS else f"_{text}"


def format_names_property(names: Sequence[str]) -> str:
    """Return the property that lists a variable's name and then its states, percent-encoded."""
    text = ",".join(quote(name, safe=" ") for name in names)
    text = BLOCK_KEYWORD.sub(lambda match: f"%{ord(match[0][0]):X}{match[0][1:]}", text)
    return f'property symml_names = "{text}";'


def restore_names(properties: str, identifiers: Sequence[str]) -> list[str]:
    """Return the names in `properties`, or `identifiers` if those were edited since writing."""
    match = NAMES_PROPERTY.search(properties)
    name, *states = [unquote(part) for part in match[1].split(",")] if match else identifiers
    has_same_name = re.fullmatch(
        rf"{re.escape(_build_identifier(name, False))}(_[0-9]+)?", identifiers[0]
    )
    has_same_states = build_state_identifiers(states) == identifiers[1:]
    return [
        name if has_same_name else identifiers[0],
        *(states if has_same_states else identifiers[1:]),
    ]
