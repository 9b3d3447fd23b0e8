import gzip
import random

import polars as pl
import pytest

from symml.data import readers
from symml.data.formats import csv_splitter
from symml.data.inference import raw_table
from symml.data.readers import read_rows, read_table, stream_table
from symml.errors import DataError
from symml.logic.schema import Attribute

CLEAN_CSV = "name,born,amount\nJosé,2024-01-13,1234.5\nAnn,2024-02-03,\nBob,2021-03-04,-17000\n"
EXPECTED_COLUMNS = {
    "name": ["José", "Ann", "Bob"],
    "born": ["2024-01-13", "2024-02-03", "2021-03-04"],
    "amount": [1234.5, None, -17000],
}
SEMICOLON_CSV = CLEAN_CSV.replace(",", ";")
FILE_VARIANTS = {
    "clean": CLEAN_CSV,
    "bom": CLEAN_CSV.encode("utf-8-sig"),
    "utf-16": CLEAN_CSV.replace(",", "\t").encode("utf-16"),
    "windows": CLEAN_CSV.replace("\n", "\r\n").encode("cp1252"),
    "old mac": CLEAN_CSV.replace("\n", "\r"),
    "gzip": gzip.compress(CLEAN_CSV.encode()),
    "decomposed accent": CLEAN_CSV.replace("é", "e\u0301"),
    "padded": CLEAN_CSV.replace(",", " , ").replace("Ann", '"Ann"'),
    "blank rows": CLEAN_CSV.replace("\n", "\n\n  \n,,\n"),
    "empty column": CLEAN_CSV.replace("\n", ",\n"),
    "title": "Report,,\n,,\n" + CLEAN_CSV,
    "title with a comma": "Report, 2024\n\n" + CLEAN_CSV,
    "comments": "# made: today\n" + CLEAN_CSV + "\nSource: us\n",
    "sep line": "sep=;\n" + SEMICOLON_CSV,
    "group names": "Who,,Money\n" + CLEAN_CSV,
    "total": CLEAN_CSV + "Total,,-15765.5\n",
    "total and mean": CLEAN_CSV + "Total (3),,-15765.5\nAverage,,-7882.75\nMax,,1234.5\n",
    "mean": CLEAN_CSV + "\nMean,,-7882.8\n",
    "total and note": CLEAN_CSV + "Total,,-15765.5\n,,\nMade by us,,\n",
    "notes": CLEAN_CSV + "\nFigures may change\nAsk Ann, or Bob\n",
    "padded note": CLEAN_CSV + ",,\nFigures may change,,\n",
    "row count": CLEAN_CSV + "(3 rows)\n",
    "units row": CLEAN_CSV.replace("amount\n", "amount\n,(date),EUR\n"),
    "dashes among units": CLEAN_CSV.replace("amount\n", "amount\n-,-,[€]\n"),
    "two full headers": "Who,Who,Money\n" + CLEAN_CSV,
    "formula error": CLEAN_CSV.replace(",\n", ",#DIV/0!\n"),
    "unit in some": CLEAN_CSV.replace("1234.5", "1234.5 KG").replace("17000", "17000kg"),
    "european": SEMICOLON_CSV.replace("1234.5", "1.234,5").replace("17000", "17.000"),
    "french": SEMICOLON_CSV.replace("1234.5", "1\xa0234,5").replace("-17000", "−17 000"),
    "accounts": CLEAN_CSV.replace("1234.5", '"$1,234.50"').replace("-17000", '"($17,000)"'),
    "n/a": CLEAN_CSV.replace(",\n", ",N/A\n"),
    "dash": CLEAN_CSV.replace(",\n", ",-\n"),
}
CATEGORY_A, NUMBER_B = (
    Attribute("a", "category", ("01", "DE", "New York")),
    Attribute("b", "number"),
)


@pytest.mark.parametrize("content", FILE_VARIANTS.values(), ids=FILE_VARIANTS)
def test_read_table_reads_variant_as_clean_file(read_columns, content):
    assert read_columns(content) == EXPECTED_COLUMNS


@pytest.mark.parametrize(
    "text",
    ["13/01/2024", "1/13/24", "13.01.2024", "2024/1/13", "13 Jan 2024", "13-Jan-24"]
    + ['"Saturday, January 13th, 2024"', "2024-01-13T01:00:00+01:00", "1/13/2024 12:00 AM"]
    + ["2024年1月13日", "13 Jan 2024 01:00:00 +0100", "13/01/2024 00:00 GMT"]
    + ["13 janv. 2024", "13. Januar 2024", "13 de enero de 2024", "2024-Jan-13", "2024년 1월 13일"]
    + ["Sat Jan 13 00:00:00 2024", "13/Jan/2024:00:00:00 +0000", "20240113T000000Z"],
)
def test_read_table_parses_date_formats(read_columns, text):
    assert read_columns(f"d,y\n{text},a\n")["d"] == ["2024-01-13"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,x\n\noops,y\n3,x\n", r"t.csv:4: 'oops' is not a number"),
        ("a,b\n1,x\ninf,y\n3,x\n", r":3: a holds infinity"),
        ("a,b\n1e999,x\n", r":2: a holds infinity"),
        ("a;b\n2;x\n1.234;y\n", r":3: '1.234' in a may be 1.234 or 1234"),
        ("a;b\n1,5;x\n2,5;x\n3.5;y\n", r":4: '3.5' does not have the same decimal mark"),
        ("a,b\n01/02/2024,x\n", r":2: .* may be 2024-01-02 or 2024-02-01"),
        ("a,b\n1 kg,x\n2 kg,x\n3 lb,y\n", r":4: '3 lb' is not in the same unit"),
        ("a,b\n5%,x\n6%,x\n0.5,y\n", r":4: '0.5' is not in the same unit"),
        ("a,b,c\noops,x,1\n2,x,2\n3,y,3\n", r":2: 'oops' is not a number"),
        ("a,b\n13/1/24,x\n14/1/24,x\n15/1/24 25:70,x\n", r":4: .* is not a date"),
        ("a,b\n1,x\n2\n3,y\n", r":3: the number of cells is 1"),
        ("a,b\n1,x\n2,y,z\n", r":3: the number of cells is 3"),
        ('a,b\n1,"x\n2,y\n', r":2: a quoted cell"),
        ("a,b\n", "no rows"),
        ("\n", "empty"),
    ],
)
def test_read_table_error_names_line_and_cause(read_columns, text, message):
    with pytest.raises(DataError, match=message):
        read_columns(text)


def test_read_table_accepts_suggested_fixes_for_ambiguous_number(read_columns):
    assert read_columns("a;b\n1.2340;x\n2.345;y\n")["a"] == [1.234, 2.345]
    assert read_columns("a;b\n1234,0;x\n2.345;y\n")["a"] == [1234, 2345]
    assert read_columns("a;b\n1.234;0,5\n")["a"] == [1234]


def test_read_table_reads_codes_and_levels_as_categories(read_columns):
    assert read_columns("a,b\n01,2\n10,4\n11,more\n12,more\n13,2\n") == {
        "a": ["01", "10", "11", "12", "13"],
        "b": ["2", "4", "more", "more", "2"],
    }


def test_read_table_parses_units_and_months(read_columns):
    assert read_columns(
        'a,b,c\n"$1,200",1 year,2024-01\n$-,2 years,Feb 2024\n7,3 years,2024-03\n'
    ) == {
        "a": [1200, 0, 7],
        "b": [1, 2, 3],
        "c": ["2024-01-01", "2024-02-01", "2024-03-01"],
    }
    assert read_columns("season,n\n2011-12,1\n2012-13,2\n")["season"] == ["2011-12", "2012-13"]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ("yes Yes YES yes no No no", "yes yes yes yes no no no"),
        ("Y y Y N", "Y Y Y N"),
        ("Bern BERN Bern Köln", "Bern Bern Bern Köln"),
        ("AA Aa aa AA", "AA Aa aa AA"),
        ("AaBb AABb aabb AaBb", "AaBb AABb aabb AaBb"),
    ],
)
def test_read_table_merges_case_variants_except_in_codes(read_columns, cells, expected, caplog):
    assert (
        read_columns("n,v\n" + "".join(f"1,{v}\n" for v in cells.split()))["v"] == expected.split()
    )
    assert ("kept apart" if cells == expected else "is read as") in caplog.text


def test_read_table_merges_two_header_rows(read_columns):
    text = "who,Q1,,Q2,,y\n,min,max,min,max,\nA,1,2,3,4,a\nB,2,3,4,5,b\nC,4,5,6,7,a\n"
    assert list(read_columns(text)) == ["who", "Q1 min", "Q1 max", "Q2 min", "Q2 max", "y"]


@pytest.mark.parametrize("last_row", ["Total,7,", "Total,7,x", "average,9,", "Ann Lee,,", ",99,"])
def test_read_table_keeps_last_row_that_resembles_footer(read_columns, last_row):
    assert len(read_columns(f"who,n,y\nA,1,x\nB,2,y\nC,3,x\n{last_row}\n")["n"]) == 4


@pytest.mark.parametrize("footer", ["Total,4950,\n", ",4950,\n", "Total,4950,\n\nMade by us\n"])
def test_polars_splitter_skips_footer(write_file, monkeypatch, footer):
    monkeypatch.setattr(csv_splitter, "MIN_POLARS_SIZE", 0)
    path = write_file("a,b,c\n" + "".join(f"DE,{i},x\n" for i in range(100)) + footer)
    assert len(read_table(path)) == 100
    monkeypatch.setattr(readers, "BATCH_BYTES", 300)
    rows = sum(len(table) for table, _ in stream_table(path, [CATEGORY_A, NUMBER_B]))
    # An unlabelled total cannot be verified in batches, so it stays a data row.
    assert rows == (101 if footer.startswith(",") else 100)


def test_read_table_treats_na_as_missing_if_numeric_column_does(read_columns):
    assert read_columns("a,b\nNA,1\nDE,2\n")["a"] == ["NA", "DE"]
    assert read_columns("a,b\nNA,1\nDE,NA\n")["a"] == [None, "DE"]
    assert read_columns("a,b\nNA,1\n", schema=[CATEGORY_A, NUMBER_B])["a"] == [None]
    namibia = Attribute("a", "category", ("DE", "NA"))
    assert read_columns("a,b\nNA,NA\n", schema=[namibia, NUMBER_B])["a"] == ["NA"]
    unlisted = [Attribute("a", "category")]
    assert read_columns("a,b\nNA,1\n", schema=unlisted)["a"] == ["NA"]
    assert read_columns("a,b\nNA,1\nDE,NA\n", schema=unlisted)["a"] == [None, "DE"]


@pytest.mark.parametrize("text", ["1,2,a\n3,4,b\n5,6,a\n", "s,h,no\ns,m,yes\nr,h,no\n"])
def test_read_table_keeps_first_row_of_headerless_file(read_columns, write_file, text, caplog):
    values = read_columns(text)
    assert list(values) == ["x0", "x1", "x2"] and len(values["x0"]) == 3
    assert "without a header" in caplog.text
    assert read_columns(text, schema=read_table(write_file(text)).attributes) == values


def test_read_table_accepts_irregular_headers(read_columns):
    assert list(read_columns("a,a,,d\n1,2,3,4\n")) == ["a", "a_2", "column3", "d"]
    assert list(read_columns("town,2019,2020\nx,1,2\ny,3,4\n")) == ["town", "2019", "2020"]
    assert list(read_columns("milk,bread\nmilk,\n,bread\nmilk,bread\n")) == ["milk", "bread"]
    assert list(read_columns("a b c\n1  2 x\n3  4 y\n")) == ["a", "b", "c"]


def test_read_table_takes_types_and_spellings_from_schema(read_columns, caplog):
    values = read_columns(
        "extra,B,a\nx,007,01\nx,2,new  york\n,,\n\nx,?,zz\n", schema=[CATEGORY_A, NUMBER_B]
    )
    assert values == {"a": ["01", "New York", None, "zz"], "b": [7, 2, None, None]}
    assert "B is read as b" in caplog.text and "is read as 'New York'" in caplog.text
    assert read_columns("a,b\nDE.,1\nＤＥ,2\n", schema=[CATEGORY_A, NUMBER_B])["a"] == ["DE", "DE"]


def test_read_table_validates_only_required_columns(read_columns):
    assert read_columns("a,b\nDE,oops\n", schema=[CATEGORY_A, NUMBER_B], required_names={"a"}) == {
        "a": ["DE"],
        "b": [None],
    }
    with pytest.raises(DataError, match="no column b"):
        read_columns("a,c\nDE,1\n", schema=[CATEGORY_A, NUMBER_B])


def test_read_table_concatenates_files(write_file, get_columns):
    table = read_table(write_file("a,b,c\nz,1,\n"), write_file("B;a;c\n2,5;y;u\n", "u.csv"))
    assert get_columns(table) == {"a": ["z", "y"], "b": [1, 2.5], "c": [None, "u"]}
    assert table.attributes[0].categories == ("y", "z")
    with pytest.raises(DataError, match="has no column c"):
        read_table(write_file("a,b\nz,1\n"), write_file("a,b,c\ny,2,3\n", "u.csv"))


def test_read_rows_returns_exact_values(write_file):
    path = write_file("a,b,c,d\n9007199254740993,01,x,13/01/2024\n1.5,10,7,\n")
    assert read_rows(path) == {
        "a": [9007199254740993, 1.5],
        "b": ["01", 10],
        "c": ["x", 7],
        "d": ["2024-01-13", None],
    }


def test_read_rows_preserves_spelling(write_file, caplog):
    path = write_file("term,month,ok,n\n36 months,2024-01,Yes,1\n60 months,2024-02,yes,2\n")
    assert list(read_rows(path).values())[:3] == [
        ["36 months", "60 months"],
        ["2024-01", "2024-02"],
        ["Yes", "yes"],
    ]
    assert "ok has both 'yes' and 'Yes'" in caplog.text


def test_read_table_removes_formula_escape(read_columns):
    assert read_columns("n,'=who\n1,'@bob\n2,'-x\n3,'tis\n")["=who"] == ["@bob", "-x", "'tis"]


def test_read_table_normalizes_no_break_space(read_columns):
    assert read_columns("n,town\n1,New\xa0York\n")["town"] == ["New York"]


def test_stream_table_preserves_rows_text_and_line_numbers(write_file, monkeypatch):
    monkeypatch.setattr(csv_splitter, "MIN_POLARS_SIZE", 0)
    monkeypatch.setattr(readers, "BATCH_BYTES", 40)
    text = "a,b\n" + '"D\nE",1.50\nDE,007\n,\n' * 30
    batches = list(stream_table(write_file(text), [CATEGORY_A, NUMBER_B], keep=["b"]))
    assert len(batches) > 5 and sum(len(table) for table, _ in batches) == 90
    assert (
        pl.concat(text_columns for _, text_columns in batches)["b"].to_list()
        == ["1.50", "007", None] * 30
    )
    with pytest.raises(DataError, match=":122: 'oops'"):
        list(stream_table(write_file(text + "DE,oops\n"), [CATEGORY_A, NUMBER_B]))


def test_stream_table_rejects_decimal_mark_change_between_batches(write_file, monkeypatch):
    monkeypatch.setattr(readers, "BATCH_BYTES", 40)
    path = write_file("c;b\n" + "0,5;1.234\n" * 30 + "0,5;2.5\n" * 30)
    with pytest.raises(DataError, match="'2.5' does not have the same decimal mark"):
        list(stream_table(path, [Attribute("c", "number"), NUMBER_B]))


CELL_POOLS = [
    ["1", "-2", "30", "", "NA"],
    ["0.5", "1.234", "1e3", " 2.5", "?", "NaN"],
    ['"0,5"', '"1,25"', "7", "-"],
    ["x", "y z", " x", "NA", "é", ""],
    ['"a,b"', '"a""b"', '"a\nb"', '""', "c", '"3"'],
    ["01", "10", "2"],
    ["1", "2", "3", "4", "5", "6", "7", "inf"],
    ['5" x', '"q" ', "c"],
    ["2024-01-13 10:00:00", "2023-05-06 00:00:01", ""],
    ["01/02/2024 10:00", "01/13/2024 09:30", "3/3/2024 9:30"],
    ["01/02/2024 10:00", "03/03/2024 09:30"],
    ["13/02/24 10:00", "03/04/24 09:30"],
    ["1/13/2024 1:05:00 PM", "2/3/2024 12:00:00 AM"],
    ["2024-01-13T10:00:00.5Z", "2024-01-13T10:00:00+02:00"],
    ['"$1,234.50"', "-$5", "$-7.25", "$1.234", "N/A"],
    ['"1.234,5 €"', "-3 €", "1.234 €", "-"],
    ["5%", "6.5%", "0", "7%"],
    ["($5)", "$6", "$7", "$-"],
    ['"1,234"', '"12,345,678"', "5"],
    ["2011-12", "2012-13"],
]


def generate_csv(rng):
    pools = rng.choices(CELL_POOLS, k=rng.randint(1, 4))
    separator = rng.choice(",,;\t")
    lines = [separator.join(f"c{j}" for j in range(len(pools)))]
    lines += [separator.join(rng.choice(pool) for pool in pools) for _ in range(40)]
    for irregular_line in rng.choices(
        ["", "  ", "1", lines[-1] + separator + "5"], k=rng.choice([0, 0, 1])
    ):
        lines.insert(rng.randrange(2, 40), irregular_line)
    return rng.choice(["\n", "\r\n"]).join(lines) + rng.choice(["", "\n", "\n\n"])


def get_result_or_error(function):
    try:
        return function()
    except DataError as error:
        return str(error)


@pytest.mark.parametrize("seed", range(200))
def test_polars_splitter_and_batches_agree_with_csv_module(
    seed, write_file, get_columns, monkeypatch
):
    path = write_file(generate_csv(random.Random(seed)))
    expected = get_result_or_error(lambda: get_columns(read_table(path)))
    schema = None if isinstance(expected, str) else read_table(path).attributes
    declared = schema and get_columns(read_table(path, schema=schema))
    exact = get_result_or_error(lambda: read_rows(path))
    with monkeypatch.context() as cell_by_cell:
        cell_by_cell.setattr(raw_table, "_parse_unformatted_numbers", lambda cells: None)
        assert get_result_or_error(lambda: get_columns(read_table(path))) == expected
        assert get_result_or_error(lambda: read_rows(path)) == exact
    monkeypatch.setattr(csv_splitter, "MIN_POLARS_SIZE", 0)
    assert get_result_or_error(lambda: read_rows(path)) == exact
    assert get_result_or_error(lambda: get_columns(read_table(path))) == expected
    if schema:
        monkeypatch.setattr(readers, "BATCH_BYTES", 200)
        batches = get_result_or_error(
            lambda: [get_columns(table) for table, _ in stream_table(path, schema)]
        )
        if isinstance(batches, str):  # the first batch may be too short to determine a convention
            assert "the file does not say" in batches or "does not have the same" in batches
            return
        assert {name: [x for part in batches for x in part[name]] for name in declared} == declared


@pytest.mark.parametrize("min_polars_size", [0, 10**6])
@pytest.mark.parametrize("empty_row", [",,", " , , ", '"","",""', ";;", "\t\t"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_stream_table_keeps_empty_rows_with_note(
    min_polars_size, empty_row, line_end, write_file, monkeypatch, caplog
):
    monkeypatch.setattr(csv_splitter, "MIN_POLARS_SIZE", min_polars_size)
    monkeypatch.setattr(readers, "BATCH_BYTES", 100)
    rows = ["id,size,kind", *["a,1,x", "b,,", "c,2,y"] * 30]
    rows = [row.replace(",", empty_row.strip(' "')[0]) for row in rows]
    schema = read_table(write_file(line_end.join(rows))).attributes

    def count_streamed_rows(lines):
        batches = stream_table(
            write_file(line_end.join(lines)), schema, {"size"}, only_required=True
        )
        return sum(len(table) for table, _ in batches)

    assert count_streamed_rows(rows) == 90 and not caplog.messages
    lines = [*rows[:50], empty_row, *rows[50:], empty_row, empty_row]
    assert len(read_table(write_file(line_end.join(lines)))) == 90 and not caplog.messages
    assert count_streamed_rows(lines) == 93
    [message] = caplog.messages
    assert "t.csv:51: this row has only separators" in message and "3 such rows" in message
