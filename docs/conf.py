"""Sphinx configuration of the documentation site."""

from importlib.metadata import version as get_version
from pathlib import Path

import symml

project = "symml"
release = get_version("symml")
extensions = ["myst_parser", "sphinx.ext.autosummary", "sphinx.ext.napoleon"]
html_theme = "furo"
myst_heading_anchors = 3
napoleon_google_docstring = False
napoleon_use_ivar = True
default_role = "code"
autodoc_typehints = "none"  # the docstrings give the types
autodoc_default_options = {"members": True, "inherited-members": True}
autosummary_generate = False
suppress_warnings = ["misc.highlighting_failure"]

PAGE_TEMPLATE = "{name}\n{rule}\n\n.. currentmodule:: symml\n\n.. auto{kind}:: {name}\n"
INDEX_TEMPLATE = """API reference
=============

.. currentmodule:: symml

.. autosummary::
   :signatures: none

{names}

.. toctree::
   :hidden:

{pages}
"""


def write_api_pages(directory: Path) -> None:
    """Write one page for each name in `symml.__all__`, and their index."""
    directory.mkdir(exist_ok=True)
    page_names = []
    for name in symml.__all__:
        kind = "class" if isinstance(getattr(symml, name), type) else "function"
        page_names.append(f"{kind}-{name}")  # `Evolve` and `evolve` differ only in case
        page = PAGE_TEMPLATE.format(name=name, rule="=" * len(name), kind=kind)
        (directory / f"{page_names[-1]}.rst").write_text(page, encoding="utf-8")
    index = INDEX_TEMPLATE.format(
        names="\n".join(f"   {name}" for name in symml.__all__),
        pages="\n".join(f"   {name}" for name in page_names),
    )
    (directory / "index.rst").write_text(index, encoding="utf-8")


write_api_pages(Path(__file__).parent / "generated")
