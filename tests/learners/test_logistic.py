"""`LogisticRegression`, compared with scikit-learn's."""

import numpy as np
import pytest
from sklearn import linear_model
from sklearn.preprocessing import StandardScaler

from symml import LogisticRegression


@pytest.mark.parametrize("category_count", [3, 40])
@pytest.mark.parametrize("class_count, C", [(2, 1.0), (2, 0.01), (4, 10.0)])
def test_probabilities_agree_with_scikit_learn(class_count, C, category_count):
    rng = np.random.default_rng(0)
    numbers = rng.normal([0, 1e9], [1, 50], (400, 2))
    codes, weights = rng.integers(category_count, size=400), rng.integers(1, 4, 400)
    y = (numbers[:, 0] + codes % 3 + rng.normal(size=400)).clip(0, class_count - 1).astype(int)
    X = {"a": numbers[:, 0], "b": numbers[:, 1], "job": [f"job{code}" for code in codes]}
    scaled = StandardScaler().fit_transform(numbers, sample_weight=weights)
    matrix = np.hstack([scaled, np.eye(category_count)[codes]])
    reference = linear_model.LogisticRegression(alpha=1 / C, solver="newton-cg", tol=1e-10)
    expected = reference.fit(matrix, y, weights).predict_proba(matrix)
    model = LogisticRegression(C=C).fit(X, y, weights)
    assert model.predict_proba(X) == pytest.approx(expected, abs=1e-4)


def test_equation_and_explanation_use_the_columns_own_units():
    X = {"dose": np.repeat([0, 10], 100)}
    y = np.repeat(["well", "sick", "well", "sick"], [20, 80, 50, 50])
    model = LogisticRegression(C=1e9).fit(X, y)
    assert str(model) == "log odds of well = -1.38629\n  + 0.138629 * dose"  # ln(20 / 80)
    assert model.explain({"dose": 0}) == [
        "sick: probability 80.0%, with log odds moved by dose (+0.693)"
    ]
