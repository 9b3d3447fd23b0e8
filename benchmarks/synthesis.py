"""Program synthesis with no bias file, against Popper's recorded results with one."""

import csv
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import (
    DATA_DIRECTORY,
    ROOT,
    format_duration,
    print_heading,
    report_measurement,
    report_speedup,
)
from relational import measure_calibration, measure_python_process

import symml

sys.path.append(str(ROOT))
from tests.learners.relational.programs import HELD_OUT_TASKS, Task, generate_atoms

TASK_DIRECTORY = DATA_DIRECTORY / "synthesis"
MIN_ACCURACY = 0.995
SCORING_GOAL = (
    "forall(pos(X), (X -> writeln(1) ; writeln(0))), forall(neg(X), (X -> writeln(0) ; writeln(1)))"
)


def score_in_prolog(model_path: Path, task: Path) -> float:
    """Return the accuracy of the exported program in SWI-Prolog, with tabling turned off."""
    rules_path = model_path.with_suffix(".pl")
    rules_path.write_text(symml.export(symml.load(model_path), "prolog").replace(":- table", "%"))
    files = [rules_path, task / "bk.pl", task / "test.pl"]
    command = ["swipl", "-q", "-g", SCORING_GOAL, "-t", "halt", *files]
    outcomes = subprocess.run(command, capture_output=True, text=True, timeout=60).stdout.split()
    return outcomes.count("1") / len(symml.read_data(task / "bk.pl", task / "test.pl")[0])


def measure_task(task: Path, model_path: Path) -> tuple[float, float, float]:
    """Return the CPU seconds and the peak memory of `symml learn`, and the test accuracy."""
    files = task / "bk.pl", task / "train.pl"
    seconds, memory = measure_python_process("-m", "symml", "learn", *files, "-o", model_path)
    return seconds, memory, score_in_prolog(model_path, task)


def write_task(task: Task, directory: Path) -> None:
    """Write 40 training and 400 test examples, as the reference tasks have."""
    (directory / "bk.pl").write_text(task.background)
    for seed, (name, count) in enumerate([("train.pl", 20), ("test.pl", 200)]):
        atoms_by_label = zip(("pos", "neg"), generate_atoms(task, seed, count), strict=True)
        lines = [f"{label}({atom}).\n" for label, atoms in atoms_by_label for atom in atoms]
        (directory / name).write_text("".join(lines))


def report_held_out_tasks() -> None:
    with tempfile.TemporaryDirectory() as directory:
        for name, task in HELD_OUT_TASKS.items():
            write_task(task, Path(directory))
            seconds, _, accuracy = measure_task(Path(directory), Path(directory, "model.kb"))
            report_measurement(f"held out: {name}", f"{accuracy:.4f}, {format_duration(seconds)}")


def main() -> None:
    with open(TASK_DIRECTORY / "baselines.csv") as file:
        baselines = list(csv.DictReader(file))
    scale = measure_calibration() / float(baselines[0]["calibration_s"])
    print_heading(
        "Program synthesis",
        "Test accuracy in SWI-Prolog without tabling, and CPU time of `symml learn`, start-up"
        f" included. Popper had a hand-written bias, and its times are scaled by {scale:.2f}.",
    )
    results = []
    with tempfile.TemporaryDirectory() as directory:
        measure_task(TASK_DIRECTORY / baselines[0]["task"], Path(directory, "warm.kb"))
        for row in baselines:
            results.append(measure_task(TASK_DIRECTORY / row["task"], Path(directory, "model.kb")))
            seconds, _, accuracy = results[-1]
            popper_time = format_duration(scale * float(row["cpu_s"]))
            report_measurement(
                row["task"],
                f"{accuracy:.4f}, {format_duration(seconds)}",
                f"Popper {float(row['test_accuracy']):.4f}, {popper_time}",
                target=f"{MIN_ACCURACY}",
                is_met=accuracy >= MIN_ACCURACY,
            )
    times, memories, _ = zip(*results, strict=True)
    popper_seconds = scale * sum(float(row["cpu_s"]) for row in baselines)
    report_speedup("CPU time in all", sum(times), "Popper", popper_seconds, 2)
    memory = max(memories)
    report_measurement("peak memory", f"{memory:.0f} MB", target="2 GB", is_met=memory < 2048)
    report_held_out_tasks()


if __name__ == "__main__":
    main()
