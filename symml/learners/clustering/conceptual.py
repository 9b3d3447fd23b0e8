"""Conceptual clustering: clusters form around medoids, and their descriptions become the model."""

from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np

from symml.data.dataset import Dataset
from symml.files import PathLike
from symml.learners.clustering.base import OptionalWeights
from symml.learners.clustering.descriptions import ClusterDescriber, ClusterDescription
from symml.learners.clustering.kmedoids import KMedoids
from symml.learners.clustering.metric_space import PointSet
from symml.logic.classifiers import OTHERWISE, Rule
from symml.logic.clauses import Comments
from symml.logic.schema import CATEGORY, Attribute, make_attribute_names
from symml.models.classifier import Classifier
from symml.models.decisions import Decisions
from symml.models.labels import attach_rule_counts, count_by_group

MIN_GAIN_FRACTION = 0.005  # the fraction of the points that an additional rule must correct


class ConceptualClustering(KMedoids):
    """Clustering whose model is a list of rules that describe the clusters.

    The points are grouped by k-medoids, and each group's description becomes a rule. The rules
    alone determine `labels_`, `predict` and the counts in `descriptions_`, so the saved `.kb` file
    makes the same predictions.

    Parameters
    ----------
    n_clusters : int or None, default=None
        The number of clusters. None selects the number with the best silhouette.
    max_conditions : int, default=3
        The maximum number of conditions in a description.
    metric : str, default="auto"
        "auto", "euclidean", "manhattan", "chebyshev", "hamming" or "mixed" (Gower's distance).
    scale : {"auto", "standard", "range", None}, default="auto"
        How numeric columns are scaled. "auto" divides by the range in an all-numeric table, and
        otherwise by two standard deviations.
    n_init : int or "auto", default="auto"
        The number of runs, of which the best is used. "auto" is 10 on small data and 1 on large.
    max_samples : int or None, default=None
        The size of the random sample in which medoids are searched. None uses every point up to
        10,000 rows or 2,000 observations, and half that number above the limit.
    max_clusters : int, default=10
        The largest number of clusters that is tried if `n_clusters` is None.
    exclude : collection of str, default=()
        The names of the columns to ignore.
    random_state : int or None, default=0
        The seed of the random number generator. None makes each fit differ.

    Attributes
    ----------
    labels_ : ndarray of shape (row_count,)
        The cluster of each training row, numbered from 0.
    n_clusters_ : int
        The number of clusters.
    silhouettes_ : dict of int to float
        The silhouette of each number of clusters that was tried.
    descriptions_ : list of ClusterDescription
        The description of each cluster.
    members_ : ndarray of shape (row_count,)
        The cluster of each training row's nearest medoid.
    rules_ : list of Rule
        The descriptions in decreasing order of precision, then rules for the unmatched points.
    model_ : Classifier
        The rules as a knowledge base that defines `cluster(Observation, Number)`.

    Raises
    ------
    ModelError
        From `fit`, if a parameter is invalid.

    Examples
    --------
    >>> print(ConceptualClustering().fit({"size": [1, 2, 3, 8, 9]}).rules_[0])
    r1: if size <= 6 then 0 [0: 3].
    """

    default_numeric_scale = "range"

    def __init__(
        self,
        n_clusters: int | None = None,
        max_conditions: int = 3,
        metric: str = "auto",
        scale: str | None = "auto",
        n_init: int | str = "auto",
        max_samples: int | None = None,
        max_clusters: int = 10,
        exclude: Collection[str] = (),
        random_state: int | None = 0,
    ) -> None:
        super().__init__(
            n_clusters, metric, scale, n_init, max_samples, max_clusters, exclude, random_state
        )
        self.max_conditions = max_conditions

    def predict(self, X: Dataset) -> np.ndarray:
        self._check_is_fitted()
        return self.model_.predict(self._validate_input(X) if isinstance(X, np.ndarray) else X)

    def decide(self, X: Dataset) -> Decisions:
        """Assign each row to a cluster, and report the deciding rule.

        Parameters
        ----------
        X : table-like or observations
            The input rows.

        Returns
        -------
        Decisions
            Each row's cluster, its deciding rule, and that rule's training precision.
        """
        self._check_is_fitted()
        return self.model_.decide(X)

    def explain(self, X: Dataset) -> list[str]:
        """Explain the cluster of each row.

        Parameters
        ----------
        X : table-like or observations
            The input rows.

        Returns
        -------
        list of str
            The text of each row's deciding rule.
        """
        self._check_is_fitted()
        return self.model_.explain(X)

    def describe(self, X: Dataset | None = None) -> list[ClusterDescription]:
        """Return `descriptions_`. `X` is ignored."""
        self._check_is_fitted()
        return self.descriptions_

    def save(self, path: PathLike) -> None:
        """Save the model as a `.kb` file at `path`."""
        self._check_is_fitted()
        self.model_.save(path)

    def __str__(self) -> str:
        return "\n".join(map(str, self.descriptions_)) if self.is_fitted else repr(self)

    def _validate_parameters(self) -> None:
        super()._validate_parameters()
        self._validate_numeric_parameter("max_conditions", 1, integer=True)
        if self.metric == "precomputed":
            self._validate_choice_parameter("metric", ["auto", "another distance between columns"])

    def _fit(self, points: PointSet, X: Dataset, weights: OptionalWeights) -> None:
        super()._fit(points, X, weights)
        self.members_, k = self.labels_, self.n_clusters_
        data = X if points.is_first_order else self._validate_input(X)
        describer = ClusterDescriber(data, self.members_, self.max_conditions)
        descriptions, match_masks = describer.describe_all_clusters(k)
        rules, rule_indices = _build_rule_list(describer, descriptions, match_masks)
        self.labels_ = np.array([rule.label for rule in rules])[rule_indices]
        self.descriptions_ = [
            _recount_description(description, match_masks[description.cluster], self.labels_)
            for description in descriptions
        ]
        for index, description in enumerate(_rank_descriptions(descriptions)):
            summary = self.descriptions_[description.cluster].summary
            rules[index] = replace(rules[index], comments=Comments((f"% {summary}",)))
        counts = count_by_group(rule_indices, self.members_, (len(rules), k), weights)
        self.rules_ = attach_rule_counts(rules, range(k), counts)
        used_names = [attribute.name for attribute in self.schema_]
        used_names += [name for name, _ in describer.propositionalizer.roles_]
        self.target_ = Attribute(make_attribute_names(["cluster"], used_names)[0], CATEGORY)
        self.model_ = Classifier.from_rules(self.rules_, self.schema_, self.target_)


def _rank_descriptions(descriptions: list[ClusterDescription]) -> list[ClusterDescription]:
    """Return the descriptions that have conditions, in decreasing order of precision."""
    return sorted(
        (description for description in descriptions if description.conditions),
        key=lambda description: -description.precision,
    )


def _recount_description(
    description: ClusterDescription, match_mask: np.ndarray, labels: np.ndarray
) -> ClusterDescription:
    """Return `description` with its size and covered count recomputed from `labels`."""
    is_member = labels == description.cluster
    return replace(
        description, size=int(is_member.sum()), covered_count=int((is_member & match_mask).sum())
    )


def _build_rule_list(
    describer: ClusterDescriber,
    descriptions: list[ClusterDescription],
    match_masks: list[np.ndarray],
) -> tuple[list[Rule], np.ndarray]:
    """Return the ordered rules, and the index of each point's deciding rule."""
    medoid_labels, rules = describer.labels, list[Rule]()
    rule_indices = np.full(len(medoid_labels), -1)

    def add_rule(description: ClusterDescription, row_index: np.ndarray) -> None:
        rule_indices[row_index] = len(rules)
        name = f"r{len(rules) + 1}"
        rules.append(Rule(name, description.conditions, description.cluster))

    for description in _rank_descriptions(descriptions):
        add_rule(description, match_masks[description.cluster] & (rule_indices < 0))
    for description, row_index in _iter_residual_rules(describer, np.flatnonzero(rule_indices < 0)):
        add_rule(description, row_index)
    is_uncovered = rule_indices < 0
    rule_indices[is_uncovered] = len(rules)
    default_cluster = np.bincount(
        medoid_labels[is_uncovered] if is_uncovered.any() else medoid_labels
    ).argmax()
    return [*rules, Rule(OTHERWISE, (), int(default_cluster))], rule_indices


def _iter_residual_rules(
    describer: ClusterDescriber, row_indices: np.ndarray
) -> Iterator[tuple[ClusterDescription, np.ndarray]]:
    """Yield descriptions and their row indices, to cover the unmatched `row_indices`.

    The most frequent cluster gets no rule, since the `otherwise` rule predicts it.
    """
    medoid_labels = describer.labels
    min_gain = max(2, MIN_GAIN_FRACTION * len(medoid_labels))
    while len(row_indices):
        cluster_sizes = np.bincount(medoid_labels[row_indices])
        default_cluster = cluster_sizes.argmax()
        cluster_sizes[default_cluster] = 0
        candidates = describer.find_best_descriptions(
            np.flatnonzero(cluster_sizes >= min_gain).tolist(), row_indices
        )
        improving_candidates = [
            (description, match_mask)
            for description, match_mask in candidates
            if description.covered_count
            - (medoid_labels[row_indices[match_mask]] == default_cluster).sum()
            >= min_gain
        ]
        if not improving_candidates:
            return
        best_description, match_mask = max(improving_candidates, key=lambda pair: pair[0].precision)
        yield best_description, row_indices[match_mask]
        row_indices = row_indices[~match_mask]
