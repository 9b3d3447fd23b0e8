"""Learn a scorecard for a rare class within a review budget, and another for a number."""

from pathlib import Path

import symml

EXAMPLES_DIRECTORY = Path(__file__).parent

X, y = symml.read_data(EXAMPLES_DIRECTORY / "claims.csv", target="Finding")
model = symml.Scorecard(monotonic={"Amount": "increasing"}, max_flagged=0.05).fit(X, y)
print(model, end="\n\n")

later_claims, later_findings = symml.read_data(EXAMPLES_DIRECTORY / "claims_later.csv")
print(
    f"AUC on later claims: {symml.score_model(model, later_claims, later_findings)['roc_auc']:.3f}"
)
riskiest_claim = later_claims[model.compute_scores(later_claims).argmax()]
print("the riskiest:", *model.explain(riskiest_claim), end="\n\n")

X, y = symml.read_data(EXAMPLES_DIRECTORY / "penguins.csv", target="body_mass_g")
print(symml.ScorecardRegressor(max_conditions=5).fit(X, y))
