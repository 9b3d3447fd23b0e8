"""Compare the accuracy of readable models with that of the numeric learners."""

from pathlib import Path

import numpy as np

import symml

PENGUINS = Path(__file__).with_name("penguins.csv")
SPECS = ["rules", "tree", "knn", "svm", "neural", "forest", "boosting", "voting(tree, knn, svm)"]

X, y = symml.read_data(PENGUINS, target="species")
for spec in SPECS:
    predicted = symml.cross_predict(symml.from_spec(spec), X, y, cv=5)
    print(f"{np.mean(predicted == np.asarray(y)):6.1%}  {spec}")

print("\nExplanations:")
for learner in symml.KNN(n_neighbors=3), symml.SVM(kernel="linear"), symml.AdaBoost():
    print(learner.fit(X, y).explain(X[200:201])[0])

print("\nA linear equation for a numeric target:")
X, y = symml.read_data(PENGUINS, target="body_mass_g")
equation = symml.LinearRegression(exclude=["island", "year"]).fit(X, y)
print(equation)
print(equation.explain([X.row(0) | {"flipper_length_mm": 300}])[0])
