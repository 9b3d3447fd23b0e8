"""Building a model from an `hmm` block: discrete or Gaussian, alone or one for each class."""

from collections.abc import Sequence

import numpy as np

from symml.errors import ModelError
from symml.logic.distributions import ProbabilityBlock
from symml.logic.schema import BOOLEAN, CATEGORY, NUMBER
from symml.models.hmm.chain import (
    NEXT,
    START,
    STATE,
    SYMBOL,
    BaseHiddenMarkovModel,
    build_chain_families,
)
from symml.models.hmm.classifier import SequenceClassifier
from symml.models.hmm.gaussian import GaussianHiddenMarkovModel
from symml.models.hmm.model import HiddenMarkovModel
from symml.models.probability_tables import BlockDeclarations
from symml.models.random_variables import Variable


def read_hmm_block(block: ProbabilityBlock) -> BaseHiddenMarkovModel | SequenceClassifier:
    """Build an HMM from `block`, or a `SequenceClassifier` if it `predicts` a class."""
    declarations = BlockDeclarations(block, (CATEGORY, BOOLEAN, NUMBER))
    measured_names = _find_measured_names(declarations)
    classes = [declarations.variables[declarations.target]] if declarations.target else []
    state = declarations.variables[STATE]
    tables = [
        declarations.build_table(variable, [*classes, *parents])
        for variable, parents in build_chain_families(state)
    ]
    if measured_names:
        normal_tables = [
            declarations.build_normal_table(name, [*classes, state]) for name in measured_names
        ]
        tables += [*np.moveaxis(np.stack(normal_tables, -1), -2, 0)]
    else:
        symbol = _get_symbol_variable(declarations)
        tables.append(declarations.build_table(symbol, [*classes, state]))

    def build_model(arrays: Sequence[np.ndarray]) -> BaseHiddenMarkovModel:
        start, transition, *emission = arrays
        if measured_names:
            means, deviations = emission
            return GaussianHiddenMarkovModel(
                state.values, measured_names, start, transition, means, deviations, block.name
            )
        return HiddenMarkovModel(
            state.values, symbol.values, start, transition, emission[0], block.name
        )

    if not classes:
        return build_model(tables)
    models = [*map(build_model, zip(*tables, strict=True))]
    prior = declarations.build_table(classes[0], [])
    return SequenceClassifier(classes[0], prior, models, block.name)


def _find_measured_names(declarations: BlockDeclarations) -> list[str]:
    """Return the names of the numeric variables, after checking all names of the block."""
    variables, targets = declarations.variables, [*filter(None, [declarations.target])]
    measured_names = [name for name, variable in variables.items() if variable.kind == NUMBER]
    emitted_names = measured_names or [SYMBOL]
    declarations.validate_heads([START, NEXT, *emitted_names, *targets])
    if (
        STATE not in variables
        or variables.keys() - {STATE, *emitted_names, *targets}
        or {STATE, START, NEXT, *targets} & {*measured_names}
        or any(variables[name].values for name in measured_names)
    ):
        fix = (
            "write `variable state: {a, b}.` and `variable symbol: {x, y}.`, "
            "or `variable value: number.` for measurements"
        )
        cause = "an HMM declares the variables state and symbol"
        raise ModelError(cause, declarations.block.span, fix)
    return measured_names


def _get_symbol_variable(declarations: BlockDeclarations) -> Variable:
    rows = declarations.rows.get(SYMBOL, ())
    emitted_symbols = dict.fromkeys(name for row in rows for name, _ in row.probabilities)
    symbol = declarations.variables.get(SYMBOL, Variable(SYMBOL, tuple(emitted_symbols)))
    symbol.validate_states(declarations.block.span)
    return symbol
