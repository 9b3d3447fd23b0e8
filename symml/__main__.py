"""`python -m symml`."""

from symml.cli import main

main()
