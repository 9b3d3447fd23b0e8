"""Tab completion of commands, paths, options, predicates, attributes and their values."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice

from prompt_toolkit.completion import CompleteEvent, Completer, Completion, PathCompleter
from prompt_toolkit.document import Document

from symml.cli.repl.argument_values import find_open_call, list_argument_values
from symml.cli.repl.input_parser import (
    CLI_COMMANDS,
    FLAGS,
    LANGUAGE_COMMANDS,
    REPL_COMMANDS,
    STATEMENT_KEYWORDS,
    parse_input,
)
from symml.cli.repl.program_merge import find_named_statements
from symml.cli.repl.rule_editor import list_rule_names
from symml.cli.repl.shell import Shell
from symml.errors import SymmlError
from symml.learners.registry import SPECS
from symml.logic.syntax.literals import format_constant, format_symbol
from symml.logic.syntax.source_text import QUOTED
from symml.models.protocol import ProbabilisticModel, get_schema
lazy from symml.cli.repl.classify_command import list_classes

COMMANDS = sorted({*REPL_COMMANDS, *CLI_COMMANDS})
MAX_COMPLETIONS = 500
PATH_COMPLETER = PathCompleter(expanduser=True)


class ReplCompleter(Completer):
    def __init__(self, shell: Shell) -> None:
        self.shell = shell

    def get_completions(self, document: Document, event: CompleteEvent) -> Iterator[Completion]:
        input_text = document.text_before_cursor
        command = parse_input(input_text).command if re.search(r"\S\s", input_text) else ""
        if command in ("load", "reload", "save", "symml", *CLI_COMMANDS) and command != "query":
            word = re.split(r"(?<!\\)\s", input_text)[-1]
            if not re.search(r"--with\s+\S*$", input_text):
                yield from _complete_path(word, event)
                return
        word = _find_last_word(input_text)
        prefix = word.lstrip("'").casefold()
        with suppress(SymmlError):
            candidates = self._list_candidates(command, input_text.removesuffix(word), word)
            matches = (
                name for name in candidates if name.lstrip("'").casefold().startswith(prefix)
            )
            for name in islice(dict.fromkeys(matches), MAX_COMPLETIONS):
                yield Completion(name, -len(word))

    def _list_candidates(self, command: str, preceding_text: str, word: str) -> Iterable[str]:
        workspace = self.shell.workspace
        if word.startswith("-"):
            return [f"--{flag}" for flag in FLAGS]
        if command == "limits":
            return workspace.kb.limits.__slots__
        if command == "help" or preceding_text.strip() == ":":
            return COMMANDS
        if command not in ("", "list", "edit", *LANGUAGE_COMMANDS):
            return workspace.list_models() if command == "use" else SPECS
        if call := find_open_call(preceding_text):
            return list_argument_values(workspace.kb, *call)
        if command in ("list", "edit", "retract") and preceding_text.strip() == command:
            return self._list_statement_names()
        commands = [] if preceding_text.strip() else [*COMMANDS, *STATEMENT_KEYWORDS]
        predicates = [] if command == "classify" else self.shell.list_predicate_names()
        model_candidates = self._list_model_candidates(preceding_text)
        if model_candidates and re.search(r"(=|\bas|\bthen)\s*$", preceding_text):
            return model_candidates
        return [*commands, *map(format_symbol, predicates), *model_candidates]

    def _list_statement_names(self) -> list[str]:
        workspace = self.shell.workspace
        names = [statement.name for statement in find_named_statements(workspace.kb.program)]
        predicates = self.shell.list_predicate_names()
        return list(map(format_constant, [*predicates, *names, *list_rule_names(workspace)]))

    def _list_model_candidates(self, preceding_text: str) -> list[str]:
        """Return the current model's classes, categories or attributes, as the context requires."""
        workspace = self.shell.workspace
        if workspace.standalone_model is None and not workspace.name:
            return []
        model = workspace.model
        schema = get_schema(model)
        if re.search(r"\b(as|then)\s+$", preceding_text):
            return list(map(format_constant, list_classes(model)))
        if test_match := re.search(r"(\w+)\s*!?=\s*$", preceding_text):
            for attribute in schema:
                if attribute.name == test_match[1]:
                    return list(map(format_symbol, attribute.categories))
        query_words = model.completion_words if isinstance(model, ProbabilisticModel) else []
        return [*(format_symbol(candidate.name) for candidate in schema), *query_words]


def _find_last_word(text: str) -> str:
    """Return the word that ends `text`, which may be a quoted symbol that is not closed yet."""
    words = re.findall(rf"{QUOTED}|'[^']*\Z|[\w-]*", text)
    return words[-2] if len(words) > 1 and text.endswith(words[-2]) else ""


def _complete_path(word: str, event: CompleteEvent) -> Iterator[Completion]:
    for completion in PATH_COMPLETER.get_completions(Document(word.replace("\\ ", " ")), event):
        suffix = "/" if completion.display_text.endswith("/") else ""
        yield Completion(completion.text.replace(" ", "\\ ") + suffix, display=completion.display)
