"""The sequence classifier, with one hidden Markov model per class."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from symml.data.dataset import Dataset, Labels
from symml.data.sequences.dataset import Sequences, as_sequences
from symml.data.sequences.numeric import (
    AUTO,
    CATEGORICAL,
    EMISSION_TYPES,
    GAUSSIAN,
    NumericSequences,
    as_training_sequences,
)
from symml.files import PathLike
from symml.learners.base.probabilistic import ProbabilisticEstimator, build_class_variable
from symml.learners.base.supervised import BaseClassifier
from symml.learners.hmm.learner import HMM
from symml.models.hmm.chain import NEXT, START, STATE
from symml.models.hmm.classifier import SequenceClassifier, read_sequence_column
from symml.models.label_validation import validate_labels
from symml.models.random_variables import Variable
from symml.progress import suppress_notes_and_progress, track_progress


@dataclass(eq=False, repr=False)
class HMMClassifier(ProbabilisticEstimator, BaseClassifier):
    """Classify whole sequences by fitting one `HMM` to the sequences of each class.

    Parameters
    ----------
    n_states : int, default=3
        Number of hidden states per class.
    max_iter : int, default=100
        Maximum number of Baum-Welch iterations.
    tol : float, default=1e-2
        Baum-Welch stops when the log likelihood improves by less than this.
    n_init : int, default=3
        Number of random initializations. The result with the highest likelihood is used.
    alpha : float, default=0.1
        Positive pseudocount, so that an event that a class lacks has nonzero probability.
    random_state : int or None, default=0
        Seed for the initializations.
    emissions : {"auto", "categorical", "gaussian"}, default="auto"
        Whether the items are symbols or measurements. "auto" decides from the data.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels.
    model_ : SequenceClassifier
        The class priors and one hidden Markov model per class.

    Examples
    --------
    >>> genes = ["ACGCGCGT", "GCGCGGCC", "ATATTAAT", "TTAATATA"]
    >>> model = HMMClassifier().fit(genes, ["island", "island", "sea", "sea"])
    >>> model.predict(["CGCGAC"]).tolist()
    ['island']
    """

    model_: SequenceClassifier = field(init=False)

    n_states: int = 3
    max_iter: int = 100
    tol: float = 1e-2
    n_init: int = 3
    alpha: float = 0.1
    random_state: int | None = 0
    emissions: str = AUTO

    def read_data(
        self, paths: Sequence[PathLike], target: str | None = None, labelled: bool = True
    ) -> tuple[Sequences, Labels | None]:
        lines, y = read_sequence_column(paths, target, labelled)
        return as_sequences(lines), y

    def fit(self, X: Dataset, y: Labels | None = None) -> Self:  # type: ignore[override]
        """Fit one hidden Markov model per class.

        Parameters
        ----------
        X : iterable of sequences or of str
            Training sequences of hashable symbols.
        y : array-like of shape (n_sequences,)
            The class of each sequence.

        Returns
        -------
        self : HMMClassifier
        """
        self._reset()
        self._validate_numeric_parameter("alpha", 1e-12, 1e12)
        self._validate_choice_parameter("emissions", EMISSION_TYPES)
        sequences = as_training_sequences(X, None, self.emissions)
        emissions = GAUSSIAN if isinstance(sequences, NumericSequences) else CATEGORICAL
        learner = HMM(**self.get_params()).set_params(emissions=emissions)
        labels = validate_labels(y, len(sequences))
        self.schema_ = ()
        self.target_ = self._build_target_attribute(y, labels)
        codes = self._encode_labels(labels)
        models = []
        for code in track_progress(range(len(self.classes_)), "training each class"):
            with suppress_notes_and_progress():
                models.append(learner.fit(_select_sequences(sequences, codes == code)).model_)
        target_variable = build_class_variable(self, [])
        if target_variable.name in (STATE, START, NEXT, *models[0].emission_names):
            target_variable = Variable("class", target_variable.values, target_variable.kind)
        self.model_ = SequenceClassifier(target_variable, np.bincount(codes) / len(codes), models)
        return self

    def _validate_input(self, X: Dataset) -> Any:
        self._check_is_fitted()
        return X

    def _proba(self, table: Dataset) -> np.ndarray:
        return self.model_.predict_proba(table)


def _select_sequences(sequences: Sequences, is_selected: np.ndarray) -> Sequences:
    """Select sequences and keep all symbols, so that the classes' likelihoods are comparable."""
    if isinstance(sequences, NumericSequences):
        return sequences[is_selected]
    codes = sequences.codes[sequences.find_positions(is_selected)]
    return Sequences(sequences.symbols, codes, sequences.lengths[is_selected].cumsum())
