"""Stratified, grouped and chronological splits of rows into training and test sets."""

from collections.abc import Sequence

import numpy as np

from symml.errors import DataError
from symml.progress import log_note

MAX_DUPLICATE_FRACTION = 0.1
MIN_GROUPS_PER_FOLD = 20


def assign_folds(
    strata: np.ndarray, n_folds: int, seed: int = 0, groups: np.ndarray | None = None
) -> np.ndarray:
    """Assign rows to stratified folds.

    Parameters
    ----------
    strata : ndarray of shape (n_samples,)
        The integer stratum of each row, such as its class code.
    n_folds : int
        The number of folds.
    seed : int, default=0
        The random seed.
    groups : ndarray of shape (n_samples,), optional
        Integer group codes. Rows with the same code are assigned to the same fold.

    Returns
    -------
    ndarray of shape (n_samples,)
        The fold index of each row.

    Raises
    ------
    DataError
        If `n_folds` is below 2, or above the number of rows or groups.
    """
    if groups is not None:
        return assign_groups(strata, groups, n_folds, seed)
    if not 2 <= n_folds <= len(strata):
        cause = f"cannot make {n_folds} folds of {len(strata)} rows"
        raise DataError(cause, fix="ask for at least 2 folds, and no more than there are rows")
    shuffled = np.random.default_rng(seed).permutation(len(strata))
    folds = np.empty(len(strata), np.intp)
    folds[shuffled[np.argsort(strata[shuffled], kind="stable")]] = np.arange(len(strata)) % n_folds
    return folds


def assign_groups(
    strata: np.ndarray, groups: np.ndarray, n_folds: int, seed: int = 0
) -> np.ndarray:
    """Return a fold index for each row, such that no group is split across folds.

    Groups are assigned from largest to smallest, each to the fold with the least of its strata. If
    nearly all groups are single rows, each group takes the ungrouped fold of its first row.
    """
    n_groups, n_strata = int(groups.max()) + 1, int(strata.max()) + 1
    if not 2 <= n_folds <= n_groups:
        cause = f"cannot make {n_folds} folds of {n_groups} groups"
        raise DataError(cause, fix="ask for at least 2 folds, and no more than there are groups")
    is_nearly_ungrouped = len(groups) - n_groups < MAX_DUPLICATE_FRACTION * len(groups)
    if is_nearly_ungrouped and n_groups >= MIN_GROUPS_PER_FOLD * n_folds:
        first_rows = np.unique(groups, return_index=True)[1]
        return assign_folds(strata, n_folds, seed)[first_rows[groups]]
    sizes, stratum_sizes = np.bincount(groups), np.bincount(strata)
    cells, counts = np.unique(groups * n_strata + strata, return_counts=True)
    cell_groups, cell_strata = np.divmod(cells, n_strata)
    starts = np.searchsorted(cell_groups, np.arange(n_groups + 1))
    fractions = counts / stratum_sizes[cell_strata]
    shuffled = np.random.default_rng(seed).permutation(n_groups)
    order = shuffled[np.argsort(-sizes[shuffled], kind="stable")]
    fold_fractions, folds = np.zeros((n_folds, n_strata)), np.empty(n_groups, np.intp)
    fold_sizes = np.zeros(n_folds)
    for group in order.tolist():
        group_cells = slice(starts[group], starts[group + 1])
        fold = (
            fold_fractions[:, cell_strata[group_cells]] @ counts[group_cells] + fold_sizes
        ).argmin()
        fold_fractions[fold, cell_strata[group_cells]] += fractions[group_cells]
        folds[group] = fold
        fold_sizes[fold] += 1e-9 / len(strata) * sizes[group]  # so an empty fold wins a tie
    return folds[groups]


def spread_order(strata: np.ndarray, seed: int = 0) -> np.ndarray:
    """Return a random permutation of the rows in which every contiguous range is stratified."""
    generator, sizes = np.random.default_rng(seed), np.bincount(strata)
    ranks = assign_folds(strata, len(strata), seed) - (sizes.cumsum() - sizes)[strata]
    return np.argsort((ranks + generator.random(len(sizes))[strata]) / sizes[strata], kind="stable")


def split_rows(
    strata: np.ndarray, fractions: Sequence[float], seed: int = 0, groups: np.ndarray | None = None
) -> list[np.ndarray]:
    """Split rows into stratified parts, such as training, validation and test sets.

    Parameters
    ----------
    strata : ndarray of shape (n_samples,)
        The integer stratum of each row.
    fractions : sequence of float
        The relative size of each part.
    seed : int, default=0
        The random seed.
    groups : ndarray of shape (n_samples,), optional
        Integer group codes. `fractions` then apply to groups, each in its first row's stratum.

    Returns
    -------
    list of ndarray
        The sorted row indices of each part.

    Raises
    ------
    DataError
        If there are fewer than two positive `fractions`, or a part would be empty.

    Examples
    --------
    >>> [len(part) for part in split_rows(np.zeros(10, int), (60, 20, 20))]
    [6, 2, 2]
    """
    _validate_fractions(fractions)
    units = strata if groups is None else strata[np.unique(groups, return_index=True)[1]]
    ends = np.round(np.cumsum(fractions) / np.sum(fractions) * len(units)).astype(int)
    if not np.diff(ends, prepend=0).all():
        unit_name = "rows" if groups is None else "groups"
        raise DataError(
            f"{len(units)} {unit_name} are too few for this split", fix="give larger fractions"
        )
    parts = np.split(spread_order(units, seed), ends[:-1])
    return [
        np.sort(part) if groups is None else np.flatnonzero(np.isin(groups, part)) for part in parts
    ]


def draw_validation_rows(
    strata: np.ndarray, fraction: float, seed: int = 0, groups: np.ndarray | None = None
) -> np.ndarray:
    """Return a stratified `fraction` of two or more rows or groups: at least one, and not all."""
    count = len(strata) if groups is None else int(groups.max()) + 1
    validation_count = min(max(1, round(fraction * count)), count - 1)
    return split_rows(strata, (validation_count, count - validation_count), seed, groups)[0]


def held_out_rows(
    strata: np.ndarray,
    cv: float | str = 10,
    repeats: int = 1,
    seed: int = 0,
    groups: np.ndarray | None = None,
) -> list[np.ndarray]:
    """Generate the test rows of each split. The remaining rows are the split's training set.

    Parameters
    ----------
    strata : ndarray of shape (n_samples,)
        The integer stratum of each row.
    cv : int, float or "loo", default=10
        The number of folds, a fraction in (0, 1) to hold out, or "loo" to leave out each row or
        group in turn.
    repeats : int, default=1
        The number of repetitions, each with a different seed. Ignored for "loo".
    seed : int, default=0
        The random seed of the first repetition.
    groups : ndarray of shape (n_samples,), optional
        Integer group codes. Rows with the same code are held out together.

    Returns
    -------
    list of ndarray
        The row indices of each test set.

    Raises
    ------
    DataError
        If `cv` or `repeats` is out of range.
    """
    if repeats < 1:
        raise DataError(f"repeats must be an integer in [1, inf), got {repeats}")
    if cv == "loo":
        cv = len(strata) if groups is None else int(groups.max()) + 1
        repeats = 1
    if isinstance(cv, str) or not (0 < cv < 1 or cv % 1 == 0):
        raise DataError(f"cv must be a number of folds, a fraction in (0, 1) or loo, got {cv}")
    seeds = range(seed, seed + repeats)
    if 0 < cv < 1:
        return [split_rows(strata, (1 - cv, cv), repeat_seed, groups)[1] for repeat_seed in seeds]
    assignments = (assign_folds(strata, int(cv), repeat_seed, groups) for repeat_seed in seeds)
    return [np.flatnonzero(folds == fold) for folds in assignments for fold in range(int(cv))]


def cut_by_time(times: np.ndarray, fractions: Sequence[float]) -> list[np.ndarray]:
    """Return the sorted row indices of consecutive periods with about `fractions` of the rows.

    Rows with equal `times` are in one period, so there may be fewer periods than `fractions`.

    >>> [part.tolist() for part in cut_by_time(np.array([3, 1, 1, 2]), (1, 1))]
    [[1, 2], [0, 3]]
    """
    _validate_fractions(fractions)
    order = np.argsort(times, kind="stable")
    boundaries = np.unique(times[order], return_index=True)[1][1:]
    if not len(boundaries):
        raise DataError("all rows have the same time, so they cannot be split by time")
    ends = np.cumsum(fractions[:-1]) / np.sum(fractions) * len(times)
    nearest_indices = np.searchsorted((boundaries[1:] + boundaries[:-1]) / 2, ends)
    return [np.sort(part) for part in np.split(order, np.unique(boundaries[nearest_indices]))]


def split_by_time(times: np.ndarray, cv: float | str = 10) -> list[np.ndarray]:
    """Return the test rows of each split. Its training rows are `find_earlier_rows`.

    `cv` folds are the last `cv` of `cv + 1` periods. A fraction holds out the latest rows.

    >>> [part.tolist() for part in split_by_time(np.arange(6), 2)]
    [[2, 3], [4, 5]]
    """
    if isinstance(cv, str) or not (0 < cv < 1 or (2 <= cv < len(times) and cv % 1 == 0)):
        cause = f"cannot split {len(times)} rows by time with cv={cv}"
        raise DataError(cause, fix="give a fraction in (0, 1), or 2 or more folds, fewer than rows")
    if cv < 1:
        return cut_by_time(times, (1 - cv, cv))[1:]
    folds = cut_by_time(times, [1] * (int(cv) + 1))[1:]
    if len(folds) < cv:
        log_note(f"rows with equal times stay together, so the fold count is {len(folds)}")
    return folds


def find_earlier_rows(times: np.ndarray, test_indices: np.ndarray) -> np.ndarray:
    """Return the indices of the rows whose time is before that of every row in `test_indices`."""
    return np.flatnonzero(times < times[test_indices].min())


def _validate_fractions(fractions: Sequence[float]) -> None:
    if len(fractions) < 2 or not all(0 < fraction < np.inf for fraction in fractions):
        raise DataError(f"a split needs two or more fractions, each above 0, got {fractions}")
