"""Learn rules from the synthetic loans, check them on later data, and reject the weak ones.

The review goes through a workbook, which this script fills in with the package openpyxl.
"""

import io
from pathlib import Path

import openpyxl

import symml

EXAMPLES_DIRECTORY = Path(__file__).parent
later_data_path = EXAMPLES_DIRECTORY / "loans_later.csv"

model = symml.RuleList().fit(*symml.read_data(EXAMPLES_DIRECTORY / "loans.csv")).model_
findings = symml.check(model, later_data_path)
print(*findings, sep="\n")

weak_rule_names = {finding.rule for finding in findings if finding.kind == "weak"}

# A reviewer would do this in a spreadsheet program.
workbook = openpyxl.load_workbook(io.BytesIO(symml.export(model, "xlsx")))
for name_cell, *_, verdict_cell, comment_cell in workbook["Rules"].iter_rows(min_row=2):
    if name_cell.value in weak_rule_names:
        verdict_cell.value, comment_cell.value = "reject", "It no longer holds."
workbook.save(reviewed_content := io.BytesIO())
edited_model = symml.apply(model, reviewed_content.getvalue())

print(symml.diff(model, edited_model, later_data_path))
print(*symml.verify(edited_model, "python"))
print(symml.export(edited_model, "markdown", data=later_data_path, source="held_out"))
