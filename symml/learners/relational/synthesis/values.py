"""The types, sizes and samples of the values in the examples. A value is an engine's term id."""

from collections.abc import Iterable, Sequence
from functools import reduce
from typing import NamedTuple

from symml.engine.symbol_table import SymbolTable
from symml.logic.dependency_graph import find_reachable
from symml.logic.terms import CONS, Var

# Kinds of item. The empty list has UNKNOWN items, and a symbol or a compound term is a TERM.
UNKNOWN, NUMBER, TERM, MIXED = "unknown", "number", "term", "any"
SMALL_NUMBERS = (0, 1, 2, 3)  # always among the samples
MAX_OUTPUTS, RETAINED_OUTPUT_COUNT = 100, 10  # see `prune_outputs`
# A computed value is discarded if it exceeds the largest one in the examples by this factor.
MAX_SIZE_FACTOR, MAX_MAGNITUDE_FACTOR, MIN_MAGNITUDE_LIMIT = 3, 100, 10_000


class ValueType(NamedTuple):
    """Items of `kind`, nested in `list_depth` levels of list."""

    kind: str
    list_depth: int = 0

    def __str__(self) -> str:
        return "list(" * self.list_depth + self.kind + ")" * self.list_depth


NUMBER_TYPE, TERM_TYPE = ValueType(NUMBER), ValueType(TERM)


def join_types(left: ValueType, right: ValueType) -> ValueType:
    """Return the most specific type that includes both."""
    for specific, general in ((left, right), (right, left)):
        if specific == general or (
            specific.kind == UNKNOWN and specific.list_depth <= general.list_depth
        ):
            return general
    return ValueType(MIXED, min(left.list_depth, right.list_depth))


class ValueProfile(NamedTuple):
    """`size` counts a value's compound terms, and `magnitude` is its largest absolute number."""

    type: ValueType
    size: int = 0
    magnitude: float = 0
    is_ground: bool = True


class ValueProfiles(dict[int, ValueProfile]):
    """The profile of each value, computed on first access."""

    def __init__(self, symbols: SymbolTable) -> None:
        self.symbols = symbols

    def __missing__(self, value: int) -> ValueProfile:
        pending = [value]
        while pending:
            if new_parts := [part for part in self.get_parts(pending[-1]) if part not in self]:
                pending += new_parts
            else:
                part = pending.pop()
                self[part] = self._compute_profile(part)
        return self[value]

    def get_parts(self, value: int) -> Sequence[int]:
        cell = self.symbols.values[value]
        return cell[1:] if type(cell) is tuple else ()

    def _compute_profile(self, value: int) -> ValueProfile:
        cell = self.symbols.values[value]
        if isinstance(cell, int | float):
            return ValueProfile(NUMBER_TYPE, magnitude=abs(cell))
        if value == self.symbols.nil:
            return ValueProfile(ValueType(UNKNOWN, 1))
        if not (parts := [self[part] for part in self.get_parts(value)]):
            return ValueProfile(TERM_TYPE, is_ground=not isinstance(cell, Var))
        types, sizes, magnitudes, are_ground = zip(*parts, strict=True)
        value_type = TERM_TYPE
        if cell[0] == CONS:
            value_type = join_types(ValueType(types[0].kind, types[0].list_depth + 1), types[-1])
        return ValueProfile(value_type, 1 + sum(sizes), max(magnitudes), all(are_ground))


class ValueDomain:
    """The types that a program may compute with, and `samples` of each, smallest first."""

    def __init__(self, symbols: SymbolTable, rows: Sequence[tuple[int, ...]]) -> None:
        self.profiles = profiles = ValueProfiles(symbols)
        roots = [*(value for row in rows for value in row)]
        roots += map(symbols.intern_constant, SMALL_NUMBERS)
        values = sorted(find_reachable(roots, profiles.get_parts), key=self.measure_value)
        self._example_values = set(values)
        self.argument_types = [self.infer_type(column) for column in zip(*rows, strict=True)]
        item_types = (
            ValueType(kind, depth)
            for kind, list_depth in self.argument_types
            for depth in range(list_depth)
        )
        self.samples = {
            value_type: samples
            for value_type in (*self.argument_types, *item_types, NUMBER_TYPE, TERM_TYPE)
            if (samples := [value for value in values if self.has_type(value, value_type)])
        }
        self._max_size = MAX_SIZE_FACTOR * (1 + profiles[values[-1]].size)
        self._max_magnitude = max(
            MIN_MAGNITUDE_LIMIT,
            MAX_MAGNITUDE_FACTOR * max(profiles[value].magnitude for value in values),
        )

    def infer_type(self, values: Iterable[int]) -> ValueType:
        return reduce(join_types, (self.profiles[value].type for value in values))

    def has_type(self, value: int, value_type: ValueType) -> bool:
        return join_types(self.profiles[value].type, value_type) == value_type

    def list_matching_types(self, values: Sequence[int]) -> list[ValueType]:
        """Return the types that include all of `values`: several if those are empty lists."""
        inferred_type = self.infer_type(values)
        if inferred_type in self.samples:
            return [inferred_type]
        return [item for item in self.samples if join_types(inferred_type, item) == item]

    def measure_value(self, value: int) -> tuple[int, float]:
        profile = self.profiles[value]
        return profile.size, profile.magnitude

    def prune_outputs[T](self, outputs: dict[int, T]) -> dict[int, T]:
        """Return the first few of `outputs`, and those that are parts of the examples.

        Two unguarded recursive clauses can double the outputs at each level. The result of a
        recursive call is usually a part of the final one, such as its tail.
        """
        if len(outputs) <= MAX_OUTPUTS:
            return outputs
        return {
            value: item
            for index, (value, item) in enumerate(outputs.items())
            if index < RETAINED_OUTPUT_COUNT or value in self._example_values
        }

    def is_within_limits(self, value: int) -> bool:
        """Return whether `value` is ground and not much larger than the examples' values."""
        _, size, magnitude, is_ground = self.profiles[value]
        return is_ground and size <= self._max_size and magnitude <= self._max_magnitude
