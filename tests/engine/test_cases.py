"""Text cases. `%? goal => answers` runs on both engines; `%<` marks a backward-only goal."""

import re
from pathlib import Path

import pytest

from symml.engine.knowledge_base import KnowledgeBase
from symml.errors import QueryError
from symml.logic.printer import show

CASES = [
    pytest.param(path, marker, goal, expected, id=f"{path.stem}: {goal}")
    for path in sorted(Path(__file__).with_name("cases").glob("*.kb"))
    for marker, goal, expected in re.findall(r"(?m)^%([?<]) (.*) => (.*)$", path.read_text())
]


def format_outcome(kb, goal, engine):
    try:
        answers = kb.query(goal, engine)
    except QueryError as error:
        return f"error: {error}"
    rows = [", ".join(map(show, row)) for row in answers.to_terms()]
    return " | ".join(rows) or ("yes" if answers else "no")


@pytest.mark.parametrize(("path", "marker", "goal", "expected"), CASES)
def test_query_returns_expected_answers_on_every_engine(path, marker, goal, expected):
    kb = KnowledgeBase.read(path)
    for engine in (None, "backward", "forward"):
        actual = format_outcome(kb, goal, engine)
        if engine == "forward" and marker == "<":
            assert "cannot run forward" in actual
        elif expected.startswith("error: "):
            assert expected.removeprefix("error: ") in actual, engine
        else:
            assert actual == expected, engine
    if not expected.startswith("error: "):
        explanation = kb.why(goal)
        assert explanation.holds == (expected != "no")
        assert not re.search("[\0#]", f"{explanation} {explanation.sentences()}")
