"""Running a query against a workspace, and printing its answers, proof or trace."""

from collections.abc import Sequence
from dataclasses import dataclass

from symml.cli.options import OutputFormat
from symml.cli.output import format_json, format_rows, write_output
from symml.cli.repl.answer_writer import write_answers
from symml.cli.repl.session import Workspace
from symml.cli.streams import print_result
from symml.engine.arguments import GoalLike
from symml.engine.provenance.explanation import DEFAULT_TREE_WIDTH, Explanation
from symml.engine.traces import Trace
from symml.errors import LanguageError, QueryError
from symml.logic.dependency_graph import iter_calls
from symml.logic.distributions import ProbabilityBlock
from symml.logic.parser import parse_goal
from symml.logic.program import Observation
from symml.models.protocol import ProbabilisticModel
lazy from symml.models.probabilistic_logic.model import ProbabilisticProgram
lazy from symml.models.probabilistic_logic.queries import (
    LogicQuery,
    parse_logic_query,
    run_logic_query,
)


@dataclass(frozen=True)
class OutputOptions:
    """Query options. `max_rows` limits a table; `is_unfolded` shows proofs and traces in full."""

    engine: str | None = None
    output_format: OutputFormat | None = None
    count: bool = False
    why: bool = False
    sentences: bool = False
    trace: bool = False
    max_rows: int | None = None
    is_unfolded: bool = False
    limit: int | None = None

    def __post_init__(self) -> None:
        if self.count + self.is_explanation + self.trace > 1:
            raise QueryError("a count, an explanation and a trace do not mix", fix="ask for one")
        if self.limit is not None and (self.is_explanation or self.trace):
            raise QueryError(
                "--limit applies to answers, not to an explanation or a trace", fix="leave it out"
            )

    @property
    def is_explanation(self) -> bool:
        return self.why or self.sentences


def answer_goal(
    workspace: Workspace,
    goal: GoalLike,
    output_options: OutputOptions,
    observations: Sequence[Observation] = (),
) -> bool:
    """Print the result of `goal`. Return False only if it is a plain query with no answers."""
    kb = workspace.kb
    if isinstance(goal, str) and kb.has_probabilities and (query := parse_logic_query(kb, goal)):
        _query_probabilistic_logic(workspace, query, output_options)
        return True
    if not goal:
        raise QueryError("no goal is given", fix="write one, such as `parent(ann, X)`")
    model = _find_probabilistic_model(workspace, goal) if isinstance(goal, str) else None
    if model is not None and isinstance(goal, str):
        _query_probabilistic_model(model, goal, output_options)
    elif output_options.trace:
        write_trace(kb.trace(goal, observations), output_options)
    elif output_options.is_explanation:
        _write_explanation(kb.why(goal, observations), output_options)
    else:
        engine = str(output_options.engine) if output_options.engine else None
        answers = kb.query(goal, engine, observations, limit=output_options.limit)
        if output_options.count:
            print_result(len(answers))
        else:
            write_answers(answers, output_options.output_format, output_options.max_rows)
        return bool(answers)
    return True


def is_probabilistic(workspace: Workspace) -> bool:
    return isinstance(workspace.standalone_model, ProbabilisticModel) or bool(
        workspace.kb.program.find(ProbabilityBlock)
    )


def _find_probabilistic_model(workspace: Workspace, text: str) -> ProbabilisticModel | None:
    """Return the probabilistic model that `text` queries, or None for a logic goal."""
    if not is_probabilistic(workspace):
        return None
    try:
        atoms = [atom for atom, _ in iter_calls(parse_goal(text))]
    except LanguageError:
        atoms = []
    defined = {predicate.name for predicate in workspace.kb.predicates} if atoms else ()
    if any(atom.args or atom.name in defined for atom in atoms) and defined:
        return None
    model = workspace.model
    return model if isinstance(model, ProbabilisticModel) else None


def _query_probabilistic_model(
    model: ProbabilisticModel, query_text: str, output_options: OutputOptions
) -> None:
    if output_options.is_explanation or output_options.trace or output_options.engine:
        cause = "a probability has no proof, trace or choice of engine"
        raise QueryError(cause, fix=f"leave that option out, and {model.QUERY_HELP}")
    _write_result(*model.run_query(query_text), output_options)


def _query_probabilistic_logic(
    workspace: Workspace, query: LogicQuery, output_options: OutputOptions
) -> None:
    if output_options.trace or output_options.engine:
        raise QueryError(
            "a probability has no trace or choice of engine", fix="leave that option out"
        )
    if not output_options.is_explanation:
        _write_result(*run_logic_query(workspace.kb, query), output_options)
    elif query.goal and not query.operation:
        proofs = ProbabilisticProgram(workspace.kb).explain_goal(query.goal, query.evidence)
        _write_explanation(proofs, output_options)
    else:
        raise QueryError("only a goal has proofs", fix="name one, without `mpe` or `estimate`")


def _write_result(
    header: Sequence[str], rows: Sequence[Sequence], output_options: OutputOptions
) -> None:
    rows = rows[: output_options.limit]
    if output_options.count:
        print_result(len(rows))
    else:
        write_numeric_rows(header, rows, output_options.output_format)


def write_numeric_rows(
    header: Sequence[str], rows: Sequence[Sequence], output_format: OutputFormat | None
) -> None:
    """Print `rows`. Floats are rounded in a table, and exact in CSV and JSON."""
    if output_format in (None, OutputFormat.TABLE):
        rows = [
            [f"{value:#.4g}" if isinstance(value, float) else value for value in row]
            for row in rows
        ]
    write_output(format_rows(header, rows, output_format))


def _write_explanation(explanation: Explanation, output_options: OutputOptions) -> None:
    if output_options.output_format == OutputFormat.JSON:
        write_output(format_json(explanation.to_dict()))
    elif output_options.output_format == OutputFormat.CSV:
        steps = explanation.to_dict()["steps"]
        rows = [
            [index, *{**step, "because": " ".join(map(str, step["because"]))}.values()]
            for index, step in enumerate(steps)
        ]
        write_output(format_rows(["step", *steps[0]], rows, OutputFormat.CSV))
    elif output_options.sentences:
        width = None if output_options.is_unfolded else DEFAULT_TREE_WIDTH
        print_result("\n".join(explanation.sentences(width)))
    else:
        print_result(explanation.tree(None, None) if output_options.is_unfolded else explanation)


def write_trace(trace: Trace, output_options: OutputOptions) -> None:
    if output_options.output_format == OutputFormat.JSON:
        write_output(format_json(trace.to_dict()))
    elif output_options.output_format == OutputFormat.CSV:
        rows = [
            (firing.round, firing.rule, firing.count, ", ".join(firing.facts)) for firing in trace
        ]
        write_output(format_rows(["round", "rule", "count", "facts"], rows, OutputFormat.CSV))
    else:
        print_result(
            "\n".join(map(str, trace)) if output_options.is_unfolded and len(trace) else trace
        )
