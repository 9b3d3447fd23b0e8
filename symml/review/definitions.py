"""An index of the predicates that a program defines, calls, or expects from its data."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import chain

from symml.engine.builtins import NATIVE_PREDICATES
from symml.engine.fact_import import read_fact_file
from symml.engine.standard_library import is_built_in
from symml.logic.classifiers import ClassifierBlock, Condition, Test
from symml.logic.clauses import Atom, Clause, Literal, Predicate
from symml.logic.control import (
    expand_clause,
    find_procedural_predicates,
    iter_ordered_calls,
    iter_possible_calls,
)
from symml.logic.dependency_graph import (
    build_call_graph,
    find_cycles,
    find_reachable,
    iter_calls,
    iter_terms,
)
from symml.logic.facts import is_ground_fact, iter_ground_facts, iter_table_atoms
from symml.logic.functions.dates import DATE_FUNCTIONS, parse_iso_date
from symml.logic.functions.registry import FUNCTIONS, build_function_proxy, find_shadowed_functions
from symml.logic.integrity import Declaration
from symml.logic.program import Directive, FactFile, Facts, Observation, Program
from symml.logic.safety import can_run_forward
from symml.logic.schema import DATE
from symml.logic.table_modes import TableMode, iter_table_modes
from symml.logic.terms import Term, Var, fold_term
from symml.logic.unification import map_atoms


class ProgramIndex:
    """A program's rules, facts and classifiers, by predicate."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.blocks = {block.name: block for block in program.find(ClassifierBlock)}
        self.observations = program.find(Observation)
        self.clauses = [
            statement for statement in program.find(Clause) if not is_ground_fact(statement)
        ]
        self.rules: dict[Predicate, list[Clause]] = {}
        for clause in self.clauses:
            self.rules.setdefault(clause.head.predicate, []).append(clause)

    @cached_property
    def facts(self) -> dict[Predicate, list[Atom]]:
        files = (iter_table_atoms(read_fact_file(file)) for file in self.program.find(FactFile))
        facts_by_predicate: dict[Predicate, list[Atom]] = {}
        for atoms in (iter_ground_facts(self.program), *files):
            for atom in atoms:
                facts_by_predicate.setdefault(atom.predicate, []).append(atom)
        return facts_by_predicate

    @cached_property
    def defined_predicates(self) -> set[Predicate]:
        return {*self.rules, *self.facts, *((name, 2) for name in self.blocks)}

    @cached_property
    def observed_predicates(self) -> set[Predicate]:
        """The predicates of observation facts. An attribute `windy/2` also defines `windy/0`."""
        predicates = {
            fact.predicate for observation in self.observations for fact in observation.facts
        }
        return predicates | {(name, 0) for name, arity in predicates if arity == 2}

    @cached_property
    def attribute_predicates(self) -> set[Predicate]:
        """The predicates of the attributes that the classifiers declare or test."""
        names = [attribute.name for block in self.blocks.values() for attribute in block.attributes]
        names += [
            condition.attribute
            for condition in self.iter_conditions()
            if isinstance(condition, Test)
        ]
        shadowed = map(find_shadowed_functions, self.blocks.values())
        return {(name, 2) for name in names}.union(*shadowed)

    @cached_property
    def dynamic_predicates(self) -> set[Predicate]:
        """The predicates of `:- dynamic p/1.` and of `declare`, which may have no facts."""
        directives = self.program.find(Directive)
        declared = {declaration.predicate for declaration in self.program.find(Declaration)}
        return declared | {*directive.iter_dynamic_predicates() for directive in directives}

    def iter_conditions(self) -> Iterator[Condition]:
        """Yield every body condition of the clauses and the classifier rules."""
        yield from (*clause.body for clause in self.clauses)
        yield from (*rule.body for block in self.blocks.values() for rule in block.rules)

    @cached_property
    def first_calls(self) -> dict[Predicate, Atom]:
        """The first call of each predicate that occurs in a body."""
        calls_by_predicate: dict[Predicate, Atom] = {}
        for atom in iter_atoms(self.iter_conditions()):
            calls_by_predicate.setdefault(atom.predicate, atom)
        return calls_by_predicate

    @cached_property
    def has_dates(self) -> bool:
        """Whether an expression may meet a date: the program states, declares or computes one."""
        attributes = (*block.attributes for block in self.blocks.values())
        observed_facts = (observation.facts for observation in self.observations)
        literals = chain(
            *self.facts.values(),
            *observed_facts,
            (clause.head for clause in self.clauses),
            (item for item in self.iter_conditions() if not isinstance(item, Test)),
        )
        return (
            any(attribute.kind == DATE for attribute in attributes)
            or not self.first_calls.keys().isdisjoint(DATE_FUNCTIONS)
            or any(map(_contains_date, iter_terms(literals)))
        )

    def is_builtin(self, predicate: Predicate) -> bool:
        is_user_defined = (
            predicate in self.defined_predicates
            or predicate in self.attribute_predicates
            or predicate in self.dynamic_predicates
        )
        return (
            is_built_in(predicate)
            and not is_user_defined
            and predicate not in self.observed_predicates
        )

    def is_external(self, predicate: Predicate) -> bool:
        """Return whether the facts of `predicate` must come from the data."""
        return predicate not in self.defined_predicates and not self.is_builtin(predicate)

    @cached_property
    def cycles(self) -> dict[Predicate, list[Predicate]]:
        """The strongly connected component of each recursive predicate in the call graph."""
        return find_cycles(build_call_graph(self.clauses))

    @cached_property
    def aggregate_recursions(self) -> set[Predicate]:
        """The predicates whose recursion passes through an aggregate."""
        return {
            *cycle
            for clause in self.clauses
            if (cycle := self.cycles.get(clause.head.predicate))
            and any(
                operator and atom.predicate in cycle for atom, operator in iter_calls(clause.body)
            )
        }

    @cached_property
    def table_modes(self) -> dict[Predicate, TableMode]:
        return dict(chain.from_iterable(map(iter_table_modes, self.program.find(Directive))))

    def expand_clause(self, clause: Clause) -> Clause:
        """Return `clause` with `forall/2` and `findall/3` in their order-free forms."""
        return expand_clause(clause, self.is_builtin)

    @cached_property
    def procedural_predicates(self) -> set[Predicate]:
        return find_procedural_predicates(
            list(map(self.expand_clause, self.clauses)), self.is_builtin
        )

    @cached_property
    def ordered_predicates(self) -> set[Predicate]:
        """The predicates whose order of solutions matters: all of them, if one is procedural."""
        if self.procedural_predicates:
            return self.defined_predicates
        bodies = (self.expand_clause(clause).body for clause in self.clauses)
        observed = {atom.predicate for body in bodies for atom in iter_ordered_calls(body)}
        return set(self.find_reachable_predicates(observed))

    def iter_in_source_order(self, predicate: Predicate) -> Iterator[Clause]:
        """Yield the facts and rules of `predicate` as clauses."""
        for statement in self.program.find(object):
            if isinstance(statement, Clause) and statement.head.predicate == predicate:
                yield statement
            tables = statement.tables if isinstance(statement, Facts) else ()
            if isinstance(statement, FactFile) and statement.name == predicate[0]:
                tables = (read_fact_file(statement),)
            for table in tables:
                yield from map(
                    Clause, iter_table_atoms(table) if table.predicate == predicate else ()
                )

    def find_callees(self, predicate: Predicate) -> list[Predicate]:
        name, arity = predicate
        rules = self.blocks[name].rules if arity == 2 and name in self.blocks else ()
        bodies = [rule.body for rule in (*self.rules.get(predicate, ()), *rules)]
        return [atom.predicate for body in bodies for atom in iter_atoms(body)]

    def find_reachable_predicates(self, roots: Iterable[Predicate]) -> list[Predicate]:
        """Return `roots` and every predicate that they call, directly or indirectly."""
        return list(find_reachable(roots, self.find_callees))

    def needs_bound_arguments(self, predicate: Predicate) -> bool:
        if self.is_builtin(predicate):
            return predicate[1] > 0 or predicate not in NATIVE_PREDICATES
        return not all(
            can_run_forward(replace(clause, body=map_atoms(clause.body, self._build_proxy)))
            for clause in self.rules.get(predicate, ())
        )

    def _build_proxy(self, atom: Atom) -> Literal:
        is_function = atom.predicate in FUNCTIONS and self.is_builtin(atom.predicate)
        return build_function_proxy(atom) if is_function else atom


def _contains_date(term: Term) -> bool:
    return fold_term(
        term,
        lambda leaf: isinstance(leaf, str) and parse_iso_date(leaf) is not None,
        lambda _, results: any(results),
    )


def iter_atoms(body: Iterable[Condition]) -> Iterator[Atom]:
    """Yield the atoms of `body` at any depth. A test yields an atom of its attribute."""
    for condition in body:
        if isinstance(condition, Test):
            yield Atom(condition.attribute, (Var("_"), Var("_")), condition.span)
        else:
            yield from iter_possible_calls([condition])
