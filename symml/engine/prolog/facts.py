"""The stated clauses and facts of each predicate in source order."""

from collections import defaultdict
from collections.abc import Sequence

from symml.engine.storage.relations import IdRow, to_rows
from symml.engine.storage.store import FactStore, StatedRows
from symml.logic.blocks.directive import DIRECTIVE
from symml.logic.clauses import Clause, Predicate
from symml.logic.facts import is_ground_fact
from symml.logic.program import Directive

type Definition = list[Clause | list[IdRow]]
"""A predicate's clauses, with each run of ground facts as a list of rows."""


class SourceOrder:
    """Groups the history of a store by predicate."""

    def __init__(self, store: FactStore) -> None:
        self._symbols = store.symbols
        self._entries: defaultdict[Predicate, list[Clause | StatedRows]] = defaultdict(list)
        self.tabled_predicates = set(store.table_modes)
        for entry in store.history:
            if isinstance(entry, Directive):
                if entry.name == "table" and DIRECTIVE.list_defined:
                    self.tabled_predicates.update(DIRECTIVE.list_defined(entry))
            else:
                predicate = entry.head.predicate if isinstance(entry, Clause) else entry.predicate
                self._entries[predicate].append(entry)

    def __contains__(self, predicate: Predicate) -> bool:
        return predicate in self._entries

    def build_definition(self, predicate: Predicate) -> Definition:
        """Return the current clauses of `predicate`. A fact that is stated twice occurs twice."""
        definition: Definition = []
        for entry in self._entries.get(predicate, ()):
            if isinstance(entry, StatedRows) and entry.is_retracted:
                removed = set(to_rows(entry.columns, entry.row_count))
                for run in definition:
                    if isinstance(run, list):
                        run[:] = [row for row in run if row not in removed]
            elif isinstance(entry, StatedRows):
                _append_rows(definition, to_rows(entry.columns, entry.row_count))
            elif is_ground_fact(entry):
                _append_rows(definition, [tuple(map(self._symbols.intern_term, entry.head.args))])
            else:
                definition.append(entry)
        return definition


def _append_rows(definition: Definition, rows: Sequence[IdRow]) -> None:
    if definition and isinstance(last_run := definition[-1], list):
        last_run += rows
    else:
        definition.append(list(rows))
