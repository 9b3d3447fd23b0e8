"""A comparison's verdict: the best learner, significance, and the cost of interpretability."""

from collections.abc import Callable, Iterator, Sequence

from symml.experiments.results import EvaluationResult

type SuperiorityTest = Callable[[EvaluationResult, EvaluationResult], bool]


def summarize_comparison(
    ranking: Sequence[EvaluationResult],
    baseline: EvaluationResult,
    is_significantly_better: SuperiorityTest,
) -> list[str]:
    learner_results = [result for result in ranking if result is not baseline]
    if not learner_results or baseline.error:
        return ["No learner could be measured."]
    above_baseline = [
        result for result in learner_results if is_significantly_better(result, baseline)
    ]
    if not above_baseline:
        return [
            "No learner is clearly better than the baseline, which ignores the data.",
            "There may be too few rows to tell, or nothing in these columns to learn.",
        ]
    best, *other_results = learner_results
    worse_results = [result for result in other_results if is_significantly_better(best, result)]
    comparable_results = [result for result in other_results if result not in worse_results]
    lines = [f"{best.name} scores best: {best}."]
    lines += describe_differences(
        [result.name for result in worse_results], [result.name for result in comparable_results]
    )
    interpretable_results = [result for result in learner_results if result.is_interpretable]
    if interpretable_results and not best.is_interpretable:
        lines.append(_describe_interpretability_cost(best, interpretable_results[0]))
    return [
        *lines,
        _format_recommendation(
            best,
            [result for result in interpretable_results if result in above_baseline],
            worse_results,
        ),
    ]


def describe_differences(
    significant_names: Sequence[str], insignificant_names: Sequence[str]
) -> Iterator[str]:
    """Yield sentences on the best learner's significant and insignificant leads.

    >>> print(*describe_differences([], ["a", "b", "c"]))
    Its lead over a, b and c could be chance.
    """
    for names, conclusion in (
        (significant_names, "is more than chance explains"),
        (insignificant_names, "could be chance"),
    ):
        if names:
            name_list = " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
            yield f"Its lead over {name_list} {conclusion}."


def _describe_interpretability_cost(best: EvaluationResult, interpretable: EvaluationResult) -> str:
    difference, half_width = best.compute_difference(interpretable)
    measure = best.measure
    estimates = (difference, difference - half_width, difference + half_width)
    cost, low, high = (
        f"{100 * value:.1f}" if measure.is_percentage else measure.format_value(value)
        for value in estimates
    )
    unit = "points of" if measure.is_percentage else "in"
    return (
        f"Readability costs {cost} {unit} {measure.name} (95% interval {low} to {high}) "
        f"with {interpretable.name}, which has {_format_condition_count(interpretable)}."
    )


def _format_recommendation(
    best: EvaluationResult,
    interpretable_results: list[EvaluationResult],
    worse_results: list[EvaluationResult],
) -> str:
    # With few folds even a large gap is not significant, so the interval also limits it.
    low, high = best.interval
    comparable_results = [
        result
        for result in interpretable_results
        if result not in worse_results and low <= result.score <= high
    ]
    if comparable_results:
        recommended = min(comparable_results, key=lambda result: result.size)
        reason = (
            "it scores best" if recommended is best else "it is not clearly worse than the best"
        )
        size_text = _format_condition_count(recommended)
        return f"Use {recommended.name}: {reason}, and can be read ({size_text})."
    if interpretable_results:
        alternative = interpretable_results[0].name
        return f"Use {best.name} for the score, or {alternative} to explain each decision."
    return f"Use {best.name}."


def _format_condition_count(result: EvaluationResult) -> str:
    count = round(result.size)
    noun = "condition" if count == 1 else "conditions"
    return f"about {count:,} {noun}"
