"""Magic sets (Bancilhon, Maier, Sagiv and Ullman, 1986): deriving only query-relevant facts.

A predicate that is called with bound arguments gets an *adorned* copy of its rules, which start
from a *magic* predicate: the values that those arguments are called with. A predicate under a
negation or an aggregate is derived in full, so the rewritten rules remain stratified. The exception
is a table mode, where that would mean all pairs of shortest paths: its demand is passed on, unless
the result turns out not to be stratified.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from symml.engine.backward.evaluator import BackwardEvaluator
from symml.engine.compiler.compiled_program import Stratum, can_run
from symml.engine.compiler.ir import (
    Aggregation,
    Body,
    CompiledRule,
    Disjunction,
    Goal,
    Negation,
    Scan,
    build_scan,
    build_scan_with_equalities,
    find_variable_names,
    iter_scans,
)
from symml.engine.compiler.planner import Plan
from symml.engine.forward.bitset_closure import find_invariant_positions
from symml.engine.forward.delta_rules import iter_delta_rules
from symml.engine.internal_names import ADORNED, MAGIC
from symml.engine.storage.relations import Positions, build_projection
from symml.logic.clauses import Predicate
from symml.logic.dependency_graph import find_strongly_connected_components

MAX_ADORNED_PREDICATES, MAX_PREFIX_LENGTH = 2000, 64
"""Above either limit, a predicate is derived in full, which costs less than rewriting it."""


class MagicSetRewriter:
    """Rewrites rules in backward chaining's goal order, so both engines make the same calls."""

    def __init__(self, backward: BackwardEvaluator, use_factoring: bool = True) -> None:
        self.backward = backward
        self.use_factoring = use_factoring
        self.adorned_predicates: defaultdict[Predicate, list[Predicate]] = defaultdict(list)
        self.rules: dict[Predicate, list[CompiledRule]] = {}
        self._pending: list[tuple[Predicate, Positions]] = []
        self._magic_by_adorned: dict[Predicate, Predicate] = {}
        self._adorns_table_modes = bool(backward.compiled_program.table_modes)

    def rewrite_query(self, query: Sequence[CompiledRule]) -> list[Stratum]:
        """Return the strata that answer `query`, lowest first. The query's own is last."""
        for rule in query:
            self._adorn_rule(rule, rule.predicate, (), ())
        while self._pending:
            self._adorn_predicate(*self._pending.pop())
        self.rules[query[0].predicate] = list(map(self._drop_seed, self.rules[query[0].predicate]))
        graph = {
            predicate: [callee for rule in rules for callee in rule.callees if callee in self.rules]
            for predicate, rules in self.rules.items()
        }
        strata = [
            Stratum(members, [*self.rules[predicate] for predicate in members])
            for members in find_strongly_connected_components(graph)
        ]
        if not any(
            _is_unstratified(item) or self._exposes_superseded_values(item) for item in strata
        ):
            return strata
        self._adorns_table_modes = False
        self.rules.clear()
        self._magic_by_adorned.clear()
        self.adorned_predicates.clear()
        return self.rewrite_query(query)

    def _drop_seed(self, rule: CompiledRule) -> CompiledRule:
        """Return `rule` without its first atom, if that is all the demand for its second atom."""
        match rule.body:
            case (Scan() as seed, Scan() as call, *_) if call.predicate in self._magic_by_adorned:
                demands = self.rules[self._magic_by_adorned[call.predicate]]
                if [(item.head, item.body) for item in demands] == [(seed.args, (seed,))]:
                    return replace(rule, body=rule.body[1:])
        return rule

    def _exposes_superseded_values(self, stratum: Stratum) -> bool:
        """Return whether demand has put a table mode in one recursion with an outside caller."""
        get_stratum = self.backward.compiled_program.get_stratum
        magic_predicates = set(self._magic_by_adorned.values()) if stratum.table_modes else ()
        source_strata = {
            rule.predicate: get_stratum(rule.clause.head.predicate)
            for rule in stratum.rules
            if rule.table_mode
        }
        return any(
            source_strata[callee] is not get_stratum(rule.clause.head.predicate)
            for rule in stratum.rules
            if rule.predicate not in magic_predicates
            for callee in source_strata.keys() & rule.callees
        )

    def _adorn_predicate(self, predicate: Predicate, bound_positions: Positions) -> None:
        """Add the adorned rules of `predicate`.

        A transitive closure is made left-linear, so only the initial calls accumulate answers.
        """
        magic, adorned = (
            _build_adorned_predicate(role, predicate, bound_positions) for role in (MAGIC, ADORNED)
        )
        free_positions = tuple(
            position for position in range(predicate[1]) if position not in bound_positions
        )
        stratum = self.backward.compiled_program.get_stratum(predicate)
        base_rules = (
            _find_closure_base_rules(stratum, bound_positions, free_positions)
            if self.use_factoring and stratum
            else []
        )
        for rule in base_rules or self.backward.compiled_program.get_rules(predicate):
            self._adorn_rule(
                rule,
                adorned,
                bound_positions,
                build_scan_with_equalities(magic, build_projection(bound_positions)(rule.head)),
            )
        for rule in base_rules:
            head = tuple(
                f"#from{position}" if position in bound_positions else arg
                for position, arg in enumerate(rule.head)
            )
            join_args = dict(
                zip(free_positions, build_projection(bound_positions)(rule.head), strict=True)
            )
            prefix_goals = build_scan_with_equalities(
                adorned, [join_args.get(position, arg) for position, arg in enumerate(head)]
            )
            body = self._rewrite_body(
                self.backward.plan_rule(rule, bound_positions), prefix_goals, rule
            )
            self.rules[adorned].append(
                CompiledRule(adorned, head, prefix_goals + body, rule.clause)
            )

    def _adorn_rule(
        self,
        rule: CompiledRule,
        predicate: Predicate,
        bound_positions: Positions,
        prefix_goals: Body,
    ) -> None:
        body = self._rewrite_body(
            self.backward.plan_rule(rule, bound_positions), prefix_goals, rule
        )
        adorned_rule = replace(rule, predicate=predicate, body=prefix_goals + body)
        self.rules.setdefault(predicate, []).append(adorned_rule)

    def _rewrite_body(self, plan: Plan, outer_prefix: Body, rule: CompiledRule) -> Body:
        rewritten: list[Goal] = []
        for step in plan:
            goal = step.goal
            prefix = (*outer_prefix, *rewritten)
            if isinstance(goal, Disjunction):
                branches = tuple(
                    self._rewrite_body(inner_plan, prefix, rule) for inner_plan in step.inner_plans
                )
                goal = replace(goal, branches=branches)
            elif isinstance(goal, Negation | Aggregation) and self._needs_table_mode(goal):
                goal = replace(goal, body=self._rewrite_body(step.inner_plans[0], prefix, rule))
            elif isinstance(goal, Scan) and not self.backward.get_materialized(goal.predicate):
                goal = self._rewrite_call(goal, goal.find_bound_positions(step.bound), prefix, rule)
            rewritten.append(goal)
        return tuple(rewritten)

    def _needs_table_mode(self, goal: Goal) -> bool:
        if not self._adorns_table_modes:
            return False
        callees = (atom.predicate for atom, _ in iter_scans((goal,)))
        strata = self.backward.compiled_program.find_required_strata(callees)
        return any(stratum.table_modes for stratum in strata)

    def _rewrite_call(
        self, atom: Scan, bound_positions: Positions, prefix: Body, rule: CompiledRule
    ) -> Scan:
        stratum = self.backward.compiled_program.get_stratum(atom.predicate)
        is_excluded = stratum and (
            stratum.key_graph or (stratum.table_modes and not self._adorns_table_modes)
        )
        if is_excluded or len(prefix) > MAX_PREFIX_LENGTH:
            return atom
        if self.use_factoring and (factored := self._factor_call(atom, bound_positions)):
            return factored
        magic, adorned = (
            _build_adorned_predicate(role, atom.predicate, bound_positions)
            for role in (MAGIC, ADORNED)
        )
        if magic not in self.rules:
            if not bound_positions or len(self.rules) > MAX_ADORNED_PREDICATES:
                return atom
            self._magic_by_adorned[adorned] = magic
            self._pending.append((atom.predicate, bound_positions))
            self.adorned_predicates[atom.predicate].append(adorned)
        bound_args = tuple(atom.args[position] for position in bound_positions)
        rules = self.rules.setdefault(magic, [])
        first_goal = prefix[0] if prefix else None
        if not (
            isinstance(first_goal, Scan)
            and (first_goal.predicate, first_goal.args) == (magic, bound_args)
        ):
            rules.append(CompiledRule(magic, bound_args, prefix, rule.clause))
        return replace(atom, predicate=adorned)

    def _factor_call(self, atom: Scan, bound_positions: Positions) -> Scan | None:
        """Return a factored replacement for `atom` (Naughton et al., 1989), or None.

        A call with constants to a right-linear recursion needs only the set of calls that it leads
        to, not the answers of each.
        """
        bound_args = tuple(atom.args[position] for position in bound_positions)
        free_positions = tuple(
            position for position in range(len(atom.args)) if position not in bound_positions
        )
        stratum = self.backward.compiled_program.get_stratum(atom.predicate)
        if not (stratum and bound_args and free_positions) or find_variable_names(bound_args):
            return None
        if not (steps := _find_right_linear_steps(stratum, bound_positions, free_positions)):
            return None
        name = f"{atom.predicate}{bound_positions}{bound_args}"
        call_predicate = (MAGIC + name, len(bound_positions))
        answer_predicate = (ADORNED + name, len(free_positions))
        if call_predicate not in self.rules:
            self.rules |= {
                call_predicate: [CompiledRule(call_predicate, bound_args, (), steps[0][0].clause)],
                answer_predicate: [],
            }
            for step, is_recursive in steps:
                prefix_goals = build_scan_with_equalities(
                    call_predicate, step.head[: len(bound_positions)]
                )
                body = self._rewrite_body(
                    self.backward.plan_rule(step, tuple(range(len(bound_positions)))),
                    prefix_goals,
                    step,
                )
                target = call_predicate if is_recursive else answer_predicate
                head = step.head[len(bound_positions) :]
                self.rules[target].append(
                    CompiledRule(target, head, prefix_goals + body, step.clause)
                )
        return build_scan(answer_predicate, [atom.args[position] for position in free_positions])


def _is_unstratified(stratum: Stratum) -> bool:
    scans = (*iter_scans(rule.body) for rule in stratum.rules)
    return any(is_negative and atom.predicate not in stratum.inputs for atom, is_negative in scans)


def _find_right_linear_steps(
    stratum: Stratum, bound_positions: Positions, free_positions: Positions
) -> list[tuple[CompiledRule, bool]]:
    """Return `(step, is_recursive)` for each rule, or [] unless `stratum` is right-linear.

    A step's head is the bound arguments, followed by those of the next call if `is_recursive`, or
    by the answer otherwise.
    """
    if stratum.table_modes:
        return []
    predicate, *other_predicates = stratum.predicates
    delta_rules = {
        candidate.rule: candidate
        for rule in stratum.rules
        for candidate in iter_delta_rules(rule, {predicate}, True)
    }
    if other_predicates or not set(free_positions) <= set(
        find_invariant_positions(list(delta_rules.values()))
    ):
        return []
    steps = []
    for rule in stratum.rules:
        inputs = build_projection(bound_positions)(rule.head)
        delta_rule = delta_rules.get(rule)
        if delta_rule is None:
            steps.append(
                (replace(rule, head=inputs + build_projection(free_positions)(rule.head)), False)
            )
            continue
        step = replace(
            rule,
            head=inputs + build_projection(bound_positions)(delta_rule.delta_atom.args),
            body=delta_rule.remaining_goals,
        )
        is_linear = delta_rule.delta_atom in rule.body and predicate not in step.callees
        if not is_linear or step.can_invent_values or not can_run(step, len(bound_positions)):
            return []
        steps.append((step, True))
    return steps


def _find_closure_base_rules(
    stratum: Stratum, bound_positions: Positions, free_positions: Positions
) -> list[CompiledRule]:
    """Return the base rules if `stratum` is their transitive closure, and [] otherwise."""
    steps = (
        _find_right_linear_steps(stratum, bound_positions, free_positions)
        if len(bound_positions) == len(free_positions)
        else []
    )
    if not all(isinstance(goal, Scan) for step, _ in steps for goal in step.body):
        return []
    base_shapes, recursive_shapes = (
        {_canonicalize_rule(step) for step, is_recursive in steps if is_recursive is expected}
        for expected in (False, True)
    )
    rules = zip(stratum.rules, steps, strict=False)
    if base_shapes != recursive_shapes:
        return []
    return [rule for rule, (_, is_recursive) in rules if not is_recursive]


def _canonicalize_rule(rule: CompiledRule) -> tuple:
    """Return a key for a rule of atoms only, with variables numbered by first occurrence."""
    atoms = [(None, rule.head), *((atom.predicate, atom.args) for atom, _ in iter_scans(rule.body))]
    canonical_names: dict[str, str] = {}

    def rename_argument(arg: int | str) -> int | str:
        if isinstance(arg, str):
            return canonical_names.setdefault(arg, str(len(canonical_names)))
        return arg

    return tuple((predicate, *map(rename_argument, args)) for predicate, args in atoms)


def _build_adorned_predicate(
    role: str, predicate: Predicate, bound_positions: Positions
) -> Predicate:
    name, arity = predicate
    new_arity = len(bound_positions) if role == MAGIC else arity
    return f"{role}{name}/{arity}{bound_positions}", new_arity
