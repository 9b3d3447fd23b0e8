"""Saving and loading fitted estimators as `.npz` files."""
