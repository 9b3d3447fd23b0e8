"""Read and print `declare`, `constraint` and `test` statements."""

from collections.abc import Sequence

from symml.errors import suggest_name
from symml.logic.blocks.statement_type import StatementType
from symml.logic.clauses import Atom, Clause, Comments, Not
from symml.logic.integrity import TYPE_NAMES, Constraint, Declaration, TestCase, TypedArgument
from symml.logic.syntax.ast_builder import (
    AstBuilder,
    Node,
    SyntaxTree,
    get_node_type,
    get_offset,
    is_tree,
    list_conjuncts,
)
from symml.logic.syntax.line_wrapping import WrappableLine
from symml.logic.syntax.literals import format_symbol
from symml.logic.syntax.term_printer import format_condition, format_terms
from symml.logic.terms import iter_variables

_PUNCTUATION = ("RBRACE", "FULL_STOP")


def _read_declaration(builder: AstBuilder, node: SyntaxTree, comments: Comments) -> Declaration:
    _, name, argument_list, _ = node.children
    argument_nodes = argument_list.children if argument_list else []
    return Declaration(
        builder.read_symbol(name),
        tuple(_read_typed_argument(builder, argument) for argument in argument_nodes),
        builder.get_span(name),
        builder.attach_inner_comments(comments, node, argument_nodes),
    )


def _read_typed_argument(builder: AstBuilder, node: SyntaxTree) -> TypedArgument:
    name, type_node = builder.read_name(node.children[0]), node.children[1]
    if not isinstance(type_node, str):
        if not type_node.children:
            raise builder.make_error(node, f"{name} allows no value", "list at least one")
        return TypedArgument(name, tuple(map(builder.read_constant, type_node.children)))
    if type_node not in TYPE_NAMES:
        choices = f"use one of {', '.join(TYPE_NAMES)}, or list the values: {{low, high}}"
        fix = suggest_name(type_node, TYPE_NAMES) or choices
        raise builder.make_error(node.children[1], f"{type_node} is not a type", fix)
    return TypedArgument(name, str(type_node))


def _read_constraint(builder: AstBuilder, node: SyntaxTree, comments: Comments) -> Constraint:
    _, name, body, _ = node.children
    comments = builder.attach_inner_comments(comments, node, list_conjuncts(body))
    return Constraint(
        builder.read_symbol(name), builder.read_goals(body), builder.get_span(name), comments
    )


def _read_test_case(builder: AstBuilder, node: SyntaxTree, comments: Comments) -> TestCase:
    _, name, *parts = _drop_punctuation(node.children)
    [body] = [part for part in parts if not is_tree(part, "given_facts")]
    fact_nodes = _drop_punctuation(
        [*part.children for part in parts if is_tree(part, "given_facts")]
    )
    literals = builder.read_goals(body)
    removed = [fact.children[1] for fact in fact_nodes if is_tree(fact, "negation")]
    added = [fact for fact in fact_nodes if not is_tree(fact, "negation")]
    comment_anchors = [*list_conjuncts(body), *fact_nodes[1:]]  # the first fact shares a line
    return TestCase(
        builder.read_symbol(name),
        literals,
        tuple(_read_given_fact(builder, fact) for fact in added),
        tuple(map(builder.read_atom, removed)),
        builder.get_span(name),
        builder.attach_inner_comments(comments, node, sorted(comment_anchors, key=get_offset)),
    )


def _drop_punctuation(nodes: Sequence[Node]) -> list[Node]:
    return [node for node in nodes if get_node_type(node) not in _PUNCTUATION]


def _read_given_fact(builder: AstBuilder, node: Node) -> Atom:
    atom = builder.read_atom(node)
    if variable := next(iter_variables(*atom.args), None):
        cause = f"a given fact holds no variables, and {variable} starts like one"
        raise builder.make_error(node, cause, "write the symbol in lower case or in single quotes")
    return atom


def format_type(argument: TypedArgument) -> str:
    """Return the type of `argument` as it is written in a declaration."""
    value_type = argument.value_type
    return value_type if isinstance(value_type, str) else f"{{{format_terms(value_type)}}}"


def _format_declaration(declaration: Declaration) -> WrappableLine:
    opening = f"declare {format_symbol(declaration.name)}"
    arguments = [
        f"{format_symbol(argument.name)}: {format_type(argument)}"
        for argument in declaration.arguments
    ]
    if not arguments:
        return WrappableLine(f"{opening}.")
    return WrappableLine(f"{opening}(", arguments, suffix=").")


def _format_constraint(constraint: Constraint) -> WrappableLine:
    goals = [*map(format_condition, constraint.body)]
    return WrappableLine(f"constraint {format_symbol(constraint.name)}: ", goals, suffix=".")


def _format_test_case(test: TestCase) -> WrappableLine:
    opening = f"test {format_symbol(test.name)}: "
    goals = [*map(format_condition, test.body)]
    removals = [Not((pattern,)) for pattern in test.removed_facts]
    facts = [*map(format_condition, removals), *map(format_condition, test.added_facts)]
    if not facts:
        return WrappableLine(opening, goals, suffix=".")
    parts = [*goals[:-1], f"{goals[-1]} given {{ {facts[0]}", *facts[1:]]
    return WrappableLine(opening, parts, suffix=" }.")


def _to_clauses(statement: Constraint | TestCase) -> list[Clause]:
    """Return a clause whose head no goal calls, so that the body gets the static checks."""
    return [Clause(Atom(f"\0{statement.name}"), statement.body, statement.span)]


DECLARATION: StatementType[Declaration] = StatementType(
    statement_class=Declaration,
    readers={"declaration": _read_declaration},
    printer=_format_declaration,
    examples={"DECLARE": "declare income(person: symbol, amount: number)."},
    list_defined=lambda declaration: [declaration.predicate],
    contains_goals=False,
)
CONSTRAINT: StatementType[Constraint] = StatementType(
    statement_class=Constraint,
    readers={"constraint": _read_constraint},
    printer=_format_constraint,
    examples={"CONSTRAINT": "constraint no_debt: income(P, A), A < 0."},
    to_clauses=_to_clauses,
)
TEST_CASE: StatementType[TestCase] = StatementType(
    statement_class=TestCase,
    readers={"test_case": _read_test_case},
    printer=_format_test_case,
    examples={"TEST": "test adult_qualifies: award(dee, 400) given { age(dee, 30) }."},
    to_clauses=_to_clauses,
)
