"""Association rules in baskets and in a table, and the rows that break them."""

from pathlib import Path

import symml

EXAMPLES_DIRECTORY = Path(__file__).parent

basket_model = symml.Apriori(min_support=4, min_confidence=0.8, redundant=False)
basket_model.fit(symml.read_baskets(EXAMPLES_DIRECTORY / "groceries.csv"))
print(basket_model)
print(*basket_model.anomalies(), sep="\n")

penguin_model = symml.Apriori(
    min_support=0.1, min_confidence=0.95, consequent="species", max_length=3
)
print(
    penguin_model.set_params(redundant=False).fit(
        symml.read_table(EXAMPLES_DIRECTORY / "penguins.csv")
    )
)
