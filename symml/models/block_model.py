"""The base class of the models that consist of one block of rules: classifiers and scorecards."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Self, cast

import numpy as np

from symml.data.dataset import is_examples
from symml.data.frames import as_table
from symml.data.inference.category_matching import find_confusable_categories
from symml.data.observations import are_observations, is_propositional, to_observations
from symml.data.table import Table
from symml.engine.knowledge_base import KnowledgeBase
from symml.engine.limits import Limits
from symml.errors import ModelError, Span, suggest_name
from symml.logic.blocks.checksum import compute_checksum, is_stale
from symml.logic.classifiers import ClassifierBlock, Evidence, Rule
from symml.logic.program import Observation, Program, Statement
from symml.logic.schema import BOOLEAN, NUMBER, Attribute
from symml.logic.terms import Constant
from symml.models.block_inputs import BlockInputs
from symml.models.decisions import Decisions
from symml.models.label_validation import compute_default_score
from symml.models.schema import build_model_program, find_required_attributes
lazy from symml.data.dataset import Dataset, Labels, SampleWeight
lazy from symml.data.relational.subgraph_extraction import extract_subgraphs

MAX_LISTED_CATEGORIES = 50
DEFAULT_LIMITS = Limits()


class BlockModel[B: ClassifierBlock](KnowledgeBase):
    """A knowledge base that predicts with `block`, whose keyword is `family_name`."""

    family_name: str
    block: B
    _cached_inputs: BlockInputs | None = None

    def __init__(
        self, program: Program, limits: Limits = DEFAULT_LIMITS, *, name: str | None = None
    ) -> None:
        super().__init__(program, limits)
        keyword = self.family_name
        blocks = {
            block.name: block for block in program.find(ClassifierBlock) if block.keyword == keyword
        }
        if name not in blocks and (name or len(blocks) != 1):
            cause = f"there is no {keyword} {name or ''}".strip()
            fix = suggest_name(name or "", blocks) or f"name one of: {', '.join(blocks)}"
            is_ambiguous = blocks and not name
            raise ModelError(f"there are several {keyword}s" if is_ambiguous else cause, fix=fix)
        self.block = cast("B", blocks[name or next(iter(blocks))])
        self._validate_labels()

    @classmethod
    def from_draft(cls, block: B, background: Sequence[Statement] = ()) -> Self:
        """Build a model from a learned block, and record its counts as training evidence.

        Models are shared, so only tested attributes with few categories list their categories.

        Parameters
        ----------
        block : ClassifierBlock
            The rules, and the input columns with all their categories.
        background : sequence of Statement, default=()
            Statements that the rules depend on.

        Returns
        -------
        Classifier or ScorecardModel
        """
        stripped_schema = tuple(
            replace(attribute, categories=(), is_flag=False) for attribute in block.attributes
        )
        stripped_block = replace(block, attributes=stripped_schema)
        tested_attributes = find_required_attributes(
            stripped_block, Program((*background, stripped_block))
        )
        attributes = tuple(
            _limit_categories(attribute, tested_attributes[attribute.name].categories)
            if attribute.name in tested_attributes
            else stripped
            for attribute, stripped in zip(block.attributes, stripped_schema, strict=True)
        )
        evidence = Evidence("training", compute_checksum(block.rules))
        block = replace(block, attributes=attributes, evidence=evidence)
        return cls(build_model_program(background, block))

    @property
    def rules_(self) -> tuple[Rule, ...]:
        return self.block.rules

    def _iter_labels(self) -> Iterable[tuple[Constant, Span | None]]:
        """Yield each label that the block can predict, with its location."""
        return ((rule.label, rule.span) for rule in self.block.rules)

    def _validate_labels(self) -> None:
        target_type = self.target_.kind
        for label, span in self._iter_labels():
            is_invalid_boolean = target_type == BOOLEAN and label not in ("true", "false")
            if is_invalid_boolean or (target_type == NUMBER and isinstance(label, str)):
                cause = f"{self.block.name} predicts a {target_type}, and {label} is not one"
                raise ModelError(cause, span, "correct the class, or make `predicts` a category")

    @cached_property
    def stale(self) -> bool:
        """Whether the rules were edited after their evidence was counted."""
        return is_stale(self.block)

    @property
    def target_(self) -> Attribute:
        return self.block.target or Attribute(self.block.name, "category")

    @property
    def regression(self) -> bool:
        return self.target_.kind == NUMBER

    @property
    def required_names_(self) -> set[str]:
        """The names of the attributes that the rules depend on, which the input must have."""
        return set(self._inputs.required_names)

    @property
    def schema_(self) -> tuple[Attribute, ...]:
        """The declared attributes in order, then any others that the rules depend on."""
        return self._inputs.schema

    @property
    def is_tabular(self) -> bool:
        """Whether every condition tests a column, so that no engine is needed."""
        return self._inputs.is_tabular

    @property
    def _inputs(self) -> BlockInputs:
        program, functions, inputs = self.program, self.registered_predicates, self._cached_inputs
        if inputs is None or inputs.program is not program or inputs.functions != functions:
            inputs = self._cached_inputs = BlockInputs(self.block, program, functions)
        return inputs

    def _convert_input(self, X: Dataset) -> Table | Sequence[Observation]:
        """Return `X` as a table if the rules can be applied to one, and else as observations."""
        X, inputs = extract_observations(X), self._inputs
        if are_observations(X) and not (is_propositional(X) and inputs.is_tabular):
            return X
        if inputs.is_tabular:
            return inputs.encoder.encode(X)
        return to_observations(as_table(X, inputs.schema, inputs.required_names))

    def predict(self, X: Dataset) -> np.ndarray:
        raise NotImplementedError

    def decide(self, X: Dataset) -> Decisions:
        raise NotImplementedError

    def explain(self, X: Dataset) -> list[str]:
        raise NotImplementedError

    def score(
        self, X: Dataset, y: Labels | None = None, sample_weight: SampleWeight | None = None
    ) -> float:
        """Return the accuracy, or R² for a numeric target.

        Parameters
        ----------
        X : table-like, Examples or sequence of observations
            The inputs.
        y : array-like of shape (n_samples,), optional
            The true labels. Optional if `X` includes them.
        sample_weight : array-like of shape (n_samples,), optional
            The weight of each row.

        Returns
        -------
        float
        """
        return compute_default_score(self, X, y, sample_weight)


def _limit_categories(attribute: Attribute, tested_categories: Sequence[str]) -> Attribute:
    """Return `attribute`, with a long unordered category list reduced to confusable categories."""
    if attribute.level_count or len(attribute.categories) <= MAX_LISTED_CATEGORIES:
        return attribute
    return replace(
        attribute,
        categories=find_confusable_categories(attribute.categories, set(tested_categories)),
    )


def extract_observations(X: Dataset) -> Dataset:
    """Convert `Examples` to observations that hold their own facts. Return other `X` unchanged."""
    if not is_examples(X):
        return X
    return extract_subgraphs(X)
