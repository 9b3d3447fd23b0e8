"""Backward evaluation of a recursion through an aggregate, one key at a time."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property

from symml.engine.backward.closure_compiler import RowLookup
from symml.engine.backward.unification import is_ground
from symml.engine.compiler.compiled_program import Stratum
from symml.engine.compiler.ir import CompiledRule, build_scan
from symml.engine.internal_names import QUERY
from symml.engine.key_order import KeyOrder
from symml.engine.limits import describe_clause
from symml.engine.storage.relations import (
    IdRow,
    LookupKey,
    Positions,
    Relation,
    build_projection,
    to_columns,
    to_rows,
)
from symml.engine.symbol_table import SymbolTable
from symml.errors import QueryError
from symml.logic.clauses import Predicate

type Solver = Callable[[IdRow], Sequence[tuple]]
"""Maps the ids of a rule's first arguments to rows of ids for its other arguments."""
type SolverBuilder = Callable[[CompiledRule, int], Solver]


class LevelSolver:
    """The facts of a stratum with a `key_graph`, for each key that reaches no cycle.

    `start_evaluator(relations)` returns the `build_solver` of a new evaluator that reads them.
    """

    def __init__(
        self,
        stratum: Stratum,
        start_evaluator: Callable[[Mapping[Predicate, Relation]], SolverBuilder],
        symbols: SymbolTable,
    ) -> None:
        assert stratum.key_graph is not None
        self.stratum = stratum
        self.graph = stratum.key_graph
        self.start_evaluator = start_evaluator
        self.symbols = symbols
        build_solver = start_evaluator({})
        self.key_order = KeyOrder(
            self.graph, lambda predicate: self._solve_predicate(predicate, build_solver), symbols
        )

    def get_lookup(self, predicate: Predicate, positions: Positions) -> RowLookup:
        if undefined_keys := self.key_order.find_undefined_keys(predicate):
            return _CheckedLookup(self, predicate, positions, undefined_keys)
        return self.relations[predicate].get_lookup(positions)

    @cached_property
    def relations(self) -> dict[Predicate, Relation]:
        relations = {predicate: Relation(predicate[1]) for predicate in self.stratum.predicates}
        build_solver = self.start_evaluator(relations)
        keyed_solvers = []
        for rule in self.stratum.rules:
            if any(map(self.graph.is_recursive, rule.body)):
                key = self.graph.select_key(rule.predicate, rule.head)
                keyed_solvers.append((rule, build_solver(_build_query(rule, key), len(key))))
            else:
                rows = build_solver(_build_query(rule, ()), 0)(())
                self._add_facts(rule, rows, relations[rule.predicate])
        for level in self.key_order.iter_levels():
            while True:
                new_count = 0
                for rule, solve in keyed_solvers:
                    columns = level.key_columns[rule.predicate]
                    rows = [*solve(key) for key in to_rows(columns, columns.shape[1])]
                    new_count += self._add_facts(rule, rows, relations[rule.predicate])
                if not (new_count and level.has_cycle):
                    break
        return relations

    def _solve_predicate(self, predicate: Predicate, build_solver: SolverBuilder) -> Relation:
        """Return all facts of a domain or edge predicate."""
        args = tuple(f"#key{position}" for position in range(predicate[1]))
        rule = CompiledRule(
            predicate, args, (build_scan(predicate, args),), self.stratum.rules[0].clause
        )
        relation = Relation(predicate[1])
        self._add_facts(rule, build_solver(_build_query(rule, ()), 0)(()), relation)
        return relation

    def _add_facts(self, rule: CompiledRule, rows: Sequence[tuple], relation: Relation) -> int:
        """Add `rows`, the answers of `rule`, to `relation`, and return the number that are new."""
        if not all(is_ground(term) for row in rows for term in row):
            raise build_unbound_key_error(rule)
        previous_size = relation.size
        relation.insert_rows(to_columns(rows, relation.arity), len(rows))
        self.symbols.budget.check_usage(rule.clause)
        return relation.size - previous_size


class _CheckedLookup(dict[LookupKey, Sequence[IdRow]]):
    """A `RowLookup` that raises KeyCycleError for a call that matches one of `undefined_keys`."""

    is_complete = False

    def __init__(
        self,
        solver: LevelSolver,
        predicate: Predicate,
        positions: Positions,
        undefined_keys: Mapping[IdRow, int],
    ) -> None:
        self._solver, self._predicate, self._positions = solver, predicate, positions
        key_positions = solver.graph.positions[predicate]
        shared = [position for position in positions if position in key_positions]
        project_key = build_projection(list(map(key_positions.index, shared)))
        self._project_call = build_projection(list(map(positions.index, shared)))
        self._cycle_edges = {project_key(key): edge for key, edge in undefined_keys.items()}

    def fetch_rows(self, key: LookupKey) -> Sequence[IdRow]:
        call = self._project_call((key,) if isinstance(key, int) else key)
        if call in self._cycle_edges:
            raise self._solver.key_order.build_cycle_error(self._cycle_edges[call])
        return self._solver.relations[self._predicate].get_lookup(self._positions).get_rows(key)

    get_rows = fetch_rows


def _build_query(rule: CompiledRule, key: Sequence[int | str]) -> CompiledRule:
    """Return the query for the heads of `rule`, which takes `key` as its first arguments."""
    return CompiledRule((QUERY, -1), (*key, *rule.head), rule.body, rule.clause)


def build_unbound_key_error(rule: CompiledRule) -> QueryError:
    cause = (
        f"{describe_clause(rule.clause)} is part of a recursion through an aggregate, "
        "so its body must bind every variable of its head"
    )
    return QueryError(cause, rule.clause.span, "add a goal that lists their values")
