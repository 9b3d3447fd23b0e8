"""The AST node of a probabilistic clause, and the meaning of its annotations."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import fsum
from typing import TypeGuard

from symml.errors import LanguageError, Span
from symml.logic.clauses import NO_COMMENTS, Atom, Comments, Literal
from symml.logic.terms import Printable, Struct, Term, Var, fold_term, iter_variables
lazy from symml.logic.operators import CONSTANTS, OPERATORS

LEARNABLE = "t"
SUM_TOLERANCE = 1e-9
ANNOTATION_FIX = "write a number from 0 to 1, an expression such as 1/6, or t(_) to learn it"


@dataclass(frozen=True, slots=True)
class ProbabilisticClause(Printable):
    """`0.2::a; 0.8::b :- body.` Each ground instance chooses at most one of `heads`.

    `annotations` has each head's probability: an arithmetic term, or `t(_)` if it is learnable.
    """

    annotations: tuple[Term, ...]
    heads: tuple[Atom, ...]
    body: tuple[Literal, ...] = ()
    span: Span | None = field(default=None, compare=False, repr=False)
    comments: Comments = field(default=NO_COMMENTS, compare=False, repr=False)

    @property
    def has_learnable_annotation(self) -> bool:
        return any(map(is_learnable, self.annotations))

    @property
    def annotation_variables(self) -> list[Var]:
        """The variables that the probabilities are computed from."""
        return [*iter_variables(*(term for term in self.annotations if not is_learnable(term)))]


def is_learnable(annotation: Term) -> bool:
    return isinstance(annotation, Struct) and annotation.name == LEARNABLE


def is_plain_probability(annotations: Sequence[Term]) -> TypeGuard[Sequence[float]]:
    """Return whether `annotations` is one valid number, as it is for most clauses."""
    return len(annotations) == 1 and isinstance(annotations[0], float) and 0 < annotations[0] < 1


def evaluate_annotations(annotations: Sequence[Term], span: Span | None) -> list[float]:
    """Return the value of each ground annotation. `t(P)` has the value P, and `t(_)` has 0.

    Raises LanguageError unless each is from 0 to 1 and their sum is at most 1.
    """
    probabilities = [_evaluate_annotation(annotation, span) for annotation in annotations]
    if (total := fsum(probabilities)) > 1 + SUM_TOLERANCE:
        cause = f"the probabilities of this disjunction sum to {total:.10g}, which is over 1"
        fix = "lower them, or write independent alternatives as separate clauses"
        raise LanguageError(cause, span, fix)
    return probabilities


def _evaluate_annotation(annotation: Term, span: Span | None) -> float:
    match annotation:
        case Struct(name="t", args=(Var(),)):
            return 0.0
        case Struct(name="t", args=(initial_value,)):
            annotation = initial_value
        case Struct(name="t"):
            cause = "a separate learned probability for each instance, t(_, X), is not supported"
            raise LanguageError(cause, span, "write t(_), or one clause for each instance")
    try:
        value = _evaluate_term(annotation)
    except KeyError, ArithmeticError, ValueError, TypeError:
        cause = f"{annotation} is not a probability"
        if (
            isinstance(annotation, Struct)
            and (annotation.name, len(annotation.args)) not in OPERATORS
        ):
            cause += ", and continuous distributions are not supported"
        raise LanguageError(cause, span, ANNOTATION_FIX) from None
    if not 0 <= value <= 1:
        raise LanguageError(f"the probability {value} is outside 0 to 1", span, ANNOTATION_FIX)
    return float(value)


def _evaluate_term(term: Term) -> float:
    return fold_term(
        term,
        lambda leaf: leaf if isinstance(leaf, int | float) else CONSTANTS[str(leaf)],
        lambda name, operands: float(OPERATORS[name, len(operands)].scalar(*operands)),
    )
