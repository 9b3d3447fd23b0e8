"""The scorecard: a knowledge base whose rules add up to a score, which gives the prediction."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, reduce
from operator import iadd

import numpy as np

from symml.data.table import Table
from symml.engine.observation_queries import compute_observation_points
from symml.errors import ModelError, Span
from symml.logic.program import Observation, Statement
from symml.logic.schema import CATEGORY, NUMBER, Attribute
from symml.logic.scorecards import (
    MAX_LOG2_ODDS,
    START,
    Odds,
    PointValue,
    ScoreBand,
    ScorecardBlock,
    ScoreRule,
    Threshold,
    build_clamp,
    find_leading_rules,
)
from symml.logic.syntax.term_printer import format_score_conditions
from symml.logic.terms import Constant, Struct, Term
from symml.models.block_model import BlockModel
from symml.models.decisions import Decisions
from symml.models.labels import factorize_labels, to_label_array
from symml.models.score_reasons import format_reasons
from symml.models.score_rules import iter_rule_points
lazy from symml.data.dataset import Dataset


class ScorecardModel(BlockModel[ScorecardBlock]):
    """A knowledge base whose rules add whole points, and whose total gives the prediction.

    Use `ScorecardModel.parse` or `symml.load` to create one from text.

    Parameters
    ----------
    program : Program
        Parsed statements that include at least one `scorecard` block.
    limits : Limits, default=Limits()
        The resource limits for each query.
    name : str, optional
        The name of the block to use. Required if `program` has several.

    Attributes
    ----------
    rules_ : tuple of ScoreRule
        The rule `start`, which has no conditions, and then the others in order.
    classes_ : ndarray of shape (2,)
        The sorted class labels. Empty for a numeric target.
    schema_ : tuple of Attribute
        The input columns.
    target_ : Attribute
        The predicted column.
    stale : bool
        Whether the rules were edited after their evidence was counted.

    Raises
    ------
    ModelError
        If `name` does not identify one block, or a class does not match the target's type.

    Examples
    --------
    >>> model = ScorecardModel.parse('''scorecard risk {
    ...   start at -30.
    ...   s1: debt from 20 to 60 adds 0 to +40.
    ...   every 10 points double the odds of default.
    ...   decide default if score >= 0 otherwise repaid.
    ... }''')
    >>> decisions = model.decide({"debt": [10, 50]})
    >>> decisions.prediction.tolist(), decisions.score.tolist(), decisions.rule.tolist()
    (['repaid', 'default'], [-30, 0], ['start', 's1'])
    """

    family_name = "scorecard"

    @classmethod
    def from_rules(
        cls,
        rules: Sequence[ScoreRule],
        schema: Sequence[Attribute],
        target: Attribute,
        background: Sequence[Statement] = (),
        *,
        outcome: Threshold | PointValue,
        odds: Odds | None = None,
        bands: Sequence[ScoreBand] = (),
    ) -> ScorecardModel:
        """Build a scorecard from learned rules.

        Parameters
        ----------
        rules : sequence of ScoreRule
            The rule `start` and then the others, with class counts from the training data.
        schema : sequence of Attribute
            The input columns.
        target : Attribute
            The predicted column.
        background : sequence of Statement, default=()
            Statements that the rules depend on.
        outcome : Threshold or PointValue
            How a score gives a class or a number.
        odds : Odds, optional
            How a score gives a probability.
        bands : sequence of ScoreBand, default=()
            The distribution of the training scores, from `compute_score_bands`.

        Returns
        -------
        ScorecardModel

        Raises
        ------
        ModelError
            If the first of `rules` is not `start`.
        """
        if not rules or rules[0].name != START or rules[0].body:
            raise ModelError(f"rules must begin with a rule named {START} that has no conditions")
        block = ScorecardBlock(
            target.name, tuple(schema), tuple(rules), target, outcome=outcome, odds=odds,
            bands=tuple(bands),
        )  # fmt: skip
        return cls.from_draft(block, background)

    @property
    def rules_(self) -> tuple[ScoreRule, ...]:
        """The rules in order, `start` first."""
        return self.block.rules

    @property
    def target_(self) -> Attribute:
        default_type = NUMBER if isinstance(self.block.outcome, PointValue) else CATEGORY
        return self.block.target or Attribute(self.block.name, default_type)

    @cached_property
    def outcome_labels(self) -> np.ndarray:
        """The negative class and the positive class. Empty for a numeric target."""
        return to_label_array([label for label, _ in self._iter_labels()], self.block.target)

    @cached_property
    def classes_(self) -> np.ndarray:
        """The two class labels, sorted."""
        return factorize_labels(self.outcome_labels)[0]

    def _iter_labels(self) -> Iterable[tuple[Constant, Span | None]]:
        if isinstance(outcome := self.block.outcome, Threshold):
            yield outcome.negative_label, self.block.span
            yield outcome.positive_label, self.block.span

    def _iter_points(self, inputs: Table | Sequence[Observation]) -> Iterator[np.ndarray]:
        """Return an iterator over the rules, of the points that each adds to each row."""
        if isinstance(inputs, Table):
            return iter_rule_points(self.rules_, inputs)
        return iter(self._execute(compute_observation_points, inputs, self.block, None))

    def compute_points(self, X: Dataset) -> np.ndarray:
        """Return the points that each rule adds to each row.

        Parameters
        ----------
        X : table-like, Examples or sequence of observations
            The inputs.

        Returns
        -------
        ndarray of int, of shape (n_samples, n_rules)
            Columns follow `rules_`. The sum of a row is its score.
        """
        inputs = self._convert_input(X)
        if isinstance(inputs, Table) and len(inputs) == 1:
            return self._inputs.row_scorer.compute_points(inputs)
        return np.array(list(self._iter_points(inputs))).T

    def compute_scores(self, X: Dataset) -> np.ndarray:
        """Return the score of each row: the sum of the points of all rules.

        Parameters
        ----------
        X : table-like, Examples or sequence of observations
            The inputs.

        Returns
        -------
        ndarray of int, of shape (n_samples,)
        """
        inputs = self._convert_input(X)
        if isinstance(inputs, Table) and len(inputs) == 1:
            return self._inputs.row_scorer.compute_points(inputs).sum(axis=1)
        return reduce(iadd, self._iter_points(inputs))

    def predict_from_scores(self, scores: np.ndarray) -> np.ndarray:
        """Return the class or the value that each score gives.

        Parameters
        ----------
        scores : ndarray of int, of shape (n_samples,)
            The scores.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        if isinstance(outcome := self.block.outcome, Threshold):
            return self.outcome_labels[(scores >= outcome.score).astype(np.intp)]
        return outcome.compute_values(scores)

    def predict_proba_from_scores(self, scores: np.ndarray) -> np.ndarray:
        """Return the class probabilities that each score gives.

        Parameters
        ----------
        scores : ndarray of int, of shape (n_samples,)
            The scores.

        Returns
        -------
        ndarray of shape (n_samples, 2)
            Columns follow `classes_`. Without stated odds, the predicted class has probability 1.

        Raises
        ------
        ModelError
            If the target is numeric.
        """
        if isinstance(outcome := self.block.outcome, PointValue):
            raise ModelError("this model predicts a number, which has no probability")
        is_positive = self.classes_ == self.outcome_labels[1:]
        if self.block.odds is None:
            return ((scores >= outcome.score)[:, None] == is_positive).astype(float)
        return self.block.odds.compute_probabilities(scores, is_positive)

    def build_probability_formulas(self, score: Term) -> list[Struct]:
        """Return the expression for the probability of each class, which exports translate.

        Parameters
        ----------
        score : Term
            The expression for the score.

        Returns
        -------
        list of Struct
            One for each of `classes_`, with the value of `predict_proba_from_scores`.
        """
        positive_flags = (self.classes_ == self.outcome_labels[1:]).tolist()
        return [_build_probability_formula(self.block, score, flag) for flag in positive_flags]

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
        return self.predict_from_scores(self.compute_scores(X))

    def predict_proba(self, X: Dataset) -> np.ndarray:
        """Return the class probabilities of each row.

        Parameters
        ----------
        X : table-like, Examples or sequence of observations
            The inputs.

        Returns
        -------
        ndarray of shape (n_samples, 2)
            Columns follow `classes_`. Without stated odds, the predicted class has probability 1.

        Raises
        ------
        ModelError
            If the target is numeric.
        """
        return self.predict_proba_from_scores(self.compute_scores(X))

    def decide(self, X: Dataset) -> Decisions:
        """Predict each row, and report its score and the rule that added most towards the result.

        Parameters
        ----------
        X : table-like, Examples or sequence of observations
            The inputs.

        Returns
        -------
        Decisions
            The rule is `start` if no other adds points towards the predicted class. For a number,
            it is the rule that adds or subtracts most. Ties go to the first rule.
        """
        points = self.compute_points(X)
        scores = points.sum(axis=1)
        directions = self.block.outcome.compute_directions(scores)
        rule_indices = find_leading_rules(points.T, directions)
        names = np.array([rule.name for rule in self.rules_], object)
        confidences = self._compute_confidences(scores, directions)
        return Decisions(self.predict_from_scores(scores), names[rule_indices], confidences, scores)

    def _compute_confidences(self, scores: np.ndarray, directions: np.ndarray) -> np.ndarray:
        if self.block.odds is None:
            return np.full(len(scores), np.nan)
        positive_index = int(self.classes_[1] == self.outcome_labels[1])
        return self.predict_proba_from_scores(scores * directions)[:, positive_index]

    def explain(self, X: Dataset, descriptions: Sequence[str] | None = None) -> list[str]:
        """Return the reasons for each prediction: up to three rules that moved the score most.

        Parameters
        ----------
        X : table-like, Examples or sequence of observations
            The inputs.
        descriptions : sequence of str, optional
            The text for each of `rules_`. Defaults to its name and conditions.

        Returns
        -------
        list of str
            For a class, only rules that added points towards it. If there are none, the rules
            that did not add the points that they could have added against it.
        """
        descriptions = descriptions or [
            f"{rule.name}: {format_score_conditions(rule)}" for rule in self.rules_
        ]
        points = self.compute_points(X)
        directions = self.block.outcome.compute_directions(points.sum(axis=1))
        return format_reasons(self.rules_, descriptions, points, directions)


def _build_probability_formula(block: ScorecardBlock, score: Term, is_positive: bool) -> Struct:
    if block.odds is None:
        assert isinstance(block.outcome, Threshold)
        threshold = block.outcome.score
        margin = Struct("-", (score, threshold - 1) if is_positive else (threshold, score))
        return build_clamp(margin, 0, 1)
    exponent = Struct("/", (score, -block.odds.points if is_positive else block.odds.points))
    if max(map(abs, block.score_bounds)) / block.odds.points > MAX_LOG2_ODDS:
        exponent = build_clamp(exponent, -MAX_LOG2_ODDS, MAX_LOG2_ODDS)
    return Struct("/", (1, Struct("+", (1, Struct("**", (2, exponent))))))
