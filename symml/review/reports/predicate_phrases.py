"""English for an atom that has no `explain` template, from the words of its predicate's name."""

import re
from collections.abc import Sequence

AUXILIARIES = frozenset(["is", "are", "was", "can", "may", "must", "will", "should"])
PREPOSITIONS = frozenset(
    "of in on at to by for from with than before after above below over under behind".split()  # noqa: SIM905
)
ROLES = frozenset(
    """ancestor aunt brother cousin daughter descendant father friend grandchild grandfather
    grandmother grandparent husband member mother nephew niece parent predecessor sibling sister son
    spouse successor uncle wife""".split()  # noqa: SIM905
)
"""By convention, `father(X, Y)` says that X is the father. With other nouns, X is the owner."""
THIRD_PERSON_VERB = re.compile(r"\w+[^aisu](?<!...ing)s")
ANONYMOUS_TEXT = "something"
BUILT_IN_PHRASES = {
    ("years_between", 3): "there are {2} whole years from {0} to {1}",
    ("add_months", 3): "{2} is {1} months after {0}",
    ("date_parts", 4): "{0} has the year {1}, the month {2} and the day {3}",
    ("atom_concat", 3): "{2} is {0} followed by {1}",
    ("atom_length", 2): "{0} has {1} characters",
    ("atom_number", 2): "{0} spells the number {1}",
    ("upcase_atom", 2): "{1} is {0} in upper case",
    ("downcase_atom", 2): "{1} is {0} in lower case",
    ("re_match", 2): "{1} matches the pattern {0}",
    ("between", 3): "{2} is a whole number from {0} to {1}",
    ("append", 3): "{2} is {0} followed by {1}",
}


def format_atom_sentence(name: str, arguments: Sequence[str], negated: bool = False) -> str:
    """Return the sentence for the predicate `name` with the texts of `arguments`.

    >>> format_atom_sentence("has_car", ["T", "C"]), format_atom_sentence("short", ["C"], True)
    ('T has car C', 'C is not short')
    >>> [format_atom_sentence(name, ["A", "B"]) for name in ("parent", "worksFor", "age")]
    ['A is a parent of B', 'A works for B', 'A has age B']
    """
    if not (words := _split_name(name)) or not arguments:
        return f"{' '.join(words) or name} {'does not hold' if negated else 'holds'}"
    subject, *objects = arguments
    verb, *complement = _complete_phrase(words, arguments)
    if verb == "has" and complement and objects == [ANONYMOUS_TEXT]:
        return " ".join([subject, verb, "no" if negated else "some", *complement])
    if negated and verb not in (*AUXILIARIES, "has"):
        return f"it is false that {format_atom_sentence(name, arguments)}"
    if negated:
        verb = "does not have" if verb == "has" else f"{verb} not"
    object_texts = [f"({', '.join(objects)})"] if len(objects) > 1 else objects
    return " ".join([subject, verb, *complement, *object_texts])


def _split_name(name: str) -> list[str]:
    words = re.sub(r"(?<=[a-z])[A-Z](?=[a-z])", lambda match: f" {match[0].lower()}", name)
    return words.replace("_", " ").split()


def _complete_phrase(words: list[str], arguments: Sequence[str]) -> list[str]:
    """Return `words` with the verb that they lack, if any."""
    first, object_count = words[0], len(arguments) - 1
    article = "an" if first[0] in "aeiou" else "a"
    if first in (*AUXILIARIES, "has"):
        return words
    if arguments[-1].lower().endswith(words[-1]) and words[-1] not in PREPOSITIONS:
        return ["has", *words] if object_count else ["is", article, *words]  # as in `limit(Limit)`
    if object_count == 1 and len(words) == 1 and first in ROLES:
        return ["is", article, first, "of"]
    is_prepositional = words[-1] in PREPOSITIONS
    if THIRD_PERSON_VERB.fullmatch(first) and object_count < 2:
        return words
    if not object_count or is_prepositional:
        return ["is", *words]
    return ["has", *words]
