"""Rule lists and trees reject an integer-valued numeric target, and accept integer classes."""

import numpy as np
import pandas as pd
import pytest

import symml
from symml.cli import run
from symml.errors import DataError

AREAS = np.random.default_rng(0).integers(30, 200, 150)
HOUSES = pd.DataFrame({"area": AREAS, "price": AREAS * 1000 + np.arange(150) % 3 * 500})


@pytest.mark.parametrize("spec", ["rules", "tree", "tree_rules", "genetic", "tune(tree)"])
def test_fit_refuses_prices(spec):
    for X, y in [(HOUSES, "price"), (HOUSES[["area"]], HOUSES.price * 1.0)]:
        with pytest.raises(DataError, match="DecisionTreeRegressor"):
            symml.from_spec(spec).fit(X, y)


@pytest.mark.parametrize(
    "labels",
    [
        np.repeat(np.arange(60) * 137 + 9000, 2),
        np.arange(100),
        np.random.default_rng(0).zipf(1.5, 500) * 137 + 9000,
        HOUSES.price.astype("category"),
        HOUSES.price.astype(str),
    ],
)
@pytest.mark.parametrize("spec", ["rules", "tree_rules"])
def test_fit_accepts_many_classes(spec, labels):
    model = symml.from_spec(spec).fit(np.arange(len(labels))[:, None] / 7, labels)
    assert len(model.classes_) == len(set(labels)) > 20


@pytest.mark.parametrize(
    "arguments",
    [["learn", "--cv", "2"], ["learn", "--with", "voting(tree, knn)"], ["tree"], ["tradeoff"],
     ["stream", "--with", "tree"], ["compare", "--with", "tree", "--cv", "2"]],
)  # fmt: skip
def test_classify_option_takes_prices_as_classes(arguments, tmp_path):
    HOUSES[:40].to_csv(tmp_path / "houses.csv", index=False)
    assert run([*arguments, str(tmp_path / "houses.csv"), "--classify"]) == 0
