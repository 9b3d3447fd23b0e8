"""The base class of estimators whose model is a probability block in a knowledge base."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from symml.data.table import Table
from symml.errors import ModelError
from symml.files import PathLike
from symml.learners.base.estimator import Estimator
from symml.learners.base.supervised import BaseClassifier
from symml.logic.database_attributes import find_layout
from symml.models.labels import to_constant
from symml.models.probabilistic import BaseProbabilisticModel
from symml.models.protocol import get_schema
from symml.models.random_variables import Variable
from symml.preparation.encoding import is_identifier_column
from symml.progress import log_note

# A column is an identifier if its category count exceeds both this count and this fraction of rows.
MAX_NON_IDENTIFIER_CATEGORIES = 50
MAX_NON_IDENTIFIER_FRACTION = 0.9


class ProbabilisticEstimator(Estimator):
    """Delegates unknown public attributes to the fitted `model_`, which `save` writes as text."""

    model_: BaseProbabilisticModel

    @property
    def is_fitted(self) -> bool:
        return "model_" in vars(self)

    def save(self, path: PathLike) -> None:
        """Write the model as text or, if `path` ends in `.npz`, the estimator as an archive.

        Parameters
        ----------
        path : str or path-like
            The output file.

        Raises
        ------
        ModelError
            If the estimator is not fitted, or a model of first-order data is to be saved as text.
        """
        self._check_is_fitted()
        if str(path).lower().endswith(".npz"):
            super().save(path)
        elif self.propositionaliser_ or find_layout(get_schema(self)):
            raise ModelError(
                "a model of first-order data or a database has no text form",
                fix="save it to a .npz file",
            )
        else:
            self.model_.save(path)

    def _drop_identifier_columns(
        self, table: Table, protected_names: Collection[str] = ()
    ) -> Table:
        """Return `table` without columns, such as names or free text, whose values rarely repeat.

        Columns in `protected_names` are never dropped, and nothing is dropped if no column would
        remain.
        """
        max_categories = max(
            MAX_NON_IDENTIFIER_CATEGORIES, MAX_NON_IDENTIFIER_FRACTION * len(table)
        )
        candidates = {
            j: attribute
            for j, attribute in enumerate(table.attributes)
            if attribute.name not in protected_names
        }
        identifier_attributes = [
            attribute
            for j, attribute in candidates.items()
            if len(attribute.categories) > max_categories
            and len(np.unique(table.values[:, j])) > max_categories
        ]
        identifier_attributes += [
            attribute
            for j, attribute in candidates.items()
            if attribute not in identifier_attributes and is_identifier_column(table, j)
        ]
        if not identifier_attributes or len(identifier_attributes) == table.shape[1]:
            return table
        headers = [attribute.column for attribute in identifier_attributes]
        log_note(f"leaving out {', '.join(headers)}, whose values seldom repeat")
        self.required_names_ -= {attribute.name for attribute in identifier_attributes}
        return table.drop(headers)

    def __str__(self) -> str:
        return str(self.model_) if self.is_fitted else repr(self)

    def __getattr__(self, name: str) -> Any:
        if name[0] == "_" or name[-1] == "_" or not self.is_fitted:
            hint = "" if self.is_fitted else " before it is fitted"
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}{hint}")
        return getattr(self.model_, name)


def build_class_variable(
    classifier: BaseClassifier, feature_variables: Sequence[Variable]
) -> Variable:
    """Return the target's variable, named by its header unless a feature has that name."""
    target = classifier.target_
    has_name_conflict = any(variable.name == target.column for variable in feature_variables)
    name = target.name if has_name_conflict else target.column
    return Variable(name, tuple(map(to_constant, classifier.classes_.tolist())), target.kind)
