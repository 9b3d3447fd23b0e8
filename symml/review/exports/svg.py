"""Export of a model's plot as SVG."""

from symml.models.protocol import Model
from symml.review.pictures import draw


def format_svg(model: Model) -> str:
    return draw(model) + "\n"
