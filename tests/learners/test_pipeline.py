"""Transformers, alone and in pipelines, and hyperparameter search."""

import zipfile

import numpy as np
import pytest
from sklearn import impute, preprocessing
from sklearn.base import clone
from sklearn.model_selection import cross_val_score

import symml
from symml.data.frames import as_table
from symml.data.observations import to_observations
from symml.errors import SymmlError

PEOPLE = {
    "id": [1, 2, 3, 4, 5],
    "Age": [20, 30, None, 40, 400],
    "job": ["cook", "vet", "cook", None, "cook"],
    "kids": [0, 2, 1, 4, 0],
}


def transform_column(spec, name, data=PEOPLE, new_rows=None, y=None):
    table = symml.from_spec(spec).fit(data, y).transform(new_rows or data)
    attribute = table.attributes[table.get_column_index(name)]
    return [table.row(i).get(attribute.name) for i in range(len(table))]


@pytest.fixture(scope="module")
def penguins(examples):
    return symml.read_data(examples / "penguins.csv", target="species")


@pytest.mark.parametrize(
    ("spec", "peer"),
    [
        ("scale", preprocessing.StandardScaler()),
        ("scale(method=minmax)", preprocessing.MinMaxScaler()),
        ("impute", impute.SimpleImputer(strategy="median")),
        ("impute(method=mean)", impute.SimpleImputer()),
        ("impute(method=mode)", impute.SimpleImputer(strategy="most_frequent")),
    ],
)
def test_numeric_steps_equal_scikit_learn(spec, peer):
    train, test = np.random.default_rng(0).integers(9, size=(2, 40, 3)).astype(float)
    train[train == 4], test[test == 5] = np.nan, np.nan
    actual = symml.from_spec(spec).fit(train).transform(test).values
    assert np.allclose(actual, peer.fit(train).transform(test), equal_nan=True)


@pytest.mark.parametrize(
    ("spec", "name", "expected"),
    [
        ("impute", "job", ["cook", "vet", "cook", "cook", "cook"]),
        ("impute(job, value=idle)", "job", ["cook", "vet", "cook", "idle", "cook"]),
        ("impute(flag=true)", "Age_missing", ["false", "false", "true", "false", "false"]),
        ("scale", "id", [1, 2, 3, 4, 5]),
        ("onehot", "job=cook", [1, 0, 1, 0, 1]),
        ("onehot", "job=(missing)", [0, 0, 0, 1, 0]),
        ("ordinal(job, order=[vet, cook])", "job", [1, 0, 1, None, 1]),
        ("bin(Age, n_bins=2)", "Age", ["up to 35", "up to 35", None, "over 35", "over 35"]),
        ("outliers(Age)", "Age", [20, 30, None, 40, 283.75]),
        ("outliers(action=missing)", "Age", [20, 30, None, 40, None]),
        ("outliers(action=flag)", "Age_outlier", ["false"] * 4 + ["true"]),
        ("derive(each = Age / kids)", "each", [None, 15, None, 10, None]),
        ("derive(a = kids + 1, b = a ** 2)", "b", [1, 9, 4, 25, 1]),
        ("derive(vet = (job = vet))", "vet", ["false", "true", "false", None, "false"]),
        ("derive(few = (kids < 2))", "few", ["true", "false", "true", "false", "true"]),
        ("derive('old(R) :- age(R, A), A > 35.')", "old", ["false"] * 3 + ["true"] * 2),
        (
            "derive('pay(cook, 5). wage(R, W) :- job(R, J), pay(J, W).')",
            "wage",
            [5, None, 5, None, 5],
        ),
        ("derive('idle(R) :- not job(R, _).')", "idle", ["false"] * 3 + ["true", "false"]),
    ],
)
def test_transform_returns_expected_column(spec, name, expected):
    assert transform_column(spec, name) == expected


def test_encoders_ignore_unseen_categories():
    table = as_table(PEOPLE)
    assert [a.column for a in symml.OneHot().fit(table[[0, 2]]).transform(table).attributes] == [
        "id", "Age", "job=cook", "kids",
    ]  # fmt: skip
    new_rows = PEOPLE | {"job": ["actor", "vet", "cook", "zoo", None]}
    assert transform_column("onehot", "job=vet", new_rows=new_rows) == [0, 1, 0, 0, 0]
    assert transform_column("ordinal", "job", new_rows=new_rows) == [None, 1, 0, None, None]


def test_outliers_does_not_clip_mostly_constant_column():
    assert transform_column("outliers", "x", {"x": [0] * 9 + [7]})[-1] == 7


@pytest.mark.parametrize(
    ("conditions", "expected_ids"),
    [
        ("Age > 35", [1, 2, 3]),
        ("'job is missing', kids = 0", [2, 3]),
        ("'Age < 35 and job in {vet}'", [1, 3, 4, 5]),
        ("missing", [1, 2, 5]),
    ],
)
def test_drop_rows_applies_only_to_training(conditions, expected_ids):
    step = symml.from_spec(f"drop_rows({conditions})").fit(PEOPLE)
    assert (
        np.flatnonzero(step.select_training_rows(as_table(PEOPLE), None)) + 1
    ).tolist() == expected_ids
    model = symml.from_spec(f"pipeline(drop_rows({conditions}), tree)").fit(PEOPLE, list("ababa"))
    assert sum(n for rule in model.rules_ for _, n in rule.counts) == len(expected_ids)
    assert len(model.predict(PEOPLE)) == 5


def test_select_ranks_signal_above_identifiers_and_noise():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=200)
    X = {
        "name": [f"p{i}" for i in range(200)],
        "noise": rng.random(200),
        "x": y + rng.normal(size=200),
    }
    assert [a.name for a in symml.Select(1).fit_transform(X, y).attributes] == ["x"]


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("scale(job)", "takes numbers"),
        ("drop(agee)", "did you mean Age"),
        ("derive(x = kidz + 1)", "did you mean kids"),
        ("derive(kids = kids + 1)", "already a column"),
        ("derive('a(R) :- kidz(R, 1).')", "did you mean kids"),
        ("derive('a(R, 1) :- kids(R, _). a(R, 2) :- kids(R, 0).')", "several values"),
        ("derive('n(R, N) :- kids(R, _), N = count { S : kids(S, _) }.')", "only its own row"),
        ("drop_rows(agee > 3)", "age|Age"),
        ("pipeline(drop_rows(kids < 9), tree)", "drops every row"),
        ("pipeline(tree, scale)", "not a step"),
        ("words", "free text"),
        ("tune(tree, max_dept=[1, 2])", "did you mean max_depth"),
    ],
)
def test_invalid_step_error_names_cause(spec, message):
    estimator = symml.from_spec(spec)
    steps = [estimator] if "tree" in spec else [estimator, symml.DecisionTree()]
    with pytest.raises(SymmlError, match=message):
        symml.Pipeline(steps).fit(PEOPLE, list("ababa"))


def test_save_includes_joined_table(tmp_path):
    (tmp_path / "jobs.csv").write_text("job,pay\ncook,1\nvet,9\nactor,8\n")
    X, y = {"job": ["cook", "vet"] * 3}, ["poor", "rich"] * 3
    steps = [symml.Join(tmp_path / "jobs.csv"), symml.Drop("job"), symml.DecisionTree()]
    symml.Pipeline(steps).fit(X, y).save(tmp_path / "m.npz")
    (tmp_path / "jobs.csv").write_text("job,pay\ncook,1\ncook,2\n")
    assert symml.load(tmp_path / "m.npz").predict({"job": ["actor", "cook"]}).tolist() == [
        "rich",
        "poor",
    ]
    with pytest.raises(SymmlError, match="several rows with job cook"):
        symml.Pipeline(steps).fit(X, y)


@pytest.mark.parametrize(
    "steps",
    [
        "drop(year), select(3), drop_rows(missing)",
        "derive(r = bill_length_mm / bill_depth_mm, big = (body_mass_g > 4500)), keep(r, big)",
        "derive('long(R) :- bill_length_mm(R, L), L > 44.'), keep(long, island)",
    ],
)
def test_pipeline_of_expressible_steps_saves_as_knowledge_base(steps, penguins, tmp_path):
    X, y = penguins
    model = symml.from_spec(f"pipeline({steps}, tree)").fit(X, y)
    model.save(tmp_path / "m.kb")
    loaded = symml.load(tmp_path / "m.kb")
    assert len(model.rules_) > 2
    assert (loaded.predict(X) == model.predict(X)).all()
    assert (loaded.decide(X).rule == model.decide(X).rule).all()
    for engine in ("forward", "backward"):
        verdicts = loaded.classify(to_observations(X[:40]), engine=engine)
        assert [label for label, _ in verdicts] == model.predict(X[:40]).tolist()


def test_pipeline_of_other_steps_saves_as_archive_and_prints_rules(penguins, tmp_path):
    X, y = penguins
    spec = (
        "pipeline(derive(r = year / 2), impute, outliers, scale, onehot, bin(method=entropy), tree)"
    )
    model = symml.from_spec(spec).fit(X, y)
    with pytest.raises(SymmlError, match="save it as .npz"):
        model.save(tmp_path / "m.kb")
    model.save(tmp_path / "m.npz")
    loaded = symml.load(tmp_path / "m.npz")
    assert (loaded.predict_proba(X) == model.predict_proba(X)).all()
    assert str(loaded) == str(model) and "r1: if" in str(model)
    assert model.score(X, y) > 0.95


def test_words_yields_word_rules_and_save_omits_texts(tmp_path):
    texts = [
        f"Secret {word} text, and more {filler}" for word in ("WHEAT", "bank") for filler in "abcd"
    ]
    X, y = {"text": texts}, ["grain"] * 4 + ["other"] * 4
    model = symml.from_spec("pipeline(words(text), drop(bank), tree)").fit(X, y)
    assert "if wheat >= 1 then grain" in str(model)
    new_rows = {"text": ["Wheat, wheat!", "buckwheat", None]}
    for name in ("m.kb", "m.npz"):
        model.save(tmp_path / name)
        assert (
            symml.load(tmp_path / name).predict(new_rows).tolist()
            == model.predict(new_rows).tolist()
        )
    assert model.predict(new_rows).tolist()[:2] == ["grain", "other"]
    assert "Secret" not in (tmp_path / "m.kb").read_text()
    assert b"Secret" not in zipfile.ZipFile(tmp_path / "m.npz").read("model.npy")


def test_pipeline_and_compare_accept_observations(tmp_path):
    text = "".join(
        f"observation t{k} is {side} {{ car(this, a), car(this, b), {shape}(a), red(b) }}.\n"
        for k, (side, shape) in enumerate([("east", "short"), ("west", "long")] * 6)
    )
    (tmp_path / "trains.kb").write_text(text)
    X, y = symml.read_data(tmp_path / "trains.kb")
    symml.from_spec("pipeline(patterns, select(1), tree)").fit(X).save(tmp_path / "m.kb")
    assert symml.load(tmp_path / "m.kb").predict(X).tolist() == list(y)
    result = symml.compare(["relational"], X, cv=2)["relational"]
    assert result.is_interpretable and result.score == 1 and result.size >= 1


def test_str_shows_derived_column_whose_name_ends_in_word_count():
    model = symml.from_spec("pipeline(derive(my_word_count = a + b), tree(pruning=none))")
    model.fit({"a": [0, 3, 1, 3, 0, 2], "b": [3, 0, 1, 3, 5, 3]}, list("nnnyyy"))
    assert str(model).startswith("my_word_count(")


@pytest.mark.parametrize(("argument", "has_model"), [("very_big", True), ("big", False)])
def test_model_is_unavailable_only_if_later_step_calls_derived_boolean(argument, has_model):
    first = symml.Derive(["big(R) :- a(R, A), A > 1.", "very_big = a * 2"])
    value = "false" if argument == "big" else "0"
    second = symml.Derive(f"small(R) :- {argument}(R, {value}).")
    model = symml.Pipeline([first, second, symml.Keep("small"), symml.DecisionTree()])
    model.fit({"a": [0, 2] * 10}, ["yes", "no"] * 10)
    assert hasattr(model, "model_") == has_model


def test_str_keeps_comments_of_nested_search(penguins):
    spec = "pipeline(drop(island), tune(tree, max_depth=[1, 3], cv=2))"
    model = symml.from_spec(spec).fit(*penguins)
    assert str(model) == str(model.inner_)
    assert str(model).startswith("% tried max_depth=1")


def test_predict_does_not_require_dropped_column():
    model = symml.from_spec("pipeline(drop(job), impute, tree)").fit(PEOPLE, list("ababa"))
    assert model.predict({"Age": [30], "kids": [2]}).tolist() == ["b"]


def test_tune_finds_required_depth_and_column_count(tmp_path):
    X = np.random.default_rng(0).random((200, 3))
    y = (X[:, 0] > 0.4) & (X[:, 1] > 0.4)
    for cv in (5, 0.25):
        model = symml.from_spec(
            f"tune(pipeline(select, tree), k=[1, 2], max_depth=[1, 2], cv={cv})"
        ).fit(X, y)
        assert model.best_params_ == {"k": 2, "max_depth": 2}
    model.save(tmp_path / "m.kb")
    assert (symml.load(tmp_path / "m.kb").predict(X) == model.predict(X)).all()


def test_pipeline_supports_scikit_learn_clone_and_cross_validation():
    X = np.random.default_rng(0).random((60, 2))
    model = symml.Pipeline([symml.Scale(), symml.Tune(symml.DecisionTree())])
    assert repr(clone(model)) == repr(model)
    assert cross_val_score(model, X, X[:, 0] > 0.5, cv=3, scoring="roc_auc").mean() > 0.9


@pytest.mark.parametrize("spec", ["pipeline(scale, tree)", "tune(pipeline(scale, tree))"])
def test_score_and_cross_predict_accept_target_column_name(spec):
    X = {"x": list(range(20)), "y": ["a"] * 10 + ["b"] * 10}
    assert symml.from_spec(spec).fit(X, "y").score(X, "y") == 1
    assert (symml.cross_predict(spec, X, "y", cv=2) == X["y"]).mean() > 0.8
