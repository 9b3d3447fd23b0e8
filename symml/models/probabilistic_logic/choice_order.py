"""The order of the choices in a decision diagram, on which its size depends."""

from collections.abc import Sequence

from symml.models.probabilistic_logic.ground_program import NO_CHOICE, GroundRule
from symml.models.probabilistic_logic.schedule import Schedule

NO_ANCHOR = -1


class ChoiceOrder:
    """Depth-first postorder, deepest rule first (Malik et al. 1988), with interleaved roots.

    The choices of one rule are close together, and follow those of its premises. A choice sorts by
    its *anchor*: a new number, or that of a premise under an earlier root (Fujii et al. 1993).
    """

    def __init__(self, schedule: Schedule) -> None:
        self.schedule, self.rules = schedule, schedule.program.rules
        self.components = {atom: atoms for atoms in schedule.components for atom in atoms}
        self.depths: dict[int, int] = {}
        for component in schedule.components:
            premises = (*schedule.graph[atom] for atom in component)
            depth = 1 + max([self.depths.get(premise, 0) for premise in premises], default=0)
            self.depths.update(dict.fromkeys(component, depth))
        self.atom_anchors: dict[int, int] = {}
        self.choice_anchors: dict[int, int] = {}
        self._root_anchor = 0  # lower anchors belong to earlier roots

    def list_choices(self) -> list[int]:
        for root in self._sort_atoms(self.schedule.roots):
            self._root_anchor = len(self.choice_anchors)
            self._visit_atom(root, NO_ANCHOR)
        return sorted(self.choice_anchors, key=self.choice_anchors.__getitem__)

    def _visit_atom(self, atom: int, anchor: int) -> int:
        """Place the choices under `atom`, and return the highest of their anchors."""
        if atom not in self.atom_anchors:
            component = self.components[atom]
            self.atom_anchors.update(dict.fromkeys(component, NO_ANCHOR))
            highest = NO_ANCHOR
            for rule in self._sort_rules(component):
                highest = max(highest, self._visit_rule(rule, anchor))
                anchor = self._select_anchor(highest, anchor)
            self.atom_anchors.update(dict.fromkeys(component, highest))
        return self.atom_anchors[atom]

    def _visit_rule(self, rule: GroundRule, anchor: int) -> int:
        highest = NO_ANCHOR
        for premise in self._sort_atoms(rule.positive + rule.negative):
            highest = max(highest, self._visit_atom(premise, anchor))
            anchor = self._select_anchor(highest, anchor)
        if rule.choice == NO_CHOICE:
            return highest
        new_anchor = len(self.choice_anchors) if anchor == NO_ANCHOR else anchor
        return max(highest, self.choice_anchors.setdefault(rule.choice, new_anchor))

    def _select_anchor(self, highest: int, anchor: int) -> int:
        """Return the anchor for the choices that follow some whose highest anchor is `highest`."""
        if highest == NO_ANCHOR:
            return anchor
        return highest if highest < self._root_anchor else NO_ANCHOR

    def _sort_atoms(self, atoms: Sequence[int]) -> Sequence[int]:
        """Sort by descending depth. Among equals, those that are already placed come first."""
        if len(atoms) < 2:
            return atoms
        return sorted(atoms, key=lambda atom: (-self.depths[atom], atom not in self.atom_anchors))

    def _sort_rules(self, component: list[int]) -> list[GroundRule]:
        """Sort the rules of a cycle by their last atom in `component`, and others by depth."""
        if len(component) == 1:
            rules = self.rules[component[0]]
            return sorted(rules, key=self._get_depth, reverse=True) if len(rules) > 1 else rules
        positions = {atom: k for k, atom in enumerate(component)}
        keyed_rules = [
            (sorted([positions[k] for k in (atom, *rule.positive) if k in positions])[::-1], rule)
            for atom in component
            for rule in self.rules[atom]
        ]
        return [rule for _, rule in sorted(keyed_rules, key=lambda pair: pair[0])]

    def _get_depth(self, rule: GroundRule) -> int:
        return max([self.depths[atom] for atom in rule.positive + rule.negative], default=0)
