"""Drawing of a tree from its rules. Rules that begin with the same tests share a branch."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Protocol

from symml.errors import LimitError, ModelError
from symml.logic.classifiers import Rule
from symml.logic.schema import normalize_number
from symml.logic.terms import Constant
from symml.models.protocol import HasSchema, HasTarget, HasTask
from symml.models.tree_rules import PathRule
from symml.review.pictures import svg
from symml.review.reports.category_groups import CategoryGroup
from symml.review.reports.natural_language import RuleVerbalizer, format_counts

MAX_DRAWN_NODES = 5000
INDENT_WIDTH, LINE_HEIGHT, BAR_WIDTH = 26, 24, 120


class TreeRuleSource(HasSchema, HasTarget, HasTask, Protocol):
    """A fitted tree or a classifier, whose rules are the paths to its leaves."""

    @property
    def rules_(self) -> Sequence[Rule]: ...


@dataclass
class DisplayNode:
    """A tree node: its condition text, its training class counts, and its rule if it is a leaf."""

    condition_text: str
    counts: Counter[Constant] = field(default_factory=Counter)
    children: list[DisplayNode] = field(default_factory=list)
    rule: Rule | None = None

    @property
    def caption(self) -> str:
        return (
            f"{self.condition_text} → {self.rule.label} ({self.rule.name})"
            if self.rule
            else self.condition_text
        )

    @property
    def counts_text(self) -> str:
        return format_counts(self.counts.most_common())


def draw_tree(model: TreeRuleSource) -> str:
    """Format a decision tree as text for a terminal.

    Parameters
    ----------
    model : DecisionTree, DecisionTreeRegressor or Classifier
        A fitted tree, or a tree that was loaded from a file.

    Returns
    -------
    str
        One line per node, with its number, condition and training counts.

    Examples
    --------
    >>> import symml
    >>> tree = symml.DecisionTree().fit([[1], [2], [8], [9]], ["low", "low", "high", "high"])
    >>> print(symml.draw_tree(tree).splitlines()[0])
    0. all rows  [low: 2, high: 2]
    """
    lines = []
    for number, (node, is_last_flags) in enumerate(iter_nodes(model)):
        indentation = "".join("   " if is_last else "│  " for is_last in is_last_flags[:-1])
        connector = ""
        if is_last_flags:
            connector = "└─ " if is_last_flags[-1] else "├─ "
        line = f"{indentation}{connector}{number}. {node.caption}  [{node.counts_text}]"
        lines.append(line if line.isprintable() else repr(line)[1:-1])
    return "\n".join(lines)


def draw(model: TreeRuleSource, groups: Sequence[CategoryGroup] = ()) -> str:
    """Return the tree as SVG: one line per node, with a bar of its class distribution.

    The sets of values in `groups` are shown by their names.
    """
    if model.rules_[-1].counts and len(model.rules_) > 1 and not model.rules_[-1].body:
        raise ModelError("these rules are a list, not a tree", fix="export them to html")
    flattened_nodes = list(iter_nodes(model, groups))
    if len(flattened_nodes) > MAX_DRAWN_NODES:
        cause = f"this tree has {len(flattened_nodes):,} nodes; a plot holds {MAX_DRAWN_NODES:,}"
        raise LimitError(cause, fix="learn a smaller tree, such as tree(max_depth=5)")
    counts = flattened_nodes[0][0].counts
    target = model.target_.column
    classes = [label for label, _ in counts.most_common()]
    legend_classes = [] if model.regression else classes
    root_total = counts.total() if model.regression else 0
    parts = _draw_legend(target, legend_classes)
    top = 40 + 18 * len(legend_classes)
    width = 320.0
    ancestor_ys = [0.0]  # the y coordinate of each ancestor of the current node
    for number, (node, is_last_flags) in enumerate(flattened_nodes):
        x = BAR_WIDTH + 80 + INDENT_WIDTH * len(is_last_flags)
        y = top + LINE_HEIGHT * (number + 0.5)
        del ancestor_ys[len(is_last_flags) :]
        if ancestor_ys:
            connector_path = f"M{x - INDENT_WIDTH + 5} {ancestor_ys[-1] + 8}V{y}H{x - 4}"
            parts.append(
                svg.render_element("path", d=connector_path, fill="none", stroke=svg.GUIDE_COLOUR)
            )
        caption = f"{number}. {svg.truncate_text(node.caption, 140)}"
        parts.append(
            svg.render_text(x, y + 4, caption, font_weight="bold" if node.rule else "normal")
        )
        parts.append(_draw_class_bar(node, y, classes, root_total))
        width = max(width, x + len(caption) * svg.CHARACTER_WIDTH * 1.1 + 12)
        ancestor_ys.append(y)
    return svg.render_document(
        width, top + LINE_HEIGHT * len(flattened_nodes) + 8, parts, f"Tree for {target}"
    )


def _draw_legend(target: str, classes: list[Constant]) -> list[str]:
    parts = [svg.render_heading(12, 22, target)]
    for i, label in enumerate(classes):
        y = 32 + 18 * i
        parts.append(
            svg.render_element("rect", x=12, y=y, width=12, height=12, fill=svg.get_colour(i))
        )
        parts.append(svg.render_text(30, y + 10, svg.truncate_text(label)))
    return parts


def _draw_class_bar(node: DisplayNode, y: float, classes: list[Constant], root_total: float) -> str:
    """Return a bar of the node's class counts, relative to `root_total` or, if 0, to their sum."""
    parts = [svg.render_tooltip(node.counts_text)]
    total = node.counts.total()
    x = 12.0
    for i, label in enumerate(classes):
        if node.counts[label]:
            width = BAR_WIDTH * node.counts[label] / (root_total or total)
            colour = svg.get_colour(i)
            parts.append(
                svg.render_element("rect", x=x, y=y - 7, width=width, height=14, fill=colour)
            )
            x += width
    return svg.render_element(
        "g",
        *parts,
        svg.render_text(BAR_WIDTH + 66, y + 4, normalize_number(round(total, 1)), "end"),
    )


def _build_display_tree(model: TreeRuleSource, groups: Sequence[CategoryGroup]) -> DisplayNode:
    """Merge the rules of `model` by their common prefixes, and return the root.

    A fitted tree's rules have their full paths. A saved tree's rules omit the implied tests.
    """
    rules = [rule for rule in model.rules_ if rule.body or rule.counts] or model.rules_
    root = DisplayNode("all rows")
    format_condition = cache(RuleVerbalizer(model.schema_, groups=groups).format_condition)
    for rule in rules:
        path = [root]
        for text in map(format_condition, rule.path if isinstance(rule, PathRule) else rule.body):
            siblings = path[-1].children
            if not siblings or siblings[-1].condition_text != text or siblings[-1].rule:
                siblings.append(DisplayNode(text))
            path.append(siblings[-1])
        if path[-1].children:  # a shorter rule after longer ones decides the remaining rows
            path[-1].children.append(DisplayNode("otherwise"))
            path.append(path[-1].children[-1])
        path[-1].rule = rule
        for node in path:
            node.counts.update(dict(rule.counts))
    return root


def iter_nodes(
    model: TreeRuleSource, groups: Sequence[CategoryGroup] = ()
) -> Iterator[tuple[DisplayNode, tuple[bool, ...]]]:
    """Yield each node depth first, with a flag per level that marks the last of its siblings."""
    stack: list[tuple[DisplayNode, tuple[bool, ...]]] = [(_build_display_tree(model, groups), ())]
    while stack:
        node, is_last_flags = stack.pop()
        yield node, is_last_flags
        stack += [
            (child, (*is_last_flags, not i)) for i, child in enumerate(reversed(node.children))
        ]
