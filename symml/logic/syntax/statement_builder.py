"""Build a program's statements from its syntax tree."""

import re
from dataclasses import replace

from symml.errors import LanguageError, Span
from symml.logic.blocks.registry import STATEMENT_TYPES
from symml.logic.clauses import Comments
from symml.logic.migration import migrate_format_1
from symml.logic.program import FORMAT_VERSION, Program, Statement
from symml.logic.syntax.ast_builder import AstBuilder, SyntaxTree, get_extent, get_node_type
from symml.logic.syntax.source_text import COMMENT, SourceText
from symml.progress import track_progress


def read_statements(builder: AstBuilder, tree: SyntaxTree) -> Program:
    """Return the program of `tree`. Errors in its statements are appended to `builder.errors`."""
    nodes = tree.children
    node_types = [get_node_type(node) for node in nodes]
    statement_comments, closing_comments = builder.source.find_surrounding_comments(
        [*map(get_extent, nodes)], 0, len(builder.source.text)
    )
    pending_comments: tuple[str, ...] = ()
    for i, node in enumerate(nodes):
        if pending_comments:
            leading = pending_comments + statement_comments[i].leading
            statement_comments[i] = replace(statement_comments[i], leading=leading)
            pending_comments = ()
        if node_types[i] == "format":
            pending_comments = _read_format_statement(builder, node, statement_comments[i])
        elif node_types[i] == "END_OF_FILE":  # the unparsed text is preserved as comments
            pending_comments = (
                *statement_comments[i].leading,
                *(f"% {line}".rstrip() for line in node.splitlines()),
            )
    statement_types = {
        node_type: statement_type
        for statement_type in STATEMENT_TYPES
        for node_type in statement_type.readers
    }
    indices = [i for i, node_type in enumerate(node_types) if node_type in statement_types]
    statements: dict[int, Statement] = {}
    indices.sort(key=lambda i: statement_types[node_types[i]].is_deferred)
    for i in track_progress(indices, "reading statements"):
        read_statement = statement_types[node_types[i]].readers[node_types[i]]
        with builder.enter_statement():
            statements[i] = read_statement(builder, nodes[i], statement_comments[i])
    program = Program(
        tuple(statements[i] for i in sorted(statements)), pending_comments + closing_comments
    )
    is_format_1 = any(get_node_type(node) == "format" and node.children[1] == "1" for node in nodes)
    return migrate_format_1(program) if is_format_1 else program


def check_format(source: SourceText) -> None:
    """Raise LanguageError for a newer format version, before its syntax causes other errors."""
    match = re.match(rf"(?:\s|{COMMENT})*+format\s+([0-9]{{1,9}})\s*\.(?![0-9])", source.text)
    if match and int(match[1]) > FORMAT_VERSION:
        raise _make_format_error(source.get_span(match.start(1), len(match[1])), match[1])


def _read_format_statement(
    builder: AstBuilder, node: SyntaxTree, comments: Comments
) -> tuple[str, ...]:
    """Validate a `format` statement and return its comments. Saving regenerates the statement."""
    version = node.children[1]
    if version not in map(str, range(1, FORMAT_VERSION + 1)):
        builder.errors.append(_make_format_error(builder.get_span(version), version))
    inner_comments = [text for _, text in builder.attach_inner_comments(comments, node).inner]
    return (*comments.leading, *inner_comments, *filter(None, [comments.trailing]))


def _make_format_error(span: Span, version: str) -> LanguageError:
    cause = f"this file is in format {version}, and this symml reads formats up to {FORMAT_VERSION}"
    return LanguageError(cause, span, "upgrade symml")
