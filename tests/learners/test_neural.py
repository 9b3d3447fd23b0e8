import networkx as nx
import numpy as np
import pytest
from sklearn.datasets import make_classification

from symml import NeuralNetwork, NeuralNetworkRegressor
from symml.errors import DataError
from symml.learners.neural.backpropagation import ACTIVATIONS, AdamTrainer, initialize_parameters

XOR, PARITY = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]), [0, 1, 1, 0]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("hidden", "offset"), [((100,), 1e9), (8, 0), ([16, 16], 0)])
def test_fit_learns_xor(seed, hidden, offset):
    model = NeuralNetwork(hidden, random_state=seed).fit(XOR + offset, PARITY)
    assert model.predict(XOR + offset).tolist() == PARITY
    assert model.loss_curve_[-1] < model.loss_curve_[0] / 2


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("regression", [False, True])
def test_gradients_equal_finite_differences(activation, regression):
    rng, sizes = np.random.default_rng(0), [3, 4, 3, 1 if regression else 3]
    state = initialize_parameters(sizes, rng)[None]
    batch = rng.normal(size=(5, 3)).astype(np.float32), np.arange(5.0) % 3, rng.uniform(1, 2, 5)
    trainer = AdamTrainer(state, sizes, activation, regression)
    trainer.backpropagate(*batch)
    for step, derivative in zip(
        np.eye(state.size, dtype=np.float32) / 1e3, trainer.gradient, strict=True
    ):
        increased, decreased = (
            AdamTrainer(s, sizes, activation, regression) for s in (state + step, state - step)
        )
        assert (
            increased.compute_loss(*batch) - decreased.compute_loss(*batch)
        ) * 500 == pytest.approx(derivative, abs=2e-3)


def test_early_stopping_restores_best_epoch():
    X, y = make_classification(300, flip_y=0.4, random_state=0)
    model = NeuralNetwork(early_stopping=True, learning_rate_init=0.01).fit(X, y)
    best_epoch = int(np.argmin(model.validation_curve_)) + 1
    assert best_epoch < model.n_iter_ <= best_epoch + 11
    assert (
        model.clone().set_params(max_iter=best_epoch).fit(X, y).optimizer_state_
        == model.optimizer_state_
    ).all()


def test_partial_fit_learns_from_batches_that_lack_classes():
    model = NeuralNetwork(learning_rate_init=0.01).partial_fit(XOR, PARITY, classes=[0, 1, 2])
    for _ in range(80):
        model.partial_fit(XOR[:2], PARITY[:2]).partial_fit(XOR[2:], [1, 2])
    assert model.predict(XOR).tolist() == [0, 1, 1, 2]
    with pytest.raises(DataError, match="no output for the class 9"):
        model.partial_fit(XOR[:1], [9])


def test_graph_forward_pass_equals_predict():
    model = NeuralNetworkRegressor([3, 2], "tanh", max_iter=5).fit({"x": [-1, 1]}, [-1, 1])
    graph, values = model.graph, {"x": 0.5}
    for node in list(nx.topological_sort(graph))[1:]:
        inputs = (values[a] * weight for a, _, weight in graph.in_edges(node, "weight"))
        total = graph.nodes[node]["bias"] + sum(inputs)
        values[node] = np.tanh(total)
    assert total == pytest.approx(model.predict({"x": [0.5]})[0])


def test_regressor_fits_offset_target_and_explains_relevant_column():
    X = np.random.default_rng(0).normal(size=(300, 2))
    model = NeuralNetworkRegressor().fit(X, 1e9 + 50 * X[:, 1] ** 2)
    assert model.score(X, 1e9 + 50 * X[:, 1] ** 2) > 0.97
    assert "moved by x1 = 2 (+" in model.explain([[1, 2]])[0]
