import pytest

from symml import Table, read_baskets
from symml.data.transactions import dataset, item_encoder
from symml.data.transactions.dataset import Transactions
from symml.errors import DataError

BASKETS = [("bread", "jam", "whole milk"), ("bread",), ("jam", "tea"), ("bread", "tea")]
PLAIN_TEXT = "whole milk,bread,jam\nbread\ntea,jam\nbread,tea\n"
LONG_ROWS = [(n, item) for n, basket in enumerate(BASKETS, 1) for item in basket]
FILE_VARIANTS = {
    "plain": PLAIN_TEXT,
    "semicolons": PLAIN_TEXT.replace(",", "; ").replace("\n", "\r\n"),
    "tabs": "\ufeff" + PLAIN_TEXT.replace(",", "\t"),
    "blank rows": PLAIN_TEXT.replace("\n", "\n,,\n\n"),
    "title over a header": "Sales in March\n\nItems\n" + PLAIN_TEXT,
    "padded title": "Sales,,\n,,\nV1,V2,V3\n" + PLAIN_TEXT,
    "fenced": f"```csv\n{PLAIN_TEXT}```\n",
    "comment over a header": "# sales, March\nItems\n" + PLAIN_TEXT,
    "quantities": "Invoice,bread,jam,tea,whole milk\n7,2,1,0,6\n8,1,0,0,0\n9,0,3,1,0\n12,4,0,1,\n",
    "binary with ids": "who,bread,jam,tea,whole milk\na,1,1,0,1\nb,1,0,0,0\nc,0,1,1,0\nd,1,0,1,0\n",
    "case and repeats": PLAIN_TEXT.replace("bread,tea", "Bread,tea,tea"),
    "padded": "whole milk,bread,jam\nbread,,\ntea,jam,\nbread,tea,\n",
    "item columns": "Item 1,Item 2,Item 3\nwhole milk,bread,jam\nbread,,\ntea,jam,\nbread,tea,\n",
    "ragged item columns": "item1,item2,item3\n" + PLAIN_TEXT,
    "pandas": "0,1,2\nwhole milk,bread,jam\nbread,,\ntea,jam,\nbread,tea,\n",
    "header": "Items\n" + PLAIN_TEXT,
    "joined files": "Items\n" + PLAIN_TEXT.replace("tea,jam", "Items\ntea,jam"),
    "worded header": "Items bought\n" + PLAIN_TEXT,
    "R header": "V1,V2,V3\n" + PLAIN_TEXT,
    "hundreds": "TID,Shopping list\n"
    + "".join(f"T{n}00,{line}\n" for n, line in enumerate(PLAIN_TEXT.splitlines(), 1)),
    "any header over ids": "Bon,Waren\n"
    + "".join(f"T{n},{line}\n" for n, line in enumerate(PLAIN_TEXT.splitlines(), 1)),
    "any header over labels": "Einkäufe\n"
    + "".join(f"T{n}: {line}\n" for n, line in enumerate(PLAIN_TEXT.splitlines(), 1)),
    "quoted whole": "".join(f'"{line}"\n' for line in PLAIN_TEXT.splitlines()),
    "quoted items": '"whole milk" bread jam\nbread\ntea jam\nbread tea\n',
    "ids": "".join(f"T{n},{line}\n" for n, line in enumerate(PLAIN_TEXT.splitlines(), 1)),
    "labels": "".join(f"T{n}00: {line}\n" for n, line in enumerate(PLAIN_TEXT.splitlines(), 1)),
    "lists": "tid,items\n" + "".join(f'{n},"{x}"\n' for n, x in enumerate(PLAIN_TEXT.splitlines())),
    "long": "Order ID;Product\n" + "".join(f"{n};{item}\n" for n, item in LONG_ROWS),
    "long, no header": "".join(f"{n},{item}\n" for n, item in LONG_ROWS),
    "long, shuffled": "item,tid\n"
    + "".join(f"{x},{n}\n" for n, x in sorted(LONG_ROWS, key=lambda p: p[1])),
    "long, more": "Till\n\nInvoiceNo,Item,Price\n"
    + "".join(f"{n},{x},1.5\n" for n, x in LONG_ROWS),
}


def read_basket_text(tmp_path, text, **options):
    (tmp_path / "sales.csv").write_text(text, encoding="utf-8", newline="")
    return read_baskets(tmp_path / "sales.csv", **options)


@pytest.mark.parametrize("name", FILE_VARIANTS)
def test_read_baskets_accepts_file_variants(name, tmp_path):
    assert list(read_basket_text(tmp_path, FILE_VARIANTS[name])) == BASKETS


def test_read_baskets_reads_short_ragged_file_with_header(tmp_path):
    assert (
        len(
            read_basket_text(
                tmp_path, "Items\nbread,jam\nbread,jam,tea\njam\ntea,milk,bread\nmilk\n"
            )
        )
        == 5
    )


def test_read_baskets_keeps_ambiguous_first_line_with_note(tmp_path, caplog):
    with caplog.at_level("INFO", "symml"):
        assert list(read_basket_text(tmp_path, "caviar\n" + PLAIN_TEXT)) == [("caviar",), *BASKETS]
    assert "the first line, caviar, is a basket" in caplog.text


def test_read_baskets_skips_text_header_above_numeric_items(tmp_path, caplog):
    assert list(read_basket_text(tmp_path, "Warenkorb\n1 3\n2 3 10\n1\n")) == [
        (1, 3),
        (2, 3, 10),
        (1,),
    ]
    assert "the first line, Warenkorb, is skipped as a header" in caplog.text


def test_read_baskets_keeps_items_named_like_headers(tmp_path):
    baskets = read_basket_text(
        tmp_path, "item1,item2\nitem3,item4,item5\nitem3\nitem5,item4,item3,item9\n"
    )
    assert len(baskets) == 4


def test_read_baskets_parses_integers_and_keeps_leading_zeros(tmp_path):
    assert list(read_basket_text(tmp_path, "1 3 10 \n2 3 10 \n1 4 10 \n")) == [
        (1, 3, 10),
        (2, 3, 10),
        (1, 4, 10),
    ]
    assert list(read_basket_text(tmp_path, "007 7\n7\n")) == [("007", "7"), ("7",)]


def test_read_baskets_reads_equal_length_rows_as_baskets(tmp_path):
    assert list(read_basket_text(tmp_path, "a,b\nb,c\nc,a\n")) == [
        ("a", "b"),
        ("b", "c"),
        ("a", "c"),
    ]


@pytest.mark.parametrize(
    "text",
    [
        "outlook,play\nsunny,no\nrain,\nrain,\nsunny,yes\n",
        "Survey\n\nage;job\n30;cook\n41;cook\n",
        "y,y,n\ny,n,n\nn,n,n\ny,y,y\nn,y,n\n",
        "5.1,3.5,setosa\n4.9,3.0,setosa\n6.3,3.3,virginica\n",
        "order_id,product,late\n1,tea,no\n2,tea,yes\n3,jam,no\n",
        "bread,jam,tea\nbread,,tea\n,jam,\n",
    ],
)
def test_read_baskets_returns_ordinary_table(text, tmp_path):
    assert isinstance(read_basket_text(tmp_path, text), Table)


def test_read_baskets_requires_columns_of_ambiguous_long_table(tmp_path):
    text = (
        "Member_number,Date,itemDescription\n1,2024-01-01,tea\n1,2024-01-02,jam\n2,2024-01-02,tea\n"
    )
    with pytest.raises(DataError, match="--transaction and --item"):
        read_basket_text(tmp_path, text)
    baskets = read_basket_text(tmp_path, text, transaction="Member_number")
    assert list(baskets) == [("jam", "tea"), ("tea",)]
    assert list(map(str, baskets.list_ids())) == ["1", "2"]


@pytest.mark.parametrize("unusual_item", ["é", "", "a\0b", "\ud800", 7])
def test_from_collections_preserves_items_with_hash_table_encoder(unusual_item, monkeypatch):
    monkeypatch.setattr(item_encoder, "INITIAL_SLOT_COUNT", 4)
    monkeypatch.setattr(dataset, "MIN_KERNEL_ITEM_COUNT", 4)
    rows = [[str(n * k % 997) for k in range(n % 7)] for n in range(3000)] + [
        [unusual_item],
        [unusual_item, "1"],
    ]
    assert list(map(set, Transactions.from_collections(rows))) == list(map(set, rows))


def test_read_baskets_detects_separator_of_each_file(tmp_path):
    (tmp_path / "a.txt").write_text(PLAIN_TEXT)
    (tmp_path / "b.txt").write_text(FILE_VARIANTS["semicolons"])
    assert list(read_baskets(tmp_path / "a.txt", tmp_path / "b.txt")) == BASKETS * 2


@pytest.mark.parametrize("text", ["\n\n", "order_id,product,price\n"])
def test_read_baskets_rejects_empty_file(text, tmp_path):
    with pytest.raises(DataError, match="no baskets"):
        read_basket_text(tmp_path, text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("caviar,truffle\n\n" + PLAIN_TEXT, [("caviar", "truffle"), *BASKETS]),
        ("tea\n\n" + PLAIN_TEXT, [("tea",), *BASKETS]),
        (PLAIN_TEXT + "# 2 pencil,eraser\n", [*BASKETS, ("# 2 pencil", "eraser")]),
        ("# 2 pencil,tea\n" + PLAIN_TEXT, [("# 2 pencil", "tea"), *BASKETS]),
        ("9 8\n\n1 2\n1 3 4\n2\n", [(8, 9), (1, 2), (1, 3, 4), (2,)]),
        ("# sales, 1 of 2\n1 2\n# more\n1 3 4\n", [(1, 2), (1, 3, 4)]),
        ("Sales for week 2\n\n1 2\n1 3 4\n2\n", [(1, 2), (1, 3, 4), (2,)]),
        ("oat milk\n" * 3000 + "oat milk,tea\n", [("oat milk",)] * 3000 + [("oat milk", "tea")]),
    ],
    ids=range(8),
)
def test_read_baskets_keeps_every_basket_complete(text, expected, tmp_path):
    assert list(read_basket_text(tmp_path, text)) == expected


@pytest.mark.parametrize(
    ("text", "layout", "first_basket"),
    [
        ("Sales in March\n\n" + PLAIN_TEXT, "baskets", ("Sales in March",)),
        ("# 2 pencil,eraser\n" + PLAIN_TEXT, "baskets", ("# 2 pencil", "eraser")),
        ("caviar,figs\nmilk,bread\nmilk,jam\nbread,jam\n", "baskets", ("caviar", "figs")),
        ("oat milk\n" * 20 + "tea,jam\n", "baskets", ("oat milk",)),
        ("tea,jam,figs\n0,2,1\n3,0,0\n0,0,1\n", "quantities", ("figs", "jam")),
    ],
    ids=range(5),
)
def test_read_baskets_asks_for_layout_when_ambiguous(text, layout, first_basket, tmp_path):
    with pytest.raises(DataError, match=f"--layout {layout}"):
        read_basket_text(tmp_path, text)
    assert next(iter(read_basket_text(tmp_path, text, layout=layout))) == first_basket


def test_read_baskets_accepts_letters_in_numeric_ids_of_quantities(tmp_path):
    rows = [f"{7000 + n},{n % 2 * 3},{n % 3}" for n in range(40)]
    baskets = read_basket_text(tmp_path, "\n".join(["InvoiceNo,mug,towel", *rows, "C7001,-3,1"]))
    assert len(baskets) == 41 and list(baskets)[-1] == ("towel",)


def test_read_baskets_accepts_encoding(tmp_path):
    (tmp_path / "b.csv").write_text("茶,米\n茶\n", encoding="shift_jis")
    assert list(read_baskets(tmp_path / "b.csv", encoding="shift_jis")) == [("米", "茶"), ("茶",)]
