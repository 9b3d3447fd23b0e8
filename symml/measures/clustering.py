"""Clustering metrics: the silhouette coefficient and the adjusted Rand index."""

import numpy as np


def compute_silhouette_samples(
    distances: np.ndarray, labels: np.ndarray, weights: np.ndarray | None = None
) -> np.ndarray:
    """Return each point's silhouette coefficient (Rousseeuw, 1987) from pairwise `distances`.

    It is 0 for a point in a singleton cluster, and for all points if there is one cluster.
    """
    weights = np.ones(len(labels)) if weights is None else weights
    cluster_codes = np.unique(labels, return_inverse=True)[1]
    sizes = np.bincount(cluster_codes, weights)
    if len(sizes) < 2:
        return np.zeros(len(cluster_codes))
    rows = np.arange(len(cluster_codes))
    totals = distances @ (np.eye(len(sizes))[cluster_codes] * weights[:, None])
    self_weights = weights.clip(max=1)
    peer_weights = sizes[cluster_codes] - self_weights
    intra_distances = (
        totals[rows, cluster_codes] - self_weights * distances.diagonal()
    ) / peer_weights.clip(1e-300)
    totals[rows, cluster_codes] = np.inf
    nearest_distances = (totals / sizes).min(axis=1)
    return (
        (peer_weights > 0)
        * (nearest_distances - intra_distances)
        / np.maximum(intra_distances, nearest_distances).clip(1e-300)
    )


def compute_silhouette(
    distances: np.ndarray, labels: np.ndarray, weights: np.ndarray | None = None
) -> float:
    """Return the weighted mean silhouette coefficient, in [-1, 1]."""
    return float(
        np.average(compute_silhouette_samples(distances, labels, weights), weights=weights)
    )


def compute_adjusted_rand(first_labels: np.ndarray, second_labels: np.ndarray) -> float:
    """Return the adjusted Rand index (Hubert and Arabie, 1985): 1 if equal, 0 by chance.

    >>> compute_adjusted_rand(np.array([0, 0, 1, 2]), np.array([5, 5, 7, 7]))  # doctest: +ELLIPSIS
    0.5714...
    """
    a, b = (np.unique(labels, return_inverse=True)[1] for labels in (first_labels, second_labels))
    joint_pairs = _count_pairs(a * len(b) + b)
    first_pairs = _count_pairs(a)
    second_pairs = _count_pairs(b)
    total_pairs = len(a) * (len(a) - 1) // 2
    denominator = total_pairs * (first_pairs + second_pairs) - 2 * first_pairs * second_pairs
    if not denominator:
        return 1.0
    return 2 * (total_pairs * joint_pairs - first_pairs * second_pairs) / denominator


def _count_pairs(codes: np.ndarray) -> int:
    sizes = np.unique(codes, return_counts=True)[1]
    return int(sizes @ (sizes - 1)) // 2
