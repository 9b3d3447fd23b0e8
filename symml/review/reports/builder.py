"""The content of a report for each type of model. The HTML, Markdown and xlsx exports format it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from symml.data.dataset import Dataset, Labels
from symml.learners.explanation_text import format_count
from symml.logic.probabilistic_clauses import ProbabilisticClause
from symml.models.classifier import Classifier
from symml.models.protocol import (
    AssociationModel,
    Clustering,
    HasProgram,
    HasRules,
    HasTarget,
    Model,
    ProbabilisticModel,
    RuleSetModel,
)
from symml.models.registry import get_family
from symml.models.scorecard import ScorecardModel
from symml.models.theory import Theory
from symml.review.analysis.model_evaluation import DecisionModel, ModelEvaluation
from symml.review.definitions import ProgramIndex
from symml.review.reports.band_tables import build_band_sections
from symml.review.reports.document import ConditionList, Percentage, ReportSection
from symml.review.reports.natural_language import RuleVerbalizer
from symml.review.reports.rule_tables import (
    RULES_TITLE,
    build_example_section,
    build_group_sections,
    build_rule_sections,
    build_score_sections,
    describe_evidence,
)
from symml.review.reports.scorecard_tables import build_points_section, describe_scorecard
lazy from symml.learners.clustering.base import BaseClusterer
lazy from symml.learners.clustering.hierarchy import HierarchicalClusterer
lazy from symml.review.pictures import draw
lazy from symml.review.reports.cluster_report import (
    build_clusterer_sections,
    build_rule_cluster_sections,
)

CLUSTER_TARGET = re.compile(r"cluster(_\d+)?")
MAX_TABLE_ROWS = 5000


@dataclass(frozen=True)
class Report:
    title: str
    summary: list[str]
    sections: list[ReportSection]
    warning: str = ""
    model: Model = field(kw_only=True, repr=False)
    picture: str = field(default="", kw_only=True, repr=False)  # SVG, in place of the model's own


def build_report(
    model: Model,
    data: Dataset | None = None,
    y: Labels | None = None,
    source: str | None = None,
    examples: bool = False,
) -> Report:
    """Return the report on `model`. The parameters are those of `export`."""
    if isinstance(model, Clustering) and isinstance(model, BaseClusterer):  # not a pipeline
        return _build_cluster_report(model, data, y)
    if isinstance(model, Classifier) and data is not None and _assigns_clusters(model):
        return _build_rule_cluster_report(model, data, y, source, examples)
    if isinstance(model, RuleSetModel):
        return _build_rule_report(
            model, None if data is None else ModelEvaluation(model, data, y), source, examples
        )
    scored_sections: list[ReportSection] = []
    if data is not None and isinstance(model, DecisionModel):
        scored_sections += build_score_sections(ModelEvaluation(model, data, y))
    match model:
        case ProbabilisticModel() if family := get_family(model):
            sections = [ReportSection(*table) for table in model.format_tables()]
            summary = f"A {family.title}. Each table gives probabilities."
            return Report(model.name, [summary], sections + scored_sections, model=model)
        case AssociationModel():
            return _build_association_report(model)
        case HasProgram():
            return Report(
                "Knowledge base", [], list(_build_background_sections(model)), model=model
            )
        case HasRules():
            summary = "These rules test the columns that the steps prepare, "
            summary += "so only symml can run them."
        case _:
            summary = "This model is numeric, and has no rules to review."
    description_section = ReportSection(
        "Model", ["Description"], [[line] for line in str(model).splitlines()]
    )
    return Report(
        type(model).__name__, [summary], [description_section, *scored_sections], model=model
    )


def _build_rule_report(
    model: RuleSetModel,
    evaluation: ModelEvaluation[RuleSetModel] | None,
    source: str | None,
    examples: bool,
) -> Report:
    scored_sections = list(build_score_sections(evaluation)) if evaluation else []
    predicate = model.predicate if isinstance(model, Theory) else None
    if isinstance(model, HasTarget):
        target: str | None = model.target_.column
    else:
        target = predicate[0] if predicate else None
    if isinstance(model, ScorecardModel):
        title, summary = f"Scorecard for {target}", describe_scorecard(model.block)
        rule_section = build_points_section(model, evaluation)
        scored_sections[:0] = build_band_sections(model, evaluation)
        example_sections = [build_example_section(evaluation)] if evaluation and examples else []
    else:
        rule_count_text = format_count(len(model.rules_) - 1, "rule")
        title = f"Rules for {target}"
        summary = [f"{rule_count_text}, tried in order. The first that holds decides."]
        rule_section, *example_sections = build_rule_sections(model, evaluation, examples)
    summary.append(describe_evidence(model, evaluation, source))
    is_stale = model.stale and not evaluation
    warning = "The rules were edited after these rows were counted." if is_stale else ""
    sections = [
        rule_section,
        *build_group_sections(model),
        *scored_sections,
        *_build_background_sections(model),
        *example_sections,
    ]
    return Report(title, summary, sections, warning, model=model)


def _build_background_sections(model: HasProgram) -> Iterator[ReportSection]:
    """Yield a section of the background clauses, and one of the fact counts by predicate."""
    definitions = ProgramIndex(model.program)
    verbalizer = RuleVerbalizer.from_model(model)
    target = model.predicate if isinstance(model, Theory) else None
    clauses = [clause for clause in definitions.clauses if clause.head.predicate != target]
    rows = [
        [
            verbalizer.format_condition(clause.head),
            ConditionList(map(verbalizer.format_condition, clause.body)),
        ]
        for clause in clauses
    ]
    if rows:
        yield ReportSection("Definitions", ["This holds", "If"], rows)
    uncertain_rows = [
        [
            " or ".join(map(verbalizer.format_condition, clause.heads)),
            ", ".join(map(str, clause.annotations)),
            ConditionList(map(verbalizer.format_condition, clause.body)),
        ]
        for clause in model.program.find(ProbabilisticClause)
    ]
    if uncertain_rows:
        yield ReportSection(
            "Probabilities", ["This holds", "With probability", "If"], uncertain_rows
        )
    facts = [[f"{name}/{arity}", len(atoms)] for (name, arity), atoms in definitions.facts.items()]
    if facts:
        yield ReportSection("Facts", ["Relation", "Facts"], facts)


def _build_cluster_report(model: BaseClusterer, data: Dataset | None, y: Labels | None) -> Report:
    """Return the cluster sizes and, if `data` is given, descriptions and profiles."""
    summary = [f"{model.n_clusters_} clusters of {len(model.labels_):,} rows."]
    if data is None:
        sizes = [list(pair) for pair in enumerate(np.bincount(model.labels_).tolist())]
        summary.append("With data, the report also describes and profiles each cluster.")
        section = ReportSection("Clusters", ["Cluster", "Rows"], sizes)
        return Report("Clusters", summary, [section], model=model)
    sections, picture = build_clusterer_sections(model, data, y)
    if isinstance(model, HierarchicalClusterer):
        sections[0] = replace(sections[0], plots=[draw(model)])
    return Report("Clusters", summary, sections, model=model, picture=picture)


def _assigns_clusters(model: Classifier) -> bool:
    """Return whether `model` has the target and the classes that `ConceptualClustering` saves."""
    is_numbered = model.classes_.dtype.kind == "i" and model.classes_.min() == 0
    return bool(CLUSTER_TARGET.fullmatch(model.target_.name) and is_numbered)


def _build_rule_cluster_report(
    model: Classifier, data: Dataset, y: Labels | None, source: str | None, examples: bool
) -> Report:
    """Return the report on the rules, with the clusters' sections. `y` is not the true cluster."""
    evaluation = ModelEvaluation[RuleSetModel](model, data)
    report = _build_rule_report(model, evaluation, source, examples)
    sections, picture = build_rule_cluster_sections(model, evaluation, data, y)
    return replace(report, sections=report.sections + sections, picture=picture)


def _build_association_report(model: AssociationModel) -> Report:
    """Return a report of the first `MAX_TABLE_ROWS` rules and itemsets."""
    rules = [
        [
            rule.name,
            ConditionList(map(str, rule.antecedent)),
            str(ConditionList(map(str, rule.consequent))),
            rule.count,
            Percentage(rule.support),
            Percentage(rule.confidence),
            rule.lift,
            rule.leverage,
            rule.conviction,
        ]
        for rule in model.rules_[:MAX_TABLE_ROWS]
    ]
    itemsets = [
        [ConditionList(map(str, itemset.items)), itemset.count, Percentage(itemset.support)]
        for itemset in model.itemsets_[:MAX_TABLE_ROWS]
    ]
    measure_titles = ["Baskets", "Support", "Confidence", "Lift", "Leverage", "Conviction"]
    text = "Confidence is how often the rule is right, and lift compares that with chance."
    sections = [ReportSection(RULES_TITLE, ["Rule", "If", "Then", *measure_titles], rules, text)]
    if itemsets:
        sections.append(ReportSection("Itemsets", ["Items", *measure_titles[:2]], itemsets))
    summary = [f"{len(model.rules_):,} rules from {model.itemsets_.n_baskets:,} baskets."]
    if max(len(model.rules_), len(model.itemsets_)) > MAX_TABLE_ROWS:
        summary.append(f"Each table stops at its first {MAX_TABLE_ROWS:,} rows.")
    return Report("Association rules", summary, sections, model=model)
