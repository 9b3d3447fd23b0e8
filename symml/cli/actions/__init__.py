"""The implementation of each command. The command line and the REPL share them."""
