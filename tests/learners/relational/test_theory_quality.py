"""Exact recursive theories, invented predicates, and claims that the evidence supports."""

import random

import numpy as np
import pytest

import symml
from symml.data.relational.examples import Examples
from symml.engine.limits import Limits
from symml.errors import LanguageError
from symml.experiments.scoring import compute_training_scores
from symml.learners.relational.label_augmentation import infer_implied_labels
from symml.learners.relational.learner import RelationalRules
from symml.logic.parser import parse_program
from symml.models.theory import Theory
from tests.learners.relational.concepts import generate_task

ALEPH_FILE = """
:- use_module(library(aleph)).
:- if(current_predicate(use_rendering/1)).
:- use_rendering(prolog).
:- endif.
:- aleph.
:- aleph_set(noise, 0).
:- modeh(1, flies(+animal)).
:- modeb(1, winged(+animal)).
:-begin_bg.
winged(owl). winged(bat). furry(bat). furry(cat). furry(dog).
:-end_bg.
:-begin_in_pos.
flies(owl). flies(bat).
:-end_in_pos.
:-begin_in_neg.
flies(cat). flies(dog).
:-end_in_neg.
:-aleph_read_all.
"""


def sample_task(name, count):
    """Return `count` examples of each class of the concept `name`."""
    examples, rng = generate_task(name), np.random.default_rng(0)
    indices = [
        rng.permutation(np.flatnonzero(examples.labels == c))[:count] for c in ("pos", "neg")
    ]
    return examples[np.concatenate(indices)]


@pytest.mark.parametrize(("name", "count"), [("open route", 150)])
def test_several_recursive_clauses_are_learned_from_a_sample(name, count):
    learner = RelationalRules(effort=0.1).fit(sample_task(name, count))
    assert learner.score(generate_task(name, seed=1)) == 1


@pytest.mark.parametrize(("name", "count"), [("dozen rules", 200), ("dozen train rules", 250)])
def test_a_dozen_rules_are_learned_exactly(name, count):
    learner = RelationalRules().fit(examples := sample_task(name, count))
    assert learner.score(examples) == 1 and learner.score(generate_task(name, seed=1)) > 0.99


@pytest.mark.parametrize(
    ("name", "count"), [("grandparent", 100), ("great-grandparent", 40), ("forebear", 100)]
)
def test_helper_is_invented_and_saved(name, count, tmp_path):
    learner = RelationalRules(effort=0.2).fit(sample_task(name, count))
    assert str(learner).startswith("father_or_mother(A, B) :- father(A, B).")
    learner.save(tmp_path / "model.kb")
    model = symml.load(tmp_path / "model.kb")
    assert not model.stale and model.score(generate_task(name, seed=1)) == 1
    assert Theory.parse(str(model).replace(":- mother(A, B)", ":- mother(B, A)")).stale


def test_no_helper_is_invented_unless_it_shortens_the_theory():
    facts = "mother(a, b). mother(c, d). mother(a, i). father(e, f). father(g, h). father(e, b)."
    positives = ["f(a, b)", "f(c, d)", "f(a, i)", "f(e, f)", "f(g, h)", "f(e, b)"]
    examples = Examples.of(facts, positives, ["f(b, a)", "f(a, d)", "f(e, h)", "f(g, b)"])
    assert not RelationalRules(effort=0.1).fit(examples).model_.helper_clauses


def test_sparse_random_negatives_support_no_law():
    rng = random.Random(0)
    pairs = [(2 * k, 2 * k + 1) for k in range(300)]
    labels = dict.fromkeys([*pairs, *((b, a) for a, b in pairs[:100])], 1)
    labels |= {(rng.randrange(600), rng.randrange(600, 1200)): 0 for _ in range(400)}
    assert infer_implied_labels(labels) == ({}, [])


def test_recursive_theory_derives_only_what_the_examples_need():
    facts = "".join(f"edge({k}, {k + 1})." for k in range(2000))
    clauses = "path(X, Y) :- edge(X, Y). path(X, Z) :- edge(X, Y), path(Y, Z)."
    theory = Theory(parse_program(clauses), Limits(facts=200_000))
    assert theory.score(Examples.of(facts, ["path(5, 1500)"], ["path(1500, 5)"])) == 1


@pytest.mark.parametrize("seed", range(3))
def test_threshold_rule_has_no_needless_condition(seed):
    rng = random.Random(seed)
    charges = [[rng.randint(-50, 30) / 100 for _ in range(rng.randint(2, 5))] for _ in range(60)]
    facts = "".join(
        f"part(t{k}, c{k}_{j}). charge(c{k}_{j}, {charge})."
        for k, values in enumerate(charges)
        for j, charge in enumerate(values)
    )
    positives, negatives = (
        [f"f(t{k})" for k, values in enumerate(charges) if (max(values) > 0.2) == label]
        for label in (True, False)
    )
    learner = RelationalRules(effort=0.1).fit(Examples.of(facts, positives, negatives))
    assert [len(rule.conditions) for rule in learner.rules_] == [3, 0]


def test_chance_fit_is_reported_only_for_few_examples(caplog):
    RelationalRules(effort=0.1).fit(sample_task("grandfather", 50))
    assert "due to chance" not in caplog.text
    RelationalRules(effort=0.1).fit(Examples.of("p(a). p(b). q(c).", ["f(a)", "f(b)"], ["f(c)"]))
    assert "these 3 examples are too few" in caplog.text


def test_precision_is_not_reported_without_negatives(caplog):
    examples = generate_task("grandfather")
    examples = examples[examples.labels == "pos"]
    learner = RelationalRules(effort=0.1).fit(examples)
    assert "precision cannot be measured" in caplog.text
    assert set(compute_training_scores(learner, examples, examples.labels)["precision"]) == {None}


def test_aleph_single_file_is_read_as_examples_and_never_as_facts(tmp_path):
    (path := tmp_path / "task.pl").write_text(ALEPH_FILE)
    X, y = symml.read_data(path)
    assert X.labels.tolist() == ["pos", "pos", "neg", "neg"]
    learner = RelationalRules(effort=0.1).fit(X, y)
    assert str(learner.rules_[0].clause) == "flies(Animal) :- winged(Animal)."
    assert parse_program(str(parse_program(ALEPH_FILE))) == parse_program(ALEPH_FILE)
    with pytest.raises(LanguageError, match="negative examples, not facts"):
        symml.KnowledgeBase.read(path)


def test_empty_background_is_accepted():
    examples = Examples.of("", ["f(a, a)", "f(b, b)", "f(c, c)"], ["f(a, b)", "f(b, c)"])
    assert str(RelationalRules(effort=0.1).fit(examples).rules_[0].clause) == "f(X, X)."
