"""The reasons for a scorecard's predictions: the rules that moved each score most."""

from collections.abc import Sequence

import numpy as np

from symml.logic.scorecards import EITHER, POSITIVE, ScoreRule, format_points, weigh_points

MAX_REASONS = 3
NO_REASON = "no rule changes the starting score"


def format_reasons(
    rules: Sequence[ScoreRule],
    descriptions: Sequence[str],
    points: np.ndarray,
    directions: np.ndarray,
) -> list[str]:
    """Return, for each row of `points`, the rules that added most in its direction.

    `descriptions` has the text of each rule. If no rule added anything in that direction, the
    reasons are the rules that did not add the points that they could have added against it.
    """
    column_directions = directions[:, None]
    weights = weigh_points(points, column_directions)
    weights[:, 0] = 0
    lower_bounds, upper_bounds = np.array([rule.points_range for rule in rules]).T
    is_unexplained = (weights.max(axis=1) <= 0) & (directions != EITHER)
    opposing = np.where(column_directions[is_unexplained] == POSITIVE, lower_bounds, upper_bounds)
    avoided = (points[is_unexplained] - opposing) * column_directions[is_unexplained]
    avoided[:, 0] = 0
    weights[is_unexplained] = avoided
    rule_indices = np.argsort(-weights, axis=1, kind="stable")[:, :MAX_REASONS]
    row_indices = np.arange(len(points))[:, None]
    rule_indices[weights[row_indices, rule_indices] <= 0] = 0
    keys = np.column_stack(
        [directions * is_unexplained, rule_indices, points[row_indices, rule_indices]]
    )
    formatter = _ReasonFormatter(rules, descriptions)
    return [formatter[key] for key in map(tuple, keys.tolist())]


class _ReasonFormatter(dict[tuple[int, ...], str]):
    """A cache of texts. A key is (direction if unexplained else 0, *rule indices, *points)."""

    def __init__(self, rules: Sequence[ScoreRule], descriptions: Sequence[str]) -> None:
        self.rules = rules
        self.descriptions = descriptions

    def __missing__(self, key: tuple[int, ...]) -> str:
        direction, *values = key
        middle = len(values) // 2
        reasons = [
            self._format_reason(rule_index, points, direction)
            for rule_index, points in zip(values[:middle], values[middle:], strict=True)
            if rule_index
        ]
        self[key] = "; ".join(reasons) or NO_REASON
        return self[key]

    def _format_reason(self, rule_index: int, points: int, direction: int) -> str:
        description = self.descriptions[rule_index]
        if not direction:
            return f"{description} ({format_points(points)})"
        opposing = format_points(self.rules[rule_index].points_range[direction != POSITIVE])
        return f"{format_points(points)} of {opposing} points for {description}"
