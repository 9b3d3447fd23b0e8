"""`symml format` keeps every comment and the meaning, and changes a file only as a whole."""

import random
import re
from itertools import pairwise
from pathlib import Path

import pytest
from pygments.token import Comment, Operator, Punctuation, Text

import symml
from symml.cli import run
from symml.errors import LanguageError
from symml.logic import formatter
from symml.logic.parser import parse_program
from symml.logic.printer import program_text
from symml.logic.syntax.pygments_lexer import SymmlLexer

ROOT = Path(__file__).parents[2]
SOURCES = sorted([*ROOT.glob("examples/*.kb"), *ROOT.glob("tests/saved/1/*.kb")])
MAX_SOURCE_BYTES = 4000


def print_without_comments(text):
    tokens = SymmlLexer().get_tokens_unprocessed(program_text(parse_program(text)))
    return [value for _, kind, value in tokens if kind not in Comment and value.strip()]


def test_comments_inside_statements_are_kept():
    rng = random.Random(0)
    for path in (path for path in SOURCES if path.stat().st_size < MAX_SOURCE_BYTES):
        original = path.read_text(encoding="utf-8")
        tokens = pairwise([(0, Text, ""), *SymmlLexer().get_tokens_unprocessed(original)])
        text = "".join(
            value + rng.choice([f"% c{n}_\n", f"/* c{n}_ */ ", ""])
            if value.isspace() and (previous[1] in Punctuation or previous[1] in Operator)
            else value
            for previous, (n, _, value) in tokens
        )
        result = symml.format_source(text)
        assert sorted(re.findall(r"c\d+_", result)) == sorted(re.findall(r"c\d+_", text)), path
        assert print_without_comments(result) == print_without_comments(original), path
        assert symml.format_source(result) == result, path


@pytest.mark.parametrize(
    "text",
    [
        "greeting --> [hello],  % a word\n    name.  % a phrase\n",
        ":- op(700, xfx, likes).\n% a fact\nann likes  tea.\np(a).\n",
        "p(a).\nend_of_file.\nnot ( the language\n",
        "% a title\nformat 2.\np(a).\n",
        "% a title\r\np(a).\r\n",
        "",
    ],
)
def test_text_is_unchanged(text):
    assert symml.format_source(text) == text


@pytest.mark.parametrize(
    "printed, message",
    [("p(1).\n", "lose this comment"), ("p(1.0). % c\n", "change"), ("p( % c\n", "change")],
)
def test_faulty_printer_is_detected(monkeypatch, printed, message):
    monkeypatch.setattr(formatter, "program_text", lambda *_: printed)
    with pytest.raises(LanguageError, match=message):
        symml.format_source("p(1). % c")


def test_command_checks_and_then_formats(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    texts = {"invalid.kb": "p(a", "messy.kb": "p(a):-q.", "clean.kb": "p(a).\n"}
    for name, text in texts.items():
        Path(name).write_text(text)
    assert run(["format", "messy.kb", "clean.kb", "--check"]) == 1
    assert capsys.readouterr().out == "would format messy.kb\n"
    assert Path("messy.kb").read_text() == texts["messy.kb"]
    assert run(["format", *texts]) == 2
    assert "invalid.kb:1" in capsys.readouterr().err
    assert {path.name: path.read_text() for path in Path().iterdir()} == texts | {
        "messy.kb": "p(a) :- q.\n"
    }
    assert run(["format", "messy.kb", "clean.kb", "--check"]) == 0
