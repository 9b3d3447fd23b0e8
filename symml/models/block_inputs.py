"""The input columns of a classifier or a scorecard, as its program defines them."""

from collections.abc import Sequence
from functools import cached_property
from typing import cast

from symml.data.input_encoder import InputEncoder
from symml.logic.classifiers import ClassifierBlock, Test
from symml.logic.clauses import Predicate
from symml.logic.program import Program
from symml.logic.scorecards import ScoreRule
from symml.models.schema import find_defined_names, find_proposition_names, find_required_attributes
from symml.models.single_row import RowMatcher, RowScorer


class BlockInputs:
    """The columns that `block` reads, given `program` and the registered Python `functions`."""

    def __init__(self, block: ClassifierBlock, program: Program, functions: set[Predicate]) -> None:
        self.block = block
        self.program = program
        self.functions = functions
        derived_names = find_defined_names(program)
        derived_names |= {name for name, arity in functions if arity == 2}
        declared, required = (
            {item.name: item for item in attributes if item.name not in derived_names}
            for attributes in (block.attributes, find_required_attributes(block, program).values())
        )
        self.required_names = frozenset(required)
        self.schema = tuple((declared | required).values())
        propositions = find_proposition_names(program)
        self.is_tabular = all(
            isinstance(condition, Test)
            and condition.attribute not in derived_names
            and not (condition.attribute in propositions and condition.is_boolean)
            for rule in block.rules
            for condition in rule.body
        )

    @cached_property
    def encoder(self) -> InputEncoder:
        return InputEncoder(self.schema, self.required_names, self.required_names)

    @cached_property
    def row_matcher(self) -> RowMatcher:
        return RowMatcher(self.block.rules, self.encoder.attributes)

    @cached_property
    def row_scorer(self) -> RowScorer:
        return RowScorer(cast("Sequence[ScoreRule]", self.block.rules), self.encoder.attributes)
