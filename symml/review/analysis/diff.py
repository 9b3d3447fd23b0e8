"""Comparison of two models by their statements, their semantics and their predictions on data."""

from collections.abc import Iterator
from dataclasses import replace
from difflib import SequenceMatcher

import numpy as np

from symml.data.dataset import Dataset, Labels
from symml.errors import DataError, LimitError, ModelError
from symml.logic.classifiers import OTHERWISE, Rule
from symml.logic.program import Program
from symml.logic.schema import Attribute, format_category
from symml.models.classifier import Classifier
from symml.models.labels import align_labels, factorize_labels
from symml.models.protocol import Model, get_model
from symml.models.scorecard import ScorecardModel
from symml.progress import track_progress
from symml.review.analysis.box_coverage import BoxSet, iter_set_bits
from symml.review.analysis.declaration_diff import align_bodies, compare_declarations
from symml.review.analysis.diff_results import ModelDiff, PredictionChange, StatementChange
from symml.review.analysis.model_evaluation import DecisionModel, ModelEvaluation
from symml.review.analysis.overlaps import compute_same_label_masks
from symml.review.analysis.score_diff import ScorecardComparison
from symml.review.analysis.statement_diff import (
    find_differing_answer,
    format_rule,
    get_program,
    index_statements,
)


def diff(old: Model, new: Model, data: Dataset | None = None, y: Labels | None = None) -> ModelDiff:
    """Compare two models or knowledge bases by their statements and their predictions.

    Parameters
    ----------
    old, new : fitted estimator, model or KnowledgeBase
        The two versions to compare.
    data : path, list of paths or dataset, default=None
        Examples in any form that both models predict on. Adds the rows whose prediction changes,
        and each model's scores.
    y : array-like or str, default=None
        The true values, or the name of their column. Defaults to each model's target column.

    Returns
    -------
    ModelDiff
        The changed statements, whether the models are equivalent, and a counterexample if not.

    Raises
    ------
    ModelError
        If `data` is given and a model does not predict.
    DataError
        If the models read different numbers of rows from `data`.

    Examples
    --------
    >>> import symml
    >>> old = symml.Classifier.parse("classifier c { r1: if age > 30 then low. otherwise high. }")
    >>> new = symml.Classifier.parse("classifier c { r1: if age > 40 then low. otherwise high. }")
    >>> result = symml.diff(old, new)
    >>> result.equivalent, result.case
    (False, {'age': 35})
    >>> print(result.outcome)
    low by r1 becomes high by otherwise
    """
    old, new = get_model(old), get_model(new)
    programs = get_program(old), get_program(new)
    if programs[0] is None or programs[1] is None:
        result = ModelDiff([], None, has_text=False)
    else:
        result = _compare_programs(old, new, programs[0], programs[1])
    if data is None:
        return result
    if not (isinstance(old, DecisionModel) and isinstance(new, DecisionModel)):
        raise ModelError("only models that predict can be compared on data", fix="omit --data")
    return _compare_on_data(result, ModelEvaluation(old, data, y), ModelEvaluation(new, data, y))


def _compare_programs(
    old: Model, new: Model, old_program: Program, new_program: Program
) -> ModelDiff:
    """Return the diff of two programs, which are equivalent only if no other statement changed.

    The rules of two models are compared by meaning, and other statements by their normalized text.
    """
    comparison: _RuleListComparison | ScorecardComparison | None = None
    if isinstance(old, Classifier) and isinstance(new, Classifier):
        comparison = _RuleListComparison(old, new)
    elif isinstance(old, ScorecardModel) and isinstance(new, ScorecardModel):
        comparison = ScorecardComparison(old, new)
    old_statements, new_statements = (
        index_statements(model, comparison is not None) for model in (old, new)
    )
    changes = [
        StatementChange("removed", old=text)
        for key, text in old_statements.items()
        if key not in new_statements
    ]
    changes += [
        StatementChange("added", new=text)
        for key, text in new_statements.items()
        if key not in old_statements
    ]
    result = comparison.compute_diff() if comparison else ModelDiff([], True)
    result = replace(result, changes=[*result.changes, *changes])
    if not changes or result.equivalent is False:
        return result
    answer = find_differing_answer(
        old_program, new_program, old_statements.keys() ^ new_statements.keys()
    )
    return replace(result, equivalent=False if answer else None, answer=answer)


class _RuleListComparison:
    """Two rule lists over one domain partition. `rules` has the old rules, then the new rules."""

    def __init__(self, old: Classifier, new: Classifier) -> None:
        self.rules = [*old.rules_, *new.rules_]
        self.old_rule_count = len(old.rules_)
        schema: dict[str, Attribute] = {}
        bodies = [*align_bodies(old, schema), *align_bodies(new, schema)]
        self.box_set = BoxSet(list(schema.values()), bodies)
        self.partition = self.box_set.partition
        self.declaration_changes = list(compare_declarations(old, new, self.partition.is_exact))
        self.is_comparable = len({attribute.column for attribute in schema.values()}) == len(schema)
        pairs = zip(self.box_set.boxes, self.rules, strict=True)
        self.signatures = [
            (frozenset(box.items()), format_category(rule.label)) for box, rule in pairs
        ]
        old_signatures = self.signatures[: self.old_rule_count]
        new_signatures = self.signatures[self.old_rule_count :]
        matcher = SequenceMatcher(None, old_signatures, new_signatures, autojunk=False)
        matching_blocks = matcher.get_matching_blocks()
        self.unchanged_pairs = {
            old_start + k: self.old_rule_count + new_start + k
            for old_start, new_start, size in matching_blocks
            for k in range(size)
        }

    def compute_diff(self) -> ModelDiff:
        """Compare the two blocks, assuming that the statements around them are the same."""
        changes = [*self._iter_rule_changes(), *self.declaration_changes]
        try:
            disagreement = next(self._iter_disagreements(), None) if self.is_comparable else None
        except LimitError:
            return ModelDiff(changes, None)
        if disagreement is None:
            is_proved = self.is_comparable and not self.declaration_changes
            return ModelDiff(changes, True if is_proved else None)
        if not self.partition.is_exact:
            return ModelDiff(changes, None)
        point, old_rule, new_rule = disagreement
        outcome = PredictionChange(old_rule.label, old_rule.name, new_rule.label, new_rule.name)
        return ModelDiff(changes, False, self.partition.decode_point(point), outcome)

    def _iter_rule_changes(self) -> Iterator[StatementChange]:
        """Yield the changed rules, pairing them by box and label first and then by name."""
        rules = self.rules
        pairs = dict(self.unchanged_pairs)
        for keys in (self.signatures, [rule.name for rule in rules]):
            paired_indices = set(pairs.values())
            unpaired_by_key = {
                keys[j]: j
                for j in reversed(range(self.old_rule_count, len(rules)))
                if j not in paired_indices
            }
            for i in range(self.old_rule_count):
                if i not in pairs and keys[i] in unpaired_by_key:
                    pairs[i] = unpaired_by_key.pop(keys[i])
        for i in range(self.old_rule_count):
            if i not in pairs:
                yield StatementChange("removed", old=format_rule(rules[i]))
            elif change_type := self._classify_change(i, pairs[i]):
                yield StatementChange(
                    change_type, format_rule(rules[i]), format_rule(rules[pairs[i]])
                )
        added_indices = sorted(set(range(self.old_rule_count, len(rules))) - set(pairs.values()))
        yield from (StatementChange("added", new=format_rule(rules[j])) for j in added_indices)

    def _classify_change(self, old_index: int, new_index: int) -> str:
        """Return the kind of change between two paired rules, or "" if there is none."""
        old_name = self.rules[old_index].name
        if self.signatures[old_index] != self.signatures[new_index]:
            return "changed"
        if old_index not in self.unchanged_pairs and old_name != OTHERWISE:
            return "moved"
        return "renamed" if old_name != self.rules[new_index].name else ""

    def _iter_disagreements(self) -> Iterator[tuple[list[int], Rule, Rule]]:
        """Yield (point, old rule, new rule) where the deciding rules have different labels.

        Two unchanged rules keep their relative order, so such pairs are skipped.
        """
        box_set = self.box_set
        same_label_masks = compute_same_label_masks(self.rules)
        new_rules = (1 << len(self.rules)) - (1 << self.old_rule_count)
        edited_rules = new_rules & ~sum(1 << j for j in self.unchanged_pairs.values())
        for i in track_progress(range(self.old_rule_count), "comparing rules"):
            region = box_set.intersect_boxes(i)
            earlier_rules = (1 << i) - 1
            candidates = new_rules
            if i in self.unchanged_pairs:
                candidates = edited_rules & ((1 << self.unchanged_pairs[i]) - 1)
            conflicting_rules = candidates & ~same_label_masks[i]
            conflicting_rules = box_set.find_intersecting_boxes(region, conflicting_rules)
            if (
                conflicting_rules.bit_count() > 2
                and box_set.find_uncovered_region(region, earlier_rules) is None
            ):
                continue
            for j in iter_set_bits(conflicting_rules):
                point = box_set.find_uncovered_point(
                    box_set.intersect_boxes(i, j), earlier_rules | new_rules & (1 << j) - 1
                )
                if point is not None:
                    yield point, self.rules[i], self.rules[j]


def _compare_on_data(result: ModelDiff, old: ModelEvaluation, new: ModelEvaluation) -> ModelDiff:
    if old.row_count != new.row_count:
        raise DataError(
            f"one model finds {old.row_count} rows in the data, and the other {new.row_count}"
        )
    old_decisions, new_decisions = old.decisions, new.decisions
    classes, codes = factorize_labels(old_decisions.prediction)
    is_regression = old.is_regression and new.is_regression
    is_changed = (
        old_decisions.prediction != new_decisions.prediction
        if is_regression
        else align_labels(new_decisions.prediction, classes)[1] != codes
    )
    changed_rows = np.flatnonzero(is_changed)
    groups: dict[tuple, PredictionChange] = {}
    columns = (
        column[changed_rows].tolist()
        for column in (
            old_decisions.prediction,
            old_decisions.rule,
            new_decisions.prediction,
            new_decisions.rule,
        )
    )
    for row, *key in zip(changed_rows.tolist(), *columns, strict=True):
        groups.setdefault(tuple(key), PredictionChange(*key)).rows.append(row + 1)
    flips = sorted(groups.values(), key=lambda flip: -len(flip.rows))
    old_scores, new_scores = (
        {title: value for title, _, value in evaluation.compute_measures()}
        for evaluation in (old, new)
    )
    measures = {
        title: (old_scores[title], new_scores[title]) for title in old_scores if title in new_scores
    }
    equivalent = False if flips else result.equivalent
    return replace(
        result, equivalent=equivalent, rows=old.row_count, flips=flips, measures=measures
    )
