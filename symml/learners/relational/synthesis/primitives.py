"""Operations of the language that a program may use besides the background's predicates.

They are defined as predicates, and each call is replaced by the definition in the learned clauses.
"""

from functools import cache

from symml.logic.clauses import Clause, Predicate
from symml.logic.parser import parse_program

EQUAL, POSITIVE = ("$equal", 2), ("$positive", 1)
STRUCTURAL_PREDICATES = [("$cell", 3), ("$empty", 1), ("$zero", 1), ("$one", 1)]
ARITHMETIC_PREDICATES = [
    *(("$increment", 2), ("$decrement", 2), ("$add", 3), ("$multiply", 3), ("$at_most", 2))
]
"""These are used only if the background has no usable predicate."""
DEFINITIONS = """
'$equal'(X, Y) :- X = Y.
'$positive'(X) :- X > 0.
'$cell'(H, T, L) :- L = [H | T].
'$empty'(L) :- L = [].
'$zero'(X) :- X = 0.
'$one'(X) :- X = 1.
'$increment'(X, Y) :- Y is X + 1.
'$decrement'(X, Y) :- Y is X - 1.
'$add'(X, Y, Z) :- Z is X + Y.
'$multiply'(X, Y, Z) :- Z is X * Y.
'$at_most'(X, Y) :- X <= Y.
"""


@cache
def load_primitives() -> dict[Predicate, Clause]:
    return {clause.head.predicate: clause for clause in parse_program(DEFINITIONS).find(Clause)}
