"""The Bayesian network model: its graph, probability tables and queries."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
lazy import networkx as nx

from symml.data.table import Table
from symml.errors import ModelError
from symml.files import PathLike, get_suffix
from symml.logic.blocks.probability import format_distribution_head
from symml.logic.distributions import NETWORK, ProbabilityBlock
from symml.logic.schema import BOOLEAN, CATEGORY, DATE, NUMBER, Attribute
from symml.models.bayesian_network import queries
from symml.models.bayesian_network.distribution import BaseNetwork, sort_topologically
from symml.models.bayesian_network.formats import NETWORK_FORMATS
from symml.models.probabilistic import (
    QueryResult,
    check_nonzero_probability,
)
from symml.models.probability_tables import BlockDeclarations
from symml.models.random_variables import (
    CUT_AT_SUFFIX,
    HIDDEN,
    Variable,
    build_schema,
    format_state,
)
from symml.progress import log_note, track_progress
lazy from symml.data.dataset import Dataset
lazy from symml.data.frames import as_table
lazy from symml.data.readers import read_table

VARIABLE_TYPES = (
    CATEGORY,
    BOOLEAN,
    HIDDEN,
    NUMBER,
    DATE,
    NUMBER + CUT_AT_SUFFIX,
    DATE + CUT_AT_SUFFIX,
)


class Network(BaseNetwork):
    """A Bayesian network over discrete variables.

    Use `Network.parse`, `Network.from_graph` or `symml.load` to create one, or learn one with
    `BayesianNetwork`.

    Parameters
    ----------
    variables : sequence of Variable
        The variables, with distinct names.
    parents : sequence of sequence of int
        The indices of each variable's parents.
    tables : sequence of array-like
        Each variable's conditional probability table, with one axis per parent and a last axis
        for the variable itself.
    name : str, default="model"
        The name of the block when the network is saved.
    target : str, default=""
        The name of the variable that `predict` predicts, if any.

    Attributes
    ----------
    arcs : list of (str, str)
        The (parent, child) pairs.
    graph : networkx.DiGraph
        The network as a graph.
    probability_tables : tuple of ndarray
        The validated `tables`.

    Raises
    ------
    ModelError
        If the arcs form a cycle, or a table has the wrong shape or is not a distribution.

    Examples
    --------
    >>> net = Network.parse('''network garden {
    ...   variable rain: {yes, no}.  variable wet: {yes, no}.
    ...   p(rain) = [yes: 0.2, no: 0.8].
    ...   p(wet | rain = yes) = [yes: 1].  p(wet) = [yes: 1/4, no: 3/4]. }''')
    >>> round(net.query("rain", evidence={"wet": "yes"})["yes"], 6)
    0.5
    """

    kind = NETWORK
    QUERY_HELP = queries.QUERY_HELP

    @classmethod
    def from_block(cls, block: ProbabilityBlock) -> Network:
        declarations = BlockDeclarations(block, VARIABLE_TYPES)
        declarations.validate_heads(declarations.variables)
        parents = {name: declarations.find_parents(name) for name in declarations.variables}
        spans = {
            (u, name): row.span
            for name, rows in declarations.rows.items()
            for row in rows
            for u, _ in row.parent_states
        }
        sort_topologically(
            {name: [u.name for u in parent_list] for name, parent_list in parents.items()}, spans
        )
        tables = [
            declarations.build_table(declarations.variables[name], parent_list)
            for name, parent_list in parents.items()
        ]
        index_by_name = {name: v for v, name in enumerate(parents)}
        parents_by_index = [
            [index_by_name[u.name] for u in parent_list] for parent_list in parents.values()
        ]
        return cls(
            [*declarations.variables.values()],
            parents_by_index,
            tables,
            block.name,
            declarations.target,
        )

    @classmethod
    def from_graph(cls, graph: nx.DiGraph) -> Network:
        """Build a network from a directed acyclic graph.

        Parameters
        ----------
        graph : networkx.DiGraph
            Every node has `states` and a `table`. The table's axes follow the node's `parents`
            attribute, or the order of its predecessors if it has none.

        Returns
        -------
        Network
        """
        variables, parents = [], []
        index_by_node = {node: v for v, node in enumerate(graph)}
        for node, data in graph.nodes(data=True):
            if not {"states", "table"} <= set(data):
                raise ModelError(f"node {node} needs the attributes `states` and `table`")
            predecessors = graph.pred[node]
            parent_nodes = list(data.get("parents", predecessors))
            if len(parent_nodes) != len(predecessors) or set(parent_nodes) != set(predecessors):
                raise ModelError(f"the `parents` of node {node} differ from its arcs")
            states = tuple(data["states"])
            variable = data.get("variable")
            if not variable or (variable.name, variable.states) != (node, states):
                variable = Variable(format_state(node), states)
            variable.validate_states()
            variables.append(variable)
            parents.append([index_by_node[parent] for parent in parent_nodes])
        tables = [graph.nodes[node]["table"] for node in graph]
        target = graph.graph.get("target") if graph.graph.get("target") in graph else ""
        return cls(variables, parents, tables, graph.name or "model", format_state(target))

    def run_query(self, text: str) -> QueryResult:
        """Answer a query in the REPL's syntax.

        Parameters
        ----------
        text : str
            A query such as `CO | BP = LOW`.

        Returns
        -------
        header : list of str
        rows : list of list
        """
        return queries.run_network_query(self, text)

    def predicting(self, target: str) -> Network:
        """Return a copy of the network that classifies one of its variables.

        Parameters
        ----------
        target : str
            The name of the variable to predict.

        Returns
        -------
        Network
        """
        name = self.variables[self.find_variable_index(target)].name
        return Network(self.variables, self.parents, self.probability_tables, self.name, name)

    @property
    def class_variable(self) -> Variable:  # type: ignore[override]
        if not self.target:
            fix = "name a variable with --target or `predicting`, or declare one with `predicts`"
            raise ModelError("this network does not say what it predicts", fix=fix)
        return self.variables[self.variable_indices[self.target]]

    @cached_property
    def schema_(self) -> tuple[Attribute, ...]:
        return build_schema(
            [variable for variable in self.variables if variable.name != self.target]
        )

    def predict_proba(self, X: Dataset) -> np.ndarray:
        """Compute the posterior distribution of `target` for each row.

        Parameters
        ----------
        X : table-like
            One column per variable other than `target`. Missing values are unobserved.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        return self.predict_table_proba(self._to_table(X))

    def predict_table_proba(self, table: Table) -> np.ndarray:
        """Return `predict_proba` for a `table` that already has the columns of `schema_`."""
        target = self.variable_indices[self.class_variable.name]
        probabilities, log_probabilities = self.inference.compute_joint(
            self._encode_rows(table, skipped_index=target), [target]
        )
        check_nonzero_probability(log_probabilities)
        return probabilities

    def log_likelihoods(self, X: Dataset) -> np.ndarray:
        """Compute the log probability of each row's non-missing values.

        Parameters
        ----------
        X : table-like
            One column per variable.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        cases = self._encode_rows(as_table(X, build_schema(self.variables)))
        return self.inference.compute_joint(cases, [])[1]

    def scores(self, X: Dataset) -> dict[str, float]:
        """Evaluate the network on `X`.

        Parameters
        ----------
        X : table-like
            One column per variable.

        Returns
        -------
        dict of str to float
            The number of `rows`, the total `log_likelihood`, and its mean `per_row`.
        """
        log_probabilities = self.log_likelihoods(X)
        total = log_probabilities.sum().item()
        return {
            "rows": len(log_probabilities),
            "log_likelihood": total,
            "per_row": total / max(len(log_probabilities), 1),
        }

    def explain(self, X: Dataset) -> list[str]:
        """Describe each row's predicted class, its probability and the evidence.

        Parameters
        ----------
        X : table-like
            One column per variable other than `target`.

        Returns
        -------
        list of str
            The evidence is the Markov blanket if it is fully observed, else all observed values.
        """
        table = self._to_table(X)
        blanket = self.markov_blanket(self.class_variable.name)
        decisions = self.decide(table)
        blanket_indices = sorted(self._find_variable_indices(blanket))
        lines = []
        cases = track_progress(
            self._encode_rows(table, skipped_index=self.variable_indices[self.target]), "explaining"
        )
        facts = [
            [(variable.name, label) for label in variable.labels] for variable in self.variables
        ]
        for case, label, probability in zip(
            cases, decisions.prediction, decisions.confidence, strict=True
        ):
            evidence_indices = (
                blanket_indices
                if (case[blanket_indices] >= 0).all()
                else np.flatnonzero(case >= 0).tolist()
            )
            conditions = tuple(
                facts[v][k]
                for v, k in zip(evidence_indices, case[evidence_indices].tolist(), strict=True)
            )
            head = format_distribution_head(self.target, conditions)
            lines.append(f"{head} is {probability:.3g} for {label}")
        return lines

    @property
    def read_data(self) -> Callable[..., tuple[Table, np.ndarray | None]]:
        """The `DatasetReader` method, present only if `target` is unset, numeric or a date."""
        if self.target and self.class_variable.kind not in (NUMBER, DATE):
            raise AttributeError("a network that predicts a category reads as any classifier does")
        return self._read_data

    def _read_data(
        self, paths: Sequence[PathLike], target: str | None = None, labelled: bool = True
    ) -> tuple[Table, np.ndarray | None]:
        table = read_table(
            *paths, schema=build_schema(self.variables) if labelled else self.schema_
        )
        if not (labelled and self.target):
            return table, None
        states = self._encode_rows(table)[:, self.variable_indices[self.target]]
        return table[states >= 0].drop([self.target]), self.classes_[states[states >= 0]]

    @property
    def _column_variable_indices(self) -> list[int]:
        return [v for v, variable in enumerate(self.variables) if variable.kind != HIDDEN]

    def _encode_rows(self, table: Table, skipped_index: int = -1) -> np.ndarray:
        cases = np.full((len(table), len(self.variables)), -1, np.int32)
        indices = (v for v in self._column_variable_indices if v != skipped_index)
        for v, attribute, column in zip(indices, table.attributes, table.values.T, strict=True):
            cases[:, v] = self.variables[v].encode(column)
            state_count = len(self.variables[v].states)
            if len(attribute.categories) > state_count:
                state = attribute.categories[state_count]
                log_note(f"{state} is not a state of {attribute.column}, so it counts as missing")
        return cases

    def _format_file(self, name: str) -> str:
        file_format = NETWORK_FORMATS.get(get_suffix(name))
        return file_format.format(self) if file_format else super()._format_file(name)
