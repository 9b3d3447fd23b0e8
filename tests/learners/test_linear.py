import numpy as np
import pytest
from sklearn import linear_model
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

from symml import LinearRegression
from symml.errors import LimitError

rng = np.random.default_rng(0)
X = rng.normal(size=(200, 3)) * [1, 10, 0.1] + [1, -5, 0]
Y = X @ [2, 0.1, -7] + X[:, 0] * X[:, 1] / 9 + rng.normal(size=200)
WEIGHTS = rng.uniform(1, 3, 200)


@pytest.mark.parametrize("degree", [1, 3])
@pytest.mark.parametrize("alpha", [0, 5.0])
def test_coefficients_equal_scikit_learn_ridge(degree, alpha):
    terms = PolynomialFeatures(degree, include_bias=False).fit_transform(X)
    peer = linear_model.Ridge(alpha, solver="svd").fit(terms, Y, WEIGHTS)
    model = LinearRegression(alpha, degree).fit(X, Y, WEIGHTS)
    assert model.coef_ == pytest.approx(peer.coef_, rel=1e-6)
    assert model.intercept_ == pytest.approx(peer.intercept_)


def test_scaled_penalty_equals_ridge_on_standardised_columns():
    peer = make_pipeline(StandardScaler(), linear_model.Ridge(50)).fit(X, Y)
    assert LinearRegression(50, scale=True).fit(X, Y).predict(X) == pytest.approx(peer.predict(X))


@pytest.mark.parametrize("offset", [0, 1e9])
def test_collinear_columns_get_minimum_norm_coefficients(offset):
    x = rng.normal(size=50)
    model = LinearRegression().fit(
        np.c_[x, 3 * x, 0 * x] + offset, 6 * x + rng.normal(size=50) / 99
    )
    assert model.coef_ == pytest.approx([3, 1, 0], abs=0.01)


def test_printed_equation_equals_model_at_large_offset():
    x = np.arange(20.0)
    model = LinearRegression(degree=2).fit({"t": x + 1e9}, 3 + x * x)
    formula = str(model).partition("=")[2].replace("\n", "").replace("^", "**")
    assert eval(formula, {"t": x + 1e9}) == pytest.approx(3 + x * x, abs=1e-3)
    assert model.predict({"t": x + 1e9}) == pytest.approx(3 + x * x)


def test_blockwise_fit_equals_scikit_learn():
    rows = rng.normal(size=(90_000, 3))
    y = rows @ [1, 2, 3] + rng.normal(size=len(rows))
    peer = linear_model.LinearRegression().fit(rows, y)
    assert LinearRegression().fit(rows, y).coef_ == pytest.approx(peer.coef_)


def test_prediction_reports_extrapolation(caplog):
    model = LinearRegression().fit({"x": [1, 2, 3, 4], "c": list("abab")}, [2, 5, 6, 9])
    new_rows = {"x": [4, 5, None, 2], "c": ["a", "a", None, "z"]}
    assert model.extrapolates(new_rows).tolist() == [False, True, False, True]
    assert model.decide(new_rows).rule.tolist() == [
        "",
        "extrapolates in x",
        "",
        "extrapolates in c",
    ]
    assert model.explain(new_rows)[1].endswith("extrapolates in x")
    assert model.predict(new_rows) == pytest.approx([8, 10, 5.5, 4.5])
    assert "2 of 4 predictions extrapolate" in caplog.text


def test_fit_rejects_too_many_terms():
    with pytest.raises(LimitError, match="terms"):
        LinearRegression(degree=9).fit(np.eye(30), np.arange(30))


def test_fit_ignores_identifier_column_and_handles_extreme_scales():
    rows = {"name": [f"n{i}" for i in range(200)], "a": X[:, 0] * 1e200, "b": X[:, 2] * 1e-200}
    model = LinearRegression().fit(rows, X[:, 0] + X[:, 2])
    assert (model.terms_, model.coef_ * [1e200, 1e-200]) == (["a", "b"], pytest.approx([1, 1]))


@pytest.mark.parametrize("alpha", [0, 5.0])
def test_fit_without_intercept_equals_scikit_learn(alpha):
    peer = linear_model.Ridge(alpha, fit_intercept=False, solver="svd").fit(X, Y, WEIGHTS)
    model = LinearRegression(alpha, fit_intercept=False).fit(X, Y, WEIGHTS)
    assert (model.intercept_, model.coef_) == (0, pytest.approx(peer.coef_))
    assert model.predict(X) == pytest.approx(peer.predict(X))
