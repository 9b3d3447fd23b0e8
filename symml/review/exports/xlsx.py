"""A report as a workbook, whose first sheet is a decision table for a reviewer to fill in."""

import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import isfinite

from xlsxwriter import Workbook
from xlsxwriter.format import Format
from xlsxwriter.worksheet import Worksheet

from symml.errors import LimitError
from symml.logic.schema import format_category
from symml.logic.scorecards import Threshold
from symml.models.block_model import BlockModel
from symml.models.protocol import Model
from symml.models.scorecard import ScorecardModel
from symml.models.theory import Theory
from symml.review.reports.builder import Report
from symml.review.reports.document import Percentage, ReportSection, format_cell
from symml.review.reports.natural_language import RuleVerbalizer
from symml.review.reports.rule_tables import RULES_TITLE
from symml.review.workbook import layout
from symml.review.workbook.layout import MAX_CELL_LENGTH

MAX_ROWS, MAX_COLUMNS = 1_048_575, 16_384  # limits of the xlsx format
MAX_SHEET_STEM_LENGTH = 26  # leaves room for a numeric suffix in the limit of 31 characters
type WorksheetCell = str | float | None


def build_workbook(document: Report) -> bytes:
    content = io.BytesIO()
    with Workbook(content, {"in_memory": True}) as workbook:
        styles = {
            "header": workbook.add_format({"bold": True, "bg_color": "#e8eef4", "text_wrap": True}),
            "text": workbook.add_format({"text_wrap": True, "valign": "top", "num_format": "@"}),
            "number": workbook.add_format({"valign": "top"}),
            "percentage": workbook.add_format({"valign": "top", "num_format": "0.0%"}),
        }
        for section in _list_sections(document):
            sheet = workbook.add_worksheet(_choose_sheet_name(section.title, workbook))
            _write_section(sheet, section, styles)
    return content.getvalue()


def _list_sections(document: Report) -> list[ReportSection]:
    model, sections = document.model, list(document.sections)
    notes = [document.title, *document.summary, document.warning]
    notes += [section.text for section in sections]
    if isinstance(model, BlockModel | Theory):
        sections[:1] = [_build_decision_table(sections[0], model), *_build_threshold_table(model)]
        notes += [*layout.INSTRUCTIONS, layout.VERSION_PREFIX + layout.compute_model_version(model)]
    elif sections and sections[0].title == RULES_TITLE:
        sections[0] = _add_review_columns(sections[0])
    note_rows = [[note] for note in notes if note]
    return [*sections, ReportSection(layout.ABOUT_TITLE, ["About this workbook"], note_rows)]


def _build_decision_table(section: ReportSection, model: layout.EditableModel) -> ReportSection:
    """Return the editable cells of each rule, followed by the evidence in `section`."""
    table = layout.DecisionTable(model, RuleVerbalizer.from_model(model, uses_groups=True))
    evidence_index = section.header.index(table.outcome_title) + 1
    rows = [
        [name, table.orders.get(name), *map(cells.get, table.titles), *row[evidence_index:]]
        for (name, cells), row in zip(table.rows.items(), section.rows, strict=True)
    ]
    header = [layout.RULE, layout.ORDER, *table.titles, *section.header[evidence_index:]]
    return _add_review_columns(replace(section, header=header, rows=rows))


def _add_review_columns(section: ReportSection) -> ReportSection:
    header = [*section.header, layout.VERDICT, layout.COMMENTS]
    return replace(section, header=header, rows=[[*row, None, None] for row in section.rows])


def _build_threshold_table(model: Model) -> Iterator[ReportSection]:
    if isinstance(model, ScorecardModel) and isinstance(outcome := model.block.outcome, Threshold):
        row = [
            outcome.score,
            *map(format_category, (outcome.positive_label, outcome.negative_label)),
        ]
        header = [layout.THRESHOLD_TITLE, layout.THEN, layout.OTHERWISE_TITLE]
        yield ReportSection(layout.DECISION_TITLE, header, [row])


def _choose_sheet_name(title: str, workbook: Workbook) -> str:
    used_names = {name.lower() for name in workbook.sheetnames} | {"history"}
    stem = re.sub(r"[\[\]:*?/\\'\x00-\x1f]", " ", title)[:MAX_SHEET_STEM_LENGTH].strip() or "Sheet"
    names = (f"{stem} {number}" if number > 1 else stem for number in range(1, len(used_names) + 2))
    return next(name for name in names if name.lower() not in used_names)


def _write_section(sheet: Worksheet, section: ReportSection, styles: dict[str, Format]) -> None:
    """Write `section` to `sheet`. `write_string` prevents text from becoming a formula or link."""
    rows = [*_split_long_cells(row) for row in section.rows]
    if len(rows) > MAX_ROWS or len(section.header) > MAX_COLUMNS:
        raise LimitError(f"{section.title} is too large for a worksheet", fix="export it to html")
    for j, title in enumerate(section.header):
        sheet.write_string(0, j, title, styles["header"])
        max_length = max((len(format_cell(row[j])) for row in rows if row[j]), default=0)
        width = 40 if title == layout.COMMENTS else min(60, max(max_length, len(title) + 2, 8) + 2)
        # In a text cell, what a reviewer types is not read as a date, a number or a formula.
        is_text = not any(isinstance(row[j], int | float) for row in rows)
        sheet.set_column(j, j, width, styles["text" if is_text else "number"])
    for i, row in enumerate(rows, 1):
        for j, cell in enumerate(row):
            if isinstance(cell, str):
                sheet.write_string(i, j, cell, styles["text"])
            elif cell is not None:
                style = styles["percentage" if isinstance(cell, Percentage) else "number"]
                sheet.write_number(i, j, cell, style)
    sheet.freeze_panes(1, 1)
    sheet.autofilter(0, 0, len(rows), len(section.header) - 1)
    if section.title == RULES_TITLE:
        verdict_column = len(section.header) - 2
        validation = {"validate": "list", "source": list(layout.VERDICTS)}
        sheet.data_validation(1, verdict_column, len(rows), verdict_column, validation)


def _split_long_cells(row: Sequence[object]) -> list[list[WorksheetCell]]:
    """Return `row` as worksheet rows. Text over `MAX_CELL_LENGTH` continues in the next row."""
    cells = [
        value if isinstance(value, int | float) and isfinite(value) else format_cell(value) or None
        for value in row
    ]
    max_length = max((len(cell) for cell in cells if isinstance(cell, str)), default=1)
    rows = [
        [_slice_cell(cell, start) for cell in cells]
        for start in range(0, max_length, MAX_CELL_LENGTH)
    ]
    return [rows[0], *([first or rows[0][0], *rest] for first, *rest in rows[1:])]


def _slice_cell(cell: WorksheetCell, start: int) -> WorksheetCell:
    if isinstance(cell, str):
        return cell[start : start + MAX_CELL_LENGTH] or None
    return None if start else cell
