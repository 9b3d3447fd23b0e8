"""Stacking the tables of several files, whose categories and empty columns may differ."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from symml.data.frames import as_table
from symml.data.inference.converter import TableConverter
from symml.data.inference.raw_table import RawTable
from symml.data.inference.schema_matching import index_headers
from symml.data.table import Table
from symml.errors import DataError
from symml.logic.schema import Attribute


def append_raw_tables(first_table: Table, raw_tables: list[RawTable]) -> Table:
    """Append the rows of `raw_tables[1:]` to `first_table`, converting them with its schema."""
    is_empty = np.isnan(first_table.values).all(axis=0)
    schema = list(first_table.attributes)
    for raw_table in raw_tables[1:]:
        headers = index_headers(raw_table, lambda message: None)
        if len(headers) > len(schema):
            known_headers = {attribute.column for attribute in schema}
            extra_header = next(header for header in headers if header not in known_headers)
            first_file = raw_tables[0].file
            message = f"{first_file} has no column {extra_header}, so the two cannot be stacked"
            raise DataError(message, raw_table.span, "give every file the same columns")
        if is_empty.any():  # an all-missing column takes its type from a later file
            inferred_attributes = {
                attribute.column: attribute
                for attribute in TableConverter().to_table(raw_table).attributes
            }
            for j in np.flatnonzero(is_empty):
                if not schema[j].categories and schema[j].column in inferred_attributes:
                    inferred = inferred_attributes[schema[j].column]
                    schema[j] = replace(schema[j], kind=inferred.kind, unit=inferred.unit)
    other_tables = [
        TableConverter(schema, model_name=raw_tables[0].file).to_table(raw_table)
        for raw_table in raw_tables[1:]
    ]
    is_sorted = [
        not attribute.levels and list(attribute.categories) == sorted(attribute.categories)
        for attribute in schema
    ]
    base_schema = [
        replace(attribute, categories=()) if has_sorted_categories else attribute
        for attribute, has_sorted_categories in zip(schema, is_sorted, strict=True)
    ]
    return stack_tables([Table(tuple(schema), first_table.values), *other_tables], base_schema)


def stack_tables(tables: list[Table], schema: Sequence[Attribute]) -> Table:
    """Concatenate the rows of `tables`, appending unseen categories to those in `schema`."""
    if len(tables) == 1:
        return tables[0]
    attributes = []
    for j, attribute in enumerate(schema):
        categories = {category for table in tables for category in table.attributes[j].categories}
        new_categories = sorted(categories.difference(attribute.categories))
        attributes.append(replace(attribute, categories=(*attribute.categories, *new_categories)))
    values = np.concatenate([as_table(table, attributes).values for table in tables])
    return Table(tuple(attributes), values)
