"""The model protocols and the registry of model families."""

import subprocess
import sys

import pytest

import symml
from symml.errors import ModelError
from symml.logic.parser import parse_program
from symml.models import protocol
from symml.models.registry import FAMILIES, find_models, get_family

X = [{"size": size, "colour": colour} for size in range(8) for colour in ("red", "blue")]
Y = ["yes" if row["colour"] == "red" else "no" for row in X]
MODEL_TYPES = ("RuleModel", "ProbabilisticModel", "AssociationModel", "Clustering")
TEXTS = {
    "scorecard": "scorecard s { if x > 1 then +5. decide a if score >= 1 otherwise b. }",
    "classifier": "classifier c { r1: if size > 1 then yes. otherwise no. }",
    "theory": ":- set(target, f/1). f(X) :- g(X). g(a).",
    "network": "network n { variable a: {x, y}. p(a) = [x: 0.5, y: 0.5]. }",
    "naive_bayes": str(symml.NaiveBayes().fit(X, Y)),
    "hmm": str(symml.HMM(n_states=2).fit(["abab", "abba"])),
    "associations": symml.Apriori().fit([["a", "b"], ["a", "b"]]).model_.to_text(),
}


def find_model_types(model):
    return [name for name in MODEL_TYPES if isinstance(model, getattr(protocol, name))]


@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.name)
def test_find_models_builds_a_model_of_each_family(family):
    [build_model] = find_models(parse_program(TEXTS[family.name])).values()
    model = build_model()
    expected = {
        "classifier": "RuleModel",
        "theory": "RuleModel",
        "associations": "AssociationModel",
        "scorecard": None,  # a `RuleSetModel`, in which no one rule decides
    }.get(family.name, "ProbabilisticModel")
    assert get_family(model) is family
    assert find_model_types(model) == ([expected] if expected else [])


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("rules", ["RuleModel"]),
        ("pipeline(drop(size), rules)", ["RuleModel"]),
        ("tune(tree, max_depth=[1, 2], cv=2)", ["RuleModel"]),
        ("naive_bayes", ["ProbabilisticModel"]),
        ("pipeline(scale, kmeans(n_clusters=2))", ["Clustering"]),
        ("pipeline(scale, knn)", []),
    ],
)
def test_get_model_unwraps_a_fitted_estimator(spec, expected):
    assert find_model_types(protocol.get_model(symml.from_spec(spec).fit(X, Y))) == expected


def test_get_model_rejects_an_unfitted_estimator():
    with pytest.raises(ModelError, match="not fitted"):
        protocol.get_model(symml.RuleList())


def test_isinstance_follows_delegation_to_the_inner_estimator():
    rules, neighbours = (symml.from_spec(f"pipeline(scale, {s})") for s in ("rules", "knn"))
    assert isinstance(rules.fit(X, Y), protocol.HasRules)
    assert isinstance(neighbours.fit(X, Y), protocol.SupportsProba)
    assert not isinstance(neighbours, protocol.HasRules)
    assert not isinstance(symml.from_spec("pipeline(impute, scale)"), protocol.Predictor)


def test_isinstance_follows_a_conditional_method():
    network = symml.Network.parse(TEXTS["network"])
    assert isinstance(network, protocol.DatasetReader)
    assert not isinstance(network.predicting("a"), protocol.DatasetReader)


def test_protocol_module_imports_no_model_or_numpy():
    code = "import sys, symml.models.protocol; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "symml.models.classifier"} & set(modules)
