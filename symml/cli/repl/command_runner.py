"""Execution of `symml` commands in the REPL, where the workspace supplies omitted files."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from symml.cli.app import Invocation, parse_command_line
from symml.cli.model_source import ModelSource
from symml.cli.output_paths import check_model_output, reject_input_overwrite
from symml.cli.repl.session import STANDALONE_MODEL_SUFFIXES, Workspace
from symml.errors import DataError, ModelError
from symml.files import get_suffix
from symml.logic.classifiers import ClassifierBlock
from symml.logic.parser import parse_program
from symml.logic.probabilistic_clauses import ProbabilisticClause
from symml.logic.program import Observation, Program
from symml.logic.sources import ProgramPath
from symml.models.protocol import ProbabilisticModel, get_model
from symml.progress import log_note
lazy from symml.cli.actions.check import run_check
lazy from symml.cli.actions.diff import run_diff
lazy from symml.cli.actions.export import run_export
lazy from symml.cli.actions.learn import run_learn
lazy from symml.cli.actions.learn_probabilities import (
    has_learnable_clause,
    is_learnable_file,
    run_probability_learning,
)
lazy from symml.cli.actions.predict import run_predict
lazy from symml.cli.actions.sample import run_sample
lazy from symml.cli.actions.score import run_score
lazy from symml.cli.actions.test import report_tests

SNAPSHOT_NAME = "<current>"
"""The file name that messages use for an unsaved knowledge base."""

POSITIONAL_PARAMETERS = {
    "learn": ("data",),
    "predict": ("model", "data"),
    "score": ("model", "data"),
    "export": ("model",),
    "sample": ("model",),
    "check": ("file",),
    "test": ("files",),
    "diff": ("old", "new"),
}
"""By command, the file parameters that the workspace can supply."""


def run_command(workspace: Workspace, name: str, args: list[str]) -> tuple[Workspace, int]:
    """Run a command, and return the workspace and the exit status.

    The model that `learn` fits becomes the workspace's current model.
    """
    if name == "export" and args and args[0].isalpha() and not os.path.exists(args[0]):
        args = ["--to", *args]
    invocation = parse_command_line([name, *args], POSITIONAL_PARAMETERS.get(name, ()))
    if isinstance(invocation, int):
        return workspace, invocation
    arguments = invocation.arguments
    for output in _list_paths(invocation, ("output", "outputs")):
        reject_input_overwrite(
            output, filter(None, [*workspace.files, workspace.standalone_model_file])
        )
    paths = _list_paths(invocation, POSITIONAL_PARAMETERS.get(name, ()))
    if name == "learn" and paths and is_learnable_file(paths[0]):
        return workspace, invocation.run_command()
    if name == "learn" and has_learnable_clause(workspace.kb.program):
        _learn_probabilities(workspace, paths, invocation)
        return workspace, 0
    if name == "learn":
        arguments["data"] = paths or _get_loaded_data(workspace)
        workspace.set_learned_model(invocation.call_function(run_learn), arguments["output"])
        log_note("this is now the current model")
        return workspace, 0
    if name == "test" and not paths:
        return workspace, report_tests(
            workspace.kb, arguments["strict"], arguments["output_format"]
        )
    if name not in POSITIONAL_PARAMETERS or _has_model_argument(workspace, name, paths):
        return workspace, invocation.run_command()
    return _run_on_workspace(workspace, invocation, paths)


def _learn_probabilities(workspace: Workspace, paths: list[Path], invocation: Invocation) -> None:
    """Replace the `t(_)` clauses of the workspace with those learned from `paths`."""
    output = invocation.arguments["output"]
    check_model_output(output, paths, None)
    other_options = (invocation.arguments[name] for name in ("target", "spec", "cv"))
    learned = run_probability_learning(workspace.kb, paths, output, other_options)
    old, new = (kb.program.find(ProbabilisticClause) for kb in (workspace.kb, learned))
    changes = [pair for pair in zip(old, new, strict=True) if pair[0] is not pair[1]]

    def replace_clauses(target: Workspace) -> None:
        target.kb.retract(Program(tuple(clause for clause, _ in changes)))
        target.kb.add(Program(tuple(clause for _, clause in changes)))

    workspace.apply_operation(replace_clauses)


def _list_paths(invocation: Invocation, parameters: Sequence[str]) -> list[Path]:
    values = filter(None, map(invocation.arguments.get, parameters))
    return [*(value if isinstance(value, list) else [value]) for value in values]


def _has_model_argument(workspace: Workspace, name: str, paths: Sequence[Path]) -> bool:
    if name == "diff":
        return len(paths) > 1
    if name in ("predict", "score"):
        has_no_model = workspace.standalone_model is None and not workspace.list_models()
        return len(paths) > 1 and (
            has_no_model or get_suffix(paths[0]) in (".kb", *STANDALONE_MODEL_SUFFIXES)
        )
    return bool(paths)


def _run_on_workspace(
    workspace: Workspace, invocation: Invocation, paths: list[Path]
) -> tuple[Workspace, int]:
    source = _get_model_source(workspace)
    arguments = invocation.arguments
    arguments["allow"] = [*(arguments["allow"] or ()), *workspace.allow]
    if workspace.standalone_model is None and len(workspace.list_models()) > 1:
        arguments["name"] = arguments["name"] or workspace.name
    action: Callable[..., int | None]
    match invocation.name:
        case "check":
            arguments["file"] = source
            status = invocation.call_function(run_check)
            if arguments["write"]:
                workspace = _load_counts(workspace, source)
            return workspace, status
        case "diff":
            arguments.update(old=paths[0] if paths else _get_only_file(workspace), new=source)
            action = run_diff
        case "predict" | "score":
            if not paths and not workspace.kb.program.find(Observation):
                raise DataError("no data is named", fix=f"write `{invocation.name} FILE`")
            arguments.update(model=source, data=paths or _get_loaded_data(workspace))
            action = run_predict if invocation.name == "predict" else run_score
        case _:
            arguments["model"] = source
            action = run_export if invocation.name == "export" else run_sample
    return workspace, invocation.call_function(action) or 0


def _load_counts(workspace: Workspace, source: ModelSource) -> Workspace:
    """Return the workspace with the counts that `check --write` wrote to `source`."""
    if not isinstance(source, ProgramPath):
        return workspace.reload_files()
    workspace.add(Program(tuple(source.program.find(ClassifierBlock))))
    return workspace


def _get_model_source(workspace: Workspace) -> ModelSource:
    """Return the standalone model if there is one, and otherwise the knowledge base."""
    if workspace.standalone_model is None:
        paths = _get_loaded_data(workspace)
        return paths[0] if len(paths) == 1 else _take_snapshot(workspace)
    model_file = workspace.standalone_model_file
    if model_file and workspace.is_file_unchanged(model_file):
        return model_file
    model = workspace.standalone_model
    return get_model(model) if isinstance(model, ProbabilisticModel) else model


def _get_loaded_data(workspace: Workspace) -> list[Path]:
    """Return the loaded files if they match the knowledge base, and otherwise a snapshot."""
    if not workspace.kb.program.statements:
        raise ModelError("nothing is loaded", fix="`load` a file or `learn` a model, or name one")
    is_edited = workspace.learned_statements or any(
        operation.is_unsaved for operation in workspace.operations
    )
    if is_edited or not all(map(workspace.is_file_unchanged, workspace.files)):
        return [_take_snapshot(workspace)]
    return workspace.files


def _take_snapshot(workspace: Workspace) -> ProgramPath:
    """Return the knowledge base as one in-memory program, with lines numbered as if saved."""
    return ProgramPath(
        f"{SNAPSHOT_NAME}.kb", parse_program(workspace.format_program(None), SNAPSHOT_NAME)
    )


def _get_only_file(workspace: Workspace) -> Path:
    if len(workspace.files) != 1:
        raise ModelError("there is no one file to compare with", fix="name it: `diff OLD.kb`")
    return workspace.files[0]
