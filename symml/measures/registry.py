"""Measures by name, such as `accuracy`, `macro_f1`, `f2`, `lift_at_10%` and `rmse`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from symml.errors import ModelError, suggest_name
from symml.measures import ranking, scores

CLASSIFICATION_MEASURES = (
    "accuracy", "balanced_accuracy", "precision", "recall", "fpr", "fnr", "f1", "macro_f1",
    "weighted_f1", "roc_auc", "average_precision", "ks", "log_loss", "brier",
)  # fmt: skip
REGRESSION_MEASURES = {"rmse": scores.rmse, "mae": scores.mae, "r2": scores.r_squared}
PROBABILITY_LOSSES = {"log_loss": scores.log_loss, "brier": scores.compute_brier_score}
RANKING_MEASURES = {
    "roc_auc": scores.compute_auc,
    "average_precision": ranking.compute_average_precision,
    "ks": ranking.compute_ks,
}
TOP_K_MEASURES = {"precision": ranking.compute_precision_at, "lift": ranking.compute_lift_at}

NUMBER = r"(\d+(?:\.\d+)?)"
PER_CLASS_PATTERN = re.compile(rf"(?:(macro|weighted)_)?(precision|recall|fpr|fnr|f{NUMBER})")
TOP_K_PATTERN = re.compile(rf"(precision|lift)_at_(?=[0.]*[1-9]){NUMBER}(%?)")
COST_PATTERN = re.compile(rf"cost_{NUMBER}_to_{NUMBER}")  # a false negative, and a false positive
PATTERN_EXAMPLES = ("precision_at_100", "lift_at_10%", "cost_5_to_1")


@dataclass(frozen=True, eq=False)
class Predictions:
    """True and predicted class codes or numbers. `probabilities` has one column per class."""

    y_true: np.ndarray
    y_pred: np.ndarray
    probabilities: np.ndarray | None = None

    def __getitem__(self, rows: np.ndarray) -> Predictions:
        probabilities = None if self.probabilities is None else self.probabilities[rows]
        return Predictions(self.y_true[rows], self.y_pred[rows], probabilities)

    @classmethod
    def concatenate_parts(cls, parts: Sequence[Predictions]) -> Predictions:
        probabilities = [part.probabilities for part in parts if part.probabilities is not None]
        return cls(
            np.concatenate([part.y_true for part in parts]),
            np.concatenate([part.y_pred for part in parts]),
            None if len(probabilities) < len(parts) else np.concatenate(probabilities),
        )


@dataclass(frozen=True)
class Measure:
    """A metric, selected by `name`. `n_classes` is 0 for a numeric target.

    A per-class metric is computed for the class `positive`, or macro-averaged if that is None.

    >>> Measure("recall", 2, positive=1)(Predictions(np.array([0, 1, 1]), np.array([0, 0, 1])))
    0.5
    """

    name: str
    n_classes: int = 0
    positive: int | None = None

    def __post_init__(self) -> None:
        valid_names = (
            (*CLASSIFICATION_MEASURES, *PATTERN_EXAMPLES) if self.n_classes else REGRESSION_MEASURES
        )
        patterns = (PER_CLASS_PATTERN, TOP_K_PATTERN, COST_PATTERN) if self.n_classes else ()
        if self.name in valid_names or any(pattern.fullmatch(self.name) for pattern in patterns):
            return
        task_name = "classes" if self.n_classes else "numbers"
        cause = f"there is no measure {self.name} for {task_name}"
        fix = suggest_name(self.name, valid_names) or f"choose from {', '.join(valid_names)}"
        raise ModelError(cause, fix=fix)

    @property
    def sign(self) -> int:
        """1 if higher values are better, and -1 if lower values are."""
        return -1 if self._is_loss or self.name.endswith(("fpr", "fnr")) else 1

    @property
    def _is_loss(self) -> bool:
        return self.name.startswith(("rmse", "mae", "cost", *PROBABILITY_LOSSES))

    @property
    def bounds(self) -> tuple[float, float]:
        lower = -np.inf if self.name == "r2" else 0
        upper = np.inf if self._is_loss or self.name.startswith("lift") else 1
        return lower, upper

    @property
    def is_percentage(self) -> bool:
        rate_names = {"accuracy", "precision", "recall", "fpr", "fnr"}
        return self.name not in RANKING_MEASURES and not rate_names.isdisjoint(self.name.split("_"))

    @property
    def needs_probabilities(self) -> bool:
        is_top_k = bool(TOP_K_PATTERN.fullmatch(self.name))
        return is_top_k or self.name in RANKING_MEASURES or self.name in PROBABILITY_LOSSES

    @property
    def is_single_class(self) -> bool:
        """Whether the value describes the class `positive`, and differs for the other of two."""
        match = PER_CLASS_PATTERN.fullmatch(self.name)
        is_per_class = self.name.startswith(("average_precision", "precision_at", "lift", "cost"))
        return self.positive is not None and (is_per_class or bool(match and not match[1]))

    def format_value(self, value: float) -> str:
        """Format `value` for display."""
        if self.is_percentage:
            return f"{value:.1%}"
        if self.bounds[1] == 1 or self.name in PROBABILITY_LOSSES:
            return f"{value:.3f}"
        return f"{value:.2f}" if self.name.startswith("lift") else f"{float(f'{value:.4g}'):g}"

    def __call__(self, predictions: Predictions, weights: np.ndarray | None = None) -> float:
        """Return the metric's value, or NaN if it is undefined for `predictions`."""
        if not self.n_classes:
            return REGRESSION_MEASURES[self.name](predictions.y_true, predictions.y_pred, weights)
        if self.name == "accuracy":
            return scores.accuracy(predictions.y_true, predictions.y_pred, weights)
        if not self.needs_probabilities:
            matrix = scores.confusion(
                predictions.y_true, predictions.y_pred, self.n_classes, weights
            )
            return self.compute_from_confusion(matrix)
        y_true, probabilities = predictions.y_true, predictions.probabilities
        if probabilities is None:
            return np.nan
        if self.name in PROBABILITY_LOSSES:
            return PROBABILITY_LOSSES[self.name](y_true, probabilities, weights)
        codes = np.unique(y_true) if self.positive is None else [self.positive]
        values = [self._measure_ranking(y_true == c, probabilities[:, c], weights) for c in codes]
        return float(np.mean(values))

    def _measure_ranking(
        self, is_positive: np.ndarray, probabilities: np.ndarray, weights: np.ndarray | None
    ) -> float:
        if not (match := TOP_K_PATTERN.fullmatch(self.name)):
            return RANKING_MEASURES[self.name](is_positive, probabilities, weights)
        total_weight = len(is_positive) if weights is None else weights.sum()
        k = float(match[2]) * (total_weight / 100 if match[3] else 1)
        return TOP_K_MEASURES[match[1]](is_positive, probabilities, k, weights)

    def compute_from_confusion(self, matrix: np.ndarray) -> float:
        """Compute a metric that needs no probabilities from the confusion `matrix`."""
        if self.name == "accuracy":
            return float(matrix.trace() / matrix.sum())
        if self.name == "balanced_accuracy":
            return float(np.nanmean(scores.precision_recall(matrix)[1]))
        per_class = self._compute_per_class(matrix)
        if self.is_single_class:
            return float(per_class[self.positive])
        return scores.averaged(per_class, matrix, self.name.startswith("weighted"))

    def _compute_per_class(self, matrix: np.ndarray) -> np.ndarray:
        if match := COST_PATTERN.fullmatch(self.name):
            return scores.compute_class_costs(matrix, float(match[1]), float(match[2]))
        name = self.name.rpartition("_")[2]
        precision, recall = scores.precision_recall(matrix)
        fpr, fnr = scores.error_rates(matrix)
        rates = {"precision": np.nan_to_num(precision), "recall": recall, "fpr": fpr, "fnr": fnr}
        return rates[name] if name in rates else scores.f_beta(matrix, float(name[1:]))
