"""Procedural predicates beside the rest of the engine: limits, changes, proofs and exports."""

import random
import sqlite3

import pytest

import symml
from symml import KnowledgeBase
from symml.engine.limits import Limits
from symml.errors import LanguageError, LimitError, ModelError, QueryError
from symml.logic.parser import parse_observation, parse_program
from symml.logic.printer import show

PEOPLE = """\
age(ann, 70). age(bob, 30).
discount(ann, 9). discount(ann, 5).
band(P, B) :- ( A >= 65 -> B = senior ; B = adult ), age(P, A).
price(P, X) :- age(P, _), ( discount(P, D) -> X is 100 - D ; X = 100 ).
offers(P, Ds) :- age(P, _), findall(D, discount(P, D), Ds).
larger(X, Y, X) :- X >= Y, !.
larger(_, Y, Y).
at_least_50(P, M) :- age(P, A), larger(A, 50, M).
"""


def query_rows(source, goal, **options):
    return KnowledgeBase.parse(source).query(goal, **options).rows()


@pytest.mark.parametrize("engine", ["forward", "backward"])
def test_order_free_control_follows_changes_in_both_engines(engine):
    kb = KnowledgeBase.parse(PEOPLE)
    goal = "band(P, B), price(P, X), offers(P, Ds)"
    assert kb.query(goal, engine).rows() == [
        ("ann", "senior", 91, [9, 5]),
        ("bob", "adult", 100, []),
    ]
    kb.retract("discount(ann, 9).")
    kb.add_facts("discount", [("bob", 2), ("ann", 9), ("bob", 1)])
    expected = [("ann", "senior", 95, [5, 9]), ("bob", "adult", 98, [2, 1])]
    assert kb.query(goal, engine).rows() == expected


@pytest.mark.parametrize("engine", ["forward", "backward"])
def test_branch_does_not_run_before_its_condition(engine):
    source = "d(0). mode(a). mode(b). r(R) :- d(D), ( mode(M), M = c -> R is 1 / D ; R = none )."
    assert query_rows(source, "r(R)", engine=engine) == [("none",)]


def test_forward_engine_refuses_a_procedural_predicate():
    with pytest.raises(QueryError, match="larger/3 runs in source order"):
        query_rows(PEOPLE, "at_least_50(P, M)", engine="forward")


def test_order_free_callee_keeps_its_guarantees():
    source = """
    edge(a, b). edge(b, c). edge(c, a). size(a, 1). size(c, 9).
    path(X, Z) :- path(X, Y), edge(Y, Z).
    path(X, Y) :- edge(X, Y).
    big(X) :- ( N > 5 ; M < 0 ), M is N + 1, not edge(X, b), size(X, N).
    reached(L) :- !, findall(Y, path(a, Y), L).
    first_big(X) :- big(X), !.
    """
    assert query_rows(source, "reached(L), first_big(X)") == [(["a", "b", "c"], "c")]


def test_left_recursive_rule_calls_a_procedural_predicate():
    source = """
    edge(1, 2). edge(2, 3). edge(3, 1). edge(1, 3).
    step(X, Y) :- edge(X, Y), !.
    walk(X, Z) :- walk(X, Y), step(Y, Z).
    walk(X, Y) :- step(X, Y).
    count(N) :- once(true), N = count { Y : walk(1, Y) }.
    """
    assert query_rows(source, "count(N)") == [(3,)]


def test_procedural_predicate_sees_its_observation():
    kb = KnowledgeBase.parse("""
    observation t1 { has_car(this, a), has_car(this, b), short(a), short(b) }.
    observation t2 { has_car(this, a), has_car(this, c), short(c) }.
    all_short(T) :- findall(C, has_car(T, C), Cs), maplist(short, Cs).
    classifier k { if all_short(this) then yes. otherwise no. }
    """)
    assert kb.query("k(T, Class)").rows() == [("t1", "yes"), ("t2", "no")]
    assert kb.query("once((has_car(t2, C), short(C)))").rows() == [("c",)]
    assert kb.query("bagof(C, has_car(t1, C), Cs)").rows() == [(["a", "b"],)]
    assert kb.classify(parse_observation("has_car(this, z), short(z)"))[0][0] == "yes"


def test_missing_values_do_not_join_in_a_procedural_predicate():
    source = "a(x, missing()). b(y, missing()). same(P) :- a(P, V), b(_, V), !."
    assert query_rows(source, "same(P)") == []


def test_interpreter_solves_list_predicates():
    source = "solve(true) :- !. solve(G) :- clause(G, B), solve(B). p(X) :- member(X, [a, b])."
    assert query_rows(source, "solve(p(X))") == [("a",), ("b",)]


def test_deep_recursion_and_long_lists_use_no_python_stack():
    source = """
    build(0, []) :- !.
    build(N, [N | T]) :- M is N - 1, build(M, T).
    total([], 0).
    total([X | Xs], S) :- total(Xs, R), S is R + X.
    """
    goal = "build(30000, _L), copy_term(_L, _M), _L == _M, total(_M, S)"
    assert query_rows(source, goal) == [(450_015_000,)]


def test_large_clause_compiles():
    variables = [f"X{index}" for index in range(150)]
    tests = ", ".join(f"{name} > 0" for name in variables)
    source = f"p([{', '.join(variables)}], {', '.join('a' * 60)}) :- {tests}, !."
    assert query_rows(source, f"numlist(1, 150, _L), p(_L, {'a, ' * 59}X)") == [("a",)]


def test_symbols_stay_text_in_generated_code():
    name = "'\\'); raise SystemExit #\\n\"'"
    assert query_rows(f"p({name}(X), {name}) :- X = 1, !.", "p(_T, S), functor(_T, S, N)") == [
        ("'); raise SystemExit #\n\"", 1)
    ]


@pytest.mark.parametrize(
    ("source", "limits", "message"),
    [
        ("p :- !, p, q. q.", Limits(facts=1000), "p/0 reached the limit of 1,000 derived facts"),
        ("p :- repeat, fail.", Limits(seconds=0.05), "reached the limit of 0.05 seconds"),
        ("p :- !, p.", Limits(seconds=0.05), "p/0 reached the limit of 0.05 seconds"),
    ],
)
def test_runaway_search_is_an_error(source, limits, message):
    kb = KnowledgeBase.parse(source, limits)
    with pytest.raises(LimitError, match=message):
        kb.query("\\+ p")
    kb.limits = Limits()
    assert kb.query("once(member(X, [a, b]))").rows() == [("a",)]


@pytest.mark.parametrize(
    ("goal", "message"),
    [
        ("p(a)", "2:1: a is not a number, in the rule for p/1"),
        ("maplist(q, [1])", "q/1 is not defined"),
        ("call(_)", "must have a value"),
        ("G = assertz(p(1)), G", "assertz/1 is not defined"),
    ],
)
def test_runtime_error_names_its_cause(goal, message):
    with pytest.raises(QueryError, match=message):
        query_rows("p(0) :- !.\np(X) :- _ is X + 1.", goal)


@pytest.mark.parametrize(
    ("goal", "expected"),
    [
        ("natural(N), N mod 7 =:= 3", [(3,), (10,)]),
        ("between(5, inf, N)", [(5,), (6,)]),
        ("length(_L, N)", [(0,), (1,)]),
        ("repeat, member(N, [b, b, a])", [("a",), ("b",)]),
        ("natural(_M), atom_concat(a, N, ab), _M > 0, !", [("b",)]),
        ("atom_concat(a, _T, ab), natural(N)", [(0,), (1,)]),
        ("item(N)", [(1,), (2,)]),
        ("peano(_P), depth(_P, N)", [(0,), (1,)]),
        ("small(N)", [(0,), (1,)]),
        ("range(1, 3, N), !", [([1, 2, 3],)]),
    ],
)
def test_limit_returns_the_first_answers(goal, expected):
    source = """
    natural(N) :- natural(M), N is M + 1.
    natural(0).
    small(N) :- small(M), M < 1, N is M + 1.
    small(0).
    item(3). item(2). item(1).
    peano(0). peano(s(P)) :- peano(P).
    depth(0, 0) :- !.
    depth(s(P), N) :- depth(P, M), N is M + 1.
    range(H, H, [H]).
    range(L, H, [L | T]) :- K is L + 1, range(K, H, T).
    """
    assert query_rows(source, goal, limit=2) == expected


@pytest.mark.parametrize("limit", [0, -1, 1.5, True, "2"])
def test_invalid_limit_is_refused(limit):
    with pytest.raises(QueryError, match="limit must be an integer"):
        query_rows("p(a).", "p(X)", limit=limit)


def test_search_that_wins_the_race_has_the_occurs_check():
    source = """
    same(X, X).
    wrap(X, f(X)).
    spin(0, _).
    spin(N, [_]) :- N > 0, M is N - 1, spin(M, _).
    p(cyclic) :- spin(5000, _), ( same(X, f(X)) ; wrap(Y, Y) ).
    p(finite) :- spin(5000, _).
    """
    assert query_rows(source, "p(X)") == [("finite",)]


def test_proof_shows_the_clause_that_ran_and_each_goal_as_it_was():
    kb = KnowledgeBase.parse(PEOPLE + "fresh(X) :- var(X), at_least_50(bob, X).")
    assert str(kb.why("fresh(X)")).splitlines() == [
        "fresh(50)  [rule, line 9]",
        "├─ var(X)",
        "└─ at_least_50(bob, 50)  [rule, line 8]",
        "   ├─ age(bob, 30)  [fact, line 1]",
        "   └─ larger(30, 50, 50)  [fact: in source order, line 7]",
    ]
    assert "no solution in source order" in str(kb.why_not("at_least_50(bob, 30)"))
    assert "discount(ann, 9)  [fact" in str(kb.why("price(ann, X)"))


def test_program_keeps_its_own_predicates_with_built_in_names():
    source = "format 1.\nforall(a, b). arg(1, x, y). p(X) :- forall(X, _), arg(_, _, _)."
    assert query_rows(source, "p(X)", engine="forward") == [("a",)]
    saved = "format 1.\nclassifier k { if on(this, X) and ground(X) then low. otherwise high. }"
    assert KnowledgeBase.parse(saved).classify(parse_observation("on(this, shelf)"))[0][0] == "high"


def test_declared_operators_apply_to_later_additions_and_queries():
    kb = KnowledgeBase.parse(":- op(200, xfy, and).")
    kb.add(":- op(700, xfx, owns). ann owns cat and dog.")
    assert show(kb.query("ann owns X").to_terms()[0][0]) == "and(cat, dog)"
    assert kb.query("X = (a and b), X =.. [F | _]").rows()[0][1] == "and"


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (":- op(2000, xfx, a).", "priority must be from 0 to 1200"),
        (":- op(700, infix, a).", "op takes a priority"),
        ("p :- Goal.", "cannot be a variable"),
        (":- table p(min). p(1) :- !.", "runs in source order"),
        ("p :- catch(q, _, true).", "exception"),
    ],
)
def test_invalid_control_is_refused_on_loading(source, message):
    with pytest.raises(LanguageError, match=message):
        KnowledgeBase.parse(source)


def test_conditional_prints_as_it_was_written():
    text = "p(X) :- q(X), (X > 1 -> r ; X < 0, s -> !, t ; findall(Y, (u(Y), Y @< X), []))."
    assert str(parse_program(text)).strip() == text


CLASSIFIER = """
limit(a, 5). limit(a, 8).
classifier k {
  attribute x: number.
  if x(this, X) and flagged(X) then yes.
  otherwise no.
}
"""


def test_sql_export_of_test_and_forall_agrees_with_engine(tmp_path):
    rule = "flagged(X) :- ( X > 3 -> Y = X ; Y is X + 10 ), forall(limit(_, L), Y > L)."
    (tmp_path / "model.kb").write_text(CLASSIFIER + rule)
    model = symml.load(tmp_path / "model.kb")
    connection = sqlite3.connect(":memory:")
    connection.executescript("CREATE TABLE data(x); INSERT INTO data VALUES (1), (4), (9), (NULL);")
    rows = connection.execute(symml.export(model, "sql")).fetchall()
    connection.close()
    assert ["yes" in row for row in rows] == [True, False, True, False]


@pytest.mark.parametrize(
    "rule",
    [
        "flagged(X) :- X > 3, !.",
        "flagged(X) :- ( limit(_, L) -> X > L ; fail ).",
        "flagged(X) :- findall(L, limit(_, L), [_]), X > 1.",
    ],
)
def test_sql_export_refuses_goals_that_depend_on_order(rule, tmp_path):
    (tmp_path / "model.kb").write_text(CLASSIFIER + rule)
    with pytest.raises(ModelError, match="cannot express"):
        symml.export(symml.load(tmp_path / "model.kb"), "sql")


def generate_pattern(rng, depth=0):
    if depth > 1 or rng.random() < 0.6:
        return rng.choice(["_", *"abcdefgh", "1", "1.0", "2", "[]", "'[]'"])
    template = rng.choice(["f({})", "f({}, {})", "[{}|{}]", "[{}]"])
    return template.format(generate_pattern(rng, depth + 1), generate_pattern(rng, depth + 1))


@pytest.mark.parametrize(
    "template",
    ["p({}, {}, {}).", "p({}, {}, {}) :- true.", "p(A, B, {2}) :- A = {0}, B = {1}, once(true)."],
)
def test_indexes_select_every_clause_that_unifies(template):
    rng = random.Random(0)
    heads = [(generate_pattern(rng), generate_pattern(rng), number) for number in range(60)]
    if ":-" not in template:  # a run of ground facts
        heads = [(left.replace("_", "a"), right.replace("_", "b"), n) for left, right, n in heads]
    rows = ", ".join("p({}, {}, {})".format(*head) for head in heads)
    kb = KnowledgeBase.parse(
        "\n".join(template.format(*head) for head in heads)
        + f"""
        indexed(A, B, Ns) :- !, findall(N, p(A, B, N), Ns).
        scanned(A, B, Ns) :- !, findall(N, member(p(A, B, N), [{rows}]), Ns)."""
    )
    for _ in range(60):
        call = f"{generate_pattern(rng)}, {generate_pattern(rng)}"
        assert kb.query(f"indexed({call}, Ns)").rows() == kb.query(f"scanned({call}, Ns)").rows()


def test_cut_in_indexed_clause_removes_only_later_clauses():
    clauses = "".join(f"code({number}, c{number}) :- !. " for number in range(40))
    source = f"code(_, first). {clauses} code(_, last)."
    assert query_rows(source, "member(K, [7, x]), findall(C, code(K, C), Cs), !") == [
        (7, ["first", "c7"])
    ]
    assert len(query_rows(source, "member(K, [7, x]), code(K, C)")) == 4


@pytest.mark.parametrize(
    "goal", ["number_codes(X, [a])", "call(absent, X)", "X = sum { Y : member(Y, [a]) }"]
)
def test_error_in_last_goal_locates_its_rule(goal):
    with pytest.raises(QueryError) as error:
        query_rows(f"q(X) :- p(X).\np(X) :- !, {goal}.", "q(X)")
    assert error.value.span.line == 2


def test_loop_through_call_uses_constant_memory():
    source = "count(0) :- !. count(N) :- M is N - 1, call(count, M)."
    assert KnowledgeBase.parse(source, Limits(facts=1000)).query("count(700000)")


def test_answers_with_variables_count_by_their_size():
    kb = KnowledgeBase.parse("p(L) :- !, between(1, 300, N), length(L, N).", Limits(facts=50_000))
    with pytest.raises(LimitError):
        kb.query("p(L)")
