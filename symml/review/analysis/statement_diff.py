"""Normalization of statements for comparison, and search for a query with different answers."""

from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import replace

from symml.engine.knowledge_base import KnowledgeBase
from symml.engine.limits import Limits
from symml.errors import LimitError, SymmlError
from symml.logic.classifiers import ClassifierBlock, Rule
from symml.logic.clauses import Atom, Clause, Predicate
from symml.logic.database_attributes import AggregateDeclaration
from symml.logic.distributions import Distribution, ProbabilityBlock
from symml.logic.integrity import Constraint, Declaration, TestCase
from symml.logic.probabilistic_clauses import ProbabilisticClause
from symml.logic.program import Directive, Program, Template
from symml.logic.safety import iter_variable_occurrences
from symml.logic.schema import Attribute
from symml.logic.scorecards import ScorecardBlock, ScoreRule
from symml.logic.terms import Term, Var
from symml.logic.unification import substitute
from symml.models.associations.model import Associations
from symml.models.block_model import BlockModel
from symml.models.protocol import Model, ProbabilisticModel
from symml.review.definitions import ProgramIndex

EVIDENCE_DIRECTIVES = {("set", "checksum"), ("set", "evidence")}
SEARCH_LIMITS = Limits(facts=1_000_000, seconds=5)


def get_program(model: Model) -> Program | None:
    """Return the program that defines `model` completely, or None if it has no text form."""
    if isinstance(model, ProbabilisticModel):
        return model.source or Program((model.block,))
    return model.program if isinstance(model, KnowledgeBase | Associations) else None


def index_statements(model: Model, skip_model_block: bool) -> dict[Hashable, str]:
    """Return the text of each statement, under a key that is equal only if the meaning is.

    The model's own block is keyed without its name, or omitted if `skip_model_block` is true.
    """
    program = get_program(model) or Program()
    definitions = ProgramIndex(program)
    model_block_name = (
        model.block.name if isinstance(model, BlockModel | ProbabilisticModel) else None
    )
    texts: dict[Hashable, str] = {
        _normalize_clause(clause): str(clause) for clause in definitions.clauses
    }
    texts |= {fact: f"{fact}." for facts in definitions.facts.values() for fact in facts}
    directives = [
        directive
        for directive in program.find(Directive)
        if (directive.name, *directive.args[:1]) not in EVIDENCE_DIRECTIVES
    ]
    other_classes = Template, Declaration, Constraint, TestCase, AggregateDeclaration
    others = [*program.find(statement_class) for statement_class in other_classes]
    texts |= {
        statement: str(statement) for statement in (*definitions.observations, *directives, *others)
    }
    occurrences: Counter[ProbabilisticClause] = Counter()
    for clause in program.find(ProbabilisticClause):  # a repeated one is a second chance
        occurrences[clause] += 1
        texts[clause, occurrences[clause]] = str(clause)
    blocks: list[ClassifierBlock | ProbabilityBlock] = [*definitions.blocks.values()]
    blocks += program.find(ProbabilityBlock)
    for block in blocks:
        is_model_block = block.name == model_block_name
        if not (is_model_block and skip_model_block):
            name = "" if is_model_block else block.name
            texts |= {(name, index, text): text for index, text in _iter_block_items(block)}
        if isinstance(block, ProbabilityBlock):
            texts["" if is_model_block else block.name, block.kind] = f"{block.kind} {block.name}"
        elif not is_model_block or (block.name, 2) in definitions.first_calls:
            texts[block.name, "classifier"] = f"{block.keyword} {block.name}"
    return texts


def format_rule(rule: Rule) -> str:
    """Return the text of `rule` without its counts and comments."""
    if isinstance(rule, ScoreRule):
        return str(replace(rule, counts=()))
    return str(Rule(rule.name, rule.body, rule.label))


def format_target(target: Attribute) -> str:
    """Return the `predicts` line that declares `target`."""
    return str(target).replace("attribute", "predicts", 1)


def _normalize_clause(clause: Clause) -> Clause:
    """Return `clause` with numbered variables and sorted goals."""
    variables = dict.fromkeys(iter_variable_occurrences(clause.head, *clause.body))
    renamed = substitute(
        clause, {variable: Var(f"V{index}") for index, variable in enumerate(variables)}, once=True
    )
    return replace(renamed, body=tuple(sorted(set(renamed.body), key=str)))


def _iter_block_items(block: ClassifierBlock | ProbabilityBlock) -> Iterator[tuple[int, str]]:
    """Yield each item's text, with its index where the order matters and otherwise with -1."""
    if isinstance(block, ClassifierBlock):
        yield from ((-1, str(attribute)) for attribute in block.attributes)
        if block.target:
            yield -1, format_target(block.target)
        if isinstance(block, ScorecardBlock):
            yield from ((-1, str(item)) for item in (block.odds, block.outcome) if item)
        yield from enumerate(map(format_rule, block.rules))
        return
    rows_by_variable: dict[str, list[Distribution]] = {}
    for item in block.items:
        if isinstance(item, Distribution):
            rows_by_variable.setdefault(item.variable, []).append(item)
        else:
            yield -1, str(item)
    for rows in rows_by_variable.values():  # the first matching row applies
        can_overlap = len({frozenset(dict(row.parent_states)) for row in rows}) > 1
        yield from ((index if can_overlap else -1, str(row)) for index, row in enumerate(rows))


def find_differing_answer(old: Program, new: Program, changed_keys: set[Hashable]) -> str:
    """Describe an atom that only one program proves, or return "" if the search finds none.

    `changed_keys` holds the keys from `index_statements` that only one of the programs has.
    """
    heads = [key.head if isinstance(key, Clause) else key for key in changed_keys]
    predicates = sorted({head.predicate for head in heads if isinstance(head, Atom)})
    engines = [
        (KnowledgeBase(program, SEARCH_LIMITS), ProgramIndex(program).defined_predicates)
        for program in (old, new)
    ]
    for predicate in predicates:
        try:
            old_answers, new_answers = (
                _query_predicate(engine, predicate) if predicate in defined else set()
                for engine, defined in engines
            )
        except LimitError:
            break
        except SymmlError:  # the predicate needs external data or bound arguments
            continue
        if old_answers != new_answers:
            arguments = min(old_answers ^ new_answers, key=str)
            side = "old" if arguments in old_answers else "new"
            return f"{Atom(predicate[0], arguments)} holds only in the {side} one"
    return ""


def _query_predicate(engine: KnowledgeBase, predicate: Predicate) -> set[tuple[Term, ...]]:
    goal = Atom(predicate[0], tuple(Var(f"A{index}") for index in range(predicate[1])))
    return set(engine.query(goal).to_terms())
