"""An operator-precedence parser for the Prolog syntax that a fixed grammar cannot describe.

It reads a clause that uses a declared operator, and one that the grammar rejects: with `-->`, `:`,
`{ }`, a bit operator or a clause as a term. It builds the trees that the grammar's rules would.
"""

import re
from collections.abc import Callable
from functools import cache

from lark import Lark, Token, Tree

from symml.logic.goal_terms import CANONICAL_OPERATORS, COMPARE_OPERATORS, NEGATIONS
from symml.logic.syntax.ast_builder import (
    CONTROL_OPERATORS,
    DECLARED_OP,
    SYMBOL,
    Node,
    is_symbol,
    is_tree,
    split_functor,
)
from symml.logic.syntax.literals import is_variable
from symml.logic.syntax.operator_table import (
    INFIX,
    MAX_PRIORITY,
    POSTFIX,
    PREFIX,
    OperatorSyntax,
    OperatorTable,
)
from symml.logic.syntax.term_printer import TERM_OPERATORS

CONTROL_RULES = {operator: rule for rule, operator in CONTROL_OPERATORS.items()} | {
    "|": "disjunction"
}
STATEMENT_RULES = {":-": "clause", "-->": "grammar_rule"}
PUNCTUATION, END = "PUNCTUATION", "FULL_STOP"


class _SyntaxError(Exception):
    """The text is not a Prolog term. The grammar's diagnosis is reported in its place."""


@cache
def _compile_token_pattern(grammar: Lark, is_operand: bool) -> re.Pattern[str]:
    """Return the pattern of a token after any layout. Only an operand may be a negative number."""

    def get_pattern(terminal: str) -> str:
        return grammar.get_terminal(terminal).pattern.to_regexp()

    patterns = {
        "NUMBER": ("" if is_operand else "(?!-)") + get_pattern("NUMBER"),
        "IDENTIFIER": get_pattern("IDENTIFIER"),
        "QUOTED": get_pattern("QUOTED"),
        END: r"\.(?![^\s%])|\Z",
        SYMBOL: r"!=|[!;]|[-+*/\\^<>=~:.?@#&$]+",
        PUNCTUATION: r"[()\[\]{},|]",
    }
    alternatives = "|".join(f"(?P<{name}>{pattern})" for name, pattern in patterns.items())
    return re.compile(f"(?:{get_pattern('IGNORED')})?+(?:{alternatives})")


class OperatorParser:
    """Parses one statement or query of `text`, from `offset`.

    Afterwards `offset` is its end, and `uses_declared_operator` is whether it needed one.
    `is_too_deep` is whether it failed because of nesting, of which each `,` or `;` is a level.
    """

    def __init__(self, grammar: Lark, operators: OperatorTable, text: str, offset: int) -> None:
        self.offset = offset
        self.uses_declared_operator = self.is_too_deep = False
        self._grammar = grammar
        self._operators = operators
        self._text = text

    def parse_statement(self) -> Tree | None:
        """Return the tree of a clause, a grammar rule or a directive, or None."""
        return self._try_parse(self._parse_statement)

    def parse_query(self) -> Tree | None:
        return self._try_parse(self._parse_query)

    def _try_parse(self, parse: Callable[[], Tree]) -> Tree | None:
        try:
            return parse()
        except _SyntaxError:
            return None
        except RecursionError:
            self.is_too_deep = True
            return None

    def _parse_query(self) -> Tree:
        self._accept("?-")
        goal = self._parse_term(MAX_PRIORITY)
        if self._take_token().type != END or self._take_token():
            raise _SyntaxError
        return Tree("goal_input", [goal])

    def _parse_statement(self) -> Tree:
        term, stop = self._parse_term(MAX_PRIORITY), self._take_token()
        if stop.type != END or not stop:
            raise _SyntaxError
        if is_tree(term, "unary_operation") and term.children[0] == ":-":
            name, *_ = split_functor(term.children[1])
            return Tree("op_directive" if name == "op" else "directive", [*term.children, stop])
        is_rule = is_tree(term, "binary_operation") and term.children[1] in STATEMENT_RULES
        parts = term.children if is_rule and isinstance(term, Tree) else [term]
        if not is_symbol(split_functor(parts[0])[0]):
            raise _SyntaxError
        return Tree(STATEMENT_RULES[str(parts[1])] if is_rule else "clause", [*parts, stop])

    def _peek_token(self, is_operand: bool = False) -> Token:
        match = _compile_token_pattern(self._grammar, is_operand).match(self._text, self.offset)
        if match is None or match.lastgroup is None:
            raise _SyntaxError
        start, end = match.span(match.lastgroup)
        return Token(match.lastgroup, self._text[start:end], start, end_pos=end)

    def _take_token(self, is_operand: bool = False) -> Token:
        token = self._peek_token(is_operand)
        self.offset = token.end_pos or 0
        return token

    def _accept(self, text: str) -> bool:
        return self._peek_token() == text and bool(self._take_token())

    def _check_closing[T](self, text: str, result: T) -> T:
        if not self._accept(text):
            raise _SyntaxError
        return result

    def _find_operator(self, token: Token, position: str) -> OperatorSyntax | None:
        return None if token.type == END else self._operators.find_operator(token, position)

    def _parse_term(self, max_priority: int, is_argument: bool = False) -> Node:
        """Parse a term. As in SWI-Prolog, an argument may have any operator but `,` and `|`."""
        left, priority = self._parse_operand(max_priority, is_argument)
        while True:
            token = self._peek_token()
            if is_argument and token.type == PUNCTUATION:
                return left
            infix, postfix = (self._find_operator(token, position) for position in (INFIX, POSTFIX))
            operator = infix or postfix
            if (
                not operator
                or operator.priority > max_priority
                or priority > operator.left_priority
            ):
                return left
            self._take_token()
            self.uses_declared_operator |= operator.is_declared
            if infix and (not postfix or self._is_operand_next()):
                left = _build_infix(
                    left, token, self._parse_term(infix.right_priority, is_argument), infix
                )
            else:
                left = Tree("compound", [token, left])
            priority = operator.priority

    def _is_operand_next(self) -> bool:
        token = self._peek_token(is_operand=True)
        if token.type in (END, PUNCTUATION):
            return token in ("(", "[", "{")
        is_functor = self._text.startswith("(", token.end_pos)
        is_infix = self._find_operator(token, INFIX) and not self._find_operator(token, PREFIX)
        return is_functor or not is_infix

    def _parse_operand(self, max_priority: int, is_argument: bool) -> tuple[Node, int]:
        token = self._take_token(is_operand=True)
        if token.type in (END, PUNCTUATION):
            return self._parse_brackets(token), 0
        if token.type == "NUMBER" or (token.type == "IDENTIFIER" and is_variable(token)):
            return token, 0
        if self._text.startswith("(", self.offset):
            self._take_token()
            return _build_compound(token, self._check_closing(")", self._parse_arguments(")"))), 0
        operator = self._find_operator(token, PREFIX)
        if not operator or not self._is_operand_next():
            return token, 0
        self.uses_declared_operator |= operator.is_declared
        operand = self._parse_term(min(operator.right_priority, max_priority), is_argument)
        priority = min(operator.priority, max_priority)
        if token in NEGATIONS:
            return Tree("negation", [token, operand]), priority
        return Tree("unary_operation", [_mark_operator(token, operator), operand]), priority

    def _parse_arguments(self, closing_bracket: str) -> list[Node]:
        if self._peek_token() == closing_bracket:
            return []
        arguments = [self._parse_term(MAX_PRIORITY, is_argument=True)]
        while self._accept(","):
            arguments.append(self._parse_term(MAX_PRIORITY, is_argument=True))
        return arguments

    def _parse_brackets(self, bracket: Token) -> Node:
        if bracket == "(":
            return self._check_closing(")", self._parse_term(MAX_PRIORITY))
        if bracket == "[":
            items = self._parse_arguments("]")
            tail = (
                self._parse_term(MAX_PRIORITY, is_argument=True)
                if items and self._accept("|")
                else None
            )
            children: list = [bracket, Tree("arguments", items), tail]
            return self._check_closing("]", Tree("list", children))
        if bracket != "{":
            raise _SyntaxError
        name = bracket.update(SYMBOL, "{}")
        if self._accept("}"):
            return name
        return self._check_closing("}", Tree("compound", [name, self._parse_term(MAX_PRIORITY)]))


def _mark_operator(token: Token, operator: OperatorSyntax) -> Token:
    """Return `token` with the terminal type that tells the AST builder what kind of goal it is."""
    name = CANONICAL_OPERATORS.get(token, token)
    is_redefined = operator.is_declared and token in ("<=", "!=")  # Prolog has no such comparison
    if name in COMPARE_OPERATORS and not is_redefined:
        return token.update("COMPARISON_OP")
    if name in TERM_OPERATORS:
        return token.update("TERM_OP")
    return token.update(DECLARED_OP if operator.is_declared else SYMBOL)


def _build_infix(left: Node, token: Token, right: Node, operator: OperatorSyntax) -> Tree:
    if (rule := CONTROL_RULES.get(token)) is None:
        return Tree("binary_operation", [left, _mark_operator(token, operator), right])
    is_chain = rule != "implication" and is_tree(right, rule)
    return Tree(
        rule, [left, *(right.children if is_chain and isinstance(right, Tree) else [right])]
    )


def _build_compound(name: Token, arguments: list[Node]) -> Tree:
    if name in NEGATIONS and arguments:
        goal = Tree("conjunction", arguments) if arguments[1:] else arguments[0]
        return Tree("negation", [name, goal])
    if len(arguments) == 2 and CANONICAL_OPERATORS.get(name, name) in COMPARE_OPERATORS:
        return Tree("binary_operation", [arguments[0], name.update("COMPARISON_OP"), arguments[1]])
    return Tree("compound", [name, *arguments])
