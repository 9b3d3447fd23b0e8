"""Learning first-order rules."""
