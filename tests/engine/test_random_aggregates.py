"""Seeded random programs with functions, grouping, table modes and recursive aggregates.

Every engine must agree with the others, and with SWI-Prolog on the exported program.
"""

import json
import os
import random
import subprocess
from functools import cache

import networkx
import pytest

import symml
from symml import KnowledgeBase, Limits
from symml.engine import function_calls
from symml.engine.forward import batches, best_values, joins, semi_naive
from symml.engine.query_executor import QueryExecutor
from symml.errors import QueryError

SEEDS = range(int(os.environ.get("SYMML_SEEDS", 8)))
NODE_COUNT = 7
STEPS = [
    "V is U + {k}",
    "V is round(U / 8, 1) * 10",
    "D is '2024-02-20' + U, date_parts(D, _, _, V)",
    "add_months('2024-01-31', U, D), V is D - '2024-01-01'",
    "D is '2000-03-01' + U * 200, years_between('2000-02-29', D, V)",
    "atom_concat(n, U, T), atom_length(T, V)",
    "atomic_list_concat([{k}, U], '-', T), sub_atom(T, _, 1, 0, S), atom_number(S, V)",
    "atom_concat(x, U, T), re_match('[1-{k}]$', T), V = U",
]
AGGREGATES = ["count", "sum", "min", "max", "argmin", "argmax", "list"]


def generate_aggregate(rng, goals):
    """Return goals that bind V to an aggregate of the pairs (W, Y) in `goals`."""
    function = rng.choice(AGGREGATES)
    aggregate = f"{function} {{ W, Y : {goals} }}"
    if function == "list":
        return [f"L = {aggregate}", "length(L, V)"]
    return [f"V = {aggregate}"]


def generate_rules(rng, name, inputs):
    """Return random clauses for `name`, a relation from a node to an integer."""
    first, second = rng.choice(inputs), rng.choice(inputs)
    guard = rng.choice([[], ["node(X)"], ["edge(X, _, _)"]])
    mode = rng.choice(["min", "max"])
    match rng.randrange(5):
        case 0:
            bodies = [[f"{first}(X, U)", rng.choice(STEPS).format(k=rng.randint(1, 9))]]
        case 1:
            bodies = [[*guard, *generate_aggregate(rng, f"edge(X, Y, _), {first}(Y, W)")]]
        case 2:
            goals = f"edge(X, Y, K), X < Y, {name}(Y, U), W is U mod 7 + K"
            bodies = [[f"{first}(X, V)", "X > 3"], [*guard, *generate_aggregate(rng, goals)]]
        case 3:
            bodies = [[f"{first}(X, V)", rng.choice(["", "not "]) + f"{second}(X, _)"]]
        case _:
            update = rng.choice([f"U {'+' if mode == 'min' else '-'} K", "min(U, K)", "max(U, K)"])
            bodies = [[f"{first}(X, V)"], [f"{name}(Y, U)", "edge(Y, X, K)", f"V is {update}"]]
            clauses = (f"{name}(X, V) :- {', '.join(body)}." for body in bodies)
            return [f":- table {name}(_, {mode}).", *clauses]
    return [f"{name}(X, V) :- {', '.join(body)}." for body in bodies]


@cache
def generate_program(seed):
    """Return the text of a program, and goals whose only variables are X and V."""
    rng = random.Random(seed)
    lines = [f"node({i}). base({i}, {rng.randrange(20)})." for i in range(NODE_COUNT)]
    for _ in range(11):
        source, target = rng.randrange(1, NODE_COUNT), rng.randrange(NODE_COUNT)
        lines.append(f"edge({source}, {target}, {rng.randrange(1, 9)}).")
    names = ["base"]
    for index in range(7):
        lines += generate_rules(rng, f"p{index}", names[-3:])
        names.append(f"p{index}")
    patterns = ["{}(X, V)", "{}(0, V), X = 0", "{}(2, V), X = 2", "node(X), {}(X, V)"]
    return "\n".join(lines), [pattern.format(name) for name in names[1:] for pattern in patterns]


def disable_backward_attempt(monkeypatch):
    monkeypatch.setattr(QueryExecutor, "run_with_step_limit", lambda *_: None)


def solve_goals(seed, engine):
    text, goals = generate_program(seed)
    kb = KnowledgeBase.parse(text)
    return {goal: {(row["X"], row["V"]) for row in kb.query(goal, engine)} for goal in goals}


@pytest.mark.parametrize("seed", SEEDS)
def test_engines_agree(seed, monkeypatch):
    expected = solve_goals(seed, "backward")
    assert solve_goals(seed, "forward") == expected, generate_program(seed)[0]
    disable_backward_attempt(monkeypatch)
    monkeypatch.setattr(function_calls, "MIN_VECTORIZED_ROWS", 2)
    monkeypatch.setattr(best_values, "MIN_SPLIT_FACTS", 2)
    monkeypatch.setattr(semi_naive, "MIN_SMALL_ROUNDS", seed % 2 - 1)
    monkeypatch.setattr(batches, "BATCH_SIZE", 3)
    monkeypatch.setattr(joins, "BATCH_SIZE", 3)
    assert solve_goals(seed, None) == expected, generate_program(seed)[0]


@pytest.mark.parametrize("seed", SEEDS)
def test_proofs_use_only_stated_facts(seed, monkeypatch):
    if seed % 2:  # proofs then follow the rounds of forward chaining
        disable_backward_attempt(monkeypatch)
    text, goals = generate_program(seed)
    kb = KnowledgeBase.parse(text)
    for goal in goals[2::4]:
        explanation = kb.why(goal)
        assert explanation.holds == bool(kb.query(goal))
        assert all(f"{step.subject}." in text for step in explanation.steps if step.kind == "fact")


@pytest.mark.parametrize("seed", SEEDS)
def test_swi_prolog_agrees(seed, find_program, tmp_path):
    text, goals = generate_program(seed)
    program = tmp_path / "program.pl"
    program.write_text(symml.export(KnowledgeBase.parse(text), "prolog"), "utf-8")
    reports = ", ".join(f"\\+ \\+ (findall([X, V], ({goal}), R), print(R), nl)" for goal in goals)
    command = [find_program("swipl"), "-f", "none", "-q", "-g", reports, "-t", "halt", program]
    lines = subprocess.check_output(command, encoding="utf-8").splitlines()
    actual = {
        goal: set(map(tuple, json.loads(line))) for goal, line in zip(goals, lines, strict=True)
    }
    assert actual == solve_goals(seed, None), text


@pytest.mark.parametrize("engine", [None, "forward", "backward"])
@pytest.mark.parametrize(
    "step",
    [
        "path(X, Y, U), edge(Y, Z, W)",
        "edge(X, Y, W), path(Y, Z, U)",
        "path(X, Y, U), path(Y, Z, W)",
    ],
)
def test_shortest_paths_equal_dijkstra(step, engine, monkeypatch):
    disable_backward_attempt(monkeypatch)
    monkeypatch.setattr(best_values, "MIN_SPLIT_FACTS", 2)
    monkeypatch.setattr(semi_naive, "MIN_SMALL_ROUNDS", 0)
    monkeypatch.setattr(semi_naive, "MAX_SMALL_DELTA", 6)
    monkeypatch.setattr(semi_naive, "MAX_TUPLE_DELTA", 8)
    rng = random.Random(0)
    edges = [(rng.randrange(25), rng.randrange(25), rng.randrange(1, 40) / 4) for _ in range(80)]
    kb = KnowledgeBase.parse(f""":- table path(_, _, min).
        path(X, Z, D) :- edge(X, Z, D) ; {step}, D is U + W.""")
    for added_edges in (edges[:70], edges):
        kb.add_facts("edge", added_edges)
        graph = networkx.MultiDiGraph([(a, b, {"weight": weight}) for a, b, weight in added_edges])
        lengths = networkx.single_source_dijkstra_path_length(graph, 0)
        assert kb.query("path(0, Y, D), Y != 0", engine).rows() == sorted(lengths.items())[1:]


@pytest.mark.parametrize("function", ["min", "max"])
def test_paths_in_a_narrow_graph_derive_few_superseded_facts(function):
    rng = random.Random(0)
    edges = [(a, a + step, rng.randrange(1, 100)) for a in range(500) for step in (1, 2, 3)]
    rules = f":- table d(_, {function}). d(0, 0). d(Z, D) :- d(Y, C), e(Y, Z, W), D is C + W."
    kb = KnowledgeBase.parse(rules, limits=symml.Limits(facts=500_000))
    kb.add_facts("e", edges)
    expected, select_best = {0: 0}, {"min": min, "max": max}[function]
    for source, target, weight in edges:
        length = expected[source] + weight
        expected[target] = select_best(length, expected.get(target, length))
    assert kb.query("d(Y, D)", "forward").rows() == sorted(expected.items())


@pytest.mark.parametrize("engine", ["forward", "backward"])
def test_cycle_is_reported_until_it_is_retracted(engine):
    kb = KnowledgeBase.parse(
        "size(P, N) :- part(P), M = sum { K, S : uses(P, S), size(S, K) }, N is M + 1."
    )
    kb.add_facts("part", range(40))
    kb.add_facts("uses", [(i, (i + 1) % 40) for i in range(40)])
    with pytest.raises(QueryError, match=r"size\(\d+, _\) -> .* -> 29 more -> size"):
        kb.query("size(0, N)", engine)
    kb.retract("uses(39, 0).")
    assert kb.query("size(0, N)", engine).rows() == [(40,)]


@pytest.mark.parametrize("attempts_backward", [True, False])
def test_cycle_fails_only_the_keys_that_reach_it(attempts_backward, monkeypatch):
    if not attempts_backward:
        disable_backward_attempt(monkeypatch)
    kb = KnowledgeBase.parse("""
        size(P, N) :- part(P), M = sum { K, S : uses(P, S), size(S, K) }, N is M + 1.
        uses(0, 1). uses(1, 2). uses(3, 4). uses(4, 5). uses(5, 4). uses(5, 2). uses(6, 6).
        selected(0). selected(2).""")
    kb.add_facts("part", range(7))
    assert kb.query("size(0, N)").rows() == [(3,)]
    assert kb.query("selected(P), size(P, N)").rows() == [(0, 3), (2, 1)]
    assert kb.prepare("size(P, N)", "P").batch([1, 2]).rows() == [(1, 2), (2, 1)]
    assert kb.why("size(0, 3)").depth > 3
    for goal, cycle_key in [("size(3, N)", "[45]"), ("size(6, N)", "6"), ("size(P, 1)", "[456]")]:
        with pytest.raises(QueryError, match=rf"aggregate: size\({cycle_key}, _\) ->"):
            kb.query(goal)


def test_caller_sees_a_rule_that_is_added_to_an_inlined_predicate():
    kb = KnowledgeBase.parse("""p(a). v(a, 1).
        total(P, T) :- T = sum { X : v(P, X) }.
        report(T) :- p(P), total(P, T).""")
    assert kb.query("report(T)", "forward").rows() == [(1,)]
    kb.add("total(P, T) :- v(P, X), T is X + 1.")
    assert kb.query("report(T)", "forward").rows() == [(1,), (2,)]


def test_aggregate_over_paths_from_one_source_does_not_derive_all_pairs(monkeypatch):
    disable_backward_attempt(monkeypatch)
    rules = """:- table path(_, _, min).
        path(X, Z, D) :- edge(X, Z), D = 1 ; path(X, Y, U), edge(Y, Z), D is U + 1.
        radius(X, R) :- R = max { D : path(X, _, D) }."""
    kb = KnowledgeBase.parse(rules, Limits(facts=5000))
    kb.add_facts("edge", [(i, (i + 1) % 100) for i in range(100)])
    assert kb.query("radius(7, R)").rows() == [(100,)]
