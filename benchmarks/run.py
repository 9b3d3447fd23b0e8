"""Run every benchmark, or those named, and rewrite docs/measurements.md and its summary."""

import os
import platform
import re
import subprocess
import sys
import time
import tomllib
from pathlib import Path
from typing import NamedTuple

from harness import ROOT
from summary import format_summary

TOPICS_BY_AREA = {
    "Scorecards": ["scorecards"],
    "Rule lists and trees": ["rules"],
    "Databases with time": ["databases", "databases_scale"],
    "Relational rules, programs": ["relational", "synthesis"],
    "Rule engines": ["engines", "language"],
    "Textbook Prolog": ["prolog"],
    "Probability": ["probability", "probabilistic_logic"],
    "Clusters, itemsets": ["clustering", "mining"],
    "Numeric learners": ["numeric", "numeric_accuracy"],
    "Genetic search": ["genetic"],
    "Experiments": ["experiments"],
    "The second core": ["threads"],
    "Start-up, review, editor": ["startup", "review", "editor"],
    "Growth": ["growth"],
}
TOPICS = [topic for topics in TOPICS_BY_AREA.values() for topic in topics]
THREAD_VARIABLES = ["OMP_NUM_THREADS", "NUMBA_NUM_THREADS", "POLARS_MAX_THREADS"]


class Section(NamedTuple):
    """A topic's part of docs/measurements.md."""

    machine: str
    report: str


def run_benchmark(topic: str) -> str:
    """Run one benchmark and return its report.

    Each benchmark sets its own thread counts, and `OPENBLAS_*` variables slow numpy down, so both
    are removed from the environment.
    """
    env = {
        variable: value
        for variable, value in os.environ.items()
        if variable not in THREAD_VARIABLES and "OPENBLAS" not in variable
    }
    is_script = (ROOT / "benchmarks" / f"{topic}.py").exists()
    name, *parts = [topic] if is_script else topic.split("_")  # a suffix is the script's option
    command = [sys.executable, ROOT / "benchmarks" / f"{name}.py", *(f"--{part}" for part in parts)]
    return subprocess.check_output(command, env=env, encoding="utf-8").strip()


def describe_machine() -> str:
    """Return the versions, the processor and the memory. Like the benchmarks, it needs Linux."""
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    cpu_info = Path("/proc/cpuinfo").read_text()
    processor = [*re.findall(r"model name\s*: (.+)", cpu_info), platform.machine()][0]
    gigabytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return (
        f"symml {version}, Python {platform.python_version()}, {platform.system()}, "
        f"{os.process_cpu_count()} cores of {processor}{' (AVX-512)' * ('avx512f' in cpu_info)}, "
        f"{gigabytes:.0f} GB"
    )


def format_machines(sections: dict[str, Section]) -> str:
    """Return what the topics ran on. Topics are listed only if that differs between them."""
    topics_by_machine: dict[str, list[str]] = {}
    for topic, section in sections.items():
        topics_by_machine.setdefault(section.machine, []).append(f"`{topic}`")
    if len(topics_by_machine) == 1:
        return f"Measured with {next(iter(topics_by_machine))}."
    return "\n".join(
        f"- Measured with {machine}: {', '.join(topics)}."
        for machine, topics in topics_by_machine.items()
    )


def update_pages(directory: Path, new_sections: dict[str, Section]) -> None:
    """Replace `new_sections` in measurements.md, and regenerate the blocks of benchmarks.md."""
    tables_path, summary_path = directory / "measurements.md", directory / "benchmarks.md"
    head, *parts = re.split(r"<!-- (\w+): (.+) -->", tables_path.read_text(encoding="utf-8"))
    sections = {
        topic: Section(machine, report.strip())
        for topic, machine, report in zip(parts[::3], parts[1::3], parts[2::3], strict=True)
    } | new_sections
    sections = {topic: sections[topic] for topic in TOPICS if topic in sections}
    body = (f"<!-- {topic}: {machine} -->\n{text}\n" for topic, (machine, text) in sections.items())
    tables_path.write_text(head + "\n".join(body), encoding="utf-8")

    reports_by_area = {
        area: "\n".join(sections[topic].report for topic in topics if topic in sections)
        for area, topics in TOPICS_BY_AREA.items()
    }
    blocks = {"summary": format_summary(reports_by_area), "machine": format_machines(sections)}
    page = re.sub(
        r"(?s)<!-- (\w+) -->.*?<!-- end -->",
        lambda match: f"<!-- {match[1]} -->\n{blocks[match[1]]}\n\n<!-- end -->",
        summary_path.read_text(encoding="utf-8"),
    )
    summary_path.write_text(page, encoding="utf-8")


def run_topics(topics: list[str], directory: Path) -> list[str]:
    """Update the pages after each topic. Return the failed topics, which keep their old tables."""
    failed_topics = []
    for topic in topics:
        start = time.perf_counter()
        try:
            report = run_benchmark(topic)
        except subprocess.CalledProcessError as error:
            failed_topics.append(topic)
            report, outcome = error.output, "FAILED after"
        else:
            update_pages(directory, {topic: Section(describe_machine(), report)})
            outcome = "took"
        print(f"{report}\n\n{topic} {outcome} {time.perf_counter() - start:.0f} s\n", flush=True)
    return failed_topics


if __name__ == "__main__":
    if unknown_topics := set(sys.argv[1:]) - set(TOPICS):
        sys.exit(f"unknown topics: {', '.join(unknown_topics)}; choose from {', '.join(TOPICS)}")
    if failed_topics := run_topics(sys.argv[1:] or TOPICS, ROOT / "docs"):
        sys.exit(f"failed topics: {', '.join(failed_topics)}")
