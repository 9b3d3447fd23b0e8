from itertools import product

import numpy as np
import polars as pl
import pytest

import symml
from symml.cli import run
from symml.errors import ModelError, QueryError

GARDEN = symml.Network.parse("""network garden {
  variable season: {winter, spring, 'high summer'}.
  variable heat: number cut at {15, 25}.
  variable rain: {yes, no}.
  variable hoses: number {0, 1, 4}.
  p(season) = [winter: 0.3, spring: 0.5, 'high summer': 0.2].
  p(heat | season = winter) = ['up to 15': 0.9, '15 to 25': 0.1].
  p(heat) = ['up to 15': 0.2, '15 to 25': 0.3, 'over 25': 0.5].
  p(rain | season = spring) = [yes: 0.6, no: 0.4].
  p(rain) = [yes: 0.1, no: 0.9].
  p(hoses | rain = no, heat = 'over 25') = [1: 0.3, 4: 0.7].
  p(hoses | rain = yes) = [0: 0.9, 1: 0.1].
  p(hoses) = [0: 0.5, 1: 0.4, 4: 0.1].
}""")


def enumerate_rain(likelihoods, forced=None):
    """Return P(rain = yes). `likelihoods` and `forced` are by the index of a variable."""
    totals, forced = [0, 0], forced or {}
    for case in product(*(range(len(variable.states)) for variable in GARDEN.variables)):
        weight = 1
        for v, (parents, table) in enumerate(
            zip(GARDEN.parents, GARDEN.probability_tables, strict=True)
        ):
            weight *= (
                case[v] == forced[v] if v in forced else table[*(case[u] for u in parents), case[v]]
            )
            weight *= likelihoods[v][case[v]] if v in likelihoods else 1
        totals[case[2]] += weight
    return totals[0] / sum(totals)


def test_soft_evidence_gives_the_worked_example():
    network = symml.Network.parse("""network lawn {
      variable rain: {yes, no}. variable grass: {wet, dry}.
      p(rain) = [yes: 0.2, no: 0.8].
      p(grass | rain = yes) = [wet: 0.9, dry: 0.1]. p(grass) = [wet: 0.1, dry: 0.9]. }""")
    assert round(network.query("rain", {"grass": {"wet": 0.8, "dry": 0.2}})["yes"], 4) == 0.4157
    assert network.probability({"grass": {"wet": 8, "dry": 2}}) == pytest.approx(3.56)
    assert network.mpe({"grass": {"wet": 0.95, "dry": 0.05}}) == {"rain": "yes", "grass": "wet"}


@pytest.mark.parametrize(
    ("text", "evidence", "likelihoods"),
    [
        ("hoses ~ [0: 0.2, 4: 3]", {"hoses": {0: 0.2, 4: 3}}, {3: [0.2, 0, 3]}),
        (
            "season in {spring, 'high summer'}",
            {"season": ["spring", "high summer"]},
            {0: [0, 1, 1]},
        ),
        ("season != spring", {"season": {"winter", "high summer"}}, {0: [1, 0, 1]}),
        ("season <= spring", {"season": slice(None, "spring")}, {0: [1, 1, 0]}),
        ("heat > 15", {"heat": slice(15, None)}, {1: [0, 1, 1]}),
        ("heat > 15, heat <= 25", {"heat": slice(15, 25)}, {1: [0, 1, 0]}),
        ("hoses < 2, heat = 30", {"hoses": range(2), "heat": 30}, {3: [1, 1, 0], 1: [0, 0, 1]}),
        ("rain ~ [yes: 2, no: 1]", {"rain": {"yes": 2, "no": 1}}, {2: [2, 1]}),
    ],
)
def test_uncertain_evidence_matches_enumeration(text, evidence, likelihoods):
    expected = pytest.approx(enumerate_rain(likelihoods))
    assert GARDEN.query("rain", evidence)["yes"] == expected
    assert GARDEN.marginals(evidence)["rain"]["yes"] == expected
    assert GARDEN.run_query(f"rain != no | {text}")[1] == [[expected]]
    estimate = GARDEN.query("rain", evidence, "likelihood_weighting", 20_000)["yes"]
    assert estimate == pytest.approx(expected.expected, abs=0.02)


def test_intervention_matches_the_truncated_product():
    expected = pytest.approx(enumerate_rain({3: [0, 1, 0]}, {1: 2}))
    assert GARDEN.query("rain", {"hoses": 1}, do={"heat": 30})["yes"] == expected
    assert GARDEN.run_query("P(rain = yes | do(heat = 30), hoses = 1)")[1] == [[expected]]
    assert GARDEN.query("rain", {"hoses": 1, "heat": 30})["yes"] != expected
    assert ("season", "heat") in set(GARDEN.arcs) - set(GARDEN.do({"heat": 30}).arcs)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("heat > 20", "splits one of its intervals"),
        ("hoses ~ [0: -1]", "not a likelihood"),
        ("hoses > 4", "impossible"),
        ("season in {autumn}", "not a state"),
        ("do(heat = 30), heat = 10", "impossible"),
    ],
)
def test_invalid_evidence_is_rejected(text, message):
    with pytest.raises(QueryError, match=message):
        GARDEN.run_query(f"rain | {text}")


@pytest.mark.parametrize("suffix", [".net", ".bifxml"])
def test_files_agree_with_pyagrum_in_both_directions(suffix, tmp_path):
    gum = pytest.importorskip("pyagrum")
    path = str(tmp_path / f"garden{suffix}")
    GARDEN.save(path)
    assert symml.load(path).marginals() == GARDEN.marginals()
    peer = gum.loadBN(path)
    expected = pytest.approx([*GARDEN.query("rain", {"hoses": 1}).values()], abs=1e-5)
    assert gum.getPosterior(peer, target="rain", evs={"hoses": "1"}).tolist() == expected
    gum.saveBN(peer, path)
    assert [*symml.load(path).query("rain", {"hoses": 1}).values()] == expected


def test_commands_read_and_write_network_files(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "saved.net").write_text(
        f"format 1.\n{GARDEN}"
    )  # any suffix once meant the language
    assert not run(["export", "saved.net", "--to", "xmlbif", "-o", "garden.xmlbif"])
    assert not run(["export", "garden.xmlbif", "--to", "hugin", "-o", "garden.net"])
    assert not run(["query", "garden.net", "-q", "season = 'high summer' | do(rain = no)"])
    assert "0.2000" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        (
            "a.net",
            'net {}\ndecision d { states = ("x" "y"); }',
            "a.net:2.*`decision` is not supported",
        ),
        (
            "a.net",
            'node a { states = ("x" "y"); }\npotential (a) { data = (1); }',
            "a.net:2.*needs 2",
        ),
        ("a.net", "node a {\n states = (x y) }", "a.net:2.*not a Hugin network"),
        ("a.xml", "<BIF>\n<NETWORK></BIF>", "a.xml:2.*not XML"),
        ("a.xml", "<PMML/>", "not XMLBIF"),
    ],
)
def test_invalid_file_is_rejected(name, text, message, tmp_path):
    (tmp_path / name).write_text(text)
    with pytest.raises(ModelError, match=message):
        symml.load(tmp_path / name)


@pytest.mark.parametrize("has_target", [False, True])
def test_default_structure_reproduces_a_strong_pairwise_effect(has_target):
    rng = np.random.default_rng(0)
    region, plan, contract = rng.integers([[5], [4], [3]], size=(3, 1500))
    log_odds = rng.normal(size=(5, 4))[region, plan] * 3 - 2 * (contract == 2) - 1
    columns = {"region": region, "plan": plan, "contract": contract}
    frame = pl.DataFrame(columns).with_columns(left=rng.logistic(size=1500) < log_odds)
    data = (frame.drop("left"), frame["left"]) if has_target else (frame,)
    rate = frame.filter(contract=2)["left"].mean()

    def measure_error(structure):
        model = symml.BayesianNetwork(structure, forbidden=[("left", "*")]).fit(*data)
        return abs(model.query("left", {"contract": 2})["true"] - rate)

    assert measure_error("auto") < 0.02 < 0.05 < measure_error("hill_climbing")
