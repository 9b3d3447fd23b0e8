"""The naive Bayes model, in which columns are conditionally independent given the class."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
lazy import networkx as nx
lazy from scipy.sparse import find

from symml.data.dataset import is_sparse
from symml.data.inference.raw_table import generate_headers
from symml.data.table import Table
from symml.errors import DataError, ModelError, QueryError
from symml.gc_control import pause_gc
from symml.logic.distributions import NAIVE_BAYES, ProbabilityBlock, RandomVariable
from symml.logic.schema import BOOLEAN, CATEGORY, DATE, NUMBER, Attribute
from symml.logic.syntax.probability_query import parse_probability_query
from symml.models.naive_bayes.word_counts import (
    COUNTS,
    WORDS,
    build_count_matrix,
    to_csr_counts,
)
from symml.models.probabilistic import (
    QueryResult,
    TabularProbabilisticClassifier,
    VariableFamily,
    normalize_log_probabilities,
)
from symml.models.probability_tables import NORMAL_PARAMETERS, BlockDeclarations
from symml.models.random_variables import Variable, build_schema, find_name_index, suggest_choices
from symml.progress import track_progress
lazy from symml.data.dataset import CsrMatrix, Dataset
lazy from symml.models.naive_bayes.kernels import compute_relative_log_likelihoods

VARIABLE_TYPES = (CATEGORY, BOOLEAN, NUMBER, DATE, COUNTS, WORDS)
MIN_PROBABILITY = 1e-300
MAX_Z_SCORE = 1e100
BLOCK_CELL_COUNT = 2**15
MIN_BLOCK_ROW_COUNT = 64
FACT_BATCH_SIZE = 2**19
MAX_DISPLAYED_FACTS = 10

type EvidenceWeight = tuple[str, float]
"""A fact, and its log-likelihood ratio in bits for one class against another."""

type RowEvidence = tuple[object, object, list[EvidenceWeight]]
"""A row's predicted class, the runner-up, and the weights of evidence between them."""


class NaiveBayesModel(TabularProbabilisticClassifier):
    """The model that `NaiveBayes` learns, and that `load` returns for its `.kb` file.

    Parameters
    ----------
    class_variable : Variable
        The predicted variable.
    prior : ndarray of shape (n_classes,)
        The class probabilities.
    variables : sequence of Variable
        The input variables. The values of a `counts` variable are column names, and those of a
        `words` variable are the words that are counted in its text column.
    arrays : sequence of ndarray
        One array per variable, with one row per class: probabilities, or a mean and a standard
        deviation for a number or a date.
    name : str, default="learned"
        The name of the block when the model is saved.

    Examples
    --------
    >>> from symml import NaiveBayes
    >>> model = NaiveBayes().fit({"sky": ["sun", "rain"]}, ["yes", "no"]).model_
    >>> model.predict({"sky": ["rain"]}).tolist()
    ['no']
    """

    kind = NAIVE_BAYES
    QUERY_HELP = "ask `CLASS | X = x, Y = y` or `why | X = x, Y = y`"

    def __init__(
        self,
        class_variable: Variable,
        prior: np.ndarray,
        variables: Sequence[Variable],
        arrays: Sequence[np.ndarray],
        name: str = "learned",
    ) -> None:
        self.class_variable, self.prior, self.name = class_variable, prior, name
        self.variables, self.parameter_tables = tuple(variables), tuple(arrays)

    @classmethod
    def from_block(cls, block: ProbabilityBlock) -> NaiveBayesModel:
        declarations = BlockDeclarations(block, VARIABLE_TYPES)
        declarations.validate_heads(declarations.variables)
        target = declarations.target
        if not target or declarations.variables[target].kind not in (CATEGORY, BOOLEAN):
            fix = "add `predicts class: {yes, no}.`"
            raise ModelError("naive Bayes must list the classes that it predicts", block.span, fix)
        class_variable = declarations.variables.pop(target)
        arrays = [
            declarations.build_normal_table(variable.name, [class_variable])
            if variable.kind in (NUMBER, DATE)
            else declarations.build_table(_get_outcome_variable(variable), [class_variable])
            for variable in declarations.variables.values()
        ]
        prior = declarations.build_table(class_variable, [])
        return cls(class_variable, prior, [*declarations.variables.values()], arrays, block.name)

    def build_declarations(self) -> list[RandomVariable]:
        return [
            self.class_variable.to_declaration(True),
            *(v.to_declaration() for v in self.variables),
        ]

    def iter_families(self) -> Iterator[VariableFamily]:
        yield self.class_variable, [], self.prior
        for variable, array in zip(self.variables, self.parameter_tables, strict=True):
            yield _get_outcome_variable(variable), [self.class_variable], array

    @property
    def graph(self) -> nx.DiGraph:
        """A new graph from the class to each variable, whose nodes have `states` and a `table`."""
        graph: nx.DiGraph = nx.DiGraph(name=self.name, target=self.class_variable.name)
        for child, parents, table in self.iter_families():
            graph.add_node(child.name, states=list(child.states), table=table.copy())
            graph.add_edges_from((parent.name, child.name) for parent in parents)
        return graph

    @cached_property
    def schema_(self) -> tuple[Attribute, ...]:
        columns: dict[str, Variable] = {}
        for variable in self.variables:
            if variable.kind == COUNTS and variable.states:
                columns |= {name: Variable(name, (), NUMBER) for name in variable.states}
            else:
                columns[variable.name] = variable
        default_headers = generate_headers(len(columns))
        names = default_headers if {*default_headers} == {*columns} else columns
        return build_schema([columns[name] for name in names])

    def predict_proba(self, X: Dataset) -> np.ndarray:
        return normalize_log_probabilities(self.compute_joint_log_likelihoods(X))

    def compute_joint_log_likelihoods(self, X: Dataset) -> np.ndarray:
        """Return the joint log probability of each row and class, up to a constant per row."""
        rows = self._validate_input(X)
        if isinstance(rows, Table):
            return self.compute_table_log_likelihoods(rows)
        log_likelihoods = compute_relative_log_likelihoods(rows, self._log_tables[0])
        return log_likelihoods + _compute_clipped_log(self.prior)

    def _validate_input(self, X: Dataset) -> Table | CsrMatrix:
        """Convert `X` to a table, or to CSR if it is sparse and the model has only counts."""
        if not is_sparse(X) or [variable.kind for variable in self.variables] != [COUNTS]:
            return self._to_table(X.toarray() if is_sparse(X) else X)
        if X.shape[-1] != (feature_count := self.parameter_tables[0].shape[1]):
            raise DataError(
                f"X has {X.shape[-1]} features, but the model is expecting {feature_count}"
            )
        return to_csr_counts(X)

    @cached_property
    def _log_tables(self) -> list[np.ndarray]:
        return [_compute_clipped_log(array) for array in self.parameter_tables]

    def compute_table_log_likelihoods(self, table: Table) -> np.ndarray:
        """Return the joint log probabilities for `table`, ignoring missing and unseen values."""
        column_indices = {attribute.column: j for j, attribute in enumerate(table.attributes)}
        total = np.repeat(_compute_clipped_log(self.prior)[:, None], len(table), axis=1)
        normal_indices = [
            k for k, variable in enumerate(self.variables) if variable.kind in (NUMBER, DATE)
        ]
        if normal_indices:
            means, deviations = np.array(
                [self.parameter_tables[k] for k in normal_indices]
            ).transpose(2, 1, 0)
            columns = [column_indices[self.variables[k].name] for k in normal_indices]
            _add_normal_log_densities(total, table.values, columns, means, deviations)
        for variable, log_probabilities in zip(self.variables, self._log_tables, strict=True):
            if variable.kind in (COUNTS, WORDS):
                counts = build_count_matrix(variable, table, column_indices)
                total += (counts @ log_probabilities.T).T
            elif variable.kind not in (NUMBER, DATE):
                # Missing and unseen values index an extra column of zeros.
                class_count, state_count = log_probabilities.shape
                padded = np.hstack([log_probabilities, np.zeros((class_count, 1))])
                column = table.values[:, column_indices[variable.name]]
                total += padded.take(np.fmin(column, state_count).astype(np.intp), axis=1)
        return total.T

    @pause_gc()
    def weigh(self, X: Dataset, most: int | None = None) -> list[RowEvidence]:
        """Compute each fact's weight of evidence for the predicted class against the runner-up.

        Parameters
        ----------
        X : table-like or sparse matrix
            The inputs.
        most : int, optional
            The maximum number of facts to list per row. The others are summed into one entry.

        Returns
        -------
        list of (predicted_class, runner_up, list of (str, float))
            The weights are in bits and sum to the log odds. The prior is first, followed by the
            facts in order of descending absolute weight.
        """
        rows = self._validate_input(X)
        results: list[RowEvidence] = []
        batch_size = 1 + FACT_BATCH_SIZE // max(len(self.variables), 1)
        for start in track_progress(range(0, rows.shape[0], batch_size), "weighing"):
            results += self._weigh_batch(rows[start : start + batch_size], most)
        return results

    def explain(self, X: Dataset) -> list[str]:
        """Return each row's weights of evidence as a line of text."""
        lines = []
        for predicted_class, runner_up, bits in self.weigh(X, MAX_DISPLAYED_FACTS):
            facts = ", ".join(f"{fact} ({weight:+.2f})" for fact, weight in bits)
            total = sum(weight for _, weight in bits)
            lines.append(f"{predicted_class} over {runner_up} by {total:.2f} bits: {facts}")
        return lines

    def _weigh_batch(self, X: Table | CsrMatrix, max_facts: int | None) -> Iterator[RowEvidence]:
        ranking = np.argsort(-self.compute_joint_log_likelihoods(X), axis=1, kind="stable")
        top_classes = ranking[:, :2][:, [0, -1]].T  # a single class is its own runner-up
        priors = _compute_log2_ratio(_compute_clipped_log(self.prior)[top_classes]).tolist()
        facts = np.concatenate([np.empty((5, 0)), *self._iter_fact_weights(X, top_classes)], axis=1)
        ends = np.bincount(facts[0].astype(np.intp), minlength=len(priors)).cumsum()
        facts_by_row = np.split(facts[1:, facts[0].argsort(kind="stable")].T, ends[:-1])
        for pair, prior, row_facts in zip(
            self.classes_[top_classes.T].tolist(), priors, facts_by_row, strict=True
        ):
            row_facts = row_facts[np.argsort(-abs(row_facts[:, -1]), kind="stable")]
            bits = [
                (self._format_fact(int(k), int(j), x), weight)
                for k, j, x, weight in row_facts[:max_facts].tolist()
            ]
            if remaining_bits := row_facts[len(bits) :, -1].tolist():
                bits.append((f"{len(remaining_bits)} more", sum(remaining_bits)))
            yield pair[0], pair[1], [("prior", prior), *bits]

    def _iter_fact_weights(
        self, X: Table | CsrMatrix, top_classes: np.ndarray
    ) -> Iterator[np.ndarray]:
        """Yield an array of shape (5, n_facts) for each variable.

        Its rows are the row index, variable index, column or word index, value, and bits.
        """
        column_indices = (
            {attribute.column: j for j, attribute in enumerate(X.attributes)}
            if isinstance(X, Table)
            else {}
        )
        for k, (variable, log_probabilities) in enumerate(
            zip(self.variables, self._log_tables, strict=True)
        ):
            if not isinstance(X, Table) or variable.kind in (COUNTS, WORDS):
                counts = (
                    build_count_matrix(variable, X, column_indices) if isinstance(X, Table) else X
                )
                rows, columns, values = find(counts)
                bits = values * _compute_log2_ratio(
                    log_probabilities[top_classes[:, rows], columns]
                )
            else:
                column = X.values[:, column_indices[variable.name]]
                is_normal = variable.kind in (NUMBER, DATE)
                rows = np.flatnonzero(
                    column < (np.inf if is_normal else log_probabilities.shape[1])
                )
                values, pairs = column[rows], top_classes[:, rows]
                columns = np.full(len(rows), column_indices[variable.name])
                if is_normal:
                    means, deviations = self.parameter_tables[k].T[:, pairs]
                    z = ((values - means) / deviations).clip(-MAX_Z_SCORE, MAX_Z_SCORE)
                    bits = _compute_log2_ratio(-z * z / 2 - log_probabilities[pairs, 1])
                else:
                    bits = _compute_log2_ratio(log_probabilities[pairs, values.astype(np.intp)])
            yield np.array([rows, np.full(len(rows), k), columns, values, bits])

    def _format_fact(self, variable_index: int, column_index: int, value: float) -> str:
        variable = self.variables[variable_index]
        if variable.kind in (COUNTS, WORDS):
            return f"{variable.states[column_index]} x {value:g}"
        return f"{variable.name} = {self.schema_[column_index].decode(value)}"

    def run_query(self, text: str) -> QueryResult:
        """Return the class probabilities for a text query, or the weights of evidence for `why`."""
        name = self.class_variable.name
        verb, query_terms, evidence_terms = parse_probability_query(
            text, {"why", "marginals"} - {name}, self.QUERY_HELP
        )
        query_names = [word.casefold() for word, state in query_terms if not state]
        if query_names != ([] if verb else [name.casefold()]):
            raise QueryError(f"naive Bayes answers only about {name}", fix=self.QUERY_HELP)
        row = [dict(self._parse_fact(*assignment) for assignment in evidence_terms)]
        if verb == "why":
            predicted_class, runner_up, bits = self.weigh(row)[0]
            return ["fact", f"bits for {predicted_class} against {runner_up}"], [
                list(pair) for pair in bits
            ]
        probabilities = zip(
            self.class_variable.states, self.predict_proba(row)[0].tolist(), strict=True
        )
        return [name, "probability"], [list(pair) for pair in probabilities]

    def _parse_fact(self, name: str, value: str | None) -> tuple[str, str]:
        column_indices = {attribute.column: j for j, attribute in enumerate(self.schema_)}
        if (j := find_name_index(name, column_indices)) is None or value is None:
            fix = suggest_choices(name, column_indices) if j is None else self.QUERY_HELP
            raise QueryError(f"{name} is not a column with a value", fix=fix)
        column, states = self.schema_[j].column, self.schema_[j].categories
        return column, states[Variable(column, states).find_state_index(value)] if states else value


def _get_outcome_variable(variable: Variable) -> Variable:
    """Return the variable whose states label the columns of `variable`'s parameter table."""
    return (
        Variable(variable.name, NORMAL_PARAMETERS) if variable.kind in (NUMBER, DATE) else variable
    )


def _compute_clipped_log(probabilities: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(probabilities, MIN_PROBABILITY))


def _compute_log2_ratio(log_probabilities: np.ndarray) -> np.ndarray:
    """Return row 0 minus row 1 of the natural logs `log_probabilities`, in bits."""
    return (log_probabilities[0] - log_probabilities[1]) / np.log(2)


def iter_row_blocks(values: np.ndarray, columns: list[int]) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield a row slice and its `columns` of `values`, in blocks that fit the CPU cache."""
    batch_size = max(MIN_BLOCK_ROW_COUNT, BLOCK_CELL_COUNT // len(columns))
    has_all_columns = columns == list(range(values.shape[1]))
    for rows in (slice(start, start + batch_size) for start in range(0, len(values), batch_size)):
        yield rows, values[rows] if has_all_columns else values[rows, columns]


def _add_normal_log_densities(
    total: np.ndarray,
    values: np.ndarray,
    columns: list[int],
    means: np.ndarray,
    deviations: np.ndarray,
) -> None:
    """Add the Gaussian log densities of `columns` to `total`, up to a constant per row.

    The squares are expanded into matrix products, after centring to avoid cancellation.
    """
    scale = deviations.min(axis=0)
    centre = np.take_along_axis(means, deviations.argmin(axis=0)[None], axis=0)[0]
    shifts, precisions = (means - centre) / scale, (scale / deviations) ** 2
    squared, linear = -precisions / 2, precisions * shifts
    constant = np.log(scale / deviations) - linear * shifts / 2
    for rows, block in iter_row_blocks(values, columns):
        z = block - centre
        z /= scale
        if z.min() > -MAX_Z_SCORE and z.max() < MAX_Z_SCORE:
            total[:, rows] += constant.sum(axis=1, keepdims=True)
        else:
            total[:, rows] += constant @ ~np.isnan(z).T
            z = np.nan_to_num(z).clip(-MAX_Z_SCORE, MAX_Z_SCORE)
        total[:, rows] += linear @ z.T
        total[:, rows] += squared @ np.square(z, out=z).T
