"""Read and print probability blocks. Probabilities are printed at full precision."""

import re
from fractions import Fraction

lazy from lark import Token

from symml.logic.blocks.observation import read_value
from symml.logic.blocks.statement_type import StatementType
from symml.logic.clauses import Comments
from symml.logic.distributions import Distribution, ProbabilityBlock, RandomVariable
from symml.logic.syntax.ast_builder import AstBuilder, SyntaxTree, get_node_type
from symml.logic.syntax.line_wrapping import INDENT, WrappableLine, format_block, layout_statement
from symml.logic.syntax.literals import format_constant, quote
from symml.logic.terms import Constant

CAPITALISED = re.compile(r"[A-Z][A-Za-z0-9_]*")
FLAT_PROBABILITY = re.compile(r"(?:'([^']*)'|(\w+)): ([-0-9.e]+)")


def read_probability_block(
    builder: AstBuilder, node: SyntaxTree, comments: Comments
) -> ProbabilityBlock:
    """Read a `network`, `naive_bayes` or `hmm`. Item errors are appended to `builder.errors`."""
    keyword, name = node.children[:2]
    nodes, item_comments, comments = builder.split_block(node, comments)
    items: list[RandomVariable | Distribution] = []
    for item, local_comments in zip(nodes, item_comments, strict=True):
        with builder.enter_statement():
            if get_node_type(item) != "ERROR":
                read_item = (
                    _read_distribution if get_node_type(item) == "distribution" else _read_variable
                )
                items.append(read_item(builder, item, local_comments))
    block_name = builder.read_name(name)
    return ProbabilityBlock(
        block_name,
        kind=str(keyword),
        items=tuple(items),
        span=builder.get_span(name),
        comments=comments,
    )


def _read_state(builder: AstBuilder, token: Token) -> Constant:
    return (
        str(token) if token.type == "IDENTIFIER" else read_value(builder, token, is_category=True)
    )


def _read_variable(builder: AstBuilder, node: SyntaxTree, comments: Comments) -> RandomVariable:
    keyword, name, *type_words, state_list, unit_node, _ = node.children
    state_tokens = state_list.children[0].children if state_list else []
    values = tuple(_read_state(builder, token) for token in state_tokens)
    span = builder.get_span(name)
    comments = builder.attach_inner_comments(comments, node, state_tokens)
    is_target = keyword == "predicts"
    unit = builder.read_symbol(unit_node.children[0]) if unit_node else ""
    variable_type = " ".join(type_words)
    return RandomVariable(
        builder.read_name(name), values, variable_type, is_target, span, comments, unit
    )


def _read_distribution(builder: AstBuilder, node: SyntaxTree, comments: Comments) -> Distribution:
    _, name, parents_node, probabilities_node, _ = node.children
    tokens = parents_node.children if parents_node else []
    pairs = zip(tokens[::2], tokens[1::2], strict=True)
    parent_states = tuple(
        (builder.read_name(parent), _read_state(builder, state)) for parent, state in pairs
    )
    if isinstance(probabilities_node, str):
        entry_nodes = []
        probabilities: list[tuple[Constant, float | Fraction]]
        probabilities = [
            (word or text, float(probability))
            for text, word, probability in FLAT_PROBABILITY.findall(probabilities_node)
        ]
    else:
        entry_nodes = probabilities_node.children[1:]
        probabilities = [
            _read_probability_entry(builder, *entry_node.children) for entry_node in entry_nodes
        ]
    span = builder.get_span(name)
    comments = builder.attach_inner_comments(comments, node, entry_nodes)
    return Distribution(
        builder.read_name(name), parent_states, tuple(probabilities), span, comments
    )


def _read_probability_entry(
    builder: AstBuilder, state: Token, numerator: Token, denominator: Token | None
) -> tuple[Constant, float | Fraction]:
    numbers = [builder.read_constant(token) for token in (numerator, denominator) if token]
    if any(isinstance(number, int | float) and abs(number) > 1e308 for number in numbers):
        raise builder.make_error(
            numerator, "this number is too large for a float", "write it as a decimal"
        )
    if not denominator:
        return _read_state(builder, state), float(numbers[0])
    if not (isinstance(numbers[0], int) and isinstance(numbers[1], int) and numbers[1]):
        raise builder.make_error(
            numerator, "this is not a fraction", "write two integers, such as 1/6"
        )
    return _read_state(builder, state), Fraction(numbers[0], numbers[1])


def format_name(value: Constant) -> str:
    """Format a constant. A capitalized word needs no quotes, as these blocks have no variables."""
    is_capitalized_word = isinstance(value, str) and CAPITALISED.fullmatch(value)
    return str(value) if is_capitalized_word else format_constant(value)


def format_probability_block(block: ProbabilityBlock) -> list[str]:
    lines = []
    for item in block.items:
        line = (
            build_variable_line(item)
            if isinstance(item, RandomVariable)
            else build_distribution_line(item)
        )
        lines += layout_statement(line, item.comments, INDENT)
    return format_block(f"{block.kind} {format_name(block.name)}", lines, block.comments)


def build_variable_line(variable: RandomVariable) -> WrappableLine:
    keyword = "predicts" if variable.is_target else "variable"
    opening = f"{keyword} {format_name(variable.name)}: {variable.kind}".rstrip()
    ending = f" in {quote(variable.unit)}." if variable.unit else "."
    if not variable.values:
        return WrappableLine(opening + ending)
    return WrappableLine(f"{opening} {{", [*map(format_name, variable.values)], ", ", "}" + ending)


def format_distribution_head(variable: str, parent_states: tuple[tuple[str, Constant], ...]) -> str:
    """Return the left side of a distribution, such as `p(wet | rain = yes)`."""
    assignments = ", ".join(
        f"{format_name(parent)} = {format_name(state)}" for parent, state in parent_states
    )
    condition = f" | {assignments}" if parent_states else ""
    return f"p({format_name(variable)}{condition})"


def build_distribution_line(distribution: Distribution) -> WrappableLine:
    entries = [
        f"{format_name(state)}: {str(probability).removesuffix('.0')}"
        for state, probability in distribution.probabilities
    ]
    head = format_distribution_head(distribution.variable, distribution.parent_states)
    return WrappableLine(f"{head} = [", entries, ", ", "].")


PROBABILITY_BLOCK: StatementType[ProbabilityBlock] = StatementType(
    statement_class=ProbabilityBlock,
    readers={"probability_block": read_probability_block},
    printer=format_probability_block,
    item_printers={RandomVariable: build_variable_line, Distribution: build_distribution_line},
    examples={
        "PROBABILITY_BLOCK": (
            "network coin { variable side: {up, down}. p(side) = [up: 0.5, down: 0.5]. }"
        ),
    },
    item_examples={
        "P_LPAR": "p(wet | rain = yes, season = 'late May') = [yes: 0.9, no: 0.1].",
        "VARIABLE": "variable rain: {yes, no}.",
        "PREDICTS": "predicts wet: {yes, no}.",
    },
    contains_goals=False,
)
