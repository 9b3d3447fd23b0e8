"""Lowering a clause to the intermediate representation.

A non-ground compound term becomes one `CompoundTerm` per node, and a variable that repeats within
an atom becomes a new variable and an `Equal`.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from itertools import count

from symml.engine.arithmetic import Expression
from symml.engine.builtins import (
    NATIVE_PREDICATES,
    Arg,
    Assignment,
    Builtin,
    CompoundTerm,
    Equal,
    Evaluation,
    Identical,
    InSet,
    NativeCall,
    NotEqual,
    NotMissing,
    OrderComparison,
)
from symml.engine.compiler.attribute_lowering import IN_SET, NOT_IN_SET
from symml.engine.compiler.ir import (
    Aggregation,
    Body,
    CompiledRule,
    ConditionalParts,
    Disjunction,
    Goal,
    Negation,
    Scan,
    build_scan,
    find_variable_names,
    iter_nested_goals,
    to_query_error,
)
from symml.engine.first_match import FirstMatch, Pattern
from symml.engine.function_calls import FunctionCall
from symml.engine.internal_names import LIBRARY, QUERY, get_role, to_public_predicate
from symml.engine.ordered_calls import OrderedCall, OrderedGoal, OrderedSolver
from symml.engine.standard_library import MEMBERCHK
from symml.engine.symbol_table import SymbolTable, TermDepthExceeded
from symml.logic.aggregates import EVALUATING, SELECTING
from symml.logic.clauses import (
    FINDALL,
    Aggregate,
    Atom,
    Clause,
    Commitment,
    Compare,
    Conditional,
    Literal,
    Not,
    Or,
    Predicate,
)
from symml.logic.conditionals import find_bindable_variables, split_conditional
from symml.logic.functions.modes import Function
from symml.logic.functions.registry import FUNCTIONS, resolve_function
from symml.logic.hoisting import hoist_tests
from symml.logic.missing import COMPLETE, PRESENT
from symml.logic.operators import CONSTANTS
from symml.logic.safety import compute_scope, iter_variable_occurrences
from symml.logic.table_modes import TableMode
from symml.logic.terms import CONS, Struct, Term, Var, fold_term, iter_variables, split_list
from symml.logic.unification import rename_variables

type Resolver = Callable[[Predicate], Predicate]
"""Maps a called predicate to itself, or to the library's."""


@dataclass(frozen=True, slots=True)
class CalleeInfo:
    """What lowering needs to know of the called predicates."""

    resolve_predicate: Resolver
    python_functions: Mapping[Predicate, Function]
    table_modes: Mapping[Predicate, TableMode]
    solve_in_order: OrderedSolver
    inlined_clauses: dict[Predicate, Sequence[Clause]] = field(default_factory=dict)


def lower_clause(
    clause: Clause, symbols: SymbolTable, callees: CalleeInfo, bound_count: int = 0
) -> CompiledRule:
    """Compile `clause`. For a query, exactly the first `bound_count` arguments are bound."""
    parameters = () if clause.head.name == QUERY else clause.head.args
    lowering = _ClauseLowering(symbols, callees, parameters, clause.head.args[:bound_count])
    head_goals: list[Goal] = []
    try:
        head = tuple(lowering.lower_argument(term, head_goals) for term in clause.head.args)
        body = lowering.lower_body(clause.body, set(iter_variables(*clause.head.args)))
    except TermDepthExceeded as error:
        raise to_query_error(error, None, clause, symbols.budget) from None
    predicate = clause.head.predicate
    mode = callees.table_modes.get(predicate)
    return CompiledRule(
        predicate, head, (*head_goals, *body), clause, mode, lowering.inlined_clauses
    )


def lower_procedural_clause(
    clause: Clause, symbols: SymbolTable, callees: CalleeInfo
) -> CompiledRule:
    """Return a rule that leaves the whole body of `clause` to the Prolog machine."""
    rule = lower_clause(replace(clause, body=()), symbols, callees)
    variables = tuple(dict.fromkeys(iter_variables(*clause.head.args)))
    goal = OrderedGoal(replace(clause, head=Atom(clause.head.name, variables)))
    call = OrderedCall(goal, callees.solve_in_order, None)
    return CompiledRule(rule.predicate, rule.head, (*rule.body, call), clause)


class _ClauseLowering:
    """Lowers one clause. Its methods append a literal's auxiliary goals to `emitted`.

    `parameters` are the terms that a caller may bind. `preceding` holds literals whose variables
    are bound before the current literal.
    """

    def __init__(
        self,
        symbols: SymbolTable,
        callees: CalleeInfo,
        parameters: Sequence[Term],
        bound: Sequence[Term],
    ) -> None:
        self.symbols = symbols
        self.callees = callees
        self.inlined_clauses: list[Clause] = []
        self.resolve_predicate = callees.resolve_predicate
        self.parameters = parameters
        self.preceding: list[Literal] = [Atom("", tuple(bound))]
        self.new_names = map("#{}".format, count())

    def lower_body(
        self, literals: Sequence[Literal], outer_variables: Set[Var], bound: Set[Var] = frozenset()
    ) -> Body:
        emitted: list[Goal] = []
        preceding_count = len(self.preceding)
        if bound:
            self.preceding.append(Atom("", tuple(bound)))
        literals = hoist_tests(literals, self.is_built_in)
        if all(isinstance(literal, Atom | Compare) for literal in literals):
            scope = outer_variables
            occurrence_counts = Counter[Var]()
        else:
            scope = outer_variables | compute_scope(*literals)
            occurrence_counts = Counter(
                *set(iter_variable_occurrences(literal)) for literal in literals
            )
        for literal in literals:
            if isinstance(literal, Atom):
                goal = self.lower_atom(literal, emitted)
            elif isinstance(literal, Compare):
                goal = self.lower_comparison(literal, emitted)
            elif isinstance(literal, Or):
                shared = {
                    variable
                    for variable in iter_variable_occurrences(literal)
                    if variable in outer_variables or occurrence_counts[variable] > 1
                } & scope
                goal = self.lower_disjunction(literal, shared)
            elif isinstance(literal, Not):
                shared = set(iter_variable_occurrences(literal)) & scope
                goal = Negation(self.lower_body(literal.body, shared, shared), _to_names(shared))
            elif literal.function == FINDALL:
                goal = self.lower_findall(literal, scope, emitted)
            else:
                goal = self.lower_aggregate(literal, scope, emitted)
            goal.source = literal
            emitted.append(goal)
            self.preceding.append(literal)
        del self.preceding[preceding_count:]
        return tuple(emitted)

    def lower_disjunction(self, literal: Or, shared: Set[Var]) -> Disjunction:
        if isinstance(literal, Conditional):
            return self.lower_conditional(literal, shared)
        branches = tuple(self.lower_body(branch, shared) for branch in literal.branches)
        return Disjunction(branches, _to_names(shared))

    def lower_conditional(self, literal: Conditional, shared: Set[Var]) -> Disjunction:
        condition, then, otherwise = split_conditional(literal)
        inputs = set(iter_variables(*literal.inputs))
        outputs = compute_scope(*condition) & {*shared, *iter_variable_occurrences(*then)} - inputs
        is_test = literal.commitment is Commitment.TEST
        test = self.lower_body(condition, inputs | outputs)
        call = self.build_ordered_call(condition, inputs, outputs, test)
        then_body = self.lower_body(then, shared | outputs, outputs)
        branches = [(*(test if is_test else [call]), *then_body)]
        else_body = None if otherwise is None else self.lower_body(otherwise, shared)
        if else_body is not None:
            negation = self.lower_body(literal.branches[1][:1], inputs)
            branches.append((*negation, *else_body))
        for goal in iter_nested_goals((*then_body, *(else_body or ()))):
            if isinstance(goal, Builtin):
                goal.follows_condition = True
        parts = ConditionalParts(call, then_body, else_body, is_test)
        return Disjunction(tuple(branches), _to_names(shared), conditional=parts)

    def lower_findall(self, literal: Aggregate, scope: Set[Var], emitted: list[Goal]) -> Goal:
        inputs = {
            *iter_variables(*literal.terms),
            *iter_variable_occurrences(*literal.body),
        } & scope
        result = Var(self.lower_result(literal.result, emitted))
        body = self.lower_body(literal.body, inputs, inputs)
        return self.build_ordered_call((replace(literal, result=result),), inputs, {result}, body)

    def build_ordered_call(
        self, literals: tuple[Literal, ...], inputs: Set[Var], outputs: Set[Var], body: Body
    ) -> OrderedCall:
        """Return the call for the first solution of `literals`, which are `body` in the IR."""
        head = Atom(QUERY, (*sorted(inputs, key=str), *sorted(outputs, key=str)))
        goal = OrderedGoal(Clause(head, literals, literals[0].span), is_order_free=True, limit=1)
        is_ground = outputs <= find_bindable_variables(literals)
        call = OrderedCall(
            goal, self.callees.solve_in_order, len(inputs) if is_ground else None, body
        )
        call.source = literals[0] if len(literals) == 1 else Or((literals,))
        return call

    def is_built_in(self, predicate: Predicate) -> bool:
        return get_role(self.resolve_predicate(predicate)[0]) == LIBRARY

    def lower_atom(self, atom: Atom, emitted: list[Goal]) -> Goal:
        predicate = self.resolve_predicate(atom.predicate)
        if get_role(predicate[0]) == LIBRARY and to_public_predicate(predicate) == MEMBERCHK:
            return self.lower_memberchk(atom, emitted)
        if atom.predicate in FUNCTIONS and get_role(predicate[0]) == LIBRARY:
            function, terms = resolve_function(atom)
            lowered = [self.lower_argument(term, emitted) for term in terms]
            return FunctionCall(function, self.rename_repeats(lowered, emitted))
        args = self.rename_repeats(
            [self.lower_argument(term, emitted) for term in atom.args], emitted
        )
        if atom.predicate in self.callees.python_functions and get_role(predicate[0]) == LIBRARY:
            return FunctionCall(self.callees.python_functions[atom.predicate], args)
        if (
            get_role(predicate[0]) == LIBRARY
            and to_public_predicate(predicate) in NATIVE_PREDICATES
        ):
            return NativeCall(to_public_predicate(predicate), args)
        if mode := self.callees.table_modes.get(predicate):  # find the best, and then compare
            best_value = next(self.new_names)
            emitted.append(Assignment(best_value, args[mode.position]))
            args[mode.position] = best_value
        if predicate in self.callees.inlined_clauses:
            return self.inline_call(build_scan(predicate, args))
        return build_scan(predicate, args)

    def inline_call(self, call: Scan) -> Disjunction:
        """Return the rules of the predicate of `call`, with fresh variables, as its branches."""
        branches = []
        for clause in self.callees.inlined_clauses[call.predicate]:
            self.inlined_clauses.append(clause)
            renamed = rename_variables(clause, f"inlined{next(self.new_names)}")
            goals: list[Goal] = []
            for arg, parameter in zip(call.args, renamed.head.args, strict=True):
                goals.append(Equal(arg, self.lower_argument(parameter, goals)))
            branches.append((*goals, *self.lower_body(renamed.body, compute_scope(renamed.head))))
        return Disjunction(tuple(branches), call.variables, call=call)

    def lower_memberchk(self, atom: Atom, emitted: list[Goal]) -> Goal:
        """Lower the first argument to a pattern: a `CompoundTerm` could use later bindings."""

        def build_pattern(name: str, parts: tuple[Pattern, ...]) -> Pattern:
            is_ground = all(isinstance(part, int) for part in parts)
            return self.symbols.intern_compound((name, *parts)) if is_ground else (name, *parts)

        term, list_ = atom.args
        pattern = fold_term(term, lambda leaf: self.lower_argument(leaf, emitted), build_pattern)
        preceding = _to_names(compute_scope(*self.preceding, Atom("", (list_,))))
        parameters = _to_names(iter_variables(*self.parameters))
        return FirstMatch(pattern, self.lower_argument(list_, emitted), preceding, parameters)

    def lower_comparison(self, literal: Compare, emitted: list[Goal]) -> Goal:
        op = literal.op
        left = literal.left
        right = literal.right
        if op in (IN_SET, NOT_IN_SET):
            ids = map(self.symbols.intern_term, split_list(right)[0])
            return InSet(self.lower_argument(left, emitted), ids, is_negated=op == NOT_IN_SET)
        if op in (PRESENT, COMPLETE):
            return NotMissing(self.lower_argument(left, emitted), is_recursive=op == COMPLETE)
        if op == "is":
            return Evaluation(self.lower_result(left, emitted), self.lower_expression(right))
        if op in ("=", "==", "!=", "\\=="):
            operands = self.lower_argument(left, emitted), self.lower_argument(right, emitted)
            return {"=": Equal, "==": Identical, "!=": NotEqual, "\\==": NotEqual}[op](*operands)
        is_numeric = not all(isinstance(operand, str | Var) for operand in (left, right))
        return OrderComparison(
            op, self.lower_expression(left, is_numeric), self.lower_expression(right, is_numeric)
        )

    def lower_aggregate(self, literal: Aggregate, scope: Set[Var], emitted: list[Goal]) -> Goal:
        """Lower `literal`. Its tuples hold its terms' variables, to build few compound terms."""
        term_variables = dict.fromkeys(iter_variables(*literal.terms))
        keys = {*term_variables, *iter_variable_occurrences(*literal.body)} & scope
        inner_goals = list(self.lower_body(literal.body, keys | term_variables.keys(), keys))
        operands = self.lower_operands(literal, inner_goals)
        names = [variable.name for variable in term_variables if variable.name not in operands]
        terms = *operands, *names
        result = self.lower_result(literal.result, emitted)
        shared = _to_names(keys)
        return Aggregation(
            result, literal.function, terms, (*inner_goals,), shared, shared | {result}
        )

    def lower_operands(self, literal: Aggregate, emitted: list[Goal]) -> list[Arg]:
        """Return the leading terms of `literal` that its function reads."""
        if literal.function == "count":
            return []
        first_term = literal.terms[0]
        if literal.function in EVALUATING and isinstance(first_term, Struct):
            value: Arg = next(self.new_names)
            emitted.append(Evaluation(str(value), self.lower_expression(first_term)))
        else:
            value = self.lower_argument(first_term, emitted)
        if literal.function in SELECTING:
            return [value, self.lower_argument(literal.terms[1], emitted)]
        return [value]

    def lower_result(self, term: Term, emitted: list[Goal]) -> str:
        name = next(self.new_names)
        emitted.append(Equal(name, self.lower_argument(term, emitted)))
        return name

    def lower_expression(self, term: Term, is_numeric: bool = True) -> Expression:
        if isinstance(term, Var):
            return term.name
        if isinstance(term, Struct) and term.args and term.name != CONS:
            return term.name, *map(self.lower_expression, term.args)
        if isinstance(term, Struct) and any(iter_variables(term)):
            return term.name, *map(self.lower_expression, term.args[:1])
        constant = CONSTANTS.get(term, term) if is_numeric and isinstance(term, str) else term
        return self.symbols.intern_term(constant)

    def lower_argument(self, term: Term, emitted: list[Goal]) -> Arg:
        """Return the id or variable for `term`, emitting a `CompoundTerm` per non-ground node."""
        if not isinstance(term, Struct):
            return term.name if isinstance(term, Var) else self.symbols.intern_constant(term)

        def lower_compound(name: str, parts: tuple[Arg, ...]) -> Arg:
            if not find_variable_names(parts):
                return self.symbols.intern_compound((name, *parts))
            term_variable = next(self.new_names)
            emitted.append(
                CompoundTerm(term_variable, name, self.rename_repeats(list(parts), emitted))
            )
            return term_variable

        return fold_term(term, lambda leaf: self.lower_argument(leaf, emitted), lower_compound)

    def rename_repeats(self, args: list[Arg], emitted: list[Goal]) -> list[Arg]:
        for position, arg in enumerate(args):
            if isinstance(arg, str) and args.index(arg) < position:
                args[position] = next(self.new_names)
                emitted.append(Equal(args[position], arg))
        return args


def _to_names(terms: Iterable[Var]) -> frozenset[str]:
    return frozenset(variable.name for variable in terms)
