"""AST nodes for a program and its statements."""

from array import array
from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import dataclass, field
from itertools import compress, count

from symml.errors import Span
from symml.logic.clauses import NO_COMMENTS, Atom, Block, Clause, Comments, Predicate
from symml.logic.integrity import Constraint, Declaration, TestCase
from symml.logic.probabilistic_clauses import ProbabilisticClause
from symml.logic.terms import Constant, Printable, Struct, Term

FORMAT_VERSION = 2
DECLARATIONS = ("dynamic", "discontiguous", "multifile", "table")


@dataclass(frozen=True, slots=True, eq=False)
class FactTable:
    """One predicate's ground facts, by column: argument j of fact i is `constants[columns[j][i]]`.

    Equal constants with different spellings (`1` and `1.0`) may have separate indices. For facts
    from a fact run, `positions` has each fact's index in the run.
    """

    predicate: Predicate
    constants: Sequence[Term]
    columns: Sequence[Sequence[int]]
    positions: Sequence[int] = ()

    @property
    def size(self) -> int:
        return len(self.columns[0]) if self.columns else 1

    def iter_rows(self) -> Iterable[tuple[Term, ...]]:
        """Return the argument tuple of each fact."""
        cells = (map(self.constants.__getitem__, column) for column in self.columns)
        return zip(*cells, strict=True) if self.columns else [()]

    def find_rows(
        self, requested_rows: Set[tuple[Term, ...]]
    ) -> Iterator[tuple[int, tuple[Term, ...]]]:
        """Yield (row index, row) for each fact in `requested_rows`."""
        first_arguments = {row[0] for row in requested_rows}
        is_candidate = map(
            first_arguments.__contains__, map(self.constants.__getitem__, self.columns[0])
        )
        for row_index in compress(count(), is_candidate):
            row = tuple([self.constants[column[row_index]] for column in self.columns])
            if row in requested_rows:
                yield row_index, row


@dataclass(frozen=True, slots=True, eq=False)
class Facts(Printable):
    """A fact run: consecutive ground facts, parsed in bulk. `text` is its source, with comments.

    `bounds` caches each fact's start and end offsets in `text`. `facts.locate_facts` fills it.
    """

    text: str
    tables: tuple[FactTable, ...]
    span: Span | None = None
    comments: Comments = NO_COMMENTS
    bounds: array = field(default_factory=lambda: array("q"), init=False, repr=False)


@dataclass(frozen=True, slots=True)
class Observation(Printable):
    """`observation day1 is no { outlook = sunny }`, which holds the fact `outlook(day1, sunny)`."""

    name: Constant
    facts: tuple[Atom, ...]
    label: Constant | None = None
    span: Span | None = field(default=None, compare=False, repr=False)
    comments: Comments = field(default=NO_COMMENTS, compare=False, repr=False)


@dataclass(frozen=True, slots=True)
class Template(Printable):
    """`explain ancestor(X, Y) as "{X} is an ancestor of {Y}".`"""

    head: Atom
    text: str
    span: Span | None = field(default=None, compare=False, repr=False)
    comments: Comments = field(default=NO_COMMENTS, compare=False, repr=False)


@dataclass(frozen=True, slots=True)
class Include(Printable):
    """`include "other.kb".` `program` is that file's content, once it has been read."""

    path: str
    program: Program | None = field(default=None, compare=False, repr=False)
    span: Span | None = field(default=None, compare=False, repr=False)
    comments: Comments = field(default=NO_COMMENTS, compare=False, repr=False)


@dataclass(frozen=True, slots=True)
class FactFile(Printable):
    """`facts edge from "edges.csv".` `location` is the absolute path, set by `resolve_paths`.

    `declarations` are those of the predicate's name. A `KnowledgeBase` sets them.
    """

    name: str
    path: str
    location: str = field(default="", compare=False, repr=False)
    span: Span | None = field(default=None, compare=False, repr=False)
    comments: Comments = field(default=NO_COMMENTS, compare=False, repr=False)
    options: tuple[Term, ...] = ()  # `with sheet(data), type(zip, category)`
    declarations: tuple[Declaration, ...] = field(default=(), compare=False, repr=False)


@dataclass(frozen=True, slots=True)
class Directive(Printable):
    """A directive such as `:- dynamic p/1.` Only `dynamic` and table modes have an effect."""

    name: str
    args: tuple[Term, ...]
    span: Span | None = field(default=None, compare=False, repr=False)
    comments: Comments = field(default=NO_COMMENTS, compare=False, repr=False)

    def iter_dynamic_predicates(self) -> Iterator[Predicate]:
        if self.name != "dynamic":
            return
        for arg in self.args:
            match arg:
                case Struct(name="/", args=(str(name), int(arity))):
                    yield name, arity


Statement = (
    Clause
    | ProbabilisticClause
    | Facts
    | Observation
    | Block
    | Template
    | Include
    | FactFile
    | Directive
    | Declaration
    | Constraint
    | TestCase
)


@dataclass(frozen=True, slots=True)
class Program(Printable):
    """The contents of a source file.

    Attributes
    ----------
    statements : tuple of Statement
        The statements, in source order.
    closing : tuple of str
        The comments after the last statement.
    """

    statements: tuple[Statement, ...] = ()
    closing: tuple[str, ...] = field(default=(), compare=False, repr=False)
    _matches: dict[type, list] = field(default_factory=dict, init=False, compare=False, repr=False)

    def find[S](self, statement_class: type[S]) -> list[S]:
        """Select statements by class, including those of included files.

        Parameters
        ----------
        statement_class : type
            The class to match, such as `Clause`.

        Returns
        -------
        list
            The matching statements, in source order.
        """
        if (matches := self._matches.get(statement_class)) is None:
            matches = []
            for statement in self.statements:
                if isinstance(statement, statement_class):
                    matches.append(statement)
                if isinstance(statement, Include) and statement.program:
                    matches += statement.program.find(statement_class)
            self._matches[statement_class] = matches
        return matches.copy()
