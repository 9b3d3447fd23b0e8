"""The learner treats a missing value in a fact as the engine does."""

import random

import symml


def learn_and_score(facts, is_positive):
    atoms = {f"f(p{index})": label for index, label in enumerate(is_positive)}
    pos, neg = ([atom for atom in atoms if atoms[atom] == label] for label in (True, False))
    examples = symml.Examples.of(facts, pos, neg)
    learner = symml.RelationalRules(effort=0.1).fit(examples)
    return str(learner), learner.score(examples)


def test_threshold_is_learned_from_a_column_with_missing_values():
    generator = random.Random(0)
    pay = [generator.choice([None, generator.randrange(1000)]) for _ in range(120)]
    cells = ["missing()" if value is None else value for value in pay]
    facts = "".join(f"staff(p{i}, {cell}, missing()).\n" for i, cell in enumerate(cells))
    text, score = learn_and_score(facts, [value is not None and value > 500 for value in pay])
    assert score == 1 and ">" in text


def test_missing_values_do_not_join():
    generator = random.Random(0)
    phones = [generator.choice(["missing()", *(f"t{n}" for n in range(6))]) for _ in range(120)]
    facts = "".join(f"phone(p{i}, {phone}).\n" for i, phone in enumerate(phones))
    facts += "".join(f"blocked({phone}).\n" for phone in ("t0", "t1", "t2", "missing()"))
    text, score = learn_and_score(facts, [phone in ("t0", "t1", "t2") for phone in phones])
    assert score == 1 and "blocked" in text and "missing" not in text
