from symml.data.relational.examples import Examples
from symml.data.relational.reader import read_relational
from symml.data.relational.subgraph_extraction import extract_subgraphs


def extract_fact_texts(background, example):
    return set(map(str, extract_subgraphs(Examples.of(background, [example]))[0].facts))


def test_extract_subgraphs_follows_links_except_into_other_examples():
    background = """
        mass(m1, 3). mass(m2, 4). atom(a1, m1). atom(a2, m2). element(a1, c). element(a2, c).
        alert(amino, m1). alert(amino, m2). group(m2, amino).
    """
    expected = {"mass(m1, 3)", "atom(a1, m1)", "element(a1, c)", "alert(amino, m1)"}
    assert extract_fact_texts(background, "f(m1)") == expected


def test_extract_subgraphs_follows_integers_only_as_keys():
    background = "car(1, 11). car(2, 12). car(3, 13). wheels(11, 2). wheels(12, 2). wheels(13, 2)."
    assert extract_fact_texts(background, "f(1)") == {"car(1, 11)", "wheels(11, 2)"}


def test_extract_subgraphs_includes_facts_of_every_argument():
    facts = extract_fact_texts("age(ann, 30). age(bob, 5). age(cy, 9).", "older(ann, bob)")
    assert len(facts) == 4 and {"age(ann, 30)", "age(bob, 5)"} < facts


def test_extract_subgraphs_qualifies_keys_by_table(tmp_path):
    (tmp_path / "trains.csv").write_text("id,way\n1,east\n2,west\n")
    (tmp_path / "cars.csv").write_text("id,train_id,size\n1,2,short\n2,1,long\n3,1,long\n")
    _, west = extract_subgraphs(read_relational([tmp_path], "trains.way")[0])
    assert west.label == "west"
    assert set(map(str, west.facts)) == {
        "cars_train_id(cars_1, trains_2)",
        "cars_size(cars_1, short)",
    }
