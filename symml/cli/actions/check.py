"""The implementation of `symml check`."""

from collections import Counter
from pathlib import Path

from symml.cli import options
from symml.cli.model_source import ModelSource, open_source
from symml.cli.options import OutputFormat
lazy from symml.cli.output import format_numeric_table, format_rows, write_output
lazy from symml.errors import ModelError
lazy from symml.learners.explanation_text import format_count
lazy from symml.logic.sources import write_program
lazy from symml.models.protocol import HasProgram, RuleSetModel
lazy from symml.models.registry import find_models
lazy from symml.models.scorecard import ScorecardModel
lazy from symml.progress import log_note
lazy from symml.review.analysis import lint
lazy from symml.review.analysis.count_update import update_counts
lazy from symml.review.analysis.diagnostic import WARNING, Diagnostic
lazy from symml.review.analysis.model_evaluation import ModelEvaluation
lazy from symml.review.analysis.score_evaluation import ScoreEvaluation
lazy from symml.review.reports.band_tables import build_band_table
lazy from symml.review.reports.document import format_cell
lazy from symml.review.reports.natural_language import format_counts, format_row
lazy from symml.review.reports.scorecard_tables import format_rule_points

MAX_NOTES_PER_TYPE = 5


def run_check(
    file: ModelSource,
    *,
    data: list[Path] | None,
    target: str | None,
    write: bool,
    evidence: options.EvidenceSource | None,
    strict: bool,
    output_format: OutputFormat | None,
    name: str | None,
    allow: list[Path] | None,
) -> int:
    """Run `symml check`, and return its exit status."""
    if write and not data:
        raise ModelError("there are no fresh counts to write", fix="give --data")
    model = open_source(file, name, allow)
    if isinstance(model, HasProgram):
        for build_model in find_models(model.program).values():
            build_model()  # building a network validates its tables
    evaluation = (
        ModelEvaluation(model, data, target) if data and isinstance(model, RuleSetModel) else None
    )
    findings = lint.check(model, evaluation or data or None)
    if write:
        _write_counts(file, evaluation, evidence)
        findings = [finding for finding in findings if finding.kind != "stale"]
    _write_findings(findings, evaluation, output_format, strict)
    return int(any(strict or finding.level == WARNING for finding in findings))


def _write_counts(
    file: ModelSource,
    evaluation: ModelEvaluation[RuleSetModel] | None,
    source: options.EvidenceSource | None,
) -> None:
    if evaluation is None or not isinstance(file, Path):
        raise ModelError("this model has no rules with counts", fix="leave out --write")
    write_program(file, update_counts(evaluation, source.symbol if source else None))
    log_note(f"saved the counts of {evaluation.row_count:,} rows in {file}")


def _write_findings(
    findings: list[Diagnostic],
    evaluation: ModelEvaluation[RuleSetModel] | None,
    output_format: OutputFormat | None,
    show_all: bool,
) -> None:
    if output_format in (OutputFormat.CSV, OutputFormat.JSON):
        header = ["level", "kind", "line", "rule", "message", "example"]
        rows = []
        for finding in findings:
            is_flattened = output_format == OutputFormat.CSV and finding.example is not None
            example = format_row(finding.example or {}) if is_flattened else finding.example
            rows.append(
                [
                    finding.level,
                    finding.kind,
                    finding.span.line if finding.span else None,
                    finding.rule,
                    finding.message,
                    example,
                ]
            )
        write_output(format_rows(header, rows, output_format))
    else:
        tables = (
            [_format_count_table(evaluation), _format_band_table(evaluation)] if evaluation else []
        )
        write_output("\n".join([*filter(None, tables), _format_findings(findings, show_all)]))


def _format_band_table(evaluation: ModelEvaluation) -> str:
    if not (isinstance(evaluation.model, ScorecardModel) and evaluation.row_count):
        return ""
    section = build_band_table(ScoreEvaluation(evaluation))
    header = [title[0].lower() + title[1:] for title in section.header]
    return format_numeric_table(header, [list(map(format_cell, row)) for row in section.rows])


def _format_count_table(evaluation: ModelEvaluation[RuleSetModel]) -> str:
    rules = evaluation.rules
    if isinstance(model := evaluation.model, ScorecardModel):
        header = ["rule", "points", "changes"]
        effects, row_counts = map(format_rule_points, model.rules_), evaluation.match_counts
    else:
        header = ["rule", "predicts", "decides"]
        effects, row_counts = map(str, (rule.label for rule in rules)), evaluation.decided_counts
    rows = [
        [rule.name, effect, row_count, format_counts(rule.counts), format_counts(counts)]
        for rule, effect, row_count, counts in zip(
            rules, effects, row_counts, evaluation.class_counts, strict=True
        )
    ]
    return format_rows([*header, "stored", "counted"], rows, None)


def _format_findings(findings: list[Diagnostic], show_all: bool) -> str:
    lines = []
    note_counts = Counter[str]()
    for finding in findings:
        note_counts[finding.kind] += finding.level == "note"
        if show_all or finding.level != "note" or note_counts[finding.kind] <= MAX_NOTES_PER_TYPE:
            lines.append(str(finding))
    omitted_count = len(findings) - len(lines)
    counts = {"warning": len(findings) - note_counts.total(), "note": note_counts.total()}
    summary = ", ".join(format_count(count, level) for level, count in counts.items())
    if omitted_count:
        summary += f" ({omitted_count} not shown; --strict lists them)"
    return "\n".join([*lines, summary if findings else "no problems found", ""])
