"""Interning in bulk, against a plain dictionary."""

import math
import random
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

from symml.engine import symbol_table
from symml.engine.knowledge_base import KnowledgeBase
from symml.engine.limits import Limits, ResourceBudget
from symml.engine.storage import text_column, text_index
from symml.engine.symbol_table import SymbolTable
from symml.errors import QueryError

EDGE_VALUES = [0, -0.0, 2**53 - 1, 2**53, 2**53 + 1, -(2**60), 1e300, 5e-324, "3", "a"]


@pytest.mark.parametrize("seed", range(20))
def test_every_interning_method_assigns_a_number_the_same_id(seed, monkeypatch):
    monkeypatch.setattr(symbol_table, "MIN_INDEXED_NUMBERS", 4)
    rng = np.random.default_rng(seed)
    symbols = symbol_table.SymbolTable(ResourceBudget(Limits()))
    reference_ids = {}
    for _ in range(60):
        array = rng.integers(-300, 300, rng.integers(1, 30))
        array = [array, array / 4, array.astype(np.float32), array * 2**46][rng.integers(4)]
        terms, method_index = array.tolist(), rng.integers(4)
        if method_index == 0:
            ids = symbols.intern_numbers(array).tolist()
        elif method_index == 1:
            terms = range(rng.integers(1, 300))
            ids = symbols.intern_terms(terms).tolist()
        else:
            terms.append(EDGE_VALUES[rng.integers(len(EDGE_VALUES))])
            ids = (
                symbols.intern_terms(terms).tolist()
                if method_index == 2
                else map(symbols.intern_constant, terms)
            )
        for term, id_ in zip(terms, ids, strict=True):
            assert reference_ids.setdefault(term, id_) == id_ and symbols.values[id_] == term
            if not isinstance(term, str) and abs(term) < 2**53:
                assert type(symbols.values[id_]) is (float if term % 1 else int)
                assert symbols.to_floats(np.array(id_)) == term


@pytest.mark.parametrize("engine", ["forward", "backward"])
def test_bulk_floats_join_with_parsed_facts_and_sum_exactly(engine):
    prices = np.random.default_rng(0).random(10_000) * 100
    prices[:3] = 2.5, 7.0, -0.0
    kb = KnowledgeBase.parse("early(2.5).")
    kb.add_facts("sold", list(enumerate(prices.tolist())))
    kb.add("late(7). late(0).")
    total = kb.query("S = sum { P, I : sold(I, P) }", engine=engine)
    assert total.rows() == [(math.fsum(prices),)]
    for knowledge_base in (kb, KnowledgeBase.parse(str(kb.program))):
        answers = knowledge_base.query("sold(I, P), (early(P) ; late(P))", engine=engine)
        assert answers.rows() == [(0, 2.5), (1, 7), (2, 0)]


@pytest.mark.parametrize("size", [2, 10_000])
def test_add_facts_keeps_rows_with_missing_floats(size):
    prices = [None, math.nan, *(np.arange(2, size) / 4).tolist()]
    frame = pl.DataFrame({"item": range(size), "price": prices})
    for rows in (frame, frame.to_numpy(), frame.rows()):
        kb = KnowledgeBase.parse("")
        kb.add_facts("sold", rows)
        expected = [(item, item / 4 if item > 1 else None) for item in range(size)]
        assert kb.query("sold(I, P)").rows() == expected


@pytest.mark.parametrize("hash_mask", [2**31 - 1, 63])
def test_texts_have_one_id_through_every_route(hash_mask, monkeypatch):
    """With the small mask, most hashes collide."""
    compute_hashes = text_index.compute_hashes
    for module in (text_index, text_column):
        monkeypatch.setattr(
            module, "compute_hashes", lambda texts: compute_hashes(texts) & hash_mask
        )
    monkeypatch.setattr(text_index, "MAX_SCANS", 5)
    monkeypatch.setattr(text_column, "LOOKUP_COST", 10)
    monkeypatch.setattr(symbol_table, "MIN_INDEXED_TEXTS", 30)
    rng = random.Random(0)
    symbols = SymbolTable(ResourceBudget(Limits()))
    expected_ids = {}
    for _ in range(80):
        pool_size = rng.choice([20, 300, 5000])
        texts = [f"t{rng.randrange(pool_size)}" for _ in range(rng.choice([1, 10, 200]))]
        match rng.randrange(4):
            case 0:
                ids = symbols.intern_terms([*texts, 1.5, "\ud800"]).tolist()[:-2]
            case 1:
                ids = list(map(symbols.intern_constant, texts))
            case _:
                ids = symbols.intern_texts(pl.Series(texts)).tolist()
        assert ids == list(map(expected_ids.setdefault, texts, ids, strict=True))
        assert symbols.texts.to_texts(np.array(ids)).to_list() == texts
        assert [symbols.values[id_] for id_ in ids] == texts


def test_large_frame_gives_the_same_facts_as_its_rows():
    rng = random.Random(0)
    rows = [
        (f"k{rng.randrange(9000)}", date(1960, 1, 1) + timedelta(rng.randrange(9000)), "01/02/2024")
        for _ in range(12_000)
    ]
    kb = KnowledgeBase.parse("day('2024-02-01').")
    kb.add_facts("from_frame", pl.DataFrame(rows, orient="row"))
    expected = sorted({(key, str(day), text) for key, day, text in rows})
    assert kb.query("from_frame(K, D, T)").rows() == expected
    assert kb.query(f"from_frame({rows[0][0]}, '{rows[0][1]}', _)")
    assert KnowledgeBase.parse(str(kb)).query("from_frame(K, D, T)").rows() == expected
    with pytest.raises(QueryError, match="spelt differently"):
        kb.query("from_frame(_, _, T), day(T)")
