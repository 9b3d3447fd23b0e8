"""The steps of an explanation."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

from symml.errors import Span
from symml.logic.clauses import FINDALL, Aggregate, Literal
from symml.logic.printer import show

FACT, RULE, TEST = "fact", "rule", "test"
AGGREGATE: str = "aggregate"
MEMBER: str = "member"
FALSE, MISSING, FAILED, TRIED = "false", "missing", "failed", "tried"
SUPERLATIVES = {"min": "least", "max": "greatest"}


@dataclass(eq=False)
class ProofNode:
    """One step of an explanation. Steps may share premises, so the nodes form a DAG.

    Attributes
    ----------
    subject : Literal, tuple of Literal or str
        The statement that the step explains. `text` is its printed form.
    kind : str
        "fact", "rule", "test", "aggregate" or "member" (of an aggregate) if the step holds.
        Otherwise "missing" (no fact is known), "false" (known facts contradict it), "failed" (its
        rules do not derive it) or "tried" (one of those rules).
    holds : bool
        Whether the statement is true.
    because : list of ProofNode
        The premises.
    span : Span or None
        Source location of the fact or rule.
    note : str
        Additional detail, such as an attribute's actual value.
    name : str
        The rule's name in sentences, if the step is a rule.
    phrase : str
        The step in sentences, if it is an aggregate.
    omitted_count : int
        Number of further members or failed rules, which `because` leaves out.
    """

    subject: Literal | tuple[Literal, ...] | str
    kind: str
    holds: bool = True
    because: list[ProofNode] = field(default_factory=list, repr=False)
    span: Span | None = None
    note: str = ""
    name: str = ""
    phrase: str = ""
    omitted_count: int = 0

    @cached_property
    def text(self) -> str:
        return self.subject if isinstance(self.subject, str) else show(self.subject)


def get_aggregate_noun(aggregate: Aggregate) -> str:
    """Return the word for the result of `aggregate`, as in `the sum is 3`."""
    return "list" if aggregate.function == FINDALL else aggregate.function


def fold_premises(step: ProofNode, width: int | None) -> tuple[list[ProofNode], int]:
    """Return about `width` premises of `step` to show, and the number of the others."""
    is_folded = width is not None and len(step.because) > width + 1
    shown_premises = step.because[:width] if is_folded else step.because
    return shown_premises, len(step.because) - len(shown_premises) + step.omitted_count


def iter_postorder(
    root: ProofNode, get_premises: Callable[[ProofNode], Iterable[ProofNode]]
) -> Iterator[ProofNode]:
    """Yield each distinct step after its premises, without recursion."""
    seen, stack = {root}, [(root, iter(get_premises(root)))]
    while stack:
        premise = next(stack[-1][1], None)
        if premise is None:
            yield stack.pop()[0]
        elif premise not in seen:
            seen.add(premise)
            stack.append((premise, iter(get_premises(premise))))
