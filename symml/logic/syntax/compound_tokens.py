"""Expand the compound tokens, which the lexer matches whole for speed, into syntax trees."""

import re

from lark import Token, Tree

FLAT_TERM = re.compile(r"'[^']*'|[-.\w]+")
FLAT_ITEM = re.compile(rf"\w+(?: ?= ?(?:{FLAT_TERM.pattern})|\((?:'[^']*'|[^)])*\))?")
OBSERVATION_HEADER = re.compile(rf"observation ({FLAT_TERM.pattern})(?: is ({FLAT_TERM.pattern}))?")
EQUALS = Token("COMPARISON_OP", "=")


def make_token(text: str, offset: int) -> Token:
    """Return the token for an identifier, a number or a quoted symbol."""
    if text[0] == "'":
        return Token("QUOTED", text, offset)
    return Token("NUMBER" if text[0] <= "9" else "IDENTIFIER", text, offset)


def tokenize_flat_terms(text: str, offset: int) -> list[Token]:
    """Return the identifier, number and quoted tokens of `text`, which starts at `offset`."""
    return [make_token(match[0], offset + match.start()) for match in FLAT_TERM.finditer(text)]


class FlatTokenTransformer:
    """The parser calls the method that is named after a terminal on each of its tokens."""

    def FLAT_ATOM(self, token: Token) -> Tree:
        return Tree("compound", [*tokenize_flat_terms(token, token.start_pos or 0)])


def parse_flat_item(text: str, offset: int) -> Tree | Token:
    """Return the syntax tree of one item of a `FLAT_OBSERVATION`."""
    name, *args = tokenize_flat_terms(text, offset)
    if text.endswith(")"):
        return Tree("compound", [name, *args])
    return Tree("binary_operation", [name, EQUALS, *args]) if args else name
