"""The `Apriori` estimator: parameter validation, item encoding and support threshold selection."""

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from math import ceil
from numbers import Integral
from typing import Any, Self

import numpy as np

from symml.data.dataset import Dataset, Labels, count_rows
from symml.data.frames import as_table
from symml.data.observations import are_observations
from symml.data.table import Table
from symml.data.transactions.dataset import Transactions
from symml.data.transactions.table_format import TransactionLayout, apply_layout
from symml.errors import DataError, LimitError, ModelError, suggest_name
from symml.files import PathLike
from symml.learners.associations import frequent_itemsets, item_encoder, rule_generation
from symml.learners.base.estimator import Estimator
from symml.logic.program import Observation
from symml.logic.schema import format_category
from symml.models.associations.collections import AssociationRules, Itemsets
from symml.models.associations.items import (
    ItemDefinitions,
    add_class_facts,
    build_item_clause,
    select_attributes,
)
from symml.models.associations.model import Anomaly, Associations
from symml.models.block_model import extract_observations
from symml.progress import log_note

DEFAULT_TOP_K = 1000
# Defaults for first-order observations.
DEFAULT_MAX_ATOMS = 4
DEFAULT_PATTERN_SUPPORT = 0.1

type ItemNames = Hashable | Collection[Hashable]
"""An item or column name, a collection of names, or None."""


@dataclass(eq=False, repr=False)
class Apriori(Estimator):
    """Mine frequent itemsets and association rules from baskets, a table or observations.

    Parameters
    ----------
    min_support : int or float, default=None
        Minimum support: a number of baskets if an int, or a fraction of them if a float.
        For first-order data, None means 0.1.
    min_confidence : float, default=0.8
        Minimum confidence of a rule, in [0, 1].
    kind : {"all", "closed", "maximal"}, default="all"
        Type of itemset. A closed itemset has no superset with the same support, and a maximal
        itemset has no frequent superset.
    min_length : int, default=1
        Minimum number of items in an itemset.
    max_length : int, default=None
        Maximum number of items in an itemset. For first-order data it counts atoms, and None
        means 4.
    top_k : int, default=None
        Number of most frequent itemsets to retain. It is 1,000 if `min_support` is also None.
    min_lift, min_leverage, min_conviction : float, default=None
        Minimum lift, leverage and conviction of a rule.
    consequent : str or collection of str, default=()
        Items or columns allowed in a consequent. If empty, all are allowed.
    max_consequent : int, default=None
        Maximum number of items in a consequent.
    redundant : bool, default=True
        If False, remove a rule when a subset of its antecedent implies the same consequent with
        at least the same confidence.
    n_bins : int, default=4
        Number of equal-frequency intervals for each numeric or date column.
    exclude : collection of str, default=()
        Items, columns or predicates to ignore.
    layout : {"auto", "baskets", "long", "quantities", "table"}, default="auto"
        How rows of the input map to baskets.
    transaction, item : str, default=None
        Names of the basket id column and the item column of a long table.
    target : str, default=None
        Class column of a database, as "TABLE.COLUMN".
    max_itemsets : int, default=5_000_000
        Number of itemsets above which `fit` raises LimitError.

    Attributes
    ----------
    itemsets_ : Itemsets
        The frequent itemsets, most frequent first.
    rules_ : AssociationRules
        The rules, sorted by confidence, lift and support. Computed on first access.
    model_ : Associations
        The itemsets and rules as a knowledge base.
    n_baskets_ : int
        Number of baskets in the training data.
    min_count_ : int
        The support threshold that was used, as a number of baskets.

    Examples
    --------
    >>> model = Apriori(min_support=2).fit([["bread", "jam"], ["bread", "jam"], ["bread"]])
    >>> len(model.itemsets_), model.rules_
    (3, r1: jam => bread [support 66.7%, confidence 100.0%, lift 1.00])
    """

    min_support: float | None = None
    min_confidence: float = 0.8
    kind: str = "all"
    min_length: int = 1
    max_length: int | None = None
    top_k: int | None = None
    min_lift: float | None = None
    min_leverage: float | None = None
    min_conviction: float | None = None
    consequent: ItemNames = ()
    max_consequent: int | None = None
    redundant: bool = True
    n_bins: int = 4
    exclude: Collection[Any] = ()
    layout: str = "auto"
    transaction: str | None = None
    item: str | None = None
    target: str | None = None
    max_itemsets: int = 5_000_000

    def fit(self, X: Dataset, y: Labels | None = None) -> Self:
        """Mine the frequent itemsets of `X`.

        Parameters
        ----------
        X : path, iterable of baskets, frame, array, sparse matrix or list of Observation
            The data to mine.
        y : None
            Ignored.

        Returns
        -------
        self : Apriori

        Raises
        ------
        ModelError
            If a parameter is invalid.
        DataError
            If `X` is empty or cannot be read.
        LimitError
            If there are more than `max_itemsets` itemsets.
        """
        self._reset()
        self._validate_parameters()
        try:
            data = apply_layout(extract_observations(X), self._layout)
            self.baskets_ = self._encode_items(extract_observations(data))
            self.n_baskets_ = len(self.baskets_)
            self.consequent_mask_ = self._build_consequent_mask()
            self.min_count_, itemsets = self._mine_itemsets()
        except BaseException:
            self._reset()
            raise
        self.support_source_ = itemsets if self.kind == "all" else self.baskets_
        itemsets = self._filter_by_min_length(itemsets)
        if self._effective_top_k:
            itemsets = itemsets.select_itemsets(itemsets.order[: self._effective_top_k])
        self.itemsets_ = itemsets
        return self

    @cached_property
    def rules_(self) -> AssociationRules:
        """The association rules that meet the thresholds."""
        self._check_is_fitted()
        thresholds = {
            "confidence": self.min_confidence,
            "lift": self.min_lift,
            "leverage": self.min_leverage,
            "conviction": self.min_conviction,
        }
        min_measures = {name: value for name, value in thresholds.items() if value is not None}
        support_counter = rule_generation.SupportCounter(self.support_source_)
        rules = rule_generation.generate_rules(
            self.itemsets_,
            support_counter,
            min_measures,
            self.consequent_mask_,
            self.max_consequent,
        )
        return rules if self.redundant else rule_generation.remove_redundant_rules(rules)

    @cached_property
    def model_(self) -> Associations:
        """The itemsets and rules as a knowledge base."""
        self._check_is_fitted()
        used_codes = {
            code for block in self.itemsets_.blocks for code in np.unique(block.items).tolist()
        }
        bodies = enumerate(self.item_catalog_.bodies.items())
        clauses = [
            build_item_clause(*item_and_body)
            for code, item_and_body in bodies
            if code in used_codes or not used_codes
        ]
        schema = tuple(replace(attribute, categories=()) for attribute in self.schema_)
        return Associations(
            self.itemsets_, self.rules_, ItemDefinitions(clauses, schema, self._layout)
        )

    def anomalies(self, X: Dataset | None = None) -> list[Anomaly]:
        """Find the baskets that violate a rule.

        Parameters
        ----------
        X : Dataset, default=None
            Baskets in any form that `fit` accepts. If None, the training baskets.

        Returns
        -------
        list of Anomaly
            One entry for each such basket, highest score first.
        """
        return self.model_.anomalies(self.baskets_ if X is None else X)

    def anomaly_scores(self, X: Dataset | None = None) -> np.ndarray:
        """Score each basket by the most confident rule that it violates.

        Parameters
        ----------
        X : Dataset, default=None
            Baskets in any form that `fit` accepts. If None, the training baskets.

        Returns
        -------
        ndarray of shape (n_baskets,)
            The confidence of that rule, or 0 if the basket violates none.
        """
        return self.model_.anomaly_scores(self.baskets_ if X is None else X)

    def save(self, path: PathLike) -> None:
        """Write the rules as clauses and the itemsets as facts.

        Parameters
        ----------
        path : str or path-like
            The `.kb` file to write.
        """
        self.model_.save(path)

    def __str__(self) -> str:
        return str(self.model_) if self.is_fitted else repr(self)

    def _validate_parameters(self) -> None:
        if isinstance(self.min_support, Integral):
            self._validate_numeric_parameter("min_support", 1, integer=True)
        elif self.min_support is not None:
            self._validate_numeric_parameter("min_support", 0, 1)
        self._validate_numeric_parameter("min_confidence", 0, 1)
        self._validate_choice_parameter("kind", frequent_itemsets.ITEMSET_TYPES)
        for name in ("min_lift", "min_leverage", "min_conviction"):
            self._validate_numeric_parameter(name, -1, allow_none=True)
        for name in ("max_length", "top_k", "max_consequent"):
            self._validate_numeric_parameter(name, 1, integer=True, allow_none=True)
        self._validate_numeric_parameter("min_length", 1, self.max_length or np.inf, integer=True)
        self._validate_numeric_parameter("n_bins", 2, integer=True)
        self._validate_numeric_parameter("max_itemsets", 1, 2**28, integer=True)

    @property
    def _layout(self) -> TransactionLayout:
        return TransactionLayout(self.layout, self.transaction, self.item, self.target)

    @property
    def _effective_top_k(self) -> int | None:
        return self.top_k or (DEFAULT_TOP_K if self.min_support is None else None)

    def _encode_items(self, X: Dataset) -> Transactions:
        if not count_rows(X):
            raise DataError("there are no baskets")
        catalog = item_encoder.ItemCatalog()
        self.schema_ = ()
        self.item_catalog_ = catalog
        if isinstance(X, Transactions):
            if not _to_name_list(self.exclude):
                return X
            is_excluded = _match_items("exclude", self.exclude, X.vocabulary)
            return X.recode_items(
                X.vocabulary, np.where(is_excluded, -1, np.arange(len(is_excluded)))
            )
        if isinstance(X, Table):
            catalog.add_table(self._fit_schema(X), self.n_bins, self.layout != "table")
            self.item_catalog_ = catalog  # _fit_schema resets the fitted attributes
            return catalog.to_baskets(len(X))
        assert are_observations(X)
        X = add_class_facts(X)
        self._add_observations(catalog, X)
        return replace(catalog.to_baskets(len(X)), ids=[observation.name for observation in X])

    def _add_observations(self, catalog: item_encoder.ItemCatalog, X: list[Observation]) -> None:
        predicates = sorted({fact.name for observation in X for fact in observation.facts})
        is_excluded = _match_items("exclude", self.exclude, predicates)
        X = item_encoder.drop_predicates(X, set(np.array(predicates, object)[is_excluded]))
        if attribute_names := item_encoder.find_attribute_predicates(X):
            table = as_table(select_attributes(X, attribute_names))
            catalog.add_table(table, self.n_bins, self.layout != "table")
            self.schema_ = table.attributes
        X = item_encoder.drop_predicates(X, attribute_names)
        if item_encoder.has_objects(X):
            min_count = _compute_min_count(self.min_support or DEFAULT_PATTERN_SUPPORT, len(X))
            catalog.add_patterns(X, min_count, self.max_length or DEFAULT_MAX_ATOMS)
        else:
            catalog.add_facts(X)

    def _build_consequent_mask(self) -> np.ndarray:
        vocabulary = self.baskets_.vocabulary
        if not _to_name_list(self.consequent):
            return np.ones(len(vocabulary), bool)
        return _match_items("consequent", self.consequent, vocabulary, self.item_catalog_.sources)

    def _mine_itemsets(self) -> tuple[int, Itemsets]:
        """Return the support threshold as a count, and the itemsets that reach it."""
        default_support = DEFAULT_PATTERN_SUPPORT if self.item_catalog_.is_first_order else 1
        support = default_support if self.min_support is None else self.min_support
        min_count = _compute_min_count(support, self.n_baskets_)
        max_length = self.max_length
        if self._effective_top_k and not self.item_catalog_.is_first_order:
            if self.kind != "maximal" or self.min_support is None:
                min_count, max_length = self._find_top_k_support(min_count, self._effective_top_k)
            if self.top_k is None:
                log_note(
                    "min_support is not set, "
                    f"so keeping the {self._effective_top_k:,} most frequent itemsets"
                )
        itemsets = self._search_itemsets(self.kind, min_count, max_length, self.max_itemsets)
        if itemsets is None:
            raise self._build_limit_error(min_count)
        return min_count, itemsets

    def _search_itemsets(
        self, kind: str, min_count: int, max_length: int | None, max_itemsets: int
    ) -> Itemsets | None:
        if self.item_catalog_.is_first_order:
            is_admissible = item_encoder.ConjunctionConstraint(
                self.item_catalog_, max_length or DEFAULT_MAX_ATOMS
            )
            itemsets = frequent_itemsets.mine_level_wise(
                self.baskets_, min_count, is_admissible, max_itemsets
            )
        elif max_length is None:
            return frequent_itemsets.mine_depth_first(
                self.baskets_, min_count, kind, None, max_itemsets
            )
        else:
            itemsets = frequent_itemsets.mine_depth_first(
                self.baskets_, min_count, "all", max_length, max_itemsets
            )
        if itemsets is None or kind == "all":
            return itemsets
        return frequent_itemsets.select_condensed(itemsets, kind)

    def _find_top_k_support(self, lower_bound: int, k: int) -> tuple[int, int | None]:
        """Return the highest `min_count` that yields `k` itemsets, and the `max_length` to use.

        The length is reduced if ties at `min_count` would exceed `max_itemsets`. The number of
        maximal itemsets is not monotonic in support, so their threshold comes from closed itemsets.
        """
        kind = "all" if self.kind == "all" else "closed"
        can_stop_at_k = self.min_length == 1 and (kind == "all" or self.max_length is None)
        max_itemsets = min(k if can_stop_at_k else self.max_itemsets, self.max_itemsets)

        def has_enough_itemsets(min_count: int, max_length: int | None = self.max_length) -> bool:
            itemsets = self._search_itemsets(kind, min_count, max_length, max_itemsets)
            return itemsets is None or len(self._filter_by_min_length(itemsets)) >= k

        min_count = _find_max_count(has_enough_itemsets, lower_bound, self.n_baskets_)
        max_length = self.max_length
        if (
            kind != "all"
            or self._search_itemsets(kind, min_count, max_length, self.max_itemsets) is not None
        ):
            return min_count, max_length
        more_frequent_itemsets = self._search_itemsets(
            kind, min_count + 1, max_length, self.max_itemsets
        )
        initial_length = max(
            len(more_frequent_itemsets.blocks) if more_frequent_itemsets else 0, self.min_length
        )
        max_length = next(
            length for length in count(initial_length) if has_enough_itemsets(min_count, length)
        )
        return min_count, max_length

    def _filter_by_min_length(self, itemsets: Itemsets) -> Itemsets:
        if self.min_length == 1:
            return itemsets
        blocks = [block for block in itemsets.blocks if block.items.shape[1] >= self.min_length]
        return Itemsets.from_blocks(itemsets.vocabulary, itemsets.n_baskets, blocks)

    def _build_limit_error(self, min_count: int) -> LimitError:
        cause = (
            f"over {self.max_itemsets:,} itemsets are in at least {min_count:,} "
            f"of the {self.n_baskets_:,} baskets"
        )
        fixes = ["raise min_support"]
        if self.kind == "all" and not self.max_length:
            fixes.append("set kind to closed or maximal")
        fixes += ["set a low max_length", "or set top_k without min_support"]
        return LimitError(cause, fix=", ".join(fixes))


def _match_items(
    parameter: str,
    value: ItemNames,
    vocabulary: Sequence[Any],
    sources: Mapping[str, Collection[str]] | None = None,
) -> np.ndarray:
    """Return a mask over `vocabulary` of the items that `value` names, directly or by column."""
    aliases = [{format_category(item), *(sources or {}).get(item, ())} for item in vocabulary]
    requested = set(map(format_category, _to_name_list(value)))
    valid_names = set().union(*aliases)
    if unknown_names := requested - valid_names:
        name = min(unknown_names)
        cause = f"{parameter} names {name}, which is not an item or a column"
        raise ModelError(cause, fix=suggest_name(name, valid_names))
    return np.array([not requested.isdisjoint(names) for names in aliases], bool)


def _compute_min_count(support: float, n_baskets: int) -> int:
    """Return the smallest count that reaches `support`: 7 for 0.28 of 25, though 0.28 * 25 > 7."""
    if isinstance(support, Integral):
        return int(support)
    fraction = float(str(support))  # read a float32 as the decimal that it prints as
    return next(
        candidate_count
        for candidate_count in count(max(ceil(fraction * n_baskets) - 1, 1))
        if candidate_count / n_baskets >= fraction
    )


def _find_max_count(
    has_enough_itemsets: Callable[[int], bool], lower_bound: int, upper_bound: int
) -> int:
    """Return the highest count that satisfies `has_enough_itemsets`, or else `lower_bound`.

    Mining is slower at low counts, so the search descends geometrically before it bisects.
    """
    low, high = upper_bound, upper_bound + 1
    while low > lower_bound and not has_enough_itemsets(low):
        low, high = max(low * 2 // 3, lower_bound), low
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if has_enough_itemsets(middle) else (low, middle)
    return max(low, lower_bound)


def _to_name_list(value: ItemNames) -> list[Hashable]:
    """Normalize a parameter that is one name, a collection of names or None to a list."""
    if isinstance(value, Collection) and not isinstance(value, str):
        return list(value)
    return [] if value is None else [value]
