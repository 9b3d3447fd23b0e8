"""Timing helpers, and the Markdown table of measurements that every benchmark prints."""

import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parent.parent
DATA_DIRECTORY = Path(os.environ.get("SYMML_DATA", ROOT.parent / "shared" / "data"))
MISSED_STATUS = "**no**"


def measure_time(
    function: Callable[[], Any], repeats: int = 3, time_budget: float = 2.0
) -> tuple[float, Any]:
    """Return the minimum wall time of up to `repeats` calls, and the result of the last one.

    No call starts after `time_budget` seconds. The caller must warm up compiled code first.
    """
    durations: list[float] = []
    while len(durations) < repeats and sum(durations) < time_budget:
        start = time.perf_counter()
        result = function()
        durations.append(time.perf_counter() - start)
    return min(durations), result


def print_heading(title: str, method: str) -> None:
    """Start a section of the report."""
    print(f"\n## {title}\n\n{method}\n")
    print("| Job | symml | Peer | Result | Target | Met |\n|---|---|---|---|---|---|", flush=True)


def report_speedup(
    title: str,
    symml_seconds: float,
    peer_name: str,
    peer_seconds: float,
    target: float | None = None,
) -> float:
    """Report two times in seconds, and how many times faster symml is."""
    speedup = peer_seconds / symml_seconds
    target_text, is_met = (f"{target:g}x", speedup >= target) if target else ("", None)
    report_measurement(
        title,
        format_duration(symml_seconds),
        f"{peer_name} {format_duration(peer_seconds)}",
        f"{speedup:.2f}x",
        target_text,
        is_met,
    )
    return speedup


def report_measurement(
    title: str,
    symml_value: str,
    peer_value: str = "",
    result: str = "",
    target: str = "",
    is_met: bool | None = None,
) -> None:
    """Report any other measurement."""
    status = "" if is_met is None else "yes" if is_met else MISSED_STATUS
    print(
        f"| {title} | {symml_value} | {peer_value} | {result} | {target} | {status} |", flush=True
    )


def format_duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{seconds * scale:.3g} {unit}"
