"""The implementation of `symml test`."""

from collections.abc import Iterator
from pathlib import Path

from symml.cli.options import OutputFormat
from symml.cli.output import format_rows, write_output
from symml.cli.repl.session import Workspace
from symml.engine.knowledge_base import KnowledgeBase
from symml.engine.testing import TestReport
from symml.errors import Span
from symml.logic.printer import show

HEADER = ("kind", "name", "file", "line", "outcome", "message", "explanation")


def run_test(
    files: list[Path], *, strict: bool, output_format: OutputFormat | None, allow: list[Path] | None
) -> int:
    """Run `symml test`, and return its exit status."""
    workspace = Workspace(allow or ())
    workspace.load(*files)
    return report_tests(workspace.kb, strict, output_format)


def report_tests(kb: KnowledgeBase, strict: bool, output_format: OutputFormat | None) -> int:
    """Run the tests of `kb`, print the report, and return the exit status."""
    report = kb.run_tests()
    if output_format in (OutputFormat.CSV, OutputFormat.JSON):
        write_output(format_rows(HEADER, _iter_rows(report), output_format))
    else:
        write_output(f"{report}\n")
    return int(not report or (strict and bool(report.unreached_rules)))


def _iter_rows(report: TestReport) -> Iterator[list[object]]:
    for result in report.results:
        statement = result.statement
        outcome = "passed" if result.passed else "failed"
        explanation = None if result.explanation is None else str(result.explanation)
        location = _split_span(statement.span)
        yield [
            result.keyword,
            statement.name,
            *location,
            outcome,
            result.message or None,
            explanation,
        ]
    for outcome, rules in ("unreached", report.unreached_rules), ("unfired", report.unfired_rules):
        for rule in rules:
            yield ["rule", show(rule), *_split_span(rule.span), outcome, None, None]


def _split_span(span: Span | None) -> tuple[str | None, int | None]:
    return (span.file, span.line) if span else (None, None)
