"""The `KnowledgeBase` API: queries, updates, saving and error recovery."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from datetime import date

import numpy as np
import polars as pl
import pytest

from symml.engine import limits
from symml.engine.forward.semi_naive import Fixpoint
from symml.engine.knowledge_base import KnowledgeBase
from symml.engine.limits import Limits, ResourceBudget
from symml.errors import DataError, LanguageError, LimitError, QueryError
from symml.logic.facts import build_fact_table
from symml.logic.program import Facts, Program
from symml.progress import use_progress_callback

CLOSURE = "path(X, Y) :- edge(X, Y).\npath(X, Z) :- path(X, Y), edge(Y, Z).\n"
parametrize_engines = pytest.mark.parametrize("engine", ["forward", "backward", None])


def build_chain(length):
    kb = KnowledgeBase.parse(CLOSURE)
    kb.add_facts("edge", [(i, i + 1) for i in range(length)])
    return kb


def test_answers_are_sorted_python_values():
    answers = KnowledgeBase.parse("p(b, [1, [x]]). p(10, 2.5). p(9, 1).").query("p(A, B), _C = A")
    assert answers.variables == ("A", "B")
    assert list(answers) == [{"A": 9, "B": 1}, {"A": 10, "B": 2.5}, {"A": "b", "B": [1, ["x"]]}]
    assert answers[-1]["A"] == "b"
    assert answers.to_frame()["A"].to_list() == ["9", "10", "b"]
    assert build_chain(3).query("path(0, X)").to_frame()["X"].dtype == pl.Int64


@pytest.mark.parametrize(
    "rows",
    [
        [(1, 2**62 + 1), (3, 4)],
        np.array([[1, 2**62 + 1], [3, 4], [3, 4]]),
        pl.DataFrame({"a": [1, 3, 5], "b": [2**62 + 1, 4, None]}),
        iter([[np.int8(1), 2**62 + 1], [3.0, 4], [float("nan"), 0]]),
    ],
)
def test_add_facts_accepts_rows_arrays_and_frames(rows):
    kb = KnowledgeBase()
    kb.add_facts("p", rows)
    complete = "p(X, Y), X > 0, Y > 0"  # a missing value compares with nothing
    assert kb.query(complete).rows() == [(1, 2**62 + 1), (3, 4)]
    assert KnowledgeBase.parse(str(kb)).query("p(X, Y)").rows() == kb.query("p(X, Y)").rows()


def test_add_facts_converts_python_values_to_terms():
    kb = KnowledgeBase()
    kb.add_facts("Odd name", [(True, date(2024, 2, 29), "O'Neil", [1, "a"]), (1, "x", "1", [])])
    expected = [(1, "x", "1", []), ("true", "2024-02-29", "O'Neil", [1, "a"])]
    assert KnowledgeBase.parse(str(kb)).query("'Odd name'(A, B, C, D)").rows() == expected
    for invalid_rows in ([(1, 2), (3,)], "text", [(object(),)], [(float("inf"),)]):
        with pytest.raises(DataError):
            kb.add_facts("p", invalid_rows)


def test_read_and_save_resolve_includes_and_fact_files(tmp_path):
    (tmp_path / "edges.csv").write_text("from,to\na,b\nb,c\n")
    (tmp_path / "rules.kb").write_text(CLOSURE)
    (tmp_path / "main.kb").write_text('include "rules.kb".\nfacts edge from "edges.csv".\n')
    kb = KnowledgeBase.read(tmp_path / "main.kb")
    assert kb.query("path(a, X)").rows() == [("b",), ("c",)]
    kb.retract("edge(b, c)")
    (tmp_path / "elsewhere").mkdir()
    for copy in ("copy.kb", "elsewhere/copy.kb"):
        kb.save(tmp_path / copy)
        assert KnowledgeBase.read(tmp_path / copy).query("path(a, X)").rows() == [("b",)]
    assert "include" in (tmp_path / "copy.kb").read_text()


@parametrize_engines
def test_query_reflects_retractions(engine):
    kb = build_chain(4)
    assert kb.query("path(0, 4)", engine)
    assert kb.retract("edge(2, _).") == 1
    assert not kb.query("path(0, 4)", engine)
    kb.add("edge(1, 3).")
    assert kb.query("path(0, 4)", engine)
    assert kb.retract_facts("edge", [(0, 1), (8, 9)]) == 1
    assert not kb.query("path(0, X)", engine)
    assert kb.retract("path(A, C) :- path(A, B), edge(B, C).") == 1
    assert kb.query("path(1, X)", engine).rows() == [(2,), (3,)]
    with pytest.raises(QueryError, match="not stated"):
        kb.retract("edge(1, 2). path(1, 2).")
    assert kb.query("edge(1, 2)", engine)


def test_retracting_last_fact_keeps_predicate_defined():
    kb = KnowledgeBase.parse("p(1). q(X) :- p(X). r.")
    kb.retract("p(1).")
    assert not kb.query("q(X)")
    assert not KnowledgeBase.parse(str(kb)).query("q(X)")


def test_add_facts_with_no_rows_defines_predicate():
    kb = KnowledgeBase.parse(CLOSURE)
    kb.add_facts("edge", [])
    assert not KnowledgeBase.parse(str(kb)).query("path(X, Y)")


def test_add_and_retract_preserve_comments():
    run = "".join(f"n({i}).  % number {i}\n" for i in range(40))
    kb = KnowledgeBase.parse(f"% Title\nfirst.\n\n% Numbers\n{run}% The end\n")
    kb.retract("first. n(7).")
    kb.add("% Added\nlast.")
    text = str(kb)
    assert all(
        f"% {comment}" in text for comment in ("Title", "Numbers", "number 8", "The end", "Added")
    )
    assert len(KnowledgeBase.parse(text).query("n(X)")) == 39


def test_add_is_atomic():
    kb = KnowledgeBase.parse("p :- not q. r.")
    with pytest.raises(LanguageError, match="p/0 -> not q/0|q/0 -> not p/0"):
        kb.add("s. q :- not p.")
    assert [info.name for info in kb.predicates] == ["p", "r"]
    with pytest.raises(QueryError, match="q/0 is not defined"):
        kb.query("p")
    kb.add("q.")
    assert not kb.query("p")


def test_add_updates_derived_facts_incrementally(monkeypatch):
    kb = build_chain(200)
    kb.add(
        "end(X) :- edge(_, X), not edge(X, _). out(X, N) :- end(X), N = count { Y : path(Y, X) }."
    )
    assert kb.query("out(X, N)").rows() == [(200, 200)]
    recomputed = []
    compute_facts = Fixpoint.compute_facts

    def record_computation(fixpoint):
        recomputed.append(fixpoint)
        return compute_facts(fixpoint)

    monkeypatch.setattr(Fixpoint, "compute_facts", record_computation)
    kb.add("edge(500, 501).")
    assert kb.query("out(X, N)").rows() == [(200, 200), (501, 1)]
    assert not recomputed


def test_knowledge_bases_are_isolated_and_thread_safe():
    modified, unmodified = build_chain(30), build_chain(10)

    def run_queries(n):
        engine = ("forward", "backward", None)[n % 3]
        modified.add(f"note({n}).")
        return len(modified.query(f"path({n % 30}, X)", engine)), len(
            unmodified.query("path(X, Y)", engine)
        )

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(run_queries, range(90))) == [(30 - n % 30, 55) for n in range(90)]
    assert len(pickle.loads(pickle.dumps(modified)).query("note(X)")) == 90


@parametrize_engines
@pytest.mark.parametrize(
    ("rule", "limits", "message"),
    [
        ("nat(N) :- nat(M), N is M + 1.", Limits(rounds=500), "500 rounds"),
        ("nat(s(N)) :- nat(N).", Limits(depth=50), "50 on the depth"),
        ("nat(N) :- nat(A), nat(B), N is A + B + 1.", Limits(facts=9000), "9,000 derived facts"),
        ("nat(N) :- nat(M), N is M + 1.", Limits(seconds=0.02), "0.02 seconds"),
    ],
)
def test_limit_error_names_nonterminating_rule(engine, rule, limits, message):
    kb = KnowledgeBase.parse(f"nat(0). ok.\n{rule}", limits)
    with pytest.raises(
        LimitError, match=f"<text>:2:1: the rule for nat/1 reached the limit of {message}"
    ):
        kb.query("nat(X)", engine)
    assert kb.query("ok", engine)


def test_query_succeeds_after_limit_is_increased():
    kb = KnowledgeBase.parse("n(0). n(N) :- n(M), M < 900, N is M + 1.", Limits(rounds=100))
    with pytest.raises(LimitError):
        kb.query("n(X)")
    kb.limits = Limits(rounds=1000)
    assert len(kb.query("n(X)")) == 901


@parametrize_engines
@pytest.mark.parametrize("calls_before_interrupt", [0, 2, 5])
def test_interrupted_query_leaves_knowledge_base_consistent(
    engine, calls_before_interrupt, monkeypatch
):
    kb, calls = build_chain(150), iter(range(calls_before_interrupt))

    def interrupt(self, clause):
        if next(calls, None) is None:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(ResourceBudget, "check_usage", interrupt)
        with pytest.raises(KeyboardInterrupt):
            kb.query("path(X, Y)", engine)
    assert len(kb.query("path(X, Y)", engine)) == 150 * 151 // 2


@parametrize_engines
def test_prepared_query_reflects_later_changes(engine):
    kb = build_chain(3)
    find_successors = kb.prepare("path(From, To), To > Least", "From", "Least", engine=engine)
    assert find_successors(0, 1).rows() == find_successors(0, Least=1).rows() == [(2,), (3,)]
    assert not find_successors("unknown", 0)
    assert not find_successors(None, 0)
    kb.add("edge(3, 9). path(7, 8).")
    assert find_successors.batch([(2, 3), (7, 0), (9, 0)]).rows() == [(2, 3, 9), (7, 0, 8)]
    assert not find_successors.batch([])
    with pytest.raises(QueryError, match="one value for each of: From, Least"):
        find_successors(0)
    with pytest.raises(QueryError, match="did you mean From"):
        kb.prepare("path(From, To)", "Frm")


def test_selective_query_derives_only_relevant_facts():
    kb = build_chain(5000)
    kb.limits = Limits(facts=1_000_000)
    kb.add_facts("edge", [(-1, i) for i in range(10_000, 60_000)])
    assert len(kb.query("path(-1, X)")) == 50_000
    with pytest.raises(LimitError):
        kb.query("path(-1, X)", "forward")


def test_right_recursion_from_a_constant_is_linear():
    kb = KnowledgeBase.parse(
        "r(X, Y) :- e(X, Y). r(X, Z) :- e(X, Y), r(Y, Z).", Limits(facts=10**6)
    )
    kb.add_facts("e", [(i, i + 1) for i in range(5000)])
    assert kb.query("r(10, X)").rows() == [(i,) for i in range(11, 5001)]


def test_long_lists_and_many_strata_do_not_overflow_stack():
    answers = KnowledgeBase().query("numlist(1, 1200, _L), reverse(_L, R), sum_list(R, S)")
    assert answers.rows() == [(list(range(1200, 0, -1)), 720600)]
    kb = KnowledgeBase.parse("p0.\n" + "".join(f"p{i + 1} :- not p{i}.\n" for i in range(1100)))
    assert kb.query("p1100", "backward")
    assert not kb.query("p1099", "forward")


@pytest.mark.parametrize("parameters", ["", "A", "B", "AB", "BA", "C", "CA", "ABC"])
def test_prepared_query_matches_across_engines(parameters):
    kb = KnowledgeBase.parse("""
        e(1, 2). e(2, 3). e(3, 2). e(4, 1). e(5, 6).
        via(X, X, Y) :- e(X, Y).
        via(X, Y, Z) :- e(X, Y), via(Y, _, Z).""")
    backward, forward = (
        kb.prepare("via(A, B, C)", *parameters, engine=engine) for engine in ("backward", "forward")
    )
    for values in np.ndindex(*[7] * len(parameters)):
        assert backward(*values).rows() == forward(*values).rows()


def test_retract_keeps_other_tables_of_statement():
    tables = build_fact_table(("a", 1), [(1,), (2,)]), build_fact_table(("b", 1), [(3,), (4,)])
    kb = KnowledgeBase(Program((Facts("", tables),)))
    kb.retract("a(1). b(4).")
    assert str(kb) == "a(2).\nb(3).\n"


def test_selective_query_after_retraction_derives_only_relevant_facts():
    kb = build_chain(300)
    assert len(kb.query("path(X, Y)")) == 300 * 301 // 2
    kb.retract("edge(295, 296).")
    kb.limits = Limits(facts=1000)
    assert kb.query("path(293, Y)").rows() == [(294,), (295,)]


def test_answers_support_indexing():
    answers = KnowledgeBase.parse("p(b, [1]). p(a, f(x)). p(2, 1.5).").query("p(X, Y)")
    assert [answers[index] for index in (0, 1, -1)] == list(answers)


def test_slow_query_reports_progress_and_completion(monkeypatch):
    monkeypatch.setattr(limits, "PROGRESS_DELAY_SECONDS", 0)
    kb, reports = build_chain(30), []
    with use_progress_callback(lambda label, done, total: reports.append((label, done == total))):
        kb.query("path(X, Y)")
    assert ("deriving", False) in reports and reports[-1] == ("deriving", True)


@pytest.mark.parametrize(
    "formula",
    ["round(X)", "truncate(X)", "sign(X)", "X ** 2", "round(X) ** 30", "round(X) rem 3 + sin(1)"],
)
def test_vectorized_arithmetic_matches_scalar_arithmetic(formula):
    kb = KnowledgeBase()
    kb.add_facts("n", [0, 0.5, -0.5, 0.49999999999999994, 2.5, -7, 1001, -3.2])
    forward, backward = (kb.query(f"n(X), Y is {formula}", e) for e in ("forward", "backward"))
    assert repr(forward.rows()) == repr(backward.rows())


@pytest.mark.parametrize(
    "text", ["p('5%')", "p(a) % see q.", "p(a) /* b */\n", "p(N) :- N = count { X : X = a }"]
)
def test_add_accepts_missing_final_full_stop(text):
    kb = KnowledgeBase()
    kb.add(text)
    assert len(kb.query("p(X)")) == 1


@parametrize_engines
def test_literal_pi_compares_as_number_against_numbers(engine):
    kb = KnowledgeBase.parse("n(3). n(4). s(pi). s(z).")
    assert kb.query("n(X), X > pi, pi < X + 0, 3 > e", engine).rows() == [(4,)]
    assert kb.query("s(X), X > pi", engine).rows() == [("z",)]
    with pytest.raises(QueryError, match="is not a number"):
        kb.query("X = pi, X > 3", engine)


@parametrize_engines
def test_non_finite_sum_raises(engine):
    with pytest.raises(QueryError, match="the result of `sum`"):
        KnowledgeBase.parse("n(1.0Inf). n(-1.0Inf).").query("S = sum { X : n(X) }", engine)


def test_answers_decode_deeply_nested_lists():
    kb = KnowledgeBase.parse("d(0, []). d(N, [X]) :- d(M, X), M < 1500, N is M + 1.")
    inner, depth = kb.query("d(1500, X)", "forward")[0]["X"], 0
    while inner:
        inner, depth = inner[0], depth + 1
    assert depth == 1500


def test_batch_without_parameters_raises():
    with pytest.raises(QueryError, match="nothing"):
        build_chain(3).prepare("path(X, Y)").batch([])


@parametrize_engines
@pytest.mark.parametrize(
    ("aggregate", "result"),
    [("sum { X * 0 + 1", 2), ("sum { 5, f(Y)", 15), ("sum { 5", 5), ("count { a", 1)]
    + [("count { f(X, [Y])", 3), ("max { Y, X", 9), ("sum { X, X + Y", 4)],
)
def test_aggregate_ranges_over_distinct_terms(engine, aggregate, result):
    kb = KnowledgeBase.parse("e(1, 7). e(1, 8). e(2, 9).")
    assert kb.query(f"N = {aggregate} : e(X, Y) }}", engine).rows() == [(result,)]


def test_rows_with_limit_returns_prefix_of_all_rows():
    kb = KnowledgeBase.parse("")
    kb.add_facts("p", [(i * 37 % 101, f"s{i * 13 % 997}") for i in range(3000)])
    for goal in ("p(X, Y)", "p(_, Y), p(X, Y)", "p(_, _)"):
        assert kb.query(goal).rows(7) == kb.query(goal).rows()[:7]
