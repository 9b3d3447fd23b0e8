"""Find clusters of penguins and of trains, read their descriptions, and ask why."""

from pathlib import Path
from tempfile import TemporaryDirectory

import symml
from symml.review.pictures.clusters import cluster_map

EXAMPLES_DIRECTORY = Path(__file__).parent

penguins, species = symml.read_data(EXAMPLES_DIRECTORY / "penguins.csv", target="species")
penguins = penguins.drop(["sex", "year"])
model = symml.ConceptualClustering(3).fit(penguins)
print(model, end="\n\n")

for name in ("conceptual", "kmeans", "medoids", "agglomerative", "divisive", "fuzzy"):
    scores = symml.from_spec(f"{name}(3)").fit(penguins).scores(penguins, species)
    print(f"{name:14} adjusted Rand against the species: {scores['adjusted_rand']:.2f}")

with TemporaryDirectory() as directory:
    Path(directory, "map.svg").write_text(cluster_map(model, penguins), encoding="utf-8")
    model.save(Path(directory, "clusters.kb"))
    loaded_model = symml.load(Path(directory, "clusters.kb"))
loaded_model.add(
    "observation pingu { island = 'Biscoe', flipper_length_mm = 220, bill_depth_mm = 15 }."
)
print("", loaded_model.why("cluster(pingu, Which)"), sep="\n")

trains, _ = symml.read_data(EXAMPLES_DIRECTORY / "trains.kb")
print("", symml.ConceptualClustering().fit(trains), sep="\n")
