"""`declare`, `constraint` and `test` statements."""

import copy

import pytest

import symml
from symml import KnowledgeBase
from symml.errors import DataError, LanguageError

INCOME = "declare income(person: symbol, source: {wage, pension}, amount: number).\n"
POLICY = f"""\
{INCOME}declare student(person: symbol).
income(ann, pension, 800). income(cy, wage, 1300).
award(P, A) :- income(P, _, I), not excluded(P), A is 1200 - I, A > 0.
excluded(P) :- student(P).
rich(P) :- income(P, _, I), I > 5000.
constraint no_debt: income(P, _, A), A < 0.
"""


@pytest.mark.parametrize(
    ("value_type", "valid", "invalid"),
    [
        ("symbol", "'1'", "1"),
        ("number", "1.5", "'1.5'"),
        ("integer", "2.0", "2.5"),
        ("date", "'2024-02-29'", "'2023-02-29'"),
        ("date", "'2024-02-29 09:30:00'", "2024-02-29"),
        ("list", "[]", "[a | b]"),
        ("{low, 2}", "2", "high"),
    ],
)
def test_fact_of_wrong_type_is_refused_at_its_line(value_type, valid, invalid):
    text = f"declare p(x: {value_type}).\np({valid}). p(missing()).\n"
    assert len(KnowledgeBase.parse(text).query("p(X)")) == 2
    with pytest.raises(LanguageError, match="the x of p/1 must be") as error:
        KnowledgeBase.parse(f"{text}p({invalid}).")
    assert error.value.span.line == 3


def test_bulk_parsed_facts_are_refused_at_their_lines():
    lines = [f"income(p{i}, wage, {i})." for i in range(100)]
    lines[40], lines[70] = "income(x, wgae, 1).", "income(x, wage, none)."
    with pytest.raises(LanguageError) as error:
        KnowledgeBase.parse("\n".join([*lines, INCOME]))
    assert [item.span.line for item in error.value.errors] == [41, 71]
    assert error.value.fix == "did you mean wage?"


@pytest.mark.parametrize(
    "statement",
    [
        "income(bob, 3)",
        "income(3, wage, 3)",
        "0.5::student(3)",
        "observation o { income(this, tips, 3) }",
        "paid(P) :- income(P, wgae, _)",
        "test t: award(bob, _) given { income(bob, wage, high) }",
        "declare student(name: number)",
        "declare age(years: number). age(old)",
    ],
)
def test_add_refuses_wrong_type_and_changes_nothing(statement):
    kb = KnowledgeBase.parse(POLICY)
    with pytest.raises(LanguageError):
        kb.add(statement)
    assert str(kb) == str(KnowledgeBase.parse(POLICY))


def test_add_facts_names_invalid_row():
    kb = KnowledgeBase.parse(POLICY)
    with pytest.raises(DataError, match="row 2: the amount of income/3 must be a number, not x"):
        kb.add_facts("income", [("bob", "wage", None), ("di", "wage", "x")])
    assert not kb.query("income(bob, _, _)")


def test_declaration_applies_to_earlier_facts_until_retracted():
    kb = KnowledgeBase.parse("p(a).")
    with pytest.raises(LanguageError):
        kb.add("declare p(x: number).")
    kb.add("declare p(x: symbol).")
    with pytest.raises(LanguageError):
        kb.add("p(1).")
    kb.retract("declare p(x: symbol).")
    kb.add("p(1).")
    assert kb.query("p(X)").rows() == [(1,), ("a",)]


@pytest.mark.parametrize("invalid_row", ["3,tips,5,2024-01-01", "3,wage,lots,2024-01-01"])
def test_fact_file_is_read_and_checked_by_declaration(tmp_path, invalid_row):
    rows = "zip,source,amount,day\n10115,wage,007,31/01/2024\n\n2,wage,,01/02/2024\n"
    (tmp_path / "pay.csv").write_text(rows)
    (tmp_path / "pay.kb").write_text(
        'facts pay from "pay.csv".\n'
        "declare pay(zip: symbol, source: {wage}, amount: number, day: date)."
    )
    assert KnowledgeBase.read(tmp_path / "pay.kb").query("pay(Z, _, A, D)").rows() == [
        ("10115", 7, "2024-01-31"),
        ("2", None, "2024-02-01"),
    ]
    (tmp_path / "pay.csv").write_text(rows + invalid_row.replace("2024-01-01", "13/02/2024"))
    with pytest.raises(DataError, match=r"pay\.csv:5"):
        KnowledgeBase.read(tmp_path / "pay.kb")


def test_keywords_remain_usable_as_names():
    kb = KnowledgeBase.parse(
        "test(a). constraint(a, b). declare(test). given(declare). test. constraint % a\n:- test.\n"
        "declare :- constraint, test (a).\ntest test: declare, given(declare) given { test(b) }."
    )
    assert kb.query("test(X), constraint(X, Y), declare(Z)").rows() == [("a", "b", "test")]
    assert [result.passed for result in kb.run_tests().results] == [True]


def test_statements_print_and_parse_back_with_comments():
    text = (
        "declare rain.\ndeclare p(\n  a: any, % first\n  b: {1, 'X'}).\n"
        "constraint 'not wet': rain, % second\n p(_, 1).\n"
        "test a given { rain. not p(_, _). }: rain ; p(1, 1). % third\n"
        "test b: rain given { % fourth\n rain }\ntest c: rain given {}."
    )
    kb = KnowledgeBase.parse(text)
    reparsed = KnowledgeBase.parse(str(kb))
    assert reparsed.program == kb.program
    assert str(reparsed) == str(kb)
    assert all(word in str(kb) for word in ("first", "second", "third", "fourth"))


def test_given_facts_hold_in_their_test_only():
    kb = KnowledgeBase.parse(
        POLICY + "test a: not award(ann, _) given { student(ann) }.\n"
        "test b: award(ann, 400).\n"
        "test c: award(cy, 200) given { not income(cy, _, _), income(cy, wage, 1000) }.\n"
        "test d: not award(cy, _)."
    )
    report = kb.run_tests()
    assert report and len(report.results) == 5
    assert [rule.span.line for rule in report.unreached_rules] == [6]
    assert kb.query("award(P, A)").rows() == [("ann", 400)]


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("test t: award(ann, 450)", "expected award(ann, 450), but found award(ann, 400)"),
        ("test t: award(cy, _)", "-100 > 0  [false]"),
        ("test t: not award(ann, _)", "income(ann, pension, 800)  [fact, line 3]"),
        ("test t: awrd(ann, _)", "did you mean award?"),
        ("test t: not award(di, _) given { studnt(di) }", "did you mean student?"),
        ("test t: rich(ann) given { not excluded(_) }", "no stated facts to remove"),
        ("income(di, wage, -5)", "no_debt is violated by P = di, A = -5"),
    ],
)
def test_failure_is_explained(statement, expected):
    report = KnowledgeBase.parse(f"{POLICY}{statement}.").run_tests()
    assert not report
    [failure] = report.failures
    assert expected in str(failure)


def test_unsafe_constraint_is_refused():
    with pytest.raises(LanguageError, match="B is compared"):
        KnowledgeBase.parse(POLICY + "constraint c: income(_, _, A), A > B.")


def test_check_reports_violated_constraint():
    kb = KnowledgeBase.parse(POLICY)
    assert symml.check(kb) == kb.find_violations() == []
    changed = copy.copy(kb)
    changed.add_facts("income", [("di", "wage", -5)])
    [violation] = changed.find_violations()
    assert violation.answers.rows() == [("di", -5)]
    assert [(item.kind, item.span.line) for item in symml.check(changed)] == [("constraint", 7)]
    assert kb.find_violations() == []


@pytest.mark.parametrize("name", ["housing_benefit", "bill_of_materials", "route_planner"])
def test_example_passes_its_own_tests(examples, name):
    kb = KnowledgeBase.read(examples / f"{name}.kb")
    report = kb.run_tests()
    assert report, str(report)
    assert report.unreached_rules == report.unfired_rules == symml.check(kb) == []
    assert KnowledgeBase.parse(str(kb)).program == kb.program


def test_classifier_is_tested_on_given_case():
    report = KnowledgeBase.parse(
        "classifier size { r1: if x > 9 then big. r2: if x > 0 then small. otherwise none. }\n"
        "test t: size(case, small) given { x(case, 5) }."
    ).run_tests()
    assert report
    assert [rule.name for rule in report.unfired_rules + report.unreached_rules] == [
        "r1",
        "otherwise",
    ]


def test_computed_value_of_wrong_type_is_reported():
    text = """declare half(person: symbol, amount: integer). declare double(a: number, b: number).
    pay(ann, 4).
    half(P, A) :- pay(P, X), A is X / 2.
    double(A, B) :- B is 2 * A.
    """
    assert KnowledgeBase.parse(text).run_tests()
    kb = KnowledgeBase.parse(text + "pay(bob, 3).")
    [failure] = kb.run_tests().failures
    assert "half(bob, 1.5): the amount of half/2 must be an integer" in failure.message
    assert "pay(bob, 3)" in str(failure.explanation)
    assert sum("half(bob, 1.5)" in str(diagnostic) for diagnostic in symml.check(kb)) == 1


@pytest.mark.parametrize("comment", ["% note\n", "/* note */"])
def test_comment_may_follow_a_statement_keyword(comment):
    kb = KnowledgeBase.parse(f"p(1). constraint {comment} positive: p(X), X > 0.")
    assert len(kb.find_violations()) == 1


def test_check_reports_duplicate_names():
    kb = KnowledgeBase.parse(
        "p(1).\ntest a: p(1).\nconstraint a: p(2).\ntest a: p(_).\nconstraint a: p(3)."
    )
    assert [(item.kind, item.span.line) for item in symml.check(kb)] == [
        ("duplicate", 4),
        ("duplicate", 5),
    ]


def test_given_facts_do_not_reach_other_tests():
    kb = KnowledgeBase.parse("""
    p(X) :- q(X). p(0). :- dynamic q/1. r(X) :- q(X), !.
    test first: p(1), r(1) given { q(1) }.
    test second: p(2), r(2), not p(1) given { q(2) }.
    test third: p(3), not p(2) given { p(3) }.
    test fourth: not p(0), not r(_) given { not p(_) }.
    """)
    assert kb.run_tests().failures == []
