"""An indenting writer for the Python source of procedures."""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from itertools import count
from typing import NamedTuple, Protocol

from symml.logic.clauses import Clause

MAX_NESTED_CONDITIONS = 10
"""Further conditions in a scope use a flag, since Python limits the depth of indentation."""


class SourceLine(NamedTuple):
    """A line of Python, and the user's clause that it came from."""

    text: str
    clause: Clause | None


class Linker(Protocol):
    """Owns the global names of the generated code."""

    def get_procedure_name(self, target: Hashable) -> str: ...

    def get_constant_name(self, value: object) -> str: ...

    def create_continuation_name(self) -> str: ...


class SourceWriter:
    """Writes lines for `clause`. After `require`, the rest of the scope depends on a condition."""

    def __init__(self) -> None:
        self.lines: list[SourceLine] = []
        self.clause: Clause | None = None
        self._depth = self._scope_depth = 0
        self._numbers = count()

    def create_name(self, prefix: str) -> str:
        return f"{prefix}{next(self._numbers)}"

    def write(self, text: str) -> None:
        self.lines.append(SourceLine(" " * self._depth + text, self.clause))

    def write_dereference(self, name: str) -> None:
        self.write(f"while type({name}) is list and {name}[0] is not None: {name} = {name}[0]")

    @contextmanager
    def open_scope(self) -> Iterator[None]:
        """Limit the effect of `require` to the lines written inside the context."""
        saved_depths = self._depth, self._scope_depth
        self._scope_depth = self._depth
        yield
        self._depth, self._scope_depth = saved_depths

    @contextmanager
    def open_block(self, header: str) -> Iterator[None]:
        self.write(header)
        self._depth += 1
        with self.open_scope():
            yield
        self._depth -= 1

    def require(self, condition: str) -> None:
        """Skip the rest of the scope unless `condition` is true."""
        condition_count = self._depth - self._scope_depth
        if condition_count >= MAX_NESTED_CONDITIONS:
            flag = f"holds{self._scope_depth}"
            self.write(f"{flag} = {condition}")
            self._depth = self._scope_depth + MAX_NESTED_CONDITIONS
            condition = flag
        self.write(f"if {condition}:")
        self._depth += 1
