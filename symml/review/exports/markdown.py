"""A report as Markdown."""

from collections.abc import Iterable

from symml.review.escaping import escape_markdown
from symml.review.reports.builder import Report
from symml.review.reports.document import ReportSection, format_cell


def format_markdown(document: Report) -> str:
    parts = [
        f"# {escape_markdown(document.title)}",
        " ".join(map(escape_markdown, document.summary)),
    ]
    if document.warning:
        parts.append(f"**{document.warning}**")
    for section in document.sections:
        title, text = escape_markdown(section.title), escape_markdown(section.text)
        parts += [f"## {title}", text, _format_table(section)]
    return "\n\n".join(filter(None, parts)) + "\n"


def _format_table(section: ReportSection) -> str:
    delimiter_row = "|" + "".join(
        "--:|" if is_numeric else "---|" for is_numeric in section.find_numeric_columns()
    )
    return "\n".join([_format_row(section.header), delimiter_row, *map(_format_row, section.rows)])


def _format_row(cells: Iterable[object]) -> str:
    return f"| {' | '.join(escape_markdown(format_cell(cell)) for cell in cells)} |"
