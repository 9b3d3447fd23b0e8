"""scikit-learn's estimator interface and metadata routing, without a dependency on it."""

import inspect
from collections.abc import Mapping
from typing import Any, Protocol, Self, runtime_checkable

lazy from sklearn import get_config
lazy from sklearn.utils import Tags
lazy from sklearn.utils.metadata_routing import MetadataRequest

from symml.errors import ModelError

SKLEARN_ATTRIBUTES = ("_metadata_request", "_sklearn_output_config")
"""The attributes of routing and `set_output`, under the names that `sklearn.base.clone` copies."""

ROUTED_METHODS = ("fit", "partial_fit", "score")
METADATA_NAMES = ("sample_weight", "groups", "classes")

type MetadataAlias = bool | str | None
"""Whether metadata is requested, or the name under which it is."""


@runtime_checkable
class SklearnEstimator(Protocol):
    """A subclass of scikit-learn's `BaseEstimator`. None of symml's estimators is one."""

    def fit(self, *args: Any, **kwargs: Any) -> Self: ...

    def get_params(self, deep: bool = True) -> dict[str, object]: ...

    def __sklearn_clone__(self) -> Self: ...

    def __sklearn_tags__(self) -> Tags: ...


def build_metadata_request(estimator_class: type) -> MetadataRequest:
    """Return the default requests, in which passing metadata that was not requested is an error."""
    request = MetadataRequest(owner=estimator_class.__name__)
    for method in ROUTED_METHODS:
        _set_aliases(request, method, dict.fromkeys(_get_metadata_names(estimator_class, method)))
    return request


def add_metadata_requests(
    request: MetadataRequest,
    estimator_class: type,
    method: str,
    aliases: Mapping[str, MetadataAlias],
) -> None:
    """Add `aliases` to `request`, for the parameters of `method` that they name."""
    if not get_config()["enable_metadata_routing"]:
        hint = "call sklearn.set_config(enable_metadata_routing=True) first"
        raise ModelError(f"set_{method}_request needs metadata routing", fix=hint)
    for name in aliases:
        if name not in _get_metadata_names(estimator_class, method):
            raise TypeError(f"{estimator_class.__name__}.{method} has no parameter {name}")
    _set_aliases(request, method, aliases)


def _set_aliases(
    request: MetadataRequest, method: str, aliases: Mapping[str, MetadataAlias]
) -> None:
    for name, alias in aliases.items():
        getattr(request, method).add_request(param=name, alias=alias)


def _get_metadata_names(estimator_class: type, method: str) -> list[str]:
    function = getattr(estimator_class, method, None)
    parameters = inspect.signature(function).parameters if function else {}
    return [name for name in METADATA_NAMES if name in parameters]
