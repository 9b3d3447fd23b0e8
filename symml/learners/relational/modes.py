"""Modes: which arguments of a relation must be bound in a call, declared or inferred."""

from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import combinations
from operator import or_

import numpy as np

from symml.errors import ModelError, suggest_name
from symml.learners.relational.argument_types import assign_argument_types
from symml.learners.relational.background import BackgroundIndex
from symml.learners.relational.declarations import collect_mode_directives
from symml.learners.relational.relation import BackgroundRelation
from symml.logic.clauses import Predicate
from symml.logic.syntax.literals import format_symbol
from symml.logic.terms import Struct, Term
from symml.progress import log_note

MAX_INPUT_ARGUMENTS = 3  # of an inferred mode, since the modes grow exponentially with it


def assign_modes(background: BackgroundIndex, mode_strings: Sequence[str] = ()) -> None:
    """Set each relation's `arguments` and `modes`. If any is declared, remove the undeclared."""
    declared_modes = _group_declared_modes(background, mode_strings)
    if declared_modes.keys() - {background.target_relation.predicate}:
        background.relations = [
            candidate_relation
            for candidate_relation in background.relations
            if candidate_relation.predicate in declared_modes
        ]
    type_names = {
        predicate: [_parse_mode_argument(arg)[1] for arg in modes[0].args]
        for predicate, modes in declared_modes.items()
    }
    assign_argument_types(background, {**background.examples.types, **type_names})
    for relation in background.relations:
        if relation.predicate in declared_modes:
            _apply_declared_modes(relation, declared_modes[relation.predicate])
        else:
            relation.modes = list(infer_modes(relation, background))
    if background.target_relation.is_local:
        _restrict_local_modes(background)


def format_modes(background: BackgroundIndex) -> list[str]:
    """Return the modes in use, in Aleph's notation: + is input, - is output, # is a constant."""
    mode_strings = [
        _format_mode(
            background.target_relation, tuple(range(len(background.target_relation.columns)))
        )
    ]
    for relation in background.relations:
        minimal_modes = [
            input_positions
            for input_positions in relation.modes
            if not any(set(other_mode) < set(input_positions) for other_mode in relation.modes)
        ]
        preferred_modes = [
            input_positions
            for input_positions in minimal_modes
            if all(
                not relation.arguments[position].allows_constants
                or relation.arguments[position].is_identifier
                for position in input_positions
            )
        ]
        mode_strings += [_format_mode(relation, mode) for mode in preferred_modes or minimal_modes]
    return mode_strings


def _format_mode(relation: BackgroundRelation, mode: tuple[int, ...]) -> str:
    args = []
    for position, argument in enumerate(relation.arguments):
        if position in mode:
            sign = "+"
        elif argument.allows_constants and not argument.is_identifier:
            sign = "#"
        else:
            sign = "-"
        args.append(sign + argument.type_name)
    return f"{format_symbol(relation.name)}({', '.join(args[relation.is_local :])})"


def _group_declared_modes(
    background: BackgroundIndex, mode_strings: Sequence[str]
) -> dict[Predicate, list[Struct]]:
    declared_modes: dict[Predicate, list[Struct]] = {}
    for _, mode in collect_mode_directives(background.examples, mode_strings):
        declared_modes.setdefault((mode.name, len(mode.args)), []).append(mode)
    indicators = {
        relation.predicate: "{}/{}".format(*relation.predicate)
        for relation in (*background.relations, background.target_relation)
    }
    for name, arity in sorted(declared_modes.keys() - indicators.keys()):
        if mode_strings:
            fix = suggest_name(f"{name}/{arity}", indicators.values())
            raise ModelError(f"modes names {name}/{arity}, which has no facts", fix=fix)
        log_note(f"{name}/{arity} has a mode but no facts")
    return declared_modes


def _parse_mode_argument(term: Term) -> tuple[str, str]:
    """Return the sign and type of `term`. Anything but `+type` or `-type` is a constant."""
    if isinstance(term, Struct) and term.name in ("+", "-", "#") and len(term.args) == 1:
        return term.name, str(term.args[0])
    return "#", ""


def _apply_declared_modes(relation: BackgroundRelation, modes: list[Struct]) -> None:
    """Set `relation.modes`. Each declared mode also allows a call with its outputs bound."""
    observation_signs = ["+"] if relation.is_local else []
    signs_by_mode = [
        observation_signs + [_parse_mode_argument(arg)[0] for arg in mode.args] for mode in modes
    ]
    for position, argument in enumerate(relation.arguments):
        used_signs = {mode_signs[position] for mode_signs in signs_by_mode}
        argument.allows_constants = "#" in used_signs
        if used_signs == {"#"}:
            argument.type_mask = 0
    for mode_signs in signs_by_mode:
        input_positions = tuple(position for position, sign in enumerate(mode_signs) if sign == "+")
        variable_positions = tuple(
            position for position, sign in enumerate(mode_signs) if sign != "#"
        )
        relation.modes += [
            positions
            for positions in dict.fromkeys([input_positions, variable_positions])
            if positions and positions not in relation.modes
        ]


def infer_modes(
    relation: BackgroundRelation, background: BackgroundIndex
) -> Iterator[tuple[int, ...]]:
    """Yield each tuple of input positions, omitting partial ones that extend a candidate key.

    For a local relation, the inputs always include the observation, and its name if an argument.
    """
    positions = range(len(relation.columns))
    required_positions: tuple[int, ...] = ()
    if relation.is_local:
        required_positions = (0,)
        observation_names = np.zeros(len(background.term_ids), np.int32)
        observation_names[background.target_relation.columns[0]] = (
            background.target_relation.columns[1]
        )
        required_positions += tuple(
            position
            for position in positions
            if (relation.columns[position] == observation_names[relation.columns[0]]).all()
        )[:1]
    optional_positions = [position for position in positions if position not in required_positions]
    candidate_keys: list[set[int]] = []
    min_input_count = 0 if required_positions else 1
    max_input_count = min(len(optional_positions), MAX_INPUT_ARGUMENTS)
    for input_count in range(min_input_count, max_input_count + 1):
        for input_positions in combinations(optional_positions, input_count):
            mode = tuple(sorted((*required_positions, *input_positions)))
            if relation.is_computed and 0 not in mode:
                continue
            if len(mode) == len(positions) or not any(key < set(mode) for key in candidate_keys):
                yield mode
                if input_count and relation.get_index(mode).group_sizes.max() == 1:
                    candidate_keys.append(set(mode))


def _restrict_local_modes(background: BackgroundIndex) -> None:
    """Remove the input-free mode of relations whose objects are reachable from the observation."""
    reachable_types = background.target_relation.arguments[1].type_mask
    previous_types = 0
    while reachable_types != previous_types:
        previous_types = reachable_types
        for relation in background.relations:
            identifier_types = [
                argument.type_mask for argument in relation.arguments if argument.is_identifier
            ]
            if relation.is_local and any(
                type_mask & reachable_types for type_mask in identifier_types
            ):
                reachable_types = reduce(or_, identifier_types, reachable_types)
    for relation in background.relations:
        if relation.is_local and any(
            argument.type_mask & reachable_types for argument in relation.arguments
        ):
            relation.modes = [mode for mode in relation.modes if mode != (0,)]
