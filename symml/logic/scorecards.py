"""AST nodes of the `scorecard` statement: a sum of rules, each of which adds whole points.

scorecard risk {
  predicts outcome: category {repaid, default}.
  start at -70.
  s1: if late_payments > 1 then +36.
  s2: debt from 20 to 55 adds 0 to +62.
  every 20 points double the odds of default.
  decide default if score >= -24 otherwise repaid.
}
"""

from dataclasses import dataclass, field
lazy from decimal import Decimal

lazy import numpy as np

from symml.logic.classifiers import ClassifierBlock, Condition, Rule, Test
from symml.logic.clauses import NO_COMMENTS, Comments
from symml.logic.schema import DATE, NUMBER, Attribute, normalize_number
from symml.logic.terms import Constant, Printable, Struct, Term

START = "start"
"""The name of a scorecard's first rule, which has no conditions."""
MAX_POINTS = 10**12
"""The bound on a rule's points, which keeps every score exact as a float."""
MAX_LOG2_ODDS = 1000
"""The bound on the base 2 logarithm of the odds, below which no evaluator overflows."""
POSITIVE, NEGATIVE, EITHER = 1, -1, 0
"""Directions: the sign of the points that lead to a prediction. For a number, either sign does."""


@dataclass(frozen=True, slots=True)
class Slope(Test):
    """`debt from 20 to 55 adds -20 to +42`: points that vary with a number or a date.

    A slope is the last condition of its rule. As a `Test`, it holds if the value is not missing.

    Parameters
    ----------
    attribute : str
        Name of the attribute.
    values : (constant, constant)
        The lower and the upper end of the range: numbers, or ISO dates.
    points : (int, int)
        The points at or below the lower end, and at or above the upper end.

    Examples
    --------
    >>> print(Slope("debt", (20, 55), points=(-20, 42)))
    debt from 20 to 55 adds -20 to +42
    """

    op: str = field(default="missing", init=False, repr=False)
    negated: bool = field(default=True, init=False, repr=False)
    points: tuple[int, int] = field(kw_only=True)

    @property
    def is_date(self) -> bool:
        return isinstance(self.values[0], str)

    @property
    def bounds(self) -> tuple[float, float]:
        """The ends of the range as numbers. A date is its whole seconds since 1970."""
        encode = Attribute(self.attribute, DATE if self.is_date else NUMBER).encode
        low, high = (normalize_number(encode(value)) for value in self.values)
        return low, high

    def get_written_values(self) -> tuple[Constant, ...]:
        """Return the ends of the range, with whole numbers as integers."""
        return self.values if self.is_date else self.bounds

    def build_formula(self, value: Term) -> Struct:
        """Return the expression for the points at `value`, which must be within `bounds`.

        It is `A + floor((value - low) * (B - A) / (high - low) + 0.5)`. IEEE 754 defines the result
        of each operation, so evaluators that keep this order give the same integer.
        """
        (low, high), (low_points, high_points) = self.bounds, self.points
        product = Struct("*", (Struct("-", (value, low)), high_points - low_points))
        increase = Struct("/", (product, Struct("-", (high, low))))
        rounded = Struct("floor", (Struct("+", (increase, 0.5)),))
        return Struct("+", (low_points, rounded)) if low_points else rounded

    def build_clamped_formula(self, value: Term) -> Struct:
        """Return the expression for the points at any number `value`."""
        low, high = self.bounds
        return self.build_formula(build_clamp(value, low, high))


@dataclass(frozen=True, slots=True)
class ScoreRule(Rule):
    """`name: if body then +points [counts].` If `body` ends in a `Slope`, that gives the points.

    `label` is the points, and 0 for a slope. `counts` holds the weight of each class among the
    examples whose score the rule changes. For the `START` rule, those are all examples.
    """

    label: int = 0

    @property
    def conditions(self) -> tuple[Condition, ...]:
        """The body. A slope or a set of categories counts as one condition."""
        return self.body

    @property
    def slope(self) -> Slope | None:
        return self.body[-1] if self.body and isinstance(self.body[-1], Slope) else None

    @property
    def guard(self) -> tuple[Condition, ...]:
        """The conditions other than the slope."""
        return self.body[:-1] if self.slope else self.body

    @property
    def points_range(self) -> tuple[int, int]:
        """The minimum and the maximum of the points that the rule adds where it holds."""
        points = self.slope.points if self.slope else (self.label,)
        return min(points), max(points)


@dataclass(frozen=True, slots=True)
class Odds(Printable):
    """`every 20 points double the odds of default.` A score of 0 has even odds."""

    points: float
    label: Constant
    comments: Comments = field(default=NO_COMMENTS, compare=False, repr=False)

    def compute_probabilities(self, scores: np.ndarray, is_label: np.ndarray) -> np.ndarray:
        """Return a row per score and a column per class. `is_label` marks the class `label`."""
        log2_odds = np.clip(scores / self.points, -MAX_LOG2_ODDS, MAX_LOG2_ODDS)
        return 1 / (1 + np.exp2(log2_odds[:, None] * np.where(is_label, -1, 1)))


@dataclass(frozen=True, slots=True)
class Threshold(Printable):
    """`decide positive_label if score >= score otherwise negative_label.`"""

    score: int
    positive_label: Constant
    negative_label: Constant
    comments: Comments = field(default=NO_COMMENTS, compare=False, repr=False)

    def predict_label(self, score: int) -> Constant:
        return self.positive_label if score >= self.score else self.negative_label

    def compute_directions(self, scores: np.ndarray) -> np.ndarray:
        return np.where(scores >= self.score, POSITIVE, NEGATIVE)


@dataclass(frozen=True, slots=True)
class PointValue(Printable):
    """`each point is worth 0.05.` The prediction is the score times `value`, which is positive."""

    value: float
    comments: Comments = field(default=NO_COMMENTS, compare=False, repr=False)

    @property
    def fraction(self) -> tuple[float, float]:
        """`value` as a whole numerator and a power of ten.

        `score * numerator / denominator` rounds once, so 3 points of 0.1 are exactly 0.3.

        >>> PointValue(0.25).fraction, PointValue(500).fraction
        ((25, 100), (500, 1))
        """
        decimal = Decimal(repr(normalize_number(self.value)))
        scale = max(0, -int(decimal.as_tuple().exponent))
        return normalize_number(float(decimal.scaleb(scale))), normalize_number(10**scale)

    def predict_label(self, score: int) -> Constant:
        numerator, denominator = map(float, self.fraction)
        return normalize_number(score * numerator / denominator)

    def compute_values(self, scores: np.ndarray) -> np.ndarray:
        numerator, denominator = map(float, self.fraction)
        return scores * numerator / denominator

    def compute_directions(self, scores: np.ndarray) -> np.ndarray:
        return np.full(len(scores), EITHER)

    def build_formula(self, score: Term) -> Struct:
        """Return the expression for the prediction at `score`."""
        numerator, denominator = self.fraction
        return Struct("/", (Struct("*", (score, numerator)), denominator))


@dataclass(frozen=True, slots=True)
class ScoreBand(Printable):
    """`band low to high [counts].` The weight of each class among examples with these scores."""

    low: int
    high: int
    counts: tuple[tuple[Constant, float], ...]
    comments: Comments = field(default=NO_COMMENTS, compare=False, repr=False)


@dataclass(frozen=True, slots=True, kw_only=True)
class ScorecardBlock(ClassifierBlock):
    """Defines `name(Observation, Prediction)`. `rules[0]` is the `START` rule.

    `outcome` turns a score into a class or a number. `odds` turns it into a probability. `bands`
    ascend, and are evidence: they change no prediction.
    """

    rules: tuple[ScoreRule, ...] = field(kw_only=False)
    outcome: Threshold | PointValue
    odds: Odds | None = None
    bands: tuple[ScoreBand, ...] = ()

    @property
    def score_bounds(self) -> tuple[int, int]:
        """A lower and an upper bound on the score, which no row need reach."""
        start, *rules = self.rules
        low = sum(min(0, *rule.points_range) for rule in rules)
        high = sum(max(0, *rule.points_range) for rule in rules)
        return start.label + low, start.label + high

    @property
    def keyword(self) -> str:
        return "scorecard"


def build_clamp(value: Term, low: float, high: float) -> Struct:
    return Struct("min", (Struct("max", (value, low)), high))


def weigh_points(points: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Return how far `points` move a score in `directions`, all or none of which are `EITHER`."""
    return points * directions if directions[:1].any() else np.abs(points)


def find_leading_rules(rule_points: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Return, for each column of `rule_points`, the first rule that adds most in its direction.

    Row 0 is the `START` rule, which leads only if no other rule adds points in that direction.

    >>> points = np.array([[-70, -70], [36, 36], [44, 0]])
    >>> find_leading_rules(points, np.array([POSITIVE, NEGATIVE])).tolist()
    [2, 0]
    """
    rule_indices = np.zeros(len(directions), np.intp)
    max_weights = np.zeros(len(directions), np.int64)
    for rule_index, points in enumerate(rule_points[1:], 1):
        weights = weigh_points(points, directions)
        np.maximum(rule_indices, (weights > max_weights) * rule_index, out=rule_indices)
        np.maximum(max_weights, weights, out=max_weights)
    return rule_indices


def format_points(points: int) -> str:
    """Return `points` with its sign, which 0 does not have."""
    return f"{points:+}" if points else "0"
