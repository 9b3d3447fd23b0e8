"""`KNN` and `KNNRegressor`."""

from collections.abc import Collection
from dataclasses import dataclass, field
from functools import partial
from typing import Self

import numpy as np

from symml.data.column_statistics import iter_row_blocks
from symml.data.dataset import Dataset, Labels, SampleWeight, select_rows
from symml.data.distances import METRICS, DistanceMetric
from symml.data.relational_distance import RelationalDistance
from symml.data.table import Table
from symml.errors import ModelError
from symml.learners.base.incremental import merge_batch_schema, restore_state_on_error
from symml.learners.base.relational_input import EstimatorInput, RelationalInputMixin
from symml.learners.base.supervised import (
    BaseClassifier,
    BaseRegressor,
    SupervisedEstimator,
    are_valid_codes,
)
from symml.learners.explanation_text import (
    format_count,
    format_row_cells,
    format_truncated_list,
    format_value,
)
from symml.learners.neighbours.search import NeighbourArrays, NeighbourIndex, find_k_smallest
from symml.models.label_validation import resolve_labels, validate_labels, validate_weights
from symml.models.labels import count_by_group
from symml.parallel import run_parallel
from symml.progress import track_progress

MAX_DEFAULT_NEIGHBOURS = 15
MAX_DISPLAYED_CELLS = 6
MAX_BLOCK_ROWS, MAX_BLOCK_CELLS = 4096, 2**22


@dataclass(eq=False, repr=False)
class BaseNeighbours(RelationalInputMixin, SupervisedEstimator):
    """Predicts from the `k_` nearest of `examples_`. A row of weight 3 counts as 3 neighbours."""

    needs_boosting_resampling = True

    n_neighbors: int | None = None
    weights: str = "uniform"
    metric: str = "auto"
    p: float = 2
    scale: bool = True
    exclude: Collection[str] = ()
    n_jobs: int | None = None

    examples_: EstimatorInput = field(init=False)

    def has_valid_state(self) -> bool:
        example_count = len(self.examples_)
        shape = example_count, len(self.required_attributes_)
        examples = self.examples_
        has_valid_index = self.has_relational_input_ or (
            isinstance(examples, Table) and self.index_.values.shape == examples.shape == shape
        )
        has_valid_shapes = (
            self.y_.shape == self.example_weights_.shape == (example_count,) and self.k_ > 0
        )
        return (
            has_valid_index
            and has_valid_shapes
            and are_valid_codes(self.row_indices_, example_count, self.n_rows_)
        )

    def _is_relational_input(self, X: Dataset) -> bool:
        return self.metric == "relational"

    def _fit(self, table: EstimatorInput, y: np.ndarray, weights: np.ndarray) -> None:
        self._validate_numeric_parameter("n_neighbors", 1, integer=True, allow_none=True)
        self._validate_numeric_parameter("n_jobs", -1024, 1024, integer=True, allow_none=True)
        self._validate_choice_parameter("weights", ["uniform", "distance"])
        self._validate_choice_parameter("scale", [True, False])
        self._validate_choice_parameter("metric", [*METRICS, "relational"])
        self.row_indices_ = row_indices = np.flatnonzero(weights)
        self.y_, self.example_weights_, self.n_rows_ = y[row_indices], weights[row_indices], len(y)
        self.examples_ = examples = select_rows(table, row_indices)
        if self.has_relational_input_:
            self.distance_ = RelationalDistance.from_observations(examples)
        else:
            default_metric = "euclidean" if self.p == 2 else "minkowski"
            metric_name = default_metric if self.metric == "auto" else self.metric
            scale = "standard" if self.scale else None
            self.metric_ = DistanceMetric.fit(
                examples, metric_name, self.p, scale, self.example_weights_
            )
            self.index_ = NeighbourIndex(examples.values, self.metric_)
        default_k = min(int(weights.sum() ** 0.5) // 2 * 2 + 1, MAX_DEFAULT_NEIGHBOURS)
        self.k_ = min(self.n_neighbors or default_k, max(1, round(weights.sum())))

    def partial_fit(
        self,
        X: Dataset,
        y: Labels | None,
        classes: Labels | None = None,
        sample_weight: SampleWeight | None = None,
    ) -> Self:
        """Add training examples, which may have new classes and categories.

        Parameters
        ----------
        X : table-like or observations
            The input rows.
        y : array-like of shape (row_count,)
            The labels.
        classes : array-like, default=None
            Ignored.
        sample_weight : array-like of shape (row_count,), default=None
            The weight of each row.

        Returns
        -------
        self
            The fitted estimator.
        """
        if not self.is_fitted:
            return self.fit(X, y, sample_weight)
        X, y = resolve_labels(X, y)
        with restore_state_on_error(self):
            self._add_examples(self._validate_input(X), y, sample_weight)
        return self

    def _add_examples(
        self, batch: EstimatorInput, y: Labels | None, sample_weight: SampleWeight | None
    ) -> None:
        labels = validate_labels(y, len(batch))
        weights = validate_weights(sample_weight, len(batch))
        previous_labels = self._get_training_labels()
        row_numbering = (
            np.r_[self.row_indices_, self.n_rows_ + np.flatnonzero(weights)],
            self.n_rows_ + len(batch),
        )
        has_mixed_dtypes = (previous_labels.dtype.kind in "OU") != (labels.dtype.kind in "OU")
        labels = np.concatenate(
            [previous_labels, labels], dtype=object if has_mixed_dtypes else None
        )
        codes = self._encode_labels(labels)
        all_examples: EstimatorInput
        if isinstance(self.examples_, Table):
            assert isinstance(batch, Table)
            self.schema_ = merge_batch_schema(self.schema_, batch.attributes)
            all_examples = Table(batch.attributes, np.vstack([self.examples_.values, batch.values]))
        else:
            assert isinstance(batch, list)
            all_examples = self.examples_ + batch
        self._fit(all_examples, codes, np.r_[self.example_weights_, weights])
        self.row_indices_, self.n_rows_ = row_numbering

    def _get_training_labels(self) -> np.ndarray:
        return self.y_

    def kneighbors(self, X: Dataset, n_neighbors: int | None = None) -> NeighbourArrays:
        """Find each row's nearest training rows, in increasing order of distance.

        Parameters
        ----------
        X : table-like or observations
            The input rows.
        n_neighbors : int or None, default=None
            The number of neighbours. None means `k_`.

        Returns
        -------
        distances : ndarray of shape (row_count, n_neighbors)
            The distance to each neighbour.
        indices : ndarray of shape (row_count, n_neighbors)
            The training row index of each neighbour.
        """
        table = self._validate_input(X)
        if n_neighbors is not None and n_neighbors not in range(1, len(self.y_) + 1):
            message = f"n_neighbors must be an integer in [1, {len(self.y_)}], got {n_neighbors}"
            raise ModelError(message)
        distances, indices = self._find_nearest(table, int(n_neighbors or self.k_))
        return distances, self.row_indices_[indices]

    def _find_nearest(self, table: EstimatorInput, k: int) -> NeighbourArrays:
        width = table.shape[1] if isinstance(table, Table) else len(self.y_)
        blocks = iter_row_blocks(
            len(table), max(width, MAX_BLOCK_CELLS // MAX_BLOCK_ROWS), MAX_BLOCK_CELLS
        )
        k, progress_label = min(k, len(self.y_)), "finding neighbours"
        jobs = [partial(self._search_block, table[rows], k) for rows in [*blocks] or [slice(0)]]
        if self.n_jobs:
            results = run_parallel(jobs, progress_label, self.n_jobs)
        else:
            results = [job() for job in track_progress(jobs, progress_label)]
        distance_blocks, index_blocks = zip(*results, strict=True)
        return np.vstack(distance_blocks), np.vstack(index_blocks)

    def _search_block(self, table: EstimatorInput, k: int) -> NeighbourArrays:
        if isinstance(table, Table):
            return self.index_.find_nearest(table.values, k)
        assert isinstance(self.examples_, list)
        return find_k_smallest(self.distance_.compute_pairwise(table, self.examples_), k)

    def _compute_votes(self, table: EstimatorInput) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the distances, indices and normalised votes of each row's neighbours."""
        distances, indices = self._find_nearest(table, self.k_)
        votes = np.diff(
            self.example_weights_[indices].cumsum(axis=1).clip(max=self.k_), axis=1, prepend=0
        )
        if self.weights == "distance":  # exact matches, if any, receive all the votes
            min_distances = distances[:, :1]
            votes *= np.divide(
                min_distances, distances, np.ones_like(votes), where=distances > min_distances
            )
        return distances, indices, votes / votes.sum(axis=1, keepdims=True)

    def explain(self, X: Dataset) -> list[str]:
        """Explain the prediction for each row.

        Parameters
        ----------
        X : table-like or observations
            The input rows.

        Returns
        -------
        list of str
            Each prediction, with one line per neighbour. Training rows are numbered from 1.
        """
        distances, indices, votes = self._compute_votes(self._validate_input(X))
        labels, explanations = self._get_training_labels(), []
        for i, prediction in enumerate(self.predict(X)):
            lines = [
                f"  {format_value(labels[index])} at {distance:.3g}: {self._format_example(index)}"
                for distance, index, vote in zip(distances[i], indices[i], votes[i], strict=True)
                if vote
            ]
            heading = f"{format_value(prediction)}, from {format_count(len(lines), 'neighbour')}:"
            explanations.append("\n".join([heading, *lines]))
        return explanations

    def _format_example(self, index: int) -> str:
        if isinstance(self.examples_, list):
            return str(self.examples_[index].name)
        column_count = self.examples_.shape[1]
        displayed_row = self.examples_[index].select_columns(
            range(column_count)[:MAX_DISPLAYED_CELLS]
        )
        cells_text = format_truncated_list(
            format_row_cells(displayed_row, 0), MAX_DISPLAYED_CELLS, column_count
        )
        return f"row {self.row_indices_[index] + 1} ({cells_text})"

    @property
    def size_(self) -> int:
        if isinstance(self.examples_, list):
            return sum(len(observation.facts) for observation in self.examples_)
        return self.examples_.values.size

    def __str__(self) -> str:
        if not self.is_fitted:
            return repr(self)
        metric = "relational" if self.has_relational_input_ else self.metric_.name
        description = (
            f"{'the mean' if self.regression else 'a vote'} of the {self.k_} nearest of "
            f"{format_count(len(self.y_), 'example')}, by {metric} distance"
        )
        if self.scale and metric not in ("relational", "hamming", "mixed"):
            description += " on standardised columns"
        if self.weights == "distance":
            description += ", the nearer counting for more"
        return description


class KNN(BaseNeighbours, BaseClassifier):
    """A k-nearest-neighbours classifier. A tied vote goes to the first class.

    Parameters
    ----------
    n_neighbors : int or None, default=None
        The number of neighbours. None means the odd number nearest the square root of the row
        count, at most 15.
    weights : {"uniform", "distance"}, default="uniform"
        "distance" weights each neighbour by the inverse of its distance.
    metric : str, default="auto"
        "euclidean", "manhattan", "minkowski", "chebyshev", "hamming", "mixed" (Gower's distance)
        or "relational". "auto" is "euclidean" if `p` is 2, and otherwise "minkowski".
    p : float, default=2
        The exponent of the Minkowski distance.
    scale : bool, default=True
        Whether to standardise the numeric columns.
    exclude : collection of str, default=()
        The names of the columns to ignore.
    n_jobs : int or None, default=None
        The number of threads that search. None means one, and -1 means one per core.

    Attributes
    ----------
    k_ : int
        The number of neighbours that is used.
    examples_ : Table or list of Observation
        The training examples with positive weight. A saved model contains them.
    classes_ : ndarray of shape (class_count,)
        The class labels.

    Raises
    ------
    ModelError
        From `fit`, if a parameter is invalid.

    Examples
    --------
    >>> KNN(n_neighbors=1).fit([[0], [10]], ["low", "high"]).explain([[2]])
    ['low, from 1 neighbour:\\n  low at 0.4: row 1 (x0 = 0)']
    """

    def has_valid_state(self) -> bool:
        return super().has_valid_state() and are_valid_codes(
            self.y_, len(self.y_), len(self.classes_)
        )

    def _get_training_labels(self) -> np.ndarray:
        return self.classes_[self.y_]

    def _proba(self, table: Table) -> np.ndarray:
        _, indices, votes = self._compute_votes(table)
        rows = np.repeat(np.arange(len(indices)), indices.shape[1])
        shape = len(indices), len(self.classes_)
        return count_by_group(rows, self.y_[indices].ravel(), shape, votes.ravel()).round(12)


class KNNRegressor(BaseNeighbours, BaseRegressor):
    """A regressor that predicts the mean target of the k nearest neighbours.

    Parameters
    ----------
    n_neighbors : int or None, default=None
        The number of neighbours. None means the odd number nearest the square root of the row
        count, at most 15.
    weights : {"uniform", "distance"}, default="uniform"
        "distance" weights each neighbour by the inverse of its distance.
    metric : str, default="auto"
        The distance metric, with the same values as in `KNN`.
    p : float, default=2
        The exponent of the Minkowski distance.
    scale : bool, default=True
        Whether to standardise the numeric columns.
    exclude : collection of str, default=()
        The names of the columns to ignore.
    n_jobs : int or None, default=None
        The number of threads that search. None means one, and -1 means one per core.

    Attributes
    ----------
    k_ : int
        The number of neighbours that is used.
    examples_ : Table or list of Observation
        The training examples with positive weight. A saved model contains them.

    Raises
    ------
    ModelError
        From `fit`, if a parameter is invalid.

    Examples
    --------
    >>> KNNRegressor(n_neighbors=2).fit([[0], [1], [10]], [2.0, 4.0, 9.0]).predict([[0]]).tolist()
    [3.0]
    """

    def _predict(self, table: Table) -> np.ndarray:
        _, indices, votes = self._compute_votes(table)
        return (self.y_[indices] * votes).sum(axis=1)
