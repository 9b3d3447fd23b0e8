"""Base classes of the learners whose model is a rule classifier in the symml language."""

from collections.abc import Collection, Sequence
from functools import cached_property
from typing import cast

import numpy as np

from symml.data.dataset import Dataset, Labels
from symml.data.table import Table
from symml.data.targets import Target
from symml.errors import DataError
from symml.files import PathLike
from symml.learners.base.supervised import BaseClassifier, SupervisedEstimator, are_valid_codes
from symml.learners.pinned_rules import collect_tested_names
from symml.learners.serialization.redaction import TestedValues, collect_all_values
from symml.logic.classifiers import OTHERWISE, Condition, Rule
from symml.logic.program import Statement
from symml.logic.schema import NUMBER, Attribute
from symml.models.block_model import BlockModel
from symml.models.classifier import Classifier
from symml.models.decisions import Decisions
from symml.models.labels import attach_rule_counts, count_by_group, to_constant
from symml.models.protocol import SupportsExplain
from symml.models.rule_matching import find_first_match
from symml.models.schema import find_required_attributes
from symml.models.single_row import RowMatcher
from symml.preparation.feature_scores import is_sparse_integer_target
lazy from symml.learners.transformers.derived_features import Derive


class RuleLearner[M: BlockModel = Classifier](SupervisedEstimator):
    """A learner whose `model_` is a knowledge base that makes the same predictions."""

    background_: Sequence[Statement] = ()
    # Attributes that `background_` defines and the rules test.
    derived_attributes_: tuple[Attribute, ...] = ()
    _accepts_any_classes = False  # the caller has established that the labels are classes

    def _build_target_attribute(self, y: Labels | None, labels: np.ndarray) -> Attribute:
        may_be_continuous = not (
            self.regression or self._accepts_any_classes or _has_categorical_type(y)
        )
        if may_be_continuous and is_sparse_integer_target(labels):
            message = f"{type(self).__name__} predicts classes, but y looks like a numeric target"
            fix = "use DecisionTreeRegressor or, if the values are classes, pass them as text"
            raise DataError(message, fix=fix)
        return super()._build_target_attribute(y, labels)

    def _fit_schema(self, X: Dataset, y: Labels | None = None) -> Table:
        table = super()._fit_schema(X, y)
        attributes = {attribute.name: attribute for attribute in table.detect_flags()}
        self.schema_ = tuple(attributes.get(item.name, item) for item in self.schema_)
        return table

    @property
    def _tests_only_columns(self) -> bool:
        """Whether no pinned rule or derived feature stands between the input and the rules."""
        return True

    def _find_used_names(self) -> Collection[str]:
        if self._tests_only_columns:
            return collect_tested_names(self._get_ordered_rules())
        return self.required_names_

    def _get_ordered_rules(self) -> Sequence[Rule]:
        """Return the rules of the model in order, with their counts."""
        raise NotImplementedError

    @cached_property
    def model_(self) -> M:
        """The knowledge base that `save` writes."""
        self._check_is_fitted()
        rules = self._get_ordered_rules()
        schema, background = self.schema_ + self.derived_attributes_, self.background_
        if transformer := self.propositionaliser_:
            tested_names = collect_tested_names(rules)
            schema = tuple(
                attribute
                for attribute in schema
                if attribute.name in tested_names or attribute.name not in transformer.columns_
            )
            background = transformer.build_clauses(tested_names)
        return self._build_model(schema, background)

    def _build_model(self, schema: Sequence[Attribute], background: Sequence[Statement]) -> M:
        rules = self._get_ordered_rules()
        return cast("M", Classifier.from_rules(rules, schema, self.target_, background))

    def _collect_tested_values(self) -> TestedValues:
        return collect_all_values(
            find_required_attributes(self.model_.block, self.model_.program).values()
        )

    def decide(self, X: Dataset) -> Decisions:
        """Predict each row, and report the deciding rule.

        Parameters
        ----------
        X : table-like or observations
            The input rows.

        Returns
        -------
        Decisions
            Each row's prediction, its deciding rule, and that rule's training precision.
        """
        return self.model_.decide(X)

    def explain(self, X: Dataset) -> list[str]:
        """Explain the prediction for each row.

        Parameters
        ----------
        X : table-like or observations
            The input rows.

        Returns
        -------
        list of str
            The text of each row's deciding rule.
        """
        return cast("SupportsExplain", self.model_).explain(X)

    def save(self, path: PathLike) -> None:
        """Save the model as a `.kb` file.

        Parameters
        ----------
        path : str or path-like
            The output file.
        """
        self.model_.save(path)

    def __str__(self) -> str:
        return "\n".join(map(str, self.model_.rules_)) if self.is_fitted else repr(self)


class KnowledgeLearner[M: BlockModel = Classifier](RuleLearner[M]):
    """A rule learner that can test the predicates of a user's clauses as if they were columns."""

    feature_deriver_: Derive | None = None

    @property
    def _pinned_rules(self) -> Sequence[Rule]:
        raise NotImplementedError

    @property
    def _tests_only_columns(self) -> bool:
        return not (self.feature_deriver_ or self._pinned_rules)

    def _fit_feature_deriver(self, knowledge: PathLike | None, table: Table) -> None:
        if knowledge:
            self.feature_deriver_ = Derive(str(knowledge)).fit(table)

    def _add_derived_features(self, table: Table) -> Table:
        return self.feature_deriver_.transform_table(table) if self.feature_deriver_ else table

    def _declare_derived_features(self, tested_names: set[str]) -> None:
        """Record the derived attributes among `tested_names`, and the clauses that define them."""
        if deriver := self.feature_deriver_:
            self.derived_attributes_ = tuple(
                attribute
                for attribute in deriver.derived_arities_
                if attribute.name in tested_names
            )
            statements = deriver.build_statements(tested_names)
            self.background_ = list(dict.fromkeys([*self.background_, *statements]))


class ListLearner(RuleLearner, BaseClassifier):
    """A learner of an ordered rule list. A subclass's `_fit` ends by calling `_adopt`."""

    rules_: list[Rule]

    def has_valid_state(self) -> bool:
        shape = len(self.rules_), len(self.classes_)
        return self.counts_.shape == shape and are_valid_codes(self.labels_, *shape)

    def _adopt(
        self,
        rules: Sequence[tuple[Sequence[Condition], int]],
        default_class: int,
        table: Table,
        y: np.ndarray,
        weights: np.ndarray,
    ) -> None:
        """Store `rules`, which are (body, class code) pairs, with their training class counts."""
        self._set_rules_with_counts(
            self._build_named_rules(rules, default_class), table, y, weights
        )

    def _build_named_rules(
        self, rules: Sequence[tuple[Sequence[Condition], int]], default_class: int
    ) -> list[Rule]:
        class_constants = [to_constant(label) for label in self.classes_]
        named_rules = [
            Rule(f"r{number}", tuple(body), class_constants[class_code])
            for number, (body, class_code) in enumerate(rules, 1)
        ]
        return [*named_rules, Rule(OTHERWISE, (), class_constants[default_class])]

    def _set_rules_with_counts(
        self, rules: list[Rule], table: Table, y: np.ndarray, weights: np.ndarray
    ) -> None:
        class_constants = [to_constant(label) for label in self.classes_]
        self.labels_ = np.array([class_constants.index(rule.label) for rule in rules])
        self.counts_ = count_by_group(
            self._get_rule_indices(rules, table), y, (len(rules), len(class_constants)), weights
        )
        self.rules_ = attach_rule_counts(rules, class_constants, self.counts_)

    def _get_rule_indices(self, rules: Sequence[Rule], table: Table) -> np.ndarray:
        return find_first_match(rules, table)

    def _get_ordered_rules(self) -> Sequence[Rule]:
        return self.rules_

    def _build_row_matcher(self) -> RowMatcher:
        return RowMatcher(self.rules_, self.required_attributes_)

    def _match_rules(self, table: Table) -> np.ndarray:
        if len(table) == 1 and self._tests_only_columns:
            return self._get_cached(self._build_row_matcher).find_first_match(table)
        return self._get_rule_indices(self.rules_, table)

    def _predict_codes(self, table: Table) -> np.ndarray:
        return self.labels_[self._match_rules(table)]

    def _proba(self, table: Table) -> np.ndarray:
        rule_probabilities = compute_rule_probabilities(self.counts_, self.labels_)
        return rule_probabilities[self._match_rules(table)]


def _has_categorical_type(y: Labels | None) -> bool:
    """Return whether the declared type of `y` is categorical."""
    if isinstance(y, Target):
        return y.attribute.kind != NUMBER
    return str(getattr(y, "dtype", "")) == "category"


def compute_rule_probabilities(counts: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Normalise each row of `counts`. A rule with no counts has probability 1 for its label."""
    counts = counts.astype(float)
    unused_rule_indices = np.flatnonzero(~counts.any(axis=1))
    counts[unused_rule_indices, labels[unused_rule_indices]] = 1
    return counts / counts.sum(axis=1, keepdims=True)
