"""Separating data rows from notes, extra header rows, totals and means."""

import random

import pytest

from symml.data import readers
from symml.data.readers import read_rows, read_table, stream_table
from symml.errors import DataError
from symml.logic.schema import Attribute

pytestmark = pytest.mark.usefixtures("each_csv_splitter")


def count_streamed_rows(path, schema):
    return sum(len(table) for table, _ in stream_table(path, schema))


def format_csv(rows, separator=","):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def build_report(label="{} Total", grand_label="Grand Total", sizes=(6, 1, 9, 4)):
    """Return all the rows of a report with subtotals, and its data rows alone."""
    rng, rows, data = random.Random(0), [], []
    for region, size in zip(("East", "North", "South", "West"), sizes, strict=True):
        group = [[region, rng.randint(1, 20), rng.randint(10, 200)] for _ in range(size)]
        rows += [*group, [label.format(region), *(sum(r[j] for r in group) for j in (1, 2))]]
        data += group
    if grand_label is not None:
        rows.append([grand_label, *(sum(row[j] for row in data) for j in (1, 2))])
    return [["region", "units", "sales"], *rows], data


def get_rows(path):
    return list(map(list, zip(*read_rows(path).values(), strict=True)))


@pytest.mark.parametrize("text", ["Note: it broke", "Source: x", "# 2 pencil", "(3 rows)", "Total"])
@pytest.mark.parametrize("index", [0, 20, 65, 99])
@pytest.mark.parametrize("blank_line", ["", "\n"])
def test_stream_table_keeps_text_that_resembles_a_note(write_file, text, index, blank_line):
    lines = [f"refund order {i},\n" for i in range(100)]
    lines[index] = f"{blank_line}{text},\n"
    path = write_file("text,label\n" + "".join(lines))
    assert count_streamed_rows(path, [Attribute("text", "category")]) == 100


@pytest.mark.parametrize("last_row", ["Note: call back,", "Source: web,x", "* starred,"])
def test_read_table_keeps_complete_last_row(read_columns, last_row):
    assert len(read_columns(f"text,label\na b,x\nc d,y\ne f,x\n{last_row}\n")["text"]) == 4


@pytest.mark.parametrize("footer", ["Quelle: Amt,\n", ",\nConfidential,\n", "\nBy us\nAsk Ann\n"])
def test_read_table_skips_notes_that_cannot_be_rows(read_columns, footer):
    assert read_columns(f"n,label\n1,x\n5,y\n2,x\n{footer}")["n"] == [1, 5, 2]


@pytest.mark.parametrize("first_row", ["P1,-,-", "P1,—,?", ",-,-", "P1,NA,NA", "kg,-,-"])
def test_read_table_keeps_first_row_of_missing_values(read_columns, first_row):
    values = read_columns(f"patient,glucose,bmi\n{first_row}\nP2,140,31\nP3,90,22\nP4,150,35\n")
    assert values["glucose"] == [None, 140, 90, 150]


@pytest.mark.parametrize("header", ["patient,glucose,bmi", ",glucose,bmi"])
@pytest.mark.parametrize("first_row", ["P1,pending,refused", "P1,n.d.,n.d."])
def test_read_table_rejects_words_in_first_row(read_columns, header, first_row):
    with pytest.raises(DataError, match=r"(?s):2: .* is not a number.*--type glucose=category"):
        read_columns(f"{header}\n{first_row}\nP2,140,31\nP3,90,22\nP4,150,35\n")


@pytest.mark.parametrize(
    "annotation",
    ["discrete\tcontinuous\td\n\t\tclass", "d\tc\td\nmeta\t\tclass", "low mid\tc\tno yes\n\t\tc"]
    + ["string\tfloat\tstring", "<chr>\t<dbl>\t<fct>", "---\t---\t---", "\tmg/dl\t", "\t(kg)\t"],
)
def test_read_table_skips_annotation_rows(read_columns, annotation):
    rows = "low\t1.5\tno\nmid\t2\tyes\nmid\t4\tno\nlow\t3\tno\n"
    expected = read_columns(f"level\tdose\ty\n{rows}", "t.tab")
    assert read_columns(f"level\tdose\ty\n{annotation}\n{rows}", "t.tab") == expected


def test_read_table_distinguishes_orange_types_from_letters(read_columns):
    rows = "u\tno\nv\tyes\nu\tno\nv\tno\n"
    assert read_columns(f"k\ty\nd\td\n\tclass\n{rows}", "t.tsv")["y"] == ["no", "yes", "no", "no"]
    assert read_columns(f"k\ty\nd\td\n{rows}", "t.tsv")["y"] == ["d", "no", "yes", "no", "no"]


@pytest.mark.parametrize(
    "last_row",
    ["Mean Girls,1995,comedy", "Mean Girls,1995,", "Average,1995,comedy", "Max,2021,"]
    + ["Total Recall,1990,scifi", "Sum of Us,1994,"]
    + ["Total,99999,", "Mean,2004,"],
)
def test_read_table_keeps_last_row_with_summary_word(read_columns, last_row):
    films = "Alien,1979,a\nBrazil,1985,a\nClue,1995,b\nDune,2021,a\nHeat,1995,b\n"
    assert len(read_columns(f"title,year,genre\n{films}{last_row}\n")["year"]) == 6


@pytest.mark.parametrize(
    "rows",
    ["a,1\nb,2\nc,3\nd,6\n", "a,1\nb,2\nTotal Recall,3\n", "a,1\nb,2\nTotal,3\nc,5\nd,1\n"]
    + ["Poor,1\nGood,3\nAverage,2\n", "Average,2\nPoor,1\nGood,2\nPoor,1\nAverage,1.5\n"]
    + ["part,1\npart,2\npart,4\ntotal,9\npart,1\npart,1\npart,1\ntotal,3\n"],
)
def test_read_table_keeps_coincidental_sums(read_columns, rows):
    assert len(read_columns(f"name,n\n{rows}")["n"]) == rows.count("\n")


@pytest.mark.parametrize("grand_label", ["Grand Total", "All regions", "", None])
@pytest.mark.parametrize(
    "label", ["{} Total", "Subtotal", "Summe {}", "Sous-total {}", "{} 小計", "{} yhteensä", ""]
)
def test_read_rows_skips_subtotals(write_file, label, grand_label, caplog):
    rows, data = build_report(label, grand_label)
    assert get_rows(write_file(format_csv(rows))) == data
    assert f"skipped {len(rows) - len(data) - 1} rows of totals" in caplog.text


def test_read_rows_skips_nested_and_rounded_subtotals(write_file):
    lines = ["a;1.000,10;2", "a;2,25;3", "a Total;1.002,36;2,5", "b;4,5;1", "b;5,5;2"]
    lines += ["b Total;10;1,5", "EU Total;1.012,36;2", "c;7;1", "c;8;3", "c Total;15;2"]
    lines += ["US Total;15;2", "Total;1.027,36;2", "Average price;171,2;2"]
    path = write_file("group;amount;rate\n" + "\n".join(lines))
    assert read_rows(path)["amount"] == [1000.1, 2.25, 4.5, 5.5, 7, 8]


def test_read_rows_skips_totals_above_their_rows(write_file):
    (header, *rows), data = build_report()
    assert get_rows(write_file(format_csv([header, *rows[::-1]]))) == data[::-1]


def test_read_rows_keeps_data_among_subtotals(write_file):
    rows, data = build_report()
    rows[2][0] = "Total Recall"
    assert get_rows(write_file(format_csv(rows))) == data


def test_read_rows_skips_subtotals_in_workbook(write_workbook):
    rows, data = build_report()
    assert get_rows(write_workbook({"report": [*rows, [], ["Made by us"]]})) == data


@pytest.mark.parametrize("footer", ["Total,10\n", "Min,1,\nMax,4,\nMean,2.5,\n", ",10,\n"])
def test_read_table_skips_trailing_summaries(read_columns, footer):
    assert read_columns(f"who,n,y\nA,1,x\nB,2,y\nC,4,x\nD,3,y\n{footer}")["n"] == [1, 2, 4, 3]


@pytest.mark.parametrize("batch_bytes", [110, 170, 400, 1000])
def test_stream_table_skips_subtotals_across_batches(write_file, monkeypatch, batch_bytes):
    rows, data = build_report(sizes=(5, 60, 1, 25))
    path = write_file(format_csv(rows))
    schema = read_table(path).attributes
    monkeypatch.setattr(readers, "BATCH_BYTES", batch_bytes)
    batches = stream_table(path, schema, {"units"}, ["sales"], only_required=True)
    assert [int(x) for _, text_columns in batches for x in text_columns["sales"]] == [
        row[2] for row in data
    ]


def test_read_table_reports_line_after_skipped_subtotals(write_file):
    rows, _ = build_report()
    dates = ["when"] + ["2024-01-02"] * (len(rows) - 1)
    dates[12] = "x"
    rows = [[*row, date] for row, date in zip(rows, dates, strict=True)]
    with pytest.raises(DataError, match=":13: 'x' is not a date"):
        read_table(write_file(format_csv(rows)))


def test_stream_table_keeps_empty_cells_of_one_column(write_file, write_workbook):
    schema = [Attribute("n", "number")]
    assert count_streamed_rows(write_file('n\n\n1\n\n""\n2\n\n'), schema) == 5
    assert count_streamed_rows(write_workbook({"a": [["n"], [], [1], [], [], [2]]}), schema) == 5


def test_read_raw_table_keeps_every_row_of_small_integers(write_file):
    rng = random.Random(0)
    for _ in range(150):
        width, cells = rng.randint(1, 3), ["", *"011223"]
        rows = [
            [rng.choice(["red", "blue", f"name{i}"]), *rng.choices(cells, k=width)]
            for i in range(rng.randint(3, 8))
        ]
        path = write_file(format_csv([list("abcd"[: width + 1]), *rows]))
        assert readers.read_raw_table(path).row_count == len(rows), rows


def test_read_table_keeps_total_as_category_of_long_file(write_file):
    rows = [[("partial", "total", "none")[i % 3], i * 7 % 11 + 1] for i in range(4500)]
    grand_total = ["Grand Total", sum(row[1] for row in rows)]
    assert len(read_table(write_file(format_csv([["loss", "n"], *rows, grand_total])))) == 4500
