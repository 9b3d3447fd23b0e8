"""The learner that `symml learn` uses when none is named."""

import numpy as np

from symml.data.dataset import Dataset, Labels, is_database_examples, is_examples
from symml.logic.schema import format_category
from symml.measures.rare_class import find_rare_class
from symml.models.classifier import is_first_order
from symml.models.labels import factorize_labels
from symml.progress import log_note
lazy from symml.learners.rulelist.learner import RuleList

RULES, SCORECARD, RELATIONAL = "rules", "scorecard", "relational"
MAX_DATABASE_CONDITIONS = 15  # an entity recurs at each cutoff, which overstates the evidence


def choose_default_spec(X: Dataset, y: Labels | None, regression: bool) -> str:
    """Return the SPEC of the readable learner that suits the data. A note explains a scorecard."""
    is_relational = is_examples(X) or is_first_order(X)
    if is_database_examples(X):
        is_relational = X.is_first_order
        if X.has_cutoff and (regression or len(factorize_labels(y)[0]) == 2):
            scorecard = _select_scorecard("the examples have a cutoff", "--with selects another")
            return f"{scorecard}(max_conditions={MAX_DATABASE_CONDITIONS})"
    if regression:
        return _select_scorecard("the target is a number", "--with tree gives a tree")
    if is_relational:
        return RELATIONAL
    classes, codes = factorize_labels(y)
    if (rare_index := find_rare_class(np.bincount(codes))) is not None:
        label = format_category(classes.tolist()[rare_index])
        reason = f"only {np.mean(codes == rare_index):.1%} of the rows are {label}"
        return _select_scorecard(reason, "--with rules gives a list")
    return RULES


def choose_fallback_spec(model: object) -> str | None:
    """Return the SPEC to fit instead, if `model` is a list for two classes that has no rule."""
    if not isinstance(model, RuleList) or len(model.classes_) != 2 or len(model.rules_) > 1:
        return None
    return _select_scorecard("a list finds no rule", "--with rules gives that list")


def _select_scorecard(reason: str, alternative: str) -> str:
    log_note(f"learning a scorecard, because {reason}; {alternative}")
    return SCORECARD
