"""The REPL. `symml query` reuses its workspace and its answer formatting."""
