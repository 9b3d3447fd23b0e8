"""The comparison of two scorecards, which are equivalent if scores and outcomes always agree."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from symml.errors import LimitError
from symml.logic.schema import Attribute
from symml.logic.scorecards import ScoreRule
from symml.models.labels import to_constant
from symml.models.scorecard import ScorecardModel
from symml.review.analysis.declaration_diff import align_bodies, compare_declarations
from symml.review.analysis.diagnostic import ExampleRow
from symml.review.analysis.diff_results import ModelDiff, PredictionChange, StatementChange
from symml.review.analysis.domain_partition import DomainPartition
from symml.review.analysis.score_functions import Point, ScoreFunction, ScoreSpace
from symml.review.analysis.statement_diff import format_rule

SAMPLE_SIZE = 20_000
"""The number of random points among which an example with different predictions is sought."""
MAX_CANDIDATES = 300  # of which the shortest is shown


class ScorecardComparison:
    """Two scorecards, with their rules renamed to one `schema`."""

    def __init__(self, old: ScorecardModel, new: ScorecardModel) -> None:
        self.models = old, new
        attributes: dict[str, Attribute] = {}
        self.aligned_rules = [
            [
                replace(rule, body=tuple(body))
                for rule, body in zip(model.rules_, align_bodies(model, attributes), strict=True)
            ]
            for model in self.models
        ]
        self.schema = list(attributes.values())
        bodies = (rule.body for rules in self.aligned_rules for rule in rules)
        self.partition = DomainPartition(self.schema, bodies)
        self.declaration_changes = list(compare_declarations(old, new, self.partition.is_exact))

    def compute_diff(self) -> ModelDiff:
        """Compare the two blocks, assuming that the statements around them are the same."""
        outcome_changes = list(self._iter_outcome_changes())
        changes = [*self._iter_rule_changes(), *outcome_changes, *self.declaration_changes]
        if len({attribute.column for attribute in self.schema}) < len(self.schema):
            return ModelDiff(changes, None)
        old_rules, new_rules = self.aligned_rules
        try:
            space = ScoreSpace(self.schema, [*old_rules, *new_rules])
            signed_rules = [*((-1, rule) for rule in old_rules), *((1, rule) for rule in new_rules)]
            difference = space.build_function(signed_rules)
            point = space.find_nonzero_point(difference)
        except LimitError, RecursionError:
            return ModelDiff(changes, None if changes else True)
        if point is None and not outcome_changes:
            return ModelDiff(changes, None if self.declaration_changes else True)
        if not space.partition.is_exact:
            return ModelDiff(changes, None)
        return replace(self._find_example(space, difference, point or {}), changes=changes)

    def _iter_outcome_changes(self) -> Iterator[StatementChange]:
        old, new = (model.block for model in self.models)
        for items in (old.odds, new.odds), (old.outcome, new.outcome):
            if items[0] != items[1]:
                kind = "changed" if all(items) else "removed" if items[0] else "added"
                yield StatementChange(kind, *(str(item or "") for item in items))

    def _iter_rule_changes(self) -> Iterator[StatementChange]:
        """Yield the changed rules. Those with equal effects are paired first, and then by name."""
        old_rules, new_rules = (
            {
                rule.name: (self._build_signature(aligned_rule), format_rule(rule))
                for rule, aligned_rule in zip(model.rules_, rules, strict=True)
            }
            for model, rules in zip(self.models, self.aligned_rules, strict=True)
        )
        for name in [*old_rules]:
            if name in new_rules and old_rules[name][0] == new_rules[name][0]:
                del old_rules[name], new_rules[name]
        names_by_signature = {signature: name for name, (signature, _) in new_rules.items()}
        for name, (signature, text) in [*old_rules.items()]:
            if new_name := names_by_signature.pop(signature, None):
                del old_rules[name]
                yield StatementChange("renamed", text, new_rules.pop(new_name)[1])
        for name, (_, text) in old_rules.items():
            new_text = new_rules.pop(name)[1] if name in new_rules else ""
            yield StatementChange("changed" if new_text else "removed", text, new_text)
        yield from (StatementChange("added", new=text) for _, text in new_rules.values())

    def _build_signature(self, rule: ScoreRule) -> tuple:
        box = frozenset(self.partition.build_box(rule.body).items())
        return box, rule.slope, rule.label, not rule.body

    def _find_example(
        self, space: ScoreSpace, difference: ScoreFunction, point: Point
    ) -> ModelDiff:
        """Return a row with different predictions or, failing that, scores or probabilities.

        Half of the random rows share the cells of `point`, at which the scores differ.
        """
        sizes = [mask.bit_length() for mask in space.partition.full_masks]
        cells = np.random.default_rng(0).integers(sizes, size=(SAMPLE_SIZE, len(sizes)))
        cells[: SAMPLE_SIZE // 2, list(point)] = list(point.values())
        old, new = self.models
        old_function = space.build_function((1, rule) for rule in self.aligned_rules[0])
        old_scores = space.evaluate_function(old_function, cells)
        new_scores = old_scores + space.evaluate_function(difference, cells)
        old_labels = old.predict_from_scores(old_scores).astype(object)
        new_labels = new.predict_from_scores(new_scores).astype(object)
        for is_different in old_labels != new_labels, old_scores != new_scores:
            if is_different.any():
                candidates = cells[is_different][:MAX_CANDIDATES].tolist()
                rows = map(space.partition.decode_point, candidates)
                return self._describe_example(min(rows, key=lambda row: len(str(row))))
        if old.block.odds == new.block.odds or not old_scores.any():
            return ModelDiff([], None)
        score = old_scores[old_scores != 0][0]
        return ModelDiff([], False, answer=f"a score of {score} has another probability")

    def _describe_example(self, row: ExampleRow) -> ModelDiff:
        columns = {column: [value] for column, value in row.items()} or {"": [None]}
        old, new = (model.decide(columns) for model in self.models)
        assert old.score is not None and new.score is not None
        outcome = PredictionChange(
            to_constant(old.prediction[0]),
            old.rule[0],
            to_constant(new.prediction[0]),
            new.rule[0],
            scores=(int(old.score[0]), int(new.score[0])),
        )
        return ModelDiff([], False, row, outcome)
