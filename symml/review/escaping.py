"""Escaping of user text for spreadsheets and Markdown."""

import re

FORMULA_PATTERN = re.compile(r"(?![-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$)\s*[-+=@].", re.DOTALL)


def escape_spreadsheet_cell[T](value: T) -> T | str:
    """Return `value`, prefixed with an apostrophe if a spreadsheet would run it as a formula.

    >>> [escape_spreadsheet_cell(cell) for cell in ("=1+1", "-1", "+", "<=50K")]
    ["'=1+1", '-1', '+', '<=50K']
    """
    return f"'{value}" if isinstance(value, str) and FORMULA_PATTERN.match(value) else value


def escape_markdown(value: object) -> str:
    """Return `value` as one line of literal Markdown text, which is also valid in a table cell."""
    line = " ".join(str(value).splitlines())
    return re.sub(r"[\\`*\[\]<>|#&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", line)
