"""The `RuleList` estimator."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from math import ceil

import numpy as np

from symml.data.table import Table
from symml.errors import ModelError
from symml.files import PathLike
from symml.learners.base.supervised import ClassWeight, find_class_index
from symml.learners.pinned_rules import (
    append_learned_rules,
    extract_background,
    list_pinned_names,
    read_pinned_list,
)
from symml.learners.rulelist import candidates
from symml.learners.rulelist.constraints import RuleConstraints
from symml.learners.rulelist.kernels import BODY_OFFSET, CLASS_OFFSET, LENGTH_OFFSET
from symml.learners.rulelist.lookups import (
    DraftRuleList,
    choose_lower_cost_list,
    has_high_cardinality,
)
from symml.learners.rulelist.ordinals import convert_ordinals_to_numbers, restore_levels
from symml.learners.rulelist.postprocessing import postprocess_rules
from symml.learners.rulelist.search import Penalties, RuleListSearch
from symml.learners.rulelist.significance import is_significant
from symml.learners.rules import KnowledgeLearner, ListLearner
from symml.logic.classifiers import Rule
from symml.models.classifier import Classifier
from symml.models.labels import factorize_labels
from symml.models.rule_matching import find_first_match
from symml.preparation.duplicate_rows import compute_design_effect, count_observations

UNLIMITED = 2**30
AUTO = "auto"
MAX_MINORITY_FRACTION = 1 / 3  # with a smaller minority of two classes, every rule predicts it

# If no rule of `min_precision` is worth its cost, one short rule may cost less.
FALLBACK_SIMPLICITY_FACTOR, MAX_FALLBACK_CONDITIONS = 0.02, 3
# That rule needs this many rows, or this fraction of the smallest class, to exclude chance.
FALLBACK_SUPPORT, FALLBACK_SUPPORT_FRACTION = 30, 0.25


@dataclass(eq=False, repr=False)
class RuleList(KnowledgeLearner, ListLearner):
    """A short ordered list of rules, optimised as a whole by local search.

    The first rule that matches a row decides its class. The search minimises the training errors
    plus a cost per condition, so it chooses the size of the list itself.

    Parameters
    ----------
    max_rules : int or None, default=None
        Maximum number of rules before `otherwise`.
    max_conditions : int or None, default=None
        Maximum number of conditions in all rules. An interval counts as two, and a set as one
        per value.
    simplicity : float, default=1.0
        Multiplier of the cost of a condition. Lower values produce longer lists, and 0 also
        disables the significance test.
    effort : float, default=1.0
        Multiplier of the length of the search.
    class_weight : "balanced", dict or None, default=None
        Weight of each class in the search. It does not change the rules' counts.
    exclude : collection of str, default=()
        Columns to ignore.
    pinned : path or None, default=None
        A model file whose rules stay first and unchanged.
    pin : collection of str, default=()
        Names of the rules of `pinned` to use. Empty means all.
    knowledge : path, str or None, default=None
        A file or text of clauses whose predicates on a row may be used as conditions.
    random_state : int or None, default=0
        The random seed.
    rules_for : "auto", class label or None, default="auto"
        The class, of two, that every rule predicts, so that `otherwise` predicts the other. "auto"
        is the rarer class if it has under a third of the rows, or if there is a `min_precision`.
    min_precision : float or None, default=None
        The least fraction of the training rows decided by a rule that have its class.
    min_support : int, float or None, default=None
        The least number of training rows that a rule decides or, below 1, their fraction.
    allow_negation : bool, default=True
        Whether a test may use `not` or `!=`.

    Attributes
    ----------
    rules_ : sequence of Rule
        The rules in order, ending with `otherwise`.
    classes_ : ndarray
        The class labels.
    schema_ : tuple of Attribute
        The training columns.

    Raises
    ------
    ModelError
        From `fit`, if a parameter is invalid, or no rule reaches `min_precision`.

    Examples
    --------
    >>> rows = [{"x": x} for x in (40, 48, 60, 72, 80)]
    >>> print(RuleList().fit(rows, ["no", "no", "yes", "yes", "yes"]))
    r1: if x <= 54 then no [no: 2].
    otherwise yes [yes: 3].
    """

    max_rules: int | None = None
    max_conditions: int | None = None
    simplicity: float = 1.0
    effort: float = 1.0
    class_weight: ClassWeight = None
    exclude: Collection[str] = ()
    pinned: PathLike | None = None
    pin: Collection[str] = ()
    knowledge: PathLike | None = None
    random_state: int | None = 0
    rules_for: object = AUTO
    min_precision: float | None = None
    min_support: float | None = None
    allow_negation: bool = True

    pinned_classifier_: Classifier | None = field(default=None, init=False)

    def _fit(self, table: Table, y: np.ndarray, weights: np.ndarray) -> None:
        self._validate_parameters()
        table = Table(table.attributes, np.asfortranarray(table.values))  # tests read columns
        y = self._load_prior_knowledge(table, y)
        search_weights = self._apply_class_weight(y, weights)
        is_searched = np.ones(len(y), bool)
        if self.pinned_classifier_:
            is_searched = self.pinned_classifier_.get_rule_indices(table) == len(self._pinned_rules)
        if search_weights[is_searched].any():
            search_weights = search_weights * is_searched
            size_limits = self._compute_size_limits()
        else:  # the pinned rules cover every row, so only the default class is learned
            is_searched[:] = True
            size_limits = (0, 0)
        extended_table = self._add_derived_features(table)
        observation_counts = weights * (search_weights > 0)
        if not self._is_resampled:
            observation_counts = count_observations(extended_table, y, observation_counts)
        search_table = convert_ordinals_to_numbers(extended_table)
        constraints = self._build_constraints(y, weights, is_searched)
        rules, default_class = self._search_precise_rules(
            search_table, y, search_weights, observation_counts, size_limits, constraints
        )
        rules = [
            (restore_levels(tests, extended_table.attributes), label) for tests, label in rules
        ]
        if deriver := self.feature_deriver_:
            rules = [(list(map(deriver.rewrite_test, tests)), label) for tests, label in rules]
            self._declare_derived_features({test.attribute for tests, _ in rules for test in tests})
        self._set_rules_with_counts(
            append_learned_rules(self._pinned_rules, self._build_named_rules(rules, default_class)),
            table,
            y,
            weights,
        )

    def _validate_parameters(self) -> None:
        self._validate_numeric_parameter("max_rules", 0, integer=True, allow_none=True)
        self._validate_numeric_parameter("max_conditions", 0, integer=True, allow_none=True)
        self._validate_numeric_parameter("simplicity", 0)
        self._validate_numeric_parameter("effort", 0)
        self._validate_numeric_parameter("random_state", 0, integer=True, allow_none=True)
        self._validate_numeric_parameter("min_precision", 0, 1, allow_none=True)
        self._validate_numeric_parameter("min_support", 0, allow_none=True)
        self._validate_choice_parameter("allow_negation", [True, False])

    def _build_constraints(
        self, y: np.ndarray, weights: np.ndarray, is_searched: np.ndarray
    ) -> RuleConstraints:
        rule_class, default_class = self._choose_classes(np.bincount(y, weights))
        min_support = self.min_support or 0
        return RuleConstraints(
            weights * is_searched,
            rule_class,
            default_class,
            self.min_precision or 0.0,
            min_support * weights.sum() if min_support < 1 else min_support,
            bool(self.allow_negation),
        )

    def _choose_classes(self, class_totals: np.ndarray) -> tuple[int, int] | tuple[None, None]:
        """Return the class code of every rule and that of `otherwise`, unless they are free."""
        codes = np.flatnonzero(class_totals).tolist()
        if self.rules_for is None:
            return None, None
        if self.rules_for != AUTO:
            rule_class = find_class_index(self.classes_, self.rules_for)
            if len(codes) != 2 or rule_class not in codes:
                cause = f"rules_for needs rows of two classes, one of them {self.rules_for}"
                raise ModelError(cause, fix="leave it out")
            return rule_class, sum(codes) - rule_class
        if len(codes) != 2:
            return None, None
        default_class, rule_class = sorted(codes, key=lambda code: -class_totals[code])
        is_rare = class_totals[rule_class] < MAX_MINORITY_FRACTION * class_totals.sum()
        if self.min_precision or (is_rare and not self._is_resampled):
            return rule_class, default_class
        return None, None

    def _load_prior_knowledge(self, table: Table, y: np.ndarray) -> np.ndarray:
        """Load `knowledge` and `pinned`. Return `y`, recoded if a pinned rule adds a class."""
        self._fit_feature_deriver(self.knowledge, table)
        pinned_names = list_pinned_names(self.pinned, self.pin)
        if not self.pinned:
            return y
        self.pinned_classifier_, classes = read_pinned_list(
            self.pinned, pinned_names, table.attributes, self.classes_
        )
        self.background_ = extract_background(self.pinned_classifier_.program)
        self.classes_, class_codes = factorize_labels(classes)
        return class_codes[y]

    @property
    def _pinned_rules(self) -> Sequence[Rule]:
        return self.pinned_classifier_.rules_[:-1] if self.pinned_classifier_ else ()

    def _get_rule_indices(self, rules: Sequence[Rule], table: Table) -> np.ndarray:
        pinned_count = len(self._pinned_rules)
        learned_indices = pinned_count + find_first_match(
            rules[pinned_count:], self._add_derived_features(table)
        )
        pinned_indices = (
            self.pinned_classifier_.get_rule_indices(table)
            if self.pinned_classifier_
            else pinned_count
        )
        return np.where(pinned_indices < pinned_count, pinned_indices, learned_indices)

    def _compute_size_limits(self) -> tuple[int, int]:
        """Return how many rules and conditions may be learned in addition to the pinned rules."""
        max_rules = UNLIMITED if self.max_rules is None else int(self.max_rules)
        max_conditions = UNLIMITED if self.max_conditions is None else int(self.max_conditions)
        rule_count = len(self._pinned_rules)
        condition_count = sum(len(rule.conditions) for rule in self._pinned_rules)
        if rule_count > max_rules or condition_count > max_conditions:
            raise ModelError(
                f"the pinned rules exceed the size limit: {rule_count} rules "
                f"with {condition_count} conditions",
                fix="raise max_rules or max_conditions, or pin fewer rules",
            )
        return max_rules - rule_count, max_conditions - condition_count

    def _search_precise_rules(
        self,
        table: Table,
        y: np.ndarray,
        weights: np.ndarray,
        observation_counts: np.ndarray,
        size_limits: tuple[int, int],
        constraints: RuleConstraints,
    ) -> DraftRuleList:
        """Return `_search_rules`, or raise `ModelError` if no rule reaches `min_precision`."""
        search_rules = partial(self._search_rules, table, y, observation_counts)
        weights = constraints.compute_precision_weights(y, weights, bool(self.class_weight))
        rule_list = search_rules(constraints, weights, size_limits, self.simplicity)
        if not (rule_list[0] or self.min_precision) and isinstance(self.class_weight, Mapping):
            return [], int(np.bincount(y, weights).argmax())  # with no rule, the costs decide
        if rule_list[0] or not self.min_precision or not min(size_limits) or self._pinned_rules:
            return rule_list
        if not constraints.min_support:
            class_totals = np.bincount(y, constraints.weights)
            support = FALLBACK_SUPPORT_FRACTION * class_totals[class_totals > 0].min()
            constraints = replace(constraints, min_support=min(FALLBACK_SUPPORT, ceil(support)))
        size_limits = 1, min(size_limits[1], MAX_FALLBACK_CONDITIONS)
        simplicity = self.simplicity * FALLBACK_SIMPLICITY_FACTOR
        if (rule_list := search_rules(constraints, weights, size_limits, simplicity))[0]:
            return rule_list
        raise ModelError(
            f"no rule was found that reaches min_precision={self.min_precision} "
            f"on {ceil(constraints.min_support):,} or more rows",
            fix="lower min_precision or min_support",
        )

    def _search_rules(
        self,
        table: Table,
        y: np.ndarray,
        observation_counts: np.ndarray,
        constraints: RuleConstraints,
        weights: np.ndarray,
        size_limits: tuple[int, int],
        simplicity: float,
    ) -> DraftRuleList:
        sample_indices, row_weight = candidates.sample_rows(
            table.values, y, weights, constraints.sampling_resolution
        )
        sampled_columns = table.values.T.take(sample_indices, axis=1)  # each is contiguous
        sampled_table, sampled_y = Table(table.attributes, sampled_columns.T), y[sample_indices]
        candidate_tests = candidates.generate_candidates(
            sampled_table, sampled_y, constraints.allows_negation
        )
        candidate_bitsets = candidates.compute_candidate_bitsets(
            sampled_table.values, *candidate_tests
        )
        subsampling_factor = max(
            1.0, min(row_weight, int(np.count_nonzero(weights)) / len(sample_indices))
        )
        penalties = Penalties.from_class_counts(
            np.bincount(sampled_y) * row_weight,
            len(candidate_bitsets),
            float(simplicity),
            float(subsampling_factor),
            compute_design_effect(y, weights, observation_counts),
        )
        search = RuleListSearch(
            candidate_bitsets,
            sampled_y,
            row_weight,
            penalties,
            size_limits,
            int(self.random_state or 0),
            constraints,
            constraints.compute_row_supports(y, sampled_y),
        )
        rules, default_class = _decode_list(self._find_best_list(search), table, candidate_tests)
        may_narrow = not constraints.min_support
        rules = postprocess_rules(rules, default_class, table, y, weights, may_narrow)
        if self.effort and min(size_limits) and has_high_cardinality(table, y):
            rules, default_class = choose_lower_cost_list(
                (rules, default_class), table, y, weights, penalties, size_limits, constraints
            )
        rules = constraints.filter_rules(rules, table, y)
        should_test_significance = simplicity and not self._is_resampled
        if should_test_significance and not is_significant(
            rules, table, y, observation_counts, len(candidate_bitsets)
        ):
            return [], constraints.choose_default_class(y, weights)
        return rules, default_class

    def _find_best_list(self, search: RuleListSearch) -> np.ndarray:
        return search.find_best_list(self.effort)


def _decode_list(
    encoded_list: np.ndarray, table: Table, candidate_tests: candidates.CandidateTests
) -> DraftRuleList:
    *encoded_rules, default_rule = encoded_list.tolist()
    decode_condition = partial(candidates.decode_condition, table, candidate_tests)
    rules = [
        (list(map(decode_condition, rule[BODY_OFFSET:][: rule[LENGTH_OFFSET]])), rule[CLASS_OFFSET])
        for rule in encoded_rules
    ]
    return rules, default_rule[CLASS_OFFSET]
