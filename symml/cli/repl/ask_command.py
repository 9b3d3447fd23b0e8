"""The REPL's `ask` command: a dialogue for the missing facts of a goal or a classification."""

import re
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress

from symml.cli.diagnostics import show_error
from symml.cli.progress_bar import progress_display
from symml.cli.repl.session import Workspace
from symml.cli.streams import print_result
from symml.engine.consultation.dialogue import Consultation, Question, Reply
from symml.errors import DataError, LanguageError, SymmlError
from symml.learners.explanation_text import format_truncated_list
from symml.logic.integrity import TypedArgument
from symml.logic.parser import parse_goal, parse_term
from symml.logic.printer import show
from symml.logic.program import Program
from symml.logic.syntax.source_text import QUOTED
from symml.logic.terms import Term, iter_variables
from symml.logic.unification import match
from symml.progress import log_note

type ReplyReader = Callable[[str], str]
"""Shows a prompt and returns the user's line. It raises EOFError at the end of the input."""

KEYWORD_REPLIES: dict[str, bool | None] = {
    **dict.fromkeys(["yes", "y", "true"], True),
    **dict.fromkeys(["no", "n", "false", "none"], False),
    **dict.fromkeys(["unknown", "skip", "?", ""], None),
}
TYPE_HINTS = {"number": "number", "integer": "integer", "date": "YYYY-MM-DD", "list": "[list]"}
STOP_REPLIES = ("stop", "quit")


class DialogueStopped(Exception):
    """The user ended the dialogue before its last question."""


def read_reply(read_line: ReplyReader, prompt: str, explanation: str) -> str:
    """Return the reply to `prompt`. The reply `why` prints `explanation` and repeats the prompt."""
    while True:
        try:
            with progress_display.track_job(is_running=False):
                text = read_line(prompt).strip().removesuffix(".")
        except EOFError:
            raise DialogueStopped from None
        if text.lower() in STOP_REPLIES:
            raise DialogueStopped
        if text.lower().rstrip("?") != "why":
            return text
        print_result(explanation)


def consult_user(workspace: Workspace, goal: str, read_line: ReplyReader) -> list[Question]:
    """Ask for the missing facts of `goal`, add the replies, and return what is still unknown."""
    consultation = Consultation(workspace.kb, goal, workspace.false_facts)
    with suppress(DialogueStopped):
        while question := consultation.question:
            print_result(f"asking because {question.reason}")
            _ask_until_valid(consultation, question, read_line)
    if consultation.added_statements or consultation.false_facts != workspace.false_facts:
        workspace.add_replies(Program((*consultation.added_statements,)), consultation.false_facts)
    return consultation.open_questions


def log_unknown_facts(texts: Sequence[str]) -> None:
    if texts:
        sys.stdout.flush()
        log_note(f"this could change with what is still unknown: {format_truncated_list(texts)}")


def _ask_until_valid(consultation: Consultation, question: Question, read: ReplyReader) -> None:
    rule_lines = [f"  {show(call.clause)}" for call in reversed(question.calls)]
    explanation = (
        "\n".join(["these rules need it:", *rule_lines]) if rule_lines else question.reason
    )
    while True:
        text = read_reply(read, _format_prompt(question), explanation)
        try:
            consultation.answer_question(_parse_reply(text, question))
        except SymmlError as error:
            show_error(type(error)(error.cause, fix=error.fix))
        else:
            return


def _format_prompt(question: Question) -> str:
    if not question.arguments:
        return f"{question.text}? [yes/no/unknown] "
    return (
        f"{question.text}? [{', '.join(map(_format_hint, question.arguments))} / none / unknown] "
    )


def _format_hint(argument: TypedArgument) -> str:
    if isinstance(argument.value_type, tuple):
        return "|".join(map(show, argument.value_type))
    return TYPE_HINTS.get(argument.value_type, argument.name)


def _parse_reply(text: str, question: Question) -> Reply:
    """Parse a keyword, or facts separated by `;`. Each is written whole, or as its values."""
    arguments = question.arguments
    allowed_values = [*item.value_type for item in arguments if isinstance(item.value_type, tuple)]
    if text.lower() in KEYWORD_REPLIES and text.lower() not in allowed_values:
        return KEYWORD_REPLIES[text.lower()]
    if not arguments:
        raise DataError(f"{text} is not a reply", fix="type yes, no, unknown, why or stop")
    return [_parse_row(row, question) for row in _split_outside_quotes(text, ";")]


def _parse_row(text: str, question: Question) -> list[Term]:
    if text.startswith(f"{question.atom.name}("):
        bindings = match((question.atom,), parse_goal(text))
        if bindings is None:
            raise DataError(f"{text} is not a fact of the form {question.text}")
        return [
            bindings[variable] for variable in dict.fromkeys(iter_variables(*question.atom.args))
        ]
    cells = _split_outside_quotes(text, ",")
    values = map(_parse_value, cells, question.arguments, strict=False)
    return [*values, *cells[len(question.arguments) :]]


def _split_outside_quotes(text: str, separator: str) -> list[str]:
    parts = re.findall(rf"(?:{QUOTED}|\[[^\]]*\]|[^{separator}])+", text)
    return [part.strip() for part in parts]


def _parse_value(text: str, argument: TypedArgument) -> Term:
    """Return a number, a list or a quoted symbol as such, and other text as a symbol."""
    if re.fullmatch(rf"{QUOTED}|\[.*\]", text):
        return parse_term(text)
    if argument.value_type != "symbol":
        with suppress(LanguageError):
            if isinstance(number := parse_term(text), int | float):
                return number
    allowed_values = argument.value_type if isinstance(argument.value_type, tuple) else ()
    return text.lower() if text not in allowed_values and text.lower() in allowed_values else text
