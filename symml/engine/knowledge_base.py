"""`KnowledgeBase`: the public interface for querying, modifying and saving a program."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple, Self

from symml.engine import observation_queries
from symml.engine.answers import Answers
from symml.engine.arguments import GoalLike, to_literals, to_observation_list
from symml.engine.change_log import apply_changes
from symml.engine.internal_names import LOCAL_FACTS
from symml.engine.limits import Limits
from symml.engine.mutable_program import DEFAULT_LIMITS, EMPTY_PROGRAM, MutableProgram
from symml.engine.prepared_query import PreparedQuery
from symml.engine.query_executor import QueryExecutor, find_answer_variables
from symml.files import PathLike
from symml.logic.distributions import ProbabilityBlock
from symml.logic.parser import parse_program
from symml.logic.probabilistic_clauses import ProbabilisticClause
from symml.logic.program import Observation, Program
from symml.logic.sources import read_program, resolve_paths
from symml.logic.syntax.operator_table import OperatorTable
from symml.logic.terms import Constant
lazy from symml.engine.constraints import Violation, find_violation
lazy from symml.engine.provenance.explainer import ProofExplainer
lazy from symml.engine.provenance.explanation import Explanation
lazy from symml.engine.testing import TestReport, TestRunner
lazy from symml.engine.traces import Trace, Tracer
lazy from symml.models.probabilistic_logic import interface as probabilistic_logic
lazy from symml.models.probabilistic_logic.directives import EvidenceLike
lazy from symml.models.probabilistic_logic.examples import ExamplesLike
lazy from symml.review.notebook import html


class PredicateInfo(NamedTuple):
    """A summary of one predicate.

    Attributes
    ----------
    name : str
        Predicate name.
    arity : int
        Number of arguments.
    facts : int
        Number of asserted facts, including those of observations.
    rules : int
        Number of rules.
    """

    name: str
    arity: int
    facts: int
    rules: int


class KnowledgeBase(MutableProgram):
    """A queryable collection of facts, rules, observations and classifiers.

    Use `parse` or `read` to create one from text or files.

    Parameters
    ----------
    program : Program, optional
        The parsed statements. Empty by default.
    limits : Limits, default=Limits()
        Resource limits for each query.

    Attributes
    ----------
    limits : Limits
        The current limits. Assign to it to change them.

    Raises
    ------
    SymmlError
        If `program` is invalid, for example if a rule is unsafe.

    Notes
    -----
    A lock serializes calls from several threads.

    Examples
    --------
    >>> kb = KnowledgeBase.parse("parent(ann, bob). child(C, P) :- parent(P, C).")
    >>> list(kb.query("child(bob, P)"))
    [{'P': 'ann'}]
    """

    @classmethod
    def parse(cls, text: str, limits: Limits = DEFAULT_LIMITS) -> Self:
        """Create a knowledge base from source text.

        Parameters
        ----------
        text : str
            The program. Files that it refers to must be under the current directory.
        limits : Limits, default=Limits()
            Resource limits for each query.

        Returns
        -------
        KnowledgeBase
        """
        return cls._from_program(resolve_paths(parse_program(text), Path()), limits)

    @classmethod
    def read(
        cls, *paths: PathLike, allow: Iterable[PathLike] = (), limits: Limits = DEFAULT_LIMITS
    ) -> Self:
        """Create a knowledge base from source files.

        Parameters
        ----------
        *paths : str or path-like
            The files, in order. Each may refer only to files under its own directory.
        allow : iterable of str or path-like, default=()
            Additional directories that the files may refer to.
        limits : Limits, default=Limits()
            Resource limits for each query.

        Returns
        -------
        KnowledgeBase
        """
        return cls._from_program(
            apply_changes(EMPTY_PROGRAM, [read_program(path, allow) for path in paths]), limits
        )

    @classmethod
    def _from_program(cls, program: Program, limits: Limits) -> Self:
        knowledge_base = cls(program)  # a subclass's second argument may be something else
        knowledge_base.limits = limits
        return knowledge_base

    @property
    def predicates(self) -> list[PredicateInfo]:
        """Every predicate that has facts or rules or is declared, sorted."""
        return self._execute(_list_predicates)

    @property
    def operators(self) -> OperatorTable:
        """The operators that `op` directives have declared, which later text may use."""
        return self._operators

    def _repr_html_(self) -> str:
        return html(self)

    def query(
        self,
        goal: GoalLike,
        engine: str | None = None,
        observations: Iterable[Observation] = (),
        *,
        limit: int | None = None,
    ) -> Answers:
        """Return the answers to a goal.

        Parameters
        ----------
        goal : str, Literal or sequence of Literal
            The goal, such as ``"parent(ann, X)"``.
        engine : {"forward", "backward"} or None, default=None
            The chaining direction. None selects one from the goal.
        observations : iterable of Observation, default=()
            Observations that are visible to this query only.
        limit : int or None, default=None
            Maximum number of answers. With a limit, the goal may have infinitely many.

        Returns
        -------
        Answers

        Raises
        ------
        QueryError
            If the goal needs an undefined predicate, or its evaluation fails.
        LimitError
            If the query exceeds `limits`.
        """
        body = to_literals(goal, self._operators)
        output_variables = find_answer_variables(body)
        return self._execute_with_observations(
            observations,
            lambda executor: executor.solve_body(
                output_variables, executor.prepare_goal(body), engine, limit
            ),
        )

    def prepare(self, goal: GoalLike, *parameters: str, engine: str | None = None) -> PreparedQuery:
        """Parse, check and plan a goal once, for repeated calls.

        Parameters
        ----------
        goal : str, Literal or sequence of Literal
            The goal.
        *parameters : str
            Names of the goal's variables whose values are passed in each call.
        engine : {"forward", "backward"} or None, default=None
            The chaining direction. None selects one from the goal.

        Returns
        -------
        PreparedQuery
        """
        return PreparedQuery(self._execute, to_literals(goal, self._operators), parameters, engine)

    def why(self, goal: GoalLike, observations: Iterable[Observation] = ()) -> Explanation:
        """Explain why a goal holds.

        Parameters
        ----------
        goal : str, Literal or sequence of Literal
            The goal.
        observations : iterable of Observation, default=()
            Observations that are visible to this call only.

        Returns
        -------
        Explanation
            A shortest proof of the first answer or, if there is none, the result of `why_not`.
            For an uncertain goal, its likeliest proofs, whose `probabilities` are in a list.
        """
        body = to_literals(goal, self._operators)
        if (
            self.has_probabilities
            and (proofs := probabilistic_logic.explain_goal(self, body)) is not None
        ):
            return proofs
        return self._execute_with_observations(
            observations, lambda executor: ProofExplainer(executor).explain_goal(body, self.program)
        )

    @property
    def has_probabilities(self) -> bool:
        """Whether there is a probabilistic clause, or a block of probability tables."""
        return bool(self.program.find(ProbabilisticClause) or self.program.find(ProbabilityBlock))

    def probabilities(
        self,
        goal: GoalLike | None = None,
        evidence: EvidenceLike = None,
        method: str = "exact",
        n_samples: int = 100_000,
        random_state: int | None = 0,
    ) -> dict[str, float]:
        """Compute the probability of each instance of a goal.

        Parameters
        ----------
        goal : str, Literal, sequence of Literal or None, default=None
            The goal. None asks the program's `query` statements.
        evidence : str or mapping, optional
            Observations in addition to the program's: ``"a, not b"`` or ``{"a": True}``.
        method : {"exact", "sampling"}, default="exact"
            The inference algorithm.
        n_samples : int, default=100000
            Number of worlds to sample.
        random_state : int or None, default=0
            Seed for sampling.

        Returns
        -------
        dict of str to float
            The probability given the evidence, by the text of each instance.
        """
        return probabilistic_logic.compute_probabilities(
            self, goal, evidence, method, n_samples, random_state
        )

    def mpe(self, evidence: EvidenceLike = None) -> dict[str, bool]:
        """Find the most probable world.

        Parameters
        ----------
        evidence : str or mapping, optional
            Observations in addition to the program's.

        Returns
        -------
        dict of str to bool
            The truth of each query, and of each probabilistic head that is relevant.
        """
        return probabilistic_logic.ProbabilisticProgram(self).find_mpe(None, evidence)[0]

    def learn_probabilities(self, examples: ExamplesLike, random_state: int | None = 0) -> Self:
        """Estimate each `t(_)` probability by maximum likelihood.

        Parameters
        ----------
        examples : list of evidence, data frame or path-like
            What was observed of each example. A table has one column for each atom.
        random_state : int or None, default=0
            Seed for the initial values.

        Returns
        -------
        KnowledgeBase
            A new knowledge base, with numbers in place of `t(_)`.
        """
        return self.with_program(probabilistic_logic.learn_program(self, examples, random_state))

    def why_not(self, goal: GoalLike, observations: Iterable[Observation] = ()) -> Explanation:
        """Explain why a goal fails.

        Parameters
        ----------
        goal : str, Literal or sequence of Literal
            The goal.
        observations : iterable of Observation, default=()
            Observations that are visible to this call only.

        Returns
        -------
        Explanation
            The closest rules and their failed conditions or, if the goal holds, its proof.
        """
        return self.why(goal, observations)

    def trace(
        self, goal: GoalLike | None = None, observations: Iterable[Observation] = ()
    ) -> Trace:
        """Record the rules that fire in each round of forward chaining.

        Parameters
        ----------
        goal : str, Literal, sequence of Literal or None, default=None
            Trace only the rules that this goal needs. None traces all that can run forward.
        observations : iterable of Observation, default=()
            Observations that are visible to this call only.

        Returns
        -------
        Trace
        """
        body = None if goal is None else to_literals(goal, self._operators)
        return self._execute_with_observations(
            observations, lambda executor: Tracer(executor).trace_goal(body)
        )

    def classify(
        self,
        observations: Observation | Iterable[Observation],
        classifier: str | None = None,
        engine: str | None = None,
    ) -> list[tuple[Constant, str]]:
        """Classify observations without adding them to the knowledge base.

        Parameters
        ----------
        observations : Observation or iterable of Observation
            The observations to classify.
        classifier : str or None, default=None
            Classifier name. It may be None if there is exactly one classifier.
        engine : {"forward", "backward"} or None, default=None
            The chaining direction. None selects one automatically.

        Returns
        -------
        list of tuple
            ``(class, name of the deciding rule)`` for each observation.

        Raises
        ------
        ModelError
            If `classifier` is unknown or ambiguous, or no rule holds for an observation.
        """
        return self._execute(
            observation_queries.classify_observations,
            to_observation_list(observations),
            classifier,
            engine,
        )

    def query_each(
        self, goal: GoalLike, observations: Iterable[Observation], engine: str | None = None
    ) -> list[list[tuple]]:
        """Evaluate a goal separately in the context of each observation.

        Parameters
        ----------
        goal : str, Literal or sequence of Literal
            The goal. `this` is the observation's name, and an undefined predicate has no facts.
        observations : iterable of Observation
            The observations.
        engine : {"forward", "backward"} or None, default=None
            The chaining direction. None selects one from the goal.

        Returns
        -------
        list of list of tuple
            The answer rows for each observation: ``[()]`` if a goal without variables holds.
        """
        return self._execute(
            observation_queries.query_observations,
            to_literals(goal, self._operators),
            to_observation_list(observations),
            engine,
        )

    def find_violations(self) -> list[Violation]:
        """Evaluate the `constraint` statements.

        Returns
        -------
        list of Violation
            The `constraint` and the `answers` of each one that has answers.

        Raises
        ------
        QueryError, LimitError
            As for `query`.
        """
        violations = (self._execute(find_violation, item) for item in self._constraints)
        return list(filter(None, violations))

    def run_tests(self) -> TestReport:
        """Run the `test` and `constraint` statements, as `symml test` does.

        Returns
        -------
        TestReport
            It is truthy if all pass. An error in a goal is a failure of that statement.
        """
        return TestRunner(self._execute, self.program).run_all()


def _list_predicates(executor: QueryExecutor) -> list[PredicateInfo]:
    store, summaries = executor.store, []
    rule_counts = Counter(clause.head.predicate for clause in store.clauses)
    rule_counts.update({(block.name, 2): len(block.rules) for block in store.blocks})
    for name, arity in sorted(executor.compiled_program.defined):
        fact_count = (
            store.get_relation((name, arity)).size
            + store.get_relation((LOCAL_FACTS + name, arity + 1)).size
        )
        summaries.append(PredicateInfo(name, arity, fact_count, rule_counts[name, arity]))
    return summaries
