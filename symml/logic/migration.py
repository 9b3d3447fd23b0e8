"""Migration from format 1, whose models did not record the units of their numbers."""

from dataclasses import replace

from symml.logic.classifiers import ClassifierBlock
from symml.logic.clauses import Atom, Clause, Literal
from symml.logic.control import PROCEDURAL_BUILT_INS
from symml.logic.dependency_graph import iter_calls
from symml.logic.distributions import ProbabilityBlock, RandomVariable
from symml.logic.facts import iter_ground_facts
from symml.logic.program import Directive, Program, Statement
from symml.logic.schema import NUMBER, UNRECORDED_UNIT, Attribute
from symml.logic.terms import Struct


def migrate_format_1(program: Program) -> Program:
    """Return the program with its numbers' units marked, and its own predicates declared."""
    statements = (*map(_migrate_statement, program.statements), *_build_mined_units(program))
    return replace(program, statements=(*statements, *_declare_shadowed_built_ins(program)))


def _declare_shadowed_built_ins(program: Program) -> list[Directive]:
    """Declare the called predicates that have since become built-ins, such as `ground/1`.

    Their facts may come from data. Where there are none, the built-in must not answer instead.
    """
    clauses = program.find(Clause)
    conditions = (*rule.body for block in program.find(ClassifierBlock) for rule in block.rules)
    goals = [condition for condition in conditions if isinstance(condition, Literal)]
    goals += (*clause.body for clause in clauses)
    called = {atom.predicate for atom, _ in iter_calls(goals)} & PROCEDURAL_BUILT_INS
    undefined = sorted(called - {clause.head.predicate for clause in clauses})
    indicators = tuple(Struct("/", predicate) for predicate in undefined)
    return [Directive("dynamic", indicators)] if indicators else []


def mark_unrecorded_unit[D: (Attribute, RandomVariable)](declaration: D) -> D:
    """Return an attribute or variable, with `UNRECORDED_UNIT` if it is a number with no unit."""
    is_unmarked = declaration.kind.startswith(NUMBER) and not declaration.unit  # or `number cut at`
    return replace(declaration, unit=UNRECORDED_UNIT) if is_unmarked else declaration


def _build_mined_units(program: Program) -> list[Clause]:
    """Return a unit fact for each numeric column of mined rules, which declare columns as facts."""
    option_names = (
        directive.args[:1] for directive in program.find(Directive) if directive.name == "set"
    )
    if ("baskets",) not in option_names:
        return []
    columns = (
        fact.args for fact in iter_ground_facts(program) if fact.predicate == ("mined_column", 3)
    )
    names = (name for name, _, column_type in columns if column_type == NUMBER)
    return [Clause(Atom("mined_unit", (name, UNRECORDED_UNIT)), ()) for name in names]


def _migrate_statement(statement: Statement) -> Statement:
    if isinstance(statement, ClassifierBlock):
        attributes = tuple(map(mark_unrecorded_unit, statement.attributes))
        target = mark_unrecorded_unit(statement.target) if statement.target else None
        return replace(statement, attributes=attributes, target=target)
    if isinstance(statement, ProbabilityBlock):
        items = (
            mark_unrecorded_unit(item) if isinstance(item, RandomVariable) else item
            for item in statement.items
        )
        return replace(statement, items=tuple(items))
    return statement
