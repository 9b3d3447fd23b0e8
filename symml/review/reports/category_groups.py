"""Names for the long sets of categories that several rules test, so that each is listed once."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from symml.logic.classifiers import Rule, Test
from symml.logic.terms import Constant

MAX_INLINE_VALUES, MAX_INLINE_LENGTH = 4, 30


@dataclass(frozen=True)
class CategoryGroup:
    name: str
    attribute: str
    values: tuple[Constant, ...]


def _is_long(values: tuple[Constant, ...]) -> bool:
    return len(values) > MAX_INLINE_VALUES or len("".join(map(str, values))) > MAX_INLINE_LENGTH


def find_category_groups(rules: Iterable[Rule]) -> list[CategoryGroup]:
    """Return the long sets of values that `rules` test more than once."""
    use_counts = Counter(
        (test.attribute, test.values)
        for rule in rules
        for test in rule.body
        if isinstance(test, Test) and not test.comparison and len(test.values) > 2
    )
    repeated_sets = [
        key for key, use_count in use_counts.items() if use_count > 1 and _is_long(key[1])
    ]
    return [CategoryGroup(f"group {number}", *key) for number, key in enumerate(repeated_sets, 1)]
