"""The core Datalog cases of the datalog-conformance package, translated, on both engines.

Its defeasible suites are excluded: they test another logic, with rule priorities. Every core case
runs, but the two largest only forward, because deriving all their facts backward is too slow.
"""

import os
import re
from importlib.util import find_spec
from itertools import count
from pathlib import Path

import pytest

from symml.engine.knowledge_base import KnowledgeBase
from symml.errors import SymmlError
from symml.logic.clauses import Atom
from symml.logic.terms import Var

SPEC = find_spec("datalog_conformance")
if SPEC is None:
    pytest.skip("needs datalog-conformance", allow_module_level=True)
yaml = pytest.importorskip("yaml")

SUITE_DIRECTORY = Path(SPEC.origin).with_name("_tests")
FILES = [
    path
    for suite_name in ("basic", "negation", "recursion", "errors")
    for path in sorted(SUITE_DIRECTORY.glob(f"{suite_name}/*.yaml"))
]
SLOW_FILE_BYTES = 100_000
FORWARD_ONLY_FILE_BYTES = 1_000_000
TOKEN = re.compile(r'"[^"]*"|[A-Za-z_?][\w?]*\s*\(?')
ARITHMETIC = re.compile(r"(?<=[(,])\s*(\w+(?:\s*[-+*]\s*\w+)+)\s*(?=[,)])")


def translate_rule(rule, mark_local=False):
    """Convert `rule` to symml syntax. A name before `(` is a predicate; any other is a variable.

    With `mark_local`, a variable that occurs only under `not` gets the `_` prefix that symml needs.
    """

    def translate_token(match):
        text = match[0].replace("?", "")
        if text[0] == '"' or text.strip() in ("_", "not") or text.startswith("not "):
            return text
        return f"p_{text[:-1].strip()}(" if text.endswith("(") else f"V{text}"

    def extract_arithmetic(match):
        evaluations.append(f", Sum{next(numbers)} is {match[1]}")
        return evaluations[-1].split()[1]

    evaluations, numbers = [], count()
    text = ARITHMETIC.sub(
        extract_arithmetic, TOKEN.sub(translate_token, rule.strip().removesuffix("."))
    )
    for name in set(re.findall(r"V\w+", text)):
        if name not in re.findall(r"V\w+", re.sub(r"not \w+\([^)]*\)", "", text)) and mark_local:
            text = re.sub(rf"\b{name}\b", f"_{name}", text)
    return text.replace("()", "") + "".join(evaluations) + "."


def load_program(program, mark_local=False):
    text = "\n".join(translate_rule(rule, mark_local) for rule in program["rules"])
    kb = KnowledgeBase.parse(text)
    for name, rows in program["facts"].items():
        if rows == [[]]:
            kb.add(f"p_{name}.")
        else:
            kb.add_facts(f"p_{name}", rows)
    called = re.findall(r"(p_\w+)(?:\(((?:\"[^\"]*\"|[^)])*)\))?", text)
    for name, args in set(called):
        arity = len(re.sub('"[^"]*"', "q", args).split(",")) if args else 0
        kb.add(f":- dynamic {name}/{arity}.")
    return kb


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_engines_pass_datalog_conformance_suite(path):
    if path.stat().st_size > SLOW_FILE_BYTES and not os.environ.get("SYMML_FULL_TESTS"):
        pytest.skip("reading this much YAML is slow: set SYMML_FULL_TESTS")
    engines = (
        ["forward"] if path.stat().st_size > FORWARD_ONLY_FILE_BYTES else ["forward", "backward"]
    )
    suite = yaml.load(path.read_text(), getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    for case in suite.get("tests", [suite]):
        if "expect_error" in case:
            with pytest.raises(SymmlError):
                query_all_predicates(case["program"])
            continue
        kb = load_program(case["program"], mark_local=True)
        for name, rows in case["expect"].items():
            arities = [info.arity for info in kb.predicates if info.name == f"p_{name}"]
            assert arities or not rows, name
            if not arities:
                continue
            for engine in engines:
                actual = kb.query(build_open_goal(f"p_{name}", arities[0]), engine).rows()
                assert set(actual) == set(map(tuple, rows)), (case["name"], name, engine)


def build_open_goal(name, arity):
    return Atom(name, tuple(Var(f"X{index}") for index in range(arity)))


def query_all_predicates(program):
    kb = load_program(program)
    for info in kb.predicates:
        kb.query(build_open_goal(info.name, info.arity), "forward")
