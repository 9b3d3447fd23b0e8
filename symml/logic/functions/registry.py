"""The table of built-in predicates on text and dates, which the engines and the exports read."""

from symml.logic.classifiers import THIS, ClassifierBlock, Test
from symml.logic.clauses import Atom, Compare, Predicate
from symml.logic.dependency_graph import iter_calls
from symml.logic.functions.dates import DATE_FUNCTIONS
from symml.logic.functions.modes import Function
from symml.logic.functions.text import TEXT_FUNCTIONS, define_join
from symml.logic.safety import build_call_proxy
from symml.logic.terms import NIL, Term, split_list

FUNCTIONS: dict[Predicate, Function] = TEXT_FUNCTIONS | DATE_FUNCTIONS


def resolve_function(atom: Atom) -> tuple[Function, tuple[Term, ...]]:
    """Return the definition for `atom`, a call to one of `FUNCTIONS`, and its arguments."""
    if atom.name == "atomic_list_concat":
        items, tail = split_list(atom.args[0])
        if items and tail == NIL:
            return define_join(len(items), len(atom.args) == 3), (*items, *atom.args[1:])
    return FUNCTIONS[atom.predicate], atom.args


def build_function_proxy(atom: Atom) -> Compare:
    """Return a literal that `schedule_literals` delays until some mode of `atom` can run."""
    function, terms = resolve_function(atom)
    args = dict(zip(function.parameters, terms, strict=True))
    return build_call_proxy(atom, (map(args.__getitem__, mode.inputs) for mode in function.modes))


def find_shadowed_functions(block: ClassifierBlock) -> set[Predicate]:
    """Return the functions whose names `block` uses for attributes, which may have no facts."""
    names = {attribute.name for attribute in block.attributes}
    for condition in (*rule.body for rule in block.rules):
        if isinstance(condition, Test):
            names.add(condition.attribute)
        else:
            calls = iter_calls([condition])
            names.update(atom.name for atom, _ in calls if atom.args[:1] == (THIS,))
    return {(name, 2) for name in names} & FUNCTIONS.keys()
