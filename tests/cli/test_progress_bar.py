"""The progress bar, control character escaping and Ctrl-C, in a subprocess."""

import contextlib
import os
import re
import subprocess
import sys

import pytest

pty = pytest.importorskip("pty")

SCRIPT_PRELUDE = """
import sys, time
from symml import cli, progress
from symml.cli import diagnostics, output, progress_bar
from symml.cli.streams import print_result, write_stream
progress_bar.DISPLAY_DELAY, progress_bar.REFRESH_INTERVAL = 0.02, 0.005
bar = progress_bar.progress_display
cli._prepare_streams()

def wait_until_visible():
    while not bar.is_visible:
        time.sleep(0.005)
"""
CONTROL_SEQUENCE = r"\x1b\[[0-9;?]*[a-zA-Z]"


def run_in_terminal(code):
    """Run `code` in a pseudo-terminal. Return its raw output and the final screen rows."""
    master, slave = pty.openpty()
    streams = {"stdin": subprocess.DEVNULL, "stdout": slave, "stderr": slave}
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    with subprocess.Popen(
        [sys.executable, "-c", SCRIPT_PRELUDE + code], env=environment, **streams
    ):
        os.close(slave)
        raw_output = b""
        with contextlib.suppress(OSError), open(master, "rb", buffering=0) as terminal:
            while chunk := terminal.read(4096):
                raw_output += chunk
    return raw_output.decode(), render_screen(raw_output.decode())


def render_screen(text):
    rows = [""]
    row = column = 0
    for token in re.findall(f"{CONTROL_SEQUENCE}|.", text, re.DOTALL):
        if token == "\r":
            column = 0
        elif token == "\n":
            row += 1
            if row == len(rows):
                rows.append("")
        elif token == "\x1b[1A":
            row -= 1
        elif token == "\x1b[2K":
            rows[row] = ""
        elif len(token) == 1:
            rows[row] = rows[row][:column].ljust(column) + token + rows[row][column + 1 :]
            column += 1
    return "\n".join(rows).rstrip().splitlines()


def test_progress_bar_appears_without_output_and_is_erased_by_output():
    raw_output, rows = run_in_terminal("""
with diagnostics.report_diagnostics():
    wait_until_visible()
    print_result("result")
    for _ in progress.track_progress(range(2), "counting [red]"):
        progress.log_note("a note")
        with bar.suspend():
            pass
        wait_until_visible()
    output.write_output(b"bytes\\n")
    wait_until_visible()
assert sys.stdout is sys.__stdout__ and sys.stderr is sys.__stderr__
""")
    text = re.sub(CONTROL_SEQUENCE, "", raw_output)
    assert re.search(r"0:00:\d\d working", text) and re.search(r"counting \[red\] .+ 50%", text)
    assert rows == ["result", "note: a note", "bytes"]


def test_progress_bar_is_not_drawn_over_prompt_or_unfinished_line():
    _, rows = run_in_terminal("""
with diagnostics.report_diagnostics():
    wait_until_visible()
    with bar.track_job(is_running=False):
        print("prompt> ", end="", flush=True)
        time.sleep(0.1)
        print("typed")
    write_stream(sys.stdout, "half")
    time.sleep(0.1)
    print_result(" a line")
""")
    assert rows == ["prompt> typed", "half a line"]


def test_ctrl_c_during_the_first_imports_is_quiet():
    code = """
import sys

class Interrupting:
    def find_spec(self, name, path, target=None):
        if name not in ("symml", "symml.cli", "gc"):
            raise KeyboardInterrupt

sys.meta_path.insert(0, Interrupting())
from symml.cli import main
main()
"""
    process = subprocess.run([sys.executable, "-c", code], capture_output=True, check=False)
    assert (process.returncode, process.stderr) == (130, b"")


def test_terminal_shows_escape_sequences_as_text():
    raw_output, rows = run_in_terminal("""
progress_bar.DISPLAY_DELAY = 100
with diagnostics.report_diagnostics():
    progress.log_note("header a\\x1b[2Jb")
    print_result("value \\x9b31m")
cli.run(["sample", "model.kb", "extra\\x1b[2J"])
""")
    assert "\x1b" not in raw_output and "\x9b" not in raw_output
    assert rows[:2] == ["note: header a\\x1b[2Jb", "value \\x9b31m"]
