"""Sampling of synthetic data from a hand-written or learned model."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from symml.data.dataset import Dataset
from symml.data.frames import as_table
from symml.data.table import Table
from symml.data.targets import Target
from symml.engine.standard_library import is_built_in
from symml.errors import ModelError
from symml.learners.transformers.base import append_target
from symml.logic.classifiers import Rule, Test
from symml.logic.clauses import Atom, Clause, Compare
from symml.logic.schema import CATEGORY, DATE, NUMBER, SECONDS_PER_DAY, Attribute, format_category
from symml.models.bayesian_network.sampling import draw_states
from symml.models.classifier import Classifier
from symml.models.hmm.model import HiddenMarkovModel
from symml.models.naive_bayes.model import NaiveBayesModel
from symml.models.naive_bayes.word_counts import COUNTS, WORDS
from symml.models.protocol import Model, get_model
from symml.models.random_variables import Variable, build_schema
from symml.models.schema import find_defined_names, iter_leaf_conditions
from symml.models.scorecard import ScorecardModel
from symml.models.theory import find_defined_predicates
from symml.preparation.noise import add_table_noise
lazy from symml.models.bayesian_network.model import Network
lazy from symml.models.hmm.chain import BaseHiddenMarkovModel

MAX_ROWS = 20_000_000
DATE_RANGE_UNIT = 100 * SECONDS_PER_DAY  # half-width of the range if thresholds define none


def sample(
    model: Model,
    n: int = 100,
    *,
    noise: float = 0.0,
    cell_noise: float = 0.0,
    missing: float = 0.0,
    like: Dataset | None = None,
    length: int = 20,
    random_state: int = 0,
) -> Table:
    """Generate synthetic examples from a model.

    Parameters
    ----------
    model : model or fitted estimator
        A rule list, a tree, a scorecard, naive Bayes, a Bayesian network or an HMM.
    n : int, default=100
        The number of rows or, for an HMM, of sequences.
    noise : float, default=0.0
        The fraction of target values or states to change.
    cell_noise : float, default=0.0
        The fraction of feature values to change.
    missing : float, default=0.0
        The fraction of feature values to replace with missing values.
    like : table, optional
        For rules, trees and scorecards, a table whose columns are resampled independently. By
        default, values are uniform over the categories, or over a range around the thresholds.
    length : int, default=20
        The number of steps in each sequence of an HMM.
    random_state : int, default=0
        The random seed.

    Returns
    -------
    Table
        The last column is the target or the state.

    Raises
    ------
    ModelError
        If `model` cannot be sampled, or the row count is not in [1, 20,000,000].

    Examples
    --------
    >>> import symml
    >>> X, y = {"width": [1, 2, 8, 9] * 10}, ["small", "small", "large", "large"] * 10
    >>> sample(symml.DecisionTree().fit(X, y), n=5).shape
    (5, 2)
    """
    model = get_model(model)
    rng = np.random.default_rng(random_state)
    row_count = n * length if is_hmm(model) else n
    if min(n, length) < 1 or row_count > MAX_ROWS:
        cause = f"cannot sample {row_count:,} rows (n={n}, length={length})"
        raise ModelError(cause, fix=f"request 1 to {MAX_ROWS:,} rows, with length at least 1")
    id_column_count = 0
    if isinstance(model, BaseHiddenMarkovModel):
        table = _sample_sequences(model, n, length, random_state)
        id_column_count = 1
    elif isinstance(model, Classifier | ScorecardModel):
        table = _sample_classifier(model, n, like, rng)
    elif isinstance(model, NaiveBayesModel):
        table = _sample_naive_bayes(model, n, rng)
    elif isinstance(model, Network):
        table = _move_target_last(
            as_table(model.sample(n, random_state=random_state)), model.target
        )
    else:
        raise ModelError(
            "only rules, a tree, a scorecard, naive Bayes, a network or an HMM can be sampled"
        )
    *feature_indices, target_index = range(table.shape[1])
    if not (noise or cell_noise or missing):
        return table
    parts = [
        table.select_columns(feature_indices[:id_column_count]),
        add_table_noise(
            table.select_columns(feature_indices[id_column_count:]), cell_noise, missing, rng
        ),
        add_table_noise(table.select_columns([target_index]), noise, 0, rng),
    ]
    return Table(table.attributes, np.hstack([part.values for part in parts]))


def is_hmm(model: Model) -> bool:
    return isinstance(get_model(model), BaseHiddenMarkovModel)


def _sample_sequences(
    model: BaseHiddenMarkovModel, sequence_count: int, length: int, seed: int
) -> Table:
    seeds = np.random.SeedSequence(seed).generate_state(sequence_count).tolist()
    symbols, states = zip(
        *(model.sample(length, sequence_seed) for sequence_seed in seeds), strict=True
    )
    columns = {"sequence": np.repeat(np.arange(sequence_count) + 1, length)}
    schema = [Attribute("sequence", NUMBER)]
    column_specs = [("state", model.states, states)]
    if isinstance(model, HiddenMarkovModel):
        column_specs.insert(0, ("symbol", model.symbols, symbols))
    else:
        measurements = np.reshape(symbols, (sequence_count * length, -1)).T
        columns |= dict(zip(model.emission_names, measurements, strict=True))
        schema += build_schema([Variable(name, kind=NUMBER) for name in model.emission_names])
    for name, values, samples in column_specs:
        schema.append(Attribute(name, CATEGORY, tuple(map(format_category, values))))
        columns[name] = np.array(
            [format_category(value) for sequence in samples for value in sequence], object
        )
    return as_table(columns, schema)


def insert_sequence_separators(sequences: Table) -> Table:
    """Convert to the sequence file layout: symbol and state, with blank rows between sequences."""
    starts = np.flatnonzero(np.diff(sequences.values[:, 0])) + 1
    return Table(sequences.attributes[1:], np.insert(sequences.values[:, 1:], starts, np.nan, 0))


def _move_target_last(table: Table, target: str) -> Table:
    order = sorted(range(table.shape[1]), key=lambda j: table.attributes[j].column == target)
    return table.select_columns(order)


def _sample_naive_bayes(model: NaiveBayesModel, row_count: int, rng: np.random.Generator) -> Table:
    """Sample each row's class from the prior, and its features conditional on that class."""
    classes = draw_states(model.prior, np.zeros(row_count, np.intp), rng)
    columns: list[np.ndarray] = []
    for variable, array in zip(model.variables, model.parameter_tables, strict=True):
        if variable.kind in (COUNTS, WORDS):
            raise ModelError("counts cannot be sampled, as the model has no lengths of texts")
        if variable.kind in (NUMBER, DATE):
            samples = rng.normal(*array[classes].T)
            decimal_places = _compute_decimal_places(array[:, 1].min())
            columns.append(
                samples // SECONDS_PER_DAY * SECONDS_PER_DAY
                if variable.kind == DATE
                else samples.round(decimal_places)
            )
        else:
            columns.append(draw_states(array, classes, rng))
    schema = build_schema([*model.variables, replace(model.class_variable, kind=CATEGORY)])
    return Table(schema, np.column_stack([*columns, classes]).astype(float))


def _sample_classifier(
    model: Classifier | ScorecardModel,
    row_count: int,
    reference_data: Dataset | None,
    rng: np.random.Generator,
) -> Table:
    defined_predicates = {name for name, _ in find_defined_predicates(model.program)}
    defined_predicates |= find_defined_names(model.program)
    defined_predicates |= {attribute.name for attribute in model.schema_}
    bodies = _collect_body_literals(model)
    atoms = [literal for body in bodies for literal in body if isinstance(literal, Atom)]
    for atom in atoms:
        if atom.name not in defined_predicates and not is_built_in(atom.predicate):
            raise ModelError(f"{atom.name} is not a column; first-order data cannot be sampled")
    if not model.schema_:
        raise ModelError("this classifier has no attribute to draw", fix="declare its attributes")
    if reference_data is None:
        thresholds = _collect_thresholds(model)
        declared_names = {
            attribute.name for attribute in model.block.attributes if attribute.categories
        }
        samples = (
            _sample_attribute(
                attribute,
                thresholds[attribute.name],
                attribute.name in declared_names,
                row_count,
                rng,
            )
            for attribute in model.schema_
        )
        attributes, columns = zip(*samples, strict=True)
    else:
        source = as_table(reference_data, model.schema_, model.required_names_)
        attributes = source.attributes
        columns = tuple(rng.choice(column, row_count) for column in source.values.T)
    table = Table(attributes, np.column_stack(columns))
    target = model.target_
    if not model.regression:
        classes = tuple(map(format_category, model.classes_.tolist()))
        target = replace(target, kind=CATEGORY, categories=classes)
    return append_target(table, Target(target, model.predict(table)))


def _sample_attribute(
    attribute: Attribute,
    thresholds: list[float],
    has_declared_categories: bool,
    row_count: int,
    rng: np.random.Generator,
) -> tuple[Attribute, np.ndarray]:
    """Return the attribute and random encoded values. Undeclared categories get one extra value."""
    if not attribute.is_ordered:
        categories = attribute.categories
        if not has_declared_categories:
            extra_category = "false" if categories == ("true",) else "other"
            categories = tuple(dict.fromkeys([*categories, extra_category]))
        codes = rng.integers(len(categories), size=row_count).astype(float)
        return replace(attribute, categories=categories), codes
    unit = DATE_RANGE_UNIT if attribute.kind == DATE else 1
    low, high = (min(thresholds), max(thresholds)) if thresholds else (unit / 2, unit / 2)
    default_margin = unit if attribute.kind == DATE else (abs(low) or 1)
    margin = (high - low) / 2 or default_margin
    lower_bound = max(0, low - margin) if low > 0 else low - margin
    values = rng.uniform(lower_bound, high + margin, row_count)
    if attribute.kind == DATE:
        return attribute, values // SECONDS_PER_DAY * SECONDS_PER_DAY
    is_integer = (
        bool(thresholds) and margin >= 1 and not any(threshold % 1 for threshold in thresholds)
    )
    return attribute, values.round(0 if is_integer else _compute_decimal_places(margin)) + 0.0


def _compute_decimal_places(scale: float) -> int:
    """Return the number of decimal places that shows three significant digits of `scale`."""
    return 2 - int(np.floor(np.log10(scale)))


def _collect_thresholds(model: Classifier | ScorecardModel) -> dict[str, list[float]]:
    """Return the constants that each ordered attribute is compared with, by attribute name."""
    ordered_attributes = {
        attribute.name: attribute for attribute in model.schema_ if attribute.is_ordered
    }
    thresholds: dict[str, list[float]] = defaultdict(list)
    for literals in _collect_body_literals(model):
        operands = [
            (literal.left, literal.right) for literal in literals if isinstance(literal, Compare)
        ]
        bounds = [
            (left, float(right)) for left, right in operands if isinstance(right, int | float)
        ]
        for literal in literals:
            if isinstance(literal, Test) and literal.attribute in ordered_attributes:
                thresholds[literal.attribute] += map(
                    ordered_attributes[literal.attribute].encode, literal.values
                )
            elif isinstance(literal, Atom) and len(literal.args) == 2:
                thresholds[literal.name] += [
                    bound for left, bound in bounds if left == literal.args[1]
                ]
    return thresholds


def _collect_body_literals(model: Classifier | ScorecardModel) -> list[list[Test | Atom | Compare]]:
    rules: list[Rule | Clause] = [*model.rules_, *model.program.find(Clause)]
    return [[*iter_leaf_conditions(rule.body)] for rule in rules]
