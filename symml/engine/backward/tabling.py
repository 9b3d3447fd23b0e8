"""Answer tables, and the scheduler that delivers their answers to suspended consumers.

Tasks run lowest level first, and a rule's level is its stratum's. So when a rule's task runs, all
the tables of lower strata are complete, which is all that negation, aggregates and table modes
need.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from heapq import heappop, heappush
from itertools import filterfalse

from symml.engine.arithmetic import EvaluationError
from symml.engine.backward.unification import is_ground
from symml.engine.limits import SUSPENSION_COST, TABLED_COST, ResourceBudget
from symml.engine.symbol_table import MISSING_CELL, SymbolTable
from symml.logic.table_modes import TableMode

MAX_STACK_FRAMES = 200
"""The Python stack frames that nested calls may use before they are deferred to the scheduler."""


class BestAnswers:
    """The `answer_set` of a table with a mode. It contains each answer that is no improvement.

    `mode.position` is an index into an answer. A missing value is never an improvement.
    """

    def __init__(self, mode: TableMode, symbols: SymbolTable) -> None:
        self._position, self._function = mode
        self._symbols = symbols
        self._answers_by_key: dict[tuple, tuple] = {}

    def _get_key(self, answer: tuple) -> tuple:
        return answer[: self._position] + answer[self._position + 1 :]

    def __contains__(self, answer: tuple) -> bool:
        symbols, value = self._symbols, answer[self._position]
        if not is_ground(value):
            raise EvaluationError(f"the {self._function} argument has no value", "bind it")
        if symbols.values[value] == MISSING_CELL:
            return True
        best = self._answers_by_key.get(self._get_key(answer))
        return best is not None and not symbols.is_better(
            self._function, value, best[self._position]
        )

    def add(self, answer: tuple) -> None:
        self._answers_by_key[self._get_key(answer)] = answer

    def add_improvements(self, answers: list[tuple]) -> list[tuple]:
        """Add each of `answers` that is an improvement, and return those that remain best."""
        added = []
        for answer in answers:
            if answer not in self:
                self.add(answer)
                added.append(answer)
        return self.remove_superseded(added)

    def remove_superseded(self, answers: list[tuple]) -> list[tuple]:
        return [
            answer for answer in answers if self._answers_by_key[self._get_key(answer)] is answer
        ]


@dataclass(init=False, repr=False, eq=False, slots=True)
class AnswerTable:
    """The answers to one call.

    `idle_consumers` have processed all current answers. It is None once the table is complete.
    """

    answers: list[tuple]
    answer_set: set[tuple] | BestAnswers | None
    idle_consumers: list[list] | None

    def __init__(self, best_answers: BestAnswers | None = None) -> None:
        self.answers = []
        self.answer_set = best_answers or set()
        self.idle_consumers = []


class Scheduler:
    """A priority queue of tasks, ordered by level and then by arrival.

    `round` is the length of the chain of tasks that led to the running one. `suspension_count`
    counts the suspended goals: a table that is filled without a suspension is complete at once.
    """

    def __init__(self, budget: ResourceBudget) -> None:
        self.budget = budget
        self.round = self.cached_answer_count = self.suspension_count = 0
        self._tasks: list[tuple[float, int, int, Callable[..., object], object]] = []
        self._incomplete_tables: list[AnswerTable] = []
        self._available_frames = MAX_STACK_FRAMES

    def schedule_task[T](self, level: float, task: Callable[[T], object], argument: T) -> None:
        self.suspension_count += 1
        heappush(self._tasks, (level, self.suspension_count, self.round + 1, task, argument))

    def fill_table[T](
        self,
        level: float,
        frame_count: int,
        task: Callable[[T], object],
        argument: T,
        table: AnswerTable,
    ) -> None:
        """Run `task(argument)` to fill a new `table`: now if `frame_count` fits, else later."""
        self.budget.fact_count += 3 * TABLED_COST
        self.budget.steps_until_check -= 4
        previous_suspensions = self.suspension_count
        if frame_count < self._available_frames:
            self._available_frames -= frame_count
            task(argument)
            self._available_frames += frame_count
        else:
            self.schedule_task(level, task, argument)
        if previous_suspensions == self.suspension_count:
            self._complete_table(table)
        else:
            self._incomplete_tables.append(table)

    def _complete_table(self, table: AnswerTable) -> None:
        if type(table.answer_set) is BestAnswers:
            table.answers = table.answer_set.remove_superseded(table.answers)
        table.idle_consumers = table.answer_set = None
        self.cached_answer_count += 3 + len(table.answers)

    def build_adder[State: Sequence](
        self, read_row: Callable[[State], tuple]
    ) -> Callable[[State], None]:
        """Return a function that adds `read_row(slots)` to the table in `slots[0]`."""
        budget = self.budget

        def add_answer(slots: State) -> None:
            table = slots[0]
            if (answer := read_row(slots)) not in table.answer_set:
                table.answer_set.add(answer)
                table.answers.append(answer)
                budget.steps_until_check -= 1
                budget.fact_count += TABLED_COST
                if table.idle_consumers:
                    self._wake_consumers(table)

        return add_answer

    def add_answers(self, slots: list, answers: Sequence[tuple]) -> None:
        """Add distinct answers to the table in the first slot."""
        table, budget = slots[0], self.budget
        budget.steps_until_check -= len(answers)
        if table.answers and not table.answer_set.isdisjoint(answers):
            answers = list(filterfalse(table.answer_set.__contains__, answers))
        if answers:
            table.answer_set.update(answers)
            table.answers += answers
            budget.fact_count += TABLED_COST * len(answers)
            if table.idle_consumers:
                self._wake_consumers(table)

    def _wake_consumers(self, table: AnswerTable) -> None:
        while table.idle_consumers:
            consumer = table.idle_consumers.pop()
            self.schedule_task(consumer[0], self._resume_consumer, consumer)

    def register_consumer[State](
        self,
        table: AnswerTable,
        level: float,
        consume_rows: Callable[[State, Sequence[tuple]], object],
        state: State,
    ) -> None:
        """Call `consume_rows(state, answers)` as answers reach the incomplete `table`."""
        consumer = [level, table, 0, consume_rows, state]  # 0 is the number of answers consumed
        self.budget.fact_count += SUSPENSION_COST
        if table.answers:
            self.schedule_task(level, self._resume_consumer, consumer)
        else:
            assert table.idle_consumers is not None
            self.suspension_count += 1
            table.idle_consumers.append(consumer)

    def _resume_consumer(self, consumer: list) -> None:
        _, table, start, consume_rows, state = consumer
        while answers := table.answers[start:]:
            start += len(answers)
            if type(table.answer_set) is BestAnswers:
                answers = table.answer_set.remove_superseded(answers)
            consume_rows(state, answers)
            self.round += 1
        self.round -= 1
        consumer[2] = start
        table.idle_consumers.append(consumer)

    def run_tasks(self) -> None:
        """Run tasks until the queue is empty, which completes every table."""
        tasks = self._tasks
        while tasks:
            _, _, self.round, task, argument = heappop(tasks)
            task(argument)
        while self._incomplete_tables:
            self._complete_table(self._incomplete_tables.pop())
        self.round = 0
