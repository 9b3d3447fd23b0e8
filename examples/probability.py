"""Query a Bayesian network, learn it again from its samples, and do the same for an HMM."""

from pathlib import Path

import symml

EXAMPLES_DIRECTORY = Path(__file__).parent

network = symml.load(EXAMPLES_DIRECTORY / "burglary.kb")
evidence = {"neighbour_calls": "yes"}
print("burglary, after a call:", network.query("burglary", evidence))
print("and a quake on the radio:", network.query("burglary", evidence | {"radio": "reports_quake"}))
print("most probable explanation:", network.mpe(evidence))
print("after a doubtful call:", network.query("burglary", {"neighbour_calls": {"yes": 3, "no": 1}}))
print("after ringing the alarm ourselves:", network.query("burglary", do={"alarm": "rings"}))

learned_network = symml.BayesianNetwork().fit(network.sample(100_000))
print("arcs found in samples:", learned_network.arcs)

symptoms = network.do({"burglary": "yes"}).sample(2000).select("neighbour_calls", "alarm", "radio")
latent_network = symml.BayesianNetwork(structure=[("cause", "*")], hidden=["cause"]).fit(symptoms)
print("a hidden cause:", latent_network.query("cause"))

template = symml.KnowledgeBase.parse("t(_)::alarm. t(_)::call :- alarm.")
print(template.learn_probabilities(["alarm, call", "alarm, not call", "not alarm", "call"]))

X, y = symml.read_data(EXAMPLES_DIRECTORY / "penguins.csv", target="species")
bayes = symml.NaiveBayes().fit(X, y)
print(bayes.explain(X[:1])[0])

weather = symml.load(EXAMPLES_DIRECTORY / "weather.kb")
print(weather.decode(["sunglasses", "coat", "umbrella", "umbrella"]))
symbols, states = weather.sample(5000)
print(symml.HMM(n_states=3, n_init=3).fit([symbols]).emission.round(2))
readings = [12.1, 11.8, 12.4, 19.7, 20.3, 20.1, None, 19.6, 12.2, 11.9]
print(symml.HMM(n_states=2).fit([readings]).decode(readings))

tagger = symml.HMM().fit(symml.read_sequences(EXAMPLES_DIRECTORY / "tagged.tsv"))
print(tagger.decode(["They", "park", "a", "shiny", "van", "."]))
