"""The SQL of a model that declares aggregates, against symml's own values."""

from datetime import datetime
from itertools import batched

import numpy as np
import pytest

import symml
from symml.review.exports.sql_aggregates import ATTRIBUTES_VIEW, TIMES_VIEW, AttributeQuery
from symml.review.verification.database_rows import run_on_database
from tests.data.random_database import generate_examples, generate_tables
from tests.data.test_aggregates import DECLARATIONS


@pytest.mark.parametrize("cutoff", ["cutoff", "none"])
def test_sql_computes_the_same_attributes(database, cutoff):
    X, _ = symml.read_data(
        generate_tables(0),
        examples=generate_examples(0),
        cutoff=cutoff,
        aggregates=DECLARATIONS if cutoff == "cutoff" else None,
    )
    table, layout = X.to_table(), X.database.layout
    # One attribute for each function and path, with and without a window or a condition.
    indices = {
        (aggregate.function, aggregate.path[:2], aggregate.window > 0, not aggregate.conditions): j
        for j, attribute in reversed([*enumerate(table.attributes)])
        if (aggregate := attribute.definition.aggregate)
    }
    for batch in batched(sorted(indices.values()), 60, strict=False):
        expected = table.select_columns(batch)
        views = AttributeQuery(layout).build_views(expected.attributes)
        query = f"WITH {', '.join(views)} SELECT * FROM {ATTRIBUTES_VIEW}"
        rows = run_on_database(query, layout, "", X, database)
        for j, attribute in enumerate(expected.attributes):
            cells = [row[j - len(batch)] for row in rows]
            codes = [np.nan if cell in (None, "") else attribute.encode(cell) for cell in cells]
            np.testing.assert_array_equal(codes, expected.values[:, j], attribute.name)


def test_sql_converts_iso_text_to_seconds(database):
    texts = ["1900-03-01", "2000-02-29 23:59", "2024-01-31T08:05:09.25", "1969-12-31 23:00:00Z"]
    texts += ["2024-08-08 08:00:00-08", "2100-12-01 00:10:00+05:30", "2024-03-01T00:00:00-03:30"]
    view = TIMES_VIEW.format(dates="SELECT date_text FROM texts", missing="''")
    query = f"WITH {view} SELECT * FROM symml_times"
    rows = database(query, {"texts": [("date_text", "TEXT", [*texts, "", None])]})
    for text, seconds in rows:
        moment = datetime.fromisoformat(text)
        zoned = moment if moment.tzinfo else datetime.fromisoformat(f"{moment}Z")
        assert float(seconds) == zoned.timestamp()
    assert len(rows) == len(texts)
    with pytest.raises(Exception, match="31/01/2024"):
        database(query, {"texts": [("date_text", "TEXT", ["31/01/2024"])]})
