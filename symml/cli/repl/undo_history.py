"""The earlier states of the REPL's workspace, for `undo`."""

from collections import deque
from typing import NamedTuple

from symml.cli.repl.session import Workspace
from symml.errors import QueryError

MAX_UNDO_STEPS = 100


class UndoStep(NamedTuple):
    """An entry that changed the workspace, and a copy of the workspace before it."""

    entry: str
    snapshot: Workspace


class UndoHistory:
    """The last `MAX_UNDO_STEPS` changes."""

    def __init__(self) -> None:
        self._steps = deque[UndoStep](maxlen=MAX_UNDO_STEPS)

    def record_change(self, entry: str, snapshot: Workspace) -> None:
        self._steps.append(UndoStep(entry, snapshot))

    def undo_change(self, workspace: Workspace) -> tuple[str, Workspace]:
        """Return the last recorded entry, and the workspace as it was before. No file changes."""
        if not self._steps:
            raise QueryError("there is nothing to undo")
        entry, snapshot = self._steps.pop()
        if workspace.is_continuation_of(snapshot):
            snapshot.kb.limits = workspace.kb.limits
            return entry, snapshot
        # A file was written since, so the old statements are an unsaved change to it.
        workspace.replace_program(snapshot.kb.program)
        workspace.name, workspace.false_facts = snapshot.name, snapshot.false_facts
        workspace.standalone_model = snapshot.standalone_model
        workspace.standalone_model_file = snapshot.standalone_model_file
        return entry, workspace
