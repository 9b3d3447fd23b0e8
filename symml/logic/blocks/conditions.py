"""Read the conditions of a block's rules. Each test is validated against its attribute's type."""

import re
from collections.abc import Sequence
from dataclasses import replace
lazy from difflib import get_close_matches

from symml.errors import suggest_name
from symml.logic.blocks.observation import read_value
from symml.logic.classifiers import (
    THIS,
    Condition,
    Test,
)
from symml.logic.ordinals import build_comparison
from symml.logic.schema import (
    CATEGORY,
    DATE,
    NUMBER,
    Attribute,
    format_category,
)
from symml.logic.syntax.ast_builder import (
    AstBuilder,
    Node,
    get_node_type,
    get_offset,
    is_symbol,
    is_tree,
    split_comparison,
)
from symml.logic.syntax.literals import (
    format_symbol,
    is_variable,
)
from symml.logic.terms import Constant
lazy from symml.logic.syntax.compound_tokens import make_token, tokenize_flat_terms

ORDER_OPERATORS = ("<", "<=", ">", ">=")
CANONICAL_EQUALITY_OPERATORS = {"==": "=", "=:=": "=", "is": "=", "\\==": "!=", "=\\=": "!="}
FLAT_TEST = re.compile(
    r"(not )?(\w+) (?:is (?=missing))?([<>!=]+|in(?= \{)|(?<=is )missing)"
    r"((?<=missing)| \{(?:'[^']*'|[^}])*+\}| '[^']*'| \S+)"
)
MAX_LEVELS_SHOWN = 20
MISSPELLING_SIMILARITY = 0.8


class ConditionReader:
    """Reads conditions on the `attributes` that a subclass has declared."""

    def __init__(self, builder: AstBuilder, interns_tests: bool) -> None:
        self.builder = builder
        self.interns_tests = interns_tests
        self.attributes: dict[str, Attribute] = {}
        self.categories_by_attribute: dict[str, frozenset[str]] = {}
        self.undeclared_names: set[str] = set()
        self.interned_tests: dict[str, Test] = {}

    def _read_conditions(self, node: Node, depth: int) -> list[Condition]:
        self.builder.check_depth(node, depth)
        if isinstance(node, str) and node.type == "FLAT_TESTS":
            offset = get_offset(node)
            return [self._read_flat_test(match, offset) for match in FLAT_TEST.finditer(node)]
        if is_tree(node, "conjunction"):
            return [*self._read_conditions(child, depth + 1) for child in node.children]
        if node == "true":
            return []
        negated, inner = False, node
        while is_tree(inner, "negation"):
            negated, inner = not negated, inner.children[1]
        if test_fields := _parse_test_node(inner):
            name, op, values, has_inner_negation = test_fields
            return [self._read_test(name, op, values, negated != has_inner_negation)]
        literal = self.builder.read_literal(node, depth)
        self._reject_nested_tests(node)
        return [literal]

    def _read_flat_test(self, match: re.Match[str], offset: int) -> Test:
        if test := self.interned_tests.get(match[0]):
            return test
        negated, name, op, values = match.groups()
        name_token = make_token(name, offset + match.start(2))
        test = self._read_test(
            name_token, op, tokenize_flat_terms(values, offset + match.start(4)), bool(negated)
        )
        if self.interns_tests:
            self.interned_tests[match[0]] = test
        return test

    def _reject_nested_tests(self, node: Node) -> None:
        """Raise LanguageError for an attribute test in a goal, where it would parse as a symbol."""
        if _parse_test_node(node):
            fix = "write one rule for each alternative, use `in {a, b}`, or bind it: age(this, A)"
            cause = "an attribute cannot be tested under `or`, an aggregate or `not (... and ...)`"
            raise self.builder.make_error(node, cause, fix)
        if not isinstance(node, str) and node.data in ("negation", "conjunction", "disjunction"):
            operands = node.children[1:] if node.data == "negation" else node.children
            for child in operands:
                self._reject_nested_tests(child)
        if sides := split_comparison(node):
            for side in sides[0], sides[2]:
                self._reject_attribute_operand(side, is_numeric=get_node_type(sides[0]) == "NUMBER")

    def _reject_attribute_operand(self, node: Node, is_numeric: bool) -> None:
        if is_tree(node, "aggregate"):
            self._reject_nested_tests(node.children[2])
        elif is_tree(node, "binary_operation"):
            for operand in node.children[::2]:
                self._reject_attribute_operand(operand, is_numeric)
        elif get_node_type(node) == "IDENTIFIER" and (
            node in self.attributes or (is_numeric and is_symbol(node))
        ):
            cause = f"attribute {node} must stand alone on the left of its test"
            raise self.builder.make_error(
                node, cause, f"swap the sides, or bind it: {node}(this, V)"
            )

    def _read_test(self, name_node: Node, op: str, nodes: Sequence[Node], negated: bool) -> Test:
        name = self.builder.read_symbol(name_node)
        attribute = self.attributes.get(name)
        if not attribute:
            self._check_undeclared_attribute(name, name_node)
        if attribute and attribute.kind == CATEGORY and op in ORDER_OPERATORS:
            return self._read_comparison(attribute, name_node, op, nodes[0], negated)
        if op == "in" and not nodes:
            raise self.builder.make_error(name_node, "this set is empty", "list at least one value")
        values = tuple([self._read_test_value(name, attribute, op, node) for node in nodes])
        if op == "=" and not nodes:
            values = (self._resolve_boolean_value(attribute, name_node),)
        span = None if self.interns_tests else self.builder.get_span(name_node)
        return Test(name, op, values, negated, span)

    def _read_comparison(
        self, attribute: Attribute, name_node: Node, op: str, node: Node, negated: bool
    ) -> Test:
        builder, name, levels = self.builder, attribute.name, attribute.levels
        if not levels:
            fix = "use =, != or `in {a, b}`, or declare it as a number or as `category {a < b}`"
            raise builder.make_error(name_node, f"{name} is a category, so it has no order", fix)
        level = format_category(self._read_test_value(name, attribute, op, node))
        if level not in levels:
            fix = f"choose from {', '.join(map(format_symbol, levels[:MAX_LEVELS_SHOWN]))}"
            raise builder.make_error(node, f"{node} is not a level of {name}", fix)
        test = build_comparison(attribute, op, level, negated)
        if not test.values:
            cause = f"no level of {name} is {'below' if op == '<' else 'above'} {node}"
            raise builder.make_error(node, cause, f"use {op}=, or remove the test")
        return test if self.interns_tests else replace(test, span=builder.get_span(name_node))

    def _check_undeclared_attribute(self, name: str, node: Node) -> None:
        is_known = name in self.undeclared_names or name in self.builder.aggregate_names
        if not is_known and (fix := suggest_name(name, self.attributes)):
            fix += f" If not, declare it: attribute {format_symbol(name)}: category."
            raise self.builder.make_error(node, f"attribute {name} is not declared", fix)
        self.undeclared_names.add(name)

    def _resolve_boolean_value(self, attribute: Attribute | None, node: Node) -> str:
        """Return "true", the value that a bare name tests for, if `attribute` allows it."""
        if attribute and (attribute.is_ordered or "true" not in (attribute.categories or ["true"])):
            example = format_symbol(attribute.categories[0]) if attribute.categories else "VALUE"
            cause = f"`{node}` alone means `{node} = true`, which is not one of its values"
            raise self.builder.make_error(node, cause, f"compare it: {node} = {example}")
        return "true"

    def _read_test_value(
        self, name: str, attribute: Attribute | None, op: str, node: Node
    ) -> Constant:
        builder = self.builder
        attribute_type = attribute.kind if attribute else ""
        if get_node_type(node) == "IDENTIFIER" and is_variable(str(node)):
            fix = f"write '{node}' for a symbol; for a variable, {name}(this, V) and V {op} {node}"
            raise builder.make_error(node, f"{node} is read as a variable, not as a value", fix)
        if attribute_type == DATE or (
            not attribute_type and op in ORDER_OPERATORS and get_node_type(node) != "NUMBER"
        ):
            return self._read_date(name, node, is_declared=bool(attribute_type))
        value = (
            builder.read_constant(node)
            if attribute_type == NUMBER
            else read_value(builder, node, bool(attribute_type))
        )
        if attribute_type == NUMBER and (isinstance(value, str) or _is_float_overflow(value)):
            fix = "write `is missing`" if value == "missing" else "compare it with a plain number"
            raise builder.make_error(node, f"{name} is a number, and {node} is not", fix)
        if attribute_type == CATEGORY:
            self._check_category_spelling(name, format_category(value), node)
        return value

    def _check_category_spelling(self, name: str, text: str, node: Node) -> None:
        """Raise LanguageError if `text` is not a listed category but closely matches one."""
        if text in self.categories_by_attribute[name]:
            return
        categories = {value.casefold(): value for value in self.attributes[name].categories}
        matches = get_close_matches(text.casefold(), categories, 1, MISSPELLING_SIMILARITY)
        if matches:
            suggestion = format_symbol(categories[matches[0]])
            fix = f"did you mean {suggestion}? If not, add it to the list"
            raise self.builder.make_error(node, f"{node} is not a category of {name}", fix)

    def _read_date(self, name: str, node: Node, is_declared: bool) -> Constant:
        date = Attribute(name, DATE)
        try:
            return date.decode(date.encode(self.builder.read_symbol(node)))
        except ValueError, TypeError, OverflowError:
            expected = "a date" if is_declared else "a number or a date"
            fix = "write a date in quotes, with no time zone: '2024-03-31' or '2024-03-31 09:30'"
            raise self.builder.make_error(
                node, f"{name} must be compared with {expected}", fix
            ) from None


def _parse_test_node(node: Node) -> tuple[Node, str, Sequence[Node], bool] | None:
    """Return (attribute, operator, values, has inner `not`), or None if `node` is not a test."""
    subject = node if isinstance(node, str) else node.children[0]
    if not is_symbol(subject) or subject == THIS:
        return None
    if subject is node:
        return node, "=", (), False
    if is_tree(node, "membership"):
        return subject, "in", node.children[2].children, "not" in node.children[1]
    if is_tree(node, "missing_test"):
        return subject, "missing", (), "not" in node.children[1]
    if sides := split_comparison(node):
        return subject, CANONICAL_EQUALITY_OPERATORS.get(sides[1], sides[1]), [sides[2]], False
    return None


def _is_float_overflow(number: float) -> bool:
    return isinstance(number, int) and number.bit_length() > 1023
