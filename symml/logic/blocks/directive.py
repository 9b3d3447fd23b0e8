"""Read and print directives, includes, fact files and explanation templates."""

import re
from collections.abc import Iterator
from pathlib import PurePath

from symml.errors import LanguageError, suggest_name
from symml.logic.blocks.statement_type import StatementType
from symml.logic.clauses import Atom, Comments, Predicate
from symml.logic.program import DECLARATIONS, Directive, FactFile, Include, Template
from symml.logic.syntax.ast_builder import (
    AstBuilder,
    Node,
    SyntaxTree,
    get_node_type,
    list_conjuncts,
)
from symml.logic.syntax.line_wrapping import WrappableLine
from symml.logic.syntax.literals import format_symbol, quote
from symml.logic.syntax.term_printer import format_term, format_terms
from symml.logic.table_modes import MODE_FUNCTIONS, is_key_argument
from symml.logic.terms import Struct, Term, iter_variables, split_list

IGNORED_DIRECTIVES = (
    "modeh",
    "modeb",
    "mode",
    "determination",
    "set",
    "module",
    "use_module",
    "style_check",
    "aleph",
    "aleph_set",
    "aleph_read_all",
    "begin_bg",
    "end_bg",
    "use_rendering",
)
EXAMPLE_SECTIONS = {
    "begin_in_pos": "pos",
    "end_in_pos": "",
    "begin_in_neg": "neg",
    "end_in_neg": "",
}
"""The directives of Aleph's one-file layout, each with the label of the facts that follow it."""
RENDERING_CONDITION = Struct("current_predicate", (Struct("/", ("use_rendering", 1)),))
"""Aleph's files wrap `use_rendering/1` in `:- if(...).` with this condition, and `:- endif.`"""
ENCODINGS = ("utf8", "utf-8", "ascii", "text", "default")
INCLUDE_DIRECTIVES = ("include", "consult", "ensure_loaded")
MAX_ARITY = 100_000


def _read_template(builder: AstBuilder, node: SyntaxTree, comments: Comments) -> Template:
    _, head_node, text_node, _ = node.children
    head, text = builder.read_atom(head_node), builder.read_symbol(text_node)
    names = [variable.name for variable in iter_variables(*head.args)]
    for name in re.findall(r"\{(\w+)\}", text):
        if name not in names:
            fix = suggest_name(name, names) or "name it among the arguments"
            raise builder.make_error(text_node, f"{{{name}}} is not a variable of {head}", fix)
    return Template(head, text, head.span, builder.attach_inner_comments(comments, node))


def _read_include(builder: AstBuilder, node: SyntaxTree, comments: Comments) -> Include:
    path = node.children[1]
    return Include(
        builder.read_symbol(path),
        None,
        builder.get_span(path),
        builder.attach_inner_comments(comments, node),
    )


def _read_fact_file(builder: AstBuilder, node: SyntaxTree, comments: Comments) -> FactFile:
    name, path = map(builder.read_symbol, node.children[1:3])
    span = builder.get_span(node.children[2])
    options = builder.read_terms(node.children[3:-1])
    return FactFile(name, path, "", span, builder.attach_inner_comments(comments, node), options)


def _read_directive(
    builder: AstBuilder, node: SyntaxTree, comments: Comments
) -> Directive | Include:
    _, first, *rest, _ = node.children
    span = builder.get_span(first)
    comments = builder.attach_inner_comments(comments, node)
    if get_node_type(first) == "DECLARATION":
        return Directive(
            str(first), _read_indicators(builder, rest, first == "table"), span, comments
        )
    if get_node_type(first) == "list":  # Prolog's short form of consult
        files = split_list(builder.read_term(first))[0]
        if len(files) != 1:
            raise builder.make_error(first, "name one file at a time", "write `:- [a]. :- [b].`")
        goal = Atom("consult", tuple(files))
    else:
        goal = builder.read_atom(first)
    path = goal.args[0] if len(goal.args) == 1 else None
    if goal.name in INCLUDE_DIRECTIVES and isinstance(path, str):
        return Include(path if PurePath(path).suffix else f"{path}.pl", None, span, comments)
    if goal.predicate == ("encoding", 1):
        if str(goal.args[0]).lower() not in ENCODINGS and not builder.source.text.isascii():
            fix = "save the file as UTF-8, and write `:- encoding(utf8).`"
            raise builder.make_error(first, f"the encoding {goal.args[0]} is not supported", fix)
    elif goal.name not in (*IGNORED_DIRECTIVES, *EXAMPLE_SECTIONS) and not _is_rendering_guard(
        goal
    ):
        fix = (
            suggest_name(goal.name, DECLARATIONS + IGNORED_DIRECTIVES)
            or "remove it: loading runs no goals"
        )
        raise builder.make_error(first, f"the directive {goal.name} is not supported", fix)
    return Directive(goal.name, goal.args, span, comments)


def _is_rendering_guard(goal: Atom) -> bool:
    return goal in (Atom("if", (RENDERING_CONDITION,)), Atom("endif"))


def _check_directive(directive: Directive) -> Iterator[LanguageError]:
    """Yield an error for Aleph's negative examples, which would otherwise be loaded as facts."""
    if EXAMPLE_SECTIONS.get(directive.name) == "neg":
        fix = "give the file to `symml learn`, `score` or `predict`"
        yield LanguageError("these are negative examples, not facts", directive.span, fix)


def _read_indicators(
    builder: AstBuilder, nodes: list[Node], allows_modes: bool
) -> tuple[Term, ...]:
    """Return the `name/arity` terms of a declaration, and its heads with a table mode."""
    indicators: list[Term] = []
    for node in (*list_conjuncts(group) for group in nodes):
        term = builder.read_term(node)
        for item in split_list(term)[0] or [term]:
            if allows_modes and isinstance(item, Struct) and item.name != "/":
                indicators.append(_read_table_mode(builder, node, item))
                continue
            if not (isinstance(item, Struct) and item.name == "/" and len(item.args) == 2):
                raise builder.make_error(
                    node, "expected a name and an arity", "write name/arity, such as parent/2"
                )
            arity = item.args[1]
            if isinstance(arity, int) and not 0 <= arity <= MAX_ARITY:
                fix = f"give its number of arguments, from 0 to {MAX_ARITY:,}"
                raise builder.make_error(node, "this cannot be an arity", fix)
            indicators.append(item)
    return tuple(indicators)


def _read_table_mode(builder: AstBuilder, node: Node, head: Struct) -> Struct:
    for arg in head.args:
        if not is_key_argument(arg) and arg not in MODE_FUNCTIONS:
            fix = "write _ for each key and min or max for the value, as in path(_, _, min)"
            raise builder.make_error(node, f"{format_term(arg)} is not a supported table mode", fix)
    return head


def _format_directive(directive: Directive) -> WrappableLine:
    if directive.name in DECLARATIONS:
        return WrappableLine(f":- {directive.name} {format_terms(directive.args)}.")
    args = ", ".join("*" if arg == "*" else format_term(arg) for arg in directive.args)
    return WrappableLine(
        f":- {format_symbol(directive.name)}({args})." if args else f":- {directive.name}."
    )


def _format_fact_file(file: FactFile) -> WrappableLine:
    opening = f"facts {format_symbol(file.name)} from {quote(file.path)}"
    if not file.options:
        return WrappableLine(f"{opening}.")
    return WrappableLine(f"{opening} with ", [*map(format_term, file.options)], suffix=".")


def _iter_declared_predicates(directive: Directive) -> Iterator[Predicate]:
    for arg in directive.args:
        match arg:
            case Struct(name="/", args=(str(name), int(arity))):
                yield name, arity


DIRECTIVE: StatementType[Directive] = StatementType(
    statement_class=Directive,
    readers={"directive": _read_directive},
    printer=_format_directive,
    list_defined=_iter_declared_predicates,
    check=_check_directive,
)
INCLUDE: StatementType[Include] = StatementType(
    statement_class=Include,
    readers={"include": _read_include},
    printer=lambda include: WrappableLine(f"include {quote(include.path)}."),
    examples={"INCLUDE": 'include "other.kb".'},
)
FACT_FILE: StatementType[FactFile] = StatementType(
    statement_class=FactFile,
    readers={"fact_file": _read_fact_file},
    printer=_format_fact_file,
    examples={"FACTS": 'facts edge from "edges.csv".'},
)
TEMPLATE: StatementType[Template] = StatementType(
    statement_class=Template,
    readers={"template": _read_template},
    printer=lambda template: WrappableLine(f"explain {template.head} as {quote(template.text)}."),
    examples={"EXPLAIN": 'explain parent(X, Y) as "{X} is a parent of {Y}".'},
)
