"""Regular expressions in PCRE's notation, run by the finite automata of polars.

Matching takes time linear in the text, so backreferences and look-around are rejected.
"""

import re
from functools import lru_cache

lazy import polars as pl

from symml.logic.functions.modes import OperandError
from symml.logic.syntax.term_printer import format_term
from symml.logic.terms import Struct, Term

FLAGS = "imsx"
_TOKEN = re.compile(r"\\.|\$|\[\^?\]?(?:\[:\^?\w+:\]|\\.|[^]])*+\]", re.DOTALL)
_CLASS_TOKEN = re.compile(r"\\.|\[:\^?\w+:\]|[\[&~]", re.DOTALL)
_ASCII_CLASSES = {
    r"\d": "[[:digit:]]",
    r"\D": "[[:^digit:]]",
    r"\s": "[[:space:]]",
    r"\S": "[[:^space:]]",
    r"\w": "[[:word:]]",
    r"\W": "[[:^word:]]",
}
_TRANSLATIONS = _ASCII_CLASSES | {r"\b": r"(?-u:\b)", r"\B": r"(?-u:\B)", "$": r"(?:\n?$)"}
"""PCRE's classes are ASCII, and its `$` also matches before a final newline."""
_CLASS_TRANSLATIONS = _ASCII_CLASSES | {"[": r"\[", "&": r"\&", "~": r"\~"}
"""Inside brackets, polars would read these three characters as set operators."""


def to_pattern(term: Term) -> str:
    """Return the pattern for polars, given `Pattern` or `Pattern/Flags`.

    >>> to_pattern(Struct("/", (r"^\\d[\\w$]", "i")))
    '(?i)^[[:digit:]][[[:word:]]$]'
    """
    match term:
        case str():
            return _translate_pattern(term, "")
        case Struct("/", (str(text), str(flags))) if set(flags) <= set(FLAGS):
            return _translate_pattern(text, flags)
    fix = f'write "PATTERN", or "PATTERN"/i with flags from {", ".join(FLAGS)}'
    raise OperandError(f"{format_term(term)} is not a regular expression", fix)


@lru_cache(maxsize=4096)
def _translate_pattern(text: str, flags: str) -> str:
    pattern = "".join(f"(?{flag})" for flag in flags) + _TOKEN.sub(_translate_token, text)
    try:
        match_pattern(pattern, "")
    except pl.exceptions.ComputeError as error:
        reasons = re.findall(r"(?m)^error: (.*)", str(error)) or ["it is too large"]
        cause = f"{format_term(text)} is not a supported regular expression: {reasons[0]}"
        raise OperandError(cause, "rewrite the pattern") from None
    return pattern


def _translate_token(token: re.Match[str]) -> str:
    if not token[0].startswith("["):
        return _TRANSLATIONS.get(token[0], token[0])
    return "[" + _CLASS_TOKEN.sub(
        lambda item: _CLASS_TRANSLATIONS.get(item[0], item[0]), token[0][1:]
    )


def match_pattern(pattern: str, text: str) -> bool:
    """Return whether `pattern`, a result of `to_pattern`, matches somewhere in `text`."""
    if not (pattern + text).isascii() and re.search("[\ud800-\udfff]", pattern + text):
        raise OperandError("a regular expression cannot match a surrogate code point", "remove it")
    return pl.Series([text]).str.contains(pattern).item()
