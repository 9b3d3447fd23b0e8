"""The training loop, prediction and explanation that both neural networks share."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise, product
from numbers import Integral
from typing import Self

import numpy as np
lazy import networkx as nx

from symml.data.column_statistics import iter_row_blocks
from symml.data.dataset import Dataset, Labels, SampleWeight
from symml.data.table import Table
from symml.errors import LimitError, ModelError
from symml.learners.base.incremental import restore_state_on_error
from symml.learners.base.supervised import SupervisedEstimator
from symml.learners.explanation_text import (
    format_count,
    format_row_cells,
    format_top_contributions,
    format_value,
)
from symml.learners.neural.backpropagation import (
    ACTIVATIONS,
    AdamTrainer,
    LayerParameters,
    initialize_parameters,
    propagate_forward,
    split_layers,
)
from symml.measures.splits import draw_validation_rows
from symml.models.label_validation import resolve_labels, validate_labels, validate_weights
from symml.preparation.duplicate_rows import find_copy_groups
from symml.preparation.encoding import MatrixEncoder
from symml.progress import track_progress

DEFAULT_EPOCHS, MIN_STEPS = 200, 1000
MAX_PARAMETERS = 10**8
PREDICT_BLOCK_CELLS = 2**17

type TrainingArrays = tuple[np.ndarray, np.ndarray, np.ndarray]
"""Encoded rows, their targets and their weights."""


@dataclass(eq=False, repr=False)
class BaseNeuralNetwork(SupervisedEstimator):
    """Fully connected layers of `layer_sizes_` units, trained by Adam on shuffled batches.

    Training stops when the loss has not decreased by `tol` for `n_iter_no_change` epochs. With
    `early_stopping`, that is the validation loss, and the best epoch's weights are restored.
    """

    hidden_layer_sizes: int | Sequence[int] = (100,)
    activation: str = "relu"
    alpha: float = 1e-4
    learning_rate_init: float = 1e-3
    batch_size: int = 200
    max_iter: int | None = None
    tol: float = 1e-4
    n_iter_no_change: int = 10
    early_stopping: bool = False
    validation_fraction: float = 0.1
    exclude: Collection[str] = ()
    random_state: int | None = 0

    def has_valid_state(self) -> bool:
        outer_sizes = self.layer_sizes_[0], self.layer_sizes_[-1]
        has_valid_sizes = (
            outer_sizes == (self.encoder_.feature_count, self._count_outputs())
            and min(self.layer_sizes_) >= 0
        )
        return has_valid_sizes and self.optimizer_state_.shape == (3, self.size_)

    def _count_outputs(self) -> int:
        raise NotImplementedError

    def _encode_targets(self, y: np.ndarray) -> np.ndarray:
        return y.astype(float)

    def _validate_parameters(self) -> list[int]:
        """Raise ModelError for an invalid parameter, and return the hidden layer sizes."""
        self._validate_choice_parameter("activation", ACTIVATIONS)
        self._validate_choice_parameter("early_stopping", [True, False])
        self._validate_numeric_parameter("alpha", 0, 1e9)
        self._validate_numeric_parameter("learning_rate_init", 1e-12, 100)
        self._validate_numeric_parameter("batch_size", 1, integer=True)
        self._validate_numeric_parameter("max_iter", 1, integer=True, allow_none=True)
        self._validate_numeric_parameter("tol", 0)
        self._validate_numeric_parameter("n_iter_no_change", 1, integer=True)
        self._validate_numeric_parameter("validation_fraction", 0.01, 0.99)
        self._validate_numeric_parameter("random_state", 0, integer=True, allow_none=True)
        hidden_sizes = np.array(self.hidden_layer_sizes, object, ndmin=1).tolist()
        if not all(isinstance(size, Integral) and int(size) > 0 for size in hidden_sizes):
            message = f"hidden_layer_sizes must be integers in [1, inf), got {hidden_sizes!r}"
            raise ModelError(message, fix="list each layer's number of units, such as [20, 10]")
        return list(map(int, hidden_sizes))

    def _initialize_network(
        self, table: Table, y: np.ndarray, weights: np.ndarray, is_incremental: bool = False
    ) -> None:
        """Fit the encoder and initialise the weights.

        If `is_incremental`, constant columns are retained, since they may vary in later batches.
        """
        hidden_sizes = self._validate_parameters()
        self.encoder_ = MatrixEncoder.fit(table, weights, keep_constant=is_incremental)
        self.layer_sizes_ = [self.encoder_.feature_count, *hidden_sizes, self._count_outputs()]
        if self.size_ > MAX_PARAMETERS:
            message = (
                f"this network has {self.size_:,} weights, and the limit is {MAX_PARAMETERS:,}"
            )
            raise LimitError(message, fix="use smaller layers")
        self.optimizer_state_ = np.zeros((3, self.size_), np.float32)
        self.optimizer_state_[0] = initialize_parameters(
            self.layer_sizes_, np.random.default_rng(self.random_state)
        )
        self.n_steps_ = 0
        self.loss_curve_: list[float] = []
        self.validation_curve_: list[float] = []

    def _build_training_arrays(
        self, table: Table, y: np.ndarray, weights: np.ndarray
    ) -> TrainingArrays:
        return self.encoder_.transform(table, np.float32), self._encode_targets(y), weights

    def _fit(self, table: Table, y: np.ndarray, weights: np.ndarray) -> None:
        self._initialize_network(table, y, weights)
        data = self._build_training_arrays(table, y, weights)
        train_indices, validation_indices = self._split_validation_rows(table, y, weights)
        trainer, rng = self._build_trainer(), np.random.default_rng(self.random_state)
        default_epochs = max(DEFAULT_EPOCHS, MIN_STEPS // -(-len(train_indices) // self.batch_size))
        best_loss, best_state, stall_count = np.inf, self.optimizer_state_, 0
        for _ in track_progress(range(self.max_iter or default_epochs), "training"):
            loss = self._run_epoch(trainer, data, rng.permutation(train_indices))
            if len(validation_indices):
                loss = trainer.compute_loss(*(array[validation_indices] for array in data))
                self.validation_curve_.append(loss)
                if loss < best_loss:
                    best_state = self.optimizer_state_.copy()
            stall_count = 0 if loss < best_loss - self.tol else stall_count + 1
            best_loss = min(best_loss, loss)
            if stall_count > self.n_iter_no_change:
                break
        self.optimizer_state_ = best_state

    def _split_validation_rows(
        self, table: Table, y: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the training row indices, and stratified validation indices for early stopping."""
        row_indices = np.flatnonzero(weights)
        if not self.early_stopping or len(row_indices) < 2:
            return row_indices, row_indices[:0]
        strata = np.zeros(len(row_indices), int) if self.regression else y[row_indices]
        groups, seed = find_copy_groups(table[row_indices], y[row_indices]), self.random_state or 0
        validation_indices = draw_validation_rows(strata, self.validation_fraction, seed, groups)
        return np.delete(row_indices, validation_indices), row_indices[validation_indices]

    def _build_trainer(self) -> AdamTrainer:
        return AdamTrainer(
            self.optimizer_state_, self.layer_sizes_, self.activation, self.regression
        )

    def _run_epoch(self, trainer: AdamTrainer, data: TrainingArrays, order: np.ndarray) -> float:
        X, y, weights = data[0], data[1][order], data[2][order]
        starts = range(0, len(order), self.batch_size)
        batch_weights, total_loss = np.add.reduceat(weights, starts).tolist(), 0.0
        for start, batch_weight in zip(starts, batch_weights, strict=True):
            batch = slice(start, start + self.batch_size)
            total_loss += batch_weight * trainer.backpropagate(
                X.take(order[batch], 0), y[batch], weights[batch]
            )
            self.n_steps_ += 1
            trainer.update_parameters(
                self.n_steps_, self.learning_rate_init, self.alpha / batch_weight
            )
        if not np.isfinite(total_loss):
            raise ModelError("training diverged", fix="lower learning_rate_init")
        self.loss_curve_.append(total_loss / sum(batch_weights))
        return self.loss_curve_[-1]

    def partial_fit(
        self,
        X: Dataset,
        y: Labels | None,
        classes: Labels | None = None,
        sample_weight: SampleWeight | None = None,
    ) -> Self:
        """Train for one epoch. The first call fixes the scaling, categories and classes.

        Parameters
        ----------
        X : table-like or observations
            The input rows.
        y : array-like of shape (row_count,)
            The labels.
        classes : array-like, default=None
            Every class that any batch will contain. Only a classifier's first call uses it.
        sample_weight : array-like of shape (row_count,), default=None
            The weight of each row.

        Returns
        -------
        self
            The fitted estimator.
        """
        X, y = resolve_labels(X, y)
        with restore_state_on_error(self):
            self._fit_batch(X, y, classes, sample_weight)
        return self

    def _fit_batch(
        self,
        X: Dataset,
        y: Labels | None,
        classes: Labels | None,
        sample_weight: SampleWeight | None,
    ) -> None:
        is_first_batch = not self.is_fitted
        table = self._fit_schema(X, y) if is_first_batch else self._validate_input(X)
        labels = validate_labels(y, len(table))
        weights = validate_weights(sample_weight, len(table))
        codes = self._encode_batch(labels, classes, is_first_batch)
        if is_first_batch:
            self.target_ = self._build_target_attribute(y, labels)
            self._initialize_network(table, codes, weights, is_incremental=True)
        seed = None if self.random_state is None else [self.random_state, self.n_steps_]
        order = np.random.default_rng(seed).permutation(np.flatnonzero(weights))
        self.optimizer_state_ = self.optimizer_state_.copy()
        self._run_epoch(
            self._build_trainer(), self._build_training_arrays(table, codes, weights), order
        )

    def _encode_batch(
        self, labels: np.ndarray, classes: Labels | None, is_first_batch: bool
    ) -> np.ndarray:
        return self._encode_labels(labels)

    def _get_float64_layers(self) -> LayerParameters:
        """Return the layers in float64, so that a row's output does not depend on its batch."""
        return split_layers(self.optimizer_state_[0].astype(float), self.layer_sizes_)

    def _decode_outputs(self, pre_activations: np.ndarray) -> np.ndarray:
        """Convert the last layer's pre-activations to class probabilities or predicted values."""
        raise NotImplementedError

    def _compute_outputs(self, table: Table) -> np.ndarray:
        layers = self._get_float64_layers()
        pre_activations = np.empty((len(table), self.layer_sizes_[-1]))
        matrix = self.encoder_.transform(table, np.float32)
        for rows in iter_row_blocks(len(table), max(self.layer_sizes_), PREDICT_BLOCK_CELLS):
            pre_activations[rows] = propagate_forward(
                matrix[rows].astype(float), layers, self.activation
            )[-1]
        return self._decode_outputs(pre_activations)

    def explain(self, X: Dataset) -> list[str]:
        """Explain the prediction for each row.

        Parameters
        ----------
        X : table-like or observations
            The input rows.

        Returns
        -------
        list of str
            Each prediction, with the contribution of each value relative to its column's mean.
        """
        table, explanations = self._validate_input(X), []
        (weights, biases), *later_layers = self._get_float64_layers()
        # The input of these layers is the first layer's weighted sums.
        upper_layers = [(np.eye(len(biases)), biases), *later_layers]
        rows = self.encoder_.transform(table, np.float32)
        for i, (row, prediction) in enumerate(zip(rows, self.predict(X), strict=True)):
            # Row 0 stays zero, and row j + 1 is the contribution of column j.
            cell_contributions = np.zeros((1 + table.shape[1], len(biases)))
            np.add.at(
                cell_contributions,
                1 + self.encoder_.source_indices[row != 0],
                (row[:, None] * weights)[row != 0],
            )
            ablated_sums = cell_contributions.sum(axis=0) - cell_contributions
            pre_activations = propagate_forward(ablated_sums, upper_layers, self.activation)[-1]
            outputs = self._decode_outputs(pre_activations)
            predicted_outputs = outputs[:, outputs[0].argmax()]
            probability_text = (
                "" if self.regression else f" with probability {predicted_outputs[0]:.2f}"
            )
            contributions_text = format_top_contributions(
                format_row_cells(table, i), predicted_outputs[0] - predicted_outputs[1:]
            )
            explanations.append(
                f"{format_value(prediction)}{probability_text}, moved by {contributions_text}"
            )
        return explanations

    @property
    def n_iter_(self) -> int:
        return len(self.loss_curve_)

    @property
    def size_(self) -> int:
        return sum((fan_in + 1) * fan_out for fan_in, fan_out in pairwise(self.layer_sizes_))

    @property
    def coefs_(self) -> list[np.ndarray]:
        return [weights for weights, _ in split_layers(self.optimizer_state_[0], self.layer_sizes_)]

    @property
    def intercepts_(self) -> list[np.ndarray]:
        return [biases for _, biases in split_layers(self.optimizer_state_[0], self.layer_sizes_)]

    def _get_output_names(self) -> list[str]:
        return [self.target_.name]

    @property
    def graph(self) -> nx.DiGraph:
        """The network as a graph. Nodes have a `layer` and a `bias`, and edges a `weight`."""
        self._check_is_fitted()
        hidden_names = [
            [f"h{k}.{j + 1}" for j in range(unit_count)]
            for k, unit_count in enumerate(self.layer_sizes_[1:-1], 1)
        ]
        names = [self.encoder_.feature_names, *hidden_names, self._get_output_names()]
        graph = nx.DiGraph()
        graph.add_nodes_from(names[0], layer=0, bias=0.0)
        for k, (weights, biases) in enumerate(
            split_layers(self.optimizer_state_[0], self.layer_sizes_), 1
        ):
            units = zip(names[k], biases.tolist(), strict=True)
            graph.add_nodes_from((name, {"layer": k, "bias": bias}) for name, bias in units)
            edges = zip(product(names[k - 1], names[k]), weights.ravel().tolist(), strict=True)
            graph.add_weighted_edges_from((*edge, weight) for edge, weight in edges)
        return graph

    def __str__(self) -> str:
        if not self.is_fitted:
            return repr(self)
        has_hidden_layers = len(self.layer_sizes_) > 2
        initial_loss = self.loss_curve_[0]
        final_loss = self.loss_curve_[-1]
        description = (
            f"network of {self.activation} units" if has_hidden_layers else "linear network"
        )
        sizes_text = "-".join(map(str, self.layer_sizes_))
        epochs_text = format_count(self.n_iter_, "epoch")
        lines = [
            f"a {sizes_text} {description}, with {format_count(self.size_, 'weight')}",
            f"the loss went from {initial_loss:.3g} to {final_loss:.3g} in {epochs_text}",
        ]
        if not has_hidden_layers:  # softmax sees only the differences between outputs
            weights = self.coefs_[0].T - (0 if self.regression else self.coefs_[0].mean(axis=1))
            pairs = zip(self._get_output_names(), weights, strict=True)
            lines += [
                f"{name}: {format_top_contributions(self.encoder_.feature_names, row, 3)}"
                for name, row in pairs
            ]
        return "\n".join(lines)
