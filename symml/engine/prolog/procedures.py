"""Deciding what each call runs: stated clauses, a built-in, or the order-free engine."""

import math
from collections.abc import Callable, Hashable, Sequence
from enum import Enum, auto
from typing import NamedTuple

from symml.engine.backward.procedures import PROCEDURES
from symml.engine.backward.unification import OpenTerm
from symml.engine.builtins import Builtin
from symml.engine.compiler.compiled_program import CompiledProgram
from symml.engine.internal_names import (
    CONTEXT,
    CONTEXTUAL,
    GLOBAL_CONTEXT,
    INTERNAL_PREFIX,
    LIBRARY,
    QUERY,
    get_role,
    to_public_predicate,
)
from symml.engine.limits import TABLED_COST
from symml.engine.ordered_calls import OrderedGoal
from symml.engine.prolog.builtins import GENERATORS, PRIMITIVES
from symml.engine.prolog.delegation import BuiltInCall, Delegator
from symml.engine.prolog.facts import SourceOrder
from symml.engine.prolog.flattening import (
    Auxiliary,
    Call,
    ClauseFlattener,
    Cut,
    Discipline,
    FlatClause,
    Primitive,
)
from symml.engine.prolog.indexing import FactIndex
from symml.engine.prolog.instrumentation import RECORDING, STATED_FACT, ClauseInstrumenter
from symml.engine.prolog.library import load_library
from symml.engine.prolog.machine import ClauseProcedure, Goal, Machine, Procedure, Search
from symml.engine.prolog.recursion import FiniteRecursion, is_left_recursive
from symml.engine.prolog.terms import (
    MachineTerm,
    build_type_error,
    dereference,
    to_source_term,
    unify,
)
from symml.engine.standard_library import LIBRARY_PREDICATES
from symml.engine.storage.store import FactStore
from symml.engine.undefined_predicates import build_undefined_error
from symml.logic.clauses import Atom, Clause, Literal, Predicate
from symml.logic.control import CUT
from symml.logic.dependency_graph import iter_calls
from symml.logic.goal_terms import CANONICAL_OPERATORS, COMPARE_OPERATORS, NEGATIONS, to_goal_term
from symml.logic.terms import Struct, Term, Var

MIN_INDEXED_FACTS = 8
"""A shorter run of facts is compiled as clauses."""
CONTROL_CONSTRUCTS = frozenset([(",", 2), (";", 2), ("->", 2), CUT])
UNTABLED = INTERNAL_PREFIX + "untabled "
"""The role of a goal that runs the clauses of a predicate that is declared with `:- table`."""
CONTEXT_VARIABLE, OUTER_CONTEXT = Var("#context"), Var("#outer_context")


class View(Enum):
    """One of the procedures of a predicate."""

    CALL = auto()
    """What a goal calls."""
    SEARCH = auto()
    """Its stated clauses, without any table."""
    CLAUSES = auto()
    """Its clauses as facts, with the body as an extra argument."""
    RECORD = auto()
    """Its instrumented clauses, with the record of the derivation as an extra argument."""


EXTRA_FACT_ARGUMENTS = {View.CLAUSES: ("true",), View.RECORD: (STATED_FACT,)}


class PredicateTarget(NamedTuple):
    predicate: Predicate
    view: View = View.CALL
    is_strict: bool = False


class ClauseTarget(NamedTuple):
    """A query, or a goal inside an order-free rule, as a procedure of one clause."""

    clause: Clause
    discipline: Discipline


class PythonTarget(NamedTuple):
    procedure: Procedure


def _create_parameters(arity: int) -> tuple[Var, ...]:
    return tuple(Var(f"#parameter{index}") for index in range(arity))


class ProcedureTable:
    """The procedures of one state of a knowledge base, and the machine that runs them.

    With `records_infinite`, proofs also come from records for calls that may have no last answer.
    """

    def __init__(
        self,
        program: CompiledProgram,
        store: FactStore,
        records_infinite: bool = False,
        keeps_answer_order: bool = True,
    ) -> None:
        self.program = program
        self._records_infinite = records_infinite
        self.machine = Machine(program.symbols, self.define_procedure)
        self.delegator = Delegator(program, store)
        self.source_order = SourceOrder(store)
        self.instrumenter = ClauseInstrumenter(self._is_recorded)
        self.context = GLOBAL_CONTEXT
        self.is_probing = False  # whether `FiniteRecursion` is trying a search without tables
        self.keeps_answer_order = keeps_answer_order  # if False, it needs no such search
        self._has_observations = bool(store.observations)
        self._built_in_calls: dict[Predicate, BuiltInCall | None] = {}

    def start_search(
        self, target: Hashable, args: Sequence[OpenTerm], answers: dict, limit: float = math.inf
    ) -> Search:
        """Return a search that adds up to `limit` distinct instances of `args` to `answers`."""
        terms = list(map(self.delegator.create_converter().from_open_term, args))

        def add_answer() -> bool:
            converter = self.delegator.create_converter()
            row = tuple(map(converter.to_open_term, terms))
            self.machine.extra_steps += converter.open_cell_count
            if row not in answers:
                answers[row] = None
                self.machine.budget.fact_count += TABLED_COST * (1 + converter.open_cell_count)
            return len(answers) >= limit

        return Search(self.machine, target, terms, add_answer)

    def solve_goal(self, goal: OrderedGoal, args: Sequence[OpenTerm]) -> list[tuple]:
        """Return the distinct instances of `args` for which `goal` holds, in source order."""
        answers: dict[tuple, None] = {}
        discipline = Discipline.POSTPONED if goal.is_order_free else Discipline.PROLOG
        target = ClauseTarget(goal.clause, discipline)
        outer_state = self.context, self.is_probing
        self.context, self.is_probing = GLOBAL_CONTEXT, False
        try:
            self.start_search(target, args, answers, goal.limit).advance(math.inf)
        finally:
            self.context, self.is_probing = outer_state
        return list(answers)

    def record_first_solution(self, query: Clause, is_procedural: bool) -> tuple[Term, ...] | None:
        """Return the head of `query` in its first solution, then its record; or None."""
        clause = self.instrumenter.instrument_clause(query, is_procedural)
        target = ClauseTarget(clause, Discipline.PROLOG if is_procedural else Discipline.POSTPONED)
        args = [[None] for _ in clause.head.args]
        solutions: list[Term] = []

        def add_solution() -> bool:
            solutions.append(to_source_term(("", *args)))
            return True

        self.context, self.is_probing = GLOBAL_CONTEXT, False
        Search(self.machine, target, args, add_solution).advance(math.inf)
        return next((solution.args for solution in solutions if isinstance(solution, Struct)), None)

    def _is_recorded(self, predicate: Predicate) -> bool:
        """Return whether the proof of a call must come from its record, rather than a search."""
        is_plain = (
            predicate in self.source_order and predicate not in self.source_order.tabled_predicates
        )
        if not is_plain or predicate in self.program.observation_rewriter.observed:
            return False
        stratum = self.program.get_stratum(predicate)
        if stratum is None or stratum.needs_tables:
            return False
        strata = self.program.find_required_strata([predicate]) if self._records_infinite else ()
        return bool(stratum.backward_only_rule) or any(item.may_be_infinite for item in strata)

    def is_built_in(self, predicate: Predicate) -> bool:
        return get_role(predicate[0]) == LIBRARY or self.program.is_library_call(predicate)

    def resolve_atom(self, atom: Atom, is_strict: bool) -> Call | Primitive | Cut:
        if get_role(atom.name) == RECORDING:
            predicate = atom.name.removeprefix(RECORDING), len(atom.args) - 1
            return Call(PredicateTarget(predicate, View.RECORD), atom.args)
        if not self.is_built_in(atom.predicate):
            is_order_free = is_strict and atom.predicate not in self.program.procedural
            return Call(PredicateTarget(atom.predicate, View.CALL, is_order_free), atom.args)
        name = atom.name.removeprefix(LIBRARY)
        if name == "cut_to_":
            return Cut(atom.args)
        if (name, len(atom.args)) in PRIMITIVES:
            return Primitive(name, atom.args)
        target = PredicateTarget((LIBRARY + name, len(atom.args)))
        return Call(target, atom.args, keeps_caller=True)

    def delegate_literal(self, literal: Literal, variables: Sequence[Var]) -> Call:
        """Return a call that solves the source `literal` in the current observation's context."""
        rewriter = self.program.observation_rewriter
        is_local = any(
            atom.predicate in rewriter.local_predicates for atom, _ in iter_calls([literal])
        )
        if not is_local:
            return self._call_rows(self.delegator.delegate_goal(literal, variables), variables)
        (scoped,) = rewriter.rewrite_body([literal], OUTER_CONTEXT)
        return self._call_in_context(scoped, variables)

    def _call_in_context(self, literal: Literal, variables: Sequence[Var]) -> Call:
        find_rows = self.delegator.delegate_goal(literal, (OUTER_CONTEXT, *variables))
        return self._call_rows(
            lambda *args: [row[1:] for row in find_rows(self.context, *args)], variables
        )

    def _call_rows(self, find_rows: Callable[..., Sequence[tuple]], args: Sequence[Term]) -> Call:
        target = PythonTarget(self.machine.build_row_procedure(find_rows))
        return Call(target, tuple(args), keeps_caller=True)

    def find_mode_test(self, atom: Atom) -> Callable[..., bool] | None:
        is_native = atom.predicate in PRIMITIVES or atom.predicate in GENERATORS
        if is_native or atom.predicate == ("member", 2):
            return None
        call = self._find_built_in_call(atom.predicate)
        return call.is_ready if call else None

    def _find_built_in_call(self, predicate: Predicate) -> BuiltInCall | None:
        if predicate not in self._built_in_calls:
            parameters = _create_parameters(predicate[1])
            atom = Atom(predicate[0], parameters)
            goal, *others = self.program.lower_clause(Clause(Atom(QUERY), (atom,)))[0].body
            names = [parameter.name for parameter in parameters]
            self._built_in_calls[predicate] = (
                BuiltInCall(goal, names, self.delegator)
                if isinstance(goal, Builtin) and not others
                else None
            )
        return self._built_in_calls[predicate]

    def flatten_clause(self, clause: Clause, discipline: Discipline) -> FlatClause:
        is_library = get_role(clause.head.name) == LIBRARY
        return ClauseFlattener(
            self, clause, discipline, None if is_library else clause
        ).flatten_clause()

    def define_procedure(self, target: Hashable) -> Procedure | ClauseProcedure:
        match target:
            case PythonTarget(procedure):
                return procedure
            case Auxiliary():
                clauses = target.build_clauses()
                return ClauseProcedure(target.arity, clauses)
            case ClauseTarget(clause, discipline):
                return ClauseProcedure(
                    len(clause.head.args), [self.flatten_clause(clause, discipline)]
                )
        assert isinstance(target, PredicateTarget)
        role = get_role(target.predicate[0])
        if role == LIBRARY:
            return self._define_built_in(to_public_predicate(target.predicate))
        if role == CONTEXTUAL:
            return self._define_contextual(target)
        if target.view is View.CALL:
            return self._define_call(target)
        return self._define_clauses(target)

    def _wrap_goals(self, arity: int, *goals: Call | Primitive) -> ClauseProcedure:
        """Return the procedure of one clause, whose head is `_create_parameters(arity)`."""
        return ClauseProcedure(arity, [FlatClause(_create_parameters(arity), goals)])

    def _define_built_in(self, predicate: Predicate) -> Procedure | ClauseProcedure:
        name, arity = predicate
        if name == "call":
            return self._build_meta_call()
        if predicate == ("clause", 2):
            return self._call_clauses
        if predicate == ("predicate_property", 2):
            return self.machine.build_row_procedure(self._list_properties)
        if predicate in PRIMITIVES:
            return self._wrap_goals(arity, Primitive(name, _create_parameters(arity)))
        if predicate in GENERATORS:
            return self.machine.build_row_procedure(GENERATORS[predicate])
        if clauses := load_library().get(predicate):
            flat_clauses = [self.flatten_clause(clause, Discipline.PROLOG) for clause in clauses]
            return ClauseProcedure(arity, flat_clauses)
        if (LIBRARY + name, arity) in PROCEDURES:
            find_rows = self.delegator.delegate_procedure((LIBRARY + name, arity))
            return self.machine.build_row_procedure(find_rows)
        if call := self._find_built_in_call(predicate):
            return self.machine.build_row_procedure(call.find_rows)
        parameters = _create_parameters(arity)
        return self._wrap_goals(arity, self.delegate_literal(Atom(name, parameters), parameters))

    def _build_meta_call(self) -> Procedure:
        """Return `call/N`. A control construct is interpreted by the library's `call_/2`."""
        get_procedure, choices = self.machine.get_procedure, self.machine.choices
        targets: dict[tuple[str, int], Hashable] = {}

        def call_goal(goal: Goal) -> Goal:
            term = _get_callable(goal[1]) + goal[2:-1]
            predicate = term[0], len(term) - 1
            if predicate in CONTROL_CONSTRUCTS:
                interpreter = get_procedure(PredicateTarget((LIBRARY + "call_", 2)))
                return interpreter, term if term[1:] else term[0], len(choices), goal[-1]
            if predicate not in targets:
                targets[predicate] = self._resolve_dynamic_call(predicate)
            return get_procedure(targets[predicate]), *term[1:], goal[-1]

        return call_goal

    def _resolve_dynamic_call(self, predicate: Predicate) -> PredicateTarget:
        name, arity = predicate
        if get_role(name) == UNTABLED:
            return PredicateTarget((name.removeprefix(UNTABLED), arity), View.SEARCH)
        if built_in := self._find_dynamic_built_in(predicate):
            return PredicateTarget(built_in)
        if predicate in self.program.defined or self._has_observations:  # which may lack any
            return PredicateTarget(predicate)
        raise build_undefined_error(Atom(name, _create_parameters(arity)), self.program.defined)

    def _find_dynamic_built_in(self, predicate: Predicate) -> Predicate | None:
        """Return the library's predicate for a goal term, which may also name an operator."""
        name, arity = CANONICAL_OPERATORS.get(predicate[0], predicate[0]), predicate[1]
        is_operator = name in COMPARE_OPERATORS and arity == 2
        is_callable_only = name in (*NEGATIONS, ">>") and (name, arity) in load_library()
        is_provided = is_operator or is_callable_only or self.program.is_library_call(predicate)
        is_defined = predicate in self.program.defined
        return (LIBRARY + name, arity) if is_provided and not is_defined else None

    def _call_clauses(self, goal: Goal) -> Goal:
        """`clause/2`. It fails for a built-in, and the list library's solutions count as facts."""
        name, *args = _get_callable(goal[1])
        predicate = name, len(args)
        if predicate in LIBRARY_PREDICATES and self.is_built_in(predicate):
            call = self.machine.get_procedure(PredicateTarget((LIBRARY + name, len(args))))
            is_fact = unify(goal[2], "true", self.machine.trail)
            return (call, *args, goal[-1]) if is_fact else self.machine.failure
        if predicate not in self.source_order:
            return self.machine.failure
        target = PredicateTarget(predicate, View.CLAUSES)
        return self.machine.get_procedure(target), *args, *goal[2:]

    def _list_properties(self, goal: MachineTerm, property_: MachineTerm) -> list[tuple]:
        """`predicate_property/2`, for the properties that an interpreter tests."""
        name, *args = _get_callable(goal)
        predicate = name, len(args)
        if (requested := dereference(property_)) not in ("built_in", "defined"):
            raise build_type_error(requested, "built_in or defined")
        is_built_in = predicate in CONTROL_CONSTRUCTS or self._find_dynamic_built_in(predicate)
        is_stated = requested == "defined" and predicate in self.program.defined
        return [()] if is_built_in or is_stated else []

    def _switch_context(self, goal: Goal, previous_context: int | None = None) -> Goal:
        """Make the first argument the context and bind the second to the old one, or undo that."""
        if previous_context is not None:
            self.context = previous_context
            return self.machine.failure
        _, context, variable, continuation = goal
        self.machine.choices.append((len(self.machine.trail), goal, self.context))
        variable[0], self.context = self.context, dereference(context)
        return continuation

    def _define_contextual(self, target: PredicateTarget) -> ClauseProcedure:
        """Return a procedure that calls the source predicate inside a given context."""
        name, _ = to_public_predicate(target.predicate)
        context, *args = parameters = _create_parameters(target.predicate[1])
        switch = PythonTarget(self._switch_context)
        call = self.resolve_atom(Atom(name, tuple(args)), target.is_strict)
        assert not isinstance(call, Cut)
        return self._wrap_goals(
            len(parameters),
            self.delegate_literal(Atom(CONTEXT, (context,)), [context]),
            Call(switch, (context, OUTER_CONTEXT)),
            call,
            Call(switch, (OUTER_CONTEXT, CONTEXT_VARIABLE)),
        )

    def _define_call(self, target: PredicateTarget) -> Procedure | ClauseProcedure:
        """Return the predicate's clauses, unless it must be answered from a table."""
        name, arity = predicate = target.predicate
        parameters = _create_parameters(arity)
        search = target._replace(view=View.SEARCH)
        is_tabled = predicate in self.source_order.tabled_predicates
        if predicate in self.program.procedural:
            return self._define_memoized(predicate) if is_tabled else self._define_clauses(target)
        is_observed = predicate in self.program.observation_rewriter.local_predicates
        is_block = arity == 2 and name in self.program.classifier_rewriters
        tabled_call = self.delegate_literal(Atom(name, parameters), parameters)
        if is_tabled or not (predicate in self.source_order or is_observed) or is_block:
            return self._wrap_goals(arity, tabled_call)
        stratum = self.program.get_stratum(predicate)
        if stratum and stratum.needs_tables:
            return self._wrap_goals(arity, tabled_call)
        if stratum and stratum.is_recursive and not stratum.backward_only_rule:
            return FiniteRecursion(self, search, tabled_call.target, stratum.may_be_infinite).call
        return self._define_clauses(target)

    def _define_memoized(self, predicate: Predicate) -> ClauseProcedure:
        """Return a procedure that runs the clauses once for each distinct call and context."""
        answers_by_call: dict = {}
        table, parameters = Var("#table"), _create_parameters(predicate[1])
        load_table = self._call_rows(
            lambda *_: [(answers_by_call, self.context)], (table, OUTER_CONTEXT)
        )
        key = Struct("call", (OUTER_CONTEXT, *parameters))
        goal = to_goal_term([Atom(UNTABLED + predicate[0], parameters)])
        call = Call(PredicateTarget((LIBRARY + "call_memoized_", 3)), (table, key, goal))
        return self._wrap_goals(predicate[1], load_table, call)

    def _define_clauses(self, target: PredicateTarget) -> Procedure | ClauseProcedure:
        predicate, extra_args = target.predicate, EXTRA_FACT_ARGUMENTS.get(target.view, ())
        clauses = [] if extra_args else self._list_observed_clauses(predicate)
        definition = self.source_order.build_definition(predicate)
        stratum = self.program.get_stratum(predicate)
        if stratum and not stratum.backward_only_rule and not extra_args:
            definition.sort(key=lambda part: isinstance(part, Clause) and is_left_recursive(part))
        for part in definition:
            if isinstance(part, Clause):
                clauses.append(self._convert_clause(part, target))
            else:
                clauses += self._convert_facts(part, predicate[1], extra_args)
        match clauses:
            case [FlatClause(goals=[Call(PythonTarget(procedure))], source=None)] if not extra_args:
                return procedure
        return ClauseProcedure(predicate[1] + len(extra_args), clauses)

    def _convert_clause(self, clause: Clause, target: PredicateTarget) -> FlatClause:
        if target.view is View.CLAUSES:
            return FlatClause((*clause.head.args, to_goal_term(clause.body)), ())
        is_procedural = target.predicate in self.program.procedural
        discipline = Discipline.STRICT if target.is_strict else Discipline.POSTPONED
        prepared = source = self.program.prepare_clause(clause)
        if target.view is View.RECORD:
            prepared = self.instrumenter.instrument_clause(source, is_procedural)
        return ClauseFlattener(
            self, prepared, Discipline.PROLOG if is_procedural else discipline, source
        ).flatten_clause()

    def _convert_facts(
        self, rows: Sequence[tuple], arity: int, extra_args: tuple[Term, ...]
    ) -> list[FlatClause]:
        if len(rows) < MIN_INDEXED_FACTS:
            decode_term = self.program.symbols.decode_term
            return [FlatClause((*map(decode_term, row), *extra_args), ()) for row in rows]
        convert_term = self.delegator.create_converter().from_open_term
        index = FactIndex([tuple(map(convert_term, row)) for row in rows])
        parameters = _create_parameters(arity)
        return [
            FlatClause((*parameters, *extra_args), [self._call_rows(index.find_rows, parameters)])
        ]

    def _list_observed_clauses(self, predicate: Predicate) -> list[FlatClause]:
        """Return clauses for the facts of `predicate` that the current observation states."""
        parameters = _create_parameters(predicate[1])
        scoped = self.program.observation_rewriter.list_local_facts(
            Atom(predicate[0], parameters), OUTER_CONTEXT
        )
        return [
            FlatClause(parameters, [self._call_in_context(atom, parameters)]) for atom in scoped
        ]


def _get_callable(term: MachineTerm) -> tuple:
    """Return `(name, *args)` for a goal, or raise EvaluationError."""
    term = dereference(term)
    if type(term) is str:
        return (term,)
    if type(term) is not tuple:
        raise build_type_error(term, "a goal")
    return term
