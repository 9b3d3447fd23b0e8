"""Learn first-order rules from observations, from facts, and from positive examples alone."""

from pathlib import Path

import symml

EXAMPLES_DIRECTORY = Path(__file__).parent

# Observations with a class give a classifier.
trains, directions = symml.read_data(EXAMPLES_DIRECTORY / "trains.kb")
print(symml.RelationalRules().fit(trains, directions), end="\n\n")

# Background facts with pos and neg examples give clauses, which may be recursive.
family_directory = EXAMPLES_DIRECTORY / "ancestor"
learner = symml.RelationalRules().fit(
    *symml.read_data(family_directory / "bk.pl", family_directory / "train.pl")
)
print(learner)
print(
    "accuracy:",
    learner.score(*symml.read_data(family_directory / "bk.pl", family_directory / "test.pl")),
)

# The result is a knowledge base like any other.
kb = symml.load(family_directory / "bk.pl")
kb.add(learner.model_.program)
print(kb.why("ancestor(abe, kim)"), end="\n\n")

# With no negative examples, whatever is not listed is taken to be false.
mothers = ["ada, ben", "ada, cleo", "cleo, finn", "dora, gus", "ivy, leo"]
examples = symml.Examples.of(
    symml.load(family_directory / "bk.pl"), [f"mother({x})" for x in mothers]
)
print(symml.RelationalRules().fit(examples))
