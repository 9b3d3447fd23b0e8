"""Reporting the constraint violations that a change in the REPL causes or removes."""

from symml.engine.constraints import describe_rows
from symml.engine.knowledge_base import KnowledgeBase
from symml.errors import LimitError, QueryError
from symml.logic.integrity import Constraint
from symml.logic.printer import show
from symml.logic.terms import Term
from symml.progress import log_note


class ConstraintMonitor:
    """Remembers each constraint's answers or error, so that each is reported once."""

    def __init__(self) -> None:
        self._known_rows: dict[Constraint, set[tuple[Term, ...]]] = {}
        self._known_errors: set[tuple[Constraint, str]] = set()

    def report_changes(self, kb: KnowledgeBase) -> None:
        self._known_rows = {
            constraint: self._report_constraint(kb, constraint) for constraint in kb.constraints
        }

    def _report_constraint(
        self, kb: KnowledgeBase, constraint: Constraint
    ) -> set[tuple[Term, ...]]:
        """Log how the answers of `constraint` have changed, and return them."""
        subject = f"constraint {show(constraint.name)}"
        known_rows = self._known_rows.get(constraint, set())
        try:
            answers = kb.query(constraint.body)
        except (QueryError, LimitError) as error:
            if (constraint, error.cause) not in self._known_errors:
                self._known_errors.add((constraint, error.cause))
                log_note(f"{subject} cannot be evaluated: {error.cause}")
            return known_rows
        rows = answers.to_terms()
        if new_rows := [row for row in rows if row not in known_rows]:
            log_note(
                f"{subject} is now {describe_rows(answers.variables, new_rows, len(new_rows))}"
            )
        elif known_rows and not rows:
            log_note(f"{subject} is satisfied again")
        return set(rows)
