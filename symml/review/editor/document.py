"""One version of a file that is being edited, and its errors and findings."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from symml.errors import LanguageErrors, SymmlError
from symml.loading import load
from symml.logic.parser import parse_with_recovery
from symml.logic.program import Program
from symml.logic.sources import ProgramPath, resolve_file_paths
from symml.logic.syntax.source_text import SourceText
from symml.models.registry import find_models
from symml.review.analysis.diagnostic import Diagnostic
from symml.review.analysis.lint import check

ERROR = "error"


class Document:
    """The valid statements of `text`, which may be unsaved, with those of its included files."""

    def __init__(self, text: str, path: str, allow: Iterable[Path] = ()) -> None:
        self.path = path
        self.source = SourceText(text, path)
        self.lines = self.source.text.split("\n")
        self.program = Program()
        self.errors: Sequence[SymmlError] = []
        try:
            self.program, _, self.errors = parse_with_recovery(self.source)
            self.program = resolve_file_paths(self.program, path, allow)
        except SymmlError as error:
            self.errors = [*self.errors, *_split_error(error)]

    def compute_diagnostics(self) -> list[Diagnostic]:
        """Return the errors or, if there are none, the findings of `check` in this file."""
        errors = self.errors
        if not errors:
            try:
                return self._run_checks()
            except SymmlError as error:
                errors = _split_error(error)
        return list(map(self._convert_error, errors))

    def get_offset(self, line: int, column: int) -> int:
        """Return the offset in `source` of a 1-based position."""
        return sum(map(len, self.lines[: line - 1])) + line - 1 + column - 1

    def _run_checks(self) -> list[Diagnostic]:
        model = load(ProgramPath(self.path, self.program))
        if len(builders := find_models(self.program)) > 1:
            for build_model in builders.values():
                build_model()  # building a network validates its tables
        return [item for item in check(model) if not item.span or item.span.file == self.path]

    def _convert_error(self, error: SymmlError) -> Diagnostic:
        """Return `error` as a diagnostic. One in another file names that file, and has no span."""
        message = f"{error.cause}\nfix: {error.fix}" if error.fix else error.cause
        if error.span and error.span.file != self.path:
            return Diagnostic(ERROR, ERROR, f"{error.span}: {message}")
        return Diagnostic(ERROR, ERROR, message, error.span)


def _split_error(error: SymmlError) -> Sequence[SymmlError]:
    return error.errors if isinstance(error, LanguageErrors) else [error]
