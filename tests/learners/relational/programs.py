"""Program synthesis tasks. Python functions compute the labels, independently of the engine."""

import math
import random
from collections.abc import Callable
from itertools import dropwhile, groupby
from operator import add
from typing import NamedTuple

from symml.data.relational.examples import Examples

LISTS = """
first([X | _], X).
rest([_ | T], T).
prepend(X, T, [X | T]).
nil([]).
zero(0).
one(1).
even(N) :- N mod 2 =:= 0.
odd(N) :- N mod 2 =:= 1.
next(A, B) :- B is A + 1.
previous(A, B) :- B is A - 1.
sum(A, B, C) :- C is A + B.
at_least(A, B) :- A >= B.
"""
PUSH = "push(L, X, M) :- append(L, [X], M).\n"
TIMES = "times(A, B, C) :- C is A * B.\n"
ELEMENT = "element([X | _], X).\nelement([_ | T], X) :- element(T, X).\n"
TREES = "left(node(L, _, _), L).\nlabel(node(_, X, _), X).\nright(node(_, _, R), R).\nleaf(tip).\n"


class Task(NamedTuple):
    """`compute` returns the output for the inputs from `draw`, a bool for a test, or None."""

    draw: Callable
    compute: Callable
    background: str = LISTS + PUSH


def draw_list(rng, min_length=1, max_length=8, max_item=30):
    return [rng.randint(1, max_item) for _ in range(rng.randint(min_length, max_length))]


def draw_one_list(rng):
    return (draw_list(rng),)


def draw_two_lists(rng):
    return draw_list(rng, 0, 5), draw_list(rng, 0, 5)


def draw_list_and_item(rng):
    return draw_list(rng, max_item=5), rng.randint(1, 5)


def draw_list_and_count(rng):
    items = draw_list(rng)
    return items, rng.randint(1, len(items))


def draw_number(maximum, minimum=1):
    return lambda rng: (rng.randint(minimum, maximum),)


def draw_tree(rng, depth=3):
    if not depth or rng.random() < 0.25:
        return "tip"
    return draw_tree(rng, depth - 1), rng.randint(1, 9), draw_tree(rng, depth - 1)


def draw_prefix_pair(rng):
    items = draw_list(rng, 2, max_item=4)
    return rng.choice([items[: rng.randint(1, len(items))], draw_list(rng, 1, 3, 4)]), items


def compute_fibonacci(n):
    return n if n < 2 else compute_fibonacci(n - 1) + compute_fibonacci(n - 2)


def count_nodes(tree):
    return 0 if tree == "tip" else 1 + count_nodes(tree[0]) + count_nodes(tree[2])


def delete_first(items, item):
    return items[: items.index(item)] + items[items.index(item) + 1 :] if item in items else None


TASKS = {
    "sum": Task(draw_one_list, sum),
    "maximum": Task(draw_one_list, max),
    "minimum": Task(draw_one_list, min),
    "keep even": Task(draw_one_list, lambda items: [x for x in items if x % 2 == 0]),
    "double each": Task(draw_one_list, lambda items: [2 * x for x in items]),
    "repeat each": Task(draw_one_list, lambda items: [x for x in items for _ in range(2)]),
    "concatenate": Task(draw_two_lists, lambda left, right: left + right),
    "take": Task(draw_list_and_count, lambda items, count: items[:count]),
    "nth": Task(draw_list_and_count, lambda items, number: items[number - 1]),
    "occurrences": Task(draw_list_and_item, list.count),
    "delete first": Task(draw_list_and_item, delete_first),
    "insert": Task(
        lambda rng: (sorted(draw_list(rng, 0, 6)), rng.randint(1, 30)),
        lambda items, item: sorted([*items, item]),
    ),
    "has duplicate": Task(
        draw_one_list, lambda items: len(set(items)) < len(items), LISTS + ELEMENT
    ),
    "prefix": Task(draw_prefix_pair, lambda prefix, items: items[: len(prefix)] == prefix),
    "factorial": Task(draw_number(9), math.factorial, LISTS + TIMES),
    "fibonacci": Task(draw_number(14), compute_fibonacci),
    "product": Task(lambda rng: (rng.randint(1, 9), rng.randint(1, 9)), lambda a, b: a * b),
    "multiple of 3": Task(draw_number(60), lambda n: n % 3 == 0),
    "tree size": Task(lambda rng: (draw_tree(rng),), count_nodes, LISTS + TREES),
    "length from nothing": Task(draw_one_list, len, ""),
}


def draw_equal_length_lists(rng):
    items = draw_list(rng, max_length=6)
    return items, draw_list(rng, len(items), len(items))


def draw_nearly_constant_list(rng):
    items = [rng.randint(1, 30)] * rng.randint(1, 7)
    items[rng.randrange(len(items))] += rng.choice([0, 0, 0, -1, 1, 5])
    return (items,)


def mirror_tree(tree):
    return tree if tree == "tip" else (mirror_tree(tree[2]), tree[1], mirror_tree(tree[0]))


DIGITS = "last_digit(N, D) :- D is N mod 10.\nother_digits(N, M) :- M is N // 10.\n"
HELD_OUT_TASKS = {
    "every other": Task(draw_one_list, lambda items: items[::2]),
    "pairwise sum": Task(
        draw_equal_length_lists, lambda left, right: list(map(add, left, right, strict=True))
    ),
    "drop leading evens": Task(
        draw_one_list, lambda items: list(dropwhile(lambda x: x % 2 == 0, items))
    ),
    "index of": Task(
        draw_list_and_item, lambda items, item: items.index(item) if item in items else None
    ),
    "collapse runs": Task(
        lambda rng: (draw_list(rng, max_item=3),), lambda items: [x for x, _ in groupby(items)]
    ),
    "replicate": Task(lambda rng: (rng.randint(1, 30), rng.randint(1, 7)), lambda x, n: [x] * n),
    "power": Task(lambda rng: (rng.randint(2, 6), rng.randint(1, 5)), pow, LISTS + TIMES),
    "all equal": Task(draw_nearly_constant_list, lambda items: len(set(items)) == 1),
    "mirror tree": Task(
        lambda rng: (draw_tree(rng),), mirror_tree, f"{TREES}join(L, X, R, node(L, X, R)).\n"
    ),
    "digit sum": Task(draw_number(9999), lambda n: sum(map(int, str(n))), LISTS + DIGITS),
}
"""Tasks that played no part in the design of the search. The benchmark reports on them."""


def format_value(value):
    if isinstance(value, list):
        return f"[{', '.join(map(format_value, value))}]"
    if isinstance(value, tuple):
        return f"node({', '.join(map(format_value, value))})"
    return str(value)


def perturb_output(output, rng):
    """Return a near miss of `output`: a nearby number, or a value with one part more or less."""
    if isinstance(output, str | tuple):
        return output, rng.randint(1, 9), "tip"
    if not isinstance(output, list):
        return output + rng.choice([-2, -1, 1, 2])
    index = rng.randint(0, len(output))
    if index < len(output) and rng.random() < 0.5:
        return output[:index] + output[index + 1 :]
    return [*output[:index], rng.choice(output or [1]), *output[index:]]


def generate_atoms(task, seed=0, count=20):
    """Return the texts of `count` positive and `count` negative atoms of `f`."""
    rng, rows = random.Random(seed), {True: [], False: []}
    while min(map(len, rows.values())) < count:
        inputs = task.draw(rng)
        output = task.compute(*inputs)
        if isinstance(output, bool):
            rows[output].append(inputs)
        elif output is not None and rng.random() < 0.5:
            rows[True].append((*inputs, output))
        elif output is not None:
            rows[False].append((*inputs, perturb_output(output, rng)))
    return [
        [f"f({', '.join(map(format_value, row))})" for row in rows[label][:count]]
        for label in (True, False)
    ]


def generate_examples(task, seed=0, count=20):
    return Examples.of(task.background, *generate_atoms(task, seed, count))
