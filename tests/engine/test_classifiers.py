"""Classifier blocks and observations, against a direct evaluation of the rules."""

import operator
import random

import pytest

from symml.engine.knowledge_base import KnowledgeBase
from symml.errors import ModelError, QueryError
from symml.logic.classifiers import ClassifierBlock
from symml.logic.parser import parse_observation

PLAY = """\
umbrella :- rain, outside.
classifier play {
  r1: if outlook = rain and windy then no.
  r2: if outlook = sunny and humidity > 75 then no.
  otherwise yes.
}
"""
COMPARISONS = {"=": operator.eq, "!=": operator.ne, "<=": operator.le, ">": operator.gt}
parametrize_engines = pytest.mark.parametrize("engine", ["forward", "backward", None])


def evaluate_test(test, row):
    if test.attribute not in row or test.op == "missing":
        return (test.op == "missing" and test.attribute not in row) != test.negated
    value = row[test.attribute]
    if test.op == "in":
        return (value in test.values) != test.negated
    return COMPARISONS[test.op](value, *test.values) != test.negated


@parametrize_engines
@pytest.mark.parametrize("seed", range(4))
def test_classify_uses_first_matching_rule(engine, seed):
    rng = random.Random(seed)
    forms = ["= 1", "!= 1", "<= 1", "> 0", "in {0, 2}", "is missing"]
    tests = [
        f"{rng.choice(['', 'not '])}{rng.choice('abcz')} {rng.choice(forms)}" for _ in range(12)
    ]
    bodies = [[rng.choice(tests[: 2 + 5 * i]) for i in range(rng.randint(2, 5))] for _ in range(25)]
    rules = "".join(
        f"r{i}: if {' and '.join(body)} then c{i % 3}.\n" for i, body in enumerate(bodies)
    )
    kb = KnowledgeBase.parse(f"classifier k {{ {rules} otherwise c0. }}")
    rows = [{name: rng.randrange(3) for name in "abc" if rng.random() < 0.7} for _ in range(80)]
    observations = [
        parse_observation(", ".join(f"{k} = {v}" for k, v in row.items())) for row in rows
    ]
    block = kb.program.find(ClassifierBlock)[0]
    deciding_rules = [
        next(rule for rule in block.rules if all(evaluate_test(test, row) for test in rule.body))
        for row in rows
    ]
    assert kb.classify(observations, engine=engine) == [
        (rule.label, rule.name) for rule in deciding_rules
    ]


@parametrize_engines
def test_query_does_not_store_temporary_observations(engine):
    kb = KnowledgeBase.parse(PLAY + "observation it { outlook = rain }.")
    day = [parse_observation("outlook = sunny, humidity = 85, rain, outside")]
    assert kb.query("play(it, C)", engine, day).rows() == [("no",)]
    assert kb.query("umbrella", engine, day)
    assert not kb.query("umbrella", engine, [parse_observation("rain")])
    assert kb.query("play(D, C)", engine).rows() == [("it", "yes")]
    kb.add("observation later { outlook = rain, windy }.")
    assert kb.query("play(D, no)", engine).rows() == [("later",)]
    with pytest.raises(QueryError, match="did you mean humidity"):
        kb.query("humidty(it, X)", engine, day)


@parametrize_engines
def test_query_each_evaluates_goal_per_observation(engine):
    kb = KnowledgeBase.parse("cars(T, N) :- N = count { C : car(T, C) }, car(T, _).")
    trains = [parse_observation(text, "t") for text in ("car(t, a), car(t, b)", "", "car(t, a)")]
    assert kb.query_each("cars(this, N)", trains, engine) == [[(2,)], [], [(1,)]]
    assert kb.query_each("not car(this, b), not open(a)", trains, engine) == [[], [()], [()]]


def test_why_explains_classification_by_rules_and_tests():
    kb, day = KnowledgeBase.parse(PLAY), parse_observation("outlook = sunny, humidity = 85")
    assert kb.why("play(it, C)", [day]).sentences() == [
        "rule r2 holds because outlook = sunny and humidity = 85 > 75.",
        "rule r1 does not hold because outlook = rain is false (outlook = sunny).",
        "play(it, no) because rule r2 holds and rule r1 does not hold.",
    ]
    assert "but r2 comes first" in str(kb.why_not("play(it, yes)", [day]))
    assert "humidity is missing" in str(
        kb.why_not("play(it, no)", [parse_observation("outlook = sunny")])
    )


def test_classify_rejects_unknown_classifier():
    with pytest.raises(ModelError, match="did you mean play"):
        KnowledgeBase.parse(PLAY).classify([], "pay")
    with pytest.raises(ModelError, match="no classifier"):
        KnowledgeBase().classify([])
