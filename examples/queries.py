"""Rules over a supply chain: query them, ask why and why not, and change the facts."""

from symml import KnowledgeBase

kb = KnowledgeBase.parse("""\
needs(Whole, Part) :- uses(Whole, Part).
needs(Whole, Part) :- needs(Whole, Between), uses(Between, Part).
scarce(Part) :- stock(Part, Count), Count < 10, not ordered(Part).
at_risk(Product) :- product(Product), needs(Product, Part), scarce(Part).
parts(Product, N) :- product(Product), N = count { Part : needs(Product, Part) }.

product(bicycle). product(cart).
stock(spoke, 4). stock(tyre, 60). stock(plank, 2).
ordered(plank).

explain uses(A, B) as "a {A} is made with a {B}".
explain needs(A, B) as "a {A} needs a {B}".
explain scarce(P) as "the {P} is scarce".
explain at_risk(P) as "the {P} is at risk".
""")
kb.add_facts(
    "uses", [("bicycle", "wheel"), ("wheel", "spoke"), ("wheel", "tyre"), ("cart", "plank")]
)

print(kb.query("parts(Product, N)").rows())
print(kb.why("at_risk(bicycle)"))
print(*kb.why("at_risk(bicycle)").sentences(), sep="\n")
print(kb.why_not("at_risk(cart)"))

parts_query = kb.prepare("needs(Whole, Part)", "Whole")
print(parts_query("wheel").rows())
print(parts_query.batch(["wheel", "cart"]).to_frame())

kb.add("ordered(spoke).")
kb.retract("ordered(plank).")
print(kb.query("at_risk(Product)"))
print(kb.trace("needs(Whole, Part)"))
