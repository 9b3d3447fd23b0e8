import json
import random
from itertools import product
from math import prod

import pytest

import symml
from symml import KnowledgeBase
from symml.errors import LanguageError, LimitError, QueryError, SymmlError
from symml.logic.clauses import Atom
from symml.logic.parser import parse_program
from symml.models.probabilistic_logic import compilation
from symml.models.probabilistic_logic import model as inference

ALARM = """0.1::burglary. 0.2::earthquake.
0.9::alarm :- burglary.
0.3::alarm :- earthquake.
person(ann). person(bob).
0.8::calls(X) :- person(X), alarm.
"""
STRATUM_SIZE = 3
MAX_WORLD_COUNT = 2000


def make_random_clauses(rng, is_cyclic):
    """Return (probabilities, heads, positive, negative) over atoms 0 to 8, in three strata."""
    clauses = []
    for index in range(14):
        stratum = index * 3 // 14
        first = stratum * STRATUM_SIZE
        heads = rng.sample(range(first, first + STRATUM_SIZE), rng.choice([1, 1, 1, 2]))
        callable_count = first + STRATUM_SIZE if is_cyclic else min(heads)
        positive = rng.sample(range(callable_count), min(rng.choice([0, 1, 1, 2]), callable_count))
        negative = rng.sample(range(first), min(rng.choice([0, 0, 1, 2]), first))
        probabilities = [rng.randint(1, 9) / 10 / len(heads) for _ in heads]
        is_certain = len(heads) == 1 and positive and rng.random() < 0.8
        clauses.append(([] if is_certain else probabilities, heads, positive, negative))
    is_small = prod(len(clause[0]) + 1 for clause in clauses) <= MAX_WORLD_COUNT
    return clauses if is_small else make_random_clauses(rng, is_cyclic)


def format_clauses(clauses):
    lines = ["0::a(0).", "query(a(X)) :- between(0, 8, X)."]
    for probabilities, heads, positive, negative in clauses:
        head = "; ".join(f"{p}::a({k})" for p, k in zip(probabilities, heads, strict=False))
        body = [f"a({k})" for k in positive]
        body += [f"\\+ ({', '.join(f'a({k})' for k in negative)})"] if negative else []
        lines.append(f"{head or f'a({heads[0]})'}{' :- ' * bool(body)}{', '.join(body)}.")
    return "\n".join(lines)


def enumerate_worlds(clauses):
    """Yield the probability, the true atoms and the chosen heads of every total choice."""
    options = [
        [*zip(probabilities, heads, strict=True), (1 - sum(probabilities), None)]
        if probabilities
        else [(1, heads[0])]
        for probabilities, heads, _, _ in clauses
    ]
    for selection in product(*options):
        rules = [(head, *clause[2:]) for (_, head), clause in zip(selection, clauses, strict=True)]
        yield prod(p for p, _ in selection), derive_atoms(rules), rules


def derive_atoms(rules):
    true = set()
    for stratum in range(3):
        active = [
            (head, positive)
            for head, positive, negative in rules
            if head is not None and head // STRATUM_SIZE == stratum
            if not (negative and true.issuperset(negative))
        ]
        while new := {head for head, positive in active if true.issuperset(positive)} - true:
            true |= new
    return true


@pytest.mark.parametrize("seed", range(18))
def test_inference_matches_enumeration_of_worlds(seed, monkeypatch):
    rng = random.Random(seed)
    clauses = make_random_clauses(rng, seed % 3)
    if seed % 6 == 0:  # acyclic, so variable elimination can answer
        monkeypatch.setattr(compilation, "TRIAL_EDGE_COUNT", -(10**9))
    worlds = [(p, true) for p, true, _ in enumerate_worlds(clauses)]
    witness = rng.choice(worlds)[1]
    observed = {k: k in witness for k in rng.sample(range(9), seed % 4)}
    worlds = [(p, true) for p, true in worlds if all((k in true) == v for k, v in observed.items())]
    total = sum(p for p, _ in worlds)
    expected = {f"a({k})": sum(p for p, true in worlds if k in true) / total for k in range(9)}
    kb = KnowledgeBase.parse(format_clauses(clauses))
    evidence = {f"a({k})": value for k, value in observed.items()}
    assert kb.probabilities(evidence=evidence) == pytest.approx(expected, abs=1e-9)
    if total > 0.05:
        estimates = kb.probabilities(evidence=evidence, method="sampling", n_samples=16_000)
        assert estimates == pytest.approx(expected, abs=0.05)
    world, probability = inference.ProbabilisticProgram(kb).find_mpe(None, evidence)
    true_atoms = {k for k in range(9) if world[f"a({k})"]}
    best = max(p for p, _ in worlds)
    assert max(p for p, true in worlds if true == true_atoms) == pytest.approx(best)
    assert probability >= best / total - 1e-9  # choices that can never apply are summed out


@pytest.mark.parametrize("seed", range(10))
def test_likeliest_proof_matches_enumeration(seed):
    rng = random.Random(seed)
    clauses = [(*clause[:3], []) for clause in make_random_clauses(rng, seed % 2)][:11]
    kb = KnowledgeBase.parse(format_clauses(clauses))
    best = dict.fromkeys(range(9), 0)
    for _, true, rules in enumerate_worlds(clauses):
        chosen = zip(clauses, rules, strict=True)
        weight = prod(c[0][c[1].index(r[0])] for c, r in chosen if c[0] and r[0] is not None)
        best |= {k: max(best[k], weight) for k in true}
    for k, expected in best.items():
        probabilities = kb.why(f"a({k})").probabilities
        assert max(probabilities, default=0) == pytest.approx(expected)
        assert probabilities == sorted(probabilities, reverse=True)


def test_reference_programs_give_problog_answers(reference_data):
    directory = reference_data / "probabilistic"
    for name, entry in json.loads((directory / "expected.json").read_text())["programs"].items():
        actual = KnowledgeBase.read(directory / name).probabilities()
        assert len(actual) == len(entry["probabilities"])
        for text, expected in entry["probabilities"].items():
            assert actual[text] == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("b(1). b(2). 0.5::a :- b(_).", 0.75),
        ("b. c. 0.5::a :- b ; c.", 0.5),
        ("0.5::b(1). 0.5::c(1). 0.5::a :- b(X) ; c(X).", 0.375),
        ("0.5::a. 0.5::a.", 0.75),
        ("0.5::f(1). 0.5::f(2). g(1, 2). a :- \\+ f(X), \\+ g(2, Y).", 0.25),
        (":- table p/2. 0.5::h(C). p(X, Y) :- h(X). a :- p(1, 2).", 0.5),
        ("0.5::b(f(1)). a :- b(X), functor(X, f, _).", 0.5),
        ("P::a :- findall(X, member(X, [1, 2]), L), length(L, N), P is 1 / N.", 0.5),
        ("0.5::b(1). a :- b(X), ( X > 0 -> true ; fail ).", 0.5),
        ("0.5::a; 0.3::a.", 0.8),
        ("0.5::a <- b, c. 0.5::b. c.", 0.25),
        ("1/6::d(1); 1/6::d(2); 2/3::d(3). a :- d(X), X < 3.", 1 / 3),
        ("w(x, 4). P::f(X) :- w(X, W), P is 1 / W. a :- f(x).", 0.25),
        ("P::f(P). a :- f(0.2), \\+ f(0.5).", 0.1),
        ("0.5::h(C). a :- h(1), h(2), h(1).", 0.25),
        ("e(1). 0.5::e(2). a :- e(1), e(2).", 0.5),
        ("0.5::e(1). 0.5::e(2). a :- \\+ e(_).", 0.25),
        ("0.5::h(_). all([]). all([X|T]) :- h(X), all(T). a :- all([x, y, z]).", 0.125),
        ("0.5::r(0). 0.5::r(T) :- T > 0, S is T - 1, \\+ r(S). a :- r(2).", 0.375),
        ("0.5::n(z). n(s(X)) :- n(X). a :- n(s(s(z))).", 0.5),
        ("0.5::a. 0.5::b. c :- a. c :- b. evidence(c). evidence(\\+ b).", 1),
        ("0.5::a. 0.5::f(X). c(X) :- a, f(X). evidence(c(X), false) :- member(X, [1, 2]).", 0.2),
        ("0.5::a :- evidence(case1, dna). evidence(case1, dna).", 0.5),
        ("0.1::r(0). 0.1::r(T) :- T > 0, S is T - 1, r(S). 0.5::a. evidence(r(400)).", 0.5),
    ],
)
def test_problog_constructs_have_their_meaning(text, expected):
    assert KnowledgeBase.parse(f"{text} query(a).").probabilities() == {
        "a": pytest.approx(expected)
    }
    assert parse_program(str(parse_program(text))) == parse_program(text)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1.2::a.", "1.2 is outside 0 to 1"),
        ("-0.1::a(x).", "outside 0 to 1"),
        ("0.6::a; 0.5::b.", "sum to 1.1"),
        ("P::a :- P is 3 / 2.", "1.5 is outside 0 to 1"),
        ("P::a.", "nothing gives the probability P a value"),
        (
            "evidence(c, true). evidence(b, false). 0.5::a.",
            "impossible: .* given the evidence before",
        ),
        ("evidence(z, true). 0::z. 0.5::a.", "impossible: z cannot be true"),
        ("evidence(b, maybe). 0.5::a.", "true or false, not maybe"),
        ("evidence(f(_), true). 0.5::f(1). 0.5::a.", "has a variable"),
        ("0.5::\\+a.", "negated head"),
        ("normal(0, 1)::a.", "continuous distributions"),
        ("x ~ normal(0, 1).", "distributional clauses"),
        ("?::a.", "decisions"),
        ("t(_, X)::a :- member(X, [1]).", r"t\(_, X\)"),
        ("t(_)::a.", "has not been learned"),
        ("a :- subquery(b, P), P > 0, b.", "subquery/2"),
        ("a :- N = count { 1 : b }, N > 0.", "count over the uncertain b/0"),
        ("a :- findall(1, b, [_]).", "findall"),
        ("a :- forall(member(X, [1]), b).", "forall/2|over the uncertain"),
        ("a :- G = b, call(G).", "call/1"),
        ("a :- ( b -> c ; fail ).", "if-then-else over the uncertain b/0"),
        (":- table p(min). p(1) :- b.", "`table` mode"),
        ("a :- maplist(f, [1]). 0.5::f(1).", "maplist/2"),
        ("a :- b, !.", "the cut"),
        ("0.5::a :- \\+ a.", "its own negation"),
        ("0.5::h(_). a :- h(_).", "variable with no value"),
        ("constraint k: b.", "b/0 is uncertain"),
    ],
)
def test_invalid_program_is_refused_with_its_line(line, message):
    with pytest.raises(SymmlError, match=message) as caught:
        KnowledgeBase.parse(f"0.5::b. c :- b. query(a).\n{line}").probabilities()
    assert caught.value.span.line == 2


def test_large_program_is_refused_and_can_be_sampled(monkeypatch):
    monkeypatch.setattr(compilation, "MAX_EDGE_COUNT", 10_000)
    kb = KnowledgeBase.parse("""
        0.2::edge(X, Y) :- between(1, 12, X), between(1, 12, Y).
        reached(1). reached(Y) :- reached(X), edge(X, Y).""")
    with pytest.raises(LimitError, match="sampling"):
        kb.probabilities("reached(X)")
    estimates = kb.probabilities("reached(X)", method="sampling", n_samples=20_000)
    assert estimates["reached(2)"] == pytest.approx(estimates["reached(12)"], abs=0.02)


def test_certain_queries_keep_their_meaning():
    kb = KnowledgeBase.parse(ALARM + "calls(cy).")
    assert len(kb.query("person(X)")) == 2
    with pytest.raises(QueryError, match="calls/1 is uncertain"):
        kb.query("calls(X)")
    for refused in lambda: kb.query("maplist(calls, [cy])"), kb.trace:
        with pytest.raises(QueryError, match="uncertain"):
            refused()
    deterministic = KnowledgeBase.parse("evidence(case1, dna). query(X) :- evidence(X, dna).")
    assert deterministic.query("query(X)").rows() == [("case1",)]
    with pytest.raises(LanguageError, match="through negation"):
        KnowledgeBase.parse(ALARM + "p :- not q. q :- not p.")


def test_changes_affect_later_probabilities():
    kb = KnowledgeBase.parse(ALARM)
    kb.retract("0.2::earthquake.")
    kb.add("0::earthquake.")
    kb.add_facts("person", [("cy",)])
    assert kb.probabilities("calls(cy), not earthquake") == {"calls(cy), not earthquake": 0.072}


def test_review_tools_see_probabilistic_clauses():
    kb = KnowledgeBase.parse(ALARM)
    assert not symml.check(kb)
    assert "0.9" in symml.export(kb, "markdown")
    with pytest.raises(SymmlError, match="cannot be exported to prolog"):
        symml.export(kb, "prolog")
    for text in ALARM.replace("0.9", "0.8"), ALARM + "0.1::burglary.":
        assert not symml.diff(kb, KnowledgeBase.parse(text)).equivalent
    assert "alram/0" in str(symml.check(KnowledgeBase.parse(ALARM + "0.5::noise :- alram.")))


def test_why_ranks_proofs_and_counts_negations():
    proofs = KnowledgeBase.parse(ALARM + "quiet :- alarm, not burglary.").why("quiet")
    assert proofs.probabilities == [pytest.approx(0.2 * 0.3 * 0.9)]
    proofs = KnowledgeBase.parse(ALARM).why("calls(ann)")
    assert proofs.probabilities == pytest.approx([0.072, 0.048])
    assert "burglary  [fact: probability 0.1, line 1]" in proofs.tree()
    assert proofs.to_dict()["probability"] == pytest.approx(0.8 * (1 - 0.91 * 0.94))


def test_network_variables_are_predicates(examples):
    network = symml.load(examples / "burglary.kb")
    kb = KnowledgeBase.read(examples / "burglary.kb")
    kb.add("0.5::claim :- burglary(yes).")
    evidence = {"neighbour_calls": "yes"}
    expected = network.query("burglary", evidence)["yes"] / 2
    assert kb.probabilities("claim", evidence) == {"claim": pytest.approx(expected)}
    true_atoms = {atom for atom, value in kb.mpe(evidence).items() if value}
    assert true_atoms >= {f"{name}({state})" for name, state in network.mpe(evidence).items()}
    with pytest.raises(QueryError, match="maybe is not a state of burglary"):
        kb.probabilities("burglary(maybe)")
    kb.add("burglary(case7).")  # the program's own predicate takes the name
    assert kb.query("burglary(X)").rows() == [("case7",)]


def test_rule_over_a_large_network_matches_the_network(reference_data):
    network = symml.load(reference_data / "networks" / "alarm.bif.gz")
    kb = KnowledgeBase.parse(f"{network}\nshock :- 'CO'('LOW'), 'HR'('HIGH').")
    evidence = {"BP": "LOW", "SAO2": "LOW", "EXPCO2": "ZERO"}
    expected = network.query(["CO", "HR"], evidence)["LOW", "HIGH"]
    assert kb.probabilities("shock", evidence)["shock"] == pytest.approx(expected)
    world = kb.mpe(evidence)
    assert all(world[str(Atom(name, (state,)))] for name, state in network.mpe(evidence).items())


def test_query_on_network_variable_names_the_right_call(examples):
    kb = KnowledgeBase.read(examples / "burglary.kb")
    kb.add("claim :- burglary(yes).")
    for goal in "burglary(X)", "claim":
        with pytest.raises(QueryError, match="burglary/1 is uncertain") as error:
            kb.query(goal)
        assert "kb.probabilities" in error.value.fix


def test_independent_causes_with_leaks_stay_within_the_diagram_limit():
    # The cycle rules out variable elimination.
    facts = [f"zone({k}, {k % 20}). evidence(alert({k}), true)." for k in range(100)]
    kb = KnowledgeBase.parse(f"""{" ".join(facts)}
    0.1::fire(Z) :- between(0, 19, Z). fire(Z) :- fire(Z).
    0.7::alert(S) :- zone(S, Z), fire(Z). 0.05::alert(S) :- zone(S, _).""")
    joint = 0.1 * (1 - 0.3 * 0.95) ** 5
    expected = joint / (joint + 0.9 * 0.05**5)
    assert list(kb.probabilities("fire(Z)").values()) == pytest.approx([expected] * 20)


@pytest.mark.parametrize("statement", ["query(b).", "query(1).", "evidence(b).", "evidence(1)."])
def test_error_in_query_or_evidence_statement_has_its_line(statement):
    with pytest.raises(QueryError) as error:
        KnowledgeBase.parse(f"0.5::a. query(a).\n{statement}").probabilities()
    assert error.value.span.line == 2 and error.value.fix
