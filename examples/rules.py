"""Learn rules from the Palmer penguins, save them, and get the same answer by every route."""

import tempfile
from pathlib import Path

import symml
from symml.logic.parser import parse_observation

X, y = symml.read_data(Path(__file__).parent / "penguins.csv", target="species")
rules = symml.RuleList().fit(X, y)
print(rules, symml.draw_tree(symml.DecisionTree(max_depth=2).fit(X, y)), sep="\n\n")

with tempfile.TemporaryDirectory() as directory:
    rules.save(f"{directory}/penguins.kb")
    loaded_model = symml.load(f"{directory}/penguins.kb")

bird = parse_observation("island = 'Dream', bill_length_mm = 50, flipper_length_mm = 195", "bird")
print(
    loaded_model.predict([bird]),
    loaded_model.why("species(bird, S)", observations=[bird]),
    sep="\n",
)
print(symml.export(loaded_model, "sql", table="penguins"))
