"""The files in which other tools keep networks. Each format's module is imported on use."""

import re
from collections.abc import Callable
from typing import NamedTuple

from symml.files import PathLike, format_path, get_suffix, read_text
lazy from symml.models.bayesian_network import bif, hugin, xmlbif
lazy from symml.models.bayesian_network.model import Network

# A NamedTuple evaluates its annotations, which would import Network. An alias is evaluated lazily.
type NetworkParser = Callable[[str, str], Network]
type NetworkFormatter = Callable[[Network], str]


class NetworkFormat(NamedTuple):
    parse: NetworkParser
    format: NetworkFormatter


_XMLBIF = NetworkFormat(
    lambda text, file: xmlbif.parse_xmlbif(text, file),
    lambda network: xmlbif.format_xmlbif(network),
)
NETWORK_FORMATS = {
    ".bif": NetworkFormat(
        lambda text, file: bif.parse_bif(text, file), lambda network: bif.format_bif(network)
    ),
    ".net": NetworkFormat(
        lambda text, file: hugin.parse_hugin(text, file),
        lambda network: hugin.format_hugin(network),
    ),
    **dict.fromkeys([".xmlbif", ".bifxml", ".xml"], _XMLBIF),
}


def is_network_file(path: PathLike) -> bool:
    """Return whether `path` has a network format's suffix, and is not a saved knowledge base."""
    if get_suffix(path) not in NETWORK_FORMATS:
        return False
    return not re.search(r"^format [0-9]+\.$", read_text(path), re.MULTILINE)


def read_network(path: PathLike) -> Network:
    """Read a network from a file, which may be gzipped, in the format of its suffix."""
    return NETWORK_FORMATS[get_suffix(path)].parse(read_text(path), format_path(path))
