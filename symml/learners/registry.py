"""The estimator class for each name in a SPEC. A class is imported only when it is used."""

from typing import NamedTuple

import symml
lazy from symml.learners.base.estimator import Estimator


class EstimatorRegistration(NamedTuple):
    """The classes that a name in a SPEC refers to, by their public names in `symml`."""

    class_name: str
    regressor_name: str | None = None  # replaces `class_name` for a numeric target
    has_expression_arguments: bool = False  # the SPEC's arguments are passed as one list of strings

    def load_class(self, regression: bool = False) -> type[Estimator]:
        """Import and return the regressor if `regression` and there is one, else the main class."""
        if regression and self.regressor_name:
            return getattr(symml, self.regressor_name)
        return getattr(symml, self.class_name)


SPECS = {
    "tree": EstimatorRegistration("DecisionTree", regressor_name="DecisionTreeRegressor"),
    "tree_rules": EstimatorRegistration("TreeRules"),
    "rules": EstimatorRegistration("RuleList"),
    "scorecard": EstimatorRegistration("Scorecard", regressor_name="ScorecardRegressor"),
    "relational": EstimatorRegistration("RelationalRules"),
    "naive_bayes": EstimatorRegistration("NaiveBayes"),
    "network": EstimatorRegistration("BayesianNetwork"),
    "hmm": EstimatorRegistration("HMM"),
    "hmm_classifier": EstimatorRegistration("HMMClassifier"),
    "knn": EstimatorRegistration("KNN", regressor_name="KNNRegressor"),
    "svm": EstimatorRegistration("SVM"),
    "neural": EstimatorRegistration("NeuralNetwork", regressor_name="NeuralNetworkRegressor"),
    "linear": EstimatorRegistration("LinearRegression"),
    "logistic": EstimatorRegistration("LogisticRegression"),
    "forest": EstimatorRegistration("RandomForest", regressor_name="RandomForestRegressor"),
    "bagging": EstimatorRegistration("Bagging", regressor_name="BaggingRegressor"),
    "boosting": EstimatorRegistration("AdaBoost"),
    "stacking": EstimatorRegistration("Stacking", regressor_name="StackingRegressor"),
    "voting": EstimatorRegistration("Voting", regressor_name="VotingRegressor"),
    "genetic": EstimatorRegistration("GeneticRules"),
    "kmeans": EstimatorRegistration("KMeans"),
    "medoids": EstimatorRegistration("KMedoids"),
    "agglomerative": EstimatorRegistration("Agglomerative"),
    "divisive": EstimatorRegistration("Divisive"),
    "fuzzy": EstimatorRegistration("FuzzyCMeans"),
    "conceptual": EstimatorRegistration("ConceptualClustering"),
    "pipeline": EstimatorRegistration("Pipeline"),
    "tune": EstimatorRegistration("Tune"),
    "impute": EstimatorRegistration("Impute"),
    "scale": EstimatorRegistration("Scale"),
    "bin": EstimatorRegistration("Bin"),
    "outliers": EstimatorRegistration("Outliers"),
    "onehot": EstimatorRegistration("OneHot"),
    "ordinal": EstimatorRegistration("Ordinal"),
    "words": EstimatorRegistration("Words"),
    "derive": EstimatorRegistration("Derive", has_expression_arguments=True),
    "drop": EstimatorRegistration("Drop"),
    "keep": EstimatorRegistration("Keep"),
    "select": EstimatorRegistration("Select"),
    "evolve": EstimatorRegistration("Evolve"),
    "drop_rows": EstimatorRegistration("DropRows", has_expression_arguments=True),
    "join": EstimatorRegistration("Join"),
    "patterns": EstimatorRegistration("Patterns"),
}


def find_spec_name(estimator_class: type) -> str:
    """Return the name of `estimator_class` in a SPEC or, if it is not registered, in Python."""
    class_name = estimator_class.__name__
    for spec_name, registration in SPECS.items():
        if class_name in (registration.class_name, registration.regressor_name):
            return spec_name
    return class_name
