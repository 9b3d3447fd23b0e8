"""Generating a Python function for each procedure, in continuation-passing style.

A goal is `(function, *args, continuation)`, and its continuation is another goal. Each function
takes its own goal and returns the next, so neither recursion nor backtracking uses Python's stack.
A choice point is `(trail length, goal, state)`, and is resumed by `function(goal, state)`. One is
pushed only after a clause's head and leading tests have succeeded, and a later clause may match.

The source holds only generated names, and the `repr` of symbols and integers. Any other value is
a global constant, so no text of a program can become code.
"""

from collections.abc import Hashable, Sequence
from itertools import takewhile

from symml.engine.prolog.flattening import Call, Cut, FlatClause, FlatGoal, Primitive, Wait
from symml.engine.prolog.primitive_writer import PYTHON_COMPARISONS, PrimitiveWriter
from symml.engine.prolog.source_writer import Linker, SourceLine, SourceWriter
from symml.logic.terms import Struct, Term, Var, iter_variables

MAX_LOOKAHEAD = 8
"""A choice point is pushed unconditionally if more clauses than this remain."""
MAX_INDEXED_ARGUMENTS = 3
LOOP_TURNS = (None,) * 32
"""A self-recursive last call is a loop of this many turns, between returns to the machine."""


def generate_procedure(
    linker: Linker, target: Hashable, arity: int, clauses: Sequence[FlatClause]
) -> list[SourceLine]:
    """Return the source of the procedure `target`, and of the continuations of its clauses."""
    return _ProcedureGenerator(linker, target, arity, clauses).generate_lines()


class _ProcedureGenerator:
    def __init__(
        self, linker: Linker, target: Hashable, arity: int, clauses: Sequence[FlatClause]
    ) -> None:
        self.linker = linker
        self.target = target
        self.name = linker.get_procedure_name(target)
        self.clauses = clauses
        self.registers = [f"a{index}" for index in range(arity)]
        self.has_loop = any(self._is_loop(clause) for clause in clauses)
        self.writer = PrimitiveWriter(linker, SourceWriter())
        self.continuations: list[tuple[str, FlatClause, list[Var], Sequence[FlatGoal]]] = []

    def _is_loop(self, clause: FlatClause) -> bool:
        calls = [goal for goal in clause.goals if isinstance(goal, Call)]
        return len(calls) == 1 and calls[0] is clause.goals[-1] and calls[0].target == self.target

    def _format_current_goal(self) -> str:
        return f"({', '.join([self.name, *self.registers, 'k'])})"

    def generate_lines(self) -> list[SourceLine]:
        source = self.writer.source
        source.clause = self.clauses[0].source if self.clauses else None
        with source.open_block(f"def {self.name}(goal, start=0):"):
            source.write(f"{', '.join(['_', *self.registers, 'k'])} = goal")
            if self.has_loop:
                with source.open_block("for _ in LOOP_TURNS:"):
                    self._write_clauses()
                source.write(f"return {self._format_current_goal()}")
            else:
                self._write_clauses()
        for continuation in self.continuations:  # the loop also visits those that it appends
            self._write_continuation(*continuation)
        return source.lines

    def _write_clauses(self) -> None:
        source = self.writer.source
        for index, register in enumerate(self.registers):
            if any(_is_inspected(clause, index) for clause in self.clauses):
                source.write_dereference(register)
        for index, clause in enumerate(self.clauses[:-1]):
            condition = " and ".join([f"start <= {index}", *self._list_functor_tests(clause)[:1]])
            with source.open_block(f"if {condition}:"):
                source.write("mark = len(trail)")
                self._write_clause(index)
        if self.clauses:
            self._write_clause(len(self.clauses) - 1)
        source.write("return FAIL")

    def _write_clause(self, index: int) -> None:
        clause, writer = self.clauses[index], self.writer
        writer.start_clause(clause, {})
        with writer.source.open_scope():
            writer.match_head(clause.head, self.registers)
            self._write_goals(clause, clause.goals, index, is_entry=True)
        if index < len(self.clauses) - 1 and writer.may_have_bound:
            writer.source.write("if len(trail) > mark: undo_bindings(trail, mark)")

    def _write_continuation(
        self, name: str, clause: FlatClause, variables: list[Var], goals: Sequence[FlatGoal]
    ) -> None:
        writer, source = self.writer, self.writer.source
        names = {variable: source.create_name("v") for variable in variables}
        writer.start_clause(clause, names)
        with source.open_block(f"def {name}(goal):"):
            source.write(f"{', '.join(['_', *names.values(), 'k'])} = goal")
            with source.open_scope():
                self._write_goals(clause, goals, None, is_entry=False)
            source.write("return FAIL")

    def _write_goals(
        self,
        clause: FlatClause,
        goals: Sequence[FlatGoal],
        clause_index: int | None,
        is_entry: bool,
    ) -> None:
        """Write `goals` up to the first call.

        `clause_index` is None if no later clause applies. `is_entry` is false in a continuation.
        """
        writer = self.writer
        for index, goal in enumerate(goals):
            if isinstance(goal, Primitive):
                writer.write_primitive(goal)
            elif isinstance(goal, Cut):
                if not is_entry or goal.args[0] != clause.barrier:
                    writer.source.write(f"del choices[{writer.load_value(goal.args[0])}:]")
                if clause_index is not None:  # a failure after the cut must skip the later clauses
                    with writer.source.open_scope():
                        self._write_goals(clause, goals[index + 1 :], None, is_entry)
                    writer.source.write("return FAIL")
                    return
            elif isinstance(goal, Wait):
                with writer.open_unless_ready(goal):
                    self._write_exit(clause, [goal.fallback], clause_index)
            else:
                self._write_exit(clause, goals[index:], clause_index, is_entry)
                return
        self._write_exit(clause, (), clause_index)

    def _write_exit(
        self,
        clause: FlatClause,
        goals: Sequence[FlatGoal],
        clause_index: int | None,
        may_loop: bool = False,
    ) -> None:
        """Push any choice point, and continue with the call `goals[0]` and the goals after it."""
        writer, source = self.writer, self.writer.source
        remaining = dict.fromkeys(iter_variables(*(*goal.args for goal in goals[1:])))
        all_variables = {*remaining, *iter_variables(*(*goal.args for goal in goals[:1]))}
        if clause.barrier in all_variables and clause.barrier not in writer.names:
            writer.assign_variable(clause.barrier, "len(choices)")
        if clause_index is not None and clause_index < len(self.clauses) - 1:
            current_goal = self._format_current_goal() if self.has_loop else "goal"
            condition = self._format_may_match(self.clauses[clause_index + 1 :])
            source.write(
                f"if {condition}: choices.append((mark, {current_goal}, {clause_index + 1}))"
            )
        if not goals:
            source.write("return k")
            return
        call = goals[0]
        assert isinstance(call, Call)
        args = list(map(writer.build_term, call.args))
        if may_loop and self._is_loop(clause):
            source.write(f"{', '.join([*self.registers, 'start'])} = {', '.join([*args, '0'])}")
            source.write("continue")
            return
        continuation = "k"
        if goals[1:]:
            live_variables = [variable for variable in remaining if variable in writer.names]
            name = self._add_continuation(clause, live_variables, goals[1:])
            continuation = (
                f"({', '.join([name, *map(writer.names.__getitem__, live_variables)])}, k)"
            )
        elif call.keeps_caller and clause.source:
            # It replaces a continuation of this kind, so a loop through `call/N` stays flat.
            name = self._add_continuation(clause, [Var("#marker")], ())
            continuation = f"({name}, None, k[2] if len(k) == 3 and k[1] is None else k)"
        callee = self.linker.get_procedure_name(call.target)
        source.write(f"return ({', '.join([callee, *args, continuation])})")

    def _add_continuation(
        self, clause: FlatClause, variables: list[Var], goals: Sequence[FlatGoal]
    ) -> str:
        """Queue the function that runs `goals` given `variables`, and return its name."""
        name = self.linker.create_continuation_name()
        self.continuations.append((name, clause, variables, goals))
        return name

    def _format_may_match(self, clauses: Sequence[FlatClause]) -> str:
        """Return a test of the registers that is true if any of `clauses` may succeed."""
        if len(clauses) > MAX_LOOKAHEAD:
            return "True"
        return " or ".join(map(self._format_clause_filter, clauses))

    def _list_functor_tests(self, clause: FlatClause) -> list[str]:
        """Return a test for each register that the head of `clause` may not match."""
        return [
            f"({self.writer.format_functor_test(register, term)} or type({register}) is list)"
            for register, term in zip(self.registers, clause.head, strict=True)
            if not isinstance(term, Var)
        ]

    def _format_clause_filter(self, clause: FlatClause) -> str:
        tests = self._list_functor_tests(clause)
        if comparison := _find_leading_comparison(clause):
            registers = dict(zip(clause.head, self.registers, strict=True))
            left, right = (
                registers[term] if isinstance(term, Var) else self.writer.build_term(term)
                for term in comparison.args
            )
            operator = PYTHON_COMPARISONS[comparison.name]
            names = [registers[variable] for variable in iter_variables(*comparison.args)]
            type_tests = "".join(f"type({name}) is not int or " for name in names)
            tests.append(f"({type_tests}{left} {operator} {right})")
        return " and ".join(tests[:MAX_INDEXED_ARGUMENTS]) or "True"


def _find_leading_comparison(clause: FlatClause) -> Primitive | None:
    """Return the first goal of `clause` if it compares only arguments and integers."""
    goal = next((goal for goal in clause.goals if not isinstance(goal, Wait)), None)
    if not isinstance(goal, Primitive) or goal.name not in PYTHON_COMPARISONS:
        return None

    def is_operand(term: Term) -> bool:
        return type(term) is int or (isinstance(term, Var) and term in clause.head)

    return goal if all(map(is_operand, goal.args)) else None


def _is_inspected(clause: FlatClause, index: int) -> bool:
    """Return whether the head, or a test before the first call, reads argument `index`."""
    term = clause.head[index]
    leading_goals = takewhile(lambda goal: isinstance(goal, Primitive | Wait), clause.goals)
    operands = (Struct("", goal.args) for goal in leading_goals if isinstance(goal, Primitive))
    return not isinstance(term, Var) or term in iter_variables(*operands)
