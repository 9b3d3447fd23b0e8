"""Build terms and literals from lark's syntax trees."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Protocol, TypeGuard

lazy from lark import Token

from symml.errors import LanguageError, Span
from symml.logic.aggregates import AGGREGATES, SELECTING
from symml.logic.clauses import Aggregate, Atom, Comments, Compare, Literal, Not, Or
from symml.logic.conditionals import (
    GoalContext,
    build_conditional,
    build_query_context,
    resolve_conditionals,
)
from symml.logic.goal_terms import CANONICAL_OPERATORS, join_operands, to_body
from symml.logic.safety import compute_scope, iter_variable_occurrences
from symml.logic.syntax.literals import format_symbol, is_variable, parse_number, unquote
from symml.logic.syntax.source_text import SourceText
from symml.logic.terms import NIL, Constant, Struct, Term, Var, make_list


class SyntaxTree(Protocol):
    """One of lark's trees. The grammar rule named by `data` decides the type of each child."""

    data: str
    children: list[Any]


type Node = SyntaxTree | Token
"""A tree or a token. Tokens are strings."""

MAX_NESTING_DEPTH = 100
SYMBOL, DECLARED_OP = "SYMBOL", "DECLARED_OP"
"""The terminals that only `OperatorParser` gives: a run of signs, and an operator of `op/3`."""
CONTROL_OPERATORS: dict[str, str] = {"conjunction": ",", "disjunction": ";", "implication": "->"}


def get_node_type(node: Node) -> str:
    """Return the terminal name of a token, or the rule name of a tree."""
    return node.type if isinstance(node, str) else node.data


def is_tree(node: Node, rule: str) -> TypeGuard[SyntaxTree]:
    """Return whether `node` is a tree of the grammar rule `rule`."""
    return not isinstance(node, str) and node.data == rule


def find_first_token(node: Node) -> Token | None:
    """Return the leftmost token of `node`, or None if it has no tokens."""
    leftmost: Node | None = node
    while leftmost is not None and not isinstance(leftmost, str):
        leftmost = next((child for child in leftmost.children if child is not None), None)
    return leftmost


def get_offset(node: Node) -> int:
    """Return the offset in the source text at which `node` starts."""
    token = node if isinstance(node, str) else find_first_token(node)
    assert token is not None and token.start_pos is not None
    return token.start_pos


def get_extent(node: Node) -> tuple[int, int]:
    """Return the start and end offsets of a statement."""
    last = node if isinstance(node, str) else node.children[-1]
    return get_offset(node), get_offset(last) + len(last)


def is_symbol(node: Node) -> TypeGuard[Token]:
    if not isinstance(node, str):
        return False
    return node.type in ("QUOTED", "CUT", SYMBOL, DECLARED_OP) or (
        node.type == "IDENTIFIER" and not is_variable(node)
    )


def split_functor(node: Node) -> Sequence[Node]:
    """Return the name and arguments of a compound or a declared operator, or else `[node]`."""
    if is_tree(node, "compound"):
        return node.children
    if is_tree(node, "binary_operation") and get_node_type(node.children[1]) == DECLARED_OP:
        return [node.children[1], *node.children[::2]]
    is_prefix = is_tree(node, "unary_operation") and get_node_type(node.children[0]) == DECLARED_OP
    return node.children if is_prefix and not isinstance(node, str) else [node]


def list_conjuncts(node: Node) -> Sequence[Node]:
    return node.children if is_tree(node, "conjunction") else [node]


def _is_negated(node: Node) -> bool:
    """Return whether `node` has the form `-(X)`."""
    children = node.children if is_tree(node, "compound") else []
    return len(children) == 2 and get_node_type(children[0]) == "FUNCTOR" and children[0] == "-"


def split_comparison(node: Node) -> tuple[Node, str, Node] | None:
    """Return (left, canonical operator, right), or None if `node` is not a comparison."""
    if not is_tree(node, "binary_operation") or get_node_type(node.children[1]) != "COMPARISON_OP":
        return None
    left, op, right = node.children
    return left, CANONICAL_OPERATORS.get(op, str(op)), right


class AstBuilder:
    """Converts the syntax trees of one source text to AST nodes, and collects errors in `errors`.

    With `is_formula`, `-(x - m) ** 2` is negative, as in mathematics and not as in Prolog.
    """

    def __init__(self, source: SourceText, is_formula: bool = False) -> None:
        self.source = source
        self.is_formula = is_formula
        self.errors: list[LanguageError] = []
        self.anonymous_count = 0
        self.aggregate_names: set[str] = set()  # the attributes defined as aggregates so far
        self.category_names: set[str] = set()  # the attributes declared as categories so far
        self.flat_item_facts: dict[str, Atom] = {}  # a cache for observations, by an item's text
        self._leaf_cache: dict[str, Term] = {}
        self._has_conditional = False  # in the body being read
        self._variable_goals: list[Token] = []

    @contextmanager
    def enter_statement(self) -> Iterator[None]:
        """Scope one statement: restart the numbering of `_`, and record any LanguageError."""
        self.anonymous_count = 0
        try:
            yield
        except LanguageError as error:
            self.errors.append(error)

    def get_span(self, node: Node) -> Span:
        token = find_first_token(node)
        assert token is not None and token.start_pos is not None
        return self.source.get_span(token.start_pos, len(token))

    def make_error(self, node: Node, cause: str, fix: str = "") -> LanguageError:
        return LanguageError(cause, self.get_span(node), fix)

    def attach_inner_comments(
        self, comments: Comments, node: Node, parts: Sequence[Node] = ()
    ) -> Comments:
        """Return `comments` with `inner` set to the comments among the `parts` of `node`."""
        start, end = get_extent(node)
        if not self.source.has_comment(start, end):
            return comments
        offsets = [get_offset(part) for part in parts]
        return replace(comments, inner=self.source.find_inner_comments(start, end, offsets))

    def split_block(
        self, node: SyntaxTree, comments: Comments
    ) -> tuple[list[SyntaxTree], list[Comments], Comments]:
        """Return a block's items, each item's comments, and the block's own comments."""
        keyword, name = node.children[:2]
        items = [
            item for item in node.children[2:] if get_node_type(item) not in ("RBRACE", "FULL_STOP")
        ]
        brace_offset = node.children[2 + len(items)].start_pos
        item_comments, closing = self.source.find_surrounding_comments(
            [*map(get_extent, items)], get_extent(name)[1], brace_offset
        )
        header_and_footer = [
            (keyword.start_pos, name.start_pos),
            (brace_offset, get_extent(node)[1]),
        ]
        inner_comments = tuple(
            *self.source.find_inner_comments(*bounds, ()) for bounds in header_and_footer
        )
        return items, item_comments, replace(comments, closing=closing, inner=inner_comments)

    def read_constant(self, node: Node) -> Constant:
        """Return the symbol or number of `node`, or raise LanguageError if it is neither."""
        if not isinstance(node, str):
            fix = "put a date, or a value with signs in it, in single quotes"
            raise self.make_error(node, "expected one symbol or number here", fix)
        terminal = get_node_type(node)
        if terminal == "IDENTIFIER" and is_variable(node):
            cause = f"{node} is read as a variable, because of its first letter"
            raise self.make_error(node, cause, f"write {format_symbol(node.lower())} or '{node}'")
        try:
            if terminal == "NUMBER":
                return parse_number(node)
            return unquote(node) if terminal == "QUOTED" else str(node)
        except ValueError as error:
            fix = "write \\\\ for a backslash" if terminal == "QUOTED" else "write it as an integer"
            raise self.make_error(node, str(error), fix) from None

    def read_symbol(self, node: Node) -> str:
        value = self.read_constant(node)
        if not isinstance(value, str):
            raise self.make_error(node, "expected a name, not a number", f"write '{node}'")
        return value

    def read_name(self, token: Token) -> str:
        """Return `token` as an unquoted name, for contexts that have no variables or numbers."""
        return self.read_symbol(token) if token.type == "QUOTED" else str(token)

    def read_term(self, node: Node, depth: int = 0) -> Term:
        if isinstance(node, str):
            return self._read_leaf(node)
        self.check_depth(node, depth)
        children = node.children
        match node.data:
            case "compound":
                return Struct(self.read_symbol(children[0]), self.read_terms(children[1:], depth))
            case "binary_operation":
                op = CANONICAL_OPERATORS.get(children[1], str(children[1]))
                operands = self.read_terms(children[::2], depth)
                if (
                    self.is_formula
                    and get_node_type(children[1]) == "POWER_OP"
                    and _is_negated(children[0])
                ):
                    base = self.read_term(children[0].children[1])
                    return Struct("-", (Struct(op, (base, operands[1])),))
                return Struct(op, operands)
            case "unary_operation":
                return Struct(str(children[0]), self.read_terms(children[1:], depth))
            case "negation":
                return Struct("not", self.read_terms(children[1:], depth))
            case "list":
                items = self.read_terms(children[1].children, depth)
                tail = NIL if children[2] is None else self.read_term(children[2], depth + 1)
                return make_list(items, tail)
            case "conjunction" | "disjunction" | "implication":
                items = self.read_terms(children, depth + len(children) - 2)
                return join_operands(items, CONTROL_OPERATORS[node.data])
            case "aggregate":
                fix = f"name its result first: N = {children[0]} {{ ... }}, N > 2"
                raise self.make_error(node, "an aggregate stands alone on one side of =", fix)
        fix = "move it into a rule of its own, and call that rule here"
        raise self.make_error(node, "a test cannot be used as a value", fix)

    def read_terms(self, nodes: Sequence[Node], depth: int = 0) -> tuple[Term, ...]:
        return tuple([self.read_term(node, depth + 1) for node in nodes])

    def _read_leaf(self, token: Token) -> Term:
        text = token.value
        if text == "_":
            self.anonymous_count += 1
            return Var(f"_#{self.anonymous_count}")
        if text not in self._leaf_cache:
            is_named_variable = token.type == "IDENTIFIER" and is_variable(text)
            self._leaf_cache[text] = Var(text) if is_named_variable else self.read_constant(token)
        return self._leaf_cache[text]

    def check_depth(self, node: Node, depth: int) -> None:
        if depth > MAX_NESTING_DEPTH:
            cause = f"this is nested more than {MAX_NESTING_DEPTH} deep"
            raise self.make_error(node, cause, "use a list, or split it into several goals")

    def read_atom(self, node: Node, depth: int = 0) -> Atom:
        name: Node
        name, *args = split_functor(node)
        if is_symbol(name):
            return Atom(
                str(self._read_leaf(name)), self.read_terms(args, depth), self.get_span(name)
            )
        if isinstance(name, str) and get_node_type(name) == "IDENTIFIER":
            cause = f"a predicate cannot be a variable, and {name} starts like one"
            is_capital = name[0] != "_"
            fix = f"write {name[0].lower()}{name[1:]}" if is_capital else "start it with a letter"
            raise self.make_error(name, cause, fix)
        fix = "write a name and its arguments: parent(ann, bob)"
        if get_node_type(node) == "negation":
            fix = "leave it out: what is not stated is false"
        raise self.make_error(node, "expected a predicate here", fix)

    def read_goals(self, node: Node, head: Atom | None = None) -> tuple[Literal, ...]:
        """Return the whole body of the clause with `head`, or of a query if `head` is None."""
        self._has_conditional, self._variable_goals = False, []
        body = self.read_body(node)
        for token in self._variable_goals:
            occurrences = list(iter_variable_occurrences(*body, *filter(None, [head])))
            if occurrences.count(Var(token.value)) < 2:
                self.read_atom(token)  # raises, since nothing can bind the variable
        if not self._has_conditional:
            return body
        context = GoalContext(compute_scope(head)) if head else build_query_context(body)
        return resolve_conditionals(body, context)

    def read_body(self, node: Node, depth: int = 0) -> tuple[Literal, ...]:
        """Return the literals of a conjunction, flattening nested conjunctions."""
        self.check_depth(node, depth)
        if not is_tree(node, "conjunction"):
            return (self.read_literal(node, depth),)
        return tuple(*self.read_body(part, depth + 1) for part in node.children)

    def read_literal(self, node: Node, depth: int = 0) -> Literal:
        if isinstance(node, str):
            if node.type == "IDENTIFIER" and is_variable(node):
                self._variable_goals.append(node)
                return Atom("call", (self.read_term(node),), self.get_span(node))
            return self.read_atom(node, depth)
        match node.data:
            case "negation":
                return Not(self.read_body(node.children[1], depth + 2), self.get_span(node))
            case "disjunction":
                return self._read_alternatives(node.children, depth + 2)[0]
            case "implication":
                return self._read_alternatives([node], depth + 2)[0]
            case "binary_operation" if get_node_type(node.children[1]) == "TERM_OP":
                operands = self.read_terms(node.children[::2], depth)
                return Atom(str(node.children[1]), operands, self.get_span(node))
            case "compound" if get_node_type(node.children[0]) == "FUNCTOR":
                (literal,) = to_body(self.read_term(node, depth), self.get_span(node))
                if isinstance(literal, Compare):  # written as `=(X, Y)`
                    return literal
            case "membership":
                return self._read_membership(node, depth)
            case "missing_test":
                fix = "under `or`, or in a clause, write `not attribute(Observation, _)`"
                raise self.make_error(node, "`is missing` tests an attribute in a classifier", fix)
            case "aggregate":
                self.read_term(node)  # raises, since the result is not assigned
        sides = split_comparison(node)
        if not sides:
            return self.read_atom(node, depth)
        left, op, right = sides
        if op in ("=", "is") and is_tree(right, "aggregate"):
            return self._read_aggregate(self.read_term(left, depth), right, depth)
        if op in ("=", "is") and is_tree(left, "aggregate"):
            return self._read_aggregate(self.read_term(right, depth), left, depth)
        return Compare(
            op, self.read_term(left, depth), self.read_term(right, depth), self.get_span(node)
        )

    def _read_alternatives(self, nodes: Sequence[Node], depth: int) -> tuple[Literal, ...]:
        """Return the goals for `A ; B ; ...`. The alternatives after `If -> Then` are its Else."""
        branches: list[tuple[Literal, ...]] = []
        for index, node in enumerate(nodes):
            if is_tree(node, "implication"):
                self._has_conditional = True
                condition, then = (self.read_body(part, depth) for part in node.children)
                remaining = nodes[index + 1 :]
                otherwise = self._read_alternatives(remaining, depth + 1) if remaining else None
                span = self.get_span(node)
                branches.append((build_conditional(condition, then, otherwise, span=span),))
                break
            branches.append(self.read_body(node, depth))
        return (Or(tuple(branches), self.get_span(nodes[0])),) if branches[1:] else branches[0]

    def _read_membership(self, node: SyntaxTree, depth: int) -> Literal:
        """Expand `X in {a, b}` to `(X = a ; X = b)`."""
        left, keyword, values, _ = node.children
        span = self.get_span(node)
        branches = tuple(
            (Compare("=", self.read_term(left, depth), self.read_constant(value_node), span),)
            for value_node in values.children
        )
        if not branches:
            raise self.make_error(keyword, "this set is empty", "list at least one value")
        disjunction = Or(branches, span) if len(branches) > 1 else branches[0][0]
        return Not((disjunction,), span) if keyword.startswith("not") else disjunction

    def _read_aggregate(self, result: Term, node: SyntaxTree, depth: int) -> Aggregate:
        function, terms, body, _ = node.children
        if function not in AGGREGATES:
            fix = f"use one of {', '.join(AGGREGATES)}"
            raise self.make_error(function, f"{function} is not an aggregate", fix)
        if not terms.children:
            fix = f"name it before the colon: {function} {{ X : p(X) }}"
            raise self.make_error(function, f"there is nothing to {function}", fix)
        if function in SELECTING and len(terms.children) < 2:
            fix = f"write the cost and then the result: {function} {{ Cost, X : p(X, Cost) }}"
            raise self.make_error(function, f"{function} needs two terms before the colon", fix)
        terms_and_body = self.read_terms(terms.children, depth), self.read_body(body, depth + 2)
        return Aggregate(result, str(function), *terms_and_body, self.get_span(function))
