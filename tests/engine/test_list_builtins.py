"""The fast paths for ground lists, against the library's clauses."""

import itertools

import pytest

from symml import KnowledgeBase, SymmlError
from symml.engine.backward import resolution

LISTS = ["[]", "[1]", "[2, 1.5, 2, 0.1]", "[a, [b], a, 1]", "[a|b]", "a"]
NUMBERS = ["0", "1", "4", "-1", "1.5", "a"]
ARGUMENTS = {
    **dict.fromkeys(["reverse", "last"], [LISTS]),
    **dict.fromkeys(["append", "subtract", "intersection"], [LISTS, LISTS]),
    **dict.fromkeys(["nth0", "nth1"], [NUMBERS, LISTS]),
}


def run_goal(goal):
    try:
        return list(KnowledgeBase.parse("").query(goal, engine="backward"))
    except SymmlError as error:
        return type(error)


@pytest.mark.parametrize("name", ARGUMENTS)
def test_fast_path_matches_library_clauses(name, monkeypatch):
    cases = itertools.product(*ARGUMENTS[name], ["X", "[X|_]", "1"])
    goals = [f"{name}({', '.join(args)})" for args in cases]
    fast_outcomes = {goal: run_goal(goal) for goal in goals}
    monkeypatch.setattr(resolution, "GROUND_FAST_PATHS", {})
    assert fast_outcomes == {goal: run_goal(goal) for goal in goals}
    assert any(isinstance(answers, list) and answers for answers in fast_outcomes.values())
