"""The Bayesian network estimator, with or without a target."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Self

import numpy as np
lazy from sklearn.utils import Tags

from symml.data.dataset import Dataset, Labels, SampleWeight
from symml.data.observations import are_observations
from symml.data.table import Table
from symml.errors import LimitError, ModelError
from symml.learners.base.probabilistic import ProbabilisticEstimator, build_class_variable
from symml.learners.base.supervised import BaseClassifier
from symml.learners.bayes import hidden_variables, parameters
from symml.learners.bayes.arcs import (
    Arcs,
    get_declared_states,
    list_parent_names,
    to_arc_matrix,
    to_parent_lists,
    validate_acyclic,
)
from symml.learners.bayes.hidden_variables import HiddenDeclarations
from symml.learners.bayes.parameters import DiscreteData, ParentLists
from symml.logic.schema import DATE, NUMBER, Attribute
from symml.logic.syntax.line_wrapping import format_comments
from symml.measures.split_significance import MIN_TESTED_COUNT
from symml.models.bayesian_network.model import Network
from symml.models.label_validation import validate_weights
from symml.models.probability_tables import compute_table_shape
from symml.models.random_variables import Variable
from symml.preparation.binning import compute_entropy_cuts, compute_equal_frequency_cuts
from symml.preparation.duplicate_rows import compute_design_effect, count_observations
from symml.progress import log_note
lazy from symml.learners.bayes import structure_search
lazy from symml.learners.bayes.pairwise_effects import repair_pairwise_effects
lazy from symml.learners.bayes.structure_scores import FamilyScorer

AUTO, HILL_CLIMBING, CHOW_LIU, TAN, NAIVE = "auto", "hill_climbing", "chow_liu", "tan", "naive"
STRUCTURES = (AUTO, HILL_CLIMBING, CHOW_LIU, TAN, NAIVE)
MAX_INTEGER_STATES = 10
DEFAULT_BINS = 4
MAX_COMPARISON_CELLS = 2**22  # rows times classes, above which structures are compared on a sample
LOSS_TOLERANCE = 1e-9  # rounding error between the losses of equivalent structures


@dataclass(eq=False, repr=False)
class BayesianNetwork(ProbabilisticEstimator, BaseClassifier):
    """Learn the structure and probability tables of a discrete Bayesian network.

    `fit(X)` models the joint distribution of all columns, and `fit(X, y)` also predicts `y`. A
    fitted estimator has the query methods of `Network`.

    Parameters
    ----------
    structure : str, networkx.DiGraph or list of (parent, child), default="auto"
        The search method ("hill_climbing", "chow_liu", "tan" or "naive"), or a fixed structure.
        "auto" is hill climbing with arcs for the strong pairwise effects that it misses, unless
        "naive" or "tan" predicts the target better, by a standard error of leave-one-out log loss.
    scoring : {"bic", "bdeu"}, default="bic"
        The score that hill climbing maximizes.
    required, forbidden : networkx.DiGraph or list of (parent, child), default=()
        Arcs that the search must include or exclude. "*" matches every variable.
    max_parents : int, default=None
        Maximum number of parents of a variable.
    tabu : int, default=10
        Number of consecutive moves without improvement that the search allows.
    n_restarts : int, default=40
        Number of restarts from a perturbed copy of the best structure.
    alpha : float or None, default=0.5
        Pseudocount for each table cell. If None, `equivalent_sample_size` is divided evenly among
        the cells of each table.
    equivalent_sample_size : float, default=1.0
        Strength of the BDeu prior.
    n_bins : int, default=None
        Number of equal-frequency bins for a numeric column. If None, a column with up to 10
        distinct integers is not binned; others get entropy-based cuts, or 4 bins without a target.
    max_iter : int, default=50
        Maximum number of EM iterations, used if values are missing.
    tol : float, default=1e-4
        EM stops when the log likelihood per row improves by less than this.
    exclude : collection of str, default=()
        Columns to ignore.
    random_state : int or None, default=0
        Seed for restarts and imputation.
    hidden : mapping or list of str, default=None
        Variables that have no column, each with its states or their number (2 by default).
        `structure` or `required` must give each a child. An empty column with a child is one.

    Attributes
    ----------
    model_ : Network
        The fitted network.
    structure_ : str
        The search method that was selected, or "given" for a fixed structure.
    n_iter_ : int
        Number of EM iterations, or 1 if no value was missing.
    classes_ : ndarray of shape (n_classes,)
        The class labels, if there is a target.

    Examples
    --------
    >>> X = {"rain": ["yes", "no"] * 4, "lawn": ["wet", "dry"] * 4}
    >>> model = BayesianNetwork(structure=[("rain", "lawn")]).fit(X)
    >>> round(model.query("lawn", {"rain": "yes"})["wet"], 2)
    0.9
    """

    model_: Network = field(init=False)
    is_target_optional = True

    structure: str | Arcs = AUTO
    scoring: str = "bic"
    required: Arcs = ()
    forbidden: Arcs = ()
    max_parents: int | None = None
    tabu: int = 10
    n_restarts: int = 40
    alpha: float | None = 0.5
    equivalent_sample_size: float = 1.0
    n_bins: int | None = None
    max_iter: int = 50
    tol: float = 1e-4
    exclude: Collection[str] = ()
    random_state: int | None = 0
    hidden: HiddenDeclarations = None

    def fit(
        self, X: Dataset, y: Labels | None = None, sample_weight: SampleWeight | None = None
    ) -> Self:
        """Learn the network.

        Parameters
        ----------
        X : Dataset of shape (n_rows, n_columns)
            Training data, which may have missing values.
        y : array-like of shape (n_rows,), default=None
            Class labels, which become the target variable.
        sample_weight : array-like of shape (n_rows,), default=None
            Non-negative weight of each row.

        Returns
        -------
        self : BayesianNetwork

        Raises
        ------
        ModelError
            If a parameter is invalid, or the arc constraints conflict.
        LimitError
            If a probability table would exceed the size limit.
        """
        if y is not None or (are_observations(X) and X[0].label is not None):
            return super().fit(X, y, sample_weight)
        table = self._fit_schema(X)
        self._fit(table, None, validate_weights(sample_weight, len(table)))
        return self

    def explain(self, X: Dataset) -> list[str]:
        """Describe each row's predicted class, its probability, and the values that determine it.

        Parameters
        ----------
        X : Dataset of shape (n_rows, n_columns)
            Rows to classify.

        Returns
        -------
        list of str
            One line per row.
        """
        table = self._validate_input(X)  # raises if unfitted, so it precedes the use of model_
        return self.model_.explain(table)

    def score(
        self, X: Dataset, y: Labels | None = None, sample_weight: SampleWeight | None = None
    ) -> float:
        """Evaluate the network on `X`.

        Parameters
        ----------
        X : Dataset of shape (n_rows, n_columns)
            Test data.
        y : array-like of shape (n_rows,), default=None
            True labels, if the network has a target.
        sample_weight : array-like of shape (n_rows,), default=None
            Weight of each row.

        Returns
        -------
        float
            Accuracy if the network has a target, or else the mean log likelihood of a row.
        """
        self._check_is_fitted()
        if self.model_.target:
            return super().score(X, y, sample_weight)
        log_likelihoods = self.model_.log_likelihoods(self._validate_input(X))
        weights = None if sample_weight is None else np.asarray(sample_weight)
        return float(np.average(log_likelihoods, weights=weights))

    def log_likelihoods(self, X: Dataset) -> np.ndarray:
        """Return the natural log of each row's probability.

        Parameters
        ----------
        X : Dataset
            The training columns, followed by the target if there is one.

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        self._check_is_fitted()
        return self.model_.log_likelihoods(self._select_variables(X))

    def scores(self, X: Dataset) -> dict[str, float]:
        """Summarize the log likelihood of `X`.

        Parameters
        ----------
        X : Dataset
            The training columns, followed by the target if there is one.

        Returns
        -------
        dict
            The row count ("rows"), the total ("log_likelihood") and the mean ("per_row").
        """
        self._check_is_fitted()
        return self.model_.scores(self._select_variables(X))

    def _select_variables(self, X: Dataset) -> Dataset:
        """Drop the unused columns if `X` is an array of the training width; else return `X`."""
        is_used = [attribute.name in self.required_names_ for attribute in self.schema_]
        if self.model_.target:
            is_used.append(True)
        is_rows = isinstance(X, list) and all(isinstance(row, list | tuple) for row in X)
        array = np.array(X, object) if is_rows else X
        if isinstance(array, np.ndarray) and array.shape[1:] == (len(is_used),):
            return array[:, is_used]
        return X

    def __str__(self) -> str:
        """Return the model's text, preceded by comments that list its arcs."""
        families = self.model_.iter_families() if self.is_fitted else ()
        arcs = [
            f"{', '.join(parent.name for parent in parents)} -> {child.name}"
            for child, parents, _ in families
            if parents
        ]
        return "\n".join([*format_comments(arcs), super().__str__()])

    def _proba(self, table: Table) -> np.ndarray:
        return self.model_.predict_table_proba(table)

    def _fit(self, table: Table, y: np.ndarray | None, weights: np.ndarray) -> None:
        self._validate_parameters(y is not None)
        table = self._drop_identifier_columns(table)
        if not weights.all():
            has_weight = weights > 0
            table, weights = table[has_weight], weights[has_weight]
            if y is not None:
                y = y[has_weight]
        table, hidden = self._extract_hidden_variables(table)
        attribute_columns = list(zip(table.attributes, table.values.T, strict=True))
        search_weights = _compute_effective_weights(table, y, weights)
        variables = [
            self._build_variable(attribute, column, y, search_weights)
            for attribute, column in attribute_columns
        ]
        codes = [
            variable.encode(column)
            for variable, (_, column) in zip(variables, attribute_columns, strict=True)
        ]
        variables += hidden
        codes += [np.full(len(table), -1)] * len(hidden)
        if y is not None:
            variables.append(build_class_variable(self, variables))
        columns = np.array(codes if y is None else [*codes, y], np.int32)
        cardinalities = np.array([len(variable.states) for variable in variables])
        cases = DiscreteData(columns, cardinalities, weights)
        parents = self._learn_structure(
            variables, DiscreteData(columns, cardinalities, search_weights), y is not None
        )
        for child, parent_indices in zip(variables, parents, strict=True):  # check the size limits
            compute_table_shape(child, [variables[parent_index] for parent_index in parent_indices])
        hidden_variables.check_hidden_children(variables, parents)
        em_arguments = cases, parents, self._compute_pseudocount, self.max_iter, self.tol
        tables, self.n_iter_, _ = (
            hidden_variables.fit_from_random_starts(
                *em_arguments, np.random.default_rng(self.random_state)
            )
            if hidden
            else parameters.run_expectation_maximization(*em_arguments)
        )
        target = "" if y is None else variables[-1].name
        self.model_ = Network(variables, parents, tables, "learned", target)

    def _extract_hidden_variables(self, table: Table) -> tuple[Table, list[Variable]]:
        """Return `table` without the empty columns that are hidden, and the hidden variables."""
        given_arcs = self.required if isinstance(self.structure, str) else self.structure
        parent_names = list_parent_names(given_arcs)
        empty_attributes = [
            attribute
            for attribute, column in zip(table.attributes, table.values.T, strict=True)
            if attribute.column.casefold() in parent_names and np.isnan(column).all()
        ]
        empty_names = [attribute.column for attribute in empty_attributes]
        hidden = hidden_variables.declare_hidden_variables(
            {attribute.column: attribute.categories for attribute in table.attributes},
            empty_names,
            self.hidden,
            get_declared_states(self.structure),
        )
        self.required_names_ -= {attribute.name for attribute in empty_attributes}
        return table.drop(empty_names) if empty_names else table, hidden

    def _validate_parameters(self, is_supervised: bool) -> None:
        if isinstance(self.structure, str):
            self._validate_choice_parameter("structure", STRUCTURES)
            if self.structure in (TAN, NAIVE) and not is_supervised:
                raise ModelError(f"the structure {self.structure} needs a target", fix="pass y")
        self._validate_choice_parameter("scoring", ["bic", "bdeu"])
        for name in ("tabu", "n_restarts", "max_iter"):
            self._validate_numeric_parameter(name, 0, integer=True)
        for name in ("max_parents", "random_state"):
            self._validate_numeric_parameter(name, 0, integer=True, allow_none=True)
        self._validate_numeric_parameter("n_bins", 2, 1000, integer=True, allow_none=True)
        self._validate_numeric_parameter("alpha", 0, 1e12, allow_none=True)
        self._validate_numeric_parameter("equivalent_sample_size", 1e-9, 1e12)
        self._validate_numeric_parameter("tol", 0)

    def _compute_pseudocount(self, counts: np.ndarray) -> float:
        return self.equivalent_sample_size / counts.size if self.alpha is None else self.alpha

    def _build_variable(
        self, attribute: Attribute, column: np.ndarray, y: np.ndarray | None, weights: np.ndarray
    ) -> Variable:
        """Discretize a column, by entropy if `y` is given, unless it has few distinct integers."""
        if not attribute.is_ordered:
            return Variable(attribute.column, attribute.categories or ("any",))
        is_date = attribute.kind == DATE
        max_states = self.n_bins or MAX_INTEGER_STATES
        integer_states = [] if is_date else _find_integer_states(column, max_states)
        if integer_states:
            states = tuple(map(attribute.decode, integer_states))
            return Variable(attribute.column, states, NUMBER, unit=attribute.unit)
        if y is not None and self.n_bins is None:
            cuts = compute_entropy_cuts(column, y, weights, is_date)
        else:
            cuts = compute_equal_frequency_cuts(column, self.n_bins or DEFAULT_BINS, is_date)
        values = tuple(map(attribute.decode, cuts.tolist()))
        return Variable(
            attribute.column,
            values,
            attribute.kind,
            is_discretized=bool(values),
            unit=attribute.unit,
        )

    def _learn_structure(
        self, variables: list[Variable], cases: DiscreteData, is_supervised: bool
    ) -> ParentLists:
        """Return each variable's parents. Missing values are imputed for the search only."""
        if not isinstance(self.structure, str):
            self.structure_ = "given"
            return to_parent_lists(
                validate_acyclic(to_arc_matrix(self.structure, variables), variables)
            )
        rng = np.random.default_rng(self.random_state)
        imputed = _impute_randomly(cases, rng)
        parents = self._search_structure(variables, imputed, is_supervised, rng)
        if imputed is not cases and self.structure_ == HILL_CLIMBING and not is_supervised:
            with suppress(LimitError):
                imputed = parameters.impute_most_probable(cases, parents)
            parents = self._search_structure(variables, imputed, is_supervised, rng)
        return parents

    def _search_structure(
        self,
        variables: list[Variable],
        cases: DiscreteData,
        is_supervised: bool,
        rng: np.random.Generator,
    ) -> ParentLists:
        constraints = structure_search.StructureConstraints(*self._build_constraints(variables))
        target = len(variables) - 1
        scorer = FamilyScorer(*cases, self.scoring, self.equivalent_sample_size)
        searches = {
            HILL_CLIMBING: lambda: structure_search.search_by_hill_climbing(
                scorer, constraints, self.tabu, self.n_restarts, rng
            ),
            CHOW_LIU: lambda: structure_search.find_chow_liu_tree(
                scorer.to_log_likelihood_scorer(), constraints
            ),
            NAIVE: lambda: structure_search.build_naive_bayes_arcs(scorer, constraints, target),
            TAN: lambda: structure_search.find_chow_liu_tree(
                scorer.to_log_likelihood_scorer(), constraints, target
            ),
        }
        candidate_names = [HILL_CLIMBING, NAIVE, TAN] if is_supervised else [HILL_CLIMBING]
        names = candidate_names if self.structure == AUTO else [str(self.structure)]
        arcs = {name: validate_acyclic(searches[name](), variables) for name in names}
        if self.structure == AUTO:
            arcs[HILL_CLIMBING] = repair_pairwise_effects(
                arcs[HILL_CLIMBING],
                cases,
                target if is_supervised else None,
                scorer,
                constraints,
                self.tabu,
            )
        structures = {name: to_parent_lists(matrix) for name, matrix in arcs.items()}
        self.structure_ = self._select_structure(structures, cases) if len(names) > 1 else names[0]
        return structures[self.structure_]

    def _select_structure(self, structures: Mapping[str, ParentLists], cases: DiscreteData) -> str:
        """Return `HILL_CLIMBING`, unless another name has a loss lower by a standard error."""
        stride = 1 + len(cases.weights) * int(cases.cardinalities[-1]) // MAX_COMPARISON_CELLS
        sample = cases.select_rows(slice(None, None, stride))
        losses = {
            name: parameters.compute_leave_one_out_losses(
                sample, parents, self._compute_pseudocount
            )
            for name, parents in structures.items()
        }
        best_name, weights = HILL_CLIMBING, sample.weights
        for name, loss in losses.items():
            gain = losses[best_name] - loss
            if weights @ gain > np.sqrt(weights @ gain**2) + LOSS_TOLERANCE:
                best_name = name
        if best_name != HILL_CLIMBING:
            log_note(
                f"using structure={best_name}, "
                f"which predicts the target better than {HILL_CLIMBING}"
            )
        return best_name

    def _build_constraints(self, variables: list[Variable]) -> tuple[np.ndarray, np.ndarray, int]:
        required = validate_acyclic(to_arc_matrix(self.required, variables), variables)
        forbidden = to_arc_matrix(self.forbidden, variables)
        max_parents = len(variables) if self.max_parents is None else self.max_parents
        conflicts = np.argwhere(required & forbidden)
        if len(conflicts):
            child, parent = conflicts[0]
            arc = f"{variables[parent].name} -> {variables[child].name}"
            raise ModelError(f"the arc {arc} is both required and forbidden")
        required_tree_arcs = {CHOW_LIU: required, TAN: required[:, :-1]}
        if (
            self.structure in required_tree_arcs
            and required_tree_arcs[self.structure].sum(axis=1).max() > 1
        ):
            raise ModelError("a tree cannot give a variable two required parents")
        if required.sum(axis=1).max() > max_parents:
            raise ModelError(f"the required arcs give a variable more than {max_parents} parents")
        return required, forbidden, max_parents

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = False
        return tags


def _compute_effective_weights(
    table: Table, y: np.ndarray | None, weights: np.ndarray
) -> np.ndarray:
    """Scale `weights` to the effective sample size, so that they do not inflate arc scores."""
    if len(table) < MIN_TESTED_COUNT or (weights == 1).all():
        return weights
    classes = np.zeros(len(table), np.intp) if y is None else y
    observations = count_observations(table, classes, weights)
    return weights / compute_design_effect(classes, weights, observations)


def _find_integer_states(column: np.ndarray, max_states: int) -> list[float]:
    """Return the distinct values if they are at most `max_states` integers, or else []."""
    distinct_values = np.unique(column[~np.isnan(column)])
    if len(distinct_values) > max_states or (distinct_values % 1).any():
        return []
    return distinct_values.tolist()


def _impute_randomly(cases: DiscreteData, rng: np.random.Generator) -> DiscreteData:
    """Sample each missing value from its column, which weakens dependencies but creates none."""
    if cases.columns.min() >= 0:
        return cases
    imputed = cases.columns.copy()
    for column in imputed:
        if (is_missing := column < 0).any():
            column[is_missing] = (
                0 if is_missing.all() else rng.choice(column[~is_missing], is_missing.sum())
            )
    return cases._replace(columns=imputed)
