"""The REPL's `edit` command, which opens the knowledge base in the user's text editor."""

import os
import shlex
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from symml.cli.progress_bar import progress_display
from symml.cli.repl.list_command import find_definition_span
from symml.cli.repl.session import Workspace
from symml.errors import QueryError, Span
from symml.files import read_text, write_text
from symml.logic.parser import parse_program
from symml.logic.sources import resolve_paths

DEFAULT_EDITOR = "notepad" if sys.platform == "win32" else "vi"
EDITORS_WITH_LINE_ARGUMENT = ("vi", "vim", "nvim", "gvim", "nano", "emacs", "emacsclient", "micro")
"""The editors that take `+LINE` before the file."""
DRAFT_NAME = "<edited>"


class KnowledgeBaseEditor:
    """Edits the loaded file or, if no file holds the current state, a temporary copy of it.

    `_rejected_draft` is the text of a copy that had an error, with the text that it started from.
    The next `edit` resumes it, unless the knowledge base has changed.
    """

    def __init__(self) -> None:
        self._rejected_draft: tuple[str, str] | None = None

    def edit_workspace(self, workspace: Workspace, name: str) -> Workspace | None:
        """Return the workspace after the edit, or None if nothing changed."""
        if workspace.has_only_standalone_model:
            raise QueryError("this model has no text to edit", fix="`load` or `learn` rules")
        if workspace.files and not workspace.unsaved_change_count:
            return _edit_file(workspace, name)
        return self._edit_draft(workspace, name)

    def _edit_draft(self, workspace: Workspace, name: str) -> Workspace | None:
        path = workspace.files[0] if len(workspace.files) == 1 else None
        original_text = draft_text = workspace.format_program(path)
        span = find_definition_span(parse_program(original_text), name) if name else None
        if self._rejected_draft and self._rejected_draft[1] == original_text:
            draft_text = self._rejected_draft[0]
        with TemporaryDirectory(prefix="symml-") as temporary_directory:
            draft_path = Path(temporary_directory, "unsaved.kb")
            write_text(draft_path, draft_text)
            run_editor(Span(str(draft_path), span.line if span else 0))
            draft_text = read_text(draft_path)
        self._rejected_draft = draft_text, original_text
        if draft_text == original_text:
            return None
        directory = path.parent if path else Path()
        program = parse_program(draft_text, str(directory / DRAFT_NAME))
        workspace.replace_program(resolve_paths(program, directory, workspace.allow))
        self._rejected_draft = None
        return workspace


def _edit_file(workspace: Workspace, name: str) -> Workspace | None:
    span = find_definition_span(workspace.kb.program, name) if name else None
    if span is None or not os.path.isfile(span.file):
        span = Span(str(workspace.files[-1]))
    original_content = Path(span.file).read_bytes()
    run_editor(span)
    is_unchanged = Path(span.file).read_bytes() == original_content
    if is_unchanged and all(map(workspace.is_file_unchanged, workspace.files)):
        return None
    return workspace.reload_files()


def run_editor(span: Span) -> None:
    """Open `span` in the editor that VISUAL or EDITOR names, and wait until it exits."""
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or DEFAULT_EDITOR
    fix = "set the environment variable EDITOR to your editor's command"
    try:
        command = shlex.split(editor, posix=sys.platform != "win32")
        if span.line and Path(command[0]).stem in EDITORS_WITH_LINE_ARGUMENT:
            command.append(f"+{span.line}")
        with progress_display.track_job(is_running=False):
            status = subprocess.run([*command, os.path.abspath(span.file)]).returncode
    except (OSError, ValueError) as error:
        raise QueryError(f"the editor {editor} cannot be started: {error}", fix=fix) from None
    if status:
        raise QueryError(f"the editor {editor} exited with status {status}, so nothing was read")
