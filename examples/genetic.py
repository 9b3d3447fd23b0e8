"""Use genetic search to solve a knapsack problem, learn a rule list and select columns."""

from pathlib import Path

import numpy as np

import symml

item_values, item_weights = np.array([[60, 100, 120, 75, 30, 90], [10, 20, 30, 15, 5, 25]])
result = symml.evolve(
    lambda bags: np.where(bags @ item_weights <= 60, bags @ item_values, 0),
    symml.Bits(6),
    batch=True,
)
print(f"pack {result.best} for {result.fitness:g}")

X, y = symml.read_data(Path(__file__).parent / "penguins.csv", target="species")
print(symml.GeneticRules().fit(X, y))
print("columns:", symml.Evolve().fit(X, y).columns_)
