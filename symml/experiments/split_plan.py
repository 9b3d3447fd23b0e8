"""An experiment's train/test splits, and the blocks used to estimate its standard errors."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from symml.data.dataset import Dataset, Labels, is_database_examples
from symml.data.table import Table
from symml.data.targets import Target
from symml.errors import DataError
from symml.learners.evaluation import LabelledData, find_training_rows
from symml.measures.significance import standard_error
from symml.measures.splits import held_out_rows, spread_order
from symml.models.labels import align_labels, factorize_labels
from symml.preparation.noise import add_code_noise, add_numeric_noise, add_table_noise
from symml.preparation.row_counters import RowCounter

MIN_FOLD_SIZE = 5  # R² is unstable on fewer rows
MAX_BLOCKS = 10
PARTITION_COUNT = 5

type TestSet = tuple[Dataset, Labels | None]
"""The `X` and `y` of a separate test set."""


@dataclass(frozen=True, eq=False)
class SplitPlan:
    """The splits of `data`. `test_indices` holds each split's row indices in `evaluation_data`.

    Training sets are subsampled to `training_size` rows. `label_noise` and `cell_noise` are the
    fractions of their target and feature values that are changed.
    """

    data: LabelledData
    test_indices: list[np.ndarray]
    method_description: str
    seed: int = 0
    test_data: LabelledData | None = None
    training_size: int | None = None
    label_noise: float = 0.0
    cell_noise: float = 0.0

    @classmethod
    def from_cv(
        cls,
        data: LabelledData,
        cv: float | str = 10,
        repeats: int = 1,
        seed: int = 0,
        test: TestSet | None = None,
    ) -> SplitPlan:
        """Build a plan from `cv`, as for `held_out_rows`, or from the pair `test` if given."""
        seed = seed or 0
        if test is not None:
            if not isinstance(test, tuple | list) or len(test) != 2:
                raise DataError("test must be a pair of X and y", fix="give test=(X, y)")
            if data.times is not None and not is_database_examples(data.X):
                raise DataError("a test set replaces the split by time", fix="leave one out")
            return cls._from_test_set(
                data, LabelledData.from_dataset(test[0], test[1], data.classes is None), seed
            )
        test_indices = data.generate_test_indices(cv, repeats, seed)
        if data.times is not None:
            description = (
                f"a holdout of the latest {len(test_indices[0]):,} rows"
                if len(test_indices) == 1
                else f"{len(test_indices)}-fold cross-validation in time order"
            )
            return cls(data, test_indices, description, seed)
        has_copies = data.groups is None and data.split_groups is not None
        copies_suffix = ", keeping copied rows together" if has_copies else ""
        if isinstance(cv, str):
            unit = "one" if data.groups is None else "one-group"
            return cls(data, test_indices, f"leave-{unit}-out{copies_suffix}", seed)
        description = f"a {cv:.0%} holdout" if cv < 1 else f"{cv:g}-fold cross-validation"
        if data.groups is not None:
            description += " by group"
        if repeats > 1:
            description += f", {repeats} times"
        return cls(data, test_indices, description + copies_suffix, seed)

    @classmethod
    def _from_test_set(cls, data: LabelledData, test: LabelledData, seed: int) -> SplitPlan:
        if data.classes is not None:
            classes, y_true = align_labels(test.y, data.classes)
            data = replace(data, classes=classes)
            test = replace(test, classes=classes, y_true=y_true)
        return cls(data, [np.arange(len(test))], f"a test set of {len(test):,} rows", seed, test)

    @property
    def evaluation_data(self) -> LabelledData:
        return self.data if self.test_data is None else self.test_data

    def build_split(self, split_index: int) -> tuple[LabelledData, LabelledData]:
        """Return the training and test sets of one split. The test set gets no noise."""
        if self.test_data is None:
            train = self.data.select_training_rows(self.test_indices[split_index])
            test = self.data[self.test_indices[split_index]]
        else:
            train, test = self.data, self.test_data
        if self.training_size is not None:
            train = train[
                np.sort(spread_order(train.strata, self.seed + split_index)[: self.training_size])
            ]
        if self.label_noise or self.cell_noise:
            train = self._add_noise(train, np.random.default_rng([self.seed, split_index]))
        return train, test

    def _add_noise(self, train: LabelledData, rng: np.random.Generator) -> LabelledData:
        if self.cell_noise:
            if not isinstance(train.X, Table):
                raise DataError("cell noise requires a table", fix="use label noise")
            X = add_table_noise(train.X, self.cell_noise, 0, rng)
            # A noisy row counter would be treated as a feature, and leak a sorted file's class.
            row_counter_indices = [
                j for j, attribute in enumerate(X.attributes) if isinstance(attribute, RowCounter)
            ]
            X.values[:, row_counter_indices] = train.X.values[:, row_counter_indices]
            return replace(train, X=X)
        if train.classes is None:
            labels = y_true = add_numeric_noise(train.y_true, self.label_noise, rng)
        else:
            y_true = add_code_noise(train.y_true, len(train.classes), self.label_noise, rng)
            labels = train.classes[y_true]
        y = replace(train.y, values=labels) if isinstance(train.y, Target) else labels
        return replace(train, y=y, y_true=y_true)

    @cached_property
    def block_partitions(self) -> list[list[np.ndarray]]:
        """Several partitions of the pooled predictions into blocks. No row or group is split."""
        row_indices, data = np.concatenate(self.test_indices), self.evaluation_data
        distinct_rows, inverse_indices = np.unique(row_indices, return_inverse=True)
        groups = (
            None
            if data.split_groups is None
            else factorize_labels(data.split_groups[distinct_rows])[1]
        )
        unit_count = len(distinct_rows) if groups is None else int(groups.max()) + 1
        if unit_count < 2:
            return [[np.arange(len(row_indices))]]
        min_block_size = MIN_FOLD_SIZE if data.classes is None else 2
        block_count = min(max(len(distinct_rows) // min_block_size, 2), unit_count, MAX_BLOCKS)
        folds = held_out_rows(
            data.strata[distinct_rows], block_count, PARTITION_COUNT, self.seed + 1, groups
        )
        blocks = [np.flatnonzero(np.isin(inverse_indices, fold, kind="table")) for fold in folds]
        return [blocks[start : start + block_count] for start in range(0, len(blocks), block_count)]

    @property
    def blocks(self) -> list[np.ndarray] | None:
        """The blocks that replace the folds if there is one split or the folds are too small."""
        split_count = len(self.test_indices)
        mean_test_size = sum(map(len, self.test_indices)) / split_count
        has_usable_folds = split_count > 1 and mean_test_size >= MIN_FOLD_SIZE
        return None if has_usable_folds else self.block_partitions[0]

    @property
    def test_train_ratio(self) -> float:
        """The Nadeau-Bengio ratio of test to training size, or 0 if there is only one split."""
        if self.blocks:
            return self._block_test_train_ratio
        return sum(map(len, self.test_indices)) / self._total_training_size

    @cached_property
    def _total_training_size(self) -> int:
        return sum(
            len(find_training_rows(len(self.data), row_indices, self.data.times))
            for row_indices in self.test_indices
        )

    @property
    def _block_test_train_ratio(self) -> float:
        if len(self.test_indices) <= 1:
            return 0.0
        return 1 / max(1, len(self.block_partitions[0]) - 1)

    def compute_min_standard_error(self, scores: np.ndarray) -> tuple[float, int]:
        """Return a lower bound on the standard error, and its degrees of freedom.

        `scores` has one row per block partition. Ten folds can agree by chance, and repetitions
        add no rows. Without this bound, the corrected t-test has about twice its nominal false
        positive rate for two equally good trees on small data.
        """
        valid_scores = (row[~np.isnan(row)] for row in scores)
        variances = [
            standard_error(row, self._block_test_train_ratio) ** 2
            for row in valid_scores
            if len(row) > 1
        ]
        return float(np.sqrt(np.mean(variances or [0]))), max(1, scores.shape[1] - 1)

    @cached_property
    def has_missing_classes(self) -> bool:
        """Whether a test fold lacks a class, so that its score would ignore that class."""
        if self.data.classes is None:
            return False
        min_class_count = min(
            np.count_nonzero(np.bincount(self.evaluation_data.y_true[row_indices]))
            for row_indices in self.test_indices
        )
        return bool(min_class_count < len(self.class_sizes))

    @cached_property
    def class_sizes(self) -> np.ndarray:
        """The number of distinct test rows of each class that has any."""
        row_indices = np.unique(np.concatenate(self.test_indices))
        return np.unique(self.evaluation_data.y_true[row_indices], return_counts=True)[1]
