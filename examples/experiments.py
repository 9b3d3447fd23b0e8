"""Compare learners on the penguins, with significance tests, learning curves and noise curves."""

from pathlib import Path

import symml

EXAMPLES_DIRECTORY = Path(__file__).parent
X, y = symml.read_data(EXAMPLES_DIRECTORY / "penguins.csv", target="species")

# Transformers and tuning are fitted inside each fold, so no test row leaks into training.
derived_feature_spec = "pipeline(derive(bill_shape = bill_length_mm / bill_depth_mm), rules)"
learners = [
    "rules",
    derived_feature_spec,
    "tune(tree, max_depth=[2, 4])",
    "pipeline(impute, scale, knn)",
]
print(symml.compare(learners, X, y, name="penguins"), end="\n\n")

# A derived column becomes a clause of the model, which takes the raw columns.
print(symml.from_spec(derived_feature_spec).fit(X, y), end="\n\n")

print(symml.learning_curve(["tree", "knn"], X, y, sizes=[15, 60, 240]), end="\n\n")

# Sampling from a known model shows how accuracy falls with the rate of label noise.
days = symml.sample(symml.load(EXAMPLES_DIRECTORY / "playtennis.kb"), 300)
print(symml.noise_curve(["rules", "tree(pruning=none)"], days, "play", [0, 0.2, 0.4]))

# The loans are synthetic. For a rare event, ranking and cost matter more than accuracy.
X, y = symml.read_data(EXAMPLES_DIRECTORY / "loans.csv")
later_loans = symml.read_data(EXAMPLES_DIRECTORY / "loans_later.csv")
for spec in ("logistic", "rules(min_precision=0.7, min_support=20)"):
    model = symml.from_spec(spec).fit(X, y)
    scores = symml.score_model(model, *later_loans, by="Housing", measures=["cost_5_to_1"])
    print(f"\n{spec}: AUC {scores['roc_auc']:.3f}, cost per loan {scores['cost_5_to_1']:.2f}")
    for group in scores["groups"]:
        print(f"  {group['group']}: precision {group['precision']:.0%}")
