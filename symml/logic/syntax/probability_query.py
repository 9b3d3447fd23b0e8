"""Parse queries for probabilistic models, such as `CO | BP = LOW` and `decode [a, b, c]`."""

from collections.abc import Collection
from typing import NamedTuple

from lark import Token

from symml.errors import QueryError
from symml.logic.goal_terms import CANONICAL_OPERATORS
from symml.logic.syntax.ast_builder import AstBuilder, SyntaxTree
from symml.logic.syntax.grammar import parse_source
from symml.logic.syntax.source_text import SourceText

type Assignment = tuple[str, str | None]
"""A name, with the value after its `=`, if it has one."""
type Assignments = list[Assignment]


class Restriction(NamedTuple):
    """`name relation value`: a comparison with a state, `in` a list, or `~` likelihoods."""

    name: str
    relation: str
    value: str | list[str] | dict[str, str]


class ProbabilityQuery(NamedTuple):
    """`operation targets | evidence`. The symbols of a bracketed list are `targets`."""

    operation: str
    targets: Assignments
    evidence: Assignments


class NetworkQuery(NamedTuple):
    """A `ProbabilityQuery` whose terms may be restrictions, with the assignments of `do(...)`."""

    operation: str
    targets: list[Assignment | Restriction]
    evidence: list[Assignment | Restriction]
    interventions: Assignments


def parse_probability_query(
    text: str, operations: Collection[str], fix: str = ""
) -> ProbabilityQuery:
    """Parse a query. Its first word is the operation if it is unquoted and in `operations`.

    >>> parse_probability_query("mpe | O2 = <5", ["mpe"])
    ProbabilityQuery(operation='mpe', targets=[], evidence=[('O2', '<5')])
    """
    operation, *parts, interventions = parse_network_query(text, operations, fix)
    targets, evidence = (
        [term for term in part if not isinstance(term, Restriction)] for part in parts
    )
    if interventions or [targets, evidence] != parts:
        raise QueryError("only a network takes sets, ranges, likelihoods and `do`", fix=fix)
    return ProbabilityQuery(operation, targets, evidence)


def parse_network_query(text: str, operations: Collection[str], fix: str = "") -> NetworkQuery:
    builder = AstBuilder(SourceText(text, "<query>"))
    tree, errors = parse_source(builder.source, "probability_query_input")
    if errors or tree is None:
        raise QueryError("this model cannot read that question", errors[0].span, fix)
    first, *rest = [
        part.children for part in tree.children if part is not None and not isinstance(part, str)
    ]
    operation = ""
    if first and first[0].data == "assignment":
        first_name, first_value = first[0].children
        if first_name.lower() in operations and first_value is None:
            operation, first = first_name.lower(), first[1:]
    targets = _read_terms(builder, first)
    if any(isinstance(part, str) and part == "[" for part in tree.children):
        targets += [_read_assignment(builder, token, None) for token in rest[0]]
        return NetworkQuery(operation, targets, [], [])
    evidence_nodes = [*nodes for nodes in rest]
    actions = [*node.children for node in (*first, *evidence_nodes) if node.data == "intervention"]
    interventions = [_read_assignment(builder, *node.children) for node in actions]
    return NetworkQuery(operation, targets, _read_terms(builder, evidence_nodes), interventions)


def _read_terms(builder: AstBuilder, nodes: list[SyntaxTree]) -> list[Assignment | Restriction]:
    return [
        _read_assignment(builder, *node.children)
        if node.data == "assignment"
        else _read_restriction(builder, node)
        for node in nodes
        if node.data != "intervention"
    ]


def _read_assignment(builder: AstBuilder, name: Token, value: Token | None) -> Assignment:
    return builder.read_name(name), None if value is None else builder.read_name(value)


def _read_restriction(builder: AstBuilder, node: SyntaxTree) -> Restriction:
    name, *words = map(builder.read_name, node.children)
    if node.data == "comparison":
        return Restriction(name, CANONICAL_OPERATORS.get(words[0], words[0]), words[1])
    if node.data == "state_set":
        return Restriction(name, "in", words)
    return Restriction(name, "~", dict(zip(words[::2], words[1::2], strict=True)))
