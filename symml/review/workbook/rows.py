"""The rows of the decision table: verdicts, comments and the order of the rules."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from symml.errors import escape_control_characters, suggest_name
from symml.logic.block_editing import choose_rule_name
from symml.logic.classifiers import Rule
from symml.logic.clauses import Clause
from symml.progress import log_note
from symml.review.workbook.cells import Cell, SheetTable
from symml.review.workbook.layout import (
    CHANGE,
    COMMENTS,
    MAX_CELL_LENGTH,
    ORDER,
    REJECT,
    RESERVED_TITLE,
    RULE,
    VERDICT,
    VERDICTS,
    DecisionTable,
)


@dataclass(frozen=True)
class ReviewRow:
    """One rule's cells. `edits` has those that differ from the export, by column title."""

    name: str
    cells: dict[str, Cell]
    edits: dict[str, Cell]

    @property
    def verdict(self) -> str:
        return self.cells[VERDICT].text.lower()

    @property
    def comment_lines(self) -> tuple[str, ...]:
        lines = filter(str.strip, self.cells[COMMENTS].text.splitlines())
        return tuple(f"% Review: {escape_control_characters(line.strip())}" for line in lines)


def read_review_rows(sheet: SheetTable, table: DecisionTable, prefix: str) -> list[ReviewRow]:
    """Return the rows in worksheet order. Unnamed rules are numbered after `prefix`."""
    titles = [*table.titles, *_find_added_titles(sheet, table)]
    records = [
        cells
        for cells in join_continued_rows(sheet.rows, RULE)
        if any(cells[title].text for title in (RULE, COMMENTS, *titles))
    ]
    exported_names = {name.strip(): name for name in table.rows}
    used_names = {*table.rows, *(cells[RULE].text for cells in records)}
    rows = []
    for cells in records:
        name = exported_names.get(cells[RULE].text, cells[RULE].text)
        name = name or choose_rule_name(prefix, used_names)
        used_names.add(name)
        exported = table.rows.get(name, {})
        edits = {t: cells[t] for t in titles if not cells[t].has_text(exported.get(t, ""))}
        rows.append(ReviewRow(name, cells, edits))
        _validate_row(rows[-1], table)
    _report_deleted_rows(rows, sheet, table)
    return rows


def join_continued_rows(rows: Sequence[dict[str, Cell]], key_title: str) -> list[dict[str, Cell]]:
    """Return `rows`, with each row that continues a full cell joined to the row with its key."""
    joined: dict[str | int, dict[str, Cell]] = {}
    for index, cells in enumerate(rows):
        key = cells[key_title].text or index
        if (first := joined.setdefault(key, dict(cells))) == cells:
            continue
        if all(len(cell.content) < MAX_CELL_LENGTH for cell in first.values()):
            cause = f"{key} is also in {first[key_title].address}"
            raise cells[key_title].make_error(cause, "give a new rule another name, or none")
        for title in cells.keys() - {key_title}:
            content = first[title].content + cells[title].content
            first[title] = replace(first[title], content=content)
    return list(joined.values())


def _find_added_titles(sheet: SheetTable, table: DecisionTable) -> Iterator[str]:
    """Yield the titles of the columns that the reviewer added for untested attributes."""
    attribute_titles = set(table.attribute_titles.values())
    for title, cell in sheet.header.items():
        if title in table.titles or RESERVED_TITLE.fullmatch(title):
            continue
        if title not in attribute_titles:
            fix = suggest_name(title, attribute_titles) or f"move its text to {COMMENTS}"
            raise cell.make_error(f"the model has no column {title}", fix)
        yield title


def _validate_row(row: ReviewRow, table: DecisionTable) -> None:
    verdict_cell = row.cells[VERDICT]
    if row.verdict and row.verdict not in VERDICTS:
        fix = f"write one of {', '.join(VERDICTS)}, and put remarks under {COMMENTS}"
        raise verdict_cell.make_error(f"{verdict_cell.text} is not a verdict", fix)
    if row.name == table.fixed_rule_name:
        fix = f"change its {table.outcome_title} instead"
        if row.verdict == REJECT:
            raise verdict_cell.make_error(f"the rule {row.name} cannot be removed", fix)
        for title in row.edits.keys() - {table.outcome_title}:
            raise row.cells[title].make_error(f"the rule {row.name} has no conditions", fix)
    if row.verdict == CHANGE and not row.edits and not _is_order_edited(row, table):
        log_note(f"{row.name} has the verdict {CHANGE}, but none of its cells was edited")


def _report_deleted_rows(rows: list[ReviewRow], sheet: SheetTable, table: DecisionTable) -> None:
    deleted_names = table.rows.keys() - {row.name for row in rows}
    if table.fixed_rule_name in deleted_names:
        cause = f"this column has no rule {table.fixed_rule_name}"
        raise sheet.header[RULE].make_error(cause, "restore its row")
    if deleted_names:
        log_note(f"removing the rules that have no row: {', '.join(sorted(deleted_names))}")


def _read_order(row: ReviewRow) -> float | None:
    if not (cell := row.cells[ORDER]).text:
        return None
    try:
        if math.isfinite(order := float(cell.text)):
            return order
    except ValueError:
        pass
    raise cell.make_error(f"{cell.text} is not a number", "write 15 to follow the rule at 10")


def _is_order_edited(row: ReviewRow, table: DecisionTable) -> bool:
    return row.name in table.orders and _read_order(row) != table.orders[row.name]


def sort_review_rows(
    rows: Sequence[ReviewRow], table: DecisionTable, is_first_match: bool
) -> list[ReviewRow]:
    """Return the rows of the movable rules that are not rejected, by their `ORDER`.

    A row with none follows the nearest unmoved rule above it. If the worksheet was sorted, that is
    meaningless, which is an error if `is_first_match`.
    """
    rows = [row for row in rows if row.name != table.fixed_rule_name and row.verdict != REJECT]
    unmoved_orders = {
        row.name: table.orders[row.name]
        for row in rows
        if row.name in table.orders and not _is_order_edited(row, table)
    }
    is_sorted = list(unmoved_orders.values()) != sorted(unmoved_orders.values())
    if is_sorted and is_first_match:
        log_note(f"the rules are tried by their {ORDER}, which is not the order of the rows")
    keys: dict[str, tuple[float, int]] = {}
    rows_by_order: dict[float, ReviewRow] = {}
    previous_order = -math.inf
    for row_number, row in enumerate(rows, 1):
        order = _read_order(row)
        if order is None and is_sorted and is_first_match:
            cause = f"{row.name} needs an {ORDER}, because the rows were sorted"
            raise row.cells[ORDER].make_error(cause, "write 15 to follow the rule at 10")
        if order is not None and (other := rows_by_order.setdefault(order, row)) is not row:
            cause = f"{row.name} has the same {ORDER} as {other.name}"
            raise row.cells[ORDER].make_error(cause, "choose a number between two others")
        previous_order = math.inf if is_sorted else unmoved_orders.get(row.name, previous_order)
        keys[row.name] = (previous_order, row_number) if order is None else (order, 0)
    return sorted(rows, key=lambda row: keys[row.name])


def attach_review_comments[R: (Rule, Clause)](
    rules: dict[str, R], original_rules: dict[str, R], rows: Sequence[ReviewRow]
) -> tuple[dict[str, R], tuple[str, ...]]:
    """Return `rules` with the reviewer's comments, and the comments that no rule follows.

    A removed rule that has comments stays as a comment, before the rule that followed it.
    """
    review_lines = {row.name: row.comment_lines for row in rows}
    commented_rules = dict(rules)
    pending_lines: list[str] = []
    for name in original_rules | rules:
        original = original_rules.get(name) or rules[name]
        lines = pending_lines + list(original.comments.leading + review_lines.get(name, ()))
        if name in rules:
            comments = replace(rules[name].comments, leading=tuple(lines))
            commented_rules[name], pending_lines = replace(rules[name], comments=comments), []
        elif review_lines.get(name):
            pending_lines = lines + [f"% Rejected: {line}" for line in str(original).split("\n")]
        else:
            pending_lines = lines
    return commented_rules, tuple(pending_lines)
