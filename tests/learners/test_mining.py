import json
import random
from fractions import Fraction
from itertools import combinations

import numpy as np
import pandas as pd
import pytest

import symml
from symml import Apriori
from symml.data.observations import to_observations
from symml.errors import DataError, LimitError, ModelError
from symml.learners.associations import frequent_itemsets
from symml.logic.parser import parse_program
from symml.logic.program import Observation
from symml.models.associations import collections

SHOP = [["bread", "jam"]] * 8 + [["bread", "jam", "tea"], ["bread"], ["jam", "tea"], ["tea"]]


def make_random_baskets(seed):
    """Return shuffled baskets, each with one repeated item, and the generator that made them."""
    rng = random.Random(seed)
    probabilities = [rng.choice([0.1, 0.5, 0.8, 0.95, 1]) for _ in range(rng.randint(1, 8))]
    size = rng.choice([1, 3, 10, 30, 150])
    baskets = [[i for i, p in enumerate(probabilities) if rng.random() < p] for _ in range(size)]
    baskets = [basket + basket[:1] for basket in baskets]
    return [rng.sample(basket, len(basket)) for basket in baskets], rng


def count_all_itemsets(baskets):
    items = sorted({item for basket in baskets for item in basket})
    itemsets = (
        frozenset(subset) for n in range(len(items)) for subset in combinations(items, n + 1)
    )
    return {itemset: sum(itemset <= set(basket) for basket in baskets) for itemset in itemsets}


def mine_itemsets_naively(baskets, min_count, kind="all", max_length=None):
    frequent = {
        itemset: count
        for itemset, count in count_all_itemsets(baskets).items()
        if count >= min_count and (max_length is None or len(itemset) <= max_length)
    }
    if kind == "all":
        return frequent
    return {
        itemset: count
        for itemset, count in frequent.items()
        if not any(
            itemset < other and (kind == "maximal" or count == other_count)
            for other, other_count in frequent.items()
        )
    }


def mine_rules_naively(baskets, itemsets, min_confidence):
    """Map each (antecedent, consequent) to the counts of the rule and of its two sides."""
    counts = count_all_itemsets(baskets)
    return {
        (antecedent, itemset - antecedent): (counts[itemset], count, counts[itemset - antecedent])
        for itemset in itemsets
        for antecedent, count in counts.items()
        if antecedent < itemset and Fraction(counts[itemset], count) >= Fraction(min_confidence)
    }


def index_rules(rules):
    return {(frozenset(rule.antecedent), frozenset(rule.consequent)): rule for rule in rules}


def parse_observations(text):
    return parse_program(text).find(Observation)


@pytest.mark.parametrize("kind", ["all", "closed", "maximal"])
def test_itemsets_and_rules_agree_with_brute_force(kind):
    for seed in range(60):
        baskets, rng = make_random_baskets(seed)
        n, max_length = len(baskets), rng.choice([None, None, 1, 3])
        min_count = rng.randint(1, n // 2 + 1)
        model = Apriori(min_count, 0.7, kind, max_length=max_length).fit(baskets)
        expected = mine_itemsets_naively(baskets, min_count, kind, max_length)
        assert model.itemsets_.to_dict() == expected and len(model.itemsets_) == len(expected)
        rules, actual = mine_rules_naively(baskets, expected, "0.7"), index_rules(model.rules_)
        assert actual.keys() == rules.keys() and len(model.rules_) == len(rules)
        for sides, (rule_count, antecedent_count, consequent_count) in rules.items():
            support = rule_count / n
            confidence = rule_count / antecedent_count
            base_rate = consequent_count / n
            lift = confidence / base_rate
            leverage = support - antecedent_count / n * base_rate
            conviction = (1 - base_rate) / (1 - confidence) if confidence < 1 else np.inf
            measures = rule_count, support, confidence, lift, leverage, conviction
            assert np.allclose(actual[sides][3:], measures)


def test_the_level_wise_search_agrees_with_brute_force():
    for seed in range(30):
        baskets, _ = make_random_baskets(seed)
        actual = frequent_itemsets.mine_level_wise(
            Apriori(1).fit(baskets).baskets_, 2, lambda codes: True, 999
        )
        assert actual.to_dict() == mine_itemsets_naively(baskets, 2)


def test_depth_first_search_grows_its_buffers(monkeypatch):
    monkeypatch.setattr(frequent_itemsets, "INITIAL_CAPACITY", 1)
    monkeypatch.setattr(frequent_itemsets, "ROOT_BATCH_SIZE", 2)
    for seed in range(30):
        baskets, _ = make_random_baskets(seed)
        for kind in frequent_itemsets.ITEMSET_TYPES:
            actual = Apriori(1, kind=kind).fit(baskets).itemsets_.to_dict()
            assert actual == mine_itemsets_naively(baskets, 1, kind)


@pytest.mark.parametrize("kind", ["all", "closed"])
def test_top_k_takes_the_most_frequent_then_the_shortest(kind):
    for seed in range(60):
        baskets, rng = make_random_baskets(seed)
        k, min_length = rng.randint(1, 30), rng.choice([1, 2])
        actual = mine_itemsets_naively(baskets, 1, kind).items()
        expected = sorted(
            (-n, len(itemset), tuple(sorted(itemset)))
            for itemset, n in actual
            if len(itemset) >= min_length
        )[:k]
        model = Apriori(top_k=k, kind=kind, min_length=min_length).fit(baskets)
        assert [
            (-itemset.count, len(itemset.items), itemset.items) for itemset in model.itemsets_
        ] == expected


def test_filters_and_redundancy_agree_with_brute_force():
    for seed in range(25):
        baskets, _ = make_random_baskets(seed)
        all_rules = index_rules(Apriori(1, 0.5).fit(baskets).rules_)
        if not all_rules:
            assert not Apriori(1, 0.5, redundant=False).fit(baskets).rules_
            continue
        filters = {
            ("min_lift", 1.0): lambda rule: rule.lift >= 1,
            ("min_leverage", 0.01): lambda rule: rule.leverage >= 0.01,
            ("min_conviction", 1.2): lambda rule: rule.conviction >= 1.2,
            ("max_consequent", 1): lambda rule: len(rule.consequent) == 1,
            ("consequent", 0): lambda rule: rule.consequent == (0,),
        }
        for (name, value), predicate in filters.items():
            actual = index_rules(Apriori(1, 0.5, **{name: value}).fit(baskets).rules_)
            assert actual.keys() == {sides for sides, rule in all_rules.items() if predicate(rule)}
        if len(all_rules) < 600:
            non_redundant = {
                (antecedent, consequent)
                for (antecedent, consequent), rule in all_rules.items()
                if all(
                    other.confidence < rule.confidence
                    for (other_antecedent, other_consequent), other in all_rules.items()
                    if other_antecedent < antecedent and other_consequent == consequent
                )
            }
            assert (
                index_rules(Apriori(1, 0.5, redundant=False).fit(baskets).rules_).keys()
                == non_redundant
            )


def test_anomalies_agree_with_brute_force():
    for seed in range(30):
        baskets, _ = make_random_baskets(seed)
        model = Apriori(2, 0.6, max_length=3).fit(baskets)
        rules, new_baskets = list(model.rules_), make_random_baskets(seed + 1)[0]
        for data in (baskets, new_baskets):
            expected = []
            for basket in map(set, data):
                confidences = [
                    rule.confidence
                    for rule in rules
                    if set(rule.antecedent) <= basket and not set(rule.consequent) <= basket
                ]
                expected.append(max(confidences, default=0))
            assert model.anomaly_scores(data).tolist() == expected


def test_anomaly_reports_rule_and_missing_items():
    actual = Apriori(3).fit(dict(zip("abcdefghijkl", SHOP, strict=True))).anomalies()
    assert [
        (anomaly.name, anomaly.row, anomaly.score, anomaly.rule.antecedent, anomaly.missing)
        for anomaly in actual
    ] == [
        ("k", 10, 0.9, ("jam",), ("bread",)),
        ("j", 9, 0.9, ("bread",), ("jam",)),
    ]


@pytest.mark.parametrize(
    ("fraction", "support_count", "n"), [(0.28, 7, 25), (5 / 6, 5, 6), (1.0, 4, 4)]
)
def test_min_support_fraction_is_inclusive(fraction, support_count, n):
    model = Apriori(fraction).fit([["a", "b"]] * support_count + [["c"]] * (n - support_count))
    assert (
        model.min_count_ == support_count
        and model.itemsets_.to_dict()[frozenset("ab")] == support_count
    )


@pytest.mark.parametrize("kind", ["all", "closed"])
def test_an_item_in_every_basket_is_frequent(kind):
    assert Apriori(1, kind=kind).fit([["a", "b"], ["a"]]).itemsets_[0] == (("a",), 2, 1.0)


def test_itemset_limit_error_suggests_working_fixes():
    basket = [list(range(200))]
    with pytest.raises(LimitError, match="closed or maximal.*max_length.*top_k"):
        Apriori(1).fit(basket)
    closed = Apriori(1, kind="closed").fit(basket)
    assert len(closed.itemsets_) == len(Apriori(1, kind="maximal").fit(basket).itemsets_) == 1
    assert len(Apriori(1, max_length=2).fit(basket).itemsets_) == 200 + 19_900
    assert [len(itemset.items) for itemset in Apriori(top_k=201).fit(basket).itemsets_] == [
        1
    ] * 200 + [2]
    with pytest.raises(LimitError, match="max_consequent"):
        len(closed.rules_)


def fit_reference_data(reference_data, name, min_count, **params):
    if name == "supermarket":
        return Apriori(min_count, exclude="total", **params).fit(
            reference_data / "baskets/supermarket.arff"
        )
    return Apriori(min_count, **params).fit(reference_data / f"baskets/{name}.dat.gz")


def test_counts_match_published_values(reference_data):
    expected, basket_cache = json.loads((reference_data / "expected.json").read_text()), {}
    for case in expected["itemsets"]["cases"]:
        name, min_count = case["file"], case["min_count"]
        baskets = basket_cache[name] = (
            basket_cache.get(name) or fit_reference_data(reference_data, name, min_count).baskets_
        )
        actual = Apriori(min_count).fit(baskets).itemsets_
        assert (len(baskets), len(actual)) == (case["transactions"], case["itemsets"])
        assert [len(block.counts) for block in actual.blocks] == case["by_length"]
        assert actual.counts.sum() == case["sum_of_supports"]
        universal = case["itemsets"] - case["pyfim_raw_count"]
        closed, maximal = (Apriori(min_count, kind=k).fit(baskets) for k in ("closed", "maximal"))
        assert len(closed.itemsets_) == case["closed_pyfim"] + universal
        assert len(maximal.itemsets_) == case["maximal_pyfim"]
    for case in expected["rules"]["cases"]:
        for max_consequent, count in ((None, case["mlxtend"]), (1, case["single_consequent"])):
            model = Apriori(
                case["min_count"], case["min_confidence"], max_consequent=max_consequent
            )
            assert len(model.fit(basket_cache[case["file"]]).rules_) == count


def test_fit_accepts_every_python_input_type():
    expected = mine_itemsets_naively(SHOP, 2)
    indicators = pd.DataFrame(
        [{x: x in basket for x in ("bread", "jam", "tea")} for basket in SHOP]
    )
    pairs = [(n, item) for n, basket in enumerate(SHOP) for item in basket]
    forms = [
        map(set, SHOP),
        pd.Series(SHOP),
        [[*basket, None, float("nan")] for basket in SHOP],
        indicators,
        indicators.astype(int),
        pd.DataFrame(pairs, columns=["Order ID", "Product"]),
    ]
    for X in forms:
        assert Apriori(2).fit(X).itemsets_.to_dict() == expected
    assert Apriori(2, layout="long").fit(pairs).itemsets_.to_dict() == expected


def test_listing_accessors_agree(monkeypatch):
    monkeypatch.setattr(collections, "ENTRY_BATCH_SIZE", 2)
    model = Apriori(1, 0.1).fit(SHOP)
    for listing in (model.itemsets_, model.rules_, Apriori(99).fit(SHOP).rules_):
        entries = [listing[rank] for rank in range(len(listing))]
        assert list(listing) == entries and listing[::-2] == entries[::-2]
        rows = [[", ".join(x) if type(x) is tuple else x for x in entry] for entry in entries]
        assert listing.to_rows() == rows == [list(row) for row in listing.to_frame().rows()]
        assert (
            listing.to_rows(2) == rows[:2] and tuple(listing.to_frame().columns) == listing.header
        )


def test_items_keep_their_types():
    actual = Apriori(1, max_length=1).fit([[1, "1", 1.5, -3, 2**70]]).itemsets_
    assert [itemset.items[0] for itemset in actual] == [-3, 1, 1.5, 2**70, "1"]
    assert Apriori(1).fit([[-1]]).itemsets_[0].items == (-1,)


def test_table_columns_become_value_and_interval_items():
    rows = [
        {"ID": n, "Age": 20 + n, "job": "cook" if n < 4 else None, "kids": n % 2} for n in range(8)
    ]
    actual = Apriori(1, max_length=1, n_bins=2).fit(rows).itemsets_
    assert [itemset.items[0] for itemset in actual] == [
        "Age <= 23.5", "Age > 23.5", "job = cook", "kids = 0", "kids = 1",
    ]  # fmt: skip
    assert {itemset.count for itemset in actual} == {4}


def test_saved_rules_give_same_results_in_model_and_engines(examples, tmp_path):
    table = symml.read_table(examples / "penguins.csv")
    model = Apriori(0.2, 0.9).fit(table)
    model.save(tmp_path / "rules.kb")
    loaded = symml.load(tmp_path / "rules.kb")
    assert index_rules(loaded.rules_).keys() == index_rules(model.rules_).keys()
    assert [rule[3:] for rule in loaded.rules_] == [rule[3:] for rule in model.rules_]
    assert loaded.itemsets_.to_dict() == model.itemsets_.to_dict()
    scores, rows = model.anomaly_scores(), to_observations(table)
    assert scores.any() and (loaded.anomaly_scores(table) == scores).all()
    assert (loaded.anomaly_scores(rows) == scores).all()
    for engine in ("forward", "backward"):
        proved = symml.KnowledgeBase(loaded.program).query_each("breaks(this, R)", rows, engine)
        assert list(map(bool, proved)) == (scores > 0).tolist()


def test_save_preserves_items_with_special_characters(tmp_path):
    baskets = [["O'Neil", "a.\n:- b", 7, "Größe"]] * 2
    model = Apriori(2, kind="maximal").fit(baskets)
    model.save(tmp_path / "odd.kb")
    loaded = symml.load(tmp_path / "odd.kb")
    assert list(loaded.rules_) == list(model.rules_) and len(model.rules_) == 14


def test_edited_rule_has_no_stale_measures(tmp_path):
    path = tmp_path / "shop.kb"
    Apriori(3).fit(SHOP).save(path)
    text = path.read_text().replace("r2, jam) :- item(B, bread)", "r2, jam) :- item(B, rye)")
    path.write_text(text + "% mine\n")
    loaded = symml.load(path)
    assert str(loaded.rules_[1]) == "r2: rye => jam [not counted]"
    assert loaded.anomaly_scores([["rye"], ["jam"], ["tea"]]).tolist() == [1, 0.9, 0]
    loaded.save(path)
    assert "% mine" in path.read_text()


def test_fit_mines_facts_of_observations():
    rows = parse_observations(
        """observation a is rich { bought(this, tea), bought(this, jam), town = york }.
        observation b is rich { bought(this, tea), bought(this, jam) }.
        observation c is poor { bought(this, tea), town = york }."""
    )
    model = Apriori(2, 1, consequent="class").fit(rows)
    assert [(rule.antecedent, rule.consequent) for rule in model.rules_] == [
        (("bought = jam",), ("class = rich",)),
        (("bought = jam", "bought = tea"), ("class = rich",)),
    ]
    anomalous = parse_observations("observation d is poor { bought(this, jam) }.")
    assert [(anomaly.name, anomaly.missing) for anomaly in model.anomalies(anomalous)] == [
        ("d", ("class = rich",))
    ]


def test_first_order_conjunctions_share_variables(tmp_path):
    east = "has_car(this, c), has_car(this, d), short(c), closed(c)"
    west = "has_car(this, c), has_car(this, d), short(c), closed(d)"
    trains = parse_observations(
        "".join(f"observation e{n} is east {{ {east} }}.\n" for n in range(3))
        + "".join(f"observation w{n} is west {{ {west} }}.\n" for n in range(3))
        + f"observation odd is west {{ {east} }}."
    )
    model = Apriori(3, 0.7, consequent="class = east").fit(trains)
    [rule] = model.rules_
    assert "short(A)" in rule.antecedent[0] and "closed(A)" in rule.antecedent[0]
    model.save(tmp_path / "trains.kb")
    for actual in (model.anomalies(), symml.load(tmp_path / "trains.kb").anomalies(trains)):
        assert [(anomaly.name, anomaly.score) for anomaly in actual] == [("odd", 0.75)]


@pytest.mark.parametrize(
    ("params", "X", "error", "message"),
    [
        ({"min_support": 1.5}, SHOP, ModelError, r"in \[0, 1\], got"),
        ({"min_confidence": 80}, SHOP, ModelError, r"in \[0, 1\], got"),
        ({"consequent": "jma"}, SHOP, ModelError, "did you mean jam"),
        ({}, [], DataError, "no baskets"),
        ({}, ["bread jam"], DataError, "list of items"),
    ],
)
def test_fit_rejects_invalid_input(params, X, error, message):
    with pytest.raises(error, match=message):
        Apriori(**params).fit(X)
