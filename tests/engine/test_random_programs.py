"""Seeded random stratified programs: both engines and every query interface, against clingo."""

import os
import random

import pytest

from symml.engine import query_executor
from symml.engine.compiler import compiled_program
from symml.engine.forward import batches, bitset_closure, join_patterns, joins, semi_naive
from symml.engine.knowledge_base import KnowledgeBase
from symml.engine.provenance import proof_search
from symml.engine.storage import relations, rowsets
from symml.logic.clauses import Atom, Compare
from symml.logic.printer import show

clingo = pytest.importorskip("clingo")

SEEDS = range(int(os.environ.get("SYMML_SEEDS", 12)))
LITERAL_TYPES = [
    "comparison",
    "negated atom",
    "negated conjunction",
    "filtering disjunction",
    "arithmetic",
    "binding disjunction",
    "aggregate",
    "aggregate",
]


class ProgramGenerator:
    """Generates a random program in both symml's syntax and clingo's."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.domain_size = self.random.choice([3, 5, 9])
        self.base_predicates = [(f"e{i}", self.random.choice([1, 2, 2, 3])) for i in range(3)]
        self.strata = [
            [(f"p{level}{i}", self.random.choice([0, 1, 2, 2, 2, 3, 5])) for i in range(2)]
            for level in range(3)
        ]
        self.derived = [predicate for stratum in self.strata for predicate in stratum]
        self.symml_rules = [f":- dynamic {name}/{arity}." for name, arity in self.base_predicates]
        self.clingo_rules = []
        for level, stratum in enumerate(self.strata):
            lower = self.base_predicates + [*lower_stratum for lower_stratum in self.strata[:level]]
            for predicate in stratum:
                self.add_rule(predicate, lower, lower)
                for _ in range(self.random.randint(0, 2)):
                    self.add_rule(predicate, lower, lower + 3 * stratum)

    def generate_fact(self):
        name, arity = self.random.choice(self.base_predicates * 9 + self.derived)
        args = [self.random.randrange(self.domain_size) for _ in range(arity)]
        return format_atom(name, args) + "."

    def generate_atom(self, predicates, variables):
        """Return the text of a random atom, and the named variables in it."""
        name, arity = self.random.choice(predicates)
        args = [self.generate_term(variables) for _ in range(arity)]
        return format_atom(name, args), {arg for arg in args if isinstance(arg, str)} - {"_"}

    def generate_term(self, variables):
        if variables and self.random.random() < 0.9:
            return self.random.choice(sorted(variables))
        return self.random.randrange(self.domain_size)

    def add_rule(self, head, lower, callees):
        """Add a rule for `head` that calls `callees`, and negates or aggregates only `lower`."""
        atoms = [self.generate_atom(callees, "ABC") for _ in range(self.random.randint(1, 3))]
        bound = set().union(*(variables for _, variables in atoms))
        literals = [(text, [text]) for text, _ in atoms]
        for result in "RS"[: self.random.randint(0, 2)]:
            literals.append(self.generate_literal(result, bound, lower, callees))
        self.random.shuffle(literals)
        head_text = format_atom(head[0], [self.generate_term(bound) for _ in range(head[1])])
        self.symml_rules.append(f"{head_text} :- {', '.join(text for text, _ in literals)}.")
        bodies = [[]]
        for _, alternatives in literals:
            bodies = [[*body, alternative] for body in bodies for alternative in alternatives]
        self.clingo_rules += [f"{head_text} :- {'; '.join(body)}." for body in bodies]

    def generate_literal(self, result, bound, lower, callees):
        """Return a non-atomic literal and its clingo disjuncts. May add `result` to `bound`."""
        a, b = self.generate_term(bound), self.generate_term(bound)
        bound_names = sorted(bound)
        name, arity = self.random.choice([predicate for predicate in lower if predicate[1]])
        local_args = ["L", *[self.generate_term(bound_names)] * (arity - 1)]
        local_atom = format_atom(name, self.random.sample(local_args, arity))
        other_atom = self.generate_atom(lower, [*bound_names, "L"])[0]
        literal_type = self.random.choice(LITERAL_TYPES)
        if literal_type == "comparison":
            text = f"{a} {self.random.choice(['<', '<=', '!=', '=', '>'])} {b}"
            return text, [text]
        if literal_type == "negated atom":
            text = f"not {self.generate_atom(lower, [*bound_names, '_'])[0]}"
            return text, [text]
        if literal_type == "negated conjunction":
            inner = f"{local_atom}, L != {a}, {self.random.choice(['', 'not '])}{other_atom}"
            return f"not ({inner})", [f"#count {{ L : {inner} }} = 0"]
        if literal_type == "filtering disjunction":
            left = self.generate_atom(callees, bound_names)[0]
            right = self.generate_atom(lower, bound_names)[0]
            return f"({left} ; {a} < {b}, not {right})", [left, f"{a} < {b}; not {right}"]
        bound.add(result)
        if literal_type == "arithmetic":
            total, modulus = f"({a} * 2 + {b})", self.domain_size
            return f"{result} is {total} mod {modulus}", [f"{result} = {total} \\ {modulus}"]
        if literal_type == "binding disjunction":
            left = local_atom.replace("L", result)
            return f"({left} ; f({result}, 1) = f({a}, 1))", [left, f"{result} = {a}"]
        function = self.random.choice(["count", "sum", "min", "max"])
        text = f"{function} {{ L : {local_atom}{self.random.choice(['', ', ' + other_atom])} }}"
        return f"{result} = {text}", [f"{result} = #{text}; #inf < {result}; {result} < #sup"]


def format_atom(name, args):
    return f"{name}({', '.join(map(str, args))})" if args else name


def solve_with_clingo(generator, facts):
    """Return the sorted rows of each derived predicate in clingo's model."""
    control = clingo.Control(["--warn=none"])
    control.add("\n".join([*generator.clingo_rules, *facts]))
    control.ground()
    model = {predicate: [] for predicate in generator.derived}
    with control.solve(yield_=True) as models:
        for symbol in next(iter(models)).symbols(atoms=True):
            row = tuple(argument.number for argument in symbol.arguments)
            model.get((symbol.name, len(row)), []).append(row)
    return {predicate: sorted(rows) for predicate, rows in model.items()}


def format_open_goal(name, arity):
    return format_atom(name, [f"X{i}" for i in range(arity)])


@pytest.fixture(params=SEEDS)
def random_program(request, monkeypatch):
    """A generator and its facts. Odd seeds shrink thresholds, to reach the paths for big data."""
    if request.param % 2:
        monkeypatch.setattr(joins, "BATCH_SIZE", 5)
        monkeypatch.setattr(joins, "MIN_FAN_OUT", 0)
        monkeypatch.setattr(join_patterns, "MIN_FAN_OUT", 0)
        monkeypatch.setattr(batches, "BATCH_SIZE", 5)
        monkeypatch.setattr(semi_naive, "MIN_SMALL_ROUNDS", request.param % 4 - 1)
        monkeypatch.setattr(query_executor, "MAX_BACKWARD_STEPS", 0)
        monkeypatch.setattr(bitset_closure, "MIN_FACTS", 0)
        monkeypatch.setattr(semi_naive, "MIN_NON_LINEAR_GROWTH", 0)
        monkeypatch.setattr(bitset_closure, "MIN_LABELS", 0)
        monkeypatch.setattr(rowsets, "MIN_BITMAP_ROWS", 0)
        monkeypatch.setattr(rowsets, "MIN_SCAN_RATIO", request.param % 3)
        monkeypatch.setattr(rowsets, "ROWS_PER_SCAN", 1)
        monkeypatch.setattr(rowsets, "MAX_BUFFERED_ROWS", 4)
        monkeypatch.setattr(rowsets, "MAX_BITMAP_BITS", 3)
        monkeypatch.setattr(proof_search, "MAX_DERIVATIONS", 0 if request.param % 4 == 1 else 19)
        monkeypatch.setattr(relations, "MAX_EAGER_LOOKUP_ROWS", 0)
    generator = ProgramGenerator(request.param)
    return generator, sorted({generator.generate_fact() for _ in range(5 * generator.domain_size)})


def test_query_prepare_and_batch_agree_with_clingo(random_program):
    generator, facts = random_program
    text = "\n".join(generator.symml_rules + facts)
    for engine in ("forward", "backward", None):
        kb = KnowledgeBase.parse(text)
        for (name, arity), rows in reversed(solve_with_clingo(generator, facts).items()):
            if arity:
                bound_goal = format_atom(name, [1, *(f"X{i}" for i in range(1, arity))])
                assert kb.query(bound_goal, engine).rows() == [
                    row[1:] for row in rows if row[0] == 1
                ], text
                prepared = kb.prepare(format_open_goal(name, arity), "X0", engine=engine)
                assert prepared.batch([0, 2]).rows() == [row for row in rows if row[0] in (0, 2)], (
                    text
                )
                assert prepared(2).rows() == [row[1:] for row in rows if row[0] == 2], text
            assert kb.query(format_open_goal(name, arity), engine).rows() == rows, text


def test_resolution_evaluator_agrees_with_clingo(random_program, monkeypatch):
    generator, facts = random_program
    monkeypatch.setattr(compiled_program, "can_run", lambda *_: False)
    kb = KnowledgeBase.parse("\n".join(generator.symml_rules + facts))
    for (name, arity), rows in solve_with_clingo(generator, facts).items():
        assert kb.query(format_open_goal(name, arity), "backward").rows() == rows, str(kb)


def test_answers_agree_with_clingo_after_additions_and_retractions(random_program):
    generator, facts = random_program
    kb = KnowledgeBase.parse("\n".join(generator.symml_rules + facts))
    for step in range(8):
        for (name, arity), rows in solve_with_clingo(generator, facts).items():
            if step % 3 or generator.random.random() < 0.7:
                assert kb.query(format_open_goal(name, arity), "forward").rows() == rows, str(kb)
        for _ in range(generator.random.randint(1, 2)):
            if generator.random.random() < 0.35:
                kb.retract(facts.pop(generator.random.randrange(len(facts))))
            elif (fact := generator.generate_fact()) not in facts:
                facts.append(fact)
                kb.add(fact)
    saved = KnowledgeBase.parse(str(kb))
    for (name, arity), rows in solve_with_clingo(generator, facts).items():
        assert saved.query(format_open_goal(name, arity)).rows() == rows


def test_explanation_steps_agree_with_query_results(random_program):
    generator, facts = random_program
    kb = KnowledgeBase.parse("\n".join(generator.symml_rules + facts))
    for (name, arity), rows in solve_with_clingo(generator, facts).items():
        for row in [*rows[-1:], (0,) * arity]:
            explanation = kb.why(format_atom(name, row))
            assert explanation.holds == (row in rows)
            for step in explanation.steps:
                if step.kind == "fact":
                    assert show(step.subject) + "." in facts
                if isinstance(step.subject, Atom | Compare):
                    assert bool(kb.query(step.subject)) == step.holds, explanation
