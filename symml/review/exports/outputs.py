"""The outputs of a model that decides rows, in the order in which every export gives them."""

from symml.errors import ModelError
from symml.logic.schema import format_category
from symml.models.linear_equation import has_equations
from symml.models.protocol import HasClasses, SupportsProba, is_regressor
from symml.models.scorecard import ScorecardModel


def list_output_names(model: object, probabilities: bool) -> list[str]:
    """Return `prediction`, `rule` if there are rules, a scorecard's `score`, any probabilities."""
    names = ["prediction"] if has_equations(model) else ["prediction", "rule"]
    names += ["score"] if isinstance(model, ScorecardModel) else []
    return names + list_probability_names(model) if probabilities else names


def list_probability_names(model: object) -> list[str]:
    """Return `probability_CLASS` for each class, or raise `ModelError` if there are no classes."""
    fix = "leave out --probabilities"
    if is_regressor(model):
        raise ModelError("this model predicts a number, which has no probability", fix=fix)
    if not (isinstance(model, SupportsProba) and isinstance(model, HasClasses)):
        raise ModelError("this model gives no class probabilities", fix=fix)
    return [f"probability_{format_category(label)}" for label in model.classes_.tolist()]
