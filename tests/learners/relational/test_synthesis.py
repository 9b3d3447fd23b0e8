"""Program synthesis, checked against Python functions and against SWI-Prolog."""

import random
import subprocess
import sys

import pytest

import symml
from symml.data.relational.examples import Examples
from symml.learners.relational.learner import RelationalRules
from symml.logic.parser import parse_goal
from tests.learners.relational.programs import (
    LISTS,
    TASKS,
    Task,
    draw_list,
    draw_one_list,
    generate_atoms,
    generate_examples,
)

QUICK_TASKS = [
    *("sum", "minimum", "keep even", "concatenate", "has duplicate"),
    *("factorial", "fibonacci", "length from nothing"),
]


def format_clauses(learner):
    return [str(rule.clause) for rule in learner.rules_[:-1]]


@pytest.fixture(scope="module", params=QUICK_TASKS)
def solved_task(request):
    task = TASKS[request.param]
    return task, RelationalRules().fit(generate_examples(task))


def test_program_generalizes(solved_task):
    task, learner = solved_task
    assert learner.score(generate_examples(task, seed=1)) == 1


def test_program_terminates_and_computes_in_untabled_prolog(solved_task, find_program, tmp_path):
    task, learner = solved_task
    positives, negatives = generate_atoms(task, seed=1)
    exported = symml.export(learner.model_, "prolog").replace(":- table", "% table")
    (tmp_path / "rules.pl").write_text(exported)
    (tmp_path / "bk.pl").write_text(task.background)
    checks = [f"check(once({atom}))." for atom in positives]
    checks += [f"check(\\+ {atom})." for atom in negatives]
    if "-" in learner.modes_[0]:
        calls = (parse_goal(atom)[0] for atom in positives)
        checks += [
            f"check(setof(Y, f({', '.join(map(str, inputs))}, Y), [{output}]))."
            for *inputs, output in (call.args for call in calls)
        ]
    (tmp_path / "checks.pl").write_text("\n".join(checks))
    goal = "forall(check(Goal), (Goal -> true ; print(Goal), nl))"
    command = [find_program("swipl"), "-q", "-g", goal, "-t", "halt"]
    command += ["rules.pl", "bk.pl", "checks.pl"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert (result.returncode, result.stdout) == (0, "")


def test_saved_program_computes_its_output(tmp_path):
    RelationalRules().fit(generate_examples(TASKS["sum"])).save(tmp_path / "sum.kb")
    (tmp_path / "bk.pl").write_text(LISTS)
    knowledge_base = symml.KnowledgeBase.read(tmp_path / "sum.kb", tmp_path / "bk.pl")
    assert knowledge_base.query("f([100, 20, 3], N)").rows() == [(123,)]


def test_function_is_learned_from_positives_alone():
    positives, _ = generate_atoms(TASKS["maximum"])
    learner = RelationalRules().fit(Examples.of(LISTS, positives))
    assert learner.score(generate_examples(TASKS["maximum"], seed=1)) == 1


def test_filter_is_learned_from_long_lists():
    task = TASKS["keep even"]._replace(draw=lambda rng: (draw_list(rng, 1, 30, 100),))
    learner = RelationalRules().fit(generate_examples(task, count=8))
    assert learner.score(generate_examples(TASKS["keep even"], seed=1)) == 1


def test_output_may_be_the_first_argument():
    positives = ["f(2, [a, b])", "f(0, [])", "f(3, [c, c, d])", "f(1, [e])", "f(2, [d, a])"]
    learner = RelationalRules().fit(Examples.of("", positives, ["f(1, [])", "f(2, [a])"]))
    assert learner.modes_[0] == "f(-number, +list(term))"


def test_directions_are_inferred_and_unusable_predicates_are_named(caplog):
    background = LISTS + "spin(N, M) :- K is N + 1, spin(K, M).\nwide(A, A, A, A, A).\n"
    learner = RelationalRules().fit(generate_examples(Task(draw_one_list, len, background)))
    assert {
        "sum(+number, +number, -number)",
        "prepend(-number, -list(number), +list(number))",
        "even(+number)",
    } <= set(learner.modes_)
    assert "not using spin/2 in a program: a call does not end" in caplog.text
    assert "not using wide/5 in a program: it has more than 4 arguments" in caplog.text


def test_exclude_and_modes_restrict_the_program():
    examples = generate_examples(TASKS["sum"])
    assert "prepend" not in str(RelationalRules(exclude=["prepend"]).fit(examples))
    modes = ["sum(+n, +n, -n)", "f(+l, -n)"]
    assert format_clauses(RelationalRules(modes=modes).fit(examples))[0] == "f([], 0)."


def test_noisy_examples_fall_back_to_rules(caplog):
    task = Task(draw_one_list, lambda items: items[0] % 2 == 0, LISTS)
    positives, negatives = generate_atoms(task)
    examples = Examples.of(LISTS, positives + negatives[:1], negatives)
    learner = RelationalRules(effort=0.02).fit(examples)
    assert "found no program" in caplog.text
    assert learner.score(generate_examples(task, seed=1)) == 1


@pytest.mark.parametrize("name", ["member", "reverse", "sorted"])
def test_reference_tasks_are_solved(name, reference_data):
    directory = reference_data / "synthesis" / name
    learner = RelationalRules().fit(*symml.read_data(directory / "bk.pl", directory / "train.pl"))
    assert learner.score(*symml.read_data(directory / "bk.pl", directory / "test.pl")) >= 0.995


def test_command_imports_neither_numba_nor_polars(examples):
    script = (
        "import sys; from symml.cli import run; run(sys.argv[1:]);"
        "print({'numba', 'polars', 'scipy'} & set(sys.modules))"
    )
    files = examples / "list_maximum/bk.pl", examples / "list_maximum/train.pl"
    output = subprocess.check_output([sys.executable, "-c", script, "learn", *files], text=True)
    assert output.startswith("largest(") and output.endswith("set()\n")


def test_background_may_use_cut():
    larger = "larger(A, B, A) :- A >= B, !.\nlarger(_, B, B).\n"
    task = Task(draw_one_list, max, larger)
    learner = RelationalRules().fit(generate_examples(task))
    unseen = Examples.of(
        larger, ["f([9, 4], 9)", "f([2, 8, 5], 8)"], ["f([9, 4], 4)", "f([4, 9], 4)"]
    )
    assert "larger(" in str(learner) and learner.score(unseen) == 1


def test_long_lists_do_not_hide_a_program_with_two_recursive_clauses():
    rng = random.Random(0)
    lengths = 1, 2, 2, 3, 3, 15, 40, 80, 120
    lists = [[rng.randrange(-20, 30) for _ in range(length)] for length in lengths]
    atoms = [f"gain({items}, {sum(max(item, 0) for item in items)})" for items in lists]
    background = "add(X, Y, Z) :- Z is X + Y. positive(X) :- X > 0."
    model = RelationalRules().fit(Examples.of(background, atoms)).model_
    model.add(background)
    assert model.query("gain([5, -7, 30, -1], N)").rows() == [(35,)]
