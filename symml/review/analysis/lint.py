"""Checking a knowledge base or a model for likely mistakes."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial

from symml.data.dataset import Dataset, Labels
from symml.engine.constraints import Violation, iter_type_violations
from symml.engine.knowledge_base import KnowledgeBase
from symml.engine.undefined_predicates import build_undefined_error
from symml.errors import LimitError, ModelError, QueryError, Span, suggest_name
from symml.logic.blocks.checksum import is_stale
from symml.logic.classifiers import ClassifierBlock, Condition, Test
from symml.logic.clauses import Clause, Predicate
from symml.logic.facts import find_fact_spans
from symml.logic.integrity import Constraint, TestCase
from symml.logic.printer import show
from symml.logic.probabilistic_clauses import ProbabilisticClause
from symml.logic.program import Program
from symml.logic.safety import iter_variable_occurrences
from symml.logic.schema import format_category
from symml.logic.scorecards import ScorecardBlock
from symml.logic.syntax.term_printer import format_indicator
from symml.models.block_model import BlockModel
from symml.models.classifier import Classifier
from symml.models.probabilistic_logic.relaxation import find_uncertain_predicates
from symml.models.protocol import (
    AssociationModel,
    HasProgram,
    Model,
    ProbabilisticModel,
    RuleSetModel,
    get_model,
)
from symml.models.scorecard import ScorecardModel
from symml.models.theory import Theory
from symml.review.analysis.diagnostic import NOTE, WARNING, Diagnostic
from symml.review.analysis.model_evaluation import TRAINING, ModelEvaluation, get_stored_source
from symml.review.analysis.overlaps import find_overlaps
from symml.review.analysis.rule_validation import validate_rules
from symml.review.analysis.score_lint import find_score_faults
from symml.review.analysis.statement_diff import get_program
from symml.review.definitions import ProgramIndex, iter_atoms

MAX_SUGGESTIONS = 10  # each compares an undefined name with every defined one
STALE_MESSAGE = (
    "the rules were edited after their evidence was counted: recount with --data and --write"
)


def check(
    model: Model,
    data: Dataset | ModelEvaluation[RuleSetModel] | None = None,
    y: Labels | None = None,
) -> list[Diagnostic]:
    """Find likely mistakes in a knowledge base or a model, and validate its rules on data.

    Parameters
    ----------
    model : fitted estimator, model or KnowledgeBase
        The object to check.
    data : path, list of paths, dataset or ModelEvaluation, default=None
        Examples in any form that `model` predicts on. Enables the checks for weak rules, drift
        and new categories.
    y : array-like or str, default=None
        The true values, or the name of their column. Defaults to the model's target column.

    Returns
    -------
    list of Diagnostic
        Warnings first and then notes, each in line order.

    Raises
    ------
    ModelError
        If `data` is given and `model` is not a classifier or a theory.
    DataError
        If `data` cannot be read as input of `model`.
    LimitError
        If the comparison of the rules takes more than two million search steps.

    Examples
    --------
    >>> import symml
    >>> model = symml.Classifier.parse('''classifier risk {
    ...   r1: if age > 30 then low.
    ...   r2: if age > 40 then high.
    ...   otherwise high.
    ... }''')
    >>> [(diagnostic.kind, diagnostic.rule) for diagnostic in symml.check(model)]
    [('shadowed', 'r2')]
    """
    model = get_model(model)
    source = model.source if isinstance(model, ProbabilisticModel) else None
    subject = KnowledgeBase(source) if source else model
    diagnostics = [*_check_program(subject)] if isinstance(subject, HasProgram) else []
    if get_program(model) is None:
        diagnostics.append(
            Diagnostic("unchecked", NOTE, "the model was not checked, as it has no rules")
        )
    if data is not None:
        if not isinstance(model, RuleSetModel):
            cause = "only a model with rules can be checked against data"
            raise ModelError(cause, fix="use `symml score`, or choose a classifier with --name")
        diagnostics += validate_rules(
            data if isinstance(data, ModelEvaluation) else ModelEvaluation(model, data, y)
        )
    return sorted(
        diagnostics,
        key=lambda diagnostic: (
            diagnostic.level != WARNING,
            diagnostic.span.line if diagnostic.span else 0,
        ),
    )


def _check_program(model: HasProgram) -> Iterator[Diagnostic]:
    definitions = ProgramIndex(model.program)
    blocks = [model.block] if isinstance(model, BlockModel) else [*definitions.blocks.values()]
    for block in blocks:
        model_class = ScorecardModel if isinstance(block, ScorecardBlock) else Classifier
        block_model = (
            model if isinstance(model, model_class) else model_class(model.program, name=block.name)
        )
        if isinstance(block_model, ScorecardModel):
            yield from find_score_faults(block_model)
            yield from _find_unknown_classes(block_model)
        else:
            yield from find_overlaps(block_model)
        yield from _find_unknown_categories(block)
        if is_stale(block):
            yield Diagnostic("stale", WARNING, STALE_MESSAGE, block.span)
    if isinstance(model, Theory) and model.stale:
        yield Diagnostic("stale", WARNING, STALE_MESSAGE)
    yield from _find_singleton_variables(definitions)
    yield from _find_duplicate_names("test", model.program.find(TestCase))
    yield from _find_duplicate_names("constraint", model.program.find(Constraint))
    if isinstance(model, KnowledgeBase):
        yield from _find_violated_constraints(model)
    roots = _find_root_predicates(definitions, model)
    if uncertain := find_uncertain_predicates(model.program):
        # A query or an observation may use any predicate, so none is reported as unused.
        clauses = [
            Clause(head, clause.body, clause.span)
            for clause in model.program.find(ProbabilisticClause)
            for head in clause.heads
        ]
        definitions = ProgramIndex(Program((*model.program.statements, *clauses)))
    yield from _find_undefined_predicates(definitions, model, roots, uncertain)
    if not uncertain:
        yield from _find_unused_predicates(definitions, roots)


def _find_duplicate_names(
    keyword: str, statements: Sequence[TestCase | Constraint]
) -> Iterator[Diagnostic]:
    first_statements: dict[str, TestCase | Constraint] = {}
    for statement in statements:
        if (first := first_statements.setdefault(statement.name, statement)) is not statement:
            location = f" (the first is at {first.span})" if first.span else ""
            text = f"{keyword} {show(statement.name)} is defined twice{location}: rename one"
            yield Diagnostic("duplicate", WARNING, text, statement.span, statement.name)


def _find_violated_constraints(knowledge_base: KnowledgeBase) -> Iterator[Diagnostic]:
    for constraint in knowledge_base.constraints:
        try:
            answers = knowledge_base.query(constraint.body)
        except (QueryError, LimitError) as error:
            text = f"constraint {show(constraint.name)} cannot be evaluated: {error.cause}"
            yield Diagnostic("constraint", WARNING, text, constraint.span, constraint.name)
            continue
        if answers:
            text = str(Violation(constraint, answers))
            yield Diagnostic("constraint", WARNING, text, constraint.span, constraint.name)
    query = partial(knowledge_base.query, engine="forward")
    for constraint, message in iter_type_violations(knowledge_base.program, query):
        text = f"the declaration of {show(constraint.name)} {message}"
        yield Diagnostic("constraint", WARNING, text, constraint.span, constraint.name)


def _find_unknown_categories(block: ClassifierBlock) -> Iterator[Diagnostic]:
    declared = (*block.attributes, *filter(None, [block.target]))
    categories_by_name = {attribute.name: frozenset(attribute.categories) for attribute in declared}
    for rule in block.rules:
        used_values = [
            (test.attribute, tested_value)
            for test in rule.body
            if isinstance(test, Test)
            for tested_value in test.values
        ]
        if block.target and not isinstance(block, ScorecardBlock):
            used_values.append((block.target.name, rule.label))
        for name, value in used_values:
            categories = categories_by_name.get(name)
            text = format_category(value)
            if categories and text not in categories:
                message = f"{rule.name} names {text}, which is not a category of {name}"
                if suggestion := suggest_name(text, categories):
                    message += f"; {suggestion}"
                yield Diagnostic("unknown-category", WARNING, message, rule.span, rule.name)


def _find_unknown_classes(model: ScorecardModel) -> Iterator[Diagnostic]:
    target = model.target_
    for text in map(format_category, model.classes_.tolist()):
        if target.categories and text not in target.categories:
            message = f"`decide` names {text}, which is not a category of {target.name}"
            yield Diagnostic("unknown-category", WARNING, message, model.block.span)


def _find_singleton_variables(definitions: ProgramIndex) -> Iterator[Diagnostic]:
    bodies: list[tuple[Sequence[Condition], Span | None, str]] = []
    bodies += [((clause.head, *clause.body), clause.span, "") for clause in definitions.clauses]
    bodies += [
        (rule.body, rule.span, rule.name)
        for block in definitions.blocks.values()
        for rule in block.rules
    ]
    for body, span, rule_name in bodies:
        literals = [condition for condition in body if not isinstance(condition, Test)]
        counts = Counter(iter_variable_occurrences(*literals))
        for variable, count in counts.items():
            name = variable.name
            if count > 1 or name.startswith("_"):
                continue
            other_names = (other.name for other in counts if other.name != name)
            fix = suggest_name(name, other_names) or "write _ if that is meant"
            text = f"the variable {name} occurs only once; {fix}"
            yield Diagnostic("singleton", WARNING, text, span, rule_name)


def _find_undefined_predicates(
    definitions: ProgramIndex, model: HasProgram, roots: list[Predicate], uncertain: set[Predicate]
) -> Iterator[Diagnostic]:
    """Yield a warning per undefined predicate, and one note for those that the data must supply.

    A name that resembles a defined one is treated as a typo, unless the model was learned.
    """
    supplied = (
        definitions.attribute_predicates
        | definitions.observed_predicates
        | definitions.dynamic_predicates
        | uncertain
        | (model.registered_predicates if isinstance(model, KnowledgeBase) else set())
    )
    reachable = set(definitions.find_reachable_predicates(roots))
    defined = definitions.defined_predicates | definitions.observed_predicates
    is_learned = get_stored_source(model) == TRAINING
    suggestion_candidates = [] if is_learned else [name for name, _ in defined - {*roots}]
    data_calls, warning_count = [], 0
    for predicate, atom in definitions.first_calls.items():
        if not definitions.is_external(predicate) or predicate in supplied:
            continue
        if (
            predicate in reachable
            and not definitions.observations
            and not suggest_name(atom.name, suggestion_candidates)
        ):
            data_calls.append(atom)
        elif (warning_count := warning_count + 1) > MAX_SUGGESTIONS:
            text = f"{format_indicator(predicate)} is not defined"
            yield Diagnostic("undefined", WARNING, text, atom.span)
        else:
            error = build_undefined_error(atom, defined)
            yield Diagnostic("undefined", WARNING, f"{error.cause}; {error.fix}", atom.span)
    if data_calls:
        indicators = ", ".join(f"{atom.name}/{len(atom.args)}" for atom in data_calls)
        text = f"the data must give what is not defined here: {indicators}"
        yield Diagnostic("undefined", NOTE, text, data_calls[0].span)


def _find_root_predicates(definitions: ProgramIndex, model: HasProgram) -> list[Predicate]:
    """Return the predicates that `model` predicts, or an empty list for a plain knowledge base."""
    if isinstance(model, AssociationModel):
        return list(definitions.defined_predicates)
    target = model.predicate if isinstance(model, Theory) else None
    return [(name, 2) for name in definitions.blocks] + ([target] if target else [])


def _find_unused_predicates(
    definitions: ProgramIndex, roots: list[Predicate]
) -> Iterator[Diagnostic]:
    """Yield a note per predicate that is unreachable from `roots`.

    Without roots, any rule may be queried, so only facts that no rule reads are reported.
    """
    if roots:
        used = {*definitions.find_reachable_predicates(roots)}
    elif definitions.rules:
        used = {*definitions.first_calls, *definitions.rules}
    else:
        return
    checked_bodies = [constraint.body for constraint in definitions.program.find(Constraint)]
    checked_bodies += [test.body for test in definitions.program.find(TestCase)]
    checked = [atom.predicate for body in checked_bodies for atom in iter_atoms(body)]
    used.update(definitions.find_reachable_predicates(checked))
    for predicate in sorted(definitions.defined_predicates - used):
        subject_text = "the model never" if roots else "no rule"
        text = f"{predicate[0]}/{predicate[1]} is defined, but {subject_text} uses it"
        yield Diagnostic("unused", NOTE, text, _find_first_span(definitions, predicate))


def _find_first_span(definitions: ProgramIndex, predicate: Predicate) -> Span | None:
    if predicate in definitions.rules:
        return definitions.rules[predicate][0].span
    fact = definitions.facts[predicate][0]
    return fact.span or find_fact_spans(definitions.program, [fact])[fact]
