"""Learn recursive programs from examples of their inputs and outputs, and run them."""

from pathlib import Path

import symml

TASK_DIRECTORY = Path(__file__).parent / "list_maximum"

X, y = symml.read_data(TASK_DIRECTORY / "bk.pl", TASK_DIRECTORY / "train.pl")
learner = symml.RelationalRules().fit(X, y)
print(learner)

kb = symml.load(TASK_DIRECTORY / "bk.pl")
kb.add(learner.model_.program)
print(kb.query("largest([31, 415, 92, 65], N)"), end="\n\n")

# A function needs no negative examples. Without a background, arithmetic is built in.
factorials = [f"factorial({n}, {value})" for n, value in [(0, 1), (2, 2), (4, 24), (6, 720)]]
print(symml.RelationalRules().fit(symml.Examples.of("", [*factorials, "factorial(7, 5040)"])))
