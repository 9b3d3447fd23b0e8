"""AST nodes for literals and clauses. Equality ignores source locations and comments."""

from dataclasses import KW_ONLY, dataclass, field
from enum import Enum, auto

from symml.errors import Span
from symml.logic.terms import Printable, Term

type Predicate = tuple[str, int]
"""A name and an arity."""
FINDALL = "findall"
"""The `Aggregate.function` of a `findall/3` that both engines can run."""


@dataclass(frozen=True, slots=True)
class Atom(Printable):
    """`parent(X, bob)`, or with no arguments the proposition `rain`."""

    name: str
    args: tuple[Term, ...] = ()
    span: Span | None = field(default=None, compare=False, repr=False)

    @property
    def predicate(self) -> Predicate:
        return self.name, len(self.args)


@dataclass(frozen=True, slots=True)
class Compare(Printable):
    """A built-in test. `op` is one of `= != == \\== < <= > >= =:= =\\= is`."""

    op: str
    left: Term
    right: Term
    span: Span | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True, slots=True)
class Not(Printable):
    """Holds when the conjunction `body` has no solution."""

    body: tuple[Literal, ...]
    span: Span | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True, slots=True)
class Or(Printable):
    """Holds when one of the conjunctions does."""

    branches: tuple[tuple[Literal, ...], ...]
    span: Span | None = field(default=None, compare=False, repr=False)


class Commitment(Enum):
    """What an if-then-else keeps from its condition."""

    TEST = auto()
    """Only that it holds, or its one solution."""
    FIRST_SOLUTION = auto()
    """The bindings of its first solution in source order."""
    BY_CALL = auto()
    """Either, depending on which arguments the caller binds."""


@dataclass(frozen=True, slots=True)
class Conditional(Or):
    """`( If -> Then ; Else )`, as the branches `If, Then` and `not If, Else`.

    Without Else it has one branch. If is the first `condition_length` goals of the first branch,
    and `inputs` are its variables that are bound outside. `conditionals.py` builds and splits it.
    """

    condition_length: int = 1
    inputs: tuple[Term, ...] = field(default=(), compare=False)
    commitment: Commitment = field(default=Commitment.TEST, compare=False)


@dataclass(frozen=True, slots=True)
class Aggregate(Printable):
    """`result = function { terms : body }`, over the distinct tuples of `terms`.

    `count` counts the tuples; `sum`, `min`, `max`, `mean` and `list` take the first term of each.
    `argmin` and `argmax` give the second term of the tuple whose first is least or greatest.
    """

    result: Term
    function: str
    terms: tuple[Term, ...]
    body: tuple[Literal, ...]
    span: Span | None = field(default=None, compare=False, repr=False)


Literal = Atom | Compare | Not | Or | Aggregate


@dataclass(frozen=True, slots=True)
class Comments:
    """The comments attached to a statement.

    A comment includes its `%` or `/* */`, and a blank line is "". `leading` precedes the statement,
    and `trailing` follows it on the same line. `inner` pairs each comment within the statement with
    the number of parts (literals, facts or categories) that start before it. `closing` precedes a
    block's closing brace.
    """

    leading: tuple[str, ...] = ()
    trailing: str = ""
    inner: tuple[tuple[int, str], ...] = ()
    closing: tuple[str, ...] = ()


NO_COMMENTS: Comments = Comments()


@dataclass(frozen=True, slots=True)
class Block(Printable):
    """The base class of named statements. No two blocks of a program have the same name."""

    name: str
    _: KW_ONLY
    span: Span | None = field(default=None, compare=False, repr=False)
    comments: Comments = field(default=NO_COMMENTS, compare=False, repr=False)

    @property
    def keyword(self) -> str:
        """The word that starts the block."""
        raise NotImplementedError


@dataclass(frozen=True, slots=True)
class Clause(Printable):
    """`head :- body.` A fact has no body."""

    head: Atom
    body: tuple[Literal, ...] = ()
    span: Span | None = field(default=None, compare=False, repr=False)
    comments: Comments = field(default=NO_COMMENTS, compare=False, repr=False)
