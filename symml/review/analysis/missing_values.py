"""Finding values of an observation's missing attributes that would give it another class."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain, compress, islice
from typing import NamedTuple

import numpy as np

from symml.errors import QueryError
from symml.logic.classifiers import Test
from symml.logic.clauses import Atom, Clause
from symml.logic.program import Observation
from symml.logic.schema import NUMBER, Attribute
from symml.logic.terms import Constant
from symml.logic.unification import list_leaf_terms
from symml.models.classifier import Classifier
from symml.models.labels import to_constant
from symml.models.scorecard import ScorecardModel
from symml.review.analysis.box_coverage import BoxSet, Region, iter_set_bits
from symml.review.analysis.domain_partition import compute_representative_values

MAX_CLASS_CHANGES = 3
type Completion = dict[str, Constant]
"""Values for some missing attributes, by name."""


class ClassChange(NamedTuple):
    """Values for missing attributes, and the other class that the model gives with them."""

    values: Completion
    label: Constant


def add_values(observation: Observation, values: Completion) -> Observation:
    facts = (Atom(name, (observation.name, value)) for name, value in values.items())
    return replace(observation, facts=(*observation.facts, *facts))


def find_class_changes(
    model: Classifier | ScorecardModel, observation: Observation, excluded: Collection[str] = ()
) -> list[ClassChange]:
    """Return a few ways to change the class, without giving a value to any of `excluded`.

    Each is confirmed by a prediction. For a rule list that tests only columns, there is one
    whenever any values change the class. For a scorecard the search is greedy, and an attribute
    that only clauses read is tried alone, at values around their constants.
    """
    known_names = {fact.name for fact in observation.facts}
    if model.regression or model.required_names_ <= {*known_names, *excluded}:
        return []
    search = _CompletionSearch(model, observation, excluded)
    if isinstance(model, ScorecardModel):
        completions = search.iter_score_completions(model)
    else:
        completions = search.iter_rule_completions()
    completions = chain(completions, search.iter_trial_completions())
    changes = (ClassChange(values, search.predict_label(values)) for values in completions)
    return list(islice((item for item in changes if item.label != search.label), MAX_CLASS_CHANGES))


class _CompletionSearch:
    """The rules' boxes, and a last box for the rows that agree with the observation."""

    def __init__(
        self,
        model: Classifier | ScorecardModel,
        observation: Observation,
        excluded: Collection[str],
    ) -> None:
        self.model, self.observation = model, observation
        self.label = self.predict_label({})
        known_tests = [Test(name, "missing") for name in excluded]
        for fact in observation.facts:
            match fact.args:
                case (observation.name, str() | int() | float() as value):
                    known_tests.append(Test(fact.name, "=", (value,)))
        self.known_names = {test.attribute for test in known_tests}
        self.known_box = len(model.rules_)
        self.boxes = BoxSet(model.schema_, [*(rule.body for rule in model.rules_), known_tests])

    def predict_label(self, values: Completion) -> Constant:
        return to_constant(self.model.predict([add_values(self.observation, values)])[0])

    def _decode_corner(self, region: Region) -> Completion:
        """Return the lowest values of the missing attributes for which `region` needs one."""
        return {
            attribute.name: attribute.decode(codes[next(iter_set_bits(region[axis]))])
            for axis, (attribute, codes) in self.boxes.partition.columns.items()
            if attribute.name not in self.known_names and not region[axis] & 1
        }

    def iter_rule_completions(self) -> Iterator[Completion]:
        """Yield values with which a rule for another class is the first that holds."""
        for index, rule in enumerate(self.model.rules_):
            if rule.label != self.label:
                region = self.boxes.intersect_boxes(self.known_box, index)
                uncovered = self.boxes.find_uncovered_region(region, (1 << index) - 1)
                if uncovered and (values := self._decode_corner(uncovered)):
                    yield values

    def iter_trial_completions(self) -> Iterator[Completion]:
        """Yield a value that changes the class for each missing attribute that no rule tests."""
        model = self.model
        untested_names = model.required_names_ - self.known_names - self.boxes.partition.axes.keys()
        for attribute in model.schema_:
            if attribute.name in untested_names:
                trials = [{attribute.name: value} for value in self._list_trial_values(attribute)]
                rows = [add_values(self.observation, values) for values in trials]
                with suppress(QueryError):  # for example, a clause divides by a trial value
                    is_changed = model.predict(rows) != self.label if rows else ()
                    yield from islice(compress(trials, is_changed), 1)

    def _list_trial_values(self, attribute: Attribute) -> list[Constant]:
        if attribute.kind != NUMBER:
            return list(attribute.categories)
        bodies = [clause.body for clause in self.model.program.find(Clause)]
        conditions = [*rule.body for rule in self.model.rules_]
        terms = [*list_leaf_terms([bodies, conditions])]
        terms += [*test.values for test in conditions if isinstance(test, Test)]
        numbers = {term for term in terms if isinstance(term, int | float)}
        codes = compute_representative_values(numbers, is_date=False)
        return [attribute.decode(code) for code in codes if code]

    def iter_score_completions(self, model: ScorecardModel) -> Iterator[Completion]:
        """Add the values that move the score furthest towards the threshold, until it crosses."""
        score = model.compute_scores([self.observation])[0]
        is_positive = model.predict_from_scores(np.array([np.inf]))[0] == self.label
        direction = -1 if is_positive else 1
        values: Completion = {}
        additions = self._list_additions()
        while candidates := [item | values for item in additions if item.keys() - values.keys()]:
            rows = [add_values(self.observation, candidate) for candidate in candidates]
            gains = direction * (model.compute_scores(rows) - score)
            if gains.max() <= 0:
                return
            values, score = candidates[gains.argmax()], score + direction * gains.max()
            if self.predict_label(values) != self.label:
                yield values
                return

    def _list_additions(self) -> list[Completion]:
        """Return each distinct value of each missing attribute, and values for each whole rule."""
        additions: list[Completion] = [
            {attribute.name: attribute.decode(code)}
            for attribute, codes in self.boxes.partition.columns.values()
            if attribute.name not in self.known_names
            for code in codes[1:]
        ]
        regions = (self.boxes.intersect_boxes(self.known_box, i) for i in range(self.known_box))
        return additions + [self._decode_corner(region) for region in regions if all(region)]
