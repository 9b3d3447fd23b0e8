"""`apply`: a model with the edits of a reviewer's workbook."""

from collections.abc import Mapping
from dataclasses import replace

from symml.data.formats.excel import Worksheet, read_worksheets
from symml.errors import DataError, ModelError, Span
from symml.files import PathLike, format_path, read_bytes
from symml.logic.classifiers import ClassifierBlock, Condition, Test
from symml.logic.schema import format_category
from symml.logic.scorecards import ScorecardBlock, Threshold
from symml.models.block_model import BlockModel
from symml.models.protocol import Model, get_model
from symml.models.theory import Theory
from symml.review.analysis.count_update import replace_statements
from symml.review.reports.category_groups import CategoryGroup
from symml.review.reports.natural_language import RuleVerbalizer, format_values
from symml.review.reports.rule_tables import GROUP_HEADER, GROUPS_TITLE, RULES_TITLE
from symml.review.workbook import layout
from symml.review.workbook.blocks import apply_block_edits, parse_points
from symml.review.workbook.cells import SheetTable, read_sheet_table
from symml.review.workbook.conditions import ConditionParser
from symml.review.workbook.layout import DecisionTable, EditableModel
from symml.review.workbook.rows import ReviewRow, join_continued_rows, read_review_rows
from symml.review.workbook.theories import apply_theory_edits


def apply(model: Model, workbook: PathLike | bytes) -> EditableModel:
    """Return a copy of a model with the edits that a reviewer made in its workbook.

    Parameters
    ----------
    model : fitted estimator, Classifier, ScorecardModel or Theory
        The model from which the workbook was exported. It is not changed.
    workbook : path-like or bytes
        The result of `export(model, "xlsx")`, after review.

    Returns
    -------
    Classifier, ScorecardModel or Theory
        The edited model. It keeps the old counts, so it is `stale` if a rule changed.

    Raises
    ------
    DataError
        If `workbook` is from another version of `model`, or a cell cannot be read.
    ModelError
        If `model` is not a rule list, a tree, a scorecard or a theory.

    Examples
    --------
    >>> import symml
    >>> model = symml.Classifier.parse("classifier c { r1: if age > 30 then low. otherwise high. }")
    >>> symml.apply(model, symml.export(model, "xlsx")).rules_ == model.rules_
    True
    """
    model = get_model(model)
    if not isinstance(model, BlockModel | Theory):
        raise ModelError("only a rule list, a tree, a scorecard or a theory can take a review")
    reader = _WorkbookReader(workbook)
    reader.validate_version(layout.compute_model_version(model))
    verbalizer = RuleVerbalizer.from_model(model, uses_groups=True)
    table = DecisionTable(model, verbalizer)
    rows = reader.read_rows(table)
    if isinstance(model, Theory):
        return Theory(apply_theory_edits(model, table, rows), model.limits)
    block = _edit_groups(model.block, reader, verbalizer)
    block = _edit_threshold(apply_block_edits(model, block, table, rows), reader)
    program = replace_statements(model.program, [(model.block, block)])
    return type(model)(program, model.limits, name=block.name)


class _WorkbookReader:
    def __init__(self, workbook: PathLike | bytes) -> None:
        self.file = "<workbook>" if isinstance(workbook, bytes) else format_path(workbook)
        content = workbook if isinstance(workbook, bytes) else read_bytes(workbook)
        titles = (layout.ABOUT_TITLE, RULES_TITLE, GROUPS_TITLE, layout.DECISION_TITLE)
        self.sheets: Mapping[str, Worksheet] = read_worksheets(content, self.file, titles)

    def validate_version(self, expected_version: str) -> None:
        sheet = self.sheets.get(layout.ABOUT_TITLE)
        texts = [*cells for _, cells in sheet.rows] if sheet else []
        versions = [text for text in texts if text.startswith(layout.VERSION_PREFIX)]
        if not versions:
            cause = f"this workbook states no model version in a worksheet {layout.ABOUT_TITLE}"
            raise DataError(cause, Span(self.file), "make it with `symml export --to xlsx`")
        if layout.VERSION_PREFIX + expected_version not in versions:
            cause = "this workbook was made from another model, or another version of this one"
            fix = "apply it to the file that it was exported from, or export a new workbook"
            raise DataError(cause, Span(self.file), fix)

    def read_table(self, sheet_title: str, *column_titles: str) -> SheetTable:
        if sheet_title not in self.sheets:
            raise DataError(f"there is no worksheet {sheet_title}", Span(self.file), "restore it")
        return read_sheet_table(self.file, self.sheets[sheet_title], column_titles)

    def read_rows(self, table: DecisionTable) -> list[ReviewRow]:
        titles = (layout.RULE, layout.ORDER, *table.titles, layout.VERDICT, layout.COMMENTS)
        prefix = "s" if table.outcome_title == layout.POINTS else "r"
        return read_review_rows(self.read_table(RULES_TITLE, *titles), table, prefix)


def _edit_groups(
    block: ClassifierBlock, reader: _WorkbookReader, verbalizer: RuleVerbalizer
) -> ClassifierBlock:
    """Return `block` with the edited values of each category group, and update `verbalizer`."""
    if not (old_groups := verbalizer.groups):
        return block
    name_title, _, values_title = GROUP_HEADER
    rows = join_continued_rows(reader.read_table(GROUPS_TITLE, *GROUP_HEADER).rows, name_title)
    cells = {row[name_title].text: row[values_title] for row in rows}
    parser = ConditionParser(block, verbalizer)

    def edit_group(group: CategoryGroup) -> CategoryGroup:
        cell = cells.get(group.name)
        if not cell or cell.has_text(format_values(group.values)):
            return group
        with cell.locate_errors():
            values = parser.parse_values(verbalizer.attributes[group.attribute], cell.text)
        return replace(group, values=values)

    new_groups = list(map(edit_group, old_groups))
    new_values = {
        (g.attribute, g.values): new.values for g, new in zip(old_groups, new_groups, strict=True)
    }

    def edit_condition(test: Condition) -> Condition:
        if isinstance(test, Test) and not test.comparison and test.op == "in":
            return replace(test, values=new_values.get((test.attribute, test.values), test.values))
        return test

    verbalizer.groups = new_groups
    rules = [replace(rule, body=tuple(map(edit_condition, rule.body))) for rule in block.rules]
    return replace(block, rules=tuple(rules))


def _edit_threshold(block: ClassifierBlock, reader: _WorkbookReader) -> ClassifierBlock:
    if not (isinstance(block, ScorecardBlock) and isinstance(block.outcome, Threshold)):
        return block
    sheet = reader.read_table(
        layout.DECISION_TITLE, layout.THRESHOLD_TITLE, layout.THEN, layout.OTHERWISE_TITLE
    )
    if len(sheet.rows) != 1:
        raise sheet.header[layout.THRESHOLD_TITLE].make_error("this column must have one number")
    [cells], outcome = sheet.rows, block.outcome
    labels = {layout.THEN: outcome.positive_label, layout.OTHERWISE_TITLE: outcome.negative_label}
    for title, label in labels.items():
        if not cells[title].has_text(format_category(label)):
            fix = "restore it, and rename the class in the model's file"
            raise cells[title].make_error("a scorecard's classes cannot be edited", fix)
    with (cell := cells[layout.THRESHOLD_TITLE]).locate_errors():
        return replace(block, outcome=replace(outcome, score=parse_points(cell.text)))
