"""Text, dates, best values, Prolog's control, tests, consultation and formatting."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

import symml
from jobs import Job, build_count_job, read_knowledge_base, write_program

FACT_COUNTS, RULE_COUNTS = (100, 10_000, 100_000), (3, 30, 300)
INVOICE_RULES = """
domain(I, D) :- invoice(I, Mail, _, _), re_match('^[a-z]+[0-9]*@', Mail),
    atomic_list_concat([_, Host], '@', Mail), upcase_atom(Host, D).
late(I, Year, Days) :- invoice(I, _, Sent, Paid), add_months(Sent, 1, Due), Paid > Due,
    Days is Paid - Due, date_parts(Due, Year, _, _).
"""
CHECK_STATEMENTS = """
declare invoice(id: integer, mail: symbol, sent: date, paid: date).
constraint paid_early: invoice(_, _, Sent, Paid), Paid < Sent.
constraint one_mail: invoice(I, A, _, _), invoice(I, B, _, _), A != B.
"""
BEST_VALUE_RULES = """
:- table cheapest(_, min).
cheapest(0, 0).
cheapest(Y, C) :- cheapest(X, B), road(X, Y, W), C is B + W.
"""
ROLL_UP_RULES = """
cost(P, C) :- price(P, C).
cost(P, C) :- C = sum { X, S : uses(P, S), cost(S, X) }.
"""
SEARCH_TREE_PROGRAM = """
insert(K, nil, t(nil, K, nil)) :- !.
insert(K, t(L, J, R), t(M, J, R)) :- K < J, !, insert(K, L, M).
insert(K, t(L, J, R), t(L, J, M)) :- insert(K, R, M).
height(nil, 0) :- !.
height(t(L, _, R), H) :- height(L, A), height(R, B), H is max(A, B) + 1.
top(H) :- findall(K, key(K), Ks), reverse(Ks, Rs), foldl(insert, Rs, nil, T), height(T, H).
"""


def write_invoices(count: int, statements: str = "") -> None:
    rng = np.random.default_rng(count)
    sent = np.datetime64("2015-01-01") + rng.integers(3_000, size=count)
    dates = zip(sent.tolist(), (sent + rng.integers(90, size=count)).tolist(), strict=True)
    facts = (
        f"invoice({i}, 'user{i}@host{i % 997}.example', '{sent_date}', '{paid_date}').\n"
        for i, (sent_date, paid_date) in enumerate(dates)
    )
    write_program(INVOICE_RULES, statements, facts)


def write_tests(count: int) -> None:
    """Write tests that each assume one fact, over 20 stated facts for each test."""
    tests = (
        f"test t{i}: late(-1, 2020, {i % 9 + 1}) "
        f"given {{ invoice(-1, a, '2020-01-01', '2020-02-{i % 9 + 2:02}') }}.\n"
        for i in range(count)
    )
    write_invoices(20 * count, "".join(tests))


def write_grid(node_count: int) -> None:
    """Write a grid 20 nodes wide with roads both ways, so that the cheapest paths are long."""
    rng = np.random.default_rng(node_count)
    roads = (
        f"road({node}, {node + step}, {weight}).\n"
        for node, weights in enumerate(rng.integers(1, 99, (node_count, 4)).tolist())
        for step, weight in zip((-20, -1, 1, 20), weights, strict=True)
    )
    write_program(BEST_VALUE_RULES, roads)


def write_parts(count: int) -> None:
    """Write a random tree of assemblies, whose leaves have prices."""
    parents = (np.random.default_rng(count).random(count) * np.arange(count)).astype(int).tolist()
    prices = (f"price({part}, {part % 7}).\n" for part in set(range(count)) - set(parents))
    write_program(ROLL_UP_RULES, prices, (f"uses({parents[i]}, {i}).\n" for i in range(1, count)))


def write_keys(count: int) -> None:
    keys = np.random.default_rng(count).permutation(count)
    write_program(SEARCH_TREE_PROGRAM, (f"key({key}).\n" for key in keys))


def write_diagnoses(count: int) -> None:
    """Write rules that each need three of 20 symptoms."""
    rng = np.random.default_rng(count)
    triples = (rng.choice(20, 3, replace=False) for _ in range(count))
    rules = (f"ill(d{i}) :- s{a}, s{b}, s{c}.\n" for i, (a, b, c) in enumerate(triples))
    write_program(rules)


def answer_all_with_no() -> int:
    """Return the number of questions."""
    consultation = symml.Consultation(read_knowledge_base(), "ill(D)")
    while consultation.question:
        consultation.answer_question(False)
    return len(consultation.false_facts)


def write_unformatted_rules(count: int) -> None:
    write_program(f"p{i}(X,N):-q(X,Y),\\+r(Y,c{i}),N is Y*2+{i}. % note\n" for i in range(count))


def build_test_job(title: str, sizes: tuple, write_inputs: Callable) -> Job:
    run_python = lambda: str(read_knowledge_base().run_tests())  # noqa: E731
    return Job(f"`test`, {title}", sizes, write_inputs, run_python, "test a.kb", "load a.kb\ntest")


JOBS = [
    build_count_job("text rules, facts", FACT_COUNTS, write_invoices, "domain(I, D)"),
    build_count_job("date rules, facts", FACT_COUNTS, write_invoices, "late(I, Y, D)"),
    build_count_job(
        "best values in a grid, nodes", (100, 1_000, 10_000), write_grid, "cheapest(X, C)"
    ),
    build_count_job("sums in recursion, parts", (100, 3_000, 30_000), write_parts, "cost(P, C)"),
    build_count_job("a search tree with cut, keys", (50, 500, 5_000), write_keys, "top(H)"),
    build_test_job(
        "facts under a declaration and constraints",
        FACT_COUNTS,
        lambda count: write_invoices(count, CHECK_STATEMENTS),
    ),
    build_test_job("tests with `given`", (3, 20, 200), write_tests),
    Job(
        "consultation, rules",
        RULE_COUNTS,
        write_diagnoses,
        answer_all_with_no,
        repl_input=lambda: "load a.kb\nask ill(D)" + "\nno" * answer_all_with_no(),
    ),
    Job(
        "`format`, rules",
        (10, 100, 1_000),
        write_unformatted_rules,
        lambda: symml.format_source(Path("a.kb").read_text()),
        "format a.kb",
    ),
]
