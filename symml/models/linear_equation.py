"""The equations of a linear or logistic regression, in the form that the exports take."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, TypeIs, runtime_checkable

import numpy as np

from symml.logic.classifiers import Test
from symml.logic.schema import Attribute
from symml.models.protocol import (
    DelegationAwareMeta,
    HasSchema,
    HasTarget,
    Model,
    Predictor,
    SupportsDecide,
)
lazy from symml.preparation.encoding import MatrixEncoder


class NumericFactor(NamedTuple):
    """A column's value minus `offset`, where a missing value is `mean`. Dates are in seconds."""

    attribute: Attribute
    offset: float
    mean: float

    def __str__(self) -> str:
        if not self.offset:
            return self.attribute.name
        return f"({self.attribute.name} - {self.attribute.decode(self.offset)})".replace(
            "- -", "+ "
        )


type EquationTerm = Test | tuple[NumericFactor, ...]
"""A test, whose value is 1 or 0, or a product of factors."""


@dataclass(frozen=True, eq=False)
class LinearEquations:
    """Equation k is `intercepts[k]` plus the sum of `coefficients[k]` times `terms`.

    Without `classes`, the only equation is the prediction. With two, it is the log odds of the
    second. With more, the probabilities are the softmax of one equation for each class.
    """

    terms: Sequence[EquationTerm]
    coefficients: np.ndarray
    intercepts: np.ndarray
    classes: np.ndarray | None = None


class EquationModel(Model, Predictor, SupportsDecide, HasSchema, HasTarget, Protocol):
    """A fitted estimator whose predictions are linear equations in its columns."""

    @property
    def propositionaliser_(self) -> object: ...

    def build_equations(self) -> LinearEquations: ...


@runtime_checkable
class _HasEquations(Protocol, metaclass=DelegationAwareMeta):
    def build_equations(self) -> LinearEquations: ...


def has_equations(model: object) -> TypeIs[EquationModel]:
    """Return whether `model` is a linear or logistic regression, or a pipeline that ends in one."""
    return isinstance(model, _HasEquations)


def list_factors(encoder: MatrixEncoder, offsets: np.ndarray) -> list[NumericFactor]:
    """Return a factor for each numeric column of `encoder`."""
    attributes = [encoder.attributes[j] for j in encoder.numeric_indices]
    return list(
        map(NumericFactor, attributes, offsets.tolist(), encoder.mean.tolist(), strict=True)
    )


def list_terms(encoder: MatrixEncoder, offsets: np.ndarray) -> list[EquationTerm]:
    """Return a term for each matrix column of `encoder`."""
    terms: list[EquationTerm] = [(factor,) for factor in list_factors(encoder, offsets)]
    for j, code in encoder.indicators.tolist():
        attribute = encoder.attributes[j]
        op, values = ("missing", ()) if code < 0 else ("=", (attribute.decode(code),))
        terms.append(Test(attribute.name, op, values))
    return terms
