"""Formatting of the scores that `learn` and `score` print."""

from collections.abc import Sequence

import numpy as np

from symml.cli.output import format_numeric_table, format_rows
from symml.measures.rare_class import find_rare_class
from symml.measures.registry import Measure
from symml.review.reports.document import format_number
lazy from symml.experiments.scoring import Scores

MAX_CLASSES_IN_MATRIX = 12
MEASURE_TITLES = {
    "macro_f1": "macro F1", "roc_auc": "AUC", "ks": "KS", "brier": "Brier", "fpr": "FPR",
    "rmse": "RMSE", "mae": "MAE", "r2": "R²",
}  # fmt: skip
RARE_CLASS_MEASURES = ("average_precision", "ks", "brier", "lift_at_10%")


def format_scores(scores: Scores, source: str = "") -> str:
    """Format a headline such as `training accuracy: 97.1%`, and one line per class.

    With a rare class the headline is AUC, as a model that never predicts it has a high accuracy.
    """
    source = f"{source} " if source else ""
    if "accuracy" not in scores:
        rmse, mae = format_number(scores["rmse"]), format_number(scores["mae"])
        error_text = f"RMSE {rmse}, MAE {mae}, R² {scores['r2']:.3f}"
        return f"{source or 'prediction '}error: {error_text} ({scores['rows']} rows)\n"
    correct_count = round(scores["accuracy"] * scores["rows"])
    text = f"accuracy: {scores['accuracy']:.1%} ({correct_count} of {scores['rows']})\n"
    text += _format_class_table(scores)
    class_counts = np.sum(scores["confusion"], axis=1)
    is_ranked = "positive" in scores and scores.get("roc_auc") is not None
    if is_ranked and find_rare_class(class_counts) is not None:
        return source + _format_ranking_headline(scores, class_counts) + text
    if "log_loss" in scores:
        text += format_measures(scores, ("macro_f1", "roc_auc", "log_loss"))
    return source + text


def _format_ranking_headline(scores: Scores, class_counts: np.ndarray) -> str:
    positive_rate = class_counts[scores["classes"].index(scores["positive"])] / scores["rows"]
    headline = (
        f"AUC: {scores['roc_auc']:.3f} ({positive_rate:.1%} of rows are {scores['positive']})"
    )
    return f"{headline}\n{format_measures(scores, RARE_CLASS_MEASURES)}"


def _format_class_table(scores: Scores) -> str:
    shows_matrix = len(scores["classes"]) <= MAX_CLASSES_IN_MATRIX
    header = ["class", "rows", "precision", "recall", "F1"]
    if shows_matrix:
        header += [f"as {label}" for label in scores["classes"]]
    columns = (scores[key] for key in ("classes", "confusion", "f1", "precision", "recall"))
    rows = [
        [
            str(label),
            sum(counts),
            *("" if rate is None else f"{rate:6.1%}" for rate in rates),
            "" if f1 is None else f"{f1:.3f}",
            *(counts if shows_matrix else ()),
        ]
        for label, counts, f1, *rates in zip(*columns, strict=True)
    ]
    return format_rows(header, rows, None)


def format_measures(scores: Scores, names: Sequence[str]) -> str:
    """Format as one line those of the measures `names` that are defined, or return ""."""
    class_count = len(scores.get("classes", ()))
    parts = [
        f"{_get_title(name)} {_format_value(name, scores[name], class_count)}"
        for name in names
        if isinstance(scores[name], float)
    ]
    return f"{', '.join(parts)}\n" if parts else ""


def format_group_table(scores: Scores, column: str) -> str:
    """Format a line for each of `scores["groups"]`, which are the values of `column`."""
    class_count = len(scores.get("classes", ()))
    _, _, *names = scores["groups"][0]
    titles = {"positive_rate": f"are {scores.get('positive')}", "flagged_rate": "flagged"}
    rows = [
        [
            group["group"],
            str(group["rows"]),
            *(_format_value(name, group[name], class_count) for name in names),
        ]
        for group in scores["groups"]
    ]
    header = [column, "rows", *(titles.get(name) or _get_title(name) for name in names)]
    return format_numeric_table(header, rows)


def _get_title(name: str) -> str:
    return MEASURE_TITLES.get(name, name.replace("_", " "))


def _format_value(name: str, value: float | None, class_count: int) -> str:
    if value is None:
        return ""
    if name in ("positive_rate", "flagged_rate"):
        return f"{value:.1%}"
    if name in ("mean", "predicted_mean"):
        return f"{value:.6g}"
    return Measure(name, class_count).format_value(value)
