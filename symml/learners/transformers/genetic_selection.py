"""`Evolve`: wrapper feature selection (Kohavi and John, 1997) by a genetic algorithm."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from symml.data.dataset import Labels
from symml.data.table import Table
from symml.errors import DataError
from symml.learners.base.estimator import Estimator
from symml.learners.evaluation import LabelledData, Trainable, run_fold
from symml.learners.genetic.chromosomes import Bits
from symml.learners.genetic.optimiser import evolve
from symml.learners.transformers.base import Transformer
from symml.measures.scores import accuracy, r_squared
from symml.measures.splits import spread_order
from symml.progress import suppress_notes_and_progress
lazy from symml.learners.tree.learner import DecisionTree

MAX_SAMPLE_ROWS = 5000


@dataclass(eq=False, repr=False)
class Evolve(Transformer):
    """Select the subset of columns with the best cross-validated score, by a genetic algorithm.

    Parameters
    ----------
    estimator : estimator or None, default=None
        The learner whose accuracy or R² is the score. None means a `DecisionTree`.
    penalty : float, default=0.002
        The amount subtracted from the score for each selected column.
    cv : int, default=3
        The number of folds. At most 5,000 rows are used.
    population : int, default=24
        The number of subsets in each generation.
    generations : int or None, default=30
        The maximum number of generations.
    patience : int or None, default=6
        The search stops after this many generations without improvement.
    time_limit : float or None, default=None
        The search stops after this many seconds.
    random_state : int or None, default=0
        The seed of the random number generator. None makes each fit differ.

    Attributes
    ----------
    columns_ : list of str
        The headers of the selected columns.
    history_ : list
        The fitness of each generation. It is optimistically biased, since the search maximises it.

    Raises
    ------
    ModelError
        From `fit`, if a parameter is invalid.

    Examples
    --------
    >>> X = {"size": range(100, 160, 2), "noise": [0, 1, 2] * 10}
    >>> Evolve().fit(X, ["small"] * 15 + ["large"] * 15).columns_
    ['size']
    """

    estimator: Trainable | None = None
    penalty: float = 0.002
    cv: int = 3
    population: int = 24
    generations: int | None = 30
    patience: int | None = 6
    time_limit: float | None = None
    random_state: int | None = 0

    def _fit(self, table: Table, y: Labels | None) -> None:
        self._validate_numeric_parameter("penalty", 0)
        self._validate_numeric_parameter("cv", 2, integer=True)
        estimator = DecisionTree() if self.estimator is None else self.estimator
        column_indices = np.array(self._select_columns(table, lambda attribute: True, ""), np.intp)
        if not len(column_indices):
            raise DataError("there are no columns to choose from")
        data = self._sample_rows(
            table, y, isinstance(estimator, Estimator) and estimator.regression
        )
        folds = data.generate_test_indices(self.cv, seed=self.random_state or 0)

        @cache
        def compute_fitness(columns: tuple[int, ...]) -> float:
            if not columns:
                return np.nan
            subset = replace(data, X=data.X.select_columns(columns))
            return _compute_cv_score(estimator, subset, folds) - self.penalty * len(columns)

        all_columns_chromosome = np.ones((1, len(column_indices)), int)
        evolution = evolve(
            lambda bits: compute_fitness(tuple(column_indices[bits > 0])),
            Bits(len(column_indices)),
            all_columns_chromosome,
            population=self.population,
            generations=self.generations,
            patience=self.patience,
            time_limit=self.time_limit,
            random_state=self.random_state,
            crossover="uniform",
        )
        selected_attributes = [table.attributes[j] for j in column_indices[evolution.best > 0]]
        self.columns_ = [attribute.column for attribute in selected_attributes]
        self.history_ = evolution.history
        selected_names = {attribute.name for attribute in selected_attributes}
        self.removed_names_ = {attribute.name for attribute in table.attributes} - selected_names

    def _sample_rows(self, table: Table, y: Labels | None, regression: bool) -> LabelledData:
        """Return the labelled rows, or a stratified sample of `MAX_SAMPLE_ROWS` of them."""
        classes = self._encode_classes(y, len(table))
        row_indices = np.flatnonzero(classes >= 0)
        if len(row_indices) > MAX_SAMPLE_ROWS:
            row_indices = row_indices[
                spread_order(classes[row_indices], self.random_state or 0)[:MAX_SAMPLE_ROWS]
            ]
        labels = np.asarray(y).ravel() if regression else classes
        return LabelledData.from_dataset(table[row_indices], labels[row_indices], regression)


def _compute_cv_score(estimator: Trainable, data: LabelledData, folds: list[np.ndarray]) -> float:
    predicted = np.empty(len(data))
    with suppress_notes_and_progress():
        for test_indices in folds:
            predicted[test_indices] = run_fold(estimator, data, test_indices).predictions.y_pred
    return (r_squared if data.classes is None else accuracy)(data.y_true, predicted)
