"""Support for `partial_fit`, which trains on one batch of rows at a time."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Protocol, Self, TypeIs

from symml.data.dataset import Dataset, Labels
from symml.learners.base.estimator import Estimator
from symml.logic.schema import Attribute


class IncrementalEstimator(Protocol):
    """An estimator, of symml or of scikit-learn, that learns from one batch at a time."""

    def partial_fit(self, X: Dataset, y: Labels, classes: Labels | None = None) -> Self: ...


def supports_partial_fit(estimator: object) -> TypeIs[IncrementalEstimator]:
    """Return whether `estimator` has `partial_fit`, which scikit-learn can hide by a parameter."""
    return hasattr(estimator, "partial_fit")


@contextmanager
def restore_state_on_error(estimator: Estimator) -> Iterator[None]:
    """Restore the attributes of `estimator` if the block raises.

    The copy is shallow, so the block must rebind attributes and never mutate them in place.
    """
    previous_state = dict(vars(estimator))
    try:
        yield
    except BaseException:
        estimator.__dict__ = previous_state
        raise


def merge_batch_schema(
    schema: Sequence[Attribute], batch_attributes: Iterable[Attribute]
) -> tuple[Attribute, ...]:
    """Return `schema` updated with `batch_attributes`, which may have new categories."""
    updated_by_name = {attribute.name: attribute for attribute in batch_attributes}
    return tuple(updated_by_name.get(attribute.name, attribute) for attribute in schema)
