"""Arithmetic on the machine's terms, by the operator table. Integer fast paths are generated."""

from symml.engine.arithmetic import Value, apply_operator, compare_values, evaluate_value
from symml.engine.dates import build_order_keys
from symml.engine.prolog.terms import (
    NIL,
    MachineTerm,
    OpenTermConverter,
    build_unbound_error,
    dereference,
    fold_machine_term,
)
from symml.engine.symbol_table import SymbolTable
from symml.logic.operators import COMPARISONS
from symml.logic.terms import CONS

NUMBER_TYPES = frozenset([int, float])


class TermEvaluator:
    """Evaluates expressions. Anything but a number or a function is left to the engine's rules."""

    def __init__(self, symbols: SymbolTable) -> None:
        self.symbols = symbols

    def evaluate(self, term: MachineTerm) -> Value:
        """Return the value of the expression `term`, or raise EvaluationError."""
        term = dereference(term)
        if type(term) in NUMBER_TYPES:
            return term
        if type(term) is tuple and term[0] == CONS:
            return self._evaluate_leaf(term)
        if type(term) is tuple and len(term) == 3:  # the usual case, without a traversal
            left, right = dereference(term[1]), dereference(term[2])
            if type(left) in NUMBER_TYPES and type(right) in NUMBER_TYPES:
                return apply_operator(term[0], left, right)
        return fold_machine_term(term, self._evaluate_leaf, lambda cell: apply_operator(*cell))

    def _evaluate_leaf(self, leaf: MachineTerm) -> Value:
        if type(leaf) in NUMBER_TYPES:
            return leaf
        term = OpenTermConverter(self.symbols, {self.symbols.nil: NIL}).to_open_term(leaf)
        if type(term) is tuple or term < 0:
            raise build_unbound_error()
        return evaluate_value(term, self.symbols)

    def compare_values(self, operator: str, left: MachineTerm, right: MachineTerm) -> bool:
        """Compare two expressions by value, or two symbols as the other engines do."""
        compare, symbols = COMPARISONS[operator], self.symbols
        left, right = dereference(left), dereference(right)
        if type(left) is str and type(right) is str:
            ids = symbols.intern_constant(left), symbols.intern_constant(right)
            return compare(*build_order_keys(*ids, symbols))
        return compare_values(compare, self.evaluate(left), self.evaluate(right))
