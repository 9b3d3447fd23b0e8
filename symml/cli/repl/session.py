"""The REPL's state: a knowledge base, the current model, and the log of operations on them."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from symml import loading
from symml.cli.repl.program_merge import (
    NamedStatement,
    extract_comments,
    find_named_statements,
    get_statement_key,
    inline_unreachable_files,
    merge_programs,
)
from symml.engine.change_log import apply_changes
from symml.engine.knowledge_base import KnowledgeBase
from symml.engine.limits import Limits
from symml.engine.mutable_program import DEFAULT_LIMITS, EMPTY_PROGRAM
from symml.engine.persistent_list import PersistentList
from symml.errors import DataError, ModelError, QueryError, Span, suggest_name
from symml.files import get_suffix, read_text, write_text
from symml.logic.clauses import Atom, Block
from symml.logic.printer import program_text
from symml.logic.program import Directive, Program, Statement
from symml.logic.sources import read_program
from symml.models.bayesian_network.formats import NETWORK_FORMATS, is_network_file
from symml.models.protocol import HasProgram, Model, ProbabilisticModel, get_model
from symml.progress import log_note, suppress_notes_and_progress
lazy from symml.data.readers import TABLE_SUFFIXES
lazy from symml.data.relational.reader import is_database
lazy from symml.models.database_input import read_database_statements
lazy from symml.models.registry import find_models

STANDALONE_MODEL_SUFFIXES = (".npz", *NETWORK_FORMATS)


class WorkspaceOperation(NamedTuple):
    """A replayable operation. `is_unsaved` is True if no file holds its result."""

    action: Callable[[Workspace], object]
    is_unsaved: bool


class Workspace:
    """The REPL's state. Operations are atomic, and `reload_files` replays them.

    A model written in the language is part of `kb`. Any other, such as an SVM, is held in
    `standalone_model`.
    """

    def __init__(self, allow: Iterable[Path] = (), limits: Limits = DEFAULT_LIMITS) -> None:
        self.allow = list(allow)
        self.kb = KnowledgeBase(EMPTY_PROGRAM, limits)
        self.operations: PersistentList[WorkspaceOperation] = PersistentList()
        self.files: list[Path] = []
        self.name: str | None = None
        self.standalone_model: Model | None = None
        self.standalone_model_file: Path | None = None
        self.learned_statements: set[Statement] = set()
        self.false_facts: frozenset[Atom] = frozenset()  # the facts that were denied in `ask`
        self._file_signatures: dict[Path, tuple[int, int] | None] = {}
        self._model_cache: tuple[Program, str, Model] | None = None

    def apply_operation[T](self, action: Callable[[Workspace], T], is_unsaved: bool = True) -> T:
        result = action(self)
        self.operations = self.operations.with_item(WorkspaceOperation(action, is_unsaved))
        return result

    def load(self, *paths: Path) -> None:
        self.apply_operation(lambda workspace: workspace._load(paths), is_unsaved=False)

    def add(self, program: Program) -> None:
        self.apply_operation(lambda workspace: workspace.merge_statements(program))

    def retract(self, program: Program) -> int:
        return self.apply_operation(lambda workspace: workspace.kb.retract(program))

    def add_replies(self, program: Program, false_facts: Iterable[Atom]) -> None:
        """Add what a consultation has learned: statements, and facts not to ask for again."""
        denied_facts = frozenset(false_facts)

        def apply_replies(workspace: Workspace) -> None:
            workspace.kb.add(program)
            workspace.false_facts = denied_facts

        self.apply_operation(apply_replies, is_unsaved=bool(program.statements))

    def replace_program(self, program: Program) -> None:
        """Make `program` the whole knowledge base. It cannot be replayed on a changed file."""
        signatures = self._file_signatures.copy()

        def set_program(workspace: Workspace) -> None:
            for path, signature in workspace._file_signatures.items():
                if signatures.get(path) != signature:
                    cause = "this file has changed, and so has its text here, by `edit` or `undo`"
                    fix = "`save` to another file, or drop your changes with `reload --force`"
                    raise DataError(cause, Span(str(path)), fix)
            workspace.kb = KnowledgeBase(program, workspace.kb.limits)
            workspace.learned_statements &= set(program.statements)

        self.apply_operation(set_program)

    def take_snapshot(self) -> Workspace:
        """Return a copy that later operations on this workspace do not affect."""
        snapshot = copy(self)
        snapshot.kb = copy(self.kb)
        snapshot.files = self.files.copy()
        snapshot.learned_statements = self.learned_statements.copy()
        snapshot._file_signatures = self._file_signatures.copy()
        return snapshot

    def is_continuation_of(self, snapshot: Workspace) -> bool:
        """Return whether only operations were added since `snapshot`, with no file rewritten."""
        earlier_operations = list(snapshot.operations)
        return (
            list(self.operations)[: len(earlier_operations)] == earlier_operations
            and snapshot._file_signatures.items() <= self._file_signatures.items()
        )

    def set_learned_model(self, learner: Model, file: Path | None = None) -> None:
        """Make the fitted `learner` the current model, replacing the last learned model."""
        model = get_model(learner)
        try:
            program = model.program if isinstance(model, HasProgram) else None
        except ModelError:  # for example, a pipeline step that the language cannot express
            program = None
        if program is None:
            self.standalone_model, self.standalone_model_file = learner, file
        else:
            self.apply_operation(
                lambda workspace: workspace._replace_learned_statements(program),
                is_unsaved=file is None,
            )

    def select_model(self, name: str) -> None:
        names = list(self.list_models())
        if name not in names:
            fix = suggest_name(name, names) or f"the models are: {', '.join(names) or 'none'}"
            raise ModelError(f"there is no model {name}", fix=fix)
        self._set_current_model([name])

    def reload_files(self, keep_changes: bool = True) -> Workspace:
        """Return a new workspace that rereads the files and, if `keep_changes`, replays edits."""
        new_workspace = Workspace(self.allow, self.kb.limits)
        for operation in self.operations:
            if operation.is_unsaved and not keep_changes:
                continue
            try:
                new_workspace.apply_operation(*operation)
            except QueryError as error:
                log_note(f"an earlier change no longer applies: {error.cause}")
        if self.standalone_model is None and self.name and self.name in new_workspace.list_models():
            new_workspace._set_current_model([self.name])
        elif self.standalone_model_file:
            new_workspace._load([self.standalone_model_file])
        elif keep_changes:
            new_workspace.standalone_model = self.standalone_model
            new_workspace.standalone_model_file = None
        return new_workspace

    @property
    def unsaved_change_count(self) -> int:
        """The number of unsaved operations, plus one for an unsaved standalone model."""
        has_unsaved_model = self.standalone_model is not None and not self.standalone_model_file
        return sum(operation.is_unsaved for operation in self.operations) + has_unsaved_model

    @property
    def blocks(self) -> list[Block]:
        return self.kb.program.find(Block)

    def list_models(self) -> Mapping[str, Callable[[], Model]]:
        return find_models(self.kb.program)

    @property
    def model(self) -> Model:
        """The model that was most recently loaded, learned or selected."""
        if self.standalone_model is not None:
            return self.standalone_model
        program = self.kb.program
        if not (
            self._model_cache
            and self._model_cache[0] is program
            and self._model_cache[1] == self.name
        ):
            models = self.list_models()
            if self.name not in models and len(models) != 1:
                raise _make_no_model_error(list(models))
            self.name = self.name if self.name in models else next(iter(models))
            self._model_cache = program, str(self.name), models[str(self.name)]()
        return self._model_cache[2]

    def merge_statements(
        self, program: Program, removed_statements: Sequence[Statement] = ()
    ) -> None:
        """Add `program`. A named statement, such as a block, replaces one with the same name."""
        new = find_named_statements(program)
        keys = set(map(get_statement_key, new))
        types = dict.fromkeys(map(type, new))
        existing: list[NamedStatement] = [
            *self.kb.program.find(statement_class) for statement_class in types
        ]
        old = [statement for statement in existing if get_statement_key(statement) in keys]
        if old or removed_statements:
            self.kb = KnowledgeBase(
                merge_programs(self.kb.program, program, old, removed_statements), self.kb.limits
            )
        elif self.operations:
            self.kb.add(program)
        else:
            self.kb = KnowledgeBase(program, self.kb.limits)
        self._set_current_model(list(dict.fromkeys(block.name for block in program.find(Block))))

    def format_program(self, path: Path | None) -> str:
        """Return the knowledge base as text for saving at `path`, or self-contained if None."""
        program = self.kb.program
        statements = tuple(
            inline_unreachable_files(program.statements, path.resolve() if path else None)
        )
        return program_text(replace(program, statements=statements), version=True)

    def save(self, path: Path, force: bool = False) -> None:
        """Write the knowledge base or the standalone model. `path` becomes the loaded file."""
        if not force:
            self._check_overwrite(path)
        if get_suffix(path) in STANDALONE_MODEL_SUFFIXES or self.has_only_standalone_model:
            self._save_model(path)
        else:
            if isinstance(self.standalone_model, ProbabilisticModel):
                # It can be written as a block of the knowledge base.
                with suppress_notes_and_progress():
                    self.add(Program((self.standalone_model.block,)))
            self._write(path)
            self.files = [path]
            self.learned_statements = set()
            self.operations = PersistentList(
                [WorkspaceOperation(lambda workspace: workspace._load([path]), is_unsaved=False)]
            )
            if self.standalone_model is not None:
                log_note("the current model is not in that file: it needs `save FILE.npz`")
        self._file_signatures[path.resolve()] = _read_file_signature(path)

    @property
    def has_only_standalone_model(self) -> bool:
        return self.standalone_model is not None and not self.kb.program.statements

    def is_file_unchanged(self, path: Path) -> bool:
        """Return whether `path` is unmodified since it was last loaded or saved."""
        return self._file_signatures.get(path.resolve(), ()) == _read_file_signature(path)

    def _write(self, path: Path) -> None:
        text = self.format_program(path)
        replaces_loaded_file = path.resolve() in self._get_loaded_paths() and path.is_file()
        previous_comments = extract_comments(read_text(path)) if replaces_loaded_file else []
        write_text(path, text)
        retained_comments = set(extract_comments(text)) if previous_comments else ()
        for comment in previous_comments:
            if comment not in retained_comments:
                log_note(f"this comment went with what was retracted or replaced: {comment}")

    def _check_overwrite(self, path: Path) -> None:
        is_loaded = path.resolve() in self._get_loaded_paths()
        if not path.is_file() or (is_loaded and self.is_file_unchanged(path)):
            return
        cause = "this file has changed since it was loaded" if is_loaded else "this file exists"
        first_remedy = (
            "`reload` first, which keeps your changes" if is_loaded else "choose another name"
        )
        raise DataError(
            cause, Span(str(path)), f"{first_remedy}, or replace it with `save --force`"
        )

    def _get_loaded_paths(self) -> set[Path]:
        """Return the files whose entire content the next save would write."""
        files = [self.standalone_model_file] if self.has_only_standalone_model else self.files
        return {file.resolve() for file in files if file}

    def _save_model(self, path: Path) -> None:
        model = self.model
        path_suffix = get_suffix(path)
        is_text_model = self.standalone_model is None or isinstance(model, ProbabilisticModel)
        if path_suffix in NETWORK_FORMATS or (path_suffix == ".npz") == is_text_model:
            fix = f"give a name that ends in {'.kb' if is_text_model else '.npz'}, or see `export`"
            raise ModelError("this model cannot be saved in that form", Span(str(path)), fix)
        model.save(path)
        self.standalone_model_file = path

    def _load(self, paths: Sequence[Path]) -> None:
        if paths and (self.operations or paths[1:]) and is_database(paths[-1]):
            self._load(paths[:-1])
            self.merge_statements(read_database_statements(self.model, paths[-1]))
            return
        for path in paths:
            if get_suffix(path) in TABLE_SUFFIXES:
                fix = f'learn from it, or state `facts NAME from "{path}".` in a knowledge base'
                raise DataError("this is a table, not a knowledge base", Span(str(path)), fix)
        signatures = {path.resolve(): _read_file_signature(path) for path in paths}
        paths = list({path.resolve(): path for path in paths}.values())
        model_paths = [
            path for path in paths if get_suffix(path) == ".npz" or is_network_file(path)
        ]
        if len(model_paths) > 1:
            raise ModelError("only one .npz or network file can be open at a time", fix="give one")
        models = [loading.load(path) for path in model_paths]
        program_paths = [path for path in paths if path not in model_paths]
        if program_paths:
            programs = [read_program(path, self.allow) for path in program_paths]
            program = apply_changes(EMPTY_PROGRAM, programs)
            self.merge_statements(program)
            if any(directive.name == "set" for directive in program.find(Directive)):
                self._set_current_model(list(find_models(program)))  # a theory has no block
        if models:
            self.standalone_model, self.standalone_model_file = models[0], model_paths[0]
        self.files += program_paths
        self._file_signatures |= signatures

    def _replace_learned_statements(self, program: Program) -> None:
        user_statements = set(self.kb.program.statements) - self.learned_statements
        new = tuple(
            statement for statement in program.statements if statement not in user_statements
        )
        self.merge_statements(
            Program(new),
            [
                statement
                for statement in self.kb.program.statements
                if statement in self.learned_statements
            ],
        )
        self.learned_statements = set(new)
        self._set_current_model(list(find_models(program)))

    def _set_current_model(self, names: Sequence[str]) -> None:
        """Select the only model in `names`. Several clear the selection; none leave it as it is."""
        if names:
            if self.standalone_model is not None and not self.standalone_model_file:
                class_name = type(self.standalone_model).__name__
                log_note(f"the learned {class_name} was not saved, and is dropped")
            self.name = names[0] if len(names) == 1 else None
            self.standalone_model = self.standalone_model_file = None


def _make_no_model_error(names: Sequence[str]) -> ModelError:
    if not names:
        return ModelError("there is no model", fix="`load` one, or `learn` one from data")
    fix = "choose one with --name, or in the REPL with `use NAME`"
    return ModelError(f"there are several models: {', '.join(names)}", fix=fix)


def _read_file_signature(path: Path) -> tuple[int, int] | None:
    return (path.stat().st_mtime_ns, path.stat().st_size) if os.path.isfile(path) else None
