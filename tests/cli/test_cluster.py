import csv
import json

import pytest

from symml.cli import run
from tests.learners.clustering.test_clusterers import NAMES


def read_column(path, name):
    return [row[name] for row in csv.DictReader(path.read_text().splitlines())]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("data", ["penguins.csv", "trains.kb"])
def test_saved_clusterer_predicts_its_assignments(name, data, examples, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = str(examples / data)
    model = "model.kb" if name == "conceptual" else "model.npz"
    outputs = ["-o", model, "--assignments", "found.csv", "--map", "map.svg", "--curve", "k.svg"]
    assert run(["cluster", data, "--with", name, *outputs]) == 0
    assert run(["predict", model, data, "-o", "again.csv"]) == 0
    assert read_column(tmp_path / "found.csv", "cluster") == read_column(
        tmp_path / "again.csv", "prediction"
    )


def test_cluster_excludes_target_and_compares_with_it(examples, capsys):
    options = ["--target", "Species", "--exclude", "sex", "--exclude", "year", "-k", "3"]
    assert run(["cluster", str(examples / "penguins.csv"), *options, "--format", "json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert report["rows"] == 344 and report["adjusted_rand"] > 0.6
    assert not any("species" in record["description"] for record in report["descriptions"])


def test_cluster_describes_pipeline_in_original_units(examples, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    data = str(examples / "penguins.csv")
    descriptions = []
    options = "--target", "species", "--exclude", "sex", "--exclude", "island", "-k", "2"
    for spec in ("kmeans(scale=standard)", "pipeline(scale, kmeans)"):
        outputs = "-o", "m.npz", "--assignments", "found.csv"
        assert run(["cluster", data, "--with", spec, *options, *outputs]) == 0
        descriptions.append(capsys.readouterr().out.split("silhouette")[0])
    assert descriptions[0] == descriptions[1]
    assert run(["predict", "m.npz", data, "-o", "again.csv"]) == run(["score", "m.npz", data]) == 0
    assert read_column(tmp_path / "found.csv", "cluster") == read_column(
        tmp_path / "again.csv", "prediction"
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--with", "tree"], "does not cluster"),
        (["--with", "pipeline(drop_rows(missing), kmeans)"], "every row needs"),
        (["--assignments", "a.parquet"], "cannot write a .parquet"),
        (["-k", "0"], "n_clusters must be an integer in [1, inf), got 0"),
        (["--dendrogram", "tree.svg", "-o", "model.kb"], "use agglomerative"),
        (["-k", "2", "--curve", "k.svg"], "no silhouette curve"),
        (["--with", "kmeans", "-o", "model.kb"], "model.npz"),
        (["--exclude", "sexx"], "did you mean sex"),
    ],
)
def test_cluster_reports_invalid_option_and_writes_nothing(
    options, message, examples, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    assert run(["cluster", str(examples / "penguins.csv"), *options]) == 2
    assert message in capsys.readouterr().err and not list(tmp_path.iterdir())
