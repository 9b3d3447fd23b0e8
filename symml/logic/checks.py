"""Static checks that run before evaluation: variable safety, purity and stratification."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache, partial

from symml.errors import LanguageError, Span
from symml.logic.blocks.registry import STATEMENT_TYPES
from symml.logic.clauses import Aggregate, Atom, Block, Clause, Compare, Literal, Not, Or, Predicate
from symml.logic.conditionals import build_query_context
from symml.logic.control import (
    CUT,
    PROCEDURAL_BUILT_INS,
    expand_body,
    expand_clause,
    find_procedural_goal,
    find_procedural_predicates,
    has_control,
)
from symml.logic.dependency_graph import iter_calls
from symml.logic.hoisting import BuiltInTest
from symml.logic.program import Directive, FactFile, Program
from symml.logic.safety import (
    compute_bound_variables,
    compute_scope,
    iter_variable_occurrences,
    schedule_literals,
)
from symml.logic.stratification import find_unstratified_cycles
from symml.logic.syntax.source_text import locate_variable, raise_errors
from symml.logic.syntax.term_printer import format_indicator
from symml.logic.table_modes import find_mode_conflicts, iter_table_modes
from symml.logic.terms import Struct, Var, iter_variables
from symml.logic.uncertainty import (
    find_probabilistic_predicates,
    find_uncertain_calls,
    find_unsupported_uses,
)

UNBOUND_OPERAND = "is compared or computed with, but nothing gives it a value"
NEGATED_SINGLETON = "occurs only under `not`, so nothing gives it a value"
MODIFIES_DATABASE = "changes the knowledge base", "add and retract facts from Python or the REPL"
INPUT_OUTPUT = "does input or output", "remove it: a query shows its own answers"
RAISES_EXCEPTION = "throws or catches an exception", "test the condition first, and fail instead"
IMPURE_BUILTINS: dict[Predicate, tuple[str, str]] = {
    **{
        (name, 1): MODIFIES_DATABASE
        for name in ("assert", "asserta", "assertz", "retract", "retractall")
    },
    **{(name, 1): INPUT_OUTPUT for name in ("write", "writeln", "writeq", "print", "read")},
    **{(name, 1): INPUT_OUTPUT for name in ("format", "get_char", "put_char", "consult")},
    **dict.fromkeys([("nl", 0), ("halt", 0), ("format", 2), ("format", 3)], INPUT_OUTPUT),
    **dict.fromkeys([("catch", 3), ("throw", 1)], RAISES_EXCEPTION),
}
"""The cause and fix for each unsupported Prolog built-in. A program may define these names."""


def check_program(program: Program, checked: Program | None = None) -> None:
    """Run the static checks on a program and its included files.

    Parameters
    ----------
    program : Program
        The statements to check.
    checked : Program, default=None
        An already checked program to which `program` is being added.

    Raises
    ------
    LanguageError
        For unsafe variables, unsupported built-ins, duplicate blocks and unstratified cycles. All
        errors are reported together.

    Examples
    --------
    >>> from symml.logic.parser import parse_program
    >>> check_program(parse_program("founder(X) :- parent(X, _), not parent(_, X)."))
    """
    combined_program = Program(checked.statements + program.statements) if checked else program
    is_built_in = _build_built_in_test(combined_program)
    all_clauses, all_block_clauses = _collect_clauses(combined_program, is_built_in)
    clauses, block_clauses = (
        _collect_clauses(program, is_built_in) if checked else (all_clauses, all_block_clauses)
    )
    procedural = find_procedural_predicates(all_clauses, is_built_in)
    uncertain = find_probabilistic_predicates(combined_program, all_clauses)
    allows_singletons = procedural | uncertain | _find_prolog_style_predicates(all_clauses)
    errors = [
        *statement_type.check(statement)
        for statement_type in STATEMENT_TYPES
        if statement_type.check
        for statement in program.find(statement_type.statement_class)
        if not (isinstance(statement, Clause) and statement.head.predicate in allows_singletons)
    ]
    for rule in (clause for clause in clauses + block_clauses if clause.body):
        errors += _find_impure_calls(rule.body, is_built_in, rule.span)
        if rule.head.predicate not in procedural and not find_procedural_goal(
            rule.body, is_built_in
        ):
            is_lenient = rule.head.predicate in allows_singletons
            errors += _find_safety_errors(
                rule.body, compute_scope(rule.head), rule.span, is_lenient
            )
    errors += _find_duplicate_blocks(combined_program.find(Block))
    errors += find_mode_conflicts(combined_program.find(Directive))
    errors += _find_procedural_modes(combined_program.find(Directive), procedural)
    if uncertain:
        errors += find_uncertain_calls(all_block_clauses, uncertain)
        errors += find_unsupported_uses(combined_program, all_clauses, uncertain, is_built_in)
        # Only a cycle of ground atoms through negation is an error, which grounding finds.
        all_clauses = [clause for clause in all_clauses if clause.head.predicate not in uncertain]
    errors += find_unstratified_cycles(all_clauses, all_block_clauses, procedural)
    raise_errors(
        sorted(
            errors, key=lambda error: (error.span.file, error.span.line) if error.span else ("", 0)
        )
    )


def check_goal(body: Sequence[Literal], defined: Collection[Predicate] = ()) -> None:
    """Raise LanguageError if a query is unsafe or calls an impure built-in not in `defined`."""

    def is_built_in(predicate: Predicate) -> bool:
        return predicate not in defined

    body = expand_body(body, build_query_context(body), is_built_in) if has_control(body) else body
    errors = _find_impure_calls(body, is_built_in, None)
    if not errors and not find_procedural_goal(body, is_built_in):
        errors += _find_safety_errors(body, set(), None, is_lenient=False)
    raise_errors(errors)


def _build_built_in_test(program: Program) -> BuiltInTest:
    """Return a test of whether `program` leaves a name to the built-in. It scans `program` once."""
    find_defined = cache(lambda: find_defined_predicates(program))
    return lambda predicate: predicate not in find_defined()


def _find_prolog_style_predicates(clauses: Sequence[Clause]) -> set[Predicate]:
    """Return the predicates that match compound terms, or all of them if some clause has a cut.

    A variable that occurs once is usual in these, so it is not taken for a misspelling.
    """
    bodies = filter(has_control, (clause.body for clause in clauses))
    has_cut = any(atom.predicate == CUT for body in bodies for atom, _ in iter_calls(body))
    return {
        clause.head.predicate
        for clause in clauses
        if has_cut or Struct in map(type, clause.head.args)
    }


def _collect_clauses(
    program: Program, is_built_in: BuiltInTest
) -> tuple[list[Clause], list[Clause]]:
    """Return all statements' expanded clauses: those that may be recursive, and the others."""
    clauses: list[Clause] = []
    nonrecursive_clauses: list[Clause] = []
    for statement_type in STATEMENT_TYPES:
        if statement_type.to_clauses:
            destination = clauses if statement_type.allows_recursion else nonrecursive_clauses
            destination += [
                *statement_type.to_clauses(statement)
                for statement in program.find(statement_type.statement_class)
            ]
    expand = partial(expand_clause, is_built_in=is_built_in)
    return list(map(expand, clauses)), list(map(expand, nonrecursive_clauses))


def find_defined_predicates(program: Program) -> set[Predicate]:
    """Return the defined predicates. A fact file, still unread, defines its name at any arity."""
    defined = {
        *statement_type.list_defined(statement)
        for statement_type in STATEMENT_TYPES
        if statement_type.list_defined
        for statement in program.find(statement_type.statement_class)
    }
    file_names = {file.name for file in program.find(FactFile)}
    built_ins = PROCEDURAL_BUILT_INS.union(IMPURE_BUILTINS)
    return defined | {predicate for predicate in built_ins if predicate[0] in file_names}


def _find_impure_calls(
    body: Sequence[Literal], is_built_in: BuiltInTest, span: Span | None
) -> list[LanguageError]:
    """Return an error for the first unsupported built-in that `body` calls, if there is one."""
    for atom, _ in iter_calls(body):
        if atom.predicate in IMPURE_BUILTINS and is_built_in(atom.predicate):
            effect, fix = IMPURE_BUILTINS[atom.predicate]
            cause = f"{format_indicator(atom.predicate)} {effect}, which is not supported"
            return [LanguageError(cause, atom.span or span, fix)]
    return []


def _find_safety_errors(
    body: Sequence[Literal], initially_bound: set[Var], span: Span | None, is_lenient: bool
) -> Iterator[LanguageError]:
    """Yield an error for each unsafe variable. If `is_lenient`, a negated singleton is safe."""
    unsafe: dict[Var, tuple[Literal, str]] = {}
    for variable, literal, reason in _find_unsafe_variables(body, initially_bound, initially_bound):
        if not (is_lenient and reason == NEGATED_SINGLETON):
            unsafe.setdefault(variable, (literal, reason))
    for variable, (literal, reason) in unsafe.items():
        fix = "bind it with a positive goal"
        if isinstance(literal, Not):
            fix += ", or write _ for `none at all`"
        yield LanguageError(
            f"{variable} {reason}", locate_variable(variable, literal.span or span), fix
        )


def _find_unsafe_variables(
    body: Sequence[Literal], initially_bound: set[Var], outer_scope: set[Var]
) -> Iterator[tuple[Var, Literal, str]]:
    """Yield (variable, literal that needs it, reason) for each variable that no call can bind."""
    non_atoms = [literal for literal in body if not isinstance(literal, Atom)]
    if all(isinstance(literal, Compare) for literal in non_atoms):
        required_variables = set(iter_variable_occurrences(*non_atoms)) - initially_bound
        if not required_variables:
            return
        atoms = [literal for literal in body if isinstance(literal, Atom)]
        if required_variables <= compute_scope(*atoms):
            return
    scope = outer_scope | compute_scope(*body)
    _, blocked, bound = schedule_literals(body, initially_bound, scope)
    for literal in blocked:
        if isinstance(literal, Compare) and literal.op == "=" and _has_compound_operand(literal):
            return  # unification may bind these variables later, which is only known at run time
    for literal in body:
        if isinstance(literal, Compare) and compute_bound_variables(literal, bound, scope) is None:
            operand_variables = (
                iter_variables(literal.right)
                if literal.op == "is"
                else iter_variable_occurrences(literal)
            )
            yield from (
                (variable, literal, UNBOUND_OPERAND)
                for variable in operand_variables
                if variable not in bound
            )
        elif isinstance(literal, Or):
            for branch in literal.branches:
                yield from _find_unsafe_variables(branch, bound, scope)
        elif isinstance(literal, Not | Aggregate):
            yield from _find_unsafe_local_variables(literal, bound, scope)


def _has_compound_operand(literal: Compare) -> bool:
    return isinstance(literal.left, Struct) or isinstance(literal.right, Struct)


def _find_unsafe_local_variables(
    literal: Not | Aggregate, bound: set[Var], scope: set[Var]
) -> Iterator[tuple[Var, Literal, str]]:
    terms = list(iter_variables(*literal.terms)) if isinstance(literal, Aggregate) else []
    occurrence_counts = Counter([*terms, *iter_variable_occurrences(*literal.body)])
    local_variables = compute_scope(*literal.body)
    for variable, occurrence_count in occurrence_counts.items():
        if variable in scope and variable not in bound:
            yield variable, literal, "is needed here, but nothing outside gives it a value"
        elif variable in scope:
            continue
        elif isinstance(literal, Not):
            is_single_atom = len(literal.body) == 1 and isinstance(literal.body[0], Atom)
            is_singleton = occurrence_count == 1 or is_single_atom
            if is_singleton and variable in local_variables and not variable.name.startswith("_"):
                yield variable, literal, NEGATED_SINGLETON
        elif variable in terms and variable not in local_variables:
            yield variable, literal, f"is not given a value by the goals of this {literal.function}"
    yield from _find_unsafe_variables(literal.body, bound | scope, scope)


def _find_procedural_modes(
    directives: Iterable[Directive], procedural: Collection[Predicate]
) -> Iterator[LanguageError]:
    for directive in directives:
        for predicate, mode in iter_table_modes(directive):
            if predicate in procedural:
                indicator = format_indicator(predicate)
                cause = f"{indicator} runs in source order, so it cannot keep a {mode.function}"
                fix = "move the goals that depend on order into a predicate of their own"
                yield LanguageError(cause, directive.span, fix)


def _find_duplicate_blocks(blocks: Iterable[Block]) -> Iterator[LanguageError]:
    blocks_by_name: dict[str, Block] = {}
    for block in blocks:
        if (first_block := blocks_by_name.setdefault(block.name, block)) is not block:
            cause = f"{block.keyword} {block.name} is defined twice"
            location = f" (the first is at {first_block.span})" if first_block.span else ""
            yield LanguageError(cause + location, block.span, "rename or remove one")
