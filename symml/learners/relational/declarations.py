"""The user's restrictions on the predicates that rules may call: modes and exclusions."""

from collections.abc import Collection, Sequence

from symml.data.relational.examples import Examples
from symml.errors import LanguageError, ModelError, suggest_name
from symml.logic.clauses import Predicate
from symml.logic.parser import parse_program
from symml.logic.program import Directive
from symml.logic.terms import Struct


def collect_mode_directives(
    examples: Examples, mode_strings: Sequence[str]
) -> list[tuple[str, Struct]]:
    """Return (directive name, mode) pairs from `mode_strings` or, if empty, the background."""
    try:
        mode_program = parse_program("".join(f":- modeb(*, {text}).\n" for text in mode_strings))
    except LanguageError as error:
        fix = "write each as in has_car(+train, -car)"
        raise ModelError(f"modes cannot be read: {error.cause}", fix=fix) from None
    directives = (mode_program if mode_strings else examples.background).find(Directive)
    target = Struct("/", examples.predicate)
    allowed_predicates = {
        directive.args[-1]
        for directive in directives
        if directive.name == "determination" and target in directive.args[:1]
    }
    modes = [
        (directive.name, directive.args[-1])
        for directive in directives
        if directive.name in ("mode", "modeh", "modeb") and directive.args
    ]
    return [
        (directive_name, mode)
        for directive_name, mode in modes
        if isinstance(mode, Struct)
        and (
            directive_name == "modeh"
            or not allowed_predicates
            or Struct("/", (mode.name, len(mode.args))) in allowed_predicates
        )
    ]


def is_allowed_in_body(
    predicate: Predicate, examples: Examples, mode_strings: Sequence[str]
) -> bool:
    """Return whether no body mode is declared, or one of `predicate` is."""
    body_predicates = [
        (mode.name, len(mode.args))
        for directive_name, mode in collect_mode_directives(examples, mode_strings)
        if directive_name != "modeh"
    ]
    return not body_predicates or predicate in body_predicates


def validate_excluded_names(exclude: Collection[str], predicates: Collection[Predicate]) -> None:
    names = [name for name, _ in predicates]
    for name in sorted(set(exclude).difference(names)):
        fix = suggest_name(name, names)
        raise ModelError(f"exclude names {name}, which is not in the background", fix=fix)
