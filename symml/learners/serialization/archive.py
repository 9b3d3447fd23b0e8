"""The `.npz` model format: a fitted estimator as arrays and JSON. Nothing is pickled.

The archive has these members:

- `model`: JSON as bytes, `{"format": "symml", "version": 2, "items": [...]}`. An item is `[tag,
  *parts]`, and the last item is the estimator. A part is a JSON scalar, or `[k]`, a reference to
  the earlier item k.
- `checksum`: the CRC-32 of the other members.
- One member per dtype, which holds all arrays of that dtype, flattened and concatenated.

An instance of a class is `["instance", type id, fields]`; `stored_types.toml` declares the ids and
fields. Version 1 had `["object", module, class, attributes]` instead.

Compiled kernels do not check bounds. A file is therefore rejected unless it matches its checksum
and `has_valid_state` is true for every object that has that method.
"""

import json
import math
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import fields, is_dataclass
from itertools import chain
from typing import Any, Protocol, runtime_checkable

import numpy as np
lazy from scipy.sparse import csr_array

from symml.data.dataset import is_sparse
from symml.engine.knowledge_base import KnowledgeBase
from symml.errors import ModelError, Span, SymmlError
from symml.files import PathLike, format_path, open_binary, write_atomically
from symml.learners.base.estimator import Estimator, ObjectState, drop_cached_properties
from symml.learners.serialization.migration import migrate_version_1
from symml.learners.serialization.redaction import TestedValues, redact_attribute
from symml.learners.serialization.stored_types import (
    StoredType,
    find_stored_type,
    load_stored_types,
)
from symml.logic.schema import Attribute
from symml.models.block_model import BlockModel

FORMAT_VERSION = 2
COLLECTION_TYPES = {cls.__name__: cls for cls in (list, tuple, set, frozenset)}


@runtime_checkable
class Validatable(Protocol):
    """A stored type whose fields can be inconsistent in a way that kernels would not detect."""

    def has_valid_state(self) -> bool: ...


def save_estimator(estimator: Estimator, path: PathLike) -> None:
    """Write the parameters and fitted state of `estimator` to `path`, adding no extension."""
    serializer = _Serializer(estimator._collect_tested_values())
    serializer.serialize_value(estimator)
    json_text = json.dumps(
        {"format": "symml", "version": FORMAT_VERSION, "items": serializer.items}
    )
    members = {"model": [np.frombuffer(json_text.encode(), np.uint8)], **serializer.arrays}
    members["checksum"] = [np.array([_compute_checksum(members)], np.uint32)]
    with (
        write_atomically(path) as temporary_path,
        zipfile.ZipFile(temporary_path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        for name, parts in members.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                shape = (sum(part.size for part in parts),)
                header = {"descr": parts[0].dtype.str, "fortran_order": False, "shape": shape}
                np.lib.format.write_array_header_1_0(member, header)
                member.writelines(part.view(np.uint8).data for part in parts)  # without copying


def load_estimator(path: PathLike) -> Estimator:
    """Return the estimator that `save_estimator` wrote. Raise ModelError if the file is invalid."""
    span = Span(format_path(path))
    with open_binary(path) as stream:
        try:
            with np.load(stream, allow_pickle=False) as archive:
                return _deserialize_archive(dict(archive), span)
        except Exception as error:  # a damaged file can fail in any way
            if isinstance(error, SymmlError) and error.span == span:
                raise
            message = "this is not a model that symml saved, or it is altered or damaged"
            raise ModelError(message, span, "restore the file, or learn the model again") from error


def _compute_checksum(members: Mapping[str, list[np.ndarray]]) -> int:
    """Return the CRC-32 of the data of every member but `checksum`, in order of name."""
    checksum = 0
    for name in sorted(members.keys() - {"checksum"}):
        for part in members[name]:
            checksum = zlib.crc32(part.view(np.uint8).data, checksum)
    return checksum


class _Serializer:
    """Flattens an object graph into `items`. An object with several references is stored once."""

    def __init__(self, tested_values: TestedValues) -> None:
        self.tested_values = tested_values
        self.aliases: dict[str, str] = {}
        self.items: list[list[object]] = []
        self.arrays: dict[str, list[np.ndarray]] = defaultdict(list)
        self.array_lengths: dict[str, int] = defaultdict(int)
        # id -> (item index, object). The reference prevents the id from being reused.
        self.memo: dict[int, tuple[int, object]] = {}

    def serialize_value(self, value: object) -> object:
        """Return `value` as a JSON scalar, or add it to `items` and return `[item index]`."""
        if value is None or isinstance(value, Span):  # a span would leak a file path
            return None
        if type(value) is str:
            return self.aliases.get(value, value)
        if type(value) in (bool, int) or (type(value) is float and math.isfinite(value)):
            return value
        if id(value) not in self.memo:
            if isinstance(value, Estimator):
                for name in value._get_private_names(self.tested_values):
                    self.aliases.setdefault(name, f"untested_column_{len(self.aliases)}")
            if isinstance(value, np.ndarray) and value.dtype.kind not in "OU":
                tag, *parts = self._encode_array(value)
            else:
                tag, *parts = _encode_value(value, self.tested_values)
            self.items.append([tag, *map(self.serialize_value, parts)])
            self.memo[id(value)] = len(self.items) - 1, value
        return [self.memo[id(value)][0]]

    def _encode_array(self, array: np.ndarray) -> list[object]:
        dtype_name = array.dtype.name
        self.arrays[dtype_name].append(array.astype(dtype_name, copy=False).ravel())
        self.array_lengths[dtype_name] += array.size
        return ["array", dtype_name, self.array_lengths[dtype_name] - array.size, *array.shape]


def _encode_value(value: object, tested_values: TestedValues) -> list[object]:
    """Return `[tag, *parts]` for `value`, which is not a numeric array."""
    if isinstance(value, np.ndarray):
        return ["cells", value.dtype.str, value.shape, *value.ravel().tolist()]
    if isinstance(value, np.generic):
        return ["scalar", np.asarray(value)]
    if type(value) is float:
        return ["float", str(value)]
    if isinstance(value, Collection) and type(value) in COLLECTION_TYPES.values():
        items = sorted(value, key=repr) if isinstance(value, set | frozenset) else value
        return [type(value).__name__, *items]
    if stored_type := find_stored_type(type(value)):
        state = _redact_object(value, tested_values)
        return ["instance", stored_type.type_id, _select_fields(stored_type, state)]
    if isinstance(value, Mapping):
        return ["dict", *chain.from_iterable(value.items())]
    if isinstance(value, range):
        return ["list", *value]
    if is_sparse(value):
        matrix = value.tocsr()
        return ["sparse", matrix.data, matrix.indices, matrix.indptr, *matrix.shape]
    message = f"cannot save a model that holds a {type(value).__name__}"
    raise ModelError(message, fix="use only symml's estimators, and parameters of built-in types")


def _select_fields(stored_type: StoredType, state: ObjectState) -> ObjectState:
    """Return `state` without scikit-learn's routing requests, and reject undeclared fields."""
    state = {name: value for name, value in state.items() if name != "_metadata_request"}
    try:
        stored_type.validate_fields(state)
    except ValueError as error:
        raise ModelError(f"cannot save this model: {error}", fix="delete that attribute") from None
    return state


def _redact_object(value: object, tested_values: TestedValues) -> ObjectState:
    """Return an object's state, without the training values that the model does not test."""
    if isinstance(value, Attribute):
        return _get_object_state(redact_attribute(value, tested_values))
    if isinstance(value, Estimator):
        return value._redact_state(_get_object_state(value), tested_values)
    return _get_object_state(value)


def _get_object_state(value: object) -> ObjectState:
    """Return the fields from which `value` is rebuilt, which exclude cached properties."""
    if isinstance(value, BlockModel):
        return {"program": value.program, "name": value.block.name}
    if isinstance(value, KnowledgeBase):
        return {"program": value.program}
    if is_dataclass(value) and not isinstance(value, Estimator):
        return {field.name: getattr(value, field.name) for field in fields(value) if field.init}
    if hasattr(value, "_asdict"):
        return value._asdict()
    state = value.__getstate__()
    return drop_cached_properties(type(value), state) if isinstance(state, dict) else {}


def _deserialize_archive(members: dict[str, np.ndarray], span: Span) -> Estimator:
    document = json.loads(members["model"].tobytes())
    if document.get("version", 1) > FORMAT_VERSION:
        message = (
            f"this model has format version {document['version']}, which is newer than this symml"
        )
        raise ModelError(message, span, "upgrade symml")
    actual_checksum = _compute_checksum({name: [array] for name, array in members.items()})
    if members["checksum"][0] != actual_checksum:
        raise ValueError("the checksum does not match")
    objects: list[object] = []
    for tag, *parts in document["items"]:
        parts = [objects[part[0]] if isinstance(part, list) else part for part in parts]
        objects.append(_decode_item(tag, parts, members))
    if document["format"] != "symml" or not isinstance(objects[-1], Estimator):
        raise ValueError("the last item is not a symml estimator")
    return objects[-1]


def _decode_item(tag: str, parts: list[Any], members: dict[str, np.ndarray]) -> object:
    match tag, parts:
        case "array", [dtype_name, start, *shape]:
            return members[dtype_name][start : start + math.prod(shape)].reshape(shape)
        case "cells", [dtype, shape, *cells]:
            return np.fromiter(cells, object).astype(dtype).reshape(shape)
        case "scalar", [array]:
            return array[()]
        case "float", [text]:
            return float(text)
        case "dict", _:
            return dict(zip(parts[::2], parts[1::2], strict=True))
        case "sparse", [data, indices, indptr, *shape]:
            matrix = csr_array((data, indices, indptr), shape=tuple(shape))
            matrix.check_format(full_check=True)
            return matrix
        case "instance", [type_id, state]:
            return _build_object(type_id, state)
        case "object", [module, class_name, state]:
            return _build_object(*migrate_version_1(module, class_name, state))
    return COLLECTION_TYPES[tag](parts)


def _build_object(type_id: str, state: ObjectState) -> object:
    stored_type = load_stored_types().get(type_id)
    if stored_type is None:
        raise ValueError(f"{type_id} is not a stored type")
    stored_type.validate_fields(state)
    python_class = stored_type.python_class
    value: object
    if issubclass(python_class, Estimator):
        value = python_class.__new__(python_class)
        # A parameter that was added after the file was saved gets its default value.
        vars(value).update(python_class.get_default_parameters(), **state)
        if not value.is_fitted:
            return value
    elif issubclass(python_class, KnowledgeBase | tuple) or is_dataclass(python_class):
        value = stored_type.python_class(**state)
    else:
        value = python_class.__new__(python_class)
        vars(value).update(state)
    if isinstance(value, Validatable) and not value.has_valid_state():
        raise ValueError(f"the fields of a {type_id} are inconsistent")
    return value
