"""The naive Bayes estimator, with batch and incremental fitting."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
lazy from numpy.typing import ArrayLike
lazy from sklearn.utils import Tags

from symml.data.dataset import CsrMatrix, Dataset, Labels, SampleWeight, is_sparse
from symml.data.inference.raw_table import generate_headers
from symml.data.table import Table
from symml.errors import DataError, ModelError
from symml.learners.base.incremental import merge_batch_schema, restore_state_on_error
from symml.learners.base.probabilistic import ProbabilisticEstimator, build_class_variable
from symml.learners.base.supervised import BaseClassifier, ClassWeight
from symml.learners.bayes.sufficient_statistics import (
    FrequencyStatistics,
    GaussianStatistics,
    TrainingBatch,
)
from symml.logic.schema import NUMBER, Attribute, make_attribute_names
from symml.models.label_validation import resolve_labels, validate_labels, validate_weights
from symml.models.labels import align_labels
from symml.models.naive_bayes.model import EvidenceWeight, NaiveBayesModel
from symml.models.naive_bayes.word_counts import COUNTS, WORDS, to_csr_counts
from symml.models.probabilistic import normalize_log_probabilities
from symml.models.probability_tables import normalize_counts, validate_table
from symml.models.random_variables import Variable
from symml.preparation.vocabulary import is_text
from symml.progress import log_note

MIN_COUNT_COLUMNS = 20
COUNT_DETECTION_SAMPLE_SIZE = 100
MAX_CLASSES_SHOWN = 20
MIN_COUNT_SPARSITY = 0.6  # integer columns with a larger fraction of zeros are word counts

type NaiveBayesInput = Table | CsrMatrix
"""Validated input: a table, or a sparse matrix of word counts."""


@dataclass(eq=False, repr=False)
class NaiveBayes(ProbabilisticEstimator, BaseClassifier):
    """Naive Bayes classifier for categorical, numeric, free-text and word-count columns.

    Categories and words are multinomial within each class, and numbers and dates are Gaussian.
    Missing values and unseen categories or words contribute no evidence.

    Parameters
    ----------
    alpha : float, default=1.0
        Pseudocount added to the count of each category and word.
    var_smoothing : float, default=1e-3
        Fraction of a column's overall variance that is added to each class's variance.
    counts : "auto", bool or collection of str, default="auto"
        The columns that are word counts: their names, True for all numeric columns, or False for
        none. "auto" selects a sparse matrix, or 20 or more non-negative integer columns in which
        over 60% of the values are zero.
    class_weight : "balanced" or dict, default=None
        Weights that scale the class frequencies in the prior.
    exclude : collection of str, default=()
        Columns to ignore.
    priors : array-like of shape (n_classes,), default=None
        Prior probability of each class in `classes_`. If None, the class frequencies are used.
        It cannot be combined with `class_weight`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels.
    class_count_ : ndarray of shape (n_classes,)
        Total sample weight of each class.
    prior_ : ndarray of shape (n_classes,)
        Prior probability of each class.
    model_ : NaiveBayesModel
        The fitted model.

    Examples
    --------
    >>> X = {"sky": ["sunny", "sunny", "rainy", "rainy"]}
    >>> model = NaiveBayes().fit(X, ["play", "play", "stay", "stay"])
    >>> model.predict_proba({"sky": ["sunny"]}).round(2).tolist()
    [[0.75, 0.25]]
    """

    model_: NaiveBayesModel = field(init=False)
    statistics_: list[FrequencyStatistics | GaussianStatistics] = field(init=False)

    alpha: float = 1.0
    var_smoothing: float = 1e-3
    counts: str | bool | Collection[str] = "auto"
    class_weight: ClassWeight = None
    exclude: Collection[str] = ()
    priors: ArrayLike | None = None

    def fit(
        self, X: Dataset, y: Labels | None = None, sample_weight: SampleWeight | None = None
    ) -> Self:
        """Fit the model, discarding any earlier fit.

        Parameters
        ----------
        X : Dataset of shape (n_rows, n_columns)
            Training data: a table or a sparse matrix of word counts.
        y : array-like of shape (n_rows,), default=None
            Class labels. May be omitted if `X` is a list of labelled observations.
        sample_weight : array-like of shape (n_rows,), default=None
            Non-negative weight of each row.

        Returns
        -------
        self : NaiveBayes
        """
        self._reset()
        return self.partial_fit(X, y, sample_weight=sample_weight)

    def partial_fit(
        self,
        X: Dataset,
        y: Labels | None = None,
        classes: ArrayLike | None = None,
        sample_weight: SampleWeight | None = None,
    ) -> Self:
        """Update the model with a batch, which may contain new classes, categories and words.

        The result equals that of one `fit` on all batches, except that the first batch determines
        each column's distribution type. If the call raises, the model is unchanged.

        Parameters
        ----------
        X : Dataset of shape (n_rows, n_columns)
            The batch.
        y : array-like of shape (n_rows,), default=None
            Class labels. May be omitted if `X` is a list of labelled observations.
        classes : array-like, default=None
            Classes to register even if they do not occur in `y`.
        sample_weight : array-like of shape (n_rows,), default=None
            Non-negative weight of each row.

        Returns
        -------
        self : NaiveBayes
        """
        self._validate_numeric_parameter("alpha", 0, 1e12)
        self._validate_numeric_parameter("var_smoothing", 1e-15, 1e12)
        X, y = resolve_labels(X, y)
        with restore_state_on_error(self):
            self._fit_batch(X, y, classes, sample_weight)
        return self

    def _fit_batch(
        self,
        X: Dataset,
        y: Labels | None,
        classes: ArrayLike | None,
        sample_weight: SampleWeight | None,
    ) -> None:
        is_first_batch = not self.is_fitted
        rows = self._initialize_statistics(X, y) if is_first_batch else self._validate_batch(X)
        labels = validate_labels(y, rows.shape[0])
        weights = validate_weights(sample_weight, len(labels))
        codes = self._encode_labels(labels) if is_first_batch else self._register_classes(labels)
        if is_first_batch:
            self.class_count_ = np.zeros(len(self.classes_))
            self.target_ = self._build_target_attribute(y, labels)
            if "width_" in vars(self):
                del self.schema_
        if classes is not None:
            self._register_classes(np.asarray(classes))
            codes = self._register_classes(labels)
        attributes = rows.attributes if isinstance(rows, Table) else ()
        column_indices = {attribute.column: j for j, attribute in enumerate(attributes)}
        batch = TrainingBatch(rows, codes, weights, len(self.classes_), column_indices)
        self.statistics_ = [statistic.accumulate_batch(batch) for statistic in self.statistics_]
        self.class_count_ = self.class_count_ + np.bincount(codes, weights, len(self.classes_))
        self.prior_ = self._compute_class_prior()
        self.model_ = self._build_model()

    def _compute_class_prior(self) -> np.ndarray:
        class_count = len(self.classes_)
        if self.priors is None:
            return normalize_counts(
                self._apply_class_weight(np.arange(class_count), self.class_count_)
            )
        if self.class_weight is not None:
            raise ModelError("priors and class_weight are both set", fix="set only one of them")
        try:
            return validate_table(self.priors, build_class_variable(self, []), [])
        except ModelError:
            class_names = ", ".join(map(str, self.classes_[:MAX_CLASSES_SHOWN]))
            fix = f"give {class_count} probabilities that sum to 1, for {class_names}"
            raise ModelError(f"priors cannot be {self.priors!r}", fix=fix) from None

    def _initialize_statistics(self, X: Dataset, y: Labels | None) -> NaiveBayesInput:
        """Create the empty statistics for each column, and return the validated rows of `X`."""
        if is_sparse(X) and self.counts in ("auto", True) and not self.exclude:
            rows = to_csr_counts(X)
            self.width_, self.schema_ = rows.shape[1], ()
            word_variable = Variable("word", tuple(generate_headers(self.width_)), COUNTS)
            self.statistics_ = [FrequencyStatistics(word_variable)]
            return rows
        table = self._fit_schema(X.toarray() if is_sparse(X) else X, y)
        attribute_columns = zip(table.attributes, table.values.T, strict=True)
        text_names = {
            attribute.name
            for attribute, values in attribute_columns
            if not attribute.is_ordered and is_text(attribute, values)
        }
        table = self._drop_identifier_columns(table, text_names)
        count_indices = self._find_count_columns(table)
        gaussian_variables = []
        self.statistics_ = []
        for j, attribute in enumerate(table.attributes):
            if not attribute.is_ordered:
                variable_type = WORDS if attribute.name in text_names else attribute.kind
                self.statistics_.append(
                    FrequencyStatistics(Variable(attribute.column, (), variable_type))
                )
            elif j not in count_indices:
                gaussian_variables.append(
                    Variable(attribute.column, (), attribute.kind, unit=attribute.unit)
                )
        if gaussian_variables:
            self.statistics_.append(GaussianStatistics(tuple(gaussian_variables)))
        if count_indices:
            [name] = make_attribute_names(
                ["word"], [attribute.column for attribute in self.schema_]
            )
            columns = tuple(table.attributes[j].column for j in sorted(count_indices))
            self.statistics_.append(FrequencyStatistics(Variable(name, columns, COUNTS)))
        return table

    def _find_count_columns(self, table: Table) -> set[int]:
        numeric_indices = [
            j for j, attribute in enumerate(table.attributes) if attribute.kind == NUMBER
        ]
        if isinstance(self.counts, bool):
            return set(numeric_indices if self.counts else ())
        if self.counts != "auto":
            names = [self.counts] if isinstance(self.counts, str) else self.counts
            requested_indices = {table.get_column_index(name) for name in names}
            if non_numeric_indices := requested_indices.difference(numeric_indices):
                column = table.attributes[min(non_numeric_indices)].column
                raise ModelError(f"counts must name numeric columns, got {column}")
            return requested_indices
        numeric_indices = [j for j in numeric_indices if not table.attributes[j].unit]
        # A small sample rejects most tables before all rows are scanned.
        for values in (table.values[:COUNT_DETECTION_SAMPLE_SIZE], table.values):
            if len(numeric_indices) < MIN_COUNT_COLUMNS:
                return set()
            if len(numeric_indices) != table.shape[1]:
                values = values[:, numeric_indices]
            is_count = ~((values < 0) | (values > np.floor(values))).any(axis=0)
            zero_fractions = (values == 0).mean(axis=0)
            numeric_indices = np.array(numeric_indices)[is_count].tolist()
        if (
            len(numeric_indices) < MIN_COUNT_COLUMNS
            or zero_fractions[is_count].mean() <= MIN_COUNT_SPARSITY
        ):
            return set()
        log_note(
            f"reading {len(numeric_indices)} columns as word counts; "
            "counts=false reads them as numbers"
        )
        return set(numeric_indices)

    def _validate_batch(self, X: Dataset) -> NaiveBayesInput:
        """Validate a batch after the first, and add its new categories to `schema_`."""
        rows = self._validate_input(X)
        if isinstance(rows, Table):
            text_names = {
                variable.name for variable in self.model_.variables if variable.kind == WORDS
            }
            self.schema_ = merge_batch_schema(
                self.schema_,
                (attribute for attribute in rows.attributes if attribute.column not in text_names),
            )
        return rows

    def _validate_input(self, X: Dataset) -> Any:
        """Return a Table, or a CSR matrix if both `X` and the training data are sparse."""
        if not (is_sparse(X) and "width_" in vars(self)):
            return super()._validate_input(X.toarray() if is_sparse(X) else X)
        if X.shape[-1] != self.width_:
            raise DataError(f"X has {X.shape[-1]} features, but the model has {self.width_}")
        return to_csr_counts(X)

    def _register_classes(self, labels: np.ndarray) -> np.ndarray:
        """Return the class codes of `labels`, after extending the statistics for new classes."""
        all_classes, codes = align_labels(labels, self.classes_)
        if len(all_classes) == len(self.classes_):
            return codes
        previous_class_count = len(self.classes_)
        code_mapping = self._encode_labels(all_classes)

        def expand_totals(totals: np.ndarray) -> np.ndarray:
            expanded = np.zeros((len(all_classes), *totals.shape[1:]))
            expanded[code_mapping[:previous_class_count]] = totals
            return expanded

        self.class_count_ = expand_totals(self.class_count_)
        self.statistics_ = [
            statistic
            if statistic.totals is None
            else replace(statistic, totals=expand_totals(statistic.totals))
            for statistic in self.statistics_
        ]
        return code_mapping[codes]

    def _build_model(self) -> NaiveBayesModel:
        distributions = [
            distribution
            for statistic in self.statistics_
            for distribution in statistic.estimate_distributions(self.alpha, self.var_smoothing)
        ]
        if "width_" not in vars(self):
            column_indices = {attribute.column: j for j, attribute in enumerate(self.schema_)}
            distributions.sort(
                key=lambda distribution: column_indices.get(
                    distribution[0].name, len(column_indices)
                )
            )
        variables = [variable for variable, _ in distributions]
        arrays = [array for _, array in distributions]
        return NaiveBayesModel(
            build_class_variable(self, variables), self.prior_, variables, arrays
        )

    def _compute_joint_log_likelihood(self, rows: NaiveBayesInput) -> np.ndarray:
        if isinstance(rows, Table):
            return self.model_.compute_table_log_likelihoods(rows)
        return self.model_.compute_joint_log_likelihoods(rows)

    def _predict_codes(self, table: NaiveBayesInput) -> np.ndarray:
        return self._compute_joint_log_likelihood(table).argmax(axis=1)

    def _proba(self, table: NaiveBayesInput) -> np.ndarray:
        return normalize_log_probabilities(self._compute_joint_log_likelihood(table))

    def predict_log_proba(self, X: Dataset) -> np.ndarray:
        """Return the natural log of each class's probability.

        Parameters
        ----------
        X : Dataset of shape (n_rows, n_columns)
            Rows to classify.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            Columns are in the order of `classes_`.
        """
        joint_log_likelihood = self._compute_joint_log_likelihood(self._validate_input(X))
        return joint_log_likelihood - np.logaddexp.reduce(
            joint_log_likelihood, axis=1, keepdims=True
        )

    def weigh(
        self, X: Dataset, most: int | None = None
    ) -> list[tuple[object, object, list[EvidenceWeight]]]:
        """Compute each fact's weight of evidence for the predicted class against the runner-up.

        Parameters
        ----------
        X : Dataset of shape (n_rows, n_columns)
            Rows to classify.
        most : int, default=None
            Maximum number of facts to list per row. The rest are summed as one entry.

        Returns
        -------
        list of (predicted class, runner-up class, list of (fact, bits))
            One tuple per row. The bits sum to the log odds.
        """
        rows = self._validate_input(X)  # raises if unfitted, so it precedes the use of model_
        return self.model_.weigh(rows, most)

    def explain(self, X: Dataset) -> list[str]:
        """Describe each row's weights of evidence.

        Parameters
        ----------
        X : Dataset of shape (n_rows, n_columns)
            Rows to classify.

        Returns
        -------
        list of str
            One line per row.
        """
        rows = self._validate_input(X)
        return self.model_.explain(rows)

    def __getattr__(self, name: str) -> Any:
        """Build the schema of a sparse matrix lazily, since it may have a million columns."""
        if name not in ("schema_", "required_names_") or "width_" not in vars(self):
            return super().__getattr__(name)
        self.schema_ = tuple(Attribute(header, NUMBER) for header in generate_headers(self.width_))
        self.required_names_ = {attribute.name for attribute in self.schema_}
        return vars(self)[name]

    def has_valid_state(self) -> bool:
        return {len(self.classes_)} == {len(self.class_count_), len(self.model_.prior)}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
