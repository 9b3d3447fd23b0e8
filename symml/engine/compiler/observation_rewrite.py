"""Rewriting for observations: predicates that depend on their facts gain a context argument.

Each observation has a context number. A predicate is *local* if an observation states facts of it,
or if its rules call a local one. Inside a context, an atom stands for the observation's own facts,
or what the rules derive there, or the global facts. Nothing global is copied into a context.
"""

from collections.abc import Callable, Iterator, Sequence, Set
from dataclasses import replace
from itertools import count

from symml.engine.compiler.attribute_lowering import TRUE
from symml.engine.internal_names import (
    ASSERTED,
    CONTEXT,
    CONTEXTUAL,
    GLOBAL_CONTEXT,
    LOCAL_FACTS,
    OBSERVED,
)
from symml.engine.standard_library import is_built_in
from symml.errors import Span
from symml.logic import classifiers
from symml.logic.clauses import Atom, Clause, Compare, Literal, Not, Or, Predicate
from symml.logic.control import META_ARGUMENTS, iter_meta_calls, iter_possible_calls
from symml.logic.dependency_graph import find_callers, iter_calls
from symml.logic.terms import NIL, Struct, Term, Var
from symml.logic.unification import map_atoms, map_leaves

CONTEXT_VARIABLE: Var = Var("#context")
SUBJECT_VARIABLE: Var = Var("#this")
FLAG_VARIABLE_PREFIX = "_#flagged"
"""Prefix of the subject variable when a proposition `name` is looked up as `name(_, true)`."""
CONTEXT_PASSING_SPAN = Span("")
"""Marks the literals that only propagate a context, which explanations hide."""


class ObservationRewriter:
    """Rewrites clauses and goals, given the predicates with `asserted` and `observed` facts.

    The Prolog machine finds the facts of a `procedural` predicate itself, given the context. Any
    built-in that calls a goal is such a predicate, since that goal may be local.
    """

    def __init__(
        self,
        clauses: Sequence[Clause],
        asserted: Set[Predicate],
        observed: Set[Predicate],
        procedural: Set[Predicate] = frozenset(),
    ) -> None:
        self.clauses = clauses
        self.asserted = asserted
        self.observed = observed
        self.global_predicates = {clause.head.predicate for clause in clauses} | asserted
        self.local_predicates = set(observed) | {
            (name, 0) for name, arity in observed if arity == 2
        }
        self._flag_numbers = count()
        self.meta_predicates = (
            META_ARGUMENTS.keys() - self.global_predicates - observed if observed else set()
        )
        self.procedural = procedural | self.meta_predicates
        self.derived_predicates = self.meta_predicates | find_callers(
            clauses, self.local_predicates | self.meta_predicates
        )
        self.derived_predicates |= self.local_predicates & procedural
        self.local_predicates |= self.derived_predicates

    def iter_contextual_clauses(self) -> Iterator[Clause]:
        """Yield the contextual version of each clause of a derived local predicate."""
        for clause in self.clauses:
            if clause.head.predicate in self.derived_predicates:
                head = _add_context(CONTEXTUAL, clause.head, CONTEXT_VARIABLE)
                body = self.bind_context(
                    self.rewrite_body(clause.body, CONTEXT_VARIABLE),
                    Atom(CONTEXT, (CONTEXT_VARIABLE,)),
                )
                yield replace(clause, head=head, body=body)

    def bind_context(self, body: tuple[Literal, ...], context_atom: Atom) -> tuple[Literal, ...]:
        """Prepend `context_atom` to `body`, unless a local fact in it already binds the context."""
        context_args = context_atom.args
        if any(
            _is_local_fact_atom(literal) and literal.args[: len(context_args)] == context_args  # type: ignore[union-attr]
            for literal in body
        ):
            return body
        return context_atom, *body

    def rewrite_body(self, body: Sequence[Literal], context: Term) -> tuple[Literal, ...]:
        return map_atoms(body, lambda atom: self.rewrite_atom(atom, context))

    def rewrite_atom(self, atom: Atom, context: Term) -> Literal:
        """Scope `atom` to `context`. An observation's flag `windy` also makes `windy/0` hold."""
        predicate = atom.predicate
        if predicate not in self.local_predicates or context == GLOBAL_CONTEXT:
            return atom
        if predicate in self.procedural:
            return _add_context(CONTEXTUAL, atom, context)
        alternatives = self.list_local_facts(atom, context)
        if predicate in self.derived_predicates:
            alternatives.append(_add_context(CONTEXTUAL, atom, context))
            if predicate in self.asserted:
                alternatives.append(replace(atom, name=ASSERTED + atom.name))
        elif predicate in self.global_predicates:
            alternatives.append(atom)
        return build_disjunction(alternatives)

    def list_local_facts(self, atom: Atom, context: Term) -> list[Literal]:
        """Return the atoms that match `atom` against the facts that `context` itself states."""
        alternatives: list[Literal] = (
            [_add_context(LOCAL_FACTS, atom, context)] if atom.predicate in self.observed else []
        )
        if not atom.args and (atom.name, 2) in self.observed:
            flag = replace(
                atom, args=(Var(f"{FLAG_VARIABLE_PREFIX}{next(self._flag_numbers)}"), TRUE)
            )
            alternatives.append(_add_context(LOCAL_FACTS, flag, context))
        return alternatives

    def rewrite_query(
        self,
        body: Sequence[Literal],
        find_context: Callable[[Term], int | None],
        default_context: int,
    ) -> tuple[Literal, ...]:
        """Assign a context to each atom of the query `body`.

        An atom whose first argument is an observation is evaluated in its context, and so are the
        atoms that follow. Earlier atoms use the context of the first observation named.
        """
        if not any(atom.predicate in self.local_predicates for atom, _ in iter_calls(body)):
            return tuple(body)
        named_contexts = (
            find_context(arg) for atom in iter_possible_calls(body) for arg in atom.args
        )
        initial_context = next(
            (context for context in named_contexts if context is not None), default_context
        )
        return _ContextPropagator(self, find_context).rewrite_body(body, initial_context)[0]


class _ContextPropagator:
    """Rewrites a goal from left to right. Each method also returns the resulting context."""

    def __init__(
        self, rewriter: ObservationRewriter, find_context: Callable[[Term], int | None]
    ) -> None:
        self.rewriter = rewriter
        self.find_context = find_context
        self.new_variables = (Var(f"#context{number}") for number in count())

    def rewrite_body(
        self, body: Sequence[Literal], context: Term
    ) -> tuple[tuple[Literal, ...], Term]:
        rewritten = []
        for literal in body:
            if isinstance(literal, Atom):
                literal, context = self.rewrite_atom(literal, context)
            elif isinstance(literal, Or):
                next_context = next(self.new_variables)
                branch_results = [self.rewrite_body(branch, context) for branch in literal.branches]
                branches = tuple(
                    (*branch, Compare("=", next_context, final_context, CONTEXT_PASSING_SPAN))
                    for branch, final_context in branch_results
                )
                literal = replace(literal, branches=branches)
                context = next_context
            elif not isinstance(literal, Compare):
                literal = replace(literal, body=self.rewrite_body(literal.body, context)[0])
            rewritten.append(literal)
        return tuple(rewritten), context

    def rewrite_atom(self, atom: Atom, context: Term) -> tuple[Literal, Term]:
        subject = atom.args[0] if atom.args else Struct("", ())
        if atom.predicate not in self.rewriter.local_predicates and is_built_in(atom.predicate):
            return atom, context
        if atom.predicate in self.rewriter.meta_predicates:  # its goal may name the observation
            subjects = (*callee.args[:1] for callee in iter_meta_calls(atom))
            subject = next((term for term in subjects if not isinstance(term, Var)), NIL)
        if not isinstance(subject, Var):
            named_context = self.find_context(subject)
            context = context if named_context is None else named_context
            return self.rewriter.rewrite_atom(atom, context), context
        next_context = next(self.new_variables)
        observed_branch = (
            Atom(OBSERVED, (next_context, subject)),
            self.rewriter.rewrite_atom(atom, next_context),
        )
        negation = Not((Atom(OBSERVED, (Var(f"_{next_context.name}"), subject)),))
        unobserved_branch = (
            self.rewriter.rewrite_atom(atom, context),
            negation,
            Compare("=", next_context, context, CONTEXT_PASSING_SPAN),
        )
        return Or((observed_branch, unobserved_branch)), next_context


def _add_context(role: str, atom: Atom, context: Term) -> Atom:
    return Atom(role + atom.name, (context, *atom.args), atom.span)


def _is_local_fact_atom(literal: Literal) -> bool:
    return isinstance(literal, Atom) and literal.name.startswith(LOCAL_FACTS)


def build_disjunction(literals: Sequence[Literal]) -> Literal:
    """Return a literal that holds when one of several does."""
    return literals[0] if len(literals) == 1 else Or(tuple((literal,) for literal in literals))


def replace_this[T](item: T) -> T:
    """Return a literal or body with the constant `this` replaced by `SUBJECT_VARIABLE`."""
    return map_leaves(item, lambda term: SUBJECT_VARIABLE if term == classifiers.THIS else term)
