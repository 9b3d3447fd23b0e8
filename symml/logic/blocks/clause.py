"""Read and print clauses, the operators that they use, and runs of facts parsed in bulk."""

from collections import Counter
from collections.abc import Iterator
from functools import cache

lazy from lark import Token

from symml.errors import LanguageError
from symml.logic.blocks.statement_type import StatementType
from symml.logic.clauses import Atom, Clause, Comments
from symml.logic.program import Directive, Facts, FactTable
from symml.logic.safety import iter_variable_occurrences
from symml.logic.syntax.ast_builder import (
    AstBuilder,
    Node,
    SyntaxTree,
    get_offset,
    is_tree,
    list_conjuncts,
)
from symml.logic.syntax.grammar_rules import read_grammar_rule
from symml.logic.syntax.line_wrapping import WrappableLine, attach_comments
from symml.logic.syntax.literals import format_symbol, is_variable
from symml.logic.syntax.operator_table import OperatorTable
from symml.logic.syntax.source_text import locate_variable
from symml.logic.syntax.term_printer import format_condition, format_term
from symml.logic.terms import Struct, Var, iter_variables
lazy from symml.logic.syntax.bulk_facts import split_facts


def _read_head(builder: AstBuilder, node: SyntaxTree) -> Atom:
    """Return the head. Textbooks define `not/1` by cut; such a rule is kept, and never called."""
    head, *remainder = node.children
    if is_tree(head, "negation") and remainder[1:]:
        operand: Node = head.children[1]
        if isinstance(operand, str) and is_variable(operand):
            return Atom("not", (builder.read_term(operand),), builder.get_span(head))
    return builder.read_atom(head)


def _read_clause(builder: AstBuilder, node: SyntaxTree, comments: Comments) -> Clause:
    head = _read_head(builder, node)
    if len(node.children) == 2:
        return Clause(head, (), head.span, builder.attach_inner_comments(comments, node))
    body = node.children[2]
    comments = builder.attach_inner_comments(comments, node, list_conjuncts(body))
    return Clause(head, builder.read_goals(body, head), head.span, comments)


def _read_op_directive(builder: AstBuilder, node: SyntaxTree, comments: Comments) -> Directive:
    goal = builder.read_atom(node.children[1])
    try:
        OperatorTable().declare(goal.args)
    except ValueError as error:
        raise builder.make_error(
            node.children[1], str(error), "write :- op(700, xfx, likes)."
        ) from None
    return Directive(goal.name, goal.args, goal.span, builder.attach_inner_comments(comments, node))


def _read_fact_run(builder: AstBuilder, token: Token, comments: Comments) -> Facts:
    text = token.value
    return Facts(text, split_facts(text), builder.source.get_span(get_offset(token)), comments)


def _format_clause(clause: Clause) -> WrappableLine:
    head = format_condition(clause.head)
    if not clause.body:
        return WrappableLine(f"{head}()." if head == "end_of_file" else f"{head}.")
    return WrappableLine(f"{head} :- ", [*map(format_condition, clause.body)], ", ", ".")


def _format_fact_run(facts: Facts) -> list[str]:
    text = facts.text or "\n".join(*_iter_fact_lines(table) for table in facts.tables)
    return attach_comments([text], facts.comments)


def _iter_fact_lines(table: FactTable) -> Iterator[str]:
    name = format_symbol(table.predicate[0])
    format_constant_at = cache(lambda i: format_term(table.constants[i]))
    rows = zip(
        *(map(format_constant_at, map(int, column)) for column in table.columns), strict=True
    )
    return (f"{name}({', '.join(row)})." for row in rows)


def _find_singleton_head_variables(clause: Clause) -> Iterator[LanguageError]:
    """Yield an error for each named head variable that occurs only once.

    Heads with a list or compound argument are exempt, since singletons are common there.
    """
    args = clause.head.args
    has_variable = any(isinstance(arg, Var) for arg in args)
    if not has_variable or any(isinstance(arg, Struct) for arg in args):
        return
    occurrence_counts = Counter(iter_variable_occurrences(clause.head, *clause.body))
    for variable in iter_variables(*args):
        if occurrence_counts[variable] == 1 and not variable.name.startswith("_"):
            fix = f"use it in the body, or write _ for any value, or '{variable}' for a symbol"
            cause = f"{variable} occurs only in the head, so nothing gives it a value"
            yield LanguageError(
                cause, locate_variable(variable, clause.head.span or clause.span), fix
            )


CLAUSE: StatementType[Clause] = StatementType(
    statement_class=Clause,
    readers={
        "clause": _read_clause,
        "grammar_rule": read_grammar_rule,
        "op_directive": _read_op_directive,
    },
    printer=_format_clause,
    list_defined=lambda clause: [clause.head.predicate],
    to_clauses=lambda clause: [clause],
    check=_find_singleton_head_variables,
    allows_recursion=True,
)
FACT_RUN: StatementType[Facts] = StatementType(
    statement_class=Facts,
    readers={"FACT_RUN": _read_fact_run},
    printer=_format_fact_run,
    list_defined=lambda facts: [table.predicate for table in facts.tables],
)
