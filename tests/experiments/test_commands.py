"""describe, sample, prepare, split, compare, curve and stream, end to end."""

import json

import numpy as np
import pytest

import symml

NETWORK = "network n { variable rain: {no, yes}. p(rain) = [no: 0.8, yes: 0.2]. }"


def test_describe_warns_only_about_real_problems():
    rng = np.random.default_rng(0)
    y = np.arange(200) % 20 == 0
    table = {
        "customer": [f"c{i}" for i in range(200)],
        "age": rng.integers(20, 70, 200),
        "refund": np.where(y, rng.random(200), np.nan),
        "left": y,
    }
    profile = symml.describe(table, "left")
    expected_prefixes = [
        "customer looks like",
        "refund is missing",
        "refund alone all",
        "always saying false",
    ]
    assert [" ".join(text.split()[:3]) for text in profile.warnings] == expected_prefixes
    assert profile.classes == {"false": 190, "true": 10}
    assert [column["missing"] for column in profile.columns] == [0, 0, 190, 0]


def test_sample_follows_classifier_with_requested_noise(examples):
    model = symml.load(examples / "playtennis.kb")
    for noise in (0, 0.2):
        table = symml.sample(model, 2000, noise=noise)
        labels = [table.row(i)["play"] for i in range(len(table))]
        tolerance = 0.03 if noise else 0
        assert model.score(table, labels) == pytest.approx(1 - noise, abs=tolerance)
    assert np.isnan(symml.sample(model, 2000, missing=0.1).values[:, :4]).mean() == pytest.approx(
        0.1, abs=0.02
    )


def test_sample_covers_every_rule_without_declared_attributes(tmp_path):
    (tmp_path / "m.kb").write_text(
        "rich(R) :- pay(R, P), P > 5000.\n"
        "classifier c { if dose > 0.002 and job = vet then a. "
        "if day >= '2024-10-01' and fit then b. "
        "if rich(this) then c. otherwise d. }"
    )
    table = symml.sample(symml.load(tmp_path / "m.kb"), 300)
    assert np.bincount(table.values[:, -1].astype(int), minlength=4).min() > 20


def test_sample_follows_network_and_hmm_probabilities(tmp_path):
    (tmp_path / "n.kb").write_text(NETWORK)
    table = symml.sample(symml.load(tmp_path / "n.kb"), 4000)
    assert table.values[:, table.get_column_index("rain")].mean() == pytest.approx(0.2, abs=0.03)
    hmm = symml.HMM().fit([["a", "b"] * 5], [["x", "y"] * 5])
    table = symml.sample(hmm, 30, length=4)
    assert table.values[:, 0].tolist() == np.repeat(np.arange(1, 31), 4).tolist()
    assert (table.values[:, 1] == table.values[:, 2]).mean() > 0.8


def test_sample_follows_naive_bayes_parameters(penguins):
    model = symml.NaiveBayes().fit(*penguins)
    refitted = symml.NaiveBayes().fit(symml.sample(model, 20_000), "species").model_
    assert refitted.prior == pytest.approx(model.model_.prior, abs=0.01)
    for actual, expected in zip(
        refitted.parameter_tables, model.model_.parameter_tables, strict=True
    ):
        assert actual == pytest.approx(expected, rel=0.04, abs=0.02)


def test_commands_accept_or_reject_first_order_data(run_symml, examples):
    trains = examples / "trains.kb"
    task = [examples / f"ancestor/{name}.pl" for name in ("bk", "train")]
    lines = run_symml("prepare", trains, "--with", "patterns", "--with", "select(1)").split()
    assert lines == ["n_car_closed_short,class", *["1,east"] * 5, *["0,west"] * 5]
    assert "over 17 rows" in run_symml("stream", *task, "--with", "tree")
    assert "--with patterns" in run_symml("describe", *task, status=2)
    run_symml("learn", trains, "--with", "tree", "-o", "m.kb")
    assert "cannot be sampled" in run_symml("sample", "m.kb", status=2)


@pytest.mark.parametrize(
    "command_line",
    ["learn --with tree -o m.kb", "learn --with svm -o m.npz", "cluster --with medoids -o m.npz"],
)
def test_predict_accepts_unlabelled_database_for_any_model(run_symml, tmp_path, command_line):
    for name, ids in ("old", range(1, 21)), ("new", range(31, 37)):
        (tmp_path / name).mkdir()
        people = ["person_id,vip", *(f"{k},{k % 2}" for k in ids)]
        people = people if name == "old" else [line.split(",")[0] for line in people]
        purchases = [f"{100 + 2 * k + j},{k},kind{k % 2}" for k in ids for j in (0, 1)]
        (tmp_path / name / "person.csv").write_text("\n".join(people))
        (tmp_path / name / "buy.csv").write_text("\n".join(["buy_id,person_id,item", *purchases]))
    run_symml(*command_line.split(), "old", "--target", "person.vip")
    lines = run_symml("predict", command_line.split()[-1], "new", "--target", "person.vip").split()[
        1:
    ]
    predicted = [line.split(",")[1] for line in lines]
    assert predicted == ["1", "0"] * 3 or (
        "cluster" in command_line and predicted == ["0", "1"] * 3
    )


def test_compare_test_examples_use_training_background(run_symml, tmp_path):
    (tmp_path / "bk.pl").write_text("".join(f"kind(a{k}, k{k % 2}).\n" for k in range(30)))
    for name, rows in ("train", range(20)), ("test", range(20, 30)):
        text = "".join(f"{'pos' if k % 2 else 'neg'}(f(a{k})).\n" for k in rows)
        (tmp_path / f"{name}.pl").write_text(text)
    run_symml("compare", "bk.pl", "train.pl", "--test", "test.pl", "--with", "tree", "-o", "r.json")
    best = json.loads((tmp_path / "r.json").read_text())["comparisons"][0]["results"][0]
    assert (best["learner"], best["score"]) == ("tree", 1)


@pytest.mark.parametrize("command", ["compare", "curve", "stream"])
@pytest.mark.parametrize("spec", ["scale", "kmeans", "pipeline(scale, kmeans)"])
def test_experiment_commands_reject_non_predictors(run_symml, examples, command, spec):
    error_text = run_symml(command, examples / "penguins.csv", "--with", spec, status=2)
    assert "does not predict" in error_text


def test_export_error_names_unsupported_step(run_symml, examples):
    run_symml("learn", examples / "penguins.csv", "--with", "pipeline(scale, tree)", "-o", "m.npz")
    assert "cannot be expressed in a knowledge base" in run_symml(
        "export", "m.npz", "--to", "sql", status=2
    )


def test_compare_writes_each_format(run_symml, examples, tmp_path):
    args = "compare", examples / "penguins.csv", "--target", "species", "--with", "tree", "--cv", 3
    text = run_symml(*args, "-o", "r.json", "-o", "r.csv", "-o", "r.html", "--no-curves")
    best = json.loads((tmp_path / "r.json").read_text())["comparisons"][0]["results"][0]
    assert f"{best['score']:.1%}" in text and np.sum(best["confusion"]) == 344
    assert str(best["score"]) in (tmp_path / "r.csv").read_text()
    assert "Use tree" in (tmp_path / "r.html").read_text()


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["--with", "tre"], "did you mean tree"),
        (["--with", "tree(max_depth=x)"], "every learner failed"),
        (["--with", "tree", "--cv", "many"], "or loo, got many"),
        (["--with", "tree", "--positive", "x"], "no class x"),
        (["-o", "nowhere/r.csv"], "cannot write here"),
        (["-o", "r.pdf"], "cannot write a .pdf"),
    ],
)
def test_compare_reports_invalid_options(run_symml, examples, args, message):
    assert message in run_symml("compare", examples / "penguins.csv", *args, status=2)


def test_prepare_keeps_unlabelled_rows_and_escapes_formulas(run_symml, tmp_path):
    (tmp_path / "a.csv").write_text("x,@note,y\n0,=1+1,a\n,b,\n10,b,b\n")
    (tmp_path / "b.csv").write_text("x,@note\n20,c\n")
    steps = "--with", "impute(x)", "--with", "scale(method=minmax)"
    assert run_symml("prepare", "a.csv", *steps) == "x,'@note,y\n0.0,'=1+1,a\n0.5,b,\n1.0,b,b\n"
    assert run_symml("prepare", "b.csv", "--fit-on", "a.csv", *steps).endswith("\n2,c,\n")
    assert run_symml("prepare", "a.csv", "--with", "drop_rows(y = a)").count("\n") == 3
    run_symml("prepare", "a.csv", *steps, "-o", "a.csv", status=2)


def test_split_loses_no_row(run_symml, examples, tmp_path):
    run_symml(
        "split", examples / "penguins.csv", "--target", "species", "-o", "a.csv", "-o", "b.csv"
    )
    parts = [symml.read_table(path) for path in ("a.csv", "b.csv")]
    original = symml.read_table(examples / "penguins.csv")
    rows = [
        sorted(str(table.row(i)) for table in tables for i in range(len(table)))
        for tables in (parts, [original])
    ]
    assert rows[0] == rows[1] and len(parts[1]) == 103


def test_curve_and_stream_write_svg_plots(run_symml, examples, tmp_path):
    data = examples / "penguins.csv", "--target", "species", "--with", "tree"
    assert "200" in run_symml("curve", *data, "--at", "20,200", "--repeats", 2, "-o", "c.svg")
    assert "over 294 rows" in run_symml("stream", *data, "--step", 50, "-o", "s.svg")
    assert all("<polyline" in (tmp_path / name).read_text() for name in ("c.svg", "s.svg"))


def test_rules_match_jrip_f1_on_reuters(reference_data):
    train, test = (
        symml.read_data(reference_data / f"tables/ReutersGrain-{s}.arff") for s in ("train", "test")
    )
    result = symml.cross_validate(
        "pipeline(words(text), tune(rules))", *train, test=test, measure="f1"
    )
    assert round(result.score, 2) >= 0.97


def test_split_files_read_back_as_the_same_categories(run_symml, tmp_path):
    (tmp_path / "d.csv").write_text("=who,y\n" + "@bob,a\n-x,b\n" * 8)
    run_symml("split", "d.csv", "-o", "a.csv", "-o", "b.csv")
    assert "'@bob" in (tmp_path / "a.csv").read_text()
    model = symml.DecisionTree().fit(*symml.read_data("a.csv"))
    assert model.score(*symml.read_data("d.csv")) == 1
