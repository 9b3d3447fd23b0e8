import io
import re
from pathlib import Path

import pandas as pd
import pytest

import symml
from symml.cli import run
from symml.errors import DataError


@pytest.fixture
def fit_model(write_file):
    """Return a function that fits `x >= 50` as `high`, with x formatted by `template`."""

    def fit_model(template, spec="tree"):
        rows = "".join(
            f"{template.format(n)},{'low' if n < 50 else 'high'}\n" for n in range(5, 95)
        )
        return symml.from_spec(spec).fit(*symml.read_data(write_file(f"x,y\n{rows}", "train.csv")))

    return fit_model


@pytest.mark.parametrize(
    ("spec", "suffix"),
    [(spec, "kb") for spec in ("rules", "tree", "naive_bayes", "network")]
    + [(spec, "npz") for spec in ("knn", "forest(n_estimators=5)", "pipeline(scale, knn)")],
)
def test_saved_model_converts_units(fit_model, write_file, tmp_path, spec, suffix):
    fit_model("{} kg", spec).save(path := tmp_path / f"m.{suffix}")
    new = write_file("who,x\na,900 g\nb,80000 g\nc,180 lb\nd,20 kg\n")
    assert list(symml.load(path).predict(new)) == ["low", "high", "high", "low"]


@pytest.mark.usefixtures("each_csv_splitter")
@pytest.mark.parametrize(
    ("template", "text"),
    [
        ("{} kg", "x,k\n900 g,a\n80000 g,b\n"),
        ("{} kg", "x,k\n9,a\n80,b\n"),
        ("{} kg", "x,k\n[g],\n900,a\n80000,b\n"),
        ("{} months", "x,k\n2 years,a\n5 years,b\n"),
        ("{} €", "x,k\nEUR 9,a\nEUR 80,b\n"),
        ("{}%", "x,k\n90‰,a\n800‰,b\n"),
        ("{}", "x,k\n$9,a\n$80,b\n"),
    ],
)
def test_predict_converts_units(fit_model, write_file, template, text):
    assert list(fit_model(template).predict(write_file(text))) == ["low", "high"]


@pytest.mark.usefixtures("each_csv_splitter")
@pytest.mark.parametrize(
    ("template", "cell"),
    [("{} kg", "5 km"), ("${}", "€5"), ("{}%", "0.9"), ("{}", "90%"), ("{}", "500 g")],
)
def test_predict_rejects_other_units(fit_model, write_file, template, cell):
    with pytest.raises(DataError, match="x is expected"):
        fit_model(template).predict(write_file(f"x,k\n{cell},a\n"))


@pytest.mark.parametrize(("template", "cell"), [("{}%", "90"), ("{}", "90%")])
def test_type_option_accepts_unknown_scale(fit_model, write_file, template, cell):
    path = symml.DataPath(write_file(f"x,k\n{cell},a\n"), types={"x": "number"})
    assert list(fit_model(template).predict(path)) == ["high"]


@pytest.mark.parametrize("number_format", ["0%", "0.0%;[Red]-0.0%"])
def test_predict_converts_percent_cells(fit_model, write_workbook, number_format):
    rows = [["who", "x"], ["a", (0.9, number_format)], ["b", (0.1, number_format)]]
    path, model = write_workbook({"data": rows}, first_column=2), fit_model("{}%")
    assert list(model.predict(path)) == ["high", "low"]
    with pytest.raises(DataError, match="x is expected in %"):
        model.predict(pd.read_excel(path, usecols=["x"]))
    assert list(model.predict({"x": [90, 0.9]})) == ["high", "low"]


def test_model_of_percent_cells_converts_text(write_file, write_workbook):
    rows = [[(n / 100, "0%"), "low" if n < 50 else "high"] for n in range(5, 95)]
    model = symml.DecisionTree().fit(*symml.read_data(write_workbook({"a": [["x", "y"], *rows]})))
    assert list(model.predict(write_file("x,k\n90%,a\n10%,b\n"))) == ["high", "low"]


def test_conversion_is_exact_at_thresholds(write_file, write_workbook):
    text = 'classifier y { attribute x: number in "%". if x > 7 then above. otherwise below. }'
    path = write_workbook({"a": [["x", "k"], [(0.07, "0%"), "a"]]})
    assert list(symml.load(write_file(text, "m.kb")).predict(path)) == ["below"]


def test_stacked_files_share_first_unit(write_file, get_columns):
    table = symml.read_table(write_file("x,k\n2 kg,a\n"), write_file("x,k\n500 g,b\n", "u.csv"))
    assert get_columns(table)["x"] == [2, 0.5]


@pytest.mark.parametrize(
    "line",
    ["score m.kb d.csv", "check m.kb --data d.csv", "diff m.kb m.kb --data d.csv"]
    + ["export m.kb --to python --verify --data d.csv", "distil m.kb d.csv", "cluster d.csv -k 2"]
    + ["compare d.csv --with tree --with knn --test d.csv", "stream d.csv", "mine d.csv"]
    + ["prepare d.csv --with impute --fit-on d.csv", "learn d.csv --with network --target kind"],
)
def test_commands_accept_training_file_with_units(run_command, write_file, line):
    rows = "".join(f"{n} kg,{n % 7 / 4}%,{'ab'[n > 40]},{n // 30 + 0.5}%\n" for n in range(1, 90))
    write_file(f"weight,rate,kind,share\n{rows}", "d.csv")
    run_command("learn d.csv -o m.kb")
    assert run_command(line)


def write_format_1(learner, path):
    """Save `learner` in format 1, which records no units, and return the loaded model."""
    learner.save(path)
    text = re.sub(r' in "[^"]+"\.', ".", path.read_text())
    path.write_text(text.replace("format 2.", "format 1."))
    return symml.load(path)


@pytest.mark.parametrize("template", ["{}%", "{} kg"])
@pytest.mark.parametrize("spec", ["rules", "naive_bayes", "network"])
def test_format_1_model_accepts_single_unit_unconverted(
    spec, template, fit_model, write_file, tmp_path
):
    model = write_format_1(fit_model(template, spec), tmp_path / "old.kb")
    model.save(tmp_path / "new.kb")
    assert "format 2." in (tmp_path / "new.kb").read_text()
    data = write_file(f"x\n{template.format(10)}\n{template.format(90)}\n")
    for loaded_model in (model, symml.load(tmp_path / "new.kb")):
        assert loaded_model.predict(data).tolist() == ["low", "high"]


@pytest.mark.parametrize("name", ["rules.kb", "knn.npz", "pipeline.npz", "network.kb"])
def test_released_model_accepts_single_unit_with_note(name, tmp_path, capsys):
    saved = Path(__file__).parents[1] / "saved" / "1"
    birds = pd.read_csv(saved / "birds.csv").dropna()
    expected = symml.load(saved / name).predict(birds).tolist()
    for column in birds.select_dtypes("number"):
        birds[column] = birds[column].astype(str) + " mm"
    birds.to_csv(tmp_path / "birds.csv", index=False)
    assert run(["predict", str(saved / name), str(tmp_path / "birds.csv"), "--format", "csv"]) == 0
    output, notes = capsys.readouterr()
    assert pd.read_csv(io.StringIO(output)).prediction.tolist() == expected
    assert "in mm are used as they are" in notes


def test_format_1_model_rejects_mixed_units(fit_model, write_file, tmp_path):
    model = write_format_1(fit_model("{} kg"), tmp_path / "old.kb")
    with pytest.raises(DataError, match="'500 g' is not in that unit"):
        model.predict(write_file("x\n10 kg\n90 kg\n500 g\n"))


@pytest.mark.parametrize("header", ["", "format 2."])
def test_current_model_without_unit_rejects_one(header, write_file):
    text = f"{header} classifier y {{ attribute x: number. if x > 5 then a. otherwise b. }}"
    with pytest.raises(DataError, match="has a unit"):
        symml.load(write_file(text, "m.kb")).predict(write_file("x\n10 kg\n"))


def test_format_1_mined_rules_accept_single_unit_after_saving_again(write_file, tmp_path):
    rows = "".join(f"{n} kg,{'low' if n < 50 else 'high'}\n" for n in [*range(5, 95, 3)] * 3)
    data, path = write_file(f"x,y\n{rows}"), tmp_path / "m.kb"
    assert run(["mine", str(data), "-o", str(path)]) == 0
    expected = symml.load(path).decide(data).rule.tolist()
    assert "mined_unit(x, kg)" in path.read_text()
    path.write_text(re.sub(r"mined_unit.*", "", path.read_text()).replace("format 2", "format 1"))
    symml.load(path).save(path)
    assert symml.load(path).decide(data).rule.tolist() == expected
