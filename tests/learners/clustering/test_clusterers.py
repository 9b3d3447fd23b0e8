"""The contract of every clusterer."""

from xml.dom.minidom import parseString

import numpy as np
import pytest
from sklearn.utils.estimator_checks import check_estimator

import symml
from symml.errors import DataError, ModelError
from symml.measures.clustering import compute_adjusted_rand
from symml.review.pictures.clusters import cluster_map, draw
from tests.learners.clustering.test_algorithms import make_blobs
from tests.preparation.relational.test_propositionaliser import parse_observations

NAMES = ["kmeans", "medoids", "agglomerative", "divisive", "fuzzy", "conceptual"]
parametrize_clusterers = pytest.mark.parametrize("name", NAMES)


def make_mixed_table(row_count=90, seed=0):
    """Return three clusters with missing values, a large-scale noise column and identifiers."""
    X, classes = make_blobs(row_count, 3, seed=seed)
    rng = np.random.default_rng(seed)
    X[:, 0][rng.random(row_count) < 0.05] = np.nan
    columns = {
        "a": X[:, 0],
        "b": X[:, 1] / 1000,
        "c": X[:, 2],
        "noise": 1e4 * rng.random(row_count),
    }
    names = [f"person {seed} {i}" for i in range(row_count)]
    return columns | {"kind": np.array(["x", "O'Neil", "<z>"])[classes], "name": names}, classes


def make_graphs(row_count=24, seed=0):
    """Return ring and star graphs with shuffled node names, and their classes."""
    rng, texts = np.random.default_rng(seed), []
    for i in range(row_count):
        nodes = [f"n{j}" for j in rng.permutation(9)[: rng.integers(5, 7)]]
        ends = np.roll(nodes, 1) if i % 2 else nodes[:1] * len(nodes)
        facts = [f"node(this, {a})" for a in nodes]
        facts += [f"edge({a}, {b})" for a, b in zip(nodes, ends, strict=True) if a != b]
        texts.append(f"observation g{i} {{ {', '.join(facts)} }}.")
    return parse_observations("\n".join(texts)), np.arange(row_count) % 2


@parametrize_clusterers
@pytest.mark.parametrize("make_data", [make_blobs, make_mixed_table, make_graphs])
def test_clusterer_recovers_saves_and_draws_clusters(name, make_data, tmp_path):
    (X, classes), (X_test, test_classes) = make_data(), make_data(seed=1)
    max_clusters = classes.max() + (1 if make_data is make_graphs else 4)
    model = symml.from_spec(name).set_params(max_clusters=max_clusters)
    assert compute_adjusted_rand(model.fit_predict(X), classes) == 1
    np.testing.assert_array_equal(model.predict(X), model.labels_)
    assert model.scores(X_test, test_classes)["adjusted_rand"] > 0.9
    assert model.scores(X)["silhouette"] == pytest.approx(max(model.silhouettes_.values()))
    assert all(
        description.precision == description.coverage == 1 for description in model.describe(X)
    )
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(
        symml.load(tmp_path / "model").predict(X_test), model.predict(X_test)
    )
    assert parseString(draw(model)).documentElement.tagName == "svg"
    assert cluster_map(model, X).count("<circle") == len(classes) + model.n_clusters_


@pytest.mark.parametrize("name", NAMES[:4])
@pytest.mark.parametrize("values", [[0, 1, 5], [2, 2, 2], [1, 1, 1, 1, 7]])
def test_no_cluster_is_empty_with_duplicate_rows(name, values):
    model = symml.from_spec(f"{name}(3)").fit(np.array(values)[:, None])
    assert set(model.labels_) == {0, 1, 2}
    assert len(set(getattr(model, "medoid_indices_", range(3)))) == 3
    assert "<svg" in draw(model)


@parametrize_clusterers
@pytest.mark.parametrize("X", [[[1.0]], [[1, "a"]] * 5, [[None, None]] * 3])
def test_identical_rows_form_one_cluster(name, X):
    model = symml.from_spec(name).fit(X)
    assert model.n_clusters_ == 1 and not model.predict(X).any()


@parametrize_clusterers
def test_fit_rejects_more_clusters_than_rows(name):
    model = symml.from_spec(f"{name}(4)")
    with pytest.raises(ModelError, match="at most 3"):
        model.fit([[1], [2], [3]])
    assert not model.is_fitted


@parametrize_clusterers
@pytest.mark.filterwarnings("ignore:Estimator .* does not inherit")
def test_clusterer_passes_scikit_learn_checks(name):
    reason = "cluster numbers depend on the row order, which the check shuffles"
    exempt_checks = {"check_sample_weight_equivalence_on_dense_data": reason}
    model = symml.from_spec(name).set_params(n_clusters=2)
    check_estimator(model, on_skip=None, expected_failed_checks=exempt_checks)


@parametrize_clusterers
def test_schema_omits_categories_of_excluded_column(name):
    model = symml.from_spec(f"{name}(2, exclude=[kind])").fit(make_mixed_table()[0])
    assert not any(attribute.categories for attribute in model.schema_)


@parametrize_clusterers
def test_fit_rejects_overflowing_values_unless_scaled(name):
    X = [[1e200], [2e200], [9e200]]
    with pytest.raises(DataError, match="scale=standard"):
        symml.from_spec(f"{name}(2, scale=none)").fit(X)
    labels = symml.from_spec(f"{name}(2, scale=standard)").fit_predict(X)
    assert labels[0] == labels[1] != labels[2]


def test_scores_omits_adjusted_rand_if_all_classes_are_missing():
    X = [[0], [1], [8], [9]]
    assert "adjusted_rand" not in symml.KMeans(2).fit(X).scores(X, [None] * 4)


def test_scores_accepts_labels_as_list():
    X = [[0.0], [1.0], [10.0], [11.0]]
    model = symml.KMeans(2).fit(X)
    assert model.scores(X, labels=model.labels_.tolist()) == model.scores(X)


def test_describe_rejects_precomputed_or_unfitted_model():
    distances = abs(np.subtract.outer([0, 1, 10, 11], [0, 1, 10, 11]))
    with pytest.raises(ModelError, match="no columns"):
        symml.KMedoids(2, metric="precomputed").fit(distances).describe(distances)
    for unfitted in symml.KMeans(), symml.ConceptualClustering():
        with pytest.raises(ModelError, match="not fitted"):
            unfitted.describe(distances)
