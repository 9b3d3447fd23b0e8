"""The search for a program under one reading of the examples, by increasing level.

At each level, the new sketches are tried with short guards, and earlier ones with longer guards.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from symml.learners.relational.synthesis.derivations import (
    NO_RECURSION,
    CandidateProgram,
    ProgramClause,
    count_literals,
)
from symml.learners.relational.synthesis.guards import GuardLimits, GuardSearch
from symml.learners.relational.synthesis.sketches import SketchEnumerator, iter_variants
from symml.learners.relational.synthesis.specification import Specification

MAX_LEVEL = 12
GUARD_STAGES = (
    GuardLimits(total_cost=2, test_cost=2, work=10_000),
    GuardLimits(total_cost=3, test_cost=3, work=40_000),
    GuardLimits(total_cost=5, test_cost=4, work=200_000),
    GuardLimits(total_cost=7, test_cost=4, work=1_000_000),
)
"""The limits of a sketch's successive attempts. Each clause adds 1 to `total_cost`."""


@dataclass(eq=False)
class Strategy:
    """Finds `program`, the shortest exact one at the first level that has any.

    With `is_function`, it must give each positive's inputs no other output. The strategy gets
    `work_share` of the work, and strategies that are preferred to it get `further_work` after it
    succeeds.
    """

    specification: Specification
    allow_recursion: bool
    is_function: bool
    work_share: float
    further_work: float = 0
    program: CandidateProgram | None = None
    spent_work: int = 0

    def iter_steps(self, confirm: Callable[[Strategy, CandidateProgram], bool]) -> Iterator[bool]:
        """Search, and yield True after each step so that strategies can take turns."""
        enumerator = SketchEnumerator(self.specification, self.allow_recursion)
        sketches_by_level: list[list[CandidateProgram]] = []
        while not self.program and len(sketches_by_level) < MAX_LEVEL:
            for attempt in self._iter_attempts(enumerator, sketches_by_level):
                program = attempt and self._complete_sketch(*attempt)
                if program and confirm(self, program):
                    self.program = program
                    enumerator.max_literals = count_literals(program) - 1
                yield True

    def _iter_attempts(
        self, enumerator: SketchEnumerator, sketches_by_level: list[list[CandidateProgram]]
    ) -> Iterator[tuple[CandidateProgram, GuardLimits] | None]:
        """Yield the attempts of the next level, and None after each step of the enumeration."""
        for sketches, limits in zip(reversed(sketches_by_level), GUARD_STAGES[1:], strict=False):
            yield from ((sketch, limits) for sketch in sketches)
        sketches_by_level.append([])
        for sketches in enumerator.iter_sketch_groups(len(sketches_by_level) - 1):
            sketches += [*iter_variants(sketch) for sketch in sketches]
            sketches_by_level[-1] += sketches
            yield from ((sketch, GUARD_STAGES[0]) for sketch in sketches)
            yield None

    def _complete_sketch(
        self, sketch: CandidateProgram, limits: GuardLimits
    ) -> CandidateProgram | None:
        """Return `sketch` with guards that make it exact and shorter than `program`, or None."""
        max_cost = limits.total_cost + len(sketch)
        if self.program:
            max_cost = min(max_cost, count_literals(self.program) - count_literals(sketch) - 1)
        if max_cost < 0:
            return None
        program = self._add_guards(sketch, limits._replace(total_cost=max_cost))
        if not program or (simplified := list(map(self._drop_unused_calls, program))) == program:
            return program
        simplified.sort(key=lambda clause: len(clause.scheme.calls))
        return self._add_guards(simplified, limits._replace(total_cost=0)) or program

    def _add_guards(self, sketch: CandidateProgram, limits: GuardLimits) -> CandidateProgram | None:
        return GuardSearch(sketch, self.specification, self.is_function, limits).find_program()

    def _drop_unused_calls(self, clause: ProgramClause) -> ProgramClause:
        """Return `clause` as a base case if it computes its output without a recursive result."""
        input_count = len(self.specification.inputs)
        is_needed = self.specification.output_position is None or any(
            item.variable_mask >> input_count for item in (clause.output, *clause.guards)
        )
        return clause if is_needed else clause._replace(scheme=NO_RECURSION)
