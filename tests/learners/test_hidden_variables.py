import polars as pl
import pytest

import symml
from symml.errors import ModelError

ARCS = [("h", "a"), ("h", "b"), ("h", "c")]
GENERATING_NETWORK = symml.Network.parse("""network generating {
  variable h: {on, off}. variable a: {y, n}. variable b: {y, n}. variable c: {y, n}.
  p(h) = [on: 0.3, off: 0.7].
  p(a | h = on) = [y: 0.9, n: 0.1]. p(a) = [y: 0.1, n: 0.9].
  p(b | h = on) = [y: 0.8, n: 0.2]. p(b) = [y: 0.2, n: 0.8].
  p(c | h = on) = [y: 0.9, n: 0.1]. p(c) = [y: 0.3, n: 0.7].
}""")
CASES = GENERATING_NETWORK.sample(8000).drop("h")


@pytest.mark.parametrize(
    ("parameters", "empty_column"),
    [
        ({"structure": ARCS, "hidden": ["h"]}, {}),
        ({"structure": [("h", "*")], "hidden": {"h": 3}}, {}),
        ({"structure": GENERATING_NETWORK}, {"h": None}),
        ({"structure": ARCS}, {"h": pl.lit(None, pl.Enum(["u", "v"]))}),
    ],
)
def test_hidden_variable_reproduces_the_dependence_of_its_children(parameters, empty_column):
    model = symml.BayesianNetwork(**parameters).fit(CASES.with_columns(**empty_column))
    evidence = {"b": "y", "c": "y"}
    assert model.query("a", evidence) == pytest.approx(
        GENERATING_NETWORK.query("a", evidence), abs=0.025
    )


def test_saved_network_needs_no_column_for_a_hidden_variable(tmp_path):
    X, y = CASES.drop("a"), CASES["a"]
    learner = symml.BayesianNetwork(structure=ARCS, hidden=["h"]).fit(X, y)
    learner.save(tmp_path / "model.kb")
    model = symml.load(tmp_path / "model.kb")
    assert model.predict_proba(X) == pytest.approx(learner.predict_proba(X))
    assert sorted(model.query("h").values()) == pytest.approx([0.3, 0.7], abs=0.03)
    assert set(model.predicting("h").predict(CASES)) == {"s1", "s2"}


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"hidden": ["h"], "structure": [("a", "h")]}, "has no child"),
        ({"hidden": ["a"]}, "has values in the data"),
        ({"hidden": {"h": 1}}, "cannot have the states"),
        ({"structure": ARCS}, "declare it in `hidden`"),
    ],
)
def test_invalid_hidden_variable_is_rejected(parameters, message):
    with pytest.raises(ModelError, match=message):
        symml.BayesianNetwork(**parameters).fit(CASES)
