"""Executors for hypothetical facts, which leave the knowledge base unchanged."""

from collections import defaultdict
from collections.abc import Iterable

from symml.engine.query_executor import QueryExecutor
from symml.engine.retraction import find_matching_facts
from symml.logic.clauses import Atom, Clause
from symml.logic.facts import RowsByPredicate, build_fact_table


def assume_facts(
    executor: QueryExecutor, added_facts: Iterable[Atom], removed_patterns: Iterable[Atom] = ()
) -> QueryExecutor:
    """Return an executor without the facts that match `removed_patterns`, plus `added_facts`."""
    removed_rows: RowsByPredicate = defaultdict(set)
    for pattern in removed_patterns:
        removed_rows[pattern.predicate].update(find_matching_facts(Clause(pattern), executor))
    removed_tables = [build_fact_table(*entry) for entry in removed_rows.items()]
    return executor.with_facts(list(added_facts), removed_tables)
