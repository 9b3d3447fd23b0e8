"""Merging of statements into a program, and inlining of files when it is saved elsewhere."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from symml.engine.change_log import KnowledgeBaseChange, Retraction, apply_changes
from symml.engine.fact_import import read_fact_file
from symml.logic.clauses import NO_COMMENTS, Block
from symml.logic.integrity import Constraint, TestCase
from symml.logic.program import FactFile, Facts, Include, Observation, Program, Statement
from symml.logic.syntax.source_text import COMMENT, QUOTED
from symml.progress import log_note

MAX_NAMES_IN_NOTE = 10

NamedStatement = Block | Observation | Constraint | TestCase


def find_named_statements(program: Program) -> list[NamedStatement]:
    return [item for item in program.find(object) if isinstance(item, NamedStatement)]


def get_statement_key(statement: NamedStatement) -> tuple[type, object]:
    return type(statement), statement.name


def extract_comments(text: str) -> list[str]:
    return [comment.strip() for comment in re.findall(f"{QUOTED}|({COMMENT})", text) if comment]


def merge_programs(
    program: Program,
    new: Program,
    replaced_statements: Sequence[NamedStatement],
    removed_statements: Sequence[Statement],
) -> Program:
    """Return `program` with `new` added, and without `removed_statements`.

    A new statement with the key of one of `replaced_statements` takes its index and, if it has no
    comments of its own, its comments.
    """
    keys_by_id = {id(statement): get_statement_key(statement) for statement in replaced_statements}
    indices_by_key = {
        keys_by_id[id(existing)]: i
        for i, existing in enumerate(program.statements)
        if id(existing) in keys_by_id
    }
    statements = list(program.statements)
    appended = []
    for statement in new.statements:
        index = (
            indices_by_key.get(get_statement_key(statement))
            if isinstance(statement, NamedStatement)
            else None
        )
        if index is None:
            appended.append(statement)
        elif statement.comments == NO_COMMENTS:
            statements[index] = replace(statement, comments=statements[index].comments)
        else:
            statements[index] = statement
    names = [
        str(statement.name)
        for statement in replaced_statements
        if statement not in removed_statements
    ]
    if names:
        suffix = " and more" if len(names) > MAX_NAMES_IN_NOTE else ""
        log_note(f"replaced the earlier {', '.join(names[:MAX_NAMES_IN_NOTE])}{suffix}")
    changes: list[KnowledgeBaseChange] = [
        Retraction((), [*replaced_statements, *removed_statements]),
        Program(tuple(appended), new.closing),
    ]
    return apply_changes(replace(program, statements=tuple(statements)), changes)


def inline_unreachable_files(
    statements: Iterable[Statement], target: Path | None
) -> Iterator[Statement]:
    """Yield `statements`, inlining each file whose path would not resolve to it from `target`.

    If `target` is None, every file is inlined.
    """
    for statement in statements:
        if (
            isinstance(statement, Include)
            and statement.program
            and not _is_reachable(target, statement)
        ):
            inner = list(inline_unreachable_files(statement.program.statements, target))
            heading = Program((), statement.comments.leading)
            yield from apply_changes(heading, [Program(tuple(inner))]).statements
        elif isinstance(statement, FactFile) and not _is_reachable(target, statement):
            yield Facts("", (read_fact_file(statement),), comments=statement.comments)
        else:
            yield statement


def _is_reachable(target: Path | None, statement: Include | FactFile) -> bool:
    if target is None:
        return False
    directory = Path(statement.span.file if statement.span else "").parent
    location = (directory / statement.path).resolve()
    return location == (target.parent / statement.path).resolve() and location != target
