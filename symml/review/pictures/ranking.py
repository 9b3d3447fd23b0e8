"""ROC, lift and calibration plots of a score."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from symml.measures.ranking import compute_lift_at
from symml.measures.scores import compute_auc, roc_curve
from symml.review.pictures.charts import PlotSeries, plot_series

MAX_ROC_POINTS = 200
PANEL_WIDTH = 370  # three fit across a report
LIFT_PERCENTAGES = range(2, 101, 2)
CHANCE_ROC = PlotSeries("chance", [0, 1], [0, 1], is_reference=True)
ROC_AXES = "false positive rate", "true positive rate"


def build_roc_series(
    name: str, is_event: np.ndarray, scores: np.ndarray, weights: np.ndarray | None = None
) -> PlotSeries:
    """Return the ROC curve, thinned to at most `MAX_ROC_POINTS` points."""
    x, y = roc_curve(is_event, scores, weights)
    is_kept = np.diff(np.floor((x + y) * MAX_ROC_POINTS / 2), prepend=-1) > 0
    return PlotSeries(name, x[is_kept].tolist(), y[is_kept].tolist(), has_markers=False)


def plot_ranking(counts: np.ndarray) -> list[str]:
    """Plot ROC and lift. `counts` holds the non-events and events of each score, ascending."""
    scores, classes = np.indices(counts.shape).reshape(2, -1)
    is_event, weights = classes == 1, counts.ravel()
    title = f"ROC curve: AUC {compute_auc(is_event, scores, weights):.3f}"
    roc_series = [build_roc_series("score", is_event, scores, weights), CHANCE_ROC]
    lifts = [
        compute_lift_at(is_event, scores, weights.sum() * percentage / 100, weights)
        for percentage in LIFT_PERCENTAGES
    ]
    lift_series = [
        PlotSeries("score", LIFT_PERCENTAGES, lifts, has_markers=False),
        PlotSeries("chance", [0, 100], [1, 1], is_reference=True),
    ]
    return [
        plot_series(roc_series, title, *ROC_AXES, width=PANEL_WIDTH),
        plot_series(
            lift_series,
            "Lift",
            "highest-scored rows (%)",
            "rate, over that of all rows",
            width=PANEL_WIDTH,
        ),
    ]


def plot_calibration(series: PlotSeries, event_name: str) -> str:
    """Plot observed against predicted rates, which `series` holds as fractions."""
    x, y, low, high = (
        _to_percentages(values) for values in (series.x, series.y, series.low, series.high)
    )
    limits = [0, max(*x, *y, *high)]
    return plot_series(
        [
            replace(series, x=x, y=y, low=low, high=high),
            PlotSeries("calibrated", limits, limits, is_reference=True),
        ],
        "Calibration",
        f"predicted {event_name} (%)",
        f"observed {event_name} (%)",
        width=PANEL_WIDTH,
    )


def _to_percentages(fractions: Sequence[float]) -> list[float]:
    return [100 * float(fraction) for fraction in fractions]
