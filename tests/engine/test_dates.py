"""Date comparisons return the right rows or raise, in both engines, proofs and Prolog exports."""

import itertools
from datetime import datetime

import pytest

import symml
from symml import KnowledgeBase
from symml.errors import QueryError
from symml.review.verification.runners import run_in_prolog

ENGINES = [None, "forward", "backward"]
FACTS = "due(a, '2022-04-05'). due(b, '2023-09-06'). due(c, '2024-04-04').\n"
OTHER_SPELLINGS = ["06-Sep-2023", "2023-9-06", "2023-09-6", "9/6/2023", "06.09.2023", "6/9/23"]
OTHER_SPELLINGS += ["2023/09/06", "Sep 6, 2023", "6th September 2023", " 2023-09-06"]
OTHER_TEXT = ["2023", "2023-09", "2023-02-30", "20230906", "today", ""]
INSTANTS = ["2024-01-01", "2024-01-01 00:00:00", "2024-01-01T09:00", "2024-01-01 10:00:00"]
INSTANTS += ["2024-01-01T10:00:00.5", "2023-12-31T23:59:59", "1935-06-25"]
ZONED = ["2024-01-01T10:00:00Z", "2024-01-01 11:00:00+02:00", "2024-01-01T05:00:00-05:00"]


@pytest.mark.parametrize("text", OTHER_SPELLINGS + OTHER_TEXT + ZONED[:1])
def test_ordering_a_date_against_other_text_raises(text):
    constant = KnowledgeBase.parse(FACTS + f"late(I) :- due(I, D), D > '{text}'.")
    fact = KnowledgeBase.parse(FACTS + f"due(d, '{text}'). late(I) :- due(I, D), D > '2023-01-01'.")
    cases = [(constant, "late(I)"), (fact, "late(I)"), (fact, "M = max { D : due(_, D) }")]
    for (kb, goal), engine in itertools.product(cases, ENGINES):
        with pytest.raises(QueryError, match="ISO date") as raised:
            kb.query(goal, engine)
        assert text in raised.value.cause
        with pytest.raises(QueryError, match="ISO date"):
            kb.why(goal)


@pytest.mark.parametrize("pair", [("2026-9-01", "2026-10-1"), ("06-Sep-2023", "05-Apr-2024")])
def test_ordering_two_dates_that_are_not_iso_raises(pair):
    with pytest.raises(QueryError, match="is not an ISO date"):
        KnowledgeBase().query("'{}' < '{}'".format(*pair))


@pytest.mark.parametrize("text", [*OTHER_SPELLINGS, "2023-09-06T00:00"])
@pytest.mark.parametrize(
    "goal", ["due(I, '{}')", "due(I, D), D != '{}'", "copy(I, D), D in {{'{}'}}", "joined(I)"]
)
def test_matching_a_date_in_another_spelling_raises(text, goal):
    rules = "copy(I, D) :- due(I, D). joined(I) :- copy(I, D), not holiday(D)."
    kb = KnowledgeBase.parse(FACTS + rules)
    kb.add_facts("holiday", [text] if goal == "joined(I)" else ["2020-01-01"])
    with pytest.raises(QueryError, match="spelt differently"):
        kb.query(goal.format(text))


def test_non_iso_dates_are_plain_symbols_unless_joined_with_iso_dates():
    kb = KnowledgeBase.parse(FACTS + "typed(b, '6/9/23'). typed(c, '6/9/23'). due(d, '2026-9-01').")
    assert kb.query("typed(I, '6/9/23'), due(I, D)").rows() == [
        ("b", "2023-09-06"),
        ("c", "2024-04-04"),
    ]
    assert len(kb.query("typed(I, D), typed(J, D)")) == 4
    assert kb.why("due(d, D)").holds
    assert kb.query("'2024/01/05' < '2024/02/01', apple < banana, 'v1.2.10' < 'v1.2.9'")


@pytest.mark.parametrize("texts", [INSTANTS, ZONED])
def test_iso_dates_are_ordered_as_instants(texts, find_program):
    facts = "".join(f"at({index}, '{text}').\n" for index, text in enumerate(texts))
    kb = KnowledgeBase.parse(facts + "before(I, J) :- at(I, A), at(J, B), A < B.")
    instants = list(map(datetime.fromisoformat, texts))
    pairs = itertools.product(range(len(texts)), repeat=2)
    expected = [(i, j) for i, j in pairs if instants[i] < instants[j]]
    for engine in ENGINES:
        assert kb.query("before(I, J)", engine).rows() == expected
        [(latest,)] = kb.query("M = max { D : at(_, D) }", engine).rows()
        assert datetime.fromisoformat(latest) == max(instants)
    find_program("swipl")
    rows = run_in_prolog([symml.export(kb, "prolog")], "before(Class, Rule)")
    assert [(int(i), int(j)) for i, j in rows] == expected


def test_prolog_export_raises_where_the_engine_does(find_program):
    find_program("swipl")
    text = symml.export(KnowledgeBase.parse("less(A, B) :- A < B."), "prolog")
    rejected_pairs = [
        ("2024-04-04", other) for other in OTHER_SPELLINGS + ZONED + ["today", "2023"]
    ]
    rejected_pairs += [("2026-9-01", "2026-10-1"), ("06-Sep-2023", "05-Apr-2024")]
    pairs_text = ", ".join(
        f"'{a}' - '{b}'" for a, b in [*rejected_pairs, ("2024/01/05", "2024/02/01")]
    )
    goal = (
        f"member(Class - Rule, [{pairs_text}]), catch((less(Class, Rule) -> true ; true), _, fail)"
    )
    assert run_in_prolog([text], goal) == [("2024/01/05", "2024/02/01")]
