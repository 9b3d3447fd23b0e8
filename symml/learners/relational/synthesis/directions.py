"""Inference of each predicate's directions and types, by calling it on the examples' values."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import combinations, product
from math import inf
from random import Random

from symml.engine.storage.relations import IdRow
from symml.errors import LimitError, QueryError
from symml.learners.relational.synthesis.calls import Mode, PredicateCaller
from symml.learners.relational.synthesis.functions import Function
from symml.learners.relational.synthesis.primitives import (
    ARITHMETIC_PREDICATES,
    EQUAL,
    POSITIVE,
    STRUCTURAL_PREDICATES,
    load_primitives,
)
from symml.learners.relational.synthesis.values import NUMBER_TYPE, ValueDomain, ValueType
from symml.logic.clauses import Predicate
from symml.progress import log_note

MAX_ARITY = 4
RANDOM_SAMPLE_COUNT, SMALL_SAMPLE_COUNT = 16, 3  # random tuples, and smallest values per argument
MAX_UNARY_TEST_SAMPLES = 200  # a test such as `vowel/1` may hold for few values
MAX_INITIAL_ERRORS = 3  # input types are rejected if this many calls raise before one answers

type Signature = tuple[ValueType, ...]


class UnusableMode(Exception):
    """A mode is not a function for any input types. The message is the reason."""


class FunctionLibrary:
    """The `functions` and `tests` that `predicates` and the primitives provide."""

    def __init__(
        self, caller: PredicateCaller, domain: ValueDomain, predicates: Sequence[Predicate]
    ) -> None:
        self.caller, self.domain = caller, domain
        self._get_samples = cache(self._draw_samples)
        self._by_behavior: dict[tuple, Function] = {}
        self._failure_reason = ""
        self.background_functions: list[Function] = []
        for predicate in predicates:
            self.background_functions += self._infer_or_report(predicate)
        primitives = STRUCTURAL_PREDICATES + (
            [] if self.background_functions else ARITHMETIC_PREDICATES
        )
        # Of equivalent functions the first is used: one with several outputs, or a fast one.
        candidates = sorted(
            self.background_functions,
            key=lambda item: (
                -len(item.mode.outputs),
                not caller.is_unfoldable(item.mode.predicate),
            ),
        )
        candidates += [*self._infer_functions(predicate) for predicate in primitives]
        distinct_functions = list(filter(self._register_behavior, candidates))
        self.functions = [item for item in distinct_functions if item.mode.outputs]
        self.functions.sort(key=self._rank_function)
        self.tests = [item for item in distinct_functions if not item.mode.outputs]
        self.tests += [
            Function(caller, domain, Mode(EQUAL, (0, 1)), (value_type, value_type))
            for value_type in domain.samples
        ]
        self.positive_test = Function(caller, domain, Mode(POSITIVE, (0,)), (NUMBER_TYPE,))
        self.tests.append(self.positive_test)

    def _rank_function(self, function: Function) -> tuple[float, ...]:
        """Return a key that puts constants first, smallest first, as the likeliest base cases."""
        constant = None if function.mode.inputs else function[()]
        return (inf,) if constant is None else self.domain.measure_value(constant)

    def _infer_or_report(self, predicate: Predicate) -> list[Function]:
        self._failure_reason = "no call on the examples' values gives a result of their types"
        if predicate[1] > MAX_ARITY:
            self._failure_reason = f"it has more than {MAX_ARITY} arguments"
        elif functions := self._infer_functions(predicate):
            return functions
        log_note("not using {}/{} in a program: {}".format(*predicate, self._failure_reason))
        return []

    def _infer_functions(self, predicate: Predicate) -> list[Function]:
        """Return a function for each output of each minimal deterministic mode, or else tests.

        Once a mode is found, inverse modes are tried only for a pattern such as `[H | T]`: other
        definitions are slow in reverse, and seldom terminate in Prolog.
        """
        functions: list[Function] = []
        for mode in _list_modes(predicate):
            if functions and not self.caller.is_unfoldable(predicate):
                break
            if not any(set(item.mode.inputs) <= set(mode.inputs) for item in functions):
                functions += self._probe_mode(mode)
        if not any(function.mode.inputs for function in functions):
            functions += self._probe_mode(Mode(predicate, tuple(range(predicate[1]))))
        return functions

    def _probe_mode(self, mode: Mode) -> list[Function]:
        try:
            signatures = product(self.domain.samples, repeat=len(mode.inputs))
            return [*self._iter_functions(mode, signature) for signature in signatures]
        except UnusableMode as error:
            self._failure_reason = str(error)
            return []

    def _iter_functions(self, mode: Mode, signature: Signature) -> Iterator[Function]:
        samples = self._get_samples(signature)
        if mode.outputs or len(signature) > 1:
            answers = self._collect_answers(mode, samples)
        else:
            values = self.domain.samples[signature[0]][:MAX_UNARY_TEST_SAMPLES]
            answers = self._collect_answers(mode, [*samples, *zip(values)])
        if answers and not mode.outputs:
            yield Function(self.caller, self.domain, mode, signature)
        for index, outputs in enumerate(zip(*answers.values(), strict=True)):
            for output_type in self.domain.list_matching_types(outputs):
                function = Function(self.caller, self.domain, mode, signature, output_type, index)
                function.is_steadfast = self._is_steadfast(mode, answers)
                yield function

    def _collect_answers(self, mode: Mode, samples: Sequence[IdRow]) -> dict[IdRow, IdRow]:
        """Return the one answer to each of `samples` that has any, or raise UnusableMode."""
        answers: dict[IdRow, IdRow] = {}
        error_count = 0
        for inputs in samples:
            try:
                rows = self.caller.solve_call(mode, inputs)
            except LimitError as error:
                raise UnusableMode(error.cause) from None
            except QueryError as error:
                self._failure_reason, error_count = error.cause, error_count + 1
                if error_count >= MAX_INITIAL_ERRORS and not answers:
                    break
                continue
            if len(rows) > 1:
                raise UnusableMode("a call has several answers")
            if not all(self.domain.profiles[value].is_ground for row in rows for value in row):
                raise UnusableMode("an output is left unbound")
            answers |= dict.fromkeys([inputs], rows[0]) if rows else {}
        return answers

    def _is_steadfast(self, mode: Mode, answers: dict[IdRow, IdRow]) -> bool:
        """Return False if a call with a wrong output succeeds or raises, as a cut can cause."""
        if self.caller.is_unfoldable(mode.predicate) or len(mode.outputs) > 1:
            return True
        test_mode = Mode(mode.predicate, mode.inputs + mode.outputs)
        (first_output,) = next(iter(answers.values()))
        output_type = self.domain.infer_type(output for (output,) in answers.values())
        wrong_calls = (
            (*inputs, value)
            for inputs, (output,) in answers.items()
            for value in (*inputs, first_output)
            if value != output and self.domain.has_type(value, output_type)
        )
        with suppress(QueryError, LimitError):
            return not any(self.caller.solve_call(test_mode, call) for call in wrong_calls)
        return False

    def _draw_samples(self, signature: Signature) -> list[IdRow]:
        """Return input tuples: random ones first, since the smallest values often raise errors."""
        rng = Random(0)
        pools = [self.domain.samples[value_type] for value_type in signature]
        rows = [tuple(map(rng.choice, pools)) for _ in range(RANDOM_SAMPLE_COUNT)]
        rows += product(*(pool[:SMALL_SAMPLE_COUNT] for pool in pools))
        return list(dict.fromkeys(rows))

    def _register_behavior(self, function: Function) -> bool:
        """Return False if `function` is a primitive or a selector that repeats an earlier one."""
        results = tuple(map(function.__getitem__, self._get_samples(function.input_types)))
        key = function.input_types, function.output_type, results
        first = self._by_behavior.setdefault(key, function)
        if first is function:
            return True
        if function.mode.predicate in load_primitives():
            return False
        if len(function.mode.outputs) == 1 < len(first.mode.outputs):
            first.selector = first.selector if first.selector is not None else function
            return False
        return True


def _list_modes(predicate: Predicate) -> list[Mode]:
    """Return the modes that have an output: those with leading inputs first, then by inputs."""
    arity = predicate[1]
    input_sets = [*combinations(range(arity), size) for size in range(arity > 1, arity)]
    input_sets.sort(key=lambda inputs: inputs != tuple(range(len(inputs))))
    return [Mode(predicate, inputs) for inputs in input_sets]
