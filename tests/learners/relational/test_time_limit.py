"""`time_limit` also bounds the engine's work for the learner. Without it, these take minutes."""

import time

import symml
from symml.learners.relational import fixpoint

CHAIN = "".join(f"parent(p{i}, p{i + 1}).\n" for i in range(30))
POSITIVES = [f"ancestor(p{i}, p{j})" for i in range(12) for j in range(i + 1, 12)]
NEGATIVES = [f"ancestor(p{j}, p{i})" for i in range(12) for j in range(i, 12)]


def fit_with_time_limit(background):
    examples = symml.Examples.of(background, POSITIVES, NEGATIVES)
    symml.RelationalRules(time_limit=0.5).fit(symml.Examples.of(CHAIN, POSITIVES, NEGATIVES))
    start = time.process_time()
    learner = symml.RelationalRules(time_limit=2).fit(examples)
    assert learner.timed_out_ and time.process_time() - start < 6
    return learner


def test_time_limit_bounds_slow_background_rules():
    slow_goal = "parent(X, _), n(A), n(B), n(C), A + B + C < 0"
    learner = fit_with_time_limit(f"{CHAIN}n(N) :- between(1, 3000, N). slow(X) :- {slow_goal}.")
    assert "slow" not in str(learner)


def test_time_limit_bounds_slow_fixpoints(monkeypatch):
    def evaluate_slowly(program, clauses, rows, limits):
        kb = symml.KnowledgeBase.parse("n(N) :- between(1, 3000, N).", limits)
        kb.query("n(A), n(B), n(C), A + B + C < 0")

    monkeypatch.setattr(fixpoint, "find_first_proving_clause", evaluate_slowly)
    learner = fit_with_time_limit(CHAIN)
    assert "ancestor" not in str([rule.conditions for rule in learner.rules_])
