"""The `RelationalRules` estimator."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from symml.data.dataset import Dataset, Labels, SampleWeight, is_database_examples
from symml.data.observations import are_observations, to_observations
from symml.data.relational.examples import NEG, POS, Examples
from symml.data.relational.reader import (
    MAX_BASE_CASES,
    build_observation_examples,
    collect_target_facts,
)
from symml.errors import DataError
from symml.files import PathLike
from symml.learners.base.supervised import BaseClassifier, ClassWeight
from symml.logic.blocks.checksum import compute_checksum
from symml.logic.classifiers import OTHERWISE, THIS, ClassifierBlock, Evidence, Rule
from symml.logic.clauses import Clause, Literal
from symml.logic.program import Directive, Program
from symml.logic.schema import format_category
from symml.logic.terms import iter_variables
from symml.logic.unification import substitute
from symml.models.classifier import Classifier
from symml.models.decisions import Decisions
from symml.models.label_validation import resolve_labels, validate_labels, validate_weights
from symml.models.labels import attach_rule_counts, count_by_group, factorize_labels, to_constant
from symml.models.schema import build_model_program
from symml.models.theory import RelationalClassifier, Theory, TheoryRule
from symml.progress import log_note
lazy from symml.data.relational.first_order import convert_database
lazy from symml.learners.relational import closed_world
lazy from symml.learners.relational.background import BackgroundIndex
lazy from symml.learners.relational.deadline import Deadline
lazy from symml.learners.relational.declarations import is_allowed_in_body
lazy from symml.learners.relational.evidence import report_chance_fit
lazy from symml.learners.relational.induction import RuleInducer
lazy from symml.learners.relational.modes import assign_modes, format_modes
lazy from symml.learners.relational.recursion import is_recursion_possible
lazy from symml.learners.relational.synthesis.search import ProgramSynthesizer
lazy from symml.learners.relational.synthesis.tasks import (
    is_synthesis_task,
    list_callable_predicates,
)
lazy from symml.measures.split_significance import MIN_TESTED_COUNT

MAX_LOGGED_MODES = 40  # in the log; `modes_` has all of them
# The final count of examples loads the same facts again, in about this fraction of the time.
RELOAD_TIME_FRACTION = 1 / 3
MIN_RULE_SEARCH_SECONDS = 3  # needed after program synthesis to load the compiled kernels
LABEL_ALIASES = {POS: POS, "true": POS, "1": POS, NEG: NEG, "false": NEG, "0": NEG, "-1": NEG}


@dataclass(eq=False, repr=False)
class RelationalRules(BaseClassifier):
    """First-order rules learned from facts, observations or related tables.

    Argument types and modes are inferred, so no bias file is needed. From examples over lists,
    trees or numbers, it learns a recursive program that computes its output.

    Parameters
    ----------
    effort : float, default=1.0
        Multiplier of the search's work budget, in [0.01, 1000].
    time_limit : float or None, default=120.0
        Seconds after which `fit` returns the best rules found so far.
    literal_cost : float, default=1.0
        Number of errors that a literal must remove. Higher values produce shorter rules.
    class_weight : "balanced", dict or None, default=None
        Weight of each class in the search.
    recursion : bool, default=True
        Whether clauses may call the target predicate.
    modes : sequence of str, default=()
        Mode declarations that replace the inferred ones, such as
        `["has_car(+train, -car)", "len(+car, #length)"]`.
    exclude : collection of str, default=()
        Names of predicates, or of a table's columns, to ignore.
    random_state : int, default=0
        Seed for sampling large data.

    Attributes
    ----------
    rules_ : sequence of Rule or TheoryRule
        The rules in order, ending with `otherwise`.
    classes_ : ndarray
        The class labels.
    model_ : Theory or Classifier
        A theory if the examples are positive and negative atoms, otherwise a classifier.
    modes_ : list of str
        The mode declarations that the search used.
    timed_out_ : bool
        Whether `time_limit` was reached.

    Examples
    --------
    >>> data = Examples.of("size(a, small). size(b, big).", pos=["f(a)"], neg=["f(b)"])
    >>> print(RelationalRules().fit(data).rules_[0].clause)
    f(X) :- size(X, small).
    """

    model_: Theory | Classifier = field(init=False)
    modes_: list[str] = field(init=False)
    timed_out_: bool = field(init=False)

    effort: float = 1.0
    time_limit: float | None = 120.0
    literal_cost: float = 1.0
    class_weight: ClassWeight = None
    recursion: bool = True
    modes: Sequence[str] = ()
    exclude: Collection[str] = ()
    random_state: int = 0

    def fit(
        self, X: Dataset, y: Labels | None = None, sample_weight: SampleWeight | None = None
    ) -> Self:
        """Learn rules from labelled examples.

        Parameters
        ----------
        X : Examples, observations or table-like
            The training data.
        y : array-like, optional
            The labels. By default, those of `X`.
        sample_weight : array-like, optional
            Weights, which are rounded to integer repeat counts.

        Returns
        -------
        self

        Raises
        ------
        DataError
            If there are no examples, or atoms have no positive example.
        ModelError
            If a parameter is invalid.
        """
        self._validate_parameters()
        self._reset()
        deadline = Deadline(self.time_limit or np.inf)
        try:
            X = convert_database(X) if is_database_examples(X) else X
            examples, literal_cost = self._prepare_examples(X, y, sample_weight)
            learn_model = (
                self._learn_theory if examples.has_boolean_labels else self._learn_classifier
            )
            self.model_ = learn_model(examples, literal_cost, deadline)
        except BaseException:
            self._reset()
            raise
        self.timed_out_ = deadline.has_timed_out
        if self.timed_out_:
            log_note(
                f"reached the time limit of {self.time_limit:g} s: these are the best rules so far"
            )
        elif len(self.rules_) == 1 and len(self.classes_) > 1:
            log_note(
                "no rule removes enough errors for the cost of its literals; "
                "try class_weight=balanced or a lower literal_cost"
            )
        return self

    @property
    def rules_(self) -> Sequence[Rule | TheoryRule]:
        """The rules in order, each with its `name`, `conditions` and `counts`; `otherwise` last."""
        return self._fitted_model.rules_

    def predict(self, X: Dataset) -> np.ndarray:
        """Predict the class of each example.

        Parameters
        ----------
        X : Examples, observations or table-like

        Returns
        -------
        ndarray of shape (example_count,)
        """
        return self._fitted_model.predict(self._convert_input(X))

    def predict_proba(self, X: Dataset) -> np.ndarray:
        """Return the class frequencies of the training examples of each example's deciding rule.

        Parameters
        ----------
        X : Examples, observations or table-like

        Returns
        -------
        ndarray of shape (example_count, class_count)
        """
        return self._fitted_model.predict_proba(self._convert_input(X))

    def decide(self, X: Dataset) -> Decisions:
        """Return each example's prediction together with the rule that decides it.

        Parameters
        ----------
        X : Examples, observations or table-like

        Returns
        -------
        Decisions
        """
        return self._fitted_model.decide(self._convert_input(X))

    def explain(self, X: Dataset) -> list[str]:
        """Return the text of the rule that decides each example.

        Parameters
        ----------
        X : Examples, observations or table-like

        Returns
        -------
        list of str
        """
        return self._fitted_model.explain(self._convert_input(X))

    def score(
        self, X: Dataset, y: Labels | None = None, sample_weight: SampleWeight | None = None
    ) -> float:
        """Return the accuracy of the predictions.

        Parameters
        ----------
        X : Examples, observations or table-like
        y : array-like, optional
            The true labels. By default, those of `X`.
        sample_weight : array-like, optional
            The weight of each example.

        Returns
        -------
        float
        """
        X, y = resolve_labels(X, y)
        return super().score(
            X,
            _normalize_atom_labels(y) if isinstance(self._fitted_model, Theory) else y,
            sample_weight,
        )

    def save(self, path: PathLike) -> None:
        """Write the model to `path` as a `.kb` file."""
        self._fitted_model.save(path)

    def __str__(self) -> str:
        if not self.is_fitted:
            return repr(self)
        helper_clauses = self.model_.helper_clauses if isinstance(self.model_, Theory) else []
        return "\n".join(map(str, [*helper_clauses, *self.rules_]))

    @property
    def _fitted_model(self) -> Theory | Classifier:
        self._check_is_fitted()
        return self.model_

    def _convert_input(self, X: Dataset) -> Dataset:
        """Convert `X` for the model. Observations are matched by their facts, not as a table."""
        if (
            isinstance(self._fitted_model, Theory)
            or isinstance(X, Examples)
            or is_database_examples(X)
        ):
            return X
        observations = X if are_observations(X) and not self.schema_ else None
        return build_observation_examples(
            observations or to_observations(self._validate_input(X)), Program()
        )

    def _validate_parameters(self) -> None:
        self._validate_numeric_parameter("effort", 0.01, 1000)
        self._validate_numeric_parameter("time_limit", 0.001, allow_none=True)
        self._validate_numeric_parameter("literal_cost", 0.001)
        self._validate_numeric_parameter("random_state", 0, integer=True, allow_none=True)
        self._validate_choice_parameter("recursion", [True, False])

    def _prepare_examples(
        self, X: Dataset, y: Labels | None, sample_weight: SampleWeight | None
    ) -> tuple[Examples, float]:
        """Return the data as `Examples`, and the literal cost. Set `classes_` and `target_`."""
        if isinstance(X, Examples):
            y = X.target if y is None else y
            self.schema_ = ()
        else:
            X, y = resolve_labels(X, y)
            if are_observations(X):
                observations, self.schema_ = X, ()
            else:
                observations = to_observations(self._fit_schema(X))
            X = build_observation_examples(observations, Program())
        if not len(X):
            raise DataError("there are no examples to learn from")
        labels = validate_labels(
            _normalize_atom_labels(y) if X.has_boolean_labels and y is not None else y, len(X)
        )
        self.target_ = self._build_target_attribute(y, labels)
        self._encode_labels(np.append(labels, [NEG, POS]) if X.has_boolean_labels else labels)
        X = replace(X, labels=labels)
        if sample_weight is None:
            return X, self.literal_cost
        repeat_counts = np.diff(
            np.cumsum(validate_weights(sample_weight, len(X))).round(), prepend=0
        )
        # Repeated examples increase variance by Kish's design effect, so literals cost more.
        is_testable = np.count_nonzero(repeat_counts) >= MIN_TESTED_COUNT
        design_effect = (
            float(repeat_counts @ repeat_counts / repeat_counts.sum()) if is_testable else 1.0
        )
        X = X[np.repeat(np.arange(len(X)), repeat_counts.astype(int))]
        return X, self.literal_cost * design_effect

    def _learn_theory(self, examples: Examples, literal_cost: float, deadline: Deadline) -> Theory:
        if POS not in np.asarray(examples.labels):
            raise DataError("there are no positive examples", fix="add some, written pos(f(a)).")
        allow_recursion = self.recursion and is_allowed_in_body(
            examples.predicate, examples, _to_string_list(self.modes)
        )
        if is_synthesis_task(examples):
            if theory := self._synthesize_program(examples, allow_recursion, deadline):
                return theory
            if deadline.has_timed_out and deadline.remaining_seconds < MIN_RULE_SEARCH_SECONDS:
                return Theory.from_clauses([], examples)
        clauses = self._induce_clauses(examples, allow_recursion, literal_cost, deadline)
        theory = Theory.from_clauses(clauses, examples)
        if NEG in np.asarray(examples.labels):
            report_chance_fit(theory.rules_)
        return theory

    def _synthesize_program(
        self, examples: Examples, allow_recursion: bool, deadline: Deadline
    ) -> Theory | None:
        """Return a program that fits `examples` exactly, or None if none is found."""
        predicates = list_callable_predicates(
            examples, _to_string_list(self.modes), _to_string_list(self.exclude)
        )
        synthesizer = ProgramSynthesizer(examples, allow_recursion, self.effort, deadline)
        if not (result := synthesizer.find_program(predicates)):
            log_note(
                "found no program that fits every example, so these rules only classify them;"
                " check the labels, add a helper predicate to the background, or raise effort"
            )
            return None
        self._report_modes(result.modes)
        report_chance_fit(result.theory.rules_, result.output_count)
        return result.theory

    def _induce_clauses(
        self, examples: Examples, allow_recursion: bool, literal_cost: float, deadline: Deadline
    ) -> list[Clause]:
        background = self._index_background(_add_base_cases(examples), deadline)
        class_weights = np.ones(2)
        if NEG not in np.asarray(examples.labels):
            rng = np.random.default_rng(self.random_state)
            background = self._index_background(
                closed_world.add_assumed_negatives(background, rng), deadline
            )
            class_weights[0] = closed_world.ASSUMED_NEGATIVE_WEIGHT
        class_codes = (np.asarray(background.examples.labels) == POS).astype(np.intp)
        with self._create_inducer(
            background, class_codes, class_weights, literal_cost, deadline
        ) as inducer:
            clauses = inducer.learn_theory(allow_recursion and is_recursion_possible(background))
            if clauses and NEG not in np.asarray(examples.labels):
                closed_world.report_unlisted_atoms(inducer, clauses)
        return clauses

    def _learn_classifier(
        self, examples: Examples, literal_cost: float, deadline: Deadline
    ) -> Classifier:
        class_constants = [to_constant(label) for label in self.classes_]
        codes_by_constant = {
            constant: class_code for class_code, constant in enumerate(class_constants)
        }
        distinct_labels, class_codes = factorize_labels(examples.labels)
        class_codes = np.array(
            [codes_by_constant[to_constant(label)] for label in distinct_labels]
        )[class_codes]
        background = self._index_background(examples, deadline)
        with self._create_inducer(
            background, class_codes, np.ones(len(class_constants)), literal_cost, deadline
        ) as inducer:
            clauses, default_class = inducer.learn_decision_list()
        rules = [
            Rule(f"r{number}", _convert_to_rule_body(clause), class_constants[label])
            for number, (clause, label) in enumerate(clauses, 1)
        ]
        rules.append(Rule(OTHERWISE, (), class_constants[default_class]))
        rule_indices = self._build_classifier(rules, examples).get_rule_indices(examples)
        counts = count_by_group(rule_indices, class_codes, (len(rules), len(class_constants)))
        counted_rules = attach_rule_counts(rules, class_constants, counts)
        report_chance_fit(counted_rules)
        return self._build_classifier(counted_rules, examples)

    def _build_classifier(self, rules: Sequence[Rule], examples: Examples) -> Classifier:
        """Return the classifier, which stores the observations' background but no database rows."""
        background_statements = [
            statement
            for statement in examples.background.statements
            if not isinstance(statement, Directive)
        ]
        statements = [*(examples.directives or background_statements)]
        predicate_names = {
            fact.name for observation in examples.source_observations for fact in observation.facts
        }
        target = self.target_
        while target.name in predicate_names:
            target = replace(target, name=f"{target.name}_", label=target.column)
        attributes = tuple(replace(attribute, categories=()) for attribute in self.schema_)
        evidence = Evidence("training", compute_checksum(rules))
        block = ClassifierBlock(target.name, attributes, tuple(rules), target, evidence)
        return RelationalClassifier(build_model_program(statements, block), name=target.name)

    def _index_background(self, examples: Examples, deadline: Deadline) -> BackgroundIndex:
        background = BackgroundIndex(
            examples, deadline, () if self.schema_ else _to_string_list(self.exclude)
        )
        if not background.relations and examples.has_boolean_labels:
            log_note("there is no background, so rules can use only the examples' own arguments")
        assign_modes(background, _to_string_list(self.modes))
        return background

    def _report_modes(self, modes: list[str]) -> None:
        self.modes_ = modes
        omitted_count = len(self.modes_) - MAX_LOGGED_MODES
        suffix = f", and {omitted_count} more" if omitted_count > 0 else ""
        if not self.schema_:
            log_note(f"modes: {', '.join(self.modes_[:MAX_LOGGED_MODES])}{suffix}")

    def _create_inducer(
        self,
        background: BackgroundIndex,
        class_codes: np.ndarray,
        class_weights: np.ndarray,
        literal_cost: float,
        deadline: Deadline,
    ) -> RuleInducer:
        self._report_modes(format_modes(background))
        class_weights[class_codes] = self._apply_class_weight(
            class_codes, class_weights[class_codes]
        )
        deadline.reserve_time(RELOAD_TIME_FRACTION * deadline.elapsed_seconds)
        rng = np.random.default_rng(self.random_state)
        return RuleInducer(
            background=background,
            class_codes=class_codes,
            class_weights=class_weights,
            effort=self.effort,
            literal_cost=literal_cost,
            deadline=deadline,
            rng=rng,
        )


def _add_base_cases(examples: Examples) -> Examples:
    """Add up to `MAX_BASE_CASES` background facts of the target, like `even(0)`, as positives."""
    rows = collect_target_facts(examples)
    if not 0 < len(rows) <= MAX_BASE_CASES:
        return examples
    labels = np.append(np.full(len(rows), POS, object), np.asarray(examples.labels))
    return replace(examples, rows=[*rows, *examples.rows], labels=labels)


def _to_string_list(value: str | Collection[object] | None) -> list[str]:
    return [value] if isinstance(value, str) else [str(item) for item in value or ()]


def _normalize_atom_labels(y: Labels | None) -> np.ndarray:
    """Return `y` as `pos` and `neg`. The other keys of `LABEL_ALIASES` are also accepted."""
    distinct_labels, codes = factorize_labels(y)
    texts = [format_category(label) for label in distinct_labels.tolist()]
    if invalid_labels := set(texts) - LABEL_ALIASES.keys():
        raise DataError(
            f"an atom cannot be labelled {min(invalid_labels)}", fix="label each pos or neg"
        )
    return np.array([LABEL_ALIASES[text] for text in texts], object)[codes]


def _convert_to_rule_body(clause: Clause) -> tuple[Literal, ...]:
    """Return the body of `clause` with the head's argument replaced by `this`."""
    return substitute(clause.body, dict.fromkeys(iter_variables(*clause.head.args), THIS))
