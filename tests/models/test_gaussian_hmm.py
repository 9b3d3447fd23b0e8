from itertools import product

import numpy as np
import polars as pl
import pytest

import symml
from symml.cli import run
from symml.errors import DataError, ModelError

TEXT = """hmm machine {
  variable state: {idle, busy}.
  variable power: number.
  variable heat: number.
  p(start) = [idle: 0.7, busy: 0.3].
  p(next | state = idle) = [idle: 0.9, busy: 0.1].
  p(next | state = busy) = [idle: 0.2, busy: 0.8].
  p(power | state = idle) = [mean: -1, deviation: 0.5].
  p(power | state = busy) = [mean: 3, deviation: 1].
  p(heat | state = idle) = [mean: 20, deviation: 2].
  p(heat | state = busy) = [mean: 24, deviation: 3].
}"""


@pytest.fixture(scope="module")
def machine():
    return symml.HiddenMarkovModel.parse(TEXT)


@pytest.fixture(scope="module")
def series(machine):
    rows, states = machine.sample(1500)
    return np.array(rows), states


def convert_to_hmmlearn(model, **parameters):
    peer = pytest.importorskip("hmmlearn.hmm").GaussianHMM(
        len(model.states), init_params="", covars_prior=0, **parameters
    )
    peer.startprob_, peer.transmat_ = model.start.copy(), model.transition.copy()
    peer.means_, peer.covars_ = model.means.copy(), model.deviations**2
    return peer


def test_inference_matches_hmmlearn(machine, series):
    values, peer = series[0], convert_to_hmmlearn(machine)
    assert machine.score(values) == pytest.approx(peer.score(values))
    np.testing.assert_allclose(machine.posteriors(values), peer.predict_proba(values), atol=1e-9)
    path, log_probability = machine.viterbi(values)
    expected_log_probability, expected_path = peer.decode(values)
    assert path == [machine.states[k] for k in expected_path]
    assert log_probability == pytest.approx(expected_log_probability)


@pytest.mark.filterwarnings("ignore::DeprecationWarning:hmmlearn")
def test_baum_welch_matches_hmmlearn(machine, series, monkeypatch):
    monkeypatch.setattr("symml.models.hmm.trellis.MIN_UNROLLED_LENGTH", 0)
    values = series[0] * 1.2
    peer = convert_to_hmmlearn(machine, n_iter=4, tol=0).fit(values, [1000, 500])
    model = symml.HMM(init=machine, max_iter=4, tol=0).fit([values[:1000], values[1000:]])
    np.testing.assert_allclose(model.means, peer.means_)
    np.testing.assert_allclose(model.transition, peer.transmat_)
    np.testing.assert_allclose(model.deviations**2, peer.covars_.diagonal(axis1=1, axis2=2))


@pytest.mark.parametrize(
    "convert",
    [
        lambda values: values,
        lambda values: values[:, None],
        lambda values: [values.tolist()],
        lambda values: pl.DataFrame({"x": values}),
        lambda values: [(values * 100).round().astype(int)],
        lambda values: " ".join(map(str, values)),
        lambda values: np.where(np.arange(len(values)) % 100, values, np.nan) + 1e9,
    ],
)
def test_numbers_get_gaussian_emissions(series, convert):
    X = convert(series[0][:, 0])
    path = np.ravel(symml.HMM().fit(X).decode(X))
    assert np.mean((path == "s2") == (np.array(series[1]) == "busy")) > 0.98


def test_codes_and_ratings_stay_symbols():
    rng = np.random.default_rng(0)
    for values in rng.integers(100, size=500), rng.integers(6, size=500) / 2:
        assert len(symml.HMM(max_iter=1).fit(values).symbols) == len(set(values))
    assert symml.HMM(emissions="categorical").fit([0.1, 0.2, 0.3]).symbols == (0.1, 0.2, 0.3)


def test_tags_give_sample_means_and_the_model_round_trips(series, tmp_path):
    values, states = series
    learner = symml.HMM().fit([values], [states])
    busy_rows = values[np.array(states) == "busy"]
    np.testing.assert_allclose(learner.means[0], busy_rows.mean(axis=0))
    np.testing.assert_allclose(learner.deviations[0], busy_rows.std(axis=0))
    for name in "model.kb", "model.npz":
        learner.save(tmp_path / name)
        assert symml.load(tmp_path / name).score(values) == pytest.approx(learner.score(values))
    partial = symml.HMM().fit([values], [states[:50] + [None] * 1450])
    np.testing.assert_allclose(partial.means, learner.means, atol=0.1)


def test_missing_measurement_is_integrated_out(machine):
    grid = np.linspace(-8, 12, 401)
    sequences = [[(0.0, 21.0), (power, 25.0)] for power in grid]
    integral = np.trapezoid(np.exp(machine.log_likelihoods(sequences)), grid)
    assert np.exp(machine.score([(0.0, 21.0), (None, 25.0)])) == pytest.approx(integral)


def test_missing_symbol_is_summed_out(examples):
    weather = symml.load(examples / "weather.kb")
    completions = [[a, "coat", b] for a, b in product(weather.symbols, repeat=2)]
    total = np.exp(weather.log_likelihoods(completions)).sum()
    assert np.exp(weather.score([None, "coat", np.nan])) == pytest.approx(total)
    assert weather.run_query("likelihood [?, coat, ?]")[1][0][1] == pytest.approx(total)
    symbols, states = weather.sample(6000)
    symbols[::3] = [None] * 2000
    for tags in None, [states], [states[:3000] + [None] * 3000]:
        model = symml.HMM(init=None if tags else weather).fit([symbols], tags)
        assert None not in model.symbols
        index = model.states.index("rainy"), model.symbols.index("umbrella")
        assert model.emission[index] == pytest.approx(0.85, abs=0.06)


def test_classifier_separates_measurements(series, tmp_path):
    X = [part + k % 2 for k, part in enumerate(np.split(series[0][:, 0], 30))]
    y = ["low", "high"] * 15
    symml.HMMClassifier(n_states=2, n_init=1).fit(X[:20], y[:20]).save(tmp_path / "model.kb")
    assert symml.load(tmp_path / "model.kb").predict(X[20:]).tolist() == y[20:]


@pytest.mark.parametrize("columns", [("state", "power"), ("day", "heat", "power", "state")])
def test_commands_read_tables_of_measurements(series, columns, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    frame = pl.DataFrame(series[0], ["power", "heat"]).with_columns(state=pl.Series(series[1]))
    frame.with_row_index("day").select(columns).write_csv("data.csv")
    frame.select("power", "heat").write_csv("new.csv")
    assert not run(["learn", "data.csv", "--with", "hmm", "-o", "model.kb"])
    assert set(symml.load("model.kb").names) == set(columns) - {"day", "state"}
    assert not run(["predict", "model.kb", "new.csv", "-o", "states.csv"])
    assert (pl.read_csv("states.csv")["prediction"] == frame["state"]).mean() > 0.98
    assert not run(["sample", "model.kb", "-n", "3", "-o", "sample.csv"])
    assert len(symml.read_sequences("sample.csv")) == 3
    assert "±" in symml.draw(symml.load("model.kb"))


def test_file_spelling_gives_the_same_values_or_an_error(series, tmp_path):
    values, path = series[0][:100, 0].round(3), tmp_path / "data.csv"
    lines = [f"{day};{value}".replace(".", ",") for day, value in enumerate(values)]
    path.write_text("\n".join(["day;power", *lines]))
    assert list(symml.read_sequences(path)) == [values.tolist()]
    path.write_text("\n".join(f"{int(value > 1)},{value}" for value in values))
    with pytest.raises(DataError, match="add a header"):
        symml.read_sequences(path)


def test_query_lists_each_variable(machine):
    header, rows = machine.run_query("decode [-1, 20, 3.5, ?]")
    assert header == ["power", "heat", "state", "probability"]
    assert [row[2] for row in rows] == ["idle", "busy"]


def test_invalid_input_is_rejected(machine, series):
    with pytest.raises(ModelError, match="deviation above 0"):
        symml.HiddenMarkovModel.parse(TEXT.replace("deviation: 3", "deviation: 0"))
    with pytest.raises(DataError, match="'1,5' in a sequence of measurements"):
        symml.HMM().fit([[*series[0][:, 0], "1,5"]])
    with pytest.raises(DataError, match="the model emits power, heat"):
        machine.score([1.0, 2.0, 3.0])
    with pytest.raises(DataError, match="infinite"):
        machine.score([(1.0, np.inf)])
