"""The naive Bayes model."""
