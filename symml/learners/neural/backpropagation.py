"""Backpropagation and Adam (Kingma and Ba, 2015), on one flat float32 array of parameters."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from symml.jit.decorators import kernel

ACTIVATIONS = ("relu", "tanh", "logistic", "identity")
ADAM_BETA_1, ADAM_BETA_2 = 0.9, 0.999
FLUSH_TO_ZERO_THRESHOLD = np.float32(1e-18)

type LayerParameters = list[tuple[np.ndarray, np.ndarray]]


def split_layers(parameters: np.ndarray, layer_sizes: Sequence[int]) -> LayerParameters:
    """Return views of each layer's weights and biases. `parameters` stores all weights first."""
    lengths = [fan_in * fan_out for fan_in, fan_out in pairwise(layer_sizes)]
    lengths += layer_sizes[1:]
    parts = np.split(parameters, np.cumsum(lengths)[:-1])
    shapes = list(pairwise(layer_sizes))
    return [(parts[k].reshape(shape), parts[len(shapes) + k]) for k, shape in enumerate(shapes)]


def initialize_parameters(layer_sizes: Sequence[int], rng: np.random.Generator) -> np.ndarray:
    """Return a flat parameter array with the initialisation of Glorot and Bengio (2010)."""
    parameter_count = sum((fan_in + 1) * fan_out for fan_in, fan_out in pairwise(layer_sizes))
    parameters = rng.uniform(-1, 1, parameter_count).astype(np.float32)
    for weights, biases in split_layers(parameters, layer_sizes):
        bound = (6 / sum(weights.shape)) ** 0.5
        weights *= bound
        biases *= bound
    return parameters


def propagate_forward(
    rows: np.ndarray, layers: LayerParameters, activation: str
) -> list[np.ndarray]:
    """Return `rows`, followed by each layer's output. The last layer has no activation."""
    outputs = [rows]
    for k, (weights, biases) in enumerate(layers, 1):
        pre_activations = outputs[-1].dot(weights)
        layer_activation = activation if k < len(layers) else "identity"
        _add_biases(pre_activations, biases, layer_activation == "relu")
        if layer_activation == "tanh":
            np.tanh(pre_activations, out=pre_activations)
        elif layer_activation == "logistic":
            pre_activations = 0.5 + 0.5 * np.tanh(0.5 * pre_activations)
        outputs.append(pre_activations)
    return outputs


class AdamTrainer:
    """Updates `state` in place. Its rows are the parameters and Adam's two moment estimates."""

    def __init__(
        self, state: np.ndarray, layer_sizes: Sequence[int], activation: str, regression: bool
    ) -> None:
        self.state, self.activation, self.regression = state, activation, regression
        self.gradient = np.zeros_like(state[0])
        self.layers = split_layers(state[0], layer_sizes)
        self.layer_gradients = split_layers(self.gradient, layer_sizes)
        self.n_weights = state.shape[1] - sum(layer_sizes[1:])

    def compute_loss(self, rows: np.ndarray, y: np.ndarray, weights: np.ndarray) -> float:
        """Return the mean cross-entropy or, in regression, half the mean squared error."""
        return _compute_loss_gradient(
            propagate_forward(rows, self.layers, self.activation)[-1], y, weights, self.regression
        )

    def backpropagate(self, rows: np.ndarray, y: np.ndarray, weights: np.ndarray) -> float:
        """Return the loss, and store its gradient in `self.gradient`."""
        *inputs, deltas = propagate_forward(rows, self.layers, self.activation)
        loss = _compute_loss_gradient(deltas, y, weights, self.regression)
        for k in reversed(range(len(inputs))):
            is_output_layer = k == len(inputs) - 1
            activation_index = ACTIVATIONS.index("identity" if is_output_layer else self.activation)
            _apply_activation_gradient(
                deltas,
                deltas if is_output_layer else inputs[k + 1],
                activation_index,
                self.layer_gradients[k][1],
            )
            np.dot(inputs[k].T, deltas, out=self.layer_gradients[k][0])
            if k:
                deltas = deltas.dot(self.layers[k][0].T)
        return loss

    def update_parameters(self, step: int, learning_rate: float, weight_decay: float) -> None:
        """Apply Adam update number `step`, with the L2 penalty `weight_decay` on the weights."""
        learning_rate *= (1 - ADAM_BETA_2**step) ** 0.5 / (1 - ADAM_BETA_1**step)
        _apply_adam_update(self.state, self.gradient, self.n_weights, learning_rate, weight_decay)


@kernel(_nrt=False)
def _add_biases(pre_activations: np.ndarray, biases: np.ndarray, is_relu: bool) -> None:
    minimum = pre_activations.dtype.type(0 if is_relu else -np.inf)
    for i in range(len(pre_activations)):
        for j in range(len(biases)):
            total = pre_activations[i, j] + biases[j]
            pre_activations[i, j] = minimum if total < minimum else total


@kernel(_nrt=False)
def _compute_loss_gradient(
    outputs: np.ndarray, y: np.ndarray, weights: np.ndarray, regression: bool
) -> float:
    """Return the weighted mean loss, and overwrite `outputs` with its gradient."""
    loss = total_weight = 0.0
    for weight in weights:
        total_weight += weight
    for i in range(len(outputs)):
        row_fraction = weights[i] / total_weight
        if regression:
            error = outputs[i, 0] - y[i]
            loss, outputs[i, 0] = loss + row_fraction * error * error / 2, row_fraction * error
            continue
        max_logit, normalizer, true_class = outputs[i, 0], np.float32(0), int(y[i])
        for c in range(outputs.shape[1]):
            max_logit = max(max_logit, outputs[i, c])
        loss += row_fraction * (max_logit - outputs[i, true_class])
        for c in range(outputs.shape[1]):
            outputs[i, c] = np.exp(max(outputs[i, c] - max_logit, np.float32(-30)))
            normalizer += outputs[i, c]
        loss += row_fraction * np.log(normalizer)
        for c in range(outputs.shape[1]):
            outputs[i, c] = (outputs[i, c] / normalizer - (c == true_class)) * row_fraction
    return loss


@kernel(_nrt=False)
def _apply_activation_gradient(
    deltas: np.ndarray, outputs: np.ndarray, activation: int, bias_gradient: np.ndarray
) -> None:
    """Multiply `deltas` by the derivative of `ACTIVATIONS[activation]`, and sum them by unit."""
    zero, one = np.float32(0), np.float32(1)
    for j in range(len(bias_gradient)):
        bias_gradient[j] = 0
    for i in range(len(deltas)):
        if activation == 0:
            for j in range(len(bias_gradient)):
                deltas[i, j] *= one if outputs[i, j] > zero else zero
        elif activation < 3:
            for j in range(len(bias_gradient)):
                output = outputs[i, j]
                deltas[i, j] *= (one - output) * (one + output if activation == 1 else output)
        for j in range(len(bias_gradient)):
            bias_gradient[j] += deltas[i, j]


@kernel(_nrt=False)
def _apply_adam_update(
    state: np.ndarray,
    gradient: np.ndarray,
    n_weights: int,
    learning_rate: float,
    weight_decay: float,
) -> None:
    """Update `state` in place. Tiny values are flushed to zero, as subnormal floats are slow."""
    float32, parameters, first_moments, second_moments = np.float32, state[0], state[1], state[2]
    for i in range(n_weights):
        gradient[i] += float32(weight_decay) * parameters[i]
    for i in range(len(parameters)):
        partial_derivative = (
            gradient[i] if abs(gradient[i]) > FLUSH_TO_ZERO_THRESHOLD else float32(0)
        )
        first_moment = (
            float32(ADAM_BETA_1) * first_moments[i] + float32(1 - ADAM_BETA_1) * partial_derivative
        )
        second_moment = (
            float32(ADAM_BETA_2) * second_moments[i]
            + float32(1 - ADAM_BETA_2) * partial_derivative * partial_derivative
        )
        value = parameters[i] - float32(learning_rate) * first_moment / (
            np.sqrt(second_moment) + float32(1e-8)
        )
        parameters[i] = float32(0) if abs(value) < FLUSH_TO_ZERO_THRESHOLD else value
        first_moments[i] = (
            first_moment if abs(first_moment) > FLUSH_TO_ZERO_THRESHOLD else float32(0)
        )
        second_moments[i] = max(second_moment, float32(1e-30))
