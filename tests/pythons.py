"""The CPythons that scripts/install-test-programs.sh installs."""

import importlib.util
import sys
import textwrap

from harness import CACHE, need
from recorder import record_and_compare

VERSIONS = ["3.10", "3.11", "3.12", "3.13", "3.14"]
# One for each of the two ways in which mip watches calls.
TORCH_VERSIONS = ["venv", "3.13"]


def python(version):
    if version == "venv":
        need(importlib.util.find_spec("torch"), "PyTorch")
        return sys.executable
    path = CACHE / f"python{version}/bin/python"
    need(path.exists(), f"Python {version}")
    return path


def run_script(folder, interpreter, source, stages, *options, **settings):
    """Records app.py, and checks that it prints and returns what it does without mip."""
    (folder / "app.py").write_text(textwrap.dedent(source))
    return record_and_compare(folder, [interpreter, *options, "app.py"], stages, **settings)
