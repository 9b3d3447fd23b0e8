"""A ground program: numbered atoms, their rules, and the independent choices that rules need."""

from dataclasses import dataclass, field
from typing import NamedTuple

from symml.logic.clauses import Atom
from symml.logic.probabilistic_clauses import ProbabilisticClause
from symml.logic.terms import Term, Var
from symml.models.probabilistic_logic.rules import Rule

NO_CHOICE = -1

type Bindings = dict[Var, Term]


class Choice(NamedTuple):
    """One ground instance of `clause`. Outcome k chooses head k; a further one chooses none."""

    clause: ProbabilisticClause
    probabilities: list[float]
    bindings: Bindings


class GroundRule(NamedTuple):
    """Holds if all of `positive` and none of `negative` do, and `choice` has `outcome`."""

    positive: tuple[int, ...]
    negative: tuple[int, ...]
    choice: int
    outcome: int
    source: Rule
    bindings: Bindings


@dataclass
class GroundProgram:
    """`rules[k]` derives `atoms[k]`."""

    atoms: list[Atom] = field(default_factory=list)
    rules: list[list[GroundRule]] = field(default_factory=list)
    choices: list[Choice] = field(default_factory=list)

    def list_dependencies(self, atom: int) -> list[int]:
        return [*(*rule.positive, *rule.negative) for rule in self.rules[atom]]

    def add_atom(self, atom: Atom, rules: list[GroundRule]) -> int:
        self.atoms.append(atom)
        self.rules.append(rules)
        return len(self.atoms) - 1
