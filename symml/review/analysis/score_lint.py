"""Static checks of a scorecard's rules."""

from collections.abc import Hashable, Iterator

from symml.logic.scorecards import ScorecardBlock, ScoreRule, Threshold
from symml.models.scorecard import ScorecardModel
from symml.review.analysis.diagnostic import NOTE, WARNING, Diagnostic
from symml.review.analysis.domain_partition import DomainPartition


def find_score_faults(model: ScorecardModel) -> Iterator[Diagnostic]:
    """Yield each rule that cannot add points or repeats another, and an unreachable class."""
    partition = DomainPartition(model.schema_, [rule.body for rule in model.rules_])
    first_rules: dict[Hashable, ScoreRule] = {}
    for rule in model.rules_[1:]:
        box = partition.build_box(rule.body)
        slope_range = rule.slope and (rule.slope.attribute, rule.slope.bounds)
        first_rule = first_rules.setdefault((frozenset(box.items()), slope_range), rule)
        if empty_axes := [axis for axis, mask in box.items() if not mask]:
            column = partition.columns.get(empty_axes[0])
            subject = column[0].column if column else "a value"
            text = f"can never fire: its tests of {subject} contradict each other"
            yield _build_diagnostic("never-fires", WARNING, rule, text)
        elif rule.points_range == (0, 0):
            yield _build_diagnostic("redundant", NOTE, rule, "is redundant: it adds 0 points")
        elif first_rule is not rule:
            text = f"has the same conditions as {first_rule.name}, and both add their points"
            yield _build_diagnostic("duplicate", WARNING, rule, text)
    yield from _find_unreachable_class(model.block)


def _build_diagnostic(kind: str, level: str, rule: ScoreRule, text: str) -> Diagnostic:
    return Diagnostic(kind, level, f"{rule.name} {text}", rule.span, rule.name)


def _find_unreachable_class(block: ScorecardBlock) -> Iterator[Diagnostic]:
    low, high = block.score_bounds
    if isinstance(outcome := block.outcome, Threshold) and not low < outcome.score <= high:
        bound = f"above {high}" if outcome.score > high else f"below {low}"
        text = (
            f"every prediction is {outcome.predict_label(low)}: "
            f"the threshold is {outcome.score}, and no score is {bound}"
        )
        yield Diagnostic("one-class", WARNING, text, block.span)
