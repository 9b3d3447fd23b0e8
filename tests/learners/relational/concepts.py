"""Synthetic tasks: random facts, a target concept, and labels computed by the engine.

Each `generate_` function returns the facts and the argument tuples of the examples.
"""

import random
from itertools import product

from symml.data.relational.examples import Examples
from symml.engine.knowledge_base import KnowledgeBase
from symml.logic.clauses import Atom


def generate_trains(rng, count=300):
    facts = []
    for t in range(count):
        facts.append(f"train(t{t}).")
        for k in range(rng.randint(1, 5)):
            car = f"c{t}_{k}"
            facts += [f"has_car(t{t}, {car}).", f"weight({car}, {rng.randint(0, 9999) / 100})."]
            facts += [f"colour({car}, {rng.choice(['red', 'green', 'blue', 'grey'])})."]
            facts += [f"{p}({car})." for p in ("short", "closed", "double") if rng.random() < 0.5]
            if k > 0:
                facts.append(f"behind({car}, c{t}_{k - 1}).")
            for j in range(rng.randint(0, 2)):
                shape = rng.choice(["circle", "square", "triangle"])
                facts += [f"has_load({car}, l{t}_{k}_{j}).", f"{shape}(l{t}_{k}_{j})."]
    return facts, [(f"t{t}",) for t in range(count)]


def generate_family(rng, count=70):
    facts = [f"{rng.choice(['male', 'female'])}(p{k})." for k in range(count)]
    facts += [f"age(p{k}, {rng.randint(1, 90)})." for k in range(count)]
    for k in range(8, count):
        facts += [f"parent(p{j}, p{k})." for j in rng.sample(range(max(0, k - 25), k - 4), 2)]
    return facts, list(product([f"p{k}" for k in range(count)], repeat=2))


def generate_lineage(rng, count=70):
    """Parents are given only as mothers and fathers."""
    facts = []
    for k in range(10, count):
        for parity, name in enumerate(["mother", "father"]):
            candidates = [j for j in range(max(0, k - 25), k - 4) if j % 2 == parity]
            facts.append(f"{name}(p{rng.choice(candidates)}, p{k}).")
    return facts, list(product([f"p{k}" for k in range(count)], repeat=2))


def generate_products(rng, count=1500):
    """Each product has six attributes of four values, and two parts."""
    facts = []
    for k in range(count):
        facts += [f"{name}(i{k}, {name}{rng.randrange(4)})." for name in "abcdeg"]
        for part in (f"u{k}", f"v{k}"):
            facts += [f"part(i{k}, {part}).", f"made_of({part}, m{rng.randrange(6)})."]
            facts.append(f"grade({part}, q{rng.randrange(4)}).")
    return facts, [(f"i{k}",) for k in range(count)]


def generate_network(rng, count=60):
    """Stations are linked by three kinds of transport."""
    facts = [f"open(s{k})." for k in range(count) if rng.random() < 0.6]
    for name in ("road", "rail", "ferry"):
        facts += [f"{name}(s{rng.randrange(count)}, s{rng.randrange(count)})." for _ in range(26)]
    return facts, list(product([f"s{k}" for k in range(count)], repeat=2))


def draw_rules(seed, rule_count=12):
    """Return rules about products, each with three conditions or with two and one on a part."""
    rng, rules = random.Random(seed), []
    for _ in range(rule_count):
        conditions = [f"{name}(I, {name}{rng.randrange(4)})" for name in rng.sample("abcdeg", 3)]
        if rng.random() < 0.4:
            material, grade = rng.randrange(6), rng.randrange(4)
            conditions[1:] = [f"part(I, P), made_of(P, m{material}), grade(P, q{grade})"]
        rules.append(f"f(I) :- {', '.join(conditions)}.")
    return " ".join(rules)


def draw_train_rules(seed, rule_count=12):
    """Return rules about one car, about a car and its load, or about two adjacent cars."""
    rng, rules = random.Random(seed), []
    for _ in range(rule_count):
        flags = [f"{name}(A)" for name in rng.sample(["short", "closed", "double"], 2)]
        colours = rng.choices(["red", "green", "blue", "grey"], k=2)
        load = f"has_load(A, L), {rng.choice(['circle', 'square', 'triangle'])}(L)"
        detail = rng.choice([load, f"behind(A, B), colour(B, {colours[1]})"])
        rules.append(
            f"f(T) :- has_car(T, A), colour(A, {colours[0]}), {', '.join(flags)}, {detail}."
        )
    return " ".join(rules)


def generate_graph(rng, count=60):
    """The nodes are integers, which the learner must treat as identifiers."""
    facts = [
        f"edge({rng.randrange(count)}, {rng.randrange(count)})." for _ in range(count + count // 4)
    ]
    facts += [f"colour({k}, {rng.choice(['red', 'green', 'blue'])})." for k in range(count)]
    facts += [f"goal({k})." for k in rng.sample(range(count), count // 15)]
    return facts, list(product(range(count), repeat=2))


def generate_nodes(rng):
    return generate_graph(rng, 300)[0], [(k,) for k in range(300)]


def generate_accounts(rng, count=400):
    facts = [f"region(r{k}, {rng.choice(['north', 'south', 'west'])})." for k in range(30)]
    for k in range(count):
        facts += [f"income(a{k}, {rng.randint(100, 999)}).", f"lives(a{k}, r{rng.randrange(30)})."]
        facts.append(f"spending(a{k}, {rng.uniform(100, 999):.2f}).")
        for j in range(rng.randint(0, 6)):
            kind = rng.choice(["cash", "card", "wire"])
            facts.append(f"payment(a{k}, x{k}_{j}, {kind}, {rng.randint(1, 500)}).")
    return facts, [(f"a{k}",) for k in range(count)]


def generate_game(rng, count=120):
    """Each game state has three lamps, a step counter and a move."""
    facts = [f"succ(n{k}, n{k + 1})." for k in range(1, 7)]
    steps = [f"n{k}" for k in range(1, 8)]
    for s in range(count):
        facts += [f"true(s{s}, {lamp})." for lamp in "pqr" if rng.random() < 0.5]
        facts += [f"true(s{s}, {rng.choice(steps)}).", f"does(s{s}, {rng.choice('abc')})."]
    return facts, list(product([f"s{s}" for s in range(count)], [*"pqr", *steps]))


CONCEPTS = {
    "two cars": (
        generate_trains,
        "f(T) :- has_car(T, A), short(A), closed(A), has_car(T, B), colour(B, red).",
    ),
    "neighbours": (
        generate_trains,
        "f(T) :- has_car(T, A), behind(A, B), colour(A, red), closed(B).",
    ),
    "load": (
        generate_trains,
        "f(T) :- has_car(T, A), short(A), has_load(A, L), circle(L), has_load(A, M), square(M).",
    ),
    "count": (generate_trains, "f(T) :- train(T), N = count { C : has_car(T, C) }, N >= 3."),
    "count of some": (
        generate_trains,
        "f(T) :- train(T), N = count { C : has_car(T, C), short(C), closed(C) }, N >= 2.",
    ),
    "threshold": (generate_trains, "f(T) :- has_car(T, A), closed(A), weight(A, W), W > 71.3."),
    "interval": (generate_trains, "f(T) :- has_car(T, A), weight(A, W), W > 40, W <= 62."),
    "all": (generate_trains, "f(T) :- train(T), not (has_car(T, C), not short(C))."),
    "none": (
        generate_trains,
        "f(T) :- has_car(T, A), double(A), not (has_car(T, C), colour(C, red), closed(C)).",
    ),
    "heavier": (
        generate_trains,
        "f(T) :- has_car(T, A), behind(A, B), weight(A, V), weight(B, W), V > W, short(A).",
    ),
    "same colour": (
        generate_trains,
        "f(T) :- has_car(T, A), has_car(T, B), A != B, colour(A, C), colour(B, C).",
    ),
    "three ways": (
        generate_trains,
        """f(T) :- has_car(T, A), colour(A, red), short(A), double(A).
        f(T) :- has_car(T, A), colour(A, blue), has_load(A, L), circle(L).
        f(T) :- has_car(T, A), behind(A, B), colour(A, grey), colour(B, grey).""",
    ),
    "grandfather": (generate_family, "f(A, B) :- parent(A, C), parent(C, B), male(A)."),
    "sister": (generate_family, "f(A, B) :- parent(C, A), parent(C, B), female(A), A != B."),
    "uncle": (
        generate_family,
        "f(A, B) :- parent(C, B), parent(D, C), parent(D, A), male(A), A != C.",
    ),
    "cousin": (
        generate_family,
        "f(A, B) :- parent(C, A), parent(D, B), parent(E, C), parent(E, D).",
    ),
    "older sibling": (
        generate_family,
        "f(A, B) :- parent(C, A), parent(C, B), age(A, X), age(B, Y), X > Y.",
    ),
    "ancestor": (generate_family, "f(A, B) :- parent(A, B). f(A, B) :- parent(A, C), f(C, B)."),
    "male line": (
        generate_family,
        "f(A, B) :- parent(A, B), male(A). f(A, B) :- parent(A, C), male(A), f(C, B).",
    ),
    "same generation": (
        generate_family,
        """f(A, B) :- parent(C, A), parent(C, B), female(C).
        f(A, B) :- parent(C, A), female(C), parent(D, B), female(D), f(C, D).""",
    ),
    "next state": (
        generate_game,
        """f(S, p) :- does(S, a), not true(S, p). f(S, p) :- does(S, b), true(S, q).
        f(S, q) :- does(S, b), true(S, p). f(S, q) :- does(S, c), true(S, r).
        f(S, r) :- does(S, c), true(S, q). f(S, Y) :- true(S, X), succ(X, Y).""",
    ),
    "grandparent": (
        generate_lineage,
        """parent(A, B) :- mother(A, B). parent(A, B) :- father(A, B).
        f(A, B) :- parent(A, C), parent(C, B).""",
    ),
    "great-grandparent": (
        generate_lineage,
        """parent(A, B) :- mother(A, B). parent(A, B) :- father(A, B).
        f(A, B) :- parent(A, C), parent(C, D), parent(D, B).""",
    ),
    "forebear": (
        generate_lineage,
        """f(A, B) :- mother(A, B). f(A, B) :- father(A, B).
        f(A, B) :- mother(A, C), f(C, B). f(A, B) :- father(A, C), f(C, B).""",
    ),
    "dozen rules": (generate_products, draw_rules(0)),
    "dozen train rules": (lambda rng: generate_trains(rng, 1500), draw_train_rules(0)),
    "any route": (
        generate_network,
        """f(A, B) :- road(A, B). f(A, B) :- road(A, C), f(C, B).
        f(A, B) :- rail(A, C), f(C, B). f(A, B) :- ferry(A, C), f(C, B).""",
    ),
    "open route": (
        generate_network,
        """f(A, B) :- road(A, B). f(A, B) :- rail(A, B). f(A, B) :- road(A, C), f(C, B).
        f(A, B) :- rail(A, C), open(C), f(C, B). f(A, B) :- f(A, C), ferry(C, B).""",
    ),
    "mirrored route": (
        generate_network,
        """f(A, B) :- ferry(A, B). f(A, B) :- road(A, C), f(C, D), road(D, B).
        f(A, B) :- rail(A, C), f(C, D), rail(D, B). f(A, B) :- f(B, A), open(A).""",
    ),
    "path": (generate_graph, "f(A, B) :- edge(A, B). f(A, B) :- edge(A, C), f(C, B)."),
    "red path": (
        generate_graph,
        "f(A, B) :- edge(A, B). f(A, B) :- edge(A, C), not colour(C, red), f(C, B).",
    ),
    "reaches goal": (generate_nodes, "f(A) :- goal(A). f(A) :- edge(A, B), f(B)."),
    "two steps": (generate_nodes, "f(A) :- edge(A, B), edge(B, C), colour(C, red)."),
    "overspends": (generate_accounts, "f(A) :- income(A, X), spending(A, Y), Y > X."),
    "well off": (generate_accounts, "f(A) :- income(A, X), spending(A, Y), 2 * X - Y > 500."),
    "large wire": (
        generate_accounts,
        "f(A) :- payment(A, _, wire, X), X > 300, lives(A, R), not region(R, west).",
    ),
}


def generate_task(name, seed=0, noise=0.0):
    """Return examples of the concept `name` on new facts, with a `noise` fraction mislabelled."""
    rng = random.Random(seed)
    generate_facts, concept = CONCEPTS[name]
    facts, rows = generate_facts(rng)
    background = KnowledgeBase.parse("\n".join(facts))
    goal = "f(A, B)" if len(rows[0]) == 2 else "f(A)"
    true_rows = set(KnowledgeBase.parse("\n".join([*facts, concept])).query(goal).rows())
    pos, neg = [], []
    for row in rows:
        is_flipped = rng.random() < noise
        is_positive = (row in true_rows) != is_flipped
        (pos if is_positive else neg).append(Atom("f", row))
    return Examples.of(background, pos, neg)
