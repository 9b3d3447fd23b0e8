"""Proofs of goals that run in source order: the derivation of the first solution, as it ran."""

from collections.abc import Callable, Sequence

from symml.engine.internal_names import QUERY
from symml.engine.provenance.proof_nodes import FACT, FAILED, FALSE, RULE, TEST, ProofNode
from symml.engine.provenance.source_mapping import to_source_body
from symml.engine.query_executor import QueryExecutor
from symml.logic.clauses import Atom, Clause, Literal
from symml.logic.control import CUT
from symml.logic.dependency_graph import iter_calls
from symml.logic.safety import iter_variable_occurrences
from symml.logic.terms import CONS, NIL, Struct, Term, Var, split_list
from symml.logic.unification import substitute
lazy from symml.engine.prolog.instrumentation import STATED_FACT, list_variables
lazy from symml.engine.prolog.procedures import ProcedureTable

IN_ORDER = "in source order"
COMMITS = "no other choice is tried"


class OrderedProver:
    """Builds proof nodes from the machine's records.

    `prove_order_free(body)` proves the ground goals that do not depend on order. Each node for a
    stated fact is appended to `asserted_nodes`. `table` replaces the executor's procedures.
    """

    def __init__(
        self,
        executor: QueryExecutor,
        prove_order_free: Callable[[Sequence[Literal]], list[ProofNode]],
        asserted_nodes: list[ProofNode],
        table: ProcedureTable | None = None,
    ) -> None:
        self._table = table
        self._executor = executor
        self._program = executor.compiled_program
        self._prove_order_free = prove_order_free
        self._asserted_nodes = asserted_nodes

    def _get_table(self) -> ProcedureTable:
        return self._table or self._executor.procedure_table

    def depends_on_order(self, body: Sequence[Literal]) -> bool:
        """Return whether scoped `body` itself has a procedural goal or calls such a predicate."""
        callees = (atom.predicate for atom, _ in iter_calls(body))
        has_call = any(map(self._program.is_procedural, callees))
        return has_call or self._program.find_procedural_goal(body) is not None

    def prove_body(self, body: Sequence[Literal]) -> tuple[dict[Var, Term], list[ProofNode]] | None:
        """Return the bindings and the proof of the first solution of scoped `body`, or None."""
        variables = tuple(dict.fromkeys(iter_variable_occurrences(*body)))
        query = Clause(Atom(QUERY, variables), tuple(body))
        is_procedural = self._program.find_procedural_goal(body) is not None
        solution = self._get_table().record_first_solution(query, is_procedural)
        if solution is None:
            return None
        *values, record = solution
        root = ProofNode("", TEST)
        pending = [(root, record)]
        while pending:
            node, record = pending.pop()
            assert isinstance(record, Struct)
            node.because = self._build_premises(record.args[1], pending)
        return dict(zip(variables, values, strict=True)), root.because

    def _build_premises(
        self, steps: Term, pending: list[tuple[ProofNode, Term]]
    ) -> list[ProofNode]:
        """Return the nodes of `steps`, and append those that need premises to `pending`."""
        nodes: list[ProofNode] = []
        for step in split_list(steps)[0]:
            assert isinstance(step, Struct)
            if step == NIL or step.name == CONS:
                nodes += self._build_premises(step, pending)
            else:
                nodes += self._build_step_nodes(*step.args, pending=pending)
        return nodes

    def _build_step_nodes(
        self, index: Term, values: Term, record: Term, *, pending: list[tuple[ProofNode, Term]]
    ) -> list[ProofNode]:
        instrumenter = self._get_table().instrumenter
        literal = instrumenter.literals[int(str(index))]
        bindings = dict(zip(list_variables(literal), split_list(values)[0], strict=True))
        literal = substitute(literal, _drop_variable_bindings(bindings), once=True)
        if record == NIL:
            return self._build_leaf_nodes(literal)
        node = ProofNode(literal, FACT)
        if record == STATED_FACT:
            self._asserted_nodes.append(node)
            return [node]
        assert isinstance(record, Struct)
        clause = instrumenter.clauses[int(str(record.args[0]))]
        node.kind, node.span = RULE if clause.body else FACT, clause.span
        if not clause.body and self._program.is_procedural(clause.head.predicate):
            node.note = IN_ORDER  # an earlier clause could have cut it off
        pending.append((node, record))
        return [node]

    def _build_leaf_nodes(self, literal: Literal) -> list[ProofNode]:
        is_open = isinstance(literal, Atom) and any(iter_variable_occurrences(literal))
        is_built_in = isinstance(literal, Atom) and self._program.is_library_call(literal.predicate)
        calls = [atom.predicate for atom, _ in iter_calls([literal])]
        is_ordered = self.depends_on_order([literal])
        is_order_free = calls and not (is_open or is_built_in or is_ordered)
        if is_order_free and (nodes := self._prove_order_free([literal])):
            return nodes
        note = COMMITS if calls == [CUT] else IN_ORDER if is_ordered and not is_built_in else ""
        return [ProofNode(goal, TEST, note=note) for goal in to_source_body([literal])]

    def explain_failure(
        self, body: Sequence[Literal], explain_literal: Callable[[Literal], ProofNode]
    ) -> list[ProofNode]:
        """Return the proof of the longest prefix of `body` that holds, then its failing goal."""
        values, nodes, length = dict[Var, Term](), list[ProofNode](), 0
        while length < len(body) - 1 and (proof := self.prove_body(body[: length + 1])):
            (values, nodes), length = proof, length + 1
        literal = substitute(body[length], _drop_variable_bindings(values), once=True)
        if isinstance(literal, Atom) or not self.depends_on_order([literal]):
            return [*nodes, explain_literal(literal)]
        return [*nodes, ProofNode(to_source_body([literal]), FALSE, False)]

    def explain_failed_call(self, atom: Atom) -> ProofNode:
        """Return the node for a failing call to a procedural predicate."""
        (subject,) = to_source_body([atom])
        clauses = self._program.clauses.get(atom.predicate)
        node = ProofNode(subject, FAILED, False, span=clauses[0].span if clauses else None)
        node.note = f"no solution {IN_ORDER}"
        return node


def _drop_variable_bindings(bindings: dict[Var, Term]) -> dict[Var, Term]:
    """Return `bindings` without those of variables to variables, which keep their source names."""
    return {variable: term for variable, term in bindings.items() if not isinstance(term, Var)}
