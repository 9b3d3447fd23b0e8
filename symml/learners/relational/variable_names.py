"""Readable names for the variables of a learned clause."""

from collections import Counter
from collections.abc import Mapping
from itertools import count

from symml.logic.clauses import Clause
from symml.logic.terms import Term, Var
from symml.logic.unification import list_leaf_terms, substitute


def list_variable_occurrences(expression: object) -> list[Var]:
    """Return every occurrence of a variable in `expression`, a clause or literals."""
    return [term for term in list_leaf_terms(expression) if isinstance(term, Var)]


def assign_variable_names(clause: Clause, name_stems: Mapping[Term, str]) -> Clause:
    """Name each variable after its stem, numbered if needed, and write `_` for a singleton."""
    occurrence_counts = Counter(list_variable_occurrences((clause.head, *clause.body)))
    anonymous_counter = count(1)
    stems_by_variable = {
        variable: name_stems.get(variable, "N")
        for variable, occurrence_count in occurrence_counts.items()
        if occurrence_count > 1
    }
    renaming: dict[Var, Term] = {
        singleton: Var(f"_#{next(anonymous_counter)}")
        for singleton in occurrence_counts
        if singleton not in stems_by_variable
    }
    for variable, stem in stems_by_variable.items():
        same_stem_variables = [
            other_variable
            for other_variable in stems_by_variable
            if stems_by_variable[other_variable] == stem
        ]
        name = stem
        if len(same_stem_variables) > 1:
            separator = "_" if stem[-1].isdigit() else ""
            name += f"{separator}{same_stem_variables.index(variable) + 1}"
        while Var(name) in renaming.values():
            name += "_"
        renaming[variable] = Var(name)
    return substitute(clause, renaming, once=True)
