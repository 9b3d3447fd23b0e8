"""Selection of the binding tables to build and to search for subgoals, within a work budget."""

from dataclasses import dataclass, field
from math import log2

import numpy as np

from symml.learners.relational.beam_search import (
    EncodedTests,
    ScoredConjunction,
    WeightedExamples,
    build_masks,
    compute_beam_width,
    run_beam_search,
    search_count_bounds,
    swap_mask_classes,
)
from symml.learners.relational.binding_table import (
    LINEAR_FEATURE_COST,
    THRESHOLD_COST,
    BindingTable,
    BindingTest,
    GeneratorLiteral,
)
from symml.learners.relational.binding_table_builder import BindingTableBuilder
from symml.learners.relational.linear_features import iter_linear_features
from symml.learners.relational.subgoals import SubgoalStore, compute_literal_mask
from symml.learners.relational.thresholds import iter_threshold_tests

# Limits on a binding table, whose rows multiply with each generator.
MAX_TABLE_ROWS = 400_000
MAX_GENERATORS = 4

# Fractions of the work budget: to fill the root table, to fill another, and for one beam search.
ROOT_WORK_FRACTION, TABLE_WORK_FRACTION, BEAM_WORK_FRACTION = 0.12, 0.012, 0.001
ROOT_CHILD_WORK_FACTOR = 3  # a child of the root table gets this multiple of a table's fraction

# Expansions are built in order of increasing rank. One unit is equivalent to twice the rows.
HEAD_GENERATOR_RANK = -10  # a generator on the head's variables alone comes first
RANK_PER_LITERAL = 1.5  # for each literal that the generators depend on
HUB_RANK_PENALTY = 5  # a join through a common value tends to fit by coincidence
ORDERED_INPUT_RANK_PENALTY = 3  # for a join on a number or a date
UNCONNECTED_RANK_PENALTY = 2  # for an independent generator of another predicate than the last
RECURSIVE_RANK_BONUS = 2  # for a call to the target, in the search for recursive clauses
PARENT_PRIORITY_WEIGHT = 4  # the bonus for extending a table that has yielded the best subgoals
PRIORITY_AGING_STEP = 0.06  # added to a skipped table's priority, to prevent starvation

# The beam search in one table.
MIN_BEAM_WIDTH, MAX_BEAM_DEPTH = 4, 5
LINK_STARTS_PER_BEAM_WIDTH, MAX_LINKED_DEPTH = 2, 3  # when it starts from tests between generators
MIN_NEGATED_BEAM_WIDTH, NEGATED_BEAM_WIDTH_DIVISOR, MAX_NEGATED_DEPTH = 2, 3, 3  # under negation
MAX_NEGATED_GENERATORS = 2  # a table with more is not searched for negations or counts

# Limits on the subgoals added in one round: per kind, per table, and with equal coverage counts.
MAX_EXISTENTIAL_SUBGOALS, MAX_NEGATED_SUBGOALS, MAX_COUNT_SUBGOALS = 40, 10, 8
MAX_SUBGOALS_PER_TABLE, MAX_SUBGOALS_PER_COVERAGE = 12, 2

# Estimates of work, in units of about a nanosecond, which keep the search deterministic.
JOIN_WORK_PER_ROW = 60
SELECTION_WORK_PER_EXPANSION = 300
TABLE_SEARCH_WORK, MASK_WORK_PER_ROW = 100_000, 6
LINEAR_FEATURE_WORK = 2_000_000  # of one weighted sum and its thresholds


@dataclass(eq=False)
class SearchNode:
    """A binding table. `priority` is its best score in the last search, relative to all tables."""

    table: BindingTable
    encoded_tests: EncodedTests
    priority: float = np.inf
    max_priority: float = 0
    searched_example_sets: set[bytes] = field(default_factory=set)


@dataclass(eq=False)
class Expansion:
    """A table that could be built by joining `generator` to `parent`. Lower `rank` is earlier."""

    parent: SearchNode | None
    generator: GeneratorLiteral
    rank: float
    # The generators that may be joined after it, so that each pair is built in only one order.
    later_generators: list[GeneratorLiteral]


class SearchFrontier:
    """Grows a tree of binding tables, preferring those that yield high-scoring subgoals."""

    def __init__(self, builder: BindingTableBuilder, work_budget: float) -> None:
        self.builder, self.work_budget = builder, work_budget
        self.root_table = builder.build_root_table(int(ROOT_WORK_FRACTION * work_budget))
        self.subgoals = SubgoalStore(self.root_table)
        self.nodes: list[SearchNode] = []
        self.expansions: list[Expansion] = []
        self.build_work = self.root_table.work
        self.search_work = 0
        self._enqueue_expansions(None, self.root_table.candidate_generators)

    @property
    def work(self) -> int:
        return self.build_work + self.search_work + self.subgoals.work

    def expand_best_node(self) -> bool:
        """Build the table of lowest effective rank. Return False if none is left."""
        if not self.expansions:
            return False
        expansion = min(self.expansions, key=_compute_effective_rank)
        self.expansions.remove(expansion)
        parent_table = expansion.parent.table if expansion.parent else self.root_table
        work_fraction = TABLE_WORK_FRACTION * (1 if expansion.parent else ROOT_CHILD_WORK_FACTOR)
        table = self.builder.build_child_table(
            parent_table, expansion.generator, int(work_fraction * self.work_budget)
        )
        self.build_work += table.work + JOIN_WORK_PER_ROW * len(table.example_indices)
        self.build_work += SELECTION_WORK_PER_EXPANSION * len(self.expansions)
        node = SearchNode(
            table, EncodedTests.from_tests(table.test_bitsets, table.tests, len(table.literals))
        )
        self.nodes.append(node)
        if len(table.generator_indices) < MAX_GENERATORS:
            self._enqueue_expansions(node, expansion.later_generators + table.candidate_generators)
        return True

    def _enqueue_expansions(
        self, node: SearchNode | None, generators: list[GeneratorLiteral]
    ) -> None:
        table = node.table if node else self.root_table
        for k, generator in enumerate(generators):
            estimated_row_count = len(table.example_indices) * (
                1 + generator.match_fraction * (generator.fan_out - 1)
            )
            rank = self._compute_rank(table, generator)
            if estimated_row_count <= MAX_TABLE_ROWS and rank < np.inf:
                size_penalty = log2(estimated_row_count / len(self.root_table.example_indices))
                self.expansions.append(
                    Expansion(node, generator, rank + size_penalty, generators[k:])
                )

    def _compute_rank(self, table: BindingTable, generator: GeneratorLiteral) -> float:
        """Return the rank of joining `generator` to `table`, or infinity if it is not allowed."""
        relation = generator.relation
        dependency_mask = generator.dependency_mask | table.generator_mask
        if not dependency_mask and self.builder.recursive_relation in (None, relation):
            return HEAD_GENERATOR_RANK - generator.match_fraction
        rank = RANK_PER_LITERAL * dependency_mask.bit_count() - log2(generator.match_fraction)
        if generator.is_hub_join:
            rank += HUB_RANK_PENALTY
        if any(column.argument.is_ordered for column in generator.inputs):
            rank += ORDERED_INPUT_RANK_PENALTY
        if relation is self.builder.recursive_relation:
            rank -= RECURSIVE_RANK_BONUS
        if table.generator_indices and not generator.dependency_mask >> table.generator_indices[0]:
            bound_arguments = [
                bound_column.argument
                for bound_column in table.columns
                if bound_column.dependency_mask >> table.generator_indices[0]
            ]
            if not any(
                bound_argument.type_mask & output_argument.type_mask
                for bound_argument in bound_arguments
                for output_argument in generator.outputs
            ):
                return np.inf
            if table.literals[table.generator_indices[-1]].name != relation.name:
                rank += UNCONNECTED_RANK_PENALTY
        return rank

    def search_subgoals(
        self, examples: WeightedExamples, negative_penalty: float, work_limit: float
    ) -> None:
        """Search new tables, then others by priority up to `work_limit`; add the best subgoals."""
        if not self.builder.recursive_relation:
            self._add_linear_features(examples)
        example_set_key = np.packbits([examples.is_positive, examples.is_negative]).tobytes()
        initial_work = self.search_work
        conjunctions_by_node: dict[SearchNode, list[ScoredConjunction]] = {}
        for node in sorted(self.nodes, key=lambda node: -node.priority):
            is_new = node.priority == np.inf
            is_over_limit = self.search_work - initial_work > work_limit
            if example_set_key in node.searched_example_sets or (is_over_limit and not is_new):
                node.priority += PRIORITY_AGING_STEP
            else:
                node.searched_example_sets.add(example_set_key)
                conjunctions_by_node[node] = self._search_node(node, examples, negative_penalty)
        ranked_conjunctions = sorted(
            (
                (conjunction, source_node)
                for source_node in conjunctions_by_node
                for conjunction in conjunctions_by_node[source_node]
            ),
            key=lambda pair: -pair[0].score,
        )
        for node in conjunctions_by_node:
            generator_mask = node.table.generator_mask
            full_join_conjunctions = (
                conjunction
                for conjunction in conjunctions_by_node[node]
                if compute_literal_mask(
                    node.table, conjunction.test_indices, conjunction.count_bound
                )
                & generator_mask
                == generator_mask
            )
            best_score = max(
                (conjunction.score for conjunction in full_join_conjunctions), default=0
            )
            node.priority = (
                max(0, best_score) / max(ranked_conjunctions[0][0].score, 1)
                if ranked_conjunctions
                else 0
            )
            node.max_priority = max(node.max_priority, node.priority)
        self._add_best_subgoals(
            [pair for pair in ranked_conjunctions if pair[0].count_bound == 1],
            MAX_EXISTENTIAL_SUBGOALS,
        )
        self._add_best_subgoals(
            [pair for pair in ranked_conjunctions if pair[0].count_bound == -1],
            MAX_NEGATED_SUBGOALS,
        )
        self._add_best_subgoals(
            [pair for pair in ranked_conjunctions if abs(pair[0].count_bound) > 1],
            MAX_COUNT_SUBGOALS,
        )

    def _add_linear_features(self, examples: WeightedExamples) -> None:
        """Add, as subgoals, thresholds on the weighted sums that separate `examples`."""
        root_table = self.root_table
        for term, dependency_mask, values in iter_linear_features(
            root_table, examples, self.builder.background.numeric_values
        ):
            if term not in root_table.linear_features:
                root_table.linear_features[term] = values
                self.search_work += LINEAR_FEATURE_WORK
                for literal, is_satisfied in iter_threshold_tests(
                    term, values, root_table.start_rows
                ):
                    test = BindingTest(
                        literal,
                        dependency_mask,
                        THRESHOLD_COST + LINEAR_FEATURE_COST,
                        -len(root_table.tests) - 1,
                    )
                    self.subgoals.add_subgoal(
                        root_table, (root_table.add_test(test, is_satisfied),), 1
                    )

    def _add_best_subgoals(
        self, ranked_conjunctions: list[tuple[ScoredConjunction, SearchNode]], max_count: int
    ) -> None:
        """Add up to `max_count` subgoals, limited per table and per pair of coverage counts."""
        selected_keys: list[object] = []
        for conjunction, node in ranked_conjunctions:
            coverage_counts = conjunction.positive_count, conjunction.negative_count
            if (
                selected_keys.count(node) < MAX_SUBGOALS_PER_TABLE
                and selected_keys.count(coverage_counts) < MAX_SUBGOALS_PER_COVERAGE
            ):
                self.subgoals.add_subgoal(
                    node.table, conjunction.test_indices, conjunction.count_bound
                )
                selected_keys += [node, coverage_counts]
                if len(selected_keys) >= 2 * max_count:
                    break

    def _search_node(
        self, node: SearchNode, examples: WeightedExamples, negative_penalty: float
    ) -> list[ScoredConjunction]:
        table = node.table
        if len(node.encoded_tests.bitsets) < len(table.tests):
            node.encoded_tests = EncodedTests.from_tests(
                table.test_bitsets, table.tests, len(table.literals)
            )
        row_masks = build_masks(table, examples)
        beam_width = compute_beam_width(
            node.encoded_tests, BEAM_WORK_FRACTION * self.work_budget, MIN_BEAM_WIDTH
        )
        conjunctions, work = run_beam_search(
            node.encoded_tests,
            row_masks,
            examples.build_gain_parameters(negative_penalty),
            beam_width,
            MAX_BEAM_DEPTH,
            first_test=table.first_new_test,
        )
        self.search_work += (
            work + TABLE_SEARCH_WORK + MASK_WORK_PER_ROW * len(table.example_indices)
        )
        if linking_tests := _find_linking_tests(table)[: LINK_STARTS_PER_BEAM_WIDTH * beam_width]:
            linked_conjunctions, work = run_beam_search(
                node.encoded_tests,
                row_masks,
                examples.build_gain_parameters(negative_penalty),
                beam_width,
                MAX_LINKED_DEPTH,
                linking_tests,
            )
            conjunctions += linked_conjunctions
            self.search_work += work
        if (
            self.builder.recursive_relation
            or not table.is_chain
            or len(table.generator_indices) > MAX_NEGATED_GENERATORS
        ):
            return conjunctions
        scoring_parameters = examples.swap_classes().build_gain_parameters(negative_penalty)
        row_masks = swap_mask_classes(row_masks)
        beam_width = max(MIN_NEGATED_BEAM_WIDTH, beam_width // NEGATED_BEAM_WIDTH_DIVISOR)
        negated_conjunctions, work = run_beam_search(
            node.encoded_tests,
            row_masks,
            scoring_parameters,
            beam_width,
            MAX_NEGATED_DEPTH,
            first_test=table.first_new_test,
        )
        # A count over a hub join would only be a proxy for the categorical value.
        is_countable = table.counted_variables and not table.hub_mask
        count_conjunctions, count_work = (
            search_count_bounds(table, node.encoded_tests, examples) if is_countable else ([], 0)
        )
        self.search_work += work + count_work
        class_ratio = np.count_nonzero(examples.is_positive) / np.count_nonzero(
            examples.is_negative
        )
        return (
            conjunctions
            + count_conjunctions
            + [
                conjunction._replace(score=min(1, class_ratio) * conjunction.score, count_bound=-1)
                for conjunction in negated_conjunctions
            ]
        )


def _compute_effective_rank(expansion: Expansion) -> float:
    return expansion.rank - PARENT_PRIORITY_WEIGHT * (
        expansion.parent.max_priority if expansion.parent else 0
    )


def _find_linking_tests(table: BindingTable) -> list[tuple[int]]:
    """Return the tests that link independent generators, cheapest first, as an initial beam.

    Such a test seldom gains on its own (any car has the same colour as itself), so a search from
    the empty conjunction would miss it.
    """
    if table.is_chain:
        return []
    generator_mask, tests = table.generator_mask, table.tests
    linking_indices = (
        test_index
        for test_index in range(table.first_new_test, len(tests))
        if tests[test_index].dependency_mask & generator_mask == generator_mask
    )
    ranked_indices = sorted(
        linking_indices,
        key=lambda test_index: (
            tests[test_index].dependency_mask.bit_count() + tests[test_index].cost
        ),
    )
    return [(test_index,) for test_index in ranked_indices]
