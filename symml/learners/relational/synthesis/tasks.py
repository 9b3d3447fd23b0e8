"""Which examples describe a program, and which background predicates it may call."""

from collections.abc import Collection, Sequence
from itertools import islice

from symml.data.relational.examples import Examples
from symml.learners.relational.declarations import is_allowed_in_body, validate_excluded_names
from symml.logic.clauses import Clause, Predicate
from symml.logic.dependency_graph import find_callers
from symml.logic.facts import iter_ground_facts
from symml.logic.safety import can_run_forward
from symml.logic.terms import CONS, Struct
from symml.models.theory import find_defined_predicates

MAX_FACTS = 50


def is_synthesis_task(examples: Examples) -> bool:
    """Return whether the examples hold lists or compound terms, or only numbers to compute with.

    Compound terms and numbers can also be identifiers, so the background must have few facts, and
    either be empty or have a predicate that cannot be listed.
    """
    terms = [term for row in examples.rows for term in row]
    if any(isinstance(term, Struct) and term.name == CONS for term in terms):
        return True
    has_compound_term = any(isinstance(term, Struct) for term in terms)
    if not has_compound_term and any(isinstance(term, str) for term in terms):
        return False
    if len([*islice(iter_ground_facts(examples.background), MAX_FACTS + 1)]) > MAX_FACTS:
        return False
    has_function = not all(map(can_run_forward, examples.background.find(Clause)))
    return has_function or not find_defined_predicates(examples.background)


def list_callable_predicates(
    examples: Examples, mode_strings: Sequence[str], exclude: Collection[str]
) -> list[Predicate]:
    """Return the background's predicates, except the excluded and those that need the target."""
    predicates = find_defined_predicates(examples.background)
    validate_excluded_names(exclude, predicates)
    target = examples.predicate
    predicates -= {target, *find_callers(examples.background.find(Clause), [target])}
    return [
        predicate
        for predicate in sorted(predicates)
        if predicate[1]
        and predicate[0] not in exclude
        and is_allowed_in_body(predicate, examples, mode_strings)
    ]
