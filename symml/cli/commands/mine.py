import re
from pathlib import Path
from typing import Annotated
lazy from decimal import Decimal

from typer import Option
from typer.models import OptionInfo

from symml.cli import options
from symml.errors import ModelError
lazy from symml.cli.actions.mine import run_mine
lazy from symml.learners.associations.apriori import Apriori


def _make_option(metavar: str | None, help_text: str, *names: str) -> OptionInfo:
    return Option(*names, metavar=metavar, help=help_text)


def mine(
    data: options.DataArgument,
    min_support: Annotated[
        str | None, _make_option("S", "A fraction (0.05 or 5%) or a count (20) of the baskets.")
    ] = None,
    top: Annotated[
        int | None, _make_option("K", "Only the K most frequent; 1000 if S is not given.")
    ] = None,
    kind: Annotated[str, _make_option("KIND", "all, closed or maximal.", "--kind")] = "all",
    min_length: Annotated[int, _make_option("N", "Minimum itemset size.")] = 1,
    max_length: Annotated[int | None, _make_option("N", "Maximum itemset size.")] = None,
    max_itemsets: Annotated[int | None, _make_option("N", "Fail above N itemsets.")] = None,
    min_confidence: Annotated[
        str | None, _make_option("C", "Minimum confidence [default: 0.8, or 80%].")
    ] = None,
    min_lift: Annotated[float | None, _make_option("X", "Minimum lift.")] = None,
    min_leverage: Annotated[float | None, _make_option("X", "Minimum leverage.")] = None,
    min_conviction: Annotated[float | None, _make_option("X", "Minimum conviction.")] = None,
    consequent: Annotated[
        list[str] | None, _make_option("NAME", "Conclude only this item or column; repeat it.")
    ] = None,
    max_consequent: Annotated[int | None, _make_option("N", "Maximum consequent size.")] = None,
    no_redundant: Annotated[
        bool, _make_option(None, "Drop a rule that a simpler one matches.", "--no-redundant")
    ] = False,
    layout: Annotated[
        str, _make_option("KIND", "auto, baskets, long, quantities or table.")
    ] = "auto",
    transaction: Annotated[str | None, _make_option("COLUMN", "A long table's baskets.")] = None,
    item: Annotated[str | None, _make_option("COLUMN", "A long table's items.")] = None,
    target: Annotated[
        str | None, _make_option("COLUMN", "A database's class, whose table has the baskets.")
    ] = None,
    key: options.KeysOption = None,
    bins: Annotated[int, _make_option("N", "Intervals per numeric column.")] = 4,
    exclude: Annotated[
        list[str] | None, _make_option("NAME", "Exclude this column or item; repeat it.")
    ] = None,
    show: Annotated[
        options.MiningListing | None,
        Option(help="What to list: rules if a rule option is given, else itemsets."),
    ] = None,
    output: Annotated[
        list[Path] | None,
        Option(
            "-o",
            "--output",
            metavar="FILE",
            help=f"Write {', '.join(options.MINING_SUFFIXES)}; repeat it.",
        ),
    ] = None,
    output_format: options.FormatOption = None,
) -> None:
    """Find frequent itemsets and association rules in baskets, a table or observations."""
    itemset_parameters = {
        "min_support": _parse_count_or_fraction(min_support),
        "top_k": top,
        "max_itemsets": max_itemsets,
        "min_length": min_length,
        "max_length": max_length,
    }
    rule_parameters: dict[str, object] = {
        "min_confidence": _parse_count_or_fraction(min_confidence),
        "min_lift": min_lift,
        "min_leverage": min_leverage,
        "min_conviction": min_conviction,
        "consequent": consequent or None,
        "max_consequent": max_consequent,
        "redundant": False if no_redundant else None,
    }
    explicit_parameters = {
        name: value
        for name, value in (itemset_parameters | rule_parameters).items()
        if value is not None
    }
    model = Apriori(
        kind=kind, n_bins=bins, exclude=exclude or (),
        layout=layout, transaction=transaction, item=item, target=target,
    ).set_params(**explicit_parameters)  # fmt: skip
    has_rule_option = bool(explicit_parameters.keys() & rule_parameters)
    show = show or (
        options.MiningListing.RULES if has_rule_option else options.MiningListing.ITEMSETS
    )
    run_mine(model, data, key=key, show=show, output=output, output_format=output_format)


def _parse_count_or_fraction(text: str | None) -> float | None:
    """Parse `text` as an int (a count), or as a float if it is a fraction or a percentage."""
    if text is None:
        return None
    number = text.strip().removesuffix("%")
    has_thousands_separator = re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+", text.strip())
    number = number.replace(",", "" if has_thousands_separator else ".")
    try:
        if "%" in text:
            return float(Decimal(number) / 100)
        return int(number) if number.isdecimal() else float(number)
    except ValueError, ArithmeticError:
        raise ModelError(f"{text} is not a number", fix="write it as 0.05 or 5%") from None
