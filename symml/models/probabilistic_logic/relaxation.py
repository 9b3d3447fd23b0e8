"""Splitting a program into its uncertain rules and the knowledge base that grounds them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Set

from symml.engine.knowledge_base import KnowledgeBase
from symml.errors import QueryError
from symml.logic.checks import find_defined_predicates
from symml.logic.clauses import Clause, Literal, Predicate
from symml.logic.dependency_graph import find_callers, iter_calls
from symml.logic.facts import build_fact_table
from symml.logic.probabilistic_clauses import ProbabilisticClause
from symml.logic.program import Directive, FactFile, Facts, Include, Program, Statement
from symml.logic.syntax.source_text import raise_errors
from symml.logic.terms import Term, Var
from symml.logic.uncertainty import find_unsupported_uses
from symml.models.probabilistic_logic.network_clauses import (
    name_network_predicates,
)
from symml.models.probabilistic_logic.rules import POSSIBLE, Rule, RuleIndex, has_variable
from symml.models.random_variables import Variable


def find_uncertain_predicates(program: Program) -> set[Predicate]:
    """Return the heads of probabilistic clauses, the variables of networks, and their callers."""
    clauses = program.find(ProbabilisticClause)
    uncertain = {head.predicate for clause in clauses for head in clause.heads}
    uncertain |= {
        (name, 1) for names in name_network_predicates(program).values() for name in names
    }
    return uncertain | find_callers(program.find(Clause), uncertain) if uncertain else uncertain


def split_program(
    knowledge_base: KnowledgeBase, network_clauses: Iterable[ProbabilisticClause]
) -> tuple[RuleIndex, KnowledgeBase]:
    """Return the uncertain rules of `knowledge_base`, and its relaxation."""
    index = RuleIndex(find_uncertain_predicates(knowledge_base.program))
    certain: list[Statement] = []
    rules = [*index.add_clause(clause) for clause in network_clauses]
    for statement in knowledge_base.program.find(object):
        if isinstance(statement, ProbabilisticClause) or (
            isinstance(statement, Clause) and statement.head.predicate in index.uncertain
        ):
            rules += index.add_clause(statement)
        elif not isinstance(statement, Include):
            certain.append(statement)  # type: ignore[arg-type]
    _check_control(knowledge_base.program, rules, index.uncertain)
    definitions = (statement for statement in certain if not isinstance(statement, Directive))
    defined = find_defined_predicates(Program(tuple(definitions)))
    file_names = {file.name for file in certain if isinstance(file, FactFile)}
    rules += [
        index.add_certain_part(predicate)
        for predicate in sorted(index.uncertain)
        if predicate in defined or predicate[0] in file_names
    ]
    return index, knowledge_base.with_program(Program((*certain, *_iter_relaxed_statements(rules))))


def _check_control(program: Program, rules: Iterable[Rule], uncertain: Set[Predicate]) -> None:
    """Repeat the static checks for the variables of networks, and with `forall/2` unexpanded."""
    clauses = [
        *program.find(Clause),
        *(
            Clause(rule.head, rule.certain, rule.span)
            for rule in rules
            if rule.clause and rule.certain
        ),
    ]
    defined = find_defined_predicates(program)
    raise_errors(
        [
            *find_unsupported_uses(
                program, clauses, uncertain, lambda predicate: predicate not in defined
            )
        ]
    )


def _iter_relaxed_statements(rules: Iterable[Rule]) -> Iterator[Statement]:
    """Yield the clause of each rule. The ground heads without conditions are stored in bulk."""
    rows: defaultdict[Predicate, list[tuple[Term, ...]]] = defaultdict(list)
    for rule in rules:
        head = rule.head
        if rule.certain or rule.positive or not head.args or has_variable(head):
            yield rule.relax()
        else:
            rows[POSSIBLE + head.name, len(head.args)].append(head.args)
    for predicate, predicate_rows in rows.items():
        yield Facts("", (build_fact_table(predicate, predicate_rows),))


def check_states(body: Iterable[Literal], variables: Mapping[str, Variable]) -> None:
    """Raise QueryError if `body` gives one of a network's `variables` a state that it lacks."""
    for atom, _ in iter_calls(body):
        variable = variables.get(atom.name) if len(atom.args) == 1 else None
        if variable and not isinstance(atom.args[0], Var) and atom.args[0] not in variable.labels:
            raise variable.build_state_error(str(atom.args[0]), QueryError, atom.span)
