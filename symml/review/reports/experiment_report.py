"""Plots of experiment results, and the self-contained HTML report of a comparison."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from symml.experiments.comparison import LearnerComparison
from symml.experiments.curves import ScoreCurves
from symml.experiments.prequential import PrequentialResult
from symml.experiments.results import EvaluationResult
from symml.experiments.survey import Survey
from symml.experiments.tradeoff import AnyTradeOffPoint
from symml.review.pictures.charts import PlotSeries, plot_series
from symml.review.pictures.ranking import CHANCE_ROC, ROC_AXES, build_roc_series
from symml.review.reports.document import (
    TemplateContext,
    create_template_environment,
    format_number,
)

MAX_MATRIX_CLASSES = 12
TRADE_OFF_AXES = {"accuracy": ("accuracy (%)", 100), "auc": ("AUC", 1), "r2": ("R²", 1)}


def comparison_html(
    comparisons: LearnerComparison | Sequence[LearnerComparison], curves: Sequence[ScoreCurves] = ()
) -> str:
    """Render comparisons of learners as one self-contained HTML page.

    Parameters
    ----------
    comparisons : LearnerComparison or sequence of LearnerComparison
        Results of `compare`. With several, the page also ranks the learners across datasets.
    curves : sequence of ScoreCurves, default=()
        The result of `learning_curve` for each comparison, in the same order.

    Returns
    -------
    str
        A page with the ranking, plots, measures and confusion matrices.

    Examples
    --------
    >>> import symml
    >>> X, y = [[value] for value in range(20)], ["low"] * 10 + ["high"] * 10
    >>> comparison = symml.compare(["tree"], X, y, cv=2)
    >>> "<svg" in symml.comparison_html(comparison)
    True
    """
    comparison_list = (
        [comparisons] if isinstance(comparisons, LearnerComparison) else list(comparisons)
    )
    sections = [
        _build_section_context(comparison, curves[k : k + 1])
        for k, comparison in enumerate(comparison_list)
    ]
    summary = None
    if len(comparison_list) > 1:
        survey = Survey(comparison_list)
        summary = {"conclusion": survey.verdict, "ranking": survey.format_table()}
    return (
        create_template_environment()
        .get_template("comparison.html")
        .render(sections=sections, summary=summary)
    )


def _build_section_context(
    comparison: LearnerComparison, curves: Sequence[ScoreCurves]
) -> TemplateContext:
    classes, positive = comparison.plan.data.classes, comparison.measure.positive
    return {
        "name": comparison.name,
        "method": comparison.method_description,
        "conclusion": comparison.verdict,
        "ranking": comparison.format_table(),
        "legend": comparison.legend,
        "failures": [(result.name, result.error) for result in comparison.failures],
        "plots": _draw_plots(comparison, curves),
        "has_classes": bool(comparison.measure.n_classes),
        "positive_class": None if classes is None or positive is None else classes[positive],
        **_build_measure_tables(comparison),
    }


def plot_score_by_size(comparison: LearnerComparison) -> str:
    """Plot each learner's score and interval against its model size. A size of 0 is drawn at 1."""
    series = [
        _build_score_series(result.name, [max(1, result.size)], [result], has_line=False)
        for result in comparison.results
    ]
    name = comparison.measure.name
    return plot_series(
        series, f"{name} against size", "conditions, or numbers stored", name, log_x=True
    )


def plot_curves(curves: ScoreCurves) -> str:
    """Plot each learner's scores. Intervals would overlap, so only a single curve has them."""
    series = [
        _build_score_series(name, curves.x_values, results)
        for name, results in curves.results.items()
    ]
    series = [replace(item, low=(), high=()) for item in series] if len(series) > 1 else series
    name = curves.measure.name
    is_learning_curve = curves.x_label == "training rows"
    return plot_series(
        series, f"{name} against {curves.x_label}", curves.x_label, name, log_x=is_learning_curve
    )


def plot_roc_curves(comparison: LearnerComparison) -> str | None:
    """Plot held-out ROC curves of the positive or rarest class. Return None without two classes."""
    data, positive = comparison.plan.evaluation_data, comparison.measure.positive
    if data.classes is None or len(present_classes := np.unique(data.y_true)) < 2:
        return None
    if positive is None:
        positive = present_classes[np.bincount(data.y_true)[present_classes].argmin()]
    series = [_build_roc_series(result, positive) for result in comparison.results[:-1]]
    title = f"ROC of class {data.classes[positive]}"
    return plot_series([*series, CHANCE_ROC], title, *ROC_AXES)


def plot_stream_scores(result: PrequentialResult) -> str:
    """Plot the cumulative and the recent score of a prequential evaluation."""
    row_counts, cumulative_scores, recent_scores = zip(*result.curve, strict=True)
    series = [
        PlotSeries("so far", row_counts, cumulative_scores, has_markers=False),
        PlotSeries("recent", row_counts, recent_scores, has_markers=False),
    ]
    return plot_series(series, f"{result.measure} along the stream", "rows tested", result.measure)


def draw_trade_off(points: Sequence[AnyTradeOffPoint]) -> str:
    """Plot the training and held-out scores against the maximum number of conditions.

    Parameters
    ----------
    points : sequence of TradeOffPoint
        The result of `trade_off`.

    Returns
    -------
    str
        A complete SVG document.

    Examples
    --------
    >>> import symml
    >>> X, y = [[value] for value in range(20)], ["low"] * 10 + ["high"] * 10
    >>> points = symml.trade_off(X, y, sizes=[1, 2], cv=2)
    >>> symml.draw_trade_off(points).startswith("<svg")
    True
    """
    y_label, scale = TRADE_OFF_AXES[points[0]._fields[-1]]
    training_scores, scores = (scale * np.array([point[-2:] for point in points])).T.tolist()
    sizes = [point.max_conditions or 0 for point in points[1:]]
    series = [
        PlotSeries("held out", sizes, scores[1:]),
        PlotSeries("training", sizes, training_scores[1:]),
        PlotSeries("own choice, held out", [points[0].conditions], scores[:1], has_line=False),
    ]
    return plot_series(series, "What each condition buys", "most conditions allowed", y_label)


def _draw_plots(comparison: LearnerComparison, curves: Sequence[ScoreCurves]) -> list[str]:
    plots = [plot_score_by_size(comparison), *map(plot_curves, curves), plot_roc_curves(comparison)]
    return [plot for plot in plots if plot]


def _build_score_series(
    name: str, x: Sequence[float], results: Sequence[EvaluationResult], has_line: bool = True
) -> PlotSeries:
    """Return one learner's series. A failed learner's is empty, so that colours stay aligned."""
    points = [
        (x_value, result.score, *result.interval)
        for x_value, result in zip(x, results, strict=True)
        if not result.error
    ]
    x_values, scores, low, high = np.array(points).reshape(-1, 4).T
    bounds = np.array([low, high])
    error_bars = np.nan_to_num(
        bounds, posinf=scores.max(initial=0), neginf=scores.min(initial=0)
    ).tolist()
    return PlotSeries(
        name, x_values.tolist(), scores.tolist(), has_line, low=error_bars[0], high=error_bars[1]
    )


def _build_roc_series(result: EvaluationResult, positive: int) -> PlotSeries:
    if result.error or (probabilities := result.pooled_predictions.probabilities) is None:
        return PlotSeries(result.name, [], [])
    is_positive = result.pooled_predictions.y_true == positive
    return build_roc_series(result.name, is_positive, probabilities[:, positive])


def _build_measure_tables(comparison: LearnerComparison) -> TemplateContext:
    """Return the template context for the table of measures and the confusion matrices."""
    measures_by_learner = {result.name: result.measures for result in comparison.ranking}
    measure_names = list(
        dict.fromkeys(name for measures in measures_by_learner.values() for name in measures)
    )
    rows = [
        [
            learner_name,
            *(
                format_number(scores[measure_name]) if measure_name in scores else ""
                for measure_name in measure_names
            ),
        ]
        for learner_name, scores in measures_by_learner.items()
    ]
    classes = comparison.plan.data.classes
    matrices = {}
    if classes is not None and len(classes) <= MAX_MATRIX_CLASSES:
        header = ["class", *(f"as {label}" for label in classes)]
        for result in comparison.ranking:
            counts = zip(classes, result.confusion.tolist(), strict=True)
            matrices[result.name] = header, [[label, *row] for label, row in counts]
    return {
        "measures": (
            ["learner", *(measure_name.replace("_", " ") for measure_name in measure_names)],
            rows,
        ),
        "matrices": matrices,
    }
