"""Word tokenization, for text columns and the `word_count` built-in."""

import re
from collections import Counter
from functools import lru_cache

WORD_PATTERN = re.compile(r"(?:[^\W\d_]+[\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0963]*)+")


def tokenize_words(text: str) -> list[str]:
    """Return the runs of letters in `text`, in lowercase.

    >>> tokenize_words("U.S. Wheat: 1,200 tonnes")
    ['u', 's', 'wheat', 'tonnes']
    """
    lowercase = text.lower()
    return (
        re.findall("[a-z]+", lowercase) if lowercase.isascii() else WORD_PATTERN.findall(lowercase)
    )


@lru_cache(maxsize=4096)
def count_tokens(text: str) -> Counter[str]:
    """Return the count of each word in `text`. The result is cached, so do not modify it."""
    return Counter(tokenize_words(text))
