"""A program's rules by predicate, lowered and stratified on first use."""

import weakref
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import replace

from symml.engine.backward.procedures import PROCEDURES
from symml.engine.backward.unification import OpenTerm
from symml.engine.builtins import Builtin
from symml.engine.compiler.classifier_rewrite import ClassifierRewriter
from symml.engine.compiler.grouping import (
    MAX_INLINED_GOALS,
    list_inlining_candidates,
    mark_grouping,
    mark_rule_grouping,
)
from symml.engine.compiler.ir import (
    Aggregation,
    Body,
    CompiledRule,
    Disjunction,
    Goal,
    Negation,
    Scan,
    find_variable_names,
    iter_nested_goals,
    iter_scans,
)
from symml.engine.compiler.key_graph import KeyGraph, build_key_graph
from symml.engine.compiler.lowering import CalleeInfo, lower_clause, lower_procedural_clause
from symml.engine.compiler.observation_rewrite import ObservationRewriter
from symml.engine.compiler.planner import plan_body
from symml.engine.compiler.scorecard_rewrite import ScorecardRewriter
from symml.engine.compiler.table_mode_rewrite import add_contextual_modes, copy_intermediates
from symml.engine.internal_names import (
    ASSERTED,
    CONTEXTUAL,
    KEY_DOMAIN,
    LIBRARY,
    format_public_indicator,
    get_role,
    to_public_predicate,
)
from symml.engine.limits import COMPOUND_COST, check_limits
from symml.engine.ordered_calls import OrderedGoal, OrderedSolver
from symml.engine.standard_library import LIBRARY_PREDICATES, is_built_in, load_library_clauses
from symml.engine.symbol_table import SymbolTable
from symml.errors import LanguageError
from symml.logic.classifiers import ClassifierBlock
from symml.logic.clauses import Atom, Clause, Literal, Or, Predicate
from symml.logic.control import expand_clause, find_procedural_goal, find_procedural_predicates
from symml.logic.dependency_graph import (
    find_reachable,
    find_strongly_connected_components,
    iter_calls,
)
from symml.logic.functions.modes import Function
from symml.logic.functions.registry import find_shadowed_functions
from symml.logic.missing import MissingGuards
from symml.logic.safety import can_run_forward
from symml.logic.table_modes import TableMode
from symml.logic.terms import Var
from symml.logic.unification import map_atoms

REWRITER_CLASSES = {"classifier": ClassifierRewriter, "scorecard": ScorecardRewriter}
MAX_DIRECT_FRAMES = 300
"""The Python stack depth above which backward chaining uses tables and its scheduler."""


class Stratum:
    """Mutually recursive predicates and their rules, which are grouped by predicate.

    `level` is above that of every stratum that they call. `backward_only_rule` is a rule, here or
    in a dependency, that needs bound arguments and so cannot run forward. `total_frames` estimates
    the stack depth of direct nested calls, and `local_frames` is this stratum's part of it.
    A recursion through an aggregate has a `key_graph`.
    """

    def __init__(
        self,
        predicates: Sequence[Predicate],
        rules: Sequence[CompiledRule],
        key_graph: KeyGraph | None = None,
    ) -> None:
        self.predicates = predicates
        self.rules = rules
        members = set(predicates)
        called = [*rule.callees for rule in rules]
        self.key_graph = key_graph
        if key_graph:
            called += [rule.predicate for rule in key_graph.list_rules()]
        self.inputs = dict.fromkeys([predicate for predicate in called if predicate not in members])
        self.table_modes = {rule.predicate: rule.table_mode for rule in rules if rule.table_mode}
        self.is_recursive = not members.isdisjoint(called)
        self.backward_only_rule: CompiledRule | None = None
        self.level = self.total_frames = self.local_frames = 0

    @property
    def needs_tables(self) -> bool:
        """Whether its meaning depends on complete tables: it has a table mode or a key graph."""
        return bool(self.table_modes or self.key_graph)

    @property
    def may_be_infinite(self) -> bool:
        """Whether it is an ordinary recursion that creates values."""
        can_invent_values = any(rule.can_invent_values for rule in self.rules)
        return self.is_recursive and can_invent_values and not self.needs_tables


class CompiledProgram:
    """Every clause that the engines run: the program's, rewritten, and the library's.

    `procedural` holds the predicates that run in source order. The executor that is using the
    program sets `solve_in_order` to its Prolog machine.
    """

    def __init__(
        self,
        symbols: SymbolTable,
        clauses: Sequence[Clause],
        blocks: Sequence[ClassifierBlock],
        asserted: Set[Predicate],
        local: Set[Predicate],
        nullable: Set[Predicate],
        python_functions: Mapping[Predicate, Function],
        table_modes: Mapping[Predicate, TableMode],
    ) -> None:
        self.python_functions = python_functions
        blocks_by_name = {block.name: block for block in blocks}
        heads = {clause.head.predicate for clause in clauses}
        self.defined = heads | asserted | local | {(name, 2) for name in blocks_by_name}
        self.defined |= {*find_shadowed_functions(block) for block in blocks}
        clauses = [expand_clause(clause, self.is_library_call) for clause in clauses]
        self.procedural = find_procedural_predicates(clauses, self.is_library_call)
        self.solve_in_order: OrderedSolver | None = None
        self.guards = MissingGuards(clauses, nullable, self.is_library_call)
        clauses = list(map(self.guards.guard_clause, clauses))
        self._symbols = weakref.ref(symbols)
        self.observation_rewriter = ObservationRewriter(clauses, asserted, local, self.procedural)
        self.classifier_rewriters = {
            block.name: REWRITER_CLASSES[block.keyword](
                block, self.observation_rewriter, blocks_by_name, self.guards
            )
            for block in blocks
        }
        self.clauses: defaultdict[Predicate, list[Clause]] = defaultdict(list)
        self._strata: dict[Predicate, Stratum] = {}
        self._rules: dict[Predicate, list[CompiledRule]] = {}
        self._add_clauses([*clauses, *self.observation_rewriter.iter_contextual_clauses()])
        self._add_clauses(*item.iter_clauses() for item in self.classifier_rewriters.values())
        self._add_clauses(
            [
                _build_asserted_clause(item)
                for item in asserted
                if item in self.clauses or item in table_modes
            ]
        )
        self._callees = CalleeInfo(
            self.resolve_predicate,
            python_functions,
            add_contextual_modes(table_modes),
            self._solve_in_order,
        )
        self.table_modes = self._callees.table_modes
        if table_modes:
            all_clauses = [*group for group in self.clauses.values()]
            self.clauses.clear()
            self._add_clauses(copy_intermediates(all_clauses, self.table_modes))
        for predicate in list_inlining_candidates(self.clauses):
            has_mode = predicate in self._callees.table_modes
            self.get_rules(predicate, may_inline=not has_mode and not self.is_procedural(predicate))

    @property
    def symbols(self) -> SymbolTable:
        """The store's symbol table. A program is a reference cycle, so it must not retain it."""
        symbols = self._symbols()
        assert symbols is not None
        return symbols

    def _solve_in_order(self, goal: OrderedGoal, args: Sequence[OpenTerm]) -> Sequence[tuple]:
        assert self.solve_in_order is not None
        return self.solve_in_order(goal, args)

    def prepare_clause(self, clause: Clause) -> Clause:
        """Return a source clause as the engines run it: expanded, and with its guards."""
        return self.guards.guard_clause(expand_clause(clause, self.is_library_call))

    def is_procedural(self, predicate: Predicate) -> bool:
        """Return whether `predicate` is procedural, or is the contextual form of one that is."""
        is_contextual = get_role(predicate[0]) == CONTEXTUAL
        return (to_public_predicate(predicate) if is_contextual else predicate) in self.procedural

    def find_procedural_goal(self, body: Sequence[Literal]) -> Literal | None:
        """Return the first literal that makes the scoped `body` run in source order, or None."""

        def remove_context(atom: Atom) -> Atom:
            is_contextual = get_role(atom.name) == CONTEXTUAL
            return (
                Atom(atom.name.removeprefix(CONTEXTUAL), atom.args[1:]) if is_contextual else atom
            )

        has_contexts = bool(self.observation_rewriter.observed)
        source_body = map_atoms(body, remove_context) if has_contexts else body
        return find_procedural_goal(source_body, self.is_library_call)

    def _add_clauses(self, clauses: Iterable[Clause]) -> None:
        for clause in clauses:
            self.clauses[clause.head.predicate].append(clause)

    def resolve_predicate(self, predicate: Predicate) -> Predicate:
        """Return the library's predicate if `predicate` refers to it, else `predicate`."""
        if not self.is_library_call(predicate):
            return predicate
        if predicate in LIBRARY_PREDICATES and (LIBRARY + "member", 2) not in self.clauses:
            self._add_clauses(load_library_clauses())
        return LIBRARY + predicate[0], predicate[1]

    def is_library_call(self, predicate: Predicate) -> bool:
        is_provided = is_built_in(predicate) or predicate in self.python_functions
        return is_provided and predicate not in self.defined

    def lower_clause(self, clause: Clause, bound_count: int = 0) -> list[CompiledRule]:
        """Return the rules of a query whose first `bound_count` arguments are bound."""
        rules = self._split_clause(clause, bound_count)
        for rule in rules:
            mark_grouping(rule, bound_count)
        return rules

    def _split_clause(self, clause: Clause, bound_count: int = 0) -> list[CompiledRule]:
        """Return the rule for `clause`, or one per disjunct if it can run only when split."""
        if self.find_procedural_goal(clause.body):
            return [lower_procedural_clause(clause, self.symbols, self._callees)]
        rule = lower_clause(clause, self.symbols, self._callees, bound_count)
        disjunction_index = next(
            (i for i, item in enumerate(clause.body) if type(item) is Or), None
        )
        if disjunction_index is None or can_run(rule) or not can_run_forward(clause):
            return [rule]
        self.symbols.budget.fact_count += COMPOUND_COST * len(clause.body)
        check_limits()
        before, (disjunction, *after) = (
            clause.body[:disjunction_index],
            clause.body[disjunction_index:],
        )
        assert isinstance(disjunction, Or)
        branch_clauses = (
            replace(clause, body=(*before, *branch, *after)) for branch in disjunction.branches
        )
        return [*self._split_clause(item, bound_count) for item in branch_clauses]

    def get_rules(self, predicate: Predicate, may_inline: bool = False) -> list[CompiledRule]:
        if predicate not in self._rules and self.is_procedural(predicate):
            head = Atom(
                predicate[0], tuple(Var(f"#argument{index}") for index in range(predicate[1]))
            )
            call = Clause(head, (head,), self.clauses[predicate][0].span)
            self._rules[predicate] = [lower_procedural_clause(call, self.symbols, self._callees)]
        if predicate not in self._rules:
            clauses = self.clauses.get(predicate, ())
            rules = self._rules[predicate] = [*self._split_clause(clause) for clause in clauses]
            depends_on_caller = list(map(mark_rule_grouping, rules))
            goals = (*iter_nested_goals(rule.body) for rule in rules)
            if may_inline and any(depends_on_caller) and len(list(goals)) <= MAX_INLINED_GOALS:
                self._callees.inlined_clauses[predicate] = clauses
        return self._rules[predicate]

    def get_stratum(self, predicate: Predicate) -> Stratum | None:
        """Return the stratum of a predicate that has rules."""
        if predicate in self.clauses and predicate not in self._strata:
            self._stratify_from(predicate)
        return self._strata.get(predicate)

    def find_required_strata(
        self, predicates: Iterable[Predicate], excluded: Set[Predicate] = frozenset()
    ) -> list[Stratum]:
        """Return the strata that `predicates` need, lowest first, not traversing `excluded`."""
        strata_by_level: dict[int, Stratum] = {}
        pending = list(predicates)
        while pending:
            predicate = pending.pop()
            stratum = None if predicate in excluded else self.get_stratum(predicate)
            if stratum and stratum.level not in strata_by_level:
                strata_by_level[stratum.level] = stratum
                pending += stratum.inputs
        return [strata_by_level[level] for level in sorted(strata_by_level)]

    def find_backward_only_rule(
        self, rule: CompiledRule, bound_count: int = 0
    ) -> CompiledRule | None:
        """Return `rule` or a dependency if it needs unification, given `bound_count` inputs."""
        if not can_run(rule, bound_count):
            return rule
        strata = map(self.get_stratum, rule.callees)
        return next(
            (
                stratum.backward_only_rule
                for stratum in strata
                if stratum and stratum.backward_only_rule
            ),
            None,
        )

    def _stratify_from(self, root: Predicate) -> None:
        def find_unstratified_callees(predicate: Predicate) -> list[Predicate]:
            if self.is_procedural(predicate):
                return []
            atoms = (
                atom for clause in self.clauses[predicate] for atom, _ in iter_calls(clause.body)
            )
            callees = [self.resolve_predicate(atom.predicate) for atom in atoms]
            return [
                predicate
                for predicate in callees
                if predicate in self.clauses and predicate not in self._strata
            ]

        for members in find_strongly_connected_components(
            find_reachable([root], find_unstratified_callees)
        ):
            self._strata.update(dict.fromkeys(members, self._build_stratum(members)))

    def _build_stratum(self, members: list[Predicate]) -> Stratum:
        rules = [*self.get_rules(predicate) for predicate in members]
        stratum = Stratum(members, rules)
        if stratum.is_recursive and _is_recursive_through_aggregate(stratum):
            stratum = Stratum(members, rules, self._add_key_graph(rules))
        dependencies = [
            self._strata[predicate] for predicate in stratum.inputs if predicate in self._strata
        ]
        backward_only_rules = (rule for rule in rules if not can_run(rule))
        stratum.backward_only_rule = next(backward_only_rules, None) or next(
            (
                dependency.backward_only_rule
                for dependency in dependencies
                if dependency.backward_only_rule
            ),
            None,
        )
        stratum.level = 1 + len(self._strata)
        stratum.local_frames = 10 + max(_estimate_frames(rule.body) for rule in rules)
        max_dependency_frames = max(
            (dependency.total_frames for dependency in dependencies), default=0
        )
        stratum.total_frames = stratum.local_frames + max_dependency_frames
        if stratum.is_recursive or stratum.table_modes:
            stratum.total_frames += MAX_DIRECT_FRAMES  # these are always tabled
        return stratum

    def _add_key_graph(self, rules: Sequence[CompiledRule]) -> KeyGraph:
        """Return the key graph of `rules`, after adding its rules to the program as strata."""
        for rule in rules:
            mark_grouping(rule, 0)
        backward_only = {
            callee
            for rule in rules
            for callee in rule.callees
            if callee in PROCEDURES
            or (callee in self._strata and self._strata[callee].backward_only_rule)
        }
        key_graph = build_key_graph(rules, backward_only)
        callees = defaultdict[Predicate, list[Predicate]](list)
        for rule in key_graph.list_rules():
            self.clauses[rule.predicate].append(rule.clause)
            self._rules.setdefault(rule.predicate, []).append(rule)
            callees[rule.predicate] += [
                callee for callee in rule.callees if get_role(callee[0]) == KEY_DOMAIN
            ]
        for members in find_strongly_connected_components(callees):
            self._strata.update(dict.fromkeys(members, self._build_stratum(members)))
        return key_graph


def _is_recursive_through_aggregate(stratum: Stratum) -> bool:
    """Raise LanguageError for recursion through a negation, or an aggregate with a table mode."""
    is_aggregated = False
    for rule in stratum.rules:
        for goal in iter_nested_goals(rule.body):
            if not isinstance(goal, Negation | Aggregation):
                continue
            for atom, _ in iter_scans(goal.body):
                if atom.predicate in stratum.inputs:
                    continue
                indicator = format_public_indicator(atom.predicate)
                if isinstance(goal, Negation):
                    cause = f"{indicator} depends on its own negation"
                    raise LanguageError(cause, rule.clause.span, "break the cycle")
                if stratum.table_modes:
                    cause = f"{indicator} depends on itself through an aggregate and a table mode"
                    raise LanguageError(cause, rule.clause.span, "use only one of the two")
                is_aggregated = True
    return is_aggregated


def can_run(rule: CompiledRule, bound_count: int = 0) -> bool:
    """Return whether `rule` binds every variable, given its first `bound_count` arguments."""
    if not PROCEDURES.keys().isdisjoint(rule.callees):
        return False
    atom_variables = (goal.variables for goal in rule.body if isinstance(goal, Scan))
    bound = find_variable_names(rule.head[:bound_count]).union(*atom_variables)
    if all(isinstance(goal, Scan) or _is_bound_test(goal, bound) for goal in rule.body):
        return find_variable_names(rule.head) <= bound
    return (
        plan_body(
            rule.body,
            find_variable_names(rule.head[:bound_count]),
            find_variable_names(rule.head),
            lambda *_: 0,
        )
        is not None
    )


def _is_bound_test(goal: Goal, bound: Set[str]) -> bool:
    return isinstance(goal, Builtin) and goal.variables <= bound and goal.is_ready(bound)


def _estimate_frames(body: Body) -> int:
    inner_frames = [
        max(map(_estimate_frames, goal.branches)) for goal in body if isinstance(goal, Disjunction)
    ]
    inner_frames += [
        _estimate_frames(goal.body) for goal in body if isinstance(goal, Negation | Aggregation)
    ]
    return 2 * len(body) + sum(inner_frames)


def _build_asserted_clause(predicate: Predicate) -> Clause:
    """Return `p(X) :- asserted p(X).`, so that asserted facts of `p` need no special case."""
    name, arity = predicate
    args = tuple(Var(f"#stated{position}") for position in range(arity))
    return Clause(Atom(name, args), (Atom(ASSERTED + name, args),))


def is_asserted_clause(clause: Clause) -> bool:
    """Return whether `clause` was generated by `_build_asserted_clause`."""
    return clause.span is None and clause == _build_asserted_clause(clause.head.predicate)
