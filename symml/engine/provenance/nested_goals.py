"""Explaining what is inside the negations and aggregates of an explanation.

They are expanded breadth-first from the goal, so the limits affect only the deepest ones.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace

from symml.engine.answers import Answers
from symml.engine.provenance.proof_nodes import (
    AGGREGATE,
    MEMBER,
    SUPERLATIVES,
    ProofNode,
    get_aggregate_noun,
)
from symml.engine.provenance.proofs import ProofBuilder, build_substitution
from symml.engine.provenance.source_mapping import to_source_body
from symml.engine.provenance.why_not import FailureExplainer
from symml.engine.query_executor import find_outer_variables
from symml.errors import QueryError
from symml.logic.aggregates import SELECTING
from symml.logic.clauses import Aggregate, Atom, Compare, Literal, Not
from symml.logic.printer import show
from symml.logic.terms import Struct, Term, Var, iter_variables
from symml.logic.unification import substitute

MAX_EXPANSIONS = 2_000
"""The number of negations and aggregates that one explanation expands."""
MAX_MEMBERS = 10_000
"""The number of members, of all its aggregates together, that one explanation proves."""
MIN_MEMBERS = 12
"""The members of each aggregate that are proved even after `MAX_MEMBERS` is reached."""
EXTREME_FUNCTIONS = {"min": "min", "max": "max", **SELECTING}
"""For each aggregate that one member decides, the function that selects that member."""
EXTREME = Var("#extreme")


class NestedGoalExpander:
    """Gives premises to the nodes of `prover.nested_goals` that an explanation contains."""

    def __init__(self, prover: ProofBuilder, refuter: FailureExplainer) -> None:
        self.prover = prover
        self.refuter = refuter
        self._expansion_count = 0
        self._member_count = 0

    def expand_all(self, root: ProofNode) -> None:
        queue, seen = deque([root]), {root}
        while queue and self.prover.nested_goals:
            node = queue.popleft()
            if literal := self.prover.nested_goals.pop(node, None):
                self._expand_node(node, literal)
            unseen = [premise for premise in dict.fromkeys(node.because) if premise not in seen]
            seen.update(unseen)
            queue += unseen

    def _expand_node(self, node: ProofNode, literal: Not | Aggregate) -> None:
        self._expansion_count += 1
        if self._expansion_count > MAX_EXPANSIONS:
            node.note = node.note or "not expanded"
            return
        try:
            if isinstance(literal, Not):
                self._expand_negation(node, literal)
            else:
                self._expand_aggregate(node, literal)
        except QueryError:  # its caller passed an unbound variable, which the proof does not show
            self.prover.executor.discard_partial_tables()
            node.note = node.note or "not expanded"

    def _expand_negation(self, node: ProofNode, negation: Not) -> None:
        if self._expand_cases(node, negation):
            return
        reasons = self.refuter.explain_attempt(self.refuter.try_body(negation.body))
        if len(reasons) == 1 and isinstance(reasons[0].subject, Atom):  # it would repeat `node`
            node.because, node.note = reasons[0].because, reasons[0].note
        else:
            node.because = reasons

    def _expand_cases(self, node: ProofNode, negation: Not) -> bool:
        """If `negation` is `forall(Condition, Goal)` with cases, prove each and return True."""
        *condition, last_literal = negation.body
        variables = find_outer_variables(condition)
        if not (isinstance(last_literal, Not) and variables):
            return False
        if not (cases := self.prover.executor.solve_body(variables, condition)):
            return False
        rows = self._take_rows(node, cases)
        proofs = self.prover.prove_rows(variables, [*condition, *last_literal.body], rows)
        node.because = [*proof for proof in proofs]
        node.note = "1 case" if len(cases) == 1 else f"all {len(cases):,} cases"
        return True

    def _take_rows(self, node: ProofNode, answers: Answers) -> list[tuple[Term, ...]]:
        """Return as many of `answers` as the limit allows, and count the others in `node`."""
        rows = answers.to_terms(max(MAX_MEMBERS - self._member_count, MIN_MEMBERS))
        self._member_count += len(rows)
        node.omitted_count = len(answers) - len(rows)
        return rows

    def _expand_aggregate(self, node: ProofNode, aggregate: Aggregate) -> None:
        variables = list(dict.fromkeys(iter_variables(*aggregate.terms)))
        members = self.prover.executor.solve_body(variables, aggregate.body)
        if extreme_function := EXTREME_FUNCTIONS.get(aggregate.function):
            rows = self._find_deciding_member(aggregate, extreme_function, variables)
        else:
            rows = self._take_rows(node, members)
        proofs = self.prover.prove_rows(variables, aggregate.body, rows)
        node.because = [
            _build_member_node(aggregate, build_substitution(variables, row), proof)
            for row, proof in zip(rows, proofs, strict=True)
        ]
        if node.holds:
            node.kind = AGGREGATE
            node.note, node.phrase = _describe_aggregate(aggregate, len(members))

    def _find_deciding_member(
        self, aggregate: Aggregate, extreme_function: str, variables: Sequence[Var]
    ) -> list[tuple[Term, ...]]:
        """Return the values of `variables` for the first member that gives the result."""
        first_term, *other_terms = aggregate.terms
        body: list[Literal] = [*aggregate.body]
        extreme = aggregate.result
        if aggregate.function != extreme_function:
            body.append(Compare("=", other_terms[0], aggregate.result))
            solution = self.prover.find_witness(
                [replace(aggregate, function=extreme_function, result=EXTREME)]
            )
            extreme = (solution or {}).get(EXTREME, EXTREME)
        body.append(Compare("is" if isinstance(first_term, Struct) else "=", extreme, first_term))
        return self.prover.executor.solve_body(variables, body).to_terms(1)


def _build_member_node(
    aggregate: Aggregate, values: dict[Var, Term], proof: list[ProofNode]
) -> ProofNode:
    """Return the node of a member: its one goal, if that shows its terms, or its terms."""
    has_one_goal = len(proof) == len(to_source_body(aggregate.body)) == 1
    if has_one_goal and not any(isinstance(term, Struct) for term in aggregate.terms):
        return proof[0]
    first_text, *other_texts = map(show, substitute(aggregate.terms, values, once=True))
    text = f"{first_text} for {', '.join(other_texts)}" if other_texts else first_text
    return ProofNode(text, MEMBER, because=proof)


def _describe_aggregate(aggregate: Aggregate, member_count: int) -> tuple[str, str]:
    """Return the note and the phrase of an aggregate that holds."""
    members = {0: "no members", 1: "1 member"}.get(member_count, f"{member_count:,} members")
    result = show(aggregate.result)
    if extreme_function := EXTREME_FUNCTIONS.get(aggregate.function):
        note = f"the {SUPERLATIVES[extreme_function]} of {members}"
        return note, f"{result} {'is' if aggregate.function == extreme_function else 'has'} {note}"
    if aggregate.function == "count":
        return members, f"the count is {result}"
    return members, f"{result} is the {get_aggregate_noun(aggregate)} of {members}"
