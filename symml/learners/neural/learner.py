"""`NeuralNetwork` and `NeuralNetworkRegressor`."""

import numpy as np

from symml.data.column_statistics import ColumnStatistics
from symml.data.dataset import Labels
from symml.data.table import Table
from symml.errors import DataError
from symml.learners.base.supervised import BaseClassifier, BaseRegressor
from symml.learners.explanation_text import format_value
from symml.learners.neural.base import BaseNeuralNetwork
from symml.models.labels import align_labels, factorize_labels
from symml.models.probabilistic import normalize_log_probabilities


class NeuralNetwork(BaseNeuralNetwork, BaseClassifier):
    """A feed-forward neural network classifier with a softmax output.

    Parameters
    ----------
    hidden_layer_sizes : int or sequence of int, default=(100,)
        The number of units in each hidden layer. An empty sequence gives logistic regression.
    activation : {"relu", "tanh", "logistic", "identity"}, default="relu"
        The activation function of the hidden layers.
    alpha : float, default=1e-4
        The L2 penalty on the weights.
    learning_rate_init : float, default=1e-3
        The learning rate of Adam.
    batch_size : int, default=200
        The number of rows in each update.
    max_iter : int or None, default=None
        The maximum number of epochs. None means 200, or more if needed for 1,000 updates.
    tol : float, default=1e-4
        The smallest decrease in the loss that counts as an improvement.
    n_iter_no_change : int, default=10
        Training stops after more than this many consecutive epochs without improvement.
    early_stopping : bool, default=False
        Whether to measure the loss on validation rows, and restore the best epoch's weights.
    validation_fraction : float, default=0.1
        The fraction of the rows held out for `early_stopping`.
    exclude : collection of str, default=()
        The names of the columns to ignore.
    random_state : int or None, default=0
        The seed of the random number generator. None makes each fit differ.

    Attributes
    ----------
    coefs_, intercepts_ : list of ndarray
        The weight matrix and the bias vector of each layer.
    loss_curve_, validation_curve_ : list of float
        The training and validation loss of each epoch, without the penalty.
    n_iter_ : int
        The number of epochs run.
    classes_ : ndarray of shape (class_count,)
        The class labels.

    Raises
    ------
    ModelError
        From `fit`, if a parameter is invalid.
    LimitError
        From `fit`, if the network would have more than 100,000,000 weights.

    Examples
    --------
    >>> xor = [[0, 0], [0, 1], [1, 0], [1, 1]]
    >>> NeuralNetwork().fit(xor, [0, 1, 1, 0]).predict(xor).tolist()
    [0, 1, 1, 0]
    """

    def _count_outputs(self) -> int:
        return len(self.classes_)

    def _get_output_names(self) -> list[str]:
        return [f"{self.target_.name} = {format_value(label)}" for label in self.classes_]

    def _encode_batch(
        self, labels: np.ndarray, classes: Labels | None, is_first_batch: bool
    ) -> np.ndarray:
        if is_first_batch:
            self._encode_labels(labels if classes is None else factorize_labels(classes)[0])
        all_classes, codes = align_labels(labels, self.classes_)
        if len(all_classes) > len(self.classes_):
            hint = "list every class as `classes` in the first call of partial_fit"
            raise DataError(f"the network has no output for the class {all_classes[-1]}", fix=hint)
        return codes

    def _decode_outputs(self, pre_activations: np.ndarray) -> np.ndarray:
        return normalize_log_probabilities(pre_activations)

    def _proba(self, table: Table) -> np.ndarray:
        return self._compute_outputs(table)


class NeuralNetworkRegressor(BaseNeuralNetwork, BaseRegressor):
    """A feed-forward neural network regressor, trained on the standardised target.

    Parameters
    ----------
    hidden_layer_sizes : int or sequence of int, default=(100,)
        The number of units in each hidden layer. An empty sequence gives a linear model.
    activation : {"relu", "tanh", "logistic", "identity"}, default="relu"
        The activation function of the hidden layers.
    alpha : float, default=1e-4
        The L2 penalty on the weights.
    learning_rate_init : float, default=1e-3
        The learning rate of Adam.
    batch_size : int, default=200
        The number of rows in each update.
    max_iter : int or None, default=None
        The maximum number of epochs. None means 200, or more if needed for 1,000 updates.
    tol : float, default=1e-4
        The smallest decrease in the loss that counts as an improvement.
    n_iter_no_change : int, default=10
        Training stops after more than this many consecutive epochs without improvement.
    early_stopping : bool, default=False
        Whether to measure the loss on validation rows, and restore the best epoch's weights.
    validation_fraction : float, default=0.1
        The fraction of the rows held out for `early_stopping`.
    exclude : collection of str, default=()
        The names of the columns to ignore.
    random_state : int or None, default=0
        The seed of the random number generator. None makes each fit differ.

    Attributes
    ----------
    coefs_, intercepts_ : list of ndarray
        The weight matrix and the bias vector of each layer.
    loss_curve_, validation_curve_ : list of float
        The training and validation loss of each epoch, without the penalty.
    n_iter_ : int
        The number of epochs run.

    Raises
    ------
    ModelError
        From `fit`, if a parameter is invalid.
    LimitError
        From `fit`, if the network would have more than 100,000,000 weights.

    Examples
    --------
    >>> X, y = [[0], [1], [2], [3]], [1.0, 3.0, 5.0, 7.0]
    >>> NeuralNetworkRegressor().fit(X, y).predict(X).round().tolist()
    [1.0, 3.0, 5.0, 7.0]
    """

    def _count_outputs(self) -> int:
        return 1

    def _initialize_network(
        self, table: Table, y: np.ndarray, weights: np.ndarray, is_incremental: bool = False
    ) -> None:
        super()._initialize_network(table, y, weights, is_incremental)
        statistics = ColumnStatistics.from_values(y[:, None], weights)
        self.target_mean_ = float(statistics.mean[0])
        self.target_scale_ = float(statistics.compute_divisors("standard")[0])
        # For a constant target, a zero output layer is exact; training would only approach it.
        if not statistics.standard_deviation[0]:
            self.coefs_[-1][:] = self.intercepts_[-1][:] = 0

    def _encode_targets(self, y: np.ndarray) -> np.ndarray:
        return (y - self.target_mean_) / self.target_scale_

    def _decode_outputs(self, pre_activations: np.ndarray) -> np.ndarray:
        return pre_activations * self.target_scale_ + self.target_mean_

    def _predict(self, table: Table) -> np.ndarray:
        return self._compute_outputs(table)[:, 0]
