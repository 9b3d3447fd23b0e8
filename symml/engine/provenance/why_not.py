"""Explaining a failed goal: the closest rules, and the literals at which each failed."""

from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass, replace

from symml.engine.binding_text import MAX_LISTED_ROWS, format_bindings
from symml.engine.compiler.compiled_program import is_asserted_clause
from symml.engine.internal_names import CONTEXTUAL, LIBRARY, LOCAL_FACTS, get_role
from symml.engine.provenance.explanation import format_location
from symml.engine.provenance.proof_nodes import (
    FAILED,
    FALSE,
    MISSING,
    SUPERLATIVES,
    TRIED,
    ProofNode,
    get_aggregate_noun,
)
from symml.engine.provenance.proofs import ProofBuilder, build_substitution
from symml.engine.provenance.source_mapping import to_source_atom, to_source_body, to_source_term
from symml.errors import QueryError
from symml.logic.clauses import (
    Aggregate,
    Atom,
    Clause,
    Compare,
    Conditional,
    Literal,
    Not,
    Or,
    Predicate,
)
from symml.logic.conditionals import split_conditional
from symml.logic.hoisting import hoist_tests
from symml.logic.missing import is_guard
from symml.logic.printer import show
from symml.logic.safety import compute_scope, iter_variable_occurrences, schedule_literals
from symml.logic.terms import Term, Var, iter_variables
from symml.logic.unification import rename_variables, substitute, unify

MAX_DISPLAYED_RULES = 3
MAX_DEPTH = 6
MAX_ATTEMPTS = 2000
RESULT = Var("#result")


@dataclass(slots=True)
class LiteralOutcome:
    """One literal of an attempt, and the variables that it is the first to bind.

    `is_deciding` is true if it supplies a value to a literal that fails. `note` lists the other
    values for which a failed literal was tried.
    """

    literal: Literal
    holds: bool
    new_variables: Set[Var] = frozenset()
    is_deciding: bool = False
    note: str = ""


@dataclass(slots=True)
class ProofAttempt:
    """A partial solution of a body, with the outcome of each literal that was tried."""

    outcomes: list[LiteralOutcome]
    skipped_count: int

    @property
    def distance(self) -> tuple[int, int]:
        satisfied_count = sum(outcome.holds for outcome in self.outcomes)
        return len(self.outcomes) - satisfied_count + self.skipped_count, -satisfied_count


def _mark_deciding_literals(outcomes: Sequence[LiteralOutcome]) -> None:
    needed_variables = set[Var]()
    for outcome in reversed(outcomes):
        outcome.is_deciding = not needed_variables.isdisjoint(outcome.new_variables)
        if outcome.is_deciding or not outcome.holds:
            needed_variables.update(iter_variable_occurrences(outcome.literal))


def order_by_bindings(body: Sequence[Literal]) -> list[Literal]:
    """Return `body` in a runnable order that defers atoms with no bound argument."""
    remaining = list(body)
    order = []
    bound = set[Var]()
    while remaining:
        candidates = (literal for literal in remaining if _has_bound_argument(literal, bound))
        selected = next(candidates, remaining[0])
        order.append(selected)
        remaining.remove(selected)
        if isinstance(selected, Atom | Or):
            bound |= compute_scope(selected)
    runnable, blocked, _ = schedule_literals(order)
    return runnable + blocked


def _has_bound_argument(literal: Literal, bound: set[Var]) -> bool:
    if isinstance(literal, Atom) and literal.args:
        return any(not isinstance(arg, Var) or arg in bound for arg in literal.args)
    return not isinstance(literal, Compare) or compute_scope(literal) <= bound


class FailureExplainer:
    """Builds proof nodes for goals that fail.

    `explain_other_label(classifier, observation, label)` explains why the class is not `label`.
    `max_rules` is the number of rules shown for each failed atom, or None for all.
    """

    def __init__(
        self,
        prover: ProofBuilder,
        explain_other_label: Callable[[str, Term, Term], ProofNode],
        max_rules: int | None = MAX_DISPLAYED_RULES,
    ) -> None:
        self.prover = prover
        self.explain_other_label = explain_other_label
        self.compiled_program = prover.executor.compiled_program
        self.max_rules = max_rules
        self._failed_nodes: dict[tuple[tuple[Term, ...], Atom], ProofNode] = {}
        self._attempt_count = 0

    def try_body(self, body: Sequence[Literal]) -> ProofAttempt:
        """Satisfy the literals of `body` greedily, skipping those that depend on a failed one."""
        self._attempt_count += 1
        satisfied: list[Literal] = []
        outcomes = []
        values = dict[Var, Term]()
        unbound_variables = set[Var]()
        for literal in order_by_bindings(hoist_tests(body, self.compiled_program.is_library_call)):
            if not unbound_variables.isdisjoint(iter_variable_occurrences(literal)):
                continue
            try:
                solution = self.prover.find_witness([*satisfied, literal])
            except QueryError:  # it needs a value that a failed literal would have given
                continue
            if solution is None:
                note = self._describe_other_values(literal, satisfied, values)
                outcomes.append(LiteralOutcome(literal, False, note=note))
                unbound_variables |= compute_scope(literal) - (
                    set() if is_guard(literal) else values.keys()
                )
            else:
                outcomes.append(LiteralOutcome(literal, True, solution.keys() - values.keys()))
                satisfied.append(literal)
                values = solution
        _mark_deciding_literals(outcomes)
        for outcome in outcomes:
            outcome.literal = substitute(outcome.literal, values, once=True)
        return ProofAttempt(outcomes, len(body) - len(outcomes))

    def _describe_other_values(
        self, literal: Literal, satisfied: Sequence[Literal], values: dict[Var, Term]
    ) -> str:
        """List the solutions of `satisfied`, if `literal` fails for more than one of them."""
        names = {
            variable: str(to_source_term(variable))
            for variable in iter_variable_occurrences(literal)
            if variable in values and not variable.name.startswith("#")
        }
        answers = self.prover.executor.solve_body(list(names), satisfied) if names else None
        if answers is None or len(answers) < 2:
            return ""
        rows = answers.to_terms(MAX_LISTED_ROWS)
        return f"tried with {format_bindings(list(names.values()), rows, len(answers))}"

    def explain_attempt(self, attempt: ProofAttempt, depth: int = 0) -> list[ProofNode]:
        """Return a node per literal. One that holds has its proof only if it is deciding."""
        nodes: list[ProofNode] = []
        for outcome in attempt.outcomes:
            literal = outcome.literal
            if outcome.holds:
                proved = self.prover.prove_body([literal])
                nodes += proved if outcome.is_deciding else map(self._drop_premises, proved)
            elif is_guard(literal):
                nodes.append(ProofNode(f"{literal.right} has a value", MISSING, False))
            elif to_source_body([literal]):
                node = self.explain_failure(literal, depth)
                nodes.append(self._add_note(node, outcome.note) if outcome.note else node)
        return nodes

    def _drop_premises(self, node: ProofNode) -> ProofNode:
        has_premises = node.because or node in self.prover.nested_goals
        return replace(node, because=[], omitted_count=0) if has_premises else node

    def _add_note(self, node: ProofNode, note: str) -> ProofNode:
        """Return a copy of `node`, which other steps may share, with `note` added."""
        annotated = replace(node, note=", ".join(filter(None, [node.note, note])))
        if literal := self.prover.nested_goals.pop(node, None):
            self.prover.nested_goals[annotated] = literal
        return annotated

    def explain_failure(self, literal: Literal, depth: int) -> ProofNode:
        """Return a node that explains why the scoped `literal` has no solution."""
        source_form = to_source_body([literal])
        subject = source_form[0] if len(source_form) == 1 else source_form
        if isinstance(literal, Not):
            return ProofNode(
                subject, FALSE, False, self.prover.prove_first_solution(literal.body) or []
            )
        if isinstance(literal, Aggregate):
            if solution := self.prover.find_witness([replace(literal, result=RESULT)]):
                note = f"the {get_aggregate_noun(literal)} is {show(solution[RESULT])}"
                node = ProofNode(subject, FALSE, False, note=note)
                self.prover.nested_goals[node] = replace(literal, result=solution[RESULT])
                return node
            return ProofNode(subject, MISSING, False, note="there are no values")
        if isinstance(literal, Compare):
            return ProofNode(subject, FALSE, False, note=self._describe_actual_value(literal))
        if isinstance(literal, Atom):
            return self._explain_atom(literal, depth)
        return self._explain_disjunction(literal, subject, depth)

    def _describe_actual_value(self, comparison: Compare) -> str:
        """Return the value of the expression in a failed `is`, or ""."""
        if comparison.op != "is" or any(iter_variables(comparison.right)):
            return ""
        solution = self.prover.find_witness([replace(comparison, left=RESULT)])
        return f"the value is {show(solution[RESULT])}" if solution else ""

    def _explain_disjunction(
        self, literal: Or, subject: Literal | tuple[Literal, ...], depth: int
    ) -> ProofNode:
        if isinstance(literal, Conditional):
            return ProofNode(subject, FALSE, False, self._explain_selected_branch(literal, depth))
        nodes = [*self.explain_attempt(self.try_body(branch), depth) for branch in literal.branches]
        if isinstance(subject, Atom) and nodes:  # branches are the sources of one scoped atom
            return max(nodes, key=lambda node: (len(node.because), node.kind == FALSE))
        return ProofNode(subject, FALSE, False, nodes)

    def _explain_selected_branch(self, literal: Conditional, depth: int) -> list[ProofNode]:
        """Return the nodes of the branch that the first solution of the condition selects."""
        condition, then, _ = split_conditional(literal)
        try:
            solution = self.prover.ordered.prove_body(condition)
        except QueryError:  # it needs a value that a failed literal would have given
            return []
        if solution is None:
            branch = literal.branches[1] if literal.branches[1:] else condition
            return self.explain_attempt(self.try_body(branch), depth)
        values, nodes = solution
        then = substitute(then, build_substitution([*values], [*values.values()]), once=True)
        return nodes + self.explain_attempt(self.try_body(then), depth)

    def _explain_atom(self, atom: Atom, depth: int) -> ProofNode:
        predicate = self.compiled_program.resolve_predicate(atom.predicate)
        source_form = to_source_atom(atom)
        if self.compiled_program.is_procedural(predicate):
            return self.prover.ordered.explain_failed_call(atom)
        if get_role(predicate[0]) == LIBRARY:
            return ProofNode(source_form, FALSE, False)
        if atom.name in self.compiled_program.classifier_rewriters and len(atom.args) == 2:
            return self.explain_other_label(atom.name, *atom.args)
        if predicate not in self.compiled_program.clauses:
            return self._explain_absent_fact(atom)
        if superseded := self._explain_other_best_value(atom):
            return superseded
        key = atom.args[: len(atom.args) - len(source_form.args)], source_form
        if key in self._failed_nodes:
            return self._failed_nodes[key]
        node = ProofNode(source_form, FAILED, False)
        if depth < MAX_DEPTH and self._attempt_count < MAX_ATTEMPTS:
            # A recursive call gets a node of its own, so that the steps have no cycle.
            self._failed_nodes[key] = replace(node, note="see above")
            self._add_failed_rules(node, atom, predicate, depth)
            self._failed_nodes[key] = node
        return node

    def _explain_other_best_value(self, atom: Atom) -> ProofNode | None:
        """If a table mode keeps another value for the keys of `atom`, return that value's proof."""
        if (mode := self.prover.find_table_mode(atom.predicate)) is None:
            return None
        args = list(atom.args)
        args[mode.position] = RESULT
        general_atom = replace(atom, args=tuple(args))
        if (values := self.prover.find_witness([general_atom])) is None:
            return None
        proof = self.prover.prove_body([substitute(general_atom, values, once=True)])
        note = f"the {SUPERLATIVES[mode.function]} is {show(values[RESULT])}"
        return ProofNode(to_source_atom(atom), FALSE, False, proof, note=note)

    def _add_failed_rules(
        self, node: ProofNode, atom: Atom, predicate: Predicate, depth: int
    ) -> None:
        """Give `node` the rules for `atom` as its premises, closest first."""
        clauses = self.compiled_program.clauses[predicate]
        attempts = [entry for clause in clauses if (entry := self._try_clause(clause, atom))]
        attempts.sort(key=lambda entry: entry[1].distance)
        closest_attempts = attempts[: self.max_rules]
        node.because = [self._explain_failed_rule(*entry, depth) for entry in closest_attempts]
        node.omitted_count = len(attempts) - len(closest_attempts)
        node.note = "" if attempts else "no rule has a head that fits"

    def _explain_failed_rule(self, clause: Clause, attempt: ProofAttempt, depth: int) -> ProofNode:
        text = " ".join(
            show(Clause(to_source_atom(clause.head), to_source_body(clause.body))).split("\n")
        )
        name = f"the rule at {format_location(clause.span)}" if clause.span else "a rule"
        premises = self.explain_attempt(attempt, depth + 1)
        return ProofNode(text[:-1], TRIED, False, premises, clause.span, name=name)

    def _try_clause(self, clause: Clause, atom: Atom) -> tuple[Clause, ProofAttempt] | None:
        if is_asserted_clause(clause):
            return None
        renamed = rename_variables(clause, self._attempt_count)
        values = unify(renamed.head, atom)
        return None if values is None else (clause, self.try_body(substitute(renamed.body, values)))

    def _explain_absent_fact(self, atom: Atom) -> ProofNode:
        """Return a FALSE node if the subject of `atom` has another value, else a MISSING node."""
        source_form = to_source_atom(atom)
        has_context = get_role(atom.name) in (LOCAL_FACTS, CONTEXTUAL)
        start = 2 if has_context else 1  # the first argument after the subject
        if len(source_form.args) > 1 and not isinstance(source_form.args[0], Var):
            for kept_count in range(len(atom.args) - 1, start - 1, -1):  # the closest fact first
                variables = (Var(f"#value{index}") for index in range(kept_count, len(atom.args)))
                generalized = Atom(atom.name, (*atom.args[:kept_count], *variables))
                if (values := self.prover.find_witness([generalized])) is not None:
                    actual_fact = to_source_atom(substitute(generalized, values, once=True))
                    note = f"there is {show(actual_fact)}"
                    return ProofNode(source_form, FALSE, False, note=note)
        return ProofNode(source_form, MISSING, False)
