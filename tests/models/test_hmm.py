import json
from contextlib import nullcontext
from itertools import product

import numpy as np
import pandas as pd
import pytest

import symml
from symml.data.sequences.reader import read_sequences
from symml.errors import DataError, ModelError, QueryError
from symml.jit.interpreter import allow_inexact_interpretation
from symml.models.hmm.model import HiddenMarkovModel


def make_random_hmm(rng, n, symbols="xyz"):
    def make_table(*shape):
        table = rng.random(shape)
        table[(table < 0.25) & (table < table.max(-1, keepdims=True))] = 0
        return table / table.sum(-1, keepdims=True)

    return HiddenMarkovModel(
        range(n), symbols, make_table(n), make_table(n, n), make_table(n, len(symbols))
    )


def save_and_load(learner, tmp_path):
    learner.save(tmp_path / "model.kb")
    return symml.load(tmp_path / "model.kb")


@pytest.fixture(scope="module")
def weather(examples):
    return symml.load(examples / "weather.kb")


@pytest.mark.parametrize("seed", range(25))
@pytest.mark.parametrize("execution_context", [nullcontext, allow_inexact_interpretation])
def test_hmm_inference_matches_enumeration(seed, execution_context, monkeypatch):
    monkeypatch.setattr("symml.jit.interpreter.MAX_INTERPRETED_STEPS", np.inf)
    with execution_context():
        check_against_enumeration(seed)


def check_against_enumeration(seed):
    rng = np.random.default_rng(seed)
    state_count = 1 + seed % 6
    model = make_random_hmm(rng, state_count)
    length = int(rng.integers(1, 6))
    symbols, _ = model.sample(length, seed)
    paths = np.array([*product(range(state_count), repeat=length)])
    codes = [*map("xyz".index, symbols)]
    joint = model.start[paths[:, 0]] * model.emission[paths, codes].prod(axis=1)
    joint *= model.transition[paths[:, :-1], paths[:, 1:]].prod(axis=1)
    assert model.score(symbols) == pytest.approx(np.log(joint.sum()))
    path, log_probability = model.viterbi(symbols)
    path_probability = joint[(paths == path).all(axis=1)][0]
    assert np.exp(log_probability) == pytest.approx(joint.max()) == path_probability
    expected = (
        np.array([np.bincount(states, joint, state_count) for states in paths.T]) / joint.sum()
    )
    assert model.posteriors(symbols) == pytest.approx(expected)
    assert model.decode([symbols, [], symbols]) == [path, [], path]


def test_hmm_matches_reference_values(reference_data):
    expected = json.loads((reference_data / "expected.json").read_text())["hmm"]
    tags = list(read_sequences(reference_data / "sequences" / "ewt-dev.tsv.gz", target=2).tags)
    parts = (expected[key] for key in ("symbols", "start", "transition", "emission"))
    model = HiddenMarkovModel(range(4), *parts)
    assert model.score(tags) == pytest.approx(expected["log_likelihood"], abs=1e-6)
    assert model.viterbi(tags)[1] == pytest.approx(expected["viterbi_log_prob"], abs=1e-6)
    assert model.posteriors(tags[0]) == pytest.approx(
        np.array(expected["first_sentence_posteriors"])
    )
    trained = symml.HMM(init=model, max_iter=10, tol=0).fit(tags)
    assert trained.history_ == pytest.approx(
        expected["log_likelihood_before_each_of_10_em_steps"], abs=1e-6
    )
    assert trained.score(tags) == pytest.approx(expected["log_likelihood_after_10"], abs=1e-6)
    assert trained.transition == pytest.approx(np.array(expected["transition_after_10"]))


def test_hmm_tagger_beats_most_frequent_tag_baseline(reference_data, tmp_path):
    train, test = (reference_data / "sequences" / f"ewt-{part}.tsv.gz" for part in ("dev", "test"))
    tagger = symml.HMM().fit(read_sequences(train, target=2))
    loaded = save_and_load(tagger, tmp_path)
    sentences, _ = loaded.read_data([test])
    assert loaded.scores(sentences)["accuracy"] > 0.89  # the most-frequent-tag baseline is 0.812
    assert loaded.decode(sentences) == tagger.decode(sentences)


def test_hmm_does_not_underflow_on_a_million_symbols():
    model = HiddenMarkovModel("ab", range(4), [0.5, 0.5], [[0.9, 0.1]] * 2, [[0.25] * 4] * 2)
    symbols = np.random.default_rng(0).integers(4, size=10**6)
    assert model.score(symbols) == pytest.approx(10**6 * np.log(0.25))
    assert set(model.decode(symbols)) == {"a"}
    assert np.allclose(model.posteriors(symbols)[1:], [0.9, 0.1])


def test_hmm_handles_unseen_symbols_and_unreachable_states(weather, tmp_path):
    assert weather.score(["hat"]) == pytest.approx(np.log(1 / 4))
    init = HiddenMarkovModel("ab", "xy", [1, 0], [[1, 0], [0.5, 0.5]], [[0.01, 0.99], [1, 0]])
    for alpha in (None, 0):
        model = save_and_load(symml.HMM(init=init, alpha=alpha).fit(["x" * 2000 + "y"]), tmp_path)
        assert model.transition.sum(axis=1) == pytest.approx(1) == model.emission.sum(axis=1)
        assert model.emission[0, 0] == pytest.approx(2000 / 2001)
    tagger = symml.HMM().fit([["a", "b"]] * 9, [["A", "B"]] * 9)
    assert np.isfinite(tagger.score(["b", "new", "a"]))


def test_decode_and_posteriors_reject_impossible_sequence():
    model = HiddenMarkovModel("ab", "xy", [1, 0], [[0, 1], [0, 1]], np.eye(2))
    assert model.log_likelihoods(["xy", "xxy"]).tolist() == [0, -np.inf]
    for method in (model.decode, model.posteriors):
        with pytest.raises(ModelError, match="sequence 2 is impossible"):
            method(["xy", "xxy"])


def test_baum_welch_approaches_generating_model_likelihood(weather):
    sequences = [weather.sample(300, seed)[0] for seed in range(10)]
    learned = symml.HMM(n_states=3, n_init=3).fit(sequences)
    assert (np.diff(learned.history_) > -1e-6).all()
    assert learned.score(sequences) > weather.score(sequences) - 3
    assert str(learned) == str(learned.clone().fit(sequences))


def test_hmm_fit_improves_with_untagged_sequences(weather):
    sequences, tags = map(
        list, zip(*(weather.sample(40, seed) for seed in range(100)), strict=True)
    )
    supervised = symml.HMM().fit(sequences[:2], tags[:2])
    semi_supervised = symml.HMM().fit(
        [*sequences, ["hat"]], [tags[0], [None, *tags[1][1:]]] + [None] * 99
    )
    held_out = weather.sample(2000, 500)
    assert semi_supervised.score(held_out[0]) > supervised.score(held_out[0])
    assert np.mean(np.array(semi_supervised.decode(held_out[0])) == held_out[1]) > 0.65


def test_hmm_classifier_predicts_the_same_after_loading(tmp_path):
    sources = [make_random_hmm(np.random.default_rng(seed), 3, "ACGT") for seed in (1, 2)]
    X, y = ["".join(sources[k % 2].sample(60, k)[0]) for k in range(60)], np.arange(60) % 2 == 1
    learner = symml.HMMClassifier().fit(X[:40], y[:40])
    assert learner.score(X[40:], y[40:]) > 0.9
    loaded = save_and_load(learner, tmp_path)
    assert loaded.predict_proba(X) == pytest.approx(learner.predict_proba(X))
    assert loaded.predict(X).dtype == bool
    assert loaded.run_query(f"classify {X[41]}")[1][1][1] > 0.5


def test_hmm_save_preserves_arbitrary_symbols(tmp_path):
    sequence = [1, "O'Neil", (2, 3), "a b", 2.5, "007", "[", "Größe"]
    learner = symml.HMM().fit([sequence * 3])
    assert save_and_load(learner, tmp_path).score([sequence]) == pytest.approx(
        learner.score([sequence])
    )


def test_hmm_text_graph_and_queries_agree(weather, examples):
    assert str(weather) in (examples / "weather.kb").read_text()
    graph = weather.graph
    assert graph.edges[("state", "rainy"), ("symbol", "coat")]["probability"] == 0.15
    assert HiddenMarkovModel.from_graph(graph).format_tables() == weather.format_tables()
    _, rows = weather.run_query("decode [sunglasses, umbrella, umbrella]")
    assert [row[1] for row in rows] == weather.decode("sunglasses umbrella umbrella")
    assert weather.run_query("likelihood [coat]")[1][0][1] == pytest.approx(0.95 / 3)
    with pytest.raises(QueryError, match="decode"):
        weather.run_query("rainy | coat")
    with pytest.raises(ModelError, match=r":8:.*p\(next \| state = rainy\) sums to 0.9"):
        HiddenMarkovModel.parse(
            str(weather).replace("rainy: 0.6", "rainy: 0.5").replace("\n\n", "\n", 1)
        )


@pytest.mark.parametrize(
    "text",
    [
        "the\tD\ndog\tN\n\n,\tP\n",
        "\ufeff\r\nthe\tD\t\r\ndog\tN\r\n\t\r\n\r\n,\tP",
        "the D\ndog  N\n\n, P\n",
        'Word,Tag\nthe,D\ndog,N\n,\n",",P\n',
        "token;label\nthe;D\ndog;N\n\n,;P\n",
        "# text\n1-2\tx"
        + "\t_" * 8
        + "\n"
        + "".join(
            f"{k}\t{w}\t_\t{t}" + "\t_" * 6 + end
            for k, w, t, end in [
                (1, "the", "D", "\n"),
                (2, "dog", "N", "\n\n"),
                (1, ",", "P", "\n"),
            ]
        ),
    ],
)
def test_read_sequences_reads_token_and_tag_columns(text, tmp_path):
    (tmp_path / "a.txt").write_bytes(text.encode())
    sequences = read_sequences(tmp_path / "a.txt")
    assert (list(sequences), list(sequences.tags)) == ([["the", "dog"], [","]], [["D", "N"], ["P"]])
    assert sequences[np.array([1])].symbols == (",",)
    with pytest.raises(DataError, match="no column of tags 12"):
        read_sequences(tmp_path / "a.txt", target=12)


@pytest.mark.parametrize(
    "text", ["a b c\nb a\n", "a, b, c\nb,a", "a\tb\tc\nb\ta", "abc\nba\n", "a\nb\nc\n\nb\na"]
)
def test_read_sequences_reads_untagged_files(text, tmp_path):
    (tmp_path / "a.txt").write_text(text)
    sequences = read_sequences(tmp_path / "a.txt")
    assert (list(sequences), sequences.tags) == ([["a", "b", "c"], ["b", "a"]], None)


@pytest.mark.parametrize(
    "text",
    [
        "age,job,town,class\n" + "30,cook,york,a\n41,cook,hull,b\n" * 3,
        "Survey\n\nage;job\n" + "".join(f"{30 + n};job{n}\n" for n in range(6)),
        "text,class\n" + "a b c,yes\nb a,no\n" * 3,
        "outlook play\n" + "sunny no\nrain yes\n" * 3,
    ],
)
def test_read_sequences_rejects_table(text, tmp_path):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(DataError, match="looks like a table(?s:.*)hmm_classifier"):
        read_sequences(tmp_path / "a.csv")


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("a,b,c,d\nb,a,c,c\n" * 4, 8),
        ("word,tag\n" + "a,p\nb,q\n" * 4, 1),
        ("a,p\nb,q\n" * 4, 1),
    ],
)
def test_read_sequences_accepts_equal_length_lines(text, count, tmp_path):
    (tmp_path / "a.csv").write_text(text)
    assert len(read_sequences(tmp_path / "a.csv")) == count


@pytest.mark.parametrize(
    ("X", "y"),
    [
        ([], None),
        ([[]], None),
        (3, None),
        ([[None, None]], None),
        ([["a", "b"], ["a"]], ["p", "q"]),
    ],
)
def test_hmm_fit_rejects_invalid_sequences(X, y):
    with pytest.raises(DataError):
        symml.HMM().fit(X, y)


def test_fit_rejects_negative_random_state():
    for learner, X in ((symml.HMM, [[1, 2]]), (symml.BayesianNetwork, {"a": [1, 2]})):
        with pytest.raises(ModelError, match="random_state must be .* got -1"):
            learner(random_state=-1).fit(X)


@pytest.mark.parametrize("missing_value", [np.nan, np.float64("nan"), pd.NA])
def test_hmm_fit_treats_missing_tag_as_untagged(missing_value):
    def fit_hmm(missing_value):
        return symml.HMM().fit(
            [[*"abab"], [*"ba"]], [["x", missing_value, "x", "y"], missing_value]
        )

    assert fit_hmm(missing_value).states == ("x", "y")
    assert str(fit_hmm(missing_value)) == str(fit_hmm(None))
    assert symml.HMM().fit([["a", missing_value, "b"]]).symbols == ("a", "b")


@pytest.mark.parametrize("sequences", [[*"xy"], [[*"xy"]], [[*"xy"], [*"yx"]]])
def test_decode_treats_iterator_as_list(sequences):
    model = HiddenMarkovModel("ab", "xy", [0.5, 0.5], [[0.5, 0.5]] * 2, [[1, 0], [0, 1]])
    assert model.decode(iter(sequences)) == model.decode(sequences)
