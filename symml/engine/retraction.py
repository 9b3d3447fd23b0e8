"""Resolving a retraction request to the facts and statements that it matches."""

from collections import defaultdict
from collections.abc import Iterator

from symml.engine.change_log import Retraction
from symml.engine.internal_names import ASSERTED
from symml.engine.query_executor import QueryExecutor
from symml.errors import QueryError
from symml.logic.clauses import Atom, Clause
from symml.logic.facts import RowsByPredicate, build_fact_table, is_ground_fact, iter_table_atoms
from symml.logic.printer import show
from symml.logic.program import Facts, Observation, Program, Statement
from symml.logic.safety import iter_variable_occurrences
from symml.logic.terms import Term, Var
from symml.logic.unification import substitute


def resolve_retraction(requested: Program, program: Program, executor: QueryExecutor) -> Retraction:
    """Return what `requested` matches. Raise QueryError if one of its statements has no match."""
    facts: RowsByPredicate = defaultdict(set)
    statements: dict[int, Statement] = {}
    for statement in _iter_single_statements(requested):
        candidates = [] if is_ground_fact(statement) else program.find(type(statement))
        matches = {
            id(existing): existing
            for existing in candidates
            if _is_same_statement(existing, statement)
        }
        if matches:
            statements |= matches
        elif isinstance(statement, Clause) and (rows := find_matching_facts(statement, executor)):
            facts[statement.head.predicate].update(rows)
        else:
            raise _build_not_asserted_error(statement, executor)
    return Retraction(
        [build_fact_table(*entry) for entry in facts.items()], list(statements.values())
    )


def _iter_single_statements(program: Program) -> Iterator[Statement]:
    for statement in program.statements:
        if isinstance(statement, Facts):
            yield from (
                Clause(atom) for table in statement.tables for atom in iter_table_atoms(table)
            )
        else:
            yield statement


def _is_same_statement(existing: Statement, requested: Statement) -> bool:
    """Compare clauses up to variable renaming, observations by name, and others by equality."""
    if isinstance(existing, Clause) and isinstance(requested, Clause):
        return (
            existing.head.predicate == requested.head.predicate
            and len(existing.body) == len(requested.body)
            and _normalize_variables(existing) == _normalize_variables(requested)
        )
    if isinstance(existing, Observation) and isinstance(requested, Observation):
        return existing.name == requested.name
    return existing == requested


def _normalize_variables(clause: Clause) -> Clause:
    distinct_variables = dict.fromkeys(iter_variable_occurrences(clause.head, *clause.body))
    return substitute(
        clause,
        {variable: Var(str(index)) for index, variable in enumerate(distinct_variables)},
        once=True,
    )


def find_matching_facts(pattern: Clause, executor: QueryExecutor) -> list[tuple[Term, ...]]:
    """Return the arguments of each asserted fact that matches `pattern`. A rule matches none."""
    if pattern.body:
        return []
    asserted_atom = Atom(ASSERTED + pattern.head.name, pattern.head.args)
    return executor.solve_body(asserted_atom.args, [asserted_atom]).to_terms()


def _build_not_asserted_error(statement: Statement, executor: QueryExecutor) -> QueryError:
    fix = "check its spelling against the knowledge base's own text"
    if isinstance(statement, Clause) and not statement.body:
        if statement.head.predicate in executor.compiled_program.clauses:
            fix = "if a rule derives it, retract that rule or a fact that it depends on"
        elif statement.head.predicate in executor.store.observed_predicates:
            fix = "if an observation holds it, retract that observation and add it again"
    text = show(statement).splitlines()[0].removesuffix(".")
    return QueryError(f"{text} is not stated, so it cannot be retracted", fix=fix)
