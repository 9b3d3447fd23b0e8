"""Ordinal attributes are split by order, and models, engines and exports agree on them."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import symml
from symml.data.frames import as_table, to_frame
from symml.data.observations import to_observations
from symml.errors import LanguageError
from symml.models.classifier import Classifier
from symml.review.reports.natural_language import RuleVerbalizer

LEVELS = ["school", "college", "bachelor", "master", "doctor"]
DECLARATION = "attribute edu: category {school < college < bachelor < master < doctor}."
TEXT_LEARNERS = ["rules", "tree", "tree_rules", "genetic"]


def build_frame(values, levels=LEVELS):
    return pd.DataFrame({"edu": pd.Categorical(values, levels, ordered=True)})


def build_training_data():
    """No row has `master`, which lies between two `hi` levels, and `lo` is the majority."""
    values = ["school"] * 40 + ["college"] * 40 + ["bachelor"] * 25 + ["doctor"] * 25
    return build_frame(values), ["lo"] * 80 + ["hi"] * 50


def parse_model(test, declaration=DECLARATION):
    return Classifier.parse(f"classifier k {{ {declaration} if {test} then yes. otherwise no. }}")


@pytest.mark.parametrize(
    "spec",
    [*TEXT_LEARNERS, "forest(9)", "boosting", "bagging(rules)", "pipeline(impute, tree)",
     "pipeline(ordinal, tree)", "tune(tree)",
     "pipeline(derive(x = (edu >= bachelor)), drop(edu), tree)"],
)  # fmt: skip
def test_unseen_level_takes_the_class_of_its_neighbours(spec, tmp_path):
    learner = symml.from_spec(spec).fit(*build_training_data())
    learner.save(tmp_path / "model")
    for model in (learner, symml.load(tmp_path / "model")):
        assert model.predict({"edu": LEVELS}).tolist() == ["lo", "lo", "hi", "hi", "hi"]


def test_regression_tree_splits_by_order():
    X, y = build_training_data()
    model = symml.DecisionTreeRegressor().fit(X, [9.5 if label == "hi" else 1.5 for label in y])
    assert model.predict({"edu": LEVELS}).tolist() == [1.5, 1.5, 9.5, 9.5, 9.5]


def test_learned_comparison_is_one_condition_in_text_and_words():
    model = symml.RuleList().fit(*build_training_data()).model_
    [test] = model.rules_[0].conditions
    assert DECLARATION in str(model.program)
    assert (str(test), RuleVerbalizer.from_model(model).format_condition(test)) in [
        ("edu >= bachelor", "edu is at least bachelor"),
        ("edu <= college", "edu is at most college"),
    ]


@pytest.mark.parametrize("spec", ["rules", "tree"])
def test_single_middle_level_is_an_equality(spec):
    values = LEVELS * 30
    model = symml.from_spec(spec).fit(build_frame(values), [v == "bachelor" for v in values])
    assert model.predict({"edu": LEVELS}).tolist() == [False, False, True, False, False]
    assert "edu >= bachelor and edu <= bachelor" not in str(model)


def test_as_table_reads_levels_from_every_source(tmp_path):
    frame = build_frame(["doctor", None, "school"])
    arrow = pa.table(frame)
    enum = pl.DataFrame({"edu": pl.Series(["doctor", None, "school"], dtype=pl.Enum(LEVELS))})
    enum.write_parquet(tmp_path / "d.parquet")
    (tmp_path / "d.names").write_text(f"lo, hi.\nedu: [ordered] {', '.join(LEVELS)}.\n")
    (tmp_path / "d.data").write_text("doctor,hi\n?,lo\nschool,lo\n")
    sources = [frame, {"edu": frame.edu}, arrow, enum]
    sources += [arrow.to_pandas(types_mapper=pd.ArrowDtype), to_frame(as_table(frame))]
    for source in [*sources, tmp_path / "d.parquet", tmp_path / "d.data"]:
        table = as_table(source)
        assert str(table.attributes[0]) == DECLARATION
        np.testing.assert_array_equal(table.values[:, 0], [4, np.nan, 0])


@pytest.mark.parametrize(
    ("column", "levels"),
    [
        (pd.Categorical([1, 10], [10, 2, 1], ordered=True), ("10", "2", "1")),
        (pd.Categorical([0.5], [0.5, 1.0], ordered=True), ("0.5", "1")),
        (pd.Categorical([True], [True, False], ordered=True), ("true", "false")),
        (pd.cut([5, 15], [0, 9, 20]), ("(0, 9]", "(9, 20]")),
        (pd.Categorical(["b"], ["b", "a"]), ()),
    ],
)
def test_levels_of_other_types_become_text(column, levels):
    assert as_table(pd.DataFrame({"x": column})).attributes[0].levels == levels


def test_stacked_files_keep_levels_that_are_in_alphabetical_order(tmp_path):
    paths = [tmp_path / "one.parquet", tmp_path / "two.parquet"]
    for path in paths:
        pl.DataFrame({"x": pl.Series(["a", "c"], dtype=pl.Enum(list("abc")))}).write_parquet(path)
    assert symml.read_table(*paths).attributes[0].levels == ("a", "b", "c")


@pytest.mark.parametrize(
    ("test", "expected"),
    [
        ("edu >= bachelor", "..yyy.."),
        ("edu > bachelor", "...yy.."),
        ("edu <= school", "y......"),
        ("edu < doctor", "yyyy..."),
        ("not edu >= bachelor", "yy...yy"),
    ],
)
def test_comparison_prints_as_written_and_fails_on_other_values(test, expected):
    model = parse_model(test)
    predicted = model.predict({"edu": [*LEVELS, None, "unlisted"]})
    assert "".join("y" if label == "yes" else "." for label in predicted) == expected
    assert f"if {test} then" in str(model.program)


def test_declaration_round_trips_numerals_and_unranked_categories():
    model = parse_model("edu >= 2", "attribute edu: category {10 < 2 < 'N/A', refused}.")
    reparsed = Classifier.parse(str(model.program))
    assert reparsed.block == model.block
    assert reparsed.predict({"edu": [10, 2, "N/A", "refused"]}).tolist() == [
        "no",
        "yes",
        "yes",
        "no",
    ]


@pytest.mark.parametrize(
    ("test", "declaration", "message"),
    [
        ("edu > doctor", DECLARATION, "no level of edu is above doctor"),
        ("edu > nursery", DECLARATION, "nursery is not a level of edu"),
        ("edu > a", "attribute edu: category {a, b}.", "has no order"),
        ("edu > a", "attribute edu: category {b > a}.", "joined by <"),
        ("edu > a", "attribute edu: category {a < b < a}.", "a is listed twice"),
    ],
)
def test_invalid_order_is_an_error(test, declaration, message):
    with pytest.raises(LanguageError, match=message):
        parse_model(test, declaration)


def generate_rows(rng, levels, row_count):
    codes = rng.integers(len(levels), size=(2, row_count))
    is_missing = rng.random(codes.shape) < 0.15
    score = np.sin(codes[0]) + codes[1] / 3 + is_missing[0] + rng.normal(size=row_count) / 4
    cells = np.where(is_missing, None, np.array(levels, object)[codes])
    return {"a": cells[0], "b": cells[1]}, np.digitize(score, [0.5, 1.5])


@pytest.mark.parametrize("spec", ["rules", "tree", "tree(pruning=none)", "tree_rules"])
@pytest.mark.parametrize("seed", range(2))
def test_fitted_model_file_engines_and_exports_agree(spec, seed, tmp_path):
    rng, levels = np.random.default_rng(seed), ["z", "10", "2", "O'Neil", "m", "B", "a"]
    columns, y = generate_rows(rng, levels, 400)
    X = pd.DataFrame({k: pd.Categorical(v, levels, ordered=True) for k, v in columns.items()})
    learner = symml.from_spec(spec).fit(X, y)
    learner.save(tmp_path / "m.kb")
    saved, rows = symml.load(tmp_path / "m.kb"), generate_rows(rng, [*levels, "unlisted"], 400)[0]
    assert not saved.stale and "= " in str(learner) and " in {" not in str(learner)
    decisions = saved.decide(rows)
    assert learner.predict(rows).tolist() == decisions.prediction.tolist()
    expected = list(zip(decisions.prediction.tolist(), decisions.rule.tolist(), strict=True))
    observations = to_observations(as_table(rows, saved.schema_))
    for engine in ("forward", "backward"):
        assert saved.classify(observations, engine=engine) == expected
    for to in ("sql", "python"):
        assert not any(verdict.mismatches for verdict in symml.verify(saved, to, rows))


@pytest.mark.parametrize(("spec", "name"), [("tree", "m.kb"), ("forest(5)", "m.npz")])
def test_save_keeps_every_level_of_a_long_ordinal(spec, name, tmp_path):
    levels = [f"grade {index}" for index in range(80)]
    X, y = build_frame(levels[::2] * 5, levels), [index >= 30 for index in range(40)] * 5
    symml.from_spec(spec).fit(X, y).save(tmp_path / name)
    saved = symml.load(tmp_path / name)
    assert saved.schema_[0].levels == tuple(levels)
    assert saved.predict({"edu": ["grade 11", "grade 71"]}).tolist() == [False, True]


def test_pinned_comparison_keeps_its_meaning_on_a_column_without_order(tmp_path):
    parse_model("edu >= master").save(tmp_path / "pins.kb")
    learner = symml.RuleList(pinned=tmp_path / "pins.kb").fit({"edu": LEVELS * 4}, ["no"] * 20)
    learner.save(tmp_path / "m.kb")
    predicted = symml.load(tmp_path / "m.kb").predict({"edu": LEVELS})
    assert predicted.tolist() == ["no", "no", "no", "yes", "yes"]


def test_steps_use_the_order():
    X = build_frame(["doctor", "school", "bachelor"])
    assert symml.Ordinal().fit_transform(X).values.ravel().tolist() == [4, 0, 2]
    step = symml.DropRows("edu < bachelor").fit(X)
    assert step.select_training_rows(as_table(X), None).tolist() == [True, False, True]
