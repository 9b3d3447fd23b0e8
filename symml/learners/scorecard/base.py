"""The parameters and the fitting that both scorecard estimators share."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, cast

import numpy as np

from symml.data.dataset import Dataset
from symml.data.table import Table
from symml.data.truth_spellings import TRUE_SPELLINGS
from symml.errors import DataError, ModelError, Span
from symml.files import PathLike
from symml.learners.pinned_rules import (
    collect_tested_names,
    extract_background,
    iter_unused_names,
    list_pinned_names,
    read_pinned_scorecard,
)
from symml.learners.rules import KnowledgeLearner
from symml.learners.scorecard.fitting import SearchParameters, TrainingRows, fit_rules
from symml.learners.scorecard.losses import LogisticLoss, SquaredLoss
from symml.learners.scorecard.points import build_score_rules
from symml.logic.classifiers import Test
from symml.logic.program import Statement
from symml.logic.schema import Attribute
from symml.logic.scorecards import START, Odds, PointValue, ScoreBand, ScoreRule, Threshold
from symml.models.block_model import BlockModel
from symml.models.score_bands import compute_score_bands
from symml.models.score_rules import attach_score_counts, iter_rule_points
from symml.models.scorecard import ScorecardModel
from symml.models.single_row import RowScorer
from symml.preparation.duplicate_rows import count_observations
from symml.progress import log_note

AFFIRMATIVE_LABELS = frozenset({*TRUE_SPELLINGS, "pos", "positive"})
DIRECTIONS = {"increasing": 1, "decreasing": -1}


class ScoreScale(NamedTuple):
    """The value `t` on the scale of the loss is the score `origin + t * points_per_unit`."""

    points_per_unit: float
    origin: float = 0.0


@dataclass(eq=False, repr=False)
class BaseScorecard(KnowledgeLearner[BlockModel]):
    """A subclass's `_fit` calls `_load_prior_knowledge` and `_fit_rules`, and sets `outcome_`."""

    max_conditions: int = 30
    max_rule_length: int = 3
    simplicity: float = 1.0
    monotonic: Mapping[str, str] | None = None
    exclude: Collection[str] = ()
    pinned: PathLike | None = None
    pin: Collection[str] = ()
    knowledge: PathLike | None = None

    rules_: list[ScoreRule] = field(init=False)
    outcome_: Threshold | PointValue = field(init=False)
    odds_: Odds | None = field(default=None, init=False)
    bands_: tuple[ScoreBand, ...] = field(default=(), init=False)
    pinned_scorecard_: ScorecardModel | None = field(default=None, init=False)

    def _load_prior_knowledge(self, table: Table) -> None:
        """Validate the shared parameters, and read `knowledge` and `pinned`."""
        self._validate_numeric_parameter("max_conditions", 0, integer=True)
        self._validate_numeric_parameter("max_rule_length", 1, 3, integer=True)
        self._validate_numeric_parameter("simplicity", 0)
        self._fit_feature_deriver(self.knowledge, table)
        pinned_names = list_pinned_names(self.pinned, self.pin)
        if self.pinned:
            model = read_pinned_scorecard(self.pinned, pinned_names, table.attributes)
            if isinstance(model.block.outcome, PointValue) != self.regression:
                expected = "a number" if self.regression else "a class"
                message = f"the target is {expected}, which the pinned scorecard does not predict"
                raise ModelError(message, Span(str(self.pinned)), "pin another scorecard")
            self.pinned_scorecard_ = model
            self.background_ = extract_background(model.program)

    @property
    def _pinned_rules(self) -> Sequence[ScoreRule]:
        return self.pinned_scorecard_.rules_[1:] if self.pinned_scorecard_ else ()

    def _fit_rules(
        self,
        table: Table,
        y: np.ndarray,
        targets: np.ndarray,
        weights: np.ndarray,
        scale: ScoreScale,
    ) -> None:
        """Set `rules_`, without counts. `targets` is `y` on the scale of the loss."""
        offsets = np.zeros(len(table))
        if self.pinned_scorecard_:
            offsets = self.pinned_scorecard_.compute_scores(table) / scale.points_per_unit
        table = self._add_derived_features(table)
        counts = weights if self._is_resampled else count_observations(table, y, weights)
        rows = TrainingRows(table, targets, weights, counts, offsets)
        if not weights.all():
            rows = rows.select(np.flatnonzero(weights))
        parameters = self._build_search_parameters(table)
        intercept, draft_rules = fit_rules(rows, parameters)
        if not (draft_rules or self._pinned_rules) and parameters.max_conditions:
            log_note("the scorecard has no rule, as no column predicts better than chance")
        flag_columns = set(range(table.shape[1])) - parameters.directions.keys()
        if self.propositionaliser_:  # its columns are counts, which may exceed 1 in new data
            flag_columns.clear()
        rules = build_score_rules(draft_rules, rows.table, scale.points_per_unit, flag_columns)
        names = iter_unused_names("s", self._pinned_rules)
        rules = [replace(self._rewrite_tests(rule), name=next(names)) for rule in rules]
        self._declare_derived_features(collect_tested_names(rules))
        start = ScoreRule(START, (), round(scale.origin + intercept * scale.points_per_unit))
        self.rules_ = [start, *self._pinned_rules, *rules]

    def _rewrite_tests(self, rule: ScoreRule) -> ScoreRule:
        if not (deriver := self.feature_deriver_):
            return rule
        tests = cast("tuple[Test, ...]", rule.body)
        return replace(rule, body=tuple(map(deriver.rewrite_test, tests)))

    def _build_search_parameters(self, table: Table) -> SearchParameters:
        pinned_count = sum(len(rule.conditions) for rule in self._pinned_rules)
        if pinned_count > self.max_conditions:
            raise ModelError(
                f"the pinned rules have {pinned_count} conditions, "
                f"and max_conditions is {self.max_conditions}",
                fix="raise max_conditions, or pin fewer rules",
            )
        return SearchParameters(
            SquaredLoss if self.regression else LogisticLoss,
            int(self.max_conditions) - pinned_count,
            int(self.max_rule_length),
            float(self.simplicity),
            self._resolve_directions(table),
        )

    def _resolve_directions(self, table: Table) -> dict[int, int]:
        """Return the sign that `monotonic` requires, by the index of the column in `table`."""
        if not isinstance(self.monotonic, Mapping | None):
            message = f"monotonic must map columns to directions, got {self.monotonic!r}"
            raise ModelError(message, fix='write {"debt": "increasing"}, or [debt=increasing]')
        excluded = [a for a in self.schema_ if a.name not in self.required_names_]
        all_columns = Table((*table.attributes, *excluded), table.values)
        directions = {}
        for name, direction in (self.monotonic or {}).items():
            try:
                index = all_columns.get_column_index(str(name))
            except DataError as error:
                raise ModelError(
                    f"monotonic names {name}, which is not a column", fix=error.fix
                ) from None
            attribute = all_columns.attributes[index]
            if direction not in list(DIRECTIONS):
                message = (
                    f"monotonic must be increasing or decreasing for {name}, got {direction!r}"
                )
                raise ModelError(message)
            directions[index] = DIRECTIONS[direction] * _get_order_sign(attribute)
        return directions

    def _iter_points(self, table: Table) -> Iterator[np.ndarray]:
        """Yield the points that each of `rules_` adds to each row of `table`."""
        yield np.full(len(table), self.rules_[0].label)
        if self.pinned_scorecard_:
            yield from self.pinned_scorecard_.compute_points(table).T[1:]
        learned_rules = self.rules_[1 + len(self._pinned_rules) :]
        yield from iter_rule_points(learned_rules, self._add_derived_features(table))

    def _build_row_scorer(self) -> RowScorer:
        return RowScorer(self.rules_, self.required_attributes_)

    def _compute_scores(self, table: Table) -> np.ndarray:
        if len(table) == 1 and self._tests_only_columns:
            return self._get_cached(self._build_row_scorer).compute_points(table).sum(axis=1)
        return sum(self._iter_points(table), np.zeros(len(table), np.int64))

    def _count_evidence(
        self, table: Table, classes: np.ndarray | None, y: np.ndarray | None, weights: np.ndarray
    ) -> np.ndarray:
        """Attach the training counts to `rules_`, set `bands_`, and return the training scores."""
        rule_points = list(self._iter_points(table))
        self.rules_ = attach_score_counts(self.rules_, rule_points, classes, y, weights)
        scores = sum(rule_points, np.zeros(len(table), np.int64))
        self.bands_ = compute_score_bands(scores, classes, y, weights)
        return scores

    def compute_scores(self, X: Dataset) -> np.ndarray:
        """Return the score of each row: the sum of the points of all rules.

        Parameters
        ----------
        X : table-like or observations
            The input rows.

        Returns
        -------
        ndarray of int, of shape (row_count,)
        """
        return self._compute_scores(self._validate_input(X))

    def _get_ordered_rules(self) -> Sequence[ScoreRule]:
        return self.rules_

    def _build_model(
        self, schema: Sequence[Attribute], background: Sequence[Statement]
    ) -> BlockModel:
        return ScorecardModel.from_rules(
            self.rules_, schema, self.target_, background, outcome=self.outcome_, odds=self.odds_,
            bands=self.bands_,
        )  # fmt: skip

    def __str__(self) -> str:
        if not (self.is_fitted and isinstance(self.model_, ScorecardModel)):
            return super().__str__()
        lines = [super().__str__(), self.odds_, self.outcome_]
        return "\n".join(str(line) for line in lines if line)


def _get_order_sign(attribute: Attribute) -> int:
    """Return 1 if the codes of `attribute` rise with its values, or -1 if "yes" comes first."""
    if attribute.is_ordered or attribute.level_count == len(attribute.categories):
        return 1
    is_affirmative = [category.lower() in AFFIRMATIVE_LABELS for category in attribute.categories]
    if sorted(is_affirmative) != [False, True]:
        message = f"monotonic names {attribute.column}, whose categories have no order"
        raise ModelError(message, fix="remove it, or give the column as numbers")
    return 1 if is_affirmative[1] else -1
