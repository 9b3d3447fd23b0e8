"""Tests of `RelationalRules` and its search, scored on independently generated data."""

import random
import subprocess
import sys
from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest

import symml
from symml.data.relational.examples import Examples
from symml.engine.limits import Limits
from symml.errors import DataError, ModelError
from symml.learners.bitsets import unpack_bits
from symml.learners.relational.background import BackgroundIndex
from symml.learners.relational.beam_search import (
    EncodedTests,
    WeightedExamples,
    build_masks,
    run_beam_search,
)
from symml.learners.relational.binding_table_builder import BindingTableBuilder
from symml.learners.relational.clause_builder import build_clause
from symml.learners.relational.deadline import Deadline
from symml.learners.relational.label_augmentation import infer_implied_labels
from symml.learners.relational.learner import RelationalRules
from symml.learners.relational.linear_features import _fit_logistic_weights
from symml.learners.relational.modes import assign_modes
from symml.learners.relational.search_frontier import SearchFrontier
from symml.learners.relational.subgoals import evaluate_subgoal
from symml.logic.parser import parse_program
from symml.logic.program import Observation, Program
from symml.models.clause_coverage import find_first_proving_clause
from tests.learners.relational.concepts import CONCEPTS, generate_task

QUICK_CONCEPTS = [
    *("count", "threshold", "all", "heavier", "same colour", "sister"),
    *("male line", "reaches goal", "overspends"),
]
HARD_CONCEPTS = ["same generation", "next state"]


def fit_learner(background, pos, neg=(), effort=0.2, **parameters):
    return RelationalRules(effort, **parameters).fit(Examples.of(background, pos, neg))


def format_clauses(learner):
    return [str(rule.clause) for rule in learner.rules_[:-1]]


@pytest.mark.parametrize("name", QUICK_CONCEPTS + HARD_CONCEPTS)
def test_learner_recovers_concept(name):
    learner = RelationalRules(effort=1 if name in HARD_CONCEPTS else 0.4).fit(generate_task(name))
    assert learner.score(generate_task(name, seed=1)) >= 0.99
    assert len(format_clauses(learner)) == CONCEPTS[name][1].count(":-")


def test_learner_does_not_overfit_noise():
    learner = RelationalRules(effort=0.3).fit(generate_task("neighbours", noise=0.1))
    assert learner.score(generate_task("neighbours", seed=1)) >= 0.97


@pytest.mark.parametrize("name", ["count", "sister", "overspends", "two steps"])
def test_subgoal_coverage_matches_engine(name):
    examples = generate_task(name)[:150]
    background = BackgroundIndex(examples, Deadline(np.inf))
    rng = random.Random(0)
    assign_modes(background)
    frontier = SearchFrontier(
        BindingTableBuilder(background, background.target_relation.columns), 3e8
    )
    for _ in range(5):
        frontier.expand_best_node()
    tables = [frontier.root_table, *(node.table for node in frontier.nodes)]
    tables_with_tests = [table for table in tables if table.tests]
    for _ in range(25):
        subgoal_indices = []
        for table in rng.choices(tables_with_tests, k=rng.randint(1, 2)):
            bounds = [1, 1, -1]
            if table.counted_variables and table.is_chain:
                bounds += [2, -2]
            tests = tuple({rng.randrange(len(table.tests)) for _ in range(rng.randint(1, 2))})
            subgoal_indices.append(
                frontier.subgoals.add_subgoal(
                    table, tests, rng.choice(bounds), allow_duplicate=True
                )
            )
        [clause] = parse_program(str(build_clause(subgoal_indices, frontier))).statements
        if hasattr(clause, "body"):
            expected = (
                find_first_proving_clause(examples.background, [clause], examples.rows, Limits())
                == 0
            )
            actual = unpack_bits(
                frontier.subgoals.compute_coverage(tuple(subgoal_indices)), len(examples)
            )
            assert (expected == actual).all(), clause


def test_beam_search_counts_match_numpy():
    examples = generate_task("count")
    background = BackgroundIndex(examples, Deadline(np.inf))
    assign_modes(background)
    frontier = SearchFrontier(
        BindingTableBuilder(background, background.target_relation.columns), 3e8
    )
    while len(frontier.nodes) < 4:
        frontier.expand_best_node()
    group = np.random.default_rng(0).integers(3, size=len(examples))
    weighted_examples = WeightedExamples(group == 0, group == 1, (1, 1))
    for table in (node.table for node in frontier.nodes):
        encoded_tests = EncodedTests.from_tests(
            table.test_bitsets, table.tests, len(table.literals)
        )
        conjunctions, _ = run_beam_search(
            encoded_tests,
            build_masks(table, weighted_examples),
            weighted_examples.build_gain_parameters(1),
            10,
            3,
        )
        assert conjunctions
        for item in conjunctions:
            is_covered = evaluate_subgoal(table, item.test_indices, 1)
            assert [item.positive_count, item.negative_count] == [
                (is_covered & (group == k)).sum() for k in (0, 1)
            ]


def test_learner_finds_constant():
    facts = "size(a, small). size(b, big). size(c, small). size(d, big). size(e, huge)."
    learner = fit_learner(facts, ["f(a)", "f(c)"], ["f(b)", "f(d)", "f(e)"])
    assert format_clauses(learner) == ["f(X) :- size(X, small)."]


def test_threshold_is_midpoint_between_classes():
    facts = "".join(f"atom(m{k}, a{k}). charge(a{k}, {k / 100 - 0.195:.3f})." for k in range(80))
    learner = fit_learner(
        facts, [f"f(m{k})" for k in range(40, 80)], [f"f(m{k})" for k in range(40)]
    )
    assert format_clauses(learner)[0].endswith("Charge > 0.2.")


def test_learner_fits_incomplete_positives_without_negatives(caplog):
    examples = generate_task("grandfather")
    positive_indices = np.flatnonzero(examples.labels == "pos")
    learner = RelationalRules(effort=0.3).fit(examples[positive_indices[positive_indices % 4 > 0]])
    assert "closed-world assumption" in caplog.text
    assert learner.score(generate_task("grandfather", seed=1)) == 1


def test_time_limit_returns_best_rules_so_far(caplog):
    examples = generate_task("three ways", noise=0.1)
    learner = RelationalRules(effort=50, time_limit=0.3).fit(examples)
    assert learner.timed_out_ and "time limit" in caplog.text
    assert learner.score(examples) > max(np.mean(examples.labels == c) for c in ("pos", "neg"))


def test_fit_is_deterministic():
    examples = generate_task("three ways", noise=0.1)
    first, second = (str(RelationalRules(effort=0.1).fit(examples)) for _ in range(2))
    assert first == second and ":-" in first


def test_balanced_class_weight_learns_rare_class():
    facts = "".join(f"item(i{k})." for k in range(500))
    facts += "".join(f"risky(i{k})." for k in range(0, 500, 10))
    pos = [f"f(i{k})" for k in range(0, 500, 50)]
    neg = [f"f(i{k})" for k in range(500) if k % 50]
    assert format_clauses(fit_learner(facts, pos, neg)) == []
    assert format_clauses(fit_learner(facts, pos, neg, class_weight="balanced")) == [
        "f(Item) :- risky(Item)."
    ]


def test_learner_uses_background_rules():
    facts = "".join(f"size(i{k}, {k * 7 % 40})." for k in range(40))
    rules = "odd(N) :- N mod 2 =:= 1. blue(X) :- size(X, N), N mod 5 =:= 0."
    positive_indices = [k for k in range(40) if k % 2 and k % 5]
    negatives = [f"f(i{k})" for k in range(40) if k not in positive_indices]
    [clause] = format_clauses(
        fit_learner(facts + rules, [f"f(i{k})" for k in positive_indices], negatives)
    )
    assert "odd(" in clause and "not blue(" in clause


def test_learner_decomposes_lists_with_background_rules():
    rules, rng = "head([H|_], H). tail([_|T], T).", random.Random(0)
    lists = [rng.sample("abcdefghijk", rng.randint(1, 6)) for _ in range(20)]
    pos = [f"has([{', '.join(items)}], {rng.choice(items)})" for items in lists]
    neg = [f"has([{', '.join(items[1:])}], {items[0]})" for items in lists]
    unseen = Examples.of(rules, ["has([1, 2, 3, 4, 5, 6, 7, 8], 8)"], ["has([1, 2], 3)"])
    assert fit_learner(rules, pos, neg, effort=0.3).score(unseen) == 1


def test_recursion_uses_ground_base_case():
    facts = "".join(f"next(n{k}, n{k + 1})." for k in range(30))
    learner = fit_learner(facts, *([f"even(n{k})" for k in range(s, 30, 2)] for s in (0, 1)))
    assert learner.model_.score(Examples.of(facts, ["even(n20)"], ["even(n21)"])) == 1
    assert len(format_clauses(learner)) == 2


def test_learner_respects_modes_and_exclude(examples):
    data, _ = symml.read_data(examples / "ancestor/bk.pl", examples / "ancestor/train.pl")
    assert "parent(+x, -x)" in RelationalRules(effort=0.2).fit(data).modes_
    declared = RelationalRules(0.1, modes=["parent(+person, -person)"]).fit(data)
    assert "Person1" in str(declared) and "male" not in str(declared)
    assert str(declared).count("ancestor(") == len(format_clauses(declared))
    assert "parent" not in str(RelationalRules(0.1, exclude="parent").fit(data))
    for parameters in ({"modes": ["parnet(+a, -a)"]}, {"exclude": ["parnet"]}):
        with pytest.raises(ModelError, match="did you mean parent"):
            RelationalRules(**parameters).fit(data)


def test_learner_solves_michalski_trains(examples, tmp_path):
    trains, y = symml.read_data(examples / "trains.kb")
    RelationalRules(effort=0.2).fit(trains, y).save(tmp_path / "model.kb")
    model = symml.load(tmp_path / "model.kb")
    assert {c.name for c in model.rules_[0].conditions} == {"has_car", "short", "closed"}
    assert model.score(trains, y) == 1


def test_learner_fits_multiclass_observations_with_background(tmp_path):
    rng, lines = random.Random(0), ["warm(red). warm(orange)."]
    for k in range(90):
        colours = rng.choices(["red", "orange", "blue", "green", "grey", "pink"], k=2)
        is_stacked = rng.random() < 0.4
        if is_stacked:
            label = "tower"
        elif {"red", "orange"} & {*colours}:
            label = "hot"
        else:
            label = "plain"
        facts = [f"colour(b{j}, {c})" for j, c in enumerate(colours)]
        if is_stacked:
            facts.append("on(b0, b1)")
        lines.append(f"observation s{k} is {label} {{ {', '.join(facts)} }}.")
    (tmp_path / "scenes.kb").write_text("\n".join(lines))
    X, y = symml.read_data(tmp_path / "scenes.kb")
    RelationalRules(effort=0.3).fit(X, y).save(tmp_path / "model.kb")
    model = symml.load(tmp_path / "model.kb")
    assert (
        model.score(Program(parse_program("\n".join(lines)).statements).find(Observation), y) == 1
    )
    assert "b0" not in str(model) and len(model.rules_) <= 4


def test_learner_fits_table(examples):
    X, y = symml.read_data(examples / "penguins.csv", target="species")
    assert RelationalRules(effort=0.2).fit(X, y).score(X, y) > 0.93


def test_fit_rejects_missing_positives():
    with pytest.raises(DataError, match="no positive"):
        fit_learner("p(a).", [], ["f(b)"])


@pytest.mark.parametrize("name", ["count", "all", "heavier", "male line", "well off"])
def test_exported_theory_matches_swi_prolog(name, find_program, tmp_path):
    swipl, unseen = find_program("swipl"), generate_task(name, seed=1)
    learner = RelationalRules(effort=0.2).fit(generate_task(name))
    (tmp_path / "rules.pl").write_text(symml.export(learner.model_, "prolog"))
    (tmp_path / "bk.pl").write_text("\n".join(sorted(str(unseen.background).splitlines())))
    (tmp_path / "asked.pl").write_text("".join(f"asked({x}).\n" for x in unseen.list_ids()))
    goal = "forall(asked(X), (X -> writeln(pos) ; writeln(neg)))"
    command = [swipl, "-q", "-g", goal, "-t", "halt", "bk.pl", "rules.pl", "asked.pl"]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert output.stdout.split() == learner.predict(unseen).tolist()


def test_saved_theory_predicts_without_numba(examples, tmp_path):
    files = examples / "ancestor/bk.pl", examples / "ancestor/train.pl"
    RelationalRules(effort=0.2).fit(*symml.read_data(*files)).save(tmp_path / "model.kb")
    script = (
        "import symml, sys; m = symml.load(sys.argv[1]);"
        "print(m.score(*m.read_data(sys.argv[2:])), 'numba' in sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", script, tmp_path / "model.kb", *files])
    assert output.split() == [b"1.0", b"False"]


@pytest.mark.parametrize(("base", "first"), [("zero(0).", 0), ("", 1), ("f(0).", 2)])
def test_recursion_uses_smallest_base_case_and_generalizes(base, first):
    def generate_numbers(maximum):
        facts = base + "".join(f" succ({k}, {k + 1})." for k in range(maximum))
        pos, neg = range(first, maximum + 1, 2), range(1 - first % 2, maximum + 1, 2)
        return Examples.of(facts, *([f"f({k})" for k in group[::-1]] for group in (pos, neg)))

    learner = RelationalRules().fit(generate_numbers(20))
    assert format_clauses(learner)[0] == ["f(X) :- zero(X).", "f(1).", "f(0)."][first]
    assert learner.score(generate_numbers(41)) == 1


def test_learner_finds_linear_feature(tmp_path):
    RelationalRules(effort=0.2).fit(generate_task("well off")).save(tmp_path / "model.kb")
    model = symml.load(tmp_path / "model.kb")
    assert len(model.rules_) == 2 and " * " in str(model.rules_[0])
    assert model.score(generate_task("well off", seed=1)) >= 0.99


def test_linear_feature_of_table_columns_round_trips(tmp_path):
    X = np.random.default_rng(0).uniform(0, 10, (600, 3)).round(1)
    y = np.where(X[:, 0] + 2 * X[:, 2] > 15, "high", "low")
    learner = RelationalRules(effort=0.2).fit(X[:300], y[:300])
    learner.save(tmp_path / "model.kb")
    assert " * " in str(learner) and learner.score(X[300:], y[300:]) >= 0.96
    assert (symml.load(tmp_path / "model.kb").predict(X) == learner.predict(X)).all()


def test_logistic_weights_match_scikit_learn():
    linear, rng = pytest.importorskip("sklearn.linear_model"), np.random.default_rng(1)
    X = rng.normal(size=(400, 2)) @ [[1, 0.5], [0, 3]]
    y = 2 * X[:, 0] - X[:, 1] + 2 * rng.normal(size=400) > 1
    expected = linear.LogisticRegression(alpha=1e-6).fit(X, y).coef_[0]
    assert _fit_logistic_weights(X.T, y) == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("seed", range(3))
def test_shuffled_labels_give_no_rules(seed):
    examples = generate_task("threshold", seed)
    shuffled = replace(examples, labels=np.random.default_rng(seed).permutation(examples.labels))
    assert not any(rule.conditions for rule in RelationalRules(effort=0.1).fit(shuffled).rules_)


def test_integer_example_ids_get_no_thresholds():
    facts = "".join(f"item({k})." for k in range(100))
    facts += "".join(f"red({k})." for k in range(100) if (k < 50) != (k % 9 == 0))
    pos, neg = ([f"f({k})" for k in group] for group in (range(50), range(50, 100)))
    assert format_clauses(fit_learner(facts, pos, neg)) == ["f(Item) :- red(Item)."]
    assert "<= 49.5" in str(fit_learner(facts, pos, neg, modes=["f(+number)"]))


@pytest.mark.parametrize(
    ("relation", "expected_properties"),
    [
        (lambda a, b: a < b, ["asymmetric", "total", "transitive"]),
        (lambda a, b: a % 3 == b % 3, ["symmetric", "transitive"]),
        (lambda a, b: abs(a - b) < 6, ["symmetric"]),
        (lambda a, b: (7 * a + b * b) % 5 < 2, []),
    ],
)
def test_infer_implied_labels_returns_only_true_labels(relation, expected_properties):
    pairs = random.Random(0).sample(list(permutations(range(20), 2)), 220)
    labels, properties = infer_implied_labels({pair: int(relation(*pair)) for pair in pairs})
    assert properties == expected_properties and bool(labels) == bool(expected_properties)
    assert all(label == relation(*pair) and pair not in pairs for pair, label in labels.items())


def test_learner_uses_implied_examples_but_counts_only_given_ones(caplog):
    rng = random.Random(0)
    traits = [[rng.random() < 0.5 for _ in range(4)] for _ in range(20)]
    scores = [np.dot(item, [4, 3, 2, 1]) + rng.random() for item in traits]
    facts = "".join(f"t{j}(p{k})." for k in range(20) for j in range(4) if traits[k][j])
    pairs = rng.sample(list(permutations(range(20), 2)), 150)
    pos = [f"beats(p{a}, p{b})" for a, b in pairs if scores[a] > scores[b]]
    neg = [f"beats(p{a}, p{b})" for a, b in pairs if scores[a] < scores[b]]
    learner = fit_learner(facts, pos, neg)
    assert "beats is always asymmetric" in caplog.text
    assert sum(n for rule in learner.rules_ for _, n in rule.counts) == 150


def test_overlapping_letter_codes_get_separate_types():
    facts = [
        f"element(d{i}, {'chnopsfk'[i % 8]}). result(d{i}, {'pn'[i % 2]})." for i in range(200)
    ]
    background = " ".join(facts)
    learner = fit_learner(background, ["f(d0)"], ["f(d1)"], effort=0.05)
    assert {"element(+d, #element)", "result(+d, #result)"} <= set(learner.modes_)


def test_dates_are_compared_with_thresholds_and_with_one_another():
    def generate_customers(seed):
        rng, first = np.random.default_rng(seed), np.datetime64("2023-01-01")
        joined, due = rng.integers(500, size=(2, 300))
        paid = due + rng.integers(-20, 6, 300)
        facts = [
            f"joined(c{i}, '{first + j}'). billed(c{i}, '{first + d}', '{first + p}')."
            for i, (j, d, p) in enumerate(zip(joined, due, paid, strict=True))
        ]
        has_left = (paid > due) | (joined > 400)
        atoms_by_class = (
            [f"left(c{i})" for i in np.flatnonzero(group)] for group in (has_left, ~has_left)
        )
        return Examples.of(
            " ".join([*facts, "sent(c0, '2023-01-01 10:00:00+01:00')."]), *atoms_by_class
        )

    learner = RelationalRules(effort=0.2).fit(generate_customers(0))
    assert learner.score(generate_customers(1)) >= 0.99
    assert sorted(len(rule.conditions) for rule in learner.rules_[:-1]) == [2, 2]
    assert any("> '2024-02-0" in clause for clause in format_clauses(learner))
