import json
import pickle
import random
import subprocess
import sys
from itertools import product

import networkx as nx
import numpy as np
import pytest

import symml
from symml.errors import LimitError, ModelError, QueryError, SymmlError
from symml.jit import interpreter
from symml.models.bayesian_network.bif import format_bif, parse_bif
from symml.models.bayesian_network.model import Network
from symml.models.random_variables import Variable

NETWORK_NAMES = ["asia", "child", "alarm", "insurance", "hepar2", "win95pts", "andes", "pigs"]
BIF = """// a comment
network "Dog Problem" { property "credal-set constant; 1.1" ; }
variable "family-out" { type discrete[2] { "true" "false" }; property "position = (1, 2)" ; }
variable light { type discrete [ 3 ] { <5, Asy/Patch, "a b" }; } /* another */
variable dog { type discrete [ 2 ] { in, out }; }
probability ( "family-out" ) { table 0.15 0.85 ; }
probability ( light "family-out" ) { table 0.6 0.05 0.3 0.05 1e-1 .9; }
probability ( dog | light, family-out ) { default 0.5, 0.5; (<5, true) 0.1, 0.9; }
"""


def make_network(parents, cardinalities, rng, zero_fraction=0.0):
    tables = []
    for v, parent_indices in enumerate(parents):
        table = rng.random([cardinalities[u] for u in (*parent_indices, v)]) + 1e-3
        table[
            (rng.random(table.shape) < zero_fraction) & (table < table.max(-1, keepdims=True))
        ] = 0
        tables.append(table / table.sum(-1, keepdims=True))
    variables = [
        Variable(f"v{v}", tuple("abcdefg"[:cardinality]))
        for v, cardinality in enumerate(cardinalities)
    ]
    return Network(variables, parents, tables)


def make_random_network(rng, n, zero_fraction=0.0):
    parents = [rng.permutation(v)[: rng.integers(5)].tolist() for v in range(n)]
    return make_network(parents, rng.integers(1, 5, n), rng, zero_fraction)


def compute_full_joint(network):
    terms = (
        x
        for v, parent_indices in enumerate(network.parents)
        for x in (network.probability_tables[v], [*parent_indices, v])
    )
    return np.einsum(*terms, list(range(len(network.parents))))


@pytest.fixture(scope="module")
def burglary_network(examples):
    return symml.load(examples / "burglary.kb")


@pytest.mark.parametrize("seed", range(60))
def test_inference_matches_enumeration_compiled_and_interpreted(seed, monkeypatch):
    monkeypatch.setattr(interpreter, "MAX_INTERPRETED_STEPS", np.inf)
    interpreted = check_against_enumeration(seed)
    monkeypatch.setattr(interpreter, "MAX_INTERPRETED_STEPS", 0)
    assert check_against_enumeration(seed) == interpreted


def test_marginals_on_small_network_does_not_import_numba(examples):
    code = f"""import sys, symml
symml.load({str(examples / "burglary.kb")!r}).marginals()
assert "numba" not in sys.modules"""
    subprocess.run([sys.executable, "-c", code], check=True)


def check_against_enumeration(seed):
    rng = np.random.default_rng(seed)
    n = int(rng.integers(2, 11))
    network = make_random_network(rng, n, zero_fraction=0.3 * (seed % 2))
    joint, evidence = compute_full_joint(network), {}
    for v in rng.permutation(n)[: rng.integers(n)]:
        state = rng.integers(joint.shape[v])
        evidence[f"v{v}"] = "abcd"[state]
        np.moveaxis(joint, v, 0)[np.arange(joint.shape[v]) != state] = 0
    assert network.probability(evidence) == pytest.approx(joint.sum())
    if not joint.any():
        for method in (network.marginals, network.mpe, lambda given: network.query("v0", given)):
            with pytest.raises(QueryError, match="impossible"):
                method(evidence)
        return None
    assert network.probability(network.mpe(evidence) | evidence) == pytest.approx(joint.max())
    for v, (name, probabilities) in enumerate(network.marginals(evidence).items()):
        expected = np.einsum(joint, list(range(n)), [v]) / joint.sum()
        assert list(probabilities.values()) == pytest.approx(expected)
        assert network.query(name, evidence) == pytest.approx(probabilities)
    query_indices = rng.permutation(n)[:3].tolist()
    actual = network.query([f"v{v}" for v in query_indices], evidence)
    expected = np.einsum(joint, list(range(n)), query_indices).ravel() / joint.sum()
    assert list(actual.values()) == pytest.approx(expected)
    return (
        actual,
        network.marginals(evidence),
        network.mpe(evidence),
        network.log_probability(evidence),
    )


def test_expected_counts_agree_with_enumeration():
    rng = np.random.default_rng(0)
    network = make_random_network(rng, 9)
    joint, weights = compute_full_joint(network), rng.random(30)
    cases = np.array(
        [rng.integers(-cardinality, cardinality, 30).clip(-1) for cardinality in joint.shape],
        np.int32,
    ).T
    total = np.zeros(joint.shape)
    for case, weight in zip(cases, weights, strict=True):
        part = tuple(slice(None) if state < 0 else state for state in case)
        total[part] += weight * joint[part] / joint[part].sum()
    for v, counts in enumerate(network.inference.compute_expected_counts(cases, weights)[0]):
        assert counts == pytest.approx(
            np.einsum(total, [*range(9)], [*network.parents[v], v]).ravel()
        )


def test_query_matches_reference_posteriors(reference_data):
    networks = {
        name: symml.load(reference_data / "networks" / f"{name}.bif.gz") for name in NETWORK_NAMES
    }
    for case in json.loads((reference_data / "expected.json").read_text())["posteriors"]["cases"]:
        network, expected = networks[case["network"]], pytest.approx(case["pgmpy"], abs=1e-6)
        assert network.query(case["query"], case["evidence"]) == expected
        assert network.marginals(case["evidence"])[case["query"]] == expected
    for network in (networks["child"], networks["insurance"]):
        for restored in (
            parse_bif(format_bif(network)),
            Network.parse(str(network)),
            Network.from_graph(network.graph),
        ):
            assert restored.arcs == network.arcs and restored.variables == network.variables
            assert all(
                map(
                    np.array_equal,
                    restored.probability_tables,
                    network.probability_tables,
                    strict=True,
                )
            )
    query = "ChestXray = Asy/Patch | LowerBodyO2 = <5, CO2Report = >=7.5"
    _, [[probability]] = networks["child"].run_query(query)
    assert probability > 0
    with pytest.raises(QueryError, match="impossible: either = yes, lung = no, tub = no"):
        networks["asia"].query("smoke", {"either": "yes", "lung": "no", "tub": "no"})


def test_inference_on_long_chain_does_not_underflow():
    network = make_network([[], *([v] for v in range(2999))], [3] * 3000, np.random.default_rng(0))
    probabilities = network.probability_tables[0]
    for table in network.probability_tables[1:]:
        probabilities = probabilities @ table
    assert list(network.marginals()["v2999"].values()) == pytest.approx(probabilities)
    pairs = zip(network.probability_tables[1:-1:2], network.probability_tables[2::2], strict=True)
    expected = np.log(network.probability_tables[0][0]) + sum(
        np.log((a @ b)[0, 0]) for a, b in pairs
    )
    assert network.log_probability({f"v{v}": "a" for v in range(0, 3000, 2)}) == pytest.approx(
        expected
    )


def test_query_does_not_underflow_with_thousands_of_children():
    variables = [Variable(f"v{v}", ("a", "b")) for v in range(2001)]
    tables = [[0.3, 0.7]] + [[[0.9, 0.1], [0.1, 0.9]]] * 2000
    network = Network(variables, [[]] + [[0]] * 2000, tables)
    evidence = {f"v{v}": "ab"[v > 1000] for v in range(1, 2001)}
    assert network.query("v0", evidence) == pytest.approx({"a": 0.3, "b": 0.7})


def test_wide_network_requires_likelihood_weighting():
    parents = [[] for _ in range(900)]  # a 30 by 30 grid
    for v in range(900):
        if v % 30:
            parents[v].append(v - 1)
        if v >= 30:
            parents[v].append(v - 30)
    grid = make_network(parents, [2] * 900, np.random.default_rng(0))
    for method in (grid.marginals, grid.mpe, lambda: grid.query("v899")):
        with pytest.raises(LimitError, match="likelihood weighting"):
            method()
    estimates = grid.marginals({"v62": "a"}, "likelihood_weighting", n_samples=10_000)
    assert estimates["v31"] == pytest.approx(grid.query("v31", {"v62": "a"}), abs=0.03)


def test_sample_follows_joint_distribution():
    network = make_network(
        [[], [0], [1, 0]], [2, 7, 3], np.random.default_rng(1), zero_fraction=0.3
    )
    rows = network.sample(50_000).group_by("v0", "v1", "v2").len().rows()
    expected = network.query(["v0", "v1", "v2"])
    assert all(0 < expected[row[:3]] == pytest.approx(row[3] / 50_000, abs=0.01) for row in rows)


def test_network_graph_queries_and_from_graph(burglary_network):
    assert burglary_network.d_separated("burglary", "radio")
    assert not burglary_network.d_separated("burglary", "radio", given="neighbour_calls")
    assert burglary_network.markov_blanket("burglary") == {"alarm", "earthquake"}
    graph = nx.DiGraph([("a", "b")])
    graph.add_node("a", states=[0, 1], table=[0.5, 0.5])
    graph.add_node("b", states=[False, True], table=[[1, 0], [0.5, 0.5]])
    assert Network.from_graph(graph).query("a", {"b": False})["0"] == pytest.approx(2 / 3)
    graph.nodes["b"]["table"][1] = [0.5, 0.6]
    with pytest.raises(ModelError, match=r"p\(b \| a = 1\) sums to 1.1"):
        Network.from_graph(graph)


def test_run_query_answers_valid_and_rejects_invalid_text(burglary_network):
    expected = burglary_network.query("burglary", {"alarm": "rings"})
    assert burglary_network.run_query("?- P(Burglary | alarm=RINGS).") == (
        ["burglary", "probability"],
        [*map(list, expected.items())],
    )
    assert burglary_network.run_query("burglary = yes | alarm = rings")[1] == [
        [pytest.approx(expected["yes"])]
    ]
    assert burglary_network.run_query("estimate burglary | alarm = rings")[1][0][
        1
    ] == pytest.approx(expected["yes"], abs=0.05)
    assert burglary_network.run_query("mpe | alarm = rings")[1][0][:2] == ["burglary", "yes"]
    assert burglary_network.run_query("independent burglary, earthquake | alarm")[1] == [["no"]]
    queries = "marginals | alarm = rings", "sample 3", "blanket radio"
    assert [len(burglary_network.run_query(query)[1]) for query in queries] == [8, 3, 1]
    for text, message in [
        ("burglry", "did you mean burglary"),
        ("burglary | alarm = ring", "did you mean rings"),
        ("burglary | alarm", "no state"),
        ("burglary | alarm = rings, alarm = silent", "impossible"),
        ("burglary | |", "cannot read"),
        ("", "cannot answer"),
    ]:
        with pytest.raises(QueryError, match=message):
            burglary_network.run_query(text)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("p(a) = [x: 0.5, y: 0.6].", r"4:3: p\(a\) sums to 1.1"),
        ("p(a) = [x: 1.5, y: -0.5].", "4:3: .* negative"),
        ("p(a) = [x: 1.5NaN].", "4:3: .* finite"),
        ("p(a) = [z: 1].", "4:3: z is not a state of a"),
        ("p(a | b = z) = [x: 1].", "4:3: z is not a state of b"),
        ("p(a | c = x) = [x: 1].", "4:3: there is no variable c"),
        ("p(c) = [x: 1].", "4:3: there is no variable c"),
        ("p(a | b = x) = [x: 1].", r"p\(a \| b = y\) is not given"),
        ("p(a) = [x: 1].\np(a) = [y: 1].", "5:3: earlier rows"),
        ("p(a) = [x: 1].", r"3:10: p\(b\) is not given"),
        ("p(a | b = x) = [x: 1]. p(b | a = x) = [x: 1].", "4:.* cycle: a -> b -> a"),
        ("variable a: {z}.", "4:10: a is declared twice"),
        ("variable c: number cut at {2, 1}.", "ascending"),
        ("p(a) = [x: 1]\np(b) = [x: 1].", "4:14: .* no full stop"),
        ("p(a) = [x 1].", r"(?s)4:11: .*p\(wet"),
        ("p(a) = [x: 1/0].", "not a fraction"),
    ],
)
def test_parse_errors_report_line_and_column(rows, message):
    with pytest.raises(SymmlError, match=message):
        Network.parse(f"network n {{\nvariable a: {{x, y}}.\nvariable b: {{x, y}}.\n{rows}\n}}")


def test_save_preserves_comments_fractions_and_clauses(examples, tmp_path):
    text = (examples / "burglary.kb").read_text() + "\nnetwork(home).\nhmm :- network(_).\n"
    Network.parse(text).save(tmp_path / "a.kb")
    assert (tmp_path / "a.kb").read_text().replace("format 2.\n", "") == text


@pytest.mark.parametrize("name", ["n.kb", "n.bif", "n.bif.gz"])
def test_save_preserves_names_with_special_characters(name, tmp_path):
    states = (
        "O'Neil",
        "01",
        "1",
        "1.50",
        "Not",
        "not",
        "a, b",
        "<script>",
        "Größe",
        "",
        "table",
        "//",
    )
    probabilities = np.random.default_rng(0).dirichlet(np.ones(len(states)))
    variables = [Variable("Größe (cm)", states), Variable("variable", ("p", "P"))]
    network = Network(variables, [[], [0]], [probabilities, [[1e-320, 1]] * len(states)])
    network.save(tmp_path / name)
    restored = pickle.loads(pickle.dumps(symml.load(tmp_path / name)))
    assert restored.marginals() == network.marginals()


def test_parse_bif_accepts_syntax_variants():
    network = parse_bif(BIF.replace("\n", "\r\n"))
    assert network.name == "Dog Problem"
    assert network.query("light", {"family-out": True}) == pytest.approx(
        {"<5": 0.6, "Asy/Patch": 0.3, "a b": 0.1}
    )
    for light, out in product(["<5", "a b"], [True, False]):
        probability = network.query("dog", {"light": light, "family-out": out})["in"]
        assert probability == pytest.approx(0.1 if (light, out) == ("<5", True) else 0.5)
    with pytest.raises(ModelError, match="<text>:6:.* needs 2 numbers"):
        parse_bif(BIF.replace("0.15 0.85", "1"))


def test_parse_of_corrupted_text_succeeds_or_reports_span(examples):
    rng, loaded_count = random.Random(0), 0
    for text, parse in [(BIF, parse_bif), ((examples / "burglary.kb").read_text(), Network.parse)]:
        for _ in range(200):
            start, other = rng.randrange(len(text)), rng.randrange(len(text))
            replacement = rng.choice(
                [text[other : other + rng.randrange(30)], *'(){}[];,|"/*-.0', "1e999", ""]
            )
            try:
                network = parse(text[:start] + replacement + text[start + rng.randrange(8) :])
            except SymmlError as error:
                assert error.span or "must have one" in error.cause
            else:
                loaded_count += 1
                assert network.probability({}) == pytest.approx(1)
    assert loaded_count > 20


def test_run_query_on_small_network_does_not_import_numba(examples):
    code = f"import symml, sys; symml.load({str(examples / 'burglary.kb')!r}).run_query('mpe')"
    subprocess.run([sys.executable, "-c", f"{code}; assert 'numba' not in sys.modules"], check=True)


def test_parse_bif_rejects_duplicate_table():
    text = BIF.replace("table 0.15 0.85 ;", "table 0.15 0.85; table 0.5 0.5;")
    with pytest.raises(ModelError, match="earlier rows already give"):
        parse_bif(text)


def test_marginals_accepts_pandas_row_as_evidence():
    pd = pytest.importorskip("pandas")
    rows = pd.DataFrame({"a": list("xxyy") * 5, "b": list("ppqq") * 5, "c": list("mnmn") * 5})
    network = symml.BayesianNetwork().fit(rows)
    assert network.marginals(rows.loc[0, ["a", "c"]]) == network.marginals({"a": "x", "c": "m"})
