"""The REPL's commands. Each is a method in `HANDLERS` that takes the text after its name."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path

from symml.cli.diagnostics import ERROR_STATUS, OUT_OF_MEMORY, report_diagnostics, show_error
from symml.cli.output import format_rows, write_output
from symml.cli.repl import help_text, input_parser, list_command, rule_editor
from symml.cli.repl.constraint_monitor import ConstraintMonitor
from symml.cli.repl.edit_command import KnowledgeBaseEditor
from symml.cli.repl.input_parser import (
    CLI_COMMANDS,
    REPL_COMMANDS,
    split_arguments,
    split_options,
    strip_comments_and_quotes,
)
from symml.cli.repl.program_merge import find_named_statements
from symml.cli.repl.query_runner import OutputOptions, answer_goal, is_probabilistic, write_trace
from symml.cli.repl.session import Workspace
from symml.cli.repl.undo_history import UndoHistory
from symml.cli.streams import print_diagnostic, print_result
from symml.engine.standard_library import is_built_in
from symml.errors import QueryError, SymmlError, UndefinedPredicateError, suggest_name
from symml.learners.explanation_text import format_count
from symml.logic.clauses import Atom, Clause
from symml.logic.facts import is_ground_fact
from symml.logic.parser import parse_goal
from symml.logic.printer import show
from symml.logic.program import Program
from symml.logic.syntax.grammar_source import KeywordType, list_keywords
from symml.models.protocol import ProbabilisticModel
from symml.progress import log_note
lazy from symml.cli.repl import ask_command, classify_command, missing_attributes
lazy from symml.cli.repl.ask_command import ReplyReader
lazy from symml.cli.repl.classify_command import ClassificationRequest
lazy from symml.cli.repl.command_runner import run_command

MAX_ROWS = 40
_CONNECTIVES = "|".join(list_keywords(KeywordType.CONNECTIVE))
COMMAND_LIKE_WORD = re.compile(rf"[a-z_]+(?=\s+(?!({_CONNECTIVES})\b)[\w'\"./~]|\.?$)")


class Shell:
    """Executes REPL entries against a workspace.

    `last_question` is the goal or classification that `why` explains by default, `last_request`
    is the last classification, and `exit_status` is the highest status of any entry.
    `read_line` gets the replies in `ask`. By default, they are the next lines of the input.
    """

    def __init__(self, workspace: Workspace, is_interactive: bool = False) -> None:
        self.workspace, self.is_interactive = workspace, is_interactive
        self.output_options = OutputOptions(max_rows=MAX_ROWS if is_interactive else None)
        self.last_question: str | ClassificationRequest | None = None
        self.last_request: ClassificationRequest | None = None
        self.is_finished = self.has_warned_unsaved = False
        self.exit_status = 0
        self._failed_paths: Sequence[Path] = ()
        self.read_line: ReplyReader = self._read_next_line
        self._input_lines: Iterator[str] = iter(())
        self._history = UndoHistory()
        self._constraint_monitor = ConstraintMonitor()
        self._editor = KnowledgeBaseEditor()

    def run(self, lines: Iterable[str]) -> None:
        """Execute the entries in `lines` until they end or one is `quit`."""
        self._input_lines = iter(lines)
        for input_text in input_parser.iter_complete_inputs(self._input_lines):
            with self.report_errors():
                self.execute(input_text)
            if self.is_finished:
                break

    def _read_next_line(self, prompt: str) -> str:
        line = next(self._input_lines, None)
        print_result(prompt + (line or "").strip())
        if line is None:
            raise EOFError
        return line

    @contextmanager
    def report_errors(self) -> Iterator[None]:
        """Print and suppress any exception from the block, and record the exit status."""
        try:
            with report_diagnostics():
                yield
        except KeyboardInterrupt:
            self.record_status(ERROR_STATUS)
            print_diagnostic("\ninterrupted")
        except BrokenPipeError:
            self.is_finished = True
            return
        except SymmlError as error:
            self.record_status(ERROR_STATUS)
            show_error(error)
        except MemoryError:
            self.record_status(ERROR_STATUS)
            show_error(OUT_OF_MEMORY)
        except Exception as error:
            self.record_status(ERROR_STATUS)
            show_error(SymmlError(f"{type(error).__name__}: {error}"))
        sys.stdout.flush()

    def record_status(self, status: int) -> None:
        self.exit_status = max(self.exit_status, status)

    def execute(self, input_text: str) -> None:
        command, text = input_parser.parse_input(input_text)
        self.has_warned_unsaved = self.has_warned_unsaved and command == "quit"
        workspace, snapshot = self.workspace, self.workspace.take_snapshot()
        self._run_command(command, text, input_text)
        is_changed = (
            self.workspace is not workspace
            or workspace.operations is not snapshot.operations
            or workspace.standalone_model is not snapshot.standalone_model
        )
        if is_changed and command != "save":
            if command != "undo":
                self._history.record_change(input_text, snapshot)
            self.report_constraints()

    def report_constraints(self) -> None:
        sys.stdout.flush()
        self._constraint_monitor.report_changes(self.workspace.kb)

    def _run_command(self, command: str, text: str, input_text: str) -> None:
        if command == "sample" and text.rstrip(".").isdigit() and is_probabilistic(self.workspace):
            self.handle_query(input_text)
        elif command in REPL_COMMANDS:
            HANDLERS[command](self, text)
        elif command == "symml":
            self._run_cli_command(*split_arguments(text))
        elif command:
            self._run_cli_command(command, *split_arguments(text))
        elif input_parser.is_statement(text):
            self.handle_add(text)
        elif strip_comments_and_quotes(text):
            self._handle_bare_input(text)

    def _run_cli_command(self, command: str, *args: str) -> None:
        if command not in (*CLI_COMMANDS, "-h", "--help", "--version"):
            raise _make_unknown_command_error(command)
        self.workspace, status = run_command(self.workspace, command, list(args))
        self.record_status(status)

    def _handle_bare_input(self, text: str) -> None:
        """Run `text` as a query. If it fails, suggest a similar command or `add`."""
        word = COMMAND_LIKE_WORD.match(text)
        try:
            if self.handle_query(text):
                return
        except SymmlError as error:
            if word and word[0] != "not" and suggest_name(word[0], [*REPL_COMMANDS, *CLI_COMMANDS]):
                is_defined = (
                    is_probabilistic(self.workspace) or word[0] in self.list_predicate_names()
                )
                raise (error if is_defined else _make_unknown_command_error(word[0])) from None
            fact = _parse_ground_fact(text)
            if fact and isinstance(error, UndefinedPredicateError) and error.name == fact.name:
                suggestion = f"{error.fix} Or, " if error.fix.endswith("?") else ""
                raise QueryError(
                    error.cause, error.span, suggestion + _format_add_hint(fact)
                ) from None
            raise
        if fact := _parse_ground_fact(text):
            sys.stdout.flush()
            log_note(_format_add_hint(fact))

    def list_predicate_names(self) -> list[str]:
        return [predicate.name for predicate in self.workspace.kb.predicates]

    def handle_query(self, text: str) -> bool:
        if re.search(r"\s(-q|--query)\b", strip_comments_and_quotes(text)):
            self._run_cli_command("query", *split_arguments(text))
            return True
        goal, output_options = split_options(text, self.output_options)
        return self._answer_goal(goal, output_options)

    def _answer_goal(self, goal: str, output_options: OutputOptions) -> bool:
        """Answer `goal`, with the last classified observation's facts if `goal` names it."""
        recent_observations = [self.last_request.observation] if self.last_request else []
        mentioned_observations = [
            observation
            for observation in recent_observations
            if show(observation.name) in re.findall(r"\w+", goal)
        ]
        has_answer = answer_goal(self.workspace, goal, output_options, mentioned_observations)
        self.last_question = goal
        return has_answer

    def handle_why(self, text: str, is_why_not: bool = False) -> None:
        text = re.sub(r"^(?=(tree|sentences|json)$)", "--", text)
        goal, output_options = split_options(
            text.rstrip("?"), replace(self.output_options, why=True)
        )
        if self.last_request and (self.last_question is self.last_request or goal):
            classes = [
                show(label).strip("'")
                for label in classify_command.list_classes(self.workspace.model)
            ]
            name = goal.strip("'\".")
            request = None if goal else self.last_request
            if name.casefold() in map(str.casefold, classes):
                expected_class = classify_command.parse_class(self.workspace.model, name)
                request = replace(self.last_request, expected_class=expected_class)
            if request:
                classify_command.explain_classification(
                    self.workspace, request, output_options, is_why_not
                )
                return
        if not goal and not isinstance(self.last_question, str):
            fix = "give a goal: `why parent(ann, bob)`"
            raise QueryError("nothing has been asked yet", fix=fix)
        self._answer_goal(goal or str(self.last_question), output_options)

    def handle_why_not(self, text: str) -> None:
        self.handle_why(text, is_why_not=True)

    def handle_trace(self, text: str) -> None:
        goal, output_options = split_options(text, replace(self.output_options, trace=True))
        if goal:
            self._answer_goal(goal, output_options)
        else:
            recent_observations = (
                [self.last_request.observation]
                if self.last_request and self.last_question is self.last_request
                else []
            )
            write_trace(self.workspace.kb.trace(None, recent_observations), output_options)

    def handle_classify(self, text: str) -> None:
        text = re.sub(r"^(?=(forward|backward)\s+[^\s=,])", "--", text)
        facts, output_options = split_options(text, self.output_options)
        if facts.startswith("[") and is_probabilistic(self.workspace):
            self._answer_goal(f"classify {facts}", output_options)
            return
        request = classify_command.parse_classification_request(self.workspace, facts)
        classify_command.print_classification(self.workspace, request, output_options)
        self.last_question = self.last_request = request
        missing_attributes.log_class_changes(self.workspace, request.observation)
        if output_options.is_explanation or output_options.trace:
            classify_command.explain_classification(
                self.workspace, request, output_options, is_why_not=False
            )

    def handle_ask(self, text: str) -> None:
        goal, output_options = split_options(text, self.output_options)
        request = missing_attributes.find_request(self.workspace, goal, self.last_request)
        if request is None:
            open_questions = ask_command.consult_user(self.workspace, goal, self.read_line)
            self._answer_goal(goal, output_options)
            ask_command.log_unknown_facts([question.text for question in open_questions])
            return
        request = missing_attributes.complete_request(self.workspace, request, self.read_line)
        classify_command.print_classification(self.workspace, request, output_options)
        self.last_question = self.last_request = request
        missing_attributes.log_class_changes(self.workspace, request.observation)

    def handle_add(self, text: str) -> None:
        if input_parser.RULE_START.match(text):
            print_result(rule_editor.add_or_replace_rule(self.workspace, text))
        else:
            self.workspace.add(rule_editor.read_statements(self.workspace, text))
            print_result("added")

    def handle_retract(self, text: str) -> None:
        workspace = self.workspace
        keywords = "|".join([*input_parser.STATEMENT_KEYWORDS, "rule"])
        name = re.sub(rf"^({keywords})\s+(?=\S+$|')|\.$", "", text)
        is_bare_name = "(" not in name
        named_statements = find_named_statements(workspace.kb.program) if is_bare_name else []
        matches = tuple(statement for statement in named_statements if show(statement.name) == name)
        if matches:
            retracted_count = workspace.retract(Program(matches))
        elif is_bare_name and name in rule_editor.list_rule_names(workspace):
            rule_editor.retract_rule(workspace, name)
            retracted_count = 1
        else:
            retracted_count = workspace.retract(rule_editor.read_statements(workspace, text))
        print_result(f"retracted {format_count(retracted_count, 'statement')}")

    def handle_list(self, text: str) -> None:
        show_all = not self.is_interactive or bool(re.search(r"(^|--)all\.?$", text))
        name = re.sub(r"(^|\s*--)all\.?$|\.$", "", text)
        if not name or (
            name in ("rules", "facts", "model") and name not in self.list_predicate_names()
        ):
            print_result(list_command.format_workspace(self.workspace, show_all))
            return
        lines = list_command.format_named_statements(self.workspace, name)
        omitted_count = len(lines) - MAX_ROWS
        if not show_all and omitted_count > 0:
            lines[MAX_ROWS:] = [f"… and {omitted_count:,} more; add --all to see them"]
        print_result("\n".join(lines))

    def handle_edit(self, text: str) -> None:
        if edited := self._editor.edit_workspace(self.workspace, text.removesuffix(".")):
            self.workspace = edited
            self._print_summary("edited")
        else:
            print_result("nothing changed")

    def handle_undo(self, text: str) -> None:
        if text:
            raise QueryError("undo takes no argument", fix="type it once for each change")
        entry, self.workspace = self._history.undo_change(self.workspace)
        first_line, *other_lines = entry.strip().splitlines()
        print_result(f"undid: {first_line}{' …' if other_lines else ''}")

    def handle_load(self, text: str) -> None:
        args = split_arguments(text)
        if not args:
            raise QueryError("no file is named", fix="write `load FILE`")
        self.open_files([Path(argument) for argument in args])

    def open_files(self, paths: Sequence[Path]) -> None:
        """Load `paths`, rereading any already loaded. `reload` retries those that fail."""
        loaded = {file.resolve() for file in self.workspace.files}
        new = [path for path in paths if path.resolve() not in loaded]
        if len(new) < len(paths):
            self.workspace = self.workspace.reload_files()
        self._failed_paths = [path for path in new if path.exists()]
        if new:
            self.workspace.load(*new)
        self._failed_paths = ()
        self._print_summary(f"loaded {', '.join(map(str, paths))}")

    def handle_reload(self, text: str) -> None:
        args = split_arguments(text)
        paths = [Path(argument) for argument in args if argument != "--force"] or self._failed_paths
        if paths:
            self.open_files(paths)
            return
        if not self.workspace.operations:
            raise QueryError("no file is loaded", fix="write `load FILE`")
        dropped_count = self.workspace.unsaved_change_count if args else 0
        self.workspace = self.workspace.reload_files(keep_changes=not args)
        self._print_summary("reloaded")
        if dropped_count:
            log_note(f"dropped {format_count(dropped_count, 'unsaved change')}")
        elif retained_count := self.workspace.unsaved_change_count:
            changes_text = format_count(retained_count, "unsaved change")
            log_note(f"kept {changes_text}, which `reload --force` would drop")

    def _print_summary(self, prefix: str) -> None:
        print_diagnostic(f"{prefix}: {list_command.format_summary(self.workspace)}")
        if self.is_interactive and isinstance(self.workspace.standalone_model, ProbabilisticModel):
            print_diagnostic(self.workspace.standalone_model.QUERY_HELP)

    def handle_save(self, text: str) -> None:
        workspace = self.workspace
        args = split_arguments(text)
        paths = [Path(argument) for argument in args if argument != "--force"]
        if not (paths or workspace.learned_statements or workspace.standalone_model):
            paths = workspace.files
        if len(paths) != 1:
            raise QueryError("one file must be named", fix="write `save FILE`")
        if not workspace.operations and workspace.standalone_model is None:
            raise QueryError("there is nothing to save", fix="`add`, `load` or `learn` first")
        workspace.save(paths[0], force="--force" in args)
        print_result(f"saved {paths[0]}")

    def handle_use(self, text: str) -> None:
        name = text.strip("'. ")
        self.workspace.select_model(name)
        print_result(f"the current model is {name}")

    def handle_limits(self, text: str) -> None:
        kb = self.workspace.kb
        args = re.findall(r"[^\s=]+", text.rstrip("."))
        values = asdict(kb.limits)
        for index in range(0, len(args), 2):
            name, value = [*args, ""][index : index + 2]
            if name not in values or not re.fullmatch(r"\d+([,_]\d{3})*(\.\d+)?(e\d\d?)?,?", value):
                fix = f"write `limits NAME NUMBER`, where NAME is one of {', '.join(values)}"
                raise QueryError(f"`{name} {value}` does not set a limit", fix=fix)
            number = float(value.replace(",", ""))
            values[name] = number if name == "seconds" else int(number)
        kb.limits = replace(kb.limits, **values)
        rows = [(name, f"{value:,}".removesuffix(".0")) for name, value in values.items()]
        write_output(format_rows(["limit", "value"], rows, None))

    def handle_help(self, text: str) -> None:
        command = input_parser.parse_input(f":{text}").command
        if not text:
            print_result(help_text.format_overview())
            if is_probabilistic(self.workspace) and isinstance(
                self.workspace.model, ProbabilisticModel
            ):
                print_result(f"Of the current model, {self.workspace.model.QUERY_HELP}")
        elif command in REPL_COMMANDS:
            print_result(help_text.format_command_help(command))
        else:
            self._run_cli_command(command or text, "--help")

    def handle_quit(self, text: str = "") -> None:
        changes = self.workspace.unsaved_change_count
        self.is_finished = (
            not (self.is_interactive and changes) or self.has_warned_unsaved or "--force" in text
        )
        if not self.is_finished:
            self.has_warned_unsaved = True
            log_note(
                f"{format_count(changes, 'change')} not saved: `save FILE`, or quit again to leave"
            )


HANDLERS: dict[str, Callable[[Shell, str], object]] = {
    "add": Shell.handle_add,
    "retract": Shell.handle_retract,
    "query": Shell.handle_query,
    "classify": Shell.handle_classify,
    "ask": Shell.handle_ask,
    "why": Shell.handle_why,
    "why_not": Shell.handle_why_not,
    "trace": Shell.handle_trace,
    "load": Shell.handle_load,
    "reload": Shell.handle_reload,
    "save": Shell.handle_save,
    "list": Shell.handle_list,
    "edit": Shell.handle_edit,
    "undo": Shell.handle_undo,
    "use": Shell.handle_use,
    "limits": Shell.handle_limits,
    "help": Shell.handle_help,
    "quit": Shell.handle_quit,
}


def _make_unknown_command_error(word: str) -> QueryError:
    fix = suggest_name(word, [*REPL_COMMANDS, *CLI_COMMANDS]) or "`help` lists the commands"
    return QueryError(f"there is no command {word}", fix=fix)


def _parse_ground_fact(text: str) -> Atom | None:
    """Return `text` as a ground fact, or None if it is not one, is built in or starts with `?-`."""
    try:
        atom, *rest = parse_goal(text)
    except SymmlError:
        return None
    if rest or text.startswith("?-") or not isinstance(atom, Atom):
        return None
    return atom if is_ground_fact(Clause(atom)) and not is_built_in(atom.predicate) else None


def _format_add_hint(fact: Atom) -> str:
    return f"to state it as a fact, type `add {fact}`"
