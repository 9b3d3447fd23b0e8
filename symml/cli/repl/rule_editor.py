"""Parsing of statements typed in the REPL, and editing of the current model's rules."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from symml.cli.repl.input_parser import RULE_POSITION, strip_comments_and_quotes
from symml.cli.repl.session import Workspace
from symml.errors import QueryError, suggest_name
from symml.logic.block_editing import (
    INPUT_FILE_NAME,
    choose_rule_name,
    parse_block_items,
    parse_rule,
)
from symml.logic.classifiers import OTHERWISE, ClassifierBlock, Rule
from symml.logic.parser import parse_program
from symml.logic.program import Program
from symml.logic.scorecards import START, Odds, PointValue, ScorecardBlock, Threshold
from symml.logic.sources import resolve_paths
from symml.progress import suppress_notes_and_progress
lazy from symml.models.block_model import BlockModel

SCORECARD_SETTING = re.compile(r"(every|decide|each)\s+(?!:)")
NAMED_RULE = re.compile(r"\w+\s*:|otherwise\s|start\s+at\s")


def read_statements(workspace: Workspace, text: str) -> Program:
    """Parse the statements in `text`. The final period is optional."""
    if not strip_comments_and_quotes(text):
        raise QueryError("no fact or rule is given", fix="write one, such as `parent(ann, bob).`")
    return resolve_paths(
        parse_program(_terminate_statement(text), INPUT_FILE_NAME, workspace.kb.operators),
        Path(),
        workspace.allow,
    )


def list_rule_names(workspace: Workspace) -> list[str]:
    """Return the rule names of all classifiers in `workspace`."""
    return [
        rule.name for block in workspace.kb.program.find(ClassifierBlock) for rule in block.rules
    ]


def add_or_replace_rule(workspace: Workspace, text: str) -> Rule | Odds | Threshold | PointValue:
    """Parse the item in `text`, and replace the one with its name or role, or else add it.

    A rule may follow `before NAME` or `after NAME`, which gives its position.
    """
    block = _get_current_block(workspace)
    text = _terminate_statement(text)
    if isinstance(block, ScorecardBlock) and (setting := SCORECARD_SETTING.match(text)):
        return _replace_setting(workspace, block, text, is_odds=setting[1] == "every")
    if position := RULE_POSITION.match(text):
        text = text[position.end() :]
    if not NAMED_RULE.match(text):
        prefix = "s" if isinstance(block, ScorecardBlock) else "r"
        text = f"{choose_rule_name(prefix, [rule.name for rule in block.rules])}: {text}"
    rule = parse_rule(block, text, workspace.kb.program)

    def edit(current: ClassifierBlock) -> ClassifierBlock:
        edited = _replace_rule(current, rule.name, rule)
        return _move_rule(edited, rule.name, *position.groups()) if position else edited

    _edit_block(workspace, block.name, edit)
    return rule


def _move_rule(block: ClassifierBlock, name: str, side: str, anchor: str) -> ClassifierBlock:
    """Return `block` with the rule `name` on the `side`, "before" or "after", of rule `anchor`."""
    other_rules = [rule for rule in block.rules if rule.name != name]
    names = [rule.name for rule in other_rules]
    if anchor not in names:
        raise QueryError(
            f"{block.name} has no other rule {anchor}", fix=suggest_name(anchor, names)
        )
    index = names.index(anchor) + (side == "after")
    moved_rules = [rule for rule in block.rules if rule.name == name]
    rules = (*other_rules[:index], *moved_rules, *other_rules[index:])
    fixed_index, rank = (0, "first") if isinstance(block, ScorecardBlock) else (-1, "last")
    if rules[fixed_index].name != (fixed_name := block.rules[fixed_index].name):
        raise QueryError(f"`{fixed_name}` must be the {rank} rule")
    return replace(block, rules=rules)


def _replace_setting(
    workspace: Workspace, block: ScorecardBlock, text: str, is_odds: bool
) -> Odds | Threshold | PointValue:
    """Replace the odds or the outcome of `block` by those in `text`."""
    parsed = parse_block_items(block, text, block.outcome if is_odds else block.odds or "")
    odds = parsed.odds if is_odds else block.odds
    outcome = block.outcome if is_odds else replace(parsed.outcome, comments=block.outcome.comments)

    def replace_setting(current: ClassifierBlock) -> ClassifierBlock:
        if not isinstance(current, ScorecardBlock):
            raise QueryError(f"{current.name} is not a scorecard")
        return replace(current, odds=odds) if is_odds else replace(current, outcome=outcome)

    _edit_block(workspace, block.name, replace_setting)
    return odds if is_odds and odds else outcome


def retract_rule(workspace: Workspace, name: str) -> None:
    block = _get_current_block(workspace)
    if isinstance(block, ScorecardBlock) and name == START:
        raise QueryError("a scorecard needs its start", fix="type `start at POINTS.` to change it")
    if name == OTHERWISE:
        fix = "type `otherwise CLASS.` to change it"
        raise QueryError("a classifier needs its last rule", fix=fix)
    _edit_block(workspace, block.name, lambda current: _replace_rule(current, name, None))


def _get_current_block(workspace: Workspace) -> ClassifierBlock:
    if not isinstance(model := workspace.model, BlockModel):
        raise QueryError(
            "the current model is not a classifier of rules or a scorecard", fix="see `list`"
        )
    return model.block


def _edit_block(
    workspace: Workspace, name: str, edit: Callable[[ClassifierBlock], ClassifierBlock]
) -> None:
    """Apply `edit` to the block `name`, now and whenever the workspace is rebuilt."""

    def apply_edit(target: Workspace) -> None:
        blocks = [block for block in target.kb.program.find(ClassifierBlock) if block.name == name]
        if not blocks:
            raise QueryError(f"there is no model {name}")
        with suppress_notes_and_progress():
            target.merge_statements(Program((edit(blocks[0]),)))

    workspace.apply_operation(apply_edit)


def _replace_rule(block: ClassifierBlock, name: str, rule: Rule | None) -> ClassifierBlock:
    """Return `block` with `rule` in place of the rule `name`. None removes it."""
    rules = [*block.rules]
    rule_index = next((i for i, candidate in enumerate(rules) if candidate.name == name), None)
    if rule_index is not None:
        comments = rules[rule_index].comments
        rules[rule_index : rule_index + 1] = [replace(rule, comments=comments)] if rule else []
    elif rule:
        rules.insert(len(rules) if isinstance(block, ScorecardBlock) else -1, rule)
    else:
        raise QueryError(f"{block.name} has no rule {name}")
    return replace(block, rules=tuple(rules))


def _terminate_statement(text: str) -> str:
    code = strip_comments_and_quotes(text)
    if code.endswith(".") or (code.endswith("}") and ":-" not in code):
        return text
    return text + ("\n." if "%" in text.rpartition("\n")[2] else ".")
