"""Every feature at three sizes, through Python, the command line and the REPL.

python benchmarks/growth.py [AREA [TEXT]]    an area's jobs, or those with TEXT in their name
python benchmarks/growth.py --python ...     without the command and the REPL
"""

import contextlib
import os
import pkgutil
import pty
import re
import shlex
import subprocess
import sys
import tempfile
import time
from importlib import import_module
from itertools import pairwise

import jobs
from harness import measure_time

from symml.progress import suppress_notes_and_progress

METHOD = """Seconds at a small size, a usual one and ten times that, on generated files that played
no part in tuning. Each job reads its files. Python is warm; a command and the REPL start a process.
A command that another row already times is left out, and so is the REPL where it only repeats the
command. *Growth* is Python's time at the largest size over that at the usual one. *Silence* is the
longest wait for progress or a result, in a terminal, at the largest size. Jobs that compare every
pair (distances, hierarchies, the SVM, overlapping rules), and lists that lengthen with the data,
grow by more than ten times."""


def run_in_terminal(arguments: str, repl_input: str = "") -> tuple[float, float]:
    """Return a command's duration and the longest delay between its outputs, in seconds."""
    master_descriptor, slave_descriptor = pty.openpty()
    output_times, output_tail = [time.perf_counter()], b""
    child = subprocess.Popen(
        [sys.executable, "-m", "symml", *shlex.split(arguments)],
        stdin=subprocess.PIPE,
        stdout=slave_descriptor,
        stderr=slave_descriptor,
        env=os.environ | {"TERM": "xterm"},
    )
    os.close(slave_descriptor)
    with child.stdin, open(master_descriptor, "rb", buffering=0) as terminal:
        child.stdin.write(repl_input.encode())
        child.stdin.close()
        with contextlib.suppress(OSError):  # Linux's way to say that the other end has closed
            while text := terminal.read(1 << 16):
                output_times.append(time.perf_counter())
                output_tail = output_tail[-2000:] + text
    has_failed = child.wait() or re.search(rb"(?<!\w )error: ", output_tail)
    assert not has_failed, (arguments, repl_input, output_tail[-2000:])
    output_times.append(time.perf_counter())
    return output_times[-1] - output_times[0], max(
        later - earlier for earlier, later in pairwise(output_times)
    )


def measure_job(job: jobs.Job, size: int) -> list[tuple[float, float] | None]:
    """Return the duration and the longest output delay for Python, the command and the REPL."""
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        with suppress_notes_and_progress():
            job.write_inputs(size)
            if size == job.sizes[0]:
                job.run_python()
            seconds, _ = measure_time(job.run_python, time_budget=0.3)
            repl_input = job.repl_input() if callable(job.repl_input) else job.repl_input
        return [
            (seconds, 0),
            run_in_terminal(job.command) if job.command else None,
            run_in_terminal("repl", repl_input + "\n") if repl_input else None,
        ]


def report_job(job: jobs.Job) -> None:
    python_runs, *process_runs = zip(*(measure_job(job, size) for size in job.sizes), strict=True)
    times = [
        " / ".join(f"{run[0]:.2f}" for run in runs if run) for runs in (python_runs, *process_runs)
    ]
    max_output_delay = max(
        (f"{runs[-1][1]:4.1f}" for runs in process_runs if runs[-1]), default=""
    ).strip()
    sizes = " / ".join(f"{size:,}" for size in job.sizes)
    cells = [
        job.name,
        sizes,
        *times,
        f"{python_runs[2][0] / python_runs[1][0]:.1f}x",
        max_output_delay,
    ]
    print(f"| {' | '.join(cells)} |", flush=True)


def main(area_name: str = "", name_filter: str = "", *, is_python_only: bool) -> None:
    print(f"\n## Every feature at three sizes\n\n`benchmarks/growth.py`. {METHOD}\n")
    print("| Job | Sizes | Python | Command | REPL | Growth | Silence |\n" + "|---" * 7 + "|")
    for area in pkgutil.iter_modules(jobs.__path__):
        if area_name in ("", area.name):
            area_jobs = import_module(f"jobs.{area.name}").JOBS
            for job in jobs.omit_processes(*area_jobs) if is_python_only else area_jobs:
                if name_filter in job.name:
                    report_job(job)


if __name__ == "__main__":
    filters = [argument for argument in sys.argv[1:] if argument != "--python"]
    main(*filters, is_python_only="--python" in sys.argv)
