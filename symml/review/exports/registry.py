"""The export formats. Importing this module imports none of them, and no model.

To add a format, write its module and add a record to `EXPORTERS`. `export`, `verify`, and the
command's help, completion and option checks all read the record.
"""

from symml.errors import ModelError, suggest_name
from symml.review.exports.exporter import Exporter, ModelFilter
lazy from symml.models.bayesian_network.bif import format_bif
lazy from symml.models.bayesian_network.hugin import format_hugin
lazy from symml.models.bayesian_network.model import Network
lazy from symml.models.bayesian_network.xmlbif import format_xmlbif
lazy from symml.models.block_model import BlockModel
lazy from symml.models.linear_equation import has_equations
lazy from symml.models.protocol import HasProgram, RuleModel
lazy from symml.review.exports import (
    dmn,
    dot,
    html,
    json,
    markdown,
    pmml,
    prolog,
    python,
    sql,
    svg,
    xlsx,
)
lazy from symml.review.verification.prolog_verifier import plan_prolog_verification
lazy from symml.review.verification.row_verifiers import (
    plan_pmml_verification,
    plan_python_verification,
)
lazy from symml.review.verification.sql_verifier import plan_sql_verification

CLASSIFIERS = ModelFilter(
    "a classifier or a scorecard", lambda model: isinstance(model, BlockModel)
)
ROW_MODELS = ModelFilter(
    "a classifier, a scorecard, or a linear or logistic regression",
    lambda model: isinstance(model, BlockModel) or has_equations(model),
)
SQL_MODELS = ModelFilter(
    "a classifier, a scorecard, a theory, or a linear or logistic regression",
    lambda model: isinstance(model, RuleModel) or ROW_MODELS.accepts(model),
)
PROGRAMS = ModelFilter("clauses and classifiers", lambda model: isinstance(model, HasProgram))
NETWORKS = ModelFilter("a Bayesian network", lambda model: isinstance(model, Network))

EXPORTERS = [
    Exporter(
        name="html",
        suffixes=(".html",),
        description="A report as one self-contained page",
        load_writer=lambda: html.format_html,
        is_report=True,
    ),
    Exporter(
        name="markdown",
        suffixes=(".md",),
        description="A report in Markdown",
        load_writer=lambda: markdown.format_markdown,
        is_report=True,
    ),
    Exporter(
        name="xlsx",
        suffixes=(".xlsx",),
        description="A workbook with a decision table for a reviewer",
        load_writer=lambda: xlsx.build_workbook,
        is_report=True,
        is_binary=True,
    ),
    Exporter(
        name="sql",
        suffixes=(".sql",),
        description="A query for SQLite, DuckDB and PostgreSQL, or for a --dialect",
        load_writer=lambda: sql.format_sql,
        load_verifier=lambda: plan_sql_verification,
        models=SQL_MODELS,
        options=("table", "key", "prefix", "probabilities", "dialect"),
    ),
    Exporter(
        name="prolog",
        suffixes=(".pl",),
        description="A program for SWI-Prolog",
        load_writer=lambda: prolog.format_prolog,
        load_verifier=lambda: plan_prolog_verification,
        models=PROGRAMS,
        options=("probabilities",),
        writes_all_models=True,
    ),
    Exporter(
        name="python",
        suffixes=(".py",),
        description="A module that needs only the standard library",
        load_writer=lambda: python.format_python,
        load_verifier=lambda: plan_python_verification,
        models=ROW_MODELS,
        options=("key", "probabilities"),
    ),
    Exporter(
        name="pmml",
        suffixes=(".pmml", ".xml"),
        description="A PMML 4.4 model",
        load_writer=lambda: pmml.format_pmml,
        load_verifier=lambda: plan_pmml_verification,
        models=CLASSIFIERS,
        options=("probabilities",),
    ),
    Exporter(
        name="dmn",
        suffixes=(".dmn",),
        description="A DMN 1.3 decision table",
        load_writer=lambda: dmn.format_dmn,
        models=CLASSIFIERS,
    ),
    Exporter(
        name="json",
        suffixes=(".json",),
        description="The rules or tables as JSON",
        load_writer=lambda: json.format_json,
    ),
    Exporter(
        name="dot",
        suffixes=(".dot",),
        description="A Graphviz graph",
        load_writer=lambda: dot.format_dot,
    ),
    Exporter(
        name="bif",
        suffixes=(".bif",),
        description="A network in the Bayesian Interchange Format",
        load_writer=lambda: format_bif,
        models=NETWORKS,
    ),
    Exporter(
        name="hugin",
        suffixes=(".net",),
        description="A network in Hugin's NET language",
        load_writer=lambda: format_hugin,
        models=NETWORKS,
    ),
    Exporter(
        name="xmlbif",
        suffixes=(".xmlbif", ".bifxml"),
        description="A network in XMLBIF",
        load_writer=lambda: format_xmlbif,
        models=NETWORKS,
    ),
    Exporter(
        name="svg",
        suffixes=(".svg",),
        description="A picture of the model",
        load_writer=lambda: svg.format_svg,
    ),
]


def get_exporter(name: str) -> Exporter:
    """Return the record of the format `name`, or raise `ModelError` if there is none."""
    exporters = {exporter.name: exporter for exporter in EXPORTERS}
    if name not in exporters:
        fix = suggest_name(name, exporters) or f"choose from {', '.join(exporters)}"
        raise ModelError(f"there is no export to {name}", fix=fix)
    return exporters[name]
