"""The arguments and help text of each command. Each calls its function in `actions`."""
