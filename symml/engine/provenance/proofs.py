"""Converting a goal's shortest derivation to proof nodes over the user's predicates."""

from collections.abc import Callable, Sequence

from symml.engine.compiler.compiled_program import is_asserted_clause
from symml.engine.compiler.ir import Disjunction, Goal
from symml.engine.internal_names import (
    CONTEXT,
    FIRST_MATCH,
    LIBRARY,
    LOCAL_FACTS,
    OBSERVED,
    RULE_LABELS,
    get_role,
)
from symml.engine.ordered_calls import OrderedCall
from symml.engine.provenance.ordered_proofs import IN_ORDER, OrderedProver
from symml.engine.provenance.proof_nodes import FACT, RULE, SUPERLATIVES, TEST, ProofNode
from symml.engine.provenance.proof_search import Derivation, ProofSearch, Subgoal
from symml.engine.provenance.source_mapping import to_source_atom, to_source_body
from symml.engine.query_executor import QueryExecutor, find_outer_variables
from symml.engine.storage.relations import IdRow
from symml.logic.clauses import Aggregate, Atom, Literal, Not, Predicate
from symml.logic.dependency_graph import iter_calls
from symml.logic.table_modes import TableMode
from symml.logic.terms import Term, Var
from symml.logic.unification import substitute


class ProofBuilder:
    """Builds proof nodes for goals that hold.

    `asserted_nodes` collects the global facts used, so that one pass can find their source spans.
    `nested_goals` holds the scoped literal of each negation and aggregate that has no premises yet.
    `explain_decision(classifier, context, observation, rule_index)` explains a classifier's choice.
    """

    def __init__(
        self, executor: QueryExecutor, explain_decision: Callable[..., list[ProofNode]]
    ) -> None:
        self.executor = executor
        self.symbols = executor.symbols
        self.explain_decision = explain_decision
        self.asserted_nodes: list[ProofNode] = []
        self.ordered = OrderedProver(executor, self.prove_body, self.asserted_nodes)
        self.nested_goals: dict[ProofNode, Not | Aggregate] = {}
        self._nodes_by_subgoal: dict[Subgoal, list[ProofNode]] = {}
        self._nodes_by_literal: dict[Not | Aggregate, ProofNode] = {}

    def find_witness(self, body: Sequence[Literal]) -> dict[Var, Term] | None:
        """Return the first solution of a scoped body, or None."""
        output_variables = find_outer_variables(body)
        rows = self.executor.solve_body(output_variables, body).to_terms(1)
        return build_substitution(output_variables, rows[0]) if rows else None

    def find_table_mode(self, predicate: Predicate) -> TableMode | None:
        stratum = self.executor.compiled_program.get_stratum(predicate)
        return stratum.table_modes.get(predicate) if stratum else None

    def prove_body(self, body: Sequence[Literal]) -> list[ProofNode]:
        """Return the proof nodes for the literals of scoped `body`, which must hold."""
        return self.prove_rows((), body, [()])[0]

    def prove_rows(
        self, variables: Sequence[Var], body: Sequence[Literal], rows: Sequence[Sequence[Term]]
    ) -> list[list[ProofNode]]:
        """Return the proof nodes of scoped `body` for each of `rows`, the values of `variables`."""
        id_rows = [tuple(map(self.symbols.intern_term, row)) for row in rows]
        proofs: dict[IdRow, list[ProofNode]] = {}
        if self.executor.compiled_program.find_procedural_goal(body):
            bodies = (
                substitute(tuple(body), build_substitution(variables, row), once=True)
                for row in rows
            )
            return [self._prove_in_order(instance) for instance in bodies]
        search = ProofSearch(self.executor)
        for rule in self.executor.compile_query(variables, body):
            if unproved_rows := [row for row in id_rows if row not in proofs]:
                best = search.find_shortest_proofs(rule, unproved_rows)
                for row in unproved_rows:
                    if derivation := best.get((rule.predicate, row)):
                        proofs[row] = self._build_nodes(derivation, best)
        return [proofs.get(row, []) for row in id_rows]

    def _prove_in_order(self, body: Sequence[Literal]) -> list[ProofNode]:
        """Return the proof of `body`, which held when some of its arguments were still unbound."""
        if proof := self.ordered.prove_body(body):
            return proof[1]
        return [ProofNode(literal, TEST, note=IN_ORDER) for literal in to_source_body(body)]

    def prove_first_solution(self, body: Sequence[Literal]) -> list[ProofNode] | None:
        """Return the proof nodes for the first solution of scoped `body`, or None."""
        values = self.find_witness(body)
        return None if values is None else self.prove_body(substitute(body, values, once=True))

    def _build_nodes(self, root: Derivation, best: dict[Subgoal, Derivation]) -> list[ProofNode]:
        nodes_by_subgoal = self._nodes_by_subgoal
        root_nodes: list[ProofNode] = []
        pending = [(root_nodes, root)]
        while pending:
            nodes, derivation = pending.pop()
            remaining = list(zip(derivation.body, derivation.subgoals, strict=True))
            while remaining:
                goal, subgoal = remaining.pop(0)
                if subgoal is None:
                    nodes += self._build_test_nodes(goal, derivation.values)
                elif isinstance(subgoal[0], Disjunction):
                    inner = best[subgoal]
                    derivation = derivation._replace(values=derivation.values | inner.values)
                    remaining[:0] = zip(inner.body, inner.subgoals, strict=True)
                else:
                    if subgoal not in nodes_by_subgoal:
                        nodes_by_subgoal[subgoal] = self._build_fact_nodes(subgoal, best, pending)
                    nodes += nodes_by_subgoal[subgoal]
        return root_nodes

    def _build_fact_nodes(
        self, subgoal: Subgoal, best: dict[Subgoal, Derivation], pending: list
    ) -> list[ProofNode]:
        """Return the nodes for `subgoal`, and append its unexpanded derivation to `pending`."""
        predicate, row = subgoal
        assert not isinstance(predicate, Disjunction)
        role = get_role(predicate[0])
        atom = Atom(predicate[0], tuple(map(self.symbols.decode_term, row)))
        if role in (OBSERVED, CONTEXT, RULE_LABELS):
            return []
        if role == FIRST_MATCH:
            return self.explain_decision(atom.name.removeprefix(role), *atom.args)
        if role == LIBRARY:
            return [ProofNode(to_source_atom(atom), TEST)]
        if role == LOCAL_FACTS:
            observation = self.executor.store.observations[int(str(atom.args[0]))]
            atom = to_source_atom(atom)
            span = next((fact.span for fact in observation.facts if fact == atom), None)
            return [ProofNode(atom, FACT, span=span or observation.span)]
        if self.executor.compiled_program.is_procedural(predicate):
            return self._prove_in_order([atom])
        derivation = best.get(subgoal)
        if derivation is None or is_asserted_clause(derivation.clause):
            self.asserted_nodes.append(ProofNode(to_source_atom(atom), FACT))
            return self.asserted_nodes[-1:]
        node = ProofNode(
            to_source_atom(atom),
            RULE if derivation.clause.body else FACT,
            span=derivation.clause.span,
        )
        if mode := self.find_table_mode(predicate):
            node.note = f"the {SUPERLATIVES[mode.function]}"
        pending.append((node.because, derivation))
        return [node]

    def _build_test_nodes(self, goal: Goal, values: dict[str, int]) -> list[ProofNode]:
        if goal.source is None:
            return []
        terms = {Var(name): self.symbols.decode_term(id_) for name, id_ in values.items()}
        literal = substitute(goal.source, terms, once=True)
        if isinstance(goal, OrderedCall) and not isinstance(literal, Aggregate):
            return self.prove_body([literal])  # the condition of an if-then-else
        nodes = [ProofNode(source_literal, TEST) for source_literal in to_source_body([literal])]
        if not (nodes and isinstance(literal, Not | Aggregate) and any(iter_calls(literal.body))):
            return nodes
        if literal not in self._nodes_by_literal:
            self._nodes_by_literal[literal] = nodes[0]
            self.nested_goals[nodes[0]] = literal
        return [self._nodes_by_literal[literal]]


def build_substitution(variables: Sequence[Var], row: Sequence[Term]) -> dict[Var, Term]:
    """Return a substitution from `variables` to `row`, omitting the unbound variables."""
    return {
        variable: term
        for variable, term in zip(variables, row, strict=True)
        if not isinstance(term, Var)
    }
