"""Converting examples to observations, each with its neighbourhood in the background facts."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from symml.data.relational.examples import Examples
from symml.logic.clauses import Atom, Clause, Predicate
from symml.logic.facts import iter_ground_facts
from symml.logic.program import Observation
from symml.logic.terms import Term
from symml.progress import log_note, track_progress

MAX_DEPTH = 4
MAX_FACT_COUNT = 2000


def extract_subgraphs(examples: Examples) -> list[Observation]:
    """Return each example as an observation of the facts within `MAX_DEPTH` edges of it.

    An edge leads from a term to the facts that have it as first argument. From the example, and
    from terms that refer to it, edges are also followed in reverse: `t1` to `in_train(c1, t1)`.

    >>> print(*extract_subgraphs(Examples.of("car(t, c). short(c). car(u, d).", pos=["east(t)"])))
    observation t is pos { car(t, c), short(c) }.
    """
    if any(clause.body for clause in examples.background.find(Clause)):
        log_note(
            "only the relational learner uses the background's rules; this one uses stated facts"
        )
    if examples.source_observations:
        return list(examples.source_observations)
    facts = [_qualify_keys(fact, examples) for fact in iter_ground_facts(examples.background)]
    rows = [_qualify_keys(Atom(examples.name, row), examples).args for row in examples.rows]
    graph = _FactGraph(
        [fact for fact in facts if fact.args and fact.predicate != examples.predicate]
    )
    observation_rows = zip(replace(examples, rows=rows).to_observations(), rows, strict=True)
    return [
        replace(observation, facts=(*observation.facts, *graph.extract_subgraph(row)))
        for observation, row in track_progress(observation_rows, "gathering facts", len(rows))
    ]


def _qualify_keys(fact: Atom, examples: Examples) -> Atom:
    """Prefix the integer keys in `fact` with their table name, so that car 1 is not train 1."""
    if not any(tables := examples.types.get(fact.predicate, ())):
        return fact
    typed_arguments = zip(tables, fact.args, strict=True)
    return Atom(
        fact.name,
        tuple(
            f"{table}_{value}" if table and type(value) is int else value
            for table, value in typed_arguments
        ),
    )


class _FactGraph:
    """An index of facts by subject (the first argument) and by object (any other argument)."""

    def __init__(self, facts: Sequence[Atom]) -> None:
        self.facts_by_subject: dict[Term, list[Atom]] = defaultdict(list)
        self.facts_by_object: dict[Term, list[Atom]] = defaultdict(list)
        integers_by_position: dict[tuple[Predicate, int], set[Term]] = defaultdict(set)
        self.subjects: dict[Predicate, set[Term]] = defaultdict(set)
        for fact in facts:
            self.subjects[fact.predicate].add(fact.args[0])
            for j, term in enumerate(fact.args):
                if isinstance(term, int):
                    integers_by_position[fact.predicate, j].add(term)
                if j == 0:
                    self.facts_by_subject[term].append(fact)
                elif not isinstance(term, int | float):
                    self.facts_by_object[term].append(fact)
        # An integer argument joins a predicate's subject only if most of their values coincide.
        self.integer_joins = {
            (position, predicate)
            for position, integers in integers_by_position.items()
            for (predicate, j), subjects in integers_by_position.items()
            if j == 0 and 2 * len(integers & subjects) > max(len(integers), len(subjects))
        }

    def extract_subgraph(self, row: tuple[Term, ...]) -> list[Atom]:
        subgraph: dict[Atom, None] = {}
        frontier = [fact for term in row for fact in self.facts_by_subject.get(term, ())]
        referring_terms, visited = list(row), set(row)
        predicates = {fact.predicate for fact in frontier} if len(row) == 1 else set()
        example_keys = max(
            (self.subjects[predicate] for predicate in sorted(predicates)), key=len, default=set()
        )
        for _ in range(MAX_DEPTH):
            incoming_facts = [
                fact for term in referring_terms for fact in self.facts_by_object.get(term, ())
            ]
            incoming_facts = [
                fact
                for fact in incoming_facts
                if fact.args[0] not in example_keys or row[0] in fact.args
            ]
            new_facts = [
                fact for fact in dict.fromkeys(frontier + incoming_facts) if fact not in subgraph
            ]
            new_facts = [
                fact
                for fact in new_facts
                if not _is_link_to_other_example(fact, row[0], example_keys)
            ]
            if subgraph and len(subgraph) + len(new_facts) > MAX_FACT_COUNT:
                break
            subgraph |= dict.fromkeys(new_facts)
            referring_terms = list(
                dict.fromkeys(fact.args[0] for fact in incoming_facts if fact.args[0] not in row)
            )
            frontier = list(self._expand_frontier(new_facts, visited))
        return list(subgraph)

    def _expand_frontier(self, facts: list[Atom], visited: set[Term]) -> Iterator[Atom]:
        for fact in facts:
            for j, term in enumerate(fact.args):
                if term in visited or not (subject_facts := self.facts_by_subject.get(term)):
                    continue
                if isinstance(term, int | float):
                    position = fact.predicate, j
                    yield from (
                        subject_fact
                        for subject_fact in subject_facts
                        if len(subject_fact.args) == 1
                        or (position, subject_fact.predicate) in self.integer_joins
                    )
                else:
                    visited.add(term)
                    yield from subject_facts


def _is_link_to_other_example(fact: Atom, key: Term, example_keys: set[Term]) -> bool:
    """Return whether `fact` links a shared value to another example, as `alert(amino, d2)` does."""
    mentioned = [term for term in fact.args if isinstance(term, str) and term in example_keys]
    return bool(mentioned) and fact.args[0] not in example_keys and key not in mentioned
