"""Genetic algorithms: an optimiser, and the learners built on it."""
