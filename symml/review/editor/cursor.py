"""What applies at a position in a document: completions, definitions and a description."""

import re
from collections.abc import Sequence

from symml.engine.builtins import NATIVE_PREDICATES
from symml.engine.standard_library import LIBRARY_PREDICATES
from symml.logic.blocks.checksum import is_stale
from symml.logic.classifiers import ClassifierBlock, Rule
from symml.logic.functions.registry import FUNCTIONS
from symml.logic.syntax.grammar_source import KeywordType, list_keywords
from symml.logic.syntax.literals import format_constant, format_symbol
from symml.logic.syntax.source_text import COMMENT, QUOTED
from symml.review.editor.document import Document
from symml.review.editor.symbols import Symbol, SymbolType
from symml.review.reports.natural_language import format_counts

NAME = rf"{QUOTED}|\w+"
FULL_STOP = r"\.(?=[\s%])"
VALUE_CONTEXT = re.compile(rf"({NAME})\s*(?:[!<>]?=|[<>]|\bin\s*\{{[^{{}}]*?)\s*\w*\Z")
LABEL_CONTEXT = re.compile(r"\b(?:then|otherwise|decide)\s+\w*\Z")


def list_completions(document: Document, symbols: Sequence[Symbol], offset: int) -> list[Symbol]:
    """Return the categories or classes that fit at `offset`, or else every name and keyword."""
    text = document.source.text
    line_prefix = text[text.rfind("\n", 0, offset) + 1 : offset]
    if "%" in re.sub(QUOTED, "", line_prefix):
        return []
    if values := _list_values(document, symbols, line_prefix):
        return [Symbol(value, SymbolType.VALUE) for value in dict.fromkeys(values)]
    statement_text = re.split(FULL_STOP, re.sub(f"{QUOTED}|{COMMENT}", " ", text[:offset]))[-1]
    variables = dict.fromkeys(re.findall(r"\b[A-Z]\w*(?=\W)", statement_text))
    built_ins = sorted({name for name, _ in (*NATIVE_PREDICATES, *LIBRARY_PREDICATES, *FUNCTIONS)})
    keywords = dict.fromkeys(list_keywords(*KeywordType))
    return [
        *(Symbol(name, SymbolType.VARIABLE) for name in variables),
        *symbols,
        *(Symbol(name, SymbolType.KEYWORD) for name in keywords),
        *(
            Symbol(name, SymbolType.PREDICATE, "built-in")
            for name in built_ins
            if name[0].isalpha()
        ),
    ]


def _list_values(document: Document, symbols: Sequence[Symbol], line_prefix: str) -> list[str]:
    if match := VALUE_CONTEXT.search(line_prefix):
        return [*symbol.values for symbol in symbols if symbol.text == match[1]]
    if not LABEL_CONTEXT.search(line_prefix):
        return []
    labels: list[str] = []
    for block in document.program.find(ClassifierBlock):
        labels += map(format_constant, block.target.categories if block.target else ())
        labels += (format_symbol(rule.label) for rule in block.rules if isinstance(rule.label, str))
    return labels


def find_definitions(document: Document, symbols: Sequence[Symbol], offset: int) -> list[Symbol]:
    """Return the symbols with the name at `offset`."""
    text = document.source.text
    names = re.compile(f"({NAME})|{COMMENT}").finditer(text, text.rfind("\n", 0, offset) + 1)
    match = next((match for match in names if match.end() >= offset), None)
    if not (match and match.start() <= offset):
        return []
    return [symbol for symbol in symbols if symbol.text == match[1]]


def describe_position(document: Document, symbols: Sequence[Symbol], offset: int) -> str:
    """Return the definitions of the name at `offset`, and the evidence of the rule around it."""
    paragraphs = [
        "\n".join([*_select_last_paragraph(symbol.comments), symbol.signature])
        for symbol in find_definitions(document, symbols, offset)
    ]
    if enclosing := _find_enclosing_rule(document, offset):
        paragraphs.append(_format_evidence(*enclosing))
    return "\n\n".join(paragraphs)


def _select_last_paragraph(comments: Sequence[str]) -> list[str]:
    return "\n".join(["", *comments, ""]).rpartition("\n\n")[2].strip().splitlines()


def _find_enclosing_rule(document: Document, offset: int) -> tuple[ClassifierBlock, Rule] | None:
    position = document.source.get_span(offset)
    rules_by_position = {
        (rule.span.line, rule.span.column): (block, rule)
        for block in document.program.find(ClassifierBlock)
        for rule in block.rules
        if rule.span and rule.span.file == document.path
    }
    earlier = [start for start in rules_by_position if start <= (position.line, position.column)]
    if not earlier or any(
        document.source.scan(FULL_STOP, document.get_offset(*max(earlier)), offset + 1)
    ):
        return None
    return rules_by_position[max(earlier)]


def _format_evidence(block: ClassifierBlock, rule: Rule) -> str:
    if not rule.counts:
        return f"{rule.name} has no evidence: count it with `symml check --data FILE --write`"
    total = sum(count for _, count in rule.counts)
    source = f" {block.evidence.source.replace('_', '-')}" if block.evidence else ""
    lines = [f"{rule.name} applies to {total:,.10g}{source} rows"]
    if len(rule.counts) > 1 and total:
        lines += [f"{format_counts([item])} ({item[1] / total:.1%})" for item in rule.counts]
    if is_stale(block):
        lines.append("The rules were edited after this evidence was counted.")
    return "\n".join(lines)
