from itertools import combinations
from xml.etree import ElementTree

import numpy as np
import pytest

import symml
from symml.review.pictures import hmm, network
from symml.review.pictures.graph_layout import compute_layered_layout


def extract_texts(svg):
    return {node.text for node in ElementTree.fromstring(svg).iter() if node.tag.endswith("text")}


@pytest.mark.parametrize("seed", range(10))
def test_layout_separates_nodes_and_routes_arcs_downward(seed):
    rng = np.random.default_rng(seed)
    sizes = rng.uniform(20, 120, (15, 2))
    arcs = [arc for arc in combinations(range(15), 2) if rng.random() < seed / 30]
    layout = compute_layered_layout(sizes.tolist(), arcs)
    centres = np.array(layout.centres)
    assert (centres > sizes / 2).all()
    assert (centres + sizes / 2 < [layout.width, layout.height]).all()
    for u, v in combinations(range(15), 2):
        assert (abs(centres[u] - centres[v]) > (sizes[u] + sizes[v]) / 2).any()
    for route in layout.routes:
        assert (np.diff([y for _, y in route]) > -1e-9).all()


def test_plots_show_probabilities(examples):
    model = symml.load(examples / "burglary.kb")
    assert {"burglary", "29.8%", "100%"} <= extract_texts(
        network.draw(model, {"neighbour_calls": "yes"})
    )
    assert {"sunny", "umbrella", "0.85", "0.75"} <= extract_texts(
        hmm.draw(symml.load(examples / "weather.kb"))
    )


def test_plots_escape_names():
    names = ["<script>", "a & b"]
    for learner in (symml.NaiveBayes(), symml.BayesianNetwork()):
        assert set(names) <= extract_texts(network.draw(learner.fit({"<x>": names}, names)))
    assert set(names) <= extract_texts(
        hmm.draw(symml.HMMClassifier().fit([names, names[::-1]], [0, 1]))
    )
