"""The registry of table formats."""

import subprocess
import sys

from symml.data.readers import FORMATS


def test_each_suffix_belongs_to_one_format():
    suffixes = [suffix for entry in FORMATS for suffix in entry.all_suffixes]
    assert len(suffixes) == len(set(suffixes))


def test_importing_registry_imports_no_reader():
    code = "import sys, symml.data.readers; print({'numpy', 'polars'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
