"""First-order models: the clauses of one predicate, and classifiers of a database's rows.

:- set(target, eastbound/1).
eastbound(T) :- has_car(T, C), short(C), closed(C).  % r1 [pos: 5]
% otherwise [neg: 5]

Neither model stores the background knowledge, which is supplied with the examples.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import count, filterfalse

import numpy as np

from symml.data.relational.examples import NEG, POS, Examples
from symml.engine.knowledge_base import KnowledgeBase
from symml.engine.limits import Limits
from symml.engine.mutable_program import DEFAULT_LIMITS
from symml.engine.standard_library import is_built_in
from symml.engine.undefined_predicates import is_prolog_only
from symml.errors import DataError, ModelError
from symml.files import PathLike
from symml.logic.blocks.checksum import compute_checksum
from symml.logic.classifiers import OTHERWISE, Rule, Test
from symml.logic.clauses import Atom, Clause, Comments, Literal, Predicate
from symml.logic.dependency_graph import build_call_graph, find_reachable, iter_calls
from symml.logic.facts import iter_table_atoms
from symml.logic.program import Directive, FactFile, Facts, Program, Statement
from symml.logic.schema import Attribute
from symml.logic.terms import Constant, Struct, Var, split_list
from symml.logic.unification import list_leaf_terms
from symml.measures.scores import accuracy
from symml.models.classifier import Classifier, compute_rule_precision
from symml.models.clause_coverage import find_first_proving_clause
from symml.models.decisions import Decisions
from symml.models.directives import get_directive_value, get_target_predicate
from symml.models.labels import align_labels, count_by_group, sort_label_counts
from symml.progress import log_note
lazy from symml.data.dataset import Dataset, Labels, SampleWeight
lazy from symml.data.relational.first_order import convert_database, read_database_with_keys
lazy from symml.data.relational.reader import (
    read_atoms,
    remove_target_leakage,
    require_single_database,
)

BACKGROUND_RULE_NAME = "background"
EVIDENCE_PATTERN = re.compile(r"%\s*(\w+)\s*\[((?:\s*(?:pos|neg):\s*\d+\s*,?)*)\]")


@dataclass(frozen=True)
class TheoryRule:
    """A clause, with class counts of the examples that it proved first. `otherwise` has none."""

    name: str
    clause: Clause | None
    counts: tuple[tuple[Constant, float], ...] = ()

    @property
    def label(self) -> str:
        return NEG if self.name == OTHERWISE else POS

    @property
    def conditions(self) -> tuple[Literal, ...]:
        return self.clause.body if self.clause else ()

    @property
    def comment(self) -> str:
        counts = ", ".join(f"{label}: {count}" for label, count in self.counts)
        return f"% {self.name} [{counts}]" if counts else f"% {self.name}"

    def __str__(self) -> str:
        return f"{self.clause}  {self.comment}" if self.clause else self.comment


class Theory(KnowledgeBase):
    """A knowledge base that labels atoms of one predicate: `pos` if provable, otherwise `neg`.

    The directive `:- set(target, name/arity).` names the predicate. Without it, the predicate is
    that of the examples. Use `Theory.parse` or `symml.load` to create a theory from text.

    Parameters
    ----------
    program : Program, optional
        The parsed clauses and directives. Empty by default.
    limits : Limits, default=Limits()
        The resource limits for each query.

    Attributes
    ----------
    predicate : tuple of (str, int) or None
        The name and arity in the `target` directive.
    rules_ : list of TheoryRule
        The target's clauses in order, then `otherwise`.
    helper_clauses : list of Clause
        The clauses of the other predicates that the target calls, such as invented ones.
    classes_ : ndarray of shape (2,)
        The labels `neg` and `pos`.
    stale : bool
        Whether the clauses were edited after their evidence was counted.

    Examples
    --------
    >>> theory = Theory.parse("child(X, Y) :- parent(Y, X).")
    >>> examples = Examples.of("parent(ann, bob).", ["child(bob, ann)"], ["child(ann, bob)"])
    >>> theory.predict(examples).tolist()
    ['pos', 'neg']
    """

    family_name = "theory"
    regression = False
    classes_ = np.array([NEG, POS], object)

    @classmethod
    def from_clauses(
        cls, clauses: Sequence[Clause], examples: Examples, limits: Limits = DEFAULT_LIMITS
    ) -> Theory:
        """Build a theory from learned clauses.

        Parameters
        ----------
        clauses : sequence of Clause
            The clauses of the target predicate, in order, and of any helper predicates.
        examples : Examples
            Labelled examples, from which each clause's evidence is counted.
        limits : Limits, default=Limits()
            The resource limits for that count.

        Returns
        -------
        Theory
        """
        predicate = examples.predicate
        target = Directive("set", ("target", Struct("/", predicate)))
        rule_indices = cls(Program((target, *clauses)), limits).get_rule_indices(examples)
        helpers = [clause for clause in clauses if clause.head.predicate != predicate]
        clauses = [clause for clause in clauses if clause.head.predicate == predicate]
        counts = count_by_group(
            rule_indices, (np.asarray(examples.labels) == POS).astype(int), (len(clauses) + 2, 2)
        )
        evidence = [sort_label_counts((NEG, POS), row) for row in counts.tolist()]
        rules = [
            TheoryRule(f"r{k}", clause, evidence[k - 1]) for k, clause in enumerate(clauses, 1)
        ]
        statements: list[Statement] = [
            target,
            Directive("set", ("checksum", compute_clauses_checksum([*clauses, *helpers]))),
            *helpers,
        ]
        if not clauses:
            statements.append(Directive("dynamic", (Struct("/", predicate),)))
        for clause, rule in zip(clauses, rules, strict=True):
            statements.append(replace(clause, comments=Comments(trailing=rule.comment)))
        otherwise = TheoryRule(OTHERWISE, None, evidence[len(clauses)])
        return cls(Program(tuple(statements), (otherwise.comment,)))

    @property
    def predicate(self) -> Predicate | None:
        return get_target_predicate(self.program)

    @property
    def rules_(self) -> list[TheoryRule]:
        """The target's clauses in order, then `otherwise`."""
        return self._build_rules(self.predicate)

    @property
    def helper_clauses(self) -> list[Clause]:
        """The clauses of the other predicates that the target calls, such as invented ones."""
        target, clauses = self.predicate, self.program.find(Clause)
        graph = build_call_graph(clauses)
        called = (
            find_reachable([target], lambda predicate: graph.get(predicate, ())) if target else {}
        )
        return [clause for clause in clauses if clause.head.predicate in called.keys() - {target}]

    @property
    def stale(self) -> bool:
        """Whether the clauses were edited after their evidence was counted."""
        stored_checksum = get_directive_value(self.program, "checksum")
        clauses = [rule.clause for rule in self.rules_ if rule.clause]
        # The checksum includes invented helpers, but not clauses that a user has added.
        checksums = map(compute_clauses_checksum, (clauses, clauses + self.helper_clauses))
        return stored_checksum not in (None, *checksums)

    def read_data(
        self, paths: Sequence[PathLike], target: str | None = None, labelled: bool = True
    ) -> tuple[Examples, Labels | None]:
        """Read examples of the target predicate and their background.

        Parameters
        ----------
        paths : sequence of path-like
            The files with the examples and the background.
        target : str, optional
            Ignored, since the theory names its predicate.
        labelled : bool, default=True
            Whether the examples must have labels.

        Returns
        -------
        X : Examples
        y : array-like or None
        """
        examples = read_atoms(paths, self.predicate, labelled)
        # A learned theory has a checksum, and is evaluated on its own clauses alone.
        if labelled and get_directive_value(self.program, "checksum"):
            examples = remove_target_leakage(examples)
        return examples, examples.target

    def get_rule_indices(self, X: Dataset) -> np.ndarray:
        """Find the first clause that proves each example.

        Parameters
        ----------
        X : Examples
            Atoms of the target predicate, with their background.

        Returns
        -------
        ndarray of shape (n_samples,)
            Indices into `rules_`, or `len(rules_)` for an atom that only the background proves.
        """
        X = _validate_examples(X)
        if not len(X):
            return np.zeros(0, np.intp)
        if self.predicate not in (None, X.predicate):
            raise ModelError(f"this model is not about {'/'.join(map(str, X.predicate))}")
        clauses = [rule.clause for rule in self._build_rules(X.predicate) if rule.clause]
        bodies = (clause.body for clause in clauses + self.helper_clauses)
        program = merge_background(self.program, X.background, bodies)
        if not clauses and self.predicate is None:
            raise ModelError(f"this file has no rules for {'/'.join(map(str, X.predicate))}")
        if X.predicate in find_defined_predicates(X.background):
            goal = Atom(X.name, tuple(Var(f"A{k}") for k in range(X.predicate[1])))
            rule_indices = find_first_proving_clause(
                program, [*clauses, Clause(goal, (goal,))], X.rows, self.limits
            )
            # Swap the last two indices, so that `otherwise` precedes the background.
            return np.where(
                rule_indices < len(clauses), rule_indices, 2 * len(clauses) + 1 - rule_indices
            )
        return find_first_proving_clause(program, clauses, X.rows, self.limits)

    def decide(self, X: Dataset) -> Decisions:
        """Predict each example, and report the deciding rule.

        Parameters
        ----------
        X : Examples
            Atoms of the target predicate, with their background.

        Returns
        -------
        Decisions
            The confidence is the rule's training precision, or NaN if it has no counts.
        """
        rules, rule_indices = self._match_rules(X)
        labels = np.array([rule.label for rule in rules], object)
        names = np.array([rule.name for rule in rules], object)
        precisions = np.array([compute_rule_precision(rule) for rule in rules])
        return Decisions(labels[rule_indices], names[rule_indices], precisions[rule_indices])

    def predict(self, X: Dataset) -> np.ndarray:
        """Predict `pos` or `neg` for each example.

        Parameters
        ----------
        X : Examples
            Atoms of the target predicate, with their background.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return self.decide(X).prediction

    def predict_proba(self, X: Dataset) -> np.ndarray:
        """Return the frequencies of `neg` and `pos` in the evidence of each deciding rule.

        Parameters
        ----------
        X : Examples
            Atoms of the target predicate, with their background.

        Returns
        -------
        ndarray of shape (n_samples, 2)
            A rule without counts has probability 1 for its class.
        """
        decisions = self.decide(X)
        confidence = np.nan_to_num(decisions.confidence, nan=1)
        positive_probability = np.where(decisions.prediction == POS, confidence, 1 - confidence)
        return np.column_stack([1 - positive_probability, positive_probability])

    def score(
        self, X: Examples, y: Labels | None = None, sample_weight: SampleWeight | None = None
    ) -> float:
        """Return the accuracy.

        Parameters
        ----------
        X : Examples
            Atoms of the target predicate, with their background.
        y : array-like of shape (n_samples,), optional
            The true labels. Defaults to `X.labels`.
        sample_weight : array-like of shape (n_samples,), optional
            The weight of each example.

        Returns
        -------
        float
        """
        classes, y_true = align_labels(X.labels if y is None else y, self.classes_)
        weights = None if sample_weight is None else np.asarray(sample_weight)
        return accuracy(y_true, align_labels(self.predict(X), classes)[1], weights)

    def explain(self, X: Dataset) -> list[str]:
        """Return the text of the rule that decides each example. Use `why` for a full proof.

        Parameters
        ----------
        X : Examples
            Atoms of the target predicate, with their background.

        Returns
        -------
        list of str
        """
        rules, rule_indices = self._match_rules(X)
        texts = list(map(str, rules))
        return [texts[rule_index] for rule_index in rule_indices.tolist()]

    def _match_rules(self, X: Dataset) -> tuple[list[TheoryRule], np.ndarray]:
        X = _validate_examples(X)
        rule_indices = self.get_rule_indices(X)
        rules = self._build_rules(X.predicate if len(X) else None)
        return [*rules, TheoryRule(BACKGROUND_RULE_NAME, None)], rule_indices

    def _build_rules(self, predicate: Predicate | None) -> list[TheoryRule]:
        clauses: list[Clause] = []
        for statement in self.program.find(object):
            if isinstance(statement, Clause) and statement.head.predicate == predicate:
                clauses.append(statement)
            if not isinstance(statement, Facts):
                continue
            for table in statement.tables:
                if table.predicate == predicate:
                    clauses += [
                        Clause(atom, comments=statement.comments)  # type: ignore[attr-defined]
                        for atom in iter_table_atoms(table)
                    ]
        otherwise_comment = next((line for line in self.program.closing if OTHERWISE in line), "")
        rules = _assign_rule_names(
            [_parse_rule("", clause, clause.comments.trailing) for clause in clauses]
        )
        return [*rules, _parse_rule(OTHERWISE, None, otherwise_comment)]


class RelationalClassifier(Classifier):
    """A classifier that is evaluated together with the background of its examples."""

    def get_rule_indices(self, X: Dataset) -> np.ndarray:
        if get_directive_value(self.program, "keys") is not None:
            X = convert_database(X, self._list_aggregates())
        if not isinstance(X, Examples):
            if get_directive_value(self.program, "keys") is not None:
                fix = "read them with model.read_data([directory])"
                raise DataError("this model classifies the rows of a database", fix=fix)
            return super().get_rule_indices(X)
        model_statements = set(self.program.statements)
        background = Program(
            tuple(
                statement
                for statement in X.background.statements
                if statement not in model_statements
            )
        )
        if X.directives:
            self._validate_columns(X)
        knowledge_base = KnowledgeBase(
            Program(self.program.statements + background.statements), self.limits
        )
        index_by_name = {rule.name: rule_index for rule_index, rule in enumerate(self.rules_)}
        classifications = knowledge_base.classify(X.to_observations(), self.block.name)
        return np.array(
            [index_by_name[rule_name] for _, rule_name in classifications], dtype=np.intp
        )

    @property
    def read_data(self) -> Callable[..., tuple[Examples, Labels | None]]:
        """The database reader. Raises AttributeError if the model has no `keys` directive."""
        if get_directive_value(self.program, "keys") is None:
            raise AttributeError("without database keys, data is read as for any classifier")
        return self._read_database

    def _read_database(
        self, paths: Sequence[PathLike], target: str | None = None, labelled: bool = True
    ) -> tuple[Examples, Labels | None]:
        keys = map(str, split_list(get_directive_value(self.program, "keys") or "")[0])
        target = target or str(get_directive_value(self.program, "target"))
        terms = list_leaf_terms(tuple((rule.label, *rule.body) for rule in self.rules_))
        symbols = {term for term in terms if isinstance(term, str)}
        examples = read_database_with_keys(
            require_single_database(paths),
            target,
            list(keys),
            symbols,
            self._list_aggregates(),
            labelled,
        )
        return examples, examples.target

    def _list_aggregates(self) -> list[Attribute]:
        return [attribute for attribute in self.schema_ if attribute.definition]

    def _validate_columns(self, X: Examples) -> None:
        """Raise DataError if `X` lacks a column in the rules, which would then silently fail."""
        available_predicates = {*X.types, *find_defined_predicates(self.program)}
        bodies = (
            condition
            for rule in self.rules_
            for condition in rule.body
            if not isinstance(condition, Test)
        )
        for atom, _ in iter_calls(bodies):
            if atom.predicate not in available_predicates and not is_built_in(atom.predicate):
                cause = f"the rules need {atom.name}, and this database has no such table or column"
                raise DataError(cause, fix="give the same tables and columns as in training")


def _validate_examples(X: Dataset) -> Examples:
    if not isinstance(X, Examples) or not X.has_boolean_labels:
        fix = "give examples from symml.read_data or symml.Examples.of"
        raise DataError("this model classifies atoms such as f(a, b)", fix=fix)
    return X


def find_defined_predicates(program: Program) -> set[Predicate]:
    """Return the predicates that have facts or clauses in `program`."""
    heads = {clause.head.predicate for clause in program.find(Clause)}
    return heads | {table.predicate for facts in program.find(Facts) for table in facts.tables}


def merge_background(
    program: Program, background: Program, bodies: Iterable[Sequence[Literal]]
) -> Program:
    """Concatenate `program` and `background`, declaring undefined predicates of `bodies` dynamic.

    Raise DataError if `background` defines none of the predicates that `bodies` require from it.
    """
    merged = Program(program.statements + background.statements)
    required_predicates = {atom.predicate for body in bodies for atom, _ in iter_calls(body)}
    required_predicates = set(
        filterfalse(is_prolog_only, required_predicates - find_defined_predicates(program))
    )
    fact_file_names = {file.name for file in merged.find(FactFile)}
    undefined = sorted(
        predicate
        for predicate in required_predicates - find_defined_predicates(merged)
        if predicate[0] not in fact_file_names and not is_built_in(predicate)
    )
    names = ", ".join(f"{name}/{arity}" for name, arity in undefined)
    if undefined and len(undefined) == len(required_predicates):
        fix = "give the background file as well as the examples"
        raise DataError(f"the rules need {names}, of which there are no facts", fix=fix)
    if undefined:
        log_note(f"the background has no facts of {names}")
    return Program(
        (
            *merged.statements,
            *(Directive("dynamic", (Struct("/", predicate),)) for predicate in undefined),
        )
    )


def _parse_rule(name: str, clause: Clause | None, comment: str) -> TheoryRule:
    if not (match := EVIDENCE_PATTERN.match(comment)):
        return TheoryRule(name, clause)
    counts = tuple((label, int(count)) for label, count in re.findall(r"(\w+):\s*(\d+)", match[2]))
    return TheoryRule(match[1] if clause and match[1] != OTHERWISE else name, clause, counts)


def _assign_rule_names(rules: Sequence[TheoryRule]) -> list[TheoryRule]:
    """Return `rules`, with each missing or duplicate name replaced by the first unused `rN`."""
    first_by_name = {rule.name: rule for rule in reversed(rules) if rule.name}
    unused_names = (name for k in count(1) if (name := f"r{k}") not in first_by_name)
    return [
        rule if first_by_name.get(rule.name) is rule else replace(rule, name=next(unused_names))
        for rule in rules
    ]


def compute_clauses_checksum(clauses: Iterable[Clause]) -> str:
    return compute_checksum(Rule("", (clause.head, *clause.body), POS) for clause in clauses)
