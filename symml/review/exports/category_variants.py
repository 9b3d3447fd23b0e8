"""The spellings that symml reads as each category, for exports that must match the same ones.

A listed category matches itself. Other text is trimmed, and is then a listed category, a missing
value marker, or the one category with the same key: the text without case, spaces or underscores.
"""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from symml.data.inference.number_parser import (
    AMBIGUOUS_MISSING_MARKERS,
    MISSING_MARKERS,
    normalize_name,
)
from symml.data.inference.schema_matching import index_by_unique_key

MISSING_WORDS = tuple(sorted(MISSING_MARKERS | AMBIGUOUS_MISSING_MARKERS))


@dataclass(frozen=True)
class CategoryVariants:
    """The normalized keys of each category, and the missing value markers of the attribute.

    A category whose key is ambiguous has no entry in `keys`, and matches only exactly.
    """

    keys: dict[str, list[str]]
    missing_words: list[str]


def add_decomposed_forms(texts: Sequence[str]) -> list[str]:
    """Return `texts` and their NFD forms, for consumers that cannot normalize Unicode."""
    return list(dict.fromkeys([*texts, *(unicodedata.normalize("NFD", text) for text in texts)]))


@lru_cache(maxsize=256)
def compute_category_variants(categories: tuple[str, ...]) -> CategoryVariants:
    """Return the spellings for an attribute that lists `categories`.

    >>> compute_category_variants(("New York", "AA", "Aa", "7")).keys
    {'New York': ['newyork', 'newyork.'], '7': ['7', '7.', '7.0', '7.00']}
    """
    category_by_key = index_by_unique_key(categories, normalize_name)
    category_set = set(categories)
    keys = {}
    for key, category in category_by_key.items():
        suffixes = [".", ".0", ".00"] if re.fullmatch(r"-?\d+", key) else ["."]
        keys[category] = [
            key,
            *(key + suffix for suffix in suffixes if key + suffix not in category_by_key),
        ]
    ambiguous_keys = {normalize_name(category) for category in category_set - keys.keys()}
    keys = {
        category: add_decomposed_forms([key for key in category_keys if key not in ambiguous_keys])
        for category, category_keys in keys.items()
    }
    words = MISSING_WORDS if categories else sorted({*MISSING_MARKERS, "NA"})
    return CategoryVariants(keys, [word for word in words if word not in category_set])
