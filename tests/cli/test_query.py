import csv
import io
import json
import subprocess
import sys

import pytest

from symml.cli import run
from symml.engine.knowledge_base import KnowledgeBase

GARDEN_NETWORK = """network garden {
  variable rain: {yes, no}.
  variable wet: {yes, no}.
  p(rain) = [yes: 0.2, no: 0.8].
  p(wet | rain = yes) = [yes: 0.9, no: 0.1].
  p(wet | rain = no) = [yes: 0.1, no: 0.9].
}
"""


@pytest.fixture
def run_query(tmp_path, capsys, examples):
    def run_query(goal, *options, text=None, status=0):
        path = tmp_path / "a.kb" if text else examples / "family.kb"
        if text:
            path.write_text(text, encoding="utf-8")
        assert run(["query", str(path), "-q", goal, *options]) == status
        out, err = capsys.readouterr()
        return err if status else out

    return run_query


@pytest.mark.parametrize("engine", ["forward", "backward"])
def test_query_prints_table_and_count(run_query, engine):
    assert (
        run_query("children(X, N), N > 1", "--engine", engine) == "X    N\nann  3\nbob  2\ncy   2\n"
    )
    assert run_query("ancestor(ann, X)", "--count", "--engine", engine) == "11\n"


def test_query_formats_results_without_bindings(run_query):
    assert [run_query(goal) for goal in ("heir(cora)", "heir(ann)", "parent(eli, X)")] == [
        "yes\n",
        "no\n",
        "no\n",
    ]
    assert json.loads(run_query("heir(cora)", "--format", "json")) == [{}]
    assert json.loads(run_query("parent(eli, X)", "--format", "json")) == []
    assert run_query("parent(eli, X)", "--format", "csv") == "X\n"


def test_query_preserves_special_values_in_each_format(run_query):
    text = "v(1, 'a,\"b\"'). v(2, '=1+1'). v(3, [1, x]). v(4, f(x)). v(5, 1.0Inf)."
    text += " v(6, 'a\\rb'). v(7, '')."
    rows = list(
        csv.reader(io.StringIO(run_query("v(K, V)", "--format", "csv", text=text), newline=""))
    )
    assert [row[1] for row in rows] == ["V", 'a,"b"', "'=1+1", "[1, x]", "f(x)", "inf", "a\rb", ""]
    values = [row["V"] for row in json.loads(run_query("v(K, V)", "--format", "json", text=text))]
    assert values == ['a,"b"', "=1+1", [1, "x"], "f(x)", "1.0Inf", "a\rb", ""]
    assert len(run_query("v(K, V)", text=text).splitlines()) == 8


def test_query_output_across_batches_matches_library(run_query):
    text = "".join(f"n({i}).\n" for i in range(300))
    expected = KnowledgeBase.parse(text).query("n(X), n(Y)")
    assert json.loads(run_query("n(X), n(Y)", "--format", "json", text=text)) == list(expected)
    lines = run_query("n(X), n(Y)", text=text).splitlines()[1:]
    assert [tuple(map(int, line.split())) for line in lines] == expected.rows()


def test_query_prints_explanations_and_traces(run_query):
    assert "parent(ann, bob)  [fact" in run_query("ancestor(ann, cy)", "--why")
    assert "ann is an ancestor of cy because" in run_query("ancestor(ann, cy)", "--sentences")
    assert json.loads(run_query("heir(cleo)", "--why-not", "--format", "json"))["holds"] is False
    assert run_query("heir(cora)", "--why", "--format", "csv").startswith("step,text,")
    assert "round 2" in run_query("ancestor(X, Y)", "--trace")


def test_limit_stops_at_the_first_of_infinitely_many_answers(run_query):
    program = "nat(0). nat(N) :- nat(M), N is M + 1."
    assert run_query("nat(X)", "--limit", "2", text=program) == "X\n0\n1\n"
    assert "applies to answers" in run_query("heir(X)", "--limit", "2", "--why", status=2)


def test_query_errors_suggest_fix(run_query):
    assert "did you mean ancestor?" in run_query("ancester(ann, X)", status=2)
    assert "do not mix" in run_query("heir(X)", "--count", "--why", status=2)
    counter_program = "nat(0). nat(N) :- nat(M), M < 500, N is M + 1."
    assert "--max-rounds" in run_query(
        "nat(X)", "--max-rounds", "20", text=counter_program, status=2
    )
    assert run_query("nat(X)", "--count", "--max-rounds", "2000", text=counter_program) == "501\n"


def test_query_dispatches_between_network_and_clauses(run_query):
    text = GARDEN_NETWORK + "plant(rose)."
    rows = json.loads(run_query("rain | wet = yes", "--format", "json", text=text))
    assert list(rows[0].values()) == ["yes", pytest.approx(0.18 / 0.26)]
    assert run_query("plant(X)", text=text) == "X\nrose\n"


def test_small_query_loads_no_heavy_library(examples):
    code = (
        "import sys; from symml.cli import run;"
        f"run(['query', {str(examples / 'playtennis.kb')!r}, '-q', 'play(d1, C)']);"
        "run(['repl']);"
        "heavy = {'numba', 'polars', 'scipy', 'rich', 'prompt_toolkit'};"
        "heavy |= {'symml.models.database_input', 'symml.models.probabilistic'};"
        "print(heavy & set(sys.modules))"
    )
    process = subprocess.run(
        [sys.executable, "-c", code], input=b"p(1). p(2).", capture_output=True
    )
    assert process.stdout.split() == [b"C", b"no", b"added", b"set()"]
