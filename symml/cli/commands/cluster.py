from pathlib import Path
from typing import Annotated

from typer import Option
from typer.models import OptionInfo

from symml.cli import options
lazy from symml.cli.actions.cluster import run_cluster


def _make_file_option(name: str, help_text: str) -> OptionInfo:
    return Option(name, metavar="FILE", help=help_text)


def cluster(
    data: options.DataArgument,
    spec: Annotated[
        str,
        options.make_spec_option(
            "conceptual, kmeans, medoids, agglomerative, divisive or fuzzy; or a pipeline."
        ),
    ] = "conceptual",
    k: Annotated[
        int | None,
        Option("-k", "--clusters", metavar="K", help="Cluster count [default: best silhouette]."),
    ] = None,
    target: Annotated[
        str | None,
        Option(metavar="COLUMN", help="Known classes: excluded, and compared with the clusters."),
    ] = None,
    exclude: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Exclude this column. May be repeated.")
    ] = None,
    output: Annotated[
        Path | None, Option("-o", "--output", metavar="MODEL", help="Save the model.")
    ] = None,
    assignments: Annotated[
        Path | None, _make_file_option("--assignments", "Write each row's cluster.")
    ] = None,
    map_path: Annotated[
        Path | None, _make_file_option("--map", "Plot the rows in two dimensions, as SVG.")
    ] = None,
    dendrogram_path: Annotated[
        Path | None, _make_file_option("--dendrogram", "Plot the dendrogram, as SVG.")
    ] = None,
    curve_path: Annotated[
        Path | None, _make_file_option("--curve", "Plot the silhouette curve, as SVG.")
    ] = None,
    output_format: options.FormatOption = None,
) -> None:
    """Find clusters in a table or among observations, and describe each."""
    run_cluster(
        data, spec=spec, k=k, target=target, exclude=exclude, output=output,
        assignments=assignments, map_path=map_path, dendrogram_path=dendrogram_path,
        curve_path=curve_path, output_format=output_format,
    )  # fmt: skip
