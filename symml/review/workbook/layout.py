"""The editable cells of a workbook. The export writes them, and `apply` compares against them."""

import re
from collections.abc import Iterator
from dataclasses import replace
from hashlib import sha256

from symml.logic.classifiers import OTHERWISE, Rule, Test
from symml.logic.program import Template
from symml.logic.scorecards import START, ScorecardBlock, ScoreRule
from symml.models.block_model import BlockModel
from symml.models.theory import Theory, TheoryRule
from symml.review.definitions import ProgramIndex
from symml.review.reports.document import ConditionList
from symml.review.reports.natural_language import RuleVerbalizer
from symml.review.reports.rule_tables import format_outcome
from symml.review.reports.scorecard_tables import format_rule_points

RULE, ORDER, IF, THEN, POINTS, CLAUSE = "Rule", "Order", "If", "Then", "Points", "Clause"
VERDICT, COMMENTS = "Verdict", "Comments"
ACCEPT, CHANGE, REJECT = VERDICTS = ("accept", "change", "reject")
RESERVED_TITLE = re.compile(
    rf"{RULE}|{ORDER}|{IF}|{THEN}|{POINTS}|{VERDICT}|{COMMENTS}|Matches|Decides|Precision|Rows"
    r"|95% interval|Mean error|Examples|Counterexamples|Rate of .*",
    re.DOTALL,
)
ABOUT_TITLE, DECISION_TITLE, THRESHOLD_TITLE = "About", "Decision", "If the score is at least"
OTHERWISE_TITLE = "Otherwise"
VERSION_PREFIX = "Model version: "
VERSION_LENGTH = 16
ORDER_STEP = 10
MAX_CELL_LENGTH = 32_767  # the limit of the xlsx format; longer text continues in the next row
INSTRUCTIONS = (
    f"To remove a rule, set its {VERDICT} to {REJECT}. To change it, edit its cells.",
    "To add a rule, fill in an empty row. Its name is optional.",
    f"To move a rule, change its {ORDER}: 15 is between 10 and 20. Sorting changes nothing.",
    f"Text under {COMMENTS} is kept beside the rule. `symml apply` reads this workbook back.",
)
type EditableModel = BlockModel | Theory


class DecisionTable:
    """The text of each rule's editable cells, by column title.

    `attribute_titles` maps each attribute's name to the title that its column has or would have.
    """

    def __init__(self, model: EditableModel, verbalizer: RuleVerbalizer) -> None:
        self.verbalizer = verbalizer
        self.attribute_titles = _choose_attribute_titles(verbalizer)
        self.outcome_title = POINTS if isinstance(model.rules_[0], ScoreRule) else THEN
        self.fixed_rule_name = START if self.outcome_title == POINTS else OTHERWISE
        self.rows = {rule.name: self._format_cells(rule) for rule in model.rules_}
        movable_names = [name for name in self.rows if name != self.fixed_rule_name]
        self.orders = {name: ORDER_STEP * number for number, name in enumerate(movable_names, 1)}
        titles = dict.fromkeys(*cells for cells in self.rows.values())
        del titles[self.outcome_title]
        self.titles = [*titles, self.outcome_title]

    def _format_cells(self, rule: Rule | TheoryRule) -> dict[str, str]:
        cells = {IF: str(ConditionList(self.verbalizer.format_rule_conditions(rule)))}
        if isinstance(rule, TheoryRule):
            source = " ".join(line.strip() for line in str(rule.clause or "").split("\n"))
            return {**cells, CLAUSE: source, THEN: format_outcome(rule, self.verbalizer)}
        for test in (condition for condition in rule.body if isinstance(condition, Test)):
            title = self.attribute_titles[test.attribute]
            constraint = self.verbalizer.format_constraint(test)
            cells[title] = f"{cells[title]} and {constraint}" if title in cells else constraint
        if isinstance(rule, ScoreRule):
            return {**cells, POINTS: format_rule_points(rule)}
        return {**cells, THEN: format_outcome(rule, self.verbalizer)}


def _choose_attribute_titles(verbalizer: RuleVerbalizer) -> dict[str, str]:
    names_by_title: dict[str, str] = {}
    for name in verbalizer.attributes:
        title = " ".join(verbalizer.get_column_name(name).split())
        if not title or title in names_by_title or RESERVED_TITLE.fullmatch(title):
            title = f"Column {name}"
        names_by_title[title] = name
    return {name: title for title, name in names_by_title.items()}


def compute_model_version(model: EditableModel) -> str:
    """Return a hash of what a reviewer judges. Counts, comments and layout do not affect it."""
    text = "\n".join(map(str, _iter_reviewed_items(model)))
    return sha256(text.encode(errors="replace")).hexdigest()[:VERSION_LENGTH]


def _iter_reviewed_items(model: EditableModel) -> Iterator[object]:
    index = ProgramIndex(model.program)
    yield from (*index.clauses, *model.program.find(Template))
    yield from sorted(str(atom) for atoms in index.facts.values() for atom in atoms)
    if isinstance(model, Theory):
        yield from ((rule.name, str(rule.clause)) for rule in model.rules_)
        return
    block = model.block
    yield from (block.name, block.target, *block.attributes)
    yield from (replace(rule, counts=()) for rule in block.rules)
    if isinstance(block, ScorecardBlock):
        yield from (block.odds, block.outcome)
