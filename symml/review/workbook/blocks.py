"""Applying a workbook's edits to a classifier or a scorecard."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from symml.errors import DataError, suggest_name
from symml.logic.block_editing import parse_rule
from symml.logic.classifiers import ClassifierBlock, Condition, Rule, Test
from symml.logic.schema import format_category
from symml.logic.scorecards import MAX_POINTS, ScorecardBlock, ScoreRule, Slope
from symml.logic.terms import Constant
from symml.models.block_model import BlockModel
from symml.review.workbook.conditions import (
    ConditionParser,
    parse_plain_number,
    report_new_values,
    unquote_value,
)
from symml.review.workbook.layout import IF, POINTS, THEN, DecisionTable
from symml.review.workbook.rows import ReviewRow, attach_review_comments, sort_review_rows

type Body = tuple[Condition, ...]


def apply_block_edits(
    model: BlockModel, block: ClassifierBlock, table: DecisionTable, rows: Sequence[ReviewRow]
) -> ClassifierBlock:
    """Return `block`, which is that of `model` with any edited groups, with the edits in `rows`."""
    is_scorecard = isinstance(block, ScorecardBlock)
    fixed_rows = [row for row in rows if row.name == table.fixed_rule_name]
    movable_rows = sort_review_rows(rows, table, is_first_match=not is_scorecard)
    editor = _RuleEditor(model, block, table)
    edited_rules = {
        row.name: editor.edit_rule(row)
        for row in (fixed_rows + movable_rows if is_scorecard else movable_rows + fixed_rows)
    }
    rules, closing_lines = attach_review_comments(edited_rules, editor.original_rules, rows)
    comments = replace(block.comments, closing=(*closing_lines, *block.comments.closing))
    return replace(block, rules=tuple(rules.values()), comments=comments)


class _RuleEditor:
    def __init__(self, model: BlockModel, block: ClassifierBlock, table: DecisionTable) -> None:
        self.block, self.table, self.target = block, table, model.target_
        self.program, self.is_regression = model.program, model.regression
        self.original_rules = {rule.name: rule for rule in block.rules}
        self.parser = ConditionParser(block, table.verbalizer)
        self.conditions = list(dict.fromkeys(*rule.body for rule in block.rules))
        labels = [*(rule.label, *dict(rule.counts)) for rule in block.rules]
        self.labels = {
            format_category(label): label for label in (*self.target.categories, *labels)
        }

    def edit_rule(self, row: ReviewRow) -> Rule:
        rule_class = ScoreRule if isinstance(self.block, ScorecardBlock) else Rule
        rule = self.original_rules.get(row.name) or rule_class(row.name, (), 0)
        is_new = row.name not in self.original_rules
        if is_new and row.edits.keys() <= {self.table.outcome_title}:
            fix = "write them, or `always`, or clear the row"
            raise row.cells[IF].make_error("this new rule has no conditions", fix)
        if not row.edits:
            return rule
        rule = replace(rule, body=self._edit_body(rule.body, row))
        if isinstance(rule, ScoreRule):
            return self._edit_points(rule, row)
        if any(isinstance(condition, Slope) for condition in rule.body):
            cell = next(iter(row.edits.values()))
            raise cell.make_error("only a scorecard has scales", "write two comparisons")
        if is_new or THEN in row.edits:
            with row.cells[THEN].locate_errors():
                return replace(rule, label=self._parse_label(row.cells[THEN].text))
        return rule

    def _edit_body(self, body: Body, row: ReviewRow) -> Body:
        """Return `body` with the edits to the `IF` cell, or to the attributes' cells."""
        column_body = body
        names = {title: name for name, title in self.table.attribute_titles.items()}
        edited_cells = {names[title]: cell for title, cell in row.edits.items() if title in names}
        for name, cell in edited_cells.items():
            with cell.locate_errors():
                tests = self._parse_cell(cell.text, body, name)
            column_body = _replace_tests(column_body, name, tests)
        if IF not in row.edits:
            return column_body
        if not (cell := row.edits[IF]).text:
            if edited_cells:
                return column_body
            raise cell.make_error("the conditions were erased", "write them, or reject the rule")
        with cell.locate_errors():
            sentence_body = () if cell.text == "always" else self._parse_cell(cell.text, body)
        if edited_cells and set(sentence_body) != set(column_body):
            addresses = ", ".join(other.address for other in edited_cells.values())
            fix = "make the same edit in both, or clear this cell"
            raise cell.make_error(f"these conditions differ from those in {addresses}", fix)
        return sentence_body

    def _parse_cell(self, text: str, body: Body, attribute_name: str | None = None) -> Body:
        verbalizer = self.table.verbalizer
        conditions = (*self.conditions, *body)  # of two with the same text, that of `body` is used
        known: Mapping[str, Condition]
        if attribute_name:
            tests = [c for c in conditions if isinstance(c, Test) and c.attribute == attribute_name]
            known = {verbalizer.format_constraint(test): test for test in tests}
        else:
            known = {verbalizer.format_condition(condition): condition for condition in conditions}
        return tuple(self.parser.parse_conjunction(text, known, attribute_name))

    def _parse_label(self, text: str) -> Constant:
        if self.is_regression:
            return parse_plain_number(text)
        if text in self.labels:
            return self.labels[text]
        labels_by_key = {key.casefold(): label for key, label in self.labels.items()}
        if text.casefold() in labels_by_key and len(labels_by_key) == len(self.labels):
            return labels_by_key[text.casefold()]
        if not text or (unquote_value(text) == text and suggest_name(text, self.labels)):
            fix = f"choose from {', '.join(self.labels)}, or put a new class in quotes"
            raise DataError(f"{text or 'an empty cell'} is not a class", fix=fix)
        report_new_values([unquote_value(text)], list(self.labels), self.target.column)
        has_numbers = not any(isinstance(label, str) for label in self.labels.values())
        return parse_plain_number(text) if has_numbers else unquote_value(text)

    def _edit_points(self, rule: ScoreRule, row: ReviewRow) -> Rule:
        slopes = [condition for condition in rule.body if isinstance(condition, Slope)]
        guard = tuple(condition for condition in rule.body if condition not in slopes)
        cell = row.cells[POINTS]
        with cell.locate_errors():
            points = [parse_points(text) for text in re.split(r"\s+to\s+", cell.text)]
            if len(slopes) > 1 or len(points) != len(slopes) + 1:
                fix = "write `+20`, or `0 to +20` with one condition `on the scale from 1 to 9`"
                raise DataError("these points do not suit the rule's conditions", fix=fix)
        if slopes:
            slope = replace(slopes[0], points=(points[0], points[1]))
            rule = replace(rule, body=(*guard, slope), label=0)
        else:
            rule = replace(rule, label=points[0])
        with next(iter(row.edits.values())).locate_errors():
            parse_rule(self.block, str(rule), self.program)  # checks the range of a slope
        return rule


def parse_points(text: str) -> int:
    points = parse_plain_number(text)
    if not abs(points) <= MAX_POINTS or points % 1:
        raise DataError(f"points must be a whole number of at most {MAX_POINTS:,}", fix="round it")
    return int(points)


def _replace_tests(body: Body, attribute_name: str, tests: Body) -> Body:
    """Return `body` with `tests` at the indices of the attribute's tests, and any more last."""
    remaining_tests, conditions = list(tests), []
    for condition in body:
        if not (isinstance(condition, Test) and condition.attribute == attribute_name):
            conditions.append(condition)
        elif remaining_tests:
            conditions.append(remaining_tests.pop(0))
    return (*conditions, *remaining_tests)
