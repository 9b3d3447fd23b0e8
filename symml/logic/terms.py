"""Terms. Symbols, integers and floats are Python's `str`, `int` and `float`, so 1 equals 1.0."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

lazy from symml.logic.printer import show
lazy from symml.review.notebook import html


class Printable:
    """Base class of AST nodes, whose `str` is their source text."""

    __slots__ = ()

    def __str__(self) -> str:
        return show(self)

    def _repr_html_(self) -> str:
        return html(self)


@dataclass(frozen=True, slots=True)
class Var(Printable):
    """A variable. Each `_` in the source is a distinct one, named `_#1`, `_#2` and so on."""

    name: str

    @property
    def is_anonymous(self) -> bool:
        return self.name.startswith("_#")


@dataclass(frozen=True, slots=True, init=False, repr=False, eq=False)
class Struct(Printable):
    """A compound term. Arithmetic is compound too: `X + 1` is `Struct("+", (X, 1))`.

    The hash is precomputed and equality is iterative, so neither can overflow the call stack.
    """

    name: str
    args: tuple[Term, ...]
    _hash: int = field(init=False)

    def __init__(self, name: str, args: tuple[Term, ...]) -> None:
        object.__setattr__(self, "name", name)
        object.__setattr__(self, "args", args)
        object.__setattr__(self, "_hash", hash((name, args)))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        pairs: list[tuple[object, object]] = [(self, other)]
        while pairs:
            left, right = pairs.pop()
            if left is right:
                continue
            if isinstance(left, Struct) and isinstance(right, Struct):
                if (
                    left._hash != right._hash
                    or left.name != right.name
                    or len(left.args) != len(right.args)
                ):
                    return False
                pairs.extend(zip(left.args, right.args, strict=True))
            elif isinstance(left, Struct) or isinstance(right, Struct) or left != right:
                return False
        return True

    def __reduce__(self) -> tuple[object, ...]:
        """Rebuild the term when unpickling, since string hashes differ between processes."""
        items, tail = split_list(self)
        return (make_list, (items, tail)) if items else (Struct, (self.name, self.args))

    def __repr__(self) -> str:
        return f"<Struct {self}>"


Constant = str | int | float
Term = Constant | Var | Struct

CONS = "[|]"
NIL = Struct("[]", ())
MISSING = Struct("missing", ())
"""A missing value, such as an empty cell. It is written `missing()`, which is not a symbol."""


def make_list(items: Iterable[Term], tail: Term = NIL) -> Term:
    """Return the list of `items`, as a chain of `CONS` cells that ends in `tail`."""
    for item in reversed(list(items)):
        tail = Struct(CONS, (item, tail))
    return tail


def split_list(term: Term) -> tuple[list[Term], Term]:
    """Return a list's items and its tail, which is `NIL` for a proper list."""
    items = []
    while isinstance(term, Struct) and term.name == CONS and len(term.args) == 2:
        items.append(term.args[0])
        term = term.args[1]
    return items, term


def iter_variables(*terms: Term) -> Iterator[Var]:
    """Yield each variable occurrence in `terms`, from left to right."""
    stack = list(reversed(terms))
    while stack:
        term = stack.pop()
        if isinstance(term, Var):
            yield term
        elif isinstance(term, Struct):
            stack.extend(reversed(term.args))


def fold_term[T](
    term: Term,
    convert_leaf: Callable[[Constant | Var], T],
    combine_args: Callable[[str, tuple[T, ...]], T],
    resolve_subterm: Callable[[Term], Term] | None = None,
) -> T:
    """Fold `term` bottom-up without recursion. `resolve_subterm` first replaces each subterm."""
    subterms, stack = [], [term]
    while stack:
        subterm = resolve_subterm(stack.pop()) if resolve_subterm else stack.pop()
        subterms.append(subterm)
        if isinstance(subterm, Struct):
            stack += subterm.args
    results: list[T] = []
    for subterm in reversed(subterms):
        if isinstance(subterm, Struct):
            start = len(results) - len(subterm.args)
            results[start:] = [combine_args(subterm.name, tuple(results[start:]))]
        else:
            results.append(convert_leaf(subterm))
    return results[0]
