"""Read and print `scorecard` blocks."""

from dataclasses import replace

from symml.logic.blocks.classifier import (
    CLASSIFIER,
    ClassifierReader,
    build_evidence_line,
    format_counts_suffix,
    format_declarations,
    format_rules,
)
from symml.logic.blocks.statement_type import StatementType
from symml.logic.classifiers import Condition
from symml.logic.clauses import Comments
from symml.logic.schema import BOOLEAN, CATEGORY, DATE, NUMBER, normalize_number
from symml.logic.scorecards import (
    MAX_POINTS,
    START,
    Odds,
    PointValue,
    ScoreBand,
    ScorecardBlock,
    ScoreRule,
    Slope,
    Threshold,
    format_points,
)
from symml.logic.syntax.ast_builder import (
    AstBuilder,
    Node,
    SyntaxTree,
    get_node_type,
    is_tree,
    list_conjuncts,
)
from symml.logic.syntax.line_wrapping import INDENT, WrappableLine, format_block, layout_statement
from symml.logic.syntax.literals import format_constant, format_symbol
from symml.logic.syntax.term_printer import AND, format_condition
from symml.logic.terms import Constant

MAX_MAGNITUDE = 1e100
"""The bound on a slope's range and a point's value, which keeps their formulas from overflowing."""
THRESHOLD_EXAMPLE = "decide default if score >= -24 otherwise repaid."
POINT_VALUE_EXAMPLE = "each point is worth 0.5."


def read_scorecard(builder: AstBuilder, node: SyntaxTree, comments: Comments) -> ScorecardBlock:
    """Read a `scorecard` statement. Errors in its items are appended to `builder.errors`."""
    name = node.children[1]
    items, item_comments, comments = builder.split_block(node, comments)
    reader = _ScorecardReader(builder)
    if reader.add_items(items, item_comments):
        reader.validate_outcome(name)
    rules = [rule for rule in reader.assign_rule_names("s") if isinstance(rule, ScoreRule)]
    return ScorecardBlock(
        builder.read_symbol(name),
        tuple(reader.attributes.values()),
        (reader.start_rule, *rules),
        reader.target,
        reader.evidence,
        outcome=reader.outcome or PointValue(1),  # None only after an error
        odds=reader.odds,
        bands=tuple(reader.bands),
        span=builder.get_span(name),
        comments=comments,
    )


class _ScorecardReader(ClassifierReader):
    """Accumulates the declarations, rules and outcome of one scorecard block."""

    reserved_rule_name = START

    def __init__(self, builder: AstBuilder) -> None:
        super().__init__(builder, interns_tests=False)
        self.start_rule = ScoreRule(START, ())
        self.outcome: Threshold | PointValue | None = None
        self.odds: Odds | None = None
        self.bands: list[ScoreBand] = []
        self.unique_items: dict[str, SyntaxTree] = {}

    def add_item(self, item: SyntaxTree, comments: Comments) -> None:
        match get_node_type(item):
            case "score_rule":
                self.rules.append(self._read_score_rule(item, comments))
            case "start_points":
                _, points_node, counts, _ = item.children
                comments = self._register_unique_item("`start at`", item, comments)
                points, span = self._read_points(points_node), self.builder.get_span(item)
                self.start_rule = ScoreRule(
                    START, (), points, self._read_counts(counts), span, comments
                )
            case "score_band":
                self.bands.append(self._read_band(item, comments))
            case "odds":
                self.odds = self._read_odds(
                    item, self._register_unique_item("`every`", item, comments)
                )
            case "threshold" | "point_value":
                comments = self._register_unique_item("the prediction", item, comments)
                self.outcome = self._read_outcome(item, comments)
            case _:
                super().add_item(item, comments)

    def validate_outcome(self, name: Node) -> None:
        """Raise LanguageError unless the outcome, the odds and the target agree."""
        if self.outcome is None:
            fix = f"add `{THRESHOLD_EXAMPLE}` or, for a number, `{POINT_VALUE_EXAMPLE}`"
            raise self.builder.make_error(name, f"scorecard {name} has no `decide`", fix)
        is_regression = isinstance(self.outcome, PointValue)
        if self.target and self.target.kind not in (
            (NUMBER,) if is_regression else (CATEGORY, BOOLEAN)
        ):
            item = self.unique_items["the prediction"]
            cause = f"`{item.children[0]}` does not suit a target that is a {self.target.kind}"
            fix = "use `decide` with a category, and `each point is worth` with a number"
            raise self.builder.make_error(item, cause, fix)
        if self.odds and isinstance(self.outcome, PointValue):
            cause = "a scorecard that predicts a number has no odds"
            raise self.builder.make_error(self.unique_items["`every`"], cause, "remove this line")
        if self.odds and isinstance(self.outcome, Threshold):
            self._validate_odds_label(self.odds.label, self.outcome.positive_label)

    def _validate_odds_label(self, label: Constant, positive_label: Constant) -> None:
        if label != positive_label:
            expected = format_constant(positive_label)
            cause = f"a high score decides {expected}, but raises the odds of {label}"
            fix = "name the same class after `odds of` and after `decide`"
            raise self.builder.make_error(self.unique_items["`every`"], cause, fix)

    def _register_unique_item(self, title: str, item: SyntaxTree, comments: Comments) -> Comments:
        """Record an item that may occur once, and return `comments` with those inside it."""
        if self.unique_items.setdefault(title, item) is not item:
            raise self.builder.make_error(item, f"{title} is stated twice", "remove one")
        return self.builder.attach_inner_comments(comments, item)

    def _read_score_rule(self, item: SyntaxTree, comments: Comments) -> ScoreRule:
        name_node, *guards, effect, counts, _ = item.children
        name = self._register_rule_name(name_node, item)
        nodes = [*list_conjuncts(guard.children[1]) for guard in guards]
        body: list[Condition] = [*self._read_conditions(node, 0) for node in nodes]
        points = 0
        if is_tree(effect, "slope"):
            body.append(self._read_slope(effect))
        else:
            points = self._read_points(effect)
        comments = self.builder.attach_inner_comments(comments, item, nodes)
        span = self.builder.get_span(item)
        return ScoreRule(name, tuple(body), points, self._read_counts(counts), span, comments)

    def _read_slope(self, node: SyntaxTree) -> Slope:
        builder = self.builder
        name_node, low_node, high_node, _, *points_nodes = node.children
        name = builder.read_symbol(name_node)
        attribute = self.attributes.get(name)
        if attribute is None:
            self._check_undeclared_attribute(name, name_node)
        elif attribute.kind not in (NUMBER, DATE):
            fix = "write one rule for each value, or declare it as a number"
            raise builder.make_error(name_node, f"{name} is a category, so it has no slope", fix)
        low, high = (
            self._read_test_value(name, attribute, "<", end) for end in (low_node, high_node)
        )
        if fault := _find_range_fault(low, high):
            raise builder.make_error(low_node, f"the range of {name} {fault[0]}", fault[1])
        low_points, high_points = map(self._read_points, points_nodes)
        span = builder.get_span(name_node)
        slope = Slope(name, (low, high), span, points=(low_points, high_points))
        return replace(slope, values=slope.get_written_values())

    def _read_points(self, node: Node) -> int:
        is_signed = get_node_type(node) == "POSITIVE_NUMBER"
        points = float(str(node)) if is_signed else self.builder.read_constant(node)
        if isinstance(points, str) or not abs(points) <= MAX_POINTS or points % 1:
            cause = f"points must be a whole number of at most {MAX_POINTS:,}, not {node}"
            raise self.builder.make_error(node, cause, "round it, or rescale all the points")
        return int(points)

    def _read_positive_number(self, node: Node, description: str) -> float:
        value = self.builder.read_constant(node)
        if isinstance(value, str) or not 1 / MAX_MAGNITUDE < value < MAX_MAGNITUDE:
            cause = f"{description} must be above 0, from 1e-100 to 1e100, not {node}"
            raise self.builder.make_error(node, cause, "write a number in that range")
        return normalize_number(value)

    def _read_band(self, item: SyntaxTree, comments: Comments) -> ScoreBand:
        _, low_node, high_node, counts, _ = item.children
        low, high = self._read_points(low_node), self._read_points(high_node)
        if low > high or (self.bands and low <= self.bands[-1].high):
            cause = f"bands must ascend without overlap, but this one is from {low} to {high}"
            raise self.builder.make_error(low_node, cause, "correct it, or remove all the bands")
        comments = self.builder.attach_inner_comments(comments, item)
        return ScoreBand(low, high, self._read_counts(counts), comments)

    def _read_odds(self, item: SyntaxTree, comments: Comments) -> Odds:
        _, points_node, label_node, _ = item.children
        points = self._read_positive_number(points_node, "the points that double the odds")
        return Odds(points, self._read_label(label_node), comments)

    def _read_outcome(self, item: SyntaxTree, comments: Comments) -> Threshold | PointValue:
        if get_node_type(item) == "point_value":
            value = self._read_positive_number(item.children[1], "the value of a point")
            return PointValue(value, comments)
        _, positive_node, _, score_node, negative_node, _ = item.children
        labels = self._read_label(positive_node), self._read_label(negative_node)
        if labels[0] == labels[1]:
            cause = f"both outcomes of `decide` are {negative_node}"
            raise self.builder.make_error(negative_node, cause, "name the other class")
        return Threshold(self._read_points(score_node), *labels, comments)


def _find_range_fault(low: Constant, high: Constant) -> tuple[str, str] | None:
    """Return the cause and the fix if `low` and `high` are not the ends of a slope."""
    if isinstance(low, str) and isinstance(high, str):
        if "." in low + high:
            return "has a fraction of a second", "write whole seconds"
        is_increasing = low < high
    elif isinstance(low, str) or isinstance(high, str):
        return "has a number and a date", "write two numbers, or two dates"
    elif not (abs(low) < MAX_MAGNITUDE and abs(high) < MAX_MAGNITUDE):
        return f"must lie within ±{MAX_MAGNITUDE}", "rescale the column"
    else:
        is_increasing = float(low) < float(high)
    fix = "write the lower end first; points may fall, as in `adds +30 to 0`"
    return None if is_increasing else (f"must increase, but is from {low} to {high}", fix)


def format_scorecard(block: ScorecardBlock) -> list[str]:
    """Return the source lines of `block`."""
    lines = [*format_declarations(block), *format_rules(block, build_score_rule_line)]
    if block.odds:
        lines += layout_statement(build_odds_line(block.odds), block.odds.comments, INDENT)
    lines += layout_statement(build_outcome_line(block.outcome), block.outcome.comments, INDENT)
    for band in block.bands:
        lines += layout_statement(build_band_line(band), band.comments, INDENT)
    if evidence := block.evidence:
        lines += layout_statement(build_evidence_line(evidence), evidence.comments, INDENT)
    return format_block(f"scorecard {format_symbol(block.name)}", lines, block.comments)


def build_score_rule_line(rule: ScoreRule) -> WrappableLine:
    counts = format_counts_suffix(rule)
    if rule.name == START:
        return WrappableLine(f"start at {rule.label}{counts}.")
    name = f"{format_symbol(rule.name)}: " if rule.name else ""
    effect = format_condition(rule.slope) if rule.slope else format_points(rule.label)
    if rule.slope and not rule.guard:
        return WrappableLine(f"{name}{effect}{counts}.")
    conditions = [format_condition(condition, AND) for condition in rule.guard] or ["true"]
    return WrappableLine(f"{name}if ", conditions, AND, f" then {effect}{counts}.")


def build_odds_line(odds: Odds) -> WrappableLine:
    points = format_constant(normalize_number(odds.points))
    return WrappableLine(f"every {points} points double the odds of {format_constant(odds.label)}.")


def build_band_line(band: ScoreBand) -> WrappableLine:
    return WrappableLine(f"band {band.low} to {band.high}{format_counts_suffix(band)}.")


def build_outcome_line(outcome: Threshold | PointValue) -> WrappableLine:
    if isinstance(outcome, PointValue):
        value = format_constant(normalize_number(outcome.value))
        return WrappableLine(f"each point is worth {value}.")
    positive, negative = map(format_constant, (outcome.positive_label, outcome.negative_label))
    return WrappableLine(f"decide {positive} if score >= {outcome.score} otherwise {negative}.")


SCORECARD: StatementType[ScorecardBlock] = StatementType(
    statement_class=ScorecardBlock,
    readers={"scorecard": read_scorecard},
    printer=format_scorecard,
    item_printers={
        ScoreRule: build_score_rule_line,
        Odds: build_odds_line,
        ScoreBand: build_band_line,
        Threshold: build_outcome_line,
        PointValue: build_outcome_line,
    },
    examples={"SCORECARD": f"scorecard risk {{ if debt > 20 then +36. {THRESHOLD_EXAMPLE} }}"},
    item_examples={
        "IF": "s1: if late_payments > 1 then +36.",
        "_FROM": "s2: debt from 20 to 55 adds 0 to +62.",
        "START": "start at -70.",
        "EVERY": "every 20 points double the odds of default.",
        "DECIDE": THRESHOLD_EXAMPLE,
        "EACH": POINT_VALUE_EXAMPLE,
        "BAND": "band -70 to -41 [repaid: 118, default: 2].",
        **{key: CLASSIFIER.item_examples[key] for key in ("ATTRIBUTE", "PREDICTS", "EVIDENCE")},
    },
)
"""A `ScorecardBlock` is a `ClassifierBlock`, so the static checks of `CLASSIFIER` apply to it."""
