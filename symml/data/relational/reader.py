"""Detecting first-order data, and reading examples from logic files."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from symml.data.observations import extract_labels
from symml.data.relational.examples import NEG, POS, Examples
from symml.data.targets import Target
from symml.errors import DataError, Span
from symml.files import PathLike, get_suffix, read_text
from symml.logic.blocks.directive import EXAMPLE_SECTIONS
from symml.logic.classifiers import ClassifierBlock
from symml.logic.clauses import Atom, Clause, Predicate
from symml.logic.facts import FACT_PATTERN, is_ground_fact, iter_ground_facts, iter_table_atoms
from symml.logic.program import Directive, Facts, Include, Observation, Program, Statement, Template
from symml.logic.sources import read_program
from symml.logic.terms import Struct, Term
from symml.progress import log_note
from symml.read_options import attach_options, get_options
lazy from symml.data.relational.database import read_database

ALEPH_LABELS = {".f": POS, ".n": NEG}
LOGIC_SUFFIXES = (".kb", ".pl", ".dl", ".b", *ALEPH_LABELS)
SQLITE_HEADER = b"SQLite format 3\0"
DUCKDB_MAGIC_OFFSET = 8
POPPER_BIAS = re.compile(r"^\s*head_pred\(", re.MULTILINE)
MAX_BASE_CASES = 2

type LabelledAtom = tuple[Atom | Struct, str]
type LabelledExamples = tuple[Examples | list[Observation], Target | np.ndarray | None]


def read_relational(
    paths: Sequence[PathLike], target: str | None = None, keys: Sequence[str] | None = None
) -> LabelledExamples | None:
    """Return first-order examples and their labels, or None if `paths` are ordinary tables."""
    if any(map(is_database, paths)):
        examples = read_database(require_single_database(paths), target, keys or ())
        return examples, examples.target
    table_names = {Path(path).stem.lower() for path in paths}
    has_qualified_target = (target or "").rpartition(".")[0].lower() in table_names
    if keys or (len(table_names) > 1 and has_qualified_target):
        message = "keys link tables" if keys else "these files are related tables"
        raise DataError(message, fix="give a directory of tables or a SQLite file")
    if not any(get_suffix(path) in LOGIC_SUFFIXES for path in paths):
        return None
    background, labelled_atoms = _read_logic_files(paths)
    if labelled_atoms:
        examples = remove_target_leakage(_build_examples(background, labelled_atoms, target, paths))
        return examples, examples.target
    return _collect_observations(background, paths)


def read_atoms(
    paths: Sequence[PathLike], predicate: Predicate | None, require_labels: bool = True
) -> Examples:
    """Read examples of `predicate`. Without `require_labels`, the last file's facts also serve."""
    if table_paths := [path for path in paths if get_suffix(path) not in LOGIC_SUFFIXES]:
        fix = "give the background and the pos(...) and neg(...) examples as .pl or .kb files"
        raise DataError("this model judges atoms, not tables", Span(str(table_paths[0])), fix)
    background, labelled_atoms = _read_logic_files(paths)
    if labelled_atoms:
        indicator = "{}/{}".format(*predicate) if predicate else None
        return _build_examples(background, labelled_atoms, indicator, paths)
    if predicate and not require_labels:
        last_program = read_program(paths[-1])
        if rows := [
            atom.args for atom in iter_ground_facts(last_program) if atom.predicate == predicate
        ]:
            other_statements = _read_logic_files(paths[:-1])[0].statements + tuple(
                _remove_facts(last_program, predicate)
            )
            return Examples(Program(other_statements), predicate[0], rows)
    fix = "add a file of examples, written pos(f(a)). or neg(f(b))."
    raise DataError("there are no examples here", Span(str(paths[-1])), fix)


def remove_target_leakage(examples: Examples) -> Examples:
    """Return `examples` without the background clauses that define the target predicate.

    Up to `MAX_BASE_CASES` facts that are not examples are retained, as base cases of a recursion.
    """
    program, target = examples.background, examples.predicate
    target_clauses = [clause for clause in program.find(Clause) if clause.head.predicate == target]
    target_facts = {*collect_target_facts(examples)}
    are_base_cases = (
        all(map(is_ground_fact, target_clauses)) and len(target_facts) <= MAX_BASE_CASES
    )
    if are_base_cases and target_facts.isdisjoint(examples.rows):
        return examples
    log_note(f"not using what the background says of {examples.name}, which is what is predicted")
    non_facts = _remove_facts(program, target)
    remaining = (
        statement
        for statement in non_facts
        if not (isinstance(statement, Clause) and statement.head.predicate == target)
    )
    return replace(examples, background=Program(tuple(remaining)))


def collect_target_facts(examples: Examples) -> list[tuple[Term, ...]]:
    """Return the arguments of each background fact of the target predicate."""
    program, target = examples.background, examples.predicate
    tables = [
        fact_table
        for facts in program.find(Facts)
        for fact_table in facts.tables
        if fact_table.predicate == target
    ]
    heads = [clause.head for clause in program.find(Clause) if is_ground_fact(clause)]
    atoms = [*heads, *(atom for table in tables for atom in iter_table_atoms(table))]
    return [atom.args for atom in atoms if atom.predicate == target]


def is_database(path: PathLike) -> bool:
    """Return whether `path` is a directory, a SQLite or DuckDB file, or a server's URL."""
    if Path(path).is_file() and get_suffix(path) not in (".csv", *LOGIC_SUFFIXES):
        header = read_file_header(path)
        return header == SQLITE_HEADER or header[DUCKDB_MAGIC_OFFSET:].startswith(b"DUCK")
    return Path(path).is_dir() or bool(get_options(path).url)


def read_file_header(path: PathLike) -> bytes:
    with open(path, "rb") as file:
        return file.read(len(SQLITE_HEADER))


def require_single_database(paths: Sequence[PathLike]) -> Path:
    if len(paths) != 1 or not is_database(paths[0]):
        fix = "give one directory of tables, database file or URL, and nothing else"
        raise DataError("expected a database", Span(str(paths[-1])), fix)
    return attach_options(paths[0], get_options(paths[0]))


def _read_logic_files(paths: Sequence[PathLike]) -> tuple[Program, list[LabelledAtom]]:
    """Return the background, and the labelled examples in source order."""
    background: list[Statement] = []
    labelled_atoms: list[LabelledAtom] = []
    for path in _add_aleph_example_paths(paths):
        if Path(path).name == "bias.pl" and POPPER_BIAS.search(read_text(path)):
            log_note(f"not using {path}: types and modes are inferred, and need no bias file")
            continue
        section_label = ALEPH_LABELS.get(get_suffix(path))
        for statement in read_program(path).find(object):
            if isinstance(statement, Directive) and statement.name in EXAMPLE_SECTIONS:
                section_label = EXAMPLE_SECTIONS[statement.name]
            elif section_label and isinstance(statement, Clause | Facts):
                if isinstance(statement, Clause):
                    _check_example(statement)
                atoms = iter_ground_facts(Program((statement,)))
                labelled_atoms += [(atom, section_label) for atom in atoms]
            elif statement_atoms := list(_iter_labelled_atoms(statement)):
                labelled_atoms += statement_atoms
                background += _remove_facts(Program((statement,)), (POS, 1), (NEG, 1))  # type: ignore[arg-type]
            elif not isinstance(statement, Include):
                background.append(statement)  # type: ignore[arg-type]
    return Program(tuple(background)), labelled_atoms


def _add_aleph_example_paths(paths: Sequence[PathLike]) -> list[PathLike]:
    """Return `paths`, adding the matching `.f` and `.n` files if it is a single `.b` file."""
    if len(paths) != 1 or get_suffix(paths[0]) != ".b":
        return list(paths)
    companion_paths = (
        Path(paths[0]).with_suffix(example_suffix) for example_suffix in ALEPH_LABELS
    )
    return [paths[0], *(path for path in companion_paths if path.is_file())]


def _iter_labelled_atoms(statement: object) -> Iterator[LabelledAtom]:
    if isinstance(statement, Clause) and statement.head.predicate in ((POS, 1), (NEG, 1)):
        (atom,) = statement.head.args
        if isinstance(atom, Struct):
            _check_example(statement)
            yield atom, statement.head.name
    elif isinstance(statement, Facts):
        yield from _extract_labelled_facts(statement)


def _check_example(clause: Clause) -> None:
    if not is_ground_fact(clause):
        message = "an example must be a fact with no variables"
        raise DataError(message, clause.span, "list each example, and quote capitalised names")


def _extract_labelled_facts(facts: Facts) -> list[LabelledAtom]:
    atoms_by_label: dict[str, list[Struct]] = {}
    for table in facts.tables:
        if table.predicate in ((POS, 1), (NEG, 1)):
            terms = [table.constants[k] for k in np.asarray(table.columns[0]).tolist()]
            atoms = [term for term in terms if isinstance(term, Struct)]
            if len(atoms) == len(terms):
                atoms_by_label[table.predicate[0]] = atoms
    label_order = [label for label, terms in atoms_by_label.items() for _ in terms]
    if len(atoms_by_label) > 1:
        source_order = [
            name for _, name in re.findall(FACT_PATTERN, facts.text) if name in atoms_by_label
        ]
        label_order = source_order if len(source_order) == len(label_order) else label_order
    atom_iterators = {label: iter(terms) for label, terms in atoms_by_label.items()}
    return [(next(atom_iterators[label]), label) for label in label_order]


def _remove_facts(program: Program, *predicates: Predicate) -> Iterator[Statement]:
    """Yield the statements of `program`, except the ground facts of `predicates`."""
    for statement in program.statements:
        if isinstance(statement, Facts):
            if retained_tables := tuple(
                fact_table
                for fact_table in statement.tables
                if fact_table.predicate not in predicates
            ):
                yield replace(statement, text="", tables=retained_tables)
        elif not (
            isinstance(statement, Clause)
            and is_ground_fact(statement)
            and statement.head.predicate in predicates
        ):
            yield statement


def _build_examples(
    background: Program,
    labelled_atoms: list[LabelledAtom],
    target: str | None,
    paths: Sequence[PathLike],
) -> Examples:
    """Return the examples of the predicate that `target` names, or of the only predicate."""
    predicates = dict.fromkeys((atom.name, len(atom.args)) for atom, _ in labelled_atoms)
    predicates_by_indicator = {f"{name}/{arity}": (name, arity) for name, arity in predicates}
    selected_predicates = [
        predicate
        for indicator, predicate in predicates_by_indicator.items()
        if target in (None, indicator, predicate[0]) and predicate[1]
    ]
    if len(selected_predicates) != 1:
        message = f"the examples are of {', '.join(predicates_by_indicator)}"
        if target and not selected_predicates:
            message += f", not of {target}"
            fix = f"give examples of {target}"
        elif len(predicates_by_indicator) > 1:
            fix = "choose one with --target"
        else:
            fix = "give examples such as pos(f(a))."
        raise DataError(message, Span(str(paths[-1])), fix)
    if len(predicates_by_indicator) > 1:
        labelled_atoms = [
            labelled_atom
            for labelled_atom in labelled_atoms
            if (labelled_atom[0].name, len(labelled_atom[0].args)) == selected_predicates[0]
        ]
    labels = np.array([label for _, label in labelled_atoms], object)
    return Examples(
        background, selected_predicates[0][0], [atom.args for atom, _ in labelled_atoms], labels
    )


def _collect_observations(program: Program, paths: Sequence[PathLike]) -> LabelledExamples:
    """Return the labelled observations: as `Examples` if there is a background, else as a list."""
    all_observations = program.find(Observation)
    labelled_observations = [
        observation for observation in all_observations if observation.label is not None
    ]
    if not labelled_observations:
        message = (
            "no observation here has a class" if all_observations else "there are no examples here"
        )
        fix = "write each as `observation NAME is CLASS { ... }.`, or as pos(f(a)). or neg(f(b))."
        raise DataError(message, Span(str(paths[-1])), fix)
    if unlabelled_count := len(all_observations) - len(labelled_observations):
        log_note(
            f"left out {unlabelled_count} of {len(all_observations)} observations, "
            "which have no class"
        )
    background_statements = [
        statement
        for statement in program.statements
        if not isinstance(statement, Observation | ClassifierBlock)
    ]
    if all(isinstance(statement, Template) for statement in background_statements):
        return labelled_observations, extract_labels(labelled_observations)
    examples = build_observation_examples(
        labelled_observations,
        Program(tuple(background_statements)),
        extract_labels(labelled_observations),
    )
    return examples, examples.target


def build_observation_examples(
    observations: Sequence[Observation], background: Program, labels: np.ndarray | None = None
) -> Examples:
    return Examples(
        background,
        "class",
        [(observation.name,) for observation in observations],
        labels,
        observations,
    )
