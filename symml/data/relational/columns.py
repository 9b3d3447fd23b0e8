"""The columns of a database's tables, and the matching of keys between them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl

from symml.data.inference.number_parser import normalize_name, parse_cell
from symml.logic.schema import CATEGORY, DATE, NUMBER, Attribute, format_category, normalize_number
from symml.logic.terms import Constant

ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d(?: \d\d:\d\d:\d\d(?:\.\d+)?)?", re.ASCII)
MAX_EXACT_INTEGER = 2**53
MIN_SEARCHED_TEXTS = 1000  # fewer are looked up faster in a dict
NO_ROW = -1
SAMPLE_SIZE = 20

type DatabaseTables = dict[str, dict[str, Column]]


@dataclass(frozen=True, eq=False)
class Column:
    """A column, encoded as in a `Table`: NaN is missing, and a category is its index.

    `categories` are distinct. They may mix text and numbers, and keep large integer keys exact.
    A column is never modified, so whatever takes Python's time for each category is cached.
    """

    kind: str
    codes: np.ndarray
    categories: Sequence[Constant] = field(default=())

    @classmethod
    def from_cells(cls, cells: Sequence[Constant | None], indices: np.ndarray) -> Column:
        """Return the column whose row `i` has the value `cells[indices[i]]`."""
        distinct = [cell for cell in dict.fromkeys(cells) if cell is not None]
        if all(not isinstance(cell, str) and abs(cell) < MAX_EXACT_INTEGER for cell in distinct):
            return cls(NUMBER, np.array(cells, float)[indices])
        if all(map(is_iso_date, distinct)):
            try:
                return cls(DATE, _parse_dates(cells)[indices])
            except ValueError:  # text such as 2024-13-45
                pass
        codes = np.array([*map(_index_values(distinct).get, cells)], float)
        return cls(CATEGORY, codes[indices], distinct)

    def __reduce__(self) -> tuple[type[Column], tuple[object, ...]]:
        """Omit the caches, which would change a checkpoint's fingerprint."""
        return Column, (self.kind, self.codes, self.categories)

    def __len__(self) -> int:
        return len(self.codes)

    @cached_property
    def distinct_codes(self) -> np.ndarray:
        """The codes that occur, in ascending order."""
        codes = np.sort(self.codes)
        codes = codes[: np.searchsorted(codes, np.nan)]
        return np.append(codes[:1], codes[1:][codes[1:] != codes[:-1]])

    @cached_property
    def category_types(self) -> set[type]:
        return set(map(type, self.categories))

    @cached_property
    def codes_by_text(self) -> dict[str, list[float]]:
        """The codes that occur, by the `normalize_category` of their values."""
        codes_by_text: dict[str, list[float]] = {}
        for code, value in zip(self.distinct_codes.tolist(), self.list_values(), strict=True):
            codes_by_text.setdefault(normalize_category(value), []).append(code)
        return codes_by_text

    @cached_property
    def _code_by_value(self) -> Mapping[Constant | None, float]:
        if self.kind == CATEGORY:
            return _index_values(self.categories)
        return dict(zip(self.list_values(), self.distinct_codes.tolist(), strict=True))

    @cached_property
    def _sorted_texts(self) -> pl.Series | None:
        """`categories`, if they are many texts in ascending order, as the readers give them."""
        if len(self.categories) < MIN_SEARCHED_TEXTS or self.category_types != {str}:
            return None
        texts = pl.Series(self.categories, dtype=pl.String)
        return texts if texts.is_sorted() else None

    @cached_property
    def _matches(self) -> dict[tuple[Column, ...], np.ndarray]:
        """The results of `match_rows` for the foreign keys that start with this column."""
        return {}

    @cached_property
    def is_complete(self) -> bool:
        return not np.isnan(self.codes).any()

    @property
    def _uses_all_categories(self) -> bool:
        return len(self.distinct_codes) == len(self.categories) > 0

    @property
    def has_text(self) -> bool:
        return self.kind == DATE or any(issubclass(item, str) for item in self.category_types)

    @property
    def has_date_text(self) -> bool:
        """Whether this column is text, of which a sample is mostly dates in some spelling."""
        texts = [cell for cell in self.categories[:SAMPLE_SIZE] if isinstance(cell, str)]
        date_count = sum(cell is not None and cell.kind == DATE for cell in map(parse_cell, texts))
        return 2 * date_count >= len(self.categories[:SAMPLE_SIZE]) > 0

    def decode(self, code: float) -> Constant | None:
        if code != code:
            return None
        if self.kind == CATEGORY:
            return self.categories[int(code)]
        return normalize_number(code) if self.kind == NUMBER else Attribute("", DATE).decode(code)

    def list_values(self) -> list[Constant | None]:
        """Return the value of each of `distinct_codes`."""
        if self.kind == CATEGORY:
            return [*map(self.categories.__getitem__, self.distinct_codes.astype(np.intp).tolist())]
        return [*map(self.decode, self.distinct_codes.tolist())]

    def to_cells(self) -> list[Constant | None]:
        codes, indices = np.unique(self.codes, return_inverse=True)
        return np.array([*map(self.decode, codes.tolist())], object)[indices].tolist()

    def to_series(self, name: str) -> pl.Series:
        """Return the values for output: numbers, or else text."""
        cells = self.to_cells()
        if self.kind == NUMBER:
            return pl.Series(name, cells, pl.Float64 if (self.codes % 1 > 0).any() else pl.Int64)
        return pl.Series(name, [None if cell is None else str(cell) for cell in cells], pl.String)

    def select_rows(self, rows: np.ndarray) -> Column:
        """Return the cells at `rows`, with a missing value for `NO_ROW`."""
        return Column(self.kind, gather(self.codes, rows, np.nan), self.categories)

    def get_indices(self) -> np.ndarray:
        """Return each row's index in `categories`, or `NO_ROW`."""
        return np.fmax(self.codes, NO_ROW).astype(np.intp)

    def sort_categories(self) -> Column:
        """Return this column with only the categories that occur, numbers before text."""
        if self.kind != CATEGORY or (self._uses_all_categories and self._sorted_texts is not None):
            return self
        values = np.array(self.list_values(), object)
        is_text = np.ones(len(values), bool)
        if self.category_types != {str}:
            is_text[:] = [isinstance(value, str) for value in values]
        numbers, texts = np.flatnonzero(~is_text), np.flatnonzero(is_text)
        text_order = pl.Series(values[texts].tolist(), dtype=pl.String).arg_sort().to_numpy()
        order = np.append(numbers[values[numbers].argsort()], texts[text_order])
        codes = np.full(len(self.categories) + 1, np.nan)
        codes[self.distinct_codes[order].astype(np.intp)] = np.arange(len(order))
        return Column(CATEGORY, codes[self.get_indices()], values[order].tolist())

    def _find_value_types(self) -> set[str]:
        if self.kind != CATEGORY:
            return {self.kind}
        return {CATEGORY if value_type is str else NUMBER for value_type in self.category_types}

    def _find_codes(self, values: list[Constant | None]) -> np.ndarray:
        """Return the code of each of `values`, or NaN."""
        if (texts := self._sorted_texts) is None:
            return np.array([*map(self._code_by_value.get, values)], float)
        queries = pl.Series(
            [item if isinstance(item, str) else None for item in values], dtype=pl.String
        )
        indices = texts.search_sorted(queries).clip(0, len(texts) - 1)
        return np.where(
            texts.gather(indices).eq_missing(queries).to_numpy(), indices.to_numpy(), np.nan
        )

    def encode_like(self, other: Column) -> np.ndarray:
        """Return the codes that `other` uses for these values, with NaN if it can have none."""
        if self.kind == other.kind != CATEGORY:
            return self.codes
        if self._find_value_types().isdisjoint(other._find_value_types()):
            return np.full(len(self), np.nan)
        codes = np.append(other._find_codes(self.list_values()), np.nan)
        if self._uses_all_categories:
            return codes[self.get_indices()]
        return codes[np.searchsorted(self.distinct_codes, self.codes)]


def _index_values(values: Sequence[Constant]) -> dict[Constant | None, int]:
    return dict(zip(values, range(len(values)), strict=True))


def normalize_category(value: object) -> str:
    """Return the text by which a condition compares `value`, without letter case or spaces."""
    return normalize_name(format_category(value))


def is_iso_date(cell: Constant | None) -> bool:
    return isinstance(cell, str) and bool(ISO_DATE.fullmatch(cell))


def _parse_dates(cells: Sequence[Constant | None]) -> np.ndarray:
    timestamps = np.array(cells, "datetime64[us]")
    return np.where(np.isnat(timestamps), np.nan, timestamps.astype(np.int64) / 1e6)


def gather(values: np.ndarray, rows: np.ndarray, default: float) -> np.ndarray:
    """Return `values[rows]`, with `default` for `NO_ROW`."""
    if not len(values):
        return np.full(len(rows), default, values.dtype)
    result = values[rows]
    result[rows == NO_ROW] = default
    return result


def count_table_rows(table: dict[str, Column]) -> int:
    return len(next(iter(table.values()), ()))


def is_unique(columns: Sequence[Column]) -> bool:
    """Return whether `columns` have no missing value, and no two rows are equal."""
    if not all(column.is_complete for column in columns):
        return False
    if len(columns) == 1:
        return len(columns[0].distinct_codes) == len(columns[0])
    return _build_frame([column.codes for column in columns]).n_unique() == len(columns[0])


def match_rows(foreign_key: Sequence[Column], key: Sequence[Column]) -> np.ndarray:
    """Return, for each row of `foreign_key`, the first row of `key` that equals it, or `NO_ROW`."""
    cache, cache_key = foreign_key[0]._matches, (*foreign_key[1:], *key)
    if cache_key not in cache:
        cache[cache_key] = _join_keys(foreign_key, key)
    return cache[cache_key]


def _join_keys(foreign_key: Sequence[Column], key: Sequence[Column]) -> np.ndarray:
    pairs = zip(foreign_key, key, strict=True)
    children = _build_frame([child.encode_like(parent) for child, parent in pairs])
    parents = _build_frame([column.codes for column in key]).with_row_index("row")
    if not is_unique(key):
        parents = parents.unique(children.columns, keep="first")
    matches = children.join(parents, children.columns, how="left", maintain_order="left")
    return matches["row"].cast(pl.Int64).fill_null(NO_ROW).to_numpy()


def _build_frame(arrays: Sequence[np.ndarray]) -> pl.DataFrame:
    return pl.DataFrame({str(j): array for j, array in enumerate(arrays)}, nan_to_null=True)
