"""HTML rendering of models, rules, answers and proofs for Jupyter. All user text is escaped.

Each class's `_repr_html_` calls `html`. Styles are inline, as notebooks strip style sheets.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import singledispatch
from html import escape

from pygments.token import Comment, Keyword, Name, Number, String

from symml.engine.answers import Answers
from symml.engine.knowledge_base import KnowledgeBase
from symml.engine.provenance.explanation import DEFAULT_TREE_DEPTH, DEFAULT_TREE_WIDTH, Explanation
from symml.engine.provenance.proof_nodes import ProofNode, fold_premises
from symml.engine.traces import Trace
from symml.errors import ModelError, Span
from symml.learners.base.estimator import Estimator
from symml.logic.printer import show
from symml.logic.syntax.pygments_lexer import SymmlLexer
from symml.models.classifier import Classifier, compute_rule_precision
from symml.models.probabilistic import BaseProbabilisticModel
from symml.models.protocol import HasModel
from symml.review.pictures.svg import truncate_text
from symml.review.reports.document import format_number

MAX_ROWS = 50
MAX_LINES = 100
MAX_LINE_LENGTH = 1000
MAX_EXPANDED_TABLES = 5
EXPANDED_LEVELS = 3
TOKEN_STYLES = {  # mid-range colours, which are legible in both light and dark themes
    Keyword: "font-weight:bold",
    Comment: "opacity:.6;font-style:italic",
    Name.Function: "color:#2b7bd6",
    Name.Variable: "color:#c4690c",
    String: "color:#2a9153",
    Number: "color:#a855c7",
}


@singledispatch
def html(item: object) -> str:
    """Render an object as the HTML fragment that Jupyter displays.

    Parameters
    ----------
    item : object
        A model, estimator, knowledge base, set of answers, explanation or trace. Any other object
        is rendered as its syntax-highlighted text.

    Returns
    -------
    str
        HTML with inline styles. Long tables and listings are truncated.

    Examples
    --------
    >>> import symml
    >>> html(symml.KnowledgeBase.parse("parent(ann, bob).")).startswith("<pre>")
    True
    """
    return _render_listing(str(item))


@html.register
def _render_answers(answers: Answers) -> str:
    if not answers or not answers.variables:
        return f"<b>{answers!r}</b>"
    rows = ([_render_code(show(value)) for value in row] for row in answers.to_terms(MAX_ROWS))
    return _render_table(answers.variables, rows, len(answers))


@html.register
def _render_explanation(explanation: Explanation) -> str:
    return _render_proof_node(explanation.root, 0, set())


@html.register
def _render_trace(trace: Trace) -> str:
    rows = (
        [
            str(firing.round),
            _render_code(firing.rule),
            f"{firing.count:,}",
            _render_code(", ".join(firing.facts)),
        ]
        for firing in trace.firings[:MAX_ROWS]
    )
    return _render_table(["round", "rule", "new facts", "such as"], rows, len(trace))


@html.register
def _render_knowledge_base(kb: KnowledgeBase) -> str:
    predicates = kb.predicates
    if sum(predicate.facts + predicate.rules for predicate in predicates) <= MAX_LINES:
        return _render_listing(str(kb))
    rows = (
        [
            _render_code(f"{predicate.name}/{predicate.arity}"),
            f"{predicate.facts:,}",
            f"{predicate.rules:,}",
        ]
        for predicate in predicates[:MAX_ROWS]
    )
    return _render_table(["predicate", "facts", "rules"], rows, len(predicates))


@html.register
def _render_classifier(model: Classifier) -> str:
    rows = []
    for rule in model.rules_[:MAX_ROWS]:
        total = sum(count for _, count in rule.counts)
        precision_text = (
            f"{compute_rule_precision(rule):.1%}" if total and not model.regression else ""
        )
        body_html = _render_code(show(rule.body)) if rule.body else ""
        row_count_text = f"{round(total, 1):,}".removesuffix(".0") if rule.counts else ""
        rows.append(
            [
                _escape_text(rule.name),
                body_html,
                _escape_text(rule.label),
                row_count_text,
                precision_text,
            ]
        )
    header = ["rule", "if", model.target_.column, "rows", "precision"]
    table = _render_table(header, rows, len(model.rules_))
    if model.stale:
        table += "<p>The rules were edited after these counts were made.</p>"
    return table


@html.register
def _render_probabilistic_model(model: BaseProbabilisticModel) -> str:
    tables = model.format_tables()
    is_open = len(tables) <= MAX_EXPANDED_TABLES
    parts = [f"<b>{_escape_text(model.kind)} {_escape_text(model.name)}</b>"]
    for title, header, rows in tables[:MAX_ROWS]:
        cells = (
            [
                _escape_text(format_number(value) if isinstance(value, float) else value)
                for value in row
            ]
            for row in rows[:MAX_ROWS]
        )
        table_html = _render_table(header, cells, len(rows))
        parts.append(_render_details(_escape_text(title), table_html, is_open))
    return "".join(parts) + _render_truncation_note(len(tables) - MAX_ROWS)


@html.register
def _render_estimator(estimator: Estimator) -> str:
    title = f"<code>{_escape_text(repr(estimator))}</code>"
    if not estimator.is_fitted:
        return f"<p>{title}, not fitted</p>"
    with suppress(ModelError):  # raised by a pipeline that the language cannot express
        if isinstance(estimator, HasModel):
            return f"<p>{title}</p>{html(estimator.model_)}"
    text = str(estimator)
    return f"<p>{title}</p>" + (
        "" if text == repr(estimator) else _render_listing(text, is_plain_text=True)
    )


def _render_proof_node(node: ProofNode, level: int, rendered_nodes: set[ProofNode]) -> str:
    """Return `node` as a collapsible element. Nodes in `rendered_nodes` are not expanded again."""
    location = Span(node.span.file, node.span.line) if node.span else ""
    notes = [node.kind, node.note, str(location)]
    if node in rendered_nodes:
        notes.append("shown above")
    line = f"{'✓' if node.holds else '✗'} {_render_code(node.text)} "
    line += f'<small style="opacity:.6">{_escape_text(", ".join(filter(None, notes)))}</small>'
    if not node.because or node in rendered_nodes:
        return f'<div style="margin-left:1.1em">{line}</div>'
    if level >= DEFAULT_TREE_DEPTH:
        return _render_details(
            line, "… more levels, which <code>tree(depth=None)</code> shows", False
        )
    rendered_nodes.add(node)
    premises, hidden_count = fold_premises(node, MAX_LINES)
    children = [_render_proof_node(child, level + 1, rendered_nodes) for child in premises]
    shown_premises, folded_count = fold_premises(node, DEFAULT_TREE_WIDTH)
    tail_html = "".join(children[len(shown_premises) :]) + _render_truncation_note(hidden_count)
    if len(shown_premises) < len(premises):
        tail_html = _render_details(f"… {folded_count:,} more", tail_html, False)
    content_html = "".join(children[: len(shown_premises)]) + tail_html
    return _render_details(line, content_html, level < EXPANDED_LEVELS)


def _render_details(summary: str, content: str, is_open: bool) -> str:
    content_html = f'<div style="margin-left:1.2em">{content}</div>'
    summary_html = f'<summary style="display:list-item;cursor:pointer">{summary}</summary>'
    return f"<details{' open' if is_open else ''}>{summary_html}{content_html}</details>"


def _render_table(header: Sequence[object], rows: Iterable[Sequence[str]], row_count: int) -> str:
    """Return a table of `rows`, the first of `row_count` rows. Their cells are already HTML."""

    def render_row(tag: str, cells: Iterable[str]) -> str:
        cells_html = "".join(f'<{tag} style="text-align:left">{cell}</{tag}>' for cell in cells)
        return f"<tr>{cells_html}</tr>"

    head = render_row("th", map(_escape_text, header))
    body = "".join(render_row("td", row) for row in rows)
    truncation_note = _render_truncation_note(row_count - MAX_ROWS)
    return f"<table><thead>{head}</thead><tbody>{body}</tbody></table>{truncation_note}"


def _render_listing(text: str, is_plain_text: bool = False) -> str:
    lines = text.splitlines()
    visible_text = "\n".join(truncate_text(line, MAX_LINE_LENGTH) for line in lines[:MAX_LINES])
    markup = _escape_text(visible_text) if is_plain_text else _highlight_syntax(visible_text)
    return f"<pre>{markup}</pre>{_render_truncation_note(len(lines) - MAX_LINES)}"


def _render_code(text: str) -> str:
    markup = _highlight_syntax(truncate_text(text, MAX_LINE_LENGTH))
    return f'<code style="background:none">{markup}</code>'


def _highlight_syntax(text: str) -> str:
    parts = []
    for _, token, value in SymmlLexer().get_tokens_unprocessed(text):
        style = next(
            (style for token_type, style in TOKEN_STYLES.items() if token in token_type), None
        )
        parts.append(
            f'<span style="{style}">{_escape_text(value)}</span>' if style else _escape_text(value)
        )
    return "".join(parts)


def _escape_text(value: object) -> str:
    """Return `value` as HTML text. Each `$` is wrapped, so that Jupyter does not read it as TeX."""
    return escape(str(value)).replace("$", "<span>$</span>")


def _render_truncation_note(hidden_count: int) -> str:
    return f"<p>… and {hidden_count:,} more</p>" if hidden_count > 0 else ""
