"""The classifier: a knowledge base whose ordered rules predict a class or a number."""

from collections.abc import Sequence
from functools import cached_property
from typing import TypeGuard

import numpy as np

from symml.data.observations import are_observations, is_propositional
from symml.data.table import Table
from symml.errors import ModelError
from symml.logic.classifiers import ClassifierBlock, Rule
from symml.logic.program import Observation, Statement
from symml.logic.schema import Attribute
from symml.models.block_model import BlockModel
from symml.models.decisions import Decisions
from symml.models.labels import factorize_labels, to_constant, to_label_array
from symml.models.protocol import DecisionRule, RuleModel
from symml.models.rule_matching import find_first_match
lazy from symml.data.dataset import Dataset


class Classifier(BlockModel[ClassifierBlock]):
    """A knowledge base whose ordered rules predict a class or a number.

    The first rule whose conditions hold decides a row. Use `Classifier.parse` or `symml.load` to
    create one from text; rule learners store one in `model_`.

    Parameters
    ----------
    program : Program
        Parsed statements that include at least one `classifier` block.
    limits : Limits, default=Limits()
        The resource limits for each query.
    name : str, optional
        The name of the block to use. Required if `program` has several.

    Attributes
    ----------
    rules_ : tuple of Rule
        The rules in order, with `otherwise` last.
    classes_ : ndarray of shape (n_classes,)
        The sorted class labels.
    schema_ : tuple of Attribute
        The input columns.
    target_ : Attribute
        The predicted column.
    stale : bool
        Whether the rules were edited after their evidence was counted.

    Raises
    ------
    ModelError
        If `name` does not identify one block, or a rule's label does not match the target's type.

    Examples
    --------
    >>> model = Classifier.parse("classifier play { windy: if wind > 20 then no. otherwise yes. }")
    >>> decisions = model.decide({"wind": [5, 30]})
    >>> decisions.prediction.tolist(), decisions.rule.tolist()
    (['yes', 'no'], ['otherwise', 'windy'])
    """

    family_name = "classifier"

    @classmethod
    def from_rules(
        cls,
        rules: Sequence[Rule],
        schema: Sequence[Attribute],
        target: Attribute,
        background: Sequence[Statement] = (),
    ) -> Classifier:
        """Build a classifier from learned rules.

        Models are shared, so only tested attributes with few categories list their categories.

        Parameters
        ----------
        rules : sequence of Rule
            The rules in order, with class counts from the training data.
        schema : sequence of Attribute
            The input columns.
        target : Attribute
            The predicted column.
        background : sequence of Statement, default=()
            Statements that the rules depend on.

        Returns
        -------
        Classifier
        """
        draft_block = ClassifierBlock(target.name, tuple(schema), tuple(rules), target)
        return cls.from_draft(draft_block, background)

    @property
    def rules_(self) -> tuple[Rule, ...]:
        """The rules in order, `otherwise` last."""
        return self.block.rules

    @cached_property
    def classes_(self) -> np.ndarray:
        """The sorted labels of all classes that a rule predicts or counts."""
        labels = [rule.label for rule in self.rules_]
        labels += [label for rule in self.rules_ for label, _ in rule.counts]
        return factorize_labels(to_label_array(labels, self.block.target))[0]

    def get_rule_indices(self, X: Dataset) -> np.ndarray:
        """Find the rule that decides each row.

        Parameters
        ----------
        X : table-like, Examples or sequence of observations
            The inputs.

        Returns
        -------
        ndarray of shape (n_samples,)
            Indices into `rules_`.
        """
        inputs = self._convert_input(X)
        if not isinstance(inputs, Table):
            return self._prove_rule_indices(inputs)
        if len(inputs) == 1:
            return self._inputs.row_matcher.find_first_match(inputs)
        return find_first_match(self.rules_, inputs)

    def _prove_rule_indices(self, observations: Sequence[Observation]) -> np.ndarray:
        index_by_name = {rule.name: rule_index for rule_index, rule in enumerate(self.rules_)}
        classifications = self.classify(observations, self.block.name)
        return np.array(
            [index_by_name[rule_name] for _, rule_name in classifications], dtype=np.intp
        )

    def decide(self, X: Dataset) -> Decisions:
        """Predict each row, and report the deciding rule.

        Parameters
        ----------
        X : table-like, Examples or sequence of observations
            The inputs.

        Returns
        -------
        Decisions
            The confidence is the rule's precision on its evidence, or NaN if it has no counts.
        """
        rule_indices = self.get_rule_indices(X)
        return Decisions(
            self._rule_labels[rule_indices],
            self._rule_names[rule_indices],
            self._rule_precisions[rule_indices],
        )

    def predict(self, X: Dataset) -> np.ndarray:
        """Predict the class or value of each row.

        Parameters
        ----------
        X : table-like, Examples or sequence of observations
            The inputs.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return self._rule_labels[self.get_rule_indices(X)]

    def predict_proba(self, X: Dataset) -> np.ndarray:
        """Return the class frequencies in the evidence of the rule that decides each row.

        Parameters
        ----------
        X : table-like, Examples or sequence of observations
            The inputs.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Columns follow `classes_`. A rule without counts has probability 1 for its class.

        Raises
        ------
        ModelError
            If the target is numeric.
        """
        if self.regression:
            raise ModelError("this model predicts a number, which has no probability")
        return self._rule_probabilities[self.get_rule_indices(X)]

    def explain(self, X: Dataset) -> list[str]:
        """Return the text of the rule that decides each row.

        Parameters
        ----------
        X : table-like, Examples or sequence of observations
            The inputs.

        Returns
        -------
        list of str
        """
        rule_indices = self.get_rule_indices(X).tolist()
        texts = {rule_index: str(self.rules_[rule_index]) for rule_index in set(rule_indices)}
        return [texts[rule_index] for rule_index in rule_indices]

    @cached_property
    def _rule_labels(self) -> np.ndarray:
        labels = to_label_array([rule.label for rule in self.rules_], self.block.target)
        return labels.astype(float) if self.regression else labels

    @cached_property
    def _rule_names(self) -> np.ndarray:
        return np.array([rule.name for rule in self.rules_], dtype=object)

    @cached_property
    def _rule_precisions(self) -> np.ndarray:
        return np.array(
            [np.nan if self.regression else compute_rule_precision(rule) for rule in self.rules_]
        )

    @cached_property
    def _rule_probabilities(self) -> np.ndarray:
        return compute_rule_probabilities(self)


def compute_rule_probabilities(model: RuleModel) -> np.ndarray:
    """Return each rule's class frequencies, by `classes_`. Without counts, its class has 1."""
    classes = [to_constant(label) for label in model.classes_]
    evidence = [
        dict(rule.counts) if any(count for _, count in rule.counts) else {rule.label: 1}
        for rule in model.rules_
    ]
    counts = np.array(
        [[class_counts.get(label, 0) for label in classes] for class_counts in evidence], float
    )
    return counts / counts.sum(axis=1, keepdims=True)


def compute_rule_precision(rule: DecisionRule) -> float:
    """Return the fraction of `rule.counts` that has its label, or NaN if it has no counts."""
    total = sum(count for _, count in rule.counts)
    return dict(rule.counts).get(rule.label, 0) / total if total else np.nan


def is_first_order(X: object) -> TypeGuard[Sequence[Observation]]:
    """Return whether `X` holds observations that cannot be represented as a table."""
    return are_observations(X) and not is_propositional(X)
