"""Tabled resolution with full unification, for clauses whose calls or answers hold variables.

Goals run from left to right, as in Prolog, except that a test waits until it can be decided.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count
from operator import itemgetter

from symml.engine.aggregates import compute_aggregate, compute_grouped_rows
from symml.engine.arithmetic import EvaluationError
from symml.engine.backward.closure_compiler import INNER_LEVEL_OFFSET, FactSource
from symml.engine.backward.list_builtins import GROUND_FAST_PATHS
from symml.engine.backward.procedures import PROCEDURES
from symml.engine.backward.tabling import MAX_STACK_FRAMES, AnswerTable, BestAnswers, Scheduler
from symml.engine.backward.unification import (
    Bindings,
    OpenTerm,
    apply_bindings,
    canonicalize_terms,
    is_ground,
    is_variable,
    rename_variables,
    split_open_list,
    unify_pairs,
)
from symml.engine.builtins import (
    Arg,
    Builtin,
    BuiltinMode,
    CompoundTerm,
    Equal,
    Identical,
    NativeCall,
    NotEqual,
    NotMissing,
)
from symml.engine.compiler.compiled_program import CompiledProgram
from symml.engine.compiler.ir import (
    EVALUATION_ERRORS,
    Aggregation,
    Body,
    CompiledRule,
    ConditionalParts,
    Disjunction,
    Goal,
    Negation,
    Scan,
    iter_scans,
    to_query_error,
)
from symml.engine.first_match import FirstMatch, instantiate_pattern, match_first_item
from symml.engine.internal_names import LIBRARY, get_role
from symml.engine.limits import SUSPENSION_COST, TABLED_COST
from symml.engine.ordered_calls import OrderedCall
from symml.engine.standard_library import LIBRARY_PREDICATES
from symml.engine.storage.relations import build_key_getter
from symml.logic.clauses import Clause, Predicate
from symml.logic.hoisting import TYPE_TESTS

type Environment = dict[str, OpenTerm]
"""The term of each of a rule's variables, with all current bindings applied."""


@dataclass(frozen=True, slots=True)
class ResolutionTask:
    """The context of a running body: its clause, scheduler level and solution callback."""

    clause: Clause
    level: float
    handle_solution: Callable[[Environment], object]


class ResolutionEvaluator:
    """Runs the rules that need unification, and delegates other predicates to `ground_source`."""

    def __init__(
        self, compiled_program: CompiledProgram, scheduler: Scheduler, ground_source: FactSource
    ) -> None:
        self.compiled_program = compiled_program
        self.scheduler = scheduler
        self.ground_source = ground_source
        self.symbols = compiled_program.symbols
        self.budget = compiled_program.symbols.budget
        self._tables: dict[tuple[Predicate, tuple], AnswerTable] = {}
        self._modes: dict[tuple[Goal, frozenset[str]], BuiltinMode] = {}
        self._add_to_table = scheduler.build_adder(itemgetter(1))
        self._new_variables = count(-(2**32), -1)

    def solve_query(self, rule: CompiledRule, key: tuple, level: float) -> list[tuple]:
        """Return the values of the other arguments of query `rule`, given its first as `key`."""
        free_variables = range(-1, len(key) - len(rule.head) - 1, -1)
        answers = self.solve_call(rule, (*key, *free_variables), level)
        return [answer[len(key) :] for answer in answers]

    def solve_call(self, rule: CompiledRule, args: tuple, level: float) -> list[tuple]:
        """Return the instances of the open terms `args` that query `rule` derives."""
        table = AnswerTable()
        self.scheduler.fill_table(level, 0, self._start_call, ([rule], args, table, level), table)
        self.scheduler.run_tasks()
        return table.answers

    def _start_call(self, call: tuple[Sequence[CompiledRule], tuple, AnswerTable, float]) -> None:
        rules, args, table, level = call
        for rule in rules:
            task = ResolutionTask(rule.clause, level, partial(self._add_answer, rule, table))
            self._resume_with_rows(task, rule.body, rule.head, {}, [args], rename=False)

    def _add_answer(self, rule: CompiledRule, table: AnswerTable, environment: Environment) -> None:
        self.budget.record_value_invention(self.scheduler.round, rule.clause)
        self._add_to_table(
            (table, self._canonicalize_terms(self._resolve_args(rule.head, environment)))
        )

    def _canonicalize_terms(self, terms: Sequence[OpenTerm]) -> tuple:
        """Return `terms` in canonical form, charging each non-ground cell to the fact budget."""
        steps_before = self.budget.steps_until_check
        row = canonicalize_terms(terms, self.symbols)
        self.budget.fact_count += TABLED_COST * (steps_before - self.budget.steps_until_check)
        return row

    def _resolve_args(self, args: Sequence[Arg], environment: Environment) -> list[OpenTerm]:
        """Return the terms of `args`, adding a fresh variable to `environment` for new names."""
        for arg in args:
            if isinstance(arg, str) and arg not in environment:
                environment[arg] = next(self._new_variables)
        return [arg if isinstance(arg, int) else environment[arg] for arg in args]

    def _unify_args(
        self, args: Sequence[Arg], terms: Sequence[OpenTerm], environment: Environment
    ) -> Environment | None:
        """Return a copy of `environment` with `args` unified with `terms`, or None on failure."""
        environment, pairs = dict(environment), []
        for arg, term in zip(args, terms, strict=True):
            if isinstance(arg, int) or arg in environment:
                pairs.append((arg if isinstance(arg, int) else environment[arg], term))
            else:
                environment[arg] = term
        if not pairs:
            return environment
        return self._apply_bindings(unify_pairs(pairs, self.symbols), environment)

    def _apply_bindings(
        self, bindings: Bindings | None, environment: Environment
    ) -> Environment | None:
        """Apply `bindings` to `environment` in place and return it; None if unification failed."""
        if not bindings:
            return None if bindings is None else environment
        for name, term in environment.items():
            if type(term) is tuple or term in bindings:
                environment[name] = apply_bindings(term, bindings, self.symbols)
        return environment

    def _resume_with_rows(
        self,
        task: ResolutionTask,
        remaining_goals: Body,
        args: Sequence[Arg],
        environment: Environment,
        rows: Iterable[tuple],
        rename: bool = True,
    ) -> None:
        """Run `remaining_goals` for each of `rows` that unifies with `args`."""
        try:
            for row in rows:
                if rename and not all(map(is_ground, row)):
                    row = rename_variables(row, lambda _: next(self._new_variables), self.symbols)
                self._run_body(task, remaining_goals, self._unify_args(args, row, environment))
        except EVALUATION_ERRORS as error:
            raise to_query_error(error, None, task.clause, self.budget) from None

    def _run_body(self, task: ResolutionTask, body: Body, environment: Environment | None) -> None:
        self.budget.steps_until_check -= 4
        if self.budget.steps_until_check < 0:
            self.budget.check_usage(task.clause)
        while environment is not None:
            if not body:
                task.handle_solution(environment)
                return
            ready_indices = (i for i, goal in enumerate(body) if self._is_ready(goal, environment))
            if (goal_index := next(ready_indices, None)) is None:  # an aggregate may bind its keys
                goal_index = next(
                    (i for i, goal in enumerate(body) if type(goal) is Aggregation), 0
                )
            goal = body[goal_index]
            body = body[:goal_index] + body[goal_index + 1 :]
            try:
                environment = self._run_goal(task, goal, body, environment)
            except EVALUATION_ERRORS as error:
                raise to_query_error(error, goal, task.clause, self.budget) from None

    def _is_ready(self, goal: Goal, environment: Environment) -> bool:
        call = (
            goal.conditional.condition
            if isinstance(goal, Disjunction) and goal.conditional
            else goal
        )
        if isinstance(call, OrderedCall):
            inputs = call.args[: call.input_count or 0]
            return not any(is_variable(environment.get(str(name), -1)) for name in inputs)
        is_always_ready = type(goal) in (Scan, CompoundTerm, Equal, Disjunction, FirstMatch)
        if is_always_ready or _find_library_fallback(goal):
            return True
        ground_variables = _find_ground_variables(goal, environment)
        if isinstance(goal, Builtin):
            return (
                goal.is_ready(ground_variables)
                or self._test_open_type(goal, environment) is not None
            )
        if isinstance(goal, Aggregation):
            return goal.is_grouping or goal.keys <= ground_variables
        return goal.variables <= ground_variables

    def _run_goal(
        self, task: ResolutionTask, goal: Goal, remaining_goals: Body, environment: Environment
    ) -> Environment | None:
        """Run `goal`, and return the updated environment if it succeeds deterministically.

        Return None if it fails, or if it runs `remaining_goals` itself for each of its solutions.
        """
        if isinstance(goal, CompoundTerm):
            return self._unify_compound(goal, environment)
        if type(goal) is Equal:
            return self._unify_args(
                goal.args[:1], self._resolve_args(goal.args[1:], environment), environment
            )
        if isinstance(goal, FirstMatch):
            return self._run_first_match(goal, dict(environment))
        if isinstance(goal, Scan) and goal.predicate in PROCEDURES:
            result = PROCEDURES[goal.predicate](
                self.symbols, *self._resolve_args(goal.args, environment)
            )
            if isinstance(result, bool):
                return environment if result else None
            return self._unify_args(goal.args[-1:], [result], environment)
        if isinstance(goal, Scan):
            self._call_predicate(task, goal.predicate, goal.args, remaining_goals, environment)
        elif isinstance(goal, OrderedCall):
            rows = self._solve_in_order(goal, environment)
            self._resume_with_rows(task, remaining_goals, goal.args, environment, rows)
        elif (
            isinstance(goal, Disjunction)
            and goal.conditional
            and not _is_ground_test(goal.conditional, environment)
        ):
            self._run_conditional(task, goal.conditional, remaining_goals, environment)
        elif isinstance(goal, Disjunction):
            for branch in goal.branches:
                self._run_body(task, branch + remaining_goals, dict(environment))
        elif isinstance(goal, Builtin):
            return self._run_builtin(task, goal, remaining_goals, environment)
        else:
            self._collect_solutions(task, goal, remaining_goals, environment)
        return None

    def _solve_in_order(self, call: OrderedCall, environment: Environment) -> Sequence[tuple]:
        return call.solve(call.goal, self._resolve_args(call.args, environment))

    def _run_conditional(
        self,
        task: ResolutionTask,
        parts: ConditionalParts,
        remaining_goals: Body,
        environment: Environment,
    ) -> None:
        if rows := self._solve_in_order(parts.condition, environment):
            body = parts.then + remaining_goals
            self._resume_with_rows(task, body, parts.condition.args, environment, rows)
        elif parts.otherwise is not None:
            self._run_body(task, parts.otherwise + remaining_goals, environment)

    def _run_first_match(self, goal: FirstMatch, environment: Environment) -> Environment | None:
        term = instantiate_pattern(
            goal.pattern, lambda name: self._resolve_args([name], environment)[0]
        )
        [list_] = self._resolve_args([goal.list_arg], environment)
        return self._apply_bindings(
            match_first_item(term, list_, next(self._new_variables), self.symbols), environment
        )

    def _test_open_type(self, goal: Builtin, environment: Environment) -> bool | None:
        """Return the outcome of a type test on a compound term with variables, if it is certain."""
        if not isinstance(goal, NativeCall) or goal.predicate not in TYPE_TESTS:
            return None
        if type(term := environment.get(str(goal.args[0]))) is not tuple:
            return None
        if goal.predicate[0] != "is_list":
            return goal.predicate[0] == "compound"
        tail = split_open_list(term, self.symbols)[1]
        return None if is_variable(tail) else tail == self.symbols.nil

    def _unify_compound(self, goal: CompoundTerm, environment: Environment) -> Environment | None:
        term = environment.get(str(goal.args[0]), -1)
        if type(term) is int and term < 0:
            parts = self._resolve_args(goal.args[1:], environment)
            cell = goal.name, *parts
            compound = self.symbols.intern_compound(cell) if all(map(is_ground, parts)) else cell
            return self._unify_args(goal.args[:1], [compound], environment)
        cell = self.symbols.values[term] if type(term) is int else term
        if type(cell) is not tuple or cell[0] != goal.name or len(cell) != len(goal.args):
            return None
        return self._unify_args(goal.args[1:], cell[1:], environment)

    def _run_builtin(
        self, task: ResolutionTask, goal: Builtin, remaining_goals: Body, environment: Environment
    ) -> Environment | None:
        ground_variables = _find_ground_variables(goal, environment)
        if goal.is_ready(ground_variables):
            if (goal, ground_variables) not in self._modes:
                self._modes[goal, ground_variables] = goal.build_mode(
                    ground_variables, self.symbols
                )
            mode = self._modes[goal, ground_variables]
            result = mode.solve(*self._resolve_args(mode.inputs, environment))
            if not mode.outputs:
                return environment if result else None
            if len(result) == 1:
                return self._unify_args(mode.outputs, result[0], environment)
            self._resume_with_rows(task, remaining_goals, mode.outputs, environment, result)
        elif predicate := _find_library_fallback(goal):
            self._call_predicate(task, predicate, goal.args, remaining_goals, environment)
        else:
            return environment if self._decide_open_test(goal, environment) else None
        return None

    def _decide_open_test(self, goal: Builtin, environment: Environment) -> bool:
        """Decide a test on non-ground terms; raise if a later binding could change the result."""
        if isinstance(goal, NotMissing):
            return True
        if (outcome := self._test_open_type(goal, environment)) is not None:
            return outcome
        is_dif = isinstance(goal, NativeCall) and goal.predicate == ("dif", 2)
        if is_dif or isinstance(goal, NotEqual | Identical):
            left, right = self._resolve_args(goal.args, environment)
            if left == right or unify_pairs([(left, right)], self.symbols) is None:
                return (left == right) == isinstance(goal, Identical)
        raise _build_unbound_error(goal, environment)

    def _call_predicate(
        self,
        task: ResolutionTask,
        predicate: Predicate,
        args: Sequence[Arg],
        remaining_goals: Body,
        environment: Environment,
    ) -> None:
        terms = self._resolve_args(args, environment)
        stratum = self.compiled_program.get_stratum(predicate)
        has_fast_path = predicate in GROUND_FAST_PATHS and all(map(is_ground, terms[:-1]))
        ids = GROUND_FAST_PATHS[predicate](self.symbols, *terms[:-1]) if has_fast_path else None
        if ids is not None:
            self.budget.check_usage(task.clause)
            self._resume_with_rows(task, remaining_goals, args[-1:], environment, zip(ids))
            return
        needs_unification = stratum and stratum.backward_only_rule and not stratum.key_graph
        if stratum and (needs_unification or get_role(predicate[0]) == LIBRARY):
            table = self._load_table(
                predicate, self._canonicalize_terms(terms), stratum.level, task
            )
            consume_rows = partial(self._resume_with_rows, task, remaining_goals, args)
            if table.idle_consumers is None:
                consume_rows(environment, table.answers)
            else:
                self.scheduler.register_consumer(table, task.level, consume_rows, environment)
            return
        positions = tuple(position for position, term in enumerate(terms) if is_ground(term))
        free_args = [arg for i, arg in enumerate(args) if i not in positions]
        key = build_key_getter(positions)(terms)
        consume_rows = partial(self._resume_with_rows, task, remaining_goals, free_args)
        if self.ground_source.is_tabled(predicate):
            call = self.ground_source.build_tabled_call(
                predicate, positions, task.level, consume_rows
            )
            call(key, environment)
        else:
            lookup = self.ground_source.get_lookup(predicate, positions)
            consume_rows(environment, lookup.get_rows(key))

    def _load_table(
        self, predicate: Predicate, args: tuple, level: float, caller: ResolutionTask
    ) -> AnswerTable:
        """Return the table of a call, which is started if the call is new."""
        if (table := self._tables.get((predicate, args))) is None:
            self.budget.record_value_invention(self.scheduler.round, caller.clause)
            rules = self.compiled_program.get_rules(predicate)
            mode = rules[0].table_mode
            table = AnswerTable(mode and BestAnswers(mode, self.symbols))
            self._tables[predicate, args] = table
            call = rules, args, table, level
            self.scheduler.fill_table(level, MAX_STACK_FRAMES, self._start_call, call, table)
        return table

    def _collect_solutions(
        self,
        task: ResolutionTask,
        goal: Negation | Aggregation,
        remaining_goals: Body,
        environment: Environment,
    ) -> None:
        """Collect all solutions of a negation or aggregate, then schedule `remaining_goals`."""
        if isinstance(goal, Negation) and not self._is_ready(goal, environment):
            raise _build_unbound_error(goal, environment)
        free_keys, terms = list[str](), list[Arg]()
        if isinstance(goal, Aggregation):
            free_keys = sorted(goal.keys - _find_ground_variables(goal, environment))
            terms = [*free_keys, *goal.terms]
        solutions = set()

        def add_solution(inner_environment: Environment) -> None:
            if (row := tuple(self._resolve_args(terms, inner_environment))) not in solutions:
                solutions.add(row)
                self.budget.fact_count += TABLED_COST

        def iter_results() -> Iterable[tuple]:
            self.budget.fact_count -= TABLED_COST * len(solutions) + SUSPENSION_COST
            if isinstance(goal, Negation):
                if not solutions:
                    yield ()
            elif not all(is_ground(term) for row in solutions for term in row):
                raise EvaluationError(
                    f"{goal.function} was given a term that has no value", "bind it"
                )
            elif goal.is_grouping or free_keys:
                yield from compute_grouped_rows(
                    goal.function, len(free_keys), solutions, self.symbols
                )
            elif (result := compute_aggregate(goal.function, solutions, self.symbols)) is not None:
                yield (result,)

        self.budget.fact_count += SUSPENSION_COST
        shared_environment = {
            name: environment[name] for name in goal.variables if name in environment
        }
        self._run_body(
            ResolutionTask(task.clause, task.level - INNER_LEVEL_OFFSET, add_solution),
            goal.body,
            shared_environment,
        )
        args = [*free_keys, goal.result] if isinstance(goal, Aggregation) else []
        self.scheduler.schedule_task(
            task.level,
            partial(self._resume_with_rows, task, remaining_goals, args, environment),
            iter_results(),
        )


def _find_ground_variables(goal: Goal, environment: Environment) -> frozenset[str]:
    return frozenset([name for name in goal.variables if is_ground(environment.get(name))])


def _is_ground_test(parts: ConditionalParts, environment: Environment) -> bool:
    """Return whether an if-then-else can run as its two branches, without the Prolog machine."""
    call = parts.condition
    is_ready = call.is_ready(_find_ground_variables(call, environment))
    return parts.is_test and is_ready and not any(iter_scans(call.body))


def _find_library_fallback(goal: Goal) -> Predicate | None:
    """Return the library predicate that replaces native `goal` on a partial list, or None."""
    if isinstance(goal, NativeCall) and goal.predicate in LIBRARY_PREDICATES:
        return LIBRARY + goal.predicate[0], goal.predicate[1]
    return None


def _build_unbound_error(goal: Goal, environment: Environment) -> EvaluationError:
    free_variables = sorted(
        name
        for name in goal.variables - _find_ground_variables(goal, environment)
        if "#" not in name
    )
    subject = " and ".join(free_variables) or "an argument"
    return EvaluationError(
        f"{subject} must have a value before this goal can be decided",
        "give the value in the query, or put a goal that binds it first",
    )
