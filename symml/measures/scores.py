"""Classification and regression metrics. Classes are integer codes that start at 0."""

import numpy as np

from symml.errors import DataError


def accuracy(y_true: np.ndarray, y_pred: np.ndarray, weights: np.ndarray | None = None) -> float:
    """Compute the fraction of correct predictions.

    Parameters
    ----------
    y_true, y_pred : ndarray of shape (n_samples,)
        The true and predicted classes.
    weights : ndarray of shape (n_samples,), optional
        The sample weights.

    Returns
    -------
    float

    Examples
    --------
    >>> accuracy(np.array([0, 1]), np.array([0, 0]))
    0.5
    """
    _validate_lengths(y_true, y_pred)
    return float(np.average(y_true == y_pred, weights=weights))


def confusion(
    y_true: np.ndarray, y_pred: np.ndarray, n_classes: int, weights: np.ndarray | None = None
) -> np.ndarray:
    """Compute the confusion matrix.

    Parameters
    ----------
    y_true, y_pred : ndarray of shape (n_samples,)
        The true and predicted class codes.
    n_classes : int
        The number of classes.
    weights : ndarray of shape (n_samples,), optional
        The sample weights.

    Returns
    -------
    ndarray of shape (n_classes, n_classes)
        Entry `[t, p]` counts the examples of class t that were predicted as class p.

    Examples
    --------
    >>> confusion(np.array([0, 1]), np.array([0, 0]), 2).tolist()
    [[1, 0], [1, 0]]
    """
    _validate_lengths(y_true, y_pred)
    cells = np.bincount(y_true * n_classes + y_pred, weights, minlength=n_classes**2)
    return cells.reshape(n_classes, n_classes)


def precision_recall(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Compute the precision and recall of each class.

    Parameters
    ----------
    matrix : ndarray of shape (n_classes, n_classes)
        The result of `confusion`.

    Returns
    -------
    precision, recall : ndarray of shape (n_classes,)
        NaN where the denominator is 0.
    """
    with np.errstate(invalid="ignore"):
        return np.diag(matrix) / matrix.sum(axis=0), np.diag(matrix) / matrix.sum(axis=1)


def error_rates(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Compute the false positive and false negative rates of each class.

    Parameters
    ----------
    matrix : ndarray of shape (n_classes, n_classes)
        The result of `confusion`.

    Returns
    -------
    false_positive_rates, false_negative_rates : ndarray of shape (n_classes,)
        NaN where the denominator is 0.
    """
    true_positives, support = np.diag(matrix), matrix.sum(axis=1)
    false_positives = matrix.sum(axis=0) - true_positives
    false_negatives = support - true_positives
    with np.errstate(invalid="ignore"):
        return false_positives / (matrix.sum() - support), false_negatives / support


def f_beta(matrix: np.ndarray, beta: float = 1.0) -> np.ndarray:
    """Compute the F score of each class.

    Parameters
    ----------
    matrix : ndarray of shape (n_classes, n_classes)
        The result of `confusion`.
    beta : float, default=1.0
        The weight of recall relative to precision.

    Returns
    -------
    ndarray of shape (n_classes,)

    Examples
    --------
    >>> f_beta(np.array([[8, 0], [1, 1]])).round(3).tolist()
    [0.941, 0.667]
    """
    denominator = beta**2 * matrix.sum(axis=1) + matrix.sum(axis=0)
    with np.errstate(invalid="ignore"):
        return (1 + beta**2) * np.diag(matrix) / denominator


def averaged(per_class: np.ndarray, matrix: np.ndarray, weighted: bool = False) -> float:
    """Average a per-class metric over the classes that occur or are predicted.

    Parameters
    ----------
    per_class : ndarray of shape (n_classes,)
        The metric of each class. NaN counts as 0.
    matrix : ndarray of shape (n_classes, n_classes)
        The result of `confusion`.
    weighted : bool, default=False
        Whether to weight each class by its support instead of equally.

    Returns
    -------
    float
    """
    support = matrix.sum(axis=1)
    weights = support if weighted else support + matrix.sum(axis=0) > 0
    return float(np.average(np.nan_to_num(per_class), weights=weights))


def roc_curve(
    positive: np.ndarray, scores: np.ndarray, weights: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Compute the ROC curve, with one point per distinct score, starting at the origin.

    Parameters
    ----------
    positive : ndarray of bool, of shape (n_samples,)
        Whether each example is positive.
    scores : ndarray of shape (n_samples,)
        The scores, which are higher for examples that are more likely positive.
    weights : ndarray of shape (n_samples,), optional
        The sample weights.

    Returns
    -------
    false_positive_rates, true_positive_rates : ndarray
        The rates in order of decreasing threshold.
    """
    false_positives, true_positives = count_above_thresholds(positive, scores, weights)
    with np.errstate(invalid="ignore"):
        return false_positives / false_positives[-1], true_positives / true_positives[-1]


def count_above_thresholds(
    positive: np.ndarray, scores: np.ndarray, weights: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return 0 and the weight at or above each distinct score, of negative and of positive rows."""
    _validate_lengths(positive, scores)
    score_ranks = np.unique(-scores, return_inverse=True)[1]
    sides = (side if weights is None else side * weights for side in (~positive, positive))
    false_positives, true_positives = (
        np.r_[0, np.bincount(score_ranks, side).cumsum()] for side in sides
    )
    return false_positives, true_positives


def roc_area(
    y_true: np.ndarray,
    probabilities: np.ndarray,
    positive: int | None = None,
    weights: np.ndarray | None = None,
) -> float:
    """Compute the one-versus-rest area under the ROC curve.

    Parameters
    ----------
    y_true : ndarray of shape (n_samples,)
        The true class codes.
    probabilities : ndarray of shape (n_samples, n_classes)
        The predicted probabilities.
    positive : int, optional
        The code of the positive class. By default, the mean over the classes in `y_true`.
    weights : ndarray of shape (n_samples,), optional
        The sample weights.

    Returns
    -------
    float
        NaN unless both positive and negative examples occur.
    """
    classes = np.unique(y_true) if positive is None else [positive]
    return float(np.mean([compute_auc(y_true == c, probabilities[:, c], weights) for c in classes]))


def compute_auc(
    positive: np.ndarray, scores: np.ndarray, weights: np.ndarray | None = None
) -> float:
    """Return the area under `roc_curve`, or NaN unless both classes occur.

    >>> compute_auc(np.array([True, False, True, False]), np.array([4, 3, 2, 1]))
    0.75
    """
    false_positive_rates, true_positive_rates = roc_curve(positive, scores, weights)
    return float(np.trapezoid(true_positive_rates, false_positive_rates))


def log_loss(
    y_true: np.ndarray, probabilities: np.ndarray, weights: np.ndarray | None = None
) -> float:
    """Compute the mean of -ln p(true class).

    Parameters
    ----------
    y_true : ndarray of shape (n_samples,)
        The true class codes.
    probabilities : ndarray of shape (n_samples, n_classes)
        The predicted probabilities. 0 is clipped to 2⁻⁵², for a loss of about 36.
    weights : ndarray of shape (n_samples,), optional
        The sample weights.

    Returns
    -------
    float
    """
    _validate_lengths(y_true, probabilities[:, 0])
    true_class_probabilities = probabilities[np.arange(len(y_true)), y_true]
    clipped = np.clip(true_class_probabilities, np.finfo(float).eps, 1)
    return float(np.average(np.log(1 / clipped), weights=weights))


def compute_brier_score(
    y_true: np.ndarray, probabilities: np.ndarray, weights: np.ndarray | None = None
) -> float:
    """Return the mean squared error of `probabilities`, summed over the classes if there are 3+.

    >>> compute_brier_score(np.array([0, 1]), np.array([[1.0, 0.0], [0.5, 0.5]]))
    0.125
    """
    _validate_lengths(y_true, probabilities[:, 0])
    class_count = probabilities.shape[1]
    errors = np.square(probabilities - (y_true[:, None] == np.arange(class_count))).sum(axis=1)
    return float(np.average(errors, weights=weights)) / (2 if class_count == 2 else 1)


def compute_class_costs(
    matrix: np.ndarray, false_negative_cost: float, false_positive_cost: float
) -> np.ndarray:
    """Return the mean cost per row of the confusion `matrix`, with each class as the positive one.

    >>> compute_class_costs(np.array([[6, 2], [1, 1]]), 5, 1).tolist()
    [1.1, 0.7]
    """
    false_negatives, false_positives = (matrix.sum(axis) - np.diag(matrix) for axis in (1, 0))
    total_costs = false_negative_cost * false_negatives + false_positive_cost * false_positives
    return total_costs / matrix.sum()


def rmse(y_true: np.ndarray, y_pred: np.ndarray, weights: np.ndarray | None = None) -> float:
    """Compute the root mean squared error.

    Parameters
    ----------
    y_true, y_pred : ndarray of shape (n_samples,)
        The true and predicted values.
    weights : ndarray of shape (n_samples,), optional
        The sample weights.

    Returns
    -------
    float
    """
    _validate_lengths(y_true, y_pred)
    return float(np.sqrt(np.average((y_true - y_pred) ** 2, weights=weights)))


def mae(y_true: np.ndarray, y_pred: np.ndarray, weights: np.ndarray | None = None) -> float:
    """Compute the mean absolute error.

    Parameters
    ----------
    y_true, y_pred : ndarray of shape (n_samples,)
        The true and predicted values.
    weights : ndarray of shape (n_samples,), optional
        The sample weights.

    Returns
    -------
    float
    """
    _validate_lengths(y_true, y_pred)
    return float(np.average(np.abs(y_true - y_pred), weights=weights))


def r_squared(y_true: np.ndarray, y_pred: np.ndarray, weights: np.ndarray | None = None) -> float:
    """Compute the coefficient of determination, R².

    Parameters
    ----------
    y_true, y_pred : ndarray of shape (n_samples,)
        The true and predicted values.
    weights : ndarray of shape (n_samples,), optional
        The sample weights.

    Returns
    -------
    float
        If `y_true` is constant, 1 for exact predictions and otherwise 0.
    """
    error = rmse(y_true, y_pred, weights)
    baseline_error = rmse(
        y_true, np.full(len(y_true), np.average(y_true, weights=weights)), weights
    )
    return 1 - (error / baseline_error) ** 2 if baseline_error else float(error == 0)


def _validate_lengths(y_true: np.ndarray, y_pred: np.ndarray) -> None:
    if np.shape(y_true) != np.shape(y_pred):
        raise DataError(f"there are {len(y_pred)} rows but {np.size(y_true)} labels")
