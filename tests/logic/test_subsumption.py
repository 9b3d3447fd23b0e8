import random
from itertools import product

import pytest

from symml.errors import LimitError, ModelError
from symml.logic.clauses import Atom, Clause
from symml.logic.parser import parse_program
from symml.logic.subsumption import lgg, reduce, substitution, subsumes
from symml.logic.terms import Var, iter_variables
from symml.logic.unification import substitute

TERMS = [Var("X"), Var("Y"), Var("Z"), Var("W"), "a", 1]


def parse_clauses(text):
    return parse_program(text).statements


def make_random_clause(rng):
    body = [
        Atom(name, tuple(rng.choices(TERMS, k=arity)))
        for name, arity in rng.choices([("e", 2), ("e", 2), ("f", 1)], k=rng.randint(1, 5))
    ]
    return Clause(Atom("p", (rng.choice(TERMS[::4]),)), tuple(body))


def check_subsumption_naively(general, specific):
    variables = list(
        {
            variable
            for atom in (general.head, *general.body)
            for variable in iter_variables(*atom.args)
        }
    )
    terms = {term for atom in (specific.head, *specific.body) for term in atom.args}
    images = (
        substitute(general, dict(zip(variables, values, strict=True)), once=True)
        for values in product(terms, repeat=len(variables))
    )
    return any(
        image.head == specific.head and set(image.body) <= set(specific.body) for image in images
    )


def test_substitution_matches_brute_force():
    rng, outcomes = random.Random(0), set()
    for _ in range(200):
        first, second = make_random_clause(rng), make_random_clause(rng)
        result = substitution(first, second)
        outcomes.add(result is not None)
        assert (result is not None) == check_subsumption_naively(first, second)
        assert result is None or set(substitute(first, result, once=True).body) <= set(second.body)
    assert outcomes == {True, False}


def test_reduce_returns_equivalent_minimal_clause():
    rng = random.Random(1)
    for _ in range(300):
        clause = make_random_clause(rng)
        reduced = reduce(clause)
        assert subsumes(reduced, clause) and subsumes(clause, reduced)
        for removed in reduced.body:
            rest = tuple(literal for literal in reduced.body if literal != removed)
            assert not subsumes(reduced, Clause(reduced.head, rest))


def test_lgg_is_subsumed_by_every_common_generalisation():
    rng = random.Random(2)
    for _ in range(300):
        first, second, third = (make_random_clause(rng) for _ in range(3))
        generalization = lgg(first, second)
        assert subsumes(generalization, first) and subsumes(generalization, second)
        assert subsumes(third, generalization) == (
            subsumes(third, first) and subsumes(third, second)
        )


def test_lgg_keeps_shared_structure():
    result = lgg(*parse_clauses("m(1, [1, 2]) :- n(f(1)). m(3, [3]) :- n(f(3))."))
    assert str(result).replace(" | ", "|") == "m(A, [A|B]) :- n(f(A))."


def make_clique(size):
    nodes = [Var(f"V{i}") for i in range(size)]
    return Clause(Atom("p"), tuple(Atom("e", (a, b)) for a in nodes for b in nodes if a != b))


def test_searches_stop_at_their_limits():
    with pytest.raises(LimitError, match="steps"):
        subsumes(make_clique(12), make_clique(11), steps=200_000)
    assert reduce(make_clique(10), steps=100_000) == make_clique(10)
    with pytest.raises(LimitError, match="literals"):
        lgg(make_clique(12), make_clique(11))


def test_lgg_rejects_different_heads_and_negation():
    for text in ("p(a) :- q. r(a) :- q.", "p(a) :- not q. p(b) :- q."):
        with pytest.raises(ModelError):
            lgg(*parse_clauses(text))
