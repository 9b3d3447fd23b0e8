"""The `query/1` and `evidence/1,2` statements of a program, and evidence that a caller gives."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import NamedTuple

from symml.data.truth_spellings import TRUTH_SPELLINGS
from symml.engine.column_encoding import to_term
from symml.errors import QueryError, Span, SymmlError
from symml.logic.clauses import Atom, Clause, Compare, Not, Predicate
from symml.logic.dependency_graph import iter_calls
from symml.logic.facts import find_fact_spans, is_ground_fact
from symml.logic.parser import parse_goal
from symml.logic.probabilistic_clauses import ProbabilisticClause
from symml.logic.program import Program
from symml.logic.terms import Struct, Term, Var
from symml.logic.unification import match
from symml.models.probabilistic_logic.rules import Body
from symml.models.random_variables import Variable, format_state

QUERY, EVIDENCE = "query", "evidence"
EVIDENCE_PREDICATES = (EVIDENCE, 1), (EVIDENCE, 2)
TRUTH_VALUES: dict[Term, bool] = {"true": True, "false": False}
MAX_CACHED_GOALS = 10_000

type EvidenceLike = str | Mapping[str, object] | None


class ObservedGoal(NamedTuple):
    """A goal and its observed truth value. `statement` is the `evidence` atom that states it."""

    body: Body
    value: bool
    statement: Atom | None = None


def to_goal(term: Term) -> Body:
    """Convert the argument of `query` or `evidence` to the goal that it spells."""
    match term:
        case Struct(name="not" | "\\+", args=(negated,)):
            return (Not(to_goal(negated)),)
        case Struct(name=",", args=(left, right)):
            return (*to_goal(left), *to_goal(right))
        case Struct(name=name, args=args):
            return (Atom(name, args),)
        case str(name):
            return (Atom(name),)
    fix = "write a name and its arguments: smokes(ann)"
    raise QueryError(f"{term} is not an atom, so it has no probability", fix=fix)


def read_evidence_statement(statement: Atom, program: Program) -> Iterator[ObservedGoal]:
    """Yield the observation that `statement` makes, unless the program's rules use it as data."""
    term, value = (*statement.args, "true")[:2]
    with locate_errors(statement, program):
        if value in TRUTH_VALUES:
            yield _split_negation(to_goal(term), TRUTH_VALUES[value], statement)
        elif not is_called(statement.predicate, program):
            fix = f"write evidence({term}, true)."
            raise QueryError(f"evidence is true or false, not {value}", fix=fix)


def is_called(predicate: Predicate, program: Program) -> bool:
    return any(atom.predicate == predicate for atom, _ in iter_calls(list_goals(program)))


def list_goals(program: Program) -> Body:
    """Return the goals of all rules of `program`."""
    clauses: list[Clause | ProbabilisticClause] = [
        *program.find(Clause),
        *program.find(ProbabilisticClause),
    ]
    return tuple(*clause.body for clause in clauses)


@contextmanager
def locate_errors(statement: Atom | None, program: Program) -> Iterator[None]:
    """Give an error that has no span that of the `query` or `evidence` atom `statement`."""
    try:
        yield
    except SymmlError as error:
        error.span = error.span or find_statement_spans([statement], program)[0]
        raise


def find_statement_spans(statements: Sequence[Atom | None], program: Program) -> list[Span | None]:
    """Return the location of each fact, or of the first rule that may derive it."""
    fact_spans = find_fact_spans(program, [*filter(None, statements)])
    rules = [
        clause
        for clause in program.find(Clause)
        if clause.head.name in (QUERY, EVIDENCE) and not is_ground_fact(clause)
    ]

    def find_span(statement: Atom) -> Span | None:
        spans = (rule.span for rule in rules if match(rule.head, statement) is not None)
        return fact_spans[statement] or next(spans, None)

    return [find_span(statement) if statement else None for statement in statements]


def parse_evidence(evidence: EvidenceLike, variables: Mapping[str, Variable]) -> list[ObservedGoal]:
    """Parse `a, not b, rain = yes`, or a mapping from atoms to truth values or to states."""
    if isinstance(evidence, str):
        literals = parse_goal(evidence) if evidence.strip() else ()
        return [
            read_pair(str(literal.left), literal.right, variables)
            if isinstance(literal, Compare) and literal.op == "="
            else _split_negation((literal,), True)
            for literal in literals
        ]
    if not isinstance(evidence, Mapping | None):
        raise QueryError("evidence maps atoms to truth values", fix='write {"alarm": True}')
    pairs = (evidence or {}).items()
    return [
        read_pair(str(text), value, variables)
        for text, value in pairs
        if to_term(value) is not None
    ]


def read_pair(text: str, value: object, variables: Mapping[str, Variable]) -> ObservedGoal:
    """Read a goal with its truth value, or one of the network `variables` with its state."""
    if variable := variables.get(text):
        state = variable.labels[
            variable.find_state_index(str(value) if isinstance(value, Var) else value)
        ]
        return ObservedGoal((Atom(text, (state,)),), True)
    truth_value = TRUTH_SPELLINGS.get(format_state(value).lower())
    if truth_value is None:
        raise QueryError(
            f"{text} must be true or false, not {value}",
            fix="name a ground atom, and give its truth value",
        )
    return _split_negation(_parse_cached_goal(text), truth_value)


_parse_cached_goal = lru_cache(MAX_CACHED_GOALS)(parse_goal)


def _split_negation(body: Body, value: bool, statement: Atom | None = None) -> ObservedGoal:
    while len(body) == 1 and isinstance(body[0], Not):
        body, value = body[0].body, not value
    return ObservedGoal(body, value, statement)
