"""The lark parser: built from `grammars/`, cached for each user, and restarted after errors."""

import re
import sys
import zlib
from collections.abc import Sequence
from contextlib import suppress
from functools import cache

from lark import Lark, Token, UnexpectedInput, UnexpectedToken
from lark.parsers.lalr_parser_state import ParserState

from symml.errors import LanguageError
from symml.logic.syntax.ast_builder import (
    AstBuilder,
    Node,
    SyntaxTree,
    find_first_token,
    get_offset,
)
from symml.logic.syntax.compound_tokens import FlatTokenTransformer
from symml.logic.syntax.grammar_source import read_grammar
from symml.logic.syntax.operator_table import OperatorTable
from symml.logic.syntax.source_text import SourceText
from symml.logic.syntax.syntax_errors import SyntaxErrorDiagnoser, find_unclosed_brackets
from symml.progress import report_progress
from symml.user_directories import open_cache_directory
lazy from symml.logic.syntax.operator_parser import OperatorParser

START_SYMBOLS = [
    "program",
    "goal_input",
    "term_input",
    "observation_input",
    "probability_query_input",
]
MAX_SYNTAX_ERRORS = 50
OP_DIRECTIVE = re.compile(r":-\s*op\(")


@cache
def get_parser() -> Lark:
    """Return the shared parser. It has no state between texts, so it is thread-safe."""
    grammar = read_grammar()
    cache_directory = open_cache_directory()
    name = f"parser-{sys.implementation.cache_tag}-{zlib.crc32(grammar.encode()):08x}"
    cache_file = str(cache_directory / name) if cache_directory else False
    return Lark(
        grammar,
        parser="lalr",
        start=START_SYMBOLS,
        cache=cache_file,
        transformer=FlatTokenTransformer(),
    )


def parse_source(
    source: SourceText, start_symbol: str, operators: OperatorTable | None = None
) -> tuple[SyntaxTree | None, list[LanguageError]]:
    """Return the syntax tree (None if recovery fails) and the syntax errors.

    `operators` are those declared before the text. It is not changed.
    """
    operators = OperatorTable() | (operators or OperatorTable())
    if start_symbol != "goal_input":
        return _SourceParser(source, start_symbol, operators).parse_text()
    if operators:
        parser = OperatorParser(get_parser(), operators, source.text, 0)
        if (query := parser.parse_query()) and parser.uses_declared_operator:
            return query, []
    tree, errors = _SourceParser(source, start_symbol, operators).parse_text()
    if errors and (query := OperatorParser(get_parser(), operators, source.text, 0).parse_query()):
        return query, []
    return tree, errors


class _SourceParser:
    """Runs the grammar's parser, and passes it the statements that only `OperatorParser` reads."""

    def __init__(self, source: SourceText, start_symbol: str, operators: OperatorTable) -> None:
        self.source = source
        self.start_symbol = start_symbol
        self.operators = operators
        self.parser = get_parser().parse_interactive(source.text, start_symbol)
        self.state = self.parser.parser_state
        self.too_deep_offset = -1  # of the last statement that overflowed `OperatorParser`
        self.is_saved_file = False  # saving prints every term for the standard operators

    def parse_text(self) -> tuple[SyntaxTree | None, list[LanguageError]]:
        """Recover as yacc does: replace the invalid statement by `ERROR`, and skip its text."""
        text = self.source.text
        errors: list[LanguageError] = []
        resume_offset = -1
        while len(errors) < MAX_SYNTAX_ERRORS:
            try:
                return self._feed_remaining_tokens(), errors
            except UnexpectedInput as error:
                is_end_of_input = isinstance(error, UnexpectedToken) and error.token.type == "$END"
                offset = len(text) if is_end_of_input else error.pos_in_stream or 0
            nodes = _pop_unfinished_statement(self.state)
            start_offset = _find_start_offset(nodes, offset)
            if self._feed_prolog_statement(start_offset, is_required=True):
                continue
            diagnoser = SyntaxErrorDiagnoser(
                self.source, offset, nodes, self.state.value_stack, self.start_symbol
            )
            if start_offset == self.too_deep_offset:
                cause, fix = "this statement is too long or too deep", "split it into several"
                errors.append(LanguageError(cause, self.source.get_span(start_offset), fix))
            elif not (is_end_of_input and errors and not nodes):
                errors.append(diagnoser.diagnose_error())
            if self.start_symbol != "program" or (is_end_of_input and diagnoser.block_brace):
                break
            resume_offset = min(max(diagnoser.find_resume_offset(), resume_offset + 1), len(text))
            self._skip_statement(offset, resume_offset)
        return None, errors

    def _skip_statement(self, offset: int, resume_offset: int) -> None:
        self.parser.feed_token(Token("ERROR", "", offset, end_pos=offset))
        assert self.state.lexer.state
        self.state.lexer.state.line_ctr.char_pos = resume_offset

    def _feed_remaining_tokens(self) -> SyntaxTree:
        """Parse the rest of the text, and return the tree."""
        text = self.source.text
        watches_operators = bool(self.operators) or OP_DIRECTIVE.search(text)
        try:
            for token in self.parser.lexer_thread.lex(self.state):
                if watches_operators and self._intercept_statement(token):
                    continue
                if token.type in ("FULL_STOP", "FLAT_OBSERVATION"):
                    report_progress("parsing", token.start_pos or 0, len(text))
                self.state.feed_token(token)
        finally:
            report_progress("parsing", len(text), len(text))
        return self.parser.feed_eof()

    def _intercept_statement(self, token: Token) -> bool:
        """Feed the statement that starts at `token` if it declares or uses an operator."""
        self.is_saved_file |= token.type == "FORMAT"
        if token.type == "FACT_RUN" or not _can_start_statement(self.state):
            return False
        is_declaration = OP_DIRECTIVE.match(self.source.text, get_offset(token)) is not None
        may_use_operator = bool(self.operators) and not self.is_saved_file
        return (is_declaration or may_use_operator) and self._feed_prolog_statement(
            get_offset(token), is_required=is_declaration
        )

    def _feed_prolog_statement(self, offset: int, is_required: bool) -> bool:
        """Feed the statement at `offset`, if it is Prolog and `is_required` or it needs to be."""
        if self.start_symbol != "program":
            return False
        parser = OperatorParser(get_parser(), self.operators, self.source.text, offset)
        tree = parser.parse_statement()
        if parser.is_too_deep:
            self.too_deep_offset = offset
        if tree is None or not (is_required or parser.uses_declared_operator):
            return False
        if find_unclosed_brackets(self.state.value_stack):
            return False
        self._skip_statement(offset, parser.offset)
        self.state.value_stack[-1] = tree
        if tree.data == "op_directive":
            with suppress(LanguageError, ValueError):  # reading the directive reports these
                self.operators.declare(AstBuilder(self.source).read_atom(tree.children[1]).args)
        return True


def _find_start_offset(nodes: Sequence[Node], default: int) -> int:
    return next((get_offset(node) for node in nodes if find_first_token(node)), default)


def _can_start_statement(state: ParserState) -> bool:
    return "ERROR" in state.parse_conf.states[state.position]


def _pop_unfinished_statement(state: ParserState) -> list[Node]:
    """Pop the parser stack until a statement can start, and return the popped nodes."""
    dropped = []
    while state.value_stack and not _can_start_statement(state):
        state.state_stack.pop()
        dropped.append(state.value_stack.pop())
    return dropped[::-1]
