"""Evaluating `constraint` statements, and `declare` statements on the facts that rules derive."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from symml.engine.answers import Answers
from symml.engine.binding_text import MAX_LISTED_ROWS, format_bindings
from symml.engine.fact_types import find_atom_mismatch
from symml.engine.query_executor import QueryExecutor, find_answer_variables
from symml.errors import LimitError, QueryError
from symml.logic.clauses import Atom, Clause
from symml.logic.integrity import Constraint, Declaration
from symml.logic.printer import show
from symml.logic.program import Program
from symml.logic.terms import Term, Var


@dataclass(frozen=True)
class Violation:
    """A constraint that has answers. `str` describes it with the first few.

    Attributes
    ----------
    constraint : Constraint
        The statement, with its `name`, `body` and `span`.
    answers : Answers
        The values that violate it.
    """

    constraint: Constraint
    answers: Answers

    def __str__(self) -> str:
        return f"constraint {show(self.constraint.name)} is {describe_answers(self.answers)}"


def describe_answers(answers: Answers) -> str:
    """Return `violated by P = ann`, listing the first few of `answers`."""
    return describe_rows(answers.variables, answers.to_terms(MAX_LISTED_ROWS), len(answers))


def describe_rows(names: Sequence[str], rows: Sequence[Sequence[Term]], row_count: int) -> str:
    return f"violated by {format_bindings(names, rows, row_count)}" if names else "violated"


def find_violation(executor: QueryExecutor, constraint: Constraint) -> Violation | None:
    body = constraint.body
    answers = executor.solve_body(find_answer_variables(body), executor.prepare_goal(body))
    return Violation(constraint, answers) if answers else None


def iter_type_violations(
    program: Program, query: Callable[[Sequence[Atom]], Answers]
) -> Iterator[tuple[Constraint, str]]:
    """Yield a constraint and a message for each declared predicate that derives a wrong type.

    The constraint's body is the first such fact. A predicate that `query` cannot list is skipped.
    """
    derived = {clause.head.predicate for clause in program.find(Clause) if clause.body}
    for declaration in dict.fromkeys(program.find(Declaration)):
        if declaration.predicate not in derived:
            continue
        variables = tuple(Var(f"A{index}") for index in range(len(declaration.arguments)))
        try:
            rows = query([Atom(declaration.name, variables)]).to_terms()
        except QueryError, LimitError:
            continue
        for fact in (Atom(declaration.name, tuple(row)) for row in rows):
            if mismatch := find_atom_mismatch(declaration, fact):
                constraint = Constraint(declaration.name, (fact,), declaration.span)
                yield constraint, f"is violated by {show(fact)}: {mismatch.cause}"
                break
