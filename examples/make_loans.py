"""Make loans.csv and loans_later.csv, the synthetic tables of the tutorial.

No row is a real person. Each column is drawn from a simple distribution, and a loan defaults with a
chance that a few made-up rules set. In the later table, short employment has become safer and
borrowing for a business riskier, so that there is drift to find.
"""

import csv
import random
from pathlib import Path

PURPOSES = ["car", "home repair", "education", "business", "furniture"]


def generate_applicant(rng: random.Random, loan_number: int, has_drift: bool) -> dict[str, object]:
    income = round(rng.lognormvariate(10.6, 0.45), -2)
    debt, late_payments = (
        round(rng.betavariate(2, 5) * 100),
        rng.choices(range(5), [60, 18, 10, 7, 5])[0],
    )
    years, purpose = round(rng.expovariate(1 / 6)), rng.choice(PURPOSES)
    housing = rng.choices(["own", "rent", "family"], [45, 45, 10])[0]
    default_probabilities = [
        0.04,
        0.85 * (late_payments >= 2 and debt > 25),
        0.80 * (debt > 45 and income < 40_000),
        (0.35 if has_drift else 0.80) * (years < 2 and housing == "rent"),
        0.30 * (has_drift and purpose == "business"),
    ]
    return {
        "Loan ID": f"L{loan_number:05d}",
        "Income": "" if rng.random() < 0.04 else int(income),
        "Debt (%)": debt,
        "Late payments": late_payments,
        "Years employed": years,
        "Housing": housing,
        "Purpose": purpose,
        "Outcome": "default" if rng.random() < max(default_probabilities) else "repaid",
    }


def write_loans(path: Path, loan_numbers: range, has_drift: bool) -> None:
    rng = random.Random(loan_numbers.start)
    rows = [generate_applicant(rng, loan_number, has_drift) for loan_number in loan_numbers]
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)


if __name__ == "__main__":
    write_loans(Path("loans.csv"), range(1, 1201), has_drift=False)
    write_loans(Path("loans_later.csv"), range(1201, 2001), has_drift=True)
