"""Program synthesis: several readings of the examples are searched in turn, sharing the work.

A function is preferred to a relation with several outputs, and that to a test of given arguments.
Negatives seldom rule out every wrong output, so the last two can fit by being too general.
"""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from symml.data.relational.examples import POS, Examples
from symml.engine.limits import Limits
from symml.errors import LimitError, QueryError
from symml.learners.relational.deadline import Deadline
from symml.learners.relational.synthesis.calls import PredicateCaller
from symml.learners.relational.synthesis.derivations import CandidateProgram
from symml.learners.relational.synthesis.directions import FunctionLibrary
from symml.learners.relational.synthesis.primitives import load_primitives
from symml.learners.relational.synthesis.rendering import ClauseWriter
from symml.learners.relational.synthesis.specification import Specification
from symml.learners.relational.synthesis.strategies import Strategy
from symml.learners.relational.synthesis.values import ValueDomain
from symml.learners.relational.synthesis.work import BudgetExhausted, WorkBudget
from symml.logic.clauses import Predicate
from symml.logic.program import Program
from symml.logic.syntax.literals import format_symbol
from symml.models.theory import Theory
from symml.progress import log_note

DEFAULT_WORK_BUDGET = 30e6
"""The work budget at `effort=1`, in units of about a microsecond."""
# Shares of the work: for a function of the last argument, of the first, a relation and a test.
FUNCTION_SHARE, FIRST_ARGUMENT_SHARE, RELATION_SHARE, TEST_SHARE = 12, 1, 4, 2
INITIAL_TEST_WORK = 40_000  # counted as spent, so that a short function is found before it starts
# After a relation or a test is found, preferred readings are searched until the work has grown by
# this factor and a fixed amount, which is larger after a test, since that computes no output.
FURTHER_WORK_FACTOR, WORK_AFTER_RELATION, WORK_AFTER_TEST = 1.5, 4e5, 5e6
NOT_A_FUNCTION_NOTE = (
    "this program accepts several outputs for some inputs, or only checks a given one;"
    " if it should be a function, add the wrong outputs as negative examples"
)
VERIFICATION_WORK_PER_EXAMPLE = 2000
VERIFICATION_LIMITS = Limits(facts=15_000_000)


class SynthesisResult(NamedTuple):
    """An exact program, the modes in use, and the number of examples whose output it computes."""

    theory: Theory
    modes: list[str]
    output_count: int


class ProgramSynthesizer:
    """Searches for a program of `examples` that calls `predicates`."""

    def __init__(
        self, examples: Examples, allow_recursion: bool, effort: float, deadline: Deadline
    ) -> None:
        self.examples, self.allow_recursion, self.deadline = examples, allow_recursion, deadline
        self.is_positive = np.asarray(examples.labels) == POS
        self.work = WorkBudget(DEFAULT_WORK_BUDGET * effort, deadline)
        self._theories: dict[Strategy, Theory] = {}

    def find_program(self, predicates: Sequence[Predicate]) -> SynthesisResult | None:
        """Return the program of the most preferred strategy that finds one."""
        strategies: list[Strategy] = []
        with suppress(BudgetExhausted):
            strategies = self._list_strategies(predicates)
            self._run_strategies(strategies)
        for strategy in strategies:
            if strategy.program:
                specification = strategy.specification
                if strategies[0].is_function and not strategy.is_function:
                    log_note(NOT_A_FUNCTION_NOTE)
                return SynthesisResult(
                    self._theories[strategy],
                    format_modes(self.examples.name, specification),
                    len(specification.positives) if strategy.is_function else 0,
                )
        return None

    def _list_strategies(self, predicates: Sequence[Predicate]) -> list[Strategy]:
        """Return the strategies that suit the examples, the most preferred first."""
        statements = (*self.examples.background.statements, *load_primitives().values())
        caller = PredicateCaller(Program(statements), self.work)
        rows = [tuple(map(caller.symbols.intern_term, row)) for row in self.examples.rows]
        library = FunctionLibrary(caller, ValueDomain(caller.symbols, rows), predicates)
        labelled_rows = list(zip(rows, self.is_positive.tolist(), strict=True))
        specify = partial(Specification, library, self.work, labelled_rows)
        create = partial(Strategy, allow_recursion=self.allow_recursion, is_function=False)
        strategies = [
            create(
                specify(None),
                work_share=TEST_SHARE,
                further_work=WORK_AFTER_TEST,
                spent_work=INITIAL_TEST_WORK,
            )
        ]
        if last_position := len(rows[0]) - 1:
            last = specify(last_position)
            strategies[:0] = [
                create(last, is_function=True, work_share=FUNCTION_SHARE),
                create(specify(0), is_function=True, work_share=FIRST_ARGUMENT_SHARE),
                create(last, work_share=RELATION_SHARE, further_work=WORK_AFTER_RELATION),
            ]
        # Without negatives, only the uniqueness of an output rules out a too general program.
        return [
            item
            for item in strategies
            if (
                item.specification.is_functional if item.is_function else not self.is_positive.all()
            )
        ]

    def _run_strategies(self, strategies: Sequence[Strategy]) -> None:
        """Advance the strategy that is furthest behind its share, until all have ended."""
        running = {strategy: strategy.iter_steps(self._confirm_program) for strategy in strategies}
        while running:
            strategy = min(running, key=lambda item: item.spent_work / item.work_share)
            previous_work = self.work.spent
            has_ended = not next(running[strategy], False)
            strategy.spent_work += self.work.spent - previous_work
            if strategy.program:
                preferred = strategies[: strategies.index(strategy) + 1]
                running = {item: steps for item, steps in running.items() if item in preferred}
            if strategy.program and has_ended:
                new_limit = FURTHER_WORK_FACTOR * self.work.spent + strategy.further_work
                self.work.limit = min(self.work.limit, new_limit)
            if has_ended:
                del running[strategy]

    def _confirm_program(self, strategy: Strategy, program: CandidateProgram) -> bool:
        """Store `program` as the theory of `strategy` if the engine finds no error in it."""
        name, specification = self.examples.name, strategy.specification
        clauses = [ClauseWriter(name, specification).build_clause(clause) for clause in program]
        build_theory = partial(Theory.from_clauses, clauses, self.examples)
        with suppress(QueryError, LimitError):
            theory = self.deadline.call_engine(build_theory, VERIFICATION_LIMITS)
            if all(label == rule.label for rule in theory.rules_ for label, _ in rule.counts):
                self._theories[strategy] = theory
                return True
        self.work.charge_units(VERIFICATION_WORK_PER_EXAMPLE * len(self.examples))
        return False


def format_modes(name: str, specification: Specification) -> list[str]:
    """Return the modes of the target and the background, in Aleph's notation."""
    library = specification.library
    target_args = [
        f"{'-' if position == specification.output_position else '+'}{value_type}"
        for position, value_type in enumerate(library.domain.argument_types)
    ]
    args_by_call: dict[tuple, dict[int, str]] = {}
    for function in library.background_functions:
        mode, types = function.mode, function.input_types
        args = args_by_call.setdefault((mode, types), dict.fromkeys(mode.outputs, "-any"))
        args |= {position: f"+{item}" for position, item in zip(mode.inputs, types, strict=True)}
        if mode.outputs:
            args[mode.outputs[function.output_index]] = f"-{function.output_type}"
    calls = [
        (mode.predicate[0], [args[position] for position in sorted(args)])
        for (mode, _), args in args_by_call.items()
    ]
    calls.insert(0, (name, target_args))
    return [f"{format_symbol(functor)}({', '.join(args)})" for functor, args in calls]
