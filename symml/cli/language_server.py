"""The language server: the protocol's messages, translated to and from `review.editor`."""

import asyncio
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from importlib.metadata import version
from pathlib import Path

from lsprotocol import types
from pygls.lsp.server import LanguageServer

from symml.errors import Span, SymmlError
from symml.logic.formatter import format_source
from symml.review.analysis.diagnostic import NOTE, WARNING, Diagnostic
from symml.review.editor.cursor import describe_position, find_definitions, list_completions
from symml.review.editor.document import ERROR, Document
from symml.review.editor.symbols import Symbol, SymbolType, list_symbols
from symml.review.reports.natural_language import format_row

DEBOUNCE_SECONDS = 0.05
SEVERITIES = {
    ERROR: types.DiagnosticSeverity.Error,
    WARNING: types.DiagnosticSeverity.Warning,
    NOTE: types.DiagnosticSeverity.Information,
}
COMPLETION_KINDS = {
    SymbolType.PREDICATE: types.CompletionItemKind.Function,
    SymbolType.ATTRIBUTE: types.CompletionItemKind.Field,
    SymbolType.VALUE: types.CompletionItemKind.EnumMember,
    SymbolType.VARIABLE: types.CompletionItemKind.Variable,
    SymbolType.KEYWORD: types.CompletionItemKind.Keyword,
}


class Snapshot:
    """One version of an open file, parsed on first use.

    `fallback` is the last version that parsed. It supplies the names that a syntax error hides.
    """

    def __init__(self, text: str, path: str, allow: list[Path], fallback: Document | None) -> None:
        self.text, self.path, self.allow = text, path, allow
        self.fallback = fallback

    @cached_property
    def document(self) -> Document:
        document = Document(self.text, self.path, self.allow)
        self.fallback = self.fallback if document.errors else document
        return document

    @cached_property
    def symbols(self) -> list[Symbol]:
        symbols = list_symbols(self.document)
        if not (self.document.errors and self.fallback):
            return symbols
        names = {symbol.text for symbol in symbols}
        return symbols + [item for item in list_symbols(self.fallback) if item.text not in names]


class SymmlServer(LanguageServer):
    def __init__(self, allow: list[Path]) -> None:
        # pygls applies incremental edits wrongly after a character such as U+2028.
        super().__init__("symml", version("symml"), types.TextDocumentSyncKind.Full)
        self.allow = allow
        self.snapshots: dict[str, Snapshot] = {}  # by URI
        self.checker = ThreadPoolExecutor(1)  # a slow check must not delay requests
        self.tasks: set[asyncio.Task[None]] = set()  # the event loop keeps only weak references

    def check_document(self, uri: str, delay_seconds: float = 0) -> None:
        """Record the current text at once, for the next request, and schedule its diagnostics."""
        source, previous = self.workspace.get_text_document(uri), self.snapshots.get(uri)
        snapshot = Snapshot(
            source.source, source.path, self.allow, previous.fallback if previous else None
        )
        self.snapshots[uri] = snapshot
        task = asyncio.create_task(self._publish_diagnostics(uri, snapshot, delay_seconds))
        self.tasks.add(task)
        task.add_done_callback(self.tasks.discard)

    async def _publish_diagnostics(
        self, uri: str, snapshot: Snapshot, delay_seconds: float
    ) -> None:
        await asyncio.sleep(delay_seconds)

        def compute_diagnostics() -> list[Diagnostic]:
            is_current = self.snapshots.get(uri) is snapshot
            return snapshot.document.compute_diagnostics() if is_current else []

        findings = await asyncio.wrap_future(self.checker.submit(compute_diagnostics))
        if self.snapshots.get(uri) is snapshot:
            diagnostics = list(map(self.convert_diagnostic, findings))
            document_version = self.workspace.get_text_document(uri).version
            parameters = types.PublishDiagnosticsParams(uri, diagnostics, document_version)
            self.text_document_publish_diagnostics(parameters)

    def convert_diagnostic(self, finding: Diagnostic) -> types.Diagnostic:
        example = "" if finding.example is None else f"\nfor example: {format_row(finding.example)}"
        return types.Diagnostic(
            self.convert_span(finding.span or Span("")),
            finding.message + example,
            SEVERITIES[finding.level],
            code=None if finding.level == ERROR else finding.kind,
            source="symml",
        )

    def convert_span(self, span: Span) -> types.Range:
        """Return `span` in the client's code units, limited to its first line."""
        start = max(span.column - 1, 0)
        count_units = self.workspace.position_codec.client_num_units
        line = max(span.line - 1, 0)
        return types.Range(
            types.Position(line, count_units(span.text[:start])),
            types.Position(line, count_units(span.text[: start + span.length])),
        )

    def locate_cursor(
        self, uri: str, position: types.Position
    ) -> tuple[Document, Sequence[Symbol], int]:
        """Return the arguments of the functions in `review.editor.cursor`."""
        snapshot = self.snapshots[uri]
        document = snapshot.document
        lines = [f"{line}\n" for line in document.lines]
        cursor = self.workspace.position_codec.position_from_client_units(lines, position)
        offset = document.get_offset(cursor.line + 1, cursor.character + 1)
        return document, snapshot.symbols, min(offset, len(document.source.text))


def open_document(server: SymmlServer, params: types.DidOpenTextDocumentParams) -> None:
    server.check_document(params.text_document.uri)


def update_document(server: SymmlServer, params: types.DidChangeTextDocumentParams) -> None:
    server.check_document(params.text_document.uri, DEBOUNCE_SECONDS)


def save_document(server: SymmlServer, params: types.DidSaveTextDocumentParams) -> None:
    """Check every open file again, as any may include the saved one."""
    for uri in list(server.snapshots):
        server.check_document(uri)


def close_document(server: SymmlServer, params: types.DidCloseTextDocumentParams) -> None:
    uri = params.text_document.uri
    server.snapshots.pop(uri, None)
    server.text_document_publish_diagnostics(types.PublishDiagnosticsParams(uri, []))


def complete_name(
    server: SymmlServer, params: types.CompletionParams
) -> list[types.CompletionItem]:
    symbols = list_completions(*server.locate_cursor(params.text_document.uri, params.position))
    return [
        types.CompletionItem(item.text, kind=COMPLETION_KINDS[item.type], detail=item.signature)
        for item in symbols
    ]


def show_hover(server: SymmlServer, params: types.HoverParams) -> types.Hover | None:
    """Return plain text, so that a comment or a category is never rendered as markup."""
    text = describe_position(*server.locate_cursor(params.text_document.uri, params.position))
    return types.Hover(types.MarkupContent(types.MarkupKind.PlainText, text)) if text else None


def locate_definitions(server: SymmlServer, params: types.DefinitionParams) -> list[types.Location]:
    uri = params.text_document.uri
    document, symbols, offset = server.locate_cursor(uri, params.position)
    spans = (symbol.span for symbol in find_definitions(document, symbols, offset) if symbol.span)
    return [
        types.Location(
            uri if span.file == document.path else Path(span.file).resolve().as_uri(),
            server.convert_span(span),
        )
        for span in spans
    ]


def format_document(
    server: SymmlServer, params: types.DocumentFormattingParams
) -> list[types.TextEdit]:
    """Return an edit of the whole text, or none if it cannot be formatted."""
    snapshot = server.snapshots[params.text_document.uri]
    try:
        text = format_source(snapshot.text, snapshot.path)
    except SymmlError as error:
        message = f"not formatted: {error.cause}"
        server.window_show_message(types.ShowMessageParams(types.MessageType.Warning, message))
        return []
    lines = snapshot.document.lines
    end = server.convert_span(Span("", len(lines), 1, len(lines[-1]), lines[-1])).end
    edit = types.TextEdit(types.Range(types.Position(0, 0), end), text)
    return [] if text == snapshot.text else [edit]


def build_server(allow: list[Path]) -> SymmlServer:
    """Return a server whose files may include files in the directories `allow`."""
    server = SymmlServer(allow)
    server.feature(types.TEXT_DOCUMENT_DID_OPEN)(open_document)
    server.feature(types.TEXT_DOCUMENT_DID_CHANGE)(update_document)
    server.feature(types.TEXT_DOCUMENT_DID_SAVE)(save_document)
    server.feature(types.TEXT_DOCUMENT_DID_CLOSE)(close_document)
    server.feature(types.TEXT_DOCUMENT_COMPLETION)(complete_name)
    server.feature(types.TEXT_DOCUMENT_HOVER)(show_hover)
    server.feature(types.TEXT_DOCUMENT_DEFINITION)(locate_definitions)
    server.feature(types.TEXT_DOCUMENT_FORMATTING)(format_document)
    return server
