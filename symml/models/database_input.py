"""Reading a database as the input of a model that records its keys and times."""

from pathlib import Path

from symml.errors import DataError, Span
from symml.logic.database_attributes import find_layout
from symml.logic.database_layout import DatabaseLayout, read_layout
from symml.logic.program import Program
from symml.logic.schema import format_category
from symml.models.protocol import (
    DatasetReader,
    HasClasses,
    HasProgram,
    HasTarget,
    get_required_attributes,
    get_schema,
    is_regressor,
)
from symml.read_options import ReadOptions, get_options
lazy from symml.data.relational.database_examples import DatabaseExamples
lazy from symml.data.relational.example_reader import read_model_examples
lazy from symml.data.relational.table_reader import DatabaseSource
lazy from symml.models.theory import RelationalClassifier


def find_model_layout(model: object) -> DatabaseLayout | None:
    """Return the keys and times that `model` records, if its attributes come from a database."""
    if isinstance(model, HasProgram):
        return read_layout(model.program)
    return find_layout(get_schema(model))


def read_model_database(
    model: object, source: DatabaseSource, options: ReadOptions, target: str | None, labels: str
) -> DatabaseExamples:
    """Read examples for `model`, which has a layout. The parameters are as for `load_dataset`."""
    layout = find_model_layout(model)
    assert layout
    label = None
    if labels != "ignored" and isinstance(model, HasTarget):
        label = target or model.target_.column
    is_optional = labels == "optional" and not target
    return read_model_examples(
        source, layout, options, label, is_optional, {*format_classes(model)}
    )


def read_database_statements(model: object, path: Path) -> Program:
    """Return an observation for each example in a database, and the facts that `model` needs."""
    if isinstance(model, RelationalClassifier) and isinstance(model, DatasetReader):
        examples, _ = model.read_data([path], labelled=False)
        return Program((*examples.background.statements, *examples.to_observations()))
    if not (isinstance(model, HasProgram) and find_model_layout(model)):
        fix = "give a .kb model that was learned from such tables, then the database"
        raise DataError("this model records no keys of a database", Span(str(path)), fix)
    X = read_model_database(model, path, get_options(path), None, "ignored")
    return X.to_program(get_required_attributes(model))


def format_classes(model: object) -> tuple[str, ...]:
    """Return the text of each class that `model` predicts."""
    if is_regressor(model) or not isinstance(model, HasClasses):
        return ()
    return tuple(map(format_category, model.classes_.tolist()))
