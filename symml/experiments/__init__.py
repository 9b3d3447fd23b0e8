"""Cross-validation, comparison, tuning and learning curves."""
