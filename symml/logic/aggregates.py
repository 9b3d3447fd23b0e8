"""The names of the aggregate functions, by what they do with their terms."""

SELECTING = {"argmin": "min", "argmax": "max"}
"""The functions that return the second term of a tuple, with the extremum that selects it."""
EVALUATING = ("sum", "min", "max", "mean", *SELECTING)
"""The functions whose first term, if it is compound, is an arithmetic expression."""
AGGREGATES = ("count", *EVALUATING, "list")
ALWAYS_DEFINED = ("count", "sum", "list", "findall")
"""The functions that have a value for an empty group."""
