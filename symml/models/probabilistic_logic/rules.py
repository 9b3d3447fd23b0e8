"""The uncertain part of a program as normal rules, and the relaxation that instantiates them.

The *relaxation* is a certain program for the engine. In it `'possible p'(X)` holds if `p(X)` may
hold in some world: every head of a probabilistic clause is chosen, and every negation of an
uncertain goal succeeds. The name `p` itself keeps only its certain facts and rules.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import dataclass
from itertools import product

from symml.errors import LanguageError, LimitError, Span
from symml.logic.clauses import Aggregate, Atom, Clause, Literal, Not, Or, Predicate
from symml.logic.dependency_graph import iter_calls
from symml.logic.probabilistic_clauses import ProbabilisticClause
from symml.logic.safety import compute_scope, iter_variable_occurrences
from symml.logic.syntax.term_printer import format_indicator
from symml.logic.terms import Struct, Term, Var, iter_variables
from symml.logic.unification import map_atoms, substitute

POSSIBLE = "possible "
AUXILIARY = "\0goal "
MAX_BRANCH_COUNT = 10_000

type Body = tuple[Literal, ...]
type RulesByKey = dict[tuple[Term, ...], list[Rule]]


@dataclass(slots=True, eq=False)
class Rule:
    """`head :- positive, not negative, certain.` The atoms of the first two are uncertain.

    If the rule is head number `outcome` of a probabilistic `clause`, it also needs that choice.
    """

    head: Atom
    positive: tuple[Atom, ...] = ()
    negative: tuple[Atom, ...] = ()
    certain: Body = ()
    relaxed_body: Body = ()  # `certain` and the possibility of `positive`, in source order
    span: Span | None = None
    clause: ProbabilisticClause | None = None
    outcome: int = 0

    def relax(self) -> Clause:
        """Return the rule's clause in the relaxation."""
        head = _to_possible_atom(self.head)
        if Var in map(type, head.args):
            head = _mark_unused(head, set(iter_variable_occurrences(*self.relaxed_body)))
        return Clause(head, self.relaxed_body, self.span)


class RuleIndex:
    """The rules of the `uncertain` predicates, by head.

    An *auxiliary* predicate stands for a compound goal, whose body and arguments are in `goals`.
    """

    def __init__(self, uncertain: Set[Predicate]) -> None:
        self.uncertain = uncertain
        # By predicate, then by the positions of the head's constants, then by those constants.
        self._rules: defaultdict[Predicate, dict[tuple[int, ...], RulesByKey]] = defaultdict(dict)
        self.goals: dict[str, tuple[Sequence[Var], Body]] = {}

    def find_rules(self, atom: Atom) -> list[Rule]:
        """Return the rules whose head may match the ground `atom`."""
        return [
            *rules.get(tuple([atom.args[k] for k in positions]), ())
            for positions, rules in self._rules[atom.predicate].items()
        ]

    def is_uncertain(self, *literals: Literal) -> bool:
        return any(atom.predicate in self.uncertain for atom, _ in iter_calls(literals))

    def add_clause(self, clause: Clause | ProbabilisticClause) -> list[Rule]:
        if isinstance(clause, Clause):
            return self._add_rules(clause.head, clause.body, clause.span)
        rules = []
        for outcome, head in enumerate(clause.heads):
            for rule in self._add_rules(head, clause.body, clause.span):
                rule.clause, rule.outcome = clause, outcome
                rules.append(rule)
        return rules

    def add_certain_part(self, predicate: Predicate) -> Rule:
        """Add the rule that includes the certain facts and rules of `predicate`."""
        atom = Atom(predicate[0], tuple(Var(f"X{k}") for k in range(predicate[1])))
        return self._index_rule(Rule(atom, certain=(atom,), relaxed_body=(atom,)))

    def add_goal(self, body: Body, variables: Sequence[Var]) -> tuple[Atom, list[Rule]]:
        """Define an auxiliary predicate that holds for the `variables` that satisfy `body`."""
        head = Atom(f"{AUXILIARY}{len(self.goals)}", tuple(variables))
        self.goals[head.name] = variables, body
        return head, self._add_rules(head, body, None)

    def expand_atom(self, atom: Atom) -> Body:
        """Return the goal that the ground `atom` stands for, which is itself unless auxiliary."""
        if atom.name not in self.goals:
            return (atom,)
        variables, body = self.goals[atom.name]
        return substitute(body, dict(zip(variables, atom.args, strict=True)), once=True)

    def relax_goal(self, body: Body) -> Body:
        return map_atoms(
            body, lambda atom: _to_possible_atom(atom) if self.is_uncertain(atom) else atom
        )

    def _add_rules(self, head: Atom, body: Body, span: Span | None) -> list[Rule]:
        if not body:
            return [self._index_rule(Rule(head, span=span))]
        scope = compute_scope(head, *body)
        return [
            self._index_rule(self._build_rule(head, branch, scope, span))
            for branch in self._iter_branches(body, span)
        ]

    def _index_rule(self, rule: Rule) -> Rule:
        args = rule.head.args
        positions = tuple([k for k, arg in enumerate(args) if _is_ground(arg)])
        rules = self._rules[rule.head.predicate].setdefault(positions, {})
        rules.setdefault(tuple([args[k] for k in positions]), []).append(rule)
        return rule

    def _iter_branches(self, body: Body, span: Span | None) -> Iterator[Body]:
        """Yield the conjunctions of `body`, with its uncertain disjunctions multiplied out."""
        alternatives: list[Iterable[Body]] = [
            [*self._iter_branches(branch, span) for branch in literal.branches]
            if type(literal) is Or and self.is_uncertain(literal)
            else [(literal,)]
            for literal in body
        ]
        for index, parts in enumerate(product(*alternatives)):
            if index == MAX_BRANCH_COUNT:
                cause = f"the disjunctions of this rule have over {MAX_BRANCH_COUNT:,} combinations"
                raise LimitError(cause, span, "give each disjunction a predicate of its own")
            yield tuple(*part for part in parts)

    def _build_rule(self, head: Atom, branch: Body, scope: Set[Var], span: Span | None) -> Rule:
        positive, negative, certain, relaxed = [], [], [], []
        for literal in branch:
            if not self.is_uncertain(literal):
                certain.append(literal)
                relaxed.append(
                    _mark_unused(literal, scope) if isinstance(literal, Not) else literal
                )
            elif isinstance(literal, Atom):
                positive.append(literal)
                relaxed.append(_to_possible_atom(literal))
            elif isinstance(literal, Not):
                negative.append(self._name_negated_goal(literal.body, scope))
            else:
                raise self._build_construct_error(literal, span)
        return Rule(head, tuple(positive), tuple(negative), tuple(certain), tuple(relaxed), span)

    def _name_negated_goal(self, body: Body, scope: Set[Var]) -> Atom:
        variables = dict.fromkeys(iter_variable_occurrences(*body))
        if len(body) == 1 and isinstance(body[0], Atom) and variables.keys() <= scope:
            return body[0]
        return self.add_goal(body, [variable for variable in variables if variable in scope])[0]

    def _build_construct_error(self, literal: Literal, span: Span | None) -> LanguageError:
        atom = next(atom for atom, _ in iter_calls([literal]) if self.is_uncertain(atom))
        construct = literal.function if isinstance(literal, Aggregate) else "if-then-else"
        cause = (
            f"{construct} over the uncertain {format_indicator(atom.predicate)} is not supported"
        )
        return LanguageError(cause, literal.span or span, "write it with rules and `not`")


def _mark_unused[T: Literal](literal: T, used: Set[Var]) -> T:
    """Start each variable that is not in `used` with `_`, as the checks require of a lone one."""
    unused = set(iter_variable_occurrences(literal)) - used
    return substitute(
        literal, {variable: Var(f"_{variable.name}") for variable in unused}, once=True
    )


def _is_ground(term: Term) -> bool:
    return type(term) is not Var and (type(term) is not Struct or not any(iter_variables(term)))


def has_variable(atom: Atom) -> bool:
    types = set(map(type, atom.args))
    return Var in types or (Struct in types and bool(compute_scope(atom)))


def _to_possible_atom(atom: Atom) -> Atom:
    return Atom(POSSIBLE + atom.name, atom.args, atom.span)
