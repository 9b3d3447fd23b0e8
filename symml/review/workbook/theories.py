"""Applying a workbook's edits to the clauses of a theory."""

from collections.abc import Sequence
from dataclasses import replace

from symml.errors import DataError, ModelError
from symml.logic.checks import check_program
from symml.logic.clauses import Clause, Comments
from symml.logic.parser import add_full_stop, parse_program
from symml.logic.program import Directive, Program, Statement
from symml.logic.syntax.term_printer import format_indicator
from symml.logic.terms import Struct
from symml.models.theory import Theory
from symml.review.analysis.count_update import split_target_facts
from symml.review.workbook.layout import CLAUSE, REJECT, DecisionTable
from symml.review.workbook.rows import ReviewRow, attach_review_comments, sort_review_rows


def apply_theory_edits(theory: Theory, table: DecisionTable, rows: Sequence[ReviewRow]) -> Program:
    """Return the program of `theory` with the edits in `rows`."""
    program = split_target_facts(theory)
    originals = {rule.name: rule.clause for rule in Theory(program).rules_ if rule.clause}
    for row in (row for row in rows if row.verdict != REJECT):
        for title in row.edits.keys() - {CLAUSE} if CLAUSE not in row.edits else ():
            fix = f"make the edit under {CLAUSE}"
            raise row.cells[title].make_error("this cell of a theory cannot be edited", fix)
    edited_clauses = {
        row.name: _edit_clause(theory, originals.get(row.name), row)
        for row in sort_review_rows(rows, table, is_first_match=False)
    }
    clauses, closing_lines = attach_review_comments(edited_clauses, originals, rows)
    statements = _replace_clauses(program, list(originals.values()), list(clauses.values()))
    if originals and not clauses and theory.predicate:
        statements.append(Directive("dynamic", (Struct("/", theory.predicate),)))
    otherwise_lines = (*row.comment_lines for row in rows if row.name == table.fixed_rule_name)
    return Program(tuple(statements), (*program.closing, *otherwise_lines, *closing_lines))


def _edit_clause(theory: Theory, original: Clause | None, row: ReviewRow) -> Clause:
    if original and CLAUSE not in row.edits:
        return original
    with row.cells[CLAUSE].locate_errors():
        program = parse_program(add_full_stop(row.cells[CLAUSE].text))
        match program.statements:
            case [Clause() as clause] if clause.head.predicate == theory.predicate:
                check_program(program, theory.program)
            case _:
                assert theory.predicate
                raise DataError(f"it is not one clause for {format_indicator(theory.predicate)}")
    name_comment = Comments(trailing=f"% {row.name} []")
    return replace(clause, comments=original.comments if original else name_comment)


def _replace_clauses(program: Program, old: list[Clause], new: list[Clause]) -> list[Statement]:
    """Return the statements with `new` at the indices of `old`, and any more after the last."""
    old_ids = set(map(id, old))
    statements = list(program.statements)
    indices = [index for index, statement in enumerate(statements) if id(statement) in old_ids]
    if len(indices) < len(old):
        raise ModelError("this model's rules are in an included file", fix="apply it to that file")
    if not indices:
        return [*statements, *new]
    for rank, index in reversed(list(enumerate(indices))):
        statements[index : index + 1] = new[rank : None if index == indices[-1] else rank + 1]
    return statements
