"""The names that a document defines: predicates, models, attributes and random variables."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from symml.errors import Span
from symml.logic.blocks.registry import STATEMENT_TYPES
from symml.logic.classifiers import ClassifierBlock
from symml.logic.clauses import Block
from symml.logic.distributions import ProbabilityBlock, RandomVariable
from symml.logic.printer import show
from symml.logic.program import FactFile, Facts, Observation, Statement
from symml.logic.syntax.literals import format_constant, format_symbol
from symml.logic.syntax.source_text import SourceText
from symml.logic.syntax.term_printer import format_indicator
from symml.review.editor.document import Document


class SymbolType(Enum):
    PREDICATE = auto()
    ATTRIBUTE = auto()
    VALUE = auto()
    VARIABLE = auto()
    KEYWORD = auto()


@dataclass(frozen=True)
class Symbol:
    """A name as it is written in source text. `values` are an attribute's categories, likewise."""

    text: str
    type: SymbolType
    signature: str = ""
    span: Span | None = None
    comments: Sequence[str] = ()
    values: Sequence[str] = ()


def list_symbols(document: Document) -> list[Symbol]:
    """Return the first definition of each symbol in `document` and in its included files."""
    program = document.program
    symbols = [
        *_iter_attributes(document),
        *_iter_predicates(document),
        *(
            Symbol(format_symbol(file.name), SymbolType.PREDICATE, show(file), file.span)
            for file in program.find(FactFile)
        ),
    ]
    return list({symbol.signature: symbol for symbol in reversed(symbols)}.values())[::-1]


def _iter_predicates(document: Document) -> Iterator[Symbol]:
    list_defined = {item.statement_class: item.list_defined for item in STATEMENT_TYPES}
    seen_predicates = set()
    for statement in document.program.find(object):
        assert isinstance(statement, Statement)
        list_predicates = list_defined[type(statement)]
        if list_predicates is None or isinstance(statement, FactFile):
            continue
        for predicate in list_predicates(statement):
            if predicate not in seen_predicates:
                seen_predicates.add(predicate)
                text = format_symbol(predicate[0])
                is_shared = isinstance(statement, Observation)
                yield Symbol(
                    text,
                    SymbolType.PREDICATE,
                    _format_signature(statement) or format_indicator(predicate),
                    _locate_predicate(statement, text),
                    () if is_shared else statement.comments.leading,
                )


def _format_signature(statement: Statement) -> str:
    if not isinstance(statement, Block):
        return ""
    return show(statement).partition("\n")[0].removesuffix(" {")


def _locate_predicate(statement: Statement, text: str) -> Span | None:
    """Return the span of `statement`, or in a fact run that of the first fact named `text`."""
    if not (isinstance(statement, Facts) and statement.span):
        return statement.span
    source = SourceText(statement.text, statement.span.file, statement.span.line)
    match = next(source.scan(rf"(?<!\w){re.escape(text)}(?=\()"), None)
    return source.get_span(match.start(), len(text)) if match and match.start() else statement.span


def _iter_attributes(document: Document) -> Iterator[Symbol]:
    for block in document.program.find(ClassifierBlock):
        for attribute in (*block.attributes, *filter(None, [block.target])):
            text = format_symbol(attribute.name)
            span = _locate_declaration(document, block, text)
            values = list(map(format_constant, attribute.categories))
            yield Symbol(text, SymbolType.ATTRIBUTE, show(attribute), span, values=values)
    for item in (*block.items for block in document.program.find(ProbabilityBlock)):
        if isinstance(item, RandomVariable):
            text, values = format_symbol(item.name), list(map(format_constant, item.values))
            yield Symbol(text, SymbolType.ATTRIBUTE, show(item), item.span, values=values)


def _locate_declaration(document: Document, block: Block, text: str) -> Span | None:
    """Return the span of the attribute `text`. In an included file, it is that of its `block`."""
    if not block.span or block.span.file != document.path:
        return block.span
    pattern = rf"\b(?:attribute|predicts)\s+{re.escape(text)}(?!\w)"
    match = next(document.source.scan(pattern, document.get_offset(block.span.line, 1)), None)
    return document.source.get_span(match.end() - len(text), len(text)) if match else block.span
