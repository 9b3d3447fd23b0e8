"""Classifying with a scorecard, and editing it, in the REPL."""

import pytest

SCORECARD = """scorecard risk {
  start at -20.
  s1: debt from 0 to 100 adds 0 to +50.
  s2: if late > 1 then +30.
  decide bad if score >= 0 otherwise good.
}"""


def test_classify_lists_the_points_and_why_proves_the_sum(run_entries):
    output = run_entries(SCORECARD, "classify debt = 20, late = 3")
    assert [line.split()[0] for line in output.splitlines()] == ["risk", "-20", "+30", "+10", "20"]
    assert "score = -20 + 10 + 30 = 20 >= 0" in run_entries("why")


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        ("s2: if late > 5 then +30", "good,start,,-10"),
        ("retract s2", "good,start,,-10"),
        ("if late = 3 then -25.", "good,s3,,-5"),
        ("late from 0 to 3 adds 0 to +40.", "bad,s3,,60"),
        ("start at 0", "bad,s2,,40"),
        ("decide bad if score >= 21 otherwise good.", "good,start,,20"),
        ("every 10 points double the odds of bad.", "bad,s2,0.8,20"),
    ],
)
def test_typed_item_edits_the_scorecard(run_entries, edit, expected):
    output = run_entries(SCORECARD, edit, "classify debt = 20, late = 3 --format csv")
    assert output.splitlines()[:2] == ["prediction,rule,confidence,score", expected]


def test_start_cannot_be_retracted(run_entries):
    assert "start at POINTS" in run_entries(SCORECARD, "retract start", fails=True)
