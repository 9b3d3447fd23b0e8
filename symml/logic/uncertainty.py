"""Which predicates are uncertain, and the checks that only rules depend on them."""

from collections.abc import Iterable, Iterator, Sequence, Set

from symml.errors import LanguageError
from symml.logic.clauses import Clause, Literal, Predicate
from symml.logic.control import CUT, META_ARGUMENTS, iter_meta_calls
from symml.logic.dependency_graph import find_callers, iter_calls
from symml.logic.hoisting import BuiltInTest
from symml.logic.probabilistic_clauses import ProbabilisticClause
from symml.logic.program import Directive, Program
from symml.logic.syntax.term_printer import format_indicator
from symml.logic.table_modes import iter_table_modes
from symml.logic.terms import Var

RULES_FIX = "write it with rules and `not`"


def find_probabilistic_predicates(program: Program, clauses: Iterable[Clause]) -> set[Predicate]:
    """Return the probabilistic heads of `program`, and their callers in `clauses`."""
    heads = {
        head.predicate for clause in program.find(ProbabilisticClause) for head in clause.heads
    }
    return heads | find_callers(clauses, heads)


def find_uncertain_calls(
    clauses: Iterable[Clause], uncertain: Set[Predicate]
) -> Iterator[LanguageError]:
    """Yield an error for each of `clauses`, which must be certain, that calls `uncertain`."""
    for clause in clauses:
        for atom, _ in iter_calls(clause.body):
            if atom.predicate in uncertain:
                cause = (
                    f"{format_indicator(atom.predicate)} is uncertain, so only a rule can use it"
                )
                yield LanguageError(
                    cause, atom.span or clause.span, "write this statement as rules"
                )
                break


def find_unsupported_uses(
    program: Program, clauses: Sequence[Clause], uncertain: Set[Predicate], is_built_in: BuiltInTest
) -> Iterator[LanguageError]:
    """Yield an error for each cut, table mode and meta-call that involves `uncertain`."""
    for clause in clauses:
        yield from find_uncertain_meta_calls(clause.body, uncertain, is_built_in)
        if clause.head.predicate in uncertain and any(
            atom.predicate == CUT for atom, _ in iter_calls(clause.body)
        ):
            cause = "the cut (!) in a rule for an uncertain predicate is not supported"
            yield LanguageError(cause, clause.span, RULES_FIX)
    for directive in program.find(Directive):
        for predicate in uncertain & dict(iter_table_modes(directive)).keys():
            cause = (
                f"a `table` mode for the uncertain {format_indicator(predicate)} is not supported"
            )
            yield LanguageError(cause, directive.span, RULES_FIX)


def find_uncertain_meta_calls(
    body: Iterable[Literal], uncertain: Set[Predicate], is_built_in: BuiltInTest
) -> Iterator[LanguageError]:
    """Yield an error for each built-in such as `findall/3` whose goal may be uncertain."""
    for call, _ in iter_calls(body):
        if call.predicate in META_ARGUMENTS and is_built_in(call.predicate):
            has_unknown_goal = isinstance(call.args[META_ARGUMENTS[call.predicate][0]], Var)
            if has_unknown_goal or any(
                atom.predicate in uncertain for atom in iter_meta_calls(call)
            ):
                indicator = format_indicator(call.predicate)
                cause = f"{indicator} of a goal that may be uncertain is not supported"
                yield LanguageError(cause, call.span, RULES_FIX)
