"""Rewriting a scorecard to ordinary stratified clauses.

For a scorecard `risk`, with `internal_names` roles in lower case:

rule_points(C, This, N, P) :- the conditions of rule N inside context C, P = its points.
...
first_match(C, This, Prediction) :-
    observed(C, This), Score = sum { P, N : rule_points(C, This, N, P) }, the outcome at Score.
risk(This, Prediction) :- first_match(_, This, Prediction).
"""

from collections.abc import Iterator

from symml.engine.compiler.classifier_rewrite import LABEL, RULE_INDEX, ClassifierRewriter
from symml.engine.compiler.observation_rewrite import CONTEXT_VARIABLE, SUBJECT_VARIABLE
from symml.engine.internal_names import EPOCH_SECONDS, FIRST_MATCH, OBSERVED, RULE_POINTS
from symml.logic.clauses import Aggregate, Atom, Clause, Compare, Literal, Or
from symml.logic.scorecards import PointValue, ScorecardBlock, ScoreRule, Slope
from symml.logic.terms import Var

POINTS = Var("#points")
SCORE = Var("#score")
SLOPE_VALUE = Var("#slope_value")
EXAMPLE = CONTEXT_VARIABLE, SUBJECT_VARIABLE


def build_points_atom(name: str) -> Atom:
    """Return the atom that binds `POINTS` for each `RULE_INDEX` that holds in scorecard `name`."""
    return Atom(RULE_POINTS + name, (*EXAMPLE, RULE_INDEX, POINTS))


class ScorecardRewriter(ClassifierRewriter):
    """Generates the clauses of one scorecard block."""

    block: ScorecardBlock

    def iter_clauses(self) -> Iterator[Clause]:
        name, span = self.block.name, self.block.span
        observed = Atom(OBSERVED, EXAMPLE)
        points_atom = build_points_atom(name)
        for rule_index, rule in enumerate(self.block.rules):
            body = *self._lower_rule(rule), Compare("=", RULE_INDEX, rule_index)
            body = self.observation_rewriter.bind_context(body, observed)
            yield Clause(points_atom, body, rule.span)
        total = Aggregate(SCORE, "sum", (POINTS, RULE_INDEX), (points_atom,))
        decision = Atom(FIRST_MATCH + name, (*EXAMPLE, LABEL))
        yield Clause(decision, (observed, total, self._lower_outcome()), span)
        yield Clause(Atom(name, (SUBJECT_VARIABLE, LABEL)), (decision,), span)

    def _lower_rule(self, rule: ScoreRule) -> tuple[Literal, ...]:
        effect = self._lower_slope(rule.slope) if rule.slope else [Compare("=", POINTS, rule.label)]
        return *self.lower_conditions(rule.guard), *effect

    def _lower_slope(self, slope: Slope) -> list[Literal]:
        """Return literals that bind `POINTS`. Of several values, the largest is used."""
        value = Var("#any_value")
        lookup = self.build_lookup(slope.attribute, value)
        literals: list[Literal] = [Aggregate(SLOPE_VALUE, "max", (value,), lookup, slope.span)]
        number = SLOPE_VALUE
        if slope.is_date:
            number = Var("#seconds")
            literals.append(Atom(EPOCH_SECONDS, (SLOPE_VALUE, number), slope.span))
        return [*literals, Compare("is", POINTS, slope.build_clamped_formula(number), slope.span)]

    def _lower_outcome(self) -> Literal:
        outcome = self.block.outcome
        if isinstance(outcome, PointValue):
            return Compare("is", LABEL, outcome.build_formula(SCORE))
        cases = (">=", outcome.positive_label), ("<", outcome.negative_label)
        return Or(
            tuple(
                (Compare(op, SCORE, outcome.score), Compare("=", LABEL, label))
                for op, label in cases
            )
        )
