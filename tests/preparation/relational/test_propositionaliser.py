import random

import numpy as np
import pytest

import symml
from symml.data.objects import infer_roles
from symml.errors import DataError
from symml.logic.parser import parse_program
from symml.logic.program import Observation, Program
from symml.preparation.relational.mining import frequent_patterns
from symml.preparation.relational.propositionaliser import Propositionaliser


def parse_observations(text):
    return parse_program(text).find(Observation)


def make_trains(count, seed=0, min_car_count=1):
    """Eastbound trains have a short car with a triangle in it."""
    rng, texts = random.Random(seed), []
    for i in range(count):
        facts, is_eastbound = [f"speed = {rng.randint(1, 90)}", f"line = {rng.choice('ab')}"], False
        for car in range(rng.randint(min_car_count, 4)):
            size, shape = rng.choice(["short", "long"]), rng.choice(["triangle", "circle"])
            facts += [f"has_car(this, c{car})", f"{size}(c{car})", f"has_load(c{car}, l{car})"]
            facts += [f"shape(l{car}, {shape})", f"weight(c{car}, {rng.random():.1f})"]
            is_eastbound |= (size, shape) == ("short", "triangle")
        label = "east" if is_eastbound else "west"
        texts.append(f"observation t{i} is {label} {{ {', '.join(facts)} }}.")
    return parse_observations("\n".join(texts))


def make_scenes(count, seed=0):
    """No fact names the observation, and the objects are numbers."""
    rng, texts = random.Random(seed), []
    for i in range(count):
        facts = [f"{rng.choice(['red', 'blue'])}({k})" for k in range(rng.randint(2, 4))]
        facts += [f"on({k}, {rng.randrange(len(facts))})" for k in range(2)]
        texts.append(f"observation s{i} {{ {', '.join(facts)} }}.")
    return parse_observations("\n".join(texts))


def make_social_networks(count, seed=0):
    """The observation is one of the objects, and has several values of an attribute."""
    rng, texts = random.Random(seed), []
    people = ["this", "ann", "bob", "cy"]
    for i in range(count):
        facts = [f"knows({rng.choice(people)}, {rng.choice(people)})" for _ in range(4)]
        facts += [f"buys(this, {rng.choice(['tea', 'jam', 'oil'])})" for _ in range(2)]
        facts += [f"paid(this, {rng.choice('ab')}, {rng.random():.2f})" for _ in range(2)]
        texts.append(f"observation p{i} {{ {', '.join(facts)} }}.")
    return parse_observations("\n".join(texts))


def test_infer_roles_separates_objects_values_and_numbers():
    roles = infer_roles(make_trains(20))
    assert roles["has_car", 2] == ("this", "object")
    assert roles["shape", 2] == ("object", "value")
    assert roles["weight", 2] == ("object", "number")
    assert infer_roles(make_scenes(20))["on", 2] == ("object", "object")


@pytest.mark.parametrize(
    ("make_observations", "engine"),
    [
        (make_trains, "forward"),
        (make_trains, "backward"),
        (make_scenes, None),
        (make_social_networks, "forward"),
    ],
)
def test_transform_matches_engine_on_column_clauses(make_observations, engine):
    transformer = Propositionaliser(max_length=3).fit(make_observations(30))
    new_observations = [*make_observations(8, seed=1), *parse_observations("observation bare { }.")]
    table = transformer.transform(new_observations)
    kb = symml.KnowledgeBase.parse(str(Program(tuple(transformer.build_clauses()))))
    assert len(transformer.columns_) > 5
    for name in list(transformer.columns_)[:: len(transformer.columns_) // 25 + 1]:
        answers = kb.query_each(f"{name}(this, V)", new_observations, engine)
        expected = [rows[0][0] if rows else np.nan for rows in answers]
        np.testing.assert_array_equal(table.values[:, table.get_column_index(name)], expected, name)


@pytest.mark.parametrize("make_observations", [make_trains, make_scenes, make_social_networks])
def test_pattern_support_matches_engine(make_observations):
    data, kb = make_observations(20), symml.KnowledgeBase()
    patterns = frequent_patterns(data, min_count=4, max_length=3)
    for pattern in patterns[:: len(patterns) // 15 + 1]:
        answers = kb.query_each(str(pattern).replace("This", "this"), data)
        assert sum(map(bool, answers)) == pattern.support >= 4


def test_frequent_patterns_finds_shared_variables():
    data = make_trains(60)
    is_eastbound = [observation.label == "east" for observation in data]
    pattern_texts = {
        str(p) for p in frequent_patterns(data, 5) if (p.counts > 0).tolist() == is_eastbound
    }
    assert any("short(A)" in text and "shape(B, triangle)" in text for text in pattern_texts)


def test_transform_rejects_symbol_in_numeric_argument():
    transformer = Propositionaliser().fit(make_trains(20))
    with pytest.raises(DataError, match="weight needs a finite number, but t has heavy"):
        transformer.transform(
            parse_observations("observation t { has_car(this, c), weight(c, heavy) }.")
        )
