"""Construction of binding tables: joins a generator, then enumerates new calls and columns."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from symml.learners.bitsets import pack_bits
from symml.learners.relational.background import BackgroundIndex
from symml.learners.relational.binding_table import (
    NEGATION_COST,
    BindingTable,
    GeneratorLiteral,
    VariableColumn,
    merge_dependency_masks,
)
from symml.learners.relational.column_tests import OPERATION_WORK, ColumnTester
from symml.learners.relational.relation import NULL_ID, BackgroundRelation
from symml.logic.clauses import Atom, Not
from symml.logic.terms import Var

# The longest chain of determinate literals that one table adds. The search for recursive clauses
# has a lower limit.
MAX_DETERMINATE_DEPTH, MAX_RECURSIVE_DETERMINATE_DEPTH = 3, 2

INPUT_BINDING_WORK = OPERATION_WORK // 10  # of one choice of input variables for a literal
MAX_WORK_OVERRUN = 1.5  # a variable that was started may take the work to this times the limit

# The work of each stage, as a number of array operations.
INDEX_LOOKUP_OPERATIONS = 2
FACT_LOOKUP_OPERATIONS = 3
OUTPUT_VARIABLE_OPERATIONS = 2


class BindingTableBuilder:
    """Builds binding tables for the examples whose term ids are the columns of `head_values`.

    `recursive_relation` holds known facts of the target. No example may use its own fact.
    """

    def __init__(
        self,
        background: BackgroundIndex,
        head_values: np.ndarray,
        recursive_relation: BackgroundRelation | None = None,
    ) -> None:
        self.background = background
        self.head_values = head_values
        self.recursive_relation = recursive_relation
        self.terms = background.terms
        self.relations = (
            [recursive_relation] if recursive_relation and recursive_relation.columns.size else []
        )
        self.relations += background.relations
        self.head_columns = [
            VariableColumn(Var(f"H{position}"), argument)
            for position, argument in enumerate(background.target_relation.arguments)
        ]
        self.variable_count = 0

    def build_root_table(self, work_limit: int) -> BindingTable:
        table = BindingTable(np.arange(self.head_values.shape[1]))
        table.column_values = dict(zip(self.head_columns, self.head_values, strict=True))
        _TableFiller(self, table, work_limit).process_columns(self.head_columns)
        return table

    def build_child_table(
        self, parent: BindingTable, generator: GeneratorLiteral, work_limit: int
    ) -> BindingTable:
        relation, mode, inputs = generator[:3]
        index = relation.get_index(mode)
        group_indices = index.find_groups([parent.get_column_values(column) for column in inputs])
        if not parent.parent:  # the root table has no guard rows, so add one after each row
            group_indices = np.column_stack(
                [group_indices, np.full(len(group_indices), -1)]
            ).ravel()
        repeat_counts = np.maximum(index.group_sizes[group_indices], 1)
        parent_rows = np.repeat(np.arange(len(group_indices)), repeat_counts)
        offsets = (
            np.arange(len(parent_rows)) - (np.cumsum(repeat_counts) - repeat_counts)[parent_rows]
        )
        fact_indices = np.where(
            group_indices[parent_rows] < 0,
            -1,
            index.fact_indices[index.group_starts[group_indices][parent_rows] + offsets],
        )
        if not parent.parent:
            parent_rows = np.where(parent_rows % 2, -1, parent_rows // 2)
        table = BindingTable(
            np.append(parent.example_indices, NULL_ID)[parent_rows], parent, parent_rows
        )
        table.columns = list(parent.columns)
        table.literals = list(parent.literals)
        table.generator_indices = (*parent.generator_indices, len(parent.literals))
        table.generator_mask = (
            parent.generator_mask | generator.dependency_mask | 1 << len(parent.literals)
        )
        table.hub_mask = parent.hub_mask | generator.is_hub_join << len(parent.literals)
        table.is_chain = parent.is_chain and all(
            generator.dependency_mask >> literal_index & 1
            for literal_index in parent.generator_indices
        )
        _TableFiller(self, table, work_limit).add_generator(generator, fact_indices)
        table.column_values = {
            other_column: values
            for other_column, values in table.column_values.items()
            if other_column not in parent.columns
        }
        return table

    def create_variable(self) -> Var:
        self.variable_count += 1
        return Var(f"V{self.variable_count}")


class _TableFiller(ColumnTester):
    """Adds columns and tests to one table, breadth first, until `work_limit` is reached."""

    def __init__(self, builder: BindingTableBuilder, table: BindingTable, work_limit: int) -> None:
        is_recursive = builder.recursive_relation is not None
        super().__init__(builder.background, table, builder.create_variable, is_recursive)
        self.builder = builder
        self.work_limit = work_limit
        self.max_determinate_depth = (
            MAX_RECURSIVE_DETERMINATE_DEPTH if self.is_recursive else MAX_DETERMINATE_DEPTH
        )
        self.inherited_literal_count = len(table.literals)
        self.pending_columns: list[VariableColumn] = []

    def add_generator(self, generator: GeneratorLiteral, fact_indices: np.ndarray) -> None:
        table, parent = self.table, self.table.parent
        assert parent
        if parent.parent:
            self.add_inherited_tests(parent)
        table.first_new_test = len(table.tests)
        self.inherited_literal_count = self.inherited_literal_count + 1
        fact_indices = self.exclude_self_references(generator.relation, fact_indices)
        self.add_binding_literal(*generator[:3], fact_indices, is_determinate=False)
        table.counted_variables = (*parent.counted_variables, *self.find_key_variables(generator))
        table.joined_rows = pack_bits(fact_indices >= 0)
        self.process_columns([])

    def find_key_variables(self, generator: GeneratorLiteral) -> list[Var]:
        """Return the new variables that distinguish the solutions of `generator`; one if enough."""
        relation = generator.relation
        for column in self.pending_columns:
            if not column.argument.is_identifier:
                continue
            position = [argument is column.argument for argument in relation.arguments].index(True)
            index = relation.get_index(tuple(sorted((*generator.mode, position))))
            if index.group_sizes.max() == 1:
                return [column.variable]
        return [column.variable for column in self.pending_columns]

    def process_columns(self, columns: list[VariableColumn]) -> None:
        table = self.table
        self.pending_columns += columns
        for column in self.pending_columns:  # the loop body appends to this list
            if table.work > self.work_limit:
                break
            if self.add_comparison_tests(column):
                table.columns.append(column)
                self.add_constant_tests(column)
                self.add_threshold_tests(column)
                for relation, mode, inputs in self.iter_moded_calls(column):
                    self.add_moded_call(relation, mode, inputs)
        table.test_bitsets = self.pack_test_rows()

    def iter_moded_calls(
        self, column: VariableColumn
    ) -> Iterator[tuple[BackgroundRelation, tuple[int, ...], tuple[VariableColumn, ...]]]:
        """Yield each call of a relation whose inputs are `column` and any earlier columns."""
        earlier_columns = self.table.columns[:-1]
        type_mask = column.argument.type_mask
        for relation in self.builder.relations:
            for mode in relation.modes:
                input_types = [relation.arguments[position].type_mask for position in mode]
                for input_index, new_input_type in enumerate(input_types):
                    if not new_input_type & type_mask:
                        continue
                    input_candidates = [
                        [
                            other_column
                            for other_column in earlier_columns
                            if other_column.argument.type_mask & input_type
                        ]
                        for input_type in input_types
                    ]
                    input_candidates[input_index] = [column]
                    for inputs in product(*input_candidates):
                        self.table.work += INPUT_BINDING_WORK
                        if self.table.work > MAX_WORK_OVERRUN * self.work_limit:
                            return
                        if (
                            len(set(inputs)) == len(inputs)
                            and merge_dependency_masks(inputs).bit_count()
                            < self.max_test_dependencies
                        ):
                            yield relation, mode, inputs
                if (
                    len(mode) == 2 == len(relation.columns)
                    and input_types[0] & input_types[1] & type_mask
                ):
                    yield relation, mode, (column, column)

    def add_moded_call(
        self,
        relation: BackgroundRelation,
        mode: tuple[int, ...],
        inputs: tuple[VariableColumn, ...],
    ) -> None:
        """Add tests that the call succeeds or fails, and its outputs or a candidate generator."""
        index = relation.get_index(mode)
        dependency_mask = merge_dependency_masks(inputs)
        values = [self.table.get_column_values(column) for column in inputs]
        group_indices = index.find_groups(values)
        self.record_work(INDEX_LOOKUP_OPERATIONS)
        if group_indices.max() < 0:
            return
        solution_counts = index.group_sizes[group_indices]
        fact_indices = np.where(
            group_indices < 0, -1, index.fact_indices[index.group_starts[group_indices]]
        )
        self.record_work(FACT_LOOKUP_OPERATIONS)
        has_bound_inputs = self.is_binding_row & np.logical_and.reduce(
            [input_values != NULL_ID for input_values in values]
        )
        atom = self.build_atom(relation, mode, inputs)
        if relation is not self.builder.recursive_relation:
            self.add_test(
                has_bound_inputs & (group_indices < 0),
                Not((atom,)),
                dependency_mask,
                1 + NEGATION_COST,
            )
        is_determinate = solution_counts.max() == 1
        has_outputs = len(mode) < len(relation.columns)
        if is_determinate:
            fact_indices = self.exclude_self_references(relation, fact_indices)
        if (
            is_determinate
            and has_outputs
            and (dependency_mask >> self.inherited_literal_count).bit_count()
            < self.max_determinate_depth
        ):
            self.add_binding_literal(relation, mode, inputs, fact_indices, is_determinate=True)
        elif is_determinate or relation is not self.builder.recursive_relation:
            self.add_test(
                fact_indices >= 0, self.build_atom(relation, mode, inputs), dependency_mask, 1
            )
        if not is_determinate:
            match_count = np.count_nonzero(solution_counts)
            match_fraction = match_count / np.count_nonzero(self.is_binding_row)
            generator = GeneratorLiteral(
                relation,
                mode,
                inputs,
                match_fraction=match_fraction,
                fan_out=solution_counts.sum() / match_count,
            )
            self.table.candidate_generators.append(generator)

    def build_atom(
        self,
        relation: BackgroundRelation,
        mode: tuple[int, ...],
        inputs: tuple[VariableColumn, ...],
    ) -> Atom:
        input_variables = {
            position: column.variable for position, column in zip(mode, inputs, strict=True)
        }
        return relation.build_atom(
            [
                input_variables.get(position) or self.builder.create_variable()
                for position in range(len(relation.columns))
            ]
        )

    def add_binding_literal(
        self,
        relation: BackgroundRelation,
        mode: tuple[int, ...],
        inputs: tuple[VariableColumn, ...],
        fact_indices: np.ndarray,
        is_determinate: bool,
    ) -> None:
        """Add a literal and its output columns. An output equal to a head variable reuses it."""
        table = self.table
        has_solution = fact_indices >= 0
        input_mask = merge_dependency_masks(inputs)
        dependency_mask = input_mask | 1 << len(table.literals)
        new_columns = []
        args = {position: column.variable for position, column in zip(mode, inputs, strict=True)}
        for position in range(len(relation.columns)):
            if position in mode:
                continue
            values = np.where(
                has_solution, relation.columns[position][fact_indices], np.int32(NULL_ID)
            )
            head_candidates = (
                head_column
                for head_column in self.builder.head_columns
                if head_column.argument.type_mask & relation.arguments[position].type_mask
            )
            equal_head_column = next(
                (
                    head_column
                    for head_column in head_candidates
                    if ((table.get_column_values(head_column) == values) | ~has_solution).all()
                ),
                None,
            )
            column = equal_head_column or VariableColumn(
                self.builder.create_variable(), relation.arguments[position], dependency_mask
            )
            args[position] = column.variable
            if not equal_head_column:
                table.column_values[column] = values
                new_columns.append(column)
            self.record_work(OUTPUT_VARIABLE_OPERATIONS)
        atom = relation.build_atom([args[position] for position in sorted(args)])
        if is_determinate and not new_columns:
            self.add_test(has_solution, atom, input_mask, 1)
            return
        if is_determinate:
            for column in new_columns:
                column.determinate_source = atom, input_mask
        table.literals.append(atom)
        self.pending_columns += new_columns
        self.add_test(has_solution, None, dependency_mask, 0)

    def exclude_self_references(
        self, relation: BackgroundRelation, fact_indices: np.ndarray
    ) -> np.ndarray:
        if relation is not self.builder.recursive_relation:
            return fact_indices
        head_values = np.array(
            [self.table.get_column_values(column) for column in self.builder.head_columns]
        )
        return np.where(
            (relation.columns[:, fact_indices] == head_values).all(axis=0), -1, fact_indices
        )
