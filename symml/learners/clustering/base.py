"""The base class of clusterers: distance fitting, selection of `n_clusters`, and scoring."""

from collections.abc import Callable
from dataclasses import replace
from operator import is_
from typing import Any, Self

import numpy as np
lazy from numpy.typing import ArrayLike
lazy from sklearn.utils import Tags

from symml.data.dataset import Dataset, Labels, SampleWeight
from symml.data.distances import METRICS, DistanceMetric
from symml.data.observations import are_observations
from symml.data.relational_distance import RelationalDistance
from symml.data.table import Table
from symml.errors import DataError, ModelError
from symml.learners.base.estimator import Estimator, ObjectState
from symml.learners.clustering.descriptions import ClusterDescriber, ClusterDescription
from symml.learners.clustering.metric_space import PointSet, PrecomputedPoints
from symml.measures.clustering import compute_adjusted_rand, compute_silhouette
from symml.models.block_model import extract_observations
from symml.models.classifier import is_first_order
from symml.models.decisions import Decisions
from symml.models.label_validation import validate_weights
from symml.models.labels import factorize_labels
from symml.preparation.encoding import MatrixEncoder
from symml.progress import log_note, suppress_notes_and_progress, track_progress

SCALES = ("auto", "standard", "range", None)
MAX_AUTO_N_INIT = 10
MAX_MAGNITUDE = 1e140
NEGLIGIBLE_WEIGHT = 1e-100
DOMINANT_VARIANCE_RATIO = 100  # times the variance of all other columns together
VARIANCE_SAMPLE_SIZE = 200  # rows from which the dominant column is detected
MIN_IDENTIFIER_ROWS = 6  # in fewer rows, any text column may have no repeated value

type OptionalWeights = np.ndarray | None
"""A positive weight for each point, or None if all are 1."""

type Solver = Callable[[int], np.ndarray]
"""A function that fits k clusters, sets the fitted attributes and returns the labels."""


class BaseClusterer(Estimator):
    """The base class of clusterers. A subclass implements `_make_solver` and `_compute_cost`.

    Clusters are numbered from 0. If `n_clusters` is None, each count from 2 to `max_clusters` is
    scored in `silhouettes_` and the best is selected. Ties go to the smallest count.
    """

    n_clusters: int | None
    max_clusters: int
    scale: str | None
    metric = "auto"
    n_init: int | str = 1
    random_state: int | None = 0
    regression = False
    selects_n_clusters_on_sample = True
    default_numeric_scale: str | None = None  # the meaning of scale="auto" for an all-numeric table
    labels_: np.ndarray
    # A DistanceMetric, MatrixEncoder or RelationalDistance. If precomputed, the point count.
    distance_measure_: Any
    exemplars_: Any  # the points to which a new point is compared
    # Caches first-order distances, which are expensive. It is never saved.
    _training_points: PointSet | None = None

    def fit(
        self, X: Dataset, y: Labels | None = None, sample_weight: SampleWeight | None = None
    ) -> Self:
        """Cluster the rows of a table, or first-order observations.

        Parameters
        ----------
        X : table-like or observations
            The input rows.
        y : None
            Ignored.
        sample_weight : array-like of shape (row_count,), default=None
            The weight of each row.

        Returns
        -------
        self
            The fitted clusterer.
        """
        self._validate_parameters()
        X = extract_observations(X)
        try:
            points = self._fit_points(X, sample_weight)
            self._fit(points, X, check_optional_weights(sample_weight, len(points)))
        except BaseException:
            self._reset()
            raise
        return self

    def fit_predict(
        self, X: Dataset, y: Labels | None = None, sample_weight: SampleWeight | None = None
    ) -> np.ndarray:
        """Call `fit` with the same arguments, and return `labels_`."""
        return self.fit(X, sample_weight=sample_weight).labels_

    def predict(self, X: Dataset) -> np.ndarray:
        """Assign each row to a cluster.

        Parameters
        ----------
        X : table-like or observations
            The input rows.

        Returns
        -------
        ndarray of shape (row_count,)
            The cluster of each row.
        """
        return self._assign_clusters(self.to_points(X))

    def decide(self, X: Dataset) -> Decisions:
        """Return the result of `predict(X)` as `Decisions`."""
        return Decisions.from_predictions(self.predict(X))

    def score(
        self, X: Dataset, y: Labels | None = None, sample_weight: SampleWeight | None = None
    ) -> float:
        """Return the negated within-cluster cost, so that higher is better.

        Parameters
        ----------
        X : table-like or observations
            The input rows.
        y : None
            Ignored.
        sample_weight : array-like of shape (row_count,), default=None
            The weight of each row.

        Returns
        -------
        float
        """
        points = self.to_points(X)
        weights = validate_weights(sample_weight, len(points))
        return -self._compute_cost(points, self.predict(X), weights)

    def scores(
        self, X: Dataset, y: Labels | None = None, labels: ArrayLike | None = None
    ) -> dict[str, Any]:
        """Compute the quality measures of a clustering.

        Parameters
        ----------
        X : table-like or observations
            The input rows.
        y : array-like of shape (row_count,), default=None
            Known classes. Rows with a missing class are left out of the adjusted Rand index.
        labels : array-like of shape (row_count,), default=None
            The cluster of each row. None means `predict(X)`.

        Returns
        -------
        dict
            "rows", "clusters", "silhouette", "cost" and, if `y` has classes, "adjusted_rand".
        """
        X = extract_observations(X)
        points = self.to_points(X)
        labels = self.predict(X) if labels is None else np.asarray(labels)
        if labels.shape != (len(points),) or not self._are_valid_labels(labels):
            cause = f"labels must have one integer in [0, {self.n_clusters_ - 1}] for each row"
            raise DataError(cause, fix="omit labels to score the predicted clusters")
        sample_indices, sample = points.sample_points()
        scores: dict[str, Any] = {"rows": len(labels), "clusters": self.n_clusters_}
        scores |= {"silhouette": compute_silhouette(sample.distance_matrix, labels[sample_indices])}
        scores |= {"cost": self._compute_cost(points, labels, np.ones(len(labels)))}
        if y is not None:
            classes = np.asarray(y, object)
            if classes.shape != labels.shape:
                raise DataError(f"there are {len(labels)} rows, but {classes.size} labels")
            has_class = np.array(
                [label is not None and (label == label) is True for label in classes.tolist()]
            )
            if has_class.any():
                scores["adjusted_rand"] = compute_adjusted_rand(
                    factorize_labels(classes[has_class])[1], labels[has_class]
                )
        return scores

    def describe(self, X: Dataset) -> list[ClusterDescription]:
        """Find a short conjunction of conditions that describes each cluster.

        Parameters
        ----------
        X : table-like or observations
            The training data.

        Returns
        -------
        list of ClusterDescription
            One description per cluster, in cluster order.
        """
        self._check_is_fitted()
        if self.metric == "precomputed":
            raise ModelError("precomputed distances have no columns to describe clusters by")
        data = (
            extract_observations(X)
            if isinstance(self.distance_measure_, RelationalDistance)
            else self._validate_input(X)
        )
        return ClusterDescriber(data, self.labels_).describe_all_clusters(self.n_clusters_)[0]

    def to_points(self, X: Dataset) -> PointSet:
        """Return `X` as a `PointSet` with the fitted distance measure."""
        self._check_is_fitted()
        if isinstance(self.distance_measure_, int):
            return PrecomputedPoints.from_distances(X, self.distance_measure_)
        if isinstance(self.distance_measure_, RelationalDistance):
            observations = _to_observation_array(extract_observations(X))
            training_points = self._training_points
            if (
                training_points
                and len(training_points) == len(observations)
                and all(map(is_, training_points.data, observations, strict=True))
            ):
                return training_points
            return PointSet(observations, self.distance_measure_)
        return self._convert_table_to_points(self._validate_input(X))

    def has_valid_state(self) -> bool:
        """Return whether the loaded exemplars fit the distance measure and have valid labels."""
        labels, exemplars = self._get_exemplar_labels(), self.exemplars_
        distances = exemplars[:1].compute_distances(exemplars)
        return self._are_valid_labels(labels) and distances.shape == (1, *labels.shape)

    def _are_valid_labels(self, labels: np.ndarray) -> bool:
        return bool(np.isin(labels, range(self.n_clusters_)).all())

    def __str__(self) -> str:
        if not self.is_fitted:
            return repr(self)
        sizes = np.bincount(self.labels_, minlength=self.n_clusters_)
        return "\n".join(f"cluster {cluster}: {size} members" for cluster, size in enumerate(sizes))

    def __getstate__(self) -> ObjectState:
        return {
            name: value
            for name, value in super().__getstate__().items()
            if name != "_training_points"
        }

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.estimator_type, tags.input_tags.pairwise = "clusterer", self.metric == "precomputed"
        return tags

    def _make_solver(self, points: PointSet, weights: OptionalWeights) -> Solver:
        raise NotImplementedError

    def _assign_clusters(self, points: PointSet) -> np.ndarray:
        return self._get_exemplar_labels()[points.find_nearest(self.exemplars_)]

    def _get_exemplar_labels(self) -> np.ndarray:
        return np.arange(self.n_clusters_)

    def _compute_cost(self, points: PointSet, labels: np.ndarray, weights: np.ndarray) -> float:
        raise NotImplementedError

    def _validate_parameters(self) -> None:
        self._validate_numeric_parameter("n_clusters", 1, integer=True, allow_none=True)
        self._validate_numeric_parameter("max_clusters", 2, integer=True)
        self._validate_numeric_parameter("random_state", 0, integer=True, allow_none=True)
        metric_names = [name for name in METRICS if name != "minkowski"]
        self._validate_choice_parameter("metric", [*metric_names, "precomputed"])
        self._validate_choice_parameter("scale", SCALES)

    def _resolve_n_init(self, auto_n_init: int) -> int:
        """Return the number of runs. For "auto", it is `auto_n_init`, clipped to a valid range."""
        if self.n_init == "auto":
            return min(max(auto_n_init, 1), MAX_AUTO_N_INIT)
        self._validate_numeric_parameter("n_init", 1, integer=True)
        return int(self.n_init)

    def _fit(self, points: PointSet, X: Dataset, weights: OptionalWeights) -> None:
        if (self.n_clusters or 1) > len(points):
            cause = f"n_clusters={self.n_clusters} exceeds the row count, n_samples={len(points)}"
            raise ModelError(cause, fix=f"set n_clusters to at most {len(points)}")
        self.silhouettes_: dict[int, float] = {}
        solve = self._make_solver(points, weights)
        self.n_clusters_ = int(self.n_clusters or self._select_n_clusters(points, solve, weights))
        self.labels_ = solve(self.n_clusters_)

    def _select_n_clusters(self, points: PointSet, solve: Solver, weights: OptionalWeights) -> int:
        """Return the cluster count with the best silhouette, or 1 if all points are equal."""
        sample_indices, sample = points.sample_points(seed=self.random_state)
        weights = None if weights is None else weights[sample_indices]
        if self.selects_n_clusters_on_sample and sample is not points:
            sample_indices, solve = np.arange(len(sample)), self._make_solver(sample, weights)
        distinct_count = len(np.unique((sample.distance_matrix == 0).argmax(axis=1)))
        candidate_counts = range(2, min(self.max_clusters, distinct_count, len(sample) - 1) + 1)
        for k in track_progress(candidate_counts, "choosing the number of clusters"):
            with suppress_notes_and_progress():
                self.silhouettes_[k] = compute_silhouette(
                    sample.distance_matrix, solve(k)[sample_indices], weights
                )
        best_count = max(candidate_counts, key=lambda k: round(self.silhouettes_[k], 9), default=1)
        if best_count == self.max_clusters > 2:
            log_note(
                f"the best silhouette is at max_clusters={best_count}, "
                "so more clusters may fit better"
            )
        return best_count

    def _fit_points(self, X: Dataset, sample_weight: SampleWeight | None) -> PointSet:
        self._reset()
        if self.metric == "precomputed":
            self.schema_, self.required_names_ = (), set()
            points = PrecomputedPoints.from_distances(X)
            self.distance_measure_ = len(points)
            return points
        if is_first_order(X):
            self.schema_, self.required_names_ = (), set()
            if self.metric != "auto" or self.exclude:
                raise ModelError("metric and exclude are for tables, and this is first-order data")
            self.distance_measure_ = RelationalDistance.from_observations(X)
            self._training_points = PointSet(_to_observation_array(X), self.distance_measure_)
            return self._training_points
        table = self._fit_columns(X)
        if self._resolve_scale(table) is None:
            _check_distance_overflow(table)
            if self.scale and self.metric in ("auto", "euclidean"):
                _log_dominant_column(table)
        self.distance_measure_ = self._fit_distance_measure(
            table, check_optional_weights(sample_weight, len(table))
        )
        return self._convert_table_to_points(table)

    def _fit_columns(self, X: Dataset) -> Table:
        """Return the columns to cluster by, and clear the other columns' categories."""
        table = self._fit_schema(X)
        if identifier_columns := _find_identifier_columns(table):
            log_note(f"leaving out {', '.join(identifier_columns)}: no two rows have the same")
            table = table.drop(identifier_columns)
        if not table.attributes:
            raise DataError("no column is left to cluster by", fix="exclude fewer columns")
        required_names = self.required_names_ = {attribute.name for attribute in table.attributes}
        self.schema_ = tuple(
            attribute if attribute.name in required_names else replace(attribute, categories=())
            for attribute in self.schema_
        )
        return table

    def _resolve_scale(self, table: Table) -> str | None:
        default_scale = self.default_numeric_scale if is_numeric(table) else "standard"
        return default_scale if self.scale == "auto" else self.scale

    def _fit_distance_measure(
        self, table: Table, weights: OptionalWeights, mixed_type_metric: str = "manhattan"
    ) -> DistanceMetric | MatrixEncoder:
        """Fit the metric. In a mixed table, scale="auto" divides by two standard deviations.

        A numeric column then has the weight of a balanced binary category (Gelman, 2008).
        """
        metric_name = (
            self.metric if self.metric != "auto" or is_numeric(table) else mixed_type_metric
        )
        metric = DistanceMetric.fit(
            table, metric_name, scale=self._resolve_scale(table), weights=weights
        )
        if self.scale != "auto" or is_numeric(table) or metric_name == "mixed":
            return metric
        numeric_factors = np.where(metric.column_scales > 0, 0.5, 1)
        return replace(
            metric,
            column_scales=metric.column_scales * numeric_factors,
            missing_differences=metric.missing_differences * numeric_factors,
        )

    def _convert_table_to_points(self, table: Table) -> PointSet:
        return PointSet(table.values, self.distance_measure_)


def check_optional_weights(sample_weight: SampleWeight | None, row_count: int) -> OptionalWeights:
    """Return validated weights, or None if all are 1.

    A zero becomes `NEGLIGIBLE_WEIGHT`, so that its row is still assigned a cluster.
    """
    if sample_weight is None:
        return None
    weights = validate_weights(sample_weight, row_count)
    if (weights == 1).all():
        return None
    return weights.clip(NEGLIGIBLE_WEIGHT)


def is_numeric(table: Table) -> bool:
    return all(attribute.is_ordered for attribute in table.attributes)


def _to_observation_array(X: Dataset) -> np.ndarray:
    if not are_observations(X):
        cause = "these clusters are of first-order observations, not of a table's rows"
        raise DataError(cause, fix="pass a .kb file of observations")
    return np.fromiter(X, object, len(X))


def _log_dominant_column(table: Table) -> None:
    columns = table.values[:: len(table) // VARIANCE_SAMPLE_SIZE + 1].T.copy()
    # A missing value counts as the minimum of its column.
    variances = np.fmax(columns - np.fmin.reduce(columns, axis=1, keepdims=True), 0).var(axis=1)
    if 0 < (variances.sum() - variances.max()) * DOMINANT_VARIANCE_RATIO < variances.max():
        column = table.attributes[variances.argmax()].column
        log_note(
            f"{column} has by far the largest variance, so it decides the clusters; "
            "see scale=standard"
        )


def _find_identifier_columns(table: Table) -> list[str]:
    """Return the categorical columns with no repeated value, which add a constant distance."""
    return [
        attribute.column
        for attribute, codes in zip(table.attributes, table.values.T, strict=True)
        if len(attribute.categories) >= len(table) >= MIN_IDENTIFIER_ROWS
        and len(np.unique(codes)) == len(table)
    ]


def _check_distance_overflow(table: Table) -> None:
    """Raise DataError if a value in `table` would overflow a squared Euclidean distance."""
    values = table.values
    sum_of_squares = np.einsum("ij,ij", values, values)  # BLAS would wait for its threads
    if not sum_of_squares < MAX_MAGNITUDE**2 and (abs(values) > MAX_MAGNITUDE).any():
        raise DataError(
            f"X contains magnitude {np.nanmax(abs(values)):g}; "
            f"the limit for unscaled distances is {MAX_MAGNITUDE:g}",
            fix="set scale=standard",
        )
