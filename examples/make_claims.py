"""Make claims.csv and claims_later.csv, the synthetic insurance claims of the tutorial.

No row is a real claim. Each column is drawn from a simple distribution, and the log odds of fraud
are a made-up sum of smooth effects and rules. Both tables follow the same process.
"""

import csv
import math
import random
from pathlib import Path


def generate_claim(rng: random.Random, claim_number: int) -> dict[str, object]:
    amount = round(rng.lognormvariate(7.6, 0.7))
    policy_days, earlier_claims = rng.randrange(1, 1500), rng.choices(range(4), [65, 20, 10, 5])[0]
    channel = rng.choices(["broker", "phone", "web"], [45, 20, 35])[0]
    has_police_report = rng.random() < 0.6
    report_delay = None if rng.random() < 0.06 else round(rng.expovariate(1 / 6))
    log_odds = -4.6 + 2.2 * min(max(amount - 1500, 0) / 4000, 1) + 2.0 * (policy_days <= 120)
    log_odds += 1.4 * (earlier_claims >= 2) + 1.8 * (channel == "web" and not has_police_report)
    log_odds += 1.3 * (report_delay is None)
    return {
        "Claim ID": f"C{claim_number:05d}",
        "Amount": amount,
        "Policy days": policy_days,
        "Earlier claims": earlier_claims,
        "Report delay": report_delay,
        "Channel": channel,
        "Police report": "yes" if has_police_report else "no",
        "Finding": "fraud" if rng.random() < 1 / (1 + math.exp(-log_odds)) else "valid",
    }


def write_claims(path: Path, claim_numbers: range) -> None:
    rng = random.Random(claim_numbers.start)
    rows = [generate_claim(rng, claim_number) for claim_number in claim_numbers]
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)


if __name__ == "__main__":
    write_claims(Path("claims.csv"), range(1, 3001))
    write_claims(Path("claims_later.csv"), range(3001, 4501))
