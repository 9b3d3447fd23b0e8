"""The fitted learner, its saved file, both engines and its SQL export agree on every row."""

import sqlite3

import numpy as np
import pytest

import symml
from symml.data.frames import as_table
from symml.data.observations import to_observations

LEARNERS = ["tree", "rules"]


def predict_with_sql(model, table):
    database = sqlite3.connect(":memory:")
    headers = ", ".join('"' + a.column.replace('"', '""') + '"' for a in table.attributes)
    database.execute(f"CREATE TABLE rows ({headers})")
    rows = ([table.row(i).get(a.name) for a in table.attributes] for i in range(len(table)))
    database.executemany(f"INSERT INTO rows VALUES ({', '.join('?' * table.shape[1])})", rows)
    return [row[-2:] for row in database.execute(symml.export(model, "sql", table="rows"))]


def assert_predictions_agree(learner, X, path):
    learner.save(path)
    saved = symml.load(path)
    table = as_table(X, learner.schema_)
    decisions = saved.decide(table)
    expected = list(zip(decisions.prediction.tolist(), decisions.rule.tolist(), strict=True))
    assert learner.predict(X).tolist() == decisions.prediction.tolist()
    assert learner.decide(X).rule.tolist() == decisions.rule.tolist()
    assert predict_with_sql(saved, table) == expected
    for engine in ("forward", "backward"):
        assert saved.classify(to_observations(table), engine=engine) == expected


def generate_data(rng, n, towns):
    X = {
        "Size (m²)": rng.normal(size=n).round(2),
        "length": rng.integers(0, 9, n).astype(float),
        "town": rng.choice(towns, n).astype(object),
        "select": rng.choice(["01", "1", "O'Neil"], n).astype(object),
    }
    score = (
        X["Size (m²)"] + (X["length"] > 4) + np.isin(X["town"], towns[:5]) - (X["select"] == "1")
    )
    for column in X.values():
        is_missing = rng.random(n) < 0.2
        column[is_missing] = None
        score = score + is_missing * rng.normal()
    return X, np.digitize(score + rng.normal(size=n) / 4, [0, 1])


@pytest.mark.parametrize("spec", [*LEARNERS, "tree(pruning=none, criterion=gini)"])
@pytest.mark.parametrize("seed", range(3))
def test_predictions_agree_with_missing_and_unseen_values(spec, seed, tmp_path):
    rng, towns = np.random.default_rng(seed), [f"town {i}" for i in range(4 + 5 * seed)]
    learner = symml.from_spec(spec).fit(*generate_data(rng, 300, towns))
    assert_predictions_agree(
        learner, generate_data(rng, 300, [*towns, "new"])[0], tmp_path / "m.kb"
    )


def test_predictions_agree_for_regression_tree(tmp_path):
    X, y = generate_data(np.random.default_rng(0), 200, ["a", "b", "c"])
    assert_predictions_agree(symml.DecisionTreeRegressor().fit(X, y / 3), X, tmp_path / "m.kb")


@pytest.mark.parametrize("spec", LEARNERS)
@pytest.mark.parametrize("name", ["credit-g", "soybean", "labor", "adult"])
def test_predictions_agree_on_reference_tables(spec, name, reference_data, tmp_path):
    X, y = symml.read_data(reference_data / "tables" / f"{name}.arff")
    assert_predictions_agree(symml.from_spec(spec).fit(X, y), X, tmp_path / "m.kb")


def test_edited_threshold_changes_predictions_and_sets_stale(tmp_path):
    path = tmp_path / "m.kb"
    symml.DecisionTree().fit([[40], [48], [60], [72]], list("nnyy")).save(path)
    assert (symml.load(path).predict([[50]]).tolist(), symml.load(path).stale) == (["n"], False)
    path.write_text(path.read_text().replace("54", "45"))
    assert (symml.load(path).predict([[50]]).tolist(), symml.load(path).stale) == (["y"], True)
