"""Every type of statement in the language.

To add one, write its grammar in `grammars/` and a module here with its `StatementType`, and list
that below.
"""

from symml.logic.blocks.aggregate import AGGREGATE_DECLARATION
from symml.logic.blocks.classifier import CLASSIFIER
from symml.logic.blocks.clause import CLAUSE, FACT_RUN
from symml.logic.blocks.directive import DIRECTIVE, FACT_FILE, INCLUDE, TEMPLATE
from symml.logic.blocks.integrity import CONSTRAINT, DECLARATION, TEST_CASE
from symml.logic.blocks.observation import OBSERVATION
from symml.logic.blocks.probabilistic_clause import PROBABILISTIC_CLAUSE
from symml.logic.blocks.probability import PROBABILITY_BLOCK
from symml.logic.blocks.scorecard import SCORECARD
from symml.logic.blocks.statement_type import StatementType

STATEMENT_TYPES: tuple[StatementType, ...] = (
    CLAUSE,
    FACT_RUN,
    PROBABILISTIC_CLAUSE,
    DIRECTIVE,
    INCLUDE,
    FACT_FILE,
    TEMPLATE,
    DECLARATION,
    CONSTRAINT,
    TEST_CASE,
    OBSERVATION,
    AGGREGATE_DECLARATION,
    CLASSIFIER,
    SCORECARD,
    PROBABILITY_BLOCK,
)
