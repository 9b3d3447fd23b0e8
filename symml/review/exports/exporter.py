"""The record that registers an export format."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # not `lazy`: `dataclass` evaluates annotations, which would import these
    from symml.models.protocol import Model
    from symml.review.verification.plan import Verifier

type Writer = Callable[..., str | bytes]
"""Takes the model, or a `Report`, and then the format's options as keywords."""


@dataclass(frozen=True)
class ModelFilter:
    """The models that a format accepts. `description` completes "only ... can be exported"."""

    description: str
    accepts: Callable[[Model], bool]


@dataclass(frozen=True, kw_only=True)
class Exporter:
    """One export format.

    `load_writer` and `load_verifier` return the functions, so that a format's module is imported
    only when the format is used.
    """

    name: str
    suffixes: tuple[str, ...]
    description: str
    load_writer: Callable[[], Writer]
    load_verifier: Callable[[], Verifier] | None = None  # None if no program runs the output
    models: ModelFilter | None = None  # None if the writer takes any model
    options: tuple[str, ...] = ()  # the parameters of `export` that the writer takes
    is_report: bool = False  # the writer takes a `Report`, which may have evidence from data
    is_binary: bool = False
    writes_all_models: bool = False  # a file with several models needs no `--name`
