"""The examples as a specification of a program: its inputs and its expected outputs."""

from collections.abc import Sequence
from functools import cached_property
from random import Random
from typing import NamedTuple

from symml.engine.storage.relations import IdRow
from symml.learners.relational.synthesis.directions import FunctionLibrary
from symml.learners.relational.synthesis.expressions import (
    TRUE_EXPRESSION,
    Expression,
    ExpressionPool,
    build_variable,
)
from symml.learners.relational.synthesis.functions import BOOLEAN_TYPE, TRUE, Row
from symml.learners.relational.synthesis.values import ValueType
from symml.learners.relational.synthesis.work import WorkBudget

MAX_RECURSIVE_CALLS = 2  # in one clause
EXAMPLE_PROBE_COUNT, SMALL_PROBE_COUNT, SMALL_VALUE_COUNT = 7, 4, 4


class Example(NamedTuple):
    inputs: Row
    output: int
    is_positive: bool


class Specification:
    """The examples, smallest first, split into inputs and the argument at `output_position`.

    If that is None, the program only tests its arguments, and every output is `TRUE`. A clause's
    variables are the inputs, followed by the result of each recursive call.
    """

    def __init__(
        self,
        library: FunctionLibrary,
        work: WorkBudget,
        labelled_rows: Sequence[tuple[IdRow, bool]],
        output_position: int | None,
    ) -> None:
        self.library, self.work, self.output_position = library, work, output_position
        types = library.domain.argument_types
        input_positions = [index for index in range(len(types)) if index != output_position]
        self.output_type = BOOLEAN_TYPE if output_position is None else types[output_position]
        self.inputs = [build_variable(k, types[index]) for k, index in enumerate(input_positions)]
        self.results = [
            build_variable(len(self.inputs) + k, self.output_type)
            for k in range(MAX_RECURSIVE_CALLS)
        ]
        examples = (
            Example(
                tuple(row[index] for index in input_positions),
                TRUE if output_position is None else row[output_position],
                is_positive,
            )
            for row, is_positive in labelled_rows
        )
        self.examples = sorted(dict.fromkeys(examples), key=self._measure_example)
        self.positives = [example for example in self.examples if example.is_positive]
        self.negatives = [example for example in self.examples if not example.is_positive]
        self._pools: dict[int, ExpressionPool] = {}

    @property
    def is_functional(self) -> bool:
        """Whether there is an output, and no two positives have the same inputs."""
        distinct_inputs = {example.inputs for example in self.positives}
        return self.output_position is not None and len(distinct_inputs) == len(self.positives)

    def get_pool(self, call_count: int = 0) -> ExpressionPool:
        """Return the expressions over the inputs and the results of `call_count` calls."""
        if self.output_position is None:
            call_count = 0
        if call_count not in self._pools:
            variables = [*self.inputs, *self.results[:call_count]]
            parent = self.get_pool() if call_count else None
            self._pools[call_count] = ExpressionPool(
                self.library, self.work, variables, self.probe_rows, parent
            )
        return self._pools[call_count]

    def list_outputs(self, call_count: int, cost: int) -> list[Expression]:
        """Return the expressions of `cost` literals for a clause with `call_count` calls."""
        if self.output_position is None:
            return [] if cost else [TRUE_EXPRESSION]
        return self.get_pool(call_count).list_expressions(self.output_type, cost)

    @cached_property
    def probe_rows(self) -> list[Row]:
        """Values of the variables: the inputs of some examples, and some of the smallest values."""
        rng, samples = Random(0), self.library.domain.samples
        variable_types = [variable.type for variable in (*self.inputs, *self.results)]

        def draw_values(types: Sequence[ValueType], sample_count: int | None = None) -> Row:
            return tuple(rng.choice(samples.get(item, [TRUE])[:sample_count]) for item in types)

        stride = max(1, len(self.positives) // EXAMPLE_PROBE_COUNT)
        rows = [
            example.inputs + draw_values(variable_types[len(self.inputs) :])
            for example in self.positives[::stride][:EXAMPLE_PROBE_COUNT]
        ]
        rows += [draw_values(variable_types, SMALL_VALUE_COUNT) for _ in range(SMALL_PROBE_COUNT)]
        return [*rows, draw_values(variable_types), draw_values(variable_types, 1)]

    def _measure_example(self, example: Example) -> tuple[float, ...]:
        measures = map(self.library.domain.measure_value, example.inputs)  # type: ignore[arg-type]
        return tuple(map(sum, zip(*measures, strict=True)))
