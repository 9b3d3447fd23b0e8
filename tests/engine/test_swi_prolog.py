"""Every built-in, arithmetic function and operator against SWI-Prolog, and through the export.

A goal must have the same set of answers in both systems, or be an error in both. SWI-Prolog's
integral floats are compared as integers, as 1.0 equals 1 in symml. `DIFFERENCES` lists exceptions.
"""

import itertools
import re
import subprocess
from functools import cache

import pytest

import symml
from symml import KnowledgeBase, SymmlError
from symml.engine.builtins import NATIVE_PREDICATES
from symml.engine.internal_names import EPOCH_SECONDS
from symml.engine.limits import Limits
from symml.engine.standard_library import LIBRARY_PREDICATES
from symml.errors import LimitError
from symml.logic.functions.dates import DATE_FUNCTIONS
from symml.logic.functions.registry import FUNCTIONS
from symml.logic.operators import COMPARISONS, CONSTANTS, OPERATORS
from symml.logic.parser import parse_goal
from symml.logic.syntax.term_printer import INFIX_PRECEDENCE, TERM_OPERATORS
from symml.logic.terms import Struct, Var, fold_term, split_list

ERROR = "error"
NUMBERS = ["0", "1", "2", "-3", "7", "2.5", "-0.5", "100000000000000000001", "a"]
TERMS = ["a", "'A b'", "1", "1.5", "[]", "[a]", "[a|b]", "f(a)", "1+2", "f(X)", "[X]", "[a|X]"]
LISTS = ["[]", "[a]", "[b,a,b]", "[a,[b],1]", "[k-a,k-b,j-c]", "[a|b]", "a", "[a,Y]", "[k-Y]"]
NUMBER_LISTS = ["[]", "[3]", "[0.1,0.2,0.3]", "[1+2,2]", "[1+2]", "[1,2.5,-3]", "[0.5,0.5]", "[a]"]
NUMBER_LISTS += ["[a,b]", "[1|b]", "a", "[1,Y]", "[1|Y]", "Y"]
ITEMS = ["a", "b", "z", "k-Z", "k-b", "Z-Z", "Z"]
INDEXES = ["0", "1", "3", "-1", "1.5", "a", "1+1"]
SORT_INPUTS = ["[]", "[b,[],a,'Z',f(x),1,g(a,b),[a],1-2,0.5,b,'',é,h(z)]", "[a|b]", "a", "[a|Y]"]
RESULTS = ["X", "[]", "[a]"]
TEXTS = ["abc", "''", "'Größe Σ'", "12", "-1.5", "1.0e-7", "1.0e22", "f(a)", "Y"]
NUMERALS = "1 -2 +3 007 1.50 2.0 1e3 1e999 0x1A 0''a 1_000 1. .5 --1 inf a"
PATTERNS = r"""b ^a.c$ ^[A-Z]{1,2}\\d ^\\w+$ a\\b [[:upper:]] [\\d&&[]+ (ab|é)+c? \\s ( []$]"""
ARGUMENTS = {
    ("atom_length", 2): [TEXTS, ["X", "3"]],
    **dict.fromkeys([("upcase_atom", 2), ("downcase_atom", 2)], [TEXTS, ["X", "abc", "'ABC'"]]),
    ("atom_concat", 3): [["a", "''", "1", "f(a)", "X"], ["bc", "2.5", "Y"], ["abc", "'12.5'", "Z"]],
    ("sub_atom", 5): [
        ["abab", "123"],
        ["B", "0", "2", "5"],
        ["L", "0", "2"],
        ["A", "0", "2"],
        ["S", "ab", "''"],
    ],
    ("atom_number", 2): [
        [*(f"'{text}'" for text in NUMERALS.split()), "' 1'", "''", "1", "Y"],
        ["X", "7"],
    ],
    ("atom_chars", 2): [TEXTS, ["X", "[a|X]", "[a,b,c]", "['1','2']", "[]"]],
    ("atomic_list_concat", 2): [["[]", "[1]", "[a,1.5,'B']", "[f(a)]", "a", "[a,Y]"], ["X", "'1'"]],
    ("atomic_list_concat", 3): [
        ["[]", "[a]", "[a,b]", "[a,Y]", "[Y,Z]", "[Y|Z]", "Y"],
        ["'-'", "''", "', '"],
        ["X", "'a-b'", "'1-b-'", "''"],
    ],
    ("re_match", 2): [
        [*(f"'{pattern}'" for pattern in PATTERNS.split()), "'^ABC'/i", "a/z", "1"],
        ["abc", "'abc\\n'", "'SW1A 1AA'", "aé", "'[$'", "''", "12"],
    ],
    **dict.fromkeys([("true", 0), ("fail", 0), ("false", 0)], []),
    **dict.fromkeys([(name, 1) for name in ("number", "integer", "float", "atom")], [TERMS]),
    **dict.fromkeys([(name, 1) for name in ("atomic", "compound", "is_list")], [TERMS]),
    ("dif", 2): [["a", "f(a)", "g(Y)"], ["a", "f(a)", "1"]],
    ("between", 3): [["1", "-1", "1.5", "a", "1+1", "Y"], ["0", "3", "a", "2.5"], ["X", "2", "9"]],
    **dict.fromkeys([("sort", 2), ("msort", 2)], [SORT_INPUTS, ["X", "[X|_]", "[]"]]),
    ("length", 2): [LISTS, ["X", "0", "1", "3"]],
    ("member", 2): [ITEMS, LISTS],
    ("memberchk", 2): [ITEMS, [*LISTS, "[a|Y]", "Y"]],
    ("append", 3): [["[]", "[a]", "[a|b]", "a", "Y"], ["[b]", "b", "Z"], ["[a,b]", "[]", "[a|b]"]],
    ("append", 2): [["[]", "[[a],[],[b,c]]", "[[a],b]", "[[a|b]]", "a", "[[Y],[b]]", "Y"], RESULTS],
    ("reverse", 2): [LISTS, RESULTS],
    **dict.fromkeys([("nth0", 3), ("nth1", 3)], [[*INDEXES, "Z"], LISTS, ["X", "b"]]),
    ("last", 2): [LISTS, ["X", "b"]],
    ("nextto", 3): [["X", "b"], ["Z", "a"], LISTS],
    ("select", 3): [ITEMS, LISTS, ["X", "[]"]],
    ("permutation", 2): [LISTS, ["X", "[a]", "[b,b,a]", "a"]],
    ("delete", 3): [LISTS, ITEMS, RESULTS],
    **{
        (name, 3): [LISTS, [*LISTS[:4], "[k-Z]"], RESULTS]
        for name in ("subtract", "intersection", "union")
    },
    ("subset", 2): [LISTS, [*LISTS[:5], "[k-Z]"]],
    ("list_to_set", 2): [[*LISTS, "[Y,Z,Y,1,1]", "[a|Y]"], RESULTS],
    ("flatten", 2): [[*LISTS, "[[],[[a],[]],[b|c]]", "Y", "[a|Y]", "f([a])"], RESULTS],
    **{
        (name, 2): [NUMBER_LISTS, ["X", "3"]]
        for name in ("sum_list", "sumlist", "max_list", "min_list")
    },
    ("numlist", 3): [[*INDEXES, "Y"], ["0", "3", "2.5"], ["X", "[3]"]],
    ("succ", 2): [[*INDEXES, "X"], [*INDEXES, "Y"]],
}
"""For each built-in, the values of each argument. Every combination is a goal."""
NOT_IN_PROLOG = {*DATE_FUNCTIONS, (EPOCH_SECONDS, 2), ("word_count", 3)}

EXPRESSIONS = """
-(2)^2 | - (2)^2 | -2^2 | - 2^2 | -(2)**2 | -(1+1)^2 | -(-(2)) | - - 2 | 2 - -2 | 2-(2)^2 | 2^ -1
2** -1 | 2^3^2 | 2*3^2 | -(2)*3 | -(5,3) | +(5,3) | *(5,3) | /(6,3) | //(7,2) | **(2,3) | ^(2,3)
+(2) | 10-3-2 | 10 -3 | 2*3+4 | 2+3*4 | 7 div 2 | -7 div 2 | 7 div 2*3 | 1+7 div 2 | 7 mod 2*3
- 7 mod 2 | -(7) mod 2 | -7 rem 2 | 8/2/2 | 8//3*2 | 7 div(2) | 0'a | 0'a+1 | -0'a | 0'x | 0'%
0''' | 0'\\n | 0'\\\\ | 0'\\x41\\ | 0'é | 0'" | 0'. | 0'( | 0xff | 0o17 | 0b101
1e3 | 1.5e-3 | 1.0E2
pi | e | -pi | 2*pi | cos(pi) | log(e) | foo | foo(1) | 10**400/10**399 | sqrt(10**400) | 1.0e308*10
"""
GOALS = [
    *(f"X is {text.strip()}" for text in re.split(r" \| |\n", EXPRESSIONS) if text),
    *(
        f"X = {text}"
        for text in ["-(1)", "- 1", "-a", "-(a,b)", "1-2-3", "2^3^4", "- a^2", "7 div 2"]
    ),
    "(a,b,c) = (X,Y)",
    "(a;b;c) = (X;Y)",
    "X = [0'a,0' ,0',]",
    "X = 'a\\x41\\\\n''b'",
    "X = 1+2, Y is X*2",
    "3 is 1+2",
    "a is 1+2",
    "\\+ a = b",
    "\\+ (a = a, b = c)",
    "between(1,inf,5)",
    "length(X,2)",
    "length([a|X],3)",
    "length(X,-1)",
    "reverse(X,[a,b])",
    "permutation(X,[a,b])",
    "select(a,X,[b])",
    "nth1(2,X,a)",
    "append([a],Y,X)",
    "memberchk(k-X,[k-1,k-5]), X > 2",
    "memberchk(k-X,[k-a,k-b]), member(X,[a,b])",
    "member(X,[a,b]), memberchk(k-X,[k-a,k-b])",
    "member(Y,[j,k]), memberchk(Y-X,[k-a,j-b,k-c,j-d])",
    "member(Y,[j,k]), (memberchk(Y-X,[k-a,k-c]) ; X = z)",
    "member(X,[a,b,c]), \\+ memberchk(X-_,[a-1,b-2])",
    "memberchk(X,[a,b]), X = b",
    "memberchk(a-1,X), memberchk(b-2,X), memberchk(a-Y,X)",
    "lookup(k,X)",
    "lookup(k,b)",
    "lookup(X,Y)",
    "lookup(k,X), listed(X)",
    "listed(X), lookup(k,X)",
    "first_listed(X)",
]
PROGRAM = """
pairs([k-a,k-b,j-c]).
listed(b).
listed(c).
lookup(K, V) :- pairs(L), memberchk(K-V, L).
first_listed(K) :- member(K, [j,k]), pairs(L), memberchk(K-V, L), listed(V).
"""
DIFFERENCES = {
    r"atom_number\(1,7\)": "a number as the text is always an error",
    r"a (<|>|=<|>=|=:=|=\\=) a": "two symbols are compared as text",
    r"(subtract|intersection|union|subset)\(\[a\|b\].*": "an improper list is always an error",
    r"is_list\(\[a\|X\]\)": "an error, since a later goal could bind the tail",
}


def build_goals():
    """Return the goals for each built-in, function and operator, by its name."""
    groups = {"syntax and modes": GOALS}
    for (name, arity), choices in ARGUMENTS.items():
        calls = (f"{name}({','.join(args)})" for args in itertools.product(*choices))
        groups[f"{name}/{arity}"] = list(calls) if arity else [name]
    for name, arity in sorted(OPERATORS.keys() - {("round", 2)}):
        is_shift = name in ("<<", ">>")  # SWI-Prolog 9 is wrong for a count of over 64 bits
        rows = itertools.product(*[NUMBERS, INDEXES] if is_shift else [NUMBERS] * arity)
        is_infix = name in INFIX_PRECEDENCE and arity == 2
        terms = (f" {name} ".join(row) if is_infix else f"{name}({','.join(row)})" for row in rows)
        groups[f"function {name}/{arity}"] = [f"X is {term}" for term in terms]
    for op in [*COMPARISONS, "=", "==", "!=", "\\=="]:
        spelling = {"<=": "=<", "!=": "\\="}.get(op, op)
        rows = itertools.product(["1", "2.5", "1+1", "2", "pi", "a"], repeat=2)
        groups[f"operator {op}"] = [f"{a} {spelling} {b}" for a, b in rows if {a, b} != {"a", "pi"}]
    return groups


GROUPS = build_goals()
RUNNER = r"""
:- encoding(utf8).
plain(X, X) :- var(X), !.
plain(X, Y) :- float(X), abs(X) < 2**53, X =:= truncate(X), !, Y is truncate(X).
plain(X, Y) :- compound(X), !, X =.. [F|As], maplist(plain, As, Bs), Y =.. [F|Bs].
plain(X, X).
answer(Text, Row) :-
    term_string(Goal, Text, [variable_names(Names)]), call(Goal),
    findall(Values, (msort(Names, Sorted), maplist(arg(2), Sorted, Values)), [Raw]),
    plain(Raw, Row), numbervars(Row, 0, _).
report(Text) :-
    (   catch(findall(Row, answer(Text, Row), Rows), _, fail)
    ->  write_term(Rows, [quoted(true), ignore_ops(true), numbervars(true)])
    ;   write(error)
    ), nl.
main :-
    set_stream(user_input, encoding(utf8)), set_stream(user_output, encoding(utf8)),
    repeat, read_line_to_string(user_input, Line),
    ( Line == end_of_file -> ! ; report(Line), fail ).
"""


def normalize_row(row):
    """Return a row with its variables numbered in order."""
    numbers = {}

    def rename(leaf):
        return Var(str(numbers.setdefault(leaf, len(numbers)))) if isinstance(leaf, Var) else leaf

    return fold_term(Struct("row", tuple(row)), rename, Struct)


def parse_outcome(line):
    if line == ERROR:
        return ERROR
    quoted = re.sub(
        r"'(?:[^'\\]|\\.)*'|([-+*/^;]+)(?=\()", lambda m: f"'{m[1]}'" if m[1] else m[0], line
    )
    rows = split_list(parse_goal(f"rows({quoted})")[0].args[0])[0]
    return {normalize_row(split_list(row)[0]) for row in rows}


def run_prolog(directory, source, goals):
    (directory / "runner.pl").write_text(RUNNER, "utf-8")
    (directory / "program.pl").write_text(source, "utf-8")
    command = ["swipl", "-f", "none", "-q", "-g", "main", "-t", "halt", "runner.pl", "program.pl"]
    process = subprocess.run(
        command,
        input="\n".join(goals) + "\n",
        cwd=directory,
        capture_output=True,
        encoding="utf-8",
        check=True,
    )
    assert "ERROR" not in process.stderr
    return dict(zip(goals, map(parse_outcome, process.stdout.splitlines()), strict=True))


@cache
def load_program():
    return KnowledgeBase.parse(PROGRAM, Limits(seconds=5))


def run_symml(goal, engine):
    """Return a goal's answers, `ERROR`, or None if the forward engine refuses it."""
    try:
        answers = load_program().query(goal, engine)
    except LimitError:
        raise
    except SymmlError as error:
        return None if "cannot run forward" in error.cause else ERROR
    order = sorted(range(len(answers.variables)), key=answers.variables.__getitem__)
    return {normalize_row([row[index] for index in order]) for row in answers.to_terms()}


def is_documented_difference(goal):
    return any(re.fullmatch(pattern, goal) for pattern in DIFFERENCES)


def test_every_built_in_has_goals():
    assert (
        ARGUMENTS.keys()
        == (LIBRARY_PREDICATES | NATIVE_PREDICATES.keys() | FUNCTIONS.keys()) - NOT_IN_PROLOG
    )
    assert all(f"X is {name}" in GOALS for name in CONSTANTS)
    assert all(
        f"operator {op}" in GROUPS or f"function {op}/2" in GROUPS
        for op in INFIX_PRECEDENCE.keys() - {"is", *TERM_OPERATORS}
    )


@pytest.mark.parametrize("group", GROUPS)
def test_goals_agree_with_swi_prolog(group, find_program, tmp_path):
    find_program("swipl")
    expected = run_prolog(tmp_path, PROGRAM, GROUPS[group])
    assert set(map(repr, expected.values())) != {repr(ERROR)}
    differences = {
        (goal, engine): (actual, outcome)
        for goal, outcome in expected.items()
        for engine in ("backward", "forward")
        if (actual := run_symml(goal, engine)) not in (None, outcome)
        and not is_documented_difference(goal)
    }
    assert not differences


DATES = "['2024-02-29','2025-02-28','2025-03-01 06:00:00','1958-01-31','2023-12-31T18:30']"
EXPORT_GOALS = [
    *(f"member(X,[a,e,pi,z]), X {op} {name}" for op in COMPARISONS for name in ("e", "pi", "inf")),
    *(f"member(X,[1,3,4]), {name} < X" for name in CONSTANTS),
    "member(X,[a,3]), X > 2, number(X)",
    "member(X,[a,3]), Y is X + 1, not atom(X)",
    "member(X,[0,2]), Y is 1 / X, X != 0",
    "member(X,[a,[b]]), length(X,Y), is_list(X)",
    "X is sqrt(16) mod 3 + (0.5 * 6) // 2",
    "X = 7, sqrt(X * X) mod 2 =:= 1",
    "sum_list([0.5,0.5],X), listed(Y), member(X,[1])",
    "X = max { Y + 1 : member(Y,[1,5,2]) }",
    "X = min { 10 - Y : member(Y,[1,5,2]) }",
    "X = max { Y : member(Y,[1+1,3,a(9)]), Y != a(9) }",
    "X = max { Y : member(Y,[a,e,pi]) }",
    "X = sum { Y : member(Y,[0.1,0.2,0.3]) }",
    "X = mean { Y / 2 : member(Y,[1,2,3]) }",
    "memberchk(X,Y), pairs(Y)",
    "number(X), member(X,[a,3])",
    "(number(X) ; X = a), member(X,[a,b,3])",
    "between(1,Y,X), length([a,b],Y)",
    "atom_length(X,Y), member(X,[ab,c])",
    "member(X,[2.675,-0.125,1.005,1250]), member(Y,[2,0,-2]), Z is round(X,Y)",
    *(
        f"member(X,{DATES}), {goal}"
        for goal in [
            f"member(Y,{DATES}), Z is X - Y, U is max(X,Y), V is min(X,Y)",
            f"member(Y,{DATES}), years_between(X,Y,Z)",
            f"member(Y,{DATES}), X + 366 > Y, Y - X >= 0",
            "member(Y,[0,30,-400,0.5]), Z is X + Y, U is Y + X, V is X - Y, Z >= V",
            "member(Y,[0,1,12,-13,25]), add_months(X,Y,Z)",
            "date_parts(X,Y,M,D), N is Y + 1, date_parts(Z,N,M,D)",
        ]
    ),
]


@pytest.mark.parametrize("group", [*GROUPS, "symml only"])
def test_export_agrees_with_engine(group, find_program, tmp_path):
    """Export each goal that symml answers as a rule body, and compare SWI-Prolog's answers."""
    find_program("swipl")
    rules, expected = [], {}
    for index, goal in enumerate(GROUPS.get(group, EXPORT_GOALS)):
        if (outcome := run_symml(goal, None)) != ERROR or group == "symml only":
            head = (
                f"case{index}({','.join(['row', *sorted(load_program().query(goal).variables)])})"
            )
            rules.append(f"{head} :- {goal} .")
            expected[head] = goal, outcome
    text = symml.export(KnowledgeBase.parse(PROGRAM + "\n".join(rules)), "prolog")
    actual = run_prolog(tmp_path, text, list(expected))
    differences = {
        goal: (actual[head], outcome)
        for head, (goal, outcome) in expected.items()
        if actual[head] != outcome
    }
    assert not differences
