"""Every public class and function has a numpydoc docstring that matches its signature."""

import inspect
import re
from annotationlib import Format

import pytest

import symml
from symml.learners.base.estimator import Estimator


@pytest.mark.parametrize("name", symml.__all__)
def test_docstring_documents_every_parameter_and_has_an_example(name):
    public_object = getattr(symml, name)
    docstring = inspect.getdoc(public_object)
    entries = re.findall(r"(?m)^([\w*\\, ]+?)(?: :.*)?$", docstring)
    documented_names = set(re.findall(r"\w+", " ".join(entries)))
    parameters = inspect.signature(public_object, annotation_format=Format.STRING).parameters
    if inspect.isclass(public_object) and issubclass(public_object, Estimator):
        parameters = public_object().get_params(deep=False)
        assert "Attributes\n---" in docstring
    assert set(parameters) <= documented_names
    assert "Examples\n---" in docstring
