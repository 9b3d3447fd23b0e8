"""Rewriting linear equations in a step's output columns as equations in its input columns."""

from collections.abc import Iterator
from dataclasses import replace
from math import prod

import numpy as np

from symml.errors import ModelError
from symml.learners.base.transformer import BaseTransformer
from symml.learners.transformers.base import Transformer
from symml.learners.transformers.encoders import OneHot
from symml.learners.transformers.numeric import Impute, Scale
from symml.logic.classifiers import Test
from symml.logic.schema import format_category
from symml.models.linear_equation import EquationTerm, LinearEquations, NumericFactor, list_terms

CONSTANT: EquationTerm = ()
"""The empty product, whose value is 1."""
type WeightedTerms = list[tuple[float, EquationTerm]]


def rewrite_equations(equations: LinearEquations, step: BaseTransformer) -> LinearEquations:
    """Return equations whose values on the input of `step` are those of `equations` on its output.

    Raises ModelError if a term reads a column that `step` computes in a way that is not linear.
    """
    columns = {CONSTANT: equations.intercepts}
    for term, coefficients in zip(equations.terms, equations.coefficients.T, strict=True):
        for weight, input_term in _rewrite_term(term, step) if coefficients.any() else ():
            columns[input_term] = columns.get(input_term, 0) + weight * coefficients
    matrix = np.column_stack(list(columns.values()))
    return LinearEquations(list(columns)[1:], matrix[:, 1:], matrix[:, 0], equations.classes)


def _rewrite_term(term: EquationTerm, step: BaseTransformer) -> WeightedTerms:
    names = {term.attribute} if isinstance(term, Test) else {item.attribute.name for item in term}
    match step, term:
        case Transformer() as transformer, _ if names.isdisjoint(transformer.output_sources_):
            return [(1, term)]
        case Impute() as impute, Test() as test:
            return [(1, item) for item in _iter_imputed_tests(test, impute)]
        case Impute() as impute, (*factors,):
            return [(1, tuple(_rewrite_imputed_factor(factor, impute) for factor in factors))]
        case Scale(), Test() as test:  # scaling keeps a missing value
            return [(1, test)]
        case Scale() as scale, (*factors,):
            divisors, inputs = zip(*(_invert_scaling(item, scale) for item in factors), strict=True)
            return [(1 / prod(divisors), inputs)]
        case OneHot() as one_hot, (NumericFactor() as factor,):
            return [(1, _find_indicator_test(factor, one_hot)), (-factor.offset, CONSTANT)]
    raise ModelError(
        f"the step {step!r} cannot be expressed in an equation",
        fix="use only impute, scale, onehot (with degree 1) and steps that select columns or rows",
    )


def _iter_imputed_tests(test: Test, step: Impute) -> Iterator[Test]:
    """Yield the disjoint tests on the input of `step` of which one holds where `test` holds."""
    [source_name] = step.output_sources_[test.attribute]
    is_missing = Test(source_name, "missing", ())
    if source_name != test.attribute:  # a NAME_missing column
        if test.op == "=":
            yield replace(is_missing, negated=format_category(test.values[0]) == "false")
    elif test.op == "=":
        yield test
        if format_category(test.values[0]) == _get_fill_value(source_name, step):
            yield is_missing


def _get_fill_value(name: str, step: Impute) -> float | str | None:
    fill_values = {step.schema_[j].name: value for j, value in step.fill_values_.items()}
    return fill_values.get(name)


def _rewrite_imputed_factor(factor: NumericFactor, step: Impute) -> NumericFactor:
    fill_value = _get_fill_value(factor.attribute.name, step)
    return factor if fill_value is None else factor._replace(mean=float(fill_value))


def _invert_scaling(factor: NumericFactor, step: Scale) -> tuple[float, NumericFactor]:
    """Return a divisor and a factor on the input of `step`, whose quotient is `factor`."""
    names = [step.schema_[j].name for j in step.column_indices_]
    if factor.attribute.name not in names:
        return 1, factor
    index = names.index(factor.attribute.name)
    centre, divisor = float(step.centre_[index]), float(step.scale_[index])
    attribute = step.schema_[step.column_indices_[index]]
    offset, mean = (centre + divisor * value for value in (factor.offset, factor.mean))
    return divisor, NumericFactor(attribute, offset, mean)


def _find_indicator_test(factor: NumericFactor, step: OneHot) -> EquationTerm:
    return next(
        test
        for encoder, indicators in step.encoders_.values()
        for test, indicator in zip(list_terms(encoder, np.empty(0)), indicators, strict=True)
        if indicator.name == factor.attribute.name
    )
