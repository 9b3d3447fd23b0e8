"""Preprocessing algorithms that convert data to the columns that a learner needs."""
