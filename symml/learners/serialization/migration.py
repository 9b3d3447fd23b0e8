"""Migration of `.npz` format version 1, which stored Python's module, class and attribute names."""

import tomllib
from functools import cache
from importlib.resources import files
from typing import Any

from symml.learners.base.estimator import Estimator
from symml.learners.serialization.stored_types import load_stored_types
from symml.logic.schema import NUMBER, UNRECORDED_UNIT

_TYPES_WITH_UNITS = ("attribute", "model_variable", "random_variable")


def migrate_version_1(
    module: str, class_name: str, state: dict[str, object]
) -> tuple[str, dict[str, object]]:
    """Return the type id and the current fields of an object in a version 1 file."""
    table = _load_migration_table()
    entry = table["types"].get(f"{module}.{class_name}")
    if entry is None:
        raise ValueError(f"{module}.{class_name} is not a stored type")
    type_id, new_names = entry["id"], entry.get("fields", {})
    if issubclass(load_stored_types()[type_id].python_class, Estimator):
        new_names = table["estimator_fields"] | new_names
    removed = entry.get("removed", ())
    fields = {new_names.get(name, name): state[name] for name in state if name not in removed}
    if type_id in _TYPES_WITH_UNITS and str(state["kind"]).startswith(NUMBER):
        fields["unit"] = UNRECORDED_UNIT
    return type_id, fields


@cache
def _load_migration_table() -> dict[str, Any]:
    return tomllib.loads(files(__package__).joinpath("version_1.toml").read_text("utf-8"))
