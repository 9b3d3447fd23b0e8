"""Key matching in `Join`."""

import numpy as np
import pytest

import symml
from symml.errors import DataError

RATES = {"town": ["Ely", "Ely", "Rye"], "year": [1, 2, 1], "rate": [10, 20, 30]}


def test_join_on_several_columns_survives_saving(tmp_path):
    X = {"town": ["Rye", "Ely", "Rye", None], "year": [1, 2, 2, 1]}
    symml.Join(RATES, on=["town", "year"]).fit(X).save(tmp_path / "join.npz")
    rates = symml.load(tmp_path / "join.npz").transform(X).values[:, -1]
    assert np.array_equal(rates, [30, 20, np.nan, np.nan], equal_nan=True)


def test_join_matches_19_digit_keys_exactly(tmp_path):
    path, key = tmp_path / "tiers.csv", 1234567890123456001
    path.write_text(f"account,limit\n{key},1\n{key + 1},2\n")
    X = {"account": [key + 1, key + 2, key]}
    limits = symml.Join(path).fit_transform(X).values[:, -1]
    assert np.array_equal(limits, [2, np.nan, 1], equal_nan=True)


def test_join_refuses_keys_that_lost_digits():
    with pytest.raises(DataError, match="inexact"):
        symml.Join({"account": [1.5, 1.2e18], "limit": [1, 2]}).fit({"account": [1.5]})
