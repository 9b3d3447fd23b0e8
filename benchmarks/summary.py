"""The summary in docs/benchmarks.md, computed from the tables in docs/measurements.md."""

import re
from collections import defaultdict
from statistics import median
from typing import NamedTuple

from harness import MISSED_STATUS

QUALITY_TITLE_PATTERN = re.compile(r"mean (test )?(accuracy|AUC|R²)$", re.IGNORECASE)
CONTINUATION_TITLE_PATTERN = re.compile(r"(the same|with|its)\b", re.IGNORECASE)
TIMED_PEER_PATTERN = re.compile(r"(.+) [\d.e+]+ [mµ]?s")
# Reports qualify these names with an algorithm or a mode.
QUALIFIED_PEER_PATTERN = re.compile("SWI-Prolog|ProbLog|pyfim|scikit-learn")


class Measurement(NamedTuple):
    """A row that `harness.report_measurement` printed."""

    title: str
    symml_value: str
    peer_value: str
    result: str
    target: str
    status: str


def parse_measurements(report: str) -> list[Measurement]:
    """Return the rows of `report`. A title such as "with loading" gains the one it continues."""
    measurements, base_title = [], ""
    for line in report.splitlines():
        title, *cells = [cell.strip() for cell in line.split("|")[1:-1]] or [""]
        if len(cells) != len(Measurement._fields) - 1 or title in ("Job", "---"):
            continue
        if CONTINUATION_TITLE_PATTERN.match(title):
            title = f"{base_title}: {title[0].lower()}{title[1:]}"
        else:
            base_title = title
        measurements.append(Measurement(title, *cells))
    return measurements


def format_speedups(measurements: list[Measurement]) -> str:
    """Return the median and the range of the speedups over each peer."""
    speedups_by_peer = defaultdict(list)
    for row in measurements:
        timed_peer = TIMED_PEER_PATTERN.fullmatch(row.peer_value)
        if timed_peer and re.fullmatch(r"[\d.]+x", row.result):
            qualified_peer = QUALIFIED_PEER_PATTERN.search(row.peer_value)
            peer = qualified_peer[0] if qualified_peer else timed_peer[1]
            speedups_by_peer[peer].append(float(row.result[:-1]))
    return "; ".join(
        f"**{format_ratio(median(speedups))}x** {peer}"
        + f" ({format_ratio(min(speedups))} to {format_ratio(max(speedups))})" * (len(speedups) > 1)
        for peer, speedups in speedups_by_peer.items()
    )


def format_ratio(ratio: float) -> str:
    return f"{ratio:,.{0 if ratio >= 10 else 1 if ratio >= 1 else 2}f}"


def format_table(headers: list[str], rows: list[list[str]]) -> str:
    header, *lines = (f"| {' | '.join(cells)} |" for cells in [headers, *rows])
    return "\n".join([header, "|---" * len(headers) + "|", *lines])


def format_summary(reports_by_area: dict[str, str]) -> str:
    """Return a table with a row for each area that has measurements, and one of missed targets."""
    area_rows, missed_rows = [], []
    for area, report in reports_by_area.items():
        if not (measurements := parse_measurements(report)):
            continue
        first_heading = re.findall(r"^## (.+)", report, re.MULTILINE)[0]
        anchor = re.sub(r"[^\w -]", "", first_heading).lower().replace(" ", "-")
        quality = "; ".join(
            f"{row.title} {row.symml_value} ({row.peer_value})"
            for row in measurements
            if QUALITY_TITLE_PATTERN.search(row.title)
        )
        misses = [[area, *row[:-1]] for row in measurements if row.status == MISSED_STATUS]
        target_count = sum(bool(row.status) for row in measurements)
        met_text = f"{target_count - len(misses)} of {target_count}" if target_count else "none set"
        link = f"[{area}](measurements.md#{anchor})"
        area_rows.append([link, format_speedups(measurements), quality, met_text])
        missed_rows += misses
    areas = format_table(["Area", "Speed against peers", "Accuracy", "Targets met"], area_rows)
    misses = format_table(["Area", "Job", "symml", "Peer", "Result", "Target"], missed_rows)
    return f"{areas}\n\n## Missed targets\n\n{misses if missed_rows else 'None.'}"
