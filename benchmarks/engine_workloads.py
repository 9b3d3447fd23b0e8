"""Workloads for the rule engines: seeded facts, rules, and the equivalent SQL query."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

CLOSURE_RULES = "path(X, Y) :- edge(X, Y). path(X, Z) :- path(X, Y), edge(Y, Z)."
CLOSURE_SQL = """with recursive path(a, b) as (select c0, c1 from edge union
    select a, c1 from path join edge on b = c0) select count(*) from path"""


@dataclass
class Workload:
    """`facts` maps each predicate to its columns. Rules in `BULK_WORKLOADS` are valid in clingo.

    `target` is the required speedup over DuckDB.
    """

    rules: str
    goal: str
    facts: dict[str, list[np.ndarray]]
    sql: str
    target: float = 1

    def format_facts(self) -> str:
        return "".join(
            f"{name}({','.join(map(str, row))}).\n"
            for name, columns in self.facts.items()
            for row in zip(*(column.tolist() for column in columns), strict=True)
        )


def generate_grouped_edges(
    rng: np.random.Generator, node_count: int, group_size: int, edge_count: int
) -> list[np.ndarray]:
    """Return the source and target columns of random edges, each within one group of nodes."""
    sources = rng.integers(0, node_count, edge_count)
    return [sources, sources // group_size * group_size + rng.integers(0, group_size, edge_count)]


def build_closure_workload(node_count: int, group_size: int, edge_count: int) -> Workload:
    pairs = generate_grouped_edges(np.random.default_rng(0), node_count, group_size, edge_count)
    return Workload(CLOSURE_RULES, "path(X, Y)", {"edge": pairs}, CLOSURE_SQL)


def build_chain_workload(node_count: int = 2000) -> Workload:
    edges = [np.arange(node_count - 1), np.arange(1, node_count)]
    return Workload(CLOSURE_RULES, "path(X, Y)", {"edge": edges}, CLOSURE_SQL)


def build_same_generation_workload(node_count: int = 5000) -> Workload:
    children = np.arange(1, node_count)
    parents = (np.random.default_rng(0).random(node_count - 1) * children).astype(int)
    return Workload(
        "sg(X, Y) :- up(X, P), up(Y, P), X != Y. sg(X, Y) :- up(X, A), sg(A, B), up(Y, B).",
        "sg(X, Y)",
        {"up": [children, parents]},
        """with recursive sg(a, b) as (select x.c0, y.c0 from up x join up y on x.c1 = y.c1
        and x.c0 <> y.c0 union select x.c0, y.c0 from sg join up x on x.c1 = a
        join up y on y.c1 = b) select count(*) from sg""",
    )


def build_points_to_workload(variable_count: int = 60_000, group_size: int = 200) -> Workload:
    rng = np.random.default_rng(0)
    fact_ratios = {"address": 0.3, "assign": 0.9, "load": 0.2, "store": 0.2}
    return Workload(
        """pt(X, Y) :- address(X, Y).
        pt(X, Y) :- assign(X, Z), pt(Z, Y).
        pt(X, Y) :- load(X, Z), pt(Z, W), pt(W, Y).
        pt(W, Y) :- store(X, Z), pt(X, W), pt(Z, Y).""",
        "pt(X, Y)",
        {
            name: generate_grouped_edges(
                rng, variable_count, group_size, int(variable_count * ratio)
            )
            for name, ratio in fact_ratios.items()
        },
        """with recursive pt(a, b) using key (a, b) as (select distinct c0, c1 from address union (
        select c0, b from assign join pt on c1 = a
        union select c0, q.b from "load" join pt p on c1 = p.a join recurring.pt q on p.b = q.a
        union select c0, q.b from "load" join recurring.pt p on c1 = p.a join pt q on p.b = q.a
        union select p.b, q.b from store join pt p on c0 = p.a join recurring.pt q on c1 = q.a
        union select p.b, q.b from store join recurring.pt p on c0 = p.a join pt q on c1 = q.a
        except select a, b from recurring.pt)) select count(*) from pt""",
        target=10.6,
    )


def build_business_rules_workload(entity_count: int = 200_000, rule_count: int = 200) -> Workload:
    rng = np.random.default_rng(0)
    entity_ids = np.arange(entity_count)
    facts = {f"kind{i}": [entity_ids, rng.integers(0, 20, entity_count)] for i in range(5)}
    facts |= {f"score{i}": [entity_ids, rng.integers(0, 1000, entity_count)] for i in range(3)}
    facts |= {f"barred{i}": [entity_ids[rng.random(entity_count) < 0.2]] for i in range(2)}
    clauses, sql_queries = [], []
    for rule in range(rule_count):
        category_index, value, score_index, threshold, exclusion_index = rng.integers(
            0, [5, 20, 3, 1000, 2]
        )
        clauses.append(
            f"flag(E, {rule}) :- kind{category_index}(E, {value}), score{score_index}(E, S), "
            f"S > {threshold}, not barred{exclusion_index}(E)."
        )
        sql_queries.append(
            f"select k.c0, {rule} from kind{category_index} k "
            f"join score{score_index} s on k.c0 = s.c0 "
            f"anti join barred{exclusion_index} b on k.c0 = b.c0 "
            f"where k.c1 = {value} and s.c1 > {threshold}"
        )
    sql = f"select count(*) from ({' union all '.join(sql_queries)})"
    return Workload("\n".join(clauses), "flag(E, R)", facts, sql)


def build_single_fact_rounds_workload(round_count: int = 50_000) -> Workload:
    return Workload(
        "reach(0). reach(Y) :- reach(X), edge(X, Y).",
        "reach(X)",
        {"edge": [np.arange(round_count), np.arange(1, round_count + 1)]},
        """with recursive reach(a) as (select 0::bigint union
        select c1 from reach join edge on a = c0) select count(*) from reach""",
    )


def build_reachability_workload(node_count: int = 1_000_000) -> Workload:
    workload = build_single_fact_rounds_workload(1)
    workload.facts = {
        "edge": generate_grouped_edges(
            np.random.default_rng(0), node_count, node_count, 3 * node_count
        )
    }
    return workload


def build_float_sum_workload(row_count: int = 1_000_000, shop_count: int = 1000) -> Workload:
    rng = np.random.default_rng(0)
    sales = [
        np.arange(row_count),
        rng.integers(0, shop_count, row_count),
        100 * rng.random(row_count),
    ]
    return Workload(
        "total(K, S) :- shop(K), S = sum { Price, Item : sold(Item, K, Price) }.",
        "total(K, S)",
        {"sold": sales, "shop": [np.arange(shop_count)]},
        "select count(s) from (select sum(c2) s from sold group by c1)",
    )


def build_relabelled_closure_workload(
    make_label: Callable[[int], object], target: float = 1
) -> Workload:
    """Build a closure whose nodes are `make_label(n)` for a random permutation of integers n."""
    workload = build_closure_workload(30_000, 40, 90_000)
    labels = np.array(
        [make_label(node) for node in np.random.default_rng(1).permutation(30_000).tolist()]
    )
    workload.facts = {"edge": [labels[column] for column in workload.facts["edge"]]}
    workload.target = target
    return workload


def build_five_column_workload(node_count: int = 20_000) -> Workload:
    rng = np.random.default_rng(0)
    starts = [np.arange(node_count), *rng.integers(0, 1_000_000, (3, node_count))]
    return Workload(
        """trip(X, X, A, B, C) :- start(X, A, B, C).
        trip(X, Z, A, B, C) :- trip(X, Y, A, B, C), edge(Y, Z).""",
        "trip(X, Y, A, B, C)",
        {"start": starts, "edge": generate_grouped_edges(rng, node_count, 40, 3 * node_count)},
        """with recursive trip(x, y, a, b, c) as (select c0, c0, c1, c2, c3 from start union
        select x, c1, a, b, c from trip join edge on y = c0) select count(*) from trip""",
    )


def build_mutual_recursion_workload(node_count: int = 700) -> Workload:
    return Workload(
        """odd(X, Y) :- edge(X, Y). odd(X, Z) :- even(X, Y), edge(Y, Z).
        even(X, Z) :- odd(X, Y), edge(Y, Z).""",
        "even(X, Y)",
        {
            "edge": generate_grouped_edges(
                np.random.default_rng(0), node_count, node_count, 4 * node_count
            )
        },
        """with recursive walk(a, b, odd) as (select c0, c1, true from edge union select a, c1,
        not odd from walk join edge on b = c0) select count(*) from walk where not odd""",
    )


def build_non_linear_workload(node_count: int = 300) -> Workload:
    return Workload(
        "path(X, Y) :- edge(X, Y). path(X, Z) :- path(X, Y), path(Y, Z).",
        "path(X, Y)",
        {
            "edge": generate_grouped_edges(
                np.random.default_rng(0), node_count, node_count, 3 * node_count
            )
        },
        """with recursive path(a, b) using key (a, b) as (select distinct c0, c1 from edge union (
        select p.a, q.b from path p join recurring.path q on p.b = q.a
        union select p.a, q.b from recurring.path p join path q on p.b = q.a
        except select a, b from recurring.path)) select count(*) from path""",
    )


def build_bad_join_order_workload(node_count: int = 100_000) -> Workload:
    rng = np.random.default_rng(0)
    return Workload(
        "far(A, D) :- edge(A, B), edge(C, D), A != D, edge(B, C), chosen(A).",
        "far(A, D)",
        {
            "edge": generate_grouped_edges(rng, node_count, node_count, 4 * node_count),
            "chosen": [np.arange(0, node_count, 10)],
        },
        """select count(*) from (select distinct x.c0, z.c1 from edge x, edge z, edge y, chosen
        where x.c1 = y.c0 and y.c1 = z.c0 and x.c0 <> z.c1 and chosen.c0 = x.c0)""",
    )


def build_semi_join_workload(member_count: int = 30_000, group_count: int = 3) -> Workload:
    groups = np.random.default_rng(0).integers(0, group_count, member_count)
    return Workload(
        "has_peer(X) :- e(X, G), e(Y, G), X != Y.",
        "has_peer(X)",
        {"e": [np.arange(member_count), groups]},
        """select count(distinct c0) from e x
        where exists (select 1 from e y where x.c1 = y.c1 and x.c0 <> y.c0)""",
        target=2,
    )


def build_hub_triangle_workload(spoke_count: int = 10_000) -> Workload:
    spokes, hub = np.arange(1, spoke_count + 1), np.zeros(spoke_count, int)
    rim = spokes[:-1:10]
    return Workload(
        "triangle(X, Y, Z) :- e(X, Y), e(Y, Z), e(Z, X).",
        "triangle(X, Y, Z)",
        {"e": [np.concatenate([hub, spokes, rim]), np.concatenate([spokes, hub, rim + 1])]},
        "select count(*) from e x, e y, e z where x.c1 = y.c0 and y.c1 = z.c0 and z.c1 = x.c0",
        target=2,
    )


def generate_power_law_edges(node_count: int = 10_000) -> np.ndarray:
    """Return edges with power-law degrees, of which at most 20 lead to a lower node."""
    ends = (node_count * np.random.default_rng(0).random((2, 3 * node_count)) ** 4).astype(int)
    edges = np.hstack([np.sort(ends, axis=0) + np.array([[0], [1]]), ends[:, :20]])
    return np.unique(edges, axis=1)


def generate_two_hub_edges(spoke_count: int = 1500) -> np.ndarray:
    """Return three layers of spokes that are linked through nodes 0 and 1, and one back edge."""
    first, second, third = 2 + np.arange(3 * spoke_count).reshape(3, -1)
    zeros, ones = np.zeros(spoke_count, int), np.ones(spoke_count, int)
    back_edge = [third[:1], zeros[:1]]
    return np.hstack([[first, zeros], [zeros, second], [second, ones], [ones, third], back_edge])


def build_four_cycle_workload(edges: np.ndarray) -> Workload:
    return Workload(
        "square(A, B, C, D) :- e(A, B), e(B, C), e(C, D), e(D, A).",
        "square(A, B, C, D)",
        {"e": list(edges)},
        """select count(*) from e w, e x, e y, e z
        where w.c1 = x.c0 and x.c1 = y.c0 and y.c1 = z.c0 and z.c1 = w.c0""",
    )


def build_product_workload(value_count: int = 30_000) -> Workload:
    values = np.arange(value_count)
    return Workload(
        "pair(X, Y) :- a(X), b(Y). q(X) :- pair(X, X).",
        "q(X)",
        {"a": [values], "b": [3 * values]},
        "with pair(x, y) as (select a.c0, b.c0 from a, b) select count(*) from pair where x = y",
    )


BULK_WORKLOADS: dict[str, Callable[[], Workload]] = {
    "closure, 2,000 nodes": lambda: build_closure_workload(2000, 2000, 10_000),
    "closure, 100,000 nodes in groups of 40": lambda: build_closure_workload(100_000, 40, 300_000),
    "closure of a chain of 2,000": build_chain_workload,
    "same generation, tree of 5,000": build_same_generation_workload,
    "points-to, 60,000 variables": build_points_to_workload,
    "200 business rules, 200,000 entities": build_business_rules_workload,
}
VARIED_WORKLOADS: dict[str, Callable[[], Workload]] = {
    "closure over symbols": lambda: build_relabelled_closure_workload("node_{}".format, 2),
    "closure over floats": lambda: build_relabelled_closure_workload(lambda n: n * 1.37 + 0.001),
    "five columns": build_five_column_workload,
    "mutual recursion": build_mutual_recursion_workload,
    "non-linear recursion": build_non_linear_workload,
    "a body in a bad order": build_bad_join_order_workload,
    "semi-join, 30,000 facts in three groups": build_semi_join_workload,
    "triangles at a hub, 21,000 edges": build_hub_triangle_workload,
    "four-cycles, power-law degrees": lambda: build_four_cycle_workload(generate_power_law_edges()),
    "four-cycles at two hubs": lambda: build_four_cycle_workload(generate_two_hub_edges()),
    "diagonal of a product, 30,000 x 30,000": build_product_workload,
    "thin: 50,000 rounds of one fact": build_single_fact_rounds_workload,
    "reachability over 3M edges": build_reachability_workload,
    "sums of a million distinct floats": build_float_sum_workload,
}
