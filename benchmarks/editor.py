"""The time from an edit to its diagnostics, through a client of `symml lsp`."""

import asyncio
import random
import statistics
import sys
import time

import numpy as np
from harness import format_duration, measure_time, print_heading, report_measurement
from lsprotocol import types
from pygls.lsp.client import LanguageClient

import symml
from symml.logic.printer import program_text

LINE_COUNT = 5000
TREE_ROW_COUNT = 16_000
EDIT_COUNT = 3
TARGET_SECONDS = 1
URI = "untitled:benchmark.kb"


def generate_knowledge_base() -> str:
    """Return groups of a comment, a fact and two rules, each of which calls an earlier group."""
    rng = random.Random(0)
    lines = ["eligible0(P) :- income(P, _)."]
    for n in range(1, LINE_COUNT // 5 + 1):
        lines += [
            f"% Section {n}.",
            f"income(person{n}, {rng.randrange(900)}).",
            f"excluded{n}(P) :- income(P, Amount), Amount > {rng.randrange(900)}.",
            f"eligible{n}(P) :- eligible{rng.randrange(n)}(P), income(P, Amount),",
            f"    Amount * 52 < {rng.randrange(40000)}, not excluded{n}(P).",
        ]
    return "\n".join(lines)


def generate_tree() -> str:
    """Return an unpruned tree of over 2,000 rules, whose conditions wrap over lines."""
    rng = np.random.default_rng(0)
    X = rng.integers(100, size=(TREE_ROW_COUNT, 8))
    y = np.where((X[:, :4].sum(axis=1) + rng.normal(0, 40, len(X))) > 200, "high", "low")
    tree = symml.DecisionTree("gini", pruning=None, min_samples_leaf=1).fit(X, y)
    return program_text(tree.model_.program)


async def measure_diagnostics(texts: dict[str, str]) -> None:
    client = LanguageClient("benchmark", "1")
    published: asyncio.Queue[types.PublishDiagnosticsParams] = asyncio.Queue()
    client.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)(
        lambda params: published.put_nowait(params)
    )

    async def measure_edit(text: str, version: int) -> float:
        start = time.perf_counter()
        identifier = types.VersionedTextDocumentIdentifier(version, URI)
        change = types.TextDocumentContentChangeWholeDocument(f"% edit {version}\n{text}")
        client.text_document_did_change(types.DidChangeTextDocumentParams(identifier, [change]))
        await published.get()
        return time.perf_counter() - start

    await client.start_io(sys.executable, "-m", "symml", "lsp")
    await client.initialize_async(types.InitializeParams(types.ClientCapabilities()))
    item = types.TextDocumentItem(URI, "symml", 0, "")
    client.text_document_did_open(types.DidOpenTextDocumentParams(item))
    await published.get()
    for title, text in texts.items():
        seconds = statistics.median([await measure_edit(text, n + 1) for n in range(EDIT_COUNT)])
        report_measurement(
            f"diagnostics: {title}, {len(text.splitlines()):,} lines",
            format_duration(seconds),
            target=format_duration(TARGET_SECONDS),
            is_met=seconds < TARGET_SECONDS,
        )
    await client.shutdown_async(None)
    client.exit(None)
    await client.stop()


if __name__ == "__main__":
    print_heading(
        "Editor",
        f"The median time of {EDIT_COUNT} edits, from a client's change to the diagnostics of "
        "`symml lsp`. It includes the 50 ms for which the server waits for another keystroke. "
        "The files are generated.",
    )
    rules = generate_knowledge_base()
    files = {
        "rules": rules,
        "rules with a syntax error": f"{rules}\np(",
        "rules with a misspelt name": f"{rules}\np(X) :- eligble7(X).",
        "a tree": generate_tree(),
    }
    asyncio.run(measure_diagnostics(files))
    seconds, _ = measure_time(lambda: symml.format_source(rules))
    report_measurement("`format_source`: the rules", format_duration(seconds))
