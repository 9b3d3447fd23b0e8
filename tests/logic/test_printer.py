import random
import re

import numpy as np

from symml.logic.blocks.checksum import compute_checksum, is_stale
from symml.logic.classifiers import OTHERWISE, ClassifierBlock, Evidence, Rule, Test
from symml.logic.clauses import Aggregate, Atom, Clause, Comments, Compare, Not, Or
from symml.logic.parser import parse_program
from symml.logic.printer import program_text, show
from symml.logic.program import Observation, Program, Template
from symml.logic.schema import Attribute
from symml.logic.syntax.term_printer import INFIX_PRECEDENCE
from symml.logic.terms import NIL, Struct, Var, make_list

WORDS = ["a", "not", "is", "in", "if", "then", "and", "mod", "missing", "otherwise", "attribute"]
WORDS += ["observation", "format", "true", "1", "01", "", "[]", "-", "*", "Größe", "東京", "count"]
NUMBERS = [0, 1, -1, 10**30, 1.0, -0.1, 1e-7, 1e22, 0.1 + 0.2, float("inf")]


def make_symbol(rng):
    return rng.choice([*WORDS, "".join(rng.choices("aB_ '\"\\\n\r\0%./*’“\u2028é", k=3))])


def make_constant(rng):
    return rng.choice([make_symbol(rng), rng.choice(NUMBERS)])


def make_tuple(make_item, rng, *args, min_size=1):
    return tuple(make_item(rng, *args) for _ in range(rng.randint(min_size, 3)))


def make_term(rng, depth=2):
    if not depth or rng.random() < 0.4:
        return rng.choice([make_constant(rng), make_constant(rng), Var("X"), Var("_y"), NIL])
    args = make_tuple(make_term, rng, depth - 1)
    if rng.random() < 0.2:
        return make_list(args, rng.choice([NIL, Var("T")]))
    return Struct(rng.choice([*INFIX_PRECEDENCE, "-", "-", "#", make_symbol(rng)]), args)


def make_atom(rng):
    return Atom(make_symbol(rng), make_tuple(make_term, rng, min_size=0))


def make_literal(rng, depth=2):
    choice = rng.randrange(5 if depth else 2)
    if choice == 0:
        return make_atom(rng)
    if choice == 1 and rng.random() < 0.2:
        return Compare("is", make_term(rng), Struct("+", (1, make_term(rng))))
    if choice == 1:
        return Compare(rng.choice(["=", "!=", "<", "<=", "=\\="]), make_term(rng), make_term(rng))
    body = make_tuple(make_literal, rng, depth - 1)
    branches = (body, make_tuple(make_literal, rng, depth - 1))
    return [Not(body), Or(branches), Aggregate(Var("N"), "sum", (make_term(rng),), body)][
        choice - 2
    ]


def make_condition(rng, name):
    negated = rng.random() < 0.5
    return rng.choice(
        [
            Test(name, rng.choice(["=", "!="]), (make_symbol(rng),), negated),
            Test(name, "in", make_tuple(make_symbol, rng), negated),
            Test(name, "missing", (), negated),
            Test("size", rng.choice(["<", ">="]), (rng.choice(NUMBERS),), negated),
            Not((make_atom(rng), Compare("<", Var("X"), 1))),
            make_atom(rng),
        ]
    )


def make_classifier(rng):
    name = make_symbol(rng)
    attributes = Attribute(name, "category", (), make_symbol(rng)), Attribute("size", "number")
    counts = ((make_constant(rng), 2.5), (make_constant(rng), 3))
    names = [
        rule for rule in dict.fromkeys(make_tuple(make_symbol, rng)) if rule not in ("", OTHERWISE)
    ]
    rules = [
        Rule(
            rule_name, make_tuple(make_condition, rng, name, min_size=0), make_constant(rng), counts
        )
        for rule_name in names
    ]
    rules.append(Rule(OTHERWISE, (), make_constant(rng)))
    target = Attribute(
        make_symbol(rng), "category", tuple(dict.fromkeys(make_tuple(make_symbol, rng)))
    )
    return ClassifierBlock(
        make_symbol(rng), attributes, tuple(rules), target, Evidence("test", "00")
    )


def test_random_programs_round_trip():
    rng = random.Random(0)
    for _ in range(400):
        name = make_constant(rng)
        facts = (
            Atom("x", (name, make_constant(rng))),
            Atom(make_symbol(rng), make_tuple(make_constant, rng)),
        )
        if len(facts[1].args) == 2:
            facts = facts[:1]
        program = Program(
            (
                Clause(make_atom(rng), make_tuple(make_literal, rng, min_size=0)),
                Observation(name, facts, make_constant(rng)),
                Template(make_atom(rng), make_symbol(rng)),
                make_classifier(rng),
            )
        )
        text = program_text(program)
        assert parse_program(text) == program, text
        assert program_text(parse_program(text)) == text


def test_example_files_print_unchanged(examples):
    for name in "family.kb", "playtennis.kb":
        text = (examples / name).read_text()
        assert program_text(parse_program(text)) == text


def test_program_text_preserves_comments_at_every_position():
    spaced = """
        format 1 . p ( X , '%' ) :- q ( X ) , not ( r , s ) . :- dynamic p / 1 .
        observation o is a { x = 1 , y } . classifier c { attribute x : category { a , b } .
        r : if x = a and y then b [ b : 1 ] . otherwise a . evidence from t checksum 'x' . } . p .
    """
    words = spaced.split()
    for comment in " % c{}\n", " /* c{} */ ", "\n\n/* c{}\n*/\n":
        text = "".join(comment.format(i) + word for i, word in enumerate([*words, ""]))
        saved = program_text(parse_program(text), version=True)
        assert sorted(map(int, re.findall(r" c(\d+)", saved))) == list(range(len(words) + 1))
        assert parse_program(saved) == parse_program(" ".join(words))


def test_program_text_keeps_comments_beside_their_goals():
    text = "p(X) :-  % head\n    q(X),  % first\n    r(X).  % last\n"
    assert program_text(parse_program(text)) == text


def test_version_is_written_once_after_the_leading_comment():
    saved = program_text(parse_program("% title\n\np.\n"), version=True)
    assert saved == "% title\nformat 2.\n\np.\n"
    assert program_text(parse_program(saved), version=True) == saved


def test_program_text_escapes_code_in_comments():
    for text in "% a\nq.", "a\rq.", "/* a */ q. /* b */":
        program = Program((Clause(Atom("p"), comments=Comments((text,), text)),))
        assert parse_program(program_text(program)) == program


def test_long_rules_wrap_only_in_files():
    rule = Rule("r1", tuple(Test(f"x{i}", "<", (i,)) for i in range(40)), "a", (("a", 3.0),))
    block = ClassifierBlock("c", (), (rule, Rule(OTHERWISE, (), "b")))
    assert "\n" not in str(rule) and str(rule).endswith("x39 < 39 then a [a: 3].")
    assert max(map(len, str(block).split("\n"))) <= 100
    assert parse_program(str(block)).statements == (block,)


def test_show_formats_numpy_scalars_and_deep_terms():
    values = np.float64(0.1), np.int64(2), np.str_("a"), np.True_, 10**5000
    assert show(Atom("p", values)) == f"p(0.1, 2, a, true, 1{'0' * 5000})"
    deep = 0
    for _ in range(5000):
        deep = Struct("s", (deep,))
    assert str(deep) == "s(" * 5000 + "0" + ")" * 5000


def parse_block(items):
    return parse_program(f"classifier c {{ {items} }}").statements[0]


def test_unnamed_rules_get_unique_numbers():
    rules = parse_block("if a then x. r1: if b then y. if c then z. otherwise x.").rules
    assert [rule.name for rule in rules] == ["r2", "r1", "r3", OTHERWISE]


def test_category_tests_keep_their_exact_text():
    rules = parse_block("attribute z: category. if z in {01, 1.50, 1} then a. otherwise b.").rules
    assert rules[0].body[0].values == ("01", "1.50", 1)


def test_is_stale_detects_only_rule_edits():
    checksum = compute_checksum(parse_block("r1: if x > 1 then a [a: 1]. otherwise b.").rules)
    assert re.fullmatch("[0-9a-f]{8}", checksum)
    ending = f'otherwise b. evidence from training checksum "{checksum}".'
    assert not is_stale(parse_block(f"big: if x>1.0 /* ! */ then a [a: 9]. {ending}"))
    for edit in "if x > 2 then a.", "if x > 1 then b.", "if not x > 1 then a.", "":
        assert is_stale(parse_block(f"{edit} {ending}"))
