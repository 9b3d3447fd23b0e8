import os
import re
import subprocess
import sys

import pytest

from symml.errors import LanguageError
from symml.logic.blocks.registry import STATEMENT_TYPES
from symml.logic.checks import check_program
from symml.logic.clauses import Aggregate, Atom, Clause, Compare, Not, Or
from symml.logic.parser import is_complete, parse_goal, parse_observation, parse_program, parse_term
from symml.logic.program import Directive, Include, Observation
from symml.logic.schema import Attribute
from symml.logic.sources import read_program
from symml.logic.syntax import grammar
from symml.logic.syntax.grammar_source import KeywordType, list_keywords
from symml.logic.terms import NIL, Struct, Var, make_list
from symml.user_directories import open_cache_directory

X, Y = Var("X"), Var("Y")


def make_struct(name, *args):
    return Struct(name, args)


@pytest.mark.parametrize(
    ("text", "term"),
    [
        ("1 - 2 - 3", make_struct("-", make_struct("-", 1, 2), 3)),
        ("1 + 2 * X mod 4", make_struct("+", 1, make_struct("mod", make_struct("*", 2, X), 4))),
        ("2 ** 3 ^ -1", make_struct("**", 2, make_struct("^", 3, -1))),
        ("X-1", make_struct("-", X, 1)),
        ("- X * 2", make_struct("*", make_struct("-", X), 2)),
        ("[a, 'B' | X]", make_list(["a", "B"], X)),
        ("[]", NIL),
        ("'[]'", "[]"),
        (r"'it''s \'\n\x41\\101\\u00e9\\'", "it's '\nAAé\\"),
        ('"a ""b"" \'\'"', "a \"b\" ''"),
        ("‘O’Neil’", "O’Neil"),
        ("“a b”", "a b"),
        ("f(größe, 東京, हिन्दी, Ärger)", make_struct("f", "größe", "東京", "हिन्दी", Var("Ärger"))),
        ("f(is, mod, not, in, and)", make_struct("f", "is", "mod", "not", "in", "and")),
        ("f(2147483648, 1.5, 1e-7, 0xff)", make_struct("f", 2**31, 1.5, 1e-7, 255)),
        pytest.param("1" + "0" * 5000, 10**5000, id="huge"),
        (
            "bagging(tree(d=3), n=50)",
            make_struct(
                "bagging", make_struct("tree", make_struct("=", "d", 3)), make_struct("=", "n", 50)
            ),
        ),
        (
            "t(w=[yes=5], x=-1)",
            make_struct(
                "t",
                make_struct("=", "w", make_list([make_struct("=", "yes", 5)])),
                make_struct("=", "x", -1),
            ),
        ),
    ],
)
def test_parse_term_builds_expected_term(text, term):
    assert parse_term(text) == term


def test_parse_goal_builds_expected_literals():
    p, q = Atom("p", (X,)), Atom("q")
    assert parse_goal("?- p(X), \\+ q.") == parse_goal("p(X) and not(q)") == (p, Not((q,)))
    assert parse_goal("p(X), q ; q") == (Or(((p, q), (q,))),)
    assert parse_goal("not X =< 1, X \\= Y") == (Not((Compare("<=", X, 1),)), Compare("!=", X, Y))
    assert parse_goal("Y = sum { X : p(X), q }") == (Aggregate(Y, "sum", (X,), (p, q)),)
    assert parse_goal("X in {a, 1}") == parse_goal("X = a ; X = 1")
    assert parse_goal("p(_, _)")[0].args == (Var("_#1"), Var("_#2"))


def test_keywords_are_contextual():
    names = ["observation", "classifier", "explain", "include", "facts", "format", "if", "table"]
    for name in names:
        program = parse_program(f"{name}({name}). {name}. {name} :- {name}.")
        assert [clause.head.name for clause in program.statements] == [name] * 3


def test_parse_program_reads_directives():
    text = ":- dynamic p/1, q/2.\n:- table(p/1).\n:- modeb(*, p(+a, -b, #c)).\n:- consult(x)."
    assert parse_program(text).statements == (
        Directive("dynamic", (make_struct("/", "p", 1), make_struct("/", "q", 2))),
        Directive("table", (make_struct("/", "p", 1),)),
        Directive(
            "modeb",
            (
                "*",
                make_struct(
                    "p", make_struct("+", "a"), make_struct("-", "b"), make_struct("#", "c")
                ),
            ),
        ),
        Include("x.pl"),
    )


def test_parse_program_accepts_bom_crlf_and_curly_quotes():
    (clause,) = parse_program("\ufeff/* a\r\nb */\r\n  p(‘a b’).\r\n", "x.kb").statements
    assert clause == Clause(Atom("p", ("a b",)))
    assert str(clause.span) == "x.kb:3:3"


@pytest.mark.parametrize("form", ["{}", "{{ {} }}.", "observation it {{ {}, }}"])
def test_parse_observation_accepts_short_forms(form):
    facts = Atom("sky", ("it", "sun")), Atom("windy", ("it", "true")), Atom("has", ("it", "c"))
    text = form.format("sky = sun, windy, age is missing, has(this, c)")
    assert parse_observation(text) == Observation("it", facts)


def test_parse_observation_keeps_category_text():
    observation = parse_observation(
        "zip = 01, size = 1.50", attributes=[Attribute("zip", "category")]
    )
    assert [fact.args[1] for fact in observation.facts] == ["01", 1.5]
    text = "observation a { v = 1.10 } classifier c { attribute v: category. otherwise x. }"
    assert parse_program(text).statements[0].facts[0].args == ("a", "1.10")
    with pytest.raises(LanguageError, match="write '01'"):
        parse_observation("zip = 01")


def test_is_complete_detects_unfinished_input():
    complete = [
        "",
        "p(X)",
        "p :- q. % (",
        "p('(')",
        "p('a",
        "p(a.",
        "classifier c { otherwise a. }",
    ]
    incomplete = ["p(X", "p :-", "p :- q", "p(X),", "classifier c { otherwise a.", "/* a", "X is"]
    assert [text for text in complete + incomplete if is_complete(text)] == complete


def test_examples_and_manual_pass_static_checks(examples):
    for file in examples.glob("*.kb"):
        check_program(read_program(file))
    page = (examples.parent / "docs" / "language.md").read_text(encoding="utf-8")
    for block in re.findall(r"```prolog\n(.*?)```", page, re.DOTALL):
        check_program(parse_program(block))
    assert len(read_program(examples / "playtennis.kb").find(Observation)) == 14


def test_small_program_imports_neither_numpy_nor_networkx():
    code = (
        "import sys, symml.logic.parser as p, symml.logic.checks as c, symml.logic.printer\n"
        "c.check_program(p.parse_program('p(a). ' * 9 + 'q(X) :- p(X), not r(X).'))\n"
        "assert not {'numpy', 'networkx'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_parser_cache_is_private_or_unused(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    directory = open_cache_directory()
    assert directory.stat().st_mode & 0o777 == 0o700
    directory.chmod(0o777)
    assert open_cache_directory() is None
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file"))
    assert open_cache_directory() is None
    assert grammar.get_parser.__wrapped__().parse("p.", "program").children


@pytest.mark.parametrize("value", ["a", "not", "é", "-1.5", "007", "X", "_", "'a, b) = c'", "''"])
@pytest.mark.parametrize(
    "text",
    [
        "p(@, this) :- q(@), X is mod(@, 2), table(@).",
        "observation o { a = @, b, r(this, @), c = 1 }.",
        "observation @ is @ { a = @, r(this, @) }\nobservation p is 0 { a = @, r(this, @) }.",
        "classifier c { if a = @ and not b in {x, @} and in is missing then y. otherwise n. }",
    ],
)
def test_compound_tokens_parse_like_separate_tokens(text, value):
    def parse_or_get_cause(text):
        try:
            return parse_program(text.replace("@", value)).statements
        except LanguageError as error:
            return error.cause

    spaced_text = text.replace("(", "( ").replace(" = ", "  = ")  # matches no compound token
    assert parse_or_get_cause(text) == parse_or_get_cause(spaced_text)


OPERATOR_PARSER_RULES = {"grammar_rule", "op_directive"}


def test_every_statement_in_the_grammar_is_registered():
    rules = grammar.get_parser().rules
    statements = {rule.expansion[0].name for rule in rules if rule.origin.name == "_statement"}
    registered = {*entry.readers for entry in STATEMENT_TYPES}
    assert statements - {"format", "END_OF_FILE", "ERROR"} == registered - OPERATOR_PARSER_RULES


def test_every_statement_keyword_is_listed_and_has_an_example():
    keywords = list_keywords(KeywordType.STATEMENT)
    assert {"observation", "classifier", "hmm"} <= set(keywords)
    for keyword in keywords:
        with pytest.raises(LanguageError, match="follow this form"):
            parse_program(f"{keyword} 1 2 3.")
