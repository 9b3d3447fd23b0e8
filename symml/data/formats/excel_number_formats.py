"""The number formats of an xlsx worksheet, which fastexcel does not report."""

import re
import zipfile
from xml.etree import ElementTree

_BUILT_IN_PERCENT_FORMATS = {"9", "10"}  # ECMA-376, part 1, 18.8.30
_LITERAL = re.compile(r'"[^"]*"|[\\_*].|\[[^]]*\]')


def find_percent_columns(archive: zipfile.ZipFile, sheet_name: str, first_row: int) -> set[int]:
    """Return the indices of the columns with a percent-formatted value from `first_row` on."""
    if "xl/styles.xml" not in archive.namelist() or not (styles := _find_percent_styles(archive)):
        return set()
    style_lookahead = rf'(?=[^<>]*?\bs="(?:{"|".join(styles)})")'
    cell_pattern = rf'<(?:\w+:)?c {style_lookahead}[^<>]*?\br="([A-Z]+)(\d+)"[^<>]*(?<!/)>'
    cells = re.findall(
        cell_pattern.encode(), archive.read(_get_worksheet_path(archive, sheet_name))
    )
    columns = {letters for letters, row in cells if int(row) >= first_row}
    return {parse_column_letters(letters) - 1 for letters in columns}


def parse_column_letters(letters: bytes) -> int:
    """Return the number of the column named `letters`: 1 for A, and 27 for AA."""
    return sum((letter - ord("@")) * 26**k for k, letter in enumerate(letters[::-1]))


def _find_percent_styles(archive: zipfile.ZipFile) -> list[str]:
    root = ElementTree.fromstring(archive.read("xl/styles.xml"))
    formats = _BUILT_IN_PERCENT_FORMATS | {
        element.get("numFmtId")
        for element in root.iterfind("{*}numFmts/{*}numFmt")
        if "%" in _LITERAL.sub("", element.get("formatCode", ""))
    }
    styles = enumerate(root.iterfind("{*}cellXfs/{*}xf"))
    return [str(index) for index, style in styles if style.get("numFmtId") in formats]


def _get_worksheet_path(archive: zipfile.ZipFile, sheet_name: str) -> str:
    sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind("{*}sheets/{*}sheet")
    attributes = {sheet.get("name"): sheet.attrib for sheet in sheets}[sheet_name]
    relationship_ids = [value for key, value in attributes.items() if key.endswith("}id")]
    relationships = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {entry.get("Id"): entry.get("Target", "") for entry in relationships}
    target = targets[relationship_ids[0]]
    return target[1:] if target.startswith("/") else f"xl/{target}"
