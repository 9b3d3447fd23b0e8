"""Loading, aggregating and reading columns in bulk, against the same work done value by value."""

import math
import pickle
import weakref
from collections import defaultdict
from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest

from symml.engine import column_encoding, fact_import, function_calls, symbol_table, term_columns
from symml.engine.forward import aggregation
from symml.engine.knowledge_base import KnowledgeBase
from symml.engine.storage import date_column, factorization
from symml.errors import DataError, QueryError

ROW_COUNT = 300


@pytest.fixture(autouse=True)
def lower_bulk_thresholds(monkeypatch):
    for module, name in [
        (fact_import, "_MIN_BULK_ROWS"),
        (column_encoding, "MIN_SERIES_TEXTS"),
        (date_column, "MIN_SERIES_DATES"),
        (factorization, "MIN_HASHED_ROWS"),
        (symbol_table, "MIN_INDEXED_NUMBERS"),
        (symbol_table, "MIN_INDEXED_TEXTS"),
        (term_columns, "MIN_INDEXED_TEXTS"),
        (function_calls, "MIN_VECTORIZED_ROWS"),
        (aggregation, "BATCH_SIZE"),
    ]:
        monkeypatch.setattr(module, name, 8)


def load_facts(rows, text=""):
    kb = KnowledgeBase.parse(text)
    kb.add_facts("p", rows)
    return kb


def build_columns():
    rng = np.random.default_rng(0)
    integers = rng.integers(-200, 200, ROW_COUNT).tolist()
    return {
        "dense": integers,
        "sparse": [value * 10**9 for value in integers],
        "large": [2**62 + value * 1000 for value in integers],
        "distinct": rng.random(ROW_COUNT).tolist(),
        "repeated": [value / 4 for value in integers],
        "text": [f"é{value}" for value in integers],
        "flag": [value > 0 for value in integers],
        "day": [date(1970, 1, 1) + timedelta(value) for value in integers],
        "time": [
            datetime(1970, 1, 1) + timedelta(hours=12 * value, microseconds=value % 3 // 2 * 500)
            for value in integers
        ],
    }


@pytest.mark.parametrize("has_nulls", [False, True])
@pytest.mark.parametrize("name", build_columns())
def test_every_container_gives_the_facts_of_single_rows(name, has_nulls):
    values = build_columns()[name]
    values = [None if has_nulls and i % 7 == 3 else value for i, value in enumerate(values)]
    rows = [(value, i % 5) for i, value in enumerate(values)]
    reference = KnowledgeBase.parse("")
    for start in range(0, ROW_COUNT, 50):
        reference.add_facts("p", rows[start : start + 50])
    answers = reference.query("p(V, I)")
    terms = {*answers.to_terms()}
    symbols = answers._symbols
    expected = sorted(
        terms, key=lambda row: symbols.build_row_sort_key(map(symbols.intern_term, row))
    )
    frame = pl.DataFrame(rows, schema=["V", "I"], orient="row")
    containers = [rows, frame, frame.to_arrow(), frame.to_pandas(use_pyarrow_extension_array=True)]
    if name != "large" or not has_nulls:  # numpy holds integers with nulls as floats
        containers.append(frame.to_pandas())
    if name == "text":
        categories = frame.cast({"V": pl.Categorical})
        containers += categories, categories.to_pandas(), frame.to_pandas().astype({"V": object})
    for container in containers:
        actual = load_facts(container).query("p(V, I)")
        assert actual.to_terms(3) == expected[:3] and actual.to_terms() == expected
        assert actual.to_frame().rows() == actual.rows() == answers.rows()
    assert pickle.loads(pickle.dumps(actual)).to_terms() == expected
    assert KnowledgeBase.parse(str(load_facts(frame))).query("p(V, I)").to_terms() == expected


def test_add_facts_accepts_a_column_of_mixed_types():
    values = [1, 1.0, 2.5, "a", "\ud800", None, math.nan, True, [1, 2], 10**30] * 70
    expected = [(1,), (2.5,), (10**30,), ("a",), ("true",), ("\ud800",), (None,), ([1, 2],)]
    assert load_facts([(value,) for value in values]).query("p(V)").rows() == expected
    with pytest.raises(DataError, match="inf cannot be a value"):
        load_facts([*values, math.inf][-2:] * 70)


def test_declared_types_reject_the_first_invalid_row_of_an_array():
    numbers = np.arange(ROW_COUNT) * 10.0
    numbers[[17, 30]] = 0.5
    for value_type, row_number in [("integer", 18), ("symbol", 1)]:
        with pytest.raises(DataError, match=f"row {row_number}:"):
            load_facts(numbers, f"declare p(n: {value_type}).")


def test_factorize_texts_separates_texts_whose_hashes_collide(monkeypatch):
    compute_hashes = pl.Series.hash
    monkeypatch.setattr(pl.Series, "hash", lambda texts, seed: compute_hashes(texts, seed) % 101)
    texts = pl.Series(build_columns()["text"])
    distinct, indices = factorization.factorize_texts(texts)
    assert distinct.to_list() == list(dict.fromkeys(texts))
    assert distinct.gather(indices).equals(texts)


@pytest.mark.parametrize("exponents", [(0, 1), (-30, 40), (-1074, 40), (-1074, -1040)])
def test_group_sums_are_correctly_rounded(exponents, monkeypatch):
    monkeypatch.setattr("symml.engine.aggregates.CHUNK_ROWS", 64)
    rng = np.random.default_rng(0)
    numbers = np.ldexp(rng.normal(size=ROW_COUNT), rng.integers(*exponents, ROW_COUNT)).tolist()
    groups = [numbers[key::7] + [-value for value in numbers[key::14]] for key in range(7)]
    groups += [[2.0**52, 0.5, 2.0**-60], [2.0**52 + 1, 0.5], [0.1, -0.1]]  # at and near a tie
    rows = [(key, i, value) for key, group in enumerate(groups) for i, value in enumerate(group)]
    answers = load_facts(rows).query("p(K, _, _), S = sum { V, I : p(K, I, V) }", "forward")
    assert answers.rows() == list(enumerate(map(math.fsum, groups)))


@pytest.mark.parametrize(
    "aggregate",
    [
        "count { V : p(K, _J, V, _T) }",
        "count { V, T : p(K, 1, V, T) }",
        "sum { W, J, V, T : p(K, J, V, T), V > 0, W is V * 2 }",
        "sum { W, J, V, T : p(K, J, V, T), p(J, _, W, _) }",
        "mean { V, T : p(K, L, V, T) }",
        "max { T : p(K, _, _, T) }",
        "max { T : p(_, _, _, T) }",
        "list { T, V : p(K, _, V, T) }",
        "argmin { V, T, J : p(K, J, V, T) }",
    ],
)
def test_aggregates_over_a_scan_match_backward_chaining(aggregate):
    columns = build_columns()
    rows = [(i % 9, i % 2, columns["repeated"][i], columns["text"][i]) for i in range(ROW_COUNT)]
    kb = load_facts(rows, "key(0, 0). key(1, 1). key(4, 0). key(5, 0). key(7, 1). key(none, 1).")
    goal = f"key(K, L), R = {aggregate}"
    assert kb.query(goal, "forward").rows() == kb.query(goal, "backward").rows() != []


def test_python_function_runs_once_for_each_distinct_row_of_a_batch():
    call_counts = defaultdict(int)

    def classify(value):
        call_counts[value] += 1
        return [None, value / 2, f"s{value}", 10**30][value % 4 if value > 0 else 1]

    values = [None, *build_columns()["dense"]]
    for present in (values, [value for value in values[1:] if value < 0]):
        kb = load_facts(list(enumerate(present)))
        kb.register("classify", classify, 2)
        call_counts.clear()
        rows = kb.query("p(I, _V), classify(_V, R)", "forward").rows()
        assert set(call_counts.values()) == {1}
        assert rows == kb.query("p(I, _V), classify(_V, R)", "backward").rows()
    kb.register("classify", lambda value: 1 / 0, 2)
    with pytest.raises(QueryError, match="ZeroDivisionError"):
        kb.query("p(I, _V), classify(_V, R)", "forward")


@pytest.mark.parametrize(
    ("goal", "message"),
    [
        ("atomic_list_concat([T, T, T], R)", "12 characters"),
        ("L = [a, b, c], atomic_list_concat(L, T, R)", "11 characters"),
        ("atom_chars(T, R)", "4 items"),
        ("atomic_list_concat(R, a, T)", "5 items"),
    ],
)
def test_text_function_rejects_an_oversized_result(goal, message, monkeypatch):
    monkeypatch.setattr("symml.logic.functions.text.MAX_TEXT_LENGTH", 10)
    monkeypatch.setattr("symml.logic.functions.text.MAX_LIST_LENGTH", 3)
    with pytest.raises(QueryError, match=f"the result would have {message}"):
        load_facts(["aaaa"]).query(f"p(T), {goal}")


def test_facts_are_freed_without_the_garbage_collector():
    kb = load_facts(np.arange(ROW_COUNT) / 4, "q(Y) :- p(X), Y is X + 1.")
    symbols = weakref.ref(kb.query("q(Y)")._symbols)
    del kb
    assert symbols() is None


@pytest.mark.parametrize("others", [[], [None, [], [1], 10**30]])
@pytest.mark.parametrize("name", ["number", "integer", "float", "atom", "compound", "is_list"])
def test_type_tests_on_columns_match_backward_chaining(name, others):
    columns = build_columns()
    kb = load_facts([(value,) for value in (*columns["text"], *columns["repeated"], *others)])
    goal = f"p(V), {name}(V)"
    assert kb.query(goal, "forward").rows() == kb.query(goal, "backward").rows()


def test_wide_table_of_floats_keeps_each_cell():
    cells = np.random.default_rng(0).normal(size=(100, 4)).round(2)
    assert load_facts(cells).query("p(A, B, C, D)").rows() == sorted(map(tuple, cells.tolist()))


def test_to_frame_reads_negative_zero_as_zero():
    kb = load_facts(np.append(-0.0, np.arange(ROW_COUNT) + 0.5))
    assert math.copysign(1, kb.query("p(X)").to_frame().item(0, 0)) == 1
