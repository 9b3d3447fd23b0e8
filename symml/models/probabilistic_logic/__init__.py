"""Probabilistic logic under the distribution semantics (Sato 1995), as in ProbLog."""
