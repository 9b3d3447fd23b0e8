import ast
import inspect
import json
import re
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy.sparse import csr_array

from symml import DecisionTree, KnowledgeBase
from symml.errors import ModelError
from symml.learners.serialization.archive import _compute_checksum, load_estimator, save_estimator
from symml.learners.serialization.stored_types import find_stored_type, load_stored_types

ROWS, LABELS = [{"x": x, "c": c} for x, c in zip(range(8), "ab" * 4, strict=True)], list("nnnnyyyy")


@pytest.fixture
def tree():
    return DecisionTree().fit(ROWS, LABELS)


def write_archive(path, members, text):
    """Write `members` and the JSON `text` as an archive with a valid checksum."""
    members = members | {"model": np.frombuffer(text.encode(), np.uint8)}
    checksum = _compute_checksum({name: [array] for name, array in members.items()})
    np.savez(path, **members | {"checksum": [checksum]})


def rewrite_json(path, edit_json):
    members = dict(np.load(path))
    write_archive(path, members, edit_json(members["model"].tobytes().decode()))


def test_load_restores_every_state_type_from_exact_path(tree, tmp_path):
    builtin_values = [
        None,
        True,
        2**70,
        -np.inf,
        "é",
        (1, {2}),
        {(1, "a"): frozenset([3])},
        np.float32(2),
    ]
    arrays = [np.array(["ab"]), np.array([1, "a", (2,)], object), np.eye(2).T, np.empty((0, 3))]
    tree.random_state = (
        builtin_values,
        arrays,
        csr_array(np.eye(3)),
        tree.model_,
        [DecisionTree(max_depth=1)] * 2,
    )
    save_estimator(tree, tmp_path / "model")
    assert [path.name for path in tmp_path.iterdir()] == ["model"]
    loaded = load_estimator(tmp_path / "model")
    assert repr(loaded.random_state[:2]) == repr((builtin_values, arrays))
    assert loaded.random_state[2].toarray().tolist() == np.eye(3).tolist()
    assert loaded.random_state[3].predict(ROWS).tolist() == loaded.predict(ROWS).tolist() == LABELS
    assert loaded.random_state[4][0] is loaded.random_state[4][1]
    assert str(loaded) == str(tree)


def test_failed_save_keeps_existing_file(tree, tmp_path):
    save_estimator(tree, path := tmp_path / "model.npz")
    tree.random_state = print
    with pytest.raises(ModelError, match="cannot save"):
        save_estimator(tree, path)
    assert load_estimator(path).predict(ROWS).tolist() == LABELS


@pytest.mark.parametrize(
    "corrupt", [lambda b: b"", lambda b: b[:-30], lambda b: b"text", lambda b: b[:99] + b[120:]]
)
def test_load_error_names_damaged_file(tree, tmp_path, corrupt):
    save_estimator(tree, path := tmp_path / "model.npz")
    path.write_bytes(corrupt(path.read_bytes()))
    with pytest.raises(ModelError, match="model.npz: .* damaged"):
        load_estimator(path)


@pytest.mark.parametrize(
    ("replacement", "message"),
    [
        ('"instance", "pathlib.Path"', "not a stored type"),
        ('"object", "pathlib", "Path"', "not a stored type"),
        ('"object", "symml.logic.program", "FactFile"', "not a stored type"),
        ('"instance", "encoder"', "encoder has no field"),
    ],
)
def test_load_builds_only_registered_types_and_fields(tree, tmp_path, replacement, message):
    save_estimator(tree, path := tmp_path / "model.npz")
    rewrite_json(path, lambda text: text.replace('"instance", "tree"', replacement))
    with pytest.raises(ModelError, match="damaged") as raised:
        load_estimator(path)
    assert message in str(raised.value.__cause__)


def test_saved_file_names_no_python_module(tree, tmp_path):
    save_estimator(tree, path := tmp_path / "model.npz")
    assert b"symml." not in np.load(path)["model"].tobytes()


@pytest.mark.parametrize("stored_type", load_stored_types().values(), ids=lambda s: s.type_id)
def test_stored_type_declares_the_fields_of_its_class(stored_type):
    python_class = stored_type.python_class
    assert find_stored_type(python_class) is stored_type
    bases = [base for base in python_class.__mro__ if base.__module__.startswith("symml.")]
    source = "\n".join(map(inspect.getsource, bases))
    modules = "\n".join(inspect.getsource(inspect.getmodule(base)) for base in bases)
    assert set(stored_type.declared_fields) <= set(re.findall(r"\w+", modules))
    fitted_attributes = {
        node.attr
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
        if ast.unparse(node.value) == "self" and node.attr.endswith("_")
        if not isinstance(getattr(python_class, node.attr, None), cached_property)
    }
    if not issubclass(python_class, KnowledgeBase):  # which is rebuilt from its program
        assert fitted_attributes <= stored_type.fields


def test_load_of_newer_format_suggests_upgrade(tree, tmp_path):
    save_estimator(tree, path := tmp_path / "model.npz")
    rewrite_json(path, lambda text: text.replace('"version": 2', '"version": 3'))
    with pytest.raises(ModelError, match="upgrade symml"):
        load_estimator(path)


@pytest.mark.parametrize("name", ["model", "float64"])
def test_load_rejects_checksum_mismatch(tree, tmp_path, name):
    tree.random_state = np.arange(3.0)
    save_estimator(tree, path := tmp_path / "model.npz")
    members = dict(np.load(path))
    np.savez(path, **members)
    assert load_estimator(path).predict(ROWS).tolist() == LABELS
    text = np.frombuffer(members["model"].tobytes().replace(b'"n"', b'"m"'), np.uint8)
    np.savez(path, **members | {name: text if name == "model" else members[name] + 1})
    with pytest.raises(ModelError, match="altered"):
        load_estimator(path)


SAVED_DIRECTORY = Path(__file__).parent.parent / "saved" / "1"
SAMPLES = [
    c for c in json.loads((SAVED_DIRECTORY / "answers.json").read_text()) if ".npz" in c["model"]
]


def iter_corrupted_archives(members):
    """Yield (array name, members, JSON), with one array truncated or given an invalid index."""
    header, seen = json.loads(members["model"].tobytes()), set()
    names = {
        value[0]: key
        for kind, *parts in header["items"]
        for key, value in zip(parts[::2], parts[1::2], strict=False)
        if kind == "dict" and isinstance(value, list)
    }
    for k, (kind, *parts) in enumerate(header["items"]):
        label = names.get(k)
        if not isinstance(label, str) or label in seen:  # any number of bins is a valid model
            continue
        if kind != "array" or not parts[2:] or not all(parts[2:]):
            continue
        seen.add(label)
        name, start, *shape = parts
        for axis in range(len(shape)):
            header["items"][k][3 + axis] -= 1
            yield label, members, json.dumps(header)
            header["items"][k][3 + axis] += 1
        for invalid_index in (-100, 120) if name.startswith("int") else ():
            array = members[name].copy()
            array[start] = invalid_index * (1 if name == "int8" else 250)
            yield label, members | {name: array}, json.dumps(header)


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample["model"])
def test_inconsistent_arrays_are_rejected_or_change_no_prediction(sample, tmp_path):
    model, path = load_estimator(SAVED_DIRECTORY / sample["model"]), tmp_path / "model.npz"
    X = pl.read_csv(SAVED_DIRECTORY / sample["data"][0])
    expected, undetected_corruptions = model.predict(X).tolist(), []
    for label, members, text in iter_corrupted_archives(
        dict(np.load(SAVED_DIRECTORY / sample["model"]))
    ):
        write_archive(path, members, text)
        try:
            altered = load_estimator(path)
        except ModelError as error:
            assert "damaged" in str(error)
            continue
        try:
            if altered.predict(X).tolist() != expected:
                undetected_corruptions.append(label)
        except Exception as error:
            undetected_corruptions += [f"{label}: {error!r}"]
    assert not undetected_corruptions


def test_parameter_absent_from_file_has_its_default():
    assert load_estimator(SAVED_DIRECTORY / "forest.npz").clone().bootstrap is True
