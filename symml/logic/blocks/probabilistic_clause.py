"""Read, print and check probabilistic clauses."""

from collections.abc import Iterator

lazy from lark import Token

from symml.errors import LanguageError
from symml.logic.blocks.statement_type import StatementType
from symml.logic.clauses import Atom, Clause, Comments
from symml.logic.probabilistic_clauses import (
    ProbabilisticClause,
    evaluate_annotations,
    is_plain_probability,
)
from symml.logic.safety import compute_scope
from symml.logic.syntax.ast_builder import AstBuilder, SyntaxTree, get_offset, list_conjuncts
from symml.logic.syntax.compound_tokens import FLAT_TERM, make_token
from symml.logic.syntax.line_wrapping import WrappableLine
from symml.logic.syntax.term_printer import SUM, format_condition, format_term


def _read_clause(builder: AstBuilder, node: SyntaxTree, comments: Comments) -> ProbabilisticClause:
    *head_nodes, body_node, _ = node.children
    annotations, heads = [], []
    for annotation, negation, head in (head_node.children for head_node in head_nodes):
        if negation:
            fix = "derive an exception, and negate it in the body: `a :- b, not exception.`"
            raise builder.make_error(negation, "a negated head is not supported", fix)
        annotations.append(builder.read_term(annotation))
        heads.append(builder.read_atom(head))
    has_body = body_node is not None
    return ProbabilisticClause(
        tuple(annotations),
        tuple(heads),
        builder.read_body(body_node) if has_body else (),
        builder.get_span(node),
        builder.attach_inner_comments(
            comments, node, list_conjuncts(body_node) if has_body else ()
        ),
    )


def _read_flat_fact(builder: AstBuilder, token: Token, comments: Comments) -> ProbabilisticClause:
    offset = get_offset(token)
    annotation, name, *texts = FLAT_TERM.findall(token, 0, len(token) - 1)
    span = builder.source.get_span(offset, len(annotation))
    args = [
        text if text[0] >= "a" else builder.read_term(make_token(text, offset)) for text in texts
    ]
    probability = float(annotation) if "." in annotation else int(annotation)
    return ProbabilisticClause((probability,), (Atom(name, tuple(args), span),), (), span, comments)


def _format_clause(clause: ProbabilisticClause) -> WrappableLine:
    heads = [
        f"{format_term(annotation, SUM)}::{format_condition(head)}"
        for annotation, head in zip(clause.annotations, clause.heads, strict=True)
    ]
    if not clause.body:
        return WrappableLine("", heads, "; ", ".")
    return WrappableLine(
        f"{'; '.join(heads)} :- ", [*map(format_condition, clause.body)], ", ", "."
    )


def _check_annotations(clause: ProbabilisticClause) -> Iterator[LanguageError]:
    """Yield an error for invalid probabilities. Those with variables are checked on use."""
    if is_plain_probability(clause.annotations):
        return
    if not (variables := clause.annotation_variables):
        try:
            evaluate_annotations(clause.annotations, clause.span)
        except LanguageError as error:
            yield error
    elif unbound := set(variables) - compute_scope(*clause.heads, *clause.body):
        cause = f"nothing gives the probability {min(map(str, unbound))} a value"
        yield LanguageError(cause, clause.span, "bind it in the body, or write t(_) to learn it")
    elif clause.has_learnable_annotation:
        cause = "t(_) beside a computed probability is not supported"
        yield LanguageError(cause, clause.span, "give the other heads numbers")


def _to_rules(clause: ProbabilisticClause) -> list[Clause]:
    return [Clause(head, clause.body, clause.span) for head in clause.heads if clause.body]


PROBABILISTIC_CLAUSE: StatementType[ProbabilisticClause] = StatementType(
    statement_class=ProbabilisticClause,
    readers={"probabilistic_clause": _read_clause, "FLAT_PROBABILISTIC_FACT": _read_flat_fact},
    printer=_format_clause,
    list_defined=lambda clause: [head.predicate for head in clause.heads],
    to_clauses=_to_rules,
    check=_check_annotations,
    allows_recursion=True,
)
