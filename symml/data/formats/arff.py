"""Weka's ARFF: a header that declares the attributes, then dense or sparse rows."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import chain

import numpy as np
import pyparsing as pp

from symml.data.formats.csv_splitter import CsvSplitter
from symml.data.formats.declarations import ColumnDeclaration, apply_declarations
from symml.data.formats.java_dates import JavaDateFormat
from symml.data.inference.header_detection import TableLayout
from symml.data.inference.raw_table import (
    ColumnGetter,
    RawTable,
    SourceColumn,
    build_column_getter,
    build_text_column,
    check_sparse_size,
)
from symml.errors import DataError, Span
from symml.logic.schema import CATEGORY, DATE, NUMBER
from symml.progress import track_progress

_QUOTED = r"""'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+\""""
_WORD = r"""[^\s,{}%'"][^\s,{}%]*+"""
_TOKEN = re.compile(rf"{_QUOTED}|{_WORD}|%.*|\S")
_ESCAPE = re.compile(r"\\([0-3][0-7]{2}|[0-7]{1,2}|.)")  # as in Java's StreamTokenizer
_SIGNIFICANT_QUOTES = ("'?'", "''", ",' ", "\n' ", " ',", " '\n")  # quoted `?`, "" or padding
_ESCAPES = dict(zip("abfnrtv", "\a\b\f\n\r\t\v", strict=True))

type DenseRow = list[str | None]
type SparseRow = dict[int, str | None]


def read_arff(blocks: Iterator[str], file: str) -> Iterator[RawTable]:
    """Yield a raw table for each of the text `blocks` of an ARFF file."""
    blocks = (re.sub(r"\r\n?", "\n", block) if "\r" in block else block for block in blocks)
    text = ""
    for block in blocks:
        text += block
        if data_marker := re.search(r"(?im)^[ \t]*@data\b[ \t]*(%.*)?\n?", text):
            break
    else:
        message = "this ARFF file has no @data line" if text.strip() else "this file is empty"
        raise DataError(message, Span(file), "write @data between the attributes and the rows")
    declarations = _parse_header(text[: data_marker.start()], file)
    splitter = CsvSplitter(file, ",", "'", line_number=text.count("\n", 0, data_marker.end()) + 1)
    for block in chain([text[data_marker.end() :]], blocks):
        raw_table = _parse_data(block, declarations, splitter)
        yield apply_declarations(raw_table, declarations, range(len(declarations)), is_literal=True)


@cache
def _build_grammar() -> pp.ParserElement:
    keyword = pp.CaselessKeyword
    word = pp.Regex(f"{_QUOTED}|{_WORD}").set_name("a name")
    value = pp.Regex(rf"{_QUOTED}|{_WORD}(?: +{_WORD})*").set_name("a value")
    nominal = (
        pp.Suppress("{") - pp.Group(pp.ZeroOrMore(value | pp.Suppress(","))) - pp.Suppress("}")
    )
    numeric = pp.Regex(r"(?i)(numeric|real|integer)\b(\s*[\[(].*[\])])?")
    type_expression = numeric | nominal | keyword("string") | keyword("date") + pp.Opt(word)
    type_expression |= keyword("relational")
    type_expression.set_name("numeric, string, date or a list of values in braces")
    weight = pp.Opt(pp.Regex(r"\{\s*[-+.\deE]+\s*\}"), default="")
    attribute = (
        keyword("@attribute")
        - word
        - type_expression
        - weight
        - pp.Suppress(pp.Opt(pp.Regex("%.*")))
    )
    return (attribute | keyword("@relation") + pp.rest_of_line).set_name("@attribute")


def _parse_header(text: str, file: str) -> list[ColumnDeclaration]:
    declarations = []
    for line_number, line in _split_statements(text):
        try:
            keyword, name, *type_tokens = (
                _build_grammar().parse_string(line, parse_all=True).as_list()
            )
        except pp.ParseBaseException as error:
            span = Span(file, line_number, error.column, text=error.line)
            fix = "write a line such as @attribute age numeric, and quote a name with spaces"
            raise DataError(f"cannot read this ARFF header: {error.msg}", span, fix) from error
        if keyword == "@attribute":
            try:
                _check_attribute_weight(type_tokens.pop())
                declarations.append(_build_declaration(_unquote_token(name), *type_tokens))
            except DataError as error:
                raise DataError(
                    error.cause, Span(file, line_number, text=line), error.fix
                ) from None
    if not declarations:
        raise DataError("this ARFF file declares no @attribute", Span(file))
    return declarations


def _split_statements(text: str) -> list[tuple[int, str]]:
    """Return each header statement with its line number. A statement may span several lines."""
    statements: list[tuple[int, str]] = []
    for line_number, line in enumerate(text.split("\n"), 1):
        if not line.strip() or line.lstrip().startswith("%"):
            continue
        if statements and not line.lstrip().startswith("@"):
            line_number, previous_lines = statements.pop()
            line = f"{previous_lines}\n{line}"
        statements.append((line_number, line))
    return statements


def _build_declaration(
    name: str, declared_type: str | list[str], date_format: str = ""
) -> ColumnDeclaration:
    if isinstance(declared_type, list):
        return ColumnDeclaration(
            name, CATEGORY, tuple(dict.fromkeys(map(_unquote_token, declared_type)))
        )
    if declared_type == "relational":
        raise DataError("relational attributes are not supported", fix="flatten the file first")
    if declared_type == "date" and date_format:
        pattern = _unquote_token(date_format)
        return ColumnDeclaration(name, DATE, (), JavaDateFormat(pattern).parse, repr(pattern))
    return ColumnDeclaration(name, {"string": CATEGORY, "date": DATE}.get(declared_type, NUMBER))


def _check_attribute_weight(weight: str) -> None:
    if weight and not re.fullmatch(r"\{\s*1(\.0*)?\s*\}", weight):
        raise DataError("attribute weights are not supported", fix=f"remove {weight}")


def _unquote_token(token: str) -> str:
    if not token.startswith(("'", '"')):
        return token
    text = token[1:-1]
    return _ESCAPE.sub(_decode_escape, text) if "\\" in text else text


def _decode_escape(match: re.Match[str]) -> str:
    code = match[1]
    return chr(int(code, 8)) if code[0] in "01234567" else _ESCAPES.get(code, code)


def _parse_data(
    text: str, declarations: Sequence[ColumnDeclaration], splitter: CsvSplitter
) -> RawTable:
    """Parse a block of data rows. Without ARFF-specific syntax, use the faster CSV splitter."""
    first_line = splitter.line_number
    if "%" in text:
        text = re.sub(r"(?m)^[ \t]*%.*", "", text)
    has_arff_syntax = any(substring in text for substring in '\\"%{\t') or (
        "'" in text and any(substring in f"\n{text}\n" for substring in _SIGNIFICANT_QUOTES)
    )
    if not has_arff_syntax:
        try:
            headers = [declaration.name for declaration in declarations]
            raw_table = splitter.read_block(text, TableLayout(headers, True, first_line))
            return replace(raw_table, get_column=partial(_get_unpadded_column, raw_table))
        except DataError:
            pass  # spaces may separate the values; otherwise the tokenizer reports the error
    splitter.line_number = first_line + text.count("\n")
    return _tokenize_data(text, first_line, declarations, splitter.file)


def _get_unpadded_column(raw_table: RawTable, index: int, kind: str) -> SourceColumn:
    """Return a column split as CSV, with its cells normalized as `_tokenize_data` does."""
    column = raw_table.get_column(index, kind)
    if column.cells is None:
        return column
    cells = [cell and str(cell).strip() for cell in column.cells]
    return replace(column, cells=[None if cell in ("", "?") else cell for cell in cells])


def _tokenize_data(
    text: str, first_line: int, declarations: Sequence[ColumnDeclaration], file: str
) -> RawTable:
    width = len(declarations)
    if "{" in text:
        check_sparse_size(text.count("\n") * width, file)
    lines, rows = [], []
    for line_number, line in enumerate(track_progress(text.split("\n"), "reading"), first_line):
        tokens = _TOKEN.findall(line)
        if tokens and tokens[-1].startswith("%"):
            tokens.pop()  # a comment
        if tokens:
            lines.append(line_number)
            rows.append(_parse_row(tokens, width, Span(file, line_number, text=line)))
    dense_rows = [row for row in rows if isinstance(row, list)]
    is_dense = len(dense_rows) == len(rows)
    columns = (
        build_column_getter(dense_rows, width)
        if is_dense
        else _build_sparse_columns(rows, declarations)
    )
    return RawTable((), columns, len(rows), file, lines.__getitem__)


def _parse_row(tokens: list[str], width: int, span: Span) -> DenseRow | SparseRow:
    """Return the values of a dense row as a list, or of a sparse row as a dict by index."""
    if "'" in tokens or '"' in tokens:
        raise DataError("a quote is not closed", span, "close it on the same line")
    if "{" in tokens[1:]:
        fix = "remove the weight in braces, or quote a value that contains a brace"
        raise DataError("rows with weights are not supported", span, fix)
    if tokens[0] == "{":
        return _parse_sparse_row(tokens, width, span)
    groups = _split_at_commas(tokens)
    if len(groups) != width:
        groups = [[token] for token in tokens if token != ","]
    if len(groups) != width:
        fix = "write ? for a missing value, and quote a value that contains a comma"
        raise DataError(f"this row has {len(groups)} values for {width} attributes", span, fix)
    return list(map(_parse_value, groups))


def _parse_sparse_row(tokens: list[str], width: int, span: Span) -> SparseRow:
    if tokens[-1] != "}":
        raise DataError("this sparse row does not end with }", span, "close it on the same line")
    row = {}
    for index, *value in filter(None, _split_at_commas(tokens[1:-1])):
        if not (value and index.isdecimal() and len(index) < 10 and int(index) < width):
            fix = f"write each entry as an index from 0 to {width - 1}, a space and a value"
            raise DataError(f"cannot read the sparse entry at {index!r}", span, fix)
        row[int(index)] = _parse_value(value)
    return row


def _build_sparse_columns(
    rows: Sequence[DenseRow | SparseRow], declarations: Sequence[ColumnDeclaration]
) -> ColumnGetter:
    """Return a column getter. An omitted sparse value is 0, or the first declared category."""
    values_by_column: list[dict[int, str | None]] = [{} for _ in declarations]
    for i, row in enumerate(rows):
        indexed_values = row.items() if isinstance(row, dict) else enumerate(row)
        for j, value in indexed_values:
            values_by_column[j][i] = value

    def get_column(j: int, kind: str) -> SourceColumn:
        declaration = declarations[j]
        default_value = (
            "0" if declaration.kind == NUMBER else next(iter(declaration.categories), None)
        )
        value_column = build_text_column([default_value, *values_by_column[j].values()])
        codes = np.zeros(len(rows), np.min_scalar_type(len(value_column.cells or ())))
        codes[list(values_by_column[j])] = value_column.values[1:]
        return replace(value_column, values=codes)

    return get_column


def _split_at_commas(tokens: list[str]) -> list[list[str]]:
    groups: list[list[str]] = [[]]
    for token in tokens:
        if token == ",":
            groups.append([])
        else:
            groups[-1].append(token)
    return groups


def _parse_value(tokens: list[str]) -> str | None:
    if len(tokens) == 1:
        return None if tokens[0] == "?" else _unquote_token(tokens[0])
    return " ".join(map(_unquote_token, tokens)) or None
