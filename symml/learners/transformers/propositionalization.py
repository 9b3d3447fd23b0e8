"""`Patterns`: the step that propositionalizes first-order observations."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Self

from symml.data.dataset import Dataset, Labels, is_database_examples
from symml.data.observations import are_observations
from symml.data.table import Table
from symml.errors import DataError
from symml.learners.base.transformer import BaseTransformer
from symml.logic.clauses import Clause
from symml.logic.program import Observation, Statement
from symml.models.block_model import extract_observations
from symml.preparation.relational.propositionaliser import Propositionaliser


@dataclass(eq=False, repr=False)
class Patterns(BaseTransformer):
    """Convert first-order observations to columns of pattern counts and aggregates.

    A learner of tables applies this step to observations automatically, with the defaults.

    Parameters
    ----------
    max_length : int, default=4
        The maximum number of atoms in a pattern, from 1 to 8.
    min_support : float, default=0.05
        The minimum fraction of the observations in which a pattern must hold.
    max_columns : int, default=200
        The maximum number of output columns.

    Attributes
    ----------
    columns_ : Propositionaliser
        The selected patterns. `clauses` returns their definitions.

    Raises
    ------
    ModelError
        From `fit`, if a parameter is invalid.
    DataError
        If `X` is a table.

    Examples
    --------
    >>> from symml import DecisionTree, Pipeline
    >>> model = Pipeline([Patterns(max_length=2), DecisionTree()])
    >>> model.get_params()["patterns__max_length"]
    2
    """

    max_length: int = 4
    min_support: float = 0.05
    max_columns: int = 200

    def fit(self, X: Dataset, y: Labels | None = None) -> Self:
        """Select patterns from the observations `X` and optional labels `y`, and return self."""
        self._validate_numeric_parameter("max_length", 1, 8, integer=True)
        self._validate_numeric_parameter("min_support", 0, 1)
        self._validate_numeric_parameter("max_columns", 1, integer=True)
        self.columns_ = Propositionaliser(**self.get_params()).fit(_validate_observations(X), y)
        self.schema_, self.required_names_ = (), set()
        return self

    def _get_output_headers(self) -> list[str]:
        return list(dict.fromkeys(clause.head.name for clause in self.clauses()))

    def transform_table(self, X: Dataset) -> Table:
        self._check_is_fitted()
        return self.columns_.transform(_validate_observations(X))

    def clauses(self) -> list[Clause]:
        """Return the clauses that define the output columns."""
        self._check_is_fitted()
        return self.columns_.build_clauses()

    def build_statements(self, names: Collection[str]) -> list[Statement]:
        return [clause for clause in self.clauses() if clause.head.name in names]


def _validate_observations(X: Dataset) -> Sequence[Observation]:
    if is_database_examples(X):
        raise DataError("a database gets aggregates, not patterns", fix="leave that step out")
    if not are_observations(X := extract_observations(X)):
        raise DataError("patterns takes first-order data, not a table", fix="leave that step out")
    return X
