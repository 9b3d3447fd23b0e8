"""The association model: mined itemsets and rules, and anomaly detection with them."""

from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property, reduce
from operator import and_
from typing import NamedTuple

import numpy as np

from symml.data.readers import read_table
from symml.data.transactions.dataset import Transactions
from symml.data.transactions.reader import read_examples, read_with_layout
from symml.files import PathLike, write_text
from symml.logic.parser import parse_program
from symml.logic.printer import program_text
from symml.logic.program import Program
from symml.logic.schema import format_category
from symml.models.associations import serialization
from symml.models.associations.collections import (
    AssociationRule,
    AssociationRules,
    Itemsets,
    format_items,
)
from symml.models.associations.items import ItemDefinitions
from symml.models.decisions import Decisions
from symml.progress import track_progress
lazy from symml.data.dataset import Dataset


class Anomaly(NamedTuple):
    """A basket that contains a rule's antecedent but not all of its consequent.

    Attributes
    ----------
    row : int
        The zero-based index of the basket.
    name : hashable
        The basket's identifier.
    score : float
        The rule's confidence, or 1 if the rule has no counts.
    rule : AssociationRule
        The violated rule.
    missing : tuple
        The items of the consequent that the basket lacks.
    """

    row: int
    name: Hashable
    score: float
    rule: AssociationRule
    missing: tuple[Hashable, ...]

    def __str__(self) -> str:
        return f"{self.name} lacks {format_items(self.missing)}, against {self.rule}"


class Associations:
    """The model that `Apriori` learns, and that `load` returns for its `.kb` file.

    Parameters
    ----------
    itemsets : Itemsets
        The frequent itemsets.
    rules : AssociationRules
        The association rules.
    item_definitions : ItemDefinitions
        How data is converted to baskets of items.

    Attributes
    ----------
    itemsets_ : Itemsets
        The frequent itemsets, most frequent first.
    rules_ : AssociationRules
        The rules, most confident first.
    n_baskets_ : int
        The number of baskets that were mined.

    Examples
    --------
    >>> from symml import Apriori
    >>> baskets = [["bread", "butter"]] * 9 + [["bread"]]
    >>> model = Apriori().fit(baskets).model_
    >>> [(anomaly.row, anomaly.missing) for anomaly in model.anomalies(baskets)]
    [(9, ('butter',))]
    """

    kind = family_name = "associations"
    regression = False

    def __init__(
        self, itemsets: Itemsets, rules: AssociationRules, item_definitions: ItemDefinitions
    ) -> None:
        self.itemsets_, self.rules_, self.item_definitions = itemsets, rules, item_definitions
        self.n_baskets_ = itemsets.n_baskets

    @classmethod
    def from_program(cls, program: Program) -> Associations:
        model = cls(*serialization.read_associations(program))
        model.program = program
        return model

    @cached_property
    def program(self) -> Program:
        return parse_program(self.to_text())

    def to_text(self) -> str:
        """Return the model as knowledge base text. A loaded model retains its comments."""
        if "program" in vars(self):
            return program_text(self.program, version=True)
        return serialization.format_associations(self.itemsets_, self.rules_, self.item_definitions)

    def save(self, path: PathLike) -> None:
        """Write the model as a knowledge base.

        Parameters
        ----------
        path : str or path-like
            The output file.
        """
        write_text(path, self.to_text())

    def __str__(self) -> str:
        sizes = f"{len(self.itemsets_):,} itemsets and {len(self.rules_):,} rules"
        return f"{sizes} in {self.n_baskets_:,} baskets\n{self.rules_ or self.itemsets_!r}"

    def anomalies(self, X: Dataset) -> list[Anomaly]:
        """Find the baskets that violate a rule.

        Parameters
        ----------
        X : baskets, table-like or sequence of observations
            Data in the form that was mined.

        Returns
        -------
        list of Anomaly
            One per violating basket, with its most confident violated rule, by descending score.
        """
        return list(self._iter_anomalies(self.item_definitions.to_baskets(X)))

    def anomaly_scores(self, X: Dataset) -> np.ndarray:
        """Return the confidence of the most confident rule that each basket violates, or 0.

        Parameters
        ----------
        X : baskets, table-like or sequence of observations
            Data in the form that was mined.

        Returns
        -------
        ndarray of shape (n_baskets,)
        """
        return np.nan_to_num(self.decide(X).confidence)

    def decide(self, X: Dataset) -> Decisions:
        """Report the most confident rule that each basket violates.

        Parameters
        ----------
        X : baskets, table-like or sequence of observations
            Data in the form that was mined.

        Returns
        -------
        Decisions
            The prediction lists the missing items, or is "" if the basket violates no rule.
        """
        baskets = self.item_definitions.to_baskets(X)
        missing, names = np.full((2, len(baskets)), "", object)
        scores = np.full(len(baskets), np.nan)
        for row, _, score, rule, missing_items in self._iter_anomalies(baskets):
            missing[row], names[row], scores[row] = format_items(missing_items), rule.name, score
        return Decisions(missing, names, scores)

    def scores(self, X: Dataset) -> dict[str, int]:
        scores = self.anomaly_scores(X)
        return {"baskets": len(scores), "anomalies": int(np.count_nonzero(scores))}

    def read_data(
        self, paths: Sequence[PathLike], target: str | None = None, labelled: bool = True
    ) -> tuple[Transactions, None]:
        """Read baskets from `paths`, with the layout and item definitions of the mined data."""
        item_definitions = self.item_definitions
        if not item_definitions.clauses:
            X = read_with_layout(paths, item_definitions.layout)
            return item_definitions.to_baskets(X), None
        X = read_examples(paths, target or item_definitions.layout.target) or read_table(
            *paths, schema=item_definitions.schema, required_names=item_definitions.required_names
        )
        return item_definitions.to_baskets(X), None

    def _iter_anomalies(self, baskets: Transactions) -> Iterator[Anomaly]:
        rules, names = self.rules_, baskets.list_ids()
        codes = {format_category(item): code for code, item in enumerate(rules.vocabulary)}
        code_map = np.array([codes.get(format_category(item), -1) for item in baskets.vocabulary])
        get_tidset = baskets.recode_items(rules.vocabulary, code_map).build_tidset_getter()
        unflagged_rows = (1 << len(names)) - 1  # sets of rows are integer bitsets
        joint_counts, antecedent_counts, _ = rules.counts[rules.order].T
        confidences = np.divide(
            joint_counts,
            antecedent_counts,
            out=np.ones(len(joint_counts)),
            where=joint_counts * antecedent_counts > 0,
        )
        ranks = np.argsort(-confidences, kind="stable")
        sides = (rules.get_item_codes(rules.order[ranks], side) for side in (0, 1))
        for rank, antecedent, consequent in zip(
            track_progress(ranks, "checking"), *sides, strict=True
        ):
            matching_rows = reduce(and_, map(get_tidset, antecedent), unflagged_rows)
            if not matching_rows:
                continue
            violating_rows = matching_rows & ~reduce(and_, map(get_tidset, consequent))
            if violating_rows:
                unflagged_rows &= ~violating_rows
                rule = rules[rank]
                missing_rows_by_item = {
                    rules.vocabulary[code]: set(
                        _unpack_row_indices(violating_rows & ~get_tidset(code))
                    )
                    for code in consequent
                }
                for row in _unpack_row_indices(violating_rows):
                    missing = tuple(
                        item for item, rows in missing_rows_by_item.items() if row in rows
                    )
                    yield Anomaly(row, names[row], float(confidences[rank]), rule, missing)


def _unpack_row_indices(bits: int) -> list[int]:
    packed = np.frombuffer(bits.to_bytes(bits.bit_length() // 8 + 1, "little"), np.uint8)
    return np.unpackbits(packed, bitorder="little").view(bool).nonzero()[0].tolist()
