"""The reader, printer and checks of each statement type. `registry` lists the types."""
