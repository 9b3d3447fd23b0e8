"""Metadata routing and `set_output`, against scikit-learn itself."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn import clone, config_context
from sklearn.compose import make_column_transformer
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

import symml

RNG = np.random.default_rng(0)
X = RNG.normal(size=(200, 3))
Y = (X[:, 0] > 0.8).astype(int)
WEIGHTS = np.where(Y, 30.0, 1.0)
FRAME = pd.DataFrame({"size": X[:, 0], "kind": np.where(Y, "a", "b")}, index=np.arange(200) + 7)


@pytest.fixture
def routing():
    with config_context(enable_metadata_routing=True):
        yield


@pytest.mark.parametrize("spec", ["naive_bayes", "kmeans(2)", "pipeline(scale, svm)"])
def test_pipeline_routes_requested_sample_weight(spec, routing):
    learner = symml.from_spec(spec).set_fit_request(sample_weight=True)
    routed = clone(make_pipeline(learner)).fit(X, Y, sample_weight=WEIGHTS).predict(X).tolist()
    assert routed == symml.from_spec(spec).fit(X, Y, WEIGHTS).predict(X).tolist()
    assert routed != symml.from_spec(spec).fit(X, Y).predict(X).tolist()


def test_pipeline_refuses_unrequested_sample_weight(routing):
    with pytest.raises(UnsetMetadataPassedError):
        make_pipeline(symml.RuleList()).fit(X, Y, sample_weight=WEIGHTS)


def test_grid_search_routes_weights_to_fit_and_score(routing, tmp_path):
    learner = symml.KNN().set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
    search = GridSearchCV(learner, {"n_neighbors": [5]}).fit(X, Y, sample_weight=WEIGHTS)
    search.best_estimator_.save(tmp_path / "model.npz")
    expected = symml.KNN(5).fit(X, Y, WEIGHTS).predict(X)
    assert symml.load(tmp_path / "model.npz").predict(X).tolist() == expected.tolist()


def test_step_in_pipeline_equals_standard_scaler():
    actual, expected = (
        make_pipeline(scaler, LogisticRegression()).fit(X, Y).predict_proba(X)
        for scaler in (symml.Scale(), StandardScaler())
    )
    assert actual == pytest.approx(expected)


@pytest.mark.parametrize("spec", ["onehot", "pipeline(impute, onehot)"])
def test_set_output_returns_frames(spec):
    pipeline = clone(make_pipeline(symml.from_spec(spec)).set_output(transform="pandas"))
    frame = pipeline.fit_transform(FRAME)
    assert list(frame) == list(pipeline.get_feature_names_out()) == ["size", "kind=a", "kind=b"]
    assert frame.index.equals(FRAME.index)
    assert isinstance(pipeline.set_output(transform="polars").transform(FRAME), pl.DataFrame)


def test_global_output_setting_does_not_affect_inner_steps():
    with config_context(transform_output="pandas"):
        assert isinstance(symml.Scale().fit_transform(X), pd.DataFrame)
        assert symml.from_spec("pipeline(scale, tree)").fit(X, Y).score(X, Y) == 1


def test_column_transformer_stacks_steps():
    columns = make_column_transformer((symml.Scale(), ["size"]), (symml.OneHot(), ["kind"]))
    assert columns.fit_transform(FRAME).shape == (200, 3)
    assert columns.set_output(transform="pandas").fit_transform(FRAME).shape == (200, 3)


@pytest.mark.parametrize("estimator", [GaussianNB(), DecisionTreeClassifier(random_state=0)])
def test_prequential_accepts_classifier(estimator):
    assert symml.prequential(estimator, X, Y, step=20).score > 0.85
    assert symml.prequential(estimator, [(X[:90], Y[:90]), (X[90:], Y[90:])], step=20).score > 0.85


def test_prequential_accepts_regressor():
    result = symml.prequential(LinearRegression(), X, X @ [1, 2, 3], step=20)
    assert (result.measure, result.score) == ("rmse", pytest.approx(0, abs=1e-9))
