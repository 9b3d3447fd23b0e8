"""The base class of all estimators: parameter handling and the schema of the training data.

The conventions are scikit-learn's, which is imported only if the caller is already using it.
"""

import inspect
import sys
from collections.abc import Callable, Collection, Iterable
from copy import deepcopy
from functools import cache, cached_property
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
lazy from sklearn.utils import InputTags, Tags, TargetTags
lazy from sklearn.utils.metadata_routing import MetadataRequest

from symml.data.dataset import Dataset, Labels
from symml.data.frames import as_table
from symml.data.input_encoder import InputEncoder
from symml.data.observations import are_observations
from symml.data.table import Table
from symml.errors import ModelError, suggest_name
from symml.files import PathLike
from symml.learners.base.scikit_learn import (
    SKLEARN_ATTRIBUTES,
    MetadataAlias,
    add_metadata_requests,
    build_metadata_request,
)
from symml.learners.serialization.redaction import (
    TestedValues,
    collect_all_values,
    collect_encoded_values,
)
from symml.logic.schema import Attribute
from symml.models.block_model import extract_observations
from symml.models.classifier import is_first_order
from symml.models.protocol import get_required_attributes
from symml.preparation.relational.propositionaliser import Propositionaliser
from symml.preparation.row_counters import find_row_counters
from symml.progress import log_note
lazy from symml.learners.serialization.archive import save_estimator
lazy from symml.review.notebook import html

CONFIGURATION_ATTRIBUTES = (*SKLEARN_ATTRIBUTES, "_is_resampled", "_accepts_any_classes")
"""State that `clone` copies and `save` omits."""

type ObjectState = dict[str, object]
"""An object's attributes, by name."""


class UnknownParameterError(ModelError, TypeError):
    """An estimator was given a parameter name that its constructor does not have."""


class Estimator:
    """Base class of all learners, transformers and meta-estimators.

    A subclass's `__init__` stores its parameters unchanged, and `fit` validates them. The names of
    fitted attributes end in `_`.

    Attributes
    ----------
    schema_ : tuple of Attribute
        Every column of the training data.
    required_names_ : set of str
        The names of the columns that the model uses. The others are identifiers, or are listed in
        `exclude`.
    propositionaliser_ : Propositionaliser or None
        Converts first-order observations to columns. None if the training data was a table.
    """

    accepts_groups: ClassVar[bool] = False  # `fit` splits the rows, so it takes `groups`
    is_target_optional: ClassVar[bool] = False  # a supervised estimator that also fits without `y`
    needs_boosting_resampling: ClassVar[bool] = False  # boosting passes a sample, not weights

    # scikit-learn requires `predict` to leave `__dict__` unchanged, so the cache has a slot.
    __slots__ = ("__dict__", "__weakref__", "_prediction_cache")
    _prediction_cache: dict[str, Any]

    schema_: tuple[Attribute, ...]
    required_names_: set[str]
    exclude: Collection[str] = ()
    _is_resampled = False  # a member of bagging or boosting, which may overfit its sample
    propositionaliser_: Propositionaliser | None = None

    def __new__(cls, *_: object, **parameters: object) -> Self:
        cls._validate_parameter_names(parameters)
        estimator = super().__new__(cls)
        estimator._prediction_cache = {}
        return estimator

    @classmethod
    @cache
    def get_default_parameters(cls) -> dict[str, object]:
        """Return the default value of each constructor parameter, in signature order."""
        _, *parameters = inspect.signature(cls.__init__).parameters.values()
        return {
            parameter.name: parameter.default
            for parameter in parameters
            if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        }

    @classmethod
    def from_parameters(cls, **parameters: object) -> Self:
        """Return the estimator that a SPEC with these keyword arguments describes."""
        return cls().set_params(**parameters)

    @classmethod
    def _validate_parameter_names(cls, names: Iterable[str]) -> None:
        valid_names = cls.get_default_parameters()
        for name in names:
            if name not in valid_names:
                hint = f"its parameters are {', '.join(valid_names) or 'none'}"
                if suggestion := suggest_name(name, valid_names):
                    hint = f"{suggestion} {hint}"
                raise UnknownParameterError(f"{cls.__name__} has no parameter {name}", fix=hint)

    def fit(self, X: Dataset, y: Labels | None = None) -> Self:
        """Fit the estimator, discarding any previous fit.

        Parameters
        ----------
        X : Dataset
            The training data: a table, a data frame, an array, a list of rows, a dict of columns or
            first-order observations.
        y : array-like of shape (row_count,) or str, default=None
            The labels, or the name of the column of `X` that holds them, if the estimator uses
            labels.

        Returns
        -------
        self
            The fitted estimator.
        """
        raise NotImplementedError

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the constructor parameters.

        Parameters
        ----------
        deep : bool, default=True
            Whether to include the parameters of nested estimators, as `estimator__max_depth`.

        Returns
        -------
        dict
            The value of each parameter, by name.
        """
        params = {name: getattr(self, name) for name in self.get_default_parameters()}
        if not deep:
            return params
        for name, value in list(params.items()):
            if isinstance(value, Estimator):
                params |= {
                    f"{name}__{key}": nested_value
                    for key, nested_value in value.get_params().items()
                }
        return params

    def set_params(self, **params: object) -> Self:
        """Set constructor parameters. They take effect at the next `fit`.

        Parameters
        ----------
        **params
            The new values, by name. `estimator__max_depth` names a parameter of a nested estimator.

        Returns
        -------
        self
            This estimator.

        Raises
        ------
        ModelError
            If a name is not a parameter.
        """
        self._validate_parameter_names(key.partition("__")[0] for key in params)
        for key, value in sorted(params.items()):
            name, _, nested_key = key.partition("__")
            if nested_key:
                getattr(self, name).set_params(**{nested_key: value})
            else:
                setattr(self, name, value)
        return self

    def clone(self) -> Self:
        """Return an unfitted copy with the same parameters.

        Returns
        -------
        Estimator
            A new instance of the same class. Nested estimators are cloned too.
        """
        cloned = type(self)(
            **{name: _clone_parameter(value) for name, value in self.get_params(deep=False).items()}
        )
        for name in vars(self).keys() & CONFIGURATION_ATTRIBUTES:
            setattr(cloned, name, vars(self)[name])
        return cloned

    def save(self, path: PathLike) -> None:
        """Write the fitted model to one `.npz` file of arrays and JSON, which `symml.load` reads.

        Parameters
        ----------
        path : str or path-like
            The output file. No extension is appended.

        Raises
        ------
        ModelError
            If the estimator is not fitted, or holds an object that cannot be stored.
        """
        self._check_is_fitted()
        save_estimator(self, path)

    def has_valid_state(self) -> bool:
        """Return whether the fitted attributes that were loaded from a file are consistent."""
        return True

    def _collect_tested_values(self) -> TestedValues:
        """Return the categories on which predictions depend. `save` redacts all others."""
        if encoder := vars(self).get("encoder_"):
            return collect_encoded_values(encoder)
        return collect_all_values(get_required_attributes(self))

    def _redact_state(self, state: ObjectState, tested_values: TestedValues) -> ObjectState:
        """Return the fields of `state` to save.

        A subclass that stores categories outside `Attribute` objects overrides this, to remove the
        categories that are not in `tested_values`.
        """
        return {
            name: value for name, value in state.items() if name not in CONFIGURATION_ATTRIBUTES
        }

    def _get_private_names(self, tested_values: TestedValues) -> list[str]:
        """Return the names of untested columns with training values, for `save` to redact."""
        return []

    def __repr__(self) -> str:
        defaults = self.get_default_parameters()
        value_reprs = {name: repr(value) for name, value in self.get_params(deep=False).items()}
        non_default_arguments = [
            f"{name}={value_repr}"
            for name, value_repr in value_reprs.items()
            if value_repr != repr(defaults[name])
        ]
        return f"{type(self).__name__}({', '.join(non_default_arguments)})"

    def __getstate__(self) -> ObjectState:
        return drop_cached_properties(type(self), vars(self))

    def _repr_html_(self) -> str:
        return html(self)

    @property
    def is_fitted(self) -> bool:
        """Whether `fit` has completed."""
        return "schema_" in vars(self)

    @property
    def regression(self) -> bool:
        """Whether the estimator predicts a numeric target."""
        return False

    @property
    def n_features_in_(self) -> int:
        """The number of columns in the training data."""
        return len(self.schema_)

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The headers of the columns in the training data."""
        return np.array([attribute.column for attribute in self.schema_], dtype=object)

    @property
    def required_attributes_(self) -> tuple[Attribute, ...]:
        """The attributes of `schema_` that the model uses, in training order."""
        return tuple(
            attribute for attribute in self.schema_ if attribute.name in self.required_names_
        )

    def _reset(self) -> None:
        """Delete every fitted attribute, and what was cached for prediction."""
        self._prediction_cache.clear()
        for name in [name for name in vars(self) if name.endswith("_") and name[0] != "_"]:
            delattr(self, name)

    def _fit_schema(self, X: Dataset, y: Labels | None = None) -> Table:
        """Reset the estimator, set `schema_` from `X`, and return the columns to train on."""
        self._reset()
        if is_first_order(X := extract_observations(X)):
            self.propositionaliser_ = Propositionaliser().fit(X, y)
            X = self.propositionaliser_.transform(X)
        table = as_table(X)
        excluded_columns = () if self.exclude is None else self.exclude
        if np.isscalar(excluded_columns):
            excluded_columns = [str(excluded_columns)]
        excluded_indices = {table.get_column_index(str(column)) for column in excluded_columns}
        selected_indices = [j for j in range(table.shape[1]) if j not in excluded_indices]
        self.schema_ = table.attributes
        if excluded_indices:
            table = table.select_columns(selected_indices)
        table = _drop_row_counters(table)
        self.required_names_ = {attribute.name for attribute in table.attributes}
        return table

    def _validate_input(self, X: Dataset) -> Table:
        """Return `X` as a table of `required_attributes_`. Unseen categories get higher codes."""
        self._check_is_fitted()
        X = extract_observations(X)
        if self.propositionaliser_ and are_observations(X):
            X = self.propositionaliser_.transform(X)
        if self._get_cached(self._build_input_encoder).schema is not self.schema_:
            self._prediction_cache.clear()  # `partial_fit` has added categories
        return self._get_cached(self._build_input_encoder).encode(X)

    def _get_cached[T](self, build_method: Callable[[], T]) -> T:
        """Return the result of `build_method`, which is called once after each fit."""
        if (name := build_method.__name__) not in self._prediction_cache:
            self._prediction_cache[name] = build_method()
        return self._prediction_cache[name]

    def _build_input_encoder(self) -> InputEncoder:
        used_names = self._find_used_names()
        return InputEncoder(self.schema_, self.required_names_, used_names, type(self).__name__)

    def _find_used_names(self) -> Collection[str]:
        """Return the names in `required_names_` on which predictions may depend."""
        return self.required_names_

    def _check_is_fitted(self) -> None:
        """Raise ModelError if not fitted. With scikit-learn loaded, it is a NotFittedError too."""
        if self.is_fitted:
            return
        base_classes: tuple[type, ...] = (ModelError,)
        if sklearn_exceptions := sys.modules.get("sklearn.exceptions"):
            base_classes += (sklearn_exceptions.NotFittedError,)
        # A class created at run time cannot be pickled, so a worker process returns a ModelError.
        namespace = {"__reduce__": lambda error: (ModelError, error.args)}
        error_class = type("NotFittedError", base_classes, namespace)
        raise error_class(f"this {type(self).__name__} is not fitted yet: call fit first")

    def _validate_numeric_parameter(
        self,
        name: str,
        minimum: float,
        maximum: float = np.inf,
        integer: bool = False,
        allow_none: bool = False,
    ) -> None:
        """Raise ModelError unless parameter `name` is a number in [`minimum`, `maximum`]."""
        value = getattr(self, name)
        if allow_none and value is None:
            return
        number_type = Integral if integer else Real
        if isinstance(value, number_type) and minimum <= float(value) <= maximum:
            return
        expected_type = "an integer" if integer else "a number"
        upper_bound = "inf)" if maximum == np.inf else f"{maximum:g}]"
        raise ModelError(
            f"{name} must be {expected_type} in [{minimum:g}, {upper_bound}, got {value!r}"
        )

    def _validate_choice_parameter(self, name: str, choices: Collection[object]) -> None:
        """Raise ModelError unless parameter `name` is one of `choices`."""
        if (value := getattr(self, name)) not in list(choices):
            allowed_values = ", ".join(map(str, choices))
            raise ModelError(f"{name} must be one of {{{allowed_values}}}, got {value!r}")

    def get_metadata_routing(self) -> MetadataRequest:
        """Return the metadata, such as `sample_weight`, that scikit-learn should route here."""
        request = vars(self).get("_metadata_request")
        return build_metadata_request(type(self)) if request is None else deepcopy(request)

    def set_fit_request(self, **requests: MetadataAlias) -> Self:
        """Request metadata for `fit`, as in `set_fit_request(sample_weight=True)`."""
        return self._set_metadata_requests("fit", requests)

    def set_partial_fit_request(self, **requests: MetadataAlias) -> Self:
        """Request metadata for `partial_fit`."""
        return self._set_metadata_requests("partial_fit", requests)

    def set_score_request(self, **requests: MetadataAlias) -> Self:
        """Request metadata for `score`."""
        return self._set_metadata_requests("score", requests)

    def _set_metadata_requests(self, method: str, requests: dict[str, MetadataAlias]) -> Self:
        routing = self.get_metadata_routing()
        add_metadata_requests(routing, type(self), method, requests)
        self._metadata_request = routing
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return self.is_fitted

    def __sklearn_tags__(self) -> Tags:
        inputs = InputTags(allow_nan=True, string=True)
        return Tags(estimator_type=None, target_tags=TargetTags(required=False), input_tags=inputs)


def drop_cached_properties(object_class: type, state: ObjectState) -> ObjectState:
    """Return `state` without the values of the cached properties of `object_class`."""
    return {
        name: value
        for name, value in state.items()
        if not isinstance(getattr(object_class, name, None), cached_property)
    }


def _clone_parameter(value: object) -> object:
    if type(value) is list or type(value) is tuple:
        return type(value)(_clone_parameter(item) for item in value)
    return value.clone() if isinstance(value, Estimator) else deepcopy(value)


def _drop_row_counters(table: Table) -> Table:
    """Return `table` without the columns that only number its rows, and log a note for each."""
    counter_indices = find_row_counters(table)
    for attribute in (table.attributes[index] for index in counter_indices):
        hint = f"to learn from it, start a pipeline with derive(x = {attribute.name} / 2)"
        log_note(f"leaving out {attribute.column}, which only numbers the rows; {hint}")
    selected_indices = [index for index in range(table.shape[1]) if index not in counter_indices]
    return table.select_columns(selected_indices) if counter_indices else table
