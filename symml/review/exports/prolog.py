"""Export to SWI-Prolog: no module, unchanged predicate names, and tabling for recursion."""

import re
from collections.abc import Iterator, Sequence, Set
from importlib.resources import files
from itertools import chain, count

from symml.data.observations import is_propositional
from symml.engine.compiler.attribute_lowering import (
    IN_SET,
    NOT_IN_SET,
    AttributeSource,
    find_category_names,
)
from symml.engine.standard_library import LIBRARY_PREDICATES
from symml.errors import ModelError
from symml.logic.aggregates import EVALUATING, SELECTING
from symml.logic.classifiers import THIS, ClassifierBlock, Rule, Test
from symml.logic.clauses import (
    FINDALL,
    Aggregate,
    Atom,
    Clause,
    Compare,
    Conditional,
    Literal,
    Not,
)
from symml.logic.conditionals import GoalContext, split_conditional
from symml.logic.control import (
    PROCEDURAL_BUILT_INS,
    expand_body,
    find_procedural_goal,
)
from symml.logic.functions.dates import DATE_FUNCTIONS
from symml.logic.functions.registry import FUNCTIONS
from symml.logic.missing import COMPLETE, PRESENT, MissingGuards, contains_missing
from symml.logic.operators import find_operator
from symml.logic.program import Observation
from symml.logic.safety import compute_scope
from symml.logic.scorecards import (
    EITHER,
    NEGATIVE,
    POSITIVE,
    ScorecardBlock,
    ScoreRule,
    Slope,
    Threshold,
)
from symml.logic.terms import (
    MISSING,
    Constant,
    Struct,
    Term,
    Var,
    iter_variables,
)
from symml.logic.unification import map_leaves
from symml.models.classifier import Classifier, compute_rule_probabilities
from symml.models.labels import to_constant
from symml.models.protocol import HasProgram
from symml.models.scorecard import ScorecardModel
from symml.review.definitions import ProgramIndex
from symml.review.exports.prolog_control import NEGATION, PROLOG_NAMES, ControlAnalysis
from symml.review.exports.prolog_grouping import GROUPS, GroupingRewriter
from symml.review.exports.prolog_order import find_bound_parameters, order_goals
from symml.review.exports.prolog_syntax import (
    INLINED_PREDICATES,
    PROTECTED_PREDICATES,
    format_atom,
    format_clause_text,
    format_expression,
    format_indicator,
    format_observation,
    format_term,
    format_terms,
)

SUBJECT = Var("This")
SCORE, SLOPE_POINTS = Var("Score"), Var("Slope_Points")
SHARED_BUILT_INS = (
    "true", "fail", "false", "number", "integer", "float", "atom", "atomic", "compound",
    "is_list", "dif", "between", "msort", "sort",
)  # fmt: skip
HELPER_PREDICATES = {
    **dict.fromkeys([("sum_list", 2), ("sumlist", 2)], "symml_sum_list"),
    **{(name, arity): f"symml_{name}" for name, arity in [("atom_number", 2), *DATE_FUNCTIONS]},
}
"""The built-ins that `helpers.pl` defines, since SWI-Prolog lacks them or keeps 1.0 a float."""
PREAMBLE = """\
% Written by symml, for SWI-Prolog 9. Load it beside the facts that it needs.
:- encoding(utf8).
:- style_check(-singleton).
:- style_check(-discontiguous)."""


def format_prolog(model: HasProgram, probabilities: bool = False) -> str:
    writer = _PrologWriter(ProgramIndex(model.program))
    if not probabilities:
        return writer.format_program()
    if not isinstance(model, Classifier | ScorecardModel):
        cause = "Prolog has probabilities only for one classifier or scorecard"
        raise ModelError(cause, fix="choose one with --name, or leave out --probabilities")
    return writer.format_program(_format_probability_clauses(model))


def _format_probability_clauses(model: Classifier | ScorecardModel) -> str:
    """Return the model's predicate with one more argument: a list of Class-Probability pairs."""
    name = format_term(model.block.name)
    labels = [format_term(to_constant(label)) for label in model.classes_]
    comment = "% The last argument lists Class-Probability pairs.\n"
    if isinstance(model, ScorecardModel):
        goals = [f"{name}(This, Class, Rule, Score)"]
        for index, formula in enumerate(model.build_probability_formulas(SCORE)):
            goals.append(f"P{index} is {format_expression(formula)}")
        head = f"{name}(This, Class, Rule, Score, [({labels[0]})-P0, ({labels[1]})-P1])"
        return comment + format_clause_text(head, goals)
    lines = [
        format_clause_text(
            f"{name}(This, Class, Rule, P)",
            [f"{name}(This, Class, Rule)", "symml_frequencies(Rule, P)"],
        )
    ]
    for rule, row in zip(model.rules_, compute_rule_probabilities(model).tolist(), strict=True):
        pairs = (
            f"({label})-{format_term(value)}" for label, value in zip(labels, row, strict=True)
        )
        lines.append(f"symml_frequencies({format_term(rule.name)}, [{', '.join(pairs)}]).")
    return comment + "\n".join(lines)


def _is_integral(term: Term) -> bool:
    return isinstance(term, int) or (isinstance(term, float) and term.is_integer())


def _select_helpers(text: str) -> list[str]:
    """Return the paragraphs of `helpers.pl` that `text` calls, directly or indirectly."""
    source = files(__package__).joinpath("helpers.pl").read_text("utf-8")
    used = []
    for paragraph in source.strip().split("\n\n"):  # each calls only those after it
        name = re.findall(r"^symml_\w+\(", paragraph, re.MULTILINE)[0]
        if name in text:
            used.append(paragraph)
            text += paragraph
    return used


def _format_classifier_entry(name: str, rule_predicate: str) -> list[str]:
    return [
        f"% {name}(?Observation, ?Class, ?Rule): the first rule that holds decides.",
        f"{name}(This, Class) :- {name}(This, Class, _).",
        f"{name}(This, Class, Rule) :-",
        f"    symml_judging(This, {rule_predicate}(This, C, R)), symml_same(Class, C), Rule = R.",
    ]


def _format_scorecard_entry(block: ScorecardBlock, name: str, rule_predicate: str) -> list[str]:
    if isinstance(outcome := block.outcome, Threshold):
        positive, negative = map(format_term, (outcome.positive_label, outcome.negative_label))
        decision = (
            f"( Total >= {outcome.score} -> C = {positive}, D = {POSITIVE} "
            f"; C = {negative}, D = {NEGATIVE} )"
        )
    else:
        formula = format_expression(outcome.build_formula(Var("Total")))
        decision = f"symml_is(C, {formula}), D = {EITHER}"
    names = format_terms(rule.name for rule in block.rules)
    return [
        f"% {name}(?Observation, ?Class, ?Rule, ?Score): Rule added most towards Class.",
        f"{name}(This, Class) :- {name}(This, Class, _, _).",
        f"{name}(This, Class, Rule) :- {name}(This, Class, Rule, _).",
        f"{name}(This, Class, Rule, Score) :-",
        f"    symml_judging(This, symml_score({rule_predicate}, [{names}], This, Total, Pairs)),",
        f"    {decision},",
        "    symml_leading_rule(Pairs, D, R), symml_same(Class, C), Rule = R, Score = Total.",
    ]


class _PrologWriter:
    def __init__(self, definitions: ProgramIndex) -> None:
        self.definitions = definitions
        self.numeric_variables: set[Var] = set()  # in the clause being written
        self.enumerates_groups = False  # of the clause being written
        self.value_numbers = count(1)
        self.is_procedural = False  # of the clause being written
        self.control = ControlAnalysis(definitions)
        clauses = list(map(definitions.expand_clause, definitions.clauses))
        procedural = definitions.procedural_predicates
        self.grouping = GroupingRewriter(
            [clause for clause in clauses if clause.head.predicate not in procedural],
            definitions.aggregate_recursions | definitions.table_modes.keys(),
        )
        facts = chain(
            *definitions.facts.values(),
            *(observation.facts for observation in definitions.observations),
        )
        nullable = {fact.predicate for fact in facts if contains_missing(fact.args)}
        self.guards = MissingGuards(clauses, nullable, definitions.is_builtin)

    def format_program(self, extra_clauses: str = "") -> str:
        definitions = self.definitions
        interleaved = self.control.interleaved_predicates
        sections = [
            "\n".join(self.format_fact(atom) for atom in group)
            for predicate, group in definitions.facts.items()
            if predicate not in interleaved
        ]
        for predicate, group in definitions.rules.items():
            clauses = (
                definitions.iter_in_source_order(predicate) if predicate in interleaved else group
            )
            if predicate != NEGATION:  # a textbook's definition of Prolog's own
                sections.append("\n".join(map(self.format_clause, clauses)))
        sections += [*map(self.format_classifier, definitions.blocks.values()), extra_clauses]
        sections.append("\n".join(self.iter_observation_lines()))
        sections += _select_helpers("".join(sections))
        return "\n\n".join(filter(None, ["\n".join(self.iter_declarations()), *sections])) + "\n"

    def iter_declarations(self) -> Iterator[str]:
        """Yield the directives that let predicates be empty, tabled, or extended by other files."""
        definitions = self.definitions
        observed = {
            fact.predicate for observation in definitions.observations for fact in observation.facts
        }
        referenced = {
            *definitions.first_calls,
            *definitions.defined_predicates,
            *definitions.attribute_predicates,
            *definitions.dynamic_predicates,
            *observed,
        }
        user_predicates = sorted(
            predicate
            for predicate in referenced - {NEGATION}
            if not definitions.is_builtin(predicate)
        )
        _check_built_ins(definitions)
        yield PREAMBLE
        for name, arity in user_predicates:
            if INLINED_PREDICATES.fullmatch(f"{name}/{arity}"):
                cause = f"Prolog does not let a program define {name}/{arity}"
                raise ModelError(cause, fix="rename the predicate")
            if PROTECTED_PREDICATES.fullmatch(f"{name}/{arity}"):
                head = format_atom(Atom(name, (Var("_"),) * arity))
                yield f":- redefine_system_predicate({head})."
        if definitions.blocks or definitions.observations:
            user_predicates.append(("symml_observation", 2))
        dynamic_predicates = [
            predicate
            for predicate in user_predicates
            if definitions.is_external(predicate) or predicate in definitions.observed_predicates
        ]
        for directive, group in (
            ("multifile", user_predicates),
            ("dynamic", dynamic_predicates),
            ("table", filter(self.control.needs_table, definitions.cycles)),
        ):
            yield from (f":- {directive} {format_indicator(predicate)}." for predicate in group)
        for (name, arity), mode in definitions.table_modes.items():
            args = (mode.function if i == mode.position else Var("_") for i in range(arity))
            yield f":- table {format_atom(Atom(name, tuple(args)))}."

    def iter_observation_lines(self) -> Iterator[str]:
        """Yield the observations. Table rows become global facts; other facts stay local."""
        definitions = self.definitions
        flags = {
            predicate
            for predicate in definitions.first_calls
            if not predicate[1] and predicate in definitions.observed_predicates
        }
        use_global_facts = is_propositional(definitions.observations) and not flags
        for observation in definitions.observations:
            if use_global_facts:
                yield format_observation(Observation(observation.name, ()), flags)
                yield from (f"{format_atom(fact)}." for fact in observation.facts)
            else:
                yield format_observation(observation, flags)

    def format_classifier(self, block: ClassifierBlock) -> str:
        name, rule_predicate = format_term(block.name), format_term(f"symml_rule_{block.name}")
        if isinstance(block, ScorecardBlock):
            lines = _format_scorecard_entry(block, name, rule_predicate)
        else:
            lines = _format_classifier_entry(name, rule_predicate)
        category_names = find_category_names(block)
        return "\n".join(
            lines + [self.format_rule(category_names, rule, rule_predicate) for rule in block.rules]
        )

    def format_rule(self, category_names: Set[str], rule: Rule, name: str) -> str:
        literals = tuple(condition for condition in rule.body if not isinstance(condition, Test))
        renaming = {THIS: SUBJECT, SUBJECT: Var("This_")}
        literals = expand_body(literals, GoalContext(), self.definitions.is_builtin)
        self.is_procedural = bool(find_procedural_goal(literals, self.definitions.is_builtin))
        literals = map_leaves(
            self.control.respell_goal_terms(self.guards.guard_body(literals)),
            lambda term: renaming.get(term, term),
        )
        self.numeric_variables = _find_numeric_variables(literals)
        slope = rule.slope if isinstance(rule, ScoreRule) else None
        guard = rule.body[:-1] if slope else rule.body
        tests = enumerate((condition for condition in guard if isinstance(condition, Test)), 1)
        goals = [
            self.format_test(category_names, test, Var(f"Value_{number}")) for number, test in tests
        ]
        goals += self.format_goals(literals, {SUBJECT})
        goals += self.format_slope(slope) if slope else []
        outputs = format_terms([SLOPE_POINTS if slope else rule.label, rule.name])
        return format_clause_text(f"{name}(This, {outputs})", goals)

    def format_slope(self, slope: Slope) -> list[str]:
        """Return the goals that bind `SLOPE_POINTS`. Of several values, the largest is used."""
        lookup = self.format_test(set(), slope, Var("Slope_Any"))
        goals = [f"symml_aggregate(max, [Slope_Any], ({lookup}), Slope_Value)"]
        goals += ["symml_seconds(Slope_Value, Slope_Seconds)"] if slope.is_date else []
        value = Var("Slope_Seconds" if slope.is_date else "Slope_Value")
        formula = format_expression(slope.build_clamped_formula(value))
        return [*goals, f"{SLOPE_POINTS.name} is {formula}"]

    def format_test(self, category_names: Set[str], test: Test, variable: Var) -> str:
        source = AttributeSource(
            name=test.attribute,
            subject=SUBJECT,
            has_proposition=(test.attribute, 0) in self.definitions.defined_predicates,
            is_nullable=(test.attribute, 2) in self.guards.nullable,
            is_category=test.attribute in category_names,
        )

        def can_inline(constant: Constant) -> bool:
            """Return False for numbers, which are compared by value: 1 does not unify with 1.0."""
            return isinstance(constant, str) and not source.has_proposition

        return self.format_conjunction(source.lower_test(test, variable, can_inline), {SUBJECT})

    def format_fact(self, atom: Atom) -> str:
        return f"{format_atom(self.control.respell_goal_terms(atom))}."

    def format_clause(self, clause: Clause) -> str:
        definitions, predicate = self.definitions, clause.head.predicate
        self.numeric_variables = _find_numeric_variables(clause.body)
        self.is_procedural = predicate in definitions.procedural_predicates
        self.enumerates_groups = predicate in self.grouping.enumerated
        clause = self.control.respell_goal_terms(
            self.guards.guard_clause(definitions.expand_clause(clause))
        )
        clause = clause if self.is_procedural else self.grouping.rewrite_clause(clause)
        bound = find_bound_parameters(clause, definitions.is_builtin)
        if predicate in self.control.recursive_procedures:
            bound = compute_scope(clause.head)
        return format_clause_text(format_atom(clause.head), self.format_goals(clause.body, bound))

    def format_goals(self, body: Sequence[Literal], bound: Set[Var]) -> list[str]:
        goal_texts = []
        bound_so_far = set(bound)
        is_builtin = self.definitions.is_builtin
        for literal in body if self.is_procedural else order_goals(body, bound, is_builtin):
            goal_texts.append(self.format_goal(literal, bound_so_far))
            bound_so_far |= compute_scope(literal)
        return goal_texts

    def format_conjunction(self, body: Sequence[Literal], bound: Set[Var]) -> str:
        return ", ".join(self.format_goals(body, bound)) or "true"

    def format_goal(self, literal: Literal, bound: Set[Var]) -> str:
        if (
            isinstance(literal, Atom)
            and literal.predicate in HELPER_PREDICATES
            and self.definitions.is_builtin(literal.predicate)
        ):
            return format_atom(Atom(HELPER_PREDICATES[literal.predicate], literal.args))
        if isinstance(literal, Atom) and (
            mode := self.definitions.table_modes.get(literal.predicate)
        ):
            args = list(literal.args)  # SWI-Prolog requires a variable for the best value
            value, args[mode.position] = (
                args[mode.position],
                Var(f"Best_{next(self.value_numbers)}"),
            )
            call = format_atom(Atom(literal.name, tuple(args)))
            return f"{call}, symml_same({format_terms([value, args[mode.position]])})"
        if isinstance(literal, Atom):
            is_numeric = any(
                _is_integral(arg) or arg in self.numeric_variables for arg in literal.args
            )
            matches_by_value = is_numeric and self.definitions.is_external(literal.predicate)
            return (
                f"symml_by_value({format_atom(literal)})"
                if matches_by_value
                else format_atom(literal)
            )
        if isinstance(literal, Compare):
            return self.format_comparison(literal)
        if isinstance(literal, Not):
            return f"\\+ ({self.format_conjunction(literal.body, bound)})"
        if isinstance(literal, Aggregate):
            return self.format_aggregate(literal, bound)
        if isinstance(literal, Conditional):
            return self.format_conditional(literal, bound)
        branches = [self.format_conjunction(branch, bound) for branch in literal.branches]
        return f"({' ; '.join(branches) or 'fail'})"

    def format_conditional(self, literal: Conditional, bound: Set[Var]) -> str:
        condition, then, otherwise = split_conditional(literal)
        parts = (condition, bound), (then, bound | compute_scope(*condition))
        text = " -> ".join(self.format_conjunction(*part) for part in parts)
        else_text = "fail" if otherwise is None else self.format_conjunction(otherwise, bound)
        return f"({text} ; {else_text})"

    def format_aggregate(self, literal: Aggregate, bound: Set[Var]) -> str:
        function, terms = literal.function, literal.terms
        goals = self.format_conjunction(literal.body, bound)
        result = format_term(literal.result)
        if function == FINDALL:
            return f"findall({format_term(terms[0])}, ({goals}), {result})"
        if function == GROUPS:
            helper = "symml_nonempty_groups" if self.enumerates_groups else "symml_groups"
            return f"{helper}({result}, ({goals}))"
        is_total = function in ("sum", "mean") and not self.definitions.has_dates
        if function in EVALUATING and isinstance(terms[0], Struct) and not is_total:
            value = Var(f"Computed_{next(self.value_numbers)}")
            goals += f", {self.format_comparison(Compare('is', value, terms[0]))}"
            terms = value, *terms[1:], terms[0]
        if function in SELECTING:
            operands = format_terms([SELECTING[function], *terms[:2]])
            return f"symml_select({operands}, ({goals}), {result})"
        return f"symml_aggregate({function}, [{format_terms(terms)}], ({goals}), {result})"

    def format_comparison(self, test: Compare) -> str:
        op = test.op.replace("<=", "=<")
        operands = (test.left, test.right)
        left, right = map(format_term, operands)
        if op in (IN_SET, NOT_IN_SET):
            membership = f"symml_among({left}, {right})"
            return membership if op == IN_SET else f"\\+ {membership}"
        if op == PRESENT:
            return f"{left} \\== {format_term(MISSING)}"
        if op == COMPLETE:
            return f"symml_complete({left})"
        may_be_open = op in ("==", "\\==") and self.definitions.procedural_predicates
        # `clause/2` must find each goal as it was written.
        if may_be_open or self.control.reads_clauses:
            return f"{left} {PROLOG_NAMES.get((op, 2), op)} {right}"
        if op in ("=", "==", "!=", "\\=="):
            is_numeric = not any(isinstance(operand, str | Struct) for operand in operands)
            equality = f"symml_same({left}, {right})" if is_numeric else f"{left} = {right}"
            return equality if op in ("=", "==") else f"\\+ {equality}"
        has_dates = self.definitions.has_dates
        if op == "is":
            evaluator = "symml_date_is" if has_dates else "symml_is"
            return f"{evaluator}({left}, {format_expression(test.right)})"
        text = f"{format_expression(test.left)} {op} {format_expression(test.right)}"
        if all(
            isinstance(operand, str | Var) and (has_dates or operand not in self.numeric_variables)
            for operand in operands
        ):
            return f"symml_ordered({text})"
        if has_dates and any(isinstance(operand, Struct) for operand in operands):
            return f"symml_date_compare({text})"
        return (
            f"symml_compare({text})" if any(map(_has_computed_integer_operand, operands)) else text
        )


def _check_built_ins(definitions: ProgramIndex) -> None:
    """Raise `ModelError` for a call of a built-in that neither Prolog nor `helpers.pl` defines."""
    portable_predicates = {*LIBRARY_PREDICATES, *FUNCTIONS, *PROCEDURAL_BUILT_INS}
    for name, arity in filter(definitions.is_builtin, definitions.first_calls):
        if (name, arity) not in portable_predicates and name not in SHARED_BUILT_INS:
            span = definitions.first_calls[name, arity].span
            raise ModelError(f"Prolog has no {name}/{arity}", span, "learn from prepared columns")


def _has_computed_integer_operand(term: Term, is_operand: bool = False) -> bool:
    """Return whether an integer function in `term` has a computed operand, which may be a float."""
    if not isinstance(term, Struct):
        return False
    operator = find_operator(term)
    is_integer_function = operator is not None and operator.requires_integers
    return is_operand or any(
        _has_computed_integer_operand(arg, is_integer_function) for arg in term.args
    )


def _find_numeric_variables(body: Sequence[Literal]) -> set[Var]:
    """Return the variables that `is`, count, sum or mean binds to a number."""
    evaluated = [
        literal.left for literal in body if isinstance(literal, Compare) and literal.op == "is"
    ]
    aggregates = [
        literal
        for literal in body
        if isinstance(literal, Aggregate) and literal.function in ("count", "sum", "mean")
    ]
    return set(iter_variables(*evaluated, *(aggregate.result for aggregate in aggregates)))
