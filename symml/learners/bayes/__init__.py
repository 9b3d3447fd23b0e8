"""Naive Bayes, and parameter and structure learning for Bayesian networks."""
