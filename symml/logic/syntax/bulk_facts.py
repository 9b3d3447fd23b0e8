"""Parse a fact run with array operations, creating one Python string per distinct token.

`grammars/facts.lark` has already validated the text. Punctuation outside quotes is first translated
to control characters, which cannot occur in a quoted symbol of a run.
"""

import re

import numpy as np
from numpy.typing import NDArray

from symml.logic.facts import QUOTED_PATTERN
from symml.logic.program import FactTable
from symml.logic.syntax.literals import parse_number, unquote
from symml.logic.terms import Struct, Term, make_list

IntegerArray = NDArray[np.integer]
COMMA, OPEN, CLOSE, PLACEHOLDER = "\1\2\3\4"
SPACES = b" \t\n"
PUNCTUATION_TABLE = bytes.maketrans(
    b",([])" + SPACES, (COMMA + 2 * OPEN + 2 * CLOSE).encode() + bytes(3)
)
LOW_BYTE_MASKS = np.array([2 ** (8 * n) - 1 for n in range(9)], np.uint64)
HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def split_facts(text: str) -> tuple[FactTable, ...]:
    """Return one table per predicate in `text`. All tables share one list of constants."""
    encoded = _encode_punctuation(text) + bytes(8)  # so that a whole word can be read at any token
    starts, ends, is_name = _find_token_bounds(encoded)
    name_indices = np.flatnonzero(is_name)
    is_argument = ~is_name
    name_codes, names = _intern_tokens(encoded, starts[name_indices], ends[name_indices])
    codes, tokens = _intern_tokens(encoded, starts[is_argument], ends[is_argument])
    first_argument_indices = name_indices - np.arange(len(name_indices))
    constants = _parse_constants(tokens)
    arities = np.diff(first_argument_indices, append=len(codes))
    tables = []
    for rows in _group_indices(name_codes + arities * len(names)):
        name = names[name_codes[rows[0]]]
        arity = int(arities[rows[0]])
        argument_offsets = first_argument_indices[rows]
        columns: list = [codes[argument_offsets + i] for i in range(arity)]
        tables.append(FactTable((name, arity), constants, columns, rows))
    return tuple(tables)


def _group_indices(keys: IntegerArray) -> list:
    """Return the indices of each distinct key, in order of first occurrence."""
    order = np.argsort(keys.astype(np.min_scalar_type(keys.max())), kind="stable")
    return sorted(
        np.split(order, np.flatnonzero(np.diff(keys[order])) + 1), key=lambda group: group[0]
    )


def _encode_punctuation(text: str) -> bytes:
    """Return `text` without comments and spaces, and with punctuation as control characters."""
    quotes = [quote for quote in "'\"" if quote in text]
    if not quotes:
        return _translate_punctuation(re.sub("%.*", "", text) if "%" in text else text)
    if len(quotes) > 1 or "%" in text or "\\" in text:
        pieces = re.split(f"({QUOTED_PATTERN})|%.*", text)
        pieces[::2] = (
            _translate_punctuation(PLACEHOLDER.join(pieces[::2])).decode().split(PLACEHOLDER)
        )
        return "".join(filter(None, pieces)).encode()
    raw = text.encode()  # with one quote type and no escapes, quotes alternately open and close
    raw_bytes = np.frombuffer(raw, np.uint8)
    translated_bytes = np.frombuffer(raw.translate(PUNCTUATION_TABLE), np.uint8)
    is_quoted = np.logical_xor.accumulate(raw_bytes == ord(quotes[0]))
    # A branch-free np.where(is_quoted, raw_bytes, translated_bytes).
    merged_bytes = translated_bytes + (raw_bytes - translated_bytes) * is_quoted
    return merged_bytes.tobytes().translate(None, b"\0")


def _translate_punctuation(text: str) -> bytes:
    return text.encode().translate(PUNCTUATION_TABLE, SPACES)


def _find_token_bounds(encoded: bytes) -> tuple[IntegerArray, IntegerArray, NDArray[np.bool_]]:
    """Return the start and end offsets of the tokens, and a mask of the predicate names."""
    characters = np.frombuffer(encoded, np.uint8)[:-8]
    ends = np.flatnonzero(characters <= ord(CLOSE))
    delimiters = characters[ends]
    is_open, is_close = delimiters == ord(OPEN), delimiters == ord(CLOSE)
    depth = np.cumsum(is_open.view(np.int8) - is_close.view(np.int8), dtype=np.int8)
    is_nested = depth + is_close > 1
    if is_nested.any():  # a compound argument is one token
        ends, is_open = ends[~is_nested], is_open[~is_nested]
    starts = np.zeros_like(ends)
    starts[1:] = ends[:-1] + 1 + is_open[1:]  # a name comes after a full stop too
    return starts, ends, is_open


def _intern_tokens(
    encoded: bytes, starts: IntegerArray, ends: IntegerArray
) -> tuple[IntegerArray, list[str]]:
    """Return an integer code per token, and the distinct tokens in order of first occurrence."""
    unaligned_words = np.ndarray(len(encoded) - 7, "<u8", encoded, strides=(1,))
    lengths = ends - starts
    widths = (lengths + 7) >> 3
    first_occurrences = np.empty(len(starts), np.int32)
    for width in np.flatnonzero(np.bincount(widths)):
        rows = np.flatnonzero(widths == width)
        words = unaligned_words[starts[rows] + 8 * np.arange(width)[:, None]]
        words[-1] &= LOW_BYTE_MASKS[lengths[rows] - 8 * (width - 1)]
        first_occurrences[rows] = rows[_find_first_duplicates(words)]
    is_first = first_occurrences == np.arange(len(first_occurrences), dtype=np.int32)
    bounds = zip(starts[is_first].tolist(), ends[is_first].tolist(), strict=True)
    codes = np.cumsum(is_first, dtype=np.int32) - 1
    return codes[first_occurrences], [encoded[start:end].decode() for start, end in bounds]


def _find_first_duplicates(words: NDArray[np.uint64], attempt: int = 0) -> IntegerArray:
    """Return the index of the first equal column for each column. Hash collisions are rehashed."""
    width, token_count = words.shape
    bits = token_count.bit_length()
    factors = np.full((attempt + width, 1), HASH_MULTIPLIER).cumprod(axis=0)[attempt:]
    slots = ((words * factors).sum(axis=0) >> np.uint64(64 - bits)).view(np.int64)
    table = np.empty(1 << bits, np.int32)
    table[slots[::-1]] = np.arange(token_count - 1, -1, -1, dtype=np.int32)
    first_occurrences = table[slots]
    collisions = np.flatnonzero((words.take(first_occurrences, axis=1) != words).any(axis=0))
    if len(collisions):
        first_occurrences[collisions] = collisions[
            _find_first_duplicates(words.take(collisions, axis=1), attempt + 1)
        ]
    return first_occurrences


def _parse_constants(tokens: list[str]) -> list[Term]:
    try:
        return list(map(int, tokens))
    except ValueError:
        return [
            token if token >= "a" and OPEN not in token else _parse_term(token) for token in tokens
        ]


def _parse_term(token: str) -> Term:
    if token.isdigit():
        return int(token)
    if token[0] in "'\"":
        return unquote(token)
    name, opening_bracket, arguments_text = token.partition(OPEN)
    if not opening_bracket:
        return name if name >= "a" else parse_number(name)
    args = [_parse_term(arg) for arg in arguments_text[:-1].split(COMMA) if arg]
    return Struct(name, tuple(args)) if name else make_list(args)
