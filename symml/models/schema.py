"""The columns that a classifier reads: those that it declares, and those that its rules imply."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache

from symml.engine.standard_library import is_built_in
from symml.logic.classifiers import THIS, ClassifierBlock, Condition, Test
from symml.logic.clauses import Aggregate, Atom, Clause, Compare, Not, Or, Predicate
from symml.logic.control import iter_meta_calls
from symml.logic.database_attributes import (
    AggregateDeclaration,
    attach_definitions,
    detach_definitions,
)
from symml.logic.dependency_graph import find_reachable
from symml.logic.program import FactFile, Facts, Program, Statement
from symml.logic.schema import CATEGORY, DATE, NUMBER, Attribute, format_category
from symml.logic.scorecards import Slope
from symml.logic.terms import NIL, Term, Var, iter_variables, split_list

EQUALITY_OPERATORS = ("=", "!=", "==", "\\==")


def iter_leaf_conditions(body: Iterable[Condition]) -> Iterator[Test | Atom | Compare]:
    """Yield the tests, atoms and comparisons in `body`, at any depth."""
    for condition in body:
        if isinstance(condition, Not | Aggregate):
            yield from iter_leaf_conditions(condition.body)
        elif isinstance(condition, Or):
            yield from iter_leaf_conditions(
                literal for branch in condition.branches for literal in branch
            )
        else:
            yield condition


def find_defined_names(program: Program) -> set[str]:
    """Return the names of the binary predicates and fact files that `program` defines.

    A declared aggregate remains a column, even if `program` has its values for some examples.
    """
    heads = [clause.head.predicate for clause in program.find(Clause)]
    heads += [table.predicate for facts in program.find(Facts) for table in facts.tables]
    heads += [(block.name, 2) for block in program.find(ClassifierBlock)]
    aggregate_names = {item.name for item in program.find(AggregateDeclaration)}
    return {name for name, arity in heads if arity == 2 and name not in aggregate_names} | {
        fact_file.name for fact_file in program.find(FactFile)
    }


def find_proposition_names(program: Program) -> set[str]:
    """Return the names of the predicates without arguments that have a clause in `program`."""
    return {clause.head.name for clause in program.find(Clause) if not clause.head.args}


def find_required_attributes(block: ClassifierBlock, program: Program) -> dict[str, Attribute]:
    """Return the attributes that `block` depends on, directly or not, and `program` leaves open.

    The type of an undeclared attribute is inferred from the values that it is compared with.
    Every category that a rule names is among its attribute's categories.
    """
    types: dict[str, str] = {}
    tested_values: dict[str, dict[Term, None]] = {}
    # The rules of a tree share their tests, which may name thousands of values.
    visited_ids: set[int] = set()
    declared = {attribute.name: attribute for attribute in block.attributes}
    defined, propositions = find_defined_names(program), find_proposition_names(program)
    bodies = _find_reachable_bodies(block, program)
    get_subject_names = cache(lambda: _find_subject_names(bodies, program, defined))

    def is_computed(condition: Test | Atom | Compare) -> bool:
        """Return whether `condition` is a call to a proposition or a built-in, and no column."""
        match condition:
            case Test(attribute=name) if name in propositions and name not in declared:
                return condition.is_boolean
            case Atom(name=name) if is_built_in(condition.predicate) and name not in declared:
                return name not in get_subject_names()
        return False

    for body in bodies:
        conditions = [
            condition
            for condition in iter_leaf_conditions(body)
            if id(condition) not in visited_ids
        ]
        visited_ids.update(id(condition) for condition in conditions if isinstance(condition, Test))
        conditions = [item for item in conditions if not is_computed(item)]
        for name, values, attribute_type in _iter_attribute_uses(conditions):
            if attribute_type in (NUMBER, DATE) or not types.get(name):
                types[name] = attribute_type
            tested_values.setdefault(name, {}).update(dict.fromkeys(values))
    untyped_names = [
        name for name in types if not types[name] and name not in declared and name not in defined
    ]
    type_graph = _build_type_graph(program) if untyped_names else {}
    types |= {name: _infer_linked_type(type_graph, (name, 2, 1)) for name in untyped_names}
    attributes = attach_definitions(
        (declared.get(name, Attribute(name, types[name])) for name in types), program
    )
    return {
        attribute.name: _add_categories(attribute, tested_values[attribute.name])
        for attribute in attributes
        if attribute.name not in defined
    }


def _find_subject_names(
    bodies: Iterable[Sequence[Condition]], program: Program, defined: set[str]
) -> set[str]:
    """Return the names of the predicates whose first argument may be the classified row.

    The row is `this`, a leading `_`, the first argument of a column, or a parameter that gets one.
    """
    rules: defaultdict[Predicate, list[Clause]] = defaultdict(list)
    for clause in program.find(Clause):
        rules[clause.head.predicate].append(clause)

    def iter_positions(body: Sequence[Condition], term: Term) -> Iterator[tuple[Predicate, int]]:
        for atom in _iter_atoms(body):
            yield from ((atom.predicate, i) for i, arg in enumerate(atom.args) if arg == term)

    def iter_callee_positions(position: tuple[Predicate, int]) -> Iterator[tuple[Predicate, int]]:
        for clause in rules[position[0]]:
            yield from iter_positions(clause.body, clause.head.args[position[1]])

    def iter_subjects(body: Sequence[Condition]) -> Iterator[Term]:
        yield THIS
        for atom in _iter_atoms(body):
            if len(atom.args) == 2 and isinstance(first := atom.args[0], Var):
                is_column = atom.name not in defined and not is_built_in(atom.predicate)
                yield from [first] if is_column or first.is_anonymous else []

    roots = (*iter_positions(body, term) for body in bodies for term in iter_subjects(body))
    positions = find_reachable(roots, iter_callee_positions)
    return {name for (name, _), index in positions if index == 0}


def _iter_atoms(body: Iterable[Condition]) -> Iterator[Atom]:
    return (item for item in iter_leaf_conditions(body) if isinstance(item, Atom))


def build_model_program(background: Sequence[Statement], block: ClassifierBlock) -> Program:
    """Return the program of a learned `block`, which declares only the aggregates that it uses."""
    used_names = find_required_attributes(block, Program((*background, block)))
    declarations, attributes = detach_definitions(block.attributes, used_names)
    statements = (
        statement
        for statement in (*declarations, *background)
        if not isinstance(statement, AggregateDeclaration) or statement.name in used_names
    )
    return Program((*statements, replace(block, attributes=attributes)))


def _add_categories(attribute: Attribute, tested_values: Iterable[Term]) -> Attribute:
    if attribute.is_ordered:
        return attribute
    categories = dict.fromkeys([*attribute.categories, *map(format_category, tested_values)])
    return replace(attribute, categories=tuple(categories))


def _find_reachable_bodies(block: ClassifierBlock, program: Program) -> list[tuple[Condition, ...]]:
    """Return the bodies of the rules in `block`, and of every clause that they can call."""
    pending: dict[str, list[tuple[Condition, ...]]] = {}
    for clause in program.find(Clause):
        pending.setdefault(clause.head.name, []).append(clause.body)
    for other in program.find(ClassifierBlock):
        pending.setdefault(other.name, []).extend(rule.body for rule in other.rules)
    bodies = pending.pop(block.name)
    for body in bodies:  # the list grows during iteration
        goals = [condition for condition in body if not isinstance(condition, Test)]
        for condition in iter_leaf_conditions(body if pending else goals):
            if not isinstance(condition, Compare):
                name = condition.name if isinstance(condition, Atom) else condition.attribute
                bodies += pending.pop(name, [])
            if isinstance(condition, Atom) and (callees := tuple(iter_meta_calls(condition))):
                bodies.append(callees)
    return bodies


def _iter_attribute_uses(
    conditions: list[Test | Atom | Compare],
) -> Iterator[tuple[str, list[Term], str]]:
    """Yield each attribute in `conditions`, its tested constants, and its implied type or ""."""
    variable_types = _infer_variable_types(conditions)
    for condition in conditions:
        if isinstance(condition, Test):
            is_numeric = not all(
                issubclass(attribute_type, str)
                for attribute_type in set(map(type, condition.values))
            )
            is_ordered = isinstance(condition, Slope) or condition.op in ("<", "<=", ">", ">=")
            text_type = DATE if is_ordered else CATEGORY
            attribute_type = NUMBER if is_numeric else text_type
            yield (
                condition.attribute,
                list(condition.values),
                attribute_type if condition.values else "",
            )
        elif isinstance(condition, Atom) and len(condition.args) == 2:
            value = condition.args[1]
            tested_values: list[Term] = [value] if isinstance(value, str) else []
            yield (
                condition.name,
                tested_values,
                variable_types.get(value) or _infer_term_type(value),
            )


def _infer_variable_types(conditions: list[Test | Atom | Compare]) -> dict[Term, str]:
    """Return the type of each variable that occurs in an order comparison or in arithmetic."""
    return {
        var: DATE
        if isinstance(comparison.left, str) or isinstance(comparison.right, str)
        else NUMBER
        for comparison in conditions
        if isinstance(comparison, Compare) and comparison.op not in EQUALITY_OPERATORS
        for var in iter_variables(comparison.left, comparison.right)
    }


def _infer_term_type(term: Term) -> str:
    if isinstance(term, int | float):
        return NUMBER
    return CATEGORY if isinstance(term, str) else ""


def _build_type_graph(program: Program) -> dict[Hashable, set[Hashable]]:
    """Build a graph that links the argument positions, variables and types that share values."""
    graph: dict[Hashable, set[Hashable]] = defaultdict(set)
    bodies: list[tuple[Condition, ...]] = [
        (clause.head, *clause.body) for clause in program.find(Clause)
    ]
    bodies += [rule.body for block in program.find(ClassifierBlock) for rule in block.rules]
    for body_index, body in enumerate(bodies):
        conditions = list(iter_leaf_conditions(body))
        for var, attribute_type in _infer_variable_types(conditions).items():
            graph[body_index, var].add(attribute_type)
        for node, term in _iter_arguments(conditions, body_index):
            items, tail = split_list(term)
            for item in items if tail == NIL else (*items, tail):
                neighbour = (body_index, item) if isinstance(item, Var) else _infer_term_type(item)
                graph[node].add(neighbour)
                graph[neighbour].add(node)
    for table in (table for facts in program.find(Facts) for table in facts.tables):
        for j, column in enumerate(table.columns):
            graph[*table.predicate, j].update(
                _infer_term_type(table.constants[c]) for c in set(column)
            )
    return graph


def _iter_arguments(
    conditions: list[Test | Atom | Compare], body_index: int
) -> Iterator[tuple[Hashable, Term]]:
    """Yield each term with the node for its position. Both sides of an equality share a node."""
    for i, condition in enumerate(conditions):
        if isinstance(condition, Atom):
            yield from (((*condition.predicate, j), term) for j, term in enumerate(condition.args))
        elif isinstance(condition, Compare) and condition.op in EQUALITY_OPERATORS:
            yield from (((body_index, i), term) for term in (condition.left, condition.right))


def _infer_linked_type(graph: dict[Hashable, set[Hashable]], start: Hashable) -> str:
    """Return the type that `start` is connected to in `graph` if it is unique, else CATEGORY."""
    visited, pending = {start}, [start]
    while pending:
        neighbours = graph.get(pending.pop(), set()) - visited
        visited |= neighbours
        pending += (node for node in neighbours if not isinstance(node, str))
    types = [
        attribute_type for attribute_type in (NUMBER, DATE, CATEGORY) if attribute_type in visited
    ]
    return types[0] if len(types) == 1 else CATEGORY
