"""The spellings of yes and no in tables, labels and evidence. All are in lower case."""

TRUE_SPELLINGS = ("true", "1", "t", "yes", "y")
FALSE_SPELLINGS = ("false", "0", "f", "no", "n")
TRUTH_SPELLINGS = dict.fromkeys(TRUE_SPELLINGS, True) | dict.fromkeys(FALSE_SPELLINGS, False)
