from itertools import permutations
from math import lgamma
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.naive_bayes import CategoricalNB, GaussianNB, MultinomialNB
from sklearn.utils.estimator_checks import check_estimator

import symml
from symml.errors import DataError, ModelError
from symml.learners.bayes import parameters
from symml.learners.bayes.structure_scores import FamilyScorer

RNG = np.random.default_rng(0)
Y = RNG.integers(3, size=300)
NUMBERS = RNG.normal(size=(300, 3)) + Y[:, None] + [0, 1e9, 0]
CODES = RNG.integers(3, size=(300, 2)) + Y[:, None]
WORDS = RNG.poisson(0.1 + 0.4 * (np.arange(30) % 3 == Y[:, None]))
MIXED = pd.concat(
    [
        pd.DataFrame(NUMBERS, columns=["a", "Größe (cm)", "class"]),
        pd.DataFrame(CODES, columns=["d", "e"]).map("O'{}".format),
        pd.DataFrame(WORDS).add_prefix("w"),
    ],
    axis=1,
)


def save_and_load(learner, tmp_path, name="model.kb"):
    learner.save(tmp_path / name)
    return symml.load(tmp_path / name)


def get_skeleton(arcs):
    return {frozenset(arc) for arc in arcs}


@pytest.fixture(scope="module")
def chain():
    rng, columns = np.random.default_rng(0), [np.arange(3000) % 2]
    for _ in range(4):
        columns.append(columns[-1] ^ (rng.random(3000) < 0.15))
    return pd.DataFrame(dict(zip("abcde", columns, strict=True)))


@pytest.mark.parametrize(
    "learner", [symml.NaiveBayes(), symml.BayesianNetwork(n_restarts=2)], ids=repr
)
def test_estimator_passes_scikit_learn_checks(learner):
    check_estimator(learner)


def test_naive_bayes_matches_product_of_scikit_learn_models():
    peers = [
        (GaussianNB(var_smoothing=0), NUMBERS),
        (CategoricalNB(), CODES),
        (MultinomialNB(), WORDS),
    ]
    log_likelihoods = sum(peer.fit(X, Y).predict_joint_log_proba(X) for peer, X in peers)
    probabilities = np.exp(log_likelihoods - 2 * np.log(np.bincount(Y)))
    learner = symml.NaiveBayes(var_smoothing=1e-12, counts=list(MIXED.columns[5:])).fit(MIXED, Y)
    assert learner.predict_proba(MIXED) == pytest.approx(
        probabilities / probabilities.sum(1, keepdims=True), abs=1e-5
    )


@pytest.mark.parametrize("matrix_type", [sparse.csr_matrix, sparse.coo_array, np.array])
def test_naive_bayes_word_counts_match_multinomial_nb(matrix_type, tmp_path):
    learner, expected = symml.NaiveBayes().fit(matrix_type(WORDS), Y), MultinomialNB().fit(WORDS, Y)
    for model in (
        learner,
        save_and_load(learner, tmp_path),
        save_and_load(learner, tmp_path, "m.npz"),
    ):
        for X in (WORDS, sparse.csc_array(WORDS)):
            assert model.predict_proba(X) == pytest.approx(expected.predict_proba(WORDS))
    assert learner.explain(matrix_type(WORDS[:2])) == learner.explain(WORDS[:2])
    with pytest.raises(DataError, match="negative"):
        learner.predict(matrix_type(-WORDS))


def test_naive_bayes_tokenizes_text_column(tmp_path):
    texts = ["Win free money now!", "free money for you", "lunch at noon today", "see you at lunch"]
    learner = symml.NaiveBayes().fit({"body": texts}, [True, True, False, False])
    for model in (learner, save_and_load(learner, tmp_path)):
        assert model.predict({"body": ["FREE cake", "lunch?"]}).tolist() == [True, False]
        assert model.weigh({"body": ["free free"]})[0][2][1] == (
            "free x 2",
            pytest.approx(2 * np.log2(3)),
        )


def test_partial_fit_equals_single_fit():
    X = MIXED.iloc[:, :5].mask(np.random.default_rng(1).random((300, 5)) < 0.1)
    labels, learner = np.array(["z", "m", "a"])[Y], symml.NaiveBayes()
    for rows in np.array_split(np.argsort(Y, kind="stable"), 7):
        learner.partial_fit(X.iloc[rows], labels[rows])
        with pytest.raises(DataError):
            learner.partial_fit(X, labels[:5])
    assert learner.classes_.tolist() == ["a", "m", "z"]
    assert learner.predict_proba(X) == pytest.approx(
        symml.NaiveBayes().fit(X, labels).predict_proba(X), abs=1e-6
    )


def test_weigh_sums_to_log_odds_and_ignores_missing_values():
    X = MIXED.iloc[:, :5]
    learner, incomplete = symml.NaiveBayes().fit(X, Y), X[:20].assign(a=np.nan, d="unseen")
    probabilities = learner.predict_proba(incomplete)
    rest = X.drop(columns=["a", "d"])
    assert probabilities == pytest.approx(symml.NaiveBayes().fit(rest, Y).predict_proba(rest[:20]))
    for row, (predicted, runner_up, bits) in zip(
        probabilities, learner.weigh(incomplete), strict=True
    ):
        assert sum(b for _, b in bits) == pytest.approx(np.log2(row[predicted] / row[runner_up]))
    assert learner.run_query("why | d = O'0")[1][1][0] == "d = O'0"


@pytest.mark.parametrize(
    "spec", ["naive_bayes", "network", "network(tan)", "network(chow_liu, n_bins=3)"]
)
def test_saved_model_makes_same_predictions(spec, tmp_path):
    X = MIXED.iloc[:, :8].assign(
        day=pd.Timestamp("2024-01-01") + pd.to_timedelta(Y * 9 + CODES[:, 0], "D"),
        same=1.5,
        none=np.nan,
    )
    X = X.mask(np.random.default_rng(1).random(X.shape) < 0.1)
    learner = symml.from_spec(spec).fit(X, Y)
    loaded = save_and_load(learner, tmp_path)
    assert loaded.predict_proba(X) == pytest.approx(learner.predict_proba(X))
    assert loaded.predict(X).tolist() == learner.predict(X).tolist()
    assert loaded.score(X, Y) > 0.85


@pytest.mark.parametrize("score", ["bic", "bdeu"])
def test_family_scores_match_their_definitions(score):
    rng, cardinalities = np.random.default_rng(0), np.array([2, 3, 4, 2, 3])
    columns, weights = (
        np.array([rng.integers(c, size=200) for c in cardinalities]),
        rng.random(200) + 1,
    )

    def compute_reference_score(parents):
        counts = np.zeros(cardinalities[[*parents, 2]])
        np.add.at(counts, tuple(columns[[*parents, 2]]), weights)
        rows = counts.reshape(-1, 4)
        if score == "bic":
            fit = sum(n * np.log(n / row.sum()) for row in rows for n in row if n)
            return fit - np.log(weights.sum()) / 2 * 3 * len(rows)
        a, b = 5 / len(rows), 5 / rows.size
        return sum(
            lgamma(a) - lgamma(a + r.sum()) + sum(lgamma(b + n) - lgamma(b) for n in r)
            for r in rows
        )

    expected = [compute_reference_score(sorted({1, 3} ^ {v} - {2})) for v in range(5)]
    assert FamilyScorer(columns, cardinalities, weights, score, 5).score_toggles(
        2, [1, 3]
    ) == pytest.approx(expected)


@pytest.mark.parametrize("params", [{}, {"scoring": "bdeu"}, {"structure": "chow_liu"}])
def test_structure_search_recovers_chain_with_missing_values(chain, params):
    for frame in (chain, chain.mask(np.random.default_rng(0).random(chain.shape) < 0.1)):
        actual = get_skeleton(symml.BayesianNetwork(**params).fit(frame).arcs)
        assert actual == get_skeleton(["ab", "bc", "cd", "de"])


@pytest.mark.parametrize("structure", ["hill_climbing", "chow_liu", "tan"])
def test_structure_search_respects_constraints(chain, structure):
    learner = symml.BayesianNetwork(
        structure, required=[("d", "a")], forbidden=[("*", "b"), ("b", "c")], max_parents=2
    )
    graph = learner.fit(chain, "e").graph
    assert graph.has_edge("d", "a") and not graph.has_edge("b", "c") and not graph.in_degree("b")
    assert nx.is_directed_acyclic_graph(graph) and max(dict(graph.in_degree).values()) <= 2


def test_network_rejects_invalid_parameters(chain):
    for params, message in [
        ({"required": list(permutations("ab"))}, "cycle"),
        ({"required": [("a", "b")], "forbidden": [("a", "*")]}, "both"),
        ({"structure": [("a", "z")]}, "not a column"),
        ({"structure": "tan"}, "needs a target"),
    ]:
        with pytest.raises(ModelError, match=message):
            symml.BayesianNetwork(**params).fit(chain)


def test_em_corrects_bias_from_missing_values(chain):
    incomplete = chain[["a", "b"]].astype(float)
    incomplete.loc[(chain.b == 1) & (np.arange(3000) % 10 > 1), "a"] = np.nan
    count_model, em_model = (
        symml.BayesianNetwork([("a", "b")], max_iter=k, tol=1e-7).fit(incomplete) for k in (0, 200)
    )
    assert count_model.query("a")["1"] < 0.3
    assert em_model.query("a")["1"] == pytest.approx(0.5, abs=0.03)


def test_network_tables_include_pseudocounts():
    rows = {"a": list("xxxy"), "b": list("ppqq")}
    for params, expected in [
        ({"alpha": 0}, 2 / 3),
        ({"alpha": 1}, 3 / 5),
        ({"alpha": None}, 2.25 / 3.5),
    ]:
        net = symml.BayesianNetwork([("a", "b")], **params).fit(rows)
        assert net.query("b", {"a": "x"})["p"] == pytest.approx(expected)


def test_alarm_is_recovered_in_any_column_order(reference_data):
    table = symml.read_table(reference_data / "networks" / "alarm-20k.csv.gz")
    expected_skeleton = get_skeleton(symml.load(reference_data / "networks" / "alarm.bif.gz").arcs)
    for seed in range(3):
        order = np.random.default_rng(seed).permutation(37)
        learner = symml.BayesianNetwork().fit(table.select_columns(order))
        assert len(get_skeleton(learner.arcs) ^ expected_skeleton) <= 6


def test_network_explain_lists_markov_blanket(chain):
    learner = symml.BayesianNetwork().fit(chain, "e")
    complete, incomplete = learner.explain({"a": [0, 0], "b": [0, 0], "c": [1, 1], "d": [1, None]})
    assert complete.startswith("p(e | d = 1) is 0.8") and "c = 1" in incomplete


def test_network_drops_identifier_column(chain):
    named = chain.assign(name=[f"n{k}" for k in range(len(chain))])
    learner = symml.BayesianNetwork().fit(named, "e")
    assert "name" not in learner.graph and learner.score(named.drop(columns="e"), chain.e) > 0.8


@pytest.mark.parametrize("classes", [1, 2, 5, 6, 11])
def test_naive_bayes_accepts_sparse_counts_for_any_class_count(classes):
    X, y = sparse.csr_array(WORDS * 1.0), np.arange(300) % classes
    learner = symml.NaiveBayes().fit(X, y)
    assert learner.predict_proba(X) == pytest.approx(MultinomialNB().fit(X, y).predict_proba(X))
    for invalid_count in (-1, np.nan, np.inf):
        X.data[5] = invalid_count
        for method in (learner.predict, lambda X: learner.partial_fit(X, y)):
            with pytest.raises(DataError, match="word counts"):
                method(X)


def test_priors_replace_the_class_frequencies_as_in_scikit_learn():
    rng, priors = np.random.default_rng(0), [0.7, 0.2, 0.1]
    X, y = rng.normal(size=(90, 3)), rng.integers(3, size=90)
    model = symml.NaiveBayes(priors=priors, var_smoothing=1e-12).fit(X, y)
    assert np.allclose(model.predict_proba(X), GaussianNB(priors=priors).fit(X, y).predict_proba(X))
    for invalid_priors in ([0.5, 0.5], [1, 1, 1], [2, 0, -1], "equal"):
        with pytest.raises(ModelError, match="3 probabilities that sum to 1, for 0, 1, 2"):
            symml.NaiveBayes(priors=invalid_priors).fit(X, y)
    with pytest.raises(ModelError, match="both set"):
        symml.NaiveBayes(priors=priors, class_weight="balanced").fit(X, y)


def test_leave_one_out_losses_match_refitting():
    rng, cardinalities = np.random.default_rng(0), np.array([2, 3, 2, 3])
    columns = np.array([rng.integers(k, size=30) for k in cardinalities])
    parents = [[], [3], [3, 1], [0]]
    cases = parameters.DiscreteData(columns, cardinalities, np.ones(30))
    losses = parameters.compute_leave_one_out_losses(cases, parents, lambda table: 0.5)
    for row, (*known, true_state) in enumerate(columns.T):
        counts = parameters.count_families(cases.select_rows(np.arange(30) != row), parents)
        a, b, c, d = parameters.estimate_tables(counts, lambda table: 0.5)
        joint = np.einsum("a,db,dbc,ad->abcd", a, b, c, d)[*known]
        assert losses[row] == pytest.approx(-np.log(joint[true_state] / joint.sum()))


@pytest.mark.parametrize("params", [{"counts": ["w0", "w1"]}, {"exclude": ["w0"]}])
def test_naive_bayes_explains_array_by_training_columns(params):
    frame = MIXED[["w0", "w1", "a"]]
    model = symml.NaiveBayes(**params).fit(frame, Y)
    assert model.explain(frame.to_numpy()) == model.model_.explain(frame)
    assert [predicted for predicted, _, _ in model.weigh(frame.to_numpy())] == model.predict(
        frame
    ).tolist()


def test_naive_bayes_explains_first_order_observations():
    X, y = symml.read_data(Path(__file__).parents[2] / "examples/trains.kb")
    model = symml.NaiveBayes().fit(X, y)
    assert [line.split()[0] for line in model.explain(X)] == model.predict(X).tolist()


@pytest.mark.parametrize("supervised", [False, True])
def test_log_likelihoods_accepts_full_width_array_after_exclude(supervised):
    rows = np.random.default_rng(0).integers(2, size=(60, 4))
    data = (rows[:, :3], rows[:, 3]) if supervised else (rows,)
    model = symml.BayesianNetwork(exclude=["x1"]).fit(*data)
    is_used = [attribute.name in model.required_names_ for attribute in model.schema_]
    if supervised:
        is_used.append(True)
    used = rows[:, is_used]
    assert used.shape == (60, 3)
    assert model.log_likelihoods(rows).tolist() == model.model_.log_likelihoods(used).tolist()
