"""Negative examples from the closed-world assumption, for data with only positives."""

from contextlib import suppress
from dataclasses import replace
from math import prod

import numpy as np

from symml.data.relational.examples import NEG, Examples
from symml.errors import LimitError
from symml.learners.relational.background import BackgroundIndex
from symml.learners.relational.induction import RuleInducer
from symml.learners.relational.relation import NULL_ID, ArgumentProfile
from symml.logic.clauses import Clause
from symml.progress import log_note

MAX_ASSUMED_NEGATIVES = 50_000  # if more atoms are possible, this many are sampled
ASSUMED_NEGATIVE_WEIGHT = 0.5
"""An assumed negative has lower weight, so that a rule may cover true atoms that are not listed."""


def add_assumed_negatives(background: BackgroundIndex, rng: np.random.Generator) -> Examples:
    """Return the examples plus, as negatives, all other well-typed atoms or a sample of them."""
    examples, terms = background.examples, background.terms
    domains = [
        _collect_type_domain(argument, background)
        for argument in background.target_relation.arguments
    ]
    if prod(map(len, domains)) <= MAX_ASSUMED_NEGATIVES:
        columns = [grid.ravel() for grid in np.meshgrid(*domains, indexing="ij")]
    else:
        columns = [rng.choice(domain, MAX_ASSUMED_NEGATIVES) for domain in domains]
    rows = zip(
        *([terms[term_id] for term_id in column.tolist()] for column in columns), strict=True
    )
    positive_rows = set(examples.rows)
    negative_rows = [row for row in dict.fromkeys(rows) if row not in positive_rows]
    log_note(
        "there are no negative examples, so the closed-world assumption supplied"
        f" {len(negative_rows):,}: atoms of {examples.name} that are not listed"
        " are taken to be false, each at half weight"
    )
    labels = np.append(np.asarray(examples.labels), np.full(len(negative_rows), NEG, object))
    return replace(examples, rows=[*examples.rows, *negative_rows], labels=labels)


def _collect_type_domain(
    target_argument: ArgumentProfile, background: BackgroundIndex
) -> np.ndarray:
    """Return the term ids of all arguments that have a type of `target_argument`."""
    same_type_columns = (
        column
        for relation in (*background.relations, background.target_relation)
        for column, argument in zip(relation.columns, relation.arguments, strict=True)
        if argument.type_mask & target_argument.type_mask
    )
    term_ids = np.unique(np.concatenate([*same_type_columns]))
    return term_ids[term_ids != NULL_ID]


def report_unlisted_atoms(inducer: RuleInducer, clauses: list[Clause]) -> None:
    """Log how many assumed negatives `clauses` cover, since precision cannot be measured."""
    with suppress(LimitError):
        log_note(
            "precision cannot be measured without negative examples; the rules also hold for"
            f" {inducer.count_covered_negatives(clauses):,} of those unlisted atoms"
        )
