"""Formatting of rules and conditions as English text."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from operator import ge, gt, le, lt

from symml.engine.standard_library import is_built_in
from symml.logic.aggregate_text import describe_definition
from symml.logic.classifiers import OTHERWISE, THIS, Condition, Rule, Test
from symml.logic.clauses import Aggregate, Atom, Compare, Not, Or
from symml.logic.program import Template
from symml.logic.schema import DATE, Attribute, normalize_number
from symml.logic.scorecards import Slope
from symml.logic.syntax.term_printer import format_term, format_terms
from symml.logic.terms import Constant, Term, Var
from symml.logic.unification import match
from symml.models.block_model import BlockModel
from symml.models.protocol import (
    AssociationModel,
    DecisionRule,
    HasProgram,
    Model,
    RuleSetModel,
    get_schema,
)
from symml.review.reports.category_groups import CategoryGroup, find_category_groups
from symml.review.reports.document import format_number
from symml.review.reports.predicate_phrases import (
    ANONYMOUS_TEXT,
    BUILT_IN_PHRASES,
    format_atom_sentence,
)

MAX_LISTED_MISSING_COLUMNS = 3
OPERATOR_PHRASES = {  # the phrase of each operator, and of its negation on non-missing values
    "=": ("is", "is not"),
    "!=": ("is not", "is"),
    "<": ("is below", "is at least"),
    "<=": ("is at most", "is above"),
    ">": ("is above", "is at most"),
    ">=": ("is at least", "is below"),
    "in": ("is one of", "is none of"),
}
OTHER_PHRASES = {"==": "is", "=:=": "equals", "\\==": "is not", "=\\=": "does not equal"}
ORDER_COMPARISONS = {"<": lt, "<=": le, ">": gt, ">=": ge}
DATE_PHRASES = {
    "is below": "is before",
    "is at most": "is on or before",
    "is above": "is after",
    "is at least": "is on or after",
}
CONNECTIVES = frozenset(["and", "or", "not", "missing", "known"])
AGGREGATE_PHRASES = {
    "count": "number",
    "sum": "total",
    "min": "least",
    "max": "greatest",
    "mean": "mean",
    "list": "list",
    "argmin": "item with the least",
    "argmax": "item with the greatest",
}


class RuleVerbalizer:
    """Formats conditions in English, using column headers and the program's `explain` templates.

    >>> RuleVerbalizer().format_condition(Test("age", ">", (30,), negated=True))
    'age is at most 30 (or missing)'
    """

    def __init__(
        self,
        schema: Sequence[Attribute] = (),
        templates: Sequence[Template] = (),
        groups: Sequence[CategoryGroup] = (),
    ) -> None:
        self.attributes = {attribute.name: attribute for attribute in schema}
        self.templates = templates
        self.groups = groups

    @classmethod
    def from_model(cls, model: HasProgram, uses_groups: bool = False) -> RuleVerbalizer:
        """With `uses_groups`, repeated sets are named, so the caller must list `groups`."""
        declared = model.block.attributes if isinstance(model, BlockModel) else ()
        rules = model.rules_ if uses_groups and isinstance(model, BlockModel) else ()
        schema = (*declared, *get_schema(model))
        return cls(schema, model.program.find(Template), find_category_groups(rules))

    def format_rule_conditions(self, rule: DecisionRule) -> list[str]:
        """Return the text of each condition of a classifier's or a theory's `rule`."""
        if rule.name == OTHERWISE:
            return ["no other rule holds"]
        return list(
            map(self.format_condition, rule.body if isinstance(rule, Rule) else rule.conditions)
        )

    def format_body(self, body: Sequence[Condition]) -> str:
        return " and ".join(map(self.format_condition, body)) or "always"

    def format_condition(self, condition: Condition) -> str:
        match condition:
            case Test():
                column_name = self.get_column_name(condition.attribute)
                return f"{column_name} {self.format_constraint(condition)}"
            case Atom():
                return self._format_atom(condition)
            case Not(body=[Atom() as atom]):
                return self._format_atom(atom, negated=True)
            case Not(body=[Compare(op=op) as comparison]) if op in ORDER_COMPARISONS:
                phrase = OPERATOR_PHRASES[op][0].replace("is", "is not")
                return _format_comparison(comparison, phrase)
            case Not():
                return f"it is false that ({self.format_body(condition.body)})"
            case Or():
                return f"({' or '.join(map(self.format_body, condition.branches))})"
            case Aggregate():
                phrase = AGGREGATE_PHRASES[condition.function]
                return (
                    f"{format_term(condition.result)} is the {phrase} of "
                    f"{format_terms(condition.terms)} "
                    f"for which ({self.format_body(condition.body)})"
                )
            case Compare():
                phrase = OPERATOR_PHRASES.get(condition.op, (condition.op,))[0]
                return _format_comparison(condition, OTHER_PHRASES.get(phrase, phrase))

    def get_column_name(self, name: str) -> str:
        """Return the header of attribute `name`, or the description of its aggregate."""
        attribute = self.attributes.get(name) or Attribute(name, "")
        if definition := attribute.definition:
            text = describe_definition(definition)
            return f"({text})" if definition.aggregate.conditions else text
        return attribute.column

    def format_constraint(self, test: Test) -> str:
        """Return the words for `test` that follow the name of its column."""
        test = test.get_written_form()
        attribute = self.attributes.get(test.attribute) or Attribute(test.attribute, "")
        if isinstance(test, Slope):
            return "on the scale from {} to {}".format(*test.get_written_values())
        if test.op == "missing":
            return f"is {'known' if test.negated else 'missing'}"
        phrase = OPERATOR_PHRASES[test.op][test.negated]
        phrase = DATE_PHRASES.get(phrase, phrase) if attribute.kind == DATE else phrase
        values = format_values(test.values)
        if attribute.is_flag and (flag_value := _find_flag_value(test)) is not None:
            phrase, values = "is", str(flag_value)
        for group in self.groups:
            if (group.attribute, group.values) == (test.attribute, test.values):
                phrase, values = "is not in" if test.negated else "is in", group.name
        return f"{phrase} {values} (or missing)" if test.negated else f"{phrase} {values}"

    def _format_atom(self, atom: Atom, negated: bool = False) -> str:
        prefix = "it is false that " if negated else ""
        for template in self.templates:
            if (bindings := match(template.head, atom)) is not None:
                return prefix + _fill_template(template.text, bindings)
        arguments = list(map(_format_argument, atom.args))
        if phrase := BUILT_IN_PHRASES.get(atom.predicate):
            return prefix + phrase.format(*arguments)
        if len(arguments) > 2 and is_built_in(atom.predicate):  # it has no subject
            return f"{prefix}{atom}"
        return format_atom_sentence(atom.predicate[0], arguments, negated)


def _format_comparison(comparison: Compare, phrase: str) -> str:
    return f"{format_term(comparison.left)} {phrase} {format_term(comparison.right)}"


def _format_argument(term: Term) -> str:
    if isinstance(term, Var):
        return ANONYMOUS_TEXT if term.is_anonymous else str(term)
    return "this case" if term == THIS else format_term(term)


def _find_flag_value(test: Test) -> int | None:
    """Return the one value, 0 or 1, that passes the comparison `test` on a flag."""
    if test.op not in ORDER_COMPARISONS or isinstance(threshold := test.values[0], str):
        return None
    compare = ORDER_COMPARISONS[test.op]
    passing_values = [value for value in (0, 1) if compare(value, threshold) != test.negated]
    return passing_values[0] if len(passing_values) == 1 else None


def _fill_template(text: str, bindings: Mapping[Var, Term]) -> str:
    """Replace each `{Variable}` in `text`. Variable names are retained, as they link conditions."""
    return re.sub(
        r"\{(\w+)\}",
        lambda placeholder: str(bindings.get(Var(placeholder[1]), placeholder[0])),
        text,
    )


def format_value(value: Constant) -> str:
    """Return `value` as text, quoted if it could be misread as part of the sentence."""
    if isinstance(value, float):
        return format_number(value, digit_count=None).replace(",", "")
    text = str(value)
    is_unambiguous = text and text == text.strip() and "," not in text
    return text if is_unambiguous and CONNECTIVES.isdisjoint(text.split()) else f"“{text}”"


def format_values(values: Iterable[Constant]) -> str:
    return ", ".join(map(format_value, values))


def format_counts(counts: Iterable[tuple[Constant, float]]) -> str:
    """Return class counts as text, rounded to three decimals.

    >>> format_counts([("yes", 1234567), ("no", 1 / 3)])
    'yes: 1234567, no: 0.333'
    """
    return ", ".join(f"{label}: {normalize_number(round(count, 3))}" for label, count in counts)


def format_row(row: Mapping[str, Constant | None]) -> str:
    """Return an example row as text. None values in `row` are described as missing."""
    cells = [f"{name} = {format_value(value)}" for name, value in row.items() if value is not None]
    missing_names = [name for name, value in row.items() if value is None]
    if len(missing_names) > MAX_LISTED_MISSING_COLUMNS:
        return ", ".join([*cells, "the rest missing" if cells else "every column missing"])
    return ", ".join([*cells, *(f"{name} missing" for name in missing_names)]) or "any row"


def iter_rule_descriptions(model: Model) -> Iterator[tuple[str, str]]:
    """Yield the name and the English conditions of each rule of `model`, if it has rules."""
    if isinstance(model, AssociationModel):
        yield from ((rule.name, " and ".join(map(str, rule.antecedent))) for rule in model.rules_)
    elif isinstance(model, RuleSetModel):
        verbalizer = RuleVerbalizer.from_model(model)
        for rule in model.rules_:
            yield rule.name, " and ".join(verbalizer.format_rule_conditions(rule)) or "always"
