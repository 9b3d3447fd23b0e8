"""Vectorized evaluation of formulas is bit-identical to evaluation by the engine."""

import random

import numpy as np
import pytest

import symml
from symml.errors import SymmlError
from symml.learners.transformers import derived_features


def generate_expression(rng, depth):
    if not depth:
        return rng.choice(["x", "y", "n", "n", "2", "0", "0.1", "pi", "9007199254740993"])
    a, b = (generate_expression(rng, rng.randrange(depth)) for _ in range(2))
    if rng.random() < 0.3:
        return f"{rng.choice(['log', 'sqrt', 'abs', 'floor', 'round', 'sin', '-'])}({a})"
    return rng.choice(
        [f"max({a}, {b})", *(f"({a} {op} {b})" for op in ["+", "-", "*", "/", "**", "mod"])]
    )


def run_derive(definitions, X):
    try:
        step = symml.Derive(definitions).fit(X[:6])
        table = step.transform(X)
    except SymmlError as error:
        return str(error)
    return table.attributes, np.nan_to_num(table.values, nan=-7).tobytes()


@pytest.mark.parametrize("seed", range(4))
def test_formulas_agree_with_the_engine(seed, monkeypatch):
    rng = random.Random(seed)
    values = [None, 0, 1, -2, 0.5, 3.3]
    cases = []
    X = [{"x": x, "y": rng.choice(values), "n": rng.randrange(5)} for x in values * 3]
    for _ in range(30):
        test = f"({generate_expression(rng, 2)} {rng.choice(['<', '>=', '=', '!='])} a)"
        cases.append([f"a = x + {generate_expression(rng, 3)}", f"b = {test}"])
    vectorized = [run_derive(case, X) for case in cases]
    monkeypatch.setattr(derived_features, "evaluate_formula", lambda *_: None)
    assert vectorized == [run_derive(case, X) for case in cases]
    assert sum(not isinstance(result, str) for result in vectorized) > 10


def test_derive_accepts_constant_as_divisor_and_bound(tmp_path):
    X = {"x": [3, 4] * 5}
    model = symml.from_spec(
        "pipeline(derive(r = x / pi, big = (r > sqrt(e) - 0.5)), keep(big), rules)"
    )
    model.fit(X, ["a", "b"] * 5).save(tmp_path / "m.kb")
    assert symml.load(tmp_path / "m.kb").predict(X).tolist() == ["a", "b"] * 5


@pytest.mark.parametrize(("first", "second"), [("row", "v_row"), ("ßa", "ssa")])
def test_derive_gives_colliding_column_names_distinct_variables(first, second):
    step = symml.Derive(f"difference = {first} - {second}")
    assert step.fit_transform({first: [7], second: [2]}).row(0)["difference"] == 5


@pytest.mark.parametrize(("op", "expected"), [("==", "true"), ("=:=", "true"), ("=\\=", "false")])
def test_derive_accepts_equality_operator_variants(op, expected):
    step = symml.Derive(f"same = (a {op} b)")
    assert step.fit_transform({"a": [2], "b": [2]}).row(0)["same"] == expected


@pytest.mark.parametrize("formula", ["a ** b", "a ^ b"])
def test_power_without_real_value_is_missing(formula, tmp_path):
    X = {"a": [0, -8, -2, 4, 0], "b": [-1, 0.5, 2, -0.5, 2]}
    values = symml.Derive(f"p = {formula}").fit_transform(X).values[:, -1]
    assert np.array_equal(values, [np.nan, np.nan, 4, 0.5, 0], equal_nan=True)
    X, y = {name: column * 4 for name, column in X.items()}, list("mmppp") * 4
    model = symml.from_spec(f"pipeline(derive(p = {formula}), keep(p), tree)").fit(X, y)
    model.save(tmp_path / "model.kb")
    assert symml.load(tmp_path / "model.kb").predict(X).tolist() == y
