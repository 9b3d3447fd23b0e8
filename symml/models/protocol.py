"""The interfaces through which commands, reviews and experiments use a model.

Models and fitted estimators meet these protocols structurally, without inheritance. Test for one
with `isinstance` or a `match` class pattern. Importing this module imports no model.
"""

from collections.abc import Iterator, Mapping, Sequence
from inspect import getattr_static
from types import FunctionType
from typing import TYPE_CHECKING, Protocol, get_protocol_members, runtime_checkable

lazy import networkx as nx
lazy import numpy as np

lazy from symml.data.dataset import Dataset, Labels
lazy from symml.engine.limits import Limits
lazy from symml.files import PathLike
lazy from symml.logic.classifiers import Condition
lazy from symml.logic.distributions import ProbabilityBlock
lazy from symml.logic.program import Program
lazy from symml.logic.schema import Attribute
lazy from symml.logic.terms import Constant
lazy from symml.models.associations.collections import AssociationRules, Itemsets
lazy from symml.models.decisions import Decisions
lazy from symml.models.probabilistic import QueryResult, VariableFamily

if TYPE_CHECKING:
    from abc import ABCMeta as ProtocolMeta
else:
    ProtocolMeta = type(Protocol)

_MISSING = object()


class DelegationAwareMeta(ProtocolMeta):
    """Makes `isinstance` agree with attribute access for members that are delegated or optional.

    The standard check looks every member up statically. That is wrong for a pipeline or a search,
    whose members depend on the estimator inside it, and for a property that returns a method or
    raises `AttributeError`. Other properties are not evaluated, as that may be expensive.
    """

    def __instancecheck__(cls, instance: object) -> bool:
        is_delegating = hasattr(type(instance), "__getattr__")
        for name in sorted(get_protocol_members(cls)):
            if is_delegating or isinstance(getattr_static(cls, name, None), FunctionType):
                if not hasattr(instance, name):
                    return False
            elif getattr_static(instance, name, _MISSING) is _MISSING:
                return False
        return True


# Capabilities


@runtime_checkable
class Model(Protocol, metaclass=DelegationAwareMeta):
    """The result of `load`: a knowledge base, a model in the language, or an estimator."""

    def save(self, path: PathLike) -> None: ...


@runtime_checkable
class Predictor(Protocol, metaclass=DelegationAwareMeta):
    """Predicts a class, a number or a cluster for each row."""

    def predict(self, X: Dataset, /) -> np.ndarray: ...


@runtime_checkable
class SupportsProba(Protocol, metaclass=DelegationAwareMeta):
    """Returns each row's class probabilities, unless `is_regressor` is true of it."""

    def predict_proba(self, X: Dataset, /) -> np.ndarray: ...


@runtime_checkable
class SupportsDecide(Protocol, metaclass=DelegationAwareMeta):
    """Returns each row's prediction together with its rule and confidence."""

    def decide(self, X: Dataset, /) -> Decisions: ...


@runtime_checkable
class SupportsExplain(Protocol, metaclass=DelegationAwareMeta):
    """Returns a line of text that explains each row's prediction."""

    def explain(self, X: Dataset, /) -> list[str]: ...


@runtime_checkable
class SupportsScores(Protocol, metaclass=DelegationAwareMeta):
    """Evaluates itself on unlabelled data, and returns the measures by name."""

    def scores(self, X: Dataset, /) -> Mapping[str, float]: ...


@runtime_checkable
class DatasetReader(Protocol, metaclass=DelegationAwareMeta):
    """Reads its input from files itself: sequences, transactions or relational examples."""

    def read_data(
        self, paths: Sequence[PathLike], target: str | None = None, labelled: bool = True
    ) -> tuple[Dataset, Labels | None]: ...


@runtime_checkable
class HasSchema(Protocol, metaclass=DelegationAwareMeta):
    """Takes the columns in `schema_`, of which the input must have `required_names_`."""

    @property
    def schema_(self) -> tuple[Attribute, ...]: ...

    @property
    def required_names_(self) -> set[str]: ...


@runtime_checkable
class HasTarget(Protocol, metaclass=DelegationAwareMeta):
    """Predicts the column `target_`."""

    @property
    def target_(self) -> Attribute: ...


@runtime_checkable
class HasTask(Protocol, metaclass=DelegationAwareMeta):
    """States whether it predicts a number."""

    @property
    def regression(self) -> bool: ...


@runtime_checkable
class HasClasses(Protocol, metaclass=DelegationAwareMeta):
    """Lists the labels that it predicts."""

    @property
    def classes_(self) -> np.ndarray: ...


class DecisionRule(Protocol):
    """A named rule that predicts `label`, with the class counts of the rows that it decided."""

    @property
    def name(self) -> str: ...

    @property
    def label(self) -> Constant: ...

    @property
    def conditions(self) -> Sequence[Condition]: ...

    @property
    def counts(self) -> tuple[tuple[Constant, float], ...]: ...


@runtime_checkable
class HasRules(Protocol, metaclass=DelegationAwareMeta):
    """Has rules. Test for `AssociationModel` first: its `rules_` are not decision rules."""

    @property
    def rules_(self) -> Sequence[DecisionRule]: ...


@runtime_checkable
class HasProgram(Protocol, metaclass=DelegationAwareMeta):
    """Consists of statements in the language: a knowledge base, or association rules."""

    @property
    def program(self) -> Program: ...


@runtime_checkable
class HasModel(Protocol, metaclass=DelegationAwareMeta):
    """An estimator whose result is a model in the language."""

    @property
    def model_(self) -> Model: ...


@runtime_checkable
class Fittable(Protocol, metaclass=DelegationAwareMeta):
    """One of symml's estimators, fitted or not."""

    @property
    def is_fitted(self) -> bool: ...

    def _check_is_fitted(self) -> None: ...


# Types of model


@runtime_checkable
class RuleSetModel(
    Model, Predictor, SupportsProba, SupportsDecide, SupportsExplain, HasTask, HasClasses,
    HasRules, HasProgram, Protocol,
):  # fmt: skip
    """A knowledge base whose `rules_` carry evidence: a classifier, a theory or a scorecard."""

    limits: Limits

    @property
    def stale(self) -> bool:
        """Whether the rules were edited after their evidence was counted."""


@runtime_checkable
class RuleModel(RuleSetModel, Protocol):
    """A model in which one of `rules_` decides each row: a classifier or a theory."""

    def get_rule_indices(self, X: Dataset, /) -> np.ndarray:
        """Return the index in `rules_` of the rule that decides each row."""


@runtime_checkable
class ProbabilisticModel(Model, Protocol):
    """A block of probability tables: a Bayesian network, naive Bayes or an HMM."""

    kind: str
    name: str
    source: Program | None
    QUERY_HELP: str

    @property
    def block(self) -> ProbabilityBlock: ...

    @property
    def graph(self) -> nx.DiGraph: ...

    @property
    def completion_words(self) -> list[str]: ...

    def run_query(self, text: str) -> QueryResult: ...

    def iter_families(self) -> Iterator[VariableFamily]: ...

    def format_tables(self) -> list[tuple[str, list[str], list[list[object]]]]: ...


@runtime_checkable
class AssociationModel(Model, Protocol):
    """Frequent itemsets and association rules."""

    @property
    def itemsets_(self) -> Itemsets: ...

    @property
    def rules_(self) -> AssociationRules: ...


@runtime_checkable
class Clustering(Model, Predictor, SupportsDecide, SupportsScores, Protocol):
    """A fitted clusterer, or a pipeline that ends in one."""

    @property
    def n_clusters_(self) -> int: ...

    @property
    def labels_(self) -> np.ndarray: ...


def get_model(model: Model) -> Model:
    """Return an estimator's `model_` if it has one, and otherwise `model` itself.

    Raises `ModelError` if `model` is an estimator that is not fitted.
    """
    if isinstance(model, Fittable):
        model._check_is_fitted()
    return model.model_ if isinstance(model, HasModel) else model


def get_schema(model: object) -> tuple[Attribute, ...]:
    """Return the columns that `model` takes, which are none if its input is not a table."""
    return model.schema_ if isinstance(model, HasSchema) else ()


def get_required_attributes(model: object) -> list[Attribute]:
    """Return the attributes on which the predictions of `model` depend, in schema order."""
    if not isinstance(model, HasSchema):
        return []
    required_names = model.required_names_
    return [attribute for attribute in model.schema_ if attribute.name in required_names]


def is_regressor(model: object) -> bool:
    """Return whether `model`, fitted or not, states that it predicts a number."""
    return isinstance(model, HasTask) and model.regression
