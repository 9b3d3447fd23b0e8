"""Detecting rows of totals, subtotals and means, by verifying their arithmetic.

A label such as `Total` only makes a row a candidate. It is removed if its numbers equal the sums of
the data rows since an earlier total, over enough addends to rule out a coincidence.
"""

import re
from collections import ChainMap, Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field

import numpy as np

from symml.data.inference.number_parser import is_missing_cell, parse_cell
from symml.data.inference.text_grid import Grid
from symml.logic.schema import NUMBER
from symml.progress import log_note

_LATIN_TOTAL = r"(?:sub|zwischen)?(?:tota(?:l[se]?|al|ux)|sum(?:me)?)|gesamt\w*"
_OTHER_TOTAL = "[合小総总][計计]|итого"
TOTAL_PATTERN = rf"(?i)\b(?:{_LATIN_TOTAL})\b|{_OTHER_TOTAL}"
_TOTAL_STEMS = (r"tota(?:l[se]?|al|ux)\b", r"sum(?:me)?\b", "gesamt")  # much faster to search for
_ONLY_TOTAL = re.compile(rf"(?i)(?:grand |sub[- ])?(?:{_LATIN_TOTAL}|{_OTHER_TOTAL})[\W\d]*")
_MEAN_WORDS = "(?:average|avg|mean|mittelwert|durchschnitt|moyenne)"
_MEAN = re.compile(rf"(?i){_MEAN_WORDS}\W*")
_STATISTIC = re.compile(
    rf"(?i){_MEAN_WORDS}\b.*|(?:(?:min|max)(?:imum)?|median|count|n|sd|std.*)\W*"
)

# The minimum number of nonzero addends, over all matching cells, to accept a table's totals.
MIN_ADDENDS_ONLY_TOTAL = 2  # the last row is labelled `Total` and nothing else
MIN_ADDENDS_LAST_ROW = 3  # its label has other words too, or it has none where data rows have text
MIN_ADDENDS = 5  # rows of data follow
MIN_ADDENDS_UNKNOWN_LABEL = 10
MAX_TRIALS = 40  # candidates to test before a file's labels are treated as ordinary text
HEAD_ROW_COUNT = 2000
SAMPLE_NUMBER_COUNT = 50  # of an unlabelled row, which decide whether it is a candidate
ROUNDING_TOLERANCE = 1e-3  # totals are computed before their addends are rounded for display

type CellSequence = Sequence[str]


def contains_total_label(text: str) -> bool:
    """Return whether `TOTAL_PATTERN` may match in `text`. This is a fast prefilter."""
    lowercase = text.lower()
    stems = _TOTAL_STEMS if text.isascii() else (*_TOTAL_STEMS, "計", "计", "итого")
    return any(re.search(stem, lowercase) for stem in stems)


def has_summary_label(cells: CellSequence) -> bool:
    """Return whether `cells` has a number, and a label such as `Total` or `Mean`."""
    texts = _select_text_cells(cells)
    has_label = any(re.search(TOTAL_PATTERN, text) or _STATISTIC.fullmatch(text) for text in texts)
    return has_label and bool(_parse_numeric_cells(cells))


@dataclass
class SummaryFilter:
    """Finds the summary rows in the successive grids of one file.

    Sums have the shape (3, width): the sum with a decimal point, the sum with a decimal comma, and
    the number of nonzero addends.
    """

    width: int
    row_count: int = 0  # removed so far
    addend_count: int = 0  # of the totals removed so far
    _sums: np.ndarray = field(init=False)  # of all data rows so far
    _group_starts: list[np.ndarray] = field(init=False)  # `_sums` where each open group began
    _partial_count: int = 0  # the number of leading groups with rows that were never summed
    _batch_count: int = 0
    _columns: set[int] = field(default_factory=set)
    _pending_batch: Callable[[], Grid] | None = None

    def __post_init__(self) -> None:
        self._sums = np.zeros((3, self.width))
        self._group_starts = [self._sums]

    def find_rows(
        self, source: Grid | Callable[[], Grid], text_sample: str, tail: Sequence[CellSequence]
    ) -> list[int]:
        """Return the indices of the summary rows in `source`: a complete file, or its next batch.

        A batch is passed as a function, which is called only if its sums are needed. Labels are
        searched for only if `text_sample` or `tail` has one. `tail` is the last rows of the file,
        and is empty for any batch but the last.
        """
        is_single_batch = not callable(source)
        is_labelled = contains_total_label("\n".join([text_sample, *map(",".join, tail)]))
        patterns = _find_unknown_labels(tail) if is_single_batch else []
        statistic_count = _count_statistic_rows(tail)
        self._batch_count += 1
        if not (is_labelled or patterns or statistic_count):
            self._defer_batch(source)
            return []
        grid = source() if callable(source) else source
        labels = self._find_labels(grid, tail) if is_labelled else {}
        statistics = range(max(0, grid.row_count - statistic_count), grid.row_count)
        means = _find_means(grid, statistics, labels) if is_single_batch else []
        end = statistics.start if tail else None
        totals = self._find_totals(grid, labels, means, end)
        if patterns:
            matches = [grid.search_cells(pattern, [column]) for column, pattern in patterns]
            candidates = _drop_ordinary_labels(grid, dict(ChainMap(labels, *matches)), self.width)
            unlabelled_totals = SummaryFilter(self.width)._find_totals(grid, candidates, means, end)
            totals = max(totals, unlabelled_totals, key=lambda rows: rows[-1:])
        if is_single_batch and is_labelled and not totals:
            totals = _find_leading_totals(grid, labels, self.width)
        summary_rows = {*totals, *means}
        if totals and totals[-1] >= statistics.start - 1:  # only statistics follow the last total
            summary_rows.update(range(totals[-1], grid.row_count))
        rows = sorted(summary_rows)
        self.row_count += len(rows)
        if not self.row_count:
            self._defer_batch(source)
        return rows

    def _find_labels(self, grid: Grid, tail: Sequence[CellSequence]) -> dict[int, str]:
        """Return the candidate labels by row. Skip the full search if the first are all data."""
        columns = _find_label_columns(grid, tail)
        if self.row_count:
            return grid.search_cells(TOTAL_PATTERN, columns)
        if grid.row_count > 2 * HEAD_ROW_COUNT:
            head_and_last = grid.select_rows(
                np.append(np.arange(HEAD_ROW_COUNT), grid.row_count - 1)
            )
            labels = head_and_last.search_cells(TOTAL_PATTERN, columns)
            candidates = _drop_ordinary_labels(head_and_last, labels, self.width)
            if len(candidates) < len(labels):
                return (
                    {grid.row_count - 1: candidates[HEAD_ROW_COUNT]}
                    if HEAD_ROW_COUNT in candidates
                    else {}
                )
        return _drop_ordinary_labels(grid, grid.search_cells(TOTAL_PATTERN, columns), self.width)

    def _defer_batch(self, source: Grid | Callable[[], Grid]) -> None:
        """Store the latest batch without totals, to be summed if the next batch has one."""
        if not self.row_count:
            self._group_starts = [self._sums]
        if self._pending_batch or (not self.row_count and self._batch_count > 1):
            self._partial_count = len(self._group_starts)
        self._pending_batch = source if callable(source) else None

    def log_removed_rows(self, file: str) -> None:
        """Log the number of removed rows, if any."""
        if self.row_count:
            row_count_text = "1 row" if self.row_count == 1 else f"{self.row_count:,} rows"
            log_note(
                f"{file}: skipped {row_count_text} of totals or means, "
                "which the other rows add up to"
            )

    def _find_totals(
        self, grid: Grid, labels: dict[int, str], excluded: Collection[int], end: int | None
    ) -> list[int]:
        """Return the rows in `labels` that are totals. `end` is the index past the data rows."""
        rows = sorted(labels)
        for row in rows[:MAX_TRIALS] + rows[-2:]:
            self._columns |= _parse_numeric_cells(grid.get_row(row)).keys()
        if self._pending_batch:
            self._sums = self._sums + self._sum_segments(self._pending_batch(), [], ())[0][0]
            self._pending_batch = None
        segments, stated_sums = self._sum_segments(grid, rows, excluded)
        addends = self._match_rows(segments, stated_sums, [labels[row] for row in rows])
        totals = [row for row, count in zip(rows, addends, strict=True) if count is not None]
        count = self.addend_count + sum(filter(None, addends))
        if not totals or count < _compute_required_addends(grid, totals, labels, end):
            return []
        self.addend_count = count
        return totals

    def _sum_segments(
        self, grid: Grid, rows: list[int], excluded: Collection[int]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the sums before, between and after `rows`, and the values in each of `rows`."""
        indices = np.array(rows, np.intp)
        segments = np.zeros((len(rows) + 1, 3, self.width))
        stated_sums = np.zeros((len(rows), 3, self.width))
        for j in self._columns:
            values = np.nan_to_num(_read_numbers(grid, j), posinf=0, neginf=0)
            values = np.column_stack([values, values.any(axis=1)])
            stated_sums[:, :, j] = values[indices]
            values[indices] = values[list(excluded)] = 0
            segments[:, :, j] = (
                np.add.reduceat(values, np.append(0, indices)) if grid.row_count else 0
            )
        return segments, stated_sums

    def _match_rows(
        self, segments: np.ndarray, stated_sums: np.ndarray, labels: list[str]
    ) -> list[int | None]:
        """Return the addend count of each candidate that is a total, and None for a data row."""
        addends: list[int | None] = []
        scores = Counter[str]()  # for each label, its matches minus its failures
        for segment, stated_sum, label in zip(segments, stated_sums, labels, strict=False):
            self._sums = self._sums + segment
            count = self._match_group(stated_sum, label)
            addends.append(count)
            scores[label] += -1 if count is None else 1
            if count is None:
                self._sums = self._sums + stated_sum
                del self._group_starts[MAX_TRIALS:-MAX_TRIALS]  # bounds the time of a failure
            self._group_starts.append(self._sums)
        self._sums = self._sums + segments[-1]
        return [
            addend_count if scores[label] > 0 else None
            for addend_count, label in zip(addends, labels, strict=True)
        ]

    def _match_group(self, stated_sum: np.ndarray, label: str) -> int | None:
        """Close the latest open group that sums to `stated_sum`; return its addend count."""
        is_labelled = bool(re.search(TOTAL_PATTERN, label))
        tolerance, min_fraction = (ROUNDING_TOLERANCE, 0.5) if is_labelled else (1e-9, 1)
        for first_group in dict.fromkeys((len(self._group_starts) - 1, 0)):
            sums = self._sums - np.array(self._group_starts[first_group:])
            errors = np.abs(sums[:, :2] - stated_sum[:2])
            matches = (errors <= tolerance * np.abs(stated_sum[:2])) & (stated_sum[:2] != 0)
            partial_groups = slice(max(0, self._partial_count - first_group))
            matches[partial_groups] |= (sums[partial_groups, :2] > 0) & (
                stated_sum[:2] > sums[partial_groups, :2]
            )
            counts = matches.any(axis=1) * sums[:, 2]
            is_total = np.count_nonzero(counts, axis=1) >= min_fraction * stated_sum[2].sum()
            is_total |= counts.max(axis=1) >= 2 * MIN_ADDENDS
            is_total &= stated_sum.any() | ~sums.any(axis=(1, 2))
            if is_total.any():
                index = int(np.flatnonzero(is_total)[-1])
                del self._group_starts[first_group + index + 1 :]
                self._partial_count = min(self._partial_count, len(self._group_starts))
                return int(counts[index][counts[index] > (1 if is_labelled else 2)].sum())
        return None


def _compute_required_addends(
    grid: Grid, totals: list[int], labels: dict[int, str], end: int | None
) -> float:
    is_last = end is not None and totals[-1] >= end - 1
    texts = _select_text_cells(grid.get_row(totals[-1]))
    is_labelled = any(re.search(TOTAL_PATTERN, labels[row]) for row in totals)
    if not is_last:
        return MIN_ADDENDS if is_labelled else np.inf
    has_blank_label = not texts and bool(_select_text_cells(grid.get_row(0)))
    if not (is_labelled or has_blank_label):
        return MIN_ADDENDS_UNKNOWN_LABEL
    is_only_total = texts and all(map(_ONLY_TOTAL.fullmatch, texts))
    return MIN_ADDENDS_ONLY_TOTAL if is_only_total else MIN_ADDENDS_LAST_ROW


def _find_label_columns(grid: Grid, tail: Sequence[CellSequence]) -> list[int]:
    """Return the indices of the possible label columns: the first, and any that has text."""
    first_row = grid.get_row(0) if grid.row_count else []
    return [
        j
        for j, cell in enumerate(first_row)
        if not j
        or not parse_cell(cell)
        or any(_select_text_cells(row[j : j + 1]) for row in tail[-3:])
    ]


def _drop_ordinary_labels(grid: Grid, labels: dict[int, str], width: int) -> dict[int, str]:
    """Return `labels`, or at most the last one if none of the first `MAX_TRIALS` is a total."""
    if len(labels) <= MAX_TRIALS:
        return labels
    *rows, end = sorted(labels)[: MAX_TRIALS + 1]
    head = grid.select_rows(np.arange(end))
    trial_labels = {row: labels[row] for row in rows}
    if SummaryFilter(width)._find_totals(head, trial_labels, (), None):
        return labels
    if _find_leading_totals(head, trial_labels, width):
        return labels
    last_row = max(labels)
    return {} if labels[last_row] in trial_labels.values() else {last_row: labels[last_row]}


def _find_leading_totals(grid: Grid, labels: dict[int, str], width: int) -> list[int]:
    """Return the indices of totals that precede their addends, starting in the first row."""
    if 0 not in labels or not re.search(TOTAL_PATTERN, labels[0]):
        return []
    last_row = grid.row_count - 1
    reversed_grid = grid.select_rows(np.arange(last_row, -1, -1))
    reversed_labels = {last_row - row: label for row, label in labels.items()}
    totals = SummaryFilter(width)._find_totals(reversed_grid, reversed_labels, (), None)
    return [last_row - row for row in reversed(totals)]


def _find_unknown_labels(tail: Sequence[CellSequence]) -> list[tuple[int, str]]:
    """Return (column index, pattern) pairs for totals with a blank or unrecognized label.

    The patterns come from the last two rows, a possible subtotal and grand total: each has a blank
    cell or a word that the previous row does not have.
    """
    patterns: list[tuple[int, str]] = []
    for index in range(max(2, len(tail) - 2), len(tail)):
        cells, texts = tail[index], _select_text_cells(tail[index])
        has_date = any(
            (parsed_cell := parse_cell(cell)) and parsed_cell.kind != NUMBER for cell in cells
        )
        if len(texts) > 1 or has_date or has_summary_label(cells):
            continue
        if not (
            patterns or has_summary_label(tail[index - 1]) or _is_possible_sum(cells, tail[:index])
        ):
            continue
        for j, (cell, previous_cell) in enumerate(zip(cells, tail[index - 1], strict=False)):
            if cell.strip() in texts:
                words = set(re.findall(r"[^\W\d]+", cell)) - set(
                    re.findall(r"[^\W\d]+", previous_cell)
                )
                patterns += [(j, rf"\b{word}\b") for word in sorted(words)]
            elif previous_cell.strip() and not cell.strip():
                patterns.append((j, r"^\s*$"))
    return patterns


def _is_possible_sum(cells: CellSequence, previous_rows: Sequence[CellSequence]) -> bool:
    """Return whether half of the numbers in `cells` equal or exceed a sum of `previous_rows`."""
    numbers = list(_parse_numeric_cells(cells).items())[:SAMPLE_NUMBER_COUNT]
    match_count = 0
    for j, stated_value in numbers:
        addends = [_parse_numeric_cells(row[j : j + 1]).get(0, (0, 0)) for row in previous_rows]
        sums = np.cumsum(addends[::-1], axis=0)[1:]
        is_larger = (np.abs(stated_value) > np.abs(sums).max(axis=0)).all()
        match_count += bool(
            is_larger or (any(stated_value) and np.isclose(sums, stated_value, 1e-9, 0).any())
        )
    return 0 < len(numbers) <= 2 * match_count


def _count_statistic_rows(tail: Sequence[CellSequence]) -> int:
    """Return the number of trailing rows whose only text is a label such as `Mean` or `Total`."""
    count = 0
    for cells in reversed(tail):
        if len(_select_text_cells(cells)) != 1 or not has_summary_label(cells):
            break
        count += 1
    return count


def _find_means(grid: Grid, statistics: range, labels: Collection[int]) -> list[int]:
    """Return the rows of `statistics` other than totals, if one is the mean of the data rows."""
    for row in statistics:
        cells = grid.get_row(row)
        [label] = _select_text_cells(cells)
        column = [cell.strip() for cell in cells].index(label)
        if (
            not _MEAN.fullmatch(label)
            or len(grid.search_cells(f"(?i)^ *{_MEAN_WORDS} *$", [column])) > 1
        ):
            continue  # a label that recurs is a category, as in `Poor, Average, Good`
        columns = {j: _read_numbers(grid, j) for j in _parse_numeric_cells(cells)}
        for start in dict.fromkeys((statistics.start, row)):
            data_rows = np.delete(np.arange(start), [i for i in labels if i < start])
            if all(_is_mean(cells[j], values[data_rows]) for j, values in columns.items()):
                return [i for i in range(start, grid.row_count) if i not in labels]
    return []


def _is_mean(cell: str, values: np.ndarray) -> bool:
    """Return whether `cell` equals the mean of `values`, to the precision that it is written in."""
    for stated_value, column in zip(_parse_numeric_cells([cell])[0], values.T, strict=True):
        column = column[~np.isnan(column)]
        decimal_count = len(repr(stated_value).removesuffix(".0").partition(".")[2])
        tolerance = 0.5 * 10**-decimal_count + 1e-9 * abs(stated_value)
        min_count = 2 if decimal_count else MIN_ADDENDS
        is_informative = len(column) >= min_count and np.ptp(column) > 2 * tolerance
        if is_informative and abs(stated_value - column.mean()) <= tolerance:
            return True
    return False


def _read_numbers(grid: Grid, index: int) -> np.ndarray:
    """Return column `index` parsed with each decimal mark, shape (rows, 2); NaN if not numeric."""
    column = grid.get_column(index, "")
    if column.cells is None:
        return np.column_stack([column.values, column.values])
    numbers = _parse_numeric_cells([str(cell or "") for cell in column.cells])
    values = np.array([numbers.get(i, (np.nan, np.nan)) for i in range(len(column.cells))])
    return values.reshape(-1, 2)[column.values]


def _parse_numeric_cells(cells: CellSequence) -> dict[int, tuple[float, float]]:
    """Return the numeric `cells` by index, each parsed with a decimal point and a decimal comma."""
    numbers = {}
    for j, parsed_cell in enumerate(map(parse_cell, cells)):
        if parsed_cell and parsed_cell.kind == NUMBER:
            interpretations = [
                interpretation
                for interpretation in parsed_cell.interpretations
                if interpretation is not None
            ]
            if max(map(abs, interpretations)) < 1e290:
                numbers[j] = float(interpretations[0]), float(interpretations[-1])
    return numbers


def _select_text_cells(cells: CellSequence) -> list[str]:
    return [cell.strip() for cell in cells if not is_missing_cell(cell) and not parse_cell(cell)]
