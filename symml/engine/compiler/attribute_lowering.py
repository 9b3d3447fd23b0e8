"""The lowering of an attribute `Test` to literals, for the engines and for every code export.

x > 3            x(This, V), V > 3
x in {a, b}      x(This, V), V in [a, b]
x != a           x(This, V), V not in [a]
x is missing     not x(This, V)
not TEST         not (the literals of TEST)
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass

from symml.errors import Span
from symml.logic.classifiers import ClassifierBlock, Test
from symml.logic.clauses import Atom, Compare, Literal, Not, Or
from symml.logic.missing import PRESENT, build_guards
from symml.logic.schema import BOOLEAN, CATEGORY, format_category
from symml.logic.terms import Constant, Term, Var, make_list

IN_SET, NOT_IN_SET = "in", "not in"
"""Operators of `Compare` that only this module produces. The right side is a list of constants."""
TRUE = "true"


@dataclass(frozen=True, slots=True, kw_only=True)
class AttributeSource:
    """The source of the values of attribute `name` for the observation `subject`.

    With `has_relation`, they come from `name/2`, whose facts may hold a missing value if
    `is_nullable`. With `has_proposition`, the value is `true` whenever `name/0` holds.
    """

    name: str
    subject: Term
    has_relation: bool = True
    has_proposition: bool = False
    is_nullable: bool = False
    is_category: bool = False

    def build_lookup(self, value: Var | Constant, span: Span | None = None) -> tuple[Literal, ...]:
        """Return literals that hold if the attribute has `value`, which is then not missing."""
        branches: list[tuple[Literal, ...]] = []
        if self.has_relation:
            guarded = [value] if self.is_nullable and isinstance(value, Var) else []
            atom = Atom(self.name, (self.subject, value), span)
            branches.append((atom, *build_guards(PRESENT, guarded)))
        if self.has_proposition and isinstance(value, Var):
            branches.append((Atom(self.name), Compare("=", value, TRUE)))
        elif self.has_proposition and value == TRUE:
            branches.append((Atom(self.name),))
        return branches[0] if len(branches) == 1 else (Or(tuple(branches)),)

    def lower_test(
        self, test: Test, variable: Var, can_inline: Callable[[Constant], bool]
    ) -> tuple[Literal, ...]:
        """Return literals that hold exactly if `test` does, with `variable` for the value.

        If `test` accepts one constant only, and `can_inline(constant)` is true, the lookup takes
        that constant as its argument, so that it can use an index.
        """
        constants = _expand_categories(test.values) if self.is_category else test.values
        if test.op in ("=", "in") and len(constants) == 1 and can_inline(constants[0]):
            body = self.build_lookup(constants[0], test.span)
        else:
            body = self.build_lookup(variable, test.span)
            if test.op in ("=", "in", "!="):
                operator = NOT_IN_SET if test.op == "!=" else IN_SET
                body += (Compare(operator, variable, make_list(constants)),)
            elif test.op != "missing":
                body += (Compare(test.op, variable, test.values[0], test.span),)
        is_negated = test.negated != (test.op == "missing")
        return (Not(body),) if is_negated else body


def find_category_names(block: ClassifierBlock) -> set[str]:
    """Return the names of the attributes that `block` declares as categories or booleans."""
    return {
        attribute.name for attribute in block.attributes if attribute.kind in (CATEGORY, BOOLEAN)
    }


def _expand_categories(values: Iterable[Constant]) -> tuple[Constant, ...]:
    """Return the text of each category, and then each number that is written as one of them."""
    texts = list(map(format_category, values))
    numbers: list[Constant] = []
    for text in texts:
        for parse_number in (int, float):
            with suppress(ValueError):
                number = parse_number(text)
                if format_category(number) == text and text[-1].isdigit():  # not `inf` or `nan`
                    numbers.append(number)
    return tuple(dict.fromkeys([*texts, *numbers]))
