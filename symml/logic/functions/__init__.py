"""Built-in predicates on text and dates, defined as formulas over `Operator`s."""
