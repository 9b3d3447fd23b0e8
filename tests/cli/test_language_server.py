"""`symml lsp` as a subprocess, driven by pygls's client."""

import asyncio
import random
import sys
from pathlib import Path

import pytest
from lsprotocol import types
from pygls.lsp.client import LanguageClient

import symml
from symml.review.editor.cursor import describe_position, list_completions
from symml.review.editor.document import Document
from symml.review.editor.symbols import list_symbols
from tests.mutation import mutate_text

TIMEOUT_SECONDS = 120
MODEL = """\
include "people.kb".
classifier risk {
  predicts outcome: category {bad, good}.
  attribute age: number.
  attribute job: category {cook, 'night nurse'}.
  r1: if age > 30 and job = cook
    then good [bad: 1, good: 3].
  r2: if age > 40 and job = cook then bad.
  r3: if  adult(this) then good.
  otherwise bad.
}
"""
INCLUDED = "% A header.\n\n% Old enough to sign.\nadult(X) :- age(X, A), A >= 18.\n"


class Editor:
    """One open file in a client that is connected to a new server."""

    def __init__(self, path):
        self.client = LanguageClient("test", "1")
        self.identifier = types.TextDocumentIdentifier(path.as_uri())
        self.published = asyncio.Queue()
        self.version = 0
        self.text = ""
        self.client.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)(
            lambda params: self.published.put_nowait(params)
        )

    async def start_server(self):
        root = Path(symml.__file__).parents[1]
        await self.client.start_io(sys.executable, "-m", "symml", "lsp", cwd=root)
        await self.client.initialize_async(types.InitializeParams(types.ClientCapabilities()))
        self.client.initialized(types.InitializedParams())
        item = types.TextDocumentItem(self.identifier.uri, "symml", self.version, "")
        self.client.text_document_did_open(types.DidOpenTextDocumentParams(item))

    def replace_text(self, text):
        self.text, self.version = text, self.version + 1
        identifier = types.VersionedTextDocumentIdentifier(self.version, self.identifier.uri)
        change = types.TextDocumentContentChangeWholeDocument(text)
        self.client.text_document_did_change(
            types.DidChangeTextDocumentParams(identifier, [change])
        )

    async def check_text(self, text):
        self.replace_text(text)
        while (params := await self.published.get()).version != self.version:
            pass
        return list(params.diagnostics)

    def locate_end(self, fragment):
        """Return the request arguments for the end of `fragment`, in UTF-16 code units."""
        lines = self.text[: self.text.index(fragment) + len(fragment)].split("\n")
        position = types.Position(len(lines) - 1, len(lines[-1].encode("utf-16-le")) // 2)
        return {"text_document": self.identifier, "position": position}

    async def list_completions(self, fragment):
        params = types.CompletionParams(**self.locate_end(fragment))
        return [item.label for item in await self.client.text_document_completion_async(params)]

    async def get_hover(self, fragment):
        params = types.HoverParams(**self.locate_end(fragment))
        hover = await self.client.text_document_hover_async(params)
        return hover and hover.contents.value

    async def find_definitions(self, fragment):
        params = types.DefinitionParams(**self.locate_end(fragment))
        locations = await self.client.text_document_definition_async(params)
        return [(item.uri.rpartition("/")[2], item.range.start.line) for item in locations]

    async def request_formatting(self):
        params = types.DocumentFormattingParams(self.identifier, types.FormattingOptions(2, True))
        return await self.client.text_document_formatting_async(params)


@pytest.fixture(scope="module")
def session(tmp_path_factory):
    """Return a function that runs a coroutine function on the module's `Editor`."""
    directory = tmp_path_factory.mktemp("editor")
    (directory / "people.kb").write_text(INCLUDED)
    (directory / "broken.kb").write_text("p(a).\np(b c).\n")
    editor = Editor(directory / "unsaved model.kb")

    async def stop_server(editor):
        await editor.client.shutdown_async(None)
        editor.client.exit(None)
        await editor.client.stop()

    with asyncio.Runner() as runner:

        def run_steps(steps):
            runner.run(asyncio.wait_for(steps(editor), TIMEOUT_SECONDS))

        run_steps(Editor.start_server)
        yield run_steps
        run_steps(stop_server)


def test_diagnostics_follow_the_edits(session):
    async def run_steps(editor):
        [finding] = [item for item in await editor.check_text(MODEL) if item.code == "shadowed"]
        assert finding.range.start.line == 7
        assert finding.severity == types.DiagnosticSeverity.Warning
        errors = await editor.check_text("% \u2028\r\np('😀' b).\r\nq(.\r\n")
        assert [error.range.start for error in errors] == [
            types.Position(1, 7),
            types.Position(2, 1),
        ]
        [error] = await editor.check_text("p(X) :- X > Y, q(X).")
        assert "Y" in error.message and error.severity == types.DiagnosticSeverity.Error
        [error] = await editor.check_text('include "broken.kb".')
        assert "broken.kb:2" in error.message
        assert await editor.check_text("p(a).") == []

    session(run_steps)


def test_hover_shows_evidence_and_definitions(session):
    async def run_steps(editor):
        editor.replace_text(MODEL)
        evidence = "r1 applies to 4 rows\nbad: 1 (25.0%)\ngood: 3 (75.0%)"
        assert await editor.get_hover("  r1") == evidence
        assert await editor.get_hover("    then") == evidence
        assert await editor.get_hover("if ag") == f"attribute age: number.\n\n{evidence}"
        assert (await editor.get_hover("adu")).startswith("% Old enough to sign.\nadult/1\n\nr3 ")
        assert await editor.get_hover("otherwise bad.\n") is None

    session(run_steps)


def test_definitions_are_found_in_this_file_and_in_includes(session):
    async def run_steps(editor):
        facts = "".join(f"{name}(a, {n}).\n" for name in ("edge", "cost") for n in range(50))
        editor.replace_text(f"{MODEL}{facts}q(X) :- edge('😀😀😀', X), cost(a, X).")
        assert await editor.find_definitions("and jo") == [("unsaved%20model.kb", 4)]
        assert await editor.find_definitions("adult") == [("people.kb", 3)]
        assert await editor.find_definitions("X), cost") == [("unsaved%20model.kb", 61)]
        assert await editor.find_definitions("then") == []

    session(run_steps)


def test_completion_works_in_an_unfinished_rule(session):
    async def run_steps(editor):
        await editor.check_text(MODEL)
        start = MODEL.partition("  otherwise")[0]
        editor.replace_text(f"{start}  r4: if job = ")
        assert await editor.list_completions("r4: if job = ") == ["cook", "'night nurse'"]
        editor.replace_text(f"{start}  r4: if age > 1 then \n}}")
        assert await editor.list_completions("> 1 then ") == ["bad", "good"]
        editor.replace_text(f"{MODEL}old(Person) :- a")
        labels = await editor.list_completions(":- a")
        assert {"Person", "adult", "age", "attribute", "append"} <= set(labels)

    session(run_steps)


def test_formatting_replaces_the_whole_text(session):
    async def run_steps(editor):
        editor.replace_text("p(a):-q. % 😀")
        [edit] = await editor.request_formatting()
        assert edit.new_text == "p(a) :- q.  % 😀\n"
        assert edit.range == types.Range(types.Position(0, 0), types.Position(0, 13))
        editor.replace_text("p(a")
        assert not await editor.request_formatting()

    session(run_steps)


def test_mutated_document_gives_diagnostics_and_completions(tmp_path):
    (tmp_path / "people.kb").write_text(INCLUDED)
    rng, levels = random.Random(0), set()
    for _ in range(60):
        document = Document(mutate_text(rng, MODEL), str(tmp_path / "model.kb"))
        levels.update(diagnostic.level for diagnostic in document.compute_diagnostics())
        cursor = document, list_symbols(document), rng.randrange(len(document.source.text))
        assert all(symbol.text for symbol in list_completions(*cursor))
        assert isinstance(describe_position(*cursor), str)
    assert {"error", "warning"} <= levels
