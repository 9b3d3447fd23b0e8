"""Properties of the parser and the printer, on generated terms, clauses and text."""

import random
import re
import tomllib
from contextlib import suppress
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from symml import KnowledgeBase
from symml.engine.limits import Limits
from symml.errors import LanguageError, SymmlError
from symml.logic.clauses import Aggregate, Atom, Clause, Compare, Not, Or
from symml.logic.facts import iter_ground_facts
from symml.logic.formatter import format_source
from symml.logic.parser import parse_goal, parse_observation, parse_program, parse_term
from symml.logic.printer import program_text, show
from symml.logic.program import Program
from symml.logic.syntax.term_printer import INFIX_PRECEDENCE, PREFIX_OPERATORS
from symml.logic.terms import MISSING, NIL, Struct, Var, make_list

SETTINGS = settings(derandomize=True, database=None, deadline=None, max_examples=100)
KEYWORDS = [
    "not", "is", "in", "and", "or", "if", "then", "otherwise", "missing", "true", "count", "mod",
    "observation", "classifier", "attribute", "network", "variable", "format", "end_of_file",
]  # fmt: skip
TOKENS = [
    *KEYWORDS, *INFIX_PRECEDENCE, *"()[]{}.,:;|'\"%\\#\n ", ":-", "/*", "*/",
    "p", "p(a)", "X", "_", "1", "-2.5", "0'a", "'a b'",
]  # fmt: skip


def make_tuples(elements, min_size=1):
    return st.lists(elements, min_size=min_size, max_size=3).map(tuple)


def make_compound_terms(subterms):
    functors = SYMBOLS | st.sampled_from([*INFIX_PRECEDENCE, *PREFIX_OPERATORS])
    structs = st.builds(Struct, functors, make_tuples(subterms))
    return structs | st.builds(make_list, make_tuples(subterms), st.just(NIL) | VARIABLES)


def make_compound_literals(literals):
    bodies = make_tuples(literals)
    return st.one_of(
        st.builds(Not, bodies),
        st.builds(Or, make_tuples(bodies, min_size=2)),
        st.builds(Aggregate, VARIABLES, st.just("sum"), make_tuples(VARIABLES), bodies),
    )


SYMBOLS = st.sampled_from(KEYWORDS) | st.text(max_size=5)
CONSTANTS = SYMBOLS | st.integers() | st.floats(allow_nan=False)
VARIABLES = st.sampled_from([Var("X"), Var("_rest"), Var("Åge")])
TERMS = st.recursive(
    CONSTANTS | VARIABLES | st.sampled_from([NIL, MISSING]), make_compound_terms, max_leaves=5
)
ATOMS = st.builds(Atom, SYMBOLS, make_tuples(TERMS, min_size=0))
COMPARISONS = st.builds(Compare, st.sampled_from(["=", "!=", "<", ">=", "=:="]), TERMS, TERMS)
LITERALS = st.recursive(ATOMS | COMPARISONS, make_compound_literals, max_leaves=3)
CLAUSES = st.builds(Clause, ATOMS, make_tuples(LITERALS, min_size=0))
TOKEN_TEXTS = st.builds(
    str.join, st.sampled_from(["", " "]), st.lists(st.sampled_from(TOKENS), max_size=15)
)


@SETTINGS
@given(TERMS)
def test_parse_term_inverts_show(term):
    assert parse_term(show(term)) == term


@SETTINGS
@given(CLAUSES)
def test_parse_program_inverts_program_text(clause):
    program = Program((clause,))
    assert parse_program(program_text(program)) == program


@SETTINGS
@given(make_tuples(CONSTANTS))
def test_fact_run_preserves_constants(args):
    facts = [Atom("p", args)] * 40  # enough to be parsed in bulk
    text = program_text(Program(tuple(map(Clause, facts))))
    assert list(iter_ground_facts(parse_program(text))) == facts


@settings(SETTINGS, max_examples=300)
@given(st.text() | TOKEN_TEXTS)
def test_arbitrary_text_parses_or_raises_located_language_error(text):
    for parse in parse_program, parse_goal, parse_term, parse_observation:
        try:
            parsed = parse(text)
        except LanguageError as error:
            assert error.span.line >= 1
        else:
            assert parse(show(parsed)) == parsed


TEMPLATES = tomllib.loads(Path(__file__).with_name("program_templates.toml").read_text("utf-8"))
FACTS = "p(1). q(1, 2). q(a, '2024-01-31'). r. s(1, 1). t(1). observation o { age = 2 }.\n"
SMALL_LIMITS = Limits(facts=5000, rounds=100, depth=100, seconds=0.2)


def expand_template(rng, template, depth=0):
    def expand_name(match):
        options = TEMPLATES[match[1]]
        return expand_template(rng, rng.choice(options) if depth < 7 else options[0], depth + 1)

    return re.sub(r"<([a-z_]+)>", expand_name, template)


def generate_source(rng):
    """Return two random statements, with a comment in place of one of their spaces."""
    text = expand_template(rng, "<statement> <statement>")
    offset = rng.choice([match.start() for match in re.finditer(" ", text)])
    return text[:offset] + rng.choice([" % note\n", " /* note */"]) + text[offset:]


def test_generated_program_runs_or_raises_symml_error():
    rng, loaded_count = random.Random(0), 0
    for _ in range(150):
        text = generate_source(rng)
        try:
            kb = KnowledgeBase.parse(FACTS + text, SMALL_LIMITS)
        except SymmlError as error:
            assert error.span.line >= 1 and error.fix, text
            continue
        loaded_count += 1
        formatted = format_source(text)
        assert "note" in formatted and format_source(formatted) == formatted, text
        assert repr(parse_program(str(kb))) == repr(kb.program), text
        assert str(kb.run_tests())
        for goal in "r", "s(X, Y)", "t(X)":
            with suppress(SymmlError):
                assert str(kb.why(goal))
        if kb.has_probabilities:
            with suppress(SymmlError):
                assert all(0 <= value <= 1 for value in kb.probabilities("t(X)").values())
    assert loaded_count > 50


def test_integer_of_thousands_of_digits_is_formatted_exactly():
    digits = "9" + "0" * 3000 + "123" * 1000
    assert parse_term(f"-{digits}") == -(9 * 10**6000 + 123 * (10**3000 - 1) // 999)
    assert format_source(f"p( -{digits} ).") == f"p(-{digits}).\n"
    assert digits in format_source(f"network n {{ p(a) = [b: 0.5, {digits}: 0.5]. }}")
