"""The SQL dialects, each with what sqlglot cannot translate. This module does not import it."""

from dataclasses import dataclass

from symml.errors import ModelError, suggest_name


@dataclass(frozen=True, kw_only=True)
class Dialect:
    """One database's definitions of the macros in the typed query, and its rules for text.

    A macro is SQL in the dialect, in which `x` stands for the arguments.
    """

    name: str  # also sqlglot's name for it
    cutoff: str  # the parameter of a database model

    epoch_microseconds: str  # of a date, a timestamp or ISO text; NULL for anything else
    numeric_value: str  # a double if the column has a numeric type, and otherwise NULL
    is_not_number: str = "1 = 0"  # true where a cast to a double would not raise an error
    raise_error: str = "CAST(x AS INT)"  # a numeric expression that fails with the message
    row_id: str = "ROW_NUMBER() OVER (ORDER BY x)"  # the same whenever its view is evaluated
    exact_text: str = "x"  # an operand for which comparisons respect case, accents and padding

    literal_splits: str = "(?!)"  # the positions in a literal that would form a special sequence
    invalid_names: str = "(?!)"  # what the dialect cannot quote in a name or a comment
    has_relations: bool = False  # whether it runs correlated subqueries on named views
    view_limit: int | None = None  # a LIMIT that excludes no row, but makes a view be stored


SPARK = Dialect(
    name="spark",
    cutoff=":cutoff",
    epoch_microseconds="""
        IF(CURRENT_TIMEZONE() RLIKE '^((Etc/)?(UTC|GMT)|Z)$',
          UNIX_MICROS(TRY_CAST(x AS TIMESTAMP)),
          RAISE_ERROR('set spark.sql.session.timeZone to UTC'))""",
    numeric_value="""
        IF(TYPEOF(x) RLIKE 'int$|float|double|decimal',
          TRY_CAST(CAST(x AS STRING) AS DOUBLE), NULL)""",
    is_not_number="x IS NOT NULL AND TRY_CAST(x AS DOUBLE) IS NULL",
    raise_error="CAST(RAISE_ERROR(x) AS INT)",
    # A window with no PARTITION BY would move every example to one executor.
    row_id="STRUCT(x, ROW_NUMBER() OVER (PARTITION BY x ORDER BY x))",
    literal_splits=r"(?<=\$)(?=\{)",  # Spark substitutes ${variables} before it parses
    invalid_names=r"\$\{",
    has_relations=True,
)
MYSQL = Dialect(
    name="mysql",
    cutoff="@cutoff",
    epoch_microseconds="""
        CASE WHEN CAST(x AS CHAR) REGEXP '^[0-9]{4}-[0-9]{2}-[0-9]{2}([ T][0-9:.]{5,})?$'
          THEN TIMESTAMPDIFF(MICROSECOND, '1970-01-01', CAST(x AS DATETIME(6))) END""",
    numeric_value="CASE WHEN COLLATION(x) = 'binary' THEN CAST(x AS DOUBLE) END",
    is_not_number="""
        CAST(x AS CHAR) NOT REGEXP '^ *[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][-+]?[0-9]+)? *$'""",
    raise_error="EXP(1000 + LENGTH(x))",  # the overflow's message quotes the expression
    exact_text="CAST(x AS BINARY)",  # MySQL and MariaDB share no NO PAD collation
    has_relations=True,
    view_limit=2**63 - 1,  # a stored view gets an index; a merged one converts dates in every join
)
TSQL = Dialect(
    name="tsql",
    cutoff="@cutoff",
    epoch_microseconds="DATEDIFF_BIG(MICROSECOND, '1970-01-01', TRY_CAST(x AS DATETIMEOFFSET))",
    numeric_value="TRY_CAST(CAST(x AS NVARCHAR(MAX)) AS FLOAT)",  # also of text: it has no TYPEOF
    is_not_number="CAST(x AS NVARCHAR(MAX)) = ''",  # which would be cast to 0
    exact_text="CAST(x AS VARBINARY(MAX))",
    # A backslash continues a line, and sqlcmd interprets $(variables) and lines such as GO.
    literal_splits=r"(?<=\\)(?=[\n\r])|(?<=[\n\r])|(?<=\$)(?=\()",
    invalid_names=r"\$\(|[\n\r]",
)
BIGQUERY = Dialect(
    name="bigquery",
    cutoff="@cutoff",
    epoch_microseconds="UNIX_MICROS(SAFE_CAST(x AS TIMESTAMP))",
    numeric_value="IF(TYPEOF(x) = 'STRING', NULL, SAFE_CAST(CAST(x AS STRING) AS FLOAT64))",
    raise_error="CAST(ERROR(x) AS INT64)",
)
SNOWFLAKE = Dialect(
    name="snowflake",
    cutoff="$cutoff",
    # A time with no zone is in UTC, not in the session's zone.
    epoch_microseconds="""
        IFF(REGEXP_LIKE(CAST(x AS VARCHAR), '.*:.*[-+Z].*'),
          DATE_PART(EPOCH_MICROSECOND, TRY_CAST(CAST(x AS VARCHAR) AS TIMESTAMP_TZ)),
          DATE_PART(EPOCH_MICROSECOND, TRY_CAST(CAST(x AS VARCHAR) AS TIMESTAMP_NTZ)))""",
    numeric_value="IFF(IS_VARCHAR(TO_VARIANT(x)), NULL, TRY_CAST(CAST(x AS VARCHAR) AS DOUBLE))",
)
DIALECTS = {dialect.name: dialect for dialect in (SPARK, MYSQL, TSQL, BIGQUERY, SNOWFLAKE)}


def get_dialect(name: str) -> Dialect:
    """Return the dialect `name`, in any letter case, or raise `ModelError`."""
    if dialect := DIALECTS.get(name.lower()):
        return dialect
    choices = f"choose from {', '.join(DIALECTS)}; SQLite, DuckDB and PostgreSQL need no dialect"
    raise ModelError(f"there is no dialect {name}", fix=suggest_name(name, DIALECTS) or choices)
