"""Examples to learn probabilities from: mappings, tables and ProbLog's files."""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from os import PathLike as OsPathLike
from typing import NamedTuple

import numpy as np

from symml.data.table import Table
from symml.errors import DataError, Span, SymmlError
from symml.files import PathLike, format_path, get_suffix, read_text
from symml.logic.facts import is_ground_fact, iter_ground_facts
from symml.logic.parser import parse_program
from symml.logic.program import Facts
from symml.models.probabilistic_logic import directives
from symml.models.probabilistic_logic.directives import ObservedGoal
from symml.models.random_variables import Variable
lazy from symml.data.dataset import Dataset
lazy from symml.data.frames import as_table
lazy from symml.data.readers import TABLE_SUFFIXES, read_table

SEPARATOR_LINE = re.compile(r"^[ \t]*-{3,}[ \t\r]*$", re.MULTILINE)
MAX_CACHED_SECTIONS = 1000
EXAMPLE_FIX = "write `evidence(alarm, true).`, with a line of dashes between examples"

type ExamplesLike = PathLike | Dataset | Iterable[directives.EvidenceLike]


class Example(NamedTuple):
    """What was observed of one world. An atom that it does not mention is unknown."""

    observations: list[ObservedGoal]
    span: Span


def load_examples(source: ExamplesLike, variables: Mapping[str, Variable]) -> list[Example]:
    """Convert a file, a table, or a list with the evidence of each example."""
    if isinstance(source, str | OsPathLike):
        if get_suffix(source) in TABLE_SUFFIXES:
            return _convert_table(read_table(source), variables, format_path(source))
        return list(_iter_file_examples(read_text(source), format_path(source)))
    if isinstance(source, list | tuple | Iterator):
        return [
            Example(directives.parse_evidence(evidence, variables), Span(f"example {number}"))
            for number, evidence in enumerate(source, 1)
        ]
    return _convert_table(as_table(source), variables, "")


def _convert_table(table: Table, variables: Mapping[str, Variable], file: str) -> list[Example]:
    """Read each column as the atom or variable that its header names. Empty cells are unknown."""
    examples = [Example([], Span(f"{file} row {k + 1}".strip())) for k in range(len(table))]
    for attribute, column in zip(table.attributes, table.values.T, strict=True):
        for code in np.unique(column[~np.isnan(column)]).tolist():
            observation = directives.read_pair(attribute.column, attribute.decode(code), variables)
            for row_index in np.flatnonzero(column == code).tolist():
                examples[row_index].observations.append(observation)
    return examples


def _iter_file_examples(text: str, file: str) -> Iterator[Example]:
    """Yield the examples of a file of `evidence` facts, which lines of dashes separate."""
    line_number = 1
    for section in SEPARATOR_LINE.split(text):
        span = Span(file, line_number + len(section[: -len(section.lstrip())].split("\n")) - 1)
        try:
            observations = _read_section(section)
        except SymmlError as error:
            offset = error.span.line - 1 if error.span else 0
            raise DataError(error.cause, Span(file, line_number + offset), error.fix) from None
        if observations:
            yield Example(observations, span)
        line_number += section.count("\n")


@lru_cache(MAX_CACHED_SECTIONS)
def _read_section(text: str) -> list[ObservedGoal]:
    program = parse_program(text)
    for statement in program.statements:
        if not (isinstance(statement, Facts) or is_ground_fact(statement)):
            raise DataError("an example may have only evidence facts", statement.span, EXAMPLE_FIX)
    observations: list[ObservedGoal] = []
    for atom in iter_ground_facts(program):
        if atom.predicate not in directives.EVIDENCE_PREDICATES:
            raise DataError(
                f"an example may have only evidence facts, not {atom}", atom.span, EXAMPLE_FIX
            )
        observations += directives.read_evidence_statement(atom, program)
    return observations
