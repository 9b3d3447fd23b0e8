"""Random variables: their states, their declarations, and how a column's values become states."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from symml.errors import ModelError, QueryError, Span, SymmlError, suggest_name
from symml.logic.distributions import RandomVariable
from symml.logic.schema import (
    BOOLEAN,
    CATEGORY,
    DATE,
    NUMBER,
    Attribute,
    format_category,
    make_attribute_names,
)
from symml.logic.terms import Constant
from symml.models.labels import to_constant
from symml.preparation.binning import format_interval_names

CUT_AT_SUFFIX = " cut at"
HIDDEN = "hidden"  # the type of a categorical variable that no table has a column for
MAX_SUGGESTED_NAMES = 12


def format_state(value: object) -> str:
    """Return the text that identifies the state or symbol `value`."""
    return format_category(value.item() if isinstance(value, np.generic) else value)


def suggest_choices(name: str, choices: Iterable[str]) -> str:
    """Return the fix text for an unknown `name`: the closest of `choices`, or a list of them."""
    choices = list(choices)
    choice_text = ", ".join(choices[:MAX_SUGGESTED_NAMES])
    if len(choices) > MAX_SUGGESTED_NAMES:
        choice_text += ", ..."
    return suggest_name(name, choices) or f"choose from {choice_text}"


def find_name_index(text: str, index_by_name: dict[str, int]) -> int | None:
    """Return the index of `text`, or of its unique case-insensitive match, or None."""
    if text in index_by_name:
        return index_by_name[text]
    matches = [index for name, index in index_by_name.items() if name.casefold() == text.casefold()]
    return matches[0] if len(matches) == 1 else None


@dataclass(frozen=True)
class Variable:
    """A random variable, named after its column. If `is_discretized`, `values` are cut points."""

    name: str
    values: tuple[Hashable, ...] = ()
    kind: str = CATEGORY
    is_discretized: bool = False
    unit: str = ""

    @classmethod
    def from_declaration(
        cls, declaration: RandomVariable, allowed_types: Sequence[str]
    ) -> Variable:
        variable_type = declaration.kind or CATEGORY
        if variable_type not in allowed_types:
            suggestion = suggest_choices(variable_type, allowed_types)
            fix = f"write `{declaration.name}: {{a, b}}.`, or {suggestion}"
            raise ModelError(
                f"`{variable_type}` is not a kind of variable here", declaration.span, fix
            )
        variable = cls(
            declaration.name,
            declaration.values,
            variable_type.removesuffix(CUT_AT_SUFFIX),
            variable_type.endswith(CUT_AT_SUFFIX),
            declaration.unit,
        )
        variable.validate_states(declaration.span)
        return variable

    def validate_states(self, span: Span | None = None) -> None:
        if self.kind in (CATEGORY, BOOLEAN, HIDDEN) and not self.values:
            raise ModelError(f"{self.name} has no states", span, "list them: {yes, no}")
        if self.kind in (NUMBER, DATE):
            try:
                is_ascending = bool(
                    (np.diff(self.numeric_values) > 0).all()
                    and np.isfinite(self.numeric_values).all()
                )
            except ValueError, TypeError, OverflowError:
                is_ascending = False
            if not is_ascending:
                raise ModelError(f"{self.name} must list {self.kind}s in ascending order", span)
        if len(self.state_indices) < len(self.states):
            duplicate = next(
                state for k, state in enumerate(self.states) if self.state_indices[state] != k
            )
            raise ModelError(f"{self.name} lists {duplicate} twice", span, "remove one")

    def to_declaration(self, is_target: bool = False) -> RandomVariable:
        variable_type = "" if self.kind == CATEGORY else self.kind
        if variable_type and self.is_discretized:
            variable_type += CUT_AT_SUFFIX
        values = tuple(map(to_constant, self.values))
        return RandomVariable(self.name, values, variable_type, is_target, unit=self.unit)

    @cached_property
    def numeric_values(self) -> np.ndarray:
        """The `values` of a number or date variable, encoded as in a `Table`."""
        return np.array([*map(Attribute("x", self.kind).encode, self.values)], float)  # type: ignore[arg-type]

    @cached_property
    def labels(self) -> tuple[Constant, ...]:
        """The states as constants of the language."""
        if self.is_discretized or (self.kind in (NUMBER, DATE) and not self.values):
            return format_interval_names(self.numeric_values, Attribute("x", self.kind))
        return tuple(map(to_constant, self.values))

    @cached_property
    def states(self) -> tuple[str, ...]:
        return tuple(map(format_category, self.labels))

    @cached_property
    def state_indices(self) -> dict[str, int]:
        return {state: index for index, state in enumerate(self.states)}

    def find_state_index(self, value: object) -> int:
        """Return the index of the state `value`. A number selects the interval that contains it."""
        text = format_state(value)
        index = find_name_index(text, self.state_indices)
        if index is None and self.is_discretized:
            try:
                index = int(self.encode(np.array([Attribute("x", self.kind).encode(text)]))[0])
            except ValueError, TypeError:
                index = None
        if index is None or index < 0:
            raise self.build_state_error(text, QueryError)
        return index

    def build_state_error(
        self, text: str, error_class: type[SymmlError], span: Span | None = None
    ) -> SymmlError:
        return error_class(
            f"{text} is not a state of {self.name}", span, suggest_choices(text, self.states)
        )

    def encode(self, column: np.ndarray) -> np.ndarray:
        """Return the state index of each value in `column`, or -1 if it is missing or unlisted.

        A number that is not listed takes the nearest state.
        """
        if self.kind not in (NUMBER, DATE):
            return np.where(column < len(self.values), column, -1).astype(np.int32)
        cuts = (
            self.numeric_values
            if self.is_discretized
            else self.numeric_values[:-1] / 2 + self.numeric_values[1:] / 2
        )
        return np.where(np.isnan(column), -1, np.searchsorted(cuts, column)).astype(np.int32)


def build_schema(variables: Sequence[Variable]) -> tuple[Attribute, ...]:
    """Build one attribute for each of `variables` that is not hidden."""
    variables = [variable for variable in variables if variable.kind != HIDDEN]
    schema = []
    for name, variable in zip(
        make_attribute_names(v.name for v in variables), variables, strict=True
    ):
        attribute_type = variable.kind if variable.kind in (NUMBER, DATE) else CATEGORY
        categories = variable.states if variable.kind in (CATEGORY, BOOLEAN) else ()
        label = "" if name == variable.name else variable.name
        schema.append(Attribute(name, attribute_type, categories, label, unit=variable.unit))
    return tuple(schema)
