"""Forward chaining: computes the strata that a query needs, and maintains them incrementally."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from symml.engine.compiler.compiled_program import CompiledProgram, Stratum
from symml.engine.compiler.ir import CompiledRule
from symml.engine.forward.best_values import BestValueFixpoint
from symml.engine.forward.incremental import IncrementalFixpoint, Replacement
from symml.engine.forward.level_fixpoint import LevelFixpoint
from symml.engine.forward.semi_naive import FiringCallback, Fixpoint
from symml.engine.forward.unfolding import unfold_rule, unfold_stratum
from symml.engine.internal_names import (
    ASSERTED,
    LIBRARY,
    format_public_indicator,
    get_role,
)
from symml.engine.limits import describe_clause
from symml.engine.ordered_calls import OrderedCall
from symml.engine.storage.relations import Relation
from symml.errors import QueryError
from symml.logic.clauses import Predicate

type Relations = Mapping[Predicate, Relation]


class ForwardEvaluator:
    """Derives and caches relations. `current_relations` holds those that are up to date.

    `_retracted` holds the predicates whose fixpoint has yet to follow a retraction.
    """

    def __init__(
        self,
        compiled_program: CompiledProgram,
        get_asserted: Callable[[Predicate], Relation],
        on_firing: FiringCallback | None = None,
    ) -> None:
        self.compiled_program = compiled_program
        self.get_asserted = get_asserted
        self.on_firing = on_firing
        self.current_relations: dict[Predicate, Relation] = {}
        self.fixpoints: dict[Predicate, Fixpoint] = {}
        self._retracted: set[Predicate] = set()

    def get_relation(self, predicate: Predicate) -> Relation:
        """Return the facts of `predicate`, which must be materialized."""
        return (
            self.current_relations[predicate]
            if predicate in self.compiled_program.clauses
            else self.get_asserted(predicate)
        )

    def is_materialized(self, predicate: Predicate) -> bool:
        return predicate in self.current_relations or predicate not in self.compiled_program.clauses

    def is_cheap_to_derive(self, predicate: Predicate) -> bool:
        """Return whether `predicate` was derived in full, and facts have only been added since."""
        has_fixpoint = predicate in self.fixpoints and predicate not in self._retracted
        return has_fixpoint or self.is_materialized(predicate)

    def derive_predicates(self, predicates: Iterable[Predicate]) -> None:
        for stratum in self._select_strata(list(predicates)):
            fixpoint = self._refresh_fixpoint(stratum)
            self.fixpoints.update(dict.fromkeys(stratum.predicates, fixpoint))
            self.current_relations.update(fixpoint.derived)
            self._retracted.difference_update(stratum.predicates)

    def _select_strata(self, predicates: Sequence[Predicate]) -> list[Stratum]:
        """Return the outdated strata that `predicates` need, unfolded, lowest first."""
        program = self.compiled_program
        strata = program.find_required_strata(predicates, self.current_relations.keys())
        if self.on_firing:
            return strata
        selected, required = [], set(predicates)
        for stratum in reversed(strata):
            if not required.isdisjoint(stratum.predicates):
                selected.append(unfold_stratum(stratum, program))
                required.update(selected[-1].inputs)
        return selected[::-1]

    def derive_dependencies(self, rules: Sequence[CompiledRule], bound_count: int = 0) -> None:
        """Derive the callees of `rules`. Raise QueryError if a rule cannot run forward."""
        for rule in rules:
            if backward_only_rule := self.compiled_program.find_backward_only_rule(
                rule, bound_count
            ):
                raise build_backward_only_error(backward_only_rule)
        self.derive_predicates(*rule.callees for rule in rules)

    def evaluate_query(
        self, rules: list[CompiledRule], extra_relations: Relations | None = None
    ) -> Relation:
        """Return the uncached result of query `rules`, which may also read `extra_relations`."""
        if len(rules) == 1 and (call := rules[0].single_call) and call.args == rules[0].head:
            self.derive_dependencies(rules)
            return self.get_relation(call.predicate)
        rules = [unfold_rule(rule, self.compiled_program) for rule in rules]
        self.derive_dependencies(rules)
        query_predicate = rules[0].predicate
        stratum = Stratum([query_predicate], rules)
        return self.evaluate_strata([stratum], extra_relations)[query_predicate]

    def evaluate_strata(
        self, strata: Iterable[Stratum], extra_relations: Relations | None = None
    ) -> Relations:
        """Evaluate temporary `strata` in order, and return their relations without caching."""
        relations = dict(extra_relations or {})
        for stratum in strata:
            self.derive_predicates(stratum.inputs)
            relations |= self._compute_fixpoint(stratum, relations).derived
        return relations

    def _refresh_fixpoint(self, stratum: Stratum) -> Fixpoint:
        """Return the cached fixpoint if it can be updated incrementally, or else a new one."""
        cached, *_ = [self.fixpoints.pop(predicate, None) for predicate in stratum.predicates]
        if (
            cached
            and (
                cached.stratum is stratum
                or _build_stratum_key(cached.stratum) == _build_stratum_key(stratum)
            )
            and all(
                cached.relations.get(predicate) is self.get_relation(predicate)
                for predicate in stratum.inputs
            )
            and self._try_update(cached)
        ):
            return cached
        return self._compute_fixpoint(stratum, {})

    def _try_update(self, fixpoint: Fixpoint) -> bool:
        if not isinstance(fixpoint, IncrementalFixpoint):
            return not fixpoint.find_changed_inputs()
        replacements = fixpoint.try_update()
        for replacement in replacements or ():
            self._replace_relation(replacement)
        return replacements is not None

    def _replace_relation(self, replacement: Replacement) -> None:
        for fixpoint in self.fixpoints.values():
            if isinstance(fixpoint, IncrementalFixpoint):
                fixpoint.replace_input(replacement)

    def _compute_fixpoint(self, stratum: Stratum, extra_relations: Relations) -> Fixpoint:
        inputs = {
            predicate: extra_relations.get(predicate) or self.get_relation(predicate)
            for predicate in stratum.inputs
        }
        fixpoint_class: type[Fixpoint] = IncrementalFixpoint
        if stratum.table_modes:
            fixpoint_class = BestValueFixpoint
        if stratum.key_graph:
            fixpoint_class = LevelFixpoint
        return fixpoint_class(
            stratum, inputs, self.compiled_program.symbols, self.on_firing
        ).compute_facts()

    def record_retraction(self, replacement: Replacement) -> None:
        """Tell the cached fixpoints that facts were retracted from an asserted relation."""
        name, arity = replacement.predicate
        affected = {(name, arity), (ASSERTED + name, arity)}
        for predicate in affected:
            self._replace_relation(replacement._replace(predicate=predicate))
        for stratum in self.compiled_program.find_required_strata(self.fixpoints):
            if not affected.isdisjoint(stratum.inputs):
                affected.update(stratum.predicates)
        self._retracted |= affected


def _build_stratum_key(stratum: Stratum) -> tuple:
    rule_keys = [(rule.clause, rule.head, rule.inlined_clauses) for rule in stratum.rules]
    return rule_keys, stratum.inputs, stratum.table_modes


def build_backward_only_error(rule: CompiledRule) -> QueryError:
    """Return the error for a rule that forward chaining cannot run."""
    library_predicates = [
        predicate
        for predicate in (rule.predicate, *rule.callees)
        if get_role(predicate[0]) == LIBRARY
    ]
    if any(isinstance(goal, OrderedCall) and goal.input_count is None for goal in rule.body):
        cause = f"{describe_clause(rule.clause)} runs in source order, so it cannot run forward"
        return QueryError(cause, rule.clause.span, "use the backward engine, or name no engine")
    description = (
        f"the library's {format_public_indicator(library_predicates[0])}"
        if library_predicates
        else describe_clause(rule.clause)
    )
    return QueryError(
        f"{description} needs some variables to be bound by its caller, so it cannot run forward",
        None if rule.predicate in library_predicates else rule.clause.span,
        "use the backward engine, or name no engine",
    )
