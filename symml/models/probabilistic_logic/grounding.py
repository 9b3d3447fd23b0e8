"""Top-down grounding: the engine finds the instances of each rule whose head a query needs."""

from collections.abc import Iterable, Sequence
from math import fsum

from symml.engine.knowledge_base import KnowledgeBase
from symml.engine.prepared_query import PreparedQuery
from symml.errors import LimitError, QueryError, Span
from symml.logic.clauses import Atom, Compare
from symml.logic.control import hide_goal_arguments
from symml.logic.probabilistic_clauses import (
    SUM_TOLERANCE,
    ProbabilisticClause,
    evaluate_annotations,
    is_plain_probability,
)
from symml.logic.safety import compute_scope, iter_variable_occurrences
from symml.logic.terms import Struct, Term, Var, iter_variables
from symml.logic.unification import map_atoms, match, substitute
from symml.models.probabilistic_logic.ground_program import (
    NO_CHOICE,
    Bindings,
    Choice,
    GroundProgram,
    GroundRule,
)
from symml.models.probabilistic_logic.rules import Body, Rule, RuleIndex, has_variable

MAX_GROUND_RULE_COUNT = 1_000_000


class RuleQuery:
    """The query for the instances of `rule` in the relaxation, given values of `parameters`."""

    def __init__(self, relaxation: KnowledgeBase, rule: Rule, parameters: Sequence[Var]) -> None:
        body, self.span = rule.relaxed_body, rule.span
        scope = compute_scope(*map_atoms(body, hide_goal_arguments))
        # A query reports no variable that starts with `_`, and accepts only parameters in scope.
        aliases = {
            variable: Var(f"Any{variable.name}") if variable.name[0] == "_" else variable
            for variable in (*parameters, *scope)
        }
        occurring = set(iter_variable_occurrences(*body))
        self.parameters = [variable for variable in parameters if variable in occurring]
        tests = [Compare("=", variable, variable) for variable in {*self.parameters} - scope]
        goal: Body = (*tests, *body)
        if any(variable != alias for variable, alias in aliases.items()):
            goal = substitute(goal, aliases, once=True)
        names = [aliases[variable].name for variable in self.parameters]
        self.query: PreparedQuery = relaxation.prepare(goal, *names)
        originals = {alias.name: variable for variable, alias in aliases.items()}
        self.outputs = [originals[name] for name in self.query.variables]

    def solve(self, bindings: Bindings) -> list[Bindings]:
        answers = self.query(*[bindings[variable] for variable in self.parameters])
        if len(answers) > MAX_GROUND_RULE_COUNT:
            raise _build_size_error(self.span)
        return [bindings | dict(zip(self.outputs, row, strict=True)) for row in answers.to_terms()]


class Grounder:
    """Extends `ground_program` with the atoms that are asked for, and all that they depend on."""

    def __init__(self, index: RuleIndex, relaxation: KnowledgeBase) -> None:
        self.index, self.relaxation = index, relaxation
        self.ground_program = GroundProgram()
        self.atom_indices: dict[Atom, int] = {}
        self._pending: list[int] = []
        self._queries: dict[Rule, RuleQuery] = {}
        self._choice_indices: dict[tuple[object, ...], int] = {}
        self._choice_variables: dict[int, list[Var]] = {}
        self._rule_count = 0

    def ground_atom(self, atom: Atom) -> int:
        """Return the index of the ground `atom`."""
        atom_index = self._intern_atom(atom)
        while self._pending:
            self._expand_atom(self._pending.pop())
        return atom_index

    def ground_goal(self, body: Body, variables: Sequence[Var]) -> dict[tuple[Term, ...], int]:
        """Return the atom of each possible answer to `body`, by the values of `variables`."""
        first = body[0]
        is_plain = len(body) == 1 and isinstance(first, Atom) and self.index.is_uncertain(first)
        if is_plain and isinstance(first, Atom) and compute_scope(first) == set(variables):
            head, rules = first, [Rule(first, (first,), relaxed_body=self.index.relax_goal(body))]
        else:
            head, rules = self.index.add_goal(body, variables)
        if not variables:
            return {(): self.ground_atom(head)}
        solutions = [*self._solve_body(rule, {}) for rule in rules]
        atoms = {
            _instantiate(Atom("", tuple(variables)), bindings).args: _instantiate(head, bindings)
            for bindings in solutions
        }
        for atom in filter(has_variable, atoms.values()):
            raise self._build_nonground_error(atom, rules[0])
        return {values: self.ground_atom(atom) for values, atom in atoms.items()}

    def _intern_atom(self, atom: Atom) -> int:
        atom_index = self.atom_indices.setdefault(atom, len(self.ground_program.atoms))
        if atom_index == len(self.ground_program.atoms):
            self._pending.append(self.ground_program.add_atom(atom, []))
        return atom_index

    def _expand_atom(self, atom_index: int) -> None:
        atom, ground_rules = self.ground_program.atoms[atom_index], []
        for rule in self.index.find_rules(atom):
            head_bindings = _match_head(rule.head, atom)
            if head_bindings is not None:
                solutions = self._solve_body(rule, head_bindings)
                ground_rules += [self._ground_rule(rule, bindings) for bindings in solutions]
                self._count_rules(len(solutions), rule)
        self.ground_program.rules[atom_index] = ground_rules

    def _count_rules(self, count: int, rule: Rule) -> None:
        self._rule_count += count
        if self._rule_count > MAX_GROUND_RULE_COUNT:
            raise _build_size_error(rule.span)

    def _solve_body(self, rule: Rule, bindings: Bindings) -> list[Bindings]:
        if not (rule.certain or rule.positive):
            return [bindings]
        if rule not in self._queries:
            if not rule.certain and not any(map(has_variable, rule.positive)):
                return [bindings]
            self._queries[rule] = RuleQuery(self.relaxation, rule, list(bindings))
        return self._queries[rule].solve(bindings)

    def _ground_rule(self, rule: Rule, bindings: Bindings) -> GroundRule:
        positive = self._intern_instances(rule.positive, bindings, rule) if rule.positive else ()
        negative = self._intern_instances(rule.negative, bindings, rule) if rule.negative else ()
        choice = self._intern_choice(rule.clause, bindings) if rule.clause else NO_CHOICE
        return GroundRule(positive, negative, choice, rule.outcome, rule, bindings)

    def _intern_instances(
        self, atoms: Iterable[Atom], bindings: Bindings, rule: Rule
    ) -> tuple[int, ...]:
        indices = []
        for atom in atoms:
            instance = _instantiate(atom, bindings)
            if has_variable(instance):
                raise self._build_nonground_error(instance, rule)
            indices.append(self._intern_atom(instance))
        return tuple(indices)

    def _intern_choice(self, clause: ProbabilisticClause, bindings: Bindings) -> int:
        """Return the index of the choice for the values of all variables of `clause`."""
        is_ground_fact = not (bindings or clause.body) and len(clause.heads) == 1
        values = () if is_ground_fact else self._list_choice_values(clause, bindings)
        choices = self.ground_program.choices
        choice_index = self._choice_indices.setdefault((id(clause), *values), len(choices))
        if choice_index == len(choices):
            choices.append(
                Choice(clause, _compute_outcome_probabilities(clause, bindings), bindings)
            )
        return choice_index

    def _list_choice_values(self, clause: ProbabilisticClause, bindings: Bindings) -> list[Term]:
        if id(clause) not in self._choice_variables:
            body = map_atoms(clause.body, hide_goal_arguments)
            self._choice_variables[id(clause)] = list(compute_scope(*clause.heads, *body))
        values = [
            bindings.get(variable, variable) for variable in self._choice_variables[id(clause)]
        ]
        if any(iter_variables(*values)):
            cause = "a variable of this probabilistic clause has no value when it is used"
            raise QueryError(cause, clause.span, "bind each variable in the body or in the call")
        return values

    def _build_nonground_error(self, atom: Atom, rule: Rule) -> QueryError:
        text = ", ".join(map(str, self.index.expand_atom(atom)))
        cause = f"{text} has a variable with no value, so it has no probability"
        return QueryError(cause, rule.span, "give the variable a value with a certain goal")


def _build_size_error(span: Span | None) -> LimitError:
    cause = f"the query depends on over {MAX_GROUND_RULE_COUNT:,} ground rules"
    return LimitError(cause, span, "narrow the goal, or bound the recursion")


def _match_head(head: Atom, atom: Atom) -> Bindings | None:
    """Return the bindings that make `head` the ground `atom` of the same predicate, or None."""
    bindings: Bindings = {}
    for pattern, value in zip(head.args, atom.args, strict=True):
        if type(pattern) is Struct:
            return match(head, atom)
        if (bindings.setdefault(pattern, value) if type(pattern) is Var else pattern) != value:
            return None
    return bindings


def _instantiate(atom: Atom, bindings: Bindings) -> Atom:
    if Struct in map(type, atom.args):
        return substitute(atom, bindings, once=True)
    args = [bindings.get(arg, arg) if type(arg) is Var else arg for arg in atom.args]
    return Atom(atom.name, tuple(args), atom.span)


def _compute_outcome_probabilities(clause: ProbabilisticClause, bindings: Bindings) -> list[float]:
    """Return the probability of each head and, unless the heads are exhaustive, of no head."""
    annotations = clause.annotations
    if is_plain_probability(annotations):
        return [annotations[0], 1 - annotations[0]]
    if bindings and clause.annotation_variables:
        annotations = substitute(annotations, bindings, once=True)
    probabilities = evaluate_annotations(annotations, clause.span)
    remainder = 1 - fsum(probabilities)
    is_exhaustive = len(probabilities) > 1 and remainder < SUM_TOLERANCE or remainder <= 0
    if is_exhaustive and not clause.has_learnable_annotation:
        return probabilities
    return [*probabilities, max(remainder, 0)]
