"""Rewriting a classifier to ordinary stratified clauses, of size linear in its rules.

For a classifier `play`, with `internal_names` roles in lower case:

rule_matches(C, This, N) :- the first rule's conditions inside context C, N = 0.
...
first_match(C, This, N) :- observed(C, This), N = min { M : rule_matches(C, This, M) }.
play(This, Class) :- first_match(_, This, N), rule_labels(N, Class).
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

from symml.engine.compiler.attribute_lowering import AttributeSource, find_category_names
from symml.engine.compiler.observation_rewrite import (
    CONTEXT_VARIABLE,
    SUBJECT_VARIABLE,
    ObservationRewriter,
    replace_this,
)
from symml.engine.internal_names import (
    EMPTY_RELATION,
    FIRST_MATCH,
    OBSERVED,
    RULE_LABELS,
    RULE_MATCHES,
)
from symml.logic.classifiers import ClassifierBlock, Condition, Test
from symml.logic.clauses import Aggregate, Atom, Clause, Compare, Literal, Or
from symml.logic.conditionals import GoalContext
from symml.logic.control import expand_body, has_control
from symml.logic.missing import MissingGuards
from symml.logic.scorecards import ScorecardBlock
from symml.logic.terms import Var
from symml.logic.unification import map_atoms

RULE_INDEX = Var("#rule_index")
LABEL = Var("#class")
MAX_SHARED_PREFIX = 20
"""The maximum number of leading tests that rules share, which bounds the nesting of bodies."""


class ClassifierRewriter:
    """Generates the clauses of one classifier block."""

    def __init__(
        self,
        block: ClassifierBlock,
        observation_rewriter: ObservationRewriter,
        blocks_by_name: Mapping[str, ClassifierBlock],
        guards: MissingGuards,
    ) -> None:
        self.guards = guards
        self.block = block
        self.observation_rewriter = observation_rewriter
        self.blocks_by_name = blocks_by_name
        self.category_names = find_category_names(block)

    @cached_property
    def goals(self) -> list[Literal]:
        """The conditions of all rules, excluding attribute tests."""
        conditions = (*rule.body for rule in self.block.rules)
        return [condition for condition in conditions if not isinstance(condition, Test)]

    def iter_clauses(self) -> Iterator[Clause]:
        name, span = self.block.name, self.block.span
        observed = Atom(OBSERVED, (CONTEXT_VARIABLE, SUBJECT_VARIABLE))
        head = Atom(RULE_MATCHES + name, (CONTEXT_VARIABLE, SUBJECT_VARIABLE, RULE_INDEX))
        test_only_indices = []
        for rule_index, rule in enumerate(self.block.rules):
            if all(isinstance(condition, Test) for condition in rule.body):
                test_only_indices.append(rule_index)
            else:
                body = *self.lower_conditions(rule.body), Compare("=", RULE_INDEX, rule_index)
                yield Clause(
                    head, self.observation_rewriter.bind_context(body, observed), rule.span
                )
        for body in self.iter_shared_bodies(test_only_indices, 0):
            yield Clause(head, self.observation_rewriter.bind_context(body, observed), span)
        match_atom = Atom(RULE_MATCHES + name, (CONTEXT_VARIABLE, SUBJECT_VARIABLE, LABEL))
        min_index = Aggregate(RULE_INDEX, "min", (LABEL,), (match_atom,))
        first_match_atom = Atom(
            FIRST_MATCH + name, (CONTEXT_VARIABLE, SUBJECT_VARIABLE, RULE_INDEX)
        )
        yield Clause(first_match_atom, (observed, min_index), span)
        yield Clause(
            Atom(name, (SUBJECT_VARIABLE, LABEL)),
            (first_match_atom, Atom(RULE_LABELS + name, (RULE_INDEX, LABEL))),
            span,
        )

    def iter_shared_bodies(
        self, rule_indices: Sequence[int], depth: int
    ) -> Iterator[tuple[Literal, ...]]:
        """Yield bodies that bind `RULE_INDEX`, for rules whose first `depth` tests are equal.

        Rules that also agree on the next test share it, so a tree's rules run as the tree would.
        """
        groups = defaultdict(list)
        for rule_index in rule_indices:
            body = self.block.rules[rule_index].body
            can_share_test = depth < min(len(body), MAX_SHARED_PREFIX)
            groups[body[depth] if can_share_test else rule_index].append(rule_index)
        for first_index, *other_indices in groups.values():
            body = self.block.rules[first_index].body
            if other_indices:
                disjunction = Or(
                    tuple(self.iter_shared_bodies([first_index, *other_indices], depth + 1))
                )
                suffix = (disjunction,) if disjunction.branches[1:] else disjunction.branches[0]
                yield *self.lower_conditions(body[depth : depth + 1], depth), *suffix
            else:
                yield (
                    *self.lower_conditions(body[depth:], depth),
                    Compare("=", RULE_INDEX, first_index),
                )

    def lower_conditions(self, body: Sequence[Condition], start: int = 0) -> tuple[Literal, ...]:
        """Lower the conditions `body` to literals on `CONTEXT_VARIABLE` and `SUBJECT_VARIABLE`."""
        literals: list[Literal] = []
        goals = tuple(condition for condition in body if not isinstance(condition, Test))
        guarded = self.guards.guard_body(self._expand_goals(goals)) if goals else ()
        if guarded != goals or has_control(goals):
            body = [*(condition for condition in body if isinstance(condition, Test)), *guarded]
        for condition_index, condition in enumerate(body, start):
            if isinstance(condition, Test):
                literals += self.lower_test(condition, Var(f"#value{condition_index}"))
            else:
                literals += self.observation_rewriter.rewrite_body(
                    [replace_this(condition)], CONTEXT_VARIABLE
                )
        return tuple(literals)

    def _expand_goals(self, goals: Sequence[Literal]) -> tuple[Literal, ...]:
        return expand_body(goals, GoalContext(), self.guards.is_built_in)

    def build_lookup(self, attribute: str, variable: Var) -> tuple[Literal, ...]:
        """Return literals that bind `variable` to each value of the observation's `attribute`."""
        return map_atoms(self._build_source(attribute).build_lookup(variable), self._rewrite_lookup)

    def lower_test(self, test: Test, variable: Var) -> tuple[Literal, ...]:
        source = self._build_source(test.attribute)
        return map_atoms(source.lower_test(test, variable, lambda _: True), self._rewrite_lookup)

    def _build_source(self, attribute: str) -> AttributeSource:
        is_classifier = attribute in self.blocks_by_name
        return AttributeSource(
            name=attribute,
            subject=SUBJECT_VARIABLE,
            has_proposition=not is_classifier
            and (attribute, 0) in self.observation_rewriter.global_predicates,
            is_nullable=not is_classifier and (attribute, 2) in self.guards.nullable,
            is_category=attribute in self.category_names,
        )

    def _rewrite_lookup(self, atom: Atom) -> Literal:
        """Scope an attribute's `atom` to `CONTEXT_VARIABLE`. It never resolves to the library."""
        if isinstance(self.blocks_by_name.get(atom.name), ScorecardBlock):
            return Atom(FIRST_MATCH + atom.name, (CONTEXT_VARIABLE, *atom.args))
        if atom.name in self.blocks_by_name:
            value = atom.args[1]
            rule_index = Var(f"#{atom.name}{value!r}")
            first_match_atom = Atom(
                FIRST_MATCH + atom.name, (CONTEXT_VARIABLE, SUBJECT_VARIABLE, rule_index)
            )
            return Or(((first_match_atom, Atom(RULE_LABELS + atom.name, (rule_index, value))),))
        if (
            atom.predicate in self.observation_rewriter.local_predicates
            or atom.predicate in self.observation_rewriter.global_predicates
        ):
            return self.observation_rewriter.rewrite_atom(atom, CONTEXT_VARIABLE)
        return Atom(EMPTY_RELATION, atom.args[1:])
