"""Format a hand-written classifier, and write its query for two warehouses."""

import symml

source = symml.format_source("""
classifier risk { attribute late_payments: number.
if late_payments>=2 then high. % the credit policy's limit
otherwise low. }
""")
print(source)

model = symml.Classifier.parse(source)
for dialect in ("spark", "tsql"):
    print(f"-- {dialect}\n{symml.export(model, 'sql', table='bank.loans', dialect=dialect)}")
