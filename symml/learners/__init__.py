"""The estimators, their base classes, and the code that builds, evaluates and saves them."""
