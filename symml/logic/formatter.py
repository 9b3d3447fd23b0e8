"""Formatting of source text, which is checked to keep its meaning and its comments."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from symml.errors import LanguageError, Span
from symml.logic.clauses import Clause
from symml.logic.facts import iter_table_atoms
from symml.logic.parser import parse_program, parse_with_recovery
from symml.logic.printer import program_text, show
from symml.logic.program import Directive, Facts, Program, Statement
from symml.logic.syntax.ast_builder import Node, get_extent, get_node_type
from symml.logic.syntax.source_text import COMMENT, SourceText, raise_errors
from symml.logic.terms import split_list

MAX_PASSES = 3  # a comment that was moved out of a statement is placed by the next pass
ANONYMOUS_NUMBER = re.compile(r"_#\d+")


def format_source(text: str, file: str = "<text>") -> str:
    """Return the text of a knowledge base or a model in the standard layout.

    Parameters
    ----------
    text : str
        Source text. Its includes are not read.
    file : str, default="<text>"
        File name for error messages.

    Returns
    -------
    str
        Text with the same statements and comments. Its lines end in CRLF if any did in `text`.

    Raises
    ------
    LanguageError
        If `text` has a syntax error, or the result would differ in a statement or a comment.

    Examples
    --------
    >>> print(format_source("adult(X):-age(X,A),A>=18. % by law"), end="")
    adult(X) :- age(X, A), A >= 18.  % by law
    """
    result = text
    for _ in range(MAX_PASSES):
        source = SourceText(result, file)
        if (result := _print_source(source)) == source.text:
            break
    return result.replace("\n", "\r\n") if "\r\n" in text else result


def _print_source(source: SourceText) -> str:
    program, nodes, errors = parse_with_recovery(source)
    raise_errors(errors)
    if nodes and get_node_type(nodes[-1]) == "END_OF_FILE":  # the rest is not in the language
        end = get_extent(nodes[-1])[0]
        return _print_source(SourceText(source.text[:end], source.file)) + source.text[end:]
    statement_nodes = [node for node in nodes if get_node_type(node) != "format"]
    statements = tuple(_keep_notations(program, statement_nodes, source))
    has_version = len(statement_nodes) < len(nodes)
    result = program_text(replace(program, statements=statements), has_version)
    _check_equivalence(program, source, result)
    return result


def _keep_notations(
    program: Program, nodes: Sequence[Node], source: SourceText
) -> Iterator[Statement]:
    """Yield each statement, as verbatim text if it is a grammar rule or has a declared operator.

    The parser translates those notations to standard clauses, which the printer would write.
    """
    operators = _list_operator_names(program)
    for statement, node in zip(program.statements, nodes, strict=False):
        start, end = get_extent(node)
        text = source.text[start:end]
        if get_node_type(node) == "grammar_rule" or any(name in text for name in operators):
            yield Facts(text, (), comments=replace(statement.comments, inner=(), closing=()))
        else:
            yield statement
    yield from program.statements[len(nodes) :]  # added by a migration


def _list_operator_names(program: Program) -> list[str]:
    arguments = (item.args[-1] for item in program.find(Directive) if item.name == "op")
    return [str(name) for argument in arguments for name in split_list(argument)[0] or [argument]]


def _check_equivalence(program: Program, source: SourceText, result: str) -> None:
    """Raise LanguageError unless `result` has the statements and the comments of `source`."""
    if result == source.text:
        return
    fix = "leave this file as it is, and report the fault in symml"
    kept_comments = _count_comments(SourceText(result, source.file))
    for comment in _count_comments(source) - kept_comments:
        span = source.get_span(source.text.find(comment))
        raise LanguageError("formatting would lose this comment", span, fix)
    try:
        is_same = _group_statements(parse_program(result)) == _group_statements(program)
    except LanguageError:
        is_same = False
    if not is_same:
        raise LanguageError("formatting would change a statement", Span(source.file), fix)


def _count_comments(source: SourceText) -> Counter[str]:
    return Counter(match[0].rstrip() for match in source.scan(COMMENT))


def _describe_statement(statement: Statement) -> str:
    """Return text that tells 1 from 1.0, and does not depend on the numbering of `_`."""
    try:
        return ANONYMOUS_NUMBER.sub("_", repr(statement))
    except ValueError:  # `repr` refuses an integer of thousands of digits
        return show(statement)


def _group_statements(program: Program) -> dict[object, list[str]]:
    """Return each predicate's clauses, and under None all other statements, each in order.

    The layout determines which facts form a fact run.
    """
    groups: dict[object, list[str]] = defaultdict(list)
    for statement in program.statements:
        if isinstance(statement, Facts):
            for table in statement.tables:
                clauses = (Clause(atom, ()) for atom in iter_table_atoms(table))
                groups[table.predicate] += map(_describe_statement, clauses)
        else:
            key = statement.head.predicate if isinstance(statement, Clause) else None
            groups[key].append(_describe_statement(statement))
    return groups
