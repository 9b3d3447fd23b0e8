import symml
from symml.data.frames import as_table
from symml.learners.transformers.base import concatenate_columns


def test_outliers_does_not_clip_constant_float_column():
    step = symml.Outliers(method="zscore").fit({"dose": [0.1] * 3})
    assert step.transform({"dose": [5.5]}).row(0) == {"dose": 5.5}


def test_concatenate_columns_renames_duplicate_to_unused_name():
    table = concatenate_columns(as_table({"a": [1], "a_2": [2]}), as_table({"a": [3]}))
    assert [a.name for a in table.attributes] == ["a_3", "a_2", "a"]
    assert [a.column for a in table.attributes] == ["a (3)", "a_2", "a"]
