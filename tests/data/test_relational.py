"""Reading examples from logic files, directories of tables and SQLite."""

import csv
import random
import sqlite3

import pytest

import symml
from symml.data.relational.reader import read_relational
from symml.errors import DataError
from symml.logic.facts import iter_ground_facts


def write_files(directory, **texts):
    for name, text in texts.items():
        (directory / name.replace("_", ".")).write_text(text)
    return [directory / name.replace("_", ".") for name in texts]


def generate_shop_tables(seed, n=120):
    """Return tables in which customers leave if they return two orders or live in the north."""
    rng = random.Random(seed)
    cities = [("code", "region"), *((f"k{k}", "north" if k < 3 else "south") for k in range(12))]
    customers, orders = [("id", "home", "age", "left")], [("Customer ID", "status", "amount")]
    for k in range(1, n):
        statuses = rng.choices(["kept", "returned"], k=rng.randint(0, 4))
        orders += [(k, status, rng.choice([None, 5, 7.5, 20])) for status in statuses]
        city = rng.randrange(12)
        left = "yes" if city < 3 or statuses.count("returned") > 1 else "no"
        customers.append((k, f"k{city}", rng.randint(20, 70), left))
    return {"cities": cities, "customers": customers, "orders": orders}


def write_csv_directory(tables, directory):
    directory.mkdir()
    for name, rows in tables.items():
        with open(directory / f"{name}.csv", "w", newline="") as file:
            csv.writer(file).writerows(rows)
    return directory


def test_read_relational_keeps_example_order_and_separates_background(tmp_path):
    paths = write_files(
        tmp_path, all_pl="p(a). neg(f(b)). pos(f(a)). neg(f([1])). pos(3, a). neg(f(c))."
    )
    examples, y = read_relational(paths)
    assert examples.list_ids() == ["f(b)", "f(a)", "f([1])", "f(c)"]
    assert list(y.values) == ["neg", "pos", "neg", "neg"]
    assert sorted(str(examples.background).split("\n")) == ["", "p(a).", "pos(3, a)."]


def test_read_relational_requires_target_for_several_predicates(tmp_path):
    paths = write_files(tmp_path, all_pl="p(a). pos(f(a)). neg(g(a, a)).")
    with pytest.raises(DataError, match="f/1, g/2"):
        read_relational(paths)
    assert read_relational(paths, "g")[0].list_ids() == ["g(a, a)"]


def test_read_relational_rejects_non_ground_example(tmp_path):
    with pytest.raises(DataError, match="all.pl:2.*no variables"):
        read_relational(write_files(tmp_path, all_pl="pos(f(ann)).\npos(f(Bob))."))


def test_read_relational_reads_aleph_files_and_modes(tmp_path):
    modes = """:- modeh(1, f(+box)). :- modeb(*, holds(+box, -toy)). :- modeb(1, hue(+toy, #hue)).
        :- modeb(1, marked(+box)).
        :- determination(f/1, holds/2). :- determination(f/1, hue/2).\n"""
    facts = "".join(
        f"holds(b{k}, t{k}). hue(t{k}, {'blue' if k % 3 else 'red'})."
        + ("" if k % 3 else f"marked(b{k}).")
        for k in range(12)
    )
    positives = "".join(f"f(b{k}).\n" for k in range(12) if k % 3 == 0)
    negatives = "".join(f"f(b{k}).\n" for k in range(12) if k % 3 != 0)
    paths = write_files(tmp_path, toys_b=modes + facts, toys_f=positives, toys_n=negatives)
    learner = symml.RelationalRules().fit(*read_relational(paths[:1]))
    assert str(learner.rules_[0].clause) == "f(Box) :- holds(Box, Toy), hue(Toy, red)."


def test_model_learned_from_directory_predicts_new_directory(tmp_path, caplog):
    X, y = read_relational(
        [write_csv_directory(generate_shop_tables(0), tmp_path / "old")], "customers.left"
    )
    assert "customers.home=cities.code, orders.Customer ID=customers.id" in caplog.text
    assert not any("left" in name for name, arity in X.types if arity == 2)
    symml.RelationalRules(effort=0.3).fit(X, y).save(tmp_path / "model.kb")
    model, new = symml.load(tmp_path / "model.kb"), generate_shop_tables(1)
    y_true = [row[-1] for row in new["customers"][1:]]
    new["customers"] = [row[:-1] for row in new["customers"]]
    unseen, _ = model.read_data([write_csv_directory(new, tmp_path / "new")], labelled=False)
    assert model.predict(unseen).tolist() == y_true
    new["orders"] = [(row[0], row[2]) for row in new["orders"]]
    with pytest.raises(DataError, match="need orders_status"):
        model.predict(
            model.read_data([write_csv_directory(new, tmp_path / "less")], labelled=False)[0]
        )


def test_read_relational_applies_key_overrides(tmp_path, caplog):
    directory = write_csv_directory(generate_shop_tables(0), tmp_path / "shop")
    read_relational([directory], "left", ["home=none", "customers.age=customers.id"])
    assert "customers.age=customers.id" in caplog.text and "no key links cities" in caplog.text
    for target, keys, message in [
        (None, [], "which column"),
        ("customers.lfet", [], "did you mean customers.left"),
        ("left", ["customers.age"], "repeated values"),
    ]:
        with pytest.raises(DataError, match=message):
            read_relational([directory], target, keys)


def test_read_relational_uses_declared_sqlite_keys(tmp_path, caplog):
    connection = sqlite3.connect(tmp_path / "shop.db")
    connection.executescript("""
        CREATE TABLE cities (code TEXT PRIMARY KEY, region TEXT);
        CREATE TABLE customers (n INTEGER PRIMARY KEY, home REFERENCES cities, age, "left");
        CREATE TABLE orders (who REFERENCES Customers (n), status, amount);""")
    for name, (header, *rows) in generate_shop_tables(0).items():
        connection.executemany(f"INSERT INTO {name} VALUES ({', '.join('?' * len(header))})", rows)
    connection.commit()
    connection.close()
    X, y = read_relational([tmp_path / "shop.db"], "customers.left")
    assert "orders.who=customers.n" in caplog.text
    assert symml.RelationalRules(effort=0.3).fit(X, y).score(X, y) == 1


@pytest.mark.parametrize(
    ("task", "target", "link"),
    [
        ("michalski10", "trains.direction", "cars.tid=trains.id"),
        ("mutagenesis", "molecule.mutagenic", "bond.atom2_id=atom.atom_id"),
    ],
)
def test_read_relational_infers_keys_of_reference_databases(
    reference_data, task, target, link, caplog
):
    X, y = read_relational([reference_data / "relational" / task / "csv"], target)
    assert link in caplog.text
    assert symml.RelationalRules(effort=0.3).fit(X, y).score(X, y) > 0.85


@pytest.mark.parametrize("target_clauses", ["f(a).", "f(a). f(c). f(d).", "f(X) :- g(X)."])
def test_read_relational_removes_target_leakage(tmp_path, target_clauses):
    paths = write_files(
        tmp_path, bk_pl=f"g(a). h(a). h(b). {target_clauses}", exs_pl="pos(f(a)). neg(f(b))."
    )
    X, y = read_relational(paths)
    symml.RelationalRules(exclude=["g"]).fit(X, y).save(tmp_path / "model.kb")
    model = symml.load(tmp_path / "model.kb")
    assert model.score(X) == model.score(*model.read_data(paths)) == 0.5


def test_read_relational_skips_popper_bias_and_rejects_logic_directory(tmp_path):
    bias = "head_pred(f,1).\ntype(f,(thing,)).\n"
    paths = write_files(tmp_path, bk_pl="g(a).", exs_pl="pos(f(a)).", bias_pl=bias)
    assert read_relational(paths)[0].rows == [("a",)]
    with pytest.raises(DataError, match="files of background and examples"):
        read_relational([tmp_path])


def test_read_relational_rejects_non_ground_aleph_example(tmp_path):
    paths = write_files(tmp_path, t_b="g(a).", t_f="f(a).\nf(Ann).\n")
    with pytest.raises(DataError, match="t.f:2"):
        read_relational(paths[:1])


def test_read_relational_rejects_related_tables_as_separate_paths(tmp_path):
    with pytest.raises(DataError, match="give a directory"):
        read_relational(
            [*write_csv_directory(generate_shop_tables(0), tmp_path / "shop").iterdir()],
            "customers.left",
        )


def test_read_relational_drops_copies_of_target_column(tmp_path, caplog):
    tables = generate_shop_tables(0)
    rows = tables["customers"][1:]
    tables["backup"] = tables["customers"][:-5]
    tables["calls"] = [("customer_id", "Left"), *((row[0], row[3]) for row in rows * 2)]
    tables["visits"] = [("customer_id", "left"), *((row[0], "no") for row in rows * 2)]
    X, _ = read_relational([write_csv_directory(tables, tmp_path / "shop")], "customers.left")
    facts = {atom.name for atom in iter_ground_facts(X.background)}
    assert {name for name in facts if name.endswith("left")} == {"visits_left"}
    assert "leaving out backup.left" in caplog.text


def test_examples_of_removes_target_leakage():
    examples = symml.Examples.of("p(a). p(b). f(a).", pos=["f(a)"], neg=["f(b)"])
    assert "f(a)" not in str(examples.background)


def test_load_accepts_prolog_consult_list(tmp_path):
    (tmp_path / "facts.pl").write_text("p(a).")
    (tmp_path / "task.b").write_text(":- [facts].")
    assert symml.load(tmp_path / "task.b").query("p(X)").rows() == [("a",)]
    with pytest.raises(symml.SymmlError, match="one file at a time"):
        symml.KnowledgeBase.parse(":- [a, b].")


def test_read_data_matches_database_categories_in_any_case(tmp_path, caplog):
    X, y = read_relational(
        [write_csv_directory(generate_shop_tables(0), tmp_path / "old")], "customers.left"
    )
    model, new = symml.RelationalRules(effort=0.3).fit(X, y).model_, generate_shop_tables(1)
    new["orders"][1:] = [(key, status.upper(), x) for key, status, x in new["orders"][1:]]
    new["customers"][1:] = [(*row[:-1], row[-1].title()) for row in new["customers"][1:]]
    assert model.score(*model.read_data([write_csv_directory(new, tmp_path / "new")])) == 1
    assert "reading RETURNED in orders.status as returned" in caplog.text


def test_relational_rules_ignore_id_column_sorted_by_class(tmp_path):
    tables = generate_shop_tables(0)
    header, *rows = tables["customers"]
    rows = [(*row, 1000 + k) for k, row in enumerate(sorted(rows, key=lambda row: row[-1]))]
    tables["customers"] = [(*header, "legacy_id"), *rows]
    X, y = read_relational([write_csv_directory(tables, tmp_path / "old")], "customers.left")
    assert "legacy" not in str(symml.RelationalRules(effort=0.3).fit(X, y))


def test_read_relational_merges_case_variants(tmp_path, caplog):
    clean, mixed_case = generate_shop_tables(0), generate_shop_tables(0)
    mixed_case["orders"][1::4] = [
        (key, status.title(), x) for key, status, x in mixed_case["orders"][1::4]
    ]
    mixed_case["customers"][1::5] = [
        (*row[:-1], row[-1].upper()) for row in mixed_case["customers"][1::5]
    ]
    directories = (
        write_csv_directory(clean, tmp_path / "clean"),
        write_csv_directory(mixed_case, tmp_path / "typed"),
    )
    data = [read_relational([directory], "customers.left") for directory in directories]
    first, second = (symml.RelationalRules(effort=0.3).fit(*dataset).model_ for dataset in data)
    assert first.rules_ == second.rules_
    assert "reading YES in customers.left as yes" in caplog.text and "apart" not in caplog.text
    assert first.score(*first.read_data([directories[1]])) == 1


def test_read_relational_logs_note_for_subtotal_row(tmp_path, caplog):
    tables = generate_shop_tables(0)
    tables["orders"].insert(5, (1, "Subtotal", 20))
    read_relational([write_csv_directory(tables, tmp_path / "shop")], "customers.left")
    assert "rows whose status is 'Subtotal' are read as data" in caplog.text
