"""Parse and format number and symbol literals."""

import math
import re
from functools import lru_cache
from numbers import Integral

from symml.logic.terms import Constant

QUOTES = "'\"‘’“”„"
ESCAPES = dict(zip("abfnrtves0\\'\"`\n", [*"\a\b\f\n\r\t\v\x1b \0\\'\"`", ""], strict=True))
ESCAPE_SEQUENCES = {"\n": "\\n", "\t": "\\t", "\r": "\\r", "\\": "\\\\"}
NON_FINITE_LITERALS = {"inf": "1.0Inf", "-inf": "-1.0Inf", "nan": "1.5NaN"}  # as in SWI-Prolog
MAX_INT_DIGITS = 600  # Python may be configured to reject longer integers in `int` and `str`
ESCAPE_PATTERN = (
    r"\\(?:(x[0-9a-fA-F]+|[0-7]+)\\|[uU]((?<=u)[0-9a-fA-F]{4}|[0-9a-fA-F]{8})|(.))|''|\"\""
)
UNQUOTED_NAME = re.compile(r"[^\W\d_]\w*")
RESERVED_SYMBOLS = ("not", "missing")  # the only keywords that are valid in a symbol's position


def is_variable(word: str) -> bool:
    """Return whether `word` starts with an underscore or a capital letter."""
    return word[0] == "_" or word[0].istitle()


def parse_number(text: str) -> int | float:
    """Return the value of a number token. Integers are exact at any size."""
    if "'" in text:  # a character's code, as in 0'a
        sign, _, character = text.partition("0'")
        symbol = unquote(f"'{character}'")
        if len(symbol) != 1:
            raise ValueError(f"{text} is not a character")
        return -ord(symbol) if sign else ord(symbol)
    if "x" in text or "o" in text or "b" in text:
        return int(text, 0)
    if text.lstrip("-").isdigit():
        return -_parse_digits(text[1:]) if text[0] == "-" else _parse_digits(text)
    if text.endswith(("Inf", "NaN")):
        return float(re.sub(r"[0-9.]", "", text))
    if math.isinf(value := float(text)):
        raise ValueError("this number is too large for a float")
    return value


def _parse_digits(digits: str) -> int:
    if len(digits) < MAX_INT_DIGITS:
        return int(digits)
    low_length = len(digits) // 2
    high, low = _parse_digits(digits[:-low_length]), _parse_digits(digits[-low_length:])
    return high * 10**low_length + low


def unquote(text: str) -> str:
    r"""Return the symbol of a quoted token, decoding Prolog's escape sequences.

    >>> unquote(r"'it''s \x41\ \\'")
    "it's A \\"
    """

    def decode_escape(match: re.Match[str]) -> str:
        code, unicode, letter = match.groups()
        if letter and letter not in ESCAPES:
            raise ValueError(f"\\{letter} is not an escape")
        if code or unicode:
            code_point = int(code, 8) if code and code[0] != "x" else int(unicode or code[1:], 16)
            if code_point > 0x10FFFF:
                raise ValueError(f"{match[0]} is not a character")
            return chr(code_point)
        if letter:
            return ESCAPES[letter]
        return text[0] if match[0][0] == text[0] else match[0]

    inner = text[1:-1]
    if "\\" not in inner and text[0] not in inner:
        return inner
    return re.sub(ESCAPE_PATTERN, decode_escape, inner, flags=re.DOTALL)


def format_constant(value: Constant) -> str:
    """Return the source text of a symbol, number, boolean or numpy scalar."""
    if isinstance(value, str):
        return format_symbol(value)
    if isinstance(value, float):
        text = float.__repr__(value)
        return NON_FINITE_LITERALS.get(text, text)
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, Integral | int):
        return format_integer(int(value))
    return format_constant(value.item())


def format_integer(integer: int) -> str:
    """Return the digits of `integer`. Halving a long one takes less than quadratic time."""
    if integer.bit_length() < 3 * MAX_INT_DIGITS:  # a digit is over 3 bits
        return str(integer)
    low_length = integer.bit_length() // 7
    high, low = map(format_integer, divmod(abs(integer), 10**low_length))
    return "-" * (integer < 0) + high + low.zfill(low_length)


@lru_cache(maxsize=65536)
def format_symbol(symbol: str) -> str:
    """Return `symbol`, in single quotes if it needs them."""
    is_unquoted = (
        UNQUOTED_NAME.fullmatch(symbol)
        and not is_variable(symbol)
        and symbol not in RESERVED_SYMBOLS
    )
    return str(symbol) if is_unquoted else quote(symbol, "'")


def quote(text: str, mark: str = '"') -> str:
    """Return `text` enclosed in `mark`, with non-printable characters escaped."""
    if not text.isprintable() or "\\" in text:
        text = "".join(
            ESCAPE_SEQUENCES.get(
                character, character if character.isprintable() else f"\\x{ord(character):x}\\"
            )
            for character in text
        )
    return mark + text.replace(mark, "\\" + mark) + mark
