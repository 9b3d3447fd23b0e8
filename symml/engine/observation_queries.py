"""Evaluating one goal or classifier in the context of each of many observations."""

from collections.abc import Sequence

import numpy as np

from symml.engine.compiler.classifier_rewrite import RULE_INDEX
from symml.engine.compiler.observation_rewrite import (
    CONTEXT_VARIABLE,
    SUBJECT_VARIABLE,
    replace_this,
)
from symml.engine.compiler.scorecard_rewrite import build_points_atom
from symml.engine.internal_names import FIRST_MATCH, OBSERVED
from symml.engine.query_executor import QueryExecutor, find_answer_variables
from symml.engine.storage.relations import to_columns
from symml.errors import ModelError, suggest_name
from symml.logic.checks import check_goal
from symml.logic.classifiers import ClassifierBlock
from symml.logic.clauses import Atom, Literal
from symml.logic.program import Observation
from symml.logic.scorecards import ScorecardBlock, find_leading_rules
from symml.logic.terms import Constant


def classify_observations(
    executor: QueryExecutor,
    observations: Sequence[Observation],
    name: str | None,
    engine: str | None,
) -> list[tuple[Constant, str]]:
    """Return `(class, name of the deciding rule)` for each observation."""
    block = _select_classifier({block.name: block for block in executor.store.blocks}, name)
    if not observations:
        return []
    if isinstance(block, ScorecardBlock):
        points = compute_observation_points(executor, observations, block, engine)
        return _list_scorecard_outcomes(block, points)
    first_match = Atom(FIRST_MATCH + block.name, (CONTEXT_VARIABLE, SUBJECT_VARIABLE, RULE_INDEX))
    contexts, rule_indices = _query_integers(executor, observations, block, first_match, engine)
    deciding_indices = np.full(len(observations), -1)
    deciding_indices[contexts] = rule_indices
    if deciding_indices.min() < 0:
        cause = (
            f"no rule of {block.name} holds for {observations[int(deciding_indices.argmin())].name}"
        )
        raise ModelError(cause, block.span, "end it with `otherwise`")
    outcomes = [(rule.label, rule.name) for rule in block.rules]
    return [outcomes[rule_index] for rule_index in deciding_indices.tolist()]


def compute_observation_points(
    executor: QueryExecutor,
    observations: Sequence[Observation],
    block: ScorecardBlock,
    engine: str | None,
) -> np.ndarray:
    """Return the points that each rule adds, with shape (rule count, observation count)."""
    points = np.zeros((len(block.rules), len(observations)), np.int64)
    if observations:
        atom = build_points_atom(block.name)
        contexts, rule_indices, values = _query_integers(
            executor, observations, block, atom, engine
        )
        points[rule_indices, contexts] = values
    return points


def _list_scorecard_outcomes(
    block: ScorecardBlock, points: np.ndarray
) -> list[tuple[Constant, str]]:
    scores = points.sum(axis=0)
    rule_indices = find_leading_rules(points, block.outcome.compute_directions(scores))
    return [
        (block.outcome.predict_label(score), block.rules[rule_index].name)
        for score, rule_index in zip(scores.tolist(), rule_indices.tolist(), strict=True)
    ]


def _query_integers(
    executor: QueryExecutor,
    observations: Sequence[Observation],
    block: ClassifierBlock,
    atom: Atom,
    engine: str | None,
) -> np.ndarray:
    """Return a column for each argument of an internal `atom` of `block`, except the subject."""
    scoped_executor = executor.with_observations(observations, replace_existing=True)
    if goals := scoped_executor.compiled_program.classifier_rewriters[block.name].goals:
        scoped_executor.definition_checker.check_prolog_calls(goals)
    outputs = tuple(arg for arg in atom.args if arg != SUBJECT_VARIABLE)
    answers = scoped_executor.evaluate_query(scoped_executor.compile_query(outputs, [atom]), engine)
    columns = answers if isinstance(answers, np.ndarray) else to_columns(answers, len(outputs))
    return scoped_executor.symbols.to_floats(columns).astype(np.int64)


def _select_classifier(blocks: dict[str, ClassifierBlock], name: str | None) -> ClassifierBlock:
    """Return the classifier called `name` or, if `name` is None, the only classifier."""
    if name in blocks or (name is None and len(blocks) == 1):
        return blocks[name or next(iter(blocks))]
    fix = f"name one of {', '.join(blocks)}" if blocks else "load or learn one"
    if blocks and not name:
        raise ModelError("there are several classifiers", fix=fix)
    cause = f"there is no classifier {name or ''}".strip()
    raise ModelError(cause, fix=suggest_name(name or "", blocks) or fix)


def query_observations(
    executor: QueryExecutor,
    goal: Sequence[Literal],
    observations: Sequence[Observation],
    engine: str | None,
) -> list[list[tuple]]:
    """Return the answer rows of `goal` in each observation, where `this` is its name."""
    check_goal(goal, executor.compiled_program.defined)
    scoped_executor = executor.with_observations(observations, replace_existing=True)
    output_variables = find_answer_variables(goal)
    scoped_executor.definition_checker.check_prolog_calls(goal)
    scoped_executor.date_join_checker.check_goal(goal)
    guarded = scoped_executor.compiled_program.guards.guard_body(goal)
    body = (
        Atom(OBSERVED, (CONTEXT_VARIABLE, SUBJECT_VARIABLE)),
        *scoped_executor.compiled_program.observation_rewriter.rewrite_body(
            replace_this(guarded), CONTEXT_VARIABLE
        ),
    )
    answers = scoped_executor.solve_body([CONTEXT_VARIABLE, *output_variables], body, engine)
    rows_by_observation: list[list[tuple]] = [[] for _ in observations]
    for row in answers.rows():
        rows_by_observation[row[0]].append(row[1:])
    return rows_by_observation
