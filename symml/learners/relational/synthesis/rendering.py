"""Conversion of a candidate program to clauses, with each goal after those that bind its inputs."""

from collections import Counter
from collections.abc import Sequence

from symml.learners.relational.synthesis.derivations import ProgramClause
from symml.learners.relational.synthesis.expressions import Expression
from symml.learners.relational.synthesis.functions import Function
from symml.learners.relational.synthesis.primitives import load_primitives
from symml.learners.relational.synthesis.specification import Specification
from symml.learners.relational.synthesis.values import NUMBER_TYPE, ValueType
from symml.learners.relational.variable_names import (
    assign_variable_names,
    list_variable_occurrences,
)
from symml.logic.clauses import Atom, Clause, Compare, Literal, Not
from symml.logic.terms import Term, Var
from symml.logic.unification import substitute, unify

NEGATED_OPERATORS = {"=": "!=", "<=": ">"}


class ClauseWriter:
    """Writes one clause of the predicate `name`."""

    def __init__(self, name: str, specification: Specification) -> None:
        self.name, self.specification = name, specification
        self.body: list[Literal] = []
        self._name_stems: dict[Term, str] = {}
        self._variables: dict[Expression, Var] = {}
        self._outputs_by_call: dict[tuple, list[Var]] = {}
        self._used_output_counts: Counter[tuple] = Counter()
        self._late_variables: set[Var] = set()  # outputs that must be unbound when called

    def build_clause(self, clause: ProgramClause) -> Clause:
        specification = self.specification
        call_args = [arg for call in clause.scheme.calls for arg in call]
        self._count_used_outputs([clause.output, *clause.guards, *call_args])
        inputs = list(map(self._write_expression, specification.inputs))
        late_guards = [item for item in clause.guards if item.variable_mask >> len(inputs)]
        for guard in (*clause.scheme.guards, *clause.guards):
            if guard not in late_guards:
                self._write_expression(guard)
        for call, result in zip(clause.scheme.calls, specification.results, strict=False):
            args = list(map(self._write_expression, call))
            self.body.append(self._build_target_atom(args, self._write_expression(result)))
        for guard in late_guards:
            self._write_expression(guard)
        output = self._create_variable(specification.output_type)
        self.body.append(Compare("=", self._write_expression(clause.output), output))
        head = self._build_target_atom(inputs, output)
        return assign_variable_names(self._apply_equalities(head), self._name_stems)

    def _count_used_outputs(self, roots: Sequence[Expression]) -> None:
        expressions = list(roots)
        for expression in expressions:  # the loop also visits the expressions that it appends
            expressions += expression.args
        self._used_output_counts.update(
            (item.function.mode, item.args)
            for item in set(expressions)
            if item.function is not None
        )

    def _build_target_atom(self, inputs: Sequence[Var], output: Var) -> Atom:
        if (position := self.specification.output_position) is None:
            return Atom(self.name, tuple(inputs))
        return Atom(self.name, (*inputs[:position], output, *inputs[position:]))

    def _create_variable(self, value_type: ValueType) -> Var:
        variable = Var(f"V{len(self._name_stems)}")
        is_number = value_type == NUMBER_TYPE
        self._name_stems[variable] = "L" if value_type.list_depth else "N" if is_number else "X"
        return variable

    def _write_expression(self, expression: Expression) -> Var:
        """Append the goals that compute `expression`, and return the variable that holds it."""
        if expression in self._variables:
            return self._variables[expression]
        self._variables[expression] = variable = self._create_variable(expression.type)
        if (function := expression.function) is None:
            return variable
        call = function.mode, expression.args
        if function.selector is not None and self._used_output_counts[call] == 1:
            function = function.selector
        if call not in self._outputs_by_call:
            self._outputs_by_call[call] = self._write_call(function, expression.args)
        if outputs := self._outputs_by_call[call]:
            self._name_stems[outputs[function.output_index]] = self._name_stems[variable]
            self._variables[expression] = outputs[function.output_index]
        return self._variables[expression]

    def _write_call(self, function: Function, args: Sequence[Expression]) -> list[Var]:
        """Append a call of `function`, or the definition of a primitive, and return its outputs."""
        mode = function.mode
        inputs = list(map(self._write_expression, args))
        outputs = [self._create_variable(function.output_type) for _ in mode.outputs]
        by_position = dict(zip(mode.inputs + mode.outputs, inputs + outputs, strict=True))
        terms = tuple(by_position[position] for position in sorted(by_position))
        goal: Literal = Atom(mode.predicate[0], terms)
        if definition := load_primitives().get(mode.predicate):
            parameters = list_variable_occurrences(definition.head)
            goal = substitute(definition.body[0], dict(zip(parameters, terms, strict=True)))
        self.body.append(_negate_goal(goal) if function.is_negated else goal)
        if not function.is_steadfast:
            self._late_variables.update(outputs)
        return outputs

    def _apply_equalities(self, head: Atom) -> Clause:
        """Return the clause with each `=` applied as a substitution, where that is safe."""
        bindings: dict[Var, Term] = {}
        body = []
        for goal in self.body:
            if (
                isinstance(goal, Compare)
                and goal.op == "="
                and self._late_variables.isdisjoint(list_variable_occurrences(goal))
                and (new_bindings := unify(goal.right, goal.left, bindings)) is not None
            ):
                bindings = new_bindings
            else:
                body.append(goal)
        return substitute(Clause(head, tuple(body)), bindings)


def _negate_goal(goal: Literal) -> Literal:
    if isinstance(goal, Compare):
        return Compare(NEGATED_OPERATORS[goal.op], goal.left, goal.right)
    return Not((goal,))
