import random

import pytest

from symml.errors import LanguageError
from symml.logic.checks import check_program
from symml.logic.clauses import Atom
from symml.logic.facts import find_fact_spans, iter_ground_facts
from symml.logic.parser import parse_program
from symml.logic.printer import program_text
from symml.logic.program import Facts
from symml.logic.sources import read_program

UNQUOTED_ARGUMENTS = [
    "a",
    "b_1X",
    "été",
    "not",
    "0",
    "007",
    "-3",
    "1.0",
    "-2.5e-3",
    "9" * 30,
    "f(a, -1.5)",
]
UNQUOTED_ARGUMENTS += ["abcdefgh", "abcdefghi", "abcdefghabcdefgh", "[]", "[ a, -1.5 ]"]
SINGLE_QUOTED_ARGUMENTS = [
    "''",
    "'a'",
    "'1'",
    "'1_0'",
    "'x). y(, '",
    "'it''s'",
    "g('a,b)', c)",
    "'東 京'",
    "['', 'a, ]']",
]
ESCAPED_ARGUMENTS = ['"a \'b"', "'\"%'", r"'a\\'", r"'\'\n'", '""']
SEPARATORS = ["\n", " ", "", "\r\n", "\n\n\t"]


@pytest.mark.parametrize(
    ("values", "separators"),
    [
        (["1", "-2", "30"], SEPARATORS),
        (UNQUOTED_ARGUMENTS, [*SEPARATORS, " % p(a).\n"]),
        (UNQUOTED_ARGUMENTS + SINGLE_QUOTED_ARGUMENTS, SEPARATORS),
        (
            UNQUOTED_ARGUMENTS + SINGLE_QUOTED_ARGUMENTS + ESCAPED_ARGUMENTS,
            [*SEPARATORS, " % it's p(a).\n"],
        ),
    ],
)
def test_fact_run_equals_facts_parsed_individually(values, separators):
    rng = random.Random(0)
    rows = [rng.choices(values, k=rng.randint(1, 3)) for _ in range(300)]
    lines = [f"{rng.choice(['p', 'q_2'])}({rng.choice([',', ' , ']).join(row)})." for row in rows]
    program = parse_program("".join(line + rng.choice(separators) for line in lines))
    assert [type(statement) for statement in program.statements] == [Facts]
    expected = [parse_program(line).statements[0].head for line in lines]
    expected.sort(key=lambda atom: atom.predicate)
    for parsed in program, parse_program(program_text(program)):
        actual = sorted(iter_ground_facts(parsed), key=lambda atom: atom.predicate)
        assert [*map(str, actual)] == [*map(str, expected)]


@pytest.mark.parametrize(
    "other_statement",
    ["p(X)", "p(Ü)", "p(f(g(a)))", "p([a|b])", "p([[a]])", "p", "p(a) :- q", "p(1-2)"],
)
def test_other_statement_splits_a_fact_run(other_statement):
    statements = parse_program("p(a).\n" * 30 + f"{other_statement}.\n" + "p(a).\n" * 30).statements
    assert statements[1:-1] == parse_program(f"{other_statement}.").statements
    assert statements[2].span.line == 32


@pytest.mark.parametrize(
    "invalid_fact",
    ["p(a,)", "p(a b)", "p(1a)", "p(f(a,))", "p([a,])", "p([a)]", "p(1e999)", "not(a)"],
)
def test_invalid_fact_in_a_run_reports_its_line(invalid_fact):
    with pytest.raises(LanguageError, match="^<text>:41:"):
        parse_program("p(a).\n" * 40 + f"{invalid_fact}.\n" + "p(a).\n" * 40)


def test_find_fact_spans_locates_facts_in_a_run():
    text = "% top\nq. " + "".join(f"p({i}). p({i}, 'x).'). % p(7).\n" for i in range(40))
    atoms = [Atom("p", (0,)), Atom("p", (7, "x).")), Atom("p", (99,))]
    spans = find_fact_spans(parse_program(text, "a.kb"), atoms)
    assert [str(spans[atom]) for atom in atoms] == ["a.kb:2:4", "a.kb:9:7", "None"]


def test_read_program_loads_all_reference_facts(reference_data):
    files = sorted((reference_data / "relational").rglob("*.pl"))
    assert files
    for file in files:
        program = read_program(file)
        check_program(program)
        lines = [line.strip() for line in file.read_text().splitlines()]
        expected_count = sum(line.endswith(".") and not line.startswith("%") for line in lines)
        assert sum(1 for _ in iter_ground_facts(program)) == expected_count, file
