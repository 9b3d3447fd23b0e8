"""The base classes of estimators."""
