"""The text of the grammar, and the keywords that it defines."""

import re
from enum import StrEnum
from functools import cache
from pathlib import Path


class KeywordType(StrEnum):
    """The position of a keyword. Each value is the terminal that follows it in the grammar."""

    STATEMENT = "_STATEMENT_START"
    BLOCK_ITEM = "_ITEM_START"
    DECLARATION = "_DECLARATION_START"
    CONNECTIVE = "_WORD_END"


@cache
def read_grammar() -> str:
    """Return `language.lark` followed by the other grammars, from the wheel or a checkout."""
    package = Path(__file__).parents[2]
    directory = next(
        candidate
        for candidate in (package / "grammars", package.parent / "grammars")
        if candidate.is_dir()
    )
    files = sorted(directory.glob("*.lark"), key=lambda file: (file.stem != "language", file.stem))
    return "\n".join(file.read_text(encoding="utf-8") for file in files)


def list_keywords(*keyword_types: KeywordType) -> list[str]:
    """Return the keywords of the given types, in the grammar's order.

    >>> list_keywords(KeywordType.DECLARATION)
    ['dynamic', 'discontiguous', 'multifile', 'table']
    """
    pattern = rf'((?:"\w+"[ |)]+)+)(?:{"|".join(keyword_types)})\b'
    alternatives = " ".join(re.findall(pattern, read_grammar()))
    return list(dict.fromkeys(re.findall(r"\w+", alternatives)))
