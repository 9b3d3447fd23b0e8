"""A linear or logistic regression as a SQL query, or as the functions of a Python module."""

from collections.abc import Sequence

from symml.errors import ModelError
from symml.logic.classifiers import OTHERWISE, ClassifierBlock, Rule, Test
from symml.logic.program import Program
from symml.logic.schema import DATE
from symml.models.labels import to_constant
from symml.models.linear_equation import EquationModel, EquationTerm, NumericFactor
from symml.review.definitions import ProgramIndex
from symml.review.exports.code_generator import CodeGenerator
from symml.review.exports.outputs import list_output_names
from symml.review.exports.sql_expressions import format_labels, join_in_groups, quote_identifier
from symml.review.exports.sql_scorecard import format_subquery
from symml.review.exports.sql_select import format_case, format_outputs

MAX_EXPONENT = 500  # PostgreSQL raises an error if EXP overflows or underflows
PYTHON_FUNCTIONS = '''def outputs(row):
    """The value of each equation."""
    v = {{name: _value(row.get(name), *kind) for name, kind in COLUMNS.items()}}
    return [
{equations}    ]


def predict(row):
    """The prediction."""
    {prediction}
'''
PYTHON_PROBABILITIES = '''

def predict_proba(row):
    """The probability of each class, as a dict."""
    values = outputs(row)
    weights = [math.exp(value - max(values)) for value in values]
    return {{label: weight / sum(weights) for label, weight in zip({classes!r}, weights)}}
'''


def declare_columns(model: EquationModel) -> ProgramIndex:
    """Return definitions that declare the columns of `model`, for a `CodeGenerator`."""
    if model.propositionaliser_:
        cause = "this equation was learned from first-order examples, so it has no columns to read"
        raise ModelError(cause, fix="learn rules or a scorecard instead")
    block = ClassifierBlock(model.target_.name, model.schema_, (Rule(OTHERWISE, (), 0),))
    return ProgramIndex(Program((block,)))


def _list_summands(model: EquationModel, generator: CodeGenerator) -> list[list[str]]:
    """Return the summands of the prediction, or of each class's input to the softmax."""
    equations = model.build_equations()
    terms = [_format_term(term, generator) for term in equations.terms]
    format_number = generator.format_constant
    summands = [
        [
            format_number(intercept),
            *(f"{format_number(c)} * {term}" for c, term in zip(row, terms, strict=True) if c),
        ]
        for intercept, row in zip(
            equations.intercepts.tolist(), equations.coefficients.tolist(), strict=True
        )
    ]
    has_two_classes = equations.classes is not None and len(equations.classes) == 2
    return [[format_number(0.0)], *summands] if has_two_classes else summands


def _format_term(term: EquationTerm, generator: CodeGenerator) -> str:
    if isinstance(term, Test):
        return generator.format_choice(generator.format_test(term), "1", "0")
    return " * ".join(_format_factor(factor, generator) for factor in term)


def _format_factor(factor: NumericFactor, generator: CodeGenerator) -> str:
    value = generator.format_cell(factor.attribute)
    if factor.attribute.kind == DATE:
        value = generator.format_seconds(value)
    is_present = generator.format_test(Test(factor.attribute.name, "missing", negated=True))
    value = generator.format_choice(is_present, value, generator.format_constant(factor.mean))
    return f"({value} - {generator.format_constant(factor.offset)})" if factor.offset else value


def format_equation_functions(
    model: EquationModel, generator: CodeGenerator, probabilities: bool
) -> str:
    """Return the Python functions `outputs`, `predict` and, optionally, `predict_proba`."""
    lines = []
    for summands in _list_summands(model, generator):
        lines += ["math.fsum([", *(f"    {summand}," for summand in summands), "]),"]
    equations = "".join(f"        {line}\n" for line in lines)
    if (classes := model.build_equations().classes) is None:
        return PYTHON_FUNCTIONS.format(equations=equations, prediction="return outputs(row)[0]")
    prediction = (
        f"values = outputs(row)\n    return {classes.tolist()!r}[values.index(max(values))]"
    )
    functions = PYTHON_FUNCTIONS.format(equations=equations, prediction=prediction)
    if probabilities:
        functions += PYTHON_PROBABILITIES.format(classes=classes.tolist())
    return functions


def format_equation_select(
    model: EquationModel, generator: CodeGenerator, source: str, prefix: str, probabilities: bool
) -> str:
    """Return the SELECT on `source`. For classes, a subquery adds a column for each equation."""
    sums = [join_in_groups("\n    + ", summands) for summands in _list_summands(model, generator)]
    names = [quote_identifier(prefix + name) for name in list_output_names(model, probabilities)]
    if (classes := model.build_equations().classes) is None:
        return format_outputs(dict(zip(names, sums, strict=True)), source)
    aliases = [quote_identifier(f"{prefix}logit_{number}") for number in range(1, len(sums) + 1)]
    subquery = format_subquery(dict(zip(aliases, sums, strict=True)), source, "logit", generator)
    columns = [f"t.{alias}" for alias in aliases]
    labels = format_labels(list(map(to_constant, classes)), model.target_)
    expressions = [_format_argmax(columns, labels)]
    if probabilities:
        expressions += [_format_softmax(column, columns) for column in columns]
    return format_outputs(dict(zip(names, expressions, strict=True)), f"(\n{subquery})")


def _format_argmax(columns: Sequence[str], labels: Sequence[str]) -> str:
    """Return the label of the first largest column. The databases share no GREATEST."""
    conditions = [
        join_in_groups(" AND ", [f"{column} >= {other}" for other in columns[index:]])
        for index, column in enumerate(columns[:-1], 1)
    ]
    return format_case(conditions, labels)


def _format_softmax(column: str, columns: Sequence[str]) -> str:
    ratios = [
        f"EXP(CASE WHEN ABS({other} - {column}) < {MAX_EXPONENT} THEN {other} - {column} "
        f"ELSE {MAX_EXPONENT} * SIGN({other} - {column}) END)"
        for other in columns
        if other != column
    ]
    return f"1.0 / ({join_in_groups('\n    + ', ['1', *ratios])})"
