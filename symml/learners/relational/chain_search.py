"""Search for recursive theories of chain clauses, such as `p(X, Z) :- q(X, Y), p(Y, Z)`.

Every short chain is tried against the atoms that the theory so far derives. Unlike the beam search
against the positives, this needs no two examples to be one step apart.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice, product
from typing import NamedTuple

import numpy as np

from symml.learners.relational.binding_table import NEGATION_COST
from symml.learners.relational.clause_builder import rename_variables_by_type
from symml.learners.relational.fixpoint import CostedClause, FixpointEvaluator, is_recursive
from symml.learners.relational.relation import NULL_ID, BackgroundRelation
from symml.logic.clauses import Atom, Clause, Not
from symml.logic.terms import Term, Var

MAX_CHAIN_LENGTH, MAX_CHAINS = 3, 250  # the shortest chains are tried first
MAX_CONDITIONS, MAX_CONDITION_VALUES = 200, 8  # on one chain; of one attribute
CONSTANT_COST = 0.5
MIN_FURTHER_COST = 5  # the literals of a base clause and of one more recursive clause
MAX_ROUNDS, MIN_GAIN_FRACTION = 10, 0.02  # a round adds a clause, which must reduce the loss
# Per round, the best clauses by their first step: to evaluate by fixpoint, and to add conditions.
SHORTLIST_SIZE, SPECIALIZED_COUNT = 4, 2
# While a theory grows, the loss of a covered negative and of a literal, in missed positives.
NEGATIVE_WEIGHT, LITERAL_WEIGHT = 4, 0.2

type Theory = list[CostedClause]


class Link(NamedTuple):
    """A step along `relation`, from argument `start` to its other argument, if it has one."""

    relation: BackgroundRelation
    start: int = 0

    def build_atom(self, source: Var, destination: Var) -> Atom:
        args = (destination, source) if self.start else (source, destination)
        return self.relation.build_atom(args[: len(self.relation.arguments)])


class Chain(NamedTuple):
    """A clause, and the type mask of each of its variables."""

    rule: CostedClause
    type_masks: dict[Var, int]


class ChainSearch:
    """Builds a theory for a target of one or two arguments, adding one chain at a time."""

    def __init__(self, evaluator: FixpointEvaluator) -> None:
        self.evaluator, self.background = evaluator, evaluator.background
        self.examples, self.target = evaluator.scorer.examples, self.background.target_relation

    def find_theory(self, max_length: float) -> Theory:
        """Return a recursive theory, or []. It stops growing at the description `max_length`."""
        evaluator = self.evaluator
        if len(self.target.arguments) > 2 or not (theory := self._find_base_clauses()):
            return []
        chains = list(islice(self._iter_chains(MAX_CHAIN_LENGTH), MAX_CHAINS))
        for _ in range(MAX_ROUNDS):
            rules = self._select_promising_rules(theory, chains)
            if not any(map(is_recursive, theory)):
                rules = list(filter(is_recursive, rules))
            best = min(
                [theory, *(self._extend_theory(theory, rule) for rule in rules)],
                key=self._compute_loss,
            )
            if self._compute_loss(best) >= (1 - MIN_GAIN_FRACTION) * self._compute_loss(theory):
                break
            theory = best
            recursive_cost = sum(rule.cost for rule in theory if is_recursive(rule))
            if evaluator.scorer.literal_cost * (recursive_cost + MIN_FURTHER_COST) >= max_length:
                break
        if not any(map(is_recursive, theory)):
            return []
        theory = evaluator.prune_theory(theory, evaluator.compute_description_length)
        right_recursive = list(dict.fromkeys(map(_move_recursive_call_last, theory)))
        theory = min(right_recursive, theory, key=evaluator.compute_description_length)
        return [
            CostedClause(rename_variables_by_type(clause, self.background), cost)
            for clause, cost in theory
        ]

    def _find_base_clauses(self) -> Theory:
        """Return the one-literal clauses that cover few negatives."""
        chains = [chain for chain in self._iter_chains(1) if not is_recursive(chain.rule)]
        rules = [chain.rule for chain in chains]
        positives, negatives = self._count_new_examples([], rules)
        precise_indices = np.flatnonzero(positives > NEGATIVE_WEIGHT * negatives)
        return [rules[index] for index in precise_indices]

    def _select_promising_rules(self, theory: Theory, chains: Sequence[Chain]) -> Theory:
        """Return the chains, or their specializations, that gain most in one step from `theory`."""
        if not self.evaluator.compute_error_weight(theory):
            return []
        rules = [chain.rule for chain in chains]
        positives, negatives = self._count_new_examples(theory, rules)
        costs = np.array([rule.cost for rule in rules])
        shortlist = _select_best((positives - negatives) / costs, SHORTLIST_SIZE)
        promise = positives**2 / np.maximum(positives + negatives, 1) / costs**2
        specializations = [
            specialization
            for index in _select_best(promise, SPECIALIZED_COUNT)
            for specialization in islice(self._iter_specializations(chains[index]), MAX_CONDITIONS)
        ]
        positives, negatives = self._count_new_examples(theory, specializations)
        best_specializations = _select_best(positives - NEGATIVE_WEIGHT * negatives, SHORTLIST_SIZE)
        return [rules[k] for k in shortlist] + [specializations[k] for k in best_specializations]

    def _extend_theory(self, theory: Theory, rule: CostedClause) -> Theory:
        """Add `rule`, and remove each clause without which the loss is then lower."""
        extended = [*theory, rule]
        for old_rule in theory:
            is_covered = self.evaluator.get_coverage(extended)
            if is_covered is None or not (is_covered & self.examples.is_negative).any():
                break
            others = [other for other in extended if other is not old_rule]
            extended = min(extended, others, key=self._compute_loss)
        return extended

    def _compute_loss(self, theory: Theory) -> float:
        """Return weighted errors plus a fraction of the length."""
        if (is_covered := self.evaluator.get_coverage(theory)) is None:
            return np.inf
        missed_count = (self.examples.is_positive & ~is_covered).sum()
        wrong_count = (self.examples.is_negative & is_covered).sum()
        length = sum(rule.cost for rule in theory)
        return missed_count + NEGATIVE_WEIGHT * wrong_count + LITERAL_WEIGHT * length

    def _count_new_examples(self, theory: Theory, rules: Theory) -> tuple[np.ndarray, np.ndarray]:
        """Return the positives and the negatives that each of `rules` adds to those of `theory`."""
        is_new = self.evaluator.find_new_examples(theory, rules)
        classes = self.examples.is_positive, self.examples.is_negative
        positives, negatives = ((is_new & is_in_class).sum(axis=1) for is_in_class in classes)
        return positives, negatives

    def _iter_chains(self, max_length: int) -> Iterator[Chain]:
        """Yield the well-typed chains, shortest first. Those of several links call the target."""
        arity, call = len(self.target.arguments), Link(self.target)
        links, last_links = self._list_links(2), self._list_links(arity)
        shapes: list[list[list[Link]]] = [[last_links], [links, [call]]]
        if arity == 2:
            shapes.insert(1, [[Link(self.target, 1)]])
            shapes += [[[call], links], [links, [call], links]]
        shapes.append([links, links, [call]])
        for shape in shapes:
            if len(shape) <= max_length:
                yield from filter(None, map(self._build_chain, product(*shape)))

    def _list_links(self, arity: int) -> list[Link]:
        return [
            Link(relation, start)
            for relation in self.background.relations
            for start in range(arity)
            if len(relation.arguments) == arity and (start,) in relation.modes
        ]

    def _build_chain(self, links: Sequence[Link]) -> Chain | None:
        """Return the clause that follows `links`, or None if adjacent types differ."""
        variables = [Var(f"V{index}") for index in range(len(links) + 1)]
        head = Link(self.target).build_atom(variables[0], variables[-1])
        body = tuple(map(Link.build_atom, links, variables, variables[1:], strict=False))
        type_masks: dict[Var, int] = {}
        relations = (self.target, *(link.relation for link in links))
        for atom, relation in zip((head, *body), relations, strict=True):
            for variable, argument in zip(atom.args, relation.arguments, strict=True):
                assert isinstance(variable, Var)
                type_masks[variable] = type_masks.get(variable, -1) & argument.type_mask
        rule = CostedClause(Clause(head, body), 1 + len(body))
        return Chain(rule, type_masks) if all(type_masks.values()) else None

    def _iter_specializations(self, chain: Chain) -> Iterator[CostedClause]:
        """Yield `chain` with one more condition on one variable, or with its negation."""
        clause, cost = chain.rule
        for relation in self.background.relations:
            for (variable, type_mask), constants in product(
                chain.type_masks.items(), self._list_constant_arguments(relation)
            ):
                if type_mask & relation.arguments[0].type_mask:
                    atom = relation.build_atom((variable, *constants))
                    atom_cost = cost + 1 + CONSTANT_COST * len(constants)
                    for goal, extra_cost in ((atom, 0), (Not((atom,)), NEGATION_COST)):
                        body = (*clause.body, goal)
                        yield CostedClause(Clause(clause.head, body), atom_cost + extra_cost)

    def _list_constant_arguments(self, relation: BackgroundRelation) -> list[tuple[Term, ...]]:
        """Return the arguments, after the first, with which `relation` is a condition."""
        match relation.arguments:
            case [_]:
                return [()]
            case [_, value] if (
                value.allows_constants and value.distinct_count <= MAX_CONDITION_VALUES
            ):
                term_ids = np.setdiff1d(relation.columns[1], [NULL_ID]).tolist()
                return [(self.background.terms[term_id],) for term_id in term_ids]
        return []


def _move_recursive_call_last(rule: CostedClause) -> CostedClause:
    """Turn `p(X, Y), q(Y, Z)` into `q(X, Y), p(Y, Z)`, which Prolog can run without tabling."""
    head = rule.clause.head
    match rule.clause.body:
        case (Atom() as call, Atom() as link) if call.predicate == head.predicate == (head.name, 2):
            (first, middle), last = call.args, head.args[-1]
            renaming = {middle: first, last: middle}
            moved_link = replace(link, args=tuple(renaming.get(arg, arg) for arg in link.args))
            if set(link.args) == renaming.keys():
                body = moved_link, replace(call, args=(middle, last))
                return CostedClause(Clause(head, body), rule.cost)
    return rule


def _select_best(scores: np.ndarray, count: int) -> list[int]:
    """Return the indices of up to `count` highest scores that are positive."""
    return [
        index for index in np.argsort(-scores, kind="stable")[:count].tolist() if scores[index] > 0
    ]
