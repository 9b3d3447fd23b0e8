"""Pinned rules: rules from a model file that stay unchanged in a learned list or scorecard."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import count

import numpy as np

from symml.errors import ModelError, Span, suggest_name
from symml.files import PathLike
from symml.logic.classifiers import ClassifierBlock, Condition, Rule, Test
from symml.logic.clauses import Clause
from symml.logic.program import FactFile, Facts, Program, Statement, Template
from symml.logic.schema import Attribute
from symml.logic.sources import read_program
from symml.models.classifier import Classifier
from symml.models.labels import align_labels, to_constant, to_label_array
lazy from symml.models.scorecard import ScorecardModel


def list_pinned_names(path: PathLike | None, pin: Collection[str]) -> list[str]:
    """Return the parameter `pin`, which may be one name, as a list. It needs the file `path`."""
    if pin and not path:
        raise ModelError("pin names rules, but not their file", fix='add pinned="FILE"')
    return list(map(str, pin if isinstance(pin, list | tuple | set) else [pin]))


def read_pinned_list(
    path: PathLike, pinned_names: Collection[str], schema: Sequence[Attribute], classes: np.ndarray
) -> tuple[Classifier, np.ndarray]:
    """Return the classifier at `path` reduced to `pinned_names`, and the combined classes.

    Empty `pinned_names` selects all rules. The classes are `classes` plus those of the rules.
    """
    classifier = Classifier(read_program(path))
    rules = _select_rules(classifier.rules_[:-1], pinned_names, path)
    rules = _adapt_rules(rules, classifier.schema_, schema, path)
    all_classes, codes = align_labels(
        to_label_array([rule.label for rule in rules], classifier.block.target), classes
    )
    rules = [
        replace(rule, label=to_constant(all_classes[code]))
        for rule, code in zip(rules, codes, strict=True)
    ]
    block = ClassifierBlock(classifier.block.name, tuple(schema), (*rules, classifier.rules_[-1]))
    return Classifier(Program((*extract_background(classifier.program), block))), all_classes


def read_pinned_scorecard(
    path: PathLike, pinned_names: Collection[str], schema: Sequence[Attribute]
) -> ScorecardModel:
    """Return the scorecard at `path` reduced to `pinned_names`, or all rules, and starting at 0."""
    model = ScorecardModel(read_program(path))
    start, *rules = model.rules_
    rules = _adapt_rules(_select_rules(rules, pinned_names, path), model.schema_, schema, path)
    block = replace(
        model.block, attributes=tuple(schema), rules=(replace(start, label=0), *rules), target=None
    )
    return ScorecardModel(Program((*extract_background(model.program), block)))


def _select_rules[R: Rule](
    rules: Sequence[R], pinned_names: Collection[str], path: PathLike
) -> list[R]:
    rule_names = [rule.name for rule in rules]
    for name in pinned_names:
        if name not in rule_names:
            fix = suggest_name(name, rule_names) or f"its rules are {', '.join(rule_names)}"
            raise ModelError(f"there is no rule {name} to pin", Span(str(path)), fix)
    return [rule for rule in rules if not pinned_names or rule.name in pinned_names]


def _adapt_rules[R: Rule](
    rules: Sequence[R],
    file_schema: Sequence[Attribute],
    schema: Sequence[Attribute],
    path: PathLike,
) -> list[R]:
    """Return `rules` without counts, and with the names that `schema` gives to their columns."""
    attributes_by_column = {attribute.column: attribute for attribute in schema}
    tested_names = collect_tested_names(rules)
    name_mapping = {}
    for attribute in file_schema:
        column = attributes_by_column.get(attribute.column, attribute)
        name_mapping[attribute.name] = column.name
        if attribute.name in tested_names and column.kind != attribute.kind:
            message = (
                f"a pinned rule treats {attribute.column} as a {attribute.kind}, "
                f"but it is a {column.kind}"
            )
            raise ModelError(message, Span(str(path)), "correct the rule, or do not pin it")
    return [
        replace(rule, body=_rename_attributes(rule.body, name_mapping), counts=()) for rule in rules
    ]


def collect_tested_names(rules: Sequence[Rule]) -> set[str]:
    """Return the names of the attributes that `rules` test."""
    return {test.attribute for rule in rules for test in rule.body if isinstance(test, Test)}


def extract_background(program: Program) -> list[Statement]:
    """Return the statements of `program` on which its rules may depend."""
    statement_types = (Clause, Facts, FactFile, Template)
    return [
        statement for statement in program.find(object) if isinstance(statement, statement_types)
    ]


def iter_unused_names(prefix: str, pinned_rules: Sequence[Rule]) -> Iterator[str]:
    """Yield `prefix` followed by 1, 2 and so on, omitting the names of `pinned_rules`."""
    used_names = {rule.name for rule in pinned_rules}
    return (name for number in count(1) if (name := f"{prefix}{number}") not in used_names)


def append_learned_rules(pinned_rules: Sequence[Rule], learned_rules: Sequence[Rule]) -> list[Rule]:
    """Return `pinned_rules` followed by the list `learned_rules`, renamed to avoid collisions."""
    unused_names = iter_unused_names("r", pinned_rules)
    return [
        *pinned_rules,
        *(replace(rule, name=next(unused_names)) for rule in learned_rules[:-1]),
        learned_rules[-1],
    ]


def _rename_attributes(
    body: Sequence[Condition], name_mapping: dict[str, str]
) -> tuple[Condition, ...]:
    return tuple(
        replace(condition, attribute=name_mapping.get(condition.attribute, condition.attribute))
        if isinstance(condition, Test)
        else condition
        for condition in body
    )
