"""Loading a knowledge base, a model or a dataset from files."""

import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal
from zipfile import is_zipfile
lazy from datetime import date

lazy import numpy as np

from symml.engine.knowledge_base import KnowledgeBase
from symml.errors import DataError, MissingColumnsError, ModelError, Span, suggest_name
from symml.files import STANDARD_STREAM, PathLike, get_suffix
from symml.logic.program import FactFile, Include, Observation, Program
from symml.logic.schema import (
    CATEGORY,
    NUMBER,
    UNRECORDED_UNIT,
    Attribute,
    make_attribute_names,
)
from symml.logic.sources import read_program
from symml.models.protocol import (
    DatasetReader,
    Fittable,
    HasClasses,
    HasProgram,
    HasSchema,
    HasTarget,
    Model,
    RuleSetModel,
    get_required_attributes,
    get_schema,
    is_regressor,
)
from symml.models.registry import find_models
from symml.progress import log_note, suppress_notes_and_progress
from symml.read_options import (
    ColumnTypes,
    DatabaseOptions,
    ReadOptions,
    override_options,
    parse_data_path,
)
lazy from symml.data.dataset import Dataset, Labels, TableLike, is_database_examples, is_examples
lazy from symml.data.frames import as_table
lazy from symml.data.observations import are_observations
lazy from symml.data.readers import TABLE_SUFFIXES, read_table
lazy from symml.data.relational.database import read_database
lazy from symml.data.relational.example_reader import read_training_examples
lazy from symml.data.relational.reader import (
    LOGIC_SUFFIXES,
    is_database,
    read_relational,
    require_single_database,
)
lazy from symml.data.relational.source_options import (
    get_database_options,
    reject_database_options,
    split_database_paths,
)
lazy from symml.data.relational.subgraph_extraction import extract_subgraphs
lazy from symml.data.table import Table
lazy from symml.data.targets import Target, split_target
lazy from symml.learners.base.meta_estimator import is_clusterer
lazy from symml.learners.serialization.archive import load_estimator
lazy from symml.models.bayesian_network.formats import is_network_file, read_network
lazy from symml.models.database_input import find_model_layout, format_classes, read_model_database
lazy from symml.models.labels import decode_column
lazy from symml.preparation.feature_scores import is_continuous_target

type DataSource = Dataset | PathLike | list[PathLike]
"""Data in memory, or the files that hold it."""

type LabelPolicy = Literal["required", "optional", "ignored"]
"""Whether unlabelled rows are dropped, have the label None, or no labels are read."""


def load(path: PathLike, name: str | None = None, allow: Iterable[PathLike] = ()) -> Any:
    """Load a model or a knowledge base from a file.

    Parameters
    ----------
    path : str or path-like
        A knowledge base, a BIF, Hugin or XMLBIF file, or an estimator that was saved as `.npz`.
    name : str, optional
        The name of the model to load, if the knowledge base contains several.
    allow : iterable of path-like, default=()
        Paths that the file may include or read, in addition to its own directory.

    Returns
    -------
    model : object
        The model called `name`, or the only model in the file. If `name` is None and the file
        contains no model or several, a `KnowledgeBase`.

    Raises
    ------
    SymmlError
        If the file is invalid, is a table, or has no model called `name`.

    Examples
    --------
    >>> from pathlib import Path
    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as directory:
    ...     path = Path(directory, "play.kb")
    ...     _ = path.write_text("classifier play { r1: if wind > 20 then no. otherwise yes. }")
    ...     model = load(path)
    >>> model.predict({"wind": [5, 30]}).tolist()
    ['yes', 'no']
    """
    return _open_model_file(path, name, allow)[0]


def load_model(path: PathLike, name: str | None = None, allow: Iterable[PathLike] = ()) -> Any:
    """Load a model as `load` does, but raise ModelError instead of returning a KnowledgeBase."""
    model, model_names = _open_model_file(path, name, allow)
    if type(model) is KnowledgeBase:
        if model_names:
            cause = f"this file has several models: {', '.join(model_names)}"
            raise ModelError(cause, Span(str(path)), "choose one with --name")
        fix = "give a file that `symml learn -o` wrote"
        raise ModelError("this file has no model", Span(str(path)), fix)
    if isinstance(model, RuleSetModel) and model.stale:
        log_note("the model was edited after its evidence was counted, so its counts may be stale")
    return model


def _open_model_file(
    path: PathLike, name: str | None, allow: Iterable[PathLike]
) -> tuple[Model, list[str]]:
    """Return the result of `load`, and the names of the models in the file."""
    if get_suffix(path) in TABLE_SUFFIXES:
        fix = "name the model first and the data after it; `symml learn` makes a model of a table"
        raise ModelError("this is a table, not a model or knowledge base", Span(str(path)), fix)
    if is_zipfile(path):
        return load_estimator(path), []
    if is_network_file(path):
        return read_network(path), []
    program = read_program(path, allow)
    model_builders = find_models(program)
    if name and name not in model_builders:
        fix = (
            suggest_name(name, model_builders)
            or f"this file's models are: {', '.join(model_builders) or 'none'}"
        )
        raise ModelError(f"there is no model {name}", Span(str(path)), fix)
    if name or len(model_builders) == 1:
        return model_builders[name or next(iter(model_builders))](), list(model_builders)
    return KnowledgeBase(program), list(model_builders)


def find_source_files(source: Model | Program) -> list[str]:
    """Return the paths of the files that `source` includes or reads facts from."""
    program = source.program if isinstance(source, HasProgram) else source
    if not isinstance(program, Program):
        return []
    included_paths = [
        Path(statement.span.file).parent / statement.path
        for statement in program.find(Include)
        if statement.span
    ]
    return [
        *map(str, included_paths),
        *(statement.location for statement in program.find(FactFile)),
    ]


def read_data(
    *paths: PathLike | Mapping[str, TableLike],
    target: str | None = None,
    keys: Sequence[str] | None = None,
    examples: TableLike | None = None,
    cutoff: str | date | None = None,
    times: Sequence[str] | None = None,
    aggregates: PathLike | None = None,
    model: Model | None = None,
    types: ColumnTypes = None,
    sheet: str | None = None,
    encoding: str | None = None,
) -> tuple[Any, Any]:
    """Read labelled training data from tables, knowledge bases or a database.

    Parameters
    ----------
    *paths : str or path-like
        Tables with the same columns; knowledge bases with observations, or with `pos` and `neg`
        facts and their background; or one database: a directory of tables, a SQLite or DuckDB
        file, a PostgreSQL URL, or a dict of frames by table name.
    target : str, optional
        The column to predict, written `table.column` for a database without `examples`. For a
        table or `examples`, the default is the last column.
    keys : sequence of str, optional
        Foreign keys that link the tables of a database, such as `orders.buyer=customers.id`.
    examples : path or table-like, optional
        For a database, a table with the key of an entity, a cutoff and a label in each row.
    cutoff : str or date, optional
        For a database, the time before which rows are visible: a column, a date, or "none".
    times : sequence of str, optional
        For a database, time columns as `table.column` or `table=none`. The rest are inferred.
    aggregates : path or str, optional
        For a database, declarations of further attributes: a `.kb` file, or its text.
    model : model or fitted estimator, optional
        Read the data as this model's input, with the keys and times that it records. `y` is then
        None unless `target` is given.
    types : mapping of str to str, optional
        Column types, as for `read_table`. For a directory of tables, a key is `table.column`, or
        a column name that applies to every table.
    sheet : str, optional
        The worksheet to read from a workbook.
    encoding : str, optional
        The encoding of text files.

    Returns
    -------
    X : Table, DatabaseExamples, Examples or list of observations
        The inputs.
    y : array-like of shape (n_samples,)
        The labels.

    Raises
    ------
    SymmlError
        If a file cannot be parsed, or `target` does not exist.

    Examples
    --------
    >>> from pathlib import Path
    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as directory:
    ...     path = Path(directory, "play.csv")
    ...     _ = path.write_text("wind,play\\n5,yes\\n30,no\\n")
    ...     X, y = read_data(path, target="play")
    >>> len(X), len(y)
    (2, 2)
    """
    settings = DatabaseOptions(examples, cutoff, times or (), keys or (), aggregates)
    database = None if settings.is_empty else settings
    labels: LabelPolicy = "required" if target or model is None else "ignored"
    if len(paths) == 1 and isinstance(paths[0], Mapping):
        options = ReadOptions(types or {}, database=database)
        if model is None or not find_model_layout(model):
            X = read_training_examples(paths[0], target, options, labels == "required")
        else:
            X = read_model_database(model, paths[0], options, target, labels)
        return X, X.target
    files = [
        override_options(_parse_path(path), types, sheet, encoding, database) for path in paths
    ]
    return (
        load_dataset(model, files, target, labels=labels) if model else _read_files(files, target)
    )


def _parse_path(path: PathLike | Mapping[str, TableLike]) -> PathLike:
    if isinstance(path, Mapping):
        raise DataError("a dict of tables is a whole database", fix="give it alone")
    return parse_data_path(path) if isinstance(path, str) and "://" in path else path


def _read_files(paths: Sequence[PathLike], target: str | None) -> tuple[Dataset, Labels | None]:
    if any(map(is_database, paths)):
        source, options = split_database_paths(paths)
        X = read_training_examples(source, target, options)
        return X, X.target
    reject_database_options(paths)
    keys = get_database_options(paths).keys
    return read_relational(paths, target, keys) or split_target(read_table(*paths), target)


def load_dataset(
    model: Model | None,
    paths: Sequence[PathLike],
    target: str | None = None,
    *,
    labels: LabelPolicy = "required",
    extra_column: str | None = None,
) -> tuple[Dataset, Labels | None]:
    """Read `paths` as the input of `model`, and return the examples and their labels.

    A fitted model's columns are converted as it declares them. If `model` is None or not fitted,
    the result is training data. `target` names the labels, and defaults to the model's target.
    The labels are None for a model that does not take any.
    A labelled table also has `extra_column`, even if the model does not take it.
    """
    if _is_clusterer(model):
        if isinstance(model, HasSchema):  # it is fitted
            X, _ = read_clustering_data(paths, target, model.schema_, model.required_names_)
            return X, None
        return read_clustering_data(paths, target)[0], None
    if isinstance(model, DatasetReader):
        reject_database_options(paths)
        return model.read_data(paths, target, labelled=labels != "ignored")
    if model is None or (isinstance(model, Fittable) and not model.is_fitted):
        return read_data(*paths, target=target)
    if find_model_layout(model) and any(map(is_database, paths)):
        X = read_model_database(model, *split_database_paths(paths), target, labels)
        return X, X.target
    reject_database_options(paths)
    if labels == "required":
        return read_relational(paths, target) or _read_labelled_table(
            model, paths, target, extra_column
        )
    if is_relational_input(paths):
        examples = read_observations(paths, target)
        return examples, _get_example_labels(examples) if labels == "optional" else None
    read_columns = partial(read_table, *paths)
    if labels == "ignored":
        return _read_inputs(model, read_columns), None
    is_rereadable = all(os.fspath(path) != STANDARD_STREAM for path in paths)
    return _read_optionally_labelled(model, read_columns, target, is_rereadable)


def resolve_dataset(
    model: Model, data: DataSource, y: Labels | None = None
) -> tuple[Dataset, Labels | None]:
    """Return inputs and optional labels, where `data` is either paths or data in memory.

    `y` holds the labels or names their column.
    """
    target = y if isinstance(y, str) else None
    has_explicit_labels = y is not None and target is None
    candidates = [data] if isinstance(data, str | os.PathLike) else data
    if isinstance(candidates, list) and all(
        isinstance(item, str | os.PathLike) for item in candidates
    ):
        if has_explicit_labels:
            return load_dataset(model, candidates, labels="ignored")[0], y
        return load_dataset(model, candidates, target, labels="optional")
    if is_database_examples(data):
        return data, data.target if y is None else y
    if are_observations(data) or is_examples(data) or not isinstance(model, HasSchema):
        return data, _get_example_labels(data) if y is None else y
    read_columns = partial(as_table, data)
    if has_explicit_labels or not isinstance(model, HasTarget):
        return _read_inputs(model, read_columns), y
    return _read_optionally_labelled(model, read_columns, target, is_rereadable=True)


def is_table_input(model: Model, paths: Sequence[PathLike]) -> bool:
    """Return whether `load_dataset` reads `paths` as one table, so that it can be streamed."""
    return not (
        _is_clusterer(model) or isinstance(model, DatasetReader) or is_relational_input(paths)
    )


def _is_clusterer(model: object) -> bool:
    return isinstance(model, Fittable) and is_clusterer(model)


def _get_example_labels(X: Dataset) -> Labels | None:
    if are_observations(X):
        return [observation.label for observation in X]
    return X.labels if is_examples(X) else None


def _read_inputs(model: Model, read_columns: Callable[..., Table]) -> Table:
    required_names = {attribute.name for attribute in get_required_attributes(model)}
    return read_columns(schema=get_schema(model), required_names=required_names)


def _read_labelled_table(
    model: Model, paths: Sequence[PathLike], target: str | None, extra_column: str | None = None
) -> tuple[Table, Target]:
    """Read the rows that have a label. A `target` that is given must be in the files."""
    if not (isinstance(model, HasSchema) and isinstance(model, HasTarget)):
        raise ModelError("this model does not predict a column of a table")
    name, column = model.target_.name, model.target_.column
    if target and target != name:
        [name] = make_attribute_names(
            [target], reserved_names=[attribute.name for attribute in model.schema_]
        )
        column = target
    if is_regressor(model):
        label_attribute = Attribute(name, NUMBER, (), column, unit=model.target_.unit)
    elif isinstance(model, HasClasses) and model.classes_.dtype.kind in "iuf":
        label_attribute = Attribute(name, NUMBER, (), column, unit=UNRECORDED_UNIT)
    else:
        label_attribute = Attribute(name, CATEGORY, format_classes(model), column)
    attributes, required_names = list(model.schema_), {*model.required_names_, name}
    if extra_column:
        required_names.add(_include_column(attributes, extra_column, label_attribute))
    try:
        table = read_table(
            *paths, schema=(*attributes, label_attribute), required_names=required_names
        )
    except MissingColumnsError as error:
        if error.headers == [extra_column]:
            raise DataError(f"there is no column {extra_column}", error.span) from None
        if error.headers != [column]:
            raise
        cause = f"there is no column {column} of true values, apart from the model's inputs"
        raise DataError(cause, error.span, "name their column with --target") from None
    return split_target(table)


def _include_column(attributes: list[Attribute], column: str, target: Attribute) -> str:
    """Append `column` to `attributes` as a category unless it is there, and return its name."""
    if column in (target.name, target.column):
        raise DataError(f"{column} is the target", fix="name another column")
    for attribute in attributes:
        if column in (attribute.name, attribute.column):
            return attribute.name
    reserved_names = [attribute.name for attribute in (*attributes, target)]
    [name] = make_attribute_names([column], reserved_names)
    attributes.append(Attribute(name, CATEGORY, (), column))
    return name


def _read_optionally_labelled(
    model: Model, read_columns: Callable[..., Table], target: str | None, is_rereadable: bool
) -> tuple[Table, np.ndarray | None]:
    """Read every row, with None for a missing label. A `target` that is given must be present."""
    if isinstance(model, HasSchema) and isinstance(model, HasTarget):
        name, column = target or model.target_.name, target or model.target_.column
        attribute_type = NUMBER if is_regressor(model) else CATEGORY
        label_attribute = Attribute(
            name, attribute_type, format_classes(model), column, unit=model.target_.unit
        )
        required_names = {*model.required_names_, name} if target else model.required_names_
        try:
            table = read_columns(
                schema=(*model.schema_, label_attribute), required_names=required_names
            )
            return Table(table.attributes[:-1], table.values[:, :-1]), decode_column(table, -1)
        except DataError:  # columns that are matched by position may lack the target
            if target or not is_rereadable:
                raise
    return _read_inputs(model, read_columns), None


def read_clustering_data(
    paths: Sequence[PathLike],
    target: str | None = None,
    schema: Sequence[Attribute] | None = None,
    required_names: Collection[str] | None = None,
) -> tuple[Dataset, Labels | None]:
    """Read all rows or observations, and the class labels in column `target`, if any.

    With the `schema` of a fitted model, labels are not required.
    """
    programs = (read_program(path) for path in paths if get_suffix(path) == ".kb")
    observations = [
        observation for program in programs for observation in program.find(Observation)
    ]
    if schema is not None and any(map(is_database, paths)):
        observations = extract_subgraphs(
            read_database(require_single_database(paths), target, require_labels=False)
        )
    elif not observations and (labelled_examples := read_relational(paths, target)):
        X = labelled_examples[0]
        observations = extract_subgraphs(X) if is_examples(X) else X
    if observations:
        labels = [observation.label for observation in observations]
        return observations, labels if set(labels) != {None} else None
    table = read_table(*paths, schema=schema, required_names=required_names)
    if target is None or schema is not None:
        return table, None
    with suppress_notes_and_progress():
        column = split_target(table, target)[1].name
    return table.drop([column]), table.values[:, table.get_column_index(column)]


def is_relational_input(paths: Sequence[PathLike]) -> bool:
    """Return whether any of `paths` is a knowledge base or a database."""
    return any(get_suffix(path) in LOGIC_SUFFIXES or is_database(path) for path in paths)


def read_observations(paths: Sequence[PathLike], target: str | None = None) -> Dataset:
    """Read observations or database rows, with or without labels, or else pos and neg examples."""
    if any(map(is_database, paths)):
        return read_database(require_single_database(paths), target, require_labels=False)
    observations = [
        observation for path in paths for observation in read_program(path).find(Observation)
    ]
    return observations or read_data(*paths)[0]


def is_numeric_target(y: Labels, regression: bool | None = None) -> bool:
    """Return `regression` if it is given, and otherwise whether `y` looks continuous."""
    if regression is not None:
        return regression
    labels = np.asarray(y)
    is_numeric = is_continuous_target(labels)
    if is_numeric and not (labels % 1).any():
        log_note("the target has many numeric values, so it is treated as numeric; see --classify")
    return is_numeric
