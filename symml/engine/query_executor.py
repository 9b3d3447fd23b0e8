"""Query execution: compiles a goal to rules and selects the evaluator that runs them.

A *scoped* body is one whose atoms have been assigned to observation contexts (`assign_contexts`).
"""

import math
import weakref
from collections.abc import Callable, Sequence, Sized
from contextlib import suppress
from dataclasses import replace
from functools import partial
from numbers import Integral

import numpy as np

from symml.engine.answers import Answers
from symml.engine.backward.evaluator import BackwardEvaluator, Solver
from symml.engine.backward.unification import OpenTerm, is_ground, rename_variables
from symml.engine.builtins import NativeCall
from symml.engine.change_log import KnowledgeBaseChange, Retraction
from symml.engine.compiler.compiled_program import CompiledProgram
from symml.engine.compiler.ir import (
    CompiledRule,
    build_scan,
    iter_nested_goals,
    iter_scans,
    may_depend_on_order,
)
from symml.engine.date_joins import DateJoinChecker
from symml.engine.forward.evaluator import ForwardEvaluator, Relations
from symml.engine.forward.incremental import Replacement
from symml.engine.forward.magic_sets import MagicSetRewriter
from symml.engine.internal_names import BATCH_INPUT, GLOBAL_CONTEXT, INTERNAL_PREFIX, QUERY
from symml.engine.key_order import KeyCycleError
from symml.engine.limits import StepLimitExceeded
from symml.engine.ordered_calls import OrderedGoal
from symml.engine.storage.relations import IdRow, Relation, to_rows
from symml.engine.storage.store import FactStore
from symml.engine.undefined_predicates import DefinitionChecker
from symml.errors import QueryError, suggest_name
from symml.logic.checks import check_goal
from symml.logic.clauses import Atom, Clause, Literal, Predicate
from symml.logic.conditionals import build_query_context
from symml.logic.control import expand_body, has_control, hide_goal_arguments
from symml.logic.program import FactTable, Observation
from symml.logic.safety import compute_scope, iter_variable_occurrences
from symml.logic.terms import Struct, Term, Var
from symml.logic.unification import map_atoms, substitute
lazy from symml.engine.backward.recursion_shape import predict_repeated_calls
lazy from symml.engine.prolog.procedures import ProcedureTable
lazy from symml.engine.prolog.race import Race

ENGINES = FORWARD, BACKWARD = "forward", "backward"
MAX_BACKWARD_STEPS = 30_000
"""With no engine specified, forward chaining takes over after this many backward steps."""
MAX_CACHED_ANSWERS = 2_000_000
"""The maximum number of tabled answers that are cached between queries."""
MAX_CACHED_PROGRAMS = 8
BETWEEN = "between", 3


class QueryExecutor:
    """A fact store with its compiled program and both evaluators.

    `parent` is set on a temporary executor that adds observations to it for one query.
    `compiled_programs` is the cache of another executor with the same clauses.
    """

    def __init__(
        self,
        store: FactStore,
        parent: QueryExecutor | None = None,
        compiled_programs: dict[tuple[frozenset[Predicate], ...], CompiledProgram] | None = None,
    ) -> None:
        self.store = store
        self.symbols = store.symbols
        self.parent = parent
        self.default_context = GLOBAL_CONTEXT
        self._compiled_programs = compiled_programs or {}
        self._store_sizes = self._measure_store()
        self._backward_evaluators: dict[bool, tuple[BackwardEvaluator, int]] = {}
        # Without a cycle through the compiled program, the facts are freed with the executor.
        self._weak_solver = partial(QueryExecutor._solve_in_order, weakref.proxy(self))
        self._reset_program()
        self.forward = ForwardEvaluator(self.compiled_program, store.get_relation)

    def _measure_store(self) -> list[int]:
        """Return the sizes of the append-only collections that the compiled program depends on."""
        store = self.store
        collections: list[Sized] = [
            store.clauses,
            store.blocks,
            store.asserted,
            store.local,
            store.nullable,
            store.table_modes,
            store.uncertain,
        ]
        return list(map(len, collections))

    def _reset_program(self) -> None:
        """Load the compiled program of the store's current clauses, and drop its checkers."""
        self.compiled_program = self._load_program()
        self._definition_checker: DefinitionChecker | None = None
        self._date_join_checker: DateJoinChecker | None = None
        self._procedure_table: ProcedureTable | None = None

    def _load_program(self) -> CompiledProgram:
        store = self.store
        key = frozenset(store.asserted), store.observed_predicates, store.nullable
        if key not in self._compiled_programs:
            if len(self._compiled_programs) > MAX_CACHED_PROGRAMS:
                self._compiled_programs.popitem()
            self._compiled_programs[key] = CompiledProgram(
                self.symbols,
                store.clauses[:],
                store.blocks,
                *key,
                store.python_functions,
                store.table_modes,
            )
        return self._compiled_programs[key]

    @property
    def definition_checker(self) -> DefinitionChecker:
        if self._definition_checker is None:
            self._definition_checker = DefinitionChecker(
                self.compiled_program, self.store.uncertain, self.store.network_predicates
            )
        return self._definition_checker

    @property
    def date_join_checker(self) -> DateJoinChecker:
        if self._date_join_checker is None:
            self._date_join_checker = DateJoinChecker(self.store, self.compiled_program)
        return self._date_join_checker

    @property
    def procedure_table(self) -> ProcedureTable:
        if self._procedure_table is None:
            self._procedure_table = ProcedureTable(self.compiled_program, self.store)
        return self._procedure_table

    def _solve_in_order(self, goal: OrderedGoal, args: Sequence[OpenTerm]) -> Sequence[tuple]:
        return self.procedure_table.solve_goal(goal, args)

    def _attach_machine(self) -> None:
        """Make the compiled program, which child executors share, use this executor's facts."""
        self.compiled_program.solve_in_order = self._weak_solver

    def apply_change(self, change: KnowledgeBaseChange) -> None:
        """Apply `change` to the store, and invalidate the caches that depend on it."""
        store = self.store
        tables = change.tables if isinstance(change, Retraction) and self.forward.fixpoints else ()
        removals = [
            (table.predicate, store.get_relation(table.predicate), store.find_facts(table))
            for table in tables
        ]
        store.apply_change(change)
        for predicate, old, row_numbers in removals:
            new = store.get_relation(predicate)
            self.forward.record_retraction(Replacement(predicate, old, new, row_numbers))
        self._backward_evaluators.clear()
        self.forward.current_relations.clear()
        self._date_join_checker = self._procedure_table = None
        if self._store_sizes != self._measure_store():
            self._store_sizes = self._measure_store()
            self._compiled_programs.clear()
            self._reset_program()
            self.forward.compiled_program = self.compiled_program

    def discard_partial_tables(self) -> QueryExecutor:
        """Discard the answer tables, which an error may have left incomplete, and return self."""
        self._backward_evaluators.clear()
        return self

    def with_observations(
        self, observations: Sequence[Observation], replace_existing: bool = False
    ) -> QueryExecutor:
        """Return a child executor that adds `observations`, or has only them if replacing."""
        store = self.store.with_observations(observations, replace_existing)
        child = QueryExecutor(store, self, self._compiled_programs)
        if len(observations) == 1:
            child.default_context = len(child.store.observations) - 1
        for predicate, relation in self.forward.current_relations.items():
            if not predicate[0].startswith(INTERNAL_PREFIX) and not self.store.blocks:
                child.forward.current_relations[predicate] = relation
        return child

    def with_facts(self, added: Sequence[Atom], removed: Sequence[FactTable]) -> QueryExecutor:
        """Return an executor for the same rules, without the facts `removed` and with `added`."""
        return QueryExecutor(self.store.with_facts(added, removed), None, self._compiled_programs)

    def find_context(self, term: Term) -> int | None:
        return None if isinstance(term, Var | Struct) else self.store.contexts.get(term)

    def prepare_goal(
        self, goal: Sequence[Literal], parameters: Sequence[Var] = ()
    ) -> tuple[Literal, ...]:
        """Check `goal`, and return it scoped and with its missing-value guards."""
        bound_goal = substitute(tuple(goal), dict.fromkeys(parameters, 0)) if parameters else goal
        check_goal(bound_goal, self.compiled_program.defined)
        self._attach_machine()
        goal = self.expand_goal(goal, parameters)
        self.definition_checker.check_goal(goal, lenient=self.parent is not None)
        self.date_join_checker.check_goal(goal)
        return self.assign_contexts(self.compiled_program.guards.guard_body(goal))

    def expand_goal(
        self, goal: Sequence[Literal], parameters: Sequence[Var] = ()
    ) -> Sequence[Literal]:
        """Return `goal` with `findall/3`, `forall/2` and if-then-else in their order-free forms."""
        if not has_control(goal):
            return goal
        context = build_query_context(goal, parameters)
        return expand_body(goal, context, self.compiled_program.is_library_call)

    def assign_contexts(self, goal: Sequence[Literal]) -> tuple[Literal, ...]:
        """Return `goal`, already checked and guarded, scoped to the observations that it names."""
        return self.compiled_program.observation_rewriter.rewrite_query(
            goal, self.find_context, self.default_context
        )

    def compile_query(
        self, head: Sequence[Term], body: Sequence[Literal], bound_count: int = 0
    ) -> list[CompiledRule]:
        """Compile scoped `body` to rules. The first `bound_count` terms of `head` are inputs."""
        self._attach_machine()
        return self.compiled_program.lower_clause(
            Clause(Atom(QUERY, tuple(head)), tuple(body)), bound_count
        )

    def solve_body(
        self,
        output_terms: Sequence[Term],
        body: Sequence[Literal],
        engine: str | None = None,
        limit: int | None = None,
    ) -> Answers:
        """Return the values of `output_terms` in the solutions of scoped `body`, up to `limit`."""
        check_engine(engine)
        check_limit(limit)
        rules = self.compile_query(output_terms, body)
        names = tuple(map(str, output_terms))
        if engine != FORWARD and self._suits_search(rules, limit):
            query = Clause(Atom(QUERY, tuple(output_terms)), tuple(body))
            rows = map(self._freeze_variables, self._search_answers(query, rules, engine, limit))
            answers = Answers(names, list(dict.fromkeys(rows)), self.symbols)
        else:
            answers = Answers(names, self.evaluate_query(rules, engine), self.symbols)
        if limit is None or len(answers) <= limit:
            return answers
        first_rows = [tuple(map(self.symbols.intern_term, row)) for row in answers.to_terms(limit)]
        return Answers(names, first_rows, self.symbols)

    def _suits_search(self, rules: Sequence[CompiledRule], limit: int | None) -> bool:
        """Return whether a query needs unification or, given a `limit`, may have no last answer."""
        if limit is None:
            return any(map(self.compiled_program.find_backward_only_rule, rules))
        return self.may_be_infinite(rules)

    def may_be_infinite(self, rules: Sequence[CompiledRule]) -> bool:
        """Return whether a query may have, or depend on, infinitely many answers."""
        program = self.compiled_program
        if any(map(program.find_backward_only_rule, rules)):
            return True
        strata = program.find_required_strata(*rule.callees for rule in rules)
        all_rules = [*rules, *(*stratum.rules for stratum in strata)]
        goals = (*iter_nested_goals(rule.body) for rule in all_rules)
        has_range = any(
            isinstance(goal, NativeCall) and goal.predicate == BETWEEN for goal in goals
        )
        return has_range or any(stratum.may_be_infinite for stratum in strata)

    def _search_answers(
        self, query: Clause, rules: Sequence[CompiledRule], engine: str | None, limit: int | None
    ) -> Sequence[tuple]:
        if self.compiled_program.find_procedural_goal(query.body):
            variables = [~index for index in range(len(query.head.args))]
            return self._solve_in_order(OrderedGoal(query, limit=limit or math.inf), variables)
        strata = self.compiled_program.find_required_strata(*rule.callees for rule in rules)
        bodies = (rule.body for rule in [*rules, *(*stratum.rules for stratum in strata)])
        needs_order = limit is not None or any(map(may_depend_on_order, bodies))
        build_table = partial(
            ProcedureTable, self.compiled_program, self.store, keeps_answer_order=needs_order
        )
        race = Race(query, limit, build_table, predict_repeated_calls(strata))
        solve = self.build_solver(rules, reuse_derived=not engine)
        answers = race.run(self.symbols.budget, lambda: solve(()))
        if race.has_interrupted_tables:
            self.discard_partial_tables()
        return answers

    def get_backward_evaluator(self, reuse_derived: bool) -> BackwardEvaluator:
        """Return the backward evaluator. With `reuse_derived`, it reads materialized relations."""
        evaluator, cached_relation_count = self._backward_evaluators.get(reuse_derived, (None, 0))
        forward = self.forward
        self._attach_machine()
        relation_count = len(forward.current_relations) if reuse_derived else 0
        if (
            evaluator is None
            or cached_relation_count != relation_count
            or evaluator.scheduler.cached_answer_count > MAX_CACHED_ANSWERS
        ):

            def get_materialized(predicate: Predicate) -> Relation | None:
                is_materialized = (
                    forward.is_materialized(predicate)
                    if reuse_derived
                    else predicate not in forward.compiled_program.clauses
                )
                return forward.get_relation(predicate) if is_materialized else None

            evaluator = BackwardEvaluator(self.compiled_program, get_materialized)
            self._backward_evaluators[reuse_derived] = evaluator, relation_count
        return evaluator

    def build_solver(
        self, rules: Sequence[CompiledRule], bound_count: int = 0, reuse_derived: bool = True
    ) -> Solver:
        """Return a backward solver from the first `bound_count` ids to rows of the other ids."""
        solvers = [
            self.get_backward_evaluator(reuse_derived).build_solver(rule, bound_count)
            for rule in rules
        ]
        if len(rules) == 1 and not self.compiled_program.find_backward_only_rule(
            rules[0], bound_count
        ):
            return solvers[0]
        return lambda key: [
            *{self._freeze_variables(row): None for solve in solvers for row in solve(key)}
        ]

    def _freeze_variables(self, row: tuple) -> IdRow:
        """Return `row` with each unbound variable replaced by a constant: `_1`, `_2`, ..."""
        if all(map(is_ground, row)):
            return row
        intern_constant = self.symbols.intern_constant
        return rename_variables(
            row, lambda number: intern_constant(Var(f"_{number + 1}")), self.symbols
        )

    def evaluate_query(
        self, rules: list[CompiledRule], engine: str | None
    ) -> np.ndarray | Sequence[IdRow]:
        """Return a query's answers, as columns or as rows of ids."""
        check_engine(engine)
        needs_unification = any(map(self.compiled_program.find_backward_only_rule, rules))
        if engine == FORWARD:
            return self.forward.evaluate_query(rules).get_columns()
        if not engine and not needs_unification:
            try:
                return self._evaluate_ground_query(rules)
            except KeyCycleError:  # only backward chaining knows which keys a query needs
                self.discard_partial_tables()
        return self.build_solver(rules, reuse_derived=not engine)(())

    def _evaluate_ground_query(self, rules: list[CompiledRule]) -> np.ndarray | Sequence[IdRow]:
        """Evaluate a query that needs no unification, with the engine that suits it."""
        if not (_has_constant(rules) and self._needs_derivation(rules)):
            return self.forward.evaluate_query(rules).get_columns()
        answers = self.run_with_step_limit(lambda: self.build_solver(rules)(()), MAX_BACKWARD_STEPS)
        return self.evaluate_with_magic_sets(rules).get_columns() if answers is None else answers

    def evaluate_with_magic_sets(
        self, rules: list[CompiledRule], extra_relations: Relations | None = None
    ) -> Relation:
        """Evaluate a query forward, deriving only the facts that are relevant to it."""
        strata = MagicSetRewriter(self.get_backward_evaluator(True)).rewrite_query(rules)
        return self.forward.evaluate_strata(strata, extra_relations)[rules[0].predicate]

    def evaluate_batch(
        self, rules: list[CompiledRule], solve: Solver, table: FactTable, engine: str | None
    ) -> np.ndarray | Sequence[IdRow]:
        """Return the query's answers for each row of `table`, which binds its first arguments."""
        input_relation = self.store.build_input_relation(table)
        needs_unification = any(
            self.compiled_program.find_backward_only_rule(rule, input_relation.arity)
            for rule in rules
        )
        if engine != BACKWARD and not needs_unification:
            with suppress(*([] if engine else [KeyCycleError])):
                return self._evaluate_seeded_query(rules, input_relation, engine)
        keys = to_rows(input_relation.get_columns(), input_relation.size)
        return [key + row for key in keys for row in solve(key)]

    def _evaluate_seeded_query(
        self, rules: list[CompiledRule], input_relation: Relation, engine: str | None
    ) -> np.ndarray:
        """Evaluate a query forward, with its first arguments bound by `input_relation`."""
        input_predicate = BATCH_INPUT, input_relation.arity
        extra_relations = {input_predicate: input_relation}
        seeded_rules = [
            replace(
                rule,
                body=(build_scan(input_predicate, rule.head[: input_relation.arity]), *rule.body),
            )
            for rule in rules
        ]
        if not engine and self._needs_derivation(rules):
            return self.evaluate_with_magic_sets(seeded_rules, extra_relations).get_columns()
        return self.forward.evaluate_query(seeded_rules, extra_relations).get_columns()

    def run_with_step_limit[T](self, solve: Callable[[], T], max_steps: float) -> T | None:
        """Return `solve()`, or None if backward chaining exceeds `max_steps`.

        On None, the partially filled answer tables are discarded.
        """
        budget = self.symbols.budget
        budget.remaining_steps = max_steps
        try:
            return solve()
        except StepLimitExceeded:
            self._backward_evaluators.pop(True, None)
            budget.fact_count = 0
            return None
        finally:
            budget.remaining_steps = float("inf")

    def _needs_derivation(self, rules: Sequence[CompiledRule]) -> bool:
        """Return whether a query needs a predicate that may be costly to derive in full."""
        return not all(map(self.forward.is_cheap_to_derive, (*rule.callees for rule in rules)))


def _has_constant(rules: Sequence[CompiledRule]) -> bool:
    return any(
        len(atom.variables) < len(atom.args) for rule in rules for atom, _ in iter_scans(rule.body)
    )


def check_engine(engine: str | None) -> None:
    if engine is not None and engine not in ENGINES:
        fix = suggest_name(str(engine), ENGINES) or "choose forward or backward, or name none"
        raise QueryError(f"there is no engine called {engine}", fix=fix)


def check_limit(limit: int | None) -> None:
    if limit is not None and (
        not isinstance(limit, Integral) or isinstance(limit, bool) or limit < 1
    ):
        raise QueryError(f"limit must be an integer of at least 1, got {limit!r}")


def find_outer_variables(body: Sequence[Literal]) -> list[Var]:
    """Return the variables that a body binds, in the order written."""
    scope = compute_scope(*map_atoms(body, hide_goal_arguments))
    return [
        variable
        for variable in dict.fromkeys(iter_variable_occurrences(*body))
        if variable in scope
    ]


def find_answer_variables(goal: Sequence[Literal]) -> list[Var]:
    """Return the variables of `goal` that answers report: those not starting with `_`."""
    return [
        variable for variable in find_outer_variables(goal) if not variable.name.startswith("_")
    ]
