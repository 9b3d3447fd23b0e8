"""Knowledge bases: storing facts, forward and backward chaining, and proofs.

`knowledge_base` is the public interface. It passes each query to a `QueryExecutor`, which holds the
facts (`storage`), the compiled rules (`compiler`) and the two evaluators (`forward`, `backward`).
All of them work on the term ids of `symbol_table`, and share one planner and one set of `builtins`.
`provenance` builds proofs.
"""
