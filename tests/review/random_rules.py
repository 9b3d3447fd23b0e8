"""Seeded random classifiers, and a naive reference evaluator that shares no code with symml."""

import itertools
import math
import operator
import random

from symml.logic.syntax.literals import format_constant, quote
from symml.models.classifier import Classifier

ORDER_OPERATORS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
SMALL_COLUMNS = {  # name: (header, type, tested values, one value from every other cell)
    "x": ("x", "number", [1, 2, 2.5], [0, 1.5, 2.25, 3]),
    "y": ("y", "number", [0, 5], [-1, 1, 6]),
    "c": ("c", "category", ["a", "b"], ["z"]),
}


def build_edge_case_columns(rng):
    """Return columns whose names and values need escaping or exact rounding."""
    extreme_numbers = [rng.uniform(-1, 1) * 10.0 ** rng.randint(-25, 25) for _ in range(2)]
    numbers = [0, -3, 0.1, 0.3, 75, 0.1 + 0.2, round(rng.random(), 7), *extreme_numbers]
    neighbours = [math.nextafter(n, side) for n in numbers for side in (-math.inf, math.inf)]
    words = ["O'Neil", "=1+1", "<script>", 'a "b"', "a\\b", "größe", "table", "x, y", "a?"]
    dates = ["2024-01-31", "2024-01-31 09:30:00", "1999-12-31"]
    return {
        "length": ("length", "number", numbers, neighbours),
        "size": ('Größe "(cm)"', "number", numbers, neighbours),
        "select": ("select", "category", words, ["new", "O'Neill"]),
        "zip": ("rule", "category", ["01", "1", "2.5", "7"], ["001", "1.5", "07"]),
        "flag": ("prediction", "category", ["true", "false"], []),
        "day": ("Day", "date", dates, ["2024-01-31 00:00:01", "2024-01-30", "2024-02-01"]),
    }


def sample_test(rng, columns):
    """Return a test as (attribute name, operator, values, is negated)."""
    name = rng.choice(list(columns))
    _, kind, tested_values, _ = columns[name]
    order_operators = [] if kind == "category" else [*ORDER_OPERATORS, *ORDER_OPERATORS]
    op = rng.choice(["=", "!=", "in", "missing", *order_operators])
    value_count = {"missing": 0, "in": 2}.get(op, 1)
    return name, op, rng.sample(tested_values, value_count), rng.random() < 0.3


def sample_rules(rng, columns, count, labels=("yes", "no")):
    """Return `count` rules as (name, tests, label), followed by `otherwise`."""
    bodies = [[sample_test(rng, columns) for _ in range(rng.randint(1, 3))] for _ in range(count)]
    rules = [(f"r{n}", body, rng.choice(labels)) for n, body in enumerate(bodies, 1)]
    return [*rules, ("otherwise", [], rng.choice(labels))]


def build_classifier(rules, columns):
    def format_test(name, op, values, negated):
        listed = ", ".join(map(format_constant, values))
        constraint = {"missing": "is missing", "in": f"in {{{listed}}}"}.get(op, f"{op} {listed}")
        return f"not {name} {constraint}" if negated else f"{name} {constraint}"

    lines = [
        f"attribute {name} {quote(header)}: {kind}." for name, (header, kind, *_) in columns.items()
    ]
    for name, body, label in rules[:-1]:
        tests = " and ".join(format_test(*test) for test in body)
        lines.append(f"{name}: if {tests} then {format_constant(label)}.")
    lines.append(f"otherwise {format_constant(rules[-1][2])}.")
    return Classifier.parse("classifier k {\n" + "\n".join(lines) + "\n}")


def list_values_by_header(columns):
    return {header: [None, *tested, *other] for header, _, tested, other in columns.values()}


def sample_rows(rng, columns, count):
    choices = list_values_by_header(columns)
    return [{header: rng.choice(choices[header]) for header in choices} for _ in range(count)]


def list_all_rows(columns):
    choices = list_values_by_header(columns)
    return [dict(zip(choices, row, strict=True)) for row in itertools.product(*choices.values())]


def evaluate_body(body, row, columns):
    def evaluate_test(value, op, values):
        if value is None or op == "missing":
            return value is None and op == "missing"
        if op in ORDER_OPERATORS:
            return ORDER_OPERATORS[op](value, values[0])
        return value not in values if op == "!=" else value in values

    return all(
        evaluate_test(row.get(columns[name][0]), op, values) != negated
        for name, op, values, negated in body
    )


def decide_row(rules, row, columns):
    return next((label, name) for name, body, label in rules if evaluate_body(body, row, columns))


def generate_case(seed, rule_count=12, row_count=150):
    """Return a classifier over edge-case columns, rows, and each row's expected (label, rule)."""
    rng = random.Random(seed)
    columns = build_edge_case_columns(rng)
    labels = [("yes", "it's =no"), (0, 1, 2), (0.5, -1.25, 1 / 3)][seed % 3]
    rules = sample_rules(rng, columns, rule_count, labels)
    X = sample_rows(rng, columns, row_count)
    return build_classifier(rules, columns), X, [decide_row(rules, row, columns) for row in X]
