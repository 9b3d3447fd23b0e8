"""Conversion between a block's probability rows and arrays whose last axis sums to 1."""

from collections.abc import Collection, Iterator, Sequence
from itertools import product
from math import isnan, prod

import numpy as np
lazy from numpy.typing import ArrayLike

from symml.errors import LimitError, ModelError, Span
from symml.logic.blocks.probability import format_distribution_head
from symml.logic.distributions import Distribution, ProbabilityBlock, RandomVariable
from symml.logic.schema import format_category
from symml.logic.terms import Constant
from symml.models.random_variables import Variable, suggest_choices

SUM_TOLERANCE = 2e-4
MAX_TABLE_SIZE = 2**24
MAX_PARENT_COUNT = 30
MAX_STATE_COLUMNS = 20
NORMAL_PARAMETERS = ("mean", "deviation")


class BlockDeclarations:
    """The variables that a block declares, its target, and the probability rows of each."""

    def __init__(self, block: ProbabilityBlock, allowed_types: Sequence[str]) -> None:
        self.block, self.target = block, ""
        self.variables: dict[str, Variable] = {}
        self.spans: dict[str, Span | None] = {}
        self.rows: dict[str, list[Distribution]] = {}
        for item in block.items:
            if isinstance(item, RandomVariable):
                self._declare_variable(item, allowed_types)
            else:
                self.rows.setdefault(item.variable, []).append(item)

    def _declare_variable(self, item: RandomVariable, allowed_types: Sequence[str]) -> None:
        if item.name in self.variables or (item.is_target and self.target):
            duplicate_name = item.name if item.name in self.variables else "`predicts`"
            raise ModelError(f"{duplicate_name} is declared twice", item.span, "remove one")
        self.variables[item.name] = Variable.from_declaration(item, allowed_types)
        self.spans[item.name] = item.span
        if item.is_target:
            self.target = item.name

    def validate_heads(self, variable_names: Collection[str]) -> None:
        for name, rows in self.rows.items():
            if name not in variable_names:
                raise ModelError(
                    f"there is no variable {name}",
                    rows[0].span,
                    suggest_choices(name, variable_names),
                )

    def find_parents(self, name: str) -> list[Variable]:
        """Return the variables that the rows of `name` condition on, in order of first mention."""
        span_by_parent = {
            parent: row.span for row in self.rows.get(name, ()) for parent, _ in row.parent_states
        }
        for parent, span in span_by_parent.items():
            if parent not in self.variables:
                fix = suggest_choices(parent, self.variables)
                raise ModelError(f"there is no variable {parent}", span, fix)
        return [self.variables[parent] for parent in span_by_parent]

    def build_table(
        self, child: Variable, parents: Sequence[Variable], must_sum_to_one: bool = True
    ) -> np.ndarray:
        """Build the table of `child`. Each row sets the parent states that no earlier row did."""
        rows = self.rows.get(child.name, [])
        span = rows[0].span if rows else self.spans.get(child.name, self.block.span)
        table = np.full(compute_table_shape(child, parents, span), np.nan)
        for row in rows:
            subtable = table[_build_row_index(row, parents)]
            is_unset = np.isnan(subtable[..., 0])
            if not is_unset.any():
                head = format_distribution_head(row.variable, row.parent_states)
                cause = f"earlier rows already give {head}"
                raise ModelError(cause, row.span, "remove this row, or move it above them")
            subtable[is_unset] = _read_row_values(row, child, must_sum_to_one)
        unset_states = np.argwhere(np.isnan(table[..., 0]))
        if len(unset_states):
            head = _format_head(child, parents, unset_states[0])
            raise ModelError(f"{head} is not given", span, f"add `{head} = [...].`")
        return table

    def build_normal_table(self, name: str, parents: Sequence[Variable]) -> np.ndarray:
        """Build the table of a normal variable, whose last axis has `NORMAL_PARAMETERS`."""
        table = self.build_table(Variable(name, NORMAL_PARAMETERS), parents, must_sum_to_one=False)
        if not (table[..., 1] > 0).all():
            cause = f"{name} needs a deviation above 0 in every {parents[-1].name}"
            raise ModelError(cause, self.rows[name][0].span)
        return table


def compute_table_shape(
    child: Variable, parents: Sequence[Variable], span: Span | None = None
) -> list[int]:
    shape = [len(variable.states) for variable in (*parents, child)]
    if prod(shape) > MAX_TABLE_SIZE or len(parents) > MAX_PARENT_COUNT:
        cause = (
            f"{child.name} has over {MAX_PARENT_COUNT} parents or {MAX_TABLE_SIZE:,} probabilities"
        )
        raise LimitError(cause, span, "give it fewer parents, or fewer states")
    return shape


def _build_row_index(row: Distribution, parents: Sequence[Variable]) -> tuple[int | slice, ...]:
    conditions = dict(row.parent_states)
    index: list[int | slice] = []
    if len(conditions) < len(row.parent_states):
        raise ModelError("this row names a variable twice", row.span, "remove one")
    for parent in parents:
        state = format_category(conditions.pop(parent.name)) if parent.name in conditions else None
        if state is not None and state not in parent.state_indices:
            raise parent.build_state_error(state, ModelError, row.span)
        index.append(slice(None) if state is None else parent.state_indices[state])
    if conditions:
        name = next(iter(conditions))
        parent_names = " and ".join(parent.name for parent in parents) or "nothing"
        fix = f"it can depend on {parent_names}"
        raise ModelError(f"{row.variable} cannot depend on {name} here", row.span, fix)
    return tuple(index)


def _read_row_values(row: Distribution, child: Variable, must_sum_to_one: bool) -> np.ndarray:
    probabilities = np.full(len(child.states), np.nan)
    for state, probability in row.probabilities:
        text = format_category(state)
        state_index = child.state_indices.get(text)
        if state_index is None:
            raise child.build_state_error(text, ModelError, row.span)
        is_repeated = not isnan(probabilities[state_index])
        if is_repeated or not np.isfinite(float(probability)):
            raise ModelError(f"{text} must have one finite number in this row", row.span)
        probabilities[state_index] = probability
    probabilities[np.isnan(probabilities)] = 0
    if must_sum_to_one and _find_invalid_rows(probabilities):
        raise _build_row_error(
            format_distribution_head(row.variable, row.parent_states), probabilities, row.span
        )
    return probabilities


def validate_table(values: ArrayLike, child: Variable, parents: Sequence[Variable]) -> np.ndarray:
    """Return a read-only copy of `values`, or raise ModelError if it is not a valid table.

    `values` has one axis per parent, or one row per combination of parent states.
    """
    shape = compute_table_shape(child, parents)
    try:
        table = np.array(values, dtype=float, order="C")
    except ValueError, TypeError:
        raise ModelError(f"the table of {child.name} is not an array of numbers") from None
    if table.shape not in (tuple(shape), (prod(shape[:-1]), shape[-1])):
        axes = ", ".join(variable.name for variable in (*parents, child))
        fix = f"give it the shape {tuple(shape)}, for {axes}"
        raise ModelError(f"the table of {child.name} has the shape {table.shape}", fix=fix)
    table = table.reshape(shape)
    invalid_states = np.argwhere(_find_invalid_rows(table))
    if len(invalid_states):
        parent_states = invalid_states[0]
        raise _build_row_error(
            _format_head(child, parents, parent_states), table[tuple(parent_states)], None
        )
    table.flags.writeable = False
    return table


def _find_invalid_rows(table: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):
        return ~(abs(table.sum(axis=-1) - 1) <= SUM_TOLERANCE) | (table < 0).any(axis=-1)


def _build_row_error(head: str, probabilities: np.ndarray, span: Span | None) -> ModelError:
    if (probabilities < 0).any():
        return ModelError(f"{head} has a negative probability", span, "give numbers from 0 to 1")
    fix = "make it sum to 1; a .kb file can give a fraction exactly, as 1/3"
    return ModelError(f"{head} sums to {sum(probabilities.tolist()):.6g}", span, fix)


def _format_head(child: Variable, parents: Sequence[Variable], parent_states: np.ndarray) -> str:
    conditions = zip(parents, parent_states, strict=True)
    return format_distribution_head(
        child.name, tuple((parent.name, parent.labels[k]) for parent, k in conditions)
    )


def normalize_counts(counts: np.ndarray) -> np.ndarray:
    """Normalize `counts` along the last axis. A row of zeros becomes uniform."""
    totals = counts.sum(axis=-1, keepdims=True)
    return np.divide(counts, totals, np.full(counts.shape, 1 / counts.shape[-1]), where=totals > 0)


def _iter_rows(
    parents: Sequence[Variable], table: np.ndarray
) -> Iterator[tuple[tuple[Constant, ...], list[float]]]:
    configurations = product(*(parent.labels for parent in parents))
    return zip(configurations, table.reshape(-1, table.shape[-1]).tolist(), strict=True)


def iter_distributions(
    child: Variable, parents: Sequence[Variable], table: np.ndarray, include_zeros: bool = False
) -> Iterator[Distribution]:
    """Yield the rows of `table` as statements, omitting zero entries unless `include_zeros`."""
    for parent_states, probabilities in _iter_rows(parents, table):
        conditions = tuple(zip((parent.name for parent in parents), parent_states, strict=True))
        entries = tuple(
            pair
            for pair in zip(child.labels, probabilities, strict=True)
            if pair[1] or include_zeros
        )
        yield Distribution(child.name, conditions, entries)


def format_table(
    child: Variable, parents: Sequence[Variable], table: np.ndarray
) -> tuple[str, list[str], list[list[object]]]:
    """Return a title, header and rows. Above `MAX_STATE_COLUMNS`, each state gets its own row."""
    names = [parent.name for parent in parents]
    title = f"p({child.name} | {', '.join(names)})" if names else f"p({child.name})"
    rows = _iter_rows(parents, table)
    if len(child.states) <= MAX_STATE_COLUMNS:
        return (
            title,
            [*names, *child.states],
            [[*parent_states, *probabilities] for parent_states, probabilities in rows],
        )
    cells: list[list[object]] = [
        [*parent_states, *pair]
        for parent_states, probabilities in rows
        for pair in zip(child.states, probabilities, strict=True)
        if pair[1]
    ]
    return title, [*names, child.name, "probability"], cells
