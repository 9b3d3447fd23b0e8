"""Detecting undefined predicates that a query needs, so that it does not silently fail."""

from collections.abc import Collection, Iterable, Sequence
from functools import cache
from itertools import filterfalse
from pathlib import Path

from symml.engine.builtins import NATIVE_PREDICATES
from symml.engine.compiler.compiled_program import CompiledProgram
from symml.engine.internal_names import INTERNAL_PREFIX
from symml.engine.standard_library import LIBRARY_PREDICATES, is_built_in
from symml.errors import QueryError, UndefinedPredicateError, suggest_name
from symml.logic.classifiers import Test
from symml.logic.clauses import Atom, Literal, Predicate
from symml.logic.control import PROCEDURAL_BUILT_INS, iter_meta_calls
from symml.logic.dependency_graph import find_reachable, iter_calls
from symml.logic.functions.registry import FUNCTIONS
from symml.logic.syntax.literals import format_symbol
from symml.logic.syntax.term_printer import format_indicator


class DefinitionChecker:
    """Checks goals for undefined predicates.

    `optional` holds the predicates that classifiers read. They may have no facts, because an
    observation may lack an attribute.
    """

    def __init__(
        self,
        compiled_program: CompiledProgram,
        uncertain: Collection[Predicate],
        network_predicates: Collection[Predicate],
    ) -> None:
        self.compiled_program, self.uncertain = compiled_program, uncertain
        self.network_predicates = network_predicates
        self.defined = (
            compiled_program.defined
            | compiled_program.observation_rewriter.local_predicates
            | set(compiled_program.python_functions)
        )
        self.verified: set[Predicate] = set()
        roots: list[Predicate] = []
        attributes: set[Predicate] = set()
        for rewriter in compiled_program.classifier_rewriters.values():
            block = rewriter.block
            conditions = [*rule.body for rule in block.rules]
            attributes |= {(attribute.name, 2) for attribute in block.attributes}
            attributes |= {
                (condition.attribute, 2) for condition in conditions if isinstance(condition, Test)
            }
            roots += [atom.predicate for atom, _ in iter_calls(rewriter.goals)]
        reachable = {
            *roots,
            *(atom.predicate for atom in self._iter_reachable_calls({*roots, *attributes})),
        }
        self.optional = attributes | set(filterfalse(is_prolog_only, reachable))

    def _iter_reachable_calls(self, roots: Iterable[Predicate]) -> Iterable[Atom]:
        """Yield the body atoms of the user-defined clauses that are reachable from `roots`."""
        graph = find_reachable(
            roots, lambda head: (atom.predicate for atom in self._list_calls(head))
        )
        return (*self._list_calls(predicate) for predicate in graph)

    def _list_calls(self, predicate: Predicate) -> list[Atom]:
        """Return the user's atoms in a predicate's clauses, and in the goals of its classifier."""
        bodies: list[Sequence[Literal]] = [
            clause.body for clause in self.compiled_program.clauses.get(predicate, ())
        ]
        if predicate[1] == 2 and (
            rewriter := self.compiled_program.classifier_rewriters.get(predicate[0])
        ):
            bodies.append(rewriter.goals)
        return [
            atom
            for body in bodies
            for atom, _ in iter_calls(body)
            if not atom.name.startswith(INTERNAL_PREFIX)
        ]

    def check_prolog_calls(self, goal: Sequence[Literal]) -> None:
        """Raise if `goal` needs an unsupported Prolog built-in. Others may be undefined."""
        atoms = [atom for atom, _ in iter_calls(goal)]
        for atom in [*atoms, *self._iter_reachable_calls(atom.predicate for atom in atoms)]:
            if (
                is_prolog_only(atom.predicate)
                and atom.predicate not in self.defined | self.optional
            ):
                raise build_undefined_error(atom, self.compiled_program.defined)

    def check_certainty(self, atoms: Sequence[Atom]) -> None:
        """Raise if one of `atoms` depends on a probabilistic clause."""
        calls = [*atoms, *(*iter_meta_calls(atom) for atom in atoms)]
        for atom in [*calls, *self._iter_reachable_calls(atom.predicate for atom in calls)]:
            if atom.predicate in self.uncertain:
                raise _build_uncertain_error(atom)

    def check_goal(self, goal: Sequence[Literal], lenient: bool = False) -> None:
        """Raise for the first undefined atom. If `lenient`, accept predicates that rules call."""
        atoms = [atom for atom, _ in iter_calls(goal) if atom.predicate not in self.verified]
        roots = [atom.predicate for atom in atoms]
        checked_atoms = atoms if lenient else [*atoms, *self._iter_reachable_calls(roots)]
        if self.uncertain:
            self.check_certainty(atoms)
        for atom in checked_atoms:
            predicate = atom.predicate
            if predicate in self.defined or predicate in self.optional or is_built_in(predicate):
                continue
            if predicate in self.network_predicates:
                raise _build_uncertain_error(atom)
            called = (
                other.predicate
                for other in self._iter_reachable_calls(self.compiled_program.defined)
            )
            if not lenient or predicate not in called:
                raise build_undefined_error(
                    atom,
                    self.compiled_program.defined
                    | self.optional
                    | set(self.compiled_program.python_functions),
                )
        if lenient:
            self.check_prolog_calls(goal)
        else:
            self.verified.update(roots)


def _build_uncertain_error(atom: Atom) -> QueryError:
    cause = f"{format_indicator(atom.predicate)} is uncertain"
    fix = "ask for its probability, as with `kb.probabilities(goal)`"
    return QueryError(f"{cause}, so the goal is not simply true or false", atom.span, fix)


@cache
def _load_prolog_predicates() -> frozenset[str]:
    """Return `name/arity` for SWI-Prolog 9's built-ins and its most used libraries."""
    return frozenset(Path(__file__).with_name("prolog_predicates.txt").read_text("utf-8").split())


def is_prolog_predicate(predicate: Predicate) -> bool:
    """Return whether SWI-Prolog defines a predicate that symml does not."""
    return "{}/{}".format(*predicate) in _load_prolog_predicates() and not is_built_in(predicate)


def is_prolog_only(predicate: Predicate) -> bool:
    """Return whether `predicate` is Prolog's and, unlike `name/2`, is unlikely to name data."""
    return "_" in predicate[0] and is_prolog_predicate(predicate)


def build_undefined_error(atom: Atom, defined: Collection[Predicate]) -> UndefinedPredicateError:
    cause, fix = _diagnose_undefined(atom, defined)
    error = UndefinedPredicateError(cause, atom.span, fix)
    error.name = atom.name
    return error


def _diagnose_undefined(atom: Atom, defined: Collection[Predicate]) -> tuple[str, str]:
    name = format_symbol(atom.name)
    arity = len(atom.args)
    cause = f"{name}/{arity} is not defined"
    if is_prolog_predicate(atom.predicate):
        suggestion = suggest_name(
            atom.name, (other_name for other_name, other_arity in defined if other_arity == arity)
        )
        cause += ": it is a Prolog built-in that symml does not have"
        return cause, suggestion or "write the goal without it, or define it"
    candidates = sorted({*defined} or LIBRARY_PREDICATES) + sorted(
        LIBRARY_PREDICATES | NATIVE_PREDICATES.keys() | FUNCTIONS.keys() | PROCEDURAL_BUILT_INS
    )
    other_arities = sorted(
        {other_arity for other_name, other_arity in candidates if other_name == atom.name}
    )
    if other_arities:
        arity_text = " or ".join(map(str, other_arities))
        noun = "argument" if other_arities == [1] else "arguments"
        cause += f": {name} takes {arity_text} {noun}"
        return cause, f"did you mean {name}/{other_arities[0]}?"
    fix = suggest_name(atom.name, (other_name for other_name, _ in defined))
    fix = fix or suggest_name(atom.name, (other_name for other_name, _ in candidates))
    declare = f"declare that it has none with `:- dynamic {name}/{arity}.`"
    return cause, fix or f"add its facts or rules, or {declare}"
