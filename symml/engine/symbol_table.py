"""Interning: each ground term has one small integer, its id, and the engines work on ids alone."""

from collections.abc import Hashable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from itertools import compress, repeat
from typing import Any

import numpy as np
lazy import polars as pl

from symml.engine.limits import (
    CHECK_INTERVAL,
    COMPOUND_COST,
    TABLED_COST,
    ResourceBudget,
    check_limits,
)
from symml.engine.storage.date_column import DateColumn
from symml.engine.storage.factorization import (
    factorize_texts,
    find_indices,
    sort_distinct,
    take_in_chunks,
)
from symml.engine.storage.hash_tables import Ids as Ids
from symml.engine.storage.number_column import MAX_EXACT_INTEGER as MAX_EXACT_INTEGER
from symml.engine.storage.number_column import NUMERIC_TYPES, NumberColumn
from symml.engine.storage.table_constants import ConstantPart, PartitionedConstants, TextSeries
from symml.engine.storage.term_values import TermValues
from symml.engine.storage.text_column import TextColumn
from symml.engine.storage.text_index import HashCollision
from symml.logic.schema import normalize_number
from symml.logic.terms import CONS, MISSING, NIL, Constant, Struct, Term, Var, fold_term

type OrderKey = tuple[str, Any]
"""A category of symbols, and a value that can be compared with others of that category."""
MIN_INDEXED_NUMBERS = 1024
"""Batches of this size go into `NumberColumn`, and are added to `SymbolTable.ids` on lookup."""
MIN_INDEXED_TEXTS = 4096
"""The same, for polars series of this many distinct symbols, and `TextColumn`."""
MAX_CACHED_INTEGER = 1 << 20
"""Computed integers from 0 to this are looked up in an array."""
MISSING_CELL = (MISSING.name,)
BITS_PER_FACT = 128
"""An integer costs one additional fact per this many bits."""
CHARACTERS_PER_FACT = 16
"""A symbol costs one additional fact per this many characters."""
MAX_UNCHECKED_LIST_LENGTH = 64


class TermDepthExceeded(Exception):
    """A term exceeded `Limits.depth`. A caller that knows the rule raises `LimitError` instead."""


class SymbolTable:
    """`values[id]` is a constant, or `(name, *ids)` for a compound term.

    Equal terms share an id, so 1.0 is stored as 1. Compound terms share their parts, so comparing
    or extending a list takes constant time. `incomplete_ids` holds the id of `missing()`, once it
    is interned, and the id of each term that contains it. Reading columns updates caches, so
    outside a query it requires `lock`, which every query holds.
    """

    def __init__(self, budget: ResourceBudget, lock: AbstractContextManager | None = None) -> None:
        self.budget = budget
        self.lock = lock or nullcontext()
        self.values = TermValues()
        self.ids: dict[Hashable, int] = {}
        self.incomplete_ids: set[int] = set()
        self.order_keys: dict[int, OrderKey] = {}  # a cache for `dates.build_order_keys`
        self._depths: dict[int, int] = {}
        self._terms: dict[int, Term] = {}
        self._integer_ids = np.zeros(0, np.int32)
        self.numbers = NumberColumn(self.values)
        self.dates = DateColumn(self.values)
        self.texts = TextColumn(self.values, self.ids, self.numbers)
        self.nil = self.intern_compound((NIL.name,))

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"lock": nullcontext()}

    @property
    def size(self) -> int:
        """The number of ids."""
        return self.values.size

    def intern_constant(self, value: Constant | Var) -> int:
        """Return the id of a symbol or a number."""
        term_id = self.ids.get(value)
        if term_id is None:
            if self.numbers.runs and isinstance(value, (int, float, np.number)):
                term_id = self.numbers.find_id(value)
            elif self.texts.deferred_symbols and isinstance(value, str):
                term_id = self.find_symbol(value)
            if term_id is None:
                term_id = self.values.size
                self.values.size += 1
                self.values[term_id] = normalize_number(value) if type(value) is float else value
                self.budget.fact_count += TABLED_COST
                if type(value) is int:
                    self.budget.fact_count += value.bit_length() // BITS_PER_FACT
                elif type(value) is str:
                    self.budget.fact_count += len(value) // CHARACTERS_PER_FACT
            self.ids[value] = term_id
        elif type(value) is int and not -MAX_EXACT_INTEGER < value < MAX_EXACT_INTEGER:
            self.values[term_id] = value  # an equal float came first, and would compute inexactly
        return term_id

    def find_symbol(self, symbol: str) -> int | None:
        """Return the id of `symbol`, or None if it is not interned."""
        if self.texts.deferred_symbols and symbol not in self.ids:
            self.texts.load_symbols([symbol])
        return self.ids.get(symbol)

    def intern_compound(self, cell: tuple) -> int:
        """Return the id of `(name, *ids)`. The length of a list does not count as depth."""
        term_id = self.ids.get(cell)
        if term_id is None:
            depths = self._depths
            depth = depths.get(cell[-1], 0) + (cell[0] != CONS) if len(cell) > 1 else 0
            for part in cell[1:-1]:
                depth = max(depth, depths.get(part, 0) + 1)
            if depth > self.budget.limits.depth:
                raise TermDepthExceeded
            self.ids[cell] = term_id = self.values.size
            self.values.size += 1
            self.values[term_id] = cell
            depths[term_id] = depth
            if (
                not self.incomplete_ids.isdisjoint(cell)
                if self.incomplete_ids
                else cell == MISSING_CELL
            ):
                self.incomplete_ids.add(term_id)
            self.budget.fact_count += COMPOUND_COST
        return term_id

    def intern_term(self, term: Term) -> int:
        """Return the id of a ground term."""
        if not isinstance(term, Struct):
            return self.intern_constant(term)
        return fold_term(
            term, self.intern_constant, lambda name, ids: self.intern_compound((name, *ids))
        )

    def intern_terms(self, terms: Sequence[Term]) -> Ids:
        """Return the ids of many ground terms."""
        if isinstance(terms, range) and terms.step == 1 and len(terms) > 1:
            if 0 <= terms.start < 8 * len(terms):
                return self._intern_range(terms.start, terms.stop)
            if max(-terms.start, terms.stop) < MAX_EXACT_INTEGER:
                return self._intern_sorted(np.arange(terms.start, terms.stop))
        if isinstance(terms, PartitionedConstants):
            return np.concatenate(list(map(self._intern_part, terms.merge_short_arrays())))
        value_types = set(map(type, terms))
        if float in value_types and value_types <= {str, int, float}:
            terms = [
                term if type(term) is not float or term % 1 else normalize_number(term)
                for term in terms
            ]
        if not value_types <= {str, int, float} or (
            int in value_types and _has_large_integer(terms, value_types)
        ):
            return np.fromiter(map(self.intern_term, terms), np.int32, len(terms))
        if all(map(self.ids.__contains__, terms[:: 1 + len(terms) // 16])):
            with suppress(KeyError):
                return np.fromiter(map(self.ids.__getitem__, terms), np.int32, len(terms))
        distinct_terms = list(dict.fromkeys(terms))
        ids = self._intern_distinct(distinct_terms)
        if len(distinct_terms) == len(terms):
            return ids
        ids_by_term = dict(zip(distinct_terms, ids.tolist(), strict=True))
        return np.fromiter(map(ids_by_term.__getitem__, terms), np.int32, len(terms))

    def _intern_part(self, part: ConstantPart) -> Ids:
        """Return the ids of one part of a table's constants."""
        if isinstance(part, TextSeries):
            return self._intern_series(part.series)
        return self._intern_array(part) if isinstance(part, np.ndarray) else self.intern_terms(part)

    def _intern_range(self, start: int, stop: int) -> Ids:
        """Return the ids of `range(start, stop)`, cached because tables share small integers."""
        self._reserve_integers(stop)
        ids = self._integer_ids[start:stop]
        is_new = ids < 0
        if is_new.all():
            ids[:] = self._intern_sorted(np.arange(start, stop, dtype=float))
        elif is_new.any():
            ids[is_new] = self._intern_sorted(is_new.nonzero()[0] + start)
        return ids

    def _reserve_integers(self, stop: int) -> None:
        if stop > (size := len(self._integer_ids)):
            padding = 0, max(stop - size, size)
            self._integer_ids = np.pad(self._integer_ids, padding, constant_values=-1)

    def _intern_distinct(self, terms: Sequence[Term]) -> Ids:
        """Return the ids of distinct symbols and normalized numbers, without a Python loop."""
        ids = self.ids
        if self.texts.deferred_symbols and (
            symbols := [term for term in terms if type(term) is str and term not in ids]
        ):
            self.texts.load_symbols(symbols)
        term_ids = np.fromiter(map(ids.get, terms, repeat(-1)), np.int32, len(terms))
        if self.numbers.runs and not NUMERIC_TYPES.isdisjoint(map(type, terms)):
            term_ids = np.maximum(term_ids, self.numbers.find_ids(terms))
        is_new = term_ids < 0
        new_terms = list(compress(terms, is_new.tolist()))
        new_ids = self.values.append_values(new_terms)
        term_ids[is_new] = np.arange(new_ids.start, new_ids.stop)
        ids.update(zip(new_terms, new_ids, strict=True))
        return term_ids

    def intern_texts(self, texts: pl.Series) -> Ids:
        """Return the ids of computed symbols, and charge the new ones to the budget."""
        distinct, indices = factorize_texts(texts)
        previous_size = self.size
        ids = self._intern_series(distinct)
        new_texts = distinct if (is_new := ids >= previous_size).all() else distinct.filter(is_new)
        byte_count = int(new_texts.estimated_size())
        self.budget.fact_count += TABLED_COST * len(new_texts) + byte_count // CHARACTERS_PER_FACT
        return ids if distinct is texts else ids.take(indices)

    def _intern_series(self, texts: pl.Series) -> Ids:
        """Return the ids of a series of distinct symbols."""
        if len(texts) >= MIN_INDEXED_TEXTS:
            with suppress(HashCollision):
                return self.texts.intern_texts(texts)
        return self._intern_distinct(texts.to_list())

    def intern_dates(self, dates: np.ndarray) -> Ids:
        """Return the ids of computed dates, and charge the new ones to the budget."""
        previous_size = self.size
        ids = self.dates.intern_dates(dates, self._intern_part)
        self.budget.fact_count += TABLED_COST * (self.size - previous_size)
        return ids

    def _intern_array(self, numbers: np.ndarray) -> Ids:
        """Return the ids of finite `numbers`, which may repeat."""
        distinct = sort_distinct(numbers)
        if len(distinct) == len(numbers) and _should_index_numbers(distinct):
            return self.numbers.intern_numbers(numbers, distinct)
        return self._intern_sorted(distinct).take(find_indices(distinct, numbers))

    def _intern_sorted(self, numbers: np.ndarray) -> Ids:
        """Return the ids of `numbers`, which must be distinct, finite and ascending."""
        if _should_index_numbers(numbers):
            return self.numbers.intern_numbers(numbers, numbers)
        if numbers.dtype.kind == "f":
            return self.intern_terms(numbers.tolist())
        ids = self._intern_distinct(integers := numbers.tolist())
        self.values.update(zip(ids.tolist(), integers, strict=True))  # as in `intern_constant`
        return ids

    def intern_numbers(self, numbers: np.ndarray) -> Ids:
        """Return the ids of an array of finite numbers."""
        low, high = numbers.min(initial=0), numbers.max(initial=0)
        if max(-low, high) < MAX_EXACT_INTEGER and (numbers == np.floor(numbers)).all():
            numbers = numbers.astype(np.int64)
            if low >= 0 and high <= min(MAX_CACHED_INTEGER, 64 * numbers.size + self.size):
                return self._intern_small_integers(numbers, int(high))
        return self._intern_computed_numbers(numbers)

    def _intern_small_integers(self, integers: np.ndarray, maximum: int) -> Ids:
        self._reserve_integers(maximum + 1)
        ids = self._integer_ids.take(integers)
        if len(new_indices := np.flatnonzero(ids < 0)):
            new_integers = integers.take(new_indices)
            ids[new_indices] = new_ids = self._intern_computed_numbers(new_integers)
            self._integer_ids[new_integers] = new_ids
        return ids

    def _intern_computed_numbers(self, numbers: np.ndarray) -> Ids:
        previous_size = self.size
        ids = self._intern_array(numbers.ravel())
        self.budget.fact_count += TABLED_COST * (self.size - previous_size)
        return ids

    def to_floats(self, ids: Ids) -> np.ndarray:
        """Return each id's value as a float: NaN if it is not a number or too large to be exact."""
        return take_in_chunks(self.numbers.load_floats(), ids)

    def decode_term(self, id_: int) -> Term:
        """Return the term that has this id."""
        values, terms = self.values, self._terms
        if type(values[id_]) is not tuple:
            return values[id_]
        stack = [id_]
        while stack:
            name, *parts = values[stack[-1]]
            if undecoded := [
                part for part in parts if type(values[part]) is tuple and part not in terms
            ]:
                stack += undecoded
            else:
                terms[stack.pop()] = Struct(
                    name, tuple(terms.get(part, values[part]) for part in parts)
                )
        return terms[id_]

    def get_list_items(self, id_: int) -> list[int] | None:
        """Return the items of a proper list, or None for any other term."""
        items, tail = self.split_list(id_)
        return items if tail == self.nil else None

    def split_list(self, id_: int) -> tuple[list[int], int]:
        """Return a list's items and its tail. Any other term is a tail with no items."""
        items = []
        while type(cell := self.values[id_]) is tuple and cell[0] == CONS and len(cell) == 3:
            items.append(cell[1])
            id_ = cell[2]
        if len(items) > MAX_UNCHECKED_LIST_LENGTH:
            check_limits()
        return items, id_

    def intern_list(self, items: Sequence[int], tail: int | None = None) -> int:
        tail = self.nil if tail is None else tail
        for item in reversed(items):
            tail = self.intern_compound((CONS, item, tail))
            if not tail % CHECK_INTERVAL:  # new cells have consecutive ids
                check_limits()
        return tail

    def build_sort_key(self, id_: int) -> tuple:
        """Return a key for the standard order: variables, numbers, `[]`, symbols, compounds."""
        if type(value := self.values[id_]) is str:
            return 2, value
        key: list[object] = []
        stack, next_check = [id_], CHECK_INTERVAL
        while stack:
            part = stack.pop()
            value = self.values[part]
            if part == self.nil:
                key += 1.5, 0
            elif type(value) is tuple:
                key += 3, (len(value), value[0])
                stack += value[:0:-1]
                if len(key) > next_check:
                    next_check += CHECK_INTERVAL
                    self._check_size(len(key))
            elif type(value) is Var:
                key += 0, value.name
            else:
                key += 1 + (type(value) is str), value
        return tuple(key)

    def _check_size(self, part_count: int) -> None:
        """Raise LimitError if expanding a term's shared subterms exceeds the fact limit."""
        check_limits()
        if part_count > max(self.budget.limits.facts, 4 * self.size):
            raise self.budget.build_limit_error("facts", None)

    def is_better(self, function: str, candidate: int, best: int) -> bool:
        """Return whether `candidate` is before `best` in the standard order, or after for `max`."""
        first, second = (candidate, best) if function == "min" else (best, candidate)
        a, b = self.values[first], self.values[second]
        if type(a) in NUMERIC_TYPES and type(b) in NUMERIC_TYPES:
            return bool(a < b)
        return self.build_sort_key(first) < self.build_sort_key(second)

    def build_row_sort_key(self, row: Iterable[int]) -> list[tuple]:
        return list(map(self.build_sort_key, row))


def _should_index_numbers(ordered: np.ndarray) -> bool:
    return (
        len(ordered) >= MIN_INDEXED_NUMBERS
        and max(-ordered.item(0), ordered.item(-1)) < MAX_EXACT_INTEGER
    )


def _has_large_integer(terms: Sequence[Any], value_types: set[type]) -> bool:
    integers = terms if len(value_types) == 1 else [term for term in terms if type(term) is int]
    return max(integers) >= MAX_EXACT_INTEGER or min(integers) <= -MAX_EXACT_INTEGER
