import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import make_classification
from sklearn.metrics import log_loss
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import symml
from symml import SVM
from symml.errors import DataError
from symml.learners.svm.kernel_functions import KernelFunction


def make_data(row_count, n_classes=2):
    return make_classification(row_count, 6, n_informative=4, n_classes=n_classes, random_state=1)


@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"C": 30, "gamma": 0.3},
        {"kernel": "linear"},
        {"kernel": "poly", "degree": 2, "coef0": 1},
        {"class_weight": {0: 4}},
        {"class_weight": "balanced", "gamma": "auto"},
    ],
)
@pytest.mark.parametrize(("row_count", "n_classes"), [(200, 2), (300, 4), (2200, 2)])
def test_decision_function_equals_libsvm(parameters, row_count, n_classes):
    X, y = make_data(row_count, n_classes)
    X = X + np.arange(6) / 3
    model = SVM(scale=False, tol=1e-4, **parameters).fit(X, y)
    peer = SVC(tol=1e-4, **parameters).fit(X, y)
    is_close = np.isclose(model.decision_function(X), peer.decision_function(X), atol=5e-3)
    # With several classes, a decision value near zero can flip a vote.
    assert is_close.mean() > (0.999 if n_classes == 2 else 0.99)
    assert len(set(model.support_) ^ set(peer.support_)) <= 0.02 * len(peer.support_) + 1
    assert model.support_vectors_ == pytest.approx(X[model.support_])


def test_fit_standardises_columns_and_ignores_large_offset():
    X, y = make_data(200)
    X = X.round()
    scaled = StandardScaler().fit_transform(X)
    expected = SVC().fit(scaled, y).decision_function(scaled)
    assert SVM().fit(X + 1e9, y).decision_function(X + 1e9) == pytest.approx(expected, abs=5e-3)


def test_rbf_kernel_approximation_equals_scikit_learn():
    X = np.linspace(0, 9, 500)[:, None]
    assert KernelFunction("rbf", 1.0, 1, 0)(X, X) == pytest.approx(
        rbf_kernel(X, gamma=1), abs=1e-10
    )


def test_precomputed_kernel_equals_built_in_kernel():
    X, y = make_data(150, 3)
    gram = rbf_kernel(X, X[:100], gamma=0.2)
    precomputed = SVM("precomputed", probability=True).fit(gram[:100], y[:100])
    built_in = SVM(gamma=0.2, scale=False, probability=True).fit(X[:100], y[:100])
    assert precomputed.predict_proba(gram) == pytest.approx(built_in.predict_proba(X), abs=0.01)
    with pytest.raises(DataError, match="square"):
        SVM("precomputed").fit(gram, y)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_sparse_input_equals_libsvm_after_save_and_load(kernel, tmp_path):
    X = sparse.random(700, 2000, 0.01, format="csr", random_state=0)
    y = X @ np.random.default_rng(0).normal(size=2000) > 0.3
    SVM(kernel).fit(X, y).save(tmp_path / "text.npz")
    model, peer = symml.load(tmp_path / "text.npz"), SVC(kernel=kernel).fit(X, y)
    assert model.decision_function(X) == pytest.approx(peer.decision_function(X), abs=5e-3)
    assert " over " in model.explain(X[:1])[0]


def test_linear_kernel_separates_thousands_of_categories():
    codes = np.arange(9000) % 3000
    X = {"code": [f"c{code}" for code in codes]}
    assert SVM("linear").fit(X, codes % 2).score(X, codes % 2) == 1


def test_predict_with_many_classes_equals_libsvm():
    X = np.random.default_rng(0).normal(size=(400, 2))
    y = np.digitize(X[:, 0], np.linspace(-1, 1, 25))
    assert np.mean(SVM(scale=False).fit(X, y).predict(X) == SVC().fit(X, y).predict(X)) > 0.98


@pytest.mark.parametrize("probability", [False, True])
def test_predict_proba_agrees_with_predict_and_is_calibrated(probability):
    X, y = make_data(2000, 3)
    model = SVM(probability=probability).fit(X[:600], y[:600])
    probabilities = model.predict_proba(X[600:])
    assert (probabilities.argmax(axis=1) == model.predict(X[600:])).all()
    assert probabilities.max(axis=1).mean() == pytest.approx(
        model.score(X[600:], y[600:]), abs=0.05
    )
    assert log_loss(y[600:], probabilities) < 0.7


def test_fit_logs_note_if_not_converged(caplog):
    SVM(max_iter=3).fit(*make_data(100))
    assert "before it converged" in caplog.text


def test_predict_proba_of_overfitted_model_is_not_confident_on_noise():
    rng = np.random.default_rng(0)
    model = symml.SVM(C=100).fit(rng.normal(size=(400, 10)), rng.integers(2, size=400))
    assert model.predict_proba(rng.normal(size=(400, 10))).max(axis=1).mean() < 0.6
