"""The model that an action works on: a file or, in the REPL, a model in memory."""

from collections.abc import Iterable
from pathlib import Path

from symml.loading import find_source_files, load, load_model
from symml.models.protocol import Model

type ModelSource = Path | Model


def open_source(source: ModelSource, name: str | None, allow: Iterable[Path] | None) -> Model:
    """Return the model or the knowledge base that `source` holds."""
    return load(source, name, allow or ()) if isinstance(source, Path) else source


def open_model(source: ModelSource, name: str | None, allow: Iterable[Path] | None) -> Model:
    """As `open_source`, but raise `ModelError` if `source` holds no model, or several."""
    return load_model(source, name, allow or ()) if isinstance(source, Path) else source


def list_input_files(source: ModelSource, model: Model) -> list[Path | str]:
    """Return the files that `model` was read from, which no output may replace."""
    return (
        [source, *find_source_files(model)]
        if isinstance(source, Path)
        else [*find_source_files(model)]
    )
