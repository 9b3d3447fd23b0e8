"""The REPL's `classify` command, and the explanation of its predictions."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeIs

from symml.cli.options import OutputFormat
from symml.cli.repl.query_runner import OutputOptions, answer_goal, write_numeric_rows
from symml.cli.repl.session import Workspace
from symml.cli.streams import print_result
from symml.data.frames import as_table
from symml.data.inference.number_parser import is_missing_cell, normalize_name, parse_cell
from symml.data.inference.schema_matching import index_by_unique_key
from symml.data.observations import is_propositional
from symml.errors import DataError, ModelError, QueryError, suggest_name
from symml.logic.clauses import Atom
from symml.logic.parser import parse_observation, parse_term
from symml.logic.printer import show
from symml.logic.program import Observation
from symml.logic.schema import CATEGORY, DATE, Attribute, format_category
from symml.logic.scorecards import format_points
from symml.logic.syntax.source_text import QUOTED
from symml.logic.terms import Constant, Var
from symml.models.labels import to_constant
from symml.models.protocol import (
    HasClasses,
    HasRules,
    HasSchema,
    HasTarget,
    Model,
    Predictor,
    SupportsDecide,
    SupportsExplain,
    SupportsProba,
    get_schema,
    is_regressor,
)
from symml.progress import log_note
lazy from symml.data.dataset import Dataset
lazy from symml.learners.base.estimator import Estimator
lazy from symml.models.block_model import BlockModel
lazy from symml.models.classifier import Classifier, compute_rule_precision
lazy from symml.models.scorecard import ScorecardModel
lazy from symml.models.theory import Theory
lazy from symml.review.analysis.statement_diff import format_rule

CLASS_SUFFIX = re.compile(
    rf"(?:^|\s|(?<=\}}))(?:as|is(?!\s+missing))\s+({QUOTED}|[^\s{{}},]+?)\s*[.?]?$"
)
FLAG_VALUES = ("true", "false")
# A fact has no variables, so a capitalized word in one is a symbol.
CAPITALIZED_WORD = re.compile(rf"{QUOTED}|(?<![\w.])([A-Z][\w.-]*\b)(?![\w(])")


@dataclass(frozen=True)
class ClassificationRequest:
    """An observation to classify, and the class in its `as CLASS` suffix, if any."""

    observation: Observation
    expected_class: Constant | None = None


class Prediction(NamedTuple):
    """The predicted value for one observation. The fields are the keys of CSV and JSON output."""

    prediction: Constant
    rule: str = ""
    confidence: float = float("nan")


def parse_classification_request(workspace: Workspace, text: str) -> ClassificationRequest:
    """Parse `text`: facts or an observation's name, optionally followed by `as CLASS`."""
    model = workspace.model
    class_match = CLASS_SUFFIX.search(text)
    text = text[: class_match.start()] if class_match else text
    expected_class = parse_class(model, class_match[1]) if class_match else None
    schema = get_schema(model)
    if not text.strip():
        examples = [
            f"{attribute.name} = {show((*attribute.categories, 1)[0])}" for attribute in schema[:2]
        ]
        fix = f"give its facts, as in `classify {', '.join(examples) or 'size = 3'}`"
        raise QueryError("there is nothing to classify", fix=fix)
    for observation in workspace.kb.program.find(Observation):
        if show(observation.name) == text.strip(" ."):
            return ClassificationRequest(observation, expected_class)
    name = text.strip(" .")
    if isinstance(model, Theory) and model.predicate and re.fullmatch(r"\w+", name):
        fix = f"load its facts and ask `{model.predicate[0]}({name})`, or give the facts here"
        raise QueryError(f"there is no observation {name}", fix=fix)
    text = CAPITALIZED_WORD.sub(lambda match: f"'{match[1]}'" if match[1] else match[0], text)
    attributes = [*schema, *(replace(attribute, name=attribute.column) for attribute in schema)]
    return ClassificationRequest(
        _normalize_observation(parse_observation(text, attributes=attributes), schema),
        expected_class,
    )


def list_classes(model: Model) -> list[Constant]:
    if is_regressor(model) or not isinstance(model, HasClasses):
        return []
    return [to_constant(label) for label in model.classes_]


def parse_class(model: Model, text: str) -> Constant:
    classes = {format_category(label): label for label in list_classes(model)}
    input_text = str(parse_term(text)) if text[0] in "'\"" else text
    name = _match_name(input_text, list(classes))
    if name not in classes:
        fix = suggest_name(name, classes) or f"its classes are: {', '.join(classes) or 'none'}"
        raise QueryError(f"the model has no class {text}", fix=fix)
    return classes[name]


def print_classification(
    workspace: Workspace, request: ClassificationRequest, output_options: OutputOptions
) -> None:
    """Print the predicted class or, if `request` has an expected class, whether that holds.

    The default engine is forward chaining for the former, and backward chaining for the latter.
    """
    model = workspace.model
    target = model.target_.name if isinstance(model, HasTarget) else "class"
    is_structured = output_options.output_format in (OutputFormat.CSV, OutputFormat.JSON)
    if request.expected_class is None:
        result = _predict_observation(
            workspace, request.observation, output_options.engine or "forward"
        )
        if isinstance(model, ScorecardModel):
            _print_score(model, request.observation, result, output_options)
        elif is_structured:
            write_numeric_rows(result._fields, [result], output_options.output_format)
        else:
            print_result(_format_prediction(model, target, *result))
        return
    if _has_rules(model):
        goal, is_positive = _build_goal(model, request.observation, request.expected_class)
        answers = workspace.kb.query(
            goal, output_options.engine or "backward", [request.observation]
        )
        holds = bool(answers) == is_positive
    else:
        holds = (
            _predict_observation(workspace, request.observation, None).prediction
            == request.expected_class
        )
    if is_structured:
        write_numeric_rows(
            ["class", "holds"], [[request.expected_class, holds]], output_options.output_format
        )
    else:
        opening = f"true: {target} is" if holds else f"false: {target} is not"
        print_result(f"{opening} {show(request.expected_class)}")


def _print_score(
    model: ScorecardModel, observation: Observation, result: Prediction, options: OutputOptions
) -> None:
    """Print `result` with the score and the rules that add points, largest first."""
    [points] = model.compute_points([observation]).tolist()
    if options.output_format in (OutputFormat.CSV, OutputFormat.JSON):
        header = [*result._fields, "score"]
        write_numeric_rows(header, [[*result, sum(points)]], options.output_format)
        return
    start, *terms = zip(points, model.rules_, strict=True)
    terms = sorted((term for term in terms if term[0]), key=lambda term: -abs(term[0]))
    lines = [
        _format_prediction(model, model.target_.name, result.prediction, "", result.confidence)
    ]
    lines += [f"{format_points(added):>7}  {format_rule(rule)}" for added, rule in (start, *terms)]
    print_result("\n".join([*lines, f"{sum(points):>7}  score: {model.block.outcome}"]))


def explain_classification(
    workspace: Workspace,
    request: ClassificationRequest,
    output_options: OutputOptions,
    is_why_not: bool,
) -> None:
    """Print why the observation has its class or, if `is_why_not`, why it has no other class."""
    model, observation = workspace.model, request.observation
    if not _has_rules(model):
        _explain_without_rules(model, observation, output_options)
        return
    if request.expected_class is not None:
        labels = [request.expected_class]
    else:
        predicted_class = _predict_observation(workspace, observation, None).prediction
        labels = [predicted_class]
        if is_why_not:
            labels = [label for label in list_classes(model) if label != predicted_class] or labels
    if output_options.output_format in (OutputFormat.CSV, OutputFormat.JSON):
        labels = labels[:1]  # one document holds one explanation
    for label in labels:
        goal, _ = _build_goal(model, observation, label)
        answer_goal(workspace, goal, output_options, [observation])


def _has_rules(model: Model) -> TypeIs[BlockModel | Theory]:
    return isinstance(model, BlockModel | Theory)


def _build_goal(
    model: BlockModel | Theory, observation: Observation, label: Constant
) -> tuple[Atom, bool]:
    """Return a goal, and its truth value when `observation` has class `label`."""
    if isinstance(model, BlockModel):
        return Atom(model.block.name, (observation.name, label)), True
    assert model.predicate
    name, arity = model.predicate
    if arity != 1:
        example = Atom(name, tuple(Var(f"X{index + 1}") for index in range(arity)))
        raise ModelError(f"{name} has arity {arity}, not 1", fix=f"ask `{example}` as a query")
    return Atom(name, (observation.name,)), label == "pos"


def _predict_observation(
    workspace: Workspace, observation: Observation, engine: str | None
) -> Prediction:
    match model := workspace.model:
        case Theory():
            holds = workspace.kb.query(
                _build_goal(model, observation, "pos")[0], engine, [observation]
            )
            return Prediction("pos" if holds else "neg")
        case ScorecardModel():
            [(label, name)] = workspace.kb.classify(observation, model.block.name, engine)
            return Prediction(label, name, float(model.decide([observation]).confidence[0]))
        case Classifier():
            [(label, name)] = workspace.kb.classify(observation, model.block.name, engine)
            if model.regression:
                return Prediction(label, name)
            deciding_rule = next(rule for rule in model.rules_ if rule.name == name)
            return Prediction(label, name, compute_rule_precision(deciding_rule))
        case SupportsDecide():
            decisions = model.decide(_to_model_input(model, observation))
            return Prediction(
                to_constant(decisions.prediction[0]), "", float(decisions.confidence[0])
            )
        case Predictor():
            return Prediction(to_constant(model.predict(_to_model_input(model, observation))[0]))
    raise ModelError("this model does not classify", fix="`load` or `learn` one that does")


def _format_prediction(
    model: Model, target: str, prediction: Constant, rule: str, confidence: float
) -> str:
    value = f"{prediction:.6g}" if isinstance(prediction, float) else show(prediction)
    confidence_text = "" if math.isnan(confidence) else f"  (confidence {confidence:.1%})"
    rules = model.rules_ if rule and isinstance(model, HasRules) else ()
    rule_lines = [
        f"\n  {candidate_rule}" for candidate_rule in rules if candidate_rule.name == rule
    ]
    return f"{target} = {value}{confidence_text}{''.join(rule_lines)}"


def _explain_without_rules(
    model: Model, observation: Observation, output_options: OutputOptions
) -> None:
    """Print the model's own explanation if it has one, and otherwise the class probabilities."""
    rows = _to_model_input(model, observation)
    is_table = output_options.output_format in (None, OutputFormat.TABLE)
    if is_table and isinstance(model, SupportsExplain):
        print_result(model.explain(rows)[0])
    elif list_classes(model) and isinstance(model, SupportsProba):
        probabilities = zip(list_classes(model), model.predict_proba(rows)[0].tolist(), strict=True)
        write_numeric_rows(
            ["class", "probability"], list(probabilities), output_options.output_format
        )
    else:
        fix = "learn `--with rules` or `--with tree` for a model that has reasons"
        raise ModelError("this model has no rules, so it cannot say why", fix=fix)


def _to_model_input(model: Model, observation: Observation) -> Dataset:
    """Convert `observation` to input for `model`. Omitted attributes become missing values."""
    is_relational = isinstance(model, Estimator) and model.propositionaliser_ is not None
    if is_relational or not is_propositional([observation]) or not isinstance(model, HasSchema):
        return [observation]
    values_by_name = {fact.name: fact.args[1] for fact in observation.facts}
    return as_table(
        [{attribute.column: values_by_name.get(attribute.name) for attribute in model.schema_}],
        model.schema_,
    )


def _normalize_observation(observation: Observation, schema: Sequence[Attribute]) -> Observation:
    """Return `observation` with attribute names and values in the spelling of `schema`."""
    if not schema or not is_propositional([observation]):
        return observation
    attributes_by_name = {attribute.column: attribute for attribute in schema}
    attributes_by_name |= {attribute.name: attribute for attribute in schema}
    provided_names = {fact.name for fact in observation.facts}
    omitted_names = [attribute.name for attribute in schema if attribute.name not in provided_names]
    facts = []
    for fact in observation.facts:
        attribute = attributes_by_name.get(_match_name(fact.name, list(attributes_by_name)))
        if attribute:
            if attribute.is_ordered and is_missing_cell(fact.args[1]):
                continue
            fact = Atom(
                attribute.name, (observation.name, normalize_value(attribute, fact)), fact.span
            )
        elif fix := suggest_name(fact.name, omitted_names):
            raise DataError(f"the model has no attribute {fact.name}", fact.span, fix)
        else:
            log_note(f"the model has no attribute {fact.name}; `list` shows those that it has")
        facts.append(fact)
    return replace(observation, facts=tuple(facts))


def list_categories(attribute: Attribute) -> Sequence[str]:
    """Return the categories of `attribute`. A flag has both, even if rules test only one."""
    is_flag = attribute.categories and set(attribute.categories) <= set(FLAG_VALUES)
    return FLAG_VALUES if is_flag else attribute.categories


def normalize_value(attribute: Attribute, fact: Atom) -> Constant:
    if attribute.kind == CATEGORY:
        categories = list_categories(attribute)
        value = _match_name(format_category(fact.args[1]), categories)
        if categories and value not in categories:
            hint = suggest_name(value, categories) or "it counts as an unseen value"
            log_note(f"the model lists no {attribute.name} {show(value)}: {hint}")
        return value
    parsed_cell = parse_cell(fact.args[1]) if isinstance(fact.args[1], str) else None
    candidates = (
        parsed_cell.interpretations
        if parsed_cell and parsed_cell[:2] == (attribute.kind, "")
        else ()
    )
    interpretations = {candidate for candidate in candidates if candidate is not None}
    try:
        code = (
            interpretations.pop() if len(interpretations) == 1 else attribute.encode(fact.args[1])  # type: ignore[arg-type]
        )
        return attribute.decode(float(code))
    except ValueError, TypeError, OverflowError:
        cause = f"{attribute.name} is a {attribute.kind}, and {show(fact.args[1])} is not"
        if interpretations:
            canonical_example = "'2024-01-31'" if attribute.kind == DATE else "1234.5"
            cause = f"{show(fact.args[1])} can be read in two ways"
            raise DataError(cause, fact.span, f"write it in the form {canonical_example}") from None
        raise DataError(cause, fact.span, "leave the attribute out if it is not known") from None


def _match_name(input_text: str, candidates: Sequence[str]) -> str:
    """Return the unique candidate that matches ignoring case and spacing, or else `input_text`."""
    if input_text in candidates:
        return input_text
    candidates_by_key = index_by_unique_key(candidates, normalize_name)
    return candidates_by_key.get(normalize_name(input_text), input_text)
