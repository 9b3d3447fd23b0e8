"""Pipeline steps that transform a table, fitted on the training rows only."""
