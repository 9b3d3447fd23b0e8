"""A classifier as a Python module that needs only the standard library."""

from collections.abc import Sequence
from importlib.resources import files

from symml.logic.classifiers import Test
from symml.logic.clauses import Atom, Predicate
from symml.logic.operators import Formatter, Operator
from symml.logic.schema import NUMBER, Attribute
from symml.logic.scorecards import ScoreRule, Threshold
from symml.logic.terms import Constant
from symml.models.classifier import Classifier, compute_rule_probabilities
from symml.models.labels import to_label_array
from symml.models.linear_equation import EquationModel, has_equations
from symml.models.protocol import Model, get_required_attributes
from symml.models.scorecard import ScorecardModel
from symml.review.definitions import ProgramIndex
from symml.review.exports.category_variants import MISSING_WORDS
from symml.review.exports.code_generator import (
    SCORE,
    SLOPE_VALUE,
    CodeBranch,
    CodeGenerator,
    normalize_test_values,
)
from symml.review.exports.equations import declare_columns, format_equation_functions

AGGREGATE_TEMPLATES = {
    "count": "len({})",
    "sum": "math.fsum(each[0] for each in {})",
    "mean": "math.fsum(each[0] for each in {0}) / len({0})",
    "min": "min({})[0]",
    "max": "max({})[0]",
    "argmin": "min({})[1]",
    "argmax": "min(each[1] for each in {0} if each[0] == max({0})[0])",
}
PREDICT_FUNCTION = '''

def predict(row, facts=None):
    """The prediction alone."""
    return decide(row, facts)[0]
'''
PROBABILITY_FUNCTION_HEADER = '''

def predict_proba(row, facts=None):
    """The probability of each class, as a dict."""
'''


def format_python(
    model: Classifier | ScorecardModel | EquationModel,
    key: str | None = None,
    probabilities: bool = False,
) -> str:
    """Return the source of the module. `key` is the column that `this` refers to (default `id`)."""
    if has_equations(model):
        generator = PythonGenerator(declare_columns(model), model.schema_, "")
        functions = format_equation_functions(model, generator, probabilities)
        return _format_module(model, generator, "regression", functions)
    generator = PythonGenerator(ProgramIndex(model.program), model.schema_, f"row[{key or 'id'!r}]")
    if isinstance(model, ScorecardModel):
        functions = _format_scorecard_functions(model, generator, probabilities)
    else:
        functions = _format_classifier_functions(model, generator, probabilities)
    return _format_module(model, generator, model.block.keyword, functions + PREDICT_FUNCTION)


def _format_module(model: Model, generator: PythonGenerator, keyword: str, functions: str) -> str:
    attributes = [
        attribute
        for attribute in get_required_attributes(model)
        if attribute.name in generator.columns
    ]
    columns = "".join(map(_format_column, attributes))
    facts = "".join(f"    {name!r}: {rows},\n" for name, rows in generator.fact_literals.items())
    return _read_template("module").format(
        keyword=keyword,
        columns=columns,
        facts=facts,
        missing_words=MISSING_WORDS,
        functions=functions,
    )


def _read_template(name: str) -> str:
    return files(__package__).joinpath(f"{name}.py.txt").read_text("utf-8")


def _format_classifier_functions(
    model: Classifier, generator: PythonGenerator, probabilities: bool
) -> str:
    labels = to_label_array([rule.label for rule in model.rules_], model.block.target).tolist()
    lines = []
    for rule, label in zip(model.rules_[:-1], labels, strict=False):
        lines += [
            f"    if {generator.format_rule_condition(rule.body)}:",
            f"        return {label!r}, {rule.name!r}",
        ]
    lines.append(f"    return {labels[-1]!r}, {model.rules_[-1].name!r}")
    functions = _read_template("classifier").format(rules="\n".join(lines))
    if not probabilities:
        return functions
    items = "".join(
        f"    {rule.name!r}: {dict(zip(model.classes_.tolist(), row, strict=True))!r},\n"
        for rule, row in zip(model.rules_, compute_rule_probabilities(model).tolist(), strict=True)
    )
    body = "    return dict(PROBABILITIES[decide(row, facts)[1]])\n"
    return f"{functions}{PROBABILITY_FUNCTION_HEADER}{body}\n\nPROBABILITIES = {{\n{items}}}\n"


def _format_scorecard_functions(
    model: ScorecardModel, generator: PythonGenerator, probabilities: bool
) -> str:
    rules = "".join(
        f"        {rule.name!r}: {generator.format_rule_points(rule)},\n" for rule in model.rules_
    )
    values = {SCORE: "total"}
    if isinstance(outcome := model.block.outcome, Threshold):
        negative, positive = model.outcome_labels.tolist()
        prediction = f"({positive!r} if total >= {outcome.score} else {negative!r})"
        weight = f"added[name] if total >= {outcome.score} else -added[name]"
    else:
        prediction = generator.format_formula(outcome.build_formula(SCORE), values)
        weight = "abs(added[name])"
    functions = _read_template("scorecard").format(
        rules=rules, prediction=prediction, weight=weight
    )
    if not probabilities:
        return functions
    pairs = zip(model.classes_.tolist(), model.build_probability_formulas(SCORE), strict=True)
    items = ", ".join(
        f"{label!r}: {generator.format_formula(term, values)}" for label, term in pairs
    )
    body = f"    total = score(row, facts)\n    return {{{items}}}\n"
    return f"{functions}{PROBABILITY_FUNCTION_HEADER}{body}"


def _format_column(attribute: Attribute) -> str:
    comment = f"  # in {attribute.unit!r}" if attribute.recorded_unit else ""
    return f"    {attribute.column!r}: ({attribute.kind!r}, {attribute.categories!r}),{comment}\n"


def _format_comprehension_clauses(branch: CodeBranch) -> str:
    steps = [f"for {text} in {name}" if name else f"if {text}" for name, text in branch.steps]
    return " ".join(steps if steps and branch.steps[0][0] else ["for _ in [0]", *steps])


class PythonGenerator(CodeGenerator):
    language = "the Python module"

    def __init__(self, definitions: ProgramIndex, schema: Sequence[Attribute], key: str) -> None:
        super().__init__(definitions, schema, key)
        self.fact_literals: dict[Predicate, str] = {}

    def is_inlined(self, predicate: Predicate) -> bool:
        return predicate in self.definitions.rules

    def format_test(self, test: Test) -> str:
        attribute = self.columns[test.attribute]
        cell, values = self.format_cell(attribute), normalize_test_values(test, attribute)
        if test.op == "missing":
            return f"{cell} is not None" if test.negated else f"{cell} is None"
        literals = [repr(float(value) if attribute.kind == NUMBER else value) for value in values]
        if test.op in ("=", "in"):
            text = (
                f"{cell} in {{{', '.join(literals)}}}"
                if len(literals) > 1
                else f"{cell} == {literals[0]}"
            )
        else:
            text = f"{cell} is not None and {cell} {test.op} {literals[0]}"
        return self.format_negation(text) if test.negated else text

    def format_cell(self, attribute: Attribute) -> str:
        return f"v[{attribute.column!r}]"

    def format_constant(self, value: Constant) -> str:
        return f"({value!r})" if repr(value)[0] == "-" else repr(value)

    def format_comparison(self, op: str, left: str, right: str) -> str:
        return f"{left} {'==' if op == '=' else op} {right}"

    def get_formatter(self, operator: Operator) -> Formatter | None:
        return operator.python

    def format_first_match(self, conditions: Sequence[str], values: Sequence[str]) -> str:
        """Return a chain of `or`, as a chain of conditional expressions overflows the parser."""
        arms = [f"{test} and [{value}]" for test, value in zip(conditions, values, strict=False)]
        return f"({' or '.join([*arms, f'[{values[-1]}]'])})[0]"

    def format_rule_points(self, rule: ScoreRule) -> str:
        points = str(rule.label)
        if slope := rule.slope:
            values = {SLOPE_VALUE: self.format_slope_value(slope)}
            points = self.format_formula(slope.build_clamped_formula(SLOPE_VALUE), values)
        return (
            f"{points} if {self.format_rule_condition(rule.body)} else 0" if rule.body else points
        )

    def format_choice(self, condition: str, value: str, alternative: str) -> str:
        return f"({value} if {condition} else {alternative})"

    def format_seconds(self, date: str) -> str:
        return f"_seconds({date})"

    def format_negation(self, condition: str) -> str:
        return f"not ({condition})"

    def format_disjunction(self, branches: Sequence[CodeBranch]) -> str:
        texts = []
        for branch in branches:
            if any(relation for relation, _ in branch.steps):
                texts.append(f"any(True {_format_comprehension_clauses(branch)})")
            else:
                texts.append(" and ".join(text for _, text in branch.steps) or "True")
        return texts[0] if len(texts) == 1 else f"({' or '.join(texts) or False})"

    def format_aggregate(
        self, function: str, rows: list[tuple[list[str], CodeBranch]], outer: CodeBranch
    ) -> str:
        set_expressions = [
            f"{{({', '.join(values)},) {_format_comprehension_clauses(case_branch)}}}"
            for values, case_branch in rows
        ]
        union_expression = f"({' | '.join(set_expressions)})"
        if function not in ("count", "sum"):
            outer.add_condition(union_expression)
        return f"({AGGREGATE_TEMPLATES[function].format(union_expression)})"

    def add_scan(self, atom: Atom, branch: CodeBranch) -> list[str]:
        alias = f"r{next(self.name_counter)}"
        rows = f"facts[{atom.name!r}]"
        if atom.predicate in self.definitions.facts:
            facts = self.definitions.facts[atom.predicate]
            row_texts = (
                "".join(f"{self.format_term(argument, branch)}, " for argument in fact.args)
                for fact in facts
            )
            self.fact_literals[atom.predicate] = (
                f"[{', '.join(f'({row.strip()})' for row in row_texts)}]"
            )
            rows = f"FACTS[{atom.predicate!r}]"
        branch.steps.append((rows, alias))
        return [f"{alias}[{index}]" for index in range(len(atom.args))]
