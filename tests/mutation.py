"""Seeded random edits of valid input, for the tests that fuzz a reader."""

CELLS = [
    "", " ", "NA", '"NA"', "Total", "1e999", "9" * 400, "007", "1,5", "1.234", "5%", "5 g", "é",
    "2024-02-30", "01/02/24", "0001-01-01T00:00:00+14:00", "true", "\0", "\ufeff", "a\nb", "²",
]  # fmt: skip
SYNTAX = [*"{}[]()'\",.:%\\?@\n\r\t ;9-", "\\ud800", "@data\n"]


def mutate_text(rng, text):
    for _ in range(rng.randint(1, 3)):
        index = rng.randrange(len(text) + 1)
        insertion = rng.choice([*SYNTAX, *CELLS, text[:index]])
        text = text[:index] + insertion + text[index + rng.randint(0, 3) :]
    return text


def mutate_bytes(rng, content):
    index = rng.randrange(len(content))
    return content[:index] + rng.randbytes(1) + content[index + 1 :]


def mutate_cells(rng, rows):
    rows = [list(row) for row in rows]
    for row in rng.choices(rows, k=rng.randint(1, 2)):
        row[rng.randrange(len(row))] = rng.choice(CELLS)
    return rows
