"""Conversion between goals and the terms that stand for them, as in `findall/3` and `clause/2`."""

from collections.abc import Sequence
from functools import reduce

from symml.errors import Span
from symml.logic.clauses import Aggregate, Atom, Compare, Conditional, Literal, Not, Or
from symml.logic.conditionals import build_conditional, split_conditional
from symml.logic.terms import Struct, Term, make_list

CANONICAL_OPERATORS = {"=<": "<=", "≤": "<=", "≥": ">=", "\\=": "!=", "≠": "!="}
COMPARE_OPERATORS = frozenset(["<", "<=", ">", ">=", "=:=", "=\\=", "=", "!=", "==", "\\==", "is"])
NEGATIONS = ("not", "\\+")


def split_operands(term: Term, operator: str) -> list[Term]:
    """Return the operands of a chain of the right-associative `operator`."""
    operands = []
    while isinstance(term, Struct) and term.name == operator and len(term.args) == 2:
        operands.append(term.args[0])
        term = term.args[1]
    return [*operands, term]


def join_operands(operands: Sequence[Term], operator: str) -> Term:
    """Return the chain of the right-associative `operator` over `operands`."""
    return reduce(lambda right, left: Struct(operator, (left, right)), reversed(operands))


def to_body(term: Term, span: Span | None = None) -> tuple[Literal, ...]:
    """Return the goals that `term` stands for. A variable or a number `X` becomes `call(X)`.

    >>> from symml.logic.parser import parse_term
    >>> [str(goal) for goal in to_body(parse_term("(p(X), X < 2, G)"))]
    ['p(X)', 'X < 2', 'call(G)']
    """
    match term:
        case Struct(name=",", args=(_, _)):
            return tuple(*to_body(operand, span) for operand in split_operands(term, ","))
        case Struct(name=";", args=(Struct(name="->", args=(condition, then)), otherwise)):
            bodies = (to_body(part, span) for part in (condition, then, otherwise))
            return (build_conditional(*bodies, span=span),)
        case Struct(name="->", args=(condition, then)):
            return (build_conditional(to_body(condition, span), to_body(then, span), span=span),)
        case Struct(name=";", args=branches) if len(branches) == 2:
            return (Or(tuple(to_body(branch, span) for branch in branches), span),)
        case Struct(name=name, args=(goal,)) if name in NEGATIONS:
            return (Not(to_body(goal, span), span),)
        case Struct(name=name, args=args):
            operator = CANONICAL_OPERATORS.get(name, name)
            if operator in COMPARE_OPERATORS and len(args) == 2:
                return (Compare(operator, args[0], args[1], span),)
            return (Atom(name, args, span),)
    return (Atom(term, (), span) if isinstance(term, str) else Atom("call", (term,), span),)


def to_goal_term(body: Sequence[Literal]) -> Term:
    """Return the term for a conjunction, which is `true` if it is empty."""
    return join_operands(list(map(_convert_literal, body)) or ["true"], ",")


def _convert_literal(literal: Literal) -> Term:
    match literal:
        case Atom():
            return Struct(literal.name, literal.args) if literal.args else literal.name
        case Compare():
            return Struct(literal.op, (literal.left, literal.right))
        case Not():
            return Struct("not", (to_goal_term(literal.body),))
        case Conditional():
            condition, then, otherwise = split_conditional(literal)
            term = Struct("->", (to_goal_term(condition), to_goal_term(then)))
            return term if otherwise is None else Struct(";", (term, to_goal_term(otherwise)))
        case Or():
            return join_operands(list(map(to_goal_term, literal.branches)) or ["fail"], ";")
        case Aggregate():
            operands = make_list(literal.terms), to_goal_term(literal.body)
            return Struct("=", (literal.result, Struct(literal.function, operands)))
