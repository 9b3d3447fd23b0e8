"""Conversion between association models and knowledge base text.

    :- set(baskets, 5).
    expects(B, r1, butter) :- item(B, bread).
    breaks(B, Rule) :- expects(B, Rule, Item), not item(B, Item).
    itemset([bread, butter], 3).

Counts are stored per itemset, never per rule, so an edited rule has correct measures or none.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any
lazy from graphlib import CycleError, TopologicalSorter

import numpy as np

from symml.data.transactions.table_format import TransactionLayout
from symml.errors import ModelError
from symml.logic.clauses import Atom, Clause
from symml.logic.facts import iter_ground_facts
from symml.logic.program import FORMAT_VERSION, Directive, Program
from symml.logic.schema import Attribute
from symml.logic.syntax.literals import format_constant
from symml.logic.terms import Constant, Term, Var, split_list
from symml.models.associations.collections import (
    AssociationRules,
    ItemsetBlock,
    Itemsets,
    RuleBlock,
)
from symml.models.associations.items import ITEM_PREDICATE, ItemDefinitions, to_item_constant
from symml.progress import track_progress

EXPECTS_PREDICATE = "expects"
ITEMSET_PREDICATE = "itemset"
COUNTED_PREDICATE = "counted"
COLUMN_PREDICATE = "mined_column"
UNIT_PREDICATE = "mined_unit"
BREAKS_CLAUSE = (
    f"breaks(B, Rule) :- {EXPECTS_PREDICATE}(B, Rule, Item), not {ITEM_PREDICATE}(B, Item)."
)

type RuleSides = tuple[list[Term], list[Term]]


def format_associations(
    itemsets: Itemsets, rules: AssociationRules, item_definitions: ItemDefinitions
) -> str:
    """Format the model as knowledge base text."""
    layout = item_definitions.layout
    metadata = {
        "baskets": itemsets.n_baskets,
        "layout": None if layout.name == "auto" else layout.name,
        "transaction": layout.transaction,
        "item": layout.item,
        "mined_by": layout.target,
    }
    columns = (
        (attribute.name, attribute.column, attribute.kind) for attribute in item_definitions.schema
    )
    sections = [
        [f"format {FORMAT_VERSION}."],
        [f":- set({name}, {_format_item(value)})." for name, value in metadata.items() if value],
        [f":- dynamic {ITEM_PREDICATE}/2, {EXPECTS_PREDICATE}/3."],
        list(_iter_rule_lines(rules)),
        [BREAKS_CLAUSE],
        list(map(str, item_definitions.clauses)),
        [f"{COLUMN_PREDICATE}({', '.join(map(_format_item, column))})." for column in columns],
        [
            f"{UNIT_PREDICATE}({_format_item(attribute.name)}, {_format_item(attribute.unit)})."
            for attribute in item_definitions.schema
            if attribute.unit
        ],
        [
            f"{ITEMSET_PREDICATE}({_format_item_list(itemset.items)}, {itemset.count})."
            for itemset in itemsets
        ],
        list(_iter_count_lines(itemsets, rules)),
    ]
    return "\n\n".join("\n".join(lines) for lines in sections if lines) + "\n"


@lru_cache(maxsize=2**16, typed=True)
def _format_item(item: Hashable) -> str:
    return format_constant(to_item_constant(item))


def _format_item_list(items: Iterable[Hashable]) -> str:
    return f"[{', '.join(map(_format_item, items))}]"


def _iter_rule_lines(rules: AssociationRules) -> Iterator[str]:
    for rule in track_progress(rules, "writing rules"):
        body = ", ".join(f"{ITEM_PREDICATE}(B, {_format_item(item)})" for item in rule.antecedent)
        line_suffix = f"{body}.  % {rule.measures_text}"
        for item in rule.consequent:
            yield f"{EXPECTS_PREDICATE}(B, {rule.name}, {_format_item(item)}) :- {line_suffix}"


def _iter_count_lines(itemsets: Itemsets, rules: AssociationRules) -> Iterator[str]:
    """Yield a `counted` fact for each itemset that `rules` need and `itemsets` lacks."""
    written_itemsets = {tuple(row) for block in itemsets.blocks for row in block.items.tolist()}
    for antecedent, consequent, counts in rules.blocks:
        sides = np.sort(np.hstack([antecedent, consequent])), antecedent, consequent
        for item_lists, column in zip(sides, counts.T, strict=True):
            for codes, count in zip(map(tuple, item_lists.tolist()), column.tolist(), strict=True):
                if codes not in written_itemsets:
                    written_itemsets.add(codes)
                    item_list = _format_item_list(rules.vocabulary[code] for code in codes)
                    yield f"{COUNTED_PREDICATE}({item_list}, {count})."


def read_associations(program: Program) -> tuple[Itemsets, AssociationRules, ItemDefinitions]:
    """Read the model that `format_associations` wrote, which users may have edited."""
    directives = (
        directive
        for directive in program.find(Directive)
        if directive.name == "set" and len(directive.args) == 2
    )
    metadata: dict[Any, Any] = {directive.args[0]: directive.args[1] for directive in directives}
    facts = defaultdict(list)
    if not isinstance(basket_count := metadata["baskets"], int) or basket_count < 1:
        raise ModelError(
            f"there cannot be {basket_count} baskets", fix="write `:- set(baskets, 100).`"
        )
    for fact in iter_ground_facts(program):
        facts[fact.predicate].append(fact)
    itemset_counts, auxiliary_counts = (
        list(map(_parse_count_fact, facts[name, 2]))
        for name in (ITEMSET_PREDICATE, COUNTED_PREDICATE)
    )
    clauses = [clause for clause in program.find(Clause) if clause.body]
    sides = _parse_rule_sides(
        [clause for clause in clauses if clause.head.predicate == (EXPECTS_PREDICATE, 3)]
    )
    item_lists = [items for items, _ in itemset_counts] + [
        side for rule_sides in sides.values() for side in rule_sides
    ]
    vocabulary = _build_vocabulary(item_lists)
    counts = {frozenset(items): count for items, count in itemset_counts + auxiliary_counts}
    columns = [tuple(map(str, fact.args)) for fact in facts[COLUMN_PREDICATE, 3]]
    units = {str(fact.args[0]): str(fact.args[1]) for fact in facts[UNIT_PREDICATE, 2]}
    item_definitions = ItemDefinitions(
        [clause for clause in clauses if clause.head.predicate == (ITEM_PREDICATE, 2)],
        tuple(
            Attribute(name, attribute_type, label=label, unit=units.get(name, ""))
            for name, label, attribute_type in columns
        ),
        TransactionLayout(
            metadata.get("layout", "auto"), *map(metadata.get, ("transaction", "item", "mined_by"))
        ),
    )
    return (
        _build_itemsets(itemset_counts, vocabulary, basket_count),
        _build_rules(sides, counts, vocabulary, basket_count),
        item_definitions,
    )


def _parse_count_fact(fact: Atom) -> tuple[list[Term], int]:
    items, count = split_list(fact.args[0])[0], fact.args[1]
    if not items or not isinstance(count, int):
        fix = f"write it as `{fact.name}([bread, milk], 3).`"
        raise ModelError(f"{fact} is not a list of items and a count", fact.span, fix)
    return items, count


def _build_vocabulary(item_lists: Sequence[list[Term]]) -> dict[Term, int]:
    """Assign item codes in an order consistent with every list in `item_lists`, if one exists."""
    predecessors: dict[Term, dict[Term, None]] = {}
    for items in item_lists:
        for i, item in enumerate(items):
            predecessors.setdefault(item, {}).update(dict.fromkeys(items[i - 1 : i]))
    try:
        order = list(TopologicalSorter(predecessors).static_order())
    except CycleError:
        order = list(predecessors)
    return {item: code for code, item in enumerate(order)}


def _parse_rule_sides(clauses: Sequence[Clause]) -> dict[str, RuleSides]:
    sides: dict[str, RuleSides] = {}
    for clause in clauses:
        basket, name, item = clause.head.args
        goals = [
            goal
            for goal in clause.body
            if isinstance(goal, Atom) and goal.predicate == (ITEM_PREDICATE, 2)
        ]
        body_items = list(dict.fromkeys(goal.args[1] for goal in goals if goal.args[0] == basket))
        is_ground = all(isinstance(term, Constant) for term in (name, item, *body_items))
        if not (is_ground and isinstance(basket, Var) and len(body_items) == len(clause.body)):
            example_body = f"{ITEM_PREDICATE}(B, bread), {ITEM_PREDICATE}(B, jam)"
            fix = f"write it as `{EXPECTS_PREDICATE}(B, r1, milk) :- {example_body}.`"
            raise ModelError("this is not an association rule", clause.span, fix)
        antecedent, consequent = sides.setdefault(str(name), (body_items, []))
        if set(antecedent) != set(body_items):
            cause = f"the clauses of rule {name} have different conditions"
            raise ModelError(cause, clause.span, "edit them alike, or give this one its own name")
        consequent.append(item)
    return sides


def _encode_itemsets(item_lists: Iterable[list[Term]], vocabulary: dict[Term, int]) -> np.ndarray:
    return np.sort([[vocabulary[item] for item in items] for items in item_lists])


def _build_itemsets(
    itemset_counts: list[tuple[list[Term], int]], vocabulary: dict[Term, int], basket_count: int
) -> Itemsets:
    itemsets_by_length = defaultdict(list)
    for items, count in itemset_counts:
        itemsets_by_length[len(items)].append((items, count))
    columns = (zip(*pairs, strict=True) for pairs in itemsets_by_length.values())
    blocks = [
        ItemsetBlock(_encode_itemsets(item_lists, vocabulary), np.array(counts))
        for item_lists, counts in columns
    ]
    return Itemsets.from_blocks(list(vocabulary), basket_count, blocks)


def _build_rules(
    sides: dict[str, RuleSides],
    counts: dict[frozenset[Term], int],
    vocabulary: dict[Term, int],
    basket_count: int,
) -> AssociationRules:
    """Build the rules in `sides`, preserving their order in the file."""
    names_by_shape, blocks = defaultdict(list), []
    for name, (antecedent, consequent) in sides.items():
        names_by_shape[len(antecedent), len(consequent)].append(name)
    for names in names_by_shape.values():
        pairs = [sides[name] for name in names]
        count_rows = [
            [
                counts.get(frozenset(items), 0)
                for items in (antecedent + consequent, antecedent, consequent)
            ]
            for antecedent, consequent in pairs
        ]
        codes = (_encode_itemsets(side, vocabulary) for side in zip(*pairs, strict=True))
        blocks.append(RuleBlock(next(codes), next(codes), np.array(count_rows)))
    names_in_block_order = [name for names in names_by_shape.values() for name in names]
    index_by_name = {name: index for index, name in enumerate(names_in_block_order)}
    rules = AssociationRules(list(vocabulary), basket_count, blocks, list(index_by_name))
    rules.order = np.array([index_by_name[name] for name in sides], np.intp)
    return rules
