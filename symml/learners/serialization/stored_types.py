"""The registry of types that an `.npz` model may hold, which `stored_types.toml` declares.

A file names a type by its id, never by its Python module or class, so code can move freely. Loading
builds only registered types, and sets only their declared fields.
"""

import tomllib
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.resources import files
from pkgutil import resolve_name

from symml.learners.base.estimator import Estimator


@dataclass(frozen=True)
class StoredType:
    """A class that can be saved. Its module is imported when `python_class` is first read."""

    type_id: str
    class_path: str
    declared_fields: tuple[str, ...]
    estimator_fields: tuple[str, ...]

    @cached_property
    def python_class(self) -> type:
        return resolve_name(self.class_path)

    @cached_property
    def fields(self) -> frozenset[str]:
        """The fields that a file may hold. An estimator's include its constructor parameters."""
        if issubclass(self.python_class, Estimator):
            parameters = self.python_class.get_default_parameters()
            return frozenset({*self.declared_fields, *self.estimator_fields, *parameters})
        return frozenset(self.declared_fields)

    def validate_fields(self, names: Collection[str]) -> None:
        """Raise ValueError if any of `names` is not a declared field."""
        if undeclared := sorted(set(names) - self.fields):
            raise ValueError(f"the stored type {self.type_id} has no field {undeclared[0]}")


@cache
def load_stored_types() -> dict[str, StoredType]:
    """Return every registered type, by id."""
    registry = tomllib.loads(files(__package__).joinpath("stored_types.toml").read_text("utf-8"))
    estimator_fields = tuple(registry["estimator_fields"])
    return {
        type_id: StoredType(type_id, entry["class"], tuple(entry["fields"]), estimator_fields)
        for type_id, entry in registry["types"].items()
    }


def find_stored_type(python_class: type) -> StoredType | None:
    """Return the registration of exactly `python_class`, or None if it has none."""
    return _index_by_class_path().get(f"{python_class.__module__}.{python_class.__qualname__}")


@cache
def _index_by_class_path() -> dict[str, StoredType]:
    return {entry.class_path: entry for entry in load_stored_types().values()}
