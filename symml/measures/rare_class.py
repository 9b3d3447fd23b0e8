"""The definition of a rare class, which changes the default learner, measure and rules."""

import numpy as np

RARE_CLASS_FRACTION = 0.2


def find_rare_class(class_counts: np.ndarray) -> int | None:
    """Return the code of the class with under 20% of the rows, if exactly two classes occur.

    >>> find_rare_class(np.array([90, 10])), find_rare_class(np.array([80, 20]))
    (1, None)
    """
    present_codes = np.flatnonzero(class_counts)
    if len(present_codes) != 2:
        return None
    code = int(present_codes[class_counts[present_codes].argmin()])
    return code if class_counts[code] < RARE_CLASS_FRACTION * class_counts.sum() else None
