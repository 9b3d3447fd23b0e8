"""AST nodes of the `classifier` statement: a decision list, in which the first match decides.

classifier play {
  predicts play "Play?": category.
  attribute outlook: category {overcast, rain, sunny}.
  attribute humidity "Humidity (%)": number.
  r1: if outlook = sunny and not humidity <= 75 then no [no: 3, yes: 1].
  otherwise yes [no: 2, yes: 8].
  evidence from training checksum "5d41402a".
}
"""

from dataclasses import dataclass, field, replace

from symml.errors import Span
from symml.logic.clauses import NO_COMMENTS, Block, Comments, Literal
from symml.logic.schema import Attribute
from symml.logic.terms import Constant, Printable

THIS = "this"
OTHERWISE = "otherwise"


@dataclass(frozen=True, slots=True)
class Test(Printable):
    """A test of one attribute. Unless negated, it is false if the value is missing.

    Parameters
    ----------
    attribute : str
        Name of the tested attribute.
    op : {"=", "!=", "<", "<=", ">", ">=", "in", "missing"}
        The operator.
    values : tuple of constants, default=()
        One value for a comparison, one or more for "in", and none for "missing".
    negated : bool, default=False
        Whether the test is the exact complement, which is true if the value is missing.
    span : Span, default=None
        Source location. It does not affect equality.
    comparison : (str, str), default=None
        For an "in" test written as `edu >= bachelor`, that operator and level.

    Examples
    --------
    >>> print(Test("humidity", "<=", (75,), negated=True))
    not humidity <= 75
    """

    attribute: str
    op: str
    values: tuple[Constant, ...] = ()
    negated: bool = False
    span: Span | None = field(default=None, compare=False, repr=False)
    comparison: tuple[str, str] | None = field(default=None, compare=False, repr=False)

    __test__ = False  # prevents collection by pytest

    @property
    def is_boolean(self) -> bool:
        """Whether a proposition can be the attribute: the test names only `true` or `false`."""
        return self.op == "missing" or (bool(self.values) and {*self.values} <= {"true", "false"})

    def get_written_form(self) -> Test:
        """Return the test with the operator and value that it is written with, for display only."""
        if not self.comparison:
            return self
        return Test(self.attribute, self.comparison[0], self.comparison[1:], self.negated)


Condition = Test | Literal


@dataclass(frozen=True, slots=True)
class Rule(Printable):
    """`name: if body then label [counts].` The last rule is named `OTHERWISE` and has no body.

    `counts` holds the weight of each class among the examples that the rule decided. A rule that
    predicts a number has the one count `rows`.
    """

    name: str
    body: tuple[Condition, ...]
    label: Constant
    counts: tuple[tuple[Constant, float], ...] = ()
    span: Span | None = field(default=None, compare=False, repr=False)
    comments: Comments = field(default=NO_COMMENTS, compare=False, repr=False)

    @property
    def conditions(self) -> tuple[Condition, ...]:
        """The body with each set test expanded to one test per value, to measure rule size."""
        return tuple(*_split_set_test(condition) for condition in self.body)


def _split_set_test(condition: Condition) -> list[Condition]:
    if isinstance(condition, Test) and condition.op == "in" and not condition.comparison:
        return [replace(condition, op="=", values=(value,)) for value in condition.values]
    return [condition]


@dataclass(frozen=True, slots=True)
class Evidence(Printable):
    """The source of the rules' counts, and the rules' checksum at the time of counting."""

    source: str
    checksum: str
    comments: Comments = field(default=NO_COMMENTS, compare=False, repr=False)


@dataclass(frozen=True, slots=True)
class ClassifierBlock(Block):
    """Defines `name(Observation, Class)`. Attributes that are tested need not be declared."""

    attributes: tuple[Attribute, ...]
    rules: tuple[Rule, ...]
    target: Attribute | None = None
    evidence: Evidence | None = None

    @property
    def keyword(self) -> str:
        return "classifier"
