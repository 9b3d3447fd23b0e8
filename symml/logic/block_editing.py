"""Parsing and naming single rules for an existing classifier or scorecard."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import count

from symml.logic.classifiers import OTHERWISE, ClassifierBlock, Rule
from symml.logic.database_attributes import AggregateDeclaration
from symml.logic.parser import parse_program
from symml.logic.program import Program
from symml.logic.scorecards import ScorecardBlock

INPUT_FILE_NAME = "<typed>"


def parse_block_items[B: ClassifierBlock](
    block: B, *items: object, aggregates: Sequence[AggregateDeclaration] = ()
) -> B:
    """Return a block that has the declarations of `block`, and the texts of `items`."""
    attributes = [replace(attribute, definition=None) for attribute in block.attributes]
    declarations = " ".join(map(str, filter(None, [block.target, *attributes])))
    preamble = " ".join(map(str, aggregates))
    source = f"{preamble} {block.keyword} c {{ {declarations}\n{'\n'.join(map(str, items))} }}"
    return parse_program(source, INPUT_FILE_NAME).find(type(block))[0]


def parse_rule(block: ClassifierBlock, text: str, program: Program) -> Rule:
    """Return the rule `text`, checked against the declarations of `block` and `program`."""
    aggregates = program.find(AggregateDeclaration)
    if isinstance(block, ScorecardBlock):
        return parse_block_items(block, text, block.outcome, aggregates=aggregates).rules[-1]
    otherwise_rule = "" if text.startswith(OTHERWISE) else block.rules[-1]
    return parse_block_items(block, text, otherwise_rule, aggregates=aggregates).rules[0]


def choose_rule_name(prefix: str, used_names: Collection[str]) -> str:
    """Return an unused name that is `prefix` and a number.

    >>> choose_rule_name("r", ["r1", "r3", "otherwise"])
    'r4'
    """
    candidates = (f"{prefix}{number}" for number in count(len(used_names)))
    return next(name for name in candidates if name not in used_names)
