"""One dict is encoded as the general converter encodes a list that holds it."""

import random

import numpy as np

from symml.data.frames import as_table
from symml.errors import DataError
from symml.logic.schema import CATEGORY, DATE, NUMBER, UNRECORDED_UNIT, Attribute

CATEGORIES = ("a", "A", " a", "NA", "?", "", "-", "1", "1.0", "true", "nan", "é", "e\u0301")
NUMBERS = [0, -3, 0.5, 1e-300, 2**53 - 1, None]
IRREGULAR_VALUES = [True, "b", "2 kg", "2024-01-31", 10**400, 1e300, np.inf, np.nan]


def convert_or_report(data, schema):
    try:
        table = as_table(data, schema)
    except DataError as error:
        return str(error)
    return table.attributes, repr(table.values.tolist())


def test_dict_agrees_with_a_list_of_one_dict():
    rng = random.Random(0)
    for _ in range(1500):
        schema = [
            Attribute(
                "size", NUMBER, label="Size", unit=rng.choice(["", "kg", "%", UNRECORDED_UNIT])
            ),
            Attribute("group", CATEGORY, tuple(rng.sample(CATEGORIES, rng.choice([0, 4, 13])))),
            Attribute("other", rng.choice([NUMBER, NUMBER, DATE])),
        ]
        row = {
            "other": rng.choice(NUMBERS),
            "group": rng.choice([*CATEGORIES, None]),
            "Size": rng.choice(NUMBERS),
        }
        if rng.random() < 0.2:
            row[rng.choice(list(row))] = rng.choice(IRREGULAR_VALUES)
        if rng.random() < 0.1:
            row[rng.choice(["size", "Sise", "extra"])] = row.pop("Size")
        assert convert_or_report(row, schema) == convert_or_report([row], schema), row
