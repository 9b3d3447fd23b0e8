"""Vectorized evaluation of a recursion through an aggregate, one level of keys at a time."""

from typing import Self

from symml.engine.forward.batches import UNIT_BATCH, iter_batches
from symml.engine.forward.delta_rules import DeltaRule, build_seeded_rule
from symml.engine.forward.semi_naive import Fixpoint
from symml.engine.key_order import KeyLevel, KeyOrder


class LevelFixpoint(Fixpoint):
    """The facts of a stratum that has a `key_graph`."""

    def compute_facts(self) -> Self:
        graph = self.stratum.key_graph
        assert graph is not None
        keyed_rules = []
        for rule in self.stratum.rules:
            if any(map(graph.is_recursive, rule.body)):
                key = graph.select_key(rule.predicate, rule.head)
                keyed_rules.append(build_seeded_rule(rule, graph.get_domain(rule.predicate), key))
            else:
                self.fire_rule(rule, self.plan_rule(rule), [UNIT_BATCH])
        self.publish_round()
        key_order = KeyOrder(graph, self.relations.__getitem__, self.symbols)
        key_order.check_all_keys()
        for level in key_order.iter_levels():
            while self._run_level(keyed_rules, level) and level.has_cycle:
                pass
        return self

    def _run_level(self, keyed_rules: list[DeltaRule], level: KeyLevel) -> int:
        """Run each rule for the keys of `level`, and return the number of new facts."""
        for keyed_rule in keyed_rules:
            rule = keyed_rule.rule
            batches = iter_batches(keyed_rule.delta_atom.args, level.key_columns[rule.predicate])
            self.fire_rule(rule, self.plan_rule(rule, keyed_rule), batches)
        return self.publish_round()
