"""Enumerate a program's ground facts and find their source locations."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import TypeGuard

from symml.errors import Span
from symml.logic.clauses import Atom, Clause, Predicate
from symml.logic.program import FactFile, Facts, FactTable, Program
from symml.logic.syntax.source_text import SourceText
from symml.logic.terms import Term, iter_variables

QUOTED_PATTERN = r"""'[^'\\]*+(?:\\.[^'\\]*+)*+'|"[^"]*+\""""
FACT_PATTERN = rf"""(?:\s++|%.*)*+((\w++)(?:[^'")]++|\)(?!\.)|{QUOTED_PATTERN})*+\)\.)"""
"""One fact of a run, after any comments. Its groups are the fact and its name."""

type RowsByPredicate = dict[Predicate, set[tuple[Term, ...]]]


def is_ground_fact(statement: object) -> TypeGuard[Clause]:
    fact = statement.head if isinstance(statement, Clause) and not statement.body else None
    return fact is not None and not any(iter_variables(*fact.args))


def iter_ground_facts(program: Program) -> Iterator[Atom]:
    """Yield the ground facts of `program` and its includes, except those in observations.

    Each predicate's facts are in source order. A `FactFile` is not read here.
    """
    for statement in program.find(object):
        if isinstance(statement, Facts):
            for table in statement.tables:
                yield from iter_table_atoms(table)
        elif is_ground_fact(statement):
            yield statement.head


def iter_table_atoms(table: FactTable) -> Iterator[Atom]:
    """Return the facts of `table` as atoms without spans."""
    return (Atom(table.predicate[0], row) for row in table.iter_rows())


def build_fact_table(predicate: Predicate, rows: Iterable[Sequence[Term]]) -> FactTable:
    constants = [*row for row in rows]
    arity = predicate[1]
    columns = [range(argument_index, len(constants), arity) for argument_index in range(arity)]
    return FactTable(predicate, constants, columns)


def locate_facts(
    fact_run: Facts, requested_rows: RowsByPredicate
) -> list[tuple[int, int, Predicate, tuple[Term, ...]]]:
    """Return (start offset, end offset, predicate, row) of each requested fact, in source order."""
    matches = [
        (table.positions[row_index], table.predicate, row)
        for table in fact_run.tables
        if table.predicate in requested_rows
        for row_index, row in table.find_rows(requested_rows[table.predicate])
    ]
    if matches and not fact_run.bounds:
        spans = (fact.span(1) for fact in re.finditer(FACT_PATTERN, fact_run.text))
        fact_run.bounds.extend(chain.from_iterable(spans))
    return sorted(
        (fact_run.bounds[2 * position], fact_run.bounds[2 * position + 1], predicate, row)
        for position, predicate, row in matches
    )


def find_fact_spans(program: Program, atoms: Collection[Atom]) -> dict[Atom, Span | None]:
    """Return the span of each fact's first occurrence, or of its `facts` statement."""
    requested_rows: RowsByPredicate = defaultdict(set)
    for atom in atoms:
        requested_rows[atom.predicate].add(atom.args)
    spans: dict[tuple, Span | None] = {}
    for statement in program.find(object):
        if isinstance(statement, Clause) and not statement.body:
            if statement.head.args in requested_rows.get(statement.head.predicate, ()):
                spans.setdefault((statement.head.name, statement.head.args), statement.span)
        elif isinstance(statement, Facts) and statement.span:
            for fact, span in _iter_fact_spans(statement, statement.span, requested_rows):
                spans.setdefault(fact, span)
    file_spans = {file.name: file.span for file in program.find(FactFile)}
    return {atom: spans.get((atom.name, atom.args), file_spans.get(atom.name)) for atom in atoms}


def _iter_fact_spans(
    fact_run: Facts, run_span: Span, requested_rows: RowsByPredicate
) -> Iterator[tuple[tuple, Span]]:
    source = SourceText(fact_run.text, run_span.file, run_span.line)
    for start, _, (name, _), row in locate_facts(fact_run, requested_rows):
        span = source.get_span(start, len(name))
        if span.line == run_span.line:  # other statements may precede the run on its first line
            span = replace(run_span, column=run_span.column + start, length=len(name))
        yield (name, row), span
