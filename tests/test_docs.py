"""Every example runs, and so does every snippet of the manual, page by page."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
LINKED_PAGES = [*PAGES, ROOT / "CHANGELOG.md", ROOT / "CONTRIBUTING.md"]


def run_beside_examples(directory, *args):
    shutil.copytree(ROOT / "examples", directory / "examples")
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    result = subprocess.run(
        [sys.executable, *args],
        cwd=directory,
        env=os.environ | {"PATH": path, "PYTHONPATH": str(ROOT)},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
    )
    assert result.returncode == 0, result.stdout[-1500:] + result.stderr[-3000:]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page_snippets_run_and_print_what_is_shown(page, tmp_path):
    if not shutil.which("bash"):
        pytest.skip("needs bash")
    run_beside_examples(tmp_path, "-P", ROOT / "tests" / "run_page.py", page)


@pytest.mark.parametrize("name", sorted(path.name for path in (ROOT / "examples").glob("*.py")))
def test_example_runs(name, tmp_path):
    run_beside_examples(tmp_path, f"examples/{name}")


def read_text_outside_code_blocks(page):
    return re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.S)


def list_anchors(page):
    headings = re.findall(r"(?m)^#+ (.+)", read_text_outside_code_blocks(page))
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", LINKED_PAGES, ids=lambda page: page.name)
def test_page_links_resolve(page):
    prose = re.sub(r"`[^`]*`", "", read_text_outside_code_blocks(page))
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in list_anchors(target), f"{path}#{anchor}"
