import json
import re
import signal
import sqlite3
from pathlib import Path

import pytest

import symml
from symml.cli.repl.input_parser import REPL_COMMANDS
from symml.cli.repl.shell import HANDLERS


@pytest.mark.parametrize(
    "entry", ["heir(X)", "heir(X).", "?- heir(X).", "query heir(X)", ":query heir(X) --backward"]
)
def test_query_accepts_every_syntax(run_entries, entry):
    assert run_entries(":load family.kb", entry) == "X\ncora\n"


def test_bare_fact_is_treated_as_query(run_entries):
    assert "add parent(ann, zed)" in run_entries("load family.kb", "parent(ann, zed).")
    assert "add likes(ann, tea)" in run_entries("likes(ann, tea).", fails=True)
    assert run_entries("?- parent(ann, zed).") == "no\n"
    assert run_entries("add parent(ann, zed)", "parent(ann, zed).") == "yes\n"
    assert run_entries("retract(parent(ann, zed)).", "parent(ann, zed) --count") == "0\n"


def test_rules_and_blocks_span_lines(run_entries):
    run_entries("e(1, 2). e(2, 3).", "p(X, Z) :-\n  e(X, Y),\n\n  e(Y, Z).")
    assert run_entries("p(1, Z)") == "Z\n3\n"
    run_entries("classifier big {\n r1: if size > 3 then yes.\n otherwise no.\n}")
    assert run_entries("classify size = 4").startswith("big = yes")


def test_predicate_may_have_command_name(run_entries):
    assert run_entries("add list(a)", "save :- list(a).", "list(X)") == "X\na\n"
    assert run_entries("?- save.") == "yes\n"


def test_shell_continues_after_errors(run_entries):
    script = (
        "load nothing.kb\nlod x\nparent(ann, X\nload family.kb\nlearn --no\n'\nheir(X)\nexit\nhelp"
    )
    output = run_entries(script, fails=True)
    assert (
        output.startswith("X\ncora\n")
        and "did you mean load?" in output
        and "why not" not in output
    )


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer signal")
def test_interrupt_leaves_workspace_unchanged(run_entries):
    run_entries("load family.kb", "nat(0). nat(N) :- nat(M), N is M + 1.", "limits rounds 1e9")
    previous_handler = signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.2)
    assert "interrupted" in run_entries("nat(X)")
    signal.signal(signal.SIGALRM, previous_handler)
    assert run_entries("heir(X)") == "X\ncora\n"
    assert "limit of 50 rounds" in run_entries("limits rounds=50", "nat(X)", fails=True)


def test_classify_predicts_and_why_explains(run_entries):
    assert run_entries(
        "load playtennis.kb", "classify Outlook = Sunny, humidity = high"
    ).startswith("play = no")
    assert run_entries("why").startswith("play(it, no)")
    assert json.loads(run_entries("why not yes --json"))["holds"] is False
    assert run_entries("play(it, C)") == "C\nno\n"
    assert run_entries("classify outlook = rain, wind = strong as no") == "true: play is no\n"
    assert run_entries("classify {outlook = overcast} as no") == "false: play is not no\n"
    assert "stormy" in run_entries("classify d6")
    assert "did you mean outlook?" in run_entries("classify outlok = rain", fails=True)
    assert run_entries("play(D, C) --count") == "14\n"


@pytest.mark.parametrize("spec", ["tree(max_depth=3, criterion=gini)", "knn", "naive_bayes"])
def test_learn_sets_current_model(run_entries, spec):
    run_entries(f"learn penguins.csv --target species --with {spec}")
    case = "island = Biscoe, flipper_length_mm = 225, bill_length_mm = 49, bill_depth_mm = 14.5"
    assert run_entries(f"classify {case}").startswith("species = 'Gentoo'")
    assert "Gentoo" in run_entries("why")
    assert run_entries(f"classify {case} as adelie").startswith("false")
    assert "is a number" in run_entries("classify bill_length_mm = long", fails=True)
    assert len(run_entries("predict penguins.csv --format csv").splitlines()) >= 345
    assert "accuracy" in run_entries("score penguins.csv")
    name = "m.npz" if spec == "knn" else "m.kb"
    assert run_entries(f"save {name}", f"load {name}", f"classify {case}").startswith(
        "species = 'Gentoo'"
    )


def test_learn_replaces_previous_learned_model(run_entries, shell):
    run_entries("load playtennis.kb", "learn --with tree", "learn --with tree(max_depth=1)")
    assert len(shell.workspace.blocks) == 2
    assert "one file must be named" in run_entries("save", fails=True)
    assert "14 of 14" in run_entries("use play", "score")


def test_commands_see_edited_rules(run_entries):
    run_entries("load playtennis.kb", "muggy: if outlook = sunny then no.")
    assert "muggy" in run_entries("diff") and "12 of 14" in run_entries("score")
    assert "<current>" in run_entries("late: if outlook = sunny and wind = weak then yes.", "check")
    database = sqlite3.connect(":memory:")
    database.execute("CREATE TABLE data AS SELECT 'sunny' outlook, 'weak' wind")
    assert database.execute(run_entries("retract late", "export sql")).fetchone()[-2:] == (
        "no",
        "muggy",
    )
    assert "is an input" in run_entries("export sql -o playtennis.kb", fails=True)


def test_rule_is_inserted_or_moved_at_any_position(run_entries):
    def list_names(*entries):
        run_entries(*entries)
        return re.findall(r"(\w+): if", run_entries("list k"))

    run_entries("classifier k { a: if x > 1 then y. b: if x > 2 then n. otherwise n. }")
    assert list_names("before a if x > 9 then n.") == ["r3", "a", "b"]
    assert list_names("after a c: if x < 0 then y") == ["r3", "a", "c", "b"]
    assert list_names("before otherwise, a: if x > 1 then y.") == ["r3", "c", "b", "a"]
    assert "must be the last" in run_entries("after otherwise if x = 5 then y.", fails=True)
    assert "no other rule z" in run_entries("before z if x = 5 then y.", fails=True)
    assert list_names("undo") == ["r3", "a", "c", "b"]


def test_check_write_updates_workspace_counts(run_entries):
    run_entries("load playtennis.kb", "muggy: if outlook = sunny then no.")
    assert "[no: 3, yes: 2]" in run_entries("check --data playtennis.kb --write", "list muggy")


def test_reload_keeps_changes_and_save_protects_file(run_entries):
    file = Path("family.kb")
    run_entries("load family.kb", "add parent(eli, fay)")
    file.write_text(file.read_text() + "parent(eli, gil).  % a late one\n")
    assert "changed since" in run_entries("save", fails=True)
    assert run_entries("reload", "parent(eli, X)") == "X\nfay\ngil\n"
    assert "exists" in run_entries("save playtennis.kb", fails=True)
    run_entries("save")
    assert all(text in file.read_text() for text in ("% a late one", "% The royal", "(eli, fay)"))
    assert run_entries("add parent(eli, hal)", "reload --force", "parent(eli, X) --count") == "2\n"
    file.write_text("broken(")
    run_entries("reload", fails=True)
    assert run_entries("parent(eli, X) --count") == "2\n"


def test_save_keeps_or_reports_comments_of_retracted_facts(run_entries):
    output = run_entries("load family.kb", "retract parent(ann, bob). renounced(cleo).", "save")
    for comment in ("% The royal house", "% left to keep bees"):
        assert comment in output + Path("family.kb").read_text()


def test_save_to_other_directory_inlines_included_files(run_entries):
    Path("in").mkdir()
    Path("in/a.kb").write_text('include "b.kb".\nfacts edge from "e.csv".\n')
    Path("in/b.kb").write_text("% about b\nb(1).\n")
    Path("in/e.csv").write_text("from,to\n1,2\n")
    run_entries("load in/a.kb", "save in/copy.kb", "save out.kb")
    assert 'include "b.kb"' in Path("in/copy.kb").read_text()
    assert "% about b" in Path("out.kb").read_text()
    assert list(symml.load("out.kb").query("b(X), edge(X, Y)")) == [{"X": 1, "Y": 2}]


def test_quit_with_unsaved_changes_needs_confirmation(run_entries, shell):
    shell.is_interactive = True
    assert "not saved" in run_entries("add p(1)", "quit") and not shell.is_finished
    run_entries("quit")
    assert shell.is_finished


def test_save_writes_learned_network_with_clauses(run_entries):
    run_entries("load family.kb", "learn penguins.csv --target species --with naive_bayes")
    answer = run_entries("species | island = Dream")
    assert run_entries("save both.kb", "reload --force", "species | island = Dream") == answer
    assert run_entries("heir(X)") == "X\ncora\n"


def test_classify_uses_relational_theory(run_entries):
    Path("east.kb").write_text(":- set(target, east/1).\neast(T) :- has_car(T, C), short(C).")
    assert run_entries("load east.kb", "classify has_car(this, c), short(c)") == "class = pos\n"
    assert "short(c)  [missing]" in run_entries("classify has_car(this, c) as pos", "why not")
    assert "ask `east(t1)`" in run_entries("classify t1", fails=True)


def test_every_output_path_is_checked_against_loaded_files(run_entries):
    run_entries("load family.kb", "split penguins.csv --target species -o a.csv -o b.csv")
    assert Path("a.csv").exists() and Path("b.csv").exists()
    assert "is an input" in run_entries("split penguins.csv -o a.csv -o family.kb", fails=True)


def test_classify_parses_values_like_table_cells(run_entries):
    rules = "attribute day: date. attribute x: number. r1: if x is missing then a."
    run_entries(f"classifier k {{ {rules} r2: if day > '2024-01-20' then b. otherwise c. }}")
    assert "r1" in run_entries("classify x = 'NA'")
    assert "r2" in run_entries("classify x = '1,234.5', day = '31 Jan 2024'")
    assert "two ways" in run_entries("classify x = 1, day = '01/02/2024'", fails=True)


def test_commands_on_unsaved_state_write_no_model_file(run_entries, monkeypatch):
    run_entries("load playtennis.kb", "muggy: if outlook = sunny then no.")
    monkeypatch.setattr("tempfile.mkdtemp", None)
    assert "12 of 14" in run_entries("score --type outlook=category")
    assert len(run_entries("sample -n 3").splitlines()) == 4
    assert "14 of 14" in run_entries("learn --with tree")


def test_predict_without_data_names_the_cause(run_entries):
    assert "no data is named" in run_entries(
        "learn penguins.csv --target species", "predict", fails=True
    )


def test_every_repl_command_has_a_handler():
    assert set(HANDLERS) == set(REPL_COMMANDS)
