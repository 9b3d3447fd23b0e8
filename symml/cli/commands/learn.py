from typing import Annotated

from typer import Option

from symml.cli import options
lazy from symml.cli.actions.learn import run_learn
lazy from symml.cli.actions.learn_probabilities import is_learnable_file, run_probability_learning
lazy from symml.cli.output_paths import check_model_output
lazy from symml.engine.knowledge_base import KnowledgeBase


def learn(
    data: options.DataArgument,
    target: options.TargetOption = None,
    spec: Annotated[
        str | None,
        options.make_spec_option(
            "The learner, such as tree(max_depth=3) [default: rules, scorecard or relational]."
        ),
    ] = None,
    cv: Annotated[
        int | None, Option(metavar="K", min=2, help="Measure by K-fold cross-validation.")
    ] = None,
    group: options.GroupOption = None,
    time_split: options.TimeSplitOption = None,
    output: options.OutputOption = None,
    regression: options.RegressionOption = None,
    cluster: options.DaskClusterOption = None,
    output_format: options.FormatOption = None,
) -> None:
    """Learn a model from data, show it, and say how accurate it is."""
    if is_learnable_file(data[0]):
        other_options = target, spec, cv, group, time_split, regression, cluster, output_format
        check_model_output(output, data, None)
        run_probability_learning(KnowledgeBase.read(data[0]), data[1:], output, other_options)
        return
    run_learn(
        data, target=target, spec=spec, cv=cv, group=group, output=output,
        time_split=time_split, regression=regression, cluster=cluster, output_format=output_format,
    )  # fmt: skip
