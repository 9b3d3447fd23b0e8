"""Exact detection of contradictory, shadowed, redundant and conflicting rules in a rule list."""

from collections.abc import Iterator, Sequence

from symml.logic.classifiers import OTHERWISE, Rule
from symml.logic.schema import format_category
from symml.models.classifier import Classifier
from symml.progress import track_progress
from symml.review.analysis.box_coverage import BoxSet, iter_set_bits
from symml.review.analysis.diagnostic import NOTE, WARNING, Diagnostic

MAX_NAMED_RULES = 5


def find_overlaps(model: Classifier) -> Iterator[Diagnostic]:
    """Yield a diagnostic for each contradictory, shadowed, redundant or conflicting rule."""
    analysis = _OverlapAnalysis(model)
    rule_count = len(model.rules_)
    if analysis.is_exhaustive:
        rule_count -= 1  # skip `otherwise`
    for rule_index in track_progress(range(rule_count), "checking rules"):
        yield from analysis.check_rule(rule_index)


def compute_same_label_masks(rules: Sequence[Rule]) -> list[int]:
    """Return, for each rule, the bitset of the rules that have the same label."""
    mask_by_label: dict[str, int] = {}
    labels = [format_category(rule.label) for rule in rules]
    for rule_index, label in enumerate(labels):
        mask_by_label[label] = mask_by_label.get(label, 0) | 1 << rule_index
    return [mask_by_label[label] for label in labels]


class _OverlapAnalysis:
    def __init__(self, model: Classifier) -> None:
        self.rules = model.rules_
        self.box_set = BoxSet(model.schema_, [rule.body for rule in self.rules])
        self.partition = self.box_set.partition
        self.same_label_masks = compute_same_label_masks(self.rules)
        self.reachable_rules = (1 << len(self.rules)) - 1  # `check_rule` clears unreachable rules
        # A learned tree has a rule for every leaf, so its `otherwise` is unreachable by design.
        self.is_exhaustive = model.block.evidence is not None and (
            self.box_set.find_uncovered_region(self.partition.full_masks, self.reachable_rules >> 1)
            is None
        )

    def check_rule(self, rule_index: int) -> Iterator[Diagnostic]:
        region = self.box_set.intersect_boxes(rule_index)
        earlier_rules = self.reachable_rules & ((1 << rule_index) - 1)
        if not all(region):
            self.reachable_rules ^= 1 << rule_index
            yield self._report_contradiction(rule_index, region.index(0))
        elif (point := self.box_set.find_uncovered_point(region, earlier_rules)) is None:
            self.reachable_rules ^= 1 << rule_index
            yield self._report_shadowing(rule_index, earlier_rules)
        elif self.rules[rule_index].name != OTHERWISE:
            yield from self._check_redundancy(rule_index, earlier_rules, point)
            if self.partition.is_exact:
                yield from self._check_conflicts(rule_index, earlier_rules)

    def _build_diagnostic(
        self, kind: str, level: str, rule_index: int, text: str, point: list[int] | None = None
    ) -> Diagnostic:
        rule = self.rules[rule_index]
        row = (
            self.partition.decode_point(point)
            if point is not None and self.partition.is_exact
            else None
        )
        return Diagnostic(kind, level, f"{rule.name} {text}", rule.span, rule.name, row)

    def _find_deciding_rule(self, point: list[int], candidates: int) -> Rule:
        region = [1 << cell for cell in point]
        matching_rules = self.box_set.find_intersecting_boxes(region, candidates)
        return self.rules[next(iter_set_bits(matching_rules))]

    def _report_contradiction(self, rule_index: int, axis: int) -> Diagnostic:
        column = (
            self.partition.columns[axis][0].column if axis in self.partition.columns else "a value"
        )
        text = f"can never fire: its tests of {column} contradict each other"
        return self._build_diagnostic("never-fires", WARNING, rule_index, text)

    def _report_shadowing(self, rule_index: int, earlier_rules: int) -> Diagnostic:
        region = self.box_set.intersect_boxes(rule_index)
        containing_rules = self.box_set.find_containing_boxes(region, earlier_rules)
        if containing_rules:
            shadowing_rules = containing_rules & -containing_rules  # the first one
        else:
            shadowing_rules = self.box_set.find_intersecting_boxes(region, earlier_rules)
        names = [self.rules[other_index].name for other_index in iter_set_bits(shadowing_rules)]
        names_text = ", ".join(names[:MAX_NAMED_RULES])
        if len(names) > MAX_NAMED_RULES:
            names_text += " and others"
        reason = (
            "comes first and holds" if containing_rules else "come first, and one of them holds"
        )
        level = NOTE if self.rules[rule_index].name == OTHERWISE else WARNING
        text = f"is shadowed: {names_text} {reason} wherever it does"
        return self._build_diagnostic(
            "shadowed", level, rule_index, text, self.box_set.find_uncovered_point(region, 0)
        )

    def _check_redundancy(
        self, rule_index: int, earlier_rules: int, point: list[int]
    ) -> Iterator[Diagnostic]:
        """Yield a note if removing the rule at `rule_index` changes no prediction."""
        later_rules = (1 << len(self.rules)) - (2 << rule_index)
        fallback_rule = self._find_deciding_rule(point, later_rules)
        has_same_label = format_category(fallback_rule.label) == format_category(
            self.rules[rule_index].label
        )
        if not has_same_label or (self.is_exhaustive and fallback_rule.name == OTHERWISE):
            return
        for other_index in self._iter_conflicting_rules(rule_index, later_rules):
            preceding_rules = earlier_rules | later_rules & (1 << other_index) - 1
            overlap = self.box_set.intersect_boxes(rule_index, other_index)
            if self.box_set.find_uncovered_region(overlap, preceding_rules) is not None:
                return
        text = (
            f"is redundant: without it, its rows get the same class, as from {fallback_rule.name}"
        )
        yield self._build_diagnostic("redundant", NOTE, rule_index, text, point)

    def _check_conflicts(self, rule_index: int, earlier_rules: int) -> Iterator[Diagnostic]:
        rule = self.rules[rule_index]
        for other_index in self._iter_conflicting_rules(rule_index, earlier_rules):
            point = self.box_set.find_uncovered_point(
                self.box_set.intersect_boxes(rule_index, other_index),
                earlier_rules & (1 << other_index) - 1,
            )
            if point is not None:
                name, label = self.rules[other_index].name, self.rules[other_index].label
                text = f"conflicts with {name}: both can hold, and {name} comes first"
                text += f", so {label} beats {rule.label}"
                yield self._build_diagnostic("conflict", NOTE, rule_index, text, point)
                return

    def _iter_conflicting_rules(self, rule_index: int, candidates: int) -> Iterator[int]:
        """Yield the indices of the `candidates` that overlap the rule and have another label."""
        region = self.box_set.intersect_boxes(rule_index)
        other_label_rules = candidates & ~self.same_label_masks[rule_index]
        return iter_set_bits(self.box_set.find_intersecting_boxes(region, other_label_rules))
