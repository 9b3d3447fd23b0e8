import io
import re

import numpy as np
import polars as pl
import pytest

from symml import KnowledgeBase
from symml.cli import run
from symml.errors import DataError
from symml.logic.probabilistic_clauses import ProbabilisticClause

TEMPLATE = """% weather
t(_)::sun; t(_)::rain; 0.1::snow.
t(_)::sprinkler :- sun.
t(0.5)::wet :- rain.
t(_)::wet :- sprinkler.
t(_)::wet.
"""
TRUE_VALUES = [0.5, 0.3, 0.1, 0.4, 0.9, 0.7, 0.05]


def sample_examples(count):
    draws = np.random.default_rng(0).random((5, count))
    sun, rain = draws[0] < 0.5, (draws[0] >= 0.5) & (draws[0] < 0.8)
    sprinkler = sun & (draws[1] < 0.4)
    wet = rain & (draws[2] < 0.9) | sprinkler & (draws[3] < 0.7) | (draws[4] < 0.05)
    return pl.DataFrame({"sun": sun, "rain": rain, "sprinkler": sprinkler, "wet": wet})


def list_probabilities(kb):
    return [*clause.annotations for clause in kb.program.find(ProbabilisticClause)]


@pytest.mark.parametrize("missing_fraction", [0, 0.3])
def test_learned_probabilities_are_within_sampling_error(missing_fraction):
    frame, rng = sample_examples(6000), np.random.default_rng(1)
    frame = frame.select(
        pl.when(pl.Series(rng.random(len(frame)) >= missing_fraction)).then(name).alias(name)
        for name in frame.columns
    )
    learned = KnowledgeBase.parse(TEMPLATE).learn_probabilities(frame)
    assert list_probabilities(learned) == pytest.approx(TRUE_VALUES, abs=0.035)
    if not missing_fraction:
        counted = frame.filter("sun")["sprinkler"].mean()
        assert list_probabilities(learned)[3] == pytest.approx(counted)


def test_instances_of_a_clause_share_one_probability():
    kb = KnowledgeBase.parse("t(_)::heads(C) :- member(C, [a, b]). t(_)::unrelated.")
    examples = [{"heads(a)": True, "heads(b)": None}, "heads(a), not heads(b)", "heads(b)"]
    assert str(kb.learn_probabilities(examples)).startswith("0.75::heads(C)")
    assert "t(_)::unrelated" in str(kb.learn_probabilities(examples))
    with pytest.raises(DataError, match="example 2: this example is impossible"):
        kb.learn_probabilities(["heads(a)", "heads(c)"])


def test_one_observed_head_of_each_disjunction_is_counted():
    states = np.random.default_rng(0).integers(3, size=(100, 30))
    heads = "; ".join(f"t(_)::x(T, {state})" for state in range(3))
    kb = KnowledgeBase.parse(f"""x(-2, 0). x(-1, 0).
        {heads} :- between(0, 29, T), S is T - 1, x(S, _), R is max(T - 15, -2), x(R, _).""")
    examples = [{f"x({t}, {state})": True for t, state in enumerate(row)} for row in states]
    frequencies = np.bincount(states.ravel()) / states.size
    assert list_probabilities(kb.learn_probabilities(examples)) == pytest.approx(frequencies)


@pytest.fixture
def run_symml(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "weather.pl").write_text(TEMPLATE + "query(wet). query(rain).")

    def run_symml(*args, stdin=""):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
        status = run(list(args))
        output = capsys.readouterr()
        return output.err if status else output.out

    return run_symml


def test_learn_reads_tables_and_evidence_files_alike(run_symml, tmp_path):
    frame = sample_examples(60)
    frame.write_csv(tmp_path / "days.csv")
    sections = (
        "".join(f"evidence({name}, {str(value).lower()}).\n" for name, value in row.items())
        for row in frame.iter_rows(named=True)
    )
    (tmp_path / "days.pl").write_text("-----\n".join(sections))
    outputs = [
        run_symml("learn", "weather.pl", name, "-o", "out.kb") for name in ("days.csv", "days.pl")
    ]
    numbers = [[*map(float, re.findall(r"\d[-.\de]*", output))] for output in outputs]
    assert numbers[0] == pytest.approx(numbers[1], abs=1e-3)
    assert (tmp_path / "out.kb").read_text().startswith("% weather")
    assert f"rain,{round(frame['rain'].mean(), 1)}"[:6] in run_symml(
        "query", "out.kb", "--format", "csv"
    )
    (tmp_path / "days.pl").write_text("evidence(sun).\n---\n\nevidence(sun). evidence(rain).")
    assert "days.pl:4" in run_symml("learn", "weather.pl", "days.pl")


def test_query_and_repl_answer_probabilistic_goals(run_symml, tmp_path):
    (tmp_path / "coins.kb").write_text("0.5::up(a). 0.2::up(b). any :- up(_).")

    def ask(goal, *options):
        return run_symml("query", "coins.kb", "-q", goal, "--format", "csv", *options).split()

    assert ask("up(C)") == ["C,probability", "a,0.5", "b,0.2"]
    assert ask("up(_)") == ["probability", "0.6"]
    assert ask("up(b) | any, not up(a)") == ["probability", "1.0"]
    assert float(ask("estimate any")[1]) == pytest.approx(0.6, abs=0.01)
    assert [row[:11] for row in ask("mpe | any")[2:4]] == ["up(a),true,", "up(b),false"]
    assert "no goal is given" in run_symml("query", "coins.kb")
    sample_examples(60).write_csv(tmp_path / "days.csv")
    script = "0.5::up(c).\nany\nwhy\nload weather.pl\nlearn days.csv\nquery\nlist up\n"
    output = run_symml("repl", "coins.kb", stdin=script)
    for expected in "0.8000", "proof 3 has probability 0.2", "examples: 60", "wet ", "0.5::up(c).":
        assert expected in output
