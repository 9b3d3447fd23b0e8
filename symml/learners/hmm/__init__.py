"""Learning hidden Markov models."""
