"""Text queries for probabilistic logic: `[mpe | estimate] GOAL | EVIDENCE`."""

import re
from typing import NamedTuple

from symml.engine.knowledge_base import KnowledgeBase
from symml.engine.query_executor import find_answer_variables
from symml.errors import LanguageError
from symml.logic.dependency_graph import iter_calls
from symml.logic.distributions import ProbabilityBlock
from symml.logic.parser import parse_goal
from symml.logic.printer import show
from symml.logic.probabilistic_clauses import ProbabilisticClause
from symml.logic.syntax.source_text import COMMENT, QUOTED
from symml.logic.terms import Constant
from symml.models.probabilistic_logic.model import ProbabilisticProgram, Sampling
from symml.models.probabilistic_logic.relaxation import find_uncertain_predicates
from symml.models.probabilistic_logic.rules import Body

MPE, ESTIMATE = "mpe", "estimate"
OPERATION_PATTERN = re.compile(
    rf"\s*(?:\?-\s*)?(?:({MPE}|{ESTIMATE})(?=\s+[^\s,=]|\s*\||\s*\.?$))?"
)
PROBABILITY_HEADER = "probability"


class LogicQuery(NamedTuple):
    """`goal` is None for the program's own queries."""

    operation: str
    goal: Body | None
    evidence: str


def parse_logic_query(knowledge_base: KnowledgeBase, text: str) -> LogicQuery | None:
    """Parse `text`, or return None if it asks about certain predicates or a model."""
    program = knowledge_base.program
    uncertain = find_uncertain_predicates(program)
    has_clauses = bool(program.find(ProbabilisticClause))
    prefix = OPERATION_PATTERN.match(text)
    assert prefix
    is_predicate = (prefix[1], 0) in uncertain
    goal_text, evidence_text = _split_at_bar(text if is_predicate else text[prefix.end() :])
    operation = "" if is_predicate else prefix[1] or ""
    try:
        goal, evidence = (
            parse_goal(part) if part.strip(" .") else () for part in (goal_text, evidence_text)
        )
    except LanguageError:
        if has_clauses and not program.find(ProbabilityBlock):
            raise
        return None
    if any(atom.predicate in uncertain for atom, _ in iter_calls((*goal, *evidence))) or (
        has_clauses
        and (not goal or ((operation or evidence) and not program.find(ProbabilityBlock)))
    ):
        return LogicQuery(operation, goal or None, evidence_text if evidence else "")
    return None


def run_logic_query(
    knowledge_base: KnowledgeBase, query: LogicQuery
) -> tuple[list[str], list[list[object]]]:
    """Return a header and rows, with the probability in the last column."""
    model = ProbabilisticProgram(knowledge_base)
    if query.operation == MPE:
        world, probability = model.find_mpe(query.goal, query.evidence)
        rows = [[atom, str(value).lower(), probability] for atom, value in world.items()]
        return ["atom", "value", "joint probability"], rows
    sampling = Sampling() if query.operation == ESTIMATE else None
    if query.goal is None:
        probabilities = model.compute_probabilities(None, query.evidence, sampling)
        return ["query", PROBABILITY_HEADER], [*map(list, probabilities.items())]
    variables = find_answer_variables(query.goal)
    answers = model.compute_answers(query.goal, variables, query.evidence, sampling)
    return [*map(str, variables), PROBABILITY_HEADER], [
        [*(value if isinstance(value, Constant) else show(value) for value in values), probability]
        for values, probability in answers.items()
    ]


def _split_at_bar(text: str) -> tuple[str, str]:
    """Split `text` at the first `|` outside lists, quotes and comments."""
    depth = 0
    for token in re.finditer(rf"{QUOTED}|{COMMENT}|[\[\]|]", text):
        depth += (token[0] == "[") - (token[0] == "]")
        if token[0] == "|" and not depth:
            return text[: token.start()], text[token.end() :]
    return text, ""
