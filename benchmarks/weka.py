"""Weka's learners in this process, through JPype. Set WEKA_JAR if it is not Debian's."""

import os
from functools import cache
from typing import Any

import jpype
import numpy as np

from symml.data.table import Table

CLASSES = {"J48": "weka.classifiers.trees.J48", "JRip": "weka.classifiers.rules.JRip"}


@cache
def load_java_class(name: str) -> Any:
    if not jpype.isJVMStarted():
        jpype.startJVM(classpath=[os.environ.get("WEKA_JAR", "/usr/share/java/weka.jar")])
    return jpype.JClass(name)


def to_weka_instances(table: Table, codes: np.ndarray, n_classes: int) -> Any:
    """Convert a table and its class codes to Weka's `Instances`, which encodes values alike."""
    category_counts = [
        None if attribute.is_ordered else len(attribute.categories)
        for attribute in table.attributes
    ] + [n_classes]
    attribute_types = [
        "numeric" if category_count is None else f"{{{','.join(map(str, range(category_count)))}}}"
        for category_count in category_counts
    ]
    header = "".join(
        f"@attribute a{j} {attribute_type}\n" for j, attribute_type in enumerate(attribute_types)
    )
    data = load_java_class("weka.core.Instances")(
        load_java_class("java.io.StringReader")(f"@relation r\n{header}@data\n")
    )
    data.setClassIndex(len(attribute_types) - 1)
    for row in np.ascontiguousarray(np.column_stack([table.values, codes])):
        data.add(load_java_class("weka.core.Instance")(1.0, jpype.JArray(jpype.JDouble)(row)))
    return data


def fit_classifier(name: str, data: Any) -> Any:
    model = load_java_class(CLASSES[name])()
    model.buildClassifier(data)
    return model
