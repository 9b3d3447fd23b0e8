"""Parse programs, goals, terms and observations."""

import re
from collections.abc import Iterable

from symml.errors import LanguageError
from symml.gc_control import pause_gc
from symml.logic.blocks.observation import read_facts, read_observation
from symml.logic.clauses import NO_COMMENTS, Literal
from symml.logic.program import Observation, Program
from symml.logic.schema import CATEGORY, Attribute
from symml.logic.syntax.ast_builder import AstBuilder, Node, get_node_type
from symml.logic.syntax.grammar import parse_source
from symml.logic.syntax.operator_table import OperatorTable
from symml.logic.syntax.source_text import COMMENT, QUOTED, SourceText, raise_errors
from symml.logic.syntax.statement_builder import check_format, read_statements
from symml.logic.terms import Constant, Term

CONTINUATION_PATTERN = r"(?:[,;=<>+]|:-|(?<![\w.])(?:and|not|is))$"


def parse_program(
    text: str, file: str = "<text>", operators: OperatorTable | None = None
) -> Program:
    """Parse `text` without resolving its includes or running the static checks.

    Parameters
    ----------
    text : str
        Source text.
    file : str, default="<text>"
        File name for source locations and error messages.
    operators : OperatorTable or None, default=None
        The operators that earlier `op` directives declared.

    Returns
    -------
    Program

    Raises
    ------
    LanguageError
        If `text` has syntax errors. Several errors are reported together.

    Examples
    --------
    >>> parse_program("wet :- rain, \\\\+ covered.").statements[0].body[1].body
    (Atom(name='covered', args=()),)
    """
    program, _, errors = parse_with_recovery(SourceText(text, file), operators)
    raise_errors(errors)
    return program


@pause_gc()
def parse_with_recovery(
    source: SourceText, operators: OperatorTable | None = None
) -> tuple[Program, list[Node], list[LanguageError]]:
    """Return the valid statements, the syntax node of every statement, and the errors by line."""
    builder = AstBuilder(source)
    check_format(source)
    tree, errors = parse_source(source, "program", operators)
    program = read_statements(builder, tree) if tree else Program()
    errors = sorted(errors + builder.errors, key=lambda error: error.span.line if error.span else 0)
    return program, list(tree.children) if tree else [], errors


def parse_goal(text: str, operators: OperatorTable | None = None) -> tuple[Literal, ...]:
    """Parse a query.

    Parameters
    ----------
    text : str
        A conjunction of goals. The leading `?-` and the final full stop are optional.
    operators : OperatorTable or None, default=None
        The operators that earlier `op` directives declared.

    Returns
    -------
    tuple of Literal

    Raises
    ------
    LanguageError
        If `text` has a syntax error.

    Examples
    --------
    >>> [str(literal) for literal in parse_goal("?- born(X, Y), Y =< 1650.")]
    ['born(X, Y)', 'Y <= 1650']
    """
    builder, node = _parse_fragment(text, "goal", operators)
    return builder.read_goals(node)


def parse_term(text: str) -> Term:
    """Parse one term, such as a learner specification. `k=v` becomes `Struct("=", (k, v))`.

    >>> parse_term("tree(max_depth=3)").args[0].args
    ('max_depth', 3)
    """
    builder, node = _parse_fragment(text, "term")
    return builder.read_term(node)


def parse_observation(
    text: str, name: Constant = "it", attributes: Iterable[Attribute] = ()
) -> Observation:
    """Parse one observation.

    Parameters
    ----------
    text : str
        An `observation` statement, or only its facts, with or without braces.
    name : str, int or float, default="it"
        Name of the observation, if `text` has only facts.
    attributes : iterable of Attribute, default=()
        Known attributes. The value of a categorical one keeps its exact text, as in `zip = 01`.

    Returns
    -------
    Observation

    Raises
    ------
    LanguageError
        If `text` has a syntax error, a variable or a comparison other than `=`.

    Examples
    --------
    >>> observation = parse_observation("outlook = sunny, windy", name="day1")
    >>> [str(fact) for fact in observation.facts]
    ['outlook(day1, sunny)', 'windy(day1, true)']
    """
    builder, node = _parse_fragment(text, "observation")
    builder.category_names.update(
        attribute.name for attribute in attributes if attribute.kind == CATEGORY
    )
    assert not isinstance(node, str)
    if get_node_type(node) == "observation":
        return read_observation(builder, node, NO_COMMENTS)
    return Observation(name, read_facts(builder, node, name))


def is_complete(text: str) -> bool:
    """Return whether REPL input can be parsed now (valid or not), or needs a continuation line.

    A query needs no full stop, but a rule does.

    >>> [is_complete(text) for text in ("p(X)", "p(X", "p(X),", "p :- q", "p :- q.")]
    [True, False, False, False, True]
    """
    code = re.sub(rf"({QUOTED})|{COMMENT}", _mask_quote_or_comment, text).strip()
    if re.search(r"(?<![^\s.,)])/\*", code):
        return False
    if re.search("['\"]", code) or (code.endswith(".") and code.count("{") <= code.count("}")):
        return True
    if sum(map(code.count, "([{")) > sum(map(code.count, ")]}")):
        return False
    last_statement = re.split(r"\.\s", code)[-1]
    return not re.search(":-|-->", last_statement) and not re.search(CONTINUATION_PATTERN, code)


def add_full_stop(text: str) -> str:
    """Return `text` with a full stop added, if it lacks one, before any trailing comment."""
    code = text.rstrip()
    if "%" in code.rpartition("\n")[2] or code.endswith("*/"):
        code = re.sub(
            rf"({QUOTED})|{COMMENT}", lambda match: match[1] or " " * len(match[0]), code
        ).rstrip()
    return text if code[-1:] in ("", ".") else f"{text[: len(code)]}.{text[len(code) :]}"


def _mask_quote_or_comment(match: re.Match[str]) -> str:
    """Return a placeholder for a quoted symbol or a comment. An unclosed comment stays `/*`."""
    if match[1]:
        return "q"
    is_unclosed = match[0].startswith("/*") and not match[0].endswith("*/")
    return "/*" if is_unclosed else " "


def _parse_fragment(
    text: str, fragment_type: str, operators: OperatorTable | None = None
) -> tuple[AstBuilder, Node]:
    source = SourceText(text, f"<{fragment_type}>")
    tree, errors = parse_source(source, f"{fragment_type}_input", operators)
    raise_errors(errors)
    assert tree
    return AstBuilder(source, is_formula=fragment_type == "term"), tree.children[0]
