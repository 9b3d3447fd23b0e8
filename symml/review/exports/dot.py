"""A model as a Graphviz graph."""

import re
from collections.abc import Iterator
from typing import Protocol, runtime_checkable

lazy import networkx as nx

from symml.errors import ModelError
from symml.logic.schema import format_category
from symml.models.classifier import Classifier
from symml.models.protocol import AssociationModel, DelegationAwareMeta, HasProgram, Model
from symml.progress import log_note
from symml.review.definitions import ProgramIndex
from symml.review.pictures import is_tree
from symml.review.pictures.tree import iter_nodes
from symml.review.reports.document import Percentage, format_cell
from symml.review.reports.natural_language import RuleVerbalizer
lazy from symml.models.associations.collections import AssociationRules

MAX_DRAWN_RULES = 200
FONT_STATEMENTS = ['node [fontname="sans-serif"]', 'edge [fontname="sans-serif"]']


@runtime_checkable
class HasGraph(Protocol, metaclass=DelegationAwareMeta):
    """A probabilistic model or a neural network."""

    @property
    def graph(self) -> nx.DiGraph: ...


def format_dot(model: Model) -> str:
    match model:
        case Classifier():
            lines = _format_tree(model) if is_tree(model) else _format_rule_list(model)
        case AssociationModel():
            lines = _format_associations(model.rules_)
        case HasGraph():
            lines = _format_graph(model.graph)
        case HasProgram():
            lines = _format_dependencies(ProgramIndex(model.program))
        case _:
            raise ModelError("this kind of model has no graph", fix="export it to html or svg")
    body = "".join(f"  {line};\n" for line in [*FONT_STATEMENTS, *lines])
    return f"digraph model {{\n{body}}}\n"


def format_label(*lines: object) -> str:
    r"""Return a `label` attribute that Graphviz displays literally, with one line per argument.

    >>> print(format_label('say "<b>"', r"\N &lt;"))
    label="say \"<b>\"\n\\N &amp;lt;"
    """
    texts = (re.sub(r"[\x00-\x1f]", " ", str(line)).replace("&", "&amp;") for line in lines)
    return 'label="' + "\\n".join(re.sub(r'["\\]', r"\\\g<0>", text) for text in texts) + '"'


def _format_rule_list(model: Classifier) -> Iterator[str]:
    """Yield a flowchart: each rule has a yes edge to its class and a no edge to the next rule."""
    verbalizer = RuleVerbalizer.from_model(model)
    last_index = len(model.rules_) - 1
    for index, rule in enumerate(model.rules_):
        yield f"then{index} [{format_label(format_category(rule.label))}]"
        if index < last_index:
            conditions = map(verbalizer.format_condition, rule.body)
            next_node = f"if{index + 1}" if index + 1 < last_index else f"then{last_index}"
            yield f"if{index} [shape=box, {format_label(rule.name, *conditions)}]"
            yield f"if{index} -> then{index} [{format_label('yes')}]"
            yield f"if{index} -> {next_node} [{format_label('no')}]"
            yield f"{{ rank=same; if{index}; then{index} }}"


def _format_tree(model: Classifier) -> Iterator[str]:
    """Yield a tree whose edges are labelled with tests, and leaves with their class and rule."""
    ancestors: list[int] = []
    for index, (node, is_last_flags) in enumerate(iter_nodes(model)):
        del ancestors[len(is_last_flags) :]
        leaf_lines = [format_category(node.rule.label), node.rule.name] if node.rule else []
        texts = [*leaf_lines, *filter(None, [node.counts_text])]
        yield f"n{index} [shape={'ellipse' if leaf_lines else 'box'}, {format_label(*texts)}]"
        if ancestors:
            yield f"n{ancestors[-1]} -> n{index} [{format_label(node.condition_text)}]"
        ancestors.append(index)


def _format_graph(graph: nx.DiGraph) -> Iterator[str]:
    node_ids = {node: node_id for node_id, node in enumerate(graph)}
    for node, name in graph.nodes(data="label"):
        shape = "box" if isinstance(node, tuple) and node[0] == "symbol" else "ellipse"
        yield f"n{node_ids[node]} [shape={shape}, {format_label(node if name is None else name)}]"
    for source, target, probability in graph.edges(data="probability"):
        text = "" if probability is None else f" [{format_label(f'{probability:.3g}')}]"
        yield f"n{node_ids[source]} -> n{node_ids[target]}{text}"


def _format_associations(rules: AssociationRules) -> Iterator[str]:
    """Yield edges from antecedent items to each rule, and from the rule to its consequent items."""
    if len(rules) > MAX_DRAWN_RULES:
        log_note(f"the graph has the strongest {MAX_DRAWN_RULES} of {len(rules):,} rules")
    node_ids: dict[object, int] = {}
    for index, rule in enumerate(rules[:MAX_DRAWN_RULES]):
        confidence = format_cell(Percentage(rule.confidence))
        yield f"r{index} [shape=box, {format_label(rule.name, confidence)}]"
        for items, arc in ((rule.antecedent, "i{0} -> r{1}"), (rule.consequent, "r{1} -> i{0}")):
            yield from (
                arc.format(node_ids.setdefault(item, len(node_ids)), index) for item in items
            )
    yield from (f"i{node_id} [{format_label(item)}]" for item, node_id in node_ids.items())


def _format_dependencies(definitions: ProgramIndex) -> Iterator[str]:
    """Yield the call graph, with an edge from each callee to its caller."""
    predicates = sorted({*definitions.defined_predicates, *definitions.first_calls})
    node_ids = {predicate: node_id for node_id, predicate in enumerate(predicates)}
    for (name, arity), node_id in node_ids.items():
        callees = dict.fromkeys(definitions.find_callees((name, arity)))
        shape = "ellipse" if callees else "box"
        yield f"n{node_id} [shape={shape}, {format_label(f'{name}/{arity}')}]"
        yield from (f"n{node_ids[callee]} -> n{node_id}" for callee in callees)
