"""Prolog's control against SWI-Prolog: textbook programs, each built-in, and random programs.

A goal must have the same set of answers in both systems, or be an error in both. The order and the
repetitions of solutions are compared through `findall/3`.
"""

import itertools
import random
import re
import subprocess
from pathlib import Path

import pytest

from symml import KnowledgeBase, SymmlError
from symml.engine.limits import Limits
from symml.engine.query_executor import find_answer_variables
from symml.errors import LimitError
from symml.logic.control import PROCEDURAL_BUILT_INS, iter_possible_calls
from symml.logic.parser import parse_goal
from symml.logic.printer import show
from symml.logic.syntax.literals import quote
from symml.logic.terms import split_list
from symml.review.exports.prolog import format_prolog
from tests.engine.test_swi_prolog import ERROR, normalize_row

PROGRAMS = sorted((Path(__file__).parent / "prolog_programs").glob("*.pl"))
SEED_COUNT = 6
COMPARISONS = ["<", ">=", "==", "=\\=", "\\="]
STYLE = ":- style_check(-singleton).\n:- style_check(-discontiguous).\n"
RUNNER = r"""
:- module(runner, [main/0]).
answer(Text, Names, Row) :-
    term_string(Goal, Text, [variable_names(Bindings), module(user)]), call(user:Goal),
    findall(Values, maplist(find_value(Bindings), Names, Values), [Row]),
    term_variables(Row, Variables), foldl(name_variable, Variables, 0, _).
find_value(Bindings, Name, Value) :- memberchk(Name = Value, Bindings).
name_variable('$unbound'(N), N, M) :- M is N + 1.
main :-
    repeat, read(Request),
    (   Request = Names-Text
    ->  (   catch(findall(Row, answer(Text, Names, Row), Rows), _, fail)
        ->  write_term(Rows, [quoted(true), ignore_ops(true)])
        ;   write(error)
        ), nl, fail
    ;   !
    ).
"""


@pytest.fixture
def run_prolog(find_program, tmp_path):
    """A function that returns SWI-Prolog's outcome for each goal of a knowledge base."""
    executable = find_program("swipl")

    def run(source, goals, kb):
        (tmp_path / "runner.pl").write_text(RUNNER)
        (tmp_path / "program.pl").write_text(STYLE + source, "utf-8")
        requests = [f"{list_answer_names(goal, kb)}-{quote(goal)}." for goal in goals]
        command = [
            executable,
            "-f",
            "none",
            "-q",
            "-g",
            "main",
            "-t",
            "halt",
            "runner.pl",
            "program.pl",
        ]
        process = subprocess.run(
            command,
            input="\n".join(requests) + "\n",
            cwd=tmp_path,
            capture_output=True,
            text=True,
            check=True,
            timeout=60,
        )
        assert "ERROR" not in process.stderr
        return dict(zip(goals, map(parse_outcome, process.stdout.splitlines()), strict=True))

    return run


def list_answer_names(goal, kb):
    return list(map(str, find_answer_variables(parse_goal(goal, kb.operators))))


def parse_outcome(line):
    if line == ERROR:
        return ERROR
    text = re.sub(r"'\$unbound'\((\d+)\)", r"V\1", line)
    rows = split_list(parse_goal(f"rows({text})")[0].args[0])[0]
    return {normalize_row(split_list(row)[0]) for row in rows}


def run_symml(kb, goal, engine=None):
    try:
        return set(map(normalize_row, kb.query(goal, engine).to_terms()))
    except LimitError:
        raise
    except SymmlError as error:
        return None if "cannot run forward" in error.cause else ERROR


def find_differences(kb, expected, engines=(None,)):
    return {
        (goal, engine): (actual, outcome)
        for goal, outcome in expected.items()
        for engine in engines
        if (actual := run_symml(kb, goal, engine)) not in (None, outcome)
    }


def read_goals(path):
    """Return the goals of a program, which follow `%?` in its comments."""
    return [line[3:] for line in path.read_text("utf-8").splitlines() if line.startswith("%? ")]


@pytest.mark.parametrize("path", PROGRAMS, ids=lambda path: path.stem)
def test_textbook_program_agrees_with_swi_prolog(path, run_prolog):
    kb = KnowledgeBase.read(path)
    expected = run_prolog(path.read_text("utf-8"), read_goals(path), kb)
    assert all(outcome and outcome != ERROR for outcome in expected.values())
    assert not find_differences(kb, expected)


@pytest.mark.parametrize("path", PROGRAMS, ids=lambda path: path.stem)
def test_exported_program_agrees_with_engine(path, run_prolog):
    kb = KnowledgeBase.read(path)
    goals = [show(parse_goal(goal, kb.operators)) for goal in read_goals(path)]
    goals = [goal for goal in goals if not goal.startswith("findall(X, ancestor")]  # it is tabled
    assert not find_differences(kb, run_prolog(format_prolog(kb), goals, kb))


@pytest.mark.parametrize("path", PROGRAMS, ids=lambda path: path.stem)
def test_saved_program_is_unchanged(path, tmp_path):
    kb = KnowledgeBase.read(path)
    kb.save(tmp_path / "saved.kb")
    assert KnowledgeBase.read(tmp_path / "saved.kb").program == kb.program


HELPERS = """
p(1, a). p(2, b). p(1, c). p(1, a). p(3, f(_)).
add(X, Y, Z) :- Z is X + Y.
small(X) :- X < 3.
same(X, X).
row(A, B, C, A-B-C).
push(A, B, L, [A-B|L]).
push(A, B, C, L, [A-B-C|L]).
wide(1, 2, 3, 4, 5, 6, 7).
by_key(O, A-_, B-_) :- compare(O, A, B).
word --> [a].
word --> [a], word.
:- dynamic rule/1.
rule(1).
rule(X) :- small(X), ( X > 1 -> true ; X = 0 ).
"""
TERMS = ["X", "a", "1", "2.5", "[]", "f(X,Y)", "f(X,X)", "f(a,b)", "[a|X]", "g(b)"]
PAIRS = [TERMS, ["Z", "X", "a", "1", "f(Z,Z)", "f(Z,W)", "f(a,b)", "g(a,b,c)"]]
GOALS = [
    "p(X,Y)",
    "(p(X,Y),!)",
    "fail",
    "(p(X,_)->Y=1;Y=2)",
    "(p(X,_);!;X=0)",
    "\\+ p(9,_)",
    "G",
    "1",
    "X is 1+2",
]
LISTS = ["[]", "[1]", "[3,1,2,1]", "[b,a,f(x),1]"]
SETS = ["[]", "[a]", "[a,c]", "[b,c,d]"]
KEYED = ["[]", "[b-1,a-2,b-0,a-2]", "[f(b)-1,2-x,f(a)-3]"]
ORDERED_PAIRS = [
    ["X", "a", "1", "2.5", "[]", "f(a,b)", "g(b)", "[a]"],
    ["a", "'B'", "2", "f(a,c)", "z(a)", "[]"],
]
ARGUMENTS = {
    **{(name, 1): [TERMS] for name in ("var", "nonvar", "ground", "callable")},
    **{(name, 1): [GOALS] for name in ("call", "once", "ignore")},
    **{
        ("call", count + 2): [
            [f"wide({','.join('1234567'[: 6 - count])})" if count < 6 else "wide"],
            *([f"X{index}"] for index in range(count + 1)),
        ]
        for count in range(7)
    },
    ("forall", 2): [["p(_X,_)", "p(9,_X)", "member(_X,[1,2])"], ["small(_X)", "_X > 0", "p(_X,a)"]],
    ("findall", 3): [
        ["_X", "_X-_Y", "z"],
        ["p(_X,_Y)", "(p(_X,_Y),!)", "p(9,_X)", "(_X=1;_X=1)"],
        ["L", "[_|L]"],
    ],
    ("findall", 4): [["_X"], ["p(_X,a)", "p(9,_X)"], ["L"], ["T", "[z]"]],
    **{
        (name, 3): [
            ["X", "Y-X"],
            ["p(X,Y)", "Y^p(X,Y)", "p(9,X)", "member(X-Y,[b-K,a-1,c-K])"],
            ["L"],
        ]
        for name in ("bagof", "setof")
    },
    ("aggregate_all", 3): [
        [
            "count",
            "sum(_X)",
            "max(_X)",
            "min(_X)",
            "bag(_X)",
            "set(_X)",
            "max(_X,_Y)",
            "min(_X,_Y)",
        ],
        ["p(_X,_Y)", "(p(_X,_Y),_X>5)"],
        ["R"],
    ],
    ("clause", 2): [["rule(X)", "rule(2)", "H", "1"], ["B"]],
    ("predicate_property", 2): [
        ["p(_,_)", "atom(_)", "_ < _", "(a,b)", "absent"],
        ["built_in", "defined"],
    ],
    ("phrase", 2): [["word", "(word,[b])", "[a]", "([b];word)"], ["[a]", "[a,a,b]", "a"]],
    ("phrase", 3): [["word", "[]"], ["[a,a,b]"], ["R", "[b]"]],
    ("functor", 3): [
        ["T", "a", "1", "[]", "f(X,Y)", "[a]"],
        ["N", "f", "1", "f(a)"],
        ["A", "0", "2"],
    ],
    ("arg", 3): [["N", "0", "1", "3", "a"], ["f(a,X)", "a", "T", "[a]"], ["A", "a"]],
    ("=..", 2): [
        ["T", "a", "1", "f(X,b)", "[a]"],
        ["L", "[f,a,b]", "[F|As]", "[1]", "[1,2]", "[]"],
    ],
    **{(name, 2): [TERMS, ["R"]] for name in ("copy_term", "term_variables")},
    **{(name, 2): PAIRS for name in ("unify_with_occurs_check", "subsumes_term", "=@=", "\\=@=")},
    ("numbervars", 3): [["f(X,Y,X)", "a"], ["0", "5", "a"], ["E"]],
    **{(name, 2): ORDERED_PAIRS for name in ("@<", "@>", "@=<", "@>=")},
    ("compare", 3): [["O", "<"], *ORDERED_PAIRS],
    ("sort", 4): [["0", "1", "2"], ["@<", "@=<", "@>", "@>=", "bad"], [*KEYED, "[a|T]"], ["S"]],
    ("keysort", 2): [[*KEYED, "[a]", "[X]", "L"], ["S"]],
    ("predsort", 3): [["by_key"], KEYED, ["S"]],
    **{(name, 2): [["X", "1"], LISTS] for name in ("max_member", "min_member")},
    ("maplist", 2): [["small", "same(1)", "p(1)"], ["[]", "[1,2]", "[1,3]", "[a,c]"]],
    ("maplist", 3): [["same", "add(1)", "p", "[A,B]>>(B is A*2)"], ["[]", "[1,2]"], ["L", "[2,4]"]],
    ("maplist", 4): [["add"], ["[]", "[1,2]"], ["[3,4]"], ["L"]],
    ("maplist", 5): [["row"], ["[1,2]"], ["[3,4]", "Bs"], ["[5,6]"], ["L"]],
    ("foldl", 4): [["add"], LISTS, ["0"], ["S"]],
    ("foldl", 5): [["push"], ["[1,2]"], ["[a,b]", "[a]"], ["[]"], ["L"]],
    ("foldl", 6): [["push"], ["[1,2]"], ["[a,b]"], ["[x,y]"], ["[]"], ["L"]],
    **{(name, 3): [["small", "same(1)"], LISTS, ["L"]] for name in ("include", "exclude")},
    ("partition", 4): [["small", "atom"], LISTS, ["In"], ["Out"]],
    ("is_set", 1): [[*LISTS, "[X,Y]", "[X,X]", "a", "[a|T]"]],
    ("same_length", 2): [LISTS, ["L", "[a]"]],
    ("selectchk", 3): [["X", "1", "9"], LISTS, ["R"]],
    ("select", 4): [["X", "1"], LISTS, ["z"], ["R"]],
    **{(name, 4): [["I", "0", "2", "7", "a"], LISTS, ["X"], ["R"]] for name in ("nth0", "nth1")},
    ("plus", 3): [["X", "1"], ["Y", "2"], ["Z", "3", "9"]],
    ("pairs_keys_values", 3): [KEYED, ["K"], ["V"]],
    **{(name, 2): [KEYED, ["L"]] for name in ("pairs_keys", "pairs_values")},
    ("list_to_ord_set", 2): [LISTS, ["S"]],
    **{(name, 3): [SETS, SETS, ["S"]] for name in ("ord_union", "ord_subtract")},
    ("ord_subset", 2): [SETS, SETS],
    ("ord_memberchk", 2): [["a", "c", "z"], SETS],
    ("atom_codes", 2): [["X", "ab", "12"], ["L", "[97,98]"]],
    ("char_code", 2): [["X", "a", "ab"], ["C", "97"]],
    ("number_codes", 2): [["X", "12"], ["L", "[49,50]", "[97]"]],
    ("number_chars", 2): [["X", "2.5"], ["L", "['1','2']", "[a]"]],
}
"""For each built-in, the values of each argument. Every combination is a goal."""
CONTROL_GOALS = [
    "repeat, p(X,Y), !",
    "p(X,Y), X > 1, !",
    "( p(X,Y), !, X > 1 -> Z = a ; Z = b )",
    "findall(_X, (p(_X,_), \\+ (p(_X,_Y), !, _Y = a)), L)",
    "G = (p(X,Y), !), ( G ; X = 0 )",
    "once(between(1,inf,X)), length(L,N), N > X, !",
    "var(X), X \\== Y, \\+ atom(X), \\+ X \\= a, \\+ is_list([a|Y])",
    "dif(X,a), p(_,X), !",
    "once(true), X is 7 // -2 + -7 mod 2 + abs(-3) * max(1,2) - min(4,5)",
    "once(true), X is 2 ** 70 * 3, Y is 2.5 * 3, X > Y",
    "once(true), X is 1 / 0",
    "once(true), X is Y + 1",
    "once(true), findall(_X-_Y, append(_X,_Y,[1,2]), L)",
    "once(true), findall(_P, permutation([1,2,3],_P), L), findall(_X, select(_X,[a,b,a],_), M)",
    "once(true), findall(_B, sub_atom(abab,_B,_,_,ab), L), atom_length(abc,N), msort([c,a,c],S)",
    "once(true), numlist(1,4,L), sum_list(L,S), reverse(L,R), last(R,E), subtract(L,[2],D)",
    "once(true), length(L,2), memberchk(a,L), memberchk(k-V,[j-1,k-2,k-3]), delete([a,b],a,D)",
]


def build_built_in_goals():
    calls = (
        f"{quote(name, "'")}({','.join(args)})"
        for (name, _), choices in ARGUMENTS.items()
        for args in itertools.product(*choices)
    )
    return [*calls, *CONTROL_GOALS]


def test_every_procedural_built_in_has_goals():
    goals = map(parse_goal, build_built_in_goals())
    called = {atom.predicate for goal in goals for atom in iter_possible_calls(goal)}
    assert called >= PROCEDURAL_BUILT_INS


def test_built_ins_agree_with_swi_prolog(run_prolog):
    kb = KnowledgeBase.parse(HELPERS, Limits(seconds=5))
    assert not find_differences(kb, run_prolog(HELPERS, build_built_in_goals(), kb))


class ProgramGenerator:
    """Generates layers of binary predicates over small integers, in which no goal can raise."""

    def __init__(self, seed, has_cuts):
        self.random = random.Random(seed)
        self.has_cuts = has_cuts
        self.prefix = f"s{seed}"
        self.names = []
        self.variables = (f"V{number}" for number in itertools.count())

    def generate_source(self):
        lines = []
        for layer in range(6):
            name = f"{self.prefix}p{layer}"
            for _ in range(self.random.randint(3, 12) if layer < 2 else self.random.randint(1, 3)):
                is_fact = layer < 2 or self.random.random() < 0.2
                args = self.random.choices(range(4), k=2)
                lines.append(
                    f"{name}({args[0]}, {args[1]})." if is_fact else self.generate_rule(name)
                )
            self.names.append(name)
        return "\n".join(lines) + "\n"

    def generate_rule(self, name):
        first, second = next(self.variables), next(self.variables)
        goals, bound = [f"{self.random.choice(self.names)}({first}, {second})"], [first, second]
        for _ in range(self.random.randint(1, 3)):
            bound.append(output := next(self.variables))
            goals.append(self.generate_binding(bound[:-1], output, 2))
        return f"{name}({first}, {bound[-1]}) :- {', '.join(goals)}."

    def generate_test(self, bound):
        left, right, callee = (
            self.random.choice(bound),
            self.random.choice(bound),
            self.random.choice(self.names),
        )
        local = f"_{next(self.variables)}"
        tests = [
            f"{left} {self.random.choice(COMPARISONS)} {self.random.choice([right, 1, 2])}",
            f"{callee}({left}, {right})",
            f"\\+ {callee}({left}, _)",
            f"forall({callee}({left}, {local}), {local} > 0)",
        ]
        return self.random.choice([*tests, "!", f"{left} @< {right}"] if self.has_cuts else tests)

    def generate_binding(self, bound, output, depth):
        """Return goals that bind `output`, given the variables in `bound`."""
        source, callee = self.random.choice(bound), self.random.choice(self.names)
        local, other = next(self.variables), next(self.variables)
        leaves = [
            f"{callee}({source}, {output})",
            f"{output} is ({source} + 1) mod 4",
            f"findall({local}, {callee}({source}, {local}), {other}), length({other}, {output})",
            f"findall({local}, {callee}({local}, _), {other}), member({output}, {other})",
            f"( {callee}({source}, {local}) -> {output} = {local} ; {output} = 0 )",
        ]
        if self.has_cuts:
            leaves += [f"( {callee}({source}, {output}) -> true ; {output} = 0 )"]
            leaves += [f"once({callee}({output}, _))", f"call({callee}, {source}, {output}), !"]
        if not depth or self.random.random() < 0.3:
            return self.random.choice(leaves)
        test = self.generate_test(bound)
        then, otherwise = (self.generate_binding(bound, output, depth - 1) for _ in range(2))
        selected = self.generate_binding([*bound, local], output, depth - 1)
        return self.random.choice(
            [
                f"( {test} -> {then} ; {otherwise} )",
                f"( {test} -> {then} )",
                f"( {callee}({source}, {local}) -> {selected} ; {otherwise} )",
                f"( {then} ; {test}, {otherwise} )",
                f"{then}, {test}",
            ]
        )


@pytest.mark.parametrize("has_cuts", [False, True])
def test_random_programs_agree_with_swi_prolog(has_cuts, run_prolog):
    generators = [ProgramGenerator(seed, has_cuts) for seed in range(SEED_COUNT)]
    source = "".join(generator.generate_source() for generator in generators)
    kb = KnowledgeBase.parse(source)
    names = [*generator.names[2:] for generator in generators]
    order_free_goals = [f"{name}({args})" for name in names for args in ("X, Y", "1, Y", "X, 2")]
    ordered_goals = [
        f"findall(_X-_Y, {name}(_X, _Y), _L), length(_L, N), (nth0(I, _L, E), I < 20 ; N = 0)"
        for name in names
    ]
    expected = run_prolog(source, order_free_goals + ordered_goals, kb)
    assert ERROR not in expected.values()
    assert sum(map(bool, expected.values())) > len(expected) / 2
    assert not find_differences(kb, expected, ("forward", "backward", None))
    if not has_cuts:
        assert None not in (run_symml(kb, goal, "forward") for goal in order_free_goals)
    assert run_prolog(format_prolog(kb), list(expected), kb) == expected
