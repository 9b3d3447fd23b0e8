"""Encode tables and observations as items: values, intervals, facts and first-order patterns."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import combinations

import numpy as np

from symml.data.inference.number_parser import normalize_name
from symml.data.table import Table
from symml.data.transactions.dataset import Transactions
from symml.data.truth_spellings import TRUE_SPELLINGS
from symml.logic.clauses import Atom, Clause
from symml.logic.program import Observation
from symml.logic.schema import Attribute, format_category
from symml.logic.subsumption import subsumes
from symml.logic.terms import Constant
from symml.models.associations.items import CLASS_PREDICATE, Body, build_interval_goals, index_facts
from symml.preparation.binning import assign_bins, compute_equal_frequency_cuts
from symml.preparation.relational.mining import frequent_patterns
from symml.preparation.relational.patterns import OBSERVATION_VARIABLE

BOOLEAN_VALUE_PAIRS = ({"true", "false"}, {"1", "0"}, {"t", "f"})
PRESENCE_MARKERS = (*TRUE_SPELLINGS, "x")


@dataclass
class ItemCatalog:
    """Maps each item name to its rows, its defining clause body, and its columns or predicates."""

    transaction_ids: dict[str, np.ndarray] = field(default_factory=dict)
    bodies: dict[str, Body] = field(default_factory=dict)
    sources: dict[str, Collection[str]] = field(default_factory=dict)
    is_first_order: bool = False

    def add_item(self, name: str, row_indices: np.ndarray, body: Body, *sources: str) -> None:
        while name in self.transaction_ids:
            name += "'"
        self.transaction_ids[name] = row_indices
        self.bodies[name] = body
        self.sources[name] = sources

    def to_baskets(self, basket_count: int) -> Transactions:
        return Transactions.from_tidsets(self.transaction_ids, basket_count)

    def add_table(self, table: Table, n_bins: int, detects_indicators: bool) -> None:
        """Add an item for each value or interval of each column.

        If `detects_indicators` is set, an indicator column yields one item, for its true value.
        """
        columns = [(attribute, table.values[:, j]) for j, attribute in enumerate(table.attributes)]
        distinct_values_by_column = [np.unique(values[~np.isnan(values)]) for _, values in columns]
        texts_by_column = list(
            map(_sample_value_texts, table.attributes, distinct_values_by_column, strict=True)
        )
        is_indicator_table = detects_indicators and all(
            any(value_texts <= boolean_pair for boolean_pair in BOOLEAN_VALUE_PAIRS)
            for value_texts in texts_by_column
        )
        for (attribute, values), distinct_values, value_texts in zip(
            columns, distinct_values_by_column, texts_by_column, strict=True
        ):
            has_single_value = len(attribute.categories) == 1 and bool(np.isnan(values).any())
            is_indicator = is_indicator_table or (
                detects_indicators
                and has_single_value
                and value_texts <= {*PRESENCE_MARKERS, normalize_name(attribute.column)}
            )
            max_distinct_values = max(n_bins, 2) if is_indicator else n_bins
            if attribute.is_ordered and len(distinct_values) > max_distinct_values:
                self._add_intervals(attribute, values, n_bins)
            else:
                self._add_values(attribute, values, is_indicator)

    def _add_values(self, attribute: Attribute, values: np.ndarray, is_indicator: bool) -> None:
        true_texts = (*PRESENCE_MARKERS, normalize_name(attribute.column))
        for code, row_indices in _group_rows_by_code(values):
            value = attribute.decode(code)
            if not is_indicator or normalize_name(format_category(value)) in true_texts:
                name = attribute.column if is_indicator else f"{attribute.column} = {value}"
                body = (Atom(attribute.name, (OBSERVATION_VARIABLE, value)),)
                self.add_item(name, row_indices, body, attribute.name, attribute.column)

    def _add_intervals(self, attribute: Attribute, values: np.ndarray, n_bins: int) -> None:
        cuts = compute_equal_frequency_cuts(values, n_bins, attribute.kind == "date")
        column = attribute.column
        edges = [None, *map(attribute.decode, cuts.tolist()), None]
        for code, row_indices in _group_rows_by_code(assign_bins(values, cuts)):
            low, high = edges[int(code) : int(code) + 2]
            if high is None:
                name = f"{column} > {low}"
            elif low is None:
                name = f"{column} <= {high}"
            else:
                name = f"{low} < {column} <= {high}"
            body = build_interval_goals(attribute.name, low, high)
            self.add_item(name, row_indices, body, attribute.name, column)

    def add_facts(self, observations: Sequence[Observation]) -> None:
        """Add an item for each fact. This suits observations whose facts share no objects."""
        for fact, row_indices in sorted(
            index_facts(observations).items(), key=lambda entry: str(entry[0])
        ):
            is_attribute_value = len(fact.args) == 2 and fact.args[0] == OBSERVATION_VARIABLE
            name = f"{fact.name} = {fact.args[1]}" if is_attribute_value else str(fact)
            self.add_item(name, np.array(row_indices), (fact,), fact.name)

    def add_patterns(
        self, observations: Sequence[Observation], min_count: int, max_atoms: int
    ) -> None:
        """Add an item for each frequent conjunction of up to `max_atoms` atoms."""
        self.is_first_order = True
        for pattern in frequent_patterns(observations, min_count, max_atoms):
            body = pattern.body
            name = f"({', '.join(map(str, body))})" if len(body) > 1 else str(body[0])
            self.add_item(name, pattern.counts.nonzero()[0], body, *(atom.name for atom in body))


class ConjunctionConstraint:
    """Accepts an itemset of up to `max_atoms` non-class atoms in which no item subsumes another."""

    def __init__(self, catalog: ItemCatalog, max_atoms: int) -> None:
        self.max_atoms = max_atoms
        head = Atom("holds", (OBSERVATION_VARIABLE,))
        self.clauses = [Clause(head, body) for body in catalog.bodies.values()]
        self.tidsets = [
            set(row_indices.tolist()) for row_indices in catalog.transaction_ids.values()
        ]
        predicate_names = [
            [literal.name for literal in clause.body if isinstance(literal, Atom)]
            for clause in self.clauses
        ]
        self.atom_counts = [len(names) - (names == [CLASS_PREDICATE]) for names in predicate_names]
        self.has_subsumption = cache(self._test_subsumption)

    def __call__(self, codes: tuple[int, ...]) -> bool:
        is_within_length = sum(map(self.atom_counts.__getitem__, codes)) <= self.max_atoms
        return is_within_length and not any(
            self.has_subsumption(*pair) for pair in combinations(codes, 2)
        )

    def _test_subsumption(self, first: int, second: int) -> bool:
        pairs = (
            (general, specific)
            for general, specific in ((first, second), (second, first))
            if self.tidsets[specific] <= self.tidsets[general]
        )
        return any(
            subsumes(self.clauses[general], self.clauses[specific]) for general, specific in pairs
        )


def find_attribute_predicates(observations: Sequence[Observation]) -> set[str]:
    """Return the predicates that assign each observation at most one constant, non-object value."""
    attribute_names: set[str] = set()
    relation_names: set[str] = set()
    for observation in observations:
        values: dict[str, object] = {}
        for fact in observation.facts:
            is_about_observation = len(fact.args) == 2 and fact.args[0] == observation.name
            is_single_valued = (
                is_about_observation and values.setdefault(fact.name, fact.args[1]) == fact.args[1]
            )
            if is_single_valued and isinstance(fact.args[1], Constant):
                attribute_names.add(fact.name)
            else:
                relation_names.add(fact.name)
        objects = _find_objects(observation) if relation_names else ()
        relation_names |= {name for name, value in values.items() if value in objects}
    return attribute_names - relation_names


def _find_objects(observation: Observation) -> set[object]:
    """Return the terms that are the first argument of one fact and also occur in another."""
    facts = set(observation.facts)
    mention_counts = Counter(term for fact in facts for term in set(fact.args))
    subjects = {fact.args[0] for fact in facts if fact.args} - {observation.name}
    return {term for term in subjects if mention_counts[term] > 1}


def has_objects(observations: Sequence[Observation]) -> bool:
    return any(map(_find_objects, observations))


def drop_predicates(
    observations: Sequence[Observation], names: Collection[str]
) -> list[Observation]:
    return [
        replace(
            observation, facts=tuple(fact for fact in observation.facts if fact.name not in names)
        )
        for observation in observations
    ]


def _sample_value_texts(attribute: Attribute, codes: np.ndarray) -> set[str]:
    """Return the normalized text of up to three `codes`, enough to detect a binary column."""
    return {normalize_name(format_category(attribute.decode(code))) for code in codes[:3].tolist()}


def _group_rows_by_code(codes: np.ndarray) -> Iterator[tuple[float, np.ndarray]]:
    """Return (code, row indices) for each distinct code other than NaN."""
    order = codes.argsort()[: np.count_nonzero(codes == codes)]  # NaN sorts last
    distinct_codes, starts = np.unique(codes[order], return_index=True)
    return zip(distinct_codes.tolist(), np.split(order, starts[1:]), strict=False)
