"""Translating a grammar rule, `head --> body.`, to a clause on difference lists."""

from itertools import count
from typing import Any

from symml.logic.clauses import Atom, Clause, Comments, Compare, Literal, Not, Or
from symml.logic.conditionals import GoalContext, build_conditional, resolve_conditionals
from symml.logic.safety import compute_scope
from symml.logic.syntax.ast_builder import (
    AstBuilder,
    Node,
    SyntaxTree,
    get_extent,
    get_node_type,
    is_tree,
)
from symml.logic.terms import NIL, Term, Var, make_list, split_list

type Body = tuple[Literal, ...]


def read_grammar_rule(builder: AstBuilder, node: SyntaxTree, comments: Comments) -> Clause:
    """Return the clause for a grammar rule. Each nonterminal gains two arguments."""
    translator = _RuleTranslator(builder, node)
    start, end = translator.create_variable(), translator.create_variable()
    head = translator.read_nonterminal(node.children[0], start, end)
    body = translator.translate(node.children[2], start, end, 0)
    body = resolve_conditionals(body, GoalContext(compute_scope(head)))
    return Clause(head, body, head.span, builder.attach_inner_comments(comments, node))


class _RuleTranslator:
    def __init__(self, builder: AstBuilder, node: SyntaxTree) -> None:
        self.builder = builder
        start, end = get_extent(node)
        text = builder.source.text[start:end]
        self._names = (name for number in count() if (name := f"S{number}") not in text)

    def create_variable(self) -> Var:
        return Var(next(self._names))

    def read_nonterminal(self, node: Node, start: Var, end: Var) -> Atom:
        atom = self.builder.read_atom(node)
        return Atom(atom.name, (*atom.args, start, end), atom.span)

    def translate(self, node: Node, start: Var, end: Var, depth: int) -> Body:
        """Return the goals by which `node` consumes the items from `start` up to `end`."""
        builder, span = self.builder, self.builder.get_span(node)
        builder.check_depth(node, depth)
        consumes_nothing = Compare("=", start, end, span)
        if is_tree(node, "conjunction"):
            positions = [start, *(self.create_variable() for _ in node.children[1:]), end]
            parts = zip(node.children, positions, positions[1:], strict=False)
            return tuple(*self.translate(*part, depth + 1) for part in parts)
        if is_tree(node, "disjunction"):
            return self._translate_alternatives(node.children, start, end, depth + 1)
        if is_tree(node, "implication"):
            return self._translate_alternatives([node], start, end, depth + 1)
        if is_tree(node, "negation"):
            body = self.translate(node.children[1], start, Var(f"_{next(self._names)}"), depth + 1)
            return Not(body, span), consumes_nothing
        if node == "!":
            return builder.read_atom(node), consumes_nothing
        if is_tree(node, "compound") and node.children[0] == "{}":
            return *builder.read_body(node.children[1], depth), consumes_nothing
        if (items := self._read_terminals(node)) is not None:
            return (Compare("=", start, make_list(items, end), span),)
        if isinstance(term := builder.read_term(node) if isinstance(node, str) else None, Var):
            return (Atom("phrase", (term, start, end), span),)
        return (self.read_nonterminal(node, start, end),)

    def _read_terminals(self, node: Node) -> list[Term] | None:
        """Return the items of a list, or the character codes of a double-quoted text."""
        if isinstance(node, str) and get_node_type(node) == "QUOTED" and node[0] == '"':
            return [ord(character) for character in self.builder.read_symbol(node)]
        if not is_tree(node, "list"):
            return None
        items, tail = split_list(self.builder.read_term(node))
        if tail != NIL:
            raise self.builder.make_error(
                node, "a list of terminals cannot have a tail", "use a nonterminal for the rest"
            )
        return items

    def _translate_alternatives(self, nodes: list[Node], start: Var, end: Var, depth: int) -> Body:
        """Return the goals for `A ; B ; ...`. The alternatives after `If -> Then` are its Else."""
        branches: list[Body] = []
        for index, node in enumerate(nodes):
            if is_tree(node, "implication"):
                branches.append(self._translate_conditional(nodes[index:], start, end, depth))
                break
            branches.append(self.translate(node, start, end, depth))
        span = self.builder.get_span(nodes[0])
        return (Or(tuple(branches), span),) if branches[1:] else branches[0]

    def _translate_conditional(self, nodes: list[Any], start: Var, end: Var, depth: int) -> Body:
        first, *others = nodes
        middle = self.create_variable()
        condition = self.translate(first.children[0], start, middle, depth)
        then = self.translate(first.children[1], middle, end, depth)
        otherwise = self._translate_alternatives(others, start, end, depth + 1) if others else None
        return (build_conditional(condition, then, otherwise, span=self.builder.get_span(first)),)
