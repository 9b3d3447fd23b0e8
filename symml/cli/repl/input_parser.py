"""Parsing of REPL input: entry boundaries, command names, arguments and options."""

import glob
import os
import re
import shlex
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from symml.cli.app import COMMAND_NAMES
from symml.cli.options import OutputFormat
from symml.cli.repl.query_runner import OutputOptions
from symml.errors import QueryError, suggest_name
from symml.logic.parser import is_complete
from symml.logic.syntax.grammar_source import KeywordType, list_keywords
from symml.logic.syntax.source_text import COMMENT, QUOTED

LANGUAGE_COMMANDS = ("add", "retract", "query", "classify", "ask", "why", "why_not", "trace")
REPL_COMMANDS = (
    *LANGUAGE_COMMANDS,
    "load",
    "reload",
    "save",
    "list",
    "edit",
    "undo",
    "use",
    "limits",
    "help",
    "quit",
)
CLI_COMMANDS = tuple(sorted({*COMMAND_NAMES} - {"repl", "format", "lsp"}))
ALIASES = {
    **dict.fromkeys(["exit", "halt", "q"], "quit"),
    **dict.fromkeys(["assert", "assertz", "asserta"], "add"),
    **dict.fromkeys(["remove", "retractall"], "retract"),
    **dict.fromkeys(["listing", "ls"], "list"),
    **dict.fromkeys(["why not", "why-not", "whynot"], "why_not"),
    "consult": "load",
    "limit": "limits",
    "?": "help",
}
PROLOG_CALLS = ("assert", "assertz", "asserta", "retract", "retractall", "consult", "listing")
COMMAND_PREFIX = re.compile(
    r"([:/\\]?)(why[ -]+not\b(?!\()|\w+|\?(?!-))(!?)(?=\s|\.?$|\{)(?!\s*([:,|=<>]|!=))"
)
STATEMENT_KEYWORDS = list_keywords(KeywordType.STATEMENT)
STATEMENT_START = re.compile(rf"({'|'.join(STATEMENT_KEYWORDS)})\s+[^\s|=,]")
CHECK_START = re.compile(rf"(test|constraint)\s+(\w+|{QUOTED})\s*(:|given\b)")
RULE_POSITION = re.compile(r"(before|after)\s+(\w+)(?:\s*,\s*|\s+)(?=\w+\s*:|if\s|\w+\s+from\s)")
RULE_START = re.compile(
    rf"(?:{RULE_POSITION.pattern})?"
    r"(\w+\s*:\s*)?((?P<keyword>if|otherwise)\s|\w+\s+from\s.+\sadds\s)"
    r"|start\s+at\s|every\s+\S+\s+points?\s|decide\s+\S*\s*if\s|each\s+point\s"
)
"""The start of an item of a classifier or a scorecard."""
OPTION_PATTERN = re.compile(
    rf"{QUOTED}|(?<!\S)--([a-z][-a-z]*)(?:(?:(?<=engine)|(?<=format)|(?<=limit))[= ]\s*(\w+))?"
)
FLAGS: dict[str, dict[str, object]] = {
    **{name: {name: True} for name in ("count", "why", "sentences", "trace")},
    **{engine: {"engine": engine} for engine in ("forward", "backward")},
    **{str(output_format): {"output_format": output_format} for output_format in OutputFormat},
    "why-not": {"why": True},
    "tree": {},
    "all": {"max_rows": None, "is_unfolded": True},
}


class ParsedInput(NamedTuple):
    """A command and the text after it. `command` is "" if the input names none."""

    command: str
    text: str


def parse_input(input_text: str) -> ParsedInput:
    """Split `input_text` into a command, with aliases resolved, and the remaining text.

    >>> [parse_input(typed).command for typed in (":load a", "why not p", "list(X)", "exit.")]
    ['load', 'why_not', '', 'quit']
    """
    input_text = input_text.strip()
    if input_text.startswith("symml "):
        return ParsedInput("symml", input_text.removeprefix("symml "))
    call = re.fullmatch(r"(?:\?-\s*)?(\w+)\((.*)\)\s*\.?", input_text, re.DOTALL)
    if call and call[1] in PROLOG_CALLS:
        inner = re.sub(r"^\((.*)\)$", r"\1", call[2].strip(), flags=re.DOTALL)
        return ParsedInput(ALIASES.get(call[1], call[1]), inner)
    if (match := COMMAND_PREFIX.match(input_text)) and not CHECK_START.match(input_text):
        prefix, word, exclamation_mark = match.groups()[:3]
        word = re.sub(r"\s+", " ", word.lower())
        command = ALIASES.get(word, word)
        is_goal = word == "q" and len(input_text) > 1  # only a lone `q` means quit
        if prefix or (command in (*REPL_COMMANDS, *CLI_COMMANDS) and not is_goal):
            rest = input_text[match.end() :].strip()
            if rest == ".":
                rest = ""
            if exclamation_mark:
                rest += " --force"
            return ParsedInput(command, rest)
    return ParsedInput("", input_text)


def strip_comments_and_quotes(text: str) -> str:
    """Return `text` with comments removed and quoted symbols replaced by `''`."""
    return re.sub(rf"({QUOTED})|{COMMENT}", lambda match: "''" if match[1] else " ", text).strip()


def is_statement(text: str) -> bool:
    """Return whether `text` is a rule, a block or several facts, rather than a query."""
    code = strip_comments_and_quotes(text)
    is_clause_or_block = re.search(r":[-:]|-->|\.\s+\S", code) or STATEMENT_START.match(code)
    return bool(is_clause_or_block or RULE_START.match(code)) and not code.startswith("?-")


def is_input_complete(input_text: str) -> bool:
    """Return whether `input_text` is a complete entry that needs no continuation line."""
    command, text = parse_input(input_text)
    if command not in ("", *LANGUAGE_COMMANDS):
        return True
    code = strip_comments_and_quotes(text)
    if (
        (rule := RULE_START.match(code))
        and rule["keyword"]
        and not re.search(r"\b(then|otherwise)\s+\S", code)
    ):
        return code.endswith(".")
    if CHECK_START.match(code):  # like a rule, it needs its full stop
        return code.endswith(".") and code.count("{") <= code.count("}")
    return is_complete(text) or bool(re.search(r"=\s*\S*[<>+]$", code))


def iter_complete_inputs(lines: Iterable[str]) -> Iterator[str]:
    """Join `lines` into entries. An unindented command ends an incomplete entry."""
    buffered_lines: list[str] = []
    depth = 0
    for raw_line in lines:
        line = raw_line.rstrip("\r\n")
        if buffered_lines and _starts_command(line):
            yield "\n".join(buffered_lines)
            buffered_lines, depth = [], 0
        buffered_lines.append(line)
        code = strip_comments_and_quotes(line)
        depth += code.count("{") - code.count("}")
        # This check avoids parsing a long block again after each of its lines.
        can_end = len(buffered_lines) == 1 or (depth <= 0 and not code.endswith(","))
        if can_end and is_input_complete("\n".join(buffered_lines)):
            yield "\n".join(buffered_lines)
            buffered_lines, depth = [], 0
    if buffered_lines:
        yield "\n".join(buffered_lines)


def _starts_command(line: str) -> bool:
    is_unindented = bool(line[:1].strip())
    return line.startswith("?-") or (is_unindented and bool(parse_input(line).command))


def split_options(text: str, output_options: OutputOptions) -> tuple[str, OutputOptions]:
    """Return `text` without its `--options`, and `output_options` with those options applied."""
    overrides: dict[str, Any] = {}

    def consume_option(match: re.Match[str]) -> str:
        if match[1] == "limit":
            if not (match[2] or "").isdecimal():
                raise QueryError("--limit needs a number of answers", fix="write --limit 10")
            overrides["limit"] = int(match[2])
            return ""
        if (flag := match[2] or match[1]) is None:
            return match[0]
        if flag not in FLAGS:
            names = [*FLAGS, "limit"]
            fix = suggest_name(flag, names) or f"the options are --{', --'.join(names)}"
            raise QueryError(f"there is no option {match[0]}", fix=fix)
        overrides.update(FLAGS[flag])
        return ""

    return OPTION_PATTERN.sub(consume_option, text).strip(), replace(output_options, **overrides)


def split_arguments(text: str) -> list[str]:
    """Split `text` as a shell would, except that a SPEC needs no quotes.

    >>> split_arguments("'my data.csv' --with tree(max_depth=3, criterion='gain').")
    ['my data.csv', '--with', "tree(max_depth=3, criterion='gain')"]
    """
    tokens: list[str] = []
    text = re.sub(r"(?<=[\w'\")])\.$|(?<!\S)%.*", "", text)
    for token in re.findall(r"""(?:"[^"]*"|'[^']*'|\\ |\S)+""", text):
        previous_code = strip_comments_and_quotes(tokens[-1]) if tokens else ""
        if previous_code.count("(") > previous_code.count(")"):
            token = f"{tokens.pop()} {token}"
        tokens.append(token)
    return [argument for token in tokens for argument in _expand_argument(token)]


def _expand_argument(token: str) -> list[str]:
    if re.fullmatch(r"""(--?[\w-]+=)?("[^"]*"|'[^']*')""", token):
        return shlex.split(token)
    argument = os.path.expanduser(token.replace("\\ ", " "))
    matches = sorted(glob.glob(argument)) if "*" in argument else []
    return matches or [argument]
