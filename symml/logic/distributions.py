"""AST nodes of the probability blocks: `network`, `naive_bayes` and `hmm`.

They share one syntax. A block's content is validated when its model is built.
"""

from dataclasses import KW_ONLY, dataclass, field
lazy from fractions import Fraction

from symml.errors import Span
from symml.logic.clauses import NO_COMMENTS, Block, Comments
from symml.logic.terms import Constant, Printable

NETWORK: str = "network"
NAIVE_BAYES: str = "naive_bayes"
HMM: str = "hmm"


@dataclass(frozen=True, slots=True)
class RandomVariable(Printable):
    """`variable rain: {yes, no}.` `kind` is the type name after the colon, or "" if omitted."""

    name: str
    values: tuple[Constant, ...] = ()
    kind: str = ""
    is_target: bool = False
    span: Span | None = field(default=None, compare=False, repr=False)
    comments: Comments = field(default=NO_COMMENTS, compare=False, repr=False)
    unit: str = ""


@dataclass(frozen=True, slots=True)
class Distribution(Printable):
    """`p(wet | rain = yes) = [yes: 0.9, no: 1/10].`"""

    variable: str
    parent_states: tuple[tuple[str, Constant], ...]
    probabilities: tuple[tuple[Constant, float | Fraction], ...]
    span: Span | None = field(default=None, compare=False, repr=False)
    comments: Comments = field(default=NO_COMMENTS, compare=False, repr=False)


@dataclass(frozen=True, slots=True)
class ProbabilityBlock(Block):
    """A probabilistic model. `kind` is the block's keyword, and `items` are in source order."""

    _: KW_ONLY
    kind: str
    items: tuple[RandomVariable | Distribution, ...]

    @property
    def keyword(self) -> str:
        return self.kind

    def list_network_variables(self) -> list[str]:
        """Return the names of the variables of a network, or none for another kind of block."""
        items = self.items if self.kind == NETWORK else ()
        return [item.name for item in items if isinstance(item, RandomVariable)]
