"""Evaluation metrics, data splits and significance tests on arrays."""
