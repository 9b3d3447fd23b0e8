"""The REPL's `list` command: formatting of a workspace's contents."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from symml.cli.output import format_rows
from symml.cli.repl.session import Workspace
from symml.errors import QueryError, Span, suggest_name
from symml.learners.explanation_text import format_count
from symml.logic.classifiers import ClassifierBlock
from symml.logic.clauses import Block, Clause
from symml.logic.facts import find_fact_spans, iter_table_atoms
from symml.logic.integrity import Constraint, Declaration, TestCase
from symml.logic.printer import show
from symml.logic.probabilistic_clauses import ProbabilisticClause
from symml.logic.program import FactFile, Facts, FactTable, Observation, Program
from symml.logic.terms import Constant
from symml.models.protocol import ProbabilisticModel, get_schema

MAX_LINES = 60


def format_summary(workspace: Workspace) -> str:
    """Return a one-line summary, such as `29 facts, 13 rules, model play`."""
    predicates = workspace.kb.predicates
    counts = {
        "fact": sum(predicate.facts for predicate in predicates),
        "rule": sum(predicate.rules for predicate in predicates),
        "probabilistic clause": len(workspace.kb.program.find(ProbabilisticClause)),
        "constraint": len(workspace.kb.constraints),
        "test": len(workspace.kb.program.find(TestCase)),
        "observation": len(workspace.kb.program.find(Observation)),
    }
    parts = [format_count(count, noun) for noun, count in counts.items() if count]
    models = [block.name for block in workspace.blocks]
    if isinstance(workspace.standalone_model, ProbabilisticModel):
        models.append(workspace.standalone_model.name)
    elif workspace.standalone_model is not None:
        models.append(type(workspace.standalone_model).__name__)
    return ", ".join(parts + [f"model {name}" for name in models]) or "nothing"


def format_workspace(workspace: Workspace, show_all: bool) -> str:
    """Return the source text or, above `MAX_LINES` without `show_all`, a table of predicates."""
    kb, model = workspace.kb, workspace.standalone_model
    parts = [] if model is None else [str(model)]
    if model is not None and not isinstance(model, ProbabilisticModel):
        parts += [str(attribute) for attribute in get_schema(model)]
    statement_count = sum(predicate.facts + predicate.rules for predicate in kb.predicates)
    if not show_all and statement_count > MAX_LINES:
        rows = [
            (f"{predicate.name}/{predicate.arity}", predicate.facts, predicate.rules)
            for predicate in kb.predicates
        ]
        table = format_rows(["predicate", "facts", "rules"], rows, None)
        hint = "`list NAME` shows one of these, and `list all` shows everything."
        parts.insert(0, table + hint)
        parts += map(show, workspace.blocks)
    elif kb.program.statements:
        parts.insert(0, str(kb).rstrip())
    return "\n".join(parts) or "nothing is loaded"


def format_named_statements(workspace: Workspace, text: str) -> list[str]:
    """Return the statements of what `text` names. A predicate is `name` or `name/arity`."""
    return [
        *(
            (f"{atom}." for atom in iter_table_atoms(item))
            if isinstance(item, FactTable)
            else [show(item)]
        )
        for item, _ in _find_definitions(workspace.kb.program, text)
    ]


def find_definition_span(program: Program, text: str) -> Span | None:
    """Return the location of the first statement of what `text` names."""
    item, span = _find_definitions(program, text)[0]
    if isinstance(item, FactTable):
        first_fact = next(iter_table_atoms(item))
        return find_fact_spans(program, [first_fact])[first_fact]
    return span


def _find_definitions(program: Program, text: str) -> list[tuple[object, Span | None]]:
    """Return the statements, fact tables and classifier rules that `text` names, with spans."""
    entries = [*_iter_entries(statement) for statement in program.find(object)]
    matches = [
        (entry.item, entry.span)
        for entry in entries
        if any(text in (str(name), show(name), f"{name}/{arity}") for name, arity in entry.names)
    ]
    if not matches:
        fix = suggest_name(text, {str(name) for entry in entries for name, _ in entry.names})
        raise QueryError(f"nothing is named {text}", fix=fix or "`list` shows what there is")
    return matches


class _Entry(NamedTuple):
    """Something that can be listed, and each (name, arity or None) that selects it."""

    item: object
    span: Span | None
    names: Sequence[tuple[Constant, int | None]]


def _iter_entries(statement: object) -> Iterator[_Entry]:
    match statement:
        case Facts():
            yield from (_Entry(table, None, [table.predicate]) for table in statement.tables)
        case Clause():
            yield _Entry(statement, statement.span, [statement.head.predicate])
        case ProbabilisticClause():
            yield _Entry(statement, statement.span, [head.predicate for head in statement.heads])
        case Declaration():
            yield _Entry(statement, statement.span, [statement.predicate])
        case FactFile() | Block():
            yield _Entry(statement, statement.span, [(statement.name, 2)])
        case Constraint() | TestCase():
            yield _Entry(statement, statement.span, [(statement.name, None)])
        case Observation():
            predicates = [fact.predicate for fact in statement.facts]
            yield _Entry(statement, statement.span, [(statement.name, None), *predicates])
    if isinstance(statement, ClassifierBlock):
        yield from (_Entry(rule, rule.span, [(rule.name, None)]) for rule in statement.rules)
