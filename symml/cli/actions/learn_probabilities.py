"""The implementation of `symml learn PROGRAM EXAMPLES`, for a program with `t(_)` probabilities."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

lazy from symml.cli.streams import print_result
lazy from symml.engine.knowledge_base import KnowledgeBase
lazy from symml.errors import ModelError
lazy from symml.files import get_suffix, read_text
lazy from symml.logic.probabilistic_clauses import ProbabilisticClause
lazy from symml.logic.program import Program
lazy from symml.models.probabilistic_logic.examples import load_examples
lazy from symml.models.probabilistic_logic.learning import learn_probabilities
lazy from symml.models.probabilistic_logic.model import ProbabilisticProgram
lazy from symml.progress import log_note

PROGRAM_SUFFIXES = (".kb", ".pl")
LEARNABLE_PATTERN = r"(?m)^[^%\n]*\bt\([^\n:]*\)\s*::"


def is_learnable_file(path: Path) -> bool:
    """Return whether `path` is a program with a `t(_)`, without the cost of parsing it."""
    text = read_text(path) if get_suffix(path) in PROGRAM_SUFFIXES and path.is_file() else ""
    return "::" in text and bool(re.search(LEARNABLE_PATTERN, text))


def has_learnable_clause(program: Program) -> bool:
    return any(clause.has_learnable_annotation for clause in program.find(ProbabilisticClause))


def run_probability_learning(
    knowledge_base: KnowledgeBase,
    example_paths: Sequence[Path],
    output: Path | None,
    other_options: Iterable[object],
) -> KnowledgeBase:
    """Learn, print the probabilistic clauses, and return the learned knowledge base."""
    if not example_paths:
        raise ModelError(
            "there are no examples to learn from", fix="name their file after the program"
        )
    if any(other_options):
        raise ModelError(
            "learning t(_) probabilities takes no option but -o", fix="leave the others out"
        )
    model = ProbabilisticProgram(knowledge_base)
    examples = [*load_examples(path, model.network_variables) for path in example_paths]
    program, log_likelihood = learn_probabilities(model, examples, random_state=0)
    learned = knowledge_base.with_program(program)
    if output:
        learned.save(output)
        log_note(f"saved {output}")
    pairs = zip(
        model.program.find(ProbabilisticClause), program.find(ProbabilisticClause), strict=True
    )
    print_result("\n".join(str(new) for old, new in pairs if old.has_learnable_annotation))
    print_result(f"\nexamples: {len(examples)}\nlog_likelihood: {log_likelihood:.4f}")
    return learned
