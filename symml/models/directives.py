"""The `:- set(name, value).` directives in which a model file records its metadata."""

from symml.logic.clauses import Predicate
from symml.logic.program import Directive, Program
from symml.logic.terms import Struct, Term


def get_directive_value(program: Program, name: str) -> Term | None:
    """Return VALUE from the first `:- set(name, VALUE).` in `program`, or None."""
    for directive in program.find(Directive):
        if directive.name == "set" and len(directive.args) == 2 and directive.args[0] == name:
            return directive.args[1]
    return None


def get_target_predicate(program: Program) -> Predicate | None:
    """Return the predicate in `:- set(target, name/arity).`, which makes `program` a theory."""
    match get_directive_value(program, "target"):
        case Struct(name="/", args=(str(name), int(arity))):
            return name, arity
    return None
