"""The checksum that detects whether a classifier's rules were edited after they were counted."""

import zlib
from collections.abc import Iterable

from symml.logic.classifiers import ClassifierBlock, Condition, Rule, Test
from symml.logic.schema import normalize_number
from symml.logic.scorecards import Slope
from symml.logic.syntax.literals import format_constant
from symml.logic.syntax.term_printer import AND, format_condition
from symml.logic.terms import Constant


def compute_checksum(rules: Iterable[Rule]) -> str:
    """Return eight hex digits that depend only on the rules' bodies, labels and order.

    Saved files contain the checksum, so its input cannot change without a new format version.
    """
    rules = list(rules)
    # A tree's rules share condition objects, so each is formatted once.
    distinct_conditions = {id(condition): condition for rule in rules for condition in rule.body}
    texts = {key: _format_condition(condition) for key, condition in distinct_conditions.items()}
    lines = (
        AND.join([*(texts[id(condition)] for condition in rule.body), _format_value(rule.label)])
        for rule in rules
    )
    return f"{zlib.crc32('\n'.join(lines).encode()):08x}"


def is_stale(block: ClassifierBlock) -> bool:
    """Return whether the rules were edited after their counts were recorded."""
    return block.evidence is not None and block.evidence.checksum != compute_checksum(block.rules)


def _format_condition(condition: Condition) -> str:
    if isinstance(condition, Slope) or not isinstance(condition, Test):
        return format_condition(condition, AND)
    values = ",".join(sorted(map(_format_value, condition.values)))
    prefix = "not " if condition.negated else ""
    return f"{prefix}{format_constant(condition.attribute)} {condition.op} {values}"


def _format_value(value: Constant) -> str:
    return format_constant(normalize_number(value) if isinstance(value, float) else value)
