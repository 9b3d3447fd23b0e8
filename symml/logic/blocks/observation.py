"""Read and print observations, in which `outlook = sunny` abbreviates `outlook(day1, sunny)`."""

import re

lazy from lark import Token

from symml.logic.blocks.statement_type import StatementType
from symml.logic.classifiers import THIS
from symml.logic.clauses import Atom, Comments
from symml.logic.program import Observation
from symml.logic.schema import format_category
from symml.logic.syntax.ast_builder import (
    AstBuilder,
    Node,
    SyntaxTree,
    get_node_type,
    get_offset,
    is_symbol,
    is_tree,
    split_comparison,
)
from symml.logic.syntax.line_wrapping import WrappableLine
from symml.logic.syntax.literals import format_constant, format_symbol
from symml.logic.syntax.term_printer import AND, format_condition
from symml.logic.terms import NIL, Constant, Struct, Term, Var, iter_variables
from symml.logic.unification import map_leaves
lazy from symml.logic.syntax.compound_tokens import (
    FLAT_ITEM,
    OBSERVATION_HEADER,
    make_token,
    parse_flat_item,
)

LEADING_ZERO = re.compile(r"-?0[0-9]")
SUBJECT = Var("#subject")


def read_value(builder: AstBuilder, node: Node, is_category: bool) -> Constant:
    """Return an attribute value. A category keeps its exact text, so `01` never becomes 1."""
    value = builder.read_constant(node)
    if isinstance(value, str):
        return value
    if is_category:
        return value if format_category(value) == node else str(node)
    if LEADING_ZERO.match(str(node)):
        fix = f"write '{node}' for the category, or {value} for the number"
        raise builder.make_error(node, f"{node} could be a category or a number", fix)
    return value


def read_observation(builder: AstBuilder, node: SyntaxTree, comments: Comments) -> Observation:
    _, name_node, label_node, items, *_ = node.children
    name, label = _read_header(builder, name_node, label_node)
    facts = read_facts(builder, items, name)
    comments = builder.attach_inner_comments(comments, node, items.children)
    return Observation(name, facts, label, builder.get_span(node), comments)


def read_facts(builder: AstBuilder, items: SyntaxTree, name: Constant) -> tuple[Atom, ...]:
    """Return the facts that `items` state about observation `name`, skipping missing values."""
    present = (item for item in items.children if not _is_missing_test(item))
    return tuple(_read_fact(builder, item, name) for item in present)


def _read_header(
    builder: AstBuilder, name: Token, label: Token | None
) -> tuple[Constant, Constant | None]:
    return builder.read_constant(name), None if label is None else read_value(builder, label, False)


def _read_flat_observation(builder: AstBuilder, token: Token, comments: Comments) -> Observation:
    """Read a single-token observation. Each distinct item is cached as a fact about `SUBJECT`."""
    text = token.value
    offset = get_offset(token)
    header = OBSERVATION_HEADER.match(text)
    assert header
    name_token = make_token(header[1], offset + header.start(1))
    label_token = make_token(header[2], offset + header.start(2)) if header[2] else None
    name, label = _read_header(builder, name_token, label_token)
    get_span = builder.source.get_span
    cache = builder.flat_item_facts
    facts = []
    keyword_span = get_span(offset, len("observation"))
    for item in FLAT_ITEM.finditer(text, header.end()):
        start = offset + item.start()
        if (fact := cache.get(item[0])) is None:
            fact = cache[item[0]] = _read_fact(builder, parse_flat_item(item[0], start), SUBJECT)
        args = tuple([name if arg is SUBJECT else arg for arg in fact.args])
        facts.append(Atom(fact.name, args, get_span(start, len(fact.name))))
    return Observation(name, tuple(facts), label, keyword_span, comments)


def _read_fact(builder: AstBuilder, item: Node, name: Term) -> Atom:
    if isinstance(item, str):
        return Atom(builder.read_symbol(item), (name, "true"), builder.get_span(item))
    if (sides := split_comparison(item)) and sides[1] == "=":
        attribute = builder.read_symbol(sides[0])
        value = read_value(builder, sides[2], attribute in builder.category_names)
        return Atom(attribute, (name, value), builder.get_span(item))
    if get_node_type(item) != "compound":
        fix = "write `name = value`, such as `windy = false`, and leave out what is not known"
        raise builder.make_error(item, "an observation states facts, not tests", fix)
    atom = builder.read_atom(item)
    if variable := next(iter_variables(*atom.args), None):
        cause = f"an observation holds no variables, and {variable} starts like one"
        raise builder.make_error(item, cause, "write the symbol in lower case or in single quotes")
    return map_leaves(atom, lambda term: name if term == THIS else term)


def _is_missing_test(item: Node) -> bool:
    if not is_tree(item, "missing_test"):
        return False
    return is_symbol(item.children[0]) and "not" not in item.children[1]


def _format_observation(observation: Observation) -> WrappableLine:
    label = "" if observation.label is None else f" is {format_constant(observation.label)}"
    opening = f"observation {format_constant(observation.name)}{label} {{ "
    objects = {fact.args[0] for fact in observation.facts if fact.args}
    facts = [_format_observed_fact(fact, observation.name, objects) for fact in observation.facts]
    return WrappableLine(opening, facts, ", ", " }." if facts else "}.")


def _format_observed_fact(fact: Atom, name: Constant, objects: set[Term]) -> str:
    """Format `fact` as `name = value` where possible, unless the value has facts of its own."""
    subject, object_term = fact.args if len(fact.args) == 2 else (None, NIL)
    if subject != name or isinstance(object_term, Struct | Var) or object_term in objects:
        return format_condition(fact, AND)
    attribute, value = format_symbol(fact.name), format_constant(object_term)
    return attribute if value == "true" else f"{attribute} = {value}"


OBSERVATION: StatementType[Observation] = StatementType(
    statement_class=Observation,
    readers={"observation": read_observation, "FLAT_OBSERVATION": _read_flat_observation},
    printer=_format_observation,
    examples={"OBSERVATION": "observation day1 is yes { outlook = sunny, windy }."},
    list_defined=lambda observation: [fact.predicate for fact in observation.facts],
    is_deferred=True,
)
