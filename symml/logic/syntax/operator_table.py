"""Prolog's operators, and those that a program declares with `:- op(Priority, Type, Names).`"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from symml.logic.program import Directive
from symml.logic.terms import NIL, Term, split_list

MAX_PRIORITY = 1200
PREFIX, INFIX, POSTFIX = "prefix", "infix", "postfix"
POSITIONS = {
    **dict.fromkeys(["fx", "fy"], PREFIX),
    **dict.fromkeys(["xfx", "xfy", "yfx"], INFIX),
    **dict.fromkeys(["xf", "yf"], POSTFIX),
}
STANDARD_OPERATORS = (
    (1200, "xfx", ":- -->"),
    (1200, "fx", ":-"),
    (1100, "xfy", "; |"),
    (1050, "xfy", "->"),
    (1000, "xfy", ","),
    (900, "fy", r"\+ not"),
    (700, "xfx", r"= \= != == \== =@= \=@= @< @> @=< @>= =.. is =:= =\= < > =< <= >="),
    (500, "yfx", r"+ - /\ \/ xor"),
    (400, "yfx", "* / // mod rem div << >>"),
    (200, "xfx", "**"),
    (200, "xfy", "^ :"),
    (200, "fy", "- + \\"),
)


class OperatorSyntax(NamedTuple):
    """`specifier` is a type such as `xfy`. `is_declared` is false for a standard operator."""

    priority: int
    specifier: str
    is_declared: bool

    @property
    def left_priority(self) -> int:
        return self.priority - (self.specifier[0] == "x")

    @property
    def right_priority(self) -> int:
        return self.priority - (self.specifier[-1] == "x")


class OperatorTable:
    """The operators in force, by name and position. It is truthy once a program declares one."""

    def __init__(self, directives: Iterable[Directive] = ()) -> None:
        self._declared: dict[tuple[str, str], OperatorSyntax] = {}
        for directive in directives:
            if directive.name == "op":
                self.declare(directive.args)

    def __bool__(self) -> bool:
        return bool(self._declared)

    def __or__(self, other: OperatorTable) -> OperatorTable:
        merged = OperatorTable()
        merged._declared = self._declared | other._declared
        return merged

    def find_operator(self, name: str, position: str) -> OperatorSyntax | None:
        operator = self._declared.get((name, position)) or _STANDARD.get((name, position))
        return operator if operator and operator.priority else None

    def declare(self, args: Sequence[Term]) -> None:
        """Apply `op(*args)`. A priority of 0 removes the operator. Raise ValueError if invalid."""
        match args:
            case int(priority), str(specifier), names if specifier in POSITIONS:
                items, tail = split_list(names)
            case _:
                raise ValueError(f"op takes a priority, one of {', '.join(POSITIONS)}, and a name")
        if not 0 <= priority <= MAX_PRIORITY:
            raise ValueError(f"the priority must be from 0 to {MAX_PRIORITY}, got {priority}")
        for name in items if tail == NIL else [names]:
            if not isinstance(name, str) or name in (",", "|"):
                raise ValueError(f"{name} cannot be an operator")
            self._declared[name, POSITIONS[specifier]] = OperatorSyntax(priority, specifier, True)


_STANDARD = {
    (name, POSITIONS[specifier]): OperatorSyntax(priority, specifier, False)
    for priority, specifier, names in STANDARD_OPERATORS
    for name in names.split()
}
