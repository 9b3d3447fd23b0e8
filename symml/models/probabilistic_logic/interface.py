"""The functions behind the probabilistic methods of `KnowledgeBase`."""

from symml.engine.arguments import GoalLike, to_literals
from symml.engine.knowledge_base import KnowledgeBase
from symml.errors import QueryError
from symml.logic.dependency_graph import iter_calls
from symml.logic.program import Program
from symml.models.probabilistic_logic.directives import EvidenceLike
from symml.models.probabilistic_logic.model import ProbabilisticProgram as ProbabilisticProgram
from symml.models.probabilistic_logic.model import Sampling
from symml.models.probabilistic_logic.relaxation import find_uncertain_predicates
from symml.models.probabilistic_logic.rules import Body
from symml.models.random_variables import suggest_choices
lazy from symml.models.probabilistic_logic.examples import ExamplesLike, load_examples
lazy from symml.models.probabilistic_logic.explanation import RankedProofs
lazy from symml.models.probabilistic_logic.learning import learn_probabilities

EXACT, SAMPLING = METHODS = "exact", "sampling"


def compute_probabilities(
    knowledge_base: KnowledgeBase,
    goal: GoalLike | None,
    evidence: EvidenceLike,
    method: str,
    sample_count: int,
    random_state: int | None,
) -> dict[str, float]:
    if method not in METHODS:
        raise QueryError(f"there is no method {method}", fix=suggest_choices(method, METHODS))
    body = None if goal is None else to_literals(goal)
    sampling = Sampling(sample_count, random_state) if method == SAMPLING else None
    return ProbabilisticProgram(knowledge_base).compute_probabilities(body, evidence, sampling)


def explain_goal(knowledge_base: KnowledgeBase, goal: Body) -> RankedProofs | None:
    """Return the likeliest proofs of `goal`, or None if it is certain."""
    uncertain = find_uncertain_predicates(knowledge_base.program)
    if uncertain.isdisjoint(atom.predicate for atom, _ in iter_calls(goal)):
        return None
    return ProbabilisticProgram(knowledge_base).explain_goal(goal, None)


def learn_program(
    knowledge_base: KnowledgeBase, examples: ExamplesLike, random_state: int | None
) -> Program:
    model = ProbabilisticProgram(knowledge_base)
    return learn_probabilities(
        model, load_examples(examples, model.network_variables), random_state
    )[0]
