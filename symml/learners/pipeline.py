"""`Pipeline`: a sequence of transformers, followed by a final estimator."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import cached_property, reduce
from typing import Any, Self, TypeGuard

import numpy as np

from symml.data.dataset import Dataset, Labels, SampleWeight, select_rows
from symml.data.frames import as_table
from symml.data.table import Table
from symml.errors import DataError, ModelError, suggest_name
from symml.files import PathLike
from symml.learners.base.estimator import Estimator
from symml.learners.base.meta_estimator import (
    MetaEstimator,
    UnavailableAttributeError,
    fit_weighted,
    is_clusterer,
)
from symml.learners.base.transformer import BaseTransformer
from symml.learners.registry import find_spec_name
from symml.learners.serialization.redaction import TestedValues, merge_tested_values
from symml.learners.transformers.base import Transformer
from symml.learners.transformers.text import WORD_COUNT, Words
from symml.logic.classifiers import Rule, Test
from symml.logic.clauses import Clause
from symml.logic.dependency_graph import iter_calls
from symml.logic.program import Facts, Program, Statement
from symml.logic.schema import Attribute
from symml.models.block_model import BlockModel, extract_observations
from symml.models.classifier import is_first_order
from symml.models.label_validation import resolve_labels
from symml.models.protocol import (
    DatasetReader,
    DecisionRule,
    HasModel,
    HasRules,
    HasSchema,
    get_schema,
)
from symml.models.schema import find_defined_names
lazy from symml.learners.transformers.equation_rewrite import rewrite_equations
lazy from symml.models.linear_equation import LinearEquations
lazy from symml.models.scorecard import ScorecardModel

type PipelineStep = Estimator | tuple[str, Estimator]
"""A step or the final estimator, optionally with a name."""


class Pipeline(MetaEstimator, BaseTransformer):
    """A sequence of transformers and a final estimator, fitted and saved as one model.

    Each step is fitted on the output of the previous step. Prediction methods take the raw columns.
    If the last step is a transformer, the pipeline has `transform` instead of `predict`. Other
    fitted attributes, such as `classes_`, are delegated to the final estimator.

    Parameters
    ----------
    steps : sequence of Estimator or of (str, Estimator), default=()
        The transformers, and then the final estimator. A step without a name takes its name in a
        SPEC, such as `select`.

    Attributes
    ----------
    steps_ : list of transformers
        The fitted clones of every step but the last.
    inner_ : Estimator
        The fitted clone of the last step.
    model_ : Classifier or ScorecardModel
        The steps and the learned rules as one knowledge base, if they can be expressed as one.

    Raises
    ------
    ModelError
        From `fit`, if `steps` is empty, or a step before the last is not a transformer.

    Examples
    --------
    >>> from symml import KNN, Impute
    >>> model = Pipeline([Impute(), KNN(1)]).fit({"age": [20, None, 70]}, ["a", "a", "b"])
    >>> model.predict({"age": [65, None]}).tolist()
    ['b', 'a']
    """

    def __init__(self, steps: Sequence[PipelineStep] = ()) -> None:
        self.steps = steps

    def fit(
        self, X: Dataset, y: Labels | None = None, sample_weight: SampleWeight | None = None
    ) -> Self:
        """Fit a clone of each step on the output of the previous step.

        Parameters
        ----------
        X : Dataset
            The training data: a table, a data frame, an array, a list of rows, a dict of columns or
            first-order observations.
        y : array-like of shape (row_count,) or str, default=None
            The labels, or the name of the column of `X` that holds them, if the estimator uses
            labels.
        sample_weight : array-like of shape (row_count,), default=None
            The weight of each row, which is passed to the final estimator only.

        Returns
        -------
        self
            The fitted estimator.
        """
        self._reset()
        # A clusterer must not use the labels that the data contains.
        if y is not None or not is_clusterer(self):
            X, y = resolve_labels(X, y)
        unfitted_steps, final_estimator = self._split_steps()
        steps = [step.clone() for step in unfitted_steps]
        fitted_final = final_estimator.clone()
        first_step = steps[0] if steps else fitted_final
        if isinstance(first_step, Transformer):
            X = _convert_step_input(X, first_step)
        X, y, retained_indices = fit_steps(steps, X, y)
        if sample_weight is not None and retained_indices is not None:
            sample_weight = np.asarray(sample_weight)[retained_indices]
        fit_weighted(fitted_final, X, y, sample_weight)
        self.steps_ = steps
        self.inner_ = fitted_final
        self._set_input_schema()
        return self

    @property
    def fit_transform(self) -> Callable[..., Any]:
        """The method `fit_transform(X, y=None)`, if the last step is a transformer."""
        self._check_is_transformer()
        return super().fit_transform

    @property
    def transform(self) -> Callable[..., Any]:
        """The method `transform(X)`, if the last step is a transformer."""
        self._check_is_transformer()
        return super().transform

    def _check_is_transformer(self) -> None:
        if not is_transformer(self._get_wrapped_estimator()):
            raise UnavailableAttributeError(
                "this pipeline ends in a learner, so it does not transform"
            )

    def _get_final_transformer(self) -> BaseTransformer:
        self._check_is_fitted()
        self._check_is_transformer()
        assert isinstance(self.inner_, BaseTransformer)
        return self.inner_

    def transform_table(self, X: Dataset) -> Table:
        return self._get_final_transformer().transform_table(self.preprocess_input(X))

    def _get_output_headers(self) -> list[str]:
        return self._get_final_transformer()._get_output_headers()

    def _collect_tested_values(self) -> TestedValues:
        tested_by_step = [self.inner_._collect_tested_values()]
        for step in reversed(self.steps_):
            tested_by_step.append(step._trace_tested_values(tested_by_step[-1]))
        return merge_tested_values(tested_by_step)

    def _rewrite_equations(self, equations: LinearEquations) -> LinearEquations:
        return reduce(rewrite_equations, reversed(self.steps_), equations)

    def _split_steps(self) -> tuple[list[BaseTransformer], Estimator]:
        """Validate `steps`, and return the transformers and the final estimator."""
        entries = self.steps if isinstance(self.steps, list | tuple) else [self.steps]
        candidates = [
            estimator[1] if isinstance(estimator, tuple) else estimator for estimator in entries
        ]
        estimators = [estimator for estimator in candidates if isinstance(estimator, Estimator)]
        hint = "list the steps and then a learner, as in pipeline(impute, scale, knn)"
        if not estimators or len(estimators) < len(candidates):
            raise ModelError("a pipeline is made of symml's steps and learners", fix=hint)
        transformers = []
        for estimator in estimators[:-1]:
            if not is_transformer(estimator):
                raise ModelError(f"{estimator!r} is not a step, so nothing can follow it", fix=hint)
            transformers.append(estimator)
        return transformers, estimators[-1]

    def _get_wrapped_estimator(self) -> Estimator | None:
        return self._split_steps()[1] if self.steps else None

    def _set_input_schema(self) -> None:
        """Set `schema_` and `required_names_`, without the values of text and unused columns."""
        estimators = [*self.steps_, self.inner_]
        required_names = (
            self.inner_.required_names_ if isinstance(self.inner_, HasSchema) else set()
        )
        for step in reversed(self.steps_):
            required_names = step.find_source_names(required_names)
        text_names = {
            name for step in estimators if isinstance(step, Words) for name in step.removed_names_
        }
        schema = get_schema(estimators[0])
        redacted_names = text_names | ({column.name for column in schema} - required_names)
        for estimator in estimators:
            if isinstance(estimator, Transformer):
                estimator.schema_ = _clear_categories(estimator.schema_, redacted_names)
        self.schema_ = _clear_categories(schema, redacted_names)
        self.required_names_ = required_names

    def preprocess_input(self, X: Dataset) -> Dataset:
        if isinstance([*self.steps_, self.inner_][0], Transformer):
            X = as_table(
                extract_observations(X), self.schema_, self.required_names_, type(self).__name__
            )
        for step in self.steps_:
            if isinstance(step, Transformer):
                assert isinstance(X, Table)
                X = step.apply_to_table(X)
            else:
                X = step.transform_table(X)
        return X

    @property
    def read_data(self) -> Callable[..., tuple[Dataset, Labels | None]]:
        """The `read_data` method of the first step, if it has one."""
        steps, final_estimator = (
            (self.steps_, self.inner_) if self.is_fitted else self._split_steps()
        )
        reader = [*steps, final_estimator][0]
        if not isinstance(reader, DatasetReader):
            raise UnavailableAttributeError(f"{reader!r} has no read_data")
        return reader.read_data

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return `steps` and, if `deep`, the parameters of each step.

        Parameters
        ----------
        deep : bool, default=True
            Whether to include each step's parameters, as `select__k`.

        Returns
        -------
        dict
            The value of each parameter, by name.
        """
        named_steps = self._get_named_steps().items() if deep else ()
        nested_parameters = {
            f"{name}__{key}": value
            for name, estimator in named_steps
            for key, value in estimator.get_params().items()
        }
        return {"steps": self.steps, **nested_parameters}

    def set_params(self, **params: Any) -> Self:
        """Set `steps`, or parameters of the steps.

        Parameters
        ----------
        **params
            The new values, by name: `select__k`, or `k` if only one step has that parameter.

        Returns
        -------
        self
            This pipeline.

        Raises
        ------
        ModelError
            If a name matches no step's parameter, or several.
        """
        self.steps = params.pop("steps", self.steps)
        valid_keys = list(self.get_params())[1:] if params else []
        for key, value in params.items():
            matching_keys = [
                full_key
                for full_key in valid_keys
                if key in (full_key, full_key.partition("__")[2])
            ]
            if not matching_keys:
                hint = (
                    suggest_name(key, valid_keys) or f"its parameters are {', '.join(valid_keys)}"
                )
                raise ModelError(f"no step has the parameter {key}", fix=hint)
            if len(matching_keys) > 1:
                hint = f"write {' or '.join(matching_keys)}"
                raise ModelError(f"several steps have the parameter {key}", fix=hint)
            step_name, _, parameter_name = matching_keys[0].partition("__")
            self._get_named_steps()[step_name].set_params(**{parameter_name: value})
        return self

    def _get_named_steps(self) -> dict[str, Estimator]:
        """Return each step by its given name or SPEC name. A repeated name gets the suffix `_2`."""
        steps_by_name: dict[str, Estimator] = {}
        if not isinstance(self.steps, list | tuple):
            return steps_by_name
        for entry in self.steps:
            if isinstance(entry, tuple):
                name, estimator = entry
            else:
                name, estimator = find_spec_name(type(entry)), entry
            if isinstance(estimator, Estimator):
                steps_by_name[f"{name}_2" if name in steps_by_name else name] = estimator
        return steps_by_name

    @cached_property
    def model_(self) -> BlockModel:
        """The steps and the rules as one knowledge base, if the language can express each step."""
        inner_model = (
            self.inner_.model_ if self.is_fitted and isinstance(self.inner_, HasModel) else None
        )
        if not isinstance(inner_model, BlockModel) or not inner_model.is_tabular:
            message = "this pipeline does not end in rules on columns"
            raise UnavailableAttributeError(message, fix="save it as .npz")
        rules = list(inner_model.rules_)
        statements: list[Statement] = []
        required_names = inner_model.required_names_
        tested_attributes = [
            attribute for attribute in inner_model.schema_ if attribute.name in required_names
        ]
        for step in reversed(self.steps_):
            step_statements = step.build_statements(required_names)
            if step_statements is None or _has_name_conflict(
                step_statements, statements, step, self.required_names_
            ):
                message = f"the step {step!r} cannot be expressed in a knowledge base"
                raise UnavailableAttributeError(
                    message, fix="save it as .npz, or learn rules without that step"
                )
            statements = step_statements + statements
            rules = [_rewrite_rule(rule, step) for rule in rules]
            required_names = step.find_source_names(required_names)
        derived_names = find_defined_names(Program(tuple(statements)))
        reserved_names = derived_names | {inner_model.target_.name}
        schema = [attribute for attribute in self.schema_ if attribute.name not in reserved_names]
        schema += [
            attribute
            for attribute in tested_attributes
            if attribute.name in derived_names or not self.schema_
        ]
        block = replace(inner_model.block, attributes=tuple(schema), rules=tuple(rules))
        return inner_model.from_draft(block, statements)

    @property
    def _has_model(self) -> bool:
        return isinstance(self, HasModel)

    @property
    def rules_(self) -> Sequence[DecisionRule]:
        """The final estimator's rules, as rewritten in `model_` if that exists."""
        if not isinstance(self.inner_, HasRules):
            raise UnavailableAttributeError(f"{self.inner_!r} has no rules_")
        rules = self.inner_.rules_
        return self.model_.rules_[: len(rules)] if self._has_model else rules

    def explain(self, X: Dataset) -> list[str]:
        """Explain the prediction for each row.

        Parameters
        ----------
        X : table-like or observations
            The input rows.

        Returns
        -------
        list of str
            The text of the deciding rule or, without `model_`, the final estimator's explanation.
        """
        if not self._has_model:
            return self._call_inner("explain", X)
        if isinstance(self.model_, ScorecardModel):
            return self.model_.explain(X)
        rule_texts = {rule.name: str(rule) for rule in self.model_.rules_}
        return [rule_texts[name] for name in self.decide(X).rule]

    def save(self, path: PathLike) -> None:
        """Save the pipeline, as a knowledge base if it has `model_` and otherwise as an archive.

        Parameters
        ----------
        path : str or path-like
            The output file. The suffix `.npz` or `.kb` forces that format.
        """
        self._check_is_fitted()
        lowercase_path = str(path).lower()
        is_knowledge_base = lowercase_path.endswith(".kb") or self._has_model
        is_archive = lowercase_path.endswith(".npz") or not is_knowledge_base
        if is_archive:
            super().save(path)
        elif isinstance(self.inner_, HasRules) or not all(
            _is_selector(step) for step in self.steps_
        ):
            self.model_.save(path)
        else:
            self.inner_.save(path)

    def __str__(self) -> str:
        if not self.is_fitted:
            return repr(self)
        if not self._has_model:
            return "\n".join([*(f"% after {step!r}" for step in self.steps_), str(self.inner_)])
        clauses = [
            clause
            for clause in self.model_.program.find(Clause)
            if not _has_word_count_call(clause)
        ]
        return "\n".join(map(str, [*self._format_comments(), *clauses, *self.model_.rules_]))


def is_transformer(estimator: object) -> TypeGuard[BaseTransformer]:
    """Return whether `estimator` is a transformer, or a pipeline that ends in one."""
    if isinstance(estimator, Pipeline):
        return is_transformer(estimator._get_wrapped_estimator())
    return isinstance(estimator, BaseTransformer)


def fit_steps(
    steps: Sequence[BaseTransformer], X: Dataset, y: Labels | None
) -> tuple[Any, Labels | None, np.ndarray | None]:
    """Fit `steps` in order, and return the transformed rows, their labels and their indices.

    The indices refer to the rows of `X`, and are None if no step filters rows.
    """
    retained_indices = None
    for step in steps:
        if not isinstance(step, Transformer):
            X = step.fit(X, y).transform_table(X)
            continue
        X = _convert_step_input(X, step)
        row_mask = step.fit(X, y).select_training_rows(X, y)
        if row_mask is not None:
            indices = np.flatnonzero(row_mask)
            if not len(indices):
                raise DataError(f"{step!r} drops every row", fix="loosen its conditions")
            X = X[indices]
            y = None if y is None else select_rows(y, indices)
            retained_indices = indices if retained_indices is None else retained_indices[indices]
        X = step.apply_to_table(X)
    return X, y, retained_indices


def _convert_step_input(X: Dataset, step: Transformer) -> Table:
    if is_first_order(X := extract_observations(X)):
        message = f"{step!r} takes a table, and this is first-order data"
        raise DataError(message, fix="start the pipeline with the step patterns")
    return as_table(X)


def _is_selector(step: BaseTransformer) -> bool:
    return isinstance(step, Transformer) and not step.output_sources_


def _clear_categories(schema: Sequence[Attribute], names: Collection[str]) -> tuple[Attribute, ...]:
    return tuple(
        replace(attribute, categories=()) if attribute.name in names else attribute
        for attribute in schema
    )


def _has_word_count_call(clause: Clause) -> bool:
    return any(atom.name == WORD_COUNT for atom, _ in iter_calls(clause.body))


def _rewrite_rule(rule: Rule, step: BaseTransformer) -> Rule:
    body = tuple(
        step.rewrite_test(condition) if isinstance(condition, Test) else condition
        for condition in rule.body
    )
    return replace(rule, body=body)


def _has_name_conflict(
    step_statements: list[Statement],
    later_statements: list[Statement],
    step: BaseTransformer,
    input_names: set[str],
) -> bool:
    """Return whether a step's statements conflict with the others in one knowledge base.

    They do if they redefine a name, or if a later statement uses a boolean output, for which the
    knowledge base derives no `false` value.
    """
    step_names, later_names = (
        find_defined_names(Program(tuple(statements)))
        for statements in (step_statements, later_statements)
    )
    return bool(
        step_names & (later_names | input_names)
        or step.boolean_output_names & _collect_predicate_names(later_statements)
    )


def _collect_predicate_names(statements: list[Statement]) -> set[str]:
    """Return the names of the predicates that `statements` define or call."""
    program = Program(tuple(statements))
    names = {table.predicate[0] for facts in program.find(Facts) for table in facts.tables}
    for clause in program.find(Clause):
        names.update(atom.name for atom, _ in iter_calls((clause.head, *clause.body)))
    return names
