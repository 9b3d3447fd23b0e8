"""A Pygments lexer for the language. It also accepts incomplete or invalid text."""

import re
from collections.abc import Iterator

from pygments.lexer import RegexLexer, bygroups, words
from pygments.token import Comment, Keyword, Name, Number, Operator, Punctuation, String, Text

from symml.logic.aggregates import AGGREGATES
from symml.logic.classifiers import THIS
from symml.logic.syntax.grammar_source import KeywordType, list_keywords
from symml.logic.syntax.source_text import QUOTED

STARTING_KEYWORDS = list_keywords(KeywordType.STATEMENT, KeywordType.BLOCK_ITEM)
DECLARATIONS = list_keywords(KeywordType.DECLARATION)
CONNECTIVES = [*list_keywords(KeywordType.CONNECTIVE), THIS]


def _classify_identifier(
    lexer: RegexLexer, match: re.Match[str]
) -> Iterator[tuple[int, object, str]]:
    text = match[0]
    if text[0] == "_" or text[0].isupper():
        token_type = Name.Variable
    elif match.string.startswith("(", match.end()):
        token_type = Name.Function
    else:
        token_type = Name
    yield match.start(), token_type, text


class SymmlLexer(RegexLexer):
    """Keywords are contextual, so `observation(x).` is coloured as a fact."""

    name = "symml"
    aliases = ["symml", "kb"]
    filenames = ["*.kb"]
    mimetypes = ["text/x-symml"]

    tokens = {
        "root": [
            (r"\s+", Text.Whitespace),
            (r"%.*", Comment.Single),
            (r"/\*[\s\S]*?(?:\*/|\Z)", Comment.Multiline),
            (rf"{QUOTED}|['\"].*", String),
            (r"0x[0-9a-fA-F]+|1\.0Inf|\d+(?:\.\d+)?(?:[eE][-+]?\d+)?", Number),
            (r"(\w+)(\s*)(:)(?=\s*if\b)", bygroups(Name.Label, Text.Whitespace, Punctuation)),
            (words(STARTING_KEYWORDS, suffix=r"(?=\s+[\w'\"])"), Keyword.Declaration),
            (words(CONNECTIVES, suffix=r"\b(?!\()"), Keyword),
            (words(DECLARATIONS, prefix="(?:(?<=:-)|(?<=:- ))", suffix=r"\b(?!\()"), Keyword),
            (words(AGGREGATES, suffix=r"(?=\s*\{)"), Keyword),
            (r"not\b", Keyword),
            (r"\w+", _classify_identifier),
            (r":-|\?-|(?:[-+*^<>=!\\#@&~≤≥≠]|/(?!\*))+", Operator),
            (r"[()\[\]{},.;:|]", Punctuation),
            (r".", Text),
        ]
    }
