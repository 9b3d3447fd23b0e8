"""Enumeration of sketches: programs without guards that derive the positives' outputs.

A guard can only remove outputs, so a sketch that misses an expected output is discarded before any
guard is considered. All base cases are tried at once, as the bits of a mask.
"""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import combinations, combinations_with_replacement, product

from symml.learners.relational.synthesis.derivations import (
    MAX_RECURSION_DEPTH,
    NO_RECURSION,
    CandidateProgram,
    EvaluationTooLarge,
    ProgramClause,
    count_literals,
)
from symml.learners.relational.synthesis.expressions import Expression
from symml.learners.relational.synthesis.functions import Row
from symml.learners.relational.synthesis.schemes import Scheme, SchemeEnumerator
from symml.learners.relational.synthesis.specification import Example, Specification
from symml.learners.relational.synthesis.values import MAX_OUTPUTS, ValueDomain
from symml.learners.relational.synthesis.work import WorkBudget

# A sketch's level is its number of computing literals, plus these for its shape.
SECOND_CLAUSE_COST, SECOND_SCHEME_COST = 1, 1
BASE_CASE_LEVELS = (0, 1, 2, 4, 6)  # by number of literals, since long base cases are rare
MIN_FILTER_EXAMPLES, MAX_FILTER_EXAMPLES = 3, 10  # the guard search checks the other positives
MAX_OUTPUTS_PER_STATE = 300  # beyond the base cases' own outputs
SKETCH_WORK, STATE_WORK = 10, 3

type Outputs = dict[int, int]
"""Maps each output to the mask of the base cases from which it is derived."""


class BaseCases(dict[Row, Outputs]):
    """Maps inputs to the values of `expressions`, which are the candidate base cases."""

    def __init__(self, expressions: Sequence[Expression], work: WorkBudget) -> None:
        self.expressions, self.work = expressions, work

    def __missing__(self, inputs: Row) -> Outputs:
        self.work.charge_units(len(self.expressions))
        outputs: Outputs = {}
        for index, expression in enumerate(self.expressions):
            if (value := expression.evaluate(inputs)) is not None:
                outputs[value] = outputs.get(value, 0) | 1 << index
        self[inputs] = outputs
        return outputs


class SketchEnumerator:
    """Yields the sketches of a specification by level. `max_literals` prunes longer ones."""

    def __init__(self, specification: Specification, allow_recursion: bool) -> None:
        self.specification, self.work = specification, specification.work
        self.allow_recursion = allow_recursion
        self.max_literals = float("inf")
        self._schemes = SchemeEnumerator(specification)
        self._examples = _select_filter_examples(specification.positives)
        self._get_base_cases = cache(self._build_base_cases)

    def iter_sketch_groups(self, level: int) -> Iterator[list[CandidateProgram]]:
        """Yield the sketches of `level`: a list, often empty, for each set of recursive clauses."""
        if level <= BASE_CASE_LEVELS[-1]:
            yield list(self._add_base_cases((), level))
        if not self.allow_recursion:
            return
        for iter_steps in (self._iter_single_steps, self._iter_step_pairs):
            for base_level in (*range(1, BASE_CASE_LEVELS[-1] + 1), 0):
                for steps in iter_steps(level - base_level):
                    self.work.charge_units(SKETCH_WORK)
                    if count_literals(steps) + bool(base_level) < self.max_literals:
                        yield list(self._add_base_cases(steps, base_level))

    def _iter_single_steps(self, cost: int) -> Iterator[tuple[ProgramClause, ...]]:
        """Yield each recursive clause of `cost` whose output uses the result of every call."""
        for scheme_cost in range(1, cost + 1):
            schemes = [*self._schemes.list_single_schemes(scheme_cost)]
            schemes += self._schemes.list_double_schemes(scheme_cost)
            for scheme in schemes:
                yield from zip(self._list_steps(scheme, cost - scheme_cost))

    def _iter_step_pairs(self, cost: int) -> Iterator[tuple[ProgramClause, ...]]:
        """Yield pairs of recursive clauses with one call each."""
        cost -= SECOND_CLAUSE_COST
        for scheme_cost in range(1, cost + 1):
            for scheme in self._schemes.list_single_schemes(scheme_cost):
                yield from self._iter_same_scheme_pairs(scheme, cost - scheme_cost)
            for left, right in self._schemes.iter_scheme_pairs(scheme_cost - SECOND_SCHEME_COST):
                for left_cost in range(cost - scheme_cost + 1):
                    right_steps = self._list_steps(right, cost - scheme_cost - left_cost)
                    yield from product(self._list_steps(left, left_cost), right_steps)

    def _iter_same_scheme_pairs(
        self, scheme: Scheme, cost: int
    ) -> Iterator[tuple[ProgramClause, ...]]:
        """Yield pairs whose outputs have `cost` literals."""
        for left_cost in range(cost + 1):
            left_steps = self._list_steps(scheme, left_cost)
            if 2 * left_cost < cost:
                yield from product(left_steps, self._list_steps(scheme, cost - left_cost))
            elif 2 * left_cost == cost:
                yield from combinations_with_replacement(left_steps, 2)

    def _list_steps(self, scheme: Scheme, cost: int) -> list[ProgramClause]:
        specification, call_count = self.specification, len(scheme.calls)
        outputs = specification.list_outputs(call_count, cost)
        if specification.output_position is not None:
            mask = sum(result.variable_mask for result in specification.results[:call_count])
            self.work.charge_units(len(outputs))
            outputs = [output for output in outputs if output.variable_mask & mask == mask]
        return [ProgramClause(scheme, output) for output in outputs]

    def _build_base_cases(self, cost_count: int) -> BaseCases:
        outputs = [*self.specification.list_outputs(0, cost) for cost in range(cost_count)]
        return BaseCases(outputs, self.work)

    def _add_base_cases(self, steps: CandidateProgram, level: int) -> Iterator[CandidateProgram]:
        """Yield `steps` with one or two base cases of `level` that derive the expected outputs."""
        base_cases = self._get_base_cases(bisect_right(BASE_CASE_LEVELS, level))
        if not (masks := self._compute_base_masks(steps, base_cases)):
            return
        useful_cases = {
            index: expression
            for index, expression in enumerate(base_cases.expressions)
            if any(mask >> index & 1 for mask in masks)
        }
        self.work.charge_units(len(base_cases.expressions) + len(useful_cases) ** 2)
        for indices in (*zip(useful_cases), *combinations(useful_cases, 2)):
            outputs = [useful_cases[index] for index in indices]
            output_level = sum(BASE_CASE_LEVELS[output.cost] for output in outputs)
            is_at_level = output_level + SECOND_CLAUSE_COST * (len(outputs) - 1) == level
            selection = 1 << indices[0] | 1 << indices[-1]
            if is_at_level and all(mask & selection for mask in masks):
                yield [*(ProgramClause(NO_RECURSION, output) for output in outputs), *steps]

    def _compute_base_masks(self, steps: CandidateProgram, base_cases: BaseCases) -> list[int]:
        """Return, per example, the base cases that derive its output; [] if one has none."""
        masks: list[int] = []
        evaluator = _SketchEvaluator(steps, base_cases, self.specification.library.domain)
        for example in self._examples:
            try:
                mask = evaluator.compute_outputs(example.inputs, 0).get(example.output)
            except EvaluationTooLarge:
                break
            if not mask:  # after pruning, the output may be derivable nevertheless
                return masks if evaluator.is_pruned and len(masks) >= MIN_FILTER_EXAMPLES else []
            masks.append(mask)
        return masks


class _SketchEvaluator:
    """Computes every output of `steps`. A clause with two calls needs one base case for both."""

    def __init__(self, steps: CandidateProgram, base_cases: BaseCases, domain: ValueDomain) -> None:
        self.steps, self.base_cases, self.domain = steps, base_cases, domain
        self.is_pruned = False
        self._outputs: dict[Row, Outputs] = {}

    def compute_outputs(self, inputs: Row, depth: int) -> Outputs:
        if inputs in self._outputs:
            return self._outputs[inputs]
        if depth > MAX_RECURSION_DEPTH:
            raise EvaluationTooLarge
        outputs = dict(self.base_cases[inputs])
        for scheme, output, _ in self.steps:
            if call_rows := scheme[inputs]:
                evaluate = output.evaluate
                for row, mask in self._list_results(inputs, call_rows, depth + 1):
                    if (value := evaluate(row)) is not None:
                        outputs[value] = outputs.get(value, 0) | mask
        if len(self.steps) > 1 and len(outputs) > MAX_OUTPUTS:
            self.is_pruned = True
            outputs = self.domain.prune_outputs(outputs)
        self._outputs[inputs] = outputs
        return outputs

    def _list_results(self, inputs: Row, call_rows: list[Row], depth: int) -> list[tuple[Row, int]]:
        """Return each row of the clause's variables, with the base cases that it needs."""
        rows = [(inputs, -1)]
        for call_row in call_rows:
            results = self.compute_outputs(call_row, depth)
            row_count = len(rows) * len(results)
            if row_count > MAX_OUTPUTS_PER_STATE + (depth + 1) * len(self.base_cases.expressions):
                raise EvaluationTooLarge
            self.base_cases.work.charge_units(STATE_WORK + row_count)
            rows = [
                ((*row, value), common_mask)
                for row, row_mask in rows
                for value, mask in results.items()
                if (common_mask := row_mask & mask)
            ]
        return rows


def iter_variants(sketch: CandidateProgram) -> Iterator[CandidateProgram]:
    """Yield `sketch`, if it has one base case, with that case's output in one more clause.

    A second base case allows a disjunction. A recursive clause can test its call's result and
    then ignore it, as that for the maximum of a list does.
    """
    base_case, *steps = sketch
    if len(steps) <= 1 and all(step.scheme.calls for step in steps):
        yield [base_case, *sketch]
        for step in steps:
            if step.output is not base_case.output:
                yield [*sketch, step._replace(output=base_case.output)]


def _select_filter_examples(positives: Sequence[Example]) -> list[Example]:
    """Return the smallest positives, preferring those whose output is new."""
    first_by_output = {example.output: example for example in reversed(positives)}
    preferred = sorted(positives, key=lambda example: first_by_output[example.output] != example)
    selected = set(preferred[:MAX_FILTER_EXAMPLES])
    return [example for example in positives if example in selected]
