"""Running a program's `test` and `constraint` statements, and finding the rules that they miss."""

from collections.abc import Iterator, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

from symml.engine.answers import Answers
from symml.engine.constraints import describe_answers, find_violation, iter_type_violations
from symml.engine.hypotheses import assume_facts
from symml.engine.prepared_query import QueryRunner
from symml.engine.provenance.explainer import ProofExplainer
from symml.engine.provenance.explanation import Explanation, format_location
from symml.engine.query_executor import FORWARD, QueryExecutor, find_answer_variables
from symml.engine.undefined_predicates import build_undefined_error
from symml.errors import LimitError, QueryError, Span
from symml.logic.classifiers import ClassifierBlock, Rule
from symml.logic.clauses import Atom, Clause, Literal, Predicate
from symml.logic.dependency_graph import iter_calls
from symml.logic.integrity import Constraint, TestCase
from symml.logic.printer import show
from symml.logic.program import Include, Observation, Program
from symml.logic.syntax.term_printer import format_indicator
from symml.logic.terms import Var

MAX_ACTUAL_ANSWERS = 3
"""A failed test shows the answers that differ only in the last argument, if there are so few."""
INDENT = "  "


@dataclass(frozen=True)
class TestResult:
    """The outcome of one test or constraint. `str` gives its location, outcome and explanation.

    Attributes
    ----------
    statement : TestCase or Constraint
        The statement, with its `name` and `span`.
    passed : bool
        Whether the test has an answer, or the constraint has none.
    message : str
        Why it failed, or "".
    explanation : Explanation or None
        For a failure, why the test's goal fails, or the proof of the first violation. None if
        the goal raised an error, which `message` then holds.
    """

    statement: TestCase | Constraint
    passed: bool
    message: str = ""
    explanation: Explanation | None = None

    __test__ = False  # prevents collection by pytest

    @property
    def keyword(self) -> str:
        """Either "test" or "constraint"."""
        return "test" if isinstance(self.statement, TestCase) else "constraint"

    def __str__(self) -> str:
        subject = f"{self.keyword} {show(self.statement.name)}"
        lines = [_locate(self.statement.span, f"{subject} {self.message or 'passes'}")]
        if self.explanation is not None:
            lines += [INDENT + line for line in self.explanation.tree().splitlines()]
        return "\n".join(lines)


@dataclass(frozen=True)
class TestReport:
    """The result of `KnowledgeBase.run_tests`. It is truthy if nothing failed.

    Attributes
    ----------
    results : list of TestResult
        One for each test and constraint, in source order, and then a failed constraint for each
        declared predicate whose rules derive a value of another type.
    unreached_rules : list of Clause or Rule
        The rules that occur in no test's explanation. Empty if there are no tests.
    unfired_rules : list of Clause or Rule
        The rules that occur there, but only as rules that fail.
    """

    results: list[TestResult]
    unreached_rules: list[Clause | Rule]
    unfired_rules: list[Clause | Rule]

    __test__ = False

    @property
    def failures(self) -> list[TestResult]:
        """The results that did not pass."""
        return [result for result in self.results if not result.passed]

    def __bool__(self) -> bool:
        return not self.failures

    def __str__(self) -> str:
        sections = [
            *map(str, self.failures),
            _format_rules("rules that no test reaches:", self.unreached_rules),
            _format_rules("rules that fail in every test that reaches them:", self.unfired_rules),
            self._format_summary(),
        ]
        return "\n\n".join(filter(None, sections))

    def _format_summary(self) -> str:
        parts = []
        for keyword, success, failure in (
            ("test", "passed", "failed"),
            ("constraint", "satisfied", "not satisfied"),
        ):
            if outcomes := [result.passed for result in self.results if result.keyword == keyword]:
                failed_text = "" if all(outcomes) else f", {outcomes.count(False):,} {failure}"
                parts.append(f"{keyword}s: {sum(outcomes):,} {success}{failed_text}")
        return "; ".join(parts) or "there are no tests or constraints"


def _locate(span: Span | None, text: str) -> str:
    return f"{format_location(span)}: {text}" if span else text


def _format_rules(heading: str, rules: Sequence[Clause | Rule]) -> str:
    lines = [INDENT + _locate(rule.span, show(rule)) for rule in rules]
    return "\n".join([heading, *lines]) if rules else ""


class TestRunner:
    """Runs each statement as a query of its own, so each has the full resource limits."""

    __test__ = False

    def __init__(self, execute: QueryRunner, program: Program) -> None:
        self._execute = execute
        self._program = program
        self._has_fired: dict[Span | None, bool] = {}  # by the span of each reached rule

    @cached_property
    def _called_predicates(self) -> Set[Predicate]:
        bodies = (clause.body for clause in self._program.find(Clause))
        return {atom.predicate for body in bodies for atom, _ in iter_calls(body)}

    def run_all(self) -> TestReport:
        statements = [
            statement
            for statement in self._program.find(object)
            if isinstance(statement, TestCase | Constraint)
        ]
        results = list(map(self._run_statement, statements))
        for constraint, message in iter_type_violations(self._program, self._query_forward):
            results.append(replace(self._run_statement(constraint), message=message))
        rules = list(self._iter_rules()) if self._program.find(TestCase) else []
        return TestReport(
            results,
            [rule for rule in rules if rule.span not in self._has_fired],
            [rule for rule in rules if not self._has_fired.get(rule.span, True)],
        )

    def _query_forward(self, goal: Sequence[Literal]) -> Answers:
        variables = find_answer_variables(goal)
        return self._execute(
            lambda executor: executor.solve_body(variables, executor.prepare_goal(goal), FORWARD)
        )

    def _iter_rules(self) -> Iterator[Clause | Rule]:
        for statement in self._program.find(object):
            if isinstance(statement, Clause) and statement.body:
                yield statement
            elif isinstance(statement, ClassifierBlock):
                yield from statement.rules

    def _run_statement(self, statement: TestCase | Constraint) -> TestResult:
        """Return the result. It lacks its explanation if only that exceeds a limit."""
        results: list[TestResult] = []

        def collect_results(executor: QueryExecutor) -> None:
            if isinstance(statement, TestCase):
                self._run_test(executor, statement, results)
            else:
                self._check_constraint(executor, statement, results)

        try:
            self._execute(collect_results)
        except (QueryError, LimitError) as error:
            if not results:
                return TestResult(statement, False, f"cannot be evaluated: {error}")
        return results[-1]

    def _check_constraint(
        self, executor: QueryExecutor, constraint: Constraint, results: list[TestResult]
    ) -> None:
        """Append the outcome to `results`, and for a failure then the explained outcome."""
        if (violation := find_violation(executor, constraint)) is None:
            results.append(TestResult(constraint, True))
            return
        results.append(TestResult(constraint, False, f"is {describe_answers(violation.answers)}"))
        explanation = ProofExplainer(executor).explain_goal(constraint.body, self._program)
        results.append(replace(results[-1], explanation=explanation))

    def _run_test(self, executor: QueryExecutor, test: TestCase, results: list[TestResult]) -> None:
        """Append the outcome to `results`, and for a failure then the explained outcome."""
        if test.added_facts or test.removed_facts:
            _check_given_facts(executor, test, self._called_predicates)
            executor = assume_facts(executor, test.added_facts, test.removed_facts)
        if cases := _list_new_cases(executor, test):
            executor = executor.with_observations(cases)
        if executor.solve_body((), executor.prepare_goal(test.body)):
            results.append(TestResult(test, True))
            self._explain_goal(executor, test.body, Program())  # no fact needs its location
            return
        message = f"fails: expected {show(test.body)}"
        results.append(TestResult(test, False, message))
        program = Program((*map(_to_clause, test.added_facts), Include("", self._program)))
        explanation = self._explain_goal(executor, test.body, program)
        results.append(TestResult(test, False, message, explanation))
        if actual_atoms := _find_actual_answers(executor, test):
            message += f", but found {' and '.join(map(show, actual_atoms))}"
            if len(actual_atoms) == 1:  # its proof shows where the other value comes from
                explanation = self._explain_goal(executor, actual_atoms, program)
            results.append(TestResult(test, False, message, explanation))

    def _explain_goal(
        self, executor: QueryExecutor, goal: Sequence[Literal], program: Program
    ) -> Explanation:
        """Explain `goal`, and record the rules in its explanation as reached."""
        explanation = ProofExplainer(executor).explain_goal(goal, program)
        for step in explanation.steps:
            self._has_fired[step.span] = step.holds or self._has_fired.get(step.span, False)
        return explanation


def _to_clause(fact: Atom) -> Clause:
    return Clause(fact, span=fact.span)


def _check_given_facts(executor: QueryExecutor, test: TestCase, called: Set[Predicate]) -> None:
    """Raise QueryError for a given fact that can have no effect, such as a misspelled one."""
    store, defined = executor.store, executor.compiled_program.defined
    tested = {atom.predicate for atom, _ in iter_calls(test.body)}
    known = defined, called, executor.definition_checker.optional, tested
    for atom in (*test.added_facts, *test.removed_facts):
        if not any(atom.predicate in predicates for predicates in known):
            raise build_undefined_error(atom, {*predicates for predicates in known})
    for atom in test.removed_facts:
        if atom.predicate in defined and atom.predicate not in store.asserted:
            cause = f"{format_indicator(atom.predicate)} has no stated facts to remove"
            raise QueryError(cause, atom.span, "remove a fact that it depends on")


def _list_new_cases(executor: QueryExecutor, test: TestCase) -> list[Observation]:
    """Return an empty observation for each name that `test` classifies and gives facts about."""
    classifiers = {(name, 2) for name in executor.compiled_program.classifier_rewriters}
    subjects = {fact.args[0] for fact in test.added_facts if fact.args}
    names = (atom.args[0] for atom, _ in iter_calls(test.body) if atom.predicate in classifiers)
    return [
        Observation(name, ())
        for name in dict.fromkeys(names)
        if isinstance(name, str) and name in subjects and executor.find_context(name) is None
    ]


def _find_actual_answers(executor: QueryExecutor, test: TestCase) -> list[Atom]:
    """Return the true atoms that differ from the goal of `test` only in its last argument."""
    match test.body:
        case [Atom(args=(_, *_, expected)) as atom] if not isinstance(expected, Var):
            goal = replace(atom, args=(*atom.args[:-1], Var("#actual")))
            with suppress(QueryError):  # the predicate may need its last argument
                answers = executor.solve_body(goal.args, executor.prepare_goal([goal]))
                if len(answers) <= MAX_ACTUAL_ANSWERS:
                    return [Atom(atom.name, row) for row in answers.to_terms()]
    return []
