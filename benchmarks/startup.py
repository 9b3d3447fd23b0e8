"""Wall time of small commands, including interpreter start-up."""

import compileall
import os
import subprocess
import sys
import tempfile

from harness import ROOT, format_duration, measure_time, print_heading, report_measurement

LEARN_ARGUMENTS = ["learn", "examples/penguins.csv", "--target", "species"]
MAX_FIRST_RUN_RATIO = 4  # of the README's first command to a warm `learn`


def measure_command(
    title: str, args: list[str], target: float, repeats: int = 7, **variables: str
) -> float:
    command, env = [sys.executable, "-m", "symml", *args], os.environ | variables
    options = {"cwd": ROOT, "env": env, "check": True, "capture_output": True}
    seconds = measure_time(lambda: subprocess.run(command, **options), repeats, time_budget=30)[0]
    report_measurement(
        title, format_duration(seconds), "", "", f"{target:.3g} s", seconds <= target
    )
    return seconds


if __name__ == "__main__":
    print_heading(
        "Start-up",
        "`benchmarks/startup.py`. The least wall time of a whole command. A first run compiles its "
        "kernels. The target of the README's command is four times a warm `learn`.",
    )
    compileall.compile_dir(ROOT / "symml", quiet=1)  # as installing does
    loop_seconds = measure_time(lambda: sum(i * i for i in range(20_000_000)), repeats=1)[0]
    report_measurement("The calibration loop: the machine's speed", format_duration(loop_seconds))
    measure_command("`symml --help`", ["--help"], 0.2)
    measure_command(
        "`query` on a small file", ["query", "examples/family.kb", "-q", "parent(X, Y)"], 0.4
    )
    warm_seconds = measure_command("`learn` on penguins", LEARN_ARGUMENTS, 1)
    measure_command("The same, `--with tree`", [*LEARN_ARGUMENTS, "--with", "tree"], 1)
    for title, options, target in [
        ("`learn`", [], 6),
        ("`learn --with tree`", ["--with", "tree"], 6),
        ("The README's first command", ["--cv", "10"], MAX_FIRST_RUN_RATIO * warm_seconds),
    ]:
        with tempfile.TemporaryDirectory() as empty_cache_directory:
            measure_command(
                f"{title}, first run ever",
                [*LEARN_ARGUMENTS, *options],
                target,
                repeats=1,
                NUMBA_CACHE_DIR=empty_cache_directory,
            )
