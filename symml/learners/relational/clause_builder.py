"""Conversion of a rule's subgoals to a readable clause."""

from collections.abc import Iterator, Sequence

from symml.learners.relational.background import BackgroundIndex
from symml.learners.relational.binding_table import BindingTable
from symml.learners.relational.search_frontier import SearchFrontier
from symml.learners.relational.subgoals import Subgoal
from symml.learners.relational.variable_names import (
    assign_variable_names,
    list_variable_occurrences,
)
from symml.logic.clauses import Aggregate, Atom, Clause, Compare, Literal, Not
from symml.logic.dependency_graph import iter_calls
from symml.logic.terms import Term, Var, iter_variables
from symml.logic.unification import map_leaves, substitute, walk


def build_clause(subgoal_indices: Sequence[int], frontier: SearchFrontier) -> Clause:
    """Return the clause for `subgoal_indices`: existential subgoals, then counts and negations."""
    root_table = frontier.root_table
    background = frontier.builder.background
    head = background.target_relation.build_atom(
        [column.variable for column in frontier.builder.head_columns]
    )
    head_variables = set(iter_variables(*head.args))
    shared_variables = {column.variable for column in root_table.columns} | set(
        list_variable_occurrences(root_table.literals)
    )
    subgoals = sorted(
        (frontier.subgoals[subgoal_index] for subgoal_index in subgoal_indices),
        key=lambda subgoal: subgoal.count_bound != 1,
    )
    body: list[Literal] = []
    for subgoal_number, subgoal in enumerate(subgoals):
        literals, counted_variables = _standardize_apart(
            (_list_subgoal_literals(subgoal), subgoal.table.counted_variables),
            shared_variables if subgoal.count_bound == 1 else head_variables,
            subgoal_number,
        )
        if subgoal.count_bound == 1:
            body += literals
        else:
            body += _build_negation_or_count(
                literals, counted_variables, subgoal.count_bound, head_variables, subgoal_number
            )
    unified_body, bindings = _eliminate_equalities(list(dict.fromkeys(body)), set())
    clause = Clause(substitute(head, bindings), unified_body)
    if background.examples.has_boolean_labels:
        clause = Clause(clause.head, (*_iter_type_literals(clause, root_table), *clause.body))
    return rename_variables_by_type(clause, background)


def _list_subgoal_literals(subgoal: Subgoal) -> tuple[Literal, ...]:
    """Return the literals of `subgoal`, with each test directly after its last dependency."""
    table, literal_mask = subgoal.table, subgoal.literal_mask
    binding_entries = [
        (literal_index + 1, 0, binding_literal)
        for literal_index, binding_literal in enumerate(table.literals)
        if literal_mask >> literal_index & 1
    ]
    test_entries = [
        (table.tests[test_index].dependency_mask.bit_length(), 1, table.tests[test_index].literal)
        for test_index in subgoal.test_indices
    ]
    sorted_entries = sorted([*binding_entries, *test_entries], key=lambda entry: entry[:2])
    return tuple(literal for _, _, literal in sorted_entries if literal)


def _standardize_apart[T](expression: T, shared_variables: set[Var], subgoal_number: int) -> T:
    """Append `subgoal_number` to each variable of `expression` not in `shared_variables`."""

    def rename_variable(term: Term) -> Term:
        return (
            Var(f"{term.name}_{subgoal_number}")
            if isinstance(term, Var) and term not in shared_variables
            else term
        )

    return map_leaves(expression, rename_variable)


def _build_negation_or_count(
    literals: Sequence[Literal],
    counted_variables: Sequence[Var],
    count_bound: int,
    head_variables: set[Var],
    subgoal_number: int,
) -> list[Literal]:
    body, bindings = _eliminate_equalities(literals, head_variables)
    if count_bound == -1:
        return [Not(body)]
    terms = dict.fromkeys(walk(variable, bindings) for variable in counted_variables)
    local_variables = tuple(
        term for term in terms if isinstance(term, Var) and term not in head_variables
    )
    count_variable = Var(f"N_{subgoal_number}")
    comparison = (
        Compare(">=", count_variable, count_bound)
        if count_bound > 0
        else Compare("<=", count_variable, -count_bound - 1)
    )
    return [Aggregate(count_variable, "count", local_variables or (1,), body), comparison]


def _eliminate_equalities(
    literals: Sequence[Literal], protected_variables: set[Var]
) -> tuple[tuple[Literal, ...], dict[Var, Term]]:
    """Apply each `=` as a substitution, unless it would bind one of `protected_variables`.

    Return the remaining literals and the bindings.
    """
    bindings: dict[Var, Term] = {}
    retained_literals = []
    for literal in literals:
        if isinstance(literal, Compare) and literal.op == "=":
            left = walk(literal.left, bindings)
            right = walk(literal.right, bindings)
            bindable_variables = [
                operand
                for operand in (left, right)
                if isinstance(operand, Var) and operand not in protected_variables
            ]
            if bindable_variables and left != right:
                eliminated_variable = max(
                    bindable_variables, key=lambda variable: not variable.name.startswith("H")
                )
                bindings[eliminated_variable] = right if eliminated_variable == left else left
            if bindable_variables or left == right:
                continue
        retained_literals.append(literal)
    distinct_literals = dict.fromkeys(substitute(tuple(retained_literals), bindings))
    return tuple(map(_normalize_comparison, distinct_literals)), bindings


def _normalize_comparison(literal: Literal) -> Literal:
    """Move a symbol to the right side; a classifier reads one on the left as an attribute name."""
    if isinstance(literal, Compare) and isinstance(literal.left, str):
        return Compare(literal.op, literal.right, literal.left)
    return literal


def _iter_type_literals(clause: Clause, root_table: BindingTable) -> Iterator[Atom]:
    """Yield, for each unbound head variable, a unary atom that is true of every example."""
    bound_variables = set(
        list_variable_occurrences([literal for literal in clause.body if isinstance(literal, Atom)])
    )
    for variable in dict.fromkeys(iter_variables(*clause.head.args)):
        if variable not in bound_variables:
            yield from [
                type_literal
                for type_literal in root_table.type_literals
                if type_literal.args == (variable,)
            ][:1]


def rename_variables_by_type(clause: Clause, background: BackgroundIndex) -> Clause:
    """Name each variable after its type, and write `_` for one that occurs once."""
    relations = {
        background_relation.predicate: background_relation
        for background_relation in (*background.relations, background.target_relation)
    }
    name_stems: dict[Term, str] = {}
    for atom in [clause.head, *(atom for atom, _ in iter_calls(clause.body))]:
        relation = relations[atom.predicate]
        for term, argument in zip(atom.args, relation.arguments[relation.is_local :], strict=True):
            name_stems.setdefault(term, argument.type_name.title().replace("_", ""))
    return assign_variable_names(clause, name_stems)
