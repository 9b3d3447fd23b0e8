"""Compilation of clauses, observations and classifiers to the rules that both engines run."""
