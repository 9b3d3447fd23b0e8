"""The entry point for explanations. Classifiers are explained by their rules and tests."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from symml.engine.compiler.classifier_rewrite import RULE_INDEX, ClassifierRewriter
from symml.engine.compiler.observation_rewrite import CONTEXT_VARIABLE, SUBJECT_VARIABLE
from symml.engine.compiler.scorecard_rewrite import POINTS, ScorecardRewriter, build_points_atom
from symml.engine.internal_names import FIRST_MATCH
from symml.engine.provenance.explanation import Explanation
from symml.engine.provenance.nested_goals import NestedGoalExpander
from symml.engine.provenance.ordered_proofs import OrderedProver
from symml.engine.provenance.proof_nodes import FAILED, FALSE, MISSING, RULE, TEST, ProofNode
from symml.engine.provenance.proofs import ProofBuilder, build_substitution
from symml.engine.provenance.why_not import MAX_DISPLAYED_RULES, FailureExplainer
from symml.engine.query_executor import QueryExecutor, find_answer_variables
from symml.errors import LimitError, QueryError
from symml.logic.classifiers import OTHERWISE, Rule, Test
from symml.logic.clauses import Aggregate, Atom, Literal
from symml.logic.facts import find_fact_spans
from symml.logic.printer import show
from symml.logic.program import Program, Template
from symml.logic.scorecards import PointValue, ScorecardBlock, Slope, format_points
from symml.logic.syntax.literals import format_symbol
from symml.logic.terms import Term, Var
from symml.logic.unification import substitute
lazy from symml.engine.prolog.procedures import ProcedureTable

VALUE = Var("#value")
ANY_VALUE = Var("#any_value")
MAX_FINITE_FACTS, MAX_FINITE_ROUNDS = 2_000_000, 25_000
"""A goal that may be infinite, and exceeds either, has the proof that Prolog's search finds."""
MAX_SEARCH_STEPS = 100_000
"""If that search needs more budget steps, the goal is evaluated in full instead."""


class ProofExplainer:
    """Explains one goal. `prover` and `refuter` call back into it for classifier atoms."""

    def __init__(self, executor: QueryExecutor) -> None:
        self.executor = executor
        self.prover = ProofBuilder(executor, self.explain_decision)
        self.refuter = FailureExplainer(self.prover, self.explain_other_label)
        self._test_nodes: dict[tuple[str, Term, Test], ProofNode] = {}

    def explain_goal(self, goal: Sequence[Literal], program: Program) -> Explanation:
        """Return the proof of the first answer to `goal`, or the reasons why it has none."""
        body = self.executor.prepare_goal(goal)
        is_ordered = self.prover.ordered.depends_on_order(body)
        values, nodes = (
            self._explain_in_order(body) if is_ordered else self._explain_body(goal, body)
        )
        answer = {
            variable: (values or {}).get(variable, variable)
            for variable in find_answer_variables(goal)
        }
        goal = substitute(tuple(goal), build_substitution([*answer], [*answer.values()]), once=True)
        root = ProofNode(goal, FALSE if values is None else TEST, values is not None, nodes)
        root = nodes[0] if len(goal) == len(nodes) == 1 else root
        complete_refuter = FailureExplainer(self.prover, self.explain_other_label, max_rules=None)
        NestedGoalExpander(self.prover, complete_refuter).expand_all(root)
        atoms = [
            node.subject for node in self.prover.asserted_nodes if isinstance(node.subject, Atom)
        ]
        spans = find_fact_spans(program, atoms) if atoms else {}
        for node, atom in zip(self.prover.asserted_nodes, atoms, strict=True):
            node.span = spans[atom]
        return Explanation(root, program.find(Template))

    def _explain_body(
        self, goal: Sequence[Literal], body: Sequence[Literal]
    ) -> tuple[dict[Var, Term] | None, list[ProofNode]]:
        """Return the first answer (or None) and its nodes. `body` is the prepared `goal`."""
        executor, output_variables = self.executor, find_answer_variables(goal)
        if proof := self._prove_infinite_goal(output_variables, body):
            return proof
        if not (rows := executor.solve_body(output_variables, body).to_terms(1)):
            return None, self.refuter.explain_attempt(self.refuter.try_body(body))
        values = build_substitution(output_variables, rows[0])
        guarded = executor.compiled_program.guards.guard_body(executor.expand_goal(goal))
        instance = executor.assign_contexts(substitute(guarded, values, once=True))
        return values, self.prover.prove_body(instance)

    def _prove_infinite_goal(
        self, variables: Sequence[Var], body: Sequence[Literal]
    ) -> tuple[dict[Var, Term], list[ProofNode]] | None:
        """If `body` shows no sign of ending, return the first solution of a depth-first search."""
        executor = self.executor
        if not executor.may_be_infinite(executor.compile_query(variables, body)):
            return None
        # `between/3` raises QueryError at the tightened limit. A solution may precede any error.
        with suppress(LimitError, QueryError):
            with executor.symbols.budget.tighten_limits(MAX_FINITE_FACTS, MAX_FINITE_ROUNDS):
                executor.solve_body(variables, body)
            return None
        executor.discard_partial_tables()
        table = ProcedureTable(executor.compiled_program, executor.store, records_infinite=True)
        prover = OrderedProver(executor, self.prover.prove_body, self.prover.asserted_nodes, table)
        with suppress(LimitError, QueryError):
            return executor.run_with_step_limit(lambda: prover.prove_body(body), MAX_SEARCH_STEPS)
        return None

    def _explain_in_order(
        self, body: Sequence[Literal]
    ) -> tuple[dict[Var, Term] | None, list[ProofNode]]:
        ordered = self.prover.ordered
        return ordered.prove_body(body) or (
            None,
            ordered.explain_failure(body, lambda literal: self.refuter.explain_failure(literal, 0)),
        )

    def explain_decision(
        self, classifier: str, context: Term, observation_name: Term, outcome: Term
    ) -> list[ProofNode]:
        """Return nodes for the deciding rule, then for each earlier rule and why it fails.

        `outcome` is the index of that rule. For a scorecard, it is the prediction.
        """
        rewriter = self.executor.compiled_program.classifier_rewriters[classifier]
        rules = rewriter.block.rules
        context_bindings = {CONTEXT_VARIABLE: context, SUBJECT_VARIABLE: observation_name}
        if isinstance(rewriter, ScorecardRewriter):
            return self._explain_score(rewriter, context_bindings, outcome)
        rule_index = int(str(outcome))
        earlier = [
            self._explain_rule(rewriter, rule, context_bindings, is_brief=True)
            for rule in rules[:rule_index]
        ]
        return [self._explain_rule(rewriter, rules[rule_index], context_bindings), *earlier]

    def explain_other_label(
        self, classifier: str, observation_name: Term, label: Term
    ) -> ProofNode:
        """Explain why the class is not `label`: the deciding rule and the closest for `label`."""
        subject = Atom(classifier, (observation_name, label))
        rule_index = Var("#rule_index")
        solution = self.prover.find_witness(
            [Atom(FIRST_MATCH + classifier, (CONTEXT_VARIABLE, observation_name, rule_index))]
        )
        if solution is None:
            is_observation = (
                not isinstance(observation_name, Var)
                and self.executor.find_context(observation_name) is not None
            )
            note = (
                "no rule holds"
                if is_observation
                else f"{show(observation_name)} is not an observation"
            )
            return ProofNode(subject, MISSING, False, note=note)
        rewriter = self.executor.compiled_program.classifier_rewriters[classifier]
        if isinstance(observation_name, Var):
            observation_name = solution.get(observation_name, observation_name)
        context_bindings = {
            CONTEXT_VARIABLE: solution[CONTEXT_VARIABLE],
            SUBJECT_VARIABLE: observation_name,
        }
        if isinstance(rewriter, ScorecardRewriter):
            prediction = solution[rule_index]
            premises = self._explain_score(rewriter, context_bindings, prediction)
            note = f"{premises[0].text} gives {show(prediction)}"
            return ProofNode(subject, FALSE, False, premises[0].because, note=note)
        rules = rewriter.block.rules
        deciding_rule = rules[int(str(solution[rule_index]))]
        candidates = [
            self._explain_rule(rewriter, rule, context_bindings)
            for rule in rules
            if rule.label == label
        ]
        candidates.sort(key=lambda node: sum(not premise.holds for premise in node.because))
        for node in candidates:
            node.note = f"but {deciding_rule.name} comes first" if node.holds else ""
        premises = [
            self._explain_rule(rewriter, deciding_rule, context_bindings),
            *candidates[:MAX_DISPLAYED_RULES],
        ]
        note = f"{deciding_rule.name} gives {show(deciding_rule.label)}"
        return ProofNode(subject, FALSE, False, premises, note=note)

    def _explain_score(
        self, rewriter: ScorecardRewriter, context_bindings: dict[Var, Term], prediction: Term
    ) -> list[ProofNode]:
        """Return the total, whose premises are the rules that hold, and then the others."""
        block = rewriter.block
        atom = substitute(build_points_atom(block.name), context_bindings, once=True)
        rows = self.executor.solve_body([RULE_INDEX, POINTS], [atom]).rows()
        points_by_index = dict(sorted(rows))
        nodes = []
        for rule_index, rule in enumerate(block.rules[1:], 1):
            points = points_by_index.get(rule_index)
            nodes.append(self._explain_rule(rewriter, rule, context_bindings, points is None))
            nodes[-1].note = "" if points is None else f"adds {format_points(points)}"
        text = _format_total(block, [*points_by_index.values()], prediction)
        return [ProofNode(text, TEST, True, sorted(nodes, key=lambda node: not node.holds))]

    def _explain_rule(
        self,
        rewriter: ClassifierRewriter,
        rule: Rule,
        context_bindings: dict[Var, Term],
        is_brief: bool = False,
    ) -> ProofNode:
        """Return a node for `rule` and its conditions. If `is_brief`, stop at the first failure."""
        premises: list[ProofNode] = []
        for test in (condition for condition in rule.body if isinstance(condition, Test)):
            if not is_brief or all(node.holds for node in premises):
                premises.append(self._explain_test(rewriter, test, context_bindings))
        goals = [condition for condition in rule.body if not isinstance(condition, Test)]
        if goals and (not is_brief or all(node.holds for node in premises)):
            body = substitute(rewriter.lower_conditions(goals), context_bindings, once=True)
            proof = self.prover.prove_first_solution(body)
            if proof is None:
                proof = self.refuter.explain_attempt(self.refuter.try_body(body))
            premises += proof
        holds = all(node.holds for node in premises)
        text = show(replace(rule, counts=())).removesuffix(".")
        name = "the default rule" if rule.name == OTHERWISE else f"rule {rule.name}"
        displayed_premises = premises[-1:] if is_brief and not goals else premises
        return ProofNode(
            text, RULE if holds else FAILED, holds, displayed_premises, rule.span, name=name
        )

    def _explain_test(
        self, rewriter: ClassifierRewriter, test: Test, context_bindings: dict[Var, Term]
    ) -> ProofNode:
        key = rewriter.block.name, context_bindings[CONTEXT_VARIABLE], test
        if key not in self._test_nodes:
            body = substitute(rewriter.lower_test(test, VALUE), context_bindings, once=True)
            test_solution = self.prover.find_witness(body)
            lookup = substitute(
                rewriter.build_lookup(test.attribute, VALUE), context_bindings, once=True
            )
            if isinstance(test, Slope):  # which reads the largest value
                maximum = Aggregate(
                    VALUE, "max", (ANY_VALUE,), substitute(lookup, {VALUE: ANY_VALUE})
                )
                test_solution = self.prover.find_witness([maximum])
            solution = (
                test_solution
                if test_solution and VALUE in test_solution
                else self.prover.find_witness(lookup)
            )
            node = self._test_nodes[key] = _build_test_node(
                test, test_solution is not None, solution and solution[VALUE]
            )
            if solution:
                proof = self.prover.prove_body(substitute(lookup, solution, once=True))
                node.because = [step for step in proof if step.because]
        return self._test_nodes[key]


def _format_total(block: ScorecardBlock, rule_points: list[int], prediction: Term) -> str:
    """Return the sum and its outcome, as in `score = -70 + 36 = -34 < -24`."""
    start, *others = rule_points
    score = sum(rule_points)
    terms = "".join(f" {'-' if points < 0 else '+'} {abs(points)}" for points in others if points)
    text = f"score = {start}{terms} = {score}" if terms else f"score = {score}"
    if isinstance(outcome := block.outcome, PointValue):
        return f"{text}, and {score} * {show(outcome.value)} = {show(prediction)}"
    return f"{text} {'>=' if score >= outcome.score else '<'} {outcome.score}"


def _build_test_node(test: Test, holds: bool, value: object) -> ProofNode:
    """Return a node for `test` with the attribute's `value`, as in `humidity = 85 > 75`."""
    name = format_symbol(test.attribute)
    test = test.get_written_form()
    if isinstance(test, Slope):
        text = f"{name} = {show(value)}" if holds else name
        return ProofNode(text, TEST if holds else MISSING, holds)
    if value is None:
        is_self_explanatory = test.op == "missing" or (holds and not test.negated)
        note = "" if is_self_explanatory else f"{name} is missing"
        return ProofNode(show(test), TEST if holds else MISSING, holds, note=note)
    value_text = f"{name} = {show(value)}"
    if holds and not test.negated and test.op in ("<", "<=", ">", ">="):
        return ProofNode(f"{value_text} {test.op} {show(test.values[0])}", TEST)
    is_equality = holds and not test.negated and test.op == "="
    return ProofNode(
        show(test), TEST if holds else FALSE, holds, note="" if is_equality else value_text
    )
