"""Finding why a goal holds, or why it does not."""
