"""Missing attributes in the REPL: noting those that could change a class, and asking for them."""

import re
import sys
from contextlib import suppress
from dataclasses import replace

from symml.cli.diagnostics import show_error
from symml.cli.repl.ask_command import DialogueStopped, ReplyReader, read_reply
from symml.cli.repl.classify_command import (
    FLAG_VALUES,
    ClassificationRequest,
    list_categories,
    normalize_value,
)
from symml.cli.repl.session import Workspace
from symml.cli.streams import print_result
from symml.errors import DataError, LimitError, QueryError, suggest_name
from symml.logic.classifiers import ClassifierBlock
from symml.logic.clauses import Atom
from symml.logic.printer import show
from symml.logic.program import Observation
from symml.logic.schema import CATEGORY, Attribute
from symml.logic.terms import Constant
from symml.progress import log_note, suppress_notes_and_progress
lazy from symml.models.classifier import Classifier
lazy from symml.models.scorecard import ScorecardModel
lazy from symml.review.analysis.missing_values import ClassChange, add_values, find_class_changes

MAX_LISTED_CATEGORIES = 12
UNKNOWN_REPLIES = ("unknown", "skip", "?", "")
BOOLEAN_REPLIES = {"yes": "true", "y": "true", "no": "false", "n": "false"}
MODEL_GOAL = re.compile(r"(\w+)(?:\(\s*(\w+)\s*,\s*[A-Z_]\w*\s*\))?\.?")


def log_class_changes(workspace: Workspace, observation: Observation) -> None:
    """Log a note for each way in which missing values could change the class."""
    model = workspace.model
    if not isinstance(model, Classifier | ScorecardModel):
        return
    with suppress(LimitError):  # the classification stands without the note
        with suppress_notes_and_progress():
            changes = find_class_changes(model, observation)
        sys.stdout.flush()
        for change in changes:
            verb = "is" if len(change.values) == 1 else "are"
            log_note(
                f"{' and '.join(change.values)} {verb} missing, and could change the class: "
                + _format_change(change)
            )


def _format_change(change: ClassChange) -> str:
    values = " and ".join(f"{show(name)} = {show(value)}" for name, value in change.values.items())
    return f"{values} would give {show(change.label)}"


def find_request(
    workspace: Workspace, goal: str, last_request: ClassificationRequest | None
) -> ClassificationRequest | None:
    """Return the case that `ask GOAL` classifies, or None if `goal` names no model.

    With no goal, that is the last case. Otherwise the model that `goal` names becomes current.
    """
    if not goal:
        if last_request is None:
            raise QueryError("no goal is given", fix="write one, such as `ask eligible(ann)`")
        return last_request
    program = workspace.kb.program
    match = MODEL_GOAL.fullmatch(goal)
    if not match or match[1] not in [block.name for block in program.find(ClassifierBlock)]:
        return None
    workspace.select_model(match[1])
    name = match[2] if match[2] and match[2][0].islower() else None
    candidates = [*program.find(Observation), *([last_request.observation] if last_request else [])]
    known = [observation for observation in candidates if observation.name == name]
    return ClassificationRequest(known[-1] if known else Observation(name or "it", ()))


def complete_request(
    workspace: Workspace, request: ClassificationRequest, read_line: ReplyReader
) -> ClassificationRequest:
    """Ask for missing attributes until none could change the class."""
    model, observation = workspace.model, request.observation
    if not isinstance(model, Classifier | ScorecardModel) or model.regression:
        raise QueryError("`ask` needs a goal, or rules that give a class", fix="use `classify`")
    attributes = {attribute.name: attribute for attribute in model.schema_}
    unknown_names: list[str] = []
    with suppress(DialogueStopped), suppress_notes_and_progress():
        while changes := find_class_changes(model, observation, unknown_names):
            name = next(iter(changes[0].values))
            reason = f"asking because {_format_change(changes[0])}"
            print_result(reason)
            if (value := _read_value(attributes[name], reason, read_line)) is None:
                unknown_names.append(name)
            else:
                observation = add_values(observation, {name: value})
    return replace(request, observation=observation)


def _read_value(attribute: Attribute, reason: str, read_line: ReplyReader) -> Constant | None:
    categories = list_categories(attribute)
    is_listed = 0 < len(categories) <= MAX_LISTED_CATEGORIES
    prompt = f"{attribute.name}? [{'/'.join(categories) if is_listed else attribute.kind}/unknown] "
    while True:
        text = read_reply(read_line, prompt, reason).strip("'\"")
        if text.lower() in UNKNOWN_REPLIES and text not in categories:
            return None
        try:
            return _parse_value(attribute, text)
        except DataError as error:
            show_error(DataError(error.cause, fix="type a value, or unknown"))


def _parse_value(attribute: Attribute, text: str) -> Constant:
    categories = list_categories(attribute)
    if categories == FLAG_VALUES:
        text = BOOLEAN_REPLIES.get(text.lower(), text)
    value = normalize_value(attribute, Atom(attribute.name, ("", text)))
    is_unlisted = attribute.kind == CATEGORY and value not in categories
    if is_unlisted and (suggestion := suggest_name(text, categories)):
        raise DataError(f"the model lists no {attribute.name} {show(value)}: {suggestion}")
    return value
