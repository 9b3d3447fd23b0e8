"""`Consultation`: the questions about one goal, and the facts that their answers add."""

from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import dataclass, replace

from symml.engine.arguments import GoalLike, to_literals
from symml.engine.change_log import iter_dynamic_declarations
from symml.engine.column_encoding import to_term
from symml.engine.consultation.question_search import QuestionSearch, RuleCall, normalize_atom
from symml.engine.internal_names import INTERNAL_PREFIX
from symml.engine.knowledge_base import KnowledgeBase
from symml.engine.provenance.explanation import format_location
from symml.engine.provenance.proofs import build_substitution
from symml.engine.provenance.sentences import apply_templates
from symml.engine.provenance.source_mapping import to_source_atom
from symml.engine.query_executor import QueryExecutor, find_answer_variables, find_outer_variables
from symml.engine.standard_library import is_built_in
from symml.engine.undefined_predicates import is_prolog_only
from symml.errors import DataError, QueryError
from symml.logic.clauses import Atom, Clause, Compare, Literal, Predicate
from symml.logic.control import expand_clause
from symml.logic.dependency_graph import build_call_graph, find_reachable, iter_calls
from symml.logic.facts import is_ground_fact
from symml.logic.functions.dates import parse_iso_date
from symml.logic.integrity import Declaration, TypedArgument
from symml.logic.printer import show
from symml.logic.program import Directive, Observation, Program, Template
from symml.logic.terms import MISSING, Term, Var, iter_variables
from symml.logic.unification import Bindings, list_leaf_terms, match, substitute

MAX_LISTED_CALLS = 1
"""The number of calls that a reason names between the goal and the fact."""

type Reply = bool | Iterable[Sequence[object]] | None


@dataclass(frozen=True)
class Question:
    """A missing fact that could change the answer.

    Attributes
    ----------
    atom : Atom
        The fact. Its variables stand for the values to give.
    arguments : tuple of TypedArgument
        The `name` and `value_type` of each of those values. Empty for a yes-or-no question.
    text : str
        The fact, worded by its `explain` template if it has one.
    calls : tuple of RuleCall
        The `atom` and `clause` of each rule that leads to the fact, starting from the goal.
    """

    atom: Atom
    arguments: tuple[TypedArgument, ...]
    text: str
    calls: tuple[RuleCall, ...]

    @property
    def reason(self) -> str:
        """Why it is asked, as in `eligible(di) depends on excluded(di), which depends on ...`."""
        if not self.calls:
            return "the goal names it"
        first, *others = (show(to_source_atom(call.atom)) for call in self.calls)
        location = format_location(self.calls[-1].clause.span)
        if len(others) > MAX_LISTED_CALLS:
            first, others = f"{first} indirectly", others[-MAX_LISTED_CALLS:]
        chain = ", which depends on ".join([*others, show(self.atom)])
        return f"{first} depends on {chain}" + (f" ({location})" if location else "")


class Consultation:
    """Asks for the missing facts that could change the answers to a goal, one at a time.

    A fact is missing if its predicate has no rules, no fact matches the call, and either the
    predicate is `dynamic` or has no facts, or the call names a subject. The subjects are the
    constants of the goal, and the symbols that replies introduce.

    Parameters
    ----------
    knowledge_base : KnowledgeBase
        The rules and the known facts. It is not changed.
    goal : str, Literal or sequence of Literal
        The goal.
    false_facts : iterable of Atom, default=()
        Facts that are known to be false, such as those of an earlier consultation.

    Attributes
    ----------
    question : Question or None
        The next question, or None if nothing more can be asked.
    open_questions : list of Question
        Every missing fact that could still change the answers, including the skipped ones.
    knowledge_base : KnowledgeBase
        A copy with the replies added, to query and explain.
    added_statements : list of Clause or Directive
        What that copy adds: the facts, and `dynamic` for each undefined predicate.
    false_facts : set of Atom
        The facts that were denied.

    Examples
    --------
    >>> kb = KnowledgeBase.parse("flu :- fever, cough. measles :- fever, rash.")
    >>> consultation = Consultation(kb, "flu")
    >>> consultation.question.text
    'fever'
    >>> consultation.answer_question(False)
    >>> consultation.question is None, bool(consultation.knowledge_base.query("flu"))
    (True, False)
    """

    def __init__(
        self, knowledge_base: KnowledgeBase, goal: GoalLike, false_facts: Iterable[Atom] = ()
    ) -> None:
        self.knowledge_base = copy(knowledge_base)
        self.false_facts = set(false_facts)
        self._goal = to_literals(goal)
        self._program = program = knowledge_base.program
        self._rules = self.knowledge_base._execute(_expand_rules, program)
        self._skipped_facts: set[Atom] = set()
        self._rows_by_call: dict[Atom, list[tuple[Term, ...]]] = {}  # until a fact is added
        self._declarations = {item.predicate: item for item in program.find(Declaration)}
        self._subjects = {term for term in list_leaf_terms(self._goal) if not isinstance(term, Var)}
        self._observations = [
            item for item in program.find(Observation) if item.name in self._subjects
        ]
        self.added_statements: list[Clause | Directive] = [*self._declare_undefined_predicates()]
        fact_counts = {
            (info.name, info.arity): info.facts
            for info in self.knowledge_base.predicates
            if not info.rules
        }
        self._stated_predicates = set(fact_counts)
        self._open_predicates = {
            *(predicate for predicate, fact_count in fact_counts.items() if not fact_count),
            *(*directive.iter_dynamic_predicates() for directive in program.find(Directive)),
        }
        self.open_questions = self._find_open_questions()

    @property
    def question(self) -> Question | None:
        unasked = (
            item
            for item in self.open_questions
            if normalize_atom(item.atom) not in self._skipped_facts
        )
        return next(unasked, None)

    def answer_question(self, reply: Reply) -> None:
        """Record the reply to `question`, and find the next one.

        Parameters
        ----------
        reply : bool, iterable of tuples or None
            True if the fact holds, False if no such fact does, or None to skip the question. If
            the rule uses values of the fact, give a tuple of `arguments` for each fact instead.

        Raises
        ------
        SymmlError
            If a value has the wrong type, or a rule cannot use it. The question is then unchanged.
        """
        if (question := self.question) is None:
            raise QueryError("there is no question to answer")
        if reply is None:
            self._skipped_facts.add(normalize_atom(question.atom))
        elif facts := _build_facts(question, reply):
            self._add_facts(facts)
        else:
            self.false_facts.add(question.atom)
            self.open_questions = self._find_open_questions()

    def _add_facts(self, facts: Sequence[Atom]) -> None:
        previous_state = copy(self.knowledge_base), self._subjects.copy()
        values = set(list_leaf_terms(tuple(facts))).difference(self._list_vocabulary())
        self._subjects |= self.knowledge_base._execute(_select_new_symbols, values)
        clauses = tuple(map(Clause, facts))
        try:
            self.knowledge_base.add(Program(clauses))
            self._rows_by_call.clear()
            self.open_questions = self._find_open_questions()
        except BaseException:
            self.knowledge_base, self._subjects = previous_state
            self._rows_by_call.clear()
            raise
        self.added_statements += clauses

    def _list_vocabulary(self) -> list[Term]:
        """Return the constants that rules and declarations name, which are never subjects."""
        arguments = (*item.arguments for item in self._program.find(Declaration))
        value_sets = (item.value_type for item in arguments if isinstance(item.value_type, tuple))
        return [*list_leaf_terms(tuple(self._rules)), *(*values for values in value_sets)]

    def _declare_undefined_predicates(self) -> list[Directive]:
        """Make `dynamic` each undefined predicate that the goal's rules call."""
        graph = build_call_graph(self._rules)
        roots = [atom.predicate for atom, _ in iter_calls(self._goal) if atom.predicate in graph]
        reachable = find_reachable(roots, graph.__getitem__)
        undefined = self.knowledge_base._execute(_select_undefined_predicates, reachable)
        directives = list(iter_dynamic_declarations(undefined, ()))
        self.knowledge_base.add(Program(tuple(directives)))
        return directives

    def _find_open_questions(self) -> list[Question]:
        self.knowledge_base._execute(QueryExecutor.prepare_goal, self._goal)  # reports its errors
        search = QuestionSearch(
            self._rules, self._stated_predicates, self._solve_literal, self._is_askable
        )
        facts = search.find_missing_facts(self._goal, find_answer_variables(self._goal))
        return [self._build_question(atom, calls) for atom, calls in facts.items()]

    def _solve_literal(self, literal: Literal) -> list[Bindings]:
        variables = find_outer_variables([literal])
        if not isinstance(literal, Atom):
            rows = self._find_rows(literal, variables)
        elif (call := normalize_atom(literal)) in self._rows_by_call:
            rows = self._rows_by_call[call]
        else:
            rows = self._rows_by_call[call] = self._find_rows(literal, variables)
        return [build_substitution(variables, row) for row in rows]

    def _find_rows(self, literal: Literal, variables: Sequence[Var]) -> list[tuple[Term, ...]]:
        is_internal = isinstance(literal, Atom) and literal.name.startswith(INTERNAL_PREFIX)

        def solve(executor: QueryExecutor) -> list[tuple[Term, ...]]:
            body = [literal] if is_internal else executor.prepare_goal([literal])
            return executor.solve_body(variables, body).to_terms()

        return self.knowledge_base._execute_with_observations(self._observations, solve)

    def _is_askable(self, atom: Atom) -> bool:
        if atom.predicate not in self._open_predicates and self._subjects.isdisjoint(atom.args):
            return False
        denials = (fact for fact in self.false_facts if fact.name == atom.name)
        if any(match(denial, atom) is not None for denial in denials):
            return False
        return not self._would_violate_constraint(atom)

    def _would_violate_constraint(self, atom: Atom) -> bool:
        """Return whether ground `atom` and the known facts satisfy a constraint without `not`."""
        if any(iter_variables(*atom.args)):
            return False
        for constraint in self.knowledge_base.constraints:
            body = constraint.body
            if all(map(self._is_monotonic, body)):
                for index, literal in enumerate(body):
                    if (bindings := match(literal, atom)) is not None:
                        others = substitute((*body[:index], *body[index + 1 :]), bindings)
                        if self.knowledge_base.query(others):
                            return True
        return False

    def _is_monotonic(self, literal: Literal) -> bool:
        """Return whether `literal` stays true when facts are added."""
        if isinstance(literal, Atom):
            return literal.predicate in self._stated_predicates
        return isinstance(literal, Compare)

    def _build_question(self, atom: Atom, calls: tuple[RuleCall, ...]) -> Question:
        declaration = self._declarations.get(atom.predicate)
        declared_arguments = (
            dict(zip(atom.args, declaration.arguments, strict=True)) if declaration else {}
        )
        arguments = {
            variable: declared_arguments.get(variable, _build_untyped_argument(variable))
            for variable in iter_variables(*atom.args)
        }
        names = {
            variable: Var(item.name[:1].upper() + item.name[1:])
            for variable, item in arguments.items()
        }
        text = apply_templates(self._program.find(Template), atom) if not arguments else ""
        text = text or show(substitute(atom, names, once=True))
        return Question(atom, tuple(arguments.values()), text, calls)


def _expand_rules(executor: QueryExecutor, program: Program) -> list[Clause]:
    """Return the rules of `program`, with `forall` and `findall` expanded."""
    compiled_program = executor.compiled_program
    return [
        expand_clause(clause, compiled_program.is_library_call)
        for clause in program.find(Clause)
        if not is_ground_fact(clause)
    ]


def _build_untyped_argument(variable: Var) -> TypedArgument:
    return TypedArgument("value" if variable.is_anonymous else variable.name, "any")


def _select_new_symbols(executor: QueryExecutor, terms: Iterable[Term]) -> set[str]:
    symbols = (term for term in terms if isinstance(term, str) and not parse_iso_date(term))
    return {symbol for symbol in symbols if executor.symbols.find_symbol(symbol) is None}


def _select_undefined_predicates(
    executor: QueryExecutor, predicates: Iterable[Predicate]
) -> set[Predicate]:
    defined = executor.definition_checker.defined
    return {
        predicate
        for predicate in predicates
        if not (predicate in defined or is_built_in(predicate) or is_prolog_only(predicate))
    }


def _build_facts(question: Question, reply: bool | Iterable[Sequence[object]]) -> list[Atom]:
    variables = list(dict.fromkeys(iter_variables(*question.atom.args)))
    unused_values = [None for variable in variables if variable.is_anonymous]
    rows = ([unused_values] if reply else []) if isinstance(reply, bool) else reply
    facts = []
    for row in rows:
        if not isinstance(row, tuple | list) or len(row) != len(variables):
            names = ", ".join(argument.name for argument in question.arguments)
            fix = f"give a value for each of: {names}" if names else "answer yes or no"
            raise DataError(f"this reply does not fit {question.text}", fix=fix)
        terms = [MISSING if (term := to_term(value)) is None else term for value in row]
        fact = substitute(question.atom, dict(zip(variables, terms, strict=True)))
        facts.append(replace(fact, span=None))
    return facts
