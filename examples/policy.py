"""Test a policy, call a Python function from its rules, and interview a new claimant."""

from pathlib import Path

import symml

kb = symml.KnowledgeBase.read(Path(__file__).with_name("housing_benefit.kb"))
print(kb.run_tests())

# A rule can call any function that the program registers.
kb.register("in_pounds", lambda amount: f"{amount:,.2f} pounds", 2)
kb.add("letter(Claimant, Text) :- award(Claimant, Amount), in_pounds(Amount, Text).")
print(kb.query("letter(Claimant, Text)"))

# The form has more than the rules need. Only facts that could change the award are asked for.
form = {
    "claim": [("2027-01-05",)],
    "born": [("1990-03-14",)],
    "postcode": [("ZT1 1AA",)],
    "savings": [(25_000,)],
    "rent": [(150,)],
}
consultation = symml.Consultation(kb, "award(di, Amount)")
while question := consultation.question:
    reply = form.get(question.atom.name, False)
    print(f"{question.text}? {reply}")
    consultation.answer_question(reply)
print("\n".join(consultation.knowledge_base.why_not("qualifies(di)").sentences()))
