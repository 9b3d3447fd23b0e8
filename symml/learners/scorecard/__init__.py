"""The scorecard learners: a search for a short sum of rules, each worth integer points."""
