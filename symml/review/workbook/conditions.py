"""Reading edited conditions, in the words of `RuleVerbalizer` or with the language's operators."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from symml.errors import DataError, suggest_name
from symml.logic.block_editing import parse_block_items
from symml.logic.classifiers import ClassifierBlock, Condition, Test
from symml.logic.schema import CATEGORY, NUMBER, Attribute, format_category
from symml.logic.scorecards import Slope
from symml.logic.syntax.literals import parse_number
from symml.logic.terms import Constant
from symml.progress import log_note
from symml.review.reports.natural_language import DATE_PHRASES, OPERATOR_PHRASES, RuleVerbalizer

QUOTED = r"""“[^”]*”|"[^"]*"|(?<![^\s{,=])'[^']*'"""
CONJUNCT = re.compile(rf"(?:{QUOTED}|(?!\s+and\s).)*", re.DOTALL | re.IGNORECASE)
SEPARATOR = re.compile(r"\s+and\s+|\s*\Z", re.IGNORECASE)
LISTED_VALUE = re.compile(rf"(?:{QUOTED}|(?!,\s|\s+or\s).)+|,\s+|\s+or\s+", re.DOTALL)
MISSING_SUFFIX = re.compile(r"\s+\(?or (?:is )?missing\)?\Z", re.IGNORECASE)
SLOPE = re.compile(r"(?:on the scale )?from (.+) to (.+)", re.IGNORECASE)
NUMBER_TEXT = re.compile(r"-?(\d+(\.\d+)?)([eE][-+]?\d+)?")
COMPLEMENTS = {"=": "!=", "!=": "=", "<": ">=", "<=": ">", ">": "<=", ">=": "<"}
NONE_OF = "not in"
_PHRASE_OPERATORS = {phrases[0]: op for op, phrases in OPERATOR_PHRASES.items()}
OPERATORS = {
    **{phrase.removeprefix("is "): op for phrase, op in _PHRASE_OPERATORS.items() if op != "="},
    **{text.removeprefix("is "): _PHRASE_OPERATORS[key] for key, text in DATE_PHRASES.items()},
    **{op: op for op in (*COMPLEMENTS, "in", NONE_OF)},
    "none of": NONE_OF,
    "≤": "<=",
    "≥": ">=",
    "≠": "!=",
    "<>": "!=",
    "over": ">",
    "more than": ">",
    "greater than": ">",
    "under": "<",
    "less than": "<",
}
OPERATOR = re.compile(
    "|".join(
        rf"(?a:{phrase})\s+" if phrase[0].isalpha() else rf"{phrase}\s*"
        for phrase in sorted(OPERATORS, key=len, reverse=True)
    ),
    re.IGNORECASE,
)
CONSTRAINT_FIX = "write, for example, `is above 5`, `is at most 5 (or missing)` or `is one of a, b`"


class ConditionParser:
    """Parses the text of a cell. Errors are `SymmlError`s with no location."""

    def __init__(self, block: ClassifierBlock, verbalizer: RuleVerbalizer) -> None:
        self.verbalizer = verbalizer
        self.block = block
        names = list(verbalizer.attributes)
        self.subjects = {name: name for name in names}
        self.subjects |= {verbalizer.get_column_name(name): name for name in names}

    def parse_conjunction(
        self, text: str, known: Mapping[str, Condition], attribute_name: str | None = None
    ) -> Iterator[Condition]:
        """Yield the conditions in `text`, which omits the column if `attribute_name` is given.

        Text that is a key of `known` is that condition, so that unedited parts stay as they are.
        """
        while text:
            phrases = [p for p in known if text.startswith(p) and SEPARATOR.match(text, len(p))]
            if phrases:
                phrase = max(phrases, key=len)
                yield known[phrase]
            else:
                name, text = (attribute_name, text) if attribute_name else self._split_subject(text)
                phrase = next(CONJUNCT.finditer(text))[0]
                yield from self._parse_constraint(self.verbalizer.attributes[name], phrase)
            text = text[next(SEPARATOR.finditer(text, len(phrase))).end() :]

    def _split_subject(self, text: str) -> tuple[str, str]:
        """Return the name of the attribute that `text` starts with, and the rest of `text`."""
        for flags in (re.NOFLAG, re.IGNORECASE):
            for subject in sorted(self.subjects, key=len, reverse=True):
                if match := re.match(rf"{re.escape(subject)}(\s+|(?=[<>=!≤≥≠]))", text, flags):
                    return self.subjects[subject], text[match.end() :]
        subject = re.split(r"\s+is\s|\s*[<>=!≤≥≠]", text)[0]
        fix = suggest_name(subject, self.subjects) or "start each condition with a column's name"
        raise DataError(f"the model has no column {subject}", fix=fix)

    def _parse_constraint(self, attribute: Attribute, text: str) -> list[Test]:
        text, suffix_count = MISSING_SUFFIX.subn("", text)
        text, verb_count = re.subn(r"(?i)\Ais\s+", "", text)
        if text.lower() in ("missing", "known", "not missing"):
            return [Test(attribute.name, "missing", negated=text.lower() != "missing")]
        if attribute.is_ordered and (ends := SLOPE.fullmatch(text)):
            values = tuple(self.parse_values(attribute, end)[0] for end in ends.groups())
            return [Slope(attribute.name, values, points=(0, 0))]
        match = None if text in attribute.categories else OPERATOR.match(text)
        if not match and not verb_count and attribute.is_ordered:
            raise DataError("it has no comparison", fix=CONSTRAINT_FIX)
        op = OPERATORS[match[0].strip().lower()] if match else "="
        values = self.parse_values(attribute, text[match.end() if match else 0 :])
        return self._build_tests(attribute, op, values, accepts_missing=bool(suffix_count))

    def _build_tests(
        self, attribute: Attribute, op: str, values: tuple[Constant, ...], accepts_missing: bool
    ) -> list[Test]:
        if len(values) > 1:
            op = {"=": "in", "!=": NONE_OF}.get(op, op)
        if op == NONE_OF:
            known_tests = [] if accepts_missing else [Test(attribute.name, "missing", negated=True)]
            return [Test(attribute.name, "in", values, negated=True), *known_tests]
        if op == "in" and not accepts_missing:
            return [Test(attribute.name, op, values)]
        if len(values) > 1 or op == "in":
            fix = "write one rule for each alternative"
            raise DataError("one condition cannot have these alternatives", fix=fix)
        test = Test(attribute.name, COMPLEMENTS[op] if accepts_missing else op, values)
        return [self._validate_test(attribute, replace(test, negated=accepts_missing))]

    def parse_values(self, attribute: Attribute, text: str) -> tuple[Constant, ...]:
        """Return the values of the list or the category group `text`."""
        for group in self.verbalizer.groups:
            if (group.name, group.attribute) == (text.lower(), attribute.name):
                return group.values
        if text.startswith("{") and text.endswith("}"):
            text = text[1:-1]
        parts = [text] if text in attribute.categories else LISTED_VALUE.findall(text)[::2]
        values = tuple(_parse_value(attribute, part.strip()) for part in parts)
        values = self._validate_test(attribute, Test(attribute.name, "in", values)).values
        if attribute.categories:
            report_new_values(values, attribute.categories, attribute.column)
        return values

    def _validate_test(self, attribute: Attribute, test: Test) -> Test:
        """Return `test` as the language reads it, which checks it against `attribute`."""
        declared = attribute in self.block.attributes
        attribute = replace(attribute, categories=attribute.categories if declared else ())
        block = ClassifierBlock("c", (attribute,), ())
        [parsed] = parse_block_items(block, f"if {test} then a.", "otherwise b.").rules[0].body
        assert isinstance(parsed, Test)
        return replace(parsed, span=None)


def unquote_value(text: str) -> str:
    return text[1:-1] if re.fullmatch(QUOTED, text) else text


def _parse_value(attribute: Attribute, text: str) -> Constant:
    if attribute.kind == NUMBER:
        return parse_plain_number(text)
    is_new = text not in attribute.categories and text == unquote_value(text)
    if attribute.kind == CATEGORY and is_new and (not text or re.search(r"[\s,;]", text)):
        fix = suggest_name(text, attribute.categories) or "if it is one, put it in quotes"
        raise DataError(f"{text} is not a known category of {attribute.column}", fix=fix)
    return unquote_value(text)


def parse_plain_number(text: str) -> int | float:
    text = text.replace("−", "-").removeprefix("+")
    if not NUMBER_TEXT.fullmatch(text):
        fix = "write digits with a decimal point, and no unit or thousands separator"
        raise DataError(f"{text or 'an empty cell'} is not a number", fix=fix)
    if math.isinf(float(text)):
        raise DataError("this number is too large", fix="write one below 1e308")
    return parse_number(text)


def report_new_values(values: Sequence[Constant], known: Sequence[str], column: str) -> None:
    if new_values := [text for text in map(format_category, values) if text not in known]:
        log_note(f"the model had no value {', '.join(new_values)} for {column}")
