"""Background knowledge as relations over integer term ids, with derived facts materialized."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import partial
from itertools import count
from time import monotonic

import numpy as np

from symml.data.relational.examples import Examples
from symml.engine.fact_import import read_fact_file
from symml.engine.knowledge_base import KnowledgeBase
from symml.engine.limits import Limits
from symml.errors import LimitError, ModelError, QueryError
from symml.learners.relational.deadline import MIN_ENGINE_SECONDS, Deadline
from symml.learners.relational.declarations import validate_excluded_names
from symml.learners.relational.relation import NULL_ID, BackgroundRelation, deduplicate_rows
from symml.logic.clauses import Atom, Clause, Predicate
from symml.logic.dependency_graph import find_callers
from symml.logic.facts import is_ground_fact
from symml.logic.program import FactFile, Facts, FactTable, Program
from symml.logic.schema import DATE, Attribute
from symml.logic.terms import MISSING, Struct, Term, Var, iter_variables, make_list
from symml.progress import log_note

DATE_ATTRIBUTE = Attribute("date", DATE)  # converts between dates and their numeric codes
DERIVATION_LIMITS = Limits(facts=5_000_000)  # on listing the facts of one derived predicate

# A predicate that needs bound arguments is called on the known terms, and then on its own outputs.
# It may produce infinitely many new terms, so the calls are limited.
DOMAIN_PREDICATE = "known term"
MAX_DOMAIN_TERMS = 3000
MAX_DOMAIN_TUPLES = 40_000  # tuples of terms, for a predicate that needs every argument bound
MAX_CALL_ROUNDS = 12


class BackgroundIndex:
    """The `relations` that rules may use, and the examples as `target_relation`."""

    def __init__(
        self, examples: Examples, deadline: Deadline, exclude: Collection[str] = ()
    ) -> None:
        self.deadline = deadline
        self.term_ids: dict[Term, int] = defaultdict(count().__next__)
        self.examples = examples
        self._terms = list[Term]()
        self.target_relation = BackgroundRelation(
            examples.name, self.encode_rows(examples.rows), bool(examples.source_observations)
        )
        if examples.source_observations:
            self.target_relation.columns = np.vstack(
                [self._encode_observation_ids(range(len(examples))), self.target_relation.columns]
            )
        self.relations = self._load_relations(exclude)
        self._numeric_values = self._ordered_values = np.zeros(0)

    @property
    def terms(self) -> list[Term]:
        if len(self._terms) < len(self.term_ids):
            self._terms = list(self.term_ids)
        return self._terms

    @property
    def numeric_values(self) -> np.ndarray:
        """Each term's float value by id; NaN for `NULL_ID` and terms that are not exact floats."""
        if len(self._numeric_values) <= len(self.term_ids):
            exact_values = (
                term if type(term) is float or (type(term) is int and abs(term) < 2**53) else np.nan
                for term in self.term_ids
            )
            self._numeric_values = np.array([*exact_values, np.nan], float)
        return self._numeric_values

    @property
    def ordered_values(self) -> np.ndarray:
        """The same as `numeric_values`, plus the numeric code of each date."""
        if len(self._ordered_values) <= len(self.term_ids):
            self._ordered_values = np.fmin(
                self.numeric_values, [*map(_encode_date, self.term_ids), np.nan]
            )
        return self._ordered_values

    def encode_rows(self, rows: Iterable[Sequence[Term]]) -> np.ndarray:
        columns = [[*map(self.term_ids.__getitem__, column)] for column in zip(*rows, strict=True)]
        return np.array(columns, np.int32)

    def with_extra_examples(self, columns: np.ndarray) -> BackgroundIndex:
        """Return an unlabelled copy with `columns` of term ids appended to the examples."""
        background = copy(self)
        target_relation = self.target_relation
        rows = [tuple(self.terms[term_id] for term_id in row) for row in columns.T.tolist()]
        background.examples = replace(self.examples, rows=[*self.examples.rows, *rows], labels=None)
        background.target_relation = replace(
            target_relation, columns=np.hstack([target_relation.columns, columns]), _indexes={}
        )
        return background

    def _encode_observation_ids(self, example_indices: Iterable[int]) -> np.ndarray:
        """Return a unique term id for each observation, since their names may repeat."""
        return np.array(
            [self.term_ids[Struct("", (example_index,))] for example_index in example_indices],
            np.int32,
        )

    def _load_relations(self, exclude: Collection[str]) -> list[BackgroundRelation]:
        program = self.examples.background
        background_facts = self._collect_background_facts(program)
        observation_facts = self._collect_observation_facts()
        rules = [clause for clause in program.find(Clause) if not is_ground_fact(clause)]
        derived_predicates = {clause.head.predicate for clause in rules} | (
            observation_facts.keys() & background_facts.keys()
        )
        predicates = sorted({*background_facts, *observation_facts, *derived_predicates})
        validate_excluded_names(exclude, predicates)
        targets = {self.examples.predicate} if self.examples.has_boolean_labels else set()
        target_dependents = targets | find_callers(rules, targets)
        local_predicates = observation_facts.keys() | find_callers(rules, observation_facts)
        knowledge_base = KnowledgeBase(program, DERIVATION_LIMITS)
        relations = []
        for predicate in predicates:
            if predicate in target_dependents or predicate[0] in exclude:
                continue
            if predicate in derived_predicates:
                relations += self._derive_relation(
                    knowledge_base, predicate, predicate in local_predicates
                )
            elif predicate[1] or predicate in observation_facts:
                columns = np.hstack(observation_facts.get(predicate) or background_facts[predicate])
                relations.append(
                    BackgroundRelation(
                        predicate[0], deduplicate_rows(columns), predicate in observation_facts
                    )
                )
        # Call each computed predicate again, on the terms that the later ones produced.
        computed_relations = [
            relation for relation in relations if relation.is_computed and relation.columns.size
        ]
        for relation in computed_relations[:-1]:
            relations.remove(relation)
            relations += self._derive_relation(knowledge_base, relation.predicate, is_local=False)
        if MISSING in self.term_ids:
            for relation in relations:
                relation.columns[relation.columns == self.term_ids[MISSING]] = NULL_ID
        return [relation for relation in relations if relation.columns.size]

    def _collect_background_facts(self, program: Program) -> dict[Predicate, list[np.ndarray]]:
        tables: list[FactTable] = [
            fact_table for facts in program.find(Facts) for fact_table in facts.tables
        ]
        tables += map(read_fact_file, program.find(FactFile))
        columns_by_predicate = defaultdict(list)
        for table in tables:
            used_indices, inverse_indices = np.unique(
                np.array(table.columns, np.int64), return_inverse=True
            )
            term_ids = np.array(
                [self.term_ids[table.constants[k]] for k in used_indices.tolist()], np.int32
            )
            columns_by_predicate[table.predicate].append(
                term_ids[inverse_indices].reshape(table.predicate[1], -1)
            )
        rows_by_predicate = defaultdict(list)
        for clause in filter(is_ground_fact, program.find(Clause)):
            rows_by_predicate[clause.head.predicate].append(clause.head.args)
        for predicate, facts in rows_by_predicate.items():
            columns_by_predicate[predicate].append(self.encode_rows(facts))
        return dict(columns_by_predicate)

    def _collect_observation_facts(self) -> dict[Predicate, list[np.ndarray]]:
        rows_by_predicate = defaultdict(list)
        for example_index, observation in enumerate(self.examples.source_observations):
            observation_id = Struct("", (example_index,))
            for fact in observation.facts:
                rows_by_predicate[fact.predicate].append((observation_id, *fact.args))
        return {
            predicate: [self.encode_rows(facts)] for predicate, facts in rows_by_predicate.items()
        }

    def _derive_relation(
        self, knowledge_base: KnowledgeBase, predicate: Predicate, is_local: bool
    ) -> list[BackgroundRelation]:
        """Return a list of the derived relation, or log a note and return [] if the query fails."""
        name, arity = predicate
        goal = Atom(name, tuple(Var(f"A{k}") for k in range(arity)))
        try:
            if is_local:
                answers_by_example = enumerate(
                    self._run_query(
                        knowledge_base,
                        partial(knowledge_base.query_each, goal, self.examples.source_observations),
                    )
                )
                rows = [
                    (Struct("", (k,)), *map(_to_term, row))
                    for k, answers in answers_by_example
                    for row in answers
                ]
                return [BackgroundRelation(name, self.encode_rows(rows), is_local=True)]
            try:
                rows = self._run_query(
                    knowledge_base, partial(knowledge_base.query, goal, "forward")
                ).to_terms()
            except QueryError, LimitError:
                if self.deadline.check_expired(0):
                    raise LimitError("the time limit was reached") from None
                rows = self._query_with_bound_input(knowledge_base, goal)
                return [BackgroundRelation(name, self.encode_rows(rows), is_computed=True)]
            return [BackgroundRelation(name, self.encode_rows(rows))]
        except (QueryError, LimitError) as error:
            log_note(f"not using {name}/{arity}, whose facts cannot be listed: {error.cause}")
            return []

    def _run_query[T](self, knowledge_base: KnowledgeBase, query: Callable[[], T]) -> T:
        """Call `query` with the limits of `knowledge_base` set from the learner's deadline."""

        def run_with_limits(limits: Limits) -> T:
            knowledge_base.limits = limits
            return query()

        return self.deadline.call_engine(run_with_limits, DERIVATION_LIMITS)

    def _query_with_bound_input(
        self, knowledge_base: KnowledgeBase, goal: Atom
    ) -> list[tuple[Term, ...]]:
        """Return the answers to `goal` with its first argument bound to each known term.

        If that fails, as arithmetic on a symbol does, only the numbers are tried.
        """
        numbers = [term for term in self.term_ids if isinstance(term, int | float)]
        try:
            return self._run_query(
                knowledge_base, partial(_enumerate_answers, knowledge_base, goal, self.terms)
            )
        except QueryError:
            return self._run_query(
                knowledge_base, partial(_enumerate_answers, knowledge_base, goal, list(numbers))
            )


def _enumerate_answers(
    knowledge_base: KnowledgeBase, goal: Atom, terms: list[Term]
) -> list[tuple[Term, ...]]:
    """Call `goal` with each of `terms` as first argument, then with the terms that it returns."""
    rows: list[tuple[Term, ...]] = []
    seen_terms = set(terms)
    deadline = monotonic() + knowledge_base.limits.seconds
    for _ in range(MAX_CALL_ROUNDS):
        if not terms or (rows and len(seen_terms) > MAX_DOMAIN_TERMS):
            break
        timeout = max(deadline - monotonic(), MIN_ENGINE_SECONDS)
        domain_knowledge_base = KnowledgeBase(
            knowledge_base.program, replace(knowledge_base.limits, seconds=timeout)
        )
        domain_knowledge_base.add_facts(DOMAIN_PREDICATE, [(term,) for term in terms])
        try:
            answers = domain_knowledge_base.query(
                [Atom(DOMAIN_PREDICATE, goal.args[:1]), goal], "backward"
            ).to_terms()
            if any(iter_variables(*(term for row in answers for term in row))):
                raise QueryError("it needs more than its first argument to be bound")
            rows += answers
        except QueryError:
            if len(terms) ** len(goal.args) > MAX_DOMAIN_TUPLES or rows:
                raise
            return domain_knowledge_base.query(
                [*(Atom(DOMAIN_PREDICATE, (arg,)) for arg in goal.args), goal]
            ).to_terms()
        terms = [
            term
            for term in dict.fromkeys(answer_term for row in rows for answer_term in row)
            if term not in seen_terms
        ]
        seen_terms.update(terms)
    return rows


def _encode_date(term: Term) -> float:
    """Return the code of a date in canonical form, which sorts correctly as text; else NaN."""
    if type(term) is str and term[4:5] == "-":
        with suppress(ModelError, TypeError):  # not a date, or a date with a time zone
            code = DATE_ATTRIBUTE.encode(term)
            if DATE_ATTRIBUTE.decode(code) == term:
                return code
    return np.nan


def _to_term(value: object) -> Term:
    if isinstance(value, list):
        return make_list(map(_to_term, value))
    return MISSING if value is None else value  # type: ignore[return-value]
