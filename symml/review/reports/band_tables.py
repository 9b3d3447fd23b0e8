"""A scorecard's score bands with their event rates, and the plots that go with them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from symml.logic.schema import format_category, normalize_number
from symml.logic.scorecards import ScoreBand
from symml.measures.ranking import compute_average_precision, compute_ks
from symml.measures.scores import compute_auc
from symml.measures.significance import proportion_interval
from symml.models.labels import count_by_group
from symml.models.scorecard import ScorecardModel
from symml.review.analysis.model_evaluation import ModelEvaluation
from symml.review.analysis.score_evaluation import (
    ScoreEvaluation,
    compute_event_probabilities,
    count_stored_bands,
    has_current_bands,
)
from symml.review.pictures.charts import PlotSeries
from symml.review.pictures.ranking import plot_calibration, plot_ranking
from symml.review.reports.document import Percentage, ReportSection

TITLE = "Score bands"
RATE_TEXT = (
    "Lift is a band's rate over that of all rows. Captured is the share of all {} rows that are "
    "in this band or a higher one."
)
type Columns = dict[str, Sequence[object]]


def build_band_sections(
    model: ScorecardModel, evaluation: ModelEvaluation | None
) -> Iterator[ReportSection]:
    """Yield the bands of `evaluation` or, without one, those that `model` stores, if any."""
    if evaluation is not None and evaluation.row_count:
        scores = ScoreEvaluation(evaluation)
        yield replace(build_band_table(scores), plots=list(_draw_plots(scores)))
    elif has_current_bands(model):
        yield _build_stored_section(model)


def build_band_table(scores: ScoreEvaluation) -> ReportSection:
    """Return the rows and outcomes in each band, beside the stored ones."""
    model, evaluation = scores.model, scores.evaluation
    columns: Columns = {
        "Rows": scores.row_counts.tolist(),
        "Share": _list_fractions(scores.row_counts),
    }
    if is_stored := has_current_bands(model):
        stored_sizes, stored_event_counts = count_stored_bands(model)
        columns["Stored share"] = _list_fractions(stored_sizes)
    if evaluation.is_regression and evaluation.is_labelled:
        predictions = evaluation.encoded_predictions[1]
        columns["Mean"] = scores.average_by_band(predictions.y_true).tolist()
        columns["Predicted"] = scores.average_by_band(predictions.y_pred).tolist()
    if not scores.has_outcomes:
        return _build_section(scores.bands, columns)
    name = _get_event_name(model)
    columns |= _build_rate_columns(name, scores.sum_by_band(), scores.sum_by_band(scores.is_event))
    if scores.probabilities is not None:
        columns["Predicted rate"] = [*map(Percentage, scores.average_by_band(scores.probabilities))]
    if is_stored:
        columns["Stored rate"] = _divide_counts(stored_event_counts, stored_sizes)
    return _build_section(scores.bands, columns, _describe_ranking(scores) + RATE_TEXT.format(name))


def _describe_ranking(scores: ScoreEvaluation) -> str:
    auc, average_precision, ks = (
        compute_measure(scores.is_event, scores.labelled_scores)
        for compute_measure in (compute_auc, compute_average_precision, compute_ks)
    )
    text = f"AUC is {auc:.3f}, average precision {average_precision:.3f} and KS {ks:.3f}. "
    return "" if np.isnan(auc) else text


def _build_stored_section(model: ScorecardModel) -> ReportSection:
    bands, (sizes, event_counts) = model.block.bands, count_stored_bands(model)
    columns: Columns = {"Rows": [*map(normalize_number, sizes)], "Share": _list_fractions(sizes)}
    if not 0 < event_counts.sum() < sizes.sum():
        return _build_section(bands, columns)
    name = _get_event_name(model)
    columns |= _build_rate_columns(name, sizes, event_counts)
    text = f"{RATE_TEXT.format(name)} The plots use only these counts, so they are coarse."
    plots = plot_ranking(np.column_stack([sizes - event_counts, event_counts]))
    if model.block.odds:
        text += " Each step of the calibration plot is one band, and should cross the diagonal."
        ends = np.array([(band.low, band.high) for band in bands])[sizes > 0].ravel()
        rates = (event_counts[sizes > 0] / sizes[sizes > 0]).repeat(2)
        x = compute_event_probabilities(model, ends).tolist()
        plots.append(plot_calibration(PlotSeries("", x, rates.tolist(), has_markers=False), name))
    return replace(_build_section(bands, columns, text), plots=plots)


def _draw_plots(scores: ScoreEvaluation) -> Iterator[str]:
    if not scores.has_outcomes or len(np.unique(scores.is_event)) < 2:
        return
    distinct_scores, ranks = np.unique(scores.labelled_scores, return_inverse=True)
    yield from plot_ranking(count_by_group(ranks, scores.is_event, (len(distinct_scores), 2)))
    if scores.probabilities is not None:
        sizes = scores.sum_by_band()
        predicted, observed = (
            scores.average_by_band(values)[sizes > 0].tolist()
            for values in (scores.probabilities, scores.is_event)
        )
        intervals = map(proportion_interval, observed, sizes[sizes > 0], strict=True)
        low, high = np.clip(list(intervals), 0, 1).T
        series = PlotSeries("", predicted, observed, low=low.tolist(), high=high.tolist())
        yield plot_calibration(series, _get_event_name(scores.model))


def _get_event_name(model: ScorecardModel) -> str:
    return format_category(model.outcome_labels.tolist()[1])


def _build_rate_columns(name: str, sizes: np.ndarray, event_counts: np.ndarray) -> Columns:
    rates = _divide_counts(event_counts, sizes)
    with np.errstate(invalid="ignore"):
        lifts = np.array(rates) * sizes.sum() / event_counts.sum()
    return {
        f"Rate of {name}": rates,
        "Lift": lifts.round(2).tolist(),
        "Captured": _divide_counts(event_counts[::-1].cumsum()[::-1], event_counts.sum()),
    }


def _list_fractions(sizes: np.ndarray) -> list[Percentage]:
    return _divide_counts(sizes, sizes.sum())


def _divide_counts(counts: np.ndarray, totals: np.ndarray | float) -> list[Percentage]:
    with np.errstate(invalid="ignore"):
        return list(map(Percentage, counts / totals))


def _build_section(bands: Sequence[ScoreBand], columns: Columns, text: str = "") -> ReportSection:
    """Return the table of `columns`, with the highest band first."""
    rows = list(zip(_list_band_names(bands), *columns.values(), strict=True))
    return ReportSection(TITLE, ["Score", *columns], rows[::-1], text)


def _list_band_names(bands: Sequence[ScoreBand]) -> list[str]:
    """Return the range of scores that `assign_bands` gives to each band."""
    if not (starts := [band.low for band in bands[1:]]):
        return ["any"]
    inner_names = [
        str(start) if start + 1 == end else f"{start} to {end - 1}"
        for start, end in pairwise(starts)
    ]
    return [f"below {starts[0]}", *inner_names, f"{starts[-1]} or more"]
