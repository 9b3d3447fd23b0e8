"""Explanations as sentences, worded by the program's `explain` templates."""

import re
from collections.abc import Sequence

from symml.engine.provenance.proof_nodes import (
    AGGREGATE,
    FALSE,
    MEMBER,
    MISSING,
    RULE,
    TRIED,
    ProofNode,
    fold_premises,
    iter_postorder,
)
from symml.logic.clauses import Aggregate, Atom, Not
from symml.logic.printer import show
from symml.logic.program import Template
from symml.logic.terms import Term, Var
from symml.logic.unification import match

CONNECTIVES = {AGGREGATE: ": ", MEMBER: " is included because "}
"""The text between a step and its premises, for the kinds where it is not `because`."""


class SentenceWriter:
    def __init__(self, templates: Sequence[Template]) -> None:
        self._templates = templates

    def build_sentences(self, root: ProofNode, width: int | None) -> list[str]:
        """Return a sentence for `root` and each step with premises, after those of its premises."""
        sentences = []
        for step in iter_postorder(root, lambda step: _fold_alternatives(step, width)[0]):
            reason_text = self._format_reasons(step, width)
            if (reason_text and step.kind != TRIED) or step is root:
                sentences.append(f"{self.verbalize_step(step)}{reason_text}.")
        return list(dict.fromkeys(sentences))

    def _format_reasons(self, step: ProofNode, width: int | None) -> str:
        """Return the text that follows `step` in its sentence, or "" if it would add nothing."""
        premises, hidden_count = _fold_alternatives(step, width)
        if _has_failed_rules(step):
            attempts = [
                f"{rule.name} fails{self._format_reasons(rule, width)}" for rule in premises
            ]
            if hidden_count:
                attempts.append("so does every other rule")
            return f": {'; '.join(attempts)}"
        relevant = [item for item in premises if step.holds or item.name or not item.holds]
        phrases = list(map(self.verbalize_step, relevant or premises))
        if not phrases or phrases == [self.verbalize_step(step)]:
            return ""
        if hidden_count:
            phrases.append(f"{hidden_count:,} more")
        return CONNECTIVES.get(step.kind, " because ") + _join_phrases(phrases)

    def verbalize_step(self, step: ProofNode) -> str:
        if step.phrase:
            return step.phrase
        subject = step.subject
        is_derived_fact = step.kind == RULE and not step.name  # its note would be in each sentence
        note = f" ({step.note})" if step.note and not is_derived_fact else ""
        if step.name:
            return f"{step.name} {'holds' if step.holds else 'does not hold'}{note}"
        is_negated = isinstance(subject, Not) and len(subject.body) == 1
        template_text = apply_templates(
            self._templates, subject.body[0] if isinstance(subject, Not) and is_negated else subject
        )
        if template_text and step.kind == MISSING:
            return f"nothing says that {template_text}{note}"
        if template_text:
            prefix = "" if step.holds != is_negated else "it is not the case that "
            return prefix + template_text + note
        if step.kind == MISSING and not note:
            return f"{step.text} is missing"
        if step.holds:
            return step.text + note
        suffix = " is false" if step.kind == FALSE else " does not hold"
        return step.text + suffix + note


def apply_templates(templates: Sequence[Template], subject: object) -> str:
    """Return the text of the first template that matches atom `subject`, filled in, or ""."""
    if not isinstance(subject, Atom):
        return ""
    for template in templates:
        if (values := match(template.head, subject)) is not None:
            return _fill_template(template.text, values)
    return ""


def _fill_template(text: str, values: dict[Var, Term]) -> str:
    def format_placeholder(placeholder: re.Match[str]) -> str:
        value = values.get(Var(placeholder[1]), placeholder[0])
        if isinstance(value, Var):
            return "something"
        return value if isinstance(value, str) else show(value)

    return re.sub(r"\{(\w+)\}", format_placeholder, text)


def _has_failed_rules(step: ProofNode) -> bool:
    return bool(step.because) and all(premise.kind == TRIED for premise in step.because)


def _fold_alternatives(step: ProofNode, width: int | None) -> tuple[list[ProofNode], int]:
    """Fold members, cases and failed rules. The conditions of one rule are never folded."""
    is_foldable = isinstance(step.subject, Aggregate | Not) or _has_failed_rules(step)
    return fold_premises(step, width if is_foldable else None)


def _join_phrases(phrases: Sequence[str]) -> str:
    return " and ".join([", ".join(phrases[:-1]), phrases[-1]] if len(phrases) > 2 else phrases)
