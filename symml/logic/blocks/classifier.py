"""Read and print `classifier` blocks."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import count

lazy from lark import Token

from symml.errors import LanguageError, suggest_name
from symml.logic.blocks.conditions import ConditionReader
from symml.logic.blocks.observation import read_value
from symml.logic.blocks.statement_type import StatementType
from symml.logic.classifiers import (
    OTHERWISE,
    THIS,
    ClassifierBlock,
    Evidence,
    Rule,
    Test,
)
from symml.logic.clauses import Atom, Clause, Comments, Compare, Literal, Predicate
from symml.logic.ordinals import drop_stale_comparison
from symml.logic.safety import iter_variable_occurrences
from symml.logic.schema import (
    BOOLEAN,
    CATEGORY,
    DATE,
    NUMBER,
    Attribute,
    format_category,
    normalize_number,
)
from symml.logic.scorecards import ScoreBand
from symml.logic.syntax.ast_builder import (
    AstBuilder,
    Node,
    SyntaxTree,
    get_node_type,
    list_conjuncts,
)
from symml.logic.syntax.line_wrapping import INDENT, WrappableLine, format_block, layout_statement
from symml.logic.syntax.literals import (
    format_constant,
    format_symbol,
    parse_number,
    quote,
)
from symml.logic.syntax.term_printer import AND, format_condition
from symml.logic.terms import Constant, Var
lazy from symml.logic.syntax.compound_tokens import make_token

FLAT_COUNT = re.compile(r"('[^']*'|\w+): ([0-9.]+)")
# In a larger block, equal tests are one shared object, and so have no span.
MAX_RULES_WITHOUT_INTERNING = 500
MAX_COUNT = 1e300


def read_classifier(builder: AstBuilder, node: SyntaxTree, comments: Comments) -> ClassifierBlock:
    """Read a `classifier` statement. Errors in its items are appended to `builder.errors`."""
    name = node.children[1]
    items, item_comments, comments = builder.split_block(node, comments)
    classifier_reader = ClassifierReader(
        builder, interns_tests=len(items) > MAX_RULES_WITHOUT_INTERNING
    )
    is_valid = classifier_reader.add_items(items, item_comments)
    if is_valid and OTHERWISE not in classifier_reader.rule_names:
        fix = "end it with `otherwise CLASS.`, which decides when no rule holds"
        raise builder.make_error(name, f"classifier {name} has no `otherwise`", fix)
    return ClassifierBlock(
        builder.read_symbol(name),
        tuple(classifier_reader.attributes.values()),
        classifier_reader.assign_rule_names("r"),
        classifier_reader.target,
        classifier_reader.evidence,
        span=builder.get_span(name),
        comments=comments,
    )


class ClassifierReader(ConditionReader):
    """Accumulates the declarations and rules of one classifier block."""

    reserved_rule_name = OTHERWISE

    def __init__(self, builder: AstBuilder, interns_tests: bool) -> None:
        super().__init__(builder, interns_tests)
        self.target: Attribute | None = None
        self.evidence: Evidence | None = None
        self.rules: list[Rule] = []
        self.rule_names: set[str] = set()
        self.label_cache: dict[str, Constant] = {}

    def add_items(self, items: Sequence[SyntaxTree], item_comments: Sequence[Comments]) -> bool:
        """Read `items`, declarations first, and return whether none of them had an error."""
        builder = self.builder
        previous_error_count = len(builder.errors)
        for i in sorted(range(len(items)), key=lambda i: get_node_type(items[i]) != "attribute"):
            with builder.enter_statement():
                self.add_item(items[i], item_comments[i])
        builder.category_names.update(
            attribute.name for attribute in self.attributes.values() if attribute.kind == CATEGORY
        )
        has_syntax_error = "ERROR" in map(get_node_type, items)
        return len(builder.errors) == previous_error_count and not has_syntax_error

    def add_item(self, item: SyntaxTree, comments: Comments) -> None:
        if get_node_type(item) == "attribute":
            self._declare_attribute(item, comments)
        elif get_node_type(item) in ("rule", "otherwise"):
            self.rules.append(self._read_rule(item, comments))
        elif get_node_type(item) == "evidence":
            if self.evidence:
                raise self.builder.make_error(item, "the evidence is stated twice", "remove one")
            source, checksum = map(self.builder.read_symbol, item.children[1:3])
            self.evidence = Evidence(
                source, checksum, self.builder.attach_inner_comments(comments, item)
            )

    def assign_rule_names(self, prefix: str) -> tuple[Rule, ...]:
        """Return the rules, naming each unnamed one by its position or the next unused number."""
        rules, number = [], 0
        for position, rule in enumerate(self.rules, 1):
            if not rule.name:
                number = next(
                    candidate
                    for candidate in count(max(position, number + 1))
                    if f"{prefix}{candidate}" not in self.rule_names
                )
            rules.append(rule if rule.name else replace(rule, name=f"{prefix}{number}"))
        return tuple(rules)

    def _declare_attribute(self, item: SyntaxTree, comments: Comments) -> None:
        builder = self.builder
        keyword, name_node, label, attribute_type, category_list, unit_node, _ = item.children
        name = builder.read_symbol(name_node)
        is_target = keyword == "predicts"
        allowed_types = (NUMBER, CATEGORY, DATE, BOOLEAN) if is_target else (NUMBER, CATEGORY, DATE)
        if attribute_type not in allowed_types:
            fix = (
                suggest_name(attribute_type, allowed_types)
                or f"use one of {', '.join(allowed_types)}"
            )
            raise builder.make_error(
                attribute_type, f"{attribute_type} is not a kind of attribute", fix
            )
        is_duplicate = self.target is not None if is_target else name in self.attributes
        if is_duplicate:
            description = "`predicts`" if is_target else f"attribute {name}"
            raise builder.make_error(name_node, f"{description} is declared twice", "remove one")
        values, level_count = self._split_category_list(category_list)
        is_flag = attribute_type == NUMBER and values == ["0", "1"]
        values = [] if is_flag else values
        attribute = Attribute(
            name,
            str(attribute_type),
            self._read_categories(attribute_type, values, level_count),
            "" if label is None else builder.read_symbol(label),
            builder.attach_inner_comments(comments, item, values),
            self._read_unit(attribute_type, unit_node),
            level_count,
            is_flag=is_flag,
        )
        if is_target:
            self.target = attribute
        else:
            self.attributes[name] = attribute
            self.categories_by_attribute[name] = frozenset(attribute.categories)

    def _read_categories(
        self, attribute_type: str, tokens: Sequence[Token], level_count: int
    ) -> tuple[str, ...]:
        """Return the distinct texts of `tokens`, of which the first `level_count` are ordered."""
        builder = self.builder
        if tokens and attribute_type in (NUMBER, DATE):
            cause = f"a {attribute_type} lists no values"
            raise builder.make_error(tokens[0], cause, "declare it as a category")
        texts = [
            str(token) if get_node_type(token) == "NUMBER" else builder.read_symbol(token)
            for token in tokens
        ]
        if len(set(texts[:level_count])) < level_count:
            token = next(token for i, token in enumerate(tokens) if texts[i] in texts[:i])
            raise builder.make_error(token, f"the level {token} is listed twice", "remove one")
        return tuple(dict.fromkeys(texts))

    def _read_unit(self, attribute_type: str, node: SyntaxTree | None) -> str:
        if node and attribute_type != NUMBER:
            cause = f"a {attribute_type} has no unit"
            raise self.builder.make_error(node, cause, "declare it as a number")
        return self.builder.read_symbol(node.children[0]) if node else ""

    def _split_category_list(self, category_list: SyntaxTree | None) -> tuple[list[Token], int]:
        """Return the listed categories, and the number of them that `<` joins."""
        if not category_list or get_node_type(category_list) == "categories":
            return category_list.children[0].children if category_list else [], 0
        operators = [
            token for token in category_list.children if get_node_type(token) == "ORDER_OP"
        ]
        if invalid_operators := [token for token in operators if token != "<"]:
            fix = "list the levels from the lowest: {low < medium < high}"
            raise self.builder.make_error(
                invalid_operators[0], f"levels are joined by <, not by {invalid_operators[0]}", fix
            )
        values = [
            token for token in category_list.children[:-1] if get_node_type(token) != "ORDER_OP"
        ]
        return values, len(operators) + 1

    def _read_rule(self, item: SyntaxTree, comments: Comments) -> Rule:
        builder = self.builder
        *leading_nodes, label, counts, _ = item.children
        if OTHERWISE in self.rule_names:
            raise builder.make_error(
                item, "no rule can follow `otherwise`", "move it up, or remove it"
            )
        name = OTHERWISE
        condition_nodes: list[Node] = []
        if get_node_type(item) == "rule":
            name = self._register_rule_name(leading_nodes[0], item)
            condition_nodes = list(list_conjuncts(leading_nodes[2]))
        else:
            self.rule_names.add(name)
        span = builder.get_span(item)
        body = tuple(
            *self._read_conditions(condition_node, 0) for condition_node in condition_nodes
        )
        comments = builder.attach_inner_comments(comments, item, condition_nodes)
        return Rule(name, body, self._read_label(label), self._read_counts(counts), span, comments)

    def _register_rule_name(self, node: Node | None, item: SyntaxTree) -> str:
        """Return the name of the rule `item`, or "" if `node` is None."""
        name = "" if node is None else format_category(self.builder.read_constant(node))
        if name in self.rule_names or name == self.reserved_rule_name:
            fix = "rename the rule, or remove its name"
            raise self.builder.make_error(item, f"the rule name {name} is taken", fix)
        if name:
            self.rule_names.add(name)
        return name

    def _read_label(self, node: Node) -> Constant:
        text = str(node)
        label = self.label_cache.get(text)
        if label is None:
            label = self.builder.read_constant(node)
            attribute_type = self.target.kind if self.target else ""
            if not isinstance(label, str) and format_constant(label) != text:
                label = read_value(self.builder, node, attribute_type == CATEGORY)
            self.label_cache[text] = label
        return label

    def _read_flat_label(self, text: str) -> Constant:
        if text in self.label_cache:
            return self.label_cache[text]
        return self._read_label(make_token(text, 0))

    def _read_counts(self, node: SyntaxTree | None) -> tuple[tuple[Constant, float], ...]:
        if node and get_node_type(node.children[0]) == "FLAT_COUNTS":
            pairs = FLAT_COUNT.findall(node.children[0])
            return tuple(
                [
                    (self._read_flat_label(label), normalize_number(parse_number(count_text)))
                    for label, count_text in pairs
                ]
            )
        tokens = node.children[1:] if node else []
        counts = []
        for label, token in zip(tokens[::2], tokens[1::2], strict=True):
            weight = self.builder.read_constant(token)
            if isinstance(weight, str) or not 0 <= weight < MAX_COUNT:
                raise self.builder.make_error(
                    token,
                    "a count is a finite number, zero or more",
                    "correct it, or remove the counts",
                )
            counts.append((self._read_label(label), normalize_number(weight)))
        return tuple(counts)


def format_classifier(block: ClassifierBlock) -> list[str]:
    """Return the source lines of `block`."""
    lines = [*format_declarations(block), *format_rules(block, build_rule_line)]
    if evidence := block.evidence:
        lines += layout_statement(build_evidence_line(evidence), evidence.comments, INDENT)
    return format_block(f"classifier {format_symbol(block.name)}", lines, block.comments)


def format_declarations(block: ClassifierBlock) -> Iterator[str]:
    """Yield the source lines of the target and the attributes of `block`."""
    if target := block.target:
        yield from layout_statement(
            build_attribute_line(target, "predicts"), target.comments, INDENT
        )
    for attribute in block.attributes:
        yield from layout_statement(build_attribute_line(attribute), attribute.comments, INDENT)


def format_rules(block: ClassifierBlock, build_line: Callable[..., WrappableLine]) -> Iterator[str]:
    """Yield the source lines of the rules of `block`. `build_line` takes one rule."""
    attributes = {attribute.name: attribute for attribute in block.attributes}
    for rule in block.rules:
        if any(isinstance(condition, Test) and condition.comparison for condition in rule.body):
            body = tuple(drop_stale_comparison(condition, attributes) for condition in rule.body)
            rule = replace(rule, body=body)
        yield from layout_statement(build_line(rule), rule.comments, INDENT)


def build_attribute_line(attribute: Attribute, keyword: str = "attribute") -> WrappableLine:
    label = f" {quote(attribute.label)}" if attribute.label else ""
    prefix = f"{keyword} {format_symbol(attribute.name)}{label}: {attribute.kind}"
    if attribute.kind == NUMBER and attribute.is_flag:
        prefix += " {0, 1}"
    if attribute.kind == NUMBER and attribute.unit:
        return WrappableLine(f"{prefix} in {quote(attribute.unit)}.")
    if not attribute.categories:
        return WrappableLine(f"{prefix}.")
    texts = [*map(format_symbol, attribute.categories)]
    level_count = attribute.level_count
    if level_count < 2:
        return WrappableLine(f"{prefix} {{", texts, ", ", "}.")
    suffix = "".join(f", {text}" for text in texts[level_count:]) + "}."
    return WrappableLine(f"{prefix} {{", texts[:level_count], " < ", suffix)


def format_counts_suffix(rule: Rule | ScoreBand) -> str:
    """Return the counts of `rule` in brackets after a space, or "" if it has none."""
    counts = ", ".join(
        f"{format_constant(label)}: {normalize_number(weight)}" for label, weight in rule.counts
    )
    return f" [{counts}]" if counts else ""


def build_rule_line(rule: Rule) -> WrappableLine:
    outcome = f"{format_constant(rule.label)}{format_counts_suffix(rule)}."
    if rule.name == OTHERWISE:
        return WrappableLine(f"otherwise {outcome}")
    name = f"{format_symbol(rule.name)}: " if rule.name else ""
    conditions = [format_condition(condition, AND) for condition in rule.body] or ["true"]
    return WrappableLine(f"{name}if ", conditions, AND, f" then {outcome}")


def build_evidence_line(evidence: Evidence) -> WrappableLine:
    source, checksum = format_symbol(evidence.source), quote(evidence.checksum)
    return WrappableLine(f"evidence from {source} checksum {checksum}.")


def _iter_block_clauses(block: ClassifierBlock) -> Iterator[Clause]:
    """Yield a clause with each rule's calls, for static checks. Each attribute occurs only once."""
    head = Atom(block.name, (THIS, THIS))
    tested_attributes: set[str] = set()
    for rule in block.rules:
        body: list[Literal] = []
        for condition in rule.body:
            if not isinstance(condition, Test):
                body.append(condition)
            elif condition.attribute not in tested_attributes:
                tested_attributes.add(condition.attribute)
                body.append(Atom(condition.attribute, head.args, condition.span or rule.span))
        if body:
            yield Clause(head, tuple(body), rule.span)


def _iter_defined_predicates(block: ClassifierBlock) -> Iterator[Predicate]:
    yield block.name, 2
    yield from ((attribute.name, 2) for attribute in block.attributes)
    for rule in block.rules:
        yield from (
            (condition.attribute, 2) for condition in rule.body if isinstance(condition, Test)
        )


def _find_singleton_bindings(block: ClassifierBlock) -> Iterator[LanguageError]:
    """Yield an error for each condition like `Outlook = sunny`, which binds and always holds."""
    for rule in block.rules:
        literals = [condition for condition in rule.body if not isinstance(condition, Test)]
        for literal in literals:
            match literal:
                case Compare(op="=" | "is", left=Var(is_anonymous=False, name=name) as variable):
                    if list(iter_variable_occurrences(*literals)).count(variable) == 1:
                        cause = f"{name} is read as a variable, so this condition tests nothing"
                        fix = f"write the attribute as {name.lower()}"
                        yield LanguageError(cause, literal.span, fix)


CLASSIFIER: StatementType[ClassifierBlock] = StatementType(
    statement_class=ClassifierBlock,
    readers={"classifier": read_classifier},
    printer=format_classifier,
    item_printers={
        Attribute: build_attribute_line,
        Rule: build_rule_line,
        Evidence: build_evidence_line,
    },
    examples={"CLASSIFIER": "classifier play { if windy then no. otherwise yes. }"},
    item_examples={
        "IF": "r1: if outlook = sunny and humidity > 75 then no.",
        "OTHERWISE": "otherwise yes.",
        "ATTRIBUTE": 'attribute humidity "Humidity (%)": number.',
        "PREDICTS": "predicts play: category.",
        "EVIDENCE": 'evidence from training checksum "5d41402a".',
    },
    list_defined=_iter_defined_predicates,
    to_clauses=_iter_block_clauses,
    check=_find_singleton_bindings,
)
