"""Diagnose syntax errors, and find the offset at which parsing can resume."""

import re
from collections.abc import Sequence

from lark import Token

from symml.errors import LanguageError, suggest_name
from symml.logic.blocks.registry import STATEMENT_TYPES
from symml.logic.program import FORMAT_VERSION
from symml.logic.syntax.ast_builder import Node, find_first_token, get_offset
from symml.logic.syntax.grammar_source import KeywordType, list_keywords
from symml.logic.syntax.literals import QUOTES
from symml.logic.syntax.source_text import COMMENT, QUOTED, SourceText

CLOSING_BRACKETS = {"(": ")", "[": "]", "{": "}"}
MAX_TOKEN_LENGTH_SHOWN = 40

UNSUPPORTED_SYNTAX = [
    (r"\*->", "the soft cut (*->) is not supported", "write (If, Then ; not If, Else)"),
    (r"\?\s*::", "decisions (?::) are not supported", "give the fact a probability"),
    (r"~", "distributional clauses (~) are not supported", "list the values: 0.4::a; 0.6::b."),
    (r"=>", "=> is not an operator", "write >= to compare, or `head :- body.` for a rule"),
    (r"<>", "<> is not an operator", "write !="),
    (r"&&?", "& is not an operator", "join goals with a comma, and conditions with `and`"),
    (r"\|\|", "|| is not an operator", "write ; between alternatives"),
    (r"\?-", "a file cannot hold a query", "remove it, and ask with `symml query` or the REPL"),
    (r"/\*", "this comment is never closed", "end it with */"),
    (r"//|#", "this does not start a comment", "start a comment with %"),
    (r"\.[0-9]+", "a number needs a digit before its point", "write 0.5, not .5"),
    (r"[−–—]", "this dash is not a minus sign", "write -"),
    (r"[0-9]+(?![eE][-+]?[0-9])[^\W\d]\w*", "a name cannot start with a digit", "quote it: '2nd'"),
]
"""(pattern, cause, fix) for text that is invalid in any context."""

BLOCK_TYPES = {
    terminal: block_type
    for block_type in STATEMENT_TYPES
    if block_type.item_examples
    for terminal in block_type.examples
}
"""The statement type of each block, by the terminal that starts it."""

STATEMENT_EXAMPLES = {"FORMAT": f"format {FORMAT_VERSION}."} | {
    **block_type.examples for block_type in STATEMENT_TYPES
}
STARTING_TERMINALS = {
    *STATEMENT_EXAMPLES,
    *(*block_type.item_examples for block_type in STATEMENT_TYPES),
}


class SyntaxErrorDiagnoser:
    """Diagnoses the syntax error at `offset`.

    `consumed_nodes` are the tokens and trees of the unfinished statement, and `enclosing_nodes` are
    the rest of the parser's stack.
    """

    def __init__(
        self,
        source: SourceText,
        offset: int,
        consumed_nodes: Sequence[Node],
        enclosing_nodes: Sequence[Node],
        start_symbol: str,
    ) -> None:
        self.source = source
        self.offset = offset
        self.consumed_nodes = consumed_nodes
        self.is_program = start_symbol == "program"
        self.block_brace = next(iter(find_unclosed_brackets(enclosing_nodes)), None)
        self.open_brackets = find_unclosed_brackets(consumed_nodes)
        terminals = map(_get_terminal, (*enclosing_nodes, *consumed_nodes))
        self.block_type = next(
            (BLOCK_TYPES[terminal] for terminal in terminals if terminal in BLOCK_TYPES), None
        )
        self.item_examples = (
            self.block_type.item_examples if self.block_type and self.block_brace else {}
        )
        self.terminals = [_get_terminal(node) for node in consumed_nodes]
        match = re.compile(rf"{QUOTED}|\w+|:-|.").match(source.text, offset)
        self.unexpected_text = match[0] if match else ""

    def diagnose_error(self) -> LanguageError:
        return (
            self._diagnose_unsupported_syntax()
            or self._diagnose_unbalanced_bracket()
            or self._diagnose_keyword()
            or self._diagnose_missing_full_stop()
            or self._diagnose_unexpected_token()
        )

    def find_resume_offset(self) -> int:
        """Return the offset at which the next statement probably starts."""
        text = self.source.text
        if text.startswith("/*", self.offset):
            return len(text)
        if self._is_hash_comment():
            return max(self.offset, text.find("\n", get_offset(self.consumed_nodes[0])))
        if self._is_statement_start() and (
            not self.open_brackets or self._is_unindented_identifier()
        ):
            return self.offset
        if (
            self.unexpected_text
            and self.unexpected_text in QUOTES
            and "{" not in self.open_brackets
        ):
            line = text[self.offset :].partition("\n")[0]
            if line.rstrip().endswith("."):
                return self.offset + len(line)
        depth = sum(bracket == "{" for bracket in self.open_brackets)
        for delimiter in self.source.scan(r"[{}]|\.(?=[\s%]|\Z)", self.offset):
            depth += (delimiter[0] == "{") - (delimiter[0] == "}")
            if depth < 0 and self.block_brace:
                return delimiter.start()
            closes_statement = delimiter[0] == "}" and re.compile(r"\s*\n\w").match(
                text, delimiter.end()
            )
            if (delimiter[0] == "." and (depth <= 0 or self.block_brace)) or (
                closes_statement and depth <= 0
            ):
                return delimiter.end()
        return len(text)

    def _make_error_at_token(self, token: Token, cause: str, fix: str) -> LanguageError:
        return self.source.make_error(cause, get_offset(token), len(token), fix)

    def _make_error_at_offset(self, cause: str, fix: str = "") -> LanguageError:
        if not self.unexpected_text:
            return self.source.make_error(cause, self._find_previous_token_end(), 1, fix)
        return self.source.make_error(cause, self.offset, len(self.unexpected_text), fix)

    def _find_previous_token_end(self) -> int:
        """Return the end offset of the last token before the error."""
        offsets = [get_offset(node) for node in self.consumed_nodes if find_first_token(node)]
        start = max(offsets, default=self.offset)
        tokens = self.source.scan(rf"{QUOTED}|(?!{COMMENT})\S", start, self.offset)
        return max((token.end() for token in tokens), default=self.offset)

    def _is_statement_start(self) -> bool:
        """Return whether the error is on a new line, after what could be a complete statement."""
        if not (self.is_program and self.consumed_nodes):
            return False
        if "IF" in self.terminals and "THEN" not in self.terminals:
            return False
        if self.unexpected_text == "}":
            return bool(self.block_brace)
        is_new_line = "\n" in self.source.text[self._find_previous_token_end() : self.offset]
        return is_new_line and (self.unexpected_text[:1].isalpha() or self.unexpected_text == ":-")

    def _is_unindented_identifier(self) -> bool:
        """Return whether an identifier starts the line, which suggests a new statement."""
        return (
            self.source.text[self.offset - 1 : self.offset] == "\n"
            and self.unexpected_text.isidentifier()
        )

    def _is_hash_comment(self) -> bool:
        return self.is_program and list(self.consumed_nodes[:1]) == ["#"]

    def _diagnose_unsupported_syntax(self) -> LanguageError | None:
        offset = get_offset(self.consumed_nodes[0]) if self._is_hash_comment() else self.offset
        for pattern, cause, fix in UNSUPPORTED_SYNTAX:
            if match := re.compile(pattern).match(self.source.text, offset):
                return self.source.make_error(cause, offset, len(match[0]), fix)
        if self.unexpected_text and self.unexpected_text in QUOTES:
            fix = "close it on the same line; an apostrophe inside is doubled: 'O''Neil'"
            return self._make_error_at_offset("this quote is never closed", fix)
        return None

    def _diagnose_unbalanced_bracket(self) -> LanguageError | None:
        ends_block = self.block_brace and self.unexpected_text == "}"
        if (
            self.unexpected_text in CLOSING_BRACKETS.values()
            and not self.open_brackets
            and not ends_block
        ):
            return self._make_error_at_offset(
                f"this {self.unexpected_text} closes nothing", "remove it, or open it earlier"
            )
        opening_bracket = None
        if self.open_brackets:
            opening_bracket = self.open_brackets[-1]
        elif not self.unexpected_text and not self.consumed_nodes:
            opening_bracket = self.block_brace
        is_statement_end = (
            self.unexpected_text in ("", *".)]}", ":-") or self._is_unindented_identifier()
        )
        if (
            opening_bracket is None
            or self.unexpected_text == CLOSING_BRACKETS[opening_bracket]
            or not is_statement_end
        ):
            return None
        fix = f"add {CLOSING_BRACKETS[opening_bracket]} " + (
            f"before `{self.unexpected_text}`" if self.unexpected_text else "at the end"
        )
        if opening_bracket == "{" and self.unexpected_text == ".":
            fix = "separate the items with commas, and end them with }"
        return self._make_error_at_token(
            opening_bracket, f"this {opening_bracket} is never closed", fix
        )

    def _diagnose_keyword(self) -> LanguageError | None:
        if self.unexpected_text in ("AND", "OR", "THEN", "IN", "IS", "And", "Then"):
            return self._make_error_at_offset(
                "keywords are written in lower case", f"write {self.unexpected_text.lower()}"
            )
        if "IF" in self.terminals and "THEN" not in self.terminals and not self.open_brackets:
            fix = (
                "join conditions with `and`, end with `then CLASS.`, and quote a value with spaces"
            )
            return self._make_error_at_offset(
                f"expected `then` or `and` {self._format_position()}", fix
            )
        if self.terminals != ["IDENTIFIER"]:
            return None
        word = self.consumed_nodes[0]
        assert isinstance(word, str)
        if word == "else":
            return self._make_error_at_token(word, "`else` is not a keyword", "write otherwise")
        for terminal, block_type in BLOCK_TYPES.items():
            if word.upper() in block_type.item_examples and word.islower() and not self.block_brace:
                example = block_type.examples[terminal]
                return self._make_error_at_token(
                    word, f"`{word}` belongs inside a {example.split()[0]}", example
                )
        keywords = [
            keyword
            for keyword in list_keywords(*KeywordType)
            if keyword.upper() in self.item_examples
        ]
        keywords += list_keywords(KeywordType.STATEMENT)
        if self.is_program and (fix := suggest_name(word, keywords)):
            is_followed_by_name = (
                self.unexpected_text[:1].isalnum() or self.unexpected_text[:1] in QUOTES
            )
            if is_followed_by_name and not self._is_statement_start() and self.unexpected_text:
                return self._make_error_at_token(word, f"`{word}` is not a keyword", fix)
        return None

    def _diagnose_missing_full_stop(self) -> LanguageError | None:
        if self.open_brackets or not (
            self._is_statement_start() or (self.is_program and not self.unexpected_text)
        ):
            return None
        if self.terminals[-1] in (
            "NECK",
            "COMMA",
            "COMPARISON_OP",
            "THEN",
            "COLON",
            *STARTING_TERMINALS,
        ):
            return None
        fix = "end it with `.`"
        if "NECK" in self.terminals:
            fix += ", or with `,` if the body goes on"
        return self.source.make_error(
            "this statement has no full stop", self._find_previous_token_end(), 1, fix
        )

    def _diagnose_unexpected_token(self) -> LanguageError:
        example = self._find_example()
        last_terminal = self.terminals[-1] if self.terminals else ""
        fix = f"follow this form: {example}" if example else ""
        is_in_goals = self.open_brackets and (
            self.block_type is None or self.block_type.contains_goals
        )
        if not self.unexpected_text and not self.consumed_nodes:
            return self._make_error_at_offset("there is nothing to read")
        if last_terminal in (
            "COMMA",
            "NECK",
            "COMPARISON_OP",
            "ADDITIVE_OP",
            "MULTIPLICATIVE_OP",
            "NOT",
            "SEMICOLON",
            "_AND",
        ):
            cause = f"something is missing after `{self.consumed_nodes[-1]}`"
            return self.source.make_error(
                cause, get_offset(self.consumed_nodes[-1]), 1, "complete it, or remove it"
            )
        if is_in_goals and self.unexpected_text[:1].isalnum() and last_terminal != "LBRACE":
            fix = "put a comma between items, and quotes round a value with spaces: 'new car'"
        elif "NECK" in self.terminals and (
            self.unexpected_text == ":-" or self.unexpected_text[:1].isalnum()
        ):
            fix = "put a comma between goals, and a full stop after the last"
        elif self.unexpected_text in (",", ";") and not fix:
            fix = "end each fact with a full stop; a rule has one head: `head :- body.`"
        elif self.unexpected_text in (":", "if") and not fix:
            fix = "a rule is written `head :- body.`, and a symbol with a colon needs quotes"
        if not self.unexpected_text:
            return self._make_error_at_offset("the text ends too soon", fix)
        fix = fix or "a fact is written `parent(ann, bob).` and a rule `head :- goal, goal.`"
        text = self.unexpected_text
        if not text.isprintable():
            text = ascii(text)
        return self._make_error_at_offset(f"unexpected `{text[:MAX_TOKEN_LENGTH_SHOWN]}`", fix)

    def _find_example(self) -> str:
        """Return an example of the unfinished statement or block item, or "" if there is none."""
        examples = {**STATEMENT_EXAMPLES, **self.item_examples}
        matching = [
            examples[terminal] for terminal in reversed(self.terminals) if terminal in examples
        ]
        return next(iter([*matching, *self.item_examples.values()]), "")

    def _format_position(self) -> str:
        if not self.unexpected_text:
            return "at the end"
        return f"before `{self.unexpected_text[:MAX_TOKEN_LENGTH_SHOWN]}`"


def _get_terminal(node: Node) -> str:
    return node.type if isinstance(node, str) else ""


def find_unclosed_brackets(nodes: Sequence[Node]) -> list[Token]:
    """Return the opening brackets in `nodes` that have no matching closing bracket."""
    open_brackets: list[Token] = []
    for node in nodes:
        if not isinstance(node, str):
            continue
        if node.type == "P_LPAR":
            open_brackets.append(node.update(value="("))
        elif node in CLOSING_BRACKETS:
            open_brackets.append(node)
        elif open_brackets and node == CLOSING_BRACKETS[open_brackets[-1]]:
            open_brackets.pop()
    return open_brackets
