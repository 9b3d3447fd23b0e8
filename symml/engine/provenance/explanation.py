"""Explanations: why a goal holds or does not, as a tree, as sentences and as JSON."""

import json
from collections import deque
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from symml.engine.provenance.proof_nodes import (
    AGGREGATE,
    FAILED,
    MISSING,
    TEST,
    TRIED,
    ProofNode,
    fold_premises,
    iter_postorder,
)
from symml.engine.provenance.sentences import SentenceWriter
from symml.errors import Span
from symml.logic.program import Template
lazy from symml.review.notebook import html

DEFAULT_TREE_DEPTH, DEFAULT_TREE_WIDTH = 16, 12
MAX_UNFOLDED_HEIGHT = 2
"""A subtree of at most this height is shown even beyond the depth limit."""
MAX_INDENT_LEVELS = 50
"""A deeper subtree continues at the left margin, so that the text grows linearly with depth."""


class Explanation:
    """A proof of a goal, or the reasons for its failure. It is truthy if the goal holds.

    Attributes
    ----------
    root : ProofNode
        The step for the goal.
    holds : bool
        Whether the goal holds.

    Examples
    --------
    >>> from symml import KnowledgeBase
    >>> KnowledgeBase.parse("p(a). q(X) :- p(X).").why("q(a)").sentences()
    ['q(a) because p(a).']
    """

    def __init__(self, root: ProofNode, templates: Sequence[Template] = ()) -> None:
        self.root = root
        self.holds = root.holds
        self._writer = SentenceWriter(templates)

    def __bool__(self) -> bool:
        return self.holds

    def __repr__(self) -> str:
        return self.tree()

    def _repr_html_(self) -> str:
        return html(self)

    @cached_property
    def steps(self) -> list[ProofNode]:
        """The distinct steps in postorder: each follows all of its premises."""
        return list(iter_postorder(self.root, lambda step: step.because))

    @cached_property
    def _heights(self) -> dict[ProofNode, int]:
        heights: dict[ProofNode, int] = {}
        for step in self.steps:
            heights[step] = max((heights[premise] + 1 for premise in step.because), default=0)
        return heights

    @property
    def depth(self) -> int:
        """The longest chain of steps from the goal to a fact."""
        return self._heights[self.root]

    def tree(
        self, depth: int | None = DEFAULT_TREE_DEPTH, width: int | None = DEFAULT_TREE_WIDTH
    ) -> str:
        """Format the steps as an indented tree.

        After every 50 levels, a step is marked "continued below" and starts a new tree.

        Parameters
        ----------
        depth : int or None, default=16
            Number of levels after which subtrees are collapsed. None shows all.
        width : int or None, default=12
            Number of premises of one step after which the rest are collapsed. None shows all.

        Returns
        -------
        str
        """
        lines, expanded = [], set()
        stack = deque[tuple[ProofNode | str, str, str, int]]([(self.root, "", "", 0)])
        while stack:
            step, prefix, indent, level = stack.pop()
            if isinstance(step, str):
                lines.append(prefix + step)
                continue
            if not step.because or step in expanded:
                lines.append(prefix + _format_line(step, "shown above" if step.because else ""))
                continue
            if indent and level % MAX_INDENT_LEVELS == 0:
                lines.append(prefix + _format_line(step, "continued below"))
                stack.appendleft((step, "\n", "", level))
                continue
            lines.append(prefix + _format_line(step))
            shown_premises, hidden_count = fold_premises(step, width)
            premises: list[ProofNode | str] = [*shown_premises]
            if hidden_count:
                premises.append(f"… {hidden_count:,} more")
            if depth is not None and level >= depth and self._heights[step] > MAX_UNFOLDED_HEIGHT:
                premises = [f"… {self._heights[step]:,} more levels"]
            else:
                expanded.add(step)
            for reverse_index, premise in enumerate(reversed(premises)):
                branch, child_indent = ("├─ ", "│  ") if reverse_index else ("└─ ", "   ")
                stack.append((premise, indent + branch, indent + child_indent, level + 1))
        return "\n".join(lines)

    def sentences(self, width: int | None = DEFAULT_TREE_WIDTH) -> list[str]:
        """Describe the explanation in sentences, using the program's templates.

        Parameters
        ----------
        width : int or None, default=12
            Number of an aggregate's members, or of failed rules, after which the rest are only
            counted. None describes all.

        Returns
        -------
        list of str
            One sentence for each step that has premises, ending with the goal's.
        """
        return self._writer.build_sentences(self.root, width)

    def to_dict(self) -> dict[str, Any]:
        """Return the explanation in JSON-serializable form.

        Returns
        -------
        dict
            The keys are "goal", "holds" and "steps", a flat list that starts with the goal's step.
            A step's "because" holds indices into that list.
        """
        indices = {step: index for index, step in enumerate(reversed(self.steps))}
        steps = [
            {
                "text": step.text,
                "sentence": self._writer.verbalize_step(step),
                "kind": step.kind,
                "holds": step.holds,
                "note": step.note or None,
                "file": step.span.file if step.span else None,
                "line": (step.span.line or None) if step.span else None,
                "omitted": step.omitted_count,
                "because": [indices[premise] for premise in step.because],
            }
            for step in indices
        ]
        return {"goal": self.root.text, "holds": self.holds, "steps": steps}

    def to_json(self, indent: int | None = None) -> str:
        """Serialize the result of `to_dict`.

        Parameters
        ----------
        indent : int or None, default=None
            Spaces per nesting level. None writes one line.

        Returns
        -------
        str
        """
        return json.dumps(self.to_dict(), ensure_ascii=False, indent=indent)


def _format_line(step: ProofNode, cross_reference: str = "") -> str:
    status = {TEST: "", AGGREGATE: "", FAILED: "does not hold", TRIED: "fails"}.get(
        step.kind, step.kind
    )
    if step.name and step.holds:
        status = "holds"
    elif step.note.endswith(MISSING):
        status = ""
    outcome = ": ".join(filter(None, [status, step.note]))
    tags = [outcome, format_location(step.span), cross_reference]
    return step.text + (f"  [{', '.join(filter(None, tags))}]" if any(tags) else "")


def format_location(span: Span | None) -> str:
    if span is None:
        return ""
    return f"line {span.line}" if span.file == "<text>" else str(Span(span.file, span.line))
