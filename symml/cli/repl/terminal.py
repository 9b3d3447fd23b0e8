"""The interactive prompt: history, highlighting, completion and multi-line entries."""

from contextlib import suppress

from prompt_toolkit import PromptSession
from prompt_toolkit.filters import is_searching
from prompt_toolkit.history import FileHistory, History, InMemoryHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.lexers import PygmentsLexer
from prompt_toolkit.styles import Style

from symml.cli.repl.completion import ReplCompleter
from symml.cli.repl.help_text import WELCOME
from symml.cli.repl.input_parser import is_input_complete, iter_complete_inputs
from symml.cli.repl.shell import Shell
from symml.cli.streams import print_result
from symml.errors import escape_control_characters
from symml.logic.syntax.pygments_lexer import SymmlLexer
from symml.user_directories import open_state_directory

PROMPT, CONTINUATION_PROMPT = "symml> ", "   ... "
TOKEN_STYLES = {  # ANSI colors, which follow the terminal's dark or light theme
    "pygments.keyword": "bold",
    "pygments.name.function": "ansiblue",
    "pygments.name.label": "bold",
    "pygments.name.variable": "ansicyan",
    "pygments.literal.string": "ansigreen",
    "pygments.literal.number": "ansimagenta",
    "pygments.comment": "ansibrightblack italic",
}


class BestEffortFileHistory(FileHistory):
    """A file history that ignores write errors, such as a full disk."""

    def store_string(self, string: str) -> None:
        with suppress(OSError):
            super().store_string(string)


def open_history() -> History:
    """Return a history in a file that only the user can read, or in memory if that fails."""
    if directory := open_state_directory():
        with suppress(OSError):
            path = directory / "history"
            path.touch(0o600)
            path.chmod(0o600)
            return BestEffortFileHistory(path)
    return InMemoryHistory()


def run_prompt_loop(shell: Shell) -> None:
    """Read and execute entries until the user quits."""
    session: PromptSession[str] = PromptSession(
        PROMPT,
        multiline=True,
        prompt_continuation=CONTINUATION_PROMPT,
        key_bindings=_build_key_bindings(),
        history=open_history(),
        completer=ReplCompleter(shell),
        complete_while_typing=False,
        lexer=PygmentsLexer(SymmlLexer),
        style=Style.from_dict(TOKEN_STYLES),
        include_default_pygments_style=False,
    )
    reply_session: PromptSession[str] = PromptSession()  # replies stay out of the history file
    shell.read_line = lambda prompt: reply_session.prompt(escape_control_characters(prompt))
    print_result(WELCOME)
    while not shell.is_finished:
        try:
            shell.run(session.prompt().splitlines())
        except KeyboardInterrupt:
            continue
        except EOFError:
            shell.run(["quit"])


def _build_key_bindings() -> KeyBindings:
    bindings = KeyBindings()

    @bindings.add("enter", filter=~is_searching)
    def accept_or_continue(event: KeyPressEvent) -> None:
        buffer = event.current_buffer
        if buffer.complete_state and buffer.complete_state.current_completion:
            buffer.complete_state = None
            return
        last_entry = [*iter_complete_inputs(buffer.text.split("\n"))][-1]
        if is_input_complete(last_entry) or buffer.text.endswith("\n\n"):
            buffer.validate_and_handle()
        else:
            buffer.newline()

    return bindings
