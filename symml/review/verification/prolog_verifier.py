"""The verifier of the Prolog export, which runs it in SWI-Prolog."""

from collections.abc import Iterator, Sequence
from functools import partial

from symml.data.dataset import Dataset, is_examples
from symml.data.observations import are_observations, to_observations
from symml.data.relational.examples import Examples
from symml.data.table import Table
from symml.engine.knowledge_base import KnowledgeBase
from symml.logic.program import Observation
from symml.logic.terms import make_list
from symml.models.block_model import BlockModel
from symml.models.linear_equation import has_equations
from symml.models.protocol import RuleModel
from symml.models.scorecard import ScorecardModel
from symml.review.definitions import ProgramIndex
from symml.review.exports.prolog import format_prolog
from symml.review.exports.prolog_syntax import format_observation, format_term
from symml.review.verification import runners
from symml.review.verification.plan import (
    Consumer,
    VerificationJob,
    VerificationPlan,
    format_example,
    load_examples,
)

ASSERT_CASE = "retractall(symml_observation(This, _)), assertz(symml_observation(This, Facts))"


def plan_prolog_verification(job: VerificationJob) -> VerificationPlan:
    """Return the plan that loads the export, the background and a `symml_case` for each example."""
    assert not has_equations(job.model)
    model = job.model
    examples = load_examples(job, allow_observations=True)
    texts = [job.text]
    if is_examples(examples):
        texts.append(format_prolog(KnowledgeBase(examples.background)))
    if isinstance(model, BlockModel):
        texts.append("\n".join(_format_classifier_cases(model, _get_observations(examples))))
        call = _format_model_call(model, job.probabilities)
        goal = f"symml_case(This, Facts), snapshot(({ASSERT_CASE}, {call}))"
    else:
        assert is_examples(examples)  # the only input type of a theory
        texts.append("\n".join(_format_theory_cases(model, examples)))
        goal = "symml_case(Args), once(symml_decides(Args, Class, Rule)), Extra = []"
    run = partial(runners.run_in_prolog, texts, goal, "[Class, Rule | Extra]")
    consumer = Consumer("SWI-Prolog", run, partial(runners.find_missing_program, "swipl"))
    return VerificationPlan(examples, [consumer], partial(format_example, examples))


def _format_model_call(model: BlockModel, probabilities: bool) -> str:
    """Return a goal that binds `Class`, `Rule`, and `Extra` to the list of the other outputs."""
    scores = ["Score"] if isinstance(model, ScorecardModel) else []
    arguments = ["This", "Class", "Rule", *scores, *(["Pairs"] if probabilities else [])]
    values = "system:findall(P, lists:member(_-P, Pairs), Ps)" if probabilities else "Ps = []"
    call = f"{format_term(model.block.name)}({', '.join(arguments)})"
    return f"{call}, {values}, lists:append([{', '.join(scores)}], Ps, Extra)"


def _get_observations(examples: Dataset) -> Sequence[Observation]:
    if isinstance(examples, Table):
        return to_observations(examples)
    if is_examples(examples):
        return examples.to_observations()
    return examples if are_observations(examples) else []


def _format_classifier_cases(
    model: BlockModel, observations: Sequence[Observation]
) -> Iterator[str]:
    propositions = {
        (name, 0) for name, arity in ProgramIndex(model.program).first_calls if not arity
    }
    yield ":- encoding(utf8)."
    for observation in observations:
        yield format_observation(observation, propositions, "symml_case")


def _format_theory_cases(theory: RuleModel, examples: Examples) -> Iterator[str]:
    """Yield the cases and `symml_decides`, which finds the target's first true clause."""
    yield ":- encoding(utf8)."
    yield from (f"symml_case({format_term(make_list(row))})." for row in examples.rows)
    names = format_term(make_list(rule.name for rule in theory.rules_[:-1]))
    yield f"""symml_decides(Args, pos, Rule) :-
        Goal =.. [{format_term(examples.name)} | Args], once(Goal),
        (   lists:nth1(N, {names}, Rule), symml_nth(Goal, N, Ref),
            system:clause(user:Goal, Body, Ref), once(Body) -> true ; Rule = background ).
    symml_decides(_, neg, otherwise).
    symml_nth(Goal, N, Ref) :-
        system:functor(Goal, F, A), system:functor(Head, F, A), nth_clause(user:Head, N, Ref)."""
