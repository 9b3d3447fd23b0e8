"""Semi-naive evaluation of a stratum with table modes, where a better value supersedes a fact.

Each round extends only half of the new facts, as in delta-stepping (Meyer and Sanders, 2003), so
that few facts are extended before they are superseded. `ExtensionOrder` selects the half.
"""

import math
from collections.abc import Callable, Mapping
from typing import Self

import numpy as np

from symml.engine.backward.tabling import BestAnswers
from symml.engine.compiler.ir import CompiledRule
from symml.engine.forward.batches import UNIT_BATCH, iter_batches
from symml.engine.forward.semi_naive import MAX_TUPLE_DELTA, Fixpoint
from symml.engine.limits import CHUNK_SIZE, check_limits
from symml.engine.storage.hash_tables import IdColumns
from symml.engine.storage.number_column import NUMERIC_TYPES
from symml.engine.storage.relations import IdRow, Relation, to_columns, to_rows
from symml.engine.storage.rowsets import RowSet
from symml.engine.symbol_table import MISSING_CELL, Ids, SymbolTable
from symml.logic.clauses import Predicate
from symml.logic.table_modes import TableMode

MIN_SPLIT_FACTS = 4
"""A round with fewer pending facts extends them all."""
FULL_ROUND_INTERVAL = 32
"""One round in this many extends every pending fact. That bounds the rounds by a multiple of
Bellman-Ford's, where best-first order alone could take exponential time."""
NO_ROW = -1


class ExtensionOrder:
    """Decides whether the best pending facts are extended first, or those of the oldest keys.

    Best-first suits rules that make a value worse, as in shortest paths. If rounds keep lowering
    the minimum score, the rules make it better, as in longest paths, and the order in which keys
    first occur approximates a topological order. Neither order affects the result.
    """

    def __init__(self) -> None:
        self._min_score = math.inf
        self._round_count = self._improvement_count = 0

    def record_round(self, min_score: float) -> bool:
        """Record a round's lowest pending score, and return whether the oldest keys go first."""
        self._round_count += 1
        if min_score < self._min_score:
            self._improvement_count += self._round_count > 1
            self._min_score = min_score
        return self._improvement_count**2 > self._round_count


class BestRows:
    """Appends to `relation` only the rows that improve on the best value of their key.

    Keys are numbered. `_scores` has each key's best number, negated for `max`, until a value is
    not a number. From then on it is None, and values are compared in the standard order of terms.
    """

    def __init__(self, relation: Relation, mode: TableMode, symbols: SymbolTable) -> None:
        self.relation = relation
        self.mode = mode
        self.symbols = symbols
        self.order = ExtensionOrder()
        self._keys = RowSet(relation.arity - 1)
        self._row_numbers = np.zeros(0, np.intp)
        self._scores: np.ndarray | None = np.zeros(0)
        self._pending = [np.zeros((2, 0), np.intp)]  # the key and the row number of each fact

    def add_rows(self, columns: IdColumns, row_count: int) -> int:
        """Add the rows that are better than any so far, and return their count."""
        indices, keys = self._select_improvements(columns, row_count)
        self._record_rows(keys, self.relation.size + np.arange(len(indices)), 0)
        self.relation.append_rows([column.take(indices) for column in columns], len(indices))
        return len(indices)

    def record_appended_rows(self, start: int) -> None:
        """Take account of the rows from `start`, of which those of the last round are pending."""
        columns = self.relation.get_columns(start)
        indices, keys = self._select_improvements(columns, columns.shape[1])
        self._record_rows(keys, start + indices, self.relation.stable_count)

    def _record_rows(self, keys: Ids, row_numbers: np.ndarray, first_pending_row: int) -> None:
        self._row_numbers[keys] = row_numbers
        pending = np.array([keys, row_numbers])
        self._pending.append(pending.compress(row_numbers >= first_pending_row, axis=1))

    def _select_improvements(self, columns: IdColumns, row_count: int) -> tuple[np.ndarray, Ids]:
        """Return the index and the key of each row that sets a new best, with one row per key."""
        key_columns = list(columns)
        values = key_columns.pop(self.mode.position)
        keys = self._index_keys(key_columns, row_count)
        numbers = self.symbols.to_floats(values)
        candidates = (values != self.symbols.ids.get(MISSING_CELL, -1)).nonzero()[0]
        if self._scores is not None and not np.isnan(numbers.take(candidates)).any():
            scores = numbers if self.mode.function == "min" else -numbers
            indices = _select_better_numbers(keys, scores, self._scores)
        else:
            self._scores = None
            indices = self._select_better_terms(keys, values, candidates)
        self._row_numbers[keys.take(indices)] = indices  # of equal rows, the last remains
        indices = indices[self._row_numbers.take(keys.take(indices)) == indices]
        return indices, keys.take(indices)

    def _index_keys(self, key_columns: IdColumns, row_count: int) -> Ids:
        keys = self._keys.index_rows(key_columns, row_count)
        if self._keys.size > len(self._row_numbers):
            padding = 0, self._keys.size
            self._row_numbers = np.pad(self._row_numbers, padding, constant_values=NO_ROW)
            if self._scores is not None:
                self._scores = np.pad(self._scores, padding, constant_values=np.inf)
        return keys

    def _select_better_terms(self, keys: Ids, values: Ids, candidates: np.ndarray) -> np.ndarray:
        stored_values = self.relation.get_columns()[self.mode.position]
        best_indices: dict[int, int] = {}
        for index in candidates.tolist():
            if not index % CHUNK_SIZE:
                check_limits()
            key = keys.item(index)
            if key in best_indices:
                best = values.item(best_indices[key])
            elif (row_number := self._row_numbers.item(key)) != NO_ROW:
                best = stored_values.item(row_number)
            else:
                best = None
            if best is None or self.symbols.is_better(self.mode.function, values.item(index), best):
                best_indices[key] = index
        return np.fromiter(best_indices.values(), np.intp)

    def pop_delta(self, takes_all: bool) -> np.ndarray:
        """Return the columns of the pending facts that this round extends."""
        pending = np.concatenate(self._pending, axis=1)
        pending = pending.compress(self._row_numbers.take(pending[0]) == pending[1], axis=1)
        self._pending = [pending[:, :0]]
        if self._scores is not None and pending.shape[1] >= MIN_SPLIT_FACTS and not takes_all:
            scores = self._scores.take(pending[0])
            ranks = pending[0] if self.order.record_round(scores.min().item()) else scores
            order = ranks.argpartition(pending.shape[1] // 2)
            pending, self._pending[0] = np.array_split(pending.take(order, axis=1), 2, axis=1)
        return self.relation.take_rows(pending[1])

    def build_final_relation(self) -> Relation:
        row_numbers = self._row_numbers[self._row_numbers != NO_ROW]
        final = Relation(self.relation.arity)
        final.append_rows(self.relation.take_rows(row_numbers), len(row_numbers))
        final.publish_rows()
        return final


def _select_better_numbers(keys: Ids, scores: np.ndarray, best_scores: np.ndarray) -> np.ndarray:
    """Update `best_scores`, and return the indices of the rows that set a new best."""
    indices = (scores < best_scores.take(keys)).nonzero()[0]
    keys, scores = keys.take(indices), scores.take(indices)
    np.minimum.at(best_scores, keys, scores)
    return indices[scores == best_scores.take(keys)]


class BestRowInserter:
    """The counterpart of `best_rows` for tuple rounds. `pending` rows are not yet inserted."""

    def __init__(self, best_rows: BestRows) -> None:
        relation, mode, symbols = best_rows.relation, best_rows.mode, best_rows.symbols
        self.pending: list[IdRow] = []
        self._order, self._values = best_rows.order, symbols.values
        self._position, self._sign = mode.position, 1 if mode.function == "min" else -1
        self._insert_rows = relation.build_row_inserter()
        self._best_answers = BestAnswers(mode, symbols)
        self._best_answers.add_improvements(to_rows(relation.get_columns(), relation.size))
        self._key_indices: dict[IdRow, int] = {}
        self._round = 0

    def _index_key(self, row: IdRow) -> int:
        key = row[: self._position] + row[self._position + 1 :]
        return self._key_indices.setdefault(key, len(self._key_indices))

    def _get_score(self, row: IdRow) -> float:
        value = self._values[row[self._position]]
        return self._sign * value if type(value) in NUMERIC_TYPES else 0

    def insert_rows(self, rows: list[IdRow]) -> list[IdRow]:
        """Add the improvements in `rows` to `pending`, then insert and return those to extend."""
        rows = self._best_answers.add_improvements(rows)
        rows += self._best_answers.remove_superseded(self.pending)
        self._round += 1
        count = len(rows)
        if MIN_SPLIT_FACTS <= count <= MAX_TUPLE_DELTA and self._round % FULL_ROUND_INTERVAL:
            rows.sort(key=self._get_score)
            if self._order.record_round(self._get_score(rows[0])):
                rows.sort(key=self._index_key)
            count -= count // 2
        self.pending = rows[count:]
        return self._insert_rows(rows[:count])


class BestValueFixpoint(Fixpoint):
    """A fixpoint whose relations keep superseded facts until the last round."""

    _best_rows: dict[Predicate, BestRows]
    _inserters: dict[Predicate, BestRowInserter]

    def compute_facts(self) -> Self:
        self._best_rows = {
            predicate: BestRows(self.derived[predicate], mode, self.symbols)
            for predicate, mode in self.stratum.table_modes.items()
        }
        for rule in self.stratum.rules:
            self.fire_rule(rule, self.plan_rule(rule), [UNIT_BATCH])
        while deltas := self._start_round():
            delta_size = sum(columns.shape[1] for columns in deltas.values())
            has_only_modes = len(self._best_rows) == len(self.derived)
            if has_only_modes and self.delta_rules and self.should_run_tuple_rounds(delta_size):
                self.run_tuple_rounds(deltas)
                continue
            for delta_rule in self.delta_rules:
                rule, atom = delta_rule.rule, delta_rule.delta_atom
                if atom.predicate in deltas:
                    batches = iter_batches(atom.args, deltas[atom.predicate])
                    self.fire_rule(rule, self.plan_rule(rule, delta_rule), batches)
        for predicate, best_rows in self._best_rows.items():
            self.derived[predicate] = best_rows.build_final_relation()
        self.relations |= self.derived
        self._best_rows = {}
        return self

    def _start_round(self) -> dict[Predicate, np.ndarray]:
        """Return the columns of the facts to extend, for each predicate that has some."""
        self.publish_round()
        takes_all = not self.round % FULL_ROUND_INTERVAL
        deltas = {
            predicate: self._best_rows[predicate].pop_delta(takes_all)
            if predicate in self._best_rows
            else relation.get_columns(relation.stable_count)
            for predicate, relation in self.derived.items()
        }
        return {predicate: columns for predicate, columns in deltas.items() if columns.shape[1]}

    def add_facts(self, rule: CompiledRule, columns: IdColumns, row_count: int) -> int:
        if best_rows := self._best_rows.get(rule.predicate):
            return best_rows.add_rows(columns, row_count)
        return super().add_facts(rule, columns, row_count)

    def run_tuple_rounds(self, delta_columns: Mapping[Predicate, np.ndarray]) -> None:
        previous_sizes = {predicate: relation.size for predicate, relation in self.derived.items()}
        deltas = {name: rows.pop_delta(takes_all=True) for name, rows in self._best_rows.items()}
        for predicate, columns in delta_columns.items():
            deltas[predicate] = np.hstack([columns, deltas[predicate]])
        self._inserters = {}
        super().run_tuple_rounds({name: delta for name, delta in deltas.items() if delta.size})
        for predicate, size in previous_sizes.items():
            self._best_rows[predicate].record_appended_rows(size)
            if rows := self._inserters.pop(predicate).pending:
                self._best_rows[predicate].add_rows(to_columns(rows, predicate[1]), len(rows))

    def build_row_inserter(self, predicate: Predicate) -> Callable[[list[IdRow]], list[IdRow]]:
        self._inserters[predicate] = BestRowInserter(self._best_rows[predicate])
        return self._inserters[predicate].insert_rows
