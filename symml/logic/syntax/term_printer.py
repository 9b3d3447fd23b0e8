"""Format terms, literals and tests as single lines of source text."""

from collections.abc import Iterable

from symml.logic.classifiers import Condition, Test
from symml.logic.clauses import FINDALL, Aggregate, Atom, Compare, Conditional, Not, Or, Predicate
from symml.logic.conditionals import split_conditional
from symml.logic.scorecards import ScoreRule, Slope, format_points
from symml.logic.syntax.literals import format_constant, format_symbol, is_variable
from symml.logic.terms import CONS, MISSING, NIL, Struct, Term, Var, split_list

DISJUNCTION, IMPLICATION, CONJUNCTION, COMPARISON, SUM, PRODUCT, FACTOR, PRIMARY = range(8)
CONTROL_PRECEDENCE = {";": DISJUNCTION, "->": IMPLICATION, ",": CONJUNCTION}
TERM_OPERATORS = ("=..", "=@=", "\\=@=", "@<", "@>", "@=<", "@>=")
INFIX_PRECEDENCE = {
    **dict.fromkeys(TERM_OPERATORS, COMPARISON),
    **dict.fromkeys(["=", "!=", "==", "\\==", "is"], COMPARISON),
    **dict.fromkeys(["<", "<=", ">", ">=", "=:=", "=\\="], COMPARISON),
    **dict.fromkeys(["+", "-"], SUM),
    **dict.fromkeys(["*", "/", "//", "mod", "rem", "div"], PRODUCT),
    **dict.fromkeys(["**", "^"], FACTOR),
}
PREFIX_OPERATORS = ("-", "+", "#")
AND = " and "

type Fragment = str | tuple[Term, int]
"""Formatted text, or a term with the minimum precedence that needs no parentheses."""


def format_term(term: Term, min_precedence: int = COMPARISON) -> str:
    """Return the source text of `term`. It is iterative, so the nesting depth is unlimited."""
    if not isinstance(term, Struct):
        return _format_variable(term) if isinstance(term, Var) else format_constant(term)
    output: list[str] = []
    stack: list[Fragment] = [(term, min_precedence)]
    while stack:
        fragment = stack.pop()
        if isinstance(fragment, str):
            output.append(fragment)
        elif isinstance(fragment[0], Struct):
            precedence, fragments = _expand_compound(fragment[0])
            stack.extend(
                reversed(fragments if precedence >= fragment[1] else ["(", *fragments, ")"])
            )
        else:
            output.append(format_term(fragment[0]))
    return "".join(output)


def _format_variable(variable: Var) -> str:
    name = "_" if variable.is_anonymous else variable.name.replace("#", "_")
    return name if name and is_variable(name) else f"_{name}"


def _expand_compound(term: Struct) -> tuple[int, list[Fragment]]:
    """Return the precedence of `term` and the fragments that it is printed as."""
    name, args = term.name, term.args
    if name == CONS and len(args) == 2:
        items, tail = split_list(term)
        tail_fragments: list[Fragment] = [] if tail == NIL else [" | ", (tail, COMPARISON)]
        return PRIMARY, ["[", *_join_arguments(items), *tail_fragments, "]"]
    if name in CONTROL_PRECEDENCE and len(args) == 2:
        precedence = CONTROL_PRECEDENCE[name]
        separator = ", " if name == "," else f" {name} "
        return precedence, [(args[0], precedence + 1), separator, (args[1], precedence)]
    if name in INFIX_PRECEDENCE and len(args) == 2:
        precedence = INFIX_PRECEDENCE[name]
        is_left_associative = precedence in (SUM, PRODUCT)
        left_precedence = precedence if is_left_associative else precedence + 1
        right_precedence = min(precedence + 1, FACTOR)
        is_indicator = name == "/" and isinstance(args[0], str) and isinstance(args[1], int)
        return precedence, [
            (args[0], left_precedence),
            name if is_indicator else f" {name} ",
            (args[1], right_precedence),
        ]
    if name in PREFIX_OPERATORS and len(args) == 1:
        is_simple_operand = isinstance(args[0], str | Var)
        operand: Fragment = (args[0], COMPARISON)
        return FACTOR, [name, operand] if is_simple_operand else [name, "(", operand, ")"]
    if term == MISSING:
        return PRIMARY, [f"{name}()"]
    if term == NIL:
        return PRIMARY, ["[]"]
    return PRIMARY, [format_symbol(name), "(", *_join_arguments(args), ")"]


def _join_arguments(terms: Iterable[Term]) -> list[Fragment]:
    fragments: list[Fragment] = []
    for term in terms:
        fragments += ", ", (term, COMPARISON)
    return fragments[1:]


def format_indicator(predicate: Predicate) -> str:
    """Return the predicate indicator, `name/arity`."""
    return f"{format_symbol(predicate[0])}/{predicate[1]}"


def format_terms(terms: Iterable[Term]) -> str:
    return ", ".join(map(format_term, terms))


def format_body(body: Iterable[Condition], separator: str = ", ") -> str:
    """Format a conjunction. `separator` is a comma in a clause, and `AND` in a classifier."""
    return separator.join(format_condition(condition, separator) for condition in body) or "true"


def format_condition(condition: Condition, separator: str = ", ") -> str:
    """Format a literal or test. In a classifier, `rain` is a test and `rain()` a proposition."""
    match condition:
        case Slope():
            points_range = " to ".join(map(format_points, condition.points))
            return f"{_format_slope_range(condition)} adds {points_range}"
        case Test():
            return _format_test(condition.get_written_form())
        case Atom(name="!", args=()) if separator != AND:
            return "!"
        case Atom(args=(_, _)) if condition.name in TERM_OPERATORS:
            return format_term(Struct(condition.name, condition.args))
        case Atom():
            name = format_symbol(condition.name)
            return (
                f"{name}({format_terms(condition.args)})"
                if condition.args or separator == AND
                else name
            )
        case Compare():
            left, right = format_term(condition.left, SUM), format_term(condition.right, SUM)
            return f"{left} {condition.op} {right}"
        case Not():
            inner = format_body(condition.body, separator)
            return f"not ({inner})" if len(condition.body) > 1 else f"not {inner}"
        case Conditional():
            return f"({_format_conditional(condition, separator)})"
        case Or():
            branches = [format_body(branch, separator) for branch in condition.branches]
            branch_separator = " or " if separator == AND else " ; "
            return f"({branch_separator.join(branches)})" if branches else "fail"
        case Aggregate() if condition.function == FINDALL:
            goal = format_body(condition.body, separator)
            operands = format_terms(condition.terms), f"({goal})" if condition.body[1:] else goal
            return f"findall({', '.join(operands)}, {format_term(condition.result)})"
        case Aggregate():
            inner = f"{format_terms(condition.terms)} : {format_body(condition.body, separator)}"
            return f"{format_term(condition.result, SUM)} = {condition.function} {{ {inner} }}"


def format_score_conditions(rule: ScoreRule) -> str:
    """Return the conditions of `rule`, with the range of its slope but not the points."""
    texts = [format_condition(condition, AND) for condition in rule.guard]
    return AND.join([*texts, _format_slope_range(rule.slope)] if rule.slope else texts) or "true"


def _format_slope_range(slope: Slope) -> str:
    value_range = " to ".join(map(format_constant, slope.get_written_values()))
    return f"{format_symbol(slope.attribute)} from {value_range}"


def _format_conditional(conditional: Conditional, separator: str) -> str:
    """Format `If -> Then ; Else` without brackets, so that a chain of them stays flat."""
    condition, then, otherwise = split_conditional(conditional)
    text = f"{format_body(condition, separator)} -> {format_body(then, separator)}"
    match otherwise:
        case None:
            return text
        case (Conditional() as nested,):
            return f"{text} ; {_format_conditional(nested, separator)}"
    return f"{text} ; {format_body(otherwise, separator)}"


def _format_test(test: Test) -> str:
    subject = format_symbol(test.attribute)
    if test.negated:
        subject = f"not {subject}"
    if test.op == "missing":
        return f"{subject} is missing"
    if test.op == "in":
        return f"{subject} in {{{format_terms(test.values)}}}"
    return f"{subject} {test.op} {format_constant(test.values[0])}"
