"""Translation of unfolded rule bodies to loops and conditions, shared by SQL and Python."""

import re
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field
from itertools import accumulate, product
from typing import TypeGuard

from symml.errors import ModelError, Span
from symml.logic.aggregates import SELECTING
from symml.logic.classifiers import THIS, Condition, Test
from symml.logic.clauses import (
    Aggregate,
    Atom,
    Compare,
    Literal,
    Not,
    Or,
    Predicate,
)
from symml.logic.conditionals import GoalContext
from symml.logic.control import expand_body
from symml.logic.operators import CONSTANTS, Formatter, Operator, find_operator
from symml.logic.safety import CALL, compute_scope, schedule_literals
from symml.logic.schema import Attribute, format_category
from symml.logic.scorecards import ScorecardBlock, ScoreRule, Slope, Threshold
from symml.logic.terms import Constant, Struct, Term, Var, iter_variables
from symml.review.definitions import ProgramIndex
from symml.review.exports.group_guards import add_group_guards
from symml.review.exports.unfolding import COLUMN_TEST, EXISTS, SUBJECT, Conjunction, RuleUnfolder
from symml.review.exports.value_types import (
    ATTRIBUTE_TYPES,
    DATE_FORMULAS,
    LEFT,
    RIGHT,
    ValueType,
    infer_value_type,
)

SCORE = Var("Score")
SLOPE_VALUE = Var("Value")
MAX_EXPRESSION_LENGTH = 1_000_000
MAX_EXPRESSION_DEPTH = 180
CANONICAL_COMPARISONS = {"==": "=", "\\==": "!=", "=:=": "=", "=\\=": "!=", "is": "="}


@dataclass
class CodeBranch:
    """One disjunct of a body: its scans and conditions in order, and each variable's expression."""

    values: dict[Var, str]
    steps: list[tuple[str, str]] = field(default_factory=list)  # (relation, alias) or ("", test)

    def add_condition(self, condition: str) -> None:
        self.steps.append(("", condition))


class CodeGenerator(RuleUnfolder):
    """Traverses rule bodies. A subclass formats each construct in its language."""

    def __init__(
        self, definitions: ProgramIndex, schema: Sequence[Attribute], key_expression: str
    ) -> None:
        super().__init__(definitions, schema)
        self.key_expression = key_expression
        self.value_types: dict[str, ValueType | None] = {}  # by the text of an expression
        self.column_types: dict[Predicate, list[ValueType | None]] = {}

    def format_rule_condition(self, body: Sequence[Condition]) -> str:
        """Return a Boolean expression that is true if `body` holds for the row."""
        literals = expand_body(
            self.lower_conditions(body),
            GoalContext(preceding={SUBJECT}),
            self.definitions.is_builtin,
        )
        conjunctions = self.unfold_body(literals)
        branches = self.build_branches(conjunctions, {SUBJECT: self.key_expression})
        return self.format_disjunction(branches)

    @abstractmethod
    def format_test(self, test: Test) -> str: ...

    @abstractmethod
    def format_cell(self, attribute: Attribute) -> str:
        """Return the expression for the non-missing value of the column `attribute`."""

    @abstractmethod
    def format_constant(self, value: Constant) -> str: ...

    @abstractmethod
    def format_comparison(self, op: str, left: str, right: str) -> str: ...

    @abstractmethod
    def get_formatter(self, operator: Operator) -> Formatter | None:
        """Return the form of `operator` in the target language, or None if it has none."""

    @abstractmethod
    def format_first_match(self, conditions: Sequence[str], values: Sequence[str]) -> str:
        """Return an expression for the value of the first true condition, or for `values[-1]`."""

    @abstractmethod
    def format_choice(self, condition: str, value: str, alternative: str) -> str:
        """Return an operand that is `value` if `condition` holds, and otherwise `alternative`."""

    @abstractmethod
    def add_scan(self, atom: Atom, branch: CodeBranch) -> list[str]:
        """Add a loop over the relation of `atom` to `branch`; return its argument expressions."""

    @abstractmethod
    def format_disjunction(self, branches: Sequence[CodeBranch]) -> str: ...

    @abstractmethod
    def format_negation(self, condition: str) -> str: ...

    @abstractmethod
    def format_aggregate(
        self, function: str, rows: list[tuple[list[str], CodeBranch]], outer: CodeBranch
    ) -> str:
        """Return an aggregate over distinct `rows`. If it can be undefined, guard `outer`."""

    @abstractmethod
    def format_rule_points(self, rule: ScoreRule) -> str:
        """Return an expression for the whole points that `rule` adds to the row."""

    @abstractmethod
    def format_seconds(self, date: str) -> str:
        """Return an expression for the whole seconds since 1970 of the expression `date`."""

    def add_function_call(self, atom: Atom, branch: CodeBranch) -> None:
        """Add `atom`, a call to one of `FUNCTIONS` that has its inputs, to `branch`."""
        raise self.build_unsupported_error(f"{atom.name}/{len(atom.args)}", atom.span)

    def format_formula(self, term: Term, values: Mapping[Var, str]) -> str:
        """Return the arithmetic expression `term`, given the expression of each variable."""
        return self.format_term(term, CodeBranch(dict(values)), is_numeric=True)

    def format_slope_value(self, slope: Slope) -> str:
        """Return the number that `slope` reads, for a row on which it is not missing."""
        if slope.attribute in self.columns:
            value = self.format_cell(self.columns[slope.attribute])
        else:
            lookup = Atom(slope.attribute, (THIS, SLOPE_VALUE))
            body = self.lower_conditions([Aggregate(Var("Max"), "max", (SLOPE_VALUE,), (lookup,))])
            [branch] = self.build_branches(self.unfold_body(body), {SUBJECT: self.key_expression})
            value = list(branch.values.values())[-1]
        return self.format_seconds(value) if slope.is_date else value

    def _format_scorecard_call(self, block: ScorecardBlock) -> str:
        """Return an expression for the prediction of `block`."""
        score = " + ".join(f"({self.format_rule_points(rule)})" for rule in block.rules)
        if not isinstance(outcome := block.outcome, Threshold):
            return self.format_formula(outcome.build_formula(SCORE), {SCORE: f"({score})"})
        labels = [*map(self.format_constant, (outcome.positive_label, outcome.negative_label))]
        return self.format_first_match([f"{score} >= {outcome.score}"], labels)

    def build_branches(
        self,
        bodies: Iterable[Conjunction],
        values: dict[Var, str],
        head_variables: Set[Var] = frozenset(),
    ) -> list[CodeBranch]:
        branches = []
        for body in bodies:
            order, blocked, bound = schedule_literals(body, values, head_variables)
            if blocked:
                scope = compute_scope(*body).union(head_variables, values)
                grouped_bodies = add_group_guards(
                    body, blocked, bound, scope, next(self.name_counter)
                )
                if not grouped_bodies:
                    raise self._build_unbound_error(blocked[0])
                branches += self.build_branches(grouped_bodies, values, head_variables)
                continue
            branches.append(CodeBranch(dict(values)))
            for literal in order:
                self._add_literal(literal, branches[-1])
        return branches

    def _build_unbound_error(self, literal: Literal) -> ModelError:
        text = literal.left if isinstance(literal, Compare) and literal.op == CALL else literal
        return self.build_unsupported_error(
            f"`{text}`, whose variables have no values", literal.span
        )

    def _add_literal(self, literal: Literal, branch: CodeBranch) -> None:
        if isinstance(literal, Atom):
            self._add_atom(literal, branch)
        elif isinstance(literal, Compare) and literal.op == CALL:
            call = literal.left
            assert isinstance(call, Struct)
            self.add_function_call(Atom(call.name, call.args, literal.span), branch)
        elif isinstance(literal, Compare):
            self._add_comparison(literal, branch)
        elif not isinstance(literal, Or) and isinstance(cases := literal.body[0], Or):
            terms = literal.terms if isinstance(literal, Aggregate) else ()
            inner_branches = self.build_branches(
                cases.branches, branch.values, {*iter_variables(*terms)}
            )
            if isinstance(literal, Not):
                branch.add_condition(self.format_negation(self.format_disjunction(inner_branches)))
            elif literal.function == EXISTS:
                branch.add_condition(self.format_disjunction(inner_branches))
            else:
                rows = [
                    ([self.format_term(term, inner_branch) for term in literal.terms], inner_branch)
                    for inner_branch in inner_branches
                ]
                value = self.format_aggregate(literal.function, rows, branch)
                column_types = self.infer_column_types([row for row, _ in rows], literal.span)
                result_index = 1 if literal.function in SELECTING else 0
                is_numeric = literal.function in ("count", "sum", "mean") or not rows
                self.value_types[value] = (
                    ValueType.NUMBER if is_numeric else column_types[result_index]
                )
                self.match_term(literal.result, value, branch)

    def infer_column_types(
        self, rows: Sequence[Sequence[str]], span: Span | None
    ) -> list[ValueType | None]:
        """Return the type of each column of a relation, or None where its `rows` disagree."""
        columns = [set(map(self.value_types.get, column)) for column in zip(*rows, strict=True)]
        mixed_types = {ValueType.DATE, ValueType.NUMBER}  # such as a recursion that adds days
        if any(ValueType.SECONDS in column or mixed_types <= column for column in columns):
            raise self.build_unsupported_error("a relation or an aggregate of computed dates", span)
        return [column.pop() if len(column) == 1 else None for column in columns]

    def _add_atom(self, atom: Atom, branch: CodeBranch) -> None:
        if atom.name == COLUMN_TEST:
            branch.add_condition(self.format_test(self.tests[int(str(atom.args[0]))]))
        else:
            for term, value in zip(atom.args, self._format_arguments(atom, branch), strict=True):
                self.match_term(term, value, branch)

    def _format_arguments(self, atom: Atom, branch: CodeBranch) -> Sequence[str]:
        """Return the argument expressions of a call to a column, a classifier or a relation."""
        if len(atom.args) == 2 and atom.name in self.columns:
            branch.add_condition(self.format_test(Test(atom.name, "missing", negated=True)))
            cell = self.format_cell(self.columns[atom.name])
            self.value_types[cell] = ATTRIBUTE_TYPES.get(self.columns[atom.name].kind)
            return self.key_expression, cell
        if not self._is_classifier_call(atom):
            values = self.add_scan(atom, branch)
            self.value_types.update(
                zip(values, self._load_column_types(atom.predicate), strict=False)
            )
            return values
        if not self.key_expression:
            raise self.build_unsupported_error(
                f"the classifier {atom.name} inside a theory", atom.span
            )
        if isinstance(block := self.definitions.blocks[atom.name], ScorecardBlock):
            return self.key_expression, self._format_scorecard_call(block)
        rules = block.rules
        labels = [self.format_constant(rule.label) for rule in rules]
        return self.key_expression, self.format_first_match(
            [self.format_rule_condition(rule.body) for rule in rules[:-1]], labels
        )

    def _load_column_types(self, predicate: Predicate) -> list[ValueType | None]:
        if predicate not in self.column_types:
            rows = (fact.args for fact in self.definitions.facts.get(predicate, ()))
            self.column_types[predicate] = list(map(infer_value_type, zip(*rows, strict=True)))
        return self.column_types[predicate]

    def _compare_values(self, op: str, left: str, right: str) -> str:
        if ValueType.SECONDS in map(self.value_types.get, (left, right)):
            left, right = map(self._to_seconds, (left, right))
        return self.format_comparison(op, left, right)

    def _to_seconds(self, date: str) -> str:
        value_type = self.value_types.get(date)
        if value_type is ValueType.NUMBER:
            raise self.build_unsupported_error("a comparison of a date with a number")
        return date if value_type is ValueType.SECONDS else self.format_seconds(date)

    def _add_comparison(self, test: Compare, branch: CodeBranch) -> None:
        left, right = test.left, test.right
        is_numeric = test.op not in ("=", "!=", "==", "\\==")
        if test.op == "=" and isinstance(right, Var) and right not in branch.values:
            left, right = right, left
        value = self.format_term(right, branch, is_numeric)
        op = CANONICAL_COMPARISONS.get(test.op, test.op)
        if test.op in ("=", "is"):
            self.match_term(left, value, branch)
        else:
            branch.add_condition(
                self._compare_values(op, self.format_term(left, branch, is_numeric), value)
            )

    def match_term(self, term: Term, value: str, branch: CodeBranch) -> None:
        """Bind `term` to `value` if it is a free variable, and otherwise add an equality test."""
        if isinstance(term, Var) and term not in branch.values:
            branch.values[term] = value
        elif (current_value := self.format_term(term, branch)) != value:
            branch.add_condition(self._compare_values("=", value, current_value))

    def format_term(self, term: Term, branch: CodeBranch, is_numeric: bool = False) -> str:
        if isinstance(term, Var):
            return branch.values[term]
        if not isinstance(term, Struct):
            is_named_number = is_numeric and isinstance(term, str) and term in CONSTANTS
            constant = CONSTANTS[str(term)] if is_named_number else term
            self.value_types[text := self.format_constant(constant)] = infer_value_type([constant])
            return text
        if not is_numeric:
            raise self.build_unsupported_error(f"the term {term}")
        text = self._format_expression(term, branch)
        if len(text) > MAX_EXPRESSION_LENGTH or _measure_bracket_depth(text) > MAX_EXPRESSION_DEPTH:
            raise self._build_size_error("too long or deep a formula")
        return text

    def _format_expression(self, term: Struct, branch: CodeBranch) -> str:
        """Return an arithmetic expression, flattening +, -, min and max: parsers limit nesting."""
        operator = find_operator(term)
        if operator is None or (formatter := self.get_formatter(operator)) is None:
            raise self.build_unsupported_error(f"the term {term}")
        operands = _flatten_operands(term) if operator.is_variadic else term.args
        operand_texts = [self.format_term(operand, branch, True) for operand in operands]
        if {ValueType.DATE, ValueType.SECONDS} & set(map(self.value_types.get, operand_texts)):
            return self._format_date_expression(term, branch)
        if _is_binary_call(term, "+", "-") and _is_binary_call(term.args[0], "+", "-", "*"):
            operand_texts[0] = operand_texts[0][1:-1]
        self.value_types[text := formatter(*operand_texts)] = ValueType.NUMBER
        return text

    def _format_date_expression(self, term: Struct, branch: CodeBranch) -> str:
        """Return a function of dates. An operand of unknown type must have only one reading."""
        texts = [self.format_term(operand, branch, True) for operand in term.args]
        options = {ValueType.NUMBER: [False], None: [False, True]}
        signatures = product(
            [term.name], *(options.get(self.value_types.get(text), [True]) for text in texts)
        )
        matches = [signature for signature in signatures if signature in DATE_FORMULAS]
        if len(matches) != 1:
            raise self.build_unsupported_error(f"{term} on a date and a value of unknown type")
        formula, result_type = DATE_FORMULAS[matches[0]]
        values = {
            variable: f"({self._to_seconds(text)})" if is_date else text
            for variable, text, is_date in zip((LEFT, RIGHT), texts, matches[0][1:], strict=True)
        }
        self.value_types[text := self.format_formula(formula, values)] = result_type
        return text


def _measure_bracket_depth(text: str) -> int:
    steps = (1 if bracket == "(" else -1 for bracket in re.findall("[()]", text))
    return max(accumulate(steps, initial=0))


def _is_binary_call(term: Term, *operators: str) -> TypeGuard[Struct]:
    return isinstance(term, Struct) and term.name in operators and len(term.args) == 2


def _flatten_operands(term: Struct) -> Iterator[Term]:
    """Yield the operands of nested calls of one function: A, B and C for `max(max(A, B), C)`."""
    for arg in term.args:
        yield from _flatten_operands(arg) if _is_binary_call(arg, term.name) else [arg]


def normalize_test_values(test: Test, attribute: Attribute) -> list[Constant]:
    """Return the values of `test` in canonical form: numbers, exact text or ISO dates."""
    if attribute.is_ordered:
        return [attribute.decode(attribute.encode(value)) for value in test.values]
    return [format_category(value) for value in test.values]
