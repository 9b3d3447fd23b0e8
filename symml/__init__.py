"""Symbolic and relational learning, where a model is a text knowledge base.

Each public name is imported on first use, so importing symml costs nothing. One line makes a name
public: `import name as name` is the form that type checkers take for an export.
"""

lazy from symml.data.readers import read_table as read_table
lazy from symml.data.relational.database_examples import DatabaseExamples as DatabaseExamples
lazy from symml.data.relational.examples import Examples as Examples
lazy from symml.data.sequences.reader import read_sequences as read_sequences
lazy from symml.data.table import Table as Table
lazy from symml.data.transactions.reader import read_baskets as read_baskets
lazy from symml.engine.consultation.dialogue import Consultation as Consultation
lazy from symml.engine.knowledge_base import KnowledgeBase as KnowledgeBase
lazy from symml.engine.limits import Limits as Limits
lazy from symml.errors import SymmlError as SymmlError
lazy from symml.experiments.comparison import compare as compare
lazy from symml.experiments.cross_validation import cross_predict as cross_predict
lazy from symml.experiments.cross_validation import cross_validate as cross_validate
lazy from symml.experiments.curves import learning_curve as learning_curve
lazy from symml.experiments.curves import noise_curve as noise_curve
lazy from symml.experiments.dask_backend import on_cluster as on_cluster
lazy from symml.experiments.data_profile import describe as describe
lazy from symml.experiments.database_profile import describe_database as describe_database
lazy from symml.experiments.distillation import distil as distil
lazy from symml.experiments.prequential import prequential as prequential
lazy from symml.experiments.scoring import score_model as score_model
lazy from symml.experiments.synthetic_data import sample as sample
lazy from symml.experiments.tradeoff import trade_off as trade_off
lazy from symml.learners.associations.apriori import Apriori as Apriori
lazy from symml.learners.bayes.naive_bayes import NaiveBayes as NaiveBayes
lazy from symml.learners.bayes.network import BayesianNetwork as BayesianNetwork
lazy from symml.learners.clustering.agglomerative import Agglomerative as Agglomerative
lazy from symml.learners.clustering.conceptual import ConceptualClustering as ConceptualClustering
lazy from symml.learners.clustering.divisive import Divisive as Divisive
lazy from symml.learners.clustering.fuzzy import FuzzyCMeans as FuzzyCMeans
lazy from symml.learners.clustering.kmeans import KMeans as KMeans
lazy from symml.learners.clustering.kmedoids import KMedoids as KMedoids
lazy from symml.learners.ensembles.bagging import Bagging as Bagging
lazy from symml.learners.ensembles.bagging import BaggingRegressor as BaggingRegressor
lazy from symml.learners.ensembles.boosting import AdaBoost as AdaBoost
lazy from symml.learners.ensembles.forest import RandomForest as RandomForest
lazy from symml.learners.ensembles.forest import RandomForestRegressor as RandomForestRegressor
lazy from symml.learners.ensembles.stacking import Stacking as Stacking
lazy from symml.learners.ensembles.stacking import StackingRegressor as StackingRegressor
lazy from symml.learners.ensembles.voting import Voting as Voting
lazy from symml.learners.ensembles.voting import VotingRegressor as VotingRegressor
lazy from symml.learners.genetic.chromosomes import Bits as Bits
lazy from symml.learners.genetic.chromosomes import Permutations as Permutations
lazy from symml.learners.genetic.chromosomes import Reals as Reals
lazy from symml.learners.genetic.chromosomes import Symbols as Symbols
lazy from symml.learners.genetic.optimiser import evolve as evolve
lazy from symml.learners.genetic.rules import GeneticRules as GeneticRules
lazy from symml.learners.hmm.classifier import HMMClassifier as HMMClassifier
lazy from symml.learners.hmm.learner import HMM as HMM
lazy from symml.learners.hyperparameter_search import Tune as Tune
lazy from symml.learners.linear import LinearRegression as LinearRegression
lazy from symml.learners.logistic import LogisticRegression as LogisticRegression
lazy from symml.learners.neighbours.learner import KNN as KNN
lazy from symml.learners.neighbours.learner import KNNRegressor as KNNRegressor
lazy from symml.learners.neural.learner import NeuralNetwork as NeuralNetwork
lazy from symml.learners.neural.learner import NeuralNetworkRegressor as NeuralNetworkRegressor
lazy from symml.learners.pipeline import Pipeline as Pipeline
lazy from symml.learners.relational.learner import RelationalRules as RelationalRules
lazy from symml.learners.rulelist.learner import RuleList as RuleList
lazy from symml.learners.scorecard.learner import Scorecard as Scorecard
lazy from symml.learners.scorecard.learner import ScorecardRegressor as ScorecardRegressor
lazy from symml.learners.specs import from_spec as from_spec
lazy from symml.learners.svm.learner import SVM as SVM
lazy from symml.learners.transformers.derived_features import Derive as Derive
lazy from symml.learners.transformers.encoders import OneHot as OneHot
lazy from symml.learners.transformers.encoders import Ordinal as Ordinal
lazy from symml.learners.transformers.genetic_selection import Evolve as Evolve
lazy from symml.learners.transformers.join import Join as Join
lazy from symml.learners.transformers.numeric import Bin as Bin
lazy from symml.learners.transformers.numeric import Impute as Impute
lazy from symml.learners.transformers.numeric import Outliers as Outliers
lazy from symml.learners.transformers.numeric import Scale as Scale
lazy from symml.learners.transformers.propositionalization import Patterns as Patterns
lazy from symml.learners.transformers.selection import Drop as Drop
lazy from symml.learners.transformers.selection import DropRows as DropRows
lazy from symml.learners.transformers.selection import Keep as Keep
lazy from symml.learners.transformers.selection import Select as Select
lazy from symml.learners.transformers.text import Words as Words
lazy from symml.learners.tree.learner import DecisionTree as DecisionTree
lazy from symml.learners.tree.learner import DecisionTreeRegressor as DecisionTreeRegressor
lazy from symml.learners.tree.rule_extraction import TreeRules as TreeRules
lazy from symml.loading import load as load
lazy from symml.loading import read_data as read_data
lazy from symml.logic.parser import parse_observation as parse_observation
lazy from symml.models.bayesian_network.model import Network as Network
lazy from symml.models.classifier import Classifier as Classifier
lazy from symml.models.hmm.model import HiddenMarkovModel as HiddenMarkovModel
lazy from symml.models.scorecard import ScorecardModel as ScorecardModel
lazy from symml.models.theory import Theory as Theory
lazy from symml.read_options import DataPath as DataPath
lazy from symml.review.analysis.diff import diff as diff
lazy from symml.review.analysis.lint import check as check
lazy from symml.review.exports import export as export
lazy from symml.review.pictures import draw as draw
lazy from symml.review.pictures.tree import draw_tree as draw_tree
lazy from symml.review.reports.experiment_report import comparison_html as comparison_html
lazy from symml.review.reports.experiment_report import draw_trade_off as draw_trade_off
lazy from symml.review.verification.verify import verify as verify

TYPE_CHECKING = False  # as `typing.TYPE_CHECKING`, without the time to import `typing`
if not TYPE_CHECKING:  # type checkers would read a computed `__all__` as empty
    __all__ = sorted(name for name in globals() if name[0] != "_" and name != "TYPE_CHECKING")
