"""A relation's indexes agree with a list of its rows, through insertions and exclusions."""

import numpy as np
import pytest

from symml.engine.storage.relations import Relation, to_rows


def find_indexed_rows(relation, positions, key):
    rows = []
    for segment in relation.update_index(positions, relation.size):
        keys = [np.full(100, value, np.int32) for value in key]  # enough to build the offsets
        starts, counts = segment.find_ranges(keys, 100)
        columns = [segment.get_column(j)[starts[0] :][: counts[0]] for j in range(3)]
        rows += to_rows(columns, counts[0])
    return sorted(rows)


@pytest.mark.parametrize("seed", range(3))
def test_exclude_rows_keeps_indexes_correct(seed):
    generator = np.random.default_rng(seed)
    relation, expected_rows = Relation(3), []
    for step in range(60):
        if step % 3 == 0:
            columns = generator.integers(8, size=(3, 1 + 200 // (step + 1)), dtype=np.int32)
            columns[0] = step + np.sort(columns[0])  # a column that arrives sorted
            relation.insert_rows(columns, columns.shape[1])
            expected_rows = to_rows(relation.get_columns(), relation.size)
        else:
            candidates = np.arange(relation.size)[-12 * (step % 2) :]
            excluded = generator.choice(candidates, generator.integers(11), replace=False)
            relation = relation.exclude_rows(excluded)
            expected_rows = [row for i, row in enumerate(expected_rows) if i not in excluded]
        assert to_rows(relation.get_columns(), relation.size) == expected_rows
        for positions in [(0,), (1,), (1, 2)]:
            for row in expected_rows[::25] + expected_rows[-2:]:
                key = [row[j] for j in positions]
                expected = [item for item in expected_rows if [item[j] for j in positions] == key]
                assert find_indexed_rows(relation, positions, key) == sorted(expected)
