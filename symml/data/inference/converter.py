"""Converting raw tables to tables, under a given schema or an inferred one."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from symml.data.inference.cell_decoder import CellDecoder, is_free_text
from symml.data.inference.column_types import ColumnProfile
from symml.data.inference.raw_table import BOOLEAN_CATEGORIES, RawTable
from symml.data.inference.schema_inference import infer_attributes
from symml.data.inference.schema_matching import index_headers, match_columns, resolve_types
from symml.data.inference.unit_matching import apply_unit
from symml.data.inference.units import scale_number
from symml.data.table import Table
from symml.errors import DataError
from symml.logic.schema import BOOLEAN, CATEGORY, NUMBER, UNRECORDED_UNIT, Attribute
from symml.read_options import TEXT

_MAX_FLOAT = float(np.finfo(float).max)


class TableConverter:
    """Converts the raw tables of one source, with the same conventions for all of its batches."""

    def __init__(
        self,
        schema: Sequence[Attribute] | None = None,
        required_names: Collection[str] | None = None,
        model_name: str = "the model",
        only_required: bool = False,
    ) -> None:
        self.schema = schema
        self.model_name = model_name
        self.only_required = only_required
        self.required_names = (
            {attribute.name for attribute in schema or ()}
            if required_names is None
            else required_names
        )
        self.decoder = CellDecoder()
        self.has_scanned_missing_markers = False

    def to_table(self, raw_table: RawTable) -> Table:
        """Convert `raw_table` under `schema`, or under an inferred schema if that is None."""
        self.decoder.file = raw_table.file
        self.decoder.has_schema = self.schema is not None
        attributes, profiles = (
            infer_attributes(self.decoder, raw_table)
            if self.schema is None
            else self._match_schema(raw_table)
        )
        values = np.empty((raw_table.row_count, len(profiles)), order="F")
        for j, profile in enumerate(profiles):
            if profile is None:
                values[:, j] = np.nan
            elif attributes[j].is_ordered:
                self._encode_numbers(raw_table, profile, values[:, j])
            else:
                attributes[j] = self._encode_categories(
                    raw_table, profile, attributes[j], values[:, j]
                )
        return Table(tuple(attributes), values)

    def _match_schema(
        self, raw_table: RawTable
    ) -> tuple[list[Attribute], Sequence[ColumnProfile | None]]:
        schema = list(self.schema or ())
        column_indices = match_columns(
            raw_table, schema, self.required_names, self.model_name, self.decoder.log_once
        )
        if self.only_required:
            column_indices = [
                j if attribute.name in self.required_names else None
                for attribute, j in zip(schema, column_indices, strict=True)
            ]
        headers = index_headers(raw_table, self.decoder.log_once) if raw_table.options.types else {}
        types = resolve_types(raw_table, headers, self.decoder.log_once)
        profiles = [
            self._profile_attribute(raw_table, attribute, j, types)
            for attribute, j in zip(schema, column_indices, strict=True)
        ]
        has_unlisted_categories = any(
            attribute.kind == CATEGORY and not attribute.categories for attribute in schema
        )
        if has_unlisted_categories and not self.has_scanned_missing_markers:
            self._scan_missing_markers(
                raw_table, set(range(len(raw_table.headers))) - set(column_indices)
            )
        return schema, profiles

    def _scan_missing_markers(self, raw_table: RawTable, unmatched_indices: set[int]) -> None:
        """Collect missing-value markers from the numeric columns at `unmatched_indices`.

        They decide whether `NA` is missing in a column whose categories are not declared.
        """
        self.has_scanned_missing_markers = True
        if not raw_table.is_text_format:
            return
        for j in unmatched_indices:
            column = raw_table.get_column(j, "")
            if "NA" in column.cells_or_sample:
                self.decoder.profile_mixed_column(raw_table.headers[j], column)

    def _profile_attribute(
        self, raw_table: RawTable, attribute: Attribute, j: int | None, types: dict[int, str]
    ) -> ColumnProfile | None:
        if j is None:
            return None
        is_lenient = attribute.name not in self.required_names
        try:
            _check_type(raw_table, attribute, types.get(j), self.model_name)
            profile = self.decoder.profile_column(
                attribute.column, raw_table.read_column(j, attribute.kind), attribute.kind
            )
            if attribute.unit == UNRECORDED_UNIT:
                if (unit := profile.unit or raw_table.units.get(j)) and not is_lenient:
                    message = f"{self.model_name} records no unit for {attribute.column}"
                    self.decoder.log_once(
                        f"{message}, so its numbers in {unit} are used as they are"
                    )
            elif attribute.kind == NUMBER:
                apply_unit(
                    raw_table, profile, attribute.unit, raw_table.units.get(j, ""), j in types
                )
        except DataError:
            if is_lenient:
                return None
            raise
        profile.is_lenient = is_lenient
        profile.is_verbatim = types.get(j) == TEXT
        return profile

    def _encode_numbers(self, raw_table: RawTable, profile: ColumnProfile, out: np.ndarray) -> None:
        values = [
            np.inf if value and abs(value) > _MAX_FLOAT else value
            for value in self.decoder.decode_ordered(raw_table, profile)
        ]
        if profile.column.cells is None:  # parsed in bulk; decoding only validated the sample
            out[:] = profile.column.values
            if profile.unit_factor != 1:
                numbers, inverse = np.unique(out, return_inverse=True)
                out[:] = np.array(
                    [scale_number(number, profile.unit_factor) for number in numbers.tolist()]
                )[inverse]
        else:
            np.take(np.array(values, float), profile.column.values, out=out, mode="clip")
        is_infinite = np.isinf(out)
        if is_infinite.any() and not profile.is_lenient:
            message = f"{profile.header} holds infinity, or a number too large to use"
            raise raw_table.build_error(
                int(is_infinite.argmax()), message, "make it a finite number or missing"
            )
        if profile.is_lenient:
            out[is_infinite] = np.nan

    def _encode_categories(
        self, raw_table: RawTable, profile: ColumnProfile, attribute: Attribute, out: np.ndarray
    ) -> Attribute:
        declared = attribute.categories or (BOOLEAN_CATEGORIES if attribute.kind == BOOLEAN else ())
        cells, cell_indices = profile.column.factorize_cells()
        texts = self.decoder.decode_categories(
            raw_table, profile, cells, declared or profile.column.categories
        )
        if self.schema is None and is_free_text(raw_table, profile):
            self.decoder.log_suspicious_categories(profile.header, texts)
            texts = self.decoder.unify_spellings(profile, texts, should_merge=True)
        new_categories = sorted(
            text for text in set(texts).difference(declared) if text is not None
        )
        if new_categories and declared and self.schema is None:
            row_index, cell = profile.find_first_cell(
                [i for i, text in enumerate(texts) if text in new_categories]
            )
            message = f"{cell!r} is not a declared value of {profile.header}"
            raise raw_table.build_error(
                row_index, message, "correct it, or add it to the declaration"
            )
        categories = (*declared, *new_categories)
        codes: dict[str | None, int] = {text: code for code, text in enumerate(categories)}
        np.take(
            np.array([codes.get(text) for text in texts], float), cell_indices, out=out, mode="clip"
        )
        return replace(attribute, categories=categories)


def _check_type(
    raw_table: RawTable, attribute: Attribute, column_type: str | None, model_name: str
) -> None:
    kind = attribute.kind if attribute.is_ordered else CATEGORY
    if column_type and (CATEGORY if column_type == TEXT else column_type) != kind:
        message = (
            f"--type makes {attribute.column} a {column_type}, but for {model_name} it is a {kind}"
        )
        raise DataError(message, raw_table.span, "leave out that --type")
