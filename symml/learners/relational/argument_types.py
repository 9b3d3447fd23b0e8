"""Type inference for predicate arguments, and the tests that each type allows.

Arguments with overlapping values have the same type. Small integers overlap by chance, so they
must also cover part of the type's range. One-letter codes also overlap by chance (`n` for negative
is not `n` for nitrogen), so they must make up half of the type's values.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from symml.learners.relational.background import BackgroundIndex
from symml.learners.relational.relation import NULL_ID, ArgumentProfile, BackgroundRelation
from symml.logic.clauses import Predicate

type DeclaredTypes = Mapping[Predicate, Sequence[str]]

OBSERVATION_TYPE_BIT = 1  # the type bit of the extra column that identifies an observation
NUMERIC_TYPE_NAMES = ("number", "int", "integer", "nat", "real", "float")

# The overlap with a type's values that an argument needs to have that type. Small integers and
# one-letter codes overlap by chance, so they need more than other symbols do.
MIN_SHARED_SYMBOL_FRACTION = 0.1  # of the smaller of the two sets
MIN_SHARED_NUMBER_FRACTION = 0.4  # of the argument's values
MIN_RANGE_COVERAGE = 0.25  # of the type's numbers must be at most the largest shared one
MIN_SHARED_CODE_FRACTION = 0.5  # of the type's values

MAX_ENUMERATION_SIZE = 12  # an argument with more distinct values is not a small enumeration
MAX_CATEGORY_COUNT = 2 * MAX_ENUMERATION_SIZE  # an argument with more is never categorical
# A symbolic type with more values than this, used by several arguments, identifies objects.
IDENTIFIER_CARDINALITY_THRESHOLD = 50

# Limits for `_infer_type_name`. Variables are named after their types.
MIN_TYPE_PREDICATE_COVERAGE = 0.95  # a unary predicate that covers this fraction names the type
PREFIX_SAMPLE_SIZE = 200  # constants examined for a common prefix
MIN_PREFIX_FRACTION = 0.8  # more than this fraction of them must have the prefix
MIN_PREFIX_LENGTH = 3  # for a shorter prefix, a word from the predicate names is preferred
MIN_WORD_FREQUENCY = 3  # occurrences that such a word needs


@dataclass(eq=False)
class ArgumentDomain:
    """One argument of one relation, with its values."""

    relation: BackgroundRelation
    position: int
    term_ids: set[int]
    is_numeric: bool
    is_integer: bool
    declared_type: str = ""

    @property
    def argument(self) -> ArgumentProfile:
        return self.relation.arguments[self.position]

    @property
    def is_subject(self) -> bool:
        """Whether this is the first of several arguments, which a fact usually describes."""
        return self.position == self.relation.is_local and self.relation.predicate[1] > 1

    @property
    def is_categorical(self) -> bool:
        """Whether there are few values, and more facts than pairs of them could account for."""
        distinct_count = len(self.term_ids)
        return (
            distinct_count <= MAX_CATEGORY_COUNT
            and self.relation.columns.shape[1] > 2 * distinct_count**2
        )


@dataclass(eq=False)
class ArgumentType:
    """A type: its values and the arguments that have it. `name` is set only if declared."""

    term_ids: set[int]
    domains: list[ArgumentDomain] = field(default_factory=list)
    name: str = ""


def assign_argument_types(background: BackgroundIndex, declared_types: DeclaredTypes) -> None:
    """Set each relation's `arguments`, inferring the types that are not in `declared_types`."""
    domains = [
        domain
        for relation in (*background.relations, background.target_relation)
        for domain in _iter_argument_domains(relation, background, declared_types)
    ]
    for bit_index, argument_type in enumerate(_infer_types(domains, background), 1):
        _update_argument_profiles(argument_type, 1 << bit_index, background)


def _iter_argument_domains(
    relation: BackgroundRelation, background: BackgroundIndex, declared_types: DeclaredTypes
) -> Iterator[ArgumentDomain]:
    distinct_ids = [np.unique(column[column != NULL_ID]) for column in relation.columns]
    relation.arguments = [ArgumentProfile(len(term_ids)) for term_ids in distinct_ids]
    type_names = declared_types.get(relation.predicate) or [""] * relation.predicate[1]
    if relation.is_local:
        relation.arguments[0].type_mask = OBSERVATION_TYPE_BIT
    for position, type_name in enumerate(type_names, relation.is_local):
        numbers = background.numeric_values[distinct_ids[position]]
        is_numeric = bool(np.isfinite(numbers).all())
        is_integer = bool((np.floor(numbers) == numbers).all())
        if len(distinct_ids[position]):
            yield ArgumentDomain(
                relation,
                position=position,
                term_ids=set(distinct_ids[position].tolist()),
                is_numeric=is_numeric,
                is_integer=is_integer,
                declared_type=type_name,
            )


def _infer_types(domains: list[ArgumentDomain], background: BackgroundIndex) -> list[ArgumentType]:
    types_by_name: dict[str, ArgumentType] = {}
    for domain in (domain for domain in domains if domain.declared_type):
        _add_domain(
            types_by_name.setdefault(
                domain.declared_type, ArgumentType(set(), name=domain.declared_type)
            ),
            domain,
        )
    closed_types = [*types_by_name.values()] if background.examples.types else []
    types = [] if closed_types else [*types_by_name.values()]
    undeclared_domains = sorted(
        (other_domain for other_domain in domains if not other_domain.declared_type),
        key=lambda domain: -len(domain.term_ids),
    )
    for domain in undeclared_domains:
        compatible_types = [
            argument_type
            for argument_type in types
            if _is_compatible(domain, argument_type, background)
        ]
        if not compatible_types:
            compatible_types = [ArgumentType(set())]
            types.append(compatible_types[0])
        for other_type in compatible_types[1:]:
            if domain.is_numeric or other_type.name:
                other_type.domains.append(domain)
            else:
                compatible_types[0].term_ids |= other_type.term_ids
                compatible_types[0].domains += other_type.domains
                types.remove(other_type)
        _add_domain(compatible_types[0], domain)
    for domain in (domain for domain in undeclared_domains if domain.is_integer):
        _attach_integer_domain(domain, types, background)
    return closed_types + types


def _add_domain(argument_type: ArgumentType, domain: ArgumentDomain) -> None:
    argument_type.term_ids |= domain.term_ids
    argument_type.domains.append(domain)


def _is_compatible(
    domain: ArgumentDomain, argument_type: ArgumentType, background: BackgroundIndex
) -> bool:
    shared_ids = domain.term_ids & argument_type.term_ids
    if _are_letter_codes(domain, argument_type, background):
        return len(shared_ids) >= MIN_SHARED_CODE_FRACTION * len(argument_type.term_ids)
    if not domain.is_numeric:
        symbol_count = np.isnan(background.numeric_values[list(shared_ids)]).sum()
        return symbol_count >= MIN_SHARED_SYMBOL_FRACTION * min(
            len(domain.term_ids), len(argument_type.term_ids)
        )
    if len(shared_ids) < MIN_SHARED_NUMBER_FRACTION * len(domain.term_ids):
        return False
    is_in_range = (
        background.numeric_values[list(argument_type.term_ids)]
        <= background.numeric_values[list(shared_ids)].max()
    )
    if is_in_range.mean() >= MIN_RANGE_COVERAGE:
        return True
    return not argument_type.domains[0].is_numeric and len(shared_ids) > MAX_ENUMERATION_SIZE


def _are_letter_codes(
    domain: ArgumentDomain, argument_type: ArgumentType, background: BackgroundIndex
) -> bool:
    """Return whether `domain` holds single letters, and it and the type are only categories."""
    are_categorical = all(
        other_domain.is_categorical and other_domain.position > other_domain.relation.is_local
        for other_domain in (domain, *argument_type.domains)
    )
    return (
        are_categorical
        and not domain.is_numeric
        and all(len(str(background.terms[term_id])) == 1 for term_id in domain.term_ids)
    )


def _attach_integer_domain(
    domain: ArgumentDomain, types: list[ArgumentType], background: BackgroundIndex
) -> None:
    """Add `domain` to overlapping integer types if it could otherwise not be joined.

    This applies to arithmetic relations such as `succ`, unary predicates and the target.
    """
    other_types = [
        argument_type
        for argument_type in types
        if domain not in argument_type.domains and argument_type.domains[0].is_integer
    ]
    if _is_arithmetic_relation(domain.relation, background):
        matching_types = [
            argument_type
            for argument_type in other_types
            if 2 * len(argument_type.term_ids & domain.term_ids) > len(argument_type.term_ids)
        ]
    elif domain.relation is background.target_relation or domain.relation.predicate[1] == 1:
        same_type_domains = (
            other_domain
            for argument_type in types
            if domain in argument_type.domains
            for other_domain in argument_type.domains
        )
        is_isolated = all(
            other_domain.relation is domain.relation or other_domain.relation.predicate[1] == 1
            for other_domain in same_type_domains
        )
        matching_types = [
            other_type
            for other_type in other_types
            if is_isolated and 2 * len(other_type.term_ids & domain.term_ids) > len(domain.term_ids)
        ]
    else:
        matching_types = []
    for argument_type in matching_types:
        argument_type.domains.append(domain)


def _is_arithmetic_relation(relation: BackgroundRelation, background: BackgroundIndex) -> bool:
    """Return whether `relation` is a constant step, like `succ`, or a total order on numbers."""
    if len(relation.columns) != 2 or relation is background.target_relation:
        return False
    differences = (
        background.numeric_values[relation.columns[1]]
        - background.numeric_values[relation.columns[0]]
    )
    distinct_count = len(np.unique(relation.columns))
    is_monotonic = (differences >= 0).all() or (differences <= 0).all()
    relates_all_pairs = 2 * len(differences) >= distinct_count * (distinct_count - 1)
    has_constant_step = differences[0] != 0 and (differences == differences[0]).all()
    is_chain = len(differences) == distinct_count - 1
    return bool((is_monotonic and relates_all_pairs) or (has_constant_step and is_chain))


def _update_argument_profiles(
    argument_type: ArgumentType, type_bit: int, background: BackgroundIndex
) -> None:
    """Add `type_bit` to each argument of the type, and record which tests the argument allows."""
    term_ids = list(argument_type.term_ids)
    is_date = bool(
        (
            np.isfinite(background.ordered_values[term_ids])
            & np.isnan(background.numeric_values[term_ids])
        ).all()
    )
    is_identifier = _is_identifier_type(
        argument_type, argument_type.domains[0].is_numeric or is_date, background
    )
    is_local = is_identifier and any(domain.relation.is_local for domain in argument_type.domains)
    type_name = (
        _normalize_name(argument_type.name)
        if argument_type.name
        else _infer_type_name(argument_type, background)
    )
    if background.examples.types and argument_type.name:
        type_name = re.sub(r"(?<=\w[^sui])s$", "", type_name)  # the singular of a table's name
    for domain in argument_type.domains:
        argument = domain.argument
        is_target = domain.relation is background.target_relation
        if not argument.type_mask:
            is_small_subset = (
                domain.is_numeric
                and not domain.declared_type
                and 2 * len(domain.term_ids) < len(argument_type.term_ids)
            )
            argument.is_identifier = is_identifier and (domain.is_subject or not is_small_subset)
            argument.is_identifier |= is_target and not background.examples.has_boolean_labels
            argument.is_numeric = domain.is_numeric and not argument.is_identifier
            argument.is_date = is_date
            argument.is_identifier &= is_local or not domain.is_categorical
            argument.allows_constants = not (is_local and argument.is_identifier)
            argument.allows_constants &= (
                domain.is_categorical if is_date else domain.is_integer or not domain.is_numeric
            )
            is_measurement = (
                argument.is_ordered and not argument_type.name and domain.relation.predicate[1] > 1
            )
            if not is_measurement:
                argument.type_name = type_name
            else:
                argument.type_name = "n" if is_target else _format_argument_name(domain)
        argument.type_mask |= type_bit


def _is_identifier_type(
    argument_type: ArgumentType, is_ordered: bool, background: BackgroundIndex
) -> bool:
    """Return whether the type's values identify objects, as opposed to quantities or categories."""
    subject_relations = (
        other_domain.relation
        for other_domain in argument_type.domains
        if other_domain.is_subject and other_domain.relation is not background.target_relation
    )
    local_relations = [
        domain.relation for domain in argument_type.domains if domain.relation.is_local
    ]
    has_high_cardinality = (
        len(argument_type.term_ids) > IDENTIFIER_CARDINALITY_THRESHOLD
        and len(argument_type.domains) > 1
        and not is_ordered
    )
    is_table_key = bool(background.examples.types and argument_type.name)
    has_local_property = len(local_relations) > 1 and any(
        relation.predicate[1] == 1 and relation is not background.target_relation
        for relation in local_relations
    )
    return (
        has_high_cardinality
        or is_table_key
        or any(not _is_arithmetic_relation(relation, background) for relation in subject_relations)
        or has_local_property
        or _is_example_id_type(argument_type, background)
    )


def _is_example_id_type(argument_type: ArgumentType, background: BackgroundIndex) -> bool:
    """Return whether the type is an integer argument of the target, used only in unary facts.

    Such identifiers are often sorted by class, so a threshold on them would fit but not generalize.
    """
    background_relations = [
        domain.relation
        for domain in argument_type.domains
        if domain.relation is not background.target_relation
    ]
    are_unary = all(
        len(relation.columns) == 1 and not relation.is_computed for relation in background_relations
    )
    is_shared_with_target = 0 < len(background_relations) < len(argument_type.domains)
    return (
        is_shared_with_target
        and are_unary
        and argument_type.domains[0].is_integer
        and argument_type.name not in NUMERIC_TYPE_NAMES
    )


def _infer_type_name(argument_type: ArgumentType, background: BackgroundIndex) -> str:
    """Name the type after a unary predicate, its constants' prefix or its relations' names."""
    domains = [
        domain
        for domain in argument_type.domains
        if domain.relation is not background.target_relation
    ]
    for domain in domains:
        is_unary = len(domain.relation.columns) == 1
        if is_unary and len(domain.term_ids) >= MIN_TYPE_PREDICATE_COVERAGE * len(
            argument_type.term_ids
        ):
            return _normalize_name(domain.relation.name)
    terms = (
        str(background.terms[term_id])
        for term_id in sorted(argument_type.term_ids)[:PREFIX_SAMPLE_SIZE]
    )
    prefix, count = Counter(re.split(r"[\W\d_]", term)[0] for term in terms).most_common(1)[0]
    sample_size = min(PREFIX_SAMPLE_SIZE, len(argument_type.term_ids))
    prefix = _normalize_name(prefix) if count > MIN_PREFIX_FRACTION * sample_size > 1 else "x"
    relation_counts = Counter(domain.relation for domain in domains)
    domains = [
        other_domain
        for other_domain in domains
        if relation_counts[other_domain.relation] == 1 and other_domain.relation.predicate[1] > 1
    ]
    if (
        len(prefix) >= MIN_PREFIX_LENGTH
        or not domains
        or any(
            other_domain.relation is background.target_relation
            for other_domain in argument_type.domains
        )
    ):
        return prefix
    word_counts = Counter(
        word
        for other_domain in domains
        if not other_domain.is_subject
        for word in _normalize_name(other_domain.relation.name).split("_")
    )
    word, count = max(
        word_counts.items(), key=lambda pair: (pair[1], len(pair[0])), default=("", 0)
    )
    if count >= MIN_WORD_FREQUENCY and word.isalpha():
        return word
    object_domains = [
        other_domain
        for other_domain in domains
        if not other_domain.is_subject and other_domain.relation.predicate[1] == 2
    ]
    domain = max([*object_domains, *domains], key=lambda domain: len(domain.term_ids))
    is_unique = len(domain.term_ids) == domain.relation.columns.shape[1]
    return _normalize_name(domain.relation.name) if is_unique else _format_argument_name(domain)


def _format_argument_name(domain: ArgumentDomain) -> str:
    name, arity = domain.relation.predicate
    return (
        _normalize_name(name)
        if arity <= 2
        else f"{_normalize_name(name)}_{domain.position + 1 - domain.relation.is_local}"
    )


def _normalize_name(name: str) -> str:
    word = re.sub(r"^(has|is|my)_", "", re.sub(r"\W+", "_", name.lower()).strip("_"))
    return word if re.match("[a-z]", word) else "x"
