import random

import pytest

from symml.errors import LanguageError
from symml.logic.checks import check_goal, check_program
from symml.logic.parser import is_complete, parse_goal, parse_observation, parse_program, parse_term
from symml.logic.printer import program_text

CLASSIFIER_TEMPLATE = """classifier c {
  attribute age: number. attribute sky: category {sunny, rain}. attribute day: date.
  %s
  otherwise no.
}"""


def collect_errors(text):
    with pytest.raises(LanguageError) as caught:
        check_program(parse_program(text))
    return getattr(caught.value, "errors", [caught.value])


def assert_one_error(marked, expected_message):
    """Assert that `marked` has one error, whose caret is at the character after `§`."""
    (error,) = collect_errors(marked.replace("§", ""))
    lines = marked.partition("§")[0].split("\n")
    assert (error.span.line, error.span.column) == (len(lines), len(lines[-1]) + 1)
    assert expected_message in error.cause + error.fix
    assert error.fix


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("p(a)§ % note\nq(b).", "no full stop"),
        ("p(a)§", "no full stop"),
        ("§Parent(a, b).", "write parent"),
        ("p(§'abc).\nq(a).", "quote is never closed"),
        ("p§(a, b.\nq(a).", "( is never closed"),
        ("p(a)§).", "closes nothing"),
        ("p(new §car).", "quotes"),
        ("p(§2nd).", "digit"),
        ("p(§1e999).", "too large"),
        ("p(§'C:\\docs').", "backslash"),
        ("p(X) :- q(X), X §=> 3.", ">="),
        ("p :- q §*-> r ; s.", "soft cut"),
        ("p :- §assert(q).", "assert/1"),
        ("p :- not §write(q).", "write/1"),
        (":- §initialization(main).", "initialization"),
        (":- table §path(_, first).", "table mode"),
        (":- dynamic §path(_, min).", "arity"),
        (":- dynamic §p/(-1).", "arity"),
        (":- dynamic §p/100000000000.", "arity"),
        ("§# a note\np(a).", "%"),
        ("p. §/* q.", "never closed"),
        ("§observaton d { a = b }\np(a).", "observation"),
        ("observation d §{ a = b\nobservation e { a = b }", "never closed"),
        ("observation d { §a > 1 }", "not tests"),
        ('explain p(X) as §"{Y}".', "{Y}"),
        ("% note\nformat §3.\nnew ~ syntax", "upgrade"),
        ("gp(X, §Z) :- p(X, Y), p(Y, W).", "only in the head"),
        ("parent(§Ann, bob).", "'Ann'"),
        ("p(X) :- q(X), not r(X, §Y).", "only under `not`"),
        ("p(X) :- q(X), §Y > 1.", "nothing gives it a value"),
        ("p(X) :- q(X), (r(X) ; X < §Y).", "nothing gives it a value"),
        ("p(N) :- N = sum { §X : q(Y) }.", "goals of this sum"),
        ("p :- not §q. q :- r. r :- not p.", "p/0 -> not q/0 -> r/0 -> not p/0"),
        ("p(N) :- N = count { X : q(X), not §p(X) }.", "p/1 -> not p/1"),
        (
            "q(X) :- c(X, a).\nclassifier c { if §q(this) then a. otherwise b. }",
            "c/2 -> q/1 -> c/2",
        ),
        ("classifier §c { if a then b. }", "otherwise"),
        ("classifier c §{ otherwise b.", "never closed"),
        ("classifier c { otherwise b. §if a then b. }", "follow"),
        ("classifier c { otherwise b. } classifier §c { otherwise b. }", "twice"),
    ],
)
def test_invalid_statement_reports_location_cause_and_fix(text, expected_message):
    assert_one_error(text, expected_message)


@pytest.mark.parametrize(
    ("rule", "expected_message"),
    [
        ("if age > 3 §yes.", "`then`"),
        ("if age > 3 then yes§", "no full stop"),
        ("if §agee > 3 then yes.", "did you mean age?"),
        ("if §sky < 3 then yes.", "no order"),
        ("if sky = §suny then yes.", "did you mean sunny?"),
        ("if age = §old then yes.", "is a number"),
        ("if day > §'2024-02-30' then yes.", "a date"),
        ("if day > §2024-02-03 then yes.", "quotes"),
        ("if zip = §01 then yes.", "'01'"),
        ("if §sky then yes.", "sky = true"),
        ("if 3 < §age then yes.", "on the left"),
        ("if p(this, X) and X > 2 * §age then yes.", "on the left"),
        ("if §Sky = sunny then yes.", "variable"),
        ("if §age > 1 or sky = rain then yes.", "one rule for each"),
        ("if age > 1 then §Yes.", "'Yes'"),
        ("a: if age > 1 then yes. §a: if age > 2 then no.", "taken"),
        ("attribute §age: date.", "twice"),
        ("attribute size: §numeric.", "number"),
    ],
)
def test_invalid_classifier_item_reports_location_cause_and_fix(rule, expected_message):
    assert_one_error(CLASSIFIER_TEMPLATE % rule, expected_message)


@pytest.mark.parametrize(
    "text",
    [
        "append([], L, L). member(X, [X | T]). bigger(X, Y) :- X > Y. any(_x).",
        "p(Z) :- Z > 1, Z is Y + 1, not r(Y, _), q(Y).",
        "p(X) :- q(X), not (r(X, Y), Y > 1), not (s(Y), not t(Y)).",
        "p(X, N) :- N = count { C : r(X, C) }, M = max { C : q(C) }, N < M.",
        "p(X) :- (q(X, Y) ; r(X, Y)), Y > 0.",
        "read(book). p(X) :- read(X).",
        ":- dynamic write/1. p(X) :- write(X).",
    ],
)
def test_check_program_accepts_valid_programs(text):
    assert check_program(parse_program(text)) is None


def test_parse_program_reports_several_errors_at_once():
    text = (
        "p(a)\nQ(b).\nr('c).\nok.\n"
        + CLASSIFIER_TEMPLATE % "if age > then. \nif agee = 1 then a."
        + "\nz(a"
    )
    assert [error.span.line for error in collect_errors(text)] == [1, 2, 3, 7, 8, 11]


def test_unclosed_comment_stops_error_recovery():
    assert len(collect_errors("p(a b /* x.\n" * 2000)) == 1


def test_check_goal_rejects_unbound_comparison():
    with pytest.raises(LanguageError, match="X is compared"):
        check_goal(parse_goal("X > 1"))


@pytest.mark.parametrize(
    "body",
    ["q(" * 3000 + "a" + ")" * 3000, "not " * 3000 + "q", "X is 1" + " + 1" * 3000]
    + ["(a, " * 3000 + "a" + ")" * 3000, "(a ; " * 3000 + "a" + ")" * 3000],
    ids=range(5),
)
def test_parse_program_rejects_deep_nesting(body):
    assert "nested more than" in collect_errors(f"p :- {body}.")[0].cause


def test_parse_program_rejects_deep_conditions_and_long_grammar_rules():
    conditions = "(" * 30 + "a" + " -> b ; c)" * 30
    assert "conditions are nested" in collect_errors(f"p :- {conditions}.")[0].cause
    assert "too long" in collect_errors("p --> " + "a, " * 5000 + "a.")[0].cause
    assert parse_program("p --> " + "[a] ; " * 200 + "[b].").statements


def test_conditions_nest_up_to_their_limit():
    def build_rule(depth):
        return "p :- " + "( " * depth + "a" + " -> a ; b )" * depth + "."

    assert len(parse_program(build_rule(9)).statements) == 1
    assert "nested more than 16 deep" in collect_errors(build_rule(17))[0].cause


def test_nesting_below_the_limit_round_trips():
    program = parse_program("p :- " + "not (a, " * 30 + "a" + ")" * 30 + ".")
    check_program(program)
    assert parse_program(program_text(program)) == program


def test_mutated_text_parses_or_raises_language_error(examples):
    rng = random.Random(0)
    lines = (examples / "family.kb").read_text().split("\n")[-40:]
    lines += (examples / "playtennis.kb").read_text().split("\n")[-16:]
    lines += [":- dynamic p/1.", ":- modeb(*, p(+a)).", 'include "a".', "format 1."]
    block = (
        CLASSIFIER_TEMPLATE
        % "r: if age > 1 and not sky in {rain} and p(this, [X|_]) then a [a: 1, b: 2.5]."
    )
    fragments = [*"()[]{}.,:;'\"%\\!-=<|_X1 \n\0é’"]
    fragments += [" not ", " is ", " if ", " then ", "/*", "*/", ":-"]
    valid_count = 0
    for _ in range(1500):
        start = rng.randrange(len(lines))
        text = rng.choice([block, "\n".join(lines[start : start + rng.choice([1, 3])])])
        for _ in range(rng.randint(1, 3)):
            offset = rng.randrange(len(text) + 1)
            insertion = rng.choice(["", *fragments])
            text = text[:offset] + insertion + text[offset + rng.choice([0, 0, 1, 5]) :]
        is_complete(text)
        for parse in parse_goal, parse_term, parse_observation, parse_program:
            try:
                parsed = parse(text)
                if parse is parse_program:
                    assert parse_program(program_text(parsed)) == parsed, text
                    check_program(parsed)
                    valid_count += 1
            except LanguageError as error:
                assert error.span.line, text
    assert valid_count > 100
