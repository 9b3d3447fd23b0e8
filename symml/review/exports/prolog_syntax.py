"""The syntax of SWI-Prolog: its terms and clauses, and the names that it reserves."""

import re
from collections.abc import Iterable, Sequence, Set

from symml.logic.clauses import (
    Atom,
    Predicate,
)
from symml.logic.operators import find_operator
from symml.logic.program import Observation
from symml.logic.schema import normalize_number
from symml.logic.syntax.literals import format_constant, quote
from symml.logic.terms import (
    CONS,
    NIL,
    Struct,
    Term,
    Var,
    split_list,
)

MAX_LINE_LENGTH = 100
INFIX_OPERATORS = ("+", "-", "*", "/", "//", "**", "^", "mod", "rem", "div")
OPERATOR_ATOMS = re.compile(
    "as|discontiguous|div|divmod|dynamic|initialization|is|meta_predicate|mod|module_transparent|"
    r"multifile|public|rdiv|rem|table|tnot|thread_\w+|volatile|xor"
)
PROTECTED_PREDICATES = re.compile(  # ISO built-ins, which need `redefine_system_predicate`
    r"(abolish|acyclic_term|assert[az]|close|current_(in|out)put|current_predicate|flush_output|"
    r"(get|peek|put)_(byte|char|code)|halt|nl|once|read|retract|retractall|set_(in|out)put|throw|"
    r"write|writeq|write_canonical)/[012]|(atom_(chars|codes|length)|char_(code|conversion)|"
    r"clause|copy_term|keysort|length|number_(chars|codes)|phrase|sort|\w+_property|"
    r"(current|set)_prolog_flag|(read|write)_term|subsumes_term|term_variables)/2|"
    r"(arg|atom_concat|bagof|compare|current_op|findall|functor|op|open|phrase|setof)/3|"
    r"open/4|repeat/0|sub_atom/5"
)
INLINED_PREDICATES = re.compile(  # compiled inline, so a user definition would never be called
    r"(atom|atomic|callable|compound|float|ground|integer|nonvar|number|rational|string|var)/1|"
    r"call/\d+|catch/3|(true|fail|false)/0|is/2"
)


def format_term(term: Term) -> str:
    """Return `term` in Prolog syntax. 1.0 is written as 1, since the two do not unify in Prolog.

    >>> format_term(Struct("f", ("table", 1.0, Struct("-", (2, -1)))))
    "f('table', 1, (2 - -1))"
    """
    if isinstance(term, Var):
        return "_" if term.is_anonymous else re.sub(r"\W", "_", term.name)
    if isinstance(term, str):
        is_bare_atom = re.fullmatch(r"[a-z]\w*", term, re.ASCII) and not OPERATOR_ATOMS.fullmatch(
            term
        )
        return term if is_bare_atom else quote(term, "'")
    if not isinstance(term, Struct):
        return format_constant(normalize_number(term) if isinstance(term, float) else term)
    if term != NIL and not term.args:
        return f"{format_term(term.name)}()"
    if term == NIL or term.name == CONS:
        items, tail = split_list(term)
        return f"[{format_terms(items)}{'' if tail == NIL else ' | ' + format_term(tail)}]"
    if term.name in INFIX_OPERATORS and len(term.args) == 2:
        return f"({format_term(term.args[0])} {term.name} {format_term(term.args[1])})"
    return format_atom(Atom(term.name, term.args))


def format_atom(atom: Atom) -> str:
    return format_term(atom.name) + (f"({format_terms(atom.args)})" if atom.args else "")


def format_observation(
    observation: Observation,
    propositions: Set[Predicate],
    predicate_name: str = "symml_observation",
) -> str:
    """Return one fact that lists the facts of `observation`.

    An attribute such as `windy = true` also adds `windy` if that is in `propositions`.
    """
    flags = [
        Atom(fact.name)
        for fact in observation.facts
        if len(fact.args) == 2 and fact.args[1] == "true"
    ]
    facts = [*observation.facts, *(flag for flag in flags if flag.predicate in propositions)]
    fact_list = ", ".join(map(format_atom, facts))
    return f"{predicate_name}({format_term(observation.name)}, [{fact_list}])."


def format_terms(terms: Iterable[Term]) -> str:
    return ", ".join(map(format_term, terms))


def format_indicator(predicate: Predicate) -> str:
    return f"{format_term(predicate[0])}/{predicate[1]}"


def format_expression(term: Term) -> str:
    """Return an arithmetic expression, with each function in its Prolog form."""
    if isinstance(term, Struct) and (operator := find_operator(term)) and operator.prolog:
        return operator.prolog(*map(format_expression, term.args))
    return format_term(term)


def format_clause_text(head: str, goals: Sequence[str]) -> str:
    line = f"{head} :- {', '.join(goals)}." if goals else f"{head}."
    if len(line) <= MAX_LINE_LENGTH or not goals:
        return line
    return f"{head} :-\n    " + ",\n    ".join(goals) + "."
