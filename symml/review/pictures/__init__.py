"""SVG plots of models. `ModelFamily.picture` names the module whose `draw` plots that family."""

from importlib import import_module

from symml.errors import ModelError
from symml.models.classifier import Classifier
from symml.models.protocol import Clustering, Model, get_model
from symml.models.registry import get_family
from symml.review.analysis.box_coverage import BoxSet


def draw(model: Model) -> str:
    """Plot a model as SVG.

    Parameters
    ----------
    model : fitted estimator or model
        A decision tree, scorecard, Bayesian network, hidden Markov model or clustering.

    Returns
    -------
    str
        A complete SVG document.

    Raises
    ------
    ModelError
        If this type of model has no plot, or the rules are an ordered list and not a tree.
    LimitError
        If the model is too large to plot.

    Examples
    --------
    >>> import symml
    >>> tree = symml.DecisionTree().fit([[1], [2], [8], [9]], ["low", "low", "high", "high"])
    >>> symml.draw(tree).startswith("<svg")
    True
    """
    if isinstance(model, Clustering):  # first, as a conceptual clusterer also has a classifier
        return import_module(f"{__name__}.clusters").draw(model)
    model = get_model(model)
    if (family := get_family(model)) and family.picture:
        return import_module(f"{__name__}.{family.picture}").draw(model)
    cause = "only trees, scorecards, networks, hidden Markov models and clusterings have a plot"
    raise ModelError(cause, fix="export it to html or dot")


def is_tree(model: Classifier) -> bool:
    """Return whether the rules of `model` are the leaves of a learned tree: no two overlap."""
    *leaves, otherwise = model.rules_
    if model.block.evidence is None or otherwise.counts or len(leaves) < 2:
        return False
    box_set = BoxSet(model.schema_, [rule.body for rule in leaves])
    return not any(
        box_set.find_intersecting_boxes(box_set.intersect_boxes(index), (1 << index) - 1)
        for index in range(len(leaves))
    )
