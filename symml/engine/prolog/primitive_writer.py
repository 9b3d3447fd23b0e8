"""Writing the Python for unification, arithmetic and the other built-ins inside one clause."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from symml.engine.prolog.builtins import FUNCTIONS, TESTS, TYPE_TESTS, UNIFIERS
from symml.engine.prolog.flattening import FlatClause, Primitive, Wait
from symml.engine.prolog.source_writer import Linker, SourceWriter
from symml.engine.prolog.terms import from_source_term
from symml.engine.symbol_table import MAX_EXACT_INTEGER
from symml.logic.operators import CONSTANTS
from symml.logic.terms import NIL, Struct, Term, Var, fold_term, iter_variables, split_list

MAX_MATCH_DEPTH = 4
"""A deeper part of a head is built and then unified, which keeps the source small."""
MAX_INLINE_LIST_LENGTH = 8
MAX_INLINE_DEPTH = 16
PYTHON_COMPARISONS = {"<": "<", "<=": "<=", ">": ">", ">=": ">=", "=:=": "==", "=\\=": "!="}
INTEGER_FUNCTIONS = {
    ("+", 2): "({} + {})",
    ("-", 2): "({} - {})",
    ("*", 2): "({} * {})",
    ("-", 1): "(-{})",
    ("abs", 1): "abs({})",
    ("min", 2): "min({}, {})",
    ("max", 2): "max({}, {})",
}
"""The functions that Python computes as the operator table does, if the operands are integers."""
NATURAL_FUNCTIONS = {("//", 2): "({} // {})", ("mod", 2): "({} % {})"}
"""Likewise, if the dividend is not negative and the divisor is positive."""
EQUALITY_TESTS = {"==": "==", "\\==": "!=", "!=": "!=", "dif": "!="}
"""The Python operator that decides each of these for two symbols or numbers."""


class PrimitiveWriter:
    """Writes the goals of one clause at a time.

    `names` maps each variable that has been initialized to its Python name. `may_have_bound` is
    whether the code so far can bind a variable.
    """

    def __init__(self, linker: Linker, source: SourceWriter) -> None:
        self.linker = linker
        self.source = source
        self.names: dict[Var, str] = {}
        self.may_have_bound = self._has_occurs_check = False
        self._clause_names: dict[Var, str] = {}
        self._dereferenced: set[str] = set()

    def start_clause(self, clause: FlatClause, names: dict[Var, str]) -> None:
        self.source.clause = clause.source
        self.names, self._clause_names = names, dict(names)
        self.may_have_bound = False
        self._has_occurs_check = clause.has_occurs_check
        self._dereferenced = set()

    def _define_variable(self, variable: Var) -> str:
        """Mark `variable` as initialized, and return its name, which is equal in every branch."""
        name = self._clause_names.setdefault(variable, self.source.create_name("v"))
        self.names[variable] = name
        return name

    def assign_variable(self, variable: Var, expression: str) -> None:
        self.source.write(f"{self._define_variable(variable)} = {expression}")

    def _record_binding(self) -> None:
        self.may_have_bound = True
        self._dereferenced.clear()

    def _store_value(self, expression: str) -> str:
        name = self.source.create_name("t")
        self.source.write(f"{name} = {expression}")
        return name

    def _dereference(self, name: str) -> str:
        if name not in self._dereferenced:
            self.source.write_dereference(name)
            self._dereferenced.add(name)
        return name

    def load_value(self, term: Term) -> str:
        """Return a name that holds the dereferenced value of `term`."""
        expression = self.build_term(term)
        return (
            self._dereference(expression)
            if isinstance(term, Var)
            else self._store_value(expression)
        )

    def build_term(self, term: Term) -> str:
        """Return an expression for `term`, first creating its new variables."""
        if isinstance(term, Var):
            if term not in self.names:
                self.assign_variable(term, "[None]")
            return self.names[term]
        if not any(iter_variables(term)):
            value = from_source_term(term, {})
            is_literal = type(value) is str or (
                type(value) is int and abs(value) < MAX_EXACT_INTEGER
            )
            return repr(value) if is_literal else self.linker.get_constant_name(value)
        assert isinstance(term, Struct)
        items, tail = split_list(term)
        if len(items) > MAX_INLINE_LIST_LENGTH:
            return (
                f"build_list([{', '.join(map(self.build_term, items))}], {self.build_term(tail)})"
            )
        return f"({str(term.name)!r}, {', '.join(map(self.build_term, term.args))})"

    def format_functor_test(self, name: str, term: Term) -> str:
        """Return the test that the dereferenced `name` has the same root as `term`."""
        if term == NIL:
            return f"{name} is NIL"
        if not isinstance(term, Struct):
            return f"{name} == {self.build_term(term)}"
        functor, length = repr(str(term.name)), len(term.args) + 1
        return f"type({name}) is tuple and {name}[0] == {functor} and len({name}) == {length}"

    def match_head(self, head: Sequence[Term], registers: Sequence[str]) -> None:
        """Unify `head` with `registers`, which are dereferenced where it has a non-variable."""
        pairs = list(zip(head, registers, strict=True))
        repeated = []
        for term, register in pairs:
            if isinstance(term, Var) and term not in self.names:
                self.assign_variable(term, register)
            elif isinstance(term, Var):
                repeated.append((term, register))
        for term, register in [pair for pair in pairs if not isinstance(pair[0], Var)] + repeated:
            if self.may_have_bound or isinstance(term, Var):
                self._match_term(term, self._store_value(register))  # registers outlive a failure
            else:
                self._dereferenced.add(register)
                self._match_term(term, register)

    def _match_term(self, term: Term, name: str, depth: int = 0) -> None:
        """Write the unification of `term` with the value of `name`, which it may dereference."""
        if isinstance(term, Var) and term not in self.names:
            self.assign_variable(term, name)
        elif not isinstance(term, Var | Struct) or term == NIL:
            self._match_constant(term, self._dereference(name))
        elif isinstance(term, Struct) and depth < MAX_MATCH_DEPTH:
            self._match_compound(term, self._dereference(name), depth)
        else:
            self._match_value(self.load_value(term), self._dereference(name))

    def _match_constant(self, term: Term, name: str) -> None:
        source = self.source
        flag = self._store_value(self.format_functor_test(name, term))
        with source.open_block(f"if not {flag} and type({name}) is list:"):
            source.write(
                f"{name}[0] = {self.build_term(term)}; trail.append({name}); {flag} = True"
            )
        self._record_binding()
        source.require(flag)

    def _match_value(self, value: str, name: str) -> None:
        """Unify two dereferenced values, with fast paths for a variable and for constants."""
        source, flag = self.source, self.source.create_name("t")
        is_safe = f"type({value}) is not tuple and " if self._has_occurs_check else ""
        with source.open_block(f"if type({name}) is list and {is_safe}{name} is not {value}:"):
            source.write(f"{name}[0] = {value}; trail.append({name}); {flag} = True")
        are_constants = f"type({name}) not in CONTAINERS and type({value}) is not list"
        source.write(f"elif {are_constants}: {flag} = {name} == {value}")
        source.write(f"else: {flag} = unify({value}, {name}, trail, {self._has_occurs_check})")
        self._record_binding()
        source.require(flag)

    def _match_compound(self, term: Struct, name: str, depth: int) -> None:
        """Write one branch that reads an existing term, and one that binds a variable."""
        source, flag = self.source, self._store_value("False")
        initialized = dict(self.names)
        with source.open_block(f"if {self.format_functor_test(name, term)}:"):
            self._match_arguments(term, name, depth)
            source.write(f"{flag} = True")
        self.names = initialized
        with source.open_block(f"elif type({name}) is list:"):
            for variable in dict.fromkeys(iter_variables(term)) if self._has_occurs_check else ():
                if value := self.names.get(variable):
                    source.write_dereference(value)
                    occurs = f"type({value}) is tuple and contains_variable({value}, {name})"
                    source.require(f"{value} is not {name} and not ({occurs})")
            source.write(
                f"{name}[0] = {self.build_term(term)}; trail.append({name}); {flag} = True"
            )
        self._record_binding()
        source.require(flag)

    def _match_arguments(self, term: Struct, name: str, depth: int) -> None:
        targets, pending = [], []
        for argument in term.args:
            if isinstance(argument, Var) and argument not in self.names:
                targets.append(self._define_variable(argument))
            else:
                targets.append(self.source.create_name("t"))
                pending.append((argument, targets[-1]))
        self.source.write(f"_, {', '.join(targets)} = {name}" if targets else "pass")
        for argument, target in pending:
            self._match_term(argument, target, depth + 1)

    @contextmanager
    def open_unless_ready(self, goal: Wait) -> Iterator[None]:
        """Open a block that runs if the operands of `goal` are not ready. It must return."""
        operands = list(map(self.load_value, goal.operands))
        has_container = " or ".join(f"type({name}) in CONTAINERS" for name in operands)
        test = f"{self.linker.get_constant_name(goal.is_ready)}({', '.join(operands)})"
        initialized = dict(self.names)
        with self.source.open_block(f"if ({has_container or False}) and not {test}:"):
            yield
        self.names = initialized

    def write_primitive(self, goal: Primitive) -> None:
        predicate, args = (goal.name, len(goal.args)), goal.args
        if goal.name in ("fail", "false", "true"):
            self.source.require(str(goal.name == "true"))
        elif goal.name == "=":
            self._write_unification(*args)
        elif goal.name == "is":
            self._match_term(args[0], self._write_evaluation(args[1]))
        elif goal.name in PYTHON_COMPARISONS:
            self._write_comparison(goal.name, *args)
        elif predicate in TYPE_TESTS:
            self.source.require(TYPE_TESTS[predicate].format(self.load_value(args[0])))
        elif goal.name in EQUALITY_TESTS:
            left, right = map(self.load_value, args)
            test = f"{self.linker.get_constant_name(TESTS[predicate])}({left}, {right})"
            has_container = f"type({left}) in CONTAINERS or type({right}) in CONTAINERS"
            self.source.require(
                f"({test} if {has_container} else {left} {EQUALITY_TESTS[goal.name]} {right})"
            )
        else:
            self._write_function_call(goal)

    def _write_function_call(self, goal: Primitive) -> None:
        predicate = goal.name, len(goal.args)
        function = TESTS.get(predicate) or UNIFIERS.get(predicate) or FUNCTIONS[predicate]
        inputs = list(map(self.build_term, goal.args[:-1] if predicate in FUNCTIONS else goal.args))
        if predicate in UNIFIERS:
            inputs.insert(0, "trail")
            self._record_binding()
        call = f"{self.linker.get_constant_name(function)}({', '.join(inputs)})"
        if predicate in FUNCTIONS:
            result = self._store_value(call)
            self.source.require(f"{result} is not None")
            self._match_term(goal.args[-1], result)
        else:
            self.source.require(call)

    def _write_unification(self, left: Term, right: Term) -> None:
        is_left_new = isinstance(left, Var) and left not in self.names
        if is_left_new or not isinstance(left, Var):
            left, right = right, left
        self._match_term(right, self._store_value(self.build_term(left)))

    def _write_evaluation(self, expression: Term) -> str:
        """Write the evaluation of `expression`, and return the name of its value."""
        fast_path = self._format_integer_expression(expression)
        conditions = self._list_integer_conditions(expression) if fast_path else []
        general_path = f"evaluate({self._build_expression(expression)})"
        result = self._store_value(
            f"{fast_path} if {' and '.join(conditions) or True} else {general_path}"
            if fast_path
            else general_path
        )
        if fast_path and "*" in fast_path:  # a product can exceed the limit on digits
            is_large = f"type({result}) is int and abs({result}) > {MAX_EXACT_INTEGER}"
            self.source.write(f"if {is_large}: {result} = {general_path}")
        self._dereferenced.add(result)
        return result

    def _write_comparison(self, operator: str, left: Term, right: Term) -> None:
        fast_paths = list(map(self._format_integer_expression, (left, right)))
        conditions = self._list_integer_conditions(left, right) if all(fast_paths) else []
        are_symbols = all(isinstance(term, str | Var) for term in (left, right))
        operands = map(self.build_term if are_symbols else self._build_expression, (left, right))
        test = f"compare_values({operator!r}, {', '.join(operands)})"
        if all(fast_paths):
            fast_path = f" {PYTHON_COMPARISONS[operator]} ".join(fast_paths)
            test = f"({fast_path} if {' and '.join(conditions) or True} else {test})"
        self.source.require(test)

    def _build_expression(self, expression: Term) -> str:
        """Return an expression for the term `expression`, with `pi` and `e` as numbers."""
        return self.build_term(
            fold_term(
                expression,
                lambda leaf: CONSTANTS.get(leaf, leaf) if isinstance(leaf, str) else leaf,
                Struct,
            )
        )

    def _list_integer_conditions(self, *expressions: Term) -> list[str]:
        """Return the conditions under which `_format_integer_expression` is exact."""
        variables = dict.fromkeys(iter_variables(*expressions))
        conditions = [f"type({self.load_value(variable)}) is int" for variable in variables]
        pending = list(expressions)
        division_conditions = []
        for term in pending:  # the loop also visits the operands that it appends
            if isinstance(term, Struct):
                pending += term.args
                if (term.name, len(term.args)) in NATURAL_FUNCTIONS:
                    dividend, divisor = map(self._format_integer_expression, term.args)
                    division_conditions.append(f"{divisor} > 0 and {dividend} >= 0")
        return conditions + division_conditions[::-1]

    def _format_integer_expression(self, term: Term, depth: int = 0) -> str:
        """Return Python for `term` if its variables are integers, or "" if there is none."""
        if isinstance(term, Var) or type(term) is int:
            return f"({self.build_term(term)})"
        if not isinstance(term, Struct) or depth > MAX_INLINE_DEPTH:
            return ""
        template = (INTEGER_FUNCTIONS | NATURAL_FUNCTIONS).get((term.name, len(term.args)), "")
        operands = [self._format_integer_expression(operand, depth + 1) for operand in term.args]
        return template.format(*operands) if all(operands) else ""
