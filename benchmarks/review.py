"""`check` and `diff` on 500 rules, and `predict` on ten million rows beside reading them."""

import random
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from harness import format_duration, print_heading, report_measurement, report_speedup

import symml

ROW_COUNT, BLOCK_SIZE, RULE_COUNT = 10_000_000, 500_000, 500
SYMML_COMMAND = [sys.executable, "-m", "symml"]
LAUNCHER_SCRIPT = (  # a small parent, as a child's peak memory starts from that of its parent
    "import resource, subprocess, sys\n"
    "status = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL).returncode\n"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)\n"
    "sys.exit(status not in (0, 1))"
)


def measure_process(*command: object, repeats: int = 2) -> tuple[float, float]:
    """Return the minimum wall time of a process, and its peak memory in MB."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        arguments = [sys.executable, "-S", "-c", LAUNCHER_SCRIPT, *map(str, command)]
        process = subprocess.run(arguments, capture_output=True, check=True)
        times.append(time.perf_counter() - start)
    return min(times), float(process.stdout)


def generate_rule_list(column_count: int, tests_per_rule: int) -> list[str]:
    """Generate overlapping rules. A fifth of the tests are negated, which makes analysis costly."""
    rng = random.Random(column_count)

    def generate_test(j: int) -> str:
        text = f"x{j} {rng.choice(['<=', '>'])} {rng.randrange(100)}"
        negation = "not " if rng.random() < 0.2 else ""
        return negation + (text if j % 3 else f"c{j} = v{rng.randrange(6)}")

    bodies = (
        " and ".join(map(generate_test, rng.sample(range(column_count), tests_per_rule)))
        for _ in range(RULE_COUNT)
    )
    return [f"r{index}: if {body} then {rng.choice('abc')}." for index, body in enumerate(bodies)]


def generate_tree_rules() -> list[str]:
    """Return the first `RULE_COUNT` rules of an unpruned tree fitted to random labels."""
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(4000, 12)).round(2), rng.choice(list("abc"), 4000)
    return list(
        map(str, symml.DecisionTree(criterion="gini", pruning=None).fit(X, y).rules_[:RULE_COUNT])
    )


def write_classifier(rules: list[str], path: Path) -> Path:
    path.write_text("\n".join(["classifier k {", *rules, "otherwise a.", "}"]))
    return path


def benchmark_check_and_diff(directory: Path) -> None:
    rule_lists = {"a tree": generate_tree_rules(), "a list, 10 columns": generate_rule_list(10, 3)}
    rule_lists["a list, 30 columns"] = generate_rule_list(30, 4)
    for title, rules in rule_lists.items():
        original_path = write_classifier(rules, directory / "old.kb")
        shadowed_names = {
            finding.rule
            for finding in symml.check(symml.load(original_path))
            if finding.kind == "shadowed"
        }
        equivalent_rules = (
            [rule for rule in rules if rule.partition(":")[0] not in shadowed_names]
            if shadowed_names
            else rules[::-1]
        )
        commands = {
            "check": ["check", original_path],
            "diff, a rule removed": [
                "diff",
                original_path,
                write_classifier(rules[:9] + rules[10:], directory / "cut.kb"),
            ],
            "diff, rewritten": [
                "diff",
                original_path,
                write_classifier(equivalent_rules, directory / "same.kb"),
            ],
        }
        for command_name, arguments in commands.items():
            seconds, _ = measure_process(*SYMML_COMMAND, *arguments, repeats=1)
            report_measurement(
                f"{command_name}: {title}",
                format_duration(seconds),
                target="2 s",
                is_met=seconds < 2,
            )


def generate_applicants(rng: np.random.Generator, start: int, size: int) -> pl.DataFrame:
    frame = pl.DataFrame(
        {
            "id": np.arange(start, start + size),
            "income": rng.lognormal(10.6, 0.45, size).round(2),
            "debt": (rng.beta(2, 5, size) * 100).round(1),
            "late": rng.poisson(0.7, size),
            "years": rng.integers(0, 40, size),
            "age": rng.integers(18, 80, size),
            "housing": pl.Series(["own", "rent", "family"]).gather(rng.integers(0, 3, size)),
            "purpose": pl.Series(["car", "repair", "study", "trade"]).gather(
                rng.integers(0, 4, size)
            ),
        }
    )
    column = pl.col
    is_high_risk = ((column("late") > 1) & (column("debt") > 25)) | (
        (column("debt") > 45) & (column("income") < 40_000)
    )
    is_high_risk |= (column("years") < 4) & (column("housing") == "rent")
    return frame.with_columns(
        outcome=pl.when(is_high_risk).then(pl.lit("bad")).otherwise(pl.lit("good"))
    )


def benchmark_predict(directory: Path) -> None:
    rng, data, model = np.random.default_rng(0), directory / "rows.csv", directory / "model.kb"
    symml.DecisionTree().fit(generate_applicants(rng, 0, 5000).drop("id"), "outcome").save(model)
    with data.open("wb") as file:
        for start in range(0, ROW_COUNT, BLOCK_SIZE):
            generate_applicants(rng, start, BLOCK_SIZE).write_csv(file, include_header=not start)
    read_seconds, _ = measure_process(
        sys.executable, "-c", f"import polars; polars.read_csv({str(data)!r})"
    )
    for title, extra_arguments in {"predict": [], "predict --keep id": ["--keep", "id"]}.items():
        seconds, memory = measure_process(
            *SYMML_COMMAND, "predict", model, data, "-o", directory / "out.csv", *extra_arguments
        )
        report_speedup(f"{title}, 10 million rows", seconds, "polars.read_csv", read_seconds, 0.5)
        report_measurement(
            f"{title}, peak memory", f"{memory:.0f} MB", target="1 GB", is_met=memory < 1000
        )


if __name__ == "__main__":
    method = "Whole commands, start-up included. The classifiers have 500 rules, and the CSV file"
    print_heading("Review", f"{method} has nine columns, of which the model reads five.")
    with TemporaryDirectory() as scratch:
        for name, run_part in {
            "check": benchmark_check_and_diff,
            "predict": benchmark_predict,
        }.items():
            if name in sys.argv[1:] or not sys.argv[1:]:
                run_part(Path(scratch))
