"""Frequent itemsets against pyfim's best method, from the same Python lists."""

import gzip
import multiprocessing
from collections.abc import Callable
from functools import partial

import fim
import numpy as np
from harness import DATA_DIRECTORY, measure_time, print_heading, report_speedup

import symml

PEER_METHODS = ("fpgrowth", "eclat", "relim", "sam", "apriori")


def read_transactions(name: str) -> list[list]:
    if name == "supermarket":
        table = symml.read_table(DATA_DIRECTORY / "baskets" / "supermarket.arff").drop(["total"])
        names = np.array([attribute.column for attribute in table.attributes], object)
        return [names[row == 0].tolist() for row in table.values]
    with gzip.open(DATA_DIRECTORY / "baskets" / f"{name.split()[0]}.dat.gz", "rt") as lines:
        return [line.split() if "text" in name else list(map(int, line.split())) for line in lines]


def is_finished_within(function: Callable, timeout: float) -> bool:
    """Return whether `function` ends within `timeout` seconds. Some pyfim methods take minutes."""
    child = multiprocessing.get_context("fork").Process(target=function)
    child.start()
    child.join(timeout)
    has_finished = not child.is_alive()
    child.kill()
    return has_finished


def benchmark_itemsets(
    name: str, min_count: int, itemset_type: str = "all", includes_listing: bool = False
) -> None:
    baskets, target = read_transactions(name), "s" if itemset_type == "all" else itemset_type[0]
    symml_seconds, model = measure_time(
        partial(symml.Apriori(min_count, kind=itemset_type).fit, baskets), 5
    )
    jobs = {
        method_name: partial(getattr(fim, method_name), baskets, target=target, supp=-min_count)
        for method_name in PEER_METHODS
    }
    (peer_seconds, peer_itemsets), method = measure_time(jobs.pop("fpgrowth"), 3, 0.5), "fpgrowth"
    for other_method, job in jobs.items():
        if is_finished_within(job, 1.2 * peer_seconds + 0.05):
            peer_seconds, method = min(
                (peer_seconds, method), (measure_time(job, 3, 0.3)[0], other_method)
            )
    counts = model.itemsets_.counts
    counts = counts[counts < len(baskets)]  # pyfim leaves out a set that every basket holds
    assert (len(counts), counts.sum()) == (
        len(peer_itemsets),
        sum(count for _, count in peer_itemsets),
    )
    kind = itemset_type.replace("all", "frequent")
    title = f"{name}, count {min_count:,}: {len(model.itemsets_):,} {kind}"
    report_speedup(title, symml_seconds, f"pyfim {method}", peer_seconds, 2)
    if includes_listing:
        symml_seconds, _ = measure_time(
            lambda: list(symml.Apriori(min_count).fit(baskets).itemsets_), 2
        )
        report_speedup(
            "the same, sorted and listed as tuples",
            symml_seconds,
            f"pyfim {method}, unsorted",
            peer_seconds,
            1,
        )


if __name__ == "__main__":
    print_heading(
        "Frequent itemsets",
        "From lists of items to every itemset with its count, on one thread. pyfim returns tuples; "
        "symml returns arrays, which it sorts and makes tuples of when they are first read.",
    )
    symml.Apriori(1).fit([[1, 2]])
    for name, counts in {
        "chess": (2238, 1598),
        "mushroom": (1625, 813),
        "retail": (882, 89, 18),
        "retail as text": (89,),
        "supermarket": (463, 232),
    }.items():
        for count in counts:
            benchmark_itemsets(name, count, includes_listing=count == counts[-1])
    for kind in ("closed", "maximal"):
        for name, count in (
            ("chess", 1598),
            ("mushroom", 813),
            ("retail", 18),
            ("supermarket", 232),
        ):
            benchmark_itemsets(name, count, kind)
