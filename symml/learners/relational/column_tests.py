"""The tests on the columns of a binding table: comparisons, constants and thresholds."""

from collections.abc import Callable

import numpy as np

from symml.learners.bitsets import unpack_bits
from symml.learners.relational.argument_types import MAX_ENUMERATION_SIZE
from symml.learners.relational.background import BackgroundIndex
from symml.learners.relational.binding_table import (
    COMPARISON_COST,
    CONSTANT_BIT_COST,
    IDENTIFIER_CONSTANT_COST,
    NEGATION_COST,
    THRESHOLD_COST,
    UNIFICATION_COST,
    BindingTable,
    BindingTest,
    VariableColumn,
)
from symml.learners.relational.relation import NULL_ID
from symml.learners.relational.thresholds import iter_threshold_tests
from symml.logic.clauses import Atom, Compare, Literal, Not
from symml.logic.terms import Term, Var
from symml.logic.unification import substitute

# The most literals that a test may depend on. The search for recursive clauses has a lower limit.
MAX_TEST_DEPENDENCIES, MAX_RECURSIVE_TEST_DEPENDENCIES = 6, 3
MAX_CONSTANTS = 48  # tested for one variable, the most frequent first
# Numbers of different types are compared only if their ranges overlap: each of `<` and `>` must
# hold in more than one of this many rows.
MAX_ORDER_IMBALANCE = 20

# Estimates of work, in units of about a nanosecond, which keep the search deterministic.
OPERATION_WORK, OPERATION_WORK_PER_ROW = 9000, 2  # of one array operation on a column
TEST_WORK, TEST_ROWS_PER_WORK_UNIT = OPERATION_WORK // 2, 3  # of packing and deduplicating a test

# The work of each stage, as a number of array operations.
COLUMN_SCAN_OPERATIONS = 0.5
ORDER_TEST_OPERATIONS = 2
CONSTANT_TEST_OPERATIONS = 6
THRESHOLD_TEST_OPERATIONS = 25


class ColumnTester:
    """Adds tests to `table`, keeping the cheapest of those that pass the same rows."""

    def __init__(
        self,
        background: BackgroundIndex,
        table: BindingTable,
        create_variable: Callable[[], Var],
        is_recursive: bool,
    ) -> None:
        self.background = background
        self.table = table
        self.create_variable = create_variable
        self.is_recursive = is_recursive
        self.ordered_values = background.ordered_values
        self.max_test_dependencies = (
            MAX_RECURSIVE_TEST_DEPENDENCIES if is_recursive else MAX_TEST_DEPENDENCIES
        )
        self.is_binding_row = table.example_indices != NULL_ID
        self.test_index_by_rows: dict[bytes, int] = {}
        self.all_rows_key = _pack_bytes(self.is_binding_row)
        self.no_rows_key = bytes(len(self.all_rows_key))

    def add_inherited_tests(self, parent: BindingTable) -> None:
        for test, bitset in zip(parent.tests, parent.test_bitsets, strict=True):
            is_satisfied = unpack_bits(bitset, len(parent.example_indices)).take(
                self.table.parent_rows
            )
            self.test_index_by_rows.setdefault(_pack_bytes(is_satisfied), len(self.table.tests))
            if len(self.test_index_by_rows) > len(self.table.tests):
                self.table.tests.append(test)
        self.record_work(COLUMN_SCAN_OPERATIONS * len(parent.tests))

    def pack_test_rows(self) -> np.ndarray:
        """Return the bitset of the rows that each test passes."""
        byte_count = -(-len(self.table.example_indices) // 64) * 8
        packed_bytes = b"".join(
            rows_key.ljust(byte_count, b"\0") for rows_key in self.test_index_by_rows
        )
        return np.frombuffer(bytearray(packed_bytes), np.uint64).reshape(-1, byte_count // 8)

    def record_work(self, operation_count: float) -> None:
        self.table.work += int(
            operation_count * (OPERATION_WORK + OPERATION_WORK_PER_ROW * len(self.is_binding_row))
        )

    def add_test(
        self,
        is_satisfied: np.ndarray,
        literal: Literal | None,
        dependency_mask: int,
        cost: float,
        group_id: int = 0,
    ) -> None:
        """Add a test, unless it passes all or no rows, or a cheaper test passes the same rows."""
        self.table.work += TEST_WORK + len(is_satisfied) // TEST_ROWS_PER_WORK_UNIT
        rows_key = _pack_bytes(is_satisfied)
        tests = self.table.tests
        is_always_true = rows_key == self.all_rows_key and not dependency_mask
        if is_always_true and isinstance(literal, Atom) and len(literal.args) == 1:
            self.table.type_literals.append(literal)
        if rows_key == self.no_rows_key or rows_key == self.all_rows_key:
            return
        test_index = self.test_index_by_rows.setdefault(rows_key, len(tests))
        if test_index == len(tests):
            tests.append(BindingTest(literal, dependency_mask, cost, group_id or -test_index - 1))
        elif (
            cost + dependency_mask.bit_count()
            < tests[test_index].cost + tests[test_index].dependency_mask.bit_count()
        ):
            tests[test_index] = BindingTest(
                literal, dependency_mask, cost, tests[test_index].group_id
            )

    def add_comparison_tests(self, column: VariableColumn) -> bool:
        """Add tests that compare `column` with the others. Return False if it is redundant."""
        values = self.table.get_column_values(column)
        argument = column.argument
        is_bound = values != NULL_ID
        same_type_columns = [
            other_column
            for other_column in self.table.columns
            if other_column.argument.type_mask & argument.type_mask
        ]
        self.record_work(COLUMN_SCAN_OPERATIONS * len(same_type_columns) + 1)
        equality_masks = [
            (self.table.get_column_values(other_column) == values) & is_bound
            for other_column in same_type_columns
        ]
        if column.dependency_mask and np.count_nonzero(is_bound) in (
            0,
            *map(np.count_nonzero, equality_masks),
        ):
            return False
        for other_column, is_equal in zip(same_type_columns, equality_masks, strict=True):
            dependency_mask = column.dependency_mask | other_column.dependency_mask
            variable_pair = (column.variable, other_column.variable)
            if dependency_mask.bit_count() <= self.max_test_dependencies and is_equal.any():
                self.add_test(
                    is_equal, Compare("=", *variable_pair), dependency_mask, UNIFICATION_COST
                )
                is_different = (
                    is_bound & (self.table.get_column_values(other_column) != NULL_ID) & ~is_equal
                )
                self.add_test(
                    is_different, Compare("!=", *variable_pair), dependency_mask, COMPARISON_COST
                )
        if not argument.is_ordered:
            return True
        for other_column in self.table.columns:
            is_comparable = (
                other_column.argument.is_date
                if argument.is_date
                else other_column.argument.is_numeric
            )
            if (
                is_comparable
                and (column.dependency_mask | other_column.dependency_mask).bit_count()
                <= self.max_test_dependencies
            ):
                self.add_order_tests(other_column, column)
        return True

    def add_order_tests(self, left: VariableColumn, right: VariableColumn) -> None:
        """Add order comparisons of two dates, numbers of one type, or numbers of similar range."""
        is_same_type = (
            left.argument.type_mask & right.argument.type_mask
            or left.argument is right.argument
            or left.argument.is_date
        )
        if (
            not is_same_type
            and min(left.argument.distinct_count, right.argument.distinct_count)
            <= MAX_ENUMERATION_SIZE
        ):
            return
        left_values, right_values = (
            self.ordered_values[self.table.get_column_values(column)] for column in (left, right)
        )
        is_less = left_values < right_values
        is_greater = left_values > right_values
        self.record_work(ORDER_TEST_OPERATIONS)
        counts = np.count_nonzero(is_less), np.count_nonzero(is_greater)
        if is_same_type or MAX_ORDER_IMBALANCE * min(counts) > sum(counts):
            cost = COMPARISON_COST + (0 if is_same_type else NEGATION_COST)
            for operator, is_satisfied in (
                ("<", is_less),
                (">", is_greater),
                ("<=", left_values <= right_values),
                (">=", left_values >= right_values),
            ):
                literal = Compare(operator, left.variable, right.variable)
                self.add_test(
                    is_satisfied, literal, left.dependency_mask | right.dependency_mask, cost
                )

    def add_constant_tests(self, column: VariableColumn) -> None:
        """Add tests for the most frequent values. An identifier must occur in several examples."""
        argument = column.argument
        values = self.table.get_column_values(column)
        if not argument.allows_constants:
            return
        bound_rows = np.flatnonzero(values != NULL_ID)
        distinct_ids, counts = np.unique(values[bound_rows], return_counts=True)
        self.record_work(CONSTANT_TEST_OPERATIONS)
        must_recur = (
            argument.is_identifier
            or not column.dependency_mask
            or argument.distinct_count > MAX_ENUMERATION_SIZE
        )
        cost = (
            CONSTANT_BIT_COST * np.log2(argument.distinct_count + 1)
            + IDENTIFIER_CONSTANT_COST * argument.is_identifier
        )
        for k in np.argsort(-counts, kind="stable")[:MAX_CONSTANTS].tolist():
            if must_recur and counts[k] < 2:
                break
            is_equal = values == distinct_ids[k]
            term = self.background.terms[distinct_ids[k]]
            if must_recur and np.ptp(self.table.example_indices[is_equal]) == 0:
                continue
            self.add_test(
                is_equal, Compare("=", column.variable, term), column.dependency_mask, cost
            )
            if len(distinct_ids) <= MAX_ENUMERATION_SIZE and not self.is_recursive_output(column):
                self.add_inequality_test(column, term, is_equal, cost + NEGATION_COST)

    def is_recursive_output(self, column: VariableColumn) -> bool:
        """Return whether `column` is bound by a call to the target, which must not be negated."""
        source = column.determinate_source
        return (
            source is not None and source[0].predicate == self.background.target_relation.predicate
        )

    def add_inequality_test(
        self, column: VariableColumn, term: Term, is_equal: np.ndarray, cost: float
    ) -> None:
        if column.determinate_source:
            atom, dependency_mask = column.determinate_source
            renamed_atom = self.rename_outputs(atom, dependency_mask, column)
            literal: Literal = Not((substitute(renamed_atom, {column.variable: term}),))
            self.add_test(
                self.find_bound_rows(dependency_mask) & ~is_equal,
                literal,
                dependency_mask,
                1 + cost,
            )
        else:
            is_satisfied = (self.table.get_column_values(column) != NULL_ID) & ~is_equal
            self.add_test(
                is_satisfied, Compare("!=", column.variable, term), column.dependency_mask, 1 + cost
            )

    def rename_outputs(self, atom: Atom, dependency_mask: int, column: VariableColumn) -> Atom:
        """Return `atom` with fresh variables for all its outputs except `column`."""
        retained_variables = {
            other_column.variable
            for other_column in self.table.columns
            if other_column.dependency_mask | dependency_mask == dependency_mask
            or other_column is column
        }
        return Atom(
            atom.name,
            tuple(
                arg if arg in retained_variables else self.create_variable() for arg in atom.args
            ),
        )

    def find_bound_rows(self, dependency_mask: int) -> np.ndarray:
        """Return a mask of the rows in which the literals in `dependency_mask` have a solution.

        A solution may contain missing values.
        """
        bound_rows_by_mask: dict[int, np.ndarray] = {}
        for column in self.table.columns:
            if (
                column.dependency_mask
                and column.dependency_mask | dependency_mask == dependency_mask
            ):
                is_bound = self.table.get_column_values(column) != NULL_ID
                bound_rows_by_mask[column.dependency_mask] = is_bound | bound_rows_by_mask.get(
                    column.dependency_mask, False
                )
        return np.logical_and.reduce([self.is_binding_row, *bound_rows_by_mask.values()])

    def add_threshold_tests(self, column: VariableColumn) -> None:
        if not column.argument.is_ordered or self.is_recursive:
            return
        values = self.ordered_values[self.table.get_column_values(column)]
        group_ids = dict[str, int]()
        self.record_work(THRESHOLD_TEST_OPERATIONS)
        threshold_tests = iter_threshold_tests(
            column.variable, values, self.table.start_rows, column.argument.is_date
        )
        for literal, is_satisfied in threshold_tests:
            group_id = group_ids.setdefault(literal.op, len(self.table.tests) + 1)
            self.add_test(is_satisfied, literal, column.dependency_mask, THRESHOLD_COST, group_id)


def _pack_bytes(flags: np.ndarray) -> bytes:
    return np.packbits(flags, bitorder="little").tobytes()
