"""The list library, in symml's own language. A program's definition overrides the library's."""

import re
from dataclasses import replace
from functools import cache

from symml.engine.backward.procedures import PROCEDURES
from symml.engine.builtins import NATIVE_PREDICATES
from symml.engine.internal_names import LIBRARY, to_public_predicate
from symml.logic.clauses import Atom, Clause, Predicate
from symml.logic.control import PROCEDURAL_BUILT_INS
from symml.logic.functions.registry import FUNCTIONS
from symml.logic.parser import parse_program
from symml.logic.unification import map_atoms

LIBRARY_SOURCE = """\
append([], L, L).
append([H|T], L, [H|R]) :- append(T, L, R).
append(Ls, All) :- proper_list_(Ls), appended_(Ls, All).
appended_([], []).
appended_([L|Ls], All) :- append(L, Rest, All), appended_(Ls, Rest).
member(X, [X|_]).
member(X, [_|T]) :- member(X, T).
reverse(L, R) :- ground_(L), reversed_(L, [], R).
reverse(L, R) :- free_(L), alike_(L, R), reversed_(L, [], R).
reversed_([], R, R).
reversed_([H|T], A, R) :- reversed_(T, [H|A], R).
length(L, N) :- free_(N), list_(L), integer_(N), counted_(L, N).
length(L, N) :- ground_(N), list_(L), natural_(N), sized_(L, N).
counted_([], 0).
counted_([_|T], N) :- counted_(T, M), N is M + 1.
sized_([], 0).
sized_([_|T], N) :- N > 0, M is N - 1, sized_(T, M).
nth0(I, L, X) :- integer_(I), placed_(L, 0, I, X).
nth1(I, L, X) :- integer_(I), placed_(L, 1, I, X).
placed_([X|_], I, I, X).
placed_([_|T], J, I, X) :- free_(I), K is J + 1, placed_(T, K, I, X).
placed_([_|T], J, I, X) :- ground_(I), J < I, K is J + 1, placed_(T, K, I, X).
last([X], X).
last([_|T], X) :- last(T, X).
nextto(X, Y, [X, Y|_]).
nextto(X, Y, [_|T]) :- nextto(X, Y, T).
select(X, [X|T], T).
select(X, [H|T], [H|R]) :- select(X, T, R).
permutation(L, P) :- list_(L), list_(P), alike_(L, P), permuted_(L, P).
alike_([], []).
alike_([_|T], [_|R]) :- alike_(T, R).
permuted_([], []).
permuted_(L, [H|T]) :- select(H, L, R), permuted_(R, T).
subtract(A, B, C) :- proper_list_(A), partitioned_(A, B, _, C).
intersection(A, B, C) :- proper_list_(A), partitioned_(A, B, C, _).
partitioned_([], _, [], []).
partitioned_([H|T], L, In, Out) :- memberchk(H, L), In = [H|R], partitioned_(T, L, R, Out).
partitioned_([H|T], L, In, Out) :- absent_(H, L), Out = [H|R], partitioned_(T, L, In, R).
union(A, B, C) :- subtract(A, B, D), append(D, B, C).
subset(A, B) :- subtract(A, B, []).
succ(A, B) :- free_(A), natural_(A), natural_(B), B > 0, A is B - 1.
succ(A, B) :- ground_(A), natural_(A), natural_(B), B is A + 1.
"""
MEMBERCHK = "memberchk", 2

LIBRARY_PREDICATES = frozenset(
    (name, re.sub(r"\[[^]]*\]", "", args).count(",") + 1)
    for name, args in re.findall(r"^(\w*[^\W_])\(([^)]*)\)", LIBRARY_SOURCE, re.MULTILINE)
).union([MEMBERCHK], (to_public_predicate(key) for key in PROCEDURES if not key[0].endswith("_")))
"""The library's public predicates. Names that end in `_` are private."""


@cache
def load_library_clauses() -> list[Clause]:
    """Return the library's clauses, with the `LIBRARY` prefix on every predicate name."""

    def add_library_prefix(atom: Atom) -> Atom:
        return replace(atom, name=LIBRARY + atom.name)

    return [
        replace(
            clause,
            head=add_library_prefix(clause.head),
            body=map_atoms(clause.body, add_library_prefix),
        )
        for clause in parse_program(LIBRARY_SOURCE, "library").find(Clause)
    ]


def is_built_in(predicate: Predicate) -> bool:
    return (
        predicate in LIBRARY_PREDICATES
        or predicate in NATIVE_PREDICATES
        or predicate in FUNCTIONS
        or predicate in PROCEDURAL_BUILT_INS
    )
