"""The constants that an argument of a predicate can take, for completion. No rule is evaluated."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from symml.engine.knowledge_base import KnowledgeBase
from symml.logic.classifiers import ClassifierBlock
from symml.logic.clauses import Atom, Clause, Predicate
from symml.logic.dependency_graph import find_reachable, iter_calls
from symml.logic.integrity import Declaration
from symml.logic.program import Observation, Program
from symml.logic.syntax.literals import format_constant
from symml.logic.syntax.source_text import QUOTED
from symml.logic.terms import Struct, Term, Var

type Argument = tuple[Predicate, int]
"""A predicate, and the index of one of its arguments."""


class OpenCall(NamedTuple):
    """The name before an unclosed bracket, and the index of the argument being typed."""

    name: str
    argument_index: int


def find_open_call(text: str) -> OpenCall | None:
    """Return the innermost call that `text` leaves open, or None if that is no call.

    >>> find_open_call("why route(a, [b, c], ")
    OpenCall(name='route', argument_index=2)
    """
    stack: list[OpenCall] = []
    for token in re.findall(rf"{QUOTED}|\w*\(|[)\[\]{{}},]", text):
        if token[-1] in "([{":
            stack.append(OpenCall(token[:-1], 0))
        elif stack and token == ",":
            stack[-1] = OpenCall(stack[-1].name, stack[-1].argument_index + 1)
        elif stack and token in ")]}":
            stack.pop()
    return stack[-1] if stack and stack[-1].name not in ("", "not") else None


def list_argument_values(kb: KnowledgeBase, name: str, argument_index: int) -> list[str]:
    """Return the sorted constants of the argument, and of those that rules copy it from."""
    program = kb.program
    rules = [clause for clause in program.find(Clause) if clause.body]
    summaries = {(info.name, info.arity): info for info in kb.predicates}
    roots = [
        (key, argument_index) for key in summaries if key[0] == name and key[1] > argument_index
    ]
    values: set[Term] = set()
    for predicate, index in find_reachable(roots, lambda item: _iter_sources(rules, item)):
        values.update(_iter_written_values(program, (predicate, index)))
        if predicate in summaries and not summaries[predicate].rules:
            args = tuple(Var("Value" if i == index else f"_{i}") for i in range(predicate[1]))
            values.update(value for (value,) in kb.query(Atom(predicate[0], args)).to_terms())
    return sorted(format_constant(value) for value in values if not isinstance(value, Var | Struct))


def _iter_sources(rules: list[Clause], argument: Argument) -> Iterator[Argument]:
    """Yield the arguments of positive goals that share a variable with `argument` of a head."""
    predicate, index = argument
    for rule in rules:
        if rule.head.predicate == predicate and isinstance(term := rule.head.args[index], Var):
            for atom, operator in iter_calls(rule.body):
                if operator != "not":
                    yield from (
                        (atom.predicate, i) for i, arg in enumerate(atom.args) if arg == term
                    )


def _iter_written_values(program: Program, argument: Argument) -> Iterator[Term]:
    """Yield the argument's values in clause heads, declarations and classifiers."""
    predicate, index = argument
    for statement in program.find(object):
        if isinstance(statement, Clause) and statement.head.predicate == predicate:
            yield statement.head.args[index]
        elif isinstance(statement, Declaration) and statement.predicate == predicate:
            value_type = statement.arguments[index].value_type
            yield from () if isinstance(value_type, str) else value_type
        elif isinstance(statement, ClassifierBlock) and (statement.name, 2) == predicate:
            if index:
                yield from (rule.label for rule in statement.rules if isinstance(rule.label, str))
            else:
                yield from (observation.name for observation in program.find(Observation))
