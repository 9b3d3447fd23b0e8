"""Bit-parallel evaluation of recursion that copies some columns unchanged, 64 values at a time.

In `path(X, Z) :- path(X, Y), edge(Y, Z)`, `X` is a *label* that propagates between *states* along
transitions that do not depend on it. So the transitions are computed once, and each state holds its
labels as a bitset. The atom that the labels come from is the rule's *carrier*. If a rule has other
recursive atoms, new facts give new transitions, and the two steps alternate.

If each label follows one path in a forest, as in the ancestors of a hierarchy, no fact is derived
twice, and no set is needed.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from symml.engine.builtins import Arg
from symml.engine.compiler.ir import CompiledRule, Scan, build_scan
from symml.engine.forward.batches import OUTER_ROW, BindingBatch, iter_batches
from symml.engine.forward.delta_rules import DeltaRule
from symml.engine.forward.label_grid import LabelGrid, build_label_sets, merge_components
from symml.engine.limits import ResourceBudget
from symml.engine.storage.relations import Positions, Relation
from symml.engine.storage.rowsets import RowSet
from symml.logic.clauses import Predicate

type DeltaJoin = Callable[
    [DeltaRule, Iterator[BindingBatch], Mapping[Predicate, Relation]], Iterator[BindingBatch]
]
"""Runs a delta rule's remaining goals, which may read some extra relations, on delta bindings."""

MIN_FACTS = 200
MIN_LABELS = 8
MAX_CELLS = 1 << 24
BASE_CELL_LIMIT, CELLS_PER_FACT = 1 << 20, 16
"""A larger grid than these allow would be sparse, and slower than semi-naive rounds."""
MAX_SEARCH_ROUNDS = 16
"""The maximum rounds for finding the reachable states. Needing more implies too few labels."""
MAX_REBUILD_COST_PER_FACT = 16
"""Each round rebuilds the grid. Semi-naive rounds take over once the cells and transitions of all
rounds exceed this many per fact."""
STATES = "#states"
NO_PARENT = -1


def find_carriers(delta_rules: Sequence[DeltaRule]) -> list[DeltaRule]:
    """Return one of each rule's `delta_rules`, which all copy the same position; or []."""
    for position in range(_get_common_arity(delta_rules)):
        carriers = {item.rule: item for item in delta_rules if _is_invariant(item, position)}
        if all(
            (carrier := carriers.get(item.rule))
            and (carrier is item or carrier.delta_atom in item.rule.body)
            for item in delta_rules
        ):
            return list(carriers.values())
    return []


def find_invariant_positions(delta_rules: Sequence[DeltaRule]) -> Positions:
    """Return the positions that each of `delta_rules` copies, untested, from its delta atom."""
    return tuple(
        position
        for position in range(_get_common_arity(delta_rules))
        if all(_is_invariant(delta_rule, position) for delta_rule in delta_rules)
    )


def _get_common_arity(delta_rules: Sequence[DeltaRule]) -> int:
    """Return the arity of all heads and delta atoms, or 0 if they differ."""
    arities = {len(args) for item in delta_rules for args in (item.delta_atom.args, item.rule.head)}
    return arities.pop() if len(arities) == 1 else 0


def _is_invariant(delta_rule: DeltaRule, position: int) -> bool:
    name = delta_rule.rule.head[position]
    is_copied = isinstance(name, str) and name == delta_rule.delta_atom.args[position]
    is_used = delta_rule.rule.head.count(name) > 1 or any(
        name in goal.variables for goal in delta_rule.remaining_goals
    )
    return is_copied and not is_used


@dataclass
class BitsetClosure:
    """Computes the fixpoint of one stratum, adding its facts to `derived`.

    `carriers` are those of `delta_rules` that `find_carriers` returns. A state is a predicate code
    and the non-label columns, and is visible once its transitions have been found.
    """

    derived: dict[Predicate, Relation]
    delta_rules: Sequence[DeltaRule]
    carriers: Sequence[DeltaRule]
    join: DeltaJoin
    budget: ResourceBudget

    def __post_init__(self) -> None:
        self.predicate_codes = {predicate: code for code, predicate in enumerate(self.derived)}
        self.label_positions = list(find_invariant_positions(self.carriers))
        arity = len(self.carriers[0].delta_atom.args)
        self.state_positions = [i for i in range(arity) if i not in self.label_positions]
        self.labels = RowSet(len(self.label_positions))
        self.states = Relation(1 + len(self.state_positions))
        self.transitions = np.zeros((2, 0), np.int32)
        self.is_linear = len(self.carriers) == len(self.delta_rules)

    def run_rounds(self) -> None:
        """Derive facts while bitsets pay off. The delta of `derived` then remains to be joined."""
        if not self.state_positions or self._count_facts() < MIN_FACTS:
            return
        labels, states = self._index_initial_facts()
        if self.labels.size < MIN_LABELS or self._add_transitions() is None:
            return
        has_unique_labels = self.is_linear and self.labels.size == len(labels)
        parents = _find_parents(self.states.size, self.transitions) if has_unique_labels else None
        if parents is not None:
            self._follow_parents(parents, labels, states)
        elif not self._propagate_labels(labels, states):
            return
        self._publish_facts()
        self._publish_facts()  # the second call empties the delta

    def _publish_facts(self) -> None:
        for relation in self.derived.values():
            relation.publish_rows()

    def _follow_parents(self, parents: np.ndarray, labels: np.ndarray, states: np.ndarray) -> None:
        """Give each of `labels` to the ancestors of the state at the same index of `states`."""
        label_columns = self.labels.take_rows(labels)
        while len(states):
            states = parents.take(states)
            if states.min() == NO_PARENT:
                label_columns = label_columns.compress(states != NO_PARENT, axis=1)
                states = states.compress(states != NO_PARENT)
            self._charge_facts(len(states))
            self._append_facts(label_columns, self.states.take_rows(states))

    def _propagate_labels(self, labels: np.ndarray, states: np.ndarray) -> bool:
        """Return whether bitsets reach the fixpoint from the initial `labels` of `states`."""
        new_transitions: np.ndarray | None = self.transitions
        components, label_sets, rebuild_cost = np.zeros(0, np.intp), None, 0
        if not self.is_linear:  # components will merge, and must not then have a label twice
            label_states = np.empty(self.labels.size, np.intp)
            label_states[labels] = states
            links = np.array([states, label_states.take(labels)])
            components = merge_components(components, self.states.size, links)
        while new_transitions is not None:
            components = merge_components(components, self.states.size, new_transitions)
            grid = LabelGrid(components, label_sets or build_label_sets(components, labels, states))
            if grid.size > min(MAX_CELLS, BASE_CELL_LIMIT + CELLS_PER_FACT * self._count_facts()):
                return False
            new_bits = grid.propagate_labels(self.transitions, new_transitions[0])
            self.write_facts(grid, new_bits)
            if self.is_linear or not new_bits.any():
                return True
            self._publish_facts()
            rebuild_cost += grid.size + self.transitions.shape[1]
            if rebuild_cost > MAX_REBUILD_COST_PER_FACT * self._count_facts():
                return False
            label_sets, new_transitions = grid.get_label_sets(), self._add_transitions()
        return False

    def _count_facts(self) -> int:
        return sum(relation.size for relation in self.derived.values())

    def _index_initial_facts(self) -> np.ndarray:
        """Return the index of the label and of the state of each fact."""
        pairs = []
        for predicate, relation in self.derived.items():
            columns = relation.get_columns()
            batch = BindingBatch(relation.size, {str(i): ids for i, ids in enumerate(columns)})
            labels = self.labels.index_rows(columns[self.label_positions], relation.size)
            pairs.append([labels, self._index_states(predicate, list(batch.columns), batch)])
        return np.concatenate(pairs, axis=1)

    def _get_state_args(self, predicate: Predicate, args: Sequence[Arg]) -> list[Arg]:
        return [self.predicate_codes[predicate], *(args[i] for i in self.state_positions)]

    def _index_states(
        self, predicate: Predicate, args: Sequence[Arg], batch: BindingBatch
    ) -> np.ndarray:
        """Return the index of the state of the atom `predicate(args)` for each binding."""
        columns = list(map(batch.get_column, self._get_state_args(predicate, args)))
        return self.states.index_rows(columns, batch.size)

    def _add_transitions(self) -> np.ndarray | None:
        """Add and return the transitions of new facts and states; None if there are too many."""
        tables = [self.transitions]
        old_count = count = self.transitions.shape[1]
        for sources, rule, batch in self._iter_transitions():
            tables.append(np.array([sources, self._index_states(rule.predicate, rule.head, batch)]))
            if (count := count + batch.size) > 2 * MAX_CELLS:
                return None
        if self.states.visible_count < self.states.size:
            return None
        self.transitions = np.concatenate(tables, axis=1)
        return self.transitions[:, old_count:]

    def _iter_transitions(self) -> Iterator[tuple[np.ndarray, CompiledRule, BindingBatch]]:
        """Yield source states, a rule, and the bindings for its head, which add the new states."""
        carriers = {carrier.rule: carrier for carrier in self.carriers}
        for delta_rule in self.delta_rules if self.states.visible_count else ():
            if (carrier := carriers[delta_rule.rule]) is not delta_rule:
                atom = carrier.delta_atom
                for batch in self._join_new_facts(delta_rule, atom):
                    yield self._index_states(atom.predicate, atom.args, batch), carrier.rule, batch
        for _ in range(MAX_SEARCH_ROUNDS):
            if self.states.visible_count == self.states.size:
                return
            self.states.publish_rows()
            for carrier in self.carriers:
                for batch in self._join_new_states(carrier):
                    yield batch.columns[OUTER_ROW], carrier.rule, batch

    def _join_new_facts(self, delta_rule: DeltaRule, carrier: Scan) -> Iterator[BindingBatch]:
        """Join the delta of an atom other than `carrier` with the states that are visible."""
        state_args = self._get_state_args(carrier.predicate, carrier.args)
        state_atom = build_scan((STATES, len(state_args)), state_args)
        label = carrier.args[self.label_positions[0]]
        goals = [
            state_atom if label in goal.variables else goal for goal in delta_rule.remaining_goals
        ]
        relation = self.derived[delta_rule.delta_atom.predicate]
        batches = iter_batches(
            delta_rule.delta_atom.args, relation.get_columns(relation.stable_count)
        )
        head = self._get_state_args(delta_rule.rule.predicate, delta_rule.rule.head)
        rule = replace(delta_rule.rule, head=(*state_args, *head))
        state_rule = DeltaRule(rule, delta_rule.delta_atom, tuple(goals))
        return self.join(state_rule, batches, {state_atom.predicate: self.states})

    def _join_new_states(self, carrier: DeltaRule) -> Iterator[BindingBatch]:
        """Join the delta of `states`, whose indices are in `OUTER_ROW`, with all facts."""
        start, end = self.states.stable_count, self.states.visible_count
        state_args = self._get_state_args(carrier.delta_atom.predicate, carrier.delta_atom.args)
        seeds = np.vstack(
            [self.states.get_columns(start, end), np.arange(start, end, dtype=np.int32)]
        )
        head = self._get_state_args(carrier.rule.predicate, carrier.rule.head)
        goals = [
            replace(goal, excludes_delta=False) if isinstance(goal, Scan) else goal
            for goal in carrier.remaining_goals
        ]
        state_atom = build_scan((STATES, len(state_args)), state_args)
        state_rule = DeltaRule(replace(carrier.rule, head=tuple(head)), state_atom, tuple(goals))
        return self.join(state_rule, iter_batches([*state_args, OUTER_ROW], seeds), {})

    def write_facts(self, grid: LabelGrid, bits: np.ndarray) -> None:
        """Add a fact for each of the cells' `bits` that is set."""
        self._charge_facts(fact_count := int(np.bitwise_count(bits).sum()))
        if len(self.derived) == 1:
            next(iter(self.derived.values())).reserve_rows(fact_count)
        for columns in grid.iter_set_bits(bits, self.labels, self.states):
            self._append_facts(*columns)

    def _charge_facts(self, fact_count: int) -> None:
        self.budget.fact_count += fact_count
        self.budget.check_usage(self.delta_rules[0].rule.clause)

    def _append_facts(self, label_columns: np.ndarray, state_columns: np.ndarray) -> None:
        """Append the new facts that pair each row of `label_columns` with a state."""
        codes, *columns = state_columns
        for position, column in zip(self.label_positions, label_columns, strict=True):
            columns.insert(position, column)
        for code, relation in enumerate(self.derived.values()):
            selected = columns
            if len(self.derived) > 1:
                indices = (codes == code).nonzero()[0]
                selected = [column.take(indices) for column in columns]
            relation.append_rows(selected, len(selected[0]))


def _find_parents(state_count: int, transitions: np.ndarray) -> np.ndarray | None:
    """Return each state's only target, or None unless `transitions` form a forest."""
    parents = np.full(state_count + 1, NO_PARENT)  # the last item is that of index `NO_PARENT`
    sources, targets = transitions
    parents[sources] = targets
    if not np.array_equal(parents.take(sources), targets):
        return None
    ancestors = parents
    for _ in range(state_count.bit_length()):
        ancestors = ancestors.take(ancestors)
        if ancestors.max() == NO_PARENT:
            return parents
    return None
