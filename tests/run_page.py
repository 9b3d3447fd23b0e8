"""Run the snippets of one Markdown page in order: `python run_page.py PAGE`.

`python` blocks share one namespace. In a `console` block, each `$` line is a command. It must exit
with status 0 unless it says `# exits N`, and the lines shown below it must occur in its output, in
order. A `text` block after an `sh` block shows the output of that block's last command.
"""

import io
import re
import shlex
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

from symml.cli import run

CODE_BLOCK = re.compile(r"^```([^\n]*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
SHELL_OPERATORS = "|&;<>"


def run_command(command):
    """Return the exit status and the output. symml runs in this process unless it needs a shell."""
    lexer = shlex.shlex(command, posix=True, punctuation_chars=SHELL_OPERATORS)
    lexer.whitespace_split = True
    words = list(lexer)
    needs_shell = any(word and set(word) <= set(SHELL_OPERATORS) for word in words)
    if words[0] != "symml" or needs_shell:
        arguments = ["bash", "-o", "pipefail", "-c", command]
        result = subprocess.run(arguments, capture_output=True, encoding="utf-8")
        return result.returncode, result.stdout + result.stderr
    output = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True)
    with redirect_stdout(output), redirect_stderr(output):
        status = run(words[1:])
    return status, output.buffer.getvalue().decode()


def check_command(command, expected_output):
    status, output = run_command(command)
    assert status == 0 or f"exits {status}" in command, f"status {status} from {command}\n{output}"
    remaining_lines = map(str.rstrip, output.splitlines())
    for line in filter(None, expected_output.splitlines()):
        assert line == "..." or line in remaining_lines, f"{command}\nlacks {line!r}:\n{output}"


def run_page(path):
    namespace = {"__name__": "__main__"}
    previous_language = previous_text = ""
    for language, text in CODE_BLOCK.findall(Path(path).read_text(encoding="utf-8")):
        if language == "python":
            exec(compile(text, path, "exec"), namespace)
        elif language == "console":
            for entry in re.split(r"(?m)^\$ ", text.replace("\\\n", " "))[1:]:
                command, _, expected_output = entry.partition("\n")
                check_command(command, expected_output)
        elif language == "text" and previous_language == "sh" and ".venv/bin/" in previous_text:
            check_command(previous_text.rpartition(".venv/bin/")[2].strip(), text)
        previous_language, previous_text = language, text


if __name__ == "__main__":
    run_page(sys.argv[1])
