"""Reading Parquet files with polars, at once or in batches of rows."""

import io
from collections.abc import Iterator
from pathlib import Path

lazy import polars as pl

from symml.data.formats.dataframe import convert_stored_frame
from symml.data.inference.raw_table import RawTable
from symml.errors import DataError, Span
from symml.files import PathLike

BATCH_ROWS = 2**18


def read_parquet(
    source: PathLike | bytes, file: str, batch_bytes: int | None
) -> Iterator[RawTable]:
    """Yield one raw table if `batch_bytes` is None, and otherwise one per `BATCH_ROWS` rows."""
    try:
        scan_source = io.BytesIO(source) if isinstance(source, bytes) else Path(source).resolve()
        scan = pl.scan_parquet(scan_source, glob=False)
        row_count = scan.select(pl.len()).collect().item()
        batch_row_count = BATCH_ROWS if batch_bytes else row_count + 1
        for start in range(0, max(row_count, 1), batch_row_count):
            yield convert_stored_frame(scan.slice(start, batch_row_count).collect(), file)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        message = f"cannot read this Parquet file: {error}"
        raise DataError(message, Span(file), "copy or write it again") from error
