"""Prolog's file syntax, its built-ins that symml lacks, and goals whose order must not matter."""

import itertools

import pytest

import symml
from symml import KnowledgeBase
from symml.errors import LanguageError, QueryError
from symml.logic.parser import is_complete, parse_observation, parse_term
from symml.review.verification.runners import run_in_prolog

ENGINES = [None, "forward", "backward"]


def test_end_of_file_stops_reading_and_the_rest_is_saved_as_comments():
    kb = KnowledgeBase.parse("p(1). % one\nend_of_file.\np(2).\nnot 'valid (\n")
    kb.add("p(3). 'end_of_file'. p(4).")
    assert "% not 'valid (" in str(kb)
    assert KnowledgeBase.parse(str(kb)).query("p(X), end_of_file").rows() == [(1,), (3,), (4,)]


def test_encoding_directive_is_kept_or_refused():
    assert str(KnowledgeBase.parse(":- encoding(utf8).\np(é).")) == ":- encoding(utf8).\np(é).\n"
    assert KnowledgeBase.parse(":- encoding(iso_latin_1). p(e).").query("p(e)")
    with pytest.raises(LanguageError, match="encoding iso_latin_1"):
        KnowledgeBase.parse(":- encoding(iso_latin_1). p(é).")


def test_character_code_is_not_a_quote_or_a_comment():
    kb = KnowledgeBase.parse("p(0'%, 0'a, % it's\n 0''').")
    assert str(kb) == "% it's\np(37, 97, 39).\n"
    assert not is_complete("p(0'a,") and is_complete("p(0'()")


def test_formula_negates_a_power_as_in_mathematics():
    assert parse_term("-(x - m) ** 2") == parse_term("-((x - m) ** 2)")


@pytest.mark.parametrize("goal", ["cyclic_term(X)", "term_to_atom(a, X)", "name(a, X)"])
def test_undefined_prolog_built_in_error_does_not_suggest_dynamic(goal):
    with pytest.raises(QueryError, match="Prolog built-in") as raised:
        KnowledgeBase.parse(f"p(X) :- {goal}.").query("p(X)")
    assert "dynamic" not in raised.value.fix


def test_undefined_prolog_built_in_is_not_treated_as_missing_data():
    helper = "tagged(X) :- term_to_atom(a, X)."
    kb = KnowledgeBase.parse(helper + "classifier k { if tagged(this) then y. otherwise n. }")
    observation = parse_observation("size = 1")
    theory = symml.Theory.parse("f(X) :- p(X), string_length(X, 2).")
    for run_query in (
        lambda: kb.classify(observation),
        lambda: kb.query("k(it, C)", observations=[observation]),
        lambda: kb.query_each("tagged(this)", [observation]),
        lambda: theory.predict(symml.Examples.of("p(ab).", ["f(ab)"])),
    ):
        with pytest.raises(QueryError, match="Prolog built-in"):
            run_query()
    data_only_kb = KnowledgeBase.parse("classifier k { if name(this, ann) then y. otherwise n. }")
    assert data_only_kb.classify(observation) == [("n", "otherwise")]


@pytest.mark.parametrize("test", ["number(X)", "not atom(X)", "X != a", "(integer(X) ; float(X))"])
@pytest.mark.parametrize(
    "arithmetic", ["X > 2", "not X <= 2", "Y is X - 2, Y > 0", "between(3, X, _)"]
)
def test_type_test_protects_arithmetic_in_any_order(test, arithmetic):
    for goals in itertools.permutations(["v(X)", arithmetic, test]):
        kb = KnowledgeBase.parse(f"v(a). v(1). v(3). big(X) :- {', '.join(goals)}.")
        for engine in ENGINES:
            assert kb.query("big(X)", engine).rows() == [(3,)], goals
            assert not kb.query("big(a)", engine)
        assert kb.why("big(X)").holds and not kb.why_not("big(a)").holds


def test_memberchk_takes_a_prepared_parameter_as_bound():
    prepared = KnowledgeBase().prepare("memberchk(K - V, [j - 1, k - 2, k - 3])", "K")
    assert prepared("k").rows() == [(2,)]
    assert prepared.batch(["j", "k"]).rows() == [("j", 1), ("k", 2)]


def test_why_proves_the_first_match_of_memberchk():
    kb = KnowledgeBase.parse("get(K, V) :- memberchk(K - V, [k - a, k - b]).")
    assert "memberchk(k - a, [k - a, k - b])" in str(kb.why("get(k, V)"))
    assert not kb.why("get(k, V), V != a").holds


@pytest.mark.parametrize("name", ["format", "length", "atom_length", "name"])
def test_attribute_may_have_the_name_of_a_prolog_built_in(name, find_program):
    model = symml.DecisionTree().fit({name: [0, 1] * 9}, list("ab") * 9).model_
    assert model.classify(parse_observation(f"{name} = 1"))[0][0] == "b"
    find_program("swipl")
    texts = [symml.export(model, "prolog"), f"{name}(it, 1)."]
    assert run_in_prolog(texts, f"{model.block.name}(it, Class), Rule = r") == [("b", "r")]
