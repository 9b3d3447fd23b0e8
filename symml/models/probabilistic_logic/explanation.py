"""The likeliest proofs of a goal as an `Explanation`."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from symml.engine.provenance.explanation import DEFAULT_TREE_WIDTH, Explanation
from symml.engine.provenance.proof_nodes import FACT, FAILED, RULE, TEST, ProofNode
from symml.logic.clauses import Atom, Literal, Not
from symml.logic.program import Template
from symml.logic.unification import substitute
from symml.models.probabilistic_logic.ground_program import NO_CHOICE, GroundProgram
from symml.models.probabilistic_logic.proofs import Proof
from symml.models.probabilistic_logic.rules import Body, RuleIndex


class RankedProofs(Explanation):
    """The root's premises are alternative proofs, with the prior `probabilities`, best first.

    `probability` is that of the goal given the evidence, or None if it is too costly to compute.
    """

    def __init__(
        self,
        goal: Body,
        probability: float | None,
        proofs: Sequence[tuple[float, ProofNode]],
        templates: Sequence[Template],
        has_evidence: bool,
    ) -> None:
        self.probability, self.probabilities = probability, [pair[0] for pair in proofs]
        self._proofs = [Explanation(node, templates) for _, node in proofs]
        prior, condition = (
            ("prior probability", " given the evidence") if has_evidence else ("probability", "")
        )
        premises = [
            ProofNode(f"proof {k} has {prior} {proof_probability:.4g}", TEST, because=[node])
            for k, (proof_probability, node) in enumerate(proofs, 1)
        ]
        note = "" if probability is None else f"probability {probability:.4g}{condition}"
        root = ProofNode(goal, TEST if proofs else FAILED, bool(proofs), premises, note=note)
        super().__init__(root, templates)

    def sentences(self, width: int | None = DEFAULT_TREE_WIDTH) -> list[str]:
        lines = [f"{self.root.text} has {self.root.note or 'an unknown probability'}."]
        for heading, proof in zip(self.root.because, self._proofs, strict=True):
            lines += [
                f"{heading.text.capitalize()}:",
                *(f"  {line}" for line in proof.sentences(width)),
            ]
        return lines

    def to_dict(self) -> dict[str, Any]:
        totals = {"probability": self.probability, "proof_probabilities": self.probabilities}
        return super().to_dict() | totals


def build_proof_tree(
    program: GroundProgram, index: RuleIndex, proof: Proof, goal: int
) -> ProofNode:
    """Return the steps of `proof`. Each step that depends on a choice notes its probability."""

    @cache
    def build_node(atom: int) -> ProofNode:
        rule = proof.rules[atom]
        goals = index.expand_atom(program.atoms[atom])
        certain = substitute(rule.source.certain, rule.bindings, once=True)
        negations = [Not(index.expand_atom(program.atoms[premise])) for premise in rule.negative]
        premises = [_build_leaf(literal) for literal in certain if (literal,) != goals]
        premises += [build_node(premise) for premise in rule.positive]
        premises += map(_build_leaf, negations)
        note = ""
        if rule.choice != NO_CHOICE:
            note = f"probability {program.choices[rule.choice].probabilities[rule.outcome]:.4g}"
        subject = goals[0] if len(goals) == 1 else goals
        step_type = TEST if program.atoms[atom].name in index.goals else RULE if premises else FACT
        return ProofNode(subject, step_type, True, premises, rule.source.span, note)

    for atom in reversed(proof.rules):  # premises mostly come first, which keeps the calls shallow
        build_node(atom)
    root = build_node(goal)
    is_wrapper = program.atoms[goal].name in index.goals and len(root.because) == 1
    return root.because[0] if is_wrapper else root


def _build_leaf(literal: Literal) -> ProofNode:
    return ProofNode(literal, TEST, note="certain" if isinstance(literal, Atom) else "")
