"""Unfolding: a call to a rule that forms a Cartesian product is replaced by the rule's body.

The caller's other goals then restrict the factors, and the product is never materialized.
"""

from collections.abc import Mapping
from dataclasses import replace

from symml.engine.builtins import Arg, Equal, NotEqual
from symml.engine.compiler.compiled_program import CompiledProgram, Stratum
from symml.engine.compiler.ir import CompiledRule, Goal, Scan, build_scan, find_variable_names
from symml.engine.forward.join_patterns import is_total


def unfold_stratum(stratum: Stratum, program: CompiledProgram) -> Stratum:
    """Return `stratum` with its calls to products unfolded, or `stratum` itself if it has none."""
    if stratum.needs_tables:
        return stratum
    rules = [unfold_rule(rule, program) for rule in stratum.rules]
    return stratum if rules == stratum.rules else Stratum(stratum.predicates, rules)


def unfold_rule(rule: CompiledRule, program: CompiledProgram) -> CompiledRule:
    """Return `rule` with its calls to products unfolded, unless a call may guard an error."""
    products = {
        goal: product
        for goal in rule.body
        if isinstance(goal, Scan) and (product := _find_product_rule(goal, program))
    }
    if not products or not is_total(rule.body):
        return rule
    body: list[Goal] = []
    for goal in rule.body:
        if isinstance(goal, Scan) and goal in products:
            arguments = dict(zip(products[goal].head, goal.args, strict=True))
            body += [_substitute_arguments(inner, arguments) for inner in products[goal].body]
        else:
            body.append(goal)
    clauses = [*rule.inlined_clauses, *(product.clause for product in products.values())]
    return replace(rule, body=tuple(body), inlined_clauses=clauses)


def _find_product_rule(call: Scan, program: CompiledProgram) -> CompiledRule | None:
    """Return the only rule of `call`, if it is a product whose head lists each variable once."""
    stratum = program.get_stratum(call.predicate)
    if not stratum or len(stratum.rules) != 1:
        return None
    if stratum.is_recursive or stratum.needs_tables or stratum.backward_only_rule:
        return None
    [rule] = stratum.rules
    head_variables = find_variable_names(rule.head)
    is_substitutable = len(head_variables) == len(rule.head) and all(
        type(goal) in (Scan, Equal, NotEqual) and goal.variables <= head_variables
        for goal in rule.body
    )
    return rule if is_substitutable and _has_disconnected_atoms(rule) else None


def _has_disconnected_atoms(rule: CompiledRule) -> bool:
    components: list[frozenset[str]] = []
    for goal in rule.body:
        if isinstance(goal, Scan) and goal.variables:
            merged = goal.variables.union(*(item for item in components if item & goal.variables))
            components = [merged, *(item for item in components if item.isdisjoint(merged))]
    return len(components) > 1


def _substitute_arguments(goal: Goal, arguments: Mapping[Arg, Arg]) -> Goal:
    assert isinstance(goal, Scan | Equal | NotEqual)
    args = [arguments.get(arg, arg) for arg in goal.args]
    return build_scan(goal.predicate, args) if isinstance(goal, Scan) else type(goal)(*args)
