"""Applying a knowledge base's change log to its program.

The change log is the source of truth. Stores and program text are built from it on demand, so
added rows are not formatted as text unless the program is saved.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

from symml.engine.fact_import import read_fact_file
from symml.logic.clauses import Clause, Predicate
from symml.logic.facts import RowsByPredicate, build_fact_table, locate_facts
from symml.logic.integrity import Declaration
from symml.logic.program import Directive, FactFile, Facts, FactTable, Include, Program, Statement
from symml.logic.syntax.bulk_facts import split_facts
from symml.logic.terms import Struct


@dataclass(frozen=True, slots=True)
class Retraction:
    """Asserted facts to remove, and other statements to remove, which are matched by identity."""

    tables: Sequence[FactTable]
    statements: Sequence[Statement] = ()


type KnowledgeBaseChange = Program | Retraction


def apply_changes(program: Program, changes: Iterable[KnowledgeBaseChange]) -> Program:
    """Return `program` with `changes` applied in order, preserving its comments."""
    statements = list(program.statements)
    closing_comments = program.closing
    for is_retraction, group in groupby(changes, lambda change: isinstance(change, Retraction)):
        removed_facts: RowsByPredicate = defaultdict(set)
        removed_statements: list[Statement] = []
        for change in group:
            if isinstance(change, Retraction):
                removed_statements += change.statements
                for table in change.tables:
                    removed_facts[table.predicate].update(table.iter_rows())
            else:
                statements += _prepend_comments(change.statements, closing_comments)
                closing_comments = (
                    change.closing if change.statements else closing_comments + change.closing
                )
        if is_retraction:
            statements, orphaned_comments = _remove_statements(
                statements, removed_facts, set(map(id, removed_statements))
            )
            heads = {
                statement.head.predicate
                for statement in removed_statements
                if isinstance(statement, Clause)
            }
            statements += list(iter_dynamic_declarations(heads | removed_facts.keys(), statements))
            closing_comments = orphaned_comments + closing_comments
    return Program(tuple(statements), closing_comments)


def iter_dynamic_declarations(
    empty_predicates: set[Predicate], statements: Sequence[Statement]
) -> Iterator[Directive]:
    """Yield `dynamic` directives so that predicates without clauses are false, not undefined."""
    program = Program(tuple(statements))
    empty_predicates -= {clause.head.predicate for clause in program.find(Clause)}
    empty_predicates -= {table.predicate for run in program.find(Facts) for table in run.tables}
    declared = {
        *directive.args for directive in program.find(Directive) if directive.name == "dynamic"
    }
    empty_predicates -= {declaration.predicate for declaration in program.find(Declaration)}
    file_predicates = {file.name for file in program.find(FactFile)}
    for predicate in sorted(empty_predicates):
        if predicate[0] not in file_predicates and Struct("/", predicate) not in declared:
            yield Directive("dynamic", (Struct("/", predicate),))


def _prepend_comments(
    statements: Sequence[Statement], comments: tuple[str, ...]
) -> list[Statement]:
    """Return `statements` with `comments` inserted above the first one."""
    if not statements or not comments:
        return list(statements)
    merged_comments = replace(
        statements[0].comments, leading=comments + statements[0].comments.leading
    )
    return [replace(statements[0], comments=merged_comments), *statements[1:]]


def _remove_statements(
    statements: Iterable[Statement], facts: RowsByPredicate, removed_ids: Set[int]
) -> tuple[list[Statement], tuple[str, ...]]:
    """Return the retained statements, and the comments of any removed after the last of them."""
    retained: list[Statement] = []
    orphaned_comments: tuple[str, ...] = ()
    for statement in statements:
        remaining = (
            [] if id(statement) in removed_ids else _filter_statement(statement, facts, removed_ids)
        )
        if len(remaining) != 1 or remaining[0] is not statement:
            orphaned_comments += statement.comments.leading
        retained += _prepend_comments(remaining, orphaned_comments)
        orphaned_comments = () if remaining else orphaned_comments
    return retained, orphaned_comments


def _filter_statement(
    statement: Statement, facts: RowsByPredicate, removed_ids: Set[int]
) -> list[Statement]:
    """Return what remains of `statement`. A referenced file that loses content is inlined."""
    match statement:
        case Clause(head, ()) if head.args in facts.get(head.predicate, ()):
            return []
        case Include(program=Program(included)):
            filtered = _remove_statements(included, facts, removed_ids)[0]
            return [statement] if list(map(id, included)) == list(map(id, filtered)) else filtered
        case FactFile(name) if any(name == predicate[0] for predicate in facts):
            return _filter_tables(statement, [read_fact_file(statement)], facts)
        case Facts("", tables) if any(table.predicate in facts for table in tables):
            return _filter_tables(statement, tables, facts)
        case Facts(_, tables) if any(table.predicate in facts for table in tables):
            return _filter_fact_run(statement, facts)
    return [statement]


def _filter_tables(
    statement: Statement, tables: Sequence[FactTable], facts: RowsByPredicate
) -> list[Statement]:
    retained = [
        [row for row in table.iter_rows() if row not in facts.get(table.predicate, ())]
        for table in tables
    ]
    if sum(map(len, retained)) == sum(table.size for table in tables):
        return [statement]
    remaining = [
        build_fact_table(table.predicate, rows)
        for table, rows in zip(tables, retained, strict=True)
        if rows
    ]
    return [Facts("", tuple(remaining))] if remaining else []


def _filter_fact_run(run: Facts, facts: RowsByPredicate) -> list[Statement]:
    """Return `run` with `facts` deleted from its text. The other facts keep their line numbers."""
    fragments, start = [], 0
    for fact_start, end, *_ in locate_facts(run, facts):
        fragments.append(run.text[start:fact_start])
        start = end + (run.text[end : end + 1] == " ")
    if not fragments:
        return [run]
    text = "".join([*fragments, run.text[start:]])
    has_remaining = sum(table.size for table in run.tables) > len(fragments)
    return [Facts(text.rstrip(), split_facts(text), run.span)] if has_remaining else []


def relocate_program(program: Program, target: Path) -> Program:
    """Return `program` with each file inlined whose path would not resolve from `target`."""
    statements = (*_relocate_statement(statement, target) for statement in program.statements)
    return replace(program, statements=tuple(statements))


def _relocate_statement(statement: Statement, target: Path) -> list[Statement]:
    if not isinstance(statement, Include | FactFile):
        return [statement]
    resolved_path = (target.parent / statement.path).resolve()
    if isinstance(statement, FactFile):
        if not statement.location or resolved_path == Path(statement.location):
            return [statement]
        return [Facts("", (read_fact_file(statement),), comments=statement.comments)]
    source = (Path(statement.span.file if statement.span else "").parent / statement.path).resolve()
    if not statement.program or resolved_path == source != target.resolve():
        return [statement]
    return _prepend_comments(
        relocate_program(statement.program, target).statements, statement.comments.leading
    )
