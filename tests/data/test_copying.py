"""Commands that pass cells through write them unchanged."""

import csv
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

import polars as pl
import pytest

from symml.data.readers import read_rows

pytestmark = pytest.mark.usefixtures("each_csv_splitter")

HEADER = "phone,mobile,version,share,at,well,month,word,amount,y"
LINES = [
    f"+49151123450{i:02},+49 151 {i},1.{i},{i}%,2024-01-31T23:30:00-05:00,{i % 9 + 1}E3,"
    f"2024-{i % 12 + 1:02},{('Yes', 'yes', 'N/A')[i % 3]},-${i}.50,{'ab'[i % 2]}"
    for i in range(24)
]


def read_lines(*names):
    return sorted(line for name in names for line in Path(name).read_text().splitlines()[1:])


@pytest.mark.parametrize(
    "lines",
    [
        [HEADER, *LINES],
        ["n;when;y", *(f"-{i},5;01/02/{i + 40};{'ab'[i % 2]}" for i in range(20))],
        ["region,n,y", *(f'"NA",{i},"a"' for i in range(9)), *(f'NA,{i},"b"' for i in range(9))],
    ],
)
def test_split_copies_cells(run_command, write_file, lines):
    write_file("\n".join(lines))
    run_command("split t.csv -o a.csv -o b.csv")
    assert read_lines("a.csv", "b.csv") == sorted(lines[1:])


def test_split_keeps_decimal_commas_of_tsv(run_command, write_file):
    write_file("n\tm\ty\n" + "".join(f"1.{i:03}\t{i},5\ta\n" for i in range(10)), "t.tsv")
    run_command("split t.tsv -o a.csv -o b.csv")
    assert sorted(read_rows("a.csv")["n"] + read_rows("b.csv")["n"]) == list(range(1000, 1010))


def test_split_keeps_parquet_types(run_command):
    timestamp = datetime(2024, 1, 31, tzinfo=UTC)
    rows = [(2**62 + i, timestamp, Decimal("1.10"), i % 2 == 0, "ab"[i % 2]) for i in range(10)]
    frame = pl.DataFrame(rows, list("kadby"), orient="row")
    frame.write_parquet("t.parquet")
    run_command("split t.parquet -o a.parquet -o b.parquet")
    assert pl.read_parquet(["a.parquet", "b.parquet"]).sort("k").equals(frame)


def test_prepare_copies_unchanged_columns(run_command, write_file):
    write_file("\n".join([f"n,{HEADER}", *(f"{i},{line}" for i, line in enumerate(LINES))]))
    output = run_command("prepare t.csv --with 'scale(n)'")
    assert [line.partition(",")[2] for line in output.splitlines()[1:]] == LINES


def test_predict_copies_kept_columns(run_command, write_file):
    write_file("\n".join([HEADER, *LINES]))
    write_file("classifier y { if word = yes then a. otherwise b. }", "m.kb")
    output = run_command("predict m.kb t.csv " + " ".join(f"--keep {h}" for h in HEADER.split(",")))
    assert [",".join(row[:10]) for row in csv.reader(output.splitlines()[1:])] == LINES


def test_split_keeps_duplicate_rows_in_one_part(run_command, write_file):
    lines = [f"{i * 7 % 101 / 4},{i * 13 % 97},{'ab'[i % 3 == 0]}" for i in range(60)]
    write_file("\n".join(["x,z,y", *lines * 3]))
    run_command("split t.csv -o a.csv -o b.csv")
    assert set(read_lines("a.csv")).isdisjoint(read_lines("b.csv"))
