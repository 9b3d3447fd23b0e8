"""Seeded random scorecards and rows, and a naive evaluator that shares no code with symml."""

import math
import operator
from datetime import datetime, timedelta
from fractions import Fraction

NUMBERS = [-1e6, -3.25, -1, 0, 0.5, 1, 2, 7.75, 40, 1e9]
DATES = ["1969-12-31 23:59:59", "2000-02-29", "2023-12-31 12:00:00", "2024-03-01", "2100-03-01"]
LEVELS = ["low", "mid", "high"]
COLORS = ["red", "green", "blue"]
COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
DECLARATIONS = """attribute x: number. attribute y: number. attribute day: date.
  attribute color: category {red, green, blue}. attribute grade: category {low < mid < high}."""


def generate_test(rng):
    """Return the text of a test, and a function that evaluates it on a row."""
    name = rng.choice(["x", "y", "day", "color", "grade"])
    op = rng.choice(list(COMPARISONS))
    if rng.random() < 0.15:
        text, accepts = f"{name} is missing", None
    elif name == "color":
        colors = rng.sample(COLORS, rng.randint(1, 2))
        text, accepts = f"color in {{{', '.join(colors)}}}", colors.__contains__
    elif name == "grade":
        levels = [level for level in LEVELS if COMPARISONS[op](LEVELS.index(level), 1)]
        text, accepts = f"grade {op} mid", levels.__contains__
    else:
        bound = rng.choice(DATES if name == "day" else NUMBERS)
        text, accepts = f"{name} {op} {bound!r}", lambda value: COMPARISONS[op](value, bound)
    is_negated = rng.random() < 0.3

    def evaluate(row):
        holds = (
            row[name] is None if accepts is None else row[name] is not None and accepts(row[name])
        )
        return holds != is_negated

    return "not " * is_negated + text, evaluate


def to_fraction(value):
    if isinstance(value, str):
        return Fraction((datetime.fromisoformat(value) - datetime.min) // timedelta(seconds=1))
    return Fraction(value)


def generate_effect(rng):
    """Return the text of fixed points or a slope, and a function that gives a row's points."""
    low_points, high_points = rng.randint(-40, 40), rng.randint(-40, 40)
    if rng.random() < 0.5:
        return f"{low_points:+}", lambda row: low_points
    name = rng.choice(["x", "y", "day"])
    low, high = sorted(rng.sample(DATES if name == "day" else NUMBERS, 2))

    def evaluate(row):
        if row[name] is None:
            return 0
        share = (to_fraction(row[name]) - to_fraction(low)) / (to_fraction(high) - to_fraction(low))
        increase = min(max(share, 0), 1) * (high_points - low_points)
        return low_points + math.floor(increase + Fraction(1, 2))

    return f"{name} from {low!r} to {high!r} adds {low_points} to {high_points:+}", evaluate


def generate_scorecard(rng, is_regression=False, rule_count=12):
    """Return the text of a scorecard named `risk`, and a function that gives a row's score."""
    start = rng.randint(-30, 30)
    lines, rules = [], []
    for _ in range(rule_count):
        tests = [generate_test(rng) for _ in range(rng.choice([0, 1, 1, 2]))]
        effect_text, effect = generate_effect(rng)
        guard = " and ".join(text for text, _ in tests) or "true"
        is_bare_slope = not tests and "from" in effect_text
        lines.append(f"{effect_text}." if is_bare_slope else f"if {guard} then {effect_text}.")
        rules.append(([test for _, test in tests], effect))
    outcome = "every 15 points double the odds of bad. decide bad if score >= 3 otherwise good."
    outcome = "each point is worth 0.07." if is_regression else outcome

    def compute_score(row):
        return start + sum(effect(row) for tests, effect in rules if all(t(row) for t in tests))

    body = "\n  ".join([DECLARATIONS, f"start at {start}.", *lines, outcome])
    return f"scorecard risk {{\n  {body}\n}}", compute_score


def generate_rows(rng, row_count):
    def generate_number():
        return rng.choice([None, rng.choice(NUMBERS), rng.randint(-40, 400) / 8])

    def generate_date():
        moment = datetime(1960, 1, 1) + timedelta(seconds=rng.randrange(5 * 10**9))
        return rng.choice([None, rng.choice(DATES), str(moment)])

    return [
        {
            "x": generate_number(),
            "y": generate_number(),
            "day": generate_date(),
            "color": rng.choice([*COLORS, "violet", None]),
            "grade": rng.choice([*LEVELS, "ungraded", None]),
        }
        for _ in range(row_count)
    ]
