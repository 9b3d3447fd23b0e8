"""The implementation of `symml cluster`."""

from collections.abc import Sequence
from pathlib import Path

from symml.cli.options import OutputFormat
lazy from symml.cli.output import choose_format, format_json, format_rows, write_output
lazy from symml.cli.output_paths import check_model_output, check_outputs
lazy from symml.data.dataset import Dataset, Labels, count_rows
lazy from symml.data.observations import are_observations
lazy from symml.data.table import Table
lazy from symml.errors import ModelError
lazy from symml.learners.clustering.base import BaseClusterer
lazy from symml.learners.clustering.conceptual import ConceptualClustering
lazy from symml.learners.clustering.descriptions import ClusterDescription
lazy from symml.learners.clustering.fuzzy import FuzzyCMeans
lazy from symml.learners.pipeline import Pipeline
lazy from symml.learners.specs import from_spec
lazy from symml.learners.transformers.selection import Drop
lazy from symml.loading import read_clustering_data
lazy from symml.models.protocol import SupportsExplain
lazy from symml.progress import log_note
lazy from symml.review.pictures.clusters import cluster_map, draw_dendrogram, plot_silhouette_curve

BAR_WIDTH = 40


def run_cluster(
    data: list[Path],
    *,
    spec: str,
    k: int | None,
    target: str | None,
    exclude: list[str] | None,
    output: Path | None,
    assignments: Path | None,
    map_path: Path | None,
    dendrogram_path: Path | None,
    curve_path: Path | None,
    output_format: OutputFormat | None,
) -> None:
    """Run `symml cluster`."""
    plot_paths = [map_path, dendrogram_path, curve_path]
    check_outputs([*plot_paths, output, assignments], data)
    check_outputs(plot_paths, (), [".svg"])
    check_outputs([assignments], (), (".csv", ".json", ".txt"))
    model = _build_clusterer(spec, k, exclude or [], output)
    check_model_output(output, data, spec)
    X, y = read_clustering_data(data, target)
    clusterer, X_transformed = _fit_clusterer(model, X)
    contents_by_path = _render_plots(clusterer, X_transformed, *plot_paths)
    if assignments:
        contents_by_path[assignments] = _format_assignments(clusterer, X, assignments)
    if output:
        model.save(output)
        log_note(f"saved {output}")
    for path, text in contents_by_path.items():
        write_output(text, path)
    descriptions = _describe_clusters(clusterer, X, X_transformed)
    write_output(_format_summary(clusterer, X_transformed, descriptions, y, output_format))


def _build_clusterer(
    spec: str, k: int | None, exclude: list[str], output: Path | None
) -> BaseClusterer | Pipeline:
    model = from_spec(spec)
    *steps, final_step = model.steps if isinstance(model, Pipeline) and model.steps else [model]
    if not isinstance(final_step, BaseClusterer):
        fix = "choose from conceptual, kmeans, medoids, agglomerative, divisive, fuzzy"
        raise ModelError(f"{spec} does not cluster", fix=fix)
    if final_step.metric == "precomputed":
        raise ModelError("precomputed distances are for Python", fix="give the data itself")
    allowed_suffixes = [".kb"] if isinstance(final_step, SupportsExplain) else []
    if final_step is not model or not allowed_suffixes:
        allowed_suffixes.append(".npz")
    if output and output.suffix.lower() in {".kb", ".npz", ".csv"}.difference(allowed_suffixes):
        fix = f"name it {output.stem}{allowed_suffixes[0]}; --assignments writes each row's cluster"
        raise ModelError(f"{type(final_step).__name__} is saved as {allowed_suffixes[0]}", fix=fix)
    if steps and exclude:
        model.steps = [Drop(exclude), *steps, final_step]
    elif exclude:
        already_excluded = (
            [final_step.exclude] if isinstance(final_step.exclude, str) else final_step.exclude
        )
        final_step.exclude = [*already_excluded, *exclude]
    final_step.n_clusters = final_step.n_clusters if k is None else k
    return model


def _fit_clusterer(model: BaseClusterer | Pipeline, X: Dataset) -> tuple[BaseClusterer, Dataset]:
    """Fit `model`, and return its final clusterer and that clusterer's input."""
    model.fit(X)
    if isinstance(model, BaseClusterer):
        return model, X
    if len(model.labels_) < count_rows(X):
        fix = "drop them first, with `symml prepare`"
        raise ModelError("a step drops rows, and every row needs a cluster", fix=fix)
    assert isinstance(model.inner_, BaseClusterer)
    return model.inner_, model.preprocess_input(X)


def _describe_clusters(
    clusterer: BaseClusterer, X: Dataset, X_transformed: Dataset
) -> list[ClusterDescription]:
    """Describe the clusters in the original units, unless the steps added or retyped columns."""
    if X is X_transformed:
        return clusterer.describe(X)
    if isinstance(X, Table) and isinstance(X_transformed, Table):
        original, prepared = (
            {(attribute.name, attribute.kind) for attribute in table.attributes}
            for table in (X, X_transformed)
        )
        if original >= prepared and not isinstance(clusterer, ConceptualClustering):
            return clusterer.describe(X)
    log_note("the descriptions are of the columns as the steps left them")
    return clusterer.describe(X_transformed)


def _list_observation_names(X: Dataset) -> list[str] | None:
    return [str(observation.name) for observation in X] if are_observations(X) else None


def _render_plots(
    model: BaseClusterer,
    X: Dataset,
    map_path: Path | None,
    dendrogram_path: Path | None,
    curve_path: Path | None,
) -> dict[Path, str]:
    plots = {}
    if dendrogram_path:
        plots[dendrogram_path] = draw_dendrogram(model, _list_observation_names(X))
    if curve_path:
        plots[curve_path] = plot_silhouette_curve(model)
    if map_path:
        plots[map_path] = cluster_map(model, X, model.labels_)
    return plots


def _format_assignments(model: BaseClusterer, X: Dataset, path: Path) -> str:
    names = _list_observation_names(X)
    columns: dict[str, Sequence[object]] = (
        {"observation": names} if names else {"row": range(1, count_rows(X) + 1)}
    )
    columns["cluster"] = model.labels_.tolist()
    if isinstance(model, FuzzyCMeans):
        for cluster_index, memberships in enumerate(model.memberships_.T):
            columns[f"degree_{cluster_index}"] = memberships.round(4).tolist()
    return format_rows(
        list(columns), zip(*columns.values(), strict=True), choose_format(None, path)
    )


def _format_summary(
    model: BaseClusterer,
    X: Dataset,
    descriptions: list[ClusterDescription],
    y: Labels | None,
    output_format: OutputFormat | None,
) -> str:
    header = ["cluster", "members", "precision", "coverage", "description"]
    rows = [
        [
            description.cluster,
            description.size,
            description.precision,
            description.coverage,
            description.text,
        ]
        for description in descriptions
    ]
    if output_format == OutputFormat.CSV:
        return format_rows(header, rows, output_format)
    scores = model.scores(X, y, model.labels_)
    if isinstance(model, ConceptualClustering):
        scores["agreement"] = float((model.labels_ == model.members_).mean())
    if output_format == OutputFormat.JSON:
        records = [dict(zip(header, row, strict=True)) for row in rows]
        details = {"silhouettes": model.silhouettes_, "descriptions": records}
        return format_json({"learner": repr(model), **scores, **details})
    parts = [
        _format_silhouette_curve(model),
        "\n".join(map(str, descriptions)),
        _format_cluster_scores(scores),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def _format_silhouette_curve(model: BaseClusterer) -> str:
    lines = [
        f"{k:8}  {score:10.3f}  {'#' * round(BAR_WIDTH * score)}".rstrip()
        + ("  <- chosen" if k == model.n_clusters_ else "")
        for k, score in model.silhouettes_.items()
    ]
    return "\n".join(["clusters  silhouette", *lines]) if lines else ""


def _format_cluster_scores(scores: dict[str, float]) -> str:
    text = f"silhouette {scores['silhouette']:.3f}, within-cluster cost {scores['cost']:.6g}"
    if "adjusted_rand" in scores:
        text += f", adjusted Rand {scores['adjusted_rand']:.3f}"
    text += f" ({scores['rows']} rows)"
    if "agreement" in scores:
        text += f"\nthe rules put {scores['agreement']:.1%} of the rows with their nearest medoid"
    return text
