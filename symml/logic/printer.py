"""Print the language. Parsing the output yields an equal value with the same comments."""

from dataclasses import replace
from itertools import takewhile
from typing import Any

from symml.logic.blocks.registry import STATEMENT_TYPES
from symml.logic.classifiers import Condition, Test
from symml.logic.clauses import NO_COMMENTS, Block
from symml.logic.program import FORMAT_VERSION, Facts, Program, Statement
from symml.logic.syntax.line_wrapping import WrappableLine, format_comments, layout_statement
from symml.logic.syntax.term_printer import AND, format_body, format_condition, format_term

_PRINTERS = {
    statement_type.statement_class: statement_type.printer for statement_type in STATEMENT_TYPES
}
_ITEM_PRINTERS = {**statement_type.item_printers for statement_type in STATEMENT_TYPES}


def show(item: Any) -> str:
    """Return the source text of `item`, without its surrounding comments.

    Parameters
    ----------
    item : term, literal, test, rule, body, statement or Program
        A body is a tuple or list of literals and tests.

    Returns
    -------
    str
        One line, unless `item` is a block, a fact run or a program.

    Examples
    --------
    >>> from symml.logic.clauses import Atom
    >>> show(Atom("owns", ("O'Neil", "1", 1, 1.0)))
    "owns('O\\\\'Neil', '1', 1, 1.0)"
    """
    if isinstance(item, Condition):
        return format_condition(item)
    if isinstance(item, tuple | list):
        has_test = any(isinstance(condition, Test) for condition in item)
        return format_body(item, AND if has_test else ", ")
    if isinstance(item, Block | Facts):
        item = replace(item, comments=NO_COMMENTS)
    if printer := _PRINTERS.get(type(item)) or _ITEM_PRINTERS.get(type(item)):
        text = printer(item)
        return str(text) if isinstance(text, WrappableLine) else "\n".join(text)
    return program_text(item) if isinstance(item, Program) else format_term(item)


def program_text(program: Program, version: bool = False) -> str:
    """Return the source text of a whole program, with its comments.

    Parameters
    ----------
    program : Program
        The program to print.
    version : bool, default=False
        Whether to insert a `format` statement after the leading comment.

    Returns
    -------
    str

    Examples
    --------
    >>> from symml.logic.parser import parse_program
    >>> program_text(parse_program("p(X):-q(X). % a rule"))
    'p(X) :- q(X).  % a rule\\n'
    """
    lines = [*_format_statement(statement) for statement in program.statements]
    lines += format_comments(program.closing)
    if version:
        leading_comments = (
            program.statements[0].comments.leading if program.statements else program.closing
        )
        leading_line_count = len(format_comments(takewhile(bool, leading_comments)))
        lines.insert(leading_line_count, f"format {FORMAT_VERSION}.")
    return "\n".join([*lines, ""])


def _format_statement(statement: Statement) -> list[str]:
    text = _PRINTERS[type(statement)](statement)
    return layout_statement(text, statement.comments) if isinstance(text, WrappableLine) else text
