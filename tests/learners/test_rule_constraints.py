"""Rules for a rare class, and limits on their precision, support and form."""

import numpy as np
import polars as pl
import pytest

from symml import RuleList
from symml.errors import ModelError


def make_applicants(seed, row_count=900):
    """Return a table whose shortest list, if it may use any class, ends in `otherwise bad`."""
    rng = np.random.default_rng(seed)
    debt, age = rng.uniform(0, 100, (2, row_count)).round()
    job = rng.choice(["clerk", "cook", "nurse", "pilot"], row_count)
    is_risky = (debt > 55) & (job != "pilot") & ((age < 40) | (age > 85))
    is_bad = rng.random(row_count) < np.where(is_risky, 0.9, debt / 700)
    debt[rng.random(row_count) < 0.1] = np.nan
    return pl.DataFrame({"debt": debt, "age": age, "job": job}), np.where(is_bad, "bad", "good")


def iter_rule_statistics(model, X, y):
    rule_names = model.decide(X).rule
    for rule in model.rules_[:-1]:
        labels = y[rule_names == rule.name]
        yield len(labels), np.mean(labels == rule.label)


@pytest.mark.parametrize("class_weight", [None, "balanced"])
@pytest.mark.parametrize("seed", range(4))
def test_every_rule_predicts_the_rare_class(seed, class_weight):
    *rules, otherwise = RuleList(class_weight=class_weight).fit(*make_applicants(seed)).rules_
    assert {rule.label for rule in rules} == {"bad"} and otherwise.label == "good"


def test_rules_for_names_the_class_of_the_rules():
    X, y = make_applicants(0)
    *rules, otherwise = RuleList(rules_for="good").fit(X, y).rules_
    assert {rule.label for rule in rules} == {"good"} and otherwise.label == "bad"
    with pytest.raises(ModelError, match="there is no class bda"):
        RuleList(rules_for="bda").fit(X, y)
    with pytest.raises(ModelError, match="needs rows of two classes"):
        RuleList(rules_for="cook").fit(X, "job")


@pytest.mark.parametrize("min_precision, min_support", [(0.3, 200), (0.85, 40), (None, 0.12)])
@pytest.mark.parametrize("seed", range(4))
def test_rules_reach_min_precision_and_min_support(seed, min_precision, min_support):
    X, y = make_applicants(seed)
    model = RuleList(min_precision=min_precision, min_support=min_support).fit(X, y)
    supports, precisions = np.transpose(list(iter_rule_statistics(model, X, y)))
    assert supports.min() >= (min_support if min_support >= 1 else min_support * len(y))
    assert precisions.min() >= (min_precision or 0.5)


def test_low_min_precision_finds_a_rule_that_is_mostly_wrong():
    x = np.arange(2000)
    y = np.where(x < 400, x % 4 == 0, x % 50 == 0)
    assert not RuleList().fit({"x": x}, y).predict({"x": x}).any()
    is_flagged = RuleList(min_precision=0.2).fit({"x": x}, y).predict({"x": x})
    assert np.mean(is_flagged == (x < 400)) > 0.99
    with pytest.raises(ModelError, match=r"no rule .* min_precision=0.6 on 10 or more rows"):
        RuleList(min_precision=0.6, min_support=10).fit({"x": x}, y)


@pytest.mark.parametrize("rules_for", ["auto", None])
@pytest.mark.parametrize("seed", range(4))
def test_negation_can_be_forbidden(seed, rules_for):
    X, y = make_applicants(seed)
    model = RuleList(allow_negation=False, rules_for=rules_for, simplicity=0.5).fit(X, y)
    assert "not " not in str(model) and "!=" not in str(model)
    assert model.score(X, y) > np.mean(y == "good") + 0.03
