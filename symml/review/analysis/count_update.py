"""Writing the counts of a `ModelEvaluation` back into the model's program."""

import re
from collections.abc import Sequence
from dataclasses import replace

from symml.errors import DataError, ModelError
from symml.logic.blocks.checksum import compute_checksum
from symml.logic.classifiers import OTHERWISE, Evidence
from symml.logic.clauses import Clause
from symml.logic.facts import iter_table_atoms
from symml.logic.program import Directive, Facts, Program, Statement
from symml.logic.scorecards import ScorecardBlock
from symml.logic.terms import Term
from symml.models.block_model import BlockModel
from symml.models.directives import get_directive_value
from symml.models.protocol import RuleSetModel
from symml.models.theory import EVIDENCE_PATTERN, Theory, TheoryRule, compute_clauses_checksum
from symml.review.analysis.model_evaluation import ClassCounts, ModelEvaluation


def update_counts(evaluation: ModelEvaluation[RuleSetModel], source: str | None = None) -> Program:
    """Return the model's program with the counts of `evaluation`, preserving its comments."""
    model = evaluation.model
    if not evaluation.is_labelled and not model.regression:
        cause = "the data has no true classes, so there is nothing to count"
        raise DataError(cause, fix="pass labelled examples, or name the column with --target")
    if evaluation.label_mismatch:
        cause = "the counts were not replaced, as the data has none of the model's classes"
        raise DataError(cause, fix="rename its classes, or name another column with --target")
    source = source or evaluation.evidence_source
    if isinstance(model, Theory):
        return _update_theory_counts(model, evaluation.class_counts, source)
    assert isinstance(model, BlockModel)
    rules = tuple(
        replace(rule, counts=counts)
        for rule, counts in zip(model.rules_, evaluation.class_counts, strict=True)
    )
    evidence = model.block.evidence or Evidence("", "")
    evidence = replace(evidence, source=source, checksum=compute_checksum(rules))
    block = replace(model.block, rules=rules, evidence=evidence)
    if isinstance(block, ScorecardBlock):
        block = replace(block, bands=evaluation.count_score_bands())
    return replace_statements(model.program, [(model.block, block)])


def _update_theory_counts(theory: Theory, counts: list[ClassCounts], source: str) -> Program:
    """Return the program of `theory` with `counts` at the start of each clause's trailing comment.

    No checksum is added if there is none: a checksum marks a learned theory, which reads data
    differently.
    """
    program = split_target_facts(theory)
    rules = [
        replace(rule, counts=rule_counts)
        for rule, rule_counts in zip(Theory(program).rules_, counts, strict=True)
    ]
    changes: list[tuple[Statement, Statement]] = []
    for rule in rules:
        if clause := rule.clause:
            trailing_comment = _format_evidence_comment(rule, clause.comments.trailing)
            comments = replace(clause.comments, trailing=trailing_comment)
            changes.append((clause, replace(clause, comments=comments)))
    new_checksum = compute_clauses_checksum(rule.clause for rule in rules if rule.clause)
    values: dict[Term, str] = {"checksum": new_checksum, "evidence": source}
    for statement in program.find(Directive):
        if statement.name == "set" and len(statement.args) == 2 and statement.args[0] in values:
            key = statement.args[0]
            changes.append((statement, replace(statement, args=(key, values[key]))))
    program = replace_statements(program, changes)
    new_directives = []
    if get_directive_value(program, "evidence") is None:
        new_directives.append(Directive("set", ("evidence", source)))
    old_comment = next((line for line in program.closing if OTHERWISE in line), None)
    closing_comments = (
        _format_evidence_comment(rules[-1], old_comment or ""),
        *(line for line in program.closing if line != old_comment),
    )
    return Program((*program.statements, *new_directives), closing_comments)


def split_target_facts(theory: Theory) -> Program:
    """Return the program of `theory`, in which each of its rules is a statement of its own."""
    statements = (*_split_facts(statement, theory) for statement in theory.program.statements)
    return replace(theory.program, statements=tuple(statements))


def _split_facts(statement: Statement, theory: Theory) -> list[Statement]:
    """Split a `Facts` statement into one clause per fact if it has facts of the theory's target."""
    tables = statement.tables if isinstance(statement, Facts) else ()
    if all(table.predicate != theory.predicate for table in tables):
        return [statement]
    first, *rest = (Clause(atom) for table in tables for atom in iter_table_atoms(table))
    return [replace(first, comments=statement.comments), *rest]


def _format_evidence_comment(rule: TheoryRule, old_comment: str) -> str:
    evidence_match = EVIDENCE_PATTERN.match(old_comment)
    remark = (
        old_comment[evidence_match.end() :]
        if evidence_match
        else re.sub(rf"^%\s*({re.escape(rule.name)}\b)?", "", old_comment)
    )
    empty_counts = "" if rule.counts else " []"
    return f"{rule.comment}{empty_counts} {' '.join(remark.split())}".rstrip()


def replace_statements(program: Program, changes: Sequence[tuple[Statement, Statement]]) -> Program:
    """Return `program` with each (old, new) pair of `changes` applied."""
    replacements = {id(old): new for old, new in changes}
    local_statement_ids = set(map(id, program.statements))
    for old, _ in changes:
        if id(old) not in local_statement_ids:
            cause = "this model's rules are in an included file"
            raise ModelError(cause, old.span, "use the included file as the model")
    statements = (replacements.get(id(statement), statement) for statement in program.statements)
    return replace(program, statements=tuple(statements))
