"""The model families of the language, and how each is found in a program.

To add a family, write its model class, with `family_name` set, and add a record to `FAMILIES`.
A model's module is imported only when a program contains that model.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Protocol, runtime_checkable

from symml.logic.classifiers import ClassifierBlock
from symml.logic.distributions import HMM, NAIVE_BAYES, NETWORK, ProbabilityBlock
from symml.logic.program import Program
from symml.models.directives import get_directive_value, get_target_predicate
from symml.models.protocol import Model
lazy from symml.models.associations.model import Associations
lazy from symml.models.bayesian_network.model import Network
lazy from symml.models.classifier import Classifier
lazy from symml.models.hmm.model import HiddenMarkovModel
lazy from symml.models.naive_bayes.model import NaiveBayesModel
lazy from symml.models.scorecard import ScorecardModel
lazy from symml.models.theory import RelationalClassifier, Theory


@dataclass(frozen=True, kw_only=True)
class ModelFamily:
    """The registration of one family of models."""

    name: str
    title: str  # the family's name in report text
    picture: str | None  # the module of `review.pictures` that draws it
    find_names: Callable[[Program], Iterable[str]]
    build_model: Callable[[Program, str], Model]  # takes a name that `find_names` returned


@runtime_checkable
class FamilyMember(Protocol):
    """A model in the language. `family_name` is the `name` of its `ModelFamily`."""

    @property
    def family_name(self) -> str: ...


def _find_rule_block_names(keyword: str, program: Program) -> list[str]:
    return [block.name for block in program.find(ClassifierBlock) if block.keyword == keyword]


def _build_classifier(program: Program, name: str) -> Classifier:
    if get_directive_value(program, "keys") is None or get_target_predicate(program):
        return Classifier(program, name=name)
    return RelationalClassifier(program, name=name)


def _find_theory_names(program: Program) -> list[str]:
    predicate = get_target_predicate(program)
    return [predicate[0]] if predicate else []


def _find_block_names(keyword: str, program: Program) -> list[str]:
    return [block.name for block in program.find(ProbabilityBlock) if block.kind == keyword]


def _find_association_names(program: Program) -> list[str]:
    return [] if get_directive_value(program, "baskets") is None else ["associations"]


FAMILIES = (  # if two families find the same name, the later one takes precedence
    ModelFamily(
        name="classifier",
        title="classifier",
        picture="tree",
        find_names=partial(_find_rule_block_names, "classifier"),
        build_model=_build_classifier,
    ),
    ModelFamily(
        name="scorecard",
        title="scorecard",
        picture="scorecard",
        find_names=partial(_find_rule_block_names, "scorecard"),
        build_model=lambda program, name: ScorecardModel(program, name=name),
    ),
    ModelFamily(
        name="theory",
        title="theory",
        picture=None,
        find_names=_find_theory_names,
        build_model=lambda program, _: Theory(program),
    ),
    ModelFamily(
        name=NETWORK,
        title="Bayesian network",
        picture="network",
        find_names=partial(_find_block_names, NETWORK),
        build_model=lambda program, name: Network.from_program(program, name),
    ),
    ModelFamily(
        name=NAIVE_BAYES,
        title="naive Bayes model",
        picture="network",
        find_names=partial(_find_block_names, NAIVE_BAYES),
        build_model=lambda program, name: NaiveBayesModel.from_program(program, name),
    ),
    ModelFamily(
        name=HMM,
        title="hidden Markov model",
        picture="hmm",
        find_names=partial(_find_block_names, HMM),
        build_model=lambda program, name: HiddenMarkovModel.from_program(program, name),
    ),
    ModelFamily(
        name="associations",
        title="set of association rules",
        picture=None,
        find_names=_find_association_names,
        build_model=lambda program, _: Associations.from_program(program),
    ),
)


def find_models(program: Program) -> dict[str, Callable[[], Model]]:
    """Return a function that builds each model in `program`, by the model's name."""
    return {
        name: partial(family.build_model, program, name)
        for family in FAMILIES
        for name in family.find_names(program)
    }


def get_family(model: object) -> ModelFamily | None:
    """Return the family of `model`, or None if it is not a model in the language."""
    if not isinstance(model, FamilyMember):
        return None
    return next(family for family in FAMILIES if family.name == model.family_name)
