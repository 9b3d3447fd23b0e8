"""Sequence classification with one hidden Markov model per class."""

from collections.abc import Hashable, Iterator, Sequence

import numpy as np
lazy import networkx as nx

from symml.data.targets import split_target
from symml.errors import DataError, Span
from symml.files import PathLike
from symml.jit.interpreter import allow_inexact_interpretation
from symml.logic.distributions import HMM, RandomVariable
from symml.models.hmm.chain import BaseHiddenMarkovModel, parse_sequence_query
from symml.models.naive_bayes.word_counts import decode_texts
from symml.models.probabilistic import (
    ProbabilisticClassifier,
    QueryResult,
    VariableFamily,
    normalize_log_probabilities,
)
from symml.models.random_variables import Variable
lazy from symml.data.dataset import Dataset, Labels
lazy from symml.data.readers import read_table


class SequenceList(list[Sequence[Hashable]]):
    """Sequences that get one prediction each."""

    def to_columns(self) -> dict[str, list[int]]:
        return {"sequence": [*range(1, len(self) + 1)]}


class SequenceClassifier(ProbabilisticClassifier):
    """A classifier with one HMM per class in `models`, all with the same states and symbols."""

    kind = HMM
    QUERY_HELP = "ask `classify [a, b, c]`"

    def __init__(
        self,
        class_variable: Variable,
        prior: np.ndarray,
        models: Sequence[BaseHiddenMarkovModel],
        name: str = "learned",
    ) -> None:
        self.class_variable = class_variable
        self.prior = prior
        self.models = tuple(models)
        self.name = name

    @property
    def graph(self) -> nx.DiGraph:
        """The union of the graphs of `models`, with the class label prepended to each node."""
        pairs = zip(self.class_variable.labels, self.models, strict=True)
        graphs = ((label, model.graph) for label, model in pairs)
        return nx.union_all(
            [
                nx.relabel_nodes(graph, {node: (label, *node) for node in graph})
                for label, graph in graphs
            ]
        )

    def build_declarations(self) -> list[RandomVariable]:
        first = self.models[0]
        return [
            self.class_variable.to_declaration(True),
            first.state_variable.to_declaration(),
            *first.build_emission_declarations(),
        ]

    def iter_families(self) -> Iterator[VariableFamily]:
        yield self.class_variable, [], self.prior
        for class_families in zip(*(model.iter_families() for model in self.models), strict=True):
            yield (
                class_families[0][0],
                [self.class_variable, *class_families[0][1]],
                np.array([family[2] for family in class_families]),
            )

    def predict_proba(self, X: Dataset) -> np.ndarray:
        sequences = self.models[0].to_sequences(X)
        log_likelihoods = np.array([model.log_likelihoods(sequences) for model in self.models]).T
        with np.errstate(divide="ignore"):
            return normalize_log_probabilities(log_likelihoods + np.log(self.prior))

    @allow_inexact_interpretation()
    def run_query(self, text: str) -> QueryResult:
        _, words = parse_sequence_query(text, ["classify"], self.QUERY_HELP)
        probabilities = self.predict_proba(self.models[0].parse_sequence(words))[0].tolist()
        rows = zip(self.class_variable.states, probabilities, strict=True)
        return [self.class_variable.name, "probability"], [*map(list, rows)]

    def read_data(
        self, paths: Sequence[PathLike], target: str | None = None, labelled: bool = True
    ) -> tuple[SequenceList, Labels | None]:
        lines, y = read_sequence_column(paths, target or self.class_variable.name, labelled)
        sequences: Iterator[Sequence[Hashable]] = (
            self.models[0].parse_sequence(line.split())[0] if line else [] for line in lines
        )
        return SequenceList(sequences), y


def read_sequence_column(
    paths: Sequence[PathLike], target: str | None, labelled: bool
) -> tuple[list[str], Labels | None]:
    """Read the column with the longest texts as sequences, and `target` if `labelled` is true."""
    table, y = read_table(*paths), None
    if labelled:
        table, y = split_target(table, target)
    mean_lengths = [
        0 if attribute.column == target else np.mean([*map(len, attribute.categories)] or [0])
        for attribute in table.attributes
    ]
    if not any(mean_lengths):
        fix = "give a table with a header, a column of symbols separated by spaces, and a class"
        raise DataError("there is no column of sequences here", Span(str(paths[0])), fix)
    return decode_texts(table, int(np.argmax(mean_lengths))), y
