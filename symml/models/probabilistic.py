"""Base classes for Bayesian networks, naive Bayes models and hidden Markov models."""

import gzip
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from symml.data.table import Table
from symml.errors import ModelError
from symml.files import PathLike, get_suffix, write_atomically
from symml.logic.distributions import Distribution, ProbabilityBlock, RandomVariable
from symml.logic.parser import parse_program
from symml.logic.printer import program_text
from symml.logic.program import Program
from symml.logic.schema import Attribute
from symml.models.bayesian_network.formats import NETWORK_FORMATS
from symml.models.decisions import Decisions
from symml.models.label_validation import compute_default_score
from symml.models.labels import to_label_array
from symml.models.probability_tables import compute_table_shape, format_table, iter_distributions
from symml.models.random_variables import Variable, build_schema
lazy from symml.data.dataset import Dataset, Labels, SampleWeight
lazy from symml.data.frames import as_table
lazy from symml.review.notebook import html

type QueryResult = tuple[list[str], list[list[Any]]]
"""A header and rows."""

type VariableFamily = tuple[Variable, Sequence[Variable], np.ndarray]
"""A variable, its parents, and its table."""


class BaseProbabilisticModel:
    """An immutable block of probability tables. `source` is the program it came from, if any."""

    kind: str
    name: str
    source: Program | None = None
    regression = False

    @classmethod
    def parse(cls, text: str) -> Self:
        """Parse a model from text.

        Parameters
        ----------
        text : str
            Source text with exactly one block of this model's type.

        Returns
        -------
        model : object
            The model that the block defines.
        """
        program = parse_program(text)
        blocks = [block for block in program.find(ProbabilityBlock) if block.kind == cls.kind]
        if len(blocks) != 1:
            raise ModelError(f"the text must have one `{cls.kind}` block, and has {len(blocks)}")
        return cls.from_program(program, blocks[0].name)

    @classmethod
    def from_program(cls, source: Program, name: str) -> Self:
        """Build the model from the block called `name` in `source`."""
        block = next(
            block
            for block in source.find(ProbabilityBlock)
            if (block.kind, block.name) == (cls.kind, name)
        )
        model = cls.from_block(block)
        model.source, model.block = source, block
        return model

    @classmethod
    def from_block(cls, block: ProbabilityBlock) -> Any:
        raise NotImplementedError

    @property
    def family_name(self) -> str:
        return self.kind

    def build_declarations(self) -> list[RandomVariable]:
        raise NotImplementedError

    def iter_families(self) -> Iterator[VariableFamily]:
        raise NotImplementedError

    @cached_property
    def block(self) -> ProbabilityBlock:
        items: list[RandomVariable | Distribution] = [*self.build_declarations()]
        for family in self.iter_families():
            first, *rest = iter_distributions(*family, include_zeros=len(family[0].states) <= 2)
            items += [replace(first, comments=replace(first.comments, leading=("",))), *rest]
        return ProbabilityBlock(self.name, kind=self.kind, items=tuple(items))

    def has_valid_state(self) -> bool:
        """Return whether the shape of each loaded table matches its variables."""
        return all(
            list(table.shape) == compute_table_shape(variable, parents)
            for variable, parents, table in self.iter_families()
        )

    def format_tables(self) -> list[tuple[str, list[str], list[list[object]]]]:
        """Return the title, header and rows of each probability table."""
        return [format_table(*family) for family in self.iter_families()]

    @property
    def completion_words(self) -> list[str]:
        """The variable and state names that a query may use."""
        variables = (family[0] for family in self.iter_families())
        return list(
            dict.fromkeys(
                word for variable in variables for word in (variable.name, *variable.states)
            )
        )

    def save(self, path: PathLike) -> None:
        """Write the model as text, with any comments and clauses that were loaded with it.

        Parameters
        ----------
        path : str or path-like
            The output file. A `.gz` suffix compresses it. A network may also be written as
            `.bif`, `.net` (Hugin) or `.xmlbif`.
        """
        is_compressed = str(path).lower().endswith(".gz")
        content = self._format_file(str(path).lower().removesuffix(".gz")).encode()
        with write_atomically(path) as temporary_path:
            temporary_path.write_bytes(
                gzip.compress(content, mtime=0) if is_compressed else content
            )

    def _format_file(self, file_name: str) -> str:
        if (suffix := get_suffix(file_name)) in (".npz", *NETWORK_FORMATS):
            raise ModelError(f"this model cannot be saved as {suffix}", fix="name a .kb file")
        return program_text(self.source or Program((self.block,)), version=True)

    def __str__(self) -> str:
        return str(self.block)

    def __repr__(self) -> str:
        return f"<{self.kind} {self.name}>"

    def _repr_html_(self) -> str:
        return html(self)


class ProbabilisticClassifier(BaseProbabilisticModel):
    """A model that computes the distribution of `class_variable` for each row."""

    class_variable: Variable

    @property
    def classes_(self) -> np.ndarray:
        return to_label_array(self.class_variable.labels, Attribute("x", self.class_variable.kind))

    def predict_proba(self, X: Dataset) -> np.ndarray:
        raise NotImplementedError

    def predict(self, X: Dataset) -> np.ndarray:
        """Predict the most probable class of each row.

        Parameters
        ----------
        X : table-like or sequences
            The inputs.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return self.decide(X).prediction

    def decide(self, X: Dataset) -> Decisions:
        """Predict the most probable class of each row, and report its probability.

        Parameters
        ----------
        X : table-like or sequences
            The inputs.

        Returns
        -------
        Decisions
        """
        return Decisions.from_probabilities(self.classes_, self.predict_proba(X))

    def score(
        self, X: Dataset, y: Labels | None, sample_weight: SampleWeight | None = None
    ) -> float:
        """Return the accuracy.

        Parameters
        ----------
        X : table-like or sequences
            The inputs.
        y : array-like of shape (n_samples,)
            The true labels.
        sample_weight : array-like of shape (n_samples,), optional
            The weight of each row.

        Returns
        -------
        float
        """
        return compute_default_score(self, X, y, sample_weight)


class TabularProbabilisticClassifier(ProbabilisticClassifier):
    """A `ProbabilisticClassifier` whose input is a table with the columns in `schema_`."""

    @cached_property
    def schema_(self) -> tuple[Attribute, ...]:
        raise NotImplementedError

    @property
    def required_names_(self) -> set[str]:
        return {attribute.name for attribute in self.schema_}

    @property
    def target_(self) -> Attribute:
        input_variables = [Variable(attribute.name, (0,)) for attribute in self.schema_]
        return replace(
            build_schema([*input_variables, self.class_variable])[-1], kind=self.class_variable.kind
        )

    def _to_table(self, X: Dataset) -> Table:
        return as_table(X, self.schema_, self.required_names_)


def normalize_log_probabilities(log_probabilities: np.ndarray) -> np.ndarray:
    """Convert each row of unnormalized log probabilities to probabilities that sum to 1."""
    row_maxima = log_probabilities.max(axis=1, keepdims=True)
    check_nonzero_probability(row_maxima[:, 0])
    probabilities = np.exp(log_probabilities - row_maxima)
    return np.divide(probabilities, probabilities.sum(axis=1, keepdims=True), out=probabilities)


def check_nonzero_probability(log_probabilities: np.ndarray, item_name: str = "row") -> None:
    """Raise ModelError for the first -inf in `log_probabilities`, labelled with `item_name`."""
    zero_indices = np.flatnonzero(log_probabilities == -np.inf)
    if zero_indices.size:
        is_single = len(log_probabilities) == 1
        item_label = f"this {item_name}" if is_single else f"{item_name} {zero_indices[0] + 1}"
        cause = f"{item_label} is impossible: the model gives it probability 0"
        raise ModelError(cause, fix="check its values, and the zeros in the model's tables")
