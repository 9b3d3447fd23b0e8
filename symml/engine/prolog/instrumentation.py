"""Rewriting clauses so that each solution also builds the record of how it was derived.

A record is `rule(ClauseIndex, Steps)`. A step is `step(LiteralIndex, Values, Record)`, where Values
are those of the literal's variables when it succeeded, or the list of steps of a branch.
"""

from dataclasses import replace
from itertools import count

from symml.engine.internal_names import INTERNAL_PREFIX, LIBRARY
from symml.logic.clauses import Atom, Clause, Compare, Conditional, Literal, Or
from symml.logic.conditionals import Body, build_conditional, split_conditional
from symml.logic.hoisting import BuiltInTest
from symml.logic.missing import is_guard
from symml.logic.safety import iter_variable_occurrences
from symml.logic.terms import NIL, Struct, Term, Var, make_list

RECORDING = INTERNAL_PREFIX + "recording "
"""The role of a call that has its record as an extra argument."""
STATED_FACT = "fact"
"""The record of a ground fact."""


def list_variables(literal: Literal) -> list[Var]:
    return list(dict.fromkeys(iter_variable_occurrences(literal)))


class ClauseInstrumenter:
    """Instruments clauses. `is_recorded` selects the callees that build records of their own."""

    def __init__(self, is_recorded: BuiltInTest) -> None:
        self.clauses: list[Clause] = []
        self.literals: list[Literal] = []
        self._is_recorded = is_recorded
        self._variables = (Var(f"#record{number}") for number in count())

    def instrument_clause(self, clause: Clause, is_procedural: bool) -> Clause:
        """Return `clause` with its record as an extra argument."""
        body, steps = self._instrument_body(clause.body, is_procedural)
        record = Struct("rule", (len(self.clauses), make_list(steps)))
        self.clauses.append(clause)
        return replace(
            clause, head=replace(clause.head, args=(*clause.head.args, record)), body=body
        )

    def _instrument_body(self, body: Body, is_procedural: bool) -> tuple[Body, list[Term]]:
        goals: list[Literal] = []
        steps: list[Term] = []
        for literal in body:
            if is_guard(literal):
                goals.append(literal)
            elif isinstance(literal, Or):
                steps.append(branch_steps := next(self._variables))
                goals.append(self._instrument_branches(literal, branch_steps, is_procedural))
            else:
                goal, record = self._add_record_argument(literal)
                copy_goals, step = self._build_step(literal, record, is_procedural)
                goals += goal, *copy_goals
                steps.append(step)
        return tuple(goals), steps

    def _add_record_argument(self, literal: Literal) -> tuple[Literal, Term]:
        if not isinstance(literal, Atom) or not self._is_recorded(literal.predicate):
            return literal, NIL
        record = next(self._variables)
        return Atom(RECORDING + literal.name, (*literal.args, record), literal.span), record

    def _build_step(self, literal: Literal, record: Term, is_procedural: bool) -> tuple[Body, Term]:
        """Return the step for `literal`, and any goal that copies its values before they change."""
        values: Term = make_list(list_variables(literal))
        copy_goals: Body = ()
        if is_procedural or isinstance(literal, Atom):
            copy = next(self._variables)
            copy_goals, values = (Atom(LIBRARY + "copy_term", (values, copy)),), copy
        self.literals.append(literal)
        return copy_goals, Struct("step", (len(self.literals) - 1, values, record))

    def _instrument_branches(self, literal: Or, branch_steps: Var, is_procedural: bool) -> Or:
        def instrument_branch(branch: Body, first_steps: list[Term]) -> Body:
            goals, steps = self._instrument_body(branch, is_procedural)
            return *goals, Compare("=", branch_steps, make_list([*first_steps, *steps]))

        if not isinstance(literal, Conditional):
            return Or(tuple(instrument_branch(branch, []) for branch in literal.branches))
        condition, then, otherwise = split_conditional(literal)
        condition, condition_steps = self._instrument_body(condition, is_procedural)
        if otherwise is not None:
            copy_goals, step = self._build_step(literal.branches[1][0], NIL, True)
            otherwise = *copy_goals, *instrument_branch(otherwise, [step])
        conditional = build_conditional(
            condition, instrument_branch(then, condition_steps), otherwise
        )
        return replace(conditional, inputs=literal.inputs)
