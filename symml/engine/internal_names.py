"""Names of the engine's internal predicates: a role prefix from this module, then a name."""

from symml.logic.clauses import Predicate

INTERNAL_PREFIX = "\0"

LOCAL_FACTS = INTERNAL_PREFIX + "own "
"""Facts asserted by observations. The first argument is the observation's context number."""
CONTEXTUAL = INTERNAL_PREFIX + "within "
"""Facts derived inside an observation. The first argument is its context number."""
ASSERTED = INTERNAL_PREFIX + "stated "
"""Only the asserted facts of a predicate that also has rules."""
LIBRARY = INTERNAL_PREFIX + "library "
RULE_MATCHES = INTERNAL_PREFIX + "holds "
"""(context, observation, rule index) for each classifier rule whose conditions hold."""
RULE_LABELS = INTERNAL_PREFIX + "gives "
"""(rule index, class) for each rule of a classifier."""
FIRST_MATCH = INTERNAL_PREFIX + "decides "
"""(context, observation, rule index) for the first rule that holds.

For a scorecard, the last argument is the prediction.
"""
RULE_POINTS = INTERNAL_PREFIX + "adds "
"""(context, observation, rule index, points) for each scorecard rule whose conditions hold."""
EPOCH_SECONDS = INTERNAL_PREFIX + "epoch_seconds"
"""The built-in (ISO date, its whole seconds since 1970), which slopes on dates call."""
INTERMEDIATE = INTERNAL_PREFIX + "intermediate "
"""A predicate inside a recursion through a table mode, where it sees superseded values."""
KEY_DOMAIN = INTERNAL_PREFIX + "keys "
KEY_EDGES = INTERNAL_PREFIX + "edges "
"""The nodes and edges of a `KeyGraph`."""
MAGIC = INTERNAL_PREFIX + "demand "
ADORNED = INTERNAL_PREFIX + "demanded "
RANKED = INTERNAL_PREFIX + "ranked "
"""The copy of a predicate whose facts are derived in order of proof height."""

QUERY = INTERNAL_PREFIX + "goal "
BATCH_INPUT = INTERNAL_PREFIX + "given "
"""The parameter rows of `PreparedQuery.batch`."""
OBSERVED = INTERNAL_PREFIX + "observed "
"""(context, name) for each observation."""
CONTEXT = INTERNAL_PREFIX + "context "
"""Each context number, and `GLOBAL_CONTEXT`."""
EMPTY_RELATION = INTERNAL_PREFIX + "nothing "
"""The values of an attribute that no observation has."""
GLOBAL_CONTEXT = -1
"""The context that has no facts of its own."""


def get_role(name: str) -> str:
    """Return the role prefix of `name`, or "" for a user-defined name."""
    return name[: name.find(" ") + 1] if name.startswith(INTERNAL_PREFIX) else ""


def to_public_predicate(predicate: Predicate) -> Predicate:
    """Return the user-defined predicate that internal `predicate` represents."""
    name, arity = predicate
    role = get_role(name)
    if role in (RULE_MATCHES, RULE_LABELS, FIRST_MATCH, RULE_POINTS):
        return name.removeprefix(role), 2
    context_argument_count = 1 if role in (LOCAL_FACTS, CONTEXTUAL) else 0
    return name.removeprefix(role), arity - context_argument_count


def format_public_indicator(predicate: Predicate) -> str:
    """Return `name/arity` of the user-defined predicate that `predicate` represents."""
    return "{}/{}".format(*to_public_predicate(predicate))
