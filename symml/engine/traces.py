"""A record of forward chaining: which rules fired in each round, and what they derived."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from symml.engine.answers import Answers
from symml.engine.compiler.compiled_program import is_asserted_clause
from symml.engine.compiler.ir import CompiledRule
from symml.engine.forward.evaluator import ForwardEvaluator
from symml.engine.internal_names import (
    CONTEXTUAL,
    FIRST_MATCH,
    KEY_DOMAIN,
    KEY_EDGES,
    RULE_MATCHES,
    RULE_POINTS,
    get_role,
)
from symml.engine.provenance.explanation import format_location
from symml.engine.provenance.source_mapping import to_source_atom, to_source_body
from symml.engine.query_executor import QueryExecutor
from symml.errors import QueryError, Span
from symml.logic.clauses import Atom, Clause, Literal
from symml.logic.printer import show
from symml.logic.scorecards import ScorecardBlock
lazy from symml.review.notebook import html

MAX_EXAMPLE_FACTS = 5
MAX_DISPLAYED_FIRINGS = 60
TRAILING_FIRING_COUNT = 5
"""How many of the displayed firings come from the end of a truncated trace."""


@dataclass(frozen=True, slots=True)
class Firing:
    """One application of a rule in one round of forward chaining.

    Attributes
    ----------
    round : int
        Round number, from 1.
    rule : str
        The text of the rule.
    count : int
        Number of new facts derived.
    facts : tuple of str
        The text of the first few of them.
    span : Span or None
        Source location of the rule.
    """

    round: int
    rule: str
    count: int
    facts: tuple[str, ...]
    span: Span | None = None

    def __str__(self) -> str:
        examples = list(self.facts)
        if self.count > len(self.facts):
            examples.append(f"and {self.count - len(self.facts):,} more")
        location = f"  [{format_location(self.span)}]" if self.span else ""
        return f"round {self.round}: {self.rule}{location}\n    {', '.join(examples)}"


@dataclass(frozen=True, slots=True, repr=False)
class Trace:
    """The iterable result of `KnowledgeBase.trace`.

    Attributes
    ----------
    firings : sequence of Firing
        The firings in order. Round numbers continue from one stratum to the next.

    Examples
    --------
    >>> from symml import KnowledgeBase
    >>> [firing.facts for firing in KnowledgeBase.parse("p(a). q(X) :- p(X).").trace()]
    [('q(a)',)]
    """

    firings: Sequence[Firing]

    def __iter__(self) -> Iterator[Firing]:
        return iter(self.firings)

    def __len__(self) -> int:
        return len(self.firings)

    def __repr__(self) -> str:
        if len(self) <= MAX_DISPLAYED_FIRINGS:
            return "\n".join(map(str, self.firings)) or "no rule fired"
        lines = [
            *self.firings[: MAX_DISPLAYED_FIRINGS - TRAILING_FIRING_COUNT],
            f"… {len(self) - MAX_DISPLAYED_FIRINGS:,} more firings",
            *self.firings[-TRAILING_FIRING_COUNT:],
        ]
        return "\n".join(map(str, lines))

    def _repr_html_(self) -> str:
        return html(self)

    def to_dict(self) -> dict[str, Any]:
        """Return the trace in JSON-serializable form.

        Returns
        -------
        dict
            The key "firings" holds the round, rule, count and facts of each firing.
        """
        firings = [
            {
                "round": firing.round,
                "rule": firing.rule,
                "count": firing.count,
                "facts": firing.facts,
            }
            for firing in self
        ]
        return {"firings": firings}


class Tracer:
    """Records a trace on a new evaluator, so that cached relations hide no firing."""

    def __init__(self, executor: QueryExecutor) -> None:
        self.executor = executor
        self.firings: list[Firing] = []
        self._last_round: tuple[object, int] | None = None
        self._rule_texts: dict[CompiledRule, str] = {}

    def trace_goal(self, goal: Sequence[Literal] | None) -> Trace:
        """Trace the rules that `goal` needs or, if it is None, all that can run forward."""
        executor = self.executor
        compiled_program = self.executor.compiled_program
        forward = ForwardEvaluator(
            compiled_program, executor.store.get_relation, self._record_firing
        )
        if goal is None and executor.store.uncertain:
            raise QueryError("uncertain rules have no trace", fix="name a goal that is certain")
        if goal is None:
            heads = [
                predicate
                for predicate in compiled_program.clauses
                if get_role(predicate[0]) in ("", CONTEXTUAL)
            ]
            forward.derive_predicates(
                predicate
                for predicate in heads
                if (stratum := compiled_program.get_stratum(predicate))
                and not stratum.backward_only_rule
            )
        else:
            forward.derive_dependencies(executor.compile_query((), executor.prepare_goal(goal)))
        return Trace(self.firings)

    def _record_firing(self, round_number: int, rule: CompiledRule, columns: np.ndarray) -> None:
        role = get_role(rule.predicate[0])
        if role in (FIRST_MATCH, KEY_DOMAIN, KEY_EDGES) or is_asserted_clause(rule.clause):
            return
        stratum_round = self.executor.compiled_program.get_stratum(rule.predicate), round_number
        display_round = self.firings[-1].round if self.firings else 0
        if stratum_round != self._last_round:
            display_round += 1
        self._last_round = stratum_round
        if role in (RULE_MATCHES, RULE_POINTS):
            self.firings += self._iter_classifier_firings(
                display_round, rule.predicate[0].removeprefix(role), columns
            )
            return
        name, arity = rule.predicate
        rows = Answers(("",) * arity, columns, self.executor.symbols).to_terms(MAX_EXAMPLE_FACTS)
        facts = tuple(show(to_source_atom(Atom(name, row))) for row in rows)
        if rule not in self._rule_texts:
            self._rule_texts[rule] = self._format_rule(rule)
        firing = Firing(
            display_round, self._rule_texts[rule], columns.shape[1], facts, rule.clause.span
        )
        self.firings.append(firing)

    def _iter_classifier_firings(
        self, display_round: int, classifier: str, columns: np.ndarray
    ) -> Iterator[Firing]:
        """Yield a firing for each of a classifier's rules that holds for some observations."""
        symbols = self.executor.symbols
        rules = self.executor.compiled_program.classifier_rewriters[classifier].block.rules
        names, rule_index_ids = columns[1:3]
        for rule_index_id in sorted(np.unique(rule_index_ids).tolist(), key=symbols.build_sort_key):
            rule = rules[symbols.values[rule_index_id]]
            matching_names = names[rule_index_ids == rule_index_id].tolist()
            facts = tuple(
                f"holds for {show(symbols.decode_term(name))}"
                for name in matching_names[:MAX_EXAMPLE_FACTS]
            )
            yield Firing(display_round, show(rule), len(matching_names), facts, rule.span)

    def _format_rule(self, rule: CompiledRule) -> str:
        head = rule.clause.head
        rewriter = self.executor.compiled_program.classifier_rewriters.get(head.name)
        if rewriter and len(head.args) == 2:
            if isinstance(block := rewriter.block, ScorecardBlock):
                return f"scorecard {head.name}: {block.outcome}"
            return f"classifier {head.name}: the first rule that holds decides."
        return show(Clause(to_source_atom(head), to_source_body(rule.clause.body)))
