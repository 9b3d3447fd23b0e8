"""Plots of a clustering: its dendrogram, a 2D embedding of its points, and its silhouette curve."""

import numpy as np

from symml.data.dataset import Dataset
from symml.errors import ModelError
from symml.learners.clustering.base import BaseClusterer
from symml.learners.clustering.hierarchy import HierarchicalClusterer, cut_linkage
from symml.learners.clustering.metric_space import LandmarkEmbedding
from symml.review.pictures import svg
from symml.review.pictures.charts import PlotSeries, plot_series
from symml.review.reports.document import format_number

MAX_LEAVES = 40
MAX_CLUSTER_LEAVES = 200  # the limit if there are more than `MAX_LEAVES` clusters
LANDMARK_COUNT = 300
ROW_HEIGHT, TOP_MARGIN, TREE_WIDTH = 16, 44, 480


def draw(model: BaseClusterer) -> str:
    """Return the dendrogram, or else the silhouette curve, or else a plot of the centres."""
    if isinstance(model, HierarchicalClusterer):
        return draw_dendrogram(model)
    if model.silhouettes_:
        return plot_silhouette_curve(model)
    coordinates = LandmarkEmbedding.from_landmarks(model.exemplars_, 2).embed_points(
        model.exemplars_
    )
    return _plot_embedding(
        coordinates, np.arange(len(coordinates)), model.labels_, "Centres of the clusters"
    )


def plot_silhouette_curve(model: BaseClusterer) -> str:
    """Return an SVG plot of the silhouette for each number of clusters that was tried."""
    if not (silhouettes := model.silhouettes_):
        cause = "there is no silhouette curve, as the number of clusters was not chosen by it"
        raise ModelError(cause, fix="omit the number of clusters and any distance threshold")
    k = model.n_clusters_
    series = [
        PlotSeries("tried", list(silhouettes), list(silhouettes.values())),
        PlotSeries("chosen", [k], [silhouettes[k]]),
    ]
    return plot_series(series, f"The best silhouette is at {k} clusters", "clusters", "silhouette")


def cluster_map(model: BaseClusterer, X: Dataset, labels: np.ndarray | None = None) -> str:
    """Plot the points of a clustering in two dimensions, approximately preserving distances.

    Parameters
    ----------
    model : fitted clusterer
        The clustering, whose distance metric is used.
    X : dataset
        The points. A large dataset is sampled.
    labels : ndarray of shape (n_samples,), default=None
        The cluster index of each point. Defaults to `model.predict(X)`.

    Returns
    -------
    str
        An SVG scatter plot, coloured by cluster.

    Examples
    --------
    >>> import symml
    >>> X = [[0, 0], [0, 1], [8, 8], [8, 9]]
    >>> cluster_map(symml.KMeans(2).fit(X), X).startswith("<svg")
    True
    """
    labels = model.predict(X) if labels is None else labels
    rows, sample = model.to_points(X).sample_points()
    _, landmarks = sample.sample_points(LANDMARK_COUNT)
    coordinates = LandmarkEmbedding.from_landmarks(landmarks, 2).embed_points(sample)
    sample_note = f" ({len(rows):,} of {len(labels):,} points)" if len(rows) < len(labels) else ""
    return _plot_embedding(coordinates, labels[rows], labels, f"Map of the clusters{sample_note}")


def _plot_embedding(
    coordinates: np.ndarray, clusters: np.ndarray, labels: np.ndarray, title: str
) -> str:
    x, y = coordinates.T
    series = [
        PlotSeries(
            f"cluster {cluster} ({size:,})",
            [*x[clusters == cluster]],
            [*y[clusters == cluster]],
            has_line=False,
        )
        for cluster, size in enumerate(np.bincount(labels).tolist())
    ]
    return plot_series(series, title, "first principal coordinate", "second principal coordinate")


def draw_dendrogram(model: BaseClusterer, names: list[str] | None = None) -> str:
    """Return the top of the dendrogram as SVG, coloured by cluster. `names` label the points."""
    if not isinstance(model, HierarchicalClusterer):
        cause = f"{type(model).__name__} makes no tree, so it has no dendrogram"
        raise ModelError(cause, fix="use agglomerative or divisive")
    point_count = len(model.linkage_) + 1
    cluster_count = model.n_clusters_
    leaf_count = min(point_count, max(MAX_LEAVES, min(cluster_count, MAX_CLUSTER_LEAVES)))
    groups = cut_linkage(model.linkage_, leaf_count)[model.leaves_]
    max_distance = model.linkage_[:, 2].max(initial=0)
    x_scale = TREE_WIDTH / (max_distance or 1)
    parts = [svg.render_heading(16, 20, "Dendrogram")]
    leaves: list[str] = []

    def draw_subtree(node: int) -> tuple[float, float, str]:
        """Append the subtree of `node` to `parts`, and return the node's x, y and colour."""
        if node < 2 * point_count - leaf_count:
            members = np.flatnonzero(groups == node)
            y = float(TOP_MARGIN + ROW_HEIGHT * len(leaves))
            clusters = np.unique(model.labels_[members])
            leaves.append(_format_leaf_label(members, clusters, names))
            parts.append(svg.render_text(TREE_WIDTH + 30, y + 4, leaves[-1]))
            return (
                TREE_WIDTH + 24,
                y,
                svg.get_colour(clusters[0]) if len(clusters) == 1 else svg.TEXT_COLOUR,
            )
        left, right, height, _ = model.linkage_[node - point_count]
        x = TREE_WIDTH + 24 - height * x_scale
        children = [draw_subtree(int(left)), draw_subtree(int(right))]
        middle = (children[0][1] + children[1][1]) / 2
        for end, y, colour in children:
            path_data = f"M{x:.1f} {middle:.1f}V{y:.1f}H{end:.1f}"
            parts.append(
                svg.render_element(
                    "path", d=path_data, fill="none", stroke=colour, stroke_width=1.5
                )
            )
        return (
            x,
            middle,
            children[0][2] if node < 2 * point_count - cluster_count else svg.TEXT_COLOUR,
        )

    draw_subtree(2 * point_count - 2)
    baseline = TOP_MARGIN + ROW_HEIGHT * len(leaves)
    width = TREE_WIDTH + 40 + svg.CHARACTER_WIDTH * max(map(len, leaves))
    return svg.render_document(
        width, baseline + 44, parts + _draw_distance_axis(max_distance, baseline), "Dendrogram"
    )


def _format_leaf_label(members: np.ndarray, clusters: np.ndarray, names: list[str] | None) -> str:
    cluster_text = f"cluster {clusters[0]}" if len(clusters) == 1 else f"{len(clusters)} clusters"
    if len(members) > 1:
        return f"{cluster_text}: {len(members):,} points"
    point_name = svg.truncate_text(names[members[0]]) if names else f"row {members[0] + 1}"
    return f"{cluster_text}: {point_name}"


def _draw_distance_axis(max_distance: float, y: float) -> list[str]:
    parts = [svg.render_element("path", d=f"M24 {y}h{TREE_WIDTH}", stroke=svg.GUIDE_COLOUR)]
    for fraction in (0, 0.25, 0.5, 0.75, 1):
        x = 24 + TREE_WIDTH * (1 - fraction)
        parts.append(svg.render_element("path", d=f"M{x} {y}v4", stroke=svg.GUIDE_COLOUR))
        parts.append(
            svg.render_text(x, y + 17, format_number(fraction * max_distance, 3), "middle")
        )
    return [*parts, svg.render_text(24 + TREE_WIDTH / 2, y + 35, "distance", "middle")]
