"""Textbook Prolog programs, unchanged, beside SWI-Prolog."""

import subprocess
import time

from harness import ROOT, print_heading, report_speedup

from symml import KnowledgeBase

PROGRAM_DIRECTORY = ROOT / "tests" / "engine" / "prolog_programs"
NUMBERS = "findall(_X, (between(1, 20000, _I), _X is _I * _I mod 10007 * 20000 + _I), _L)"
WORKLOADS = [
    ("9 queens, all solutions", "queens", "queens_select(9, Qs)"),
    ("7 queens by permutation, no cut", "queens", "queens_permute(7, Qs)"),
    ("Zebra puzzle, no cut", "zebra", "zebra(Owner)"),
    ("Zebra puzzle, 10 times", "zebra", "forall(between(1, 10, _), first_street(_))"),
    ("Quicksort of 20,000 numbers", "sorting", f"{NUMBERS}, once(qsort(_L, _S, []))"),
    (
        "Differentiation, 20,000 times",
        "derivative",
        "forall(between(1, 20000, _), once(d((x+1)*((x^2+2)*(x^3+3)), x, _)))",
    ),
    (
        "Meta-interpreter, 2,000 factorials",
        "interpreter",
        "forall(between(1, 2000, _), once(solve(fact(15, _))))",
    ),
    (
        "Naive reverse of 30 items, 2,000 times",
        "classics",
        "numlist(1, 30, _L), forall(between(1, 2000, _), once(nrev(_L, _)))",
    ),
    ("tak(21, 14, 7)", "classics", "once(tak(21, 14, 7, A))"),
    ("Primes below 10,000", "classics", "once(primes(10000, _Ps)), length(_Ps, N)"),
]


def measure_symml(program: str, goal: str) -> tuple[float, int]:
    """Return the best CPU time of a query on a new knowledge base, and its number of answers."""
    durations = []
    for _ in range(2):
        kb = KnowledgeBase.read(PROGRAM_DIRECTORY / f"{program}.pl")
        start = time.process_time()
        answer_count = len(kb.query(goal))
        durations.append(time.process_time() - start)
    return min(durations), answer_count


def measure_swi_prolog(program: str, goal: str) -> tuple[float, int]:
    driver = (
        f"once(append(_, [], [])), numlist(1, 2, _), T0 is cputime, findall(x, ({goal}), Xs), "
        "T is cputime - T0, length(Xs, Count), format('~w ~w', [T, Count])"
    )
    command = ["swipl", "-f", "none", "-O", "-g", driver, "-t", "halt"]
    path = PROGRAM_DIRECTORY / f"{program}.pl"
    output = subprocess.run([*command, path], capture_output=True, text=True, check=True).stdout
    seconds, answer_count = output.split()
    return float(seconds), int(answer_count)


def main() -> None:
    print_heading(
        "Textbook Prolog",
        "CPU time to find every answer, after the program is loaded. symml's includes compiling "
        "the clauses that the goal needs. The programs are in `tests/engine/prolog_programs`.",
    )
    for title, program, goal in WORKLOADS:
        seconds, answer_count = measure_symml(program, goal)
        peer_seconds, peer_answer_count = measure_swi_prolog(program, goal)
        assert answer_count == peer_answer_count > 0, title
        report_speedup(title, seconds, "SWI-Prolog", peer_seconds)


if __name__ == "__main__":
    main()
