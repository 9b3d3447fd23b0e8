"""Word signatures: the symbols that a tagger substitutes for out-of-vocabulary words."""

import re
from collections.abc import Mapping

UNSEEN = "<unseen>"
MAX_SUFFIX_LENGTH = 4
MAX_MATCHED_LENGTH = 100
WORD_SHAPES = {
    "web": r".*(?:@\w|://|www\.|\.com\b).*",
    "9": r"\W*\d[\d\W]*",
    "a9": r".*\d.*",
    "!": r"[\W_]+",
}
_WORD_SHAPE_PATTERN = re.compile("|".join(f"({pattern})" for pattern in WORD_SHAPES.values()))


def build_word_signatures(word: str) -> list[str]:
    """Return the signatures of `word`, from the most general to the most specific.

    >>> build_word_signatures("Going")
    ['<unseen>', '<unseen Aa>', '<unseen Aa -g>', '<unseen Aa -ng>', '<unseen Aa -ing>']
    """
    if match := _WORD_SHAPE_PATTERN.fullmatch(word[:MAX_MATCHED_LENGTH]):
        return [UNSEEN, f"<unseen {[*WORD_SHAPES][(match.lastindex or 1) - 1]}>"]
    if word.isupper():
        shape = "AA"
    elif word[:1].isupper():
        shape = "Aa"
    else:
        shape = "a"
    suffixes = (word[-k:].lower() for k in range(1, min(MAX_SUFFIX_LENGTH, len(word) - 2) + 1))
    return [UNSEEN, f"<unseen {shape}>", *(f"<unseen {shape} -{suffix}>" for suffix in suffixes)]


def find_symbol_index(word: str, symbol_indices: Mapping[str, int]) -> int:
    """Return the index of `word` in `symbol_indices`, or -1 if it is unknown.

    A model with signatures falls back to the lowercase word, then to its most specific signature.
    """
    if word in symbol_indices or UNSEEN not in symbol_indices:
        return symbol_indices.get(word, -1)
    return next(
        symbol_indices[name]
        for name in (word.lower(), *build_word_signatures(word)[::-1])
        if name in symbol_indices
    )
