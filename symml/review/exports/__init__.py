"""Export of models to other formats. `registry` has a record for each format."""

from symml.errors import LimitError, ModelError
from symml.logic.syntax.term_printer import format_indicator
from symml.review.exports.exporter import Exporter
from symml.review.exports.registry import get_exporter
lazy from symml.data.dataset import Dataset, Labels
lazy from symml.engine.knowledge_base import KnowledgeBase
lazy from symml.learners.base.meta_estimator import MetaEstimator
lazy from symml.logic.probabilistic_clauses import ProbabilisticClause
lazy from symml.models.protocol import HasRules, Model, get_model
lazy from symml.review.definitions import ProgramIndex
lazy from symml.review.exports.outputs import list_probability_names
lazy from symml.review.reports.builder import build_report


def export(
    model: Model,
    to: str,
    table: str | None = None,
    *,
    key: str | None = None,
    prefix: str = "",
    probabilities: bool = False,
    dialect: str | None = None,
    data: Dataset | None = None,
    y: Labels | None = None,
    source: str | None = None,
    examples: bool = False,
) -> str | bytes:
    """Convert a model to code, an interchange format or a report.

    Parameters
    ----------
    model : fitted estimator, model or KnowledgeBase
        The model to export.
    to : str
        The format: "html", "markdown" or "xlsx" for a report, or "sql", "prolog", "python",
        "pmml", "dmn", "json", "dot", "bif", "hugin", "xmlbif" or "svg".
    table : str, default=None
        SQL only: the table that the query reads, as NAME, SCHEMA.NAME or DATABASE.SCHEMA.NAME.
        Defaults to "data", or to the target table of a model that was learned from a database.
    key : str, default=None
        SQL and Python only: the column that `this` refers to. Defaults to "id", or in SQL to the
        primary key of a database's target table.
    prefix : str, default=""
        SQL only: a prefix for the names of the added columns.
    probabilities : bool, default=False
        SQL, Python, Prolog and PMML only: whether to add each class's probability to the outputs.
    dialect : {"spark", "mysql", "tsql", "bigquery", "snowflake"}, default=None
        SQL only: the database to write for, which needs the `dialects` extra. By default the query
        runs on SQLite, DuckDB and PostgreSQL.
    data : path, list of paths or dataset, default=None
        Reports only: the examples on which the evidence is counted. Defaults to the stored counts.
    y : array-like or str, default=None
        The true values of `data`, or the name of their column. Defaults to the model's target.
    source : {"training", "held_out"}, default=None
        Reports only: the origin of `data`. By default it is inferred from the stored counts.
    examples : bool, default=False
        Reports only: whether to include the values of the example rows, not only their numbers.

    Returns
    -------
    str or bytes
        The content of the file: bytes for "xlsx", and text otherwise.

    Raises
    ------
    ModelError
        If `to` is not a format, or the format cannot express `model`.
    LimitError
        If the generated code would be too large or too deeply nested.

    Examples
    --------
    >>> import symml
    >>> model = symml.Classifier.parse("classifier c { r1: if age > 30 then low. otherwise high. }")
    >>> namespace = {}
    >>> exec(symml.export(model, "python"), namespace)
    >>> namespace["decide"]({"age": 35})
    ('low', 'r1')
    """
    exporter = get_exporter(to)
    model = get_model(model)
    _validate_model(model, exporter)
    if isinstance(model, KnowledgeBase) and not exporter.is_report:
        _reject_python_calls(model, to)
        _reject_probabilistic_clauses(model, to)
    if probabilities:
        _validate_probabilities(model, exporter)
    if dialect is not None and "dialect" not in exporter.options:
        raise ModelError(f"{to} has no dialects", fix="leave out --dialect, or export to sql")
    arguments = {
        "table": table,
        "key": key,
        "prefix": prefix,
        "probabilities": probabilities,
        "dialect": dialect,
    }
    options = {name: arguments[name] for name in exporter.options}
    write = exporter.load_writer()
    if exporter.is_report:
        return write(build_report(model, data, y, source, examples), **options)
    try:
        return write(model, **options)
    except RecursionError:
        cause = f"these clauses call one another too deeply to be written out in {to}"
        raise LimitError(cause, fix="export it to prolog") from None


def _validate_probabilities(model: Model, exporter: Exporter) -> None:
    if "probabilities" not in exporter.options:
        cause = f"{exporter.name} has no outputs to add probabilities to"
        raise ModelError(cause, fix="leave out --probabilities")
    list_probability_names(model)  # raises if the model has none


def _reject_python_calls(model: KnowledgeBase, to: str) -> None:
    """Raise ModelError if a rule calls a registered function, which the export would lack."""
    for predicate in sorted(model.registered_predicates):
        if call := ProgramIndex(model.program).first_calls.get(predicate):
            cause = f"{format_indicator(predicate)} is a Python function, so {to} cannot call it"
            raise ModelError(cause, call.span, "write it as rules, or add its results as facts")


def _reject_probabilistic_clauses(model: KnowledgeBase, to: str) -> None:
    for clause in model.program.find(ProbabilisticClause):
        cause = f"a probabilistic clause cannot be exported to {to}"
        raise ModelError(cause, clause.span, "share the file itself, or export it to html")


def _validate_model(model: Model, exporter: Exporter) -> None:
    """Raise `ModelError` unless `exporter` accepts `model`."""
    if exporter.models is None or exporter.models.accepts(model):
        return
    if isinstance(model, MetaEstimator) and isinstance(model, HasRules):
        _ = model.model_  # raises an error that names the step which the language cannot express
    cause = f"only {exporter.models.description} can be exported to {exporter.name}"
    raise ModelError(cause, fix="export it to html or json")
