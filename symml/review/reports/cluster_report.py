"""The sections of a report on a clustering: descriptions, profiles and a target's rates."""

import os
from collections.abc import Iterator

import numpy as np

from symml.data.dataset import Dataset, Labels
from symml.data.frames import as_table
from symml.data.observations import are_observations
from symml.data.readers import read_table
from symml.data.table import Table
from symml.errors import DataError
from symml.learners.clustering.base import BaseClusterer
from symml.learners.clustering.descriptions import ClusterDescriber
from symml.learners.clustering.kmeans import KMeans
from symml.loading import resolve_dataset
from symml.logic.schema import DATE, SECONDS_PER_DAY, Attribute
from symml.models.classifier import Classifier, is_first_order
from symml.progress import suppress_notes_and_progress
from symml.review.analysis.model_evaluation import ModelEvaluation
from symml.review.pictures.clusters import cluster_map
from symml.review.reports.document import ConditionList, Percentage, ReportSection, format_cell
from symml.review.reports.natural_language import RuleVerbalizer

ALL_ROWS = "All rows"
MAX_UNGROUPED_NUMBER = 9999  # so that a year has no thousands separator
MAX_TARGET_CLASSES = 12
MAX_PROFILE_ROWS = 200
DESCRIPTION_TEXT = (
    "Precision is the share of the rows described that are members. "
    "Coverage is the share of the members that are described."
)
PROFILE_TEXT = (
    "A number or a date shows its median, and a category its most frequent value. "
    "Missing values are not counted."
)


def build_clusterer_sections(
    model: BaseClusterer, data: Dataset, y: Labels | None
) -> tuple[list[ReportSection], str]:
    """Return the sections on `data`, and its map. `y` is a target's values or its column."""
    X, _ = resolve_dataset(model, data, y)
    labels = model.predict(X)
    describer = ClusterDescriber(X, labels)
    sections = [_build_description_section(model, describer)]
    masks = _build_cluster_masks(labels, model.n_clusters_)
    sections += _iter_target_sections(X, data, y, masks)
    if not is_first_order(X):
        sections.append(_build_profile_section(describer.table, model.required_names_, masks))
    return sections, cluster_map(model, X, labels)


def build_rule_cluster_sections(
    model: Classifier, evaluation: ModelEvaluation, data: Dataset, y: Labels | None
) -> tuple[list[ReportSection], str]:
    """As `build_clusterer_sections`, for the rules of a conceptual clustering.

    The rules record no distance, so the map has the default one, over their declared columns.
    """
    labels = evaluation.decisions.prediction
    masks = _build_cluster_masks(labels, int(model.classes_.max()) + 1)
    sections = list(_iter_target_sections(evaluation.X, data, y, masks))
    X = evaluation.X
    if isinstance(X, Table):
        table, columns = _read_all_columns(data), {item.column for item in model.schema_}
        X = table.drop([item.name for item in table.attributes if item.column not in columns])
    with suppress_notes_and_progress():
        metric_model = KMeans(n_clusters=1).fit(X)
    if not is_first_order(X):
        sections.append(_build_profile_section(as_table(X), metric_model.required_names_, masks))
    return sections, cluster_map(metric_model, X, labels)


def _build_cluster_masks(labels: np.ndarray, cluster_count: int) -> dict[str, np.ndarray]:
    masks = {f"Cluster {cluster}": labels == cluster for cluster in range(cluster_count)}
    return masks | {ALL_ROWS: np.ones(len(labels), bool)}


def _build_description_section(model: BaseClusterer, describer: ClusterDescriber) -> ReportSection:
    verbalizer = RuleVerbalizer([*model.schema_, *describer.table.detect_flags()])
    rows = [
        [
            description.cluster,
            description.size,
            ConditionList(map(verbalizer.format_condition, description.conditions)),
            Percentage(description.precision),
            Percentage(description.coverage),
        ]
        for description in describer.describe_all_clusters(model.n_clusters_)[0]
    ]
    header = ["Cluster", "Rows", "Description", "Precision", "Coverage"]
    return ReportSection("Clusters", header, rows, DESCRIPTION_TEXT)


def _read_all_columns(data: Dataset) -> Table:
    paths = data if isinstance(data, list) else [data]
    with suppress_notes_and_progress():
        return read_table(*paths) if isinstance(paths[0], str | os.PathLike) else as_table(data)


def _iter_target_sections(
    X: Dataset, data: Dataset, y: Labels | None, masks: dict[str, np.ndarray]
) -> Iterator[ReportSection]:
    """Yield the section on the target, if `y` or the observations in `X` give one."""
    if y is not None and not isinstance(y, str):
        table, column = as_table({"Target": np.asarray(y, object).tolist()}), "Target"
    elif are_observations(X):
        table, column = as_table({"Class": [observation.label for observation in X]}), "Class"
    elif y:
        table, column = _read_all_columns(data), y
    else:
        return
    if len(table) != len(masks[ALL_ROWS]):
        raise DataError(f"there are {len(masks[ALL_ROWS])} rows but {len(table)} target values")
    index = table.get_column_index(column)
    if not np.isnan(codes := table.values[:, index]).all():
        yield _build_target_section(table.detect_flags()[index], codes, masks)


def _build_target_section(
    attribute: Attribute, codes: np.ndarray, masks: dict[str, np.ndarray]
) -> ReportSection:
    groups = [codes[mask & ~np.isnan(codes)] for mask in masks.values()]
    columns: dict[str, list[object]] = {"Rows with a value": [len(group) for group in groups]}
    if attribute.kind == DATE:
        columns["Median"] = [_summarize_column(attribute, group) for group in groups]
    elif attribute.is_ordered and not attribute.is_flag:
        columns["Mean"] = [float(group.mean()) if len(group) else None for group in groups]
    else:
        distinct_codes, counts = np.unique(groups[-1], return_counts=True)
        for code in distinct_codes[np.argsort(-counts, kind="stable")[:MAX_TARGET_CLASSES]]:
            columns[f"Rate of {attribute.decode(code)}"] = [
                Percentage((group == code).mean()) if len(group) else None for group in groups
            ]
    rows = list(zip(masks, *columns.values(), strict=True))
    return ReportSection(f"{attribute.column} by cluster", ["Cluster", *columns], rows)


def _build_profile_section(
    table: Table, names: set[str], masks: dict[str, np.ndarray]
) -> ReportSection:
    columns = [
        (attribute, codes)
        for attribute, codes in zip(table.detect_flags(), table.values.T, strict=True)
        if attribute.name in names
    ]
    rows = [
        [attribute.column, *(_summarize_column(attribute, codes[mask]) for mask in masks.values())]
        for attribute, codes in columns[:MAX_PROFILE_ROWS]
    ]
    limit_text = f" These are the first {len(rows)} columns." if len(columns) > len(rows) else ""
    return ReportSection("Profiles", ["Column", *masks], rows, PROFILE_TEXT + limit_text)


def _summarize_column(attribute: Attribute, codes: np.ndarray) -> str:
    if not len(codes := codes[~np.isnan(codes)]):
        return ""
    if attribute.is_flag:
        return f"1 in {codes.mean():.0%}"
    if attribute.kind == DATE:
        return str(attribute.decode(np.median(codes) // SECONDS_PER_DAY * SECONDS_PER_DAY))
    if attribute.is_ordered:
        text = format_cell(median := float(np.median(codes)))
        return text if abs(median) > MAX_UNGROUPED_NUMBER else text.replace(",", "")
    counts = np.bincount(codes.astype(np.intp))
    if counts.max() == 1 < len(codes):
        return "no value repeats"
    return f"{attribute.decode(int(counts.argmax()))} ({counts.max() / len(codes):.0%})"
