"""The SQL and Python exports of linear and logistic regression, run in each consumer."""

import numpy as np
import polars as pl
import pytest

import symml
from symml.errors import ModelError
from symml.review.verification.verify import verify_text


@pytest.fixture(scope="module")
def staff():
    rng = np.random.default_rng(0)
    frame = pl.DataFrame(
        {
            "Pay ($)": np.where(rng.random(90) < 0.1, np.nan, rng.normal(5e4, 1e4, 90)),
            "serial": rng.normal(1e9, 3, 90),
            "hired": np.datetime64("2020-01-01") + rng.integers(900, size=90),
            "job": rng.choice(["cook", "o'neil", "vet", None], 90).tolist(),
            "constant": 1,
        }
    )
    return frame, np.nan_to_num(frame["Pay ($)"].to_numpy() / 1e4, nan=4) + rng.normal(size=90)


@pytest.mark.parametrize("to", ["sql", "python"])
@pytest.mark.parametrize(
    "learner, convert_target",
    [
        (symml.LinearRegression(degree=2), lambda y: y),
        (symml.LogisticRegression(), lambda y: y > 5),
        (symml.LogisticRegression(), lambda y: np.array(["a", "b", "c"])[np.digitize(y, [4, 6])]),
    ],
)
def test_export_gives_the_model_s_outputs(staff, learner, convert_target, to):
    X, y = staff
    model = learner.clone().fit(X, convert_target(y))
    for data in (None, X):
        results = symml.verify(model, to, data, probabilities=not model.regression)
        assert results[0].row_count >= 90
        assert [result.mismatches for result in results] == [[]] * len(results)


def test_verification_detects_a_changed_coefficient(staff):
    model = symml.LinearRegression().fit(*staff)
    text = symml.export(model, "python")
    model.coef_[0] *= 1 + 1e-6
    assert verify_text(text, model, "python", None, None, None)[0].mismatches


@pytest.mark.parametrize(
    "spec",
    [
        "pipeline(impute(flag=true), onehot, scale, logistic)",
        "pipeline(onehot, scale(method=minmax), select(4), linear)",
        "pipeline(impute(job, value=other), scale, impute, linear(degree=2))",
        "tune(pipeline(scale, logistic), C=[0.1, 1], cv=2)",
    ],
)
def test_pipeline_exports_in_raw_columns(staff, tmp_path, spec):
    X, y = staff
    model = symml.from_spec(spec)
    model.fit(X, y if model.regression else y > 5).save(tmp_path / "m.npz")
    model = symml.load(tmp_path / "m.npz")
    for to, data in ("python", None), ("python", X), ("sql", X):
        results = symml.verify(model, to, data, probabilities=not model.regression)
        assert [result.mismatches for result in results] == [[]] * max(len(results), 1)


def test_nonlinear_step_is_named(staff):
    model = symml.from_spec("pipeline(bin, linear)").fit(*staff)
    with pytest.raises(ModelError, match=r"the step Bin\(\) cannot be expressed"):
        symml.export(model, "sql")
