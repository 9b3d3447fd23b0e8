"""The implementation of `symml score`."""

from pathlib import Path

from symml.cli.model_source import ModelSource, open_model
from symml.cli.options import OutputFormat
from symml.errors import ModelError
lazy from symml.cli.output import format_json, format_records, write_output
lazy from symml.cli.scores import format_group_table, format_measures, format_scores
lazy from symml.experiments.scoring import Scores, score_model
lazy from symml.loading import load_dataset
lazy from symml.models.bayesian_network.model import Network
lazy from symml.models.protocol import Predictor, SupportsScores


def run_score(
    model: ModelSource,
    data: list[Path],
    *,
    target: str | None,
    by: str | None,
    measures: list[str] | None,
    positive: str | None,
    output_format: OutputFormat | None,
    name: str | None,
    allow: list[Path] | None,
) -> None:
    """Run `symml score`."""
    loaded_model = open_model(model, name, allow)
    if target and isinstance(loaded_model, Network):
        loaded_model = loaded_model.predicting(target)
    X, y = load_dataset(loaded_model, data, target, extra_column=by)
    if y is not None and isinstance(loaded_model, Predictor):
        scores = score_model(loaded_model, X, y, by=by, measures=measures or (), positive=positive)
    elif y is not None or not isinstance(loaded_model, SupportsScores):
        raise ModelError("this model cannot be scored", fix="give one that predicts")
    elif by or measures or positive:
        raise ModelError("--by, --measure and --positive need a model that predicts a target")
    else:
        scores = dict(loaded_model.scores(X))
    if output_format == OutputFormat.JSON:
        write_output(format_json(scores))
    elif output_format == OutputFormat.CSV or y is None:
        scalar_scores = {key: value for key, value in scores.items() if not isinstance(value, list)}
        write_output(format_records(scores.get("groups", [scalar_scores]), output_format))
    else:
        write_output(_format_text(scores, measures or [], by))


def _format_text(scores: Scores, measures: list[str], by: str | None) -> str:
    text = format_scores(scores) + format_measures(scores, measures)
    return f"{text}\n{format_group_table(scores, by)}" if by else text
