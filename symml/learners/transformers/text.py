"""The step that turns a text into counts of its words."""

import math
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from symml.data.dataset import Labels
from symml.data.table import Table
from symml.errors import ModelError
from symml.learners.transformers.base import ColumnBlock, ColumnSelection, Transformer
from symml.logic.classifiers import Test
from symml.logic.clauses import Atom, Clause
from symml.logic.program import Statement
from symml.logic.schema import NUMBER, Attribute
from symml.logic.terms import Var
from symml.preparation.vocabulary import choose_words, count_words, is_text

WORD_COUNT = "word_count"  # the built-in predicate
ROW, TEXT, COUNT = Var("Row"), Var("Text"), Var("N")


class Words(Transformer):
    """Replace free-text columns with word counts.

    Parameters
    ----------
    columns : str or sequence of str, default=()
        The columns to replace. By default, every column that looks like free text.
    max_words : int, default=500
        The maximum number of words per column. The most informative about the class are selected
        or, without labels, the most frequent.
    min_texts : int, default=2
        The minimum number of training texts in which a word must occur.

    Attributes
    ----------
    words_ : dict of int to dict
        For each source column index, the word that each new attribute counts.

    Raises
    ------
    ModelError
        From `fit`, if a parameter is invalid.

    Examples
    --------
    >>> Words("note").fit_transform({"note": ["Wheat, more wheat", "no wheat"]}).row(0)
    {'wheat': 2}
    """

    def __init__(
        self, columns: ColumnSelection = (), max_words: int = 500, min_texts: int = 2
    ) -> None:
        self.columns, self.max_words, self.min_texts = columns, max_words, min_texts

    def _fit(self, table: Table, y: Labels | None) -> None:
        self._validate_numeric_parameter("max_words", 1, integer=True)
        self._validate_numeric_parameter("min_texts", 1, integer=True)
        column_indices = self._select_columns(
            table, lambda attribute: not attribute.is_ordered, "texts"
        )
        if not self.columns:
            column_indices = [
                j for j in column_indices if is_text(table.attributes[j], table.values[:, j])
            ]
        if not column_indices:
            raise ModelError("no column looks like free text", fix="name one, as in words(title)")
        classes = (
            np.zeros(len(table), np.intp) if y is None else self._encode_classes(y, len(table))
        )
        self.words_: dict[int, dict[Attribute, str]] = {}
        for j in column_indices:
            source, row_mask = table.attributes[j], ~np.isnan(table.values[:, j]) & (classes >= 0)
            texts = [source.categories[int(code)] for code in table.values[row_mask, j]]
            words = choose_words(texts, classes[row_mask], self.max_words, self.min_texts)
            headers = (
                [f"{source.column} {word}" for word in words] if len(column_indices) > 1 else words
            )
            count_attributes = self._create_attributes(headers, Attribute("", NUMBER), source)
            self.words_[j] = dict(zip(count_attributes, words, strict=True))
            self.removed_names_.add(source.name)

    def apply_to_table(self, table: Table) -> Table:
        blocks: dict[int, ColumnBlock] = {}
        for j, words in self.words_.items():
            counts = count_words(table.attributes[j], table.values[:, j], [*words.values()])
            blocks[j] = list(words), counts
        return self._replace_columns(table, blocks)

    def build_statements(self, names: Collection[str]) -> list[Statement]:
        return [
            Clause(
                Atom(count_attribute.name, (ROW, COUNT)),
                (Atom(self.schema_[j].name, (ROW, TEXT)), Atom(WORD_COUNT, (TEXT, word, COUNT))),
            )
            for j, words in self.words_.items()
            for count_attribute, word in words.items()
            if count_attribute.name in names
        ]

    def rewrite_test(self, test: Test) -> Test:
        """Return `test` with an integer threshold: `> 0.5` becomes `>= 1`, and `<= 0.5` `= 0`."""
        if test.attribute not in self.output_sources_ or test.op not in (">", "<="):
            return test
        max_count = math.floor(float(test.values[0]))
        if test.op == ">":
            return replace(test, op=">=", values=(max_count + 1,))
        return replace(test, op="<=" if max_count else "=", values=(max_count,))
